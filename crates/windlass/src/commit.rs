//! The git commit that sources are checked out at, for the history.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

const DIRTY: &str = "-dirty";
/// A note in the history is not worth holding a release up for.
const PATIENCE: Duration = Duration::from_secs(3);

/// With `-dirty` if tracked files have changed. None outside a repository, or without `git`.
pub async fn of(source: &Path) -> Option<String> {
    let source = source.canonicalize().ok()?;
    let mut git = Command::new("git");
    // A repository's own settings could name a program for git to run.
    git.args(["--no-optional-locks", "-c", "core.fsmonitor=false", "status", "--porcelain=v2", "--branch"]);
    git.args(["--untracked-files=no", "--ignore-submodules", "--no-ahead-behind"]);
    git.current_dir(if source.is_dir() { &source } else { source.parent()? }).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(PATIENCE, git.output()).await.ok()?.ok()?;
    let status = String::from_utf8_lossy(&output.stdout);
    let commit = status.lines().find_map(|line| line.strip_prefix("# branch.oid ")).filter(|it| *it != "(initial)")?;
    let is_dirty = status.lines().any(|line| !line.starts_with('#'));
    Some(format!("{commit}{}", if is_dirty { DIRTY } else { "" }))
}

pub fn abbreviate(commit: &str) -> String {
    commit.chars().take(10).chain(DIRTY.chars().filter(|_| commit.ends_with(DIRTY))).collect()
}
