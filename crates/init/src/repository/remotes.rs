//! Tells the address of this checkout's repository from those of others.

use std::path::Path;

use windlass_fetch::{address, git};

#[derive(Default)]
pub struct Remotes {
    identities: Vec<String>,
    /// The one that is checked out, and the remotes' default ones.
    branches: Vec<String>,
}

impl Remotes {
    /// None outside a checkout, or without `git`.
    pub fn of(directory: &Path) -> Self {
        let git = |arguments: &[&str]| {
            let output = git::command(directory).args(arguments).output();
            output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
        };
        let urls = git(&["config", "--local", "--get-regexp", r"^remote\..*\.url$"]);
        let defaults = git(&["for-each-ref", "--format=%(symref:lstrip=3)", "refs/remotes/*/HEAD"]);
        let current = git(&["symbolic-ref", "--short", "HEAD"]);
        Self {
            identities: urls.lines().filter_map(|line| Some(identity(line.split_once(' ')?.1))).collect(),
            branches: defaults.lines().chain(current.lines()).map(str::to_owned).collect(),
        }
    }

    pub fn has(&self, url: &str) -> bool {
        self.identities.contains(&identity(url))
    }

    pub fn are_same(url: &str, other: &str) -> bool {
        identity(url) == identity(other)
    }

    pub fn are_namesakes(url: &str, other: &str) -> bool {
        identity(url).rsplit('/').next() == identity(other).rsplit('/').next()
    }

    /// Whether the files here stand for this revision, as they do not for a tag or for another branch.
    pub fn is_checked_out(&self, revision: &str) -> bool {
        let branch = revision.trim_start_matches("refs/heads/");
        ["", "HEAD", "main", "master"].contains(&branch) || self.branches.iter().any(|it| it == branch)
    }
}

/// The large hosts of repositories pay no heed to letter case.
fn identity(url: &str) -> String {
    address::place(url, Path::new("")).to_lowercase()
}
