//! Finds where a controller starts to read, and on which clusters.
//!
//! Each candidate is followed on trial, and those that another leads to drop out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use windlass_import::{Document, Tool};
use windlass_manifest::{Node, Object};

use super::candidates::{self, Candidate, cluster_steps};
use super::report;
use super::trial::{Trials, named_paths};
use crate::notes::Notes;
use crate::paths;
use crate::repository::{Reach, Repository, kustomization_in};

/// With more directories of loose documents than this for one cluster, they become one include.
const MOST_APART: usize = 3;

/// One line of `include`.
#[derive(Clone, Default)]
pub struct Entry {
    pub tool: Tool,
    pub source: Node,
    pub environment: Option<String>,
    pub cluster: Option<String>,
    /// The files and directories that it and its documents name.
    pub places: BTreeSet<PathBuf>,
    /// The files that are read from there.
    pub files: BTreeSet<PathBuf>,
}

/// A candidate that has been followed.
struct Followed {
    candidate: Candidate,
    entry: Entry,
    /// The documents that stand in the candidate itself. No cluster can have one twice.
    first_documents: BTreeSet<String>,
    /// Its documents lead to further ones.
    is_root: bool,
    /// It looks like a part that some root is meant to deploy.
    may_be_leftover: bool,
}

impl Entry {
    /// A file that lies in a named directory and is not read from there has been switched off.
    pub fn covers(&self, repository: &Repository, file: &Path) -> bool {
        self.files.contains(file)
            || self.places.iter().any(|place| *place != repository.root && file.starts_with(place))
    }
}

/// `others` are the entries of another controller, which may install this one and its documents.
pub fn find(trials: &Trials, tool: Tool, others: &[Entry], notes: &mut Notes) -> Vec<Entry> {
    let repository = trials.repository;
    let mut candidates = candidates::all(repository, tool);
    let is_in_clusters = |candidate: &Candidate| !cluster_steps(repository, &candidate.path).is_empty();
    // Most repositories for Flux say where it starts, and following all their other directories would take long.
    let certain: Vec<_> = candidates.extract_if(.., |it| tool == Tool::Flux && is_in_clusters(it)).collect();
    let mut followed =
        outermost(trials, tool, if certain.is_empty() { std::mem::take(&mut candidates) } else { certain });
    if tool == Tool::Flux {
        widen_to_clusters(trials, &mut followed);
    }
    if followed.iter().any(|it| it.is_root) {
        let is_leftover = |it: &mut Followed| it.may_be_leftover && !is_in_clusters(&it.candidate);
        candidates.extend(followed.extract_if(.., is_leftover).map(|it| it.candidate));
    }
    let is_of_other = |it: &Followed| {
        others.iter().find(|other| it.candidate.files.iter().all(|file| other.covers(repository, file)))
    };
    let clusters: Vec<_> = followed
        .iter()
        .map(|it| is_of_other(it).map_or_else(|| cluster_of(repository, it, &followed), |other| other.cluster.clone()))
        .collect();
    for (it, cluster) in followed.iter_mut().zip(clusters) {
        it.entry.cluster = cluster;
    }
    // Beside clusters that have names, the current context is no safe guess.
    if followed.iter().any(|it| it.entry.cluster.is_some()) {
        candidates.extend(followed.extract_if(.., |it| it.entry.cluster.is_none()).map(|it| it.candidate));
    }
    candidates.retain(|it| !followed.iter().any(|other| leads_to(repository, other, it)));
    let text =
        format!("it has documents of {}, and is not included, since no cluster is seen to start there", tool.name());
    report::list(repository, &Vec::from_iter(candidates.into_iter().map(|it| it.path)), &text, notes);
    joined(repository, followed)
}

