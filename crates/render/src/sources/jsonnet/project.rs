//! What surrounds a program on disk: where its imports are searched, and its Tanka environment.

use std::path::{Path, PathBuf};

use windlass_manifest::{Diagnostic, Node};

use crate::io::fence::Fence;
use crate::io::reads::Look;
use crate::io::{alias, files};
use crate::options::JsonnetOptions;

const MAIN: &str = "main.jsonnet";

pub(super) struct Project {
    pub entry: PathBuf,
    /// Searched, in this order, after the importing file's own directory.
    pub search: Vec<PathBuf>,
    /// The `spec.json` beside a `main.jsonnet`.
    pub environment: Option<Node>,
}

impl Project {
    pub fn find(path: &Path, options: &JsonnetOptions, fence: &Fence) -> Result<Self, Diagnostic> {
        let entry = if path.is_dir() { path.join(MAIN) } else { path.to_owned() };
        fence.check(&entry)?;
        let base = entry.parent().unwrap_or(Path::new("")).to_owned();
        let real = Path::new(".").join(&base).canonicalize().map_err(|why| files::unreadable(&entry, why))?;
        let marked = |marker: &str| {
            real.ancestors().take_while(|it| fence.admits(it)).find(|directory| {
                fence.note(Look::Kind, &directory.join(marker));
                directory.join(marker).is_file()
            })
        };
        let root = marked("tkrc.yaml").or_else(|| marked("jsonnetfile.json"));
        let own = root
            .map(|root| if fence.is_up() { root } else { briefly(root) })
            .map(|root| [base.clone(), root.join("lib"), base.join("vendor"), root.join("vendor")]);
        let search = [&options.library_paths[..], own.as_slice().as_flattened(), &options.fallback_paths].concat();
        let name = root.and_then(|root| real.strip_prefix(root).ok());
        let name = name.map_or_else(|| PathBuf::from(&*alias::shown(&base)), Path::to_owned);
        let environment = if entry.ends_with(MAIN) { read_spec(&base.join("spec.json"), &name, fence)? } else { None };
        Ok(Self { entry, search, environment })
    }
}

/// Relative to the current directory, if it lies within that.
fn briefly(path: &Path) -> &Path {
    Path::new(".").canonicalize().ok().and_then(|current| path.strip_prefix(current).ok()).unwrap_or(path)
}

fn read_spec(file: &Path, default_name: &Path, fence: &Fence) -> Result<Option<Node>, Diagnostic> {
    fence.check(file)?;
    fence.note(Look::Whole, file);
    if !file.is_file() {
        return Ok(None);
    }
    let mut spec = files::read_settings(file)?;
    if spec.str_at(&["kind"]) != Some("Environment") {
        return Ok(None);
    }
    for (path, default) in
        [(["metadata", "name"], &*default_name.to_string_lossy()), (["spec", "namespace"], "default")]
    {
        if spec.str_at(&path).is_none_or(str::is_empty) {
            spec.set_at(&path, default);
        }
    }
    Ok(Some(spec))
}
