//! Asks git about a clone that the user has made: its commit, and where its repository is kept.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Description;
use super::program::{DEFAULT_TIMEOUT, Git, block_on};
use crate::address;

const DIRTY: &str = "-dirty";
const ABBREVIATED_LENGTH: usize = 10;

/// How long to wait for what only becomes a note in the history, which is not worth holding a release up for.
const SHORT_TIMEOUT: Duration = Duration::from_secs(3);

/// Returns the commit of the clone that holds `path`, with `-dirty` if tracked files have changed.
/// It is None outside a repository, or without `git`.
pub async fn commit_of(path: &Path) -> Option<String> {
    let arguments = ["--porcelain=v2", "--branch", "-uno", "--ignore-submodules", "--no-ahead-behind"];
    let status = Git::new(&directory_of(path)?, SHORT_TIMEOUT).run("status", &arguments).await.ok()?;
    let commit = status.lines().find_map(|line| line.strip_prefix("# branch.oid "))?;
    if commit == "(initial)" {
        return None;
    }
    let is_dirty = status.lines().any(|line| !line.starts_with('#'));
    Some(if is_dirty { format!("{commit}{DIRTY}") } else { commit.to_owned() })
}

/// Describes the commit that is checked out in the clone that holds `path`.
pub async fn description_of(path: &Path) -> Option<Description> {
    Description::read(Git::new(&directory_of(path)?, SHORT_TIMEOUT), "HEAD").await
}

/// Shortens a commit for messages, and keeps its `-dirty`.
pub fn abbreviate(commit: &str) -> String {
    let mut short: String = commit.chars().take(ABBREVIATED_LENGTH).collect();
    if commit.ends_with(DIRTY) {
        short.push_str(DIRTY);
    }
    short
}

/// Names the directory of `path` in the same way for every clone of a repository, as [`address::place`] does.
/// Outside a clone, the name is the directory's own path.
pub async fn place_of(path: &Path) -> String {
    let directory = directory_of(path).unwrap_or_default();
    let git = Git::new(&directory, SHORT_TIMEOUT);
    let url = git.run("config", &["--get", "remote.origin.url"]);
    let prefix = git.run("rev-parse", &["--show-prefix"]);
    match tokio::join!(url, prefix) {
        (Ok(url), Ok(prefix)) => address::place(&url, Path::new(&prefix)),
        _ => directory.to_string_lossy().into(),
    }
}

/// Returns the real path of a directory, or of the directory that holds a file.
fn directory_of(path: &Path) -> Option<PathBuf> {
    let path = Path::new(".").join(path).canonicalize().ok()?;
    Some(if path.is_dir() { path } else { path.parent()?.into() })
}

/// What a clone knows of the repositories that it follows.
#[derive(Debug, Default)]
pub struct Remotes {
    /// The address of each remote, with any credentials.
    pub urls: Vec<String>,
    /// The remotes' default branches, as far as the clone has noted them.
    pub default_branches: Vec<String>,
    pub current_branch: Option<String>,
    pub commit: Option<String>,
    /// The way up to the top of the clone, such as `../..`.
    pub root: PathBuf,
}

/// Reads the remotes of the clone that holds `directory`, and blocks meanwhile. There are none outside a repository,
/// or without `git`.
pub fn remotes_of(directory: &Path) -> Remotes {
    let git = Git::new(directory, DEFAULT_TIMEOUT);
    let read = async {
        let settings = git.run("config", &["--local", "--get-regexp", r"^remote\..*\.url$"]).await.unwrap_or_default();
        let arguments = ["--format=%(symref:lstrip=3)", "refs/remotes/*/HEAD"];
        let defaults = git.run("for-each-ref", &arguments).await.unwrap_or_default();
        let current = git.run("symbolic-ref", &["HEAD"]).await.ok();
        let commit = git.run("rev-parse", &["--verify", "HEAD"]).await.ok();
        let root = git.run("rev-parse", &["--show-cdup"]).await.unwrap_or_default();
        Remotes {
            urls: settings.lines().filter_map(|line| line.split_once(' ')).map(|(_, url)| url.to_owned()).collect(),
            default_branches: defaults.lines().map(str::to_owned).collect(),
            current_branch: current.map(|branch| branch.trim().trim_start_matches("refs/heads/").to_owned()),
            commit: commit.map(|commit| commit.trim().to_owned()),
            root: root.trim().into(),
        }
    };
    block_on(read).unwrap_or_default()
}

/// Lists the files and directories below `directory` that git ignores, by their relative paths. It blocks meanwhile.
///
/// There are none outside a repository, without `git`, or if all of the directory is ignored, as a build's output is.
pub fn ignored_in(directory: &Path) -> Vec<PathBuf> {
    let git = Git::new(directory, DEFAULT_TIMEOUT);
    let arguments = ["-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    let listing = block_on(git.run("ls-files", &arguments)).ok().and_then(Result::ok).unwrap_or_default();
    let paths: Vec<_> = listing.split_terminator('\0').collect();
    if paths.contains(&"./") { Vec::new() } else { paths.into_iter().map(PathBuf::from).collect() }
}
