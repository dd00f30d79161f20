//! What git says of a directory: its commit, and where its repository is kept.

use std::path::Path;
use std::time::Duration;

use tokio::process::Command;
use windlass_fetch::address::place;
use windlass_fetch::git;

const DIRTY: &str = "-dirty";
/// A note in the history is not worth holding a release up for.
const PATIENCE: Duration = Duration::from_secs(3);

/// None outside a repository, or without `git`.
async fn ask(directory: &Path, arguments: &[&str]) -> Option<String> {
    let mut git = Command::from(git::command(directory));
    git.args(arguments).kill_on_drop(true);
    let output = tokio::time::timeout(PATIENCE, git.output()).await.ok()?.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

fn directory_of(path: &Path) -> Option<std::path::PathBuf> {
    let path = Path::new(".").join(path).canonicalize().ok()?;
    Some(if path.is_dir() { path } else { path.parent()?.into() })
}

/// With `-dirty` if tracked files have changed.
pub async fn commit_of(source: &Path) -> Option<String> {
    let status = ["status", "--porcelain=v2", "--branch", "-uno", "--ignore-submodules", "--no-ahead-behind"];
    let status = ask(&directory_of(source)?, &status).await?;
    let commit = status.lines().find_map(|line| line.strip_prefix("# branch.oid ")).filter(|it| *it != "(initial)")?;
    let is_dirty = status.lines().any(|line| !line.starts_with('#'));
    Some(format!("{commit}{}", if is_dirty { DIRTY } else { "" }))
}

pub fn abbreviate(commit: &str) -> String {
    commit.chars().take(10).chain(DIRTY.chars().filter(|_| commit.ends_with(DIRTY))).collect()
}

/// The same for every clone of a repository. Without one, the directory's own path.
pub async fn place_of(file: &Path) -> String {
    let directory = directory_of(file).unwrap_or_default();
    let remote = ask(&directory, &["config", "--get", "remote.origin.url"]);
    match tokio::join!(remote, ask(&directory, &["rev-parse", "--show-prefix"])) {
        (Some(url), Some(prefix)) => place(&url, Path::new(&prefix)),
        _ => directory.to_string_lossy().into(),
    }
}