/// Takes `clusters/NAME` in place of the parts below it, unless those are clusters of their own.
fn widen_to_clusters(trials: &Trials, followed: &mut Vec<Followed>) {
    let whole_of = |it: &Followed| {
        let depth = cluster_steps(trials.repository, &it.candidate.path).len();
        let whole = it.candidate.path.ancestors().nth(depth.checked_sub(1)?)?;
        (depth > 1 && whole.starts_with(&trials.repository.directory)).then(|| whole.to_owned())
    };
    for path in BTreeSet::from_iter(followed.iter().filter_map(whole_of)) {
        let parts: Vec<_> = followed.iter().filter(|it| it.candidate.path.starts_with(&path)).collect();
        let documents: Vec<_> = parts.iter().flat_map(|it| &it.first_documents).collect();
        let are_rivals = BTreeSet::from_iter(&documents).len() < documents.len();
        let is_bootstrapped = parts.iter().any(|it| it.candidate.path.join("flux-system/gotk-sync.yaml").exists());
        if are_rivals || is_bootstrapped || kustomization_in(&path).is_some() {
            continue;
        }
        let files = parts.iter().flat_map(|it| it.candidate.files.clone()).collect();
        let whole = follow(trials, Tool::Flux, Candidate { path: path.clone(), files, values: None });
        if documents.iter().all(|document| whole.first_documents.contains(*document)) {
            followed.retain(|it| !it.candidate.path.starts_with(&path));
            followed.push(whole);
        }
    }
}

fn leads_to(repository: &Repository, from: &Followed, to: &Candidate) -> bool {
    from.candidate.path != to.path && to.files.iter().all(|file| from.entry.covers(repository, file))
}

fn outermost(trials: &Trials, tool: Tool, candidates: Vec<Candidate>) -> Vec<Followed> {
    let repository = trials.repository;
    let mut followed: Vec<Followed> = Vec::new();
    for candidate in candidates {
        if !followed.iter().any(|earlier| leads_to(repository, earlier, &candidate)) {
            let new = follow(trials, tool, candidate);
            followed.retain(|earlier| !leads_to(repository, &new, &earlier.candidate));
            followed.push(new);
        }
    }
    followed
}

fn follow(trials: &Trials, tool: Tool, candidate: Candidate) -> Followed {
    let repository = trials.repository;
    let mut entry = Entry { tool, source: candidate.source(repository, tool), ..Entry::default() };
    let reading = trials.read(&[entry.line()], &[]).pop().unwrap_or_default();
    let own = if candidate.is_loose() && tool == Tool::ArgoCd {
        candidate.files.clone()
    } else {
        Reach::of(&candidate.path).files
    };
    // A document that cannot be read without a network still says where it leads.
    let written = own.iter().filter_map(|file| repository.scan.documents.get(file)).flatten();
    let documents: Vec<&Object> = reading.documents.iter().chain(written).collect();
    entry.places = documents.iter().flat_map(|document| named_paths(repository, document)).collect();
    let sources = reading.apps.iter().filter(|app| app.from.kind != "Include").flat_map(|app| &app.sources);
    let paths = sources.filter(|source| !source.is_elsewhere()).filter_map(|source| source.path.as_ref());
    entry.places.extend(paths.map(|path| repository.root.join(path)).filter(|path| path.exists()));
    // The root of another repository, or a path whose end is a variable, would seem to hold all other clusters.
    entry.places.retain(|place| *place == candidate.path || !candidate.path.starts_with(place));
    entry.files = entry.places.iter().flat_map(|place| Reach::of(place).files).chain(own).collect();
    if !candidate.is_loose() || tool == Tool::Flux {
        entry.places.insert(candidate.path.clone());
    }
    let first = reading.apps.iter().filter_map(|app| match app.parent() {
        Some(parent) => parent.is_set().then_some(parent),
        None => Some(&app.from),
    });
    // Each installation of Argo CD may have a namespace of its own.
    let has_namespace = candidate.is_loose() || tool == Tool::Flux;
    let name = |document: &Document| if has_namespace { document.to_string() } else { document.name.clone() };
    let is_root = reading.apps.iter().any(|app| app.parent().is_some_and(|parent| !parent.is_set()));
    let has_own_objects = reading.apps.iter().any(|app| app.from.kind == "Include");
    let holds_kustomizations = documents.iter().any(|document| document.kind() == "Kustomization");
    Followed {
        first_documents: first.filter(|document| document.kind != "Include").map(name).collect(),
        is_root: is_root || holds_kustomizations,
        may_be_leftover: if tool == Tool::Flux { !holds_kustomizations } else { has_own_objects && !is_root },
        candidate,
        entry,
    }
}

