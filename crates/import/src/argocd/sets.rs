//! An ApplicationSet, whose children are the Applications that it generates.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use windlass_appset::{Cluster, World};
use windlass_formats::project::Git;
use windlass_manifest::{Diagnostic, Node};
use windlass_render::Folder;

use super::clusters::{Clusters, NO_SERVER};
use super::{ArgoCd, Heritage, Setup, source};
use crate::pool::Given;
use crate::walk::{Child, Visit};
use crate::{Hold, Problems};

/// The files of each repository that a generator has asked for.
#[derive(Default)]
pub struct Listings(Mutex<HashMap<Git, Arc<[String]>>>);

struct Surroundings<'a> {
    argocd: &'a ArgoCd<'a>,
    clusters: &'a Clusters,
}

impl ArgoCd<'_> {
    pub(super) fn set(
        &self,
        set: &Child<Heritage>,
        setup: &Setup,
        visit: &mut Visit<Heritage>,
    ) -> Result<(), Problems> {
        let policy = set.document().at(&["spec", "syncPolicy"]).cloned().unwrap_or_default();
        let is_preserved = policy.get("preserveResourcesOnDeletion").and_then(Node::as_bool) == Some(true)
            || matches!(policy.str_at(&["applicationsSync"]), Some("create-only" | "create-update"));
        let surroundings = Surroundings { argocd: self, clusters: &setup.clusters };
        for generated in windlass_appset::generate(set.document(), &surroundings)? {
            let mut given = Given { object: generated.application, ..set.given.clone() };
            let mut rest = given.object.clone();
            rest.remove_at(&["spec", "destination", "server"]);
            if rest.to_json().contains(NO_SERVER) {
                let problem = Diagnostic::error("it uses the address of a cluster for which the project gives none");
                given.problems.push(problem.hint("give the cluster its `server`"));
            }
            let heritage = Heritage { sync: Some(generated.sync), is_preserved };
            visit.children.push(Child { given, elsewhere: set.elsewhere.clone(), heritage });
        }
        if visit.children.is_empty() {
            visit.app.hold = Some(Hold::Suspended("it generates no Application".into()));
        } else {
            visit.app.is_empty = true;
        }
        Ok(())
    }
}

impl Surroundings<'_> {
    fn folder(&self, git: Git) -> Result<Folder, Diagnostic> {
        self.argocd.reader.folder(&self.argocd.reader.place_of(git))
    }
}

impl World for Surroundings<'_> {
    fn clusters(&self) -> Result<Vec<Cluster>, Diagnostic> {
        self.clusters.for_generators()
    }

    fn files(&self, url: &str, revision: &str) -> Result<Arc<[String]>, Diagnostic> {
        let git = source::git(url, revision);
        let listings = &self.argocd.listings.0;
        if let Some(known) = listings.lock().get(&git) {
            return Ok(known.clone());
        }
        let files = self.folder(git.clone())?.all_files()?.into();
        Ok(listings.lock().entry(git).or_insert(files).clone())
    }

    fn read(&self, url: &str, revision: &str, path: &str) -> Result<String, Diagnostic> {
        let folder = self.folder(source::git(url, revision))?;
        folder.read_text(&folder.locate(Path::new(path))?)
    }
}
