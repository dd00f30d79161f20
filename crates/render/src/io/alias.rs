//! Names for the files of a checkout that do not depend on where it lies.
//!
//! Such a place means nothing to the user. It also changes with each commit, and a file's name is kept for as long as
//! the process runs.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;

static ALIASES: RwLock<Vec<Arc<Entry>>> = RwLock::new(Vec::new());

struct Entry {
    directory: PathBuf,
    prefix: String,
}

/// A prefix that stands for a directory in messages, until this value is dropped.
pub(crate) struct Alias(Arc<Entry>);

impl Alias {
    pub fn new(directory: &Path, prefix: &str) -> Self {
        let entry = Arc::new(Entry { directory: directory.to_owned(), prefix: prefix.to_owned() });
        ALIASES.write().push(entry.clone());
        Self(entry)
    }
}

impl Drop for Alias {
    fn drop(&mut self) {
        ALIASES.write().retain(|entry| !Arc::ptr_eq(entry, &self.0));
    }
}

/// Returns what messages call `path`. Of several aliases, that of the innermost directory counts.
pub(crate) fn shown(path: &Path) -> Cow<'_, str> {
    let aliases = ALIASES.read();
    let within = aliases.iter().filter_map(|entry| Some((&entry.prefix, path.strip_prefix(&entry.directory).ok()?)));
    match within.min_by_key(|(_, rest)| rest.as_os_str().len()) {
        Some((prefix, rest)) if rest.as_os_str().is_empty() => format!("{prefix}.").into(),
        Some((prefix, rest)) => format!("{prefix}{}", rest.display()).into(),
        None => path.to_string_lossy(),
    }
}
