//! Reads and merges kubeconfig files. Only the entries that the context uses need to be valid.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use parking_lot::Mutex;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node};

use super::entries::Fields;

const HINT: &str = "correct the kubeconfig, or choose another with --kubeconfig";

/// The kubeconfig files in their order. The first that defines something wins.
pub struct Kubeconfigs(Vec<KubeconfigFile>);

struct KubeconfigFile {
    path: PathBuf,
    content: Node,
}

impl Kubeconfigs {
    /// Reads the file that `flag` names, which must exist. Without it, reads those of `KUBECONFIG` or the default,
    /// which need not.
    pub fn load(flag: Option<&Path>) -> Result<Self, Diagnostic> {
        let paths = match flag {
            Some(path) => vec![path.to_owned()],
            None => default_paths(),
        };
        let mut files = Vec::new();
        for path in paths {
            files.push(KubeconfigFile { content: parse(&read(&path)?, &path)?, path });
        }
        Ok(Self(files))
    }

    pub fn current_context(&self) -> Option<&str> {
        self.0.iter().find_map(|file| file.content.str_at(&["current-context"]).filter(|name| !name.is_empty()))
    }

    /// Returns the fields of the first entry with this name. `kind` is `context`, `cluster` or `user`.
    pub fn entry<'a>(&'a self, kind: &'a str, name: &'a str) -> Result<Fields<'a>, Diagnostic> {
        let list = format!("{kind}s");
        let mut entries = Vec::new();
        for file in &self.0 {
            entries.extend(file.content.items_at(&[&list]).iter().map(|entry| (&file.path, entry)));
        }
        let Some(&(file, entry)) = entries.iter().find(|(_, entry)| name_of(entry) == Some(name)) else {
            let missing = if name.is_empty() { "for the context" } else { name };
            let error = Diagnostic::error(format!("the kubeconfig has no {kind} {missing}"));
            let known = entries.iter().filter_map(|(_, entry)| entry.str_at(&["name"]));
            return Err(error.hint(format!("see `kubectl config get-{list}`")).suggest(name, known));
        };
        let entry = Fields { kind, name, file, position: entry.position, node: entry.clone() };
        Ok(entry.map(kind)?.unwrap_or(Fields { node: Node::default(), ..entry }))
    }
}

/// An entry without a name is the one that a context gets by naming none.
pub fn name_of(entry: &Node) -> Option<&str> {
    entry.get("name").filter(|name| !name.is_null()).map_or(Some(""), Node::as_str)
}

/// Returns those of the files in `KUBECONFIG` that exist, or else `~/.kube/config` if that does.
fn default_paths() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    match env::var_os("KUBECONFIG") {
        Some(list) if !list.is_empty() => paths.extend(env::split_paths(&list)),
        _ => paths.extend(env::home_dir().map(|home| home.join(".kube/config"))),
    }
    // A file that cannot be looked at is an error, not an absence: the next file may be for another cluster.
    paths.retain(|path| path.try_exists().unwrap_or(true));
    paths
}

pub fn read(path: &Path) -> Result<String, Diagnostic> {
    // A pipe, as in `--kubeconfig <(...)`, can be read only once, and every context needs it.
    static PIPES: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());
    let mut pipes = PIPES.lock();
    if let Some(text) = pipes.get(path) {
        return Ok(text.clone());
    }
    let bytes = fs::read(path).map_err(|why| unreadable(path, &why.to_string()).caused_by(why))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
    if !path.is_file() {
        pipes.insert(path.into(), text.clone());
    }
    Ok(text)
}

pub fn parse(text: &str, path: &Path) -> Result<Node, Diagnostic> {
    let documents = yaml::parse(text, FileName::new(&path.to_string_lossy()), Dialect::Kubectl);
    let file = documents.map_err(|why| why.hint(HINT))?.into_iter().next().unwrap_or_default();
    if file.as_map().is_none() && !file.is_null() {
        return Err(unreadable(path, &format!("it holds {}, not a map", file.type_name())));
    }
    Ok(file)
}

fn unreadable(path: &Path, why: &str) -> Diagnostic {
    Diagnostic::error(format!("cannot read the kubeconfig {}: {why}", path.display())).hint(HINT)
}
