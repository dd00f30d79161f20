//! Reads includes as a project would, but with nothing fetched and no cluster asked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use windlass_fetch::address::without_password;
use windlass_formats::project::{Cluster, Git, Include};
use windlass_formats::{Written, read};
use windlass_import::{Access, Live, Reading, Request, Tool, WorkingTree};
use windlass_manifest::{Node, Object, ObjectId};
use windlass_render::{Cache, Stop};

use super::candidates;
use crate::fields::{Fields, map, or, when};
use crate::notes::{Notes, note};
use crate::paths;
use crate::repository::{Repository, is_chart};

pub struct Trials<'a> {
    pub repository: &'a Repository,
    /// The repositories that the files are taken for, beside the remotes of the checkout.
    pub working_tree: Vec<Node>,
    tree: WorkingTree,
}

struct NoCluster;

impl Live for NoCluster {
    fn read(&self, _: Option<&str>, _: &ObjectId) -> Result<Option<Object>, String> {
        Err("the cluster has not been asked".into())
    }
}

impl<'a> Trials<'a> {
    pub fn new(repository: &'a Repository, notes: &mut Notes) -> Self {
        let mut trials = Self { repository, working_tree: Vec::new(), tree: repository.tree.clone() };
        // What a chart gives is seen only by rendering it.
        let charts = candidates::all(repository, Tool::ArgoCd).into_iter().filter(|it| is_chart(&it.path));
        let charts: Vec<_> = charts.map(|chart| map([("argocd", chart.source(repository, Tool::ArgoCd))])).collect();
        let rendered: Vec<_> = trials.read(&charts, &[]).into_iter().flat_map(|reading| reading.documents).collect();
        for git in own_repositories(repository, repository.scan.controller_documents().chain(&rendered).collect()) {
            let text = "no remote of this checkout, but taken to be this repository, since its paths exist here";
            notes.assumptions.push(note(&git.url, None, text));
            let reference = git.reference.clone().unwrap_or_default();
            trials
                .working_tree
                .push(map([("url", git.url.as_str().into()), ("ref", when(!reference.is_empty(), reference))]));
            trials.tree.stands_for.push(git);
        }
        trials
    }

    /// helmfile is not run, since its templates may run any program.
    pub fn read(&self, includes: &[Node], clusters: &[Node]) -> Vec<Reading> {
        let includes = includes.iter().filter(|include| !include.has("helmfile"));
        let includes: Vec<Written<Include>> = includes.flat_map(|it| read(it, Default::default())).collect();
        let clusters: Vec<Written<Cluster>> = clusters.iter().flat_map(|it| read(it, Default::default())).collect();
        let request = Request {
            base: &self.repository.directory,
            tree: &self.tree,
            clusters: &clusters,
            vars: &BTreeMap::new(),
            access: Access::Concealed,
            live: &NoCluster,
            confine_to: None,
            cache: Cache::offline(),
            stop: Stop::default(),
        };
        windlass_import::read_all(&includes, &request).unwrap_or_default()
    }
}

/// The places of the working tree that a document names, whichever repository it means.
pub fn named_paths(repository: &Repository, document: &Object) -> Vec<PathBuf> {
    let mut named = Vec::from(["spec.path", "spec.chart.spec.chart"].map(|field| document.text(field)));
    named.extend(sources_of(document).iter().map(|source| source.text("path")));
    // Of a path with a parameter in it, the directories before that are known.
    let known = |path: &String| match path.split_once(['{', '$']) {
        Some((start, _)) => start.rsplit_once('/').map_or("", |(directories, _)| directories).to_owned(),
        None => path.clone(),
    };
    let named = named.iter().map(known).filter(|path| !path.is_empty());
    named.map(|path| paths::within(&repository.root, &path)).filter(|path| path.exists()).collect()
}

/// The sources of an Application, or of a set's template and its git generators.
fn sources_of(document: &Object) -> Vec<Node> {
    let specs = [document.field("spec"), document.field("spec.template.spec")];
    let mut sources: Vec<Node> =
        specs.iter().flat_map(|it| [&[it.field("source")], it.list("sources")].concat()).collect();
    let mut generators = document.list("spec.generators").to_vec();
    while let Some(generator) = generators.pop() {
        generators.extend([generator.list("matrix.generators"), generator.list("merge.generators")].concat());
        for entry in [generator.list("git.directories"), generator.list("git.files")].concat() {
            let path = entry.text("path").replace('*', "$");
            let fields = [("repoURL", "git.repoURL"), ("targetRevision", "git.revision")]
                .map(|(to, from)| (to, generator.field(from)));
            let mut source = map(fields);
            source.put("path", path);
            sources.push(source);
        }
    }
    sources
}

/// Where the documents name no remote of the checkout, the repositories whose paths exist here.
///
/// Only the usual names of a default branch count. A tag or another branch is meant to differ from the files here.
fn own_repositories(repository: &Repository, documents: Vec<&Object>) -> Vec<Git> {
    let exists = |path: &str| {
        let start = path.split(['{', '$']).next().unwrap_or_default();
        let path = paths::within(&repository.root, start);
        path != repository.root && path.exists()
    };
    let mut named: Vec<(String, String, bool)> = Vec::new();
    for document in &documents {
        for source in sources_of(document).iter().filter(|source| source.has("repoURL")) {
            let is_here = exists(&source.text("path")) || source.has("ref");
            named.push((source.text("repoURL"), source.text("targetRevision"), is_here));
        }
        if document.kind() == "GitRepository"
            && !["tag", "commit", "semver"].iter().any(|it| document.has(&format!("spec.ref.{it}")))
        {
            let uses_it =
                |user: &&Object| user.text("spec.sourceRef.name") == document.name() && exists(&user.text("spec.path"));
            let branch = or(or(document.text("spec.ref.name"), &document.text("spec.ref.branch")), "master");
            named.push((document.text("spec.url"), branch, documents.iter().any(uses_it)));
        }
    }
    if named.iter().any(|(url, ..)| repository.tree.is_of(url)) {
        return Vec::new();
    }
    let with_paths: BTreeSet<_> = documents
        .iter()
        .flat_map(|it| sources_of(it))
        .filter(|it| exists(&it.text("path")))
        .map(|it| it.text("repoURL"))
        .collect();
    let is_flux = |url: &String| documents.iter().any(|it| it.text("spec.url") == *url);
    let mut own = BTreeSet::new();
    for (url, revision, is_here) in &named {
        let branch = revision.trim_start_matches("refs/heads/");
        if *is_here
            && !url.contains(['{', '$'])
            && (with_paths.contains(url) || is_flux(url))
            && ["", "HEAD", "main", "master"].contains(&branch)
        {
            own.insert((without_password(url), Some(branch.to_owned()).filter(|it| !it.is_empty() && it != "HEAD")));
        }
    }
    own.into_iter().map(|(url, reference)| Git { url, reference, semver: None }).collect()
}
