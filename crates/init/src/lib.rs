//! Drafts a project for what a repository holds.
//!
//! [`repository`] reads the files. [`includes`] finds the documents of Flux, Argo CD and helmfile, which the project
//! then includes. Without those, [`plain`] makes apps for each cluster, and [`draft`] joins them into one file.
//!
//! Invariant: nothing is fetched, nothing is decrypted, and the repository is only read.

mod app;
mod draft;
mod fields;
mod includes;
mod notes;
mod paths;
mod plain;
mod repository;

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;
use windlass_formats::choices;
use windlass_formats::project::FILE_NAME;
use windlass_manifest::Diagnostic;

use app::{Found, State};
use repository::Repository;

/// A project's file, and what there is to say about it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Draft {
    pub text: String,
    pub apps: Vec<DraftedApp>,
    pub not_carried_over: Vec<Diagnostic>,
    /// What was taken for granted, and should be checked.
    pub assumptions: Vec<Diagnostic>,
}

#[derive(Clone, Debug, Serialize)]
pub struct DraftedApp {
    pub name: String,
    /// Such as `HelmRelease shop/web`.
    pub from: String,
    /// None stands for the current context.
    pub contexts: Vec<String>,
}

/// The project for a file in `directory`. With a `cluster`, only that one's apps, for the current context.
pub fn draft(directory: &Path, cluster: Option<&str>) -> Result<Draft, Vec<Diagnostic>> {
    let repository = Repository::read(directory)?;
    if let Some(draft) = includes::draft(&repository, cluster)? {
        return Ok(draft);
    }
    let mut found = plain::find(&repository);
    found.notes.not_carried_over.extend(repository.unreadable.iter().cloned());
    if let Some(cluster) = cluster {
        choose(&mut found, cluster)?;
    }
    let draft = draft::of(found, &repository);
    if draft.apps.is_empty() {
        let problem = Diagnostic::error(format!("found nothing to deploy in {}", directory.display()))
            .hint("name a directory with manifests, kustomizations, charts, or the documents of Flux or Argo CD");
        return Err(draft.not_carried_over.into_iter().chain([problem]).collect());
    }
    Ok(draft)
}

fn choose(found: &mut Found, cluster: &str) -> Result<(), Diagnostic> {
    check_choice(cluster, found.apps.iter().filter_map(|app| app.cluster.as_deref()).collect())?;
    for app in &mut found.apps {
        if app.cluster.take().is_some_and(|other| other != cluster) {
            app.state = State::Elsewhere;
        }
    }
    Ok(())
}

fn check_choice(cluster: &str, known: BTreeSet<&str>) -> Result<(), Diagnostic> {
    if known.contains(cluster) {
        return Ok(());
    }
    let hint = match known.len() {
        0 => "leave out --cluster: everything here starts from one place".to_owned(),
        _ => format!("choose {}", choices(known)),
    };
    Err(Diagnostic::error(format!("there is no cluster or environment `{cluster}` here")).hint(hint))
}
