//! Keeps fetched directories in the user's cache. Each is named after its content, and never changed.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use windlass_manifest::Diagnostic;

/// How long a directory is kept after its last use. An agent that follows a branch would otherwise fill its disk.
const KEPT_UNUSED_FOR: Duration = Duration::from_secs(24 * 3600);

/// The folder of this name in Windlass's cache.
pub(crate) fn cache(folder: &str) -> Result<PathBuf, Diagnostic> {
    let cache =
        dirs::cache_dir().ok_or_else(|| Diagnostic::error("there is no cache directory; set XDG_CACHE_HOME"))?;
    Ok(cache.join("windlass").join(folder))
}

/// Whether the directory is there. That counts as a use.
pub(crate) fn is_kept(directory: &Path) -> bool {
    // A cache that cannot be written is not pruned either.
    let _ = fs::File::open(directory).and_then(|directory| directory.set_modified(SystemTime::now()));
    directory.is_dir()
}

/// Moves the `complete` directory to its `name` in `parent`, and returns its new path.
pub(crate) fn keep(complete: &Path, parent: &Path, name: &str) -> io::Result<PathBuf> {
    // The render does not depend on the pruning.
    let _ = prune(parent);
    let kept = parent.join(name);
    match fs::rename(complete, &kept) {
        // If the directory is there all the same, another run was quicker.
        Err(why) if !kept.is_dir() => Err(why),
        _ => Ok(kept),
    }
}

/// Removes the directories that have not been used for long.
/// Each is moved aside first, so that nobody renders half of one.
fn prune(parent: &Path) -> io::Result<()> {
    let trash = tempfile::tempdir_in(parent)?;
    for entry in fs::read_dir(parent)? {
        let entry = entry?;
        if entry.metadata()?.modified()?.elapsed().is_ok_and(|unused_for| unused_for > KEPT_UNUSED_FOR) {
            fs::rename(entry.path(), trash.path().join(entry.file_name()))?;
        }
    }
    Ok(())
}