/// Entries are for different clusters if they lie in different `clusters/NAME`, or declare the same document.
fn cluster_of(repository: &Repository, own: &Followed, all: &[Followed]) -> Option<String> {
    let steps = |it: &Followed| {
        let mut steps = paths::parts(it.candidate.path.strip_prefix(&repository.root).unwrap_or(&it.candidate.path));
        steps.extend(it.candidate.values.iter().map(|(environment, _)| environment.clone()));
        steps
    };
    let is_rival =
        |other: &&Followed| !std::ptr::eq(*other, own) && !other.first_documents.is_disjoint(&own.first_documents);
    let rivals: Vec<&Followed> = all.iter().filter(is_rival).collect();
    let in_clusters = cluster_steps(repository, &own.candidate.path);
    if let Some(first) = in_clusters.first() {
        let has_rival_there =
            rivals.iter().any(|it| cluster_steps(repository, &it.candidate.path).first() == Some(first));
        return Some(if has_rival_there || in_clusters.len() > 1 && !rivals.is_empty() {
            in_clusters.join("-")
        } else {
            first.clone()
        });
    }
    let last = steps(own).pop();
    if rivals.is_empty() {
        let is_named = all.iter().any(|it| {
            it.candidate.path != own.candidate.path && steps(it).last().is_some_and(|it| paths::is_environment(it))
        });
        return last.filter(|last| own.candidate.values.is_some() || (is_named && paths::is_environment(last)));
    }
    if last.is_some() && rivals.iter().all(|rival| steps(rival).pop() != last) {
        return last;
    }
    let mut telling = steps(own);
    telling.retain(|step| !rivals.iter().all(|rival| steps(rival).contains(step)));
    Some(if telling.is_empty() { steps(own) } else { telling }.join("-"))
}

/// Makes one include of the many directories of loose documents for one cluster.
fn joined(repository: &Repository, mut followed: Vec<Followed>) -> Vec<Entry> {
    let clusters: BTreeSet<_> = followed.iter().map(|it| it.entry.cluster.clone()).collect();
    let mut entries = Vec::new();
    for cluster in clusters {
        let is_part =
            |it: &Followed| it.entry.cluster == cluster && it.candidate.is_loose() && it.entry.tool == Tool::ArgoCd;
        if followed.iter().filter(|it| is_part(it)).count() > MOST_APART {
            let parts: Vec<_> = followed.extract_if(.., |it| is_part(it)).collect();
            let files: BTreeSet<PathBuf> = parts.iter().flat_map(|it| it.candidate.files.clone()).collect();
            let holds_all = |directory: &&Path| files.iter().all(|file| file.starts_with(directory));
            let path = parts[0].candidate.path.ancestors().find(holds_all).unwrap_or(&repository.root).to_owned();
            entries.push(Entry {
                source: Candidate { path, files, values: None }.source(repository, Tool::ArgoCd),
                places: parts.iter().flat_map(|it| it.entry.places.clone()).collect(),
                files: parts.iter().flat_map(|it| it.entry.files.clone()).collect(),
                ..parts[0].entry.clone()
            });
        }
        entries.extend(followed.extract_if(.., |it| it.entry.cluster == cluster).map(|it| it.entry));
    }
    entries
}
