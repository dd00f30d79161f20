//! The places at which a controller could start to read: whatever holds its documents.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use windlass_import::Tool;
use windlass_manifest::Node;

use crate::fields::{Fields, map};
use crate::paths;
use crate::plain::values_by_environment;
use crate::repository::{Reach, Repository, is_chart, kustomization_in, pattern_for};

/// With more ordinary manifests than this beside its documents, a directory is not one for documents.
const MOST_EXCLUDED: usize = 8;

/// A kustomization or a chart that nothing else uses, or files with documents in one directory.
#[derive(Clone)]
pub struct Candidate {
    pub path: PathBuf,
    /// The files that make it what it is. Whatever reads all of them leads to it.
    pub files: BTreeSet<PathBuf>,
    /// With a chart, its values for one environment.
    pub values: Option<(String, PathBuf)>,
}

/// The shallowest first.
pub fn all(repository: &Repository, tool: Tool) -> Vec<Candidate> {
    let scan = &repository.scan;
    let mut holders: BTreeMap<PathBuf, BTreeSet<PathBuf>> = BTreeMap::new();
    for (file, _) in scan.deploying.iter().filter(|(_, reader)| *reader == tool) {
        let tops = repository.top_kustomizations.iter().filter(|(_, reach)| reach.files.contains(file));
        let mut places: Vec<_> = tops.flat_map(|(top, _)| Some((top.clone(), kustomization_in(top)?))).collect();
        places.extend(
            scan.charts.iter().filter(|chart| file.starts_with(chart)).map(|it| (it.clone(), it.join("Chart.yaml"))),
        );
        // A file beside a kustomization that does not list it has been switched off.
        let is_loose =
            kustomization_in(paths::parent(file)).is_none() && !scan.components.iter().any(|it| file.starts_with(it));
        if places.is_empty() && is_loose {
            places.push((paths::parent(file).to_owned(), file.clone()));
        }
        for (path, file) in places {
            let path = if tool == Tool::Flux { synced_directory(repository, &path) } else { path };
            holders.entry(path).or_default().insert(file);
        }
    }
    let mut candidates = Vec::new();
    for (path, files) in holders {
        let environments = if is_chart(&path) { values_by_environment(&path) } else { BTreeMap::new() };
        let plain = Candidate { path, files, values: None };
        candidates.extend(
            environments
                .iter()
                .map(|(name, file)| Candidate { values: Some((name.clone(), file.clone())), ..plain.clone() }),
        );
        candidates.extend(environments.is_empty().then_some(plain));
    }
    candidates.sort_by_key(|candidate| candidate.path.components().count());
    candidates
}

/// `flux bootstrap` keeps its own documents in a directory below the one that it syncs.
fn synced_directory(repository: &Repository, path: &Path) -> PathBuf {
    let above = paths::parent(path);
    let is_bootstrap = path.join("gotk-sync.yaml").exists() && path.ends_with("flux-system");
    if is_bootstrap && above.starts_with(&repository.directory) { above.to_owned() } else { path.to_owned() }
}

/// The steps of the path below a directory named `clusters`, such as `prod` and `eu`.
pub fn cluster_steps(repository: &Repository, path: &Path) -> Vec<String> {
    let steps = paths::parts(path.strip_prefix(&repository.root).unwrap_or(path));
    steps.into_iter().skip_while(|step| step != "clusters").skip(1).collect()
}

impl Candidate {
    pub fn is_loose(&self) -> bool {
        kustomization_in(&self.path).is_none() && !is_chart(&self.path)
    }

    /// What stands after `flux` or `argocd` in the include.
    ///
    /// Argo CD's documents are applied by hand, so the ordinary manifests around them are not taken along.
    pub fn source(&self, repository: &Repository, tool: Tool) -> Node {
        let path = Node::from(repository.name(&self.path));
        if let Some((_, file)) = &self.values {
            return map([("path", path), ("valuesFiles", vec![Node::from(repository.name(file))].into())]);
        }
        if tool == Tool::Flux {
            return path;
        }
        let reach = Reach::of(&self.path);
        if !self.is_loose() {
            let mut source = map([("path", path.clone())]);
            crate::repository::Sight { reach, ..Default::default() }.permit(&mut source, repository);
            return if source.entries_at(&[]).count() == 1 { path } else { source };
        }
        let is_ours = |file: &&PathBuf| self.files.contains(*file) || is_for_argocd(repository, file);
        let strangers: Vec<&PathBuf> = reach.files.iter().filter(|file| !is_ours(file)).collect();
        let is_flat = self.files.iter().all(|file| paths::parent(file) == self.path);
        let beside = strangers.iter().filter(|file| paths::parent(file) == self.path);
        let beside: Vec<_> = beside.map(|file| pattern_for(&paths::file_name(file))).collect();
        let directory = match Vec::from_iter(&self.files)[..] {
            _ if strangers.is_empty() => return path,
            _ if is_flat && beside.is_empty() => map([("recurse", false.into())]),
            // A document that is added later is found as long as only the others are named.
            _ if is_flat && beside.len() <= MOST_EXCLUDED && self.path != repository.root => {
                map([("recurse", false.into()), ("exclude", format!("{{{}}}", beside.join(",")).into())])
            }
            [only] => return repository.name(only).into(),
            _ => map([("include", self.pattern(&strangers).into())]),
        };
        let mut source = map([("path", path)]);
        source.put("directory", directory);
        source
    }

    /// A pattern for its files and none of the others. If they share a name, it finds those that are added later too.
    fn pattern(&self, others: &[&PathBuf]) -> String {
        let names: BTreeSet<String> = self.files.iter().map(|file| paths::file_name(file)).collect();
        match Vec::from_iter(&names)[..] {
            [name] if !others.iter().any(|other| paths::file_name(other).ends_with(name)) => {
                format!("*{}", pattern_for(name))
            }
            _ => {
                let relative: Vec<_> =
                    self.files.iter().map(|file| pattern_for(&paths::relative(&self.path, file))).collect();
                format!("{{{}}}", relative.join(","))
            }
        }
    }
}

/// Whether a file has only what sets Argo CD up, and deploys nothing.
fn is_for_argocd(repository: &Repository, file: &Path) -> bool {
    let is_setting = |document: &Node| {
        document.text("kind") == "AppProject"
            || document.text("metadata.name") == "argocd-cm"
            || document.at(&["metadata", "labels", "argocd.argoproj.io/secret-type"]).is_some()
    };
    repository.scan.manifests.iter().any(|it| it == file) && crate::repository::documents(file).iter().all(is_setting)
}
