//! A temporary copy of the repository that builds with no network.
//!
//! A file keeps its absolute path below the copy's directory. What would be fetched is left out or has a stand-in.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;
use windlass_manifest::{Diagnostic, Node, Object, Value, yaml};
use windlass_render::files;

use super::reach::{LAYERS, is_address, must_be_fetched};
use super::{KUSTOMIZATIONS, Reach, settings};
use crate::fields::Fields;
use crate::paths;

const GENERATORS: [&str; 2] = ["configMapGenerator", "secretGenerator"];
const STAND_IN: &str = "windlass-stand-in";

pub struct OfflineCopy {
    directory: TempDir,
    copied: RefCell<HashSet<PathBuf>>,
    /// The copies whose lines are not those of their originals.
    rewritten: RefCell<HashSet<PathBuf>>,
}

pub fn is_stand_in(object: &Object) -> bool {
    object.name().contains(STAND_IN)
}

fn failed(why: io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot use a temporary directory: {why}"))
}

impl OfflineCopy {
    pub fn new() -> Result<Self, Diagnostic> {
        let directory = tempfile::Builder::new().prefix("windlass-init-").tempdir().map_err(failed)?;
        Ok(Self { directory, copied: RefCell::default(), rewritten: RefCell::default() })
    }

    fn place(&self, original: &Path) -> PathBuf {
        self.directory.path().join(original.components().skip(1).collect::<PathBuf>())
    }

    pub fn original(&self, path: &Path) -> PathBuf {
        path.strip_prefix(self.directory.path()).map_or(path.to_owned(), |rest| Path::new("/").join(rest))
    }

    pub fn is_rewritten(&self, copy: &Path) -> bool {
        self.rewritten.borrow().contains(copy)
    }

    pub fn unmentioned(&self, message: &str) -> String {
        message.replace(&*self.directory.path().to_string_lossy(), "")
    }

    /// Copies what a source reads, and gives the place of `base`.
    pub fn bring(&self, base: &Path, reach: &Reach) -> Result<PathBuf, Diagnostic> {
        for directory in reach.directories.iter().map(PathBuf::as_path).chain([base]) {
            fs::create_dir_all(self.place(directory)).map_err(failed)?;
        }
        for file in &reach.files {
            if !self.copied.borrow().contains(file) {
                self.copy(file)?;
                self.copied.borrow_mut().insert(file.clone());
            }
        }
        Ok(self.place(base))
    }

    fn copy(&self, file: &Path) -> Result<(), Diagnostic> {
        let place = self.place(file);
        fs::create_dir_all(paths::parent(&place)).map_err(failed)?;
        let bytes = match self.without_remote_parts(file).map_err(failed)? {
            Some(document) => {
                self.rewritten.borrow_mut().insert(place.clone());
                yaml::write_all([&document]).into_bytes()
            }
            None => files::read_bytes(file)?,
        };
        fs::write(place, bytes).map_err(failed)
    }

    /// Nothing if the file has none.
    fn without_remote_parts(&self, file: &Path) -> io::Result<Option<Node>> {
        let (name, directory) = (paths::file_name(file), paths::parent(file));
        let is_chart = name == "Chart.yaml" || name == "requirements.yaml";
        if !is_chart && !KUSTOMIZATIONS.contains(&name.as_str()) {
            return Ok(None);
        }
        let original = settings(file);
        let mut document = original.clone();
        let mut retain = |field: &str, keep: &dyn Fn(&Node) -> bool| {
            if let Some(items) = document.get_mut(field).and_then(Node::as_list_mut) {
                items.retain(|item| keep(item));
            }
        };
        let is_local = |name: &Node| !name.as_str().is_some_and(|name| is_address(directory, name));
        retain("dependencies", &|dependency| !must_be_fetched(directory, dependency));
        retain("helmCharts", &|_| false);
        for field in LAYERS.into_iter().chain(["patches", "patchesStrategicMerge", "patchesJson6902", "crds"]) {
            retain(field, &|item| is_local(item) && is_local(&item.field("path")));
        }
        retain("configurations", &is_local);
        // A patch or a merge fails without its object. Only those for a controller's documents matter here.
        if !is_chart && Reach::of(directory).is_remote {
            let is_needed = |patch: &Node| patch.has("target") || is_for_controller(patch, directory);
            ["patches", "patchesStrategicMerge"].into_iter().for_each(|field| retain(field, &is_needed));
        }
        if LAYERS.iter().any(|field| !original.list(field).iter().all(is_local)) {
            let creates = |generator: &Node| matches!(generator.text("behavior").as_str(), "" | "create");
            GENERATORS.into_iter().for_each(|field| retain(field, &creates));
        }
        if !is_local(&original.field("openapi.path")) {
            document.remove_at(&["openapi"]);
        }
        let stand_in = format!(".{STAND_IN}");
        for generators in GENERATORS {
            if let Some(generators) = document.get_mut(generators) {
                replace_downloads(generators, &stand_in);
            }
        }
        if document == original {
            return Ok(None);
        }
        if !is_chart {
            // kustomize refuses a kustomization that is left with nothing.
            let name = format!("{STAND_IN}-{}", self.rewritten.borrow().len());
            let object = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
            fs::write(self.place(directory).join(&stand_in), "")?;
            fs::write(self.place(directory).join(format!(".{name}")), object)?;
            let resources = document.list("resources").iter().cloned().chain([format!(".{name}").into()]);
            document.put("resources", resources.collect::<Vec<Node>>());
        }
        Ok(Some(document))
    }
}

/// `patch` is a text, a file's name, or a map with either.
fn is_for_controller(patch: &Node, directory: &Path) -> bool {
    let given = patch.as_str().map_or_else(|| patch.text("path") + &patch.text("patch"), str::to_owned);
    let file = Some(directory.join(&given)).filter(|it| it.is_file());
    let text = file.and_then(|file| files::read_text(&file).ok()).unwrap_or(given);
    text.contains(".fluxcd.io/") || text.contains("argoproj.io/v1")
}

fn replace_downloads(generators: &mut Node, empty_file: &str) {
    for generator in generators.as_list_mut().into_iter().flat_map(|it| it.make_mut()) {
        for field in ["files", "envs"] {
            let entries = generator.get_mut(field).and_then(Node::as_list_mut);
            for entry in entries.into_iter().flat_map(|it| it.make_mut()) {
                let Some((before, address)) = entry.as_str().and_then(|text| text.split_once("://")) else { continue };
                let key = before.split_once('=').map_or(address.rsplit('/').next().unwrap_or_default(), |it| it.0);
                let local = if field == "files" { format!("{key}={empty_file}") } else { empty_file.to_owned() };
                entry.value = Value::String(local.into());
            }
        }
    }
}
