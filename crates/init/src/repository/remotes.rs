//! Tells the address of this checkout's repository from those of others.

use std::path::Path;

use windlass_fetch::{address, git};

#[derive(Default)]
pub struct Remotes {
    identities: Vec<String>,
    /// The branch that is checked out, and the remotes' default branches.
    branches: Vec<String>,
}

impl Remotes {
    /// Reads the remotes of a directory. There are none outside a checkout, or without `git`.
    pub fn of(directory: &Path) -> Self {
        let git::Remotes { urls, branches } = git::remotes_of(directory);
        Self { identities: urls.iter().map(|url| identity(url)).collect(), branches }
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

/// Names a repository for comparisons. The large hosts of repositories ignore letter case.
fn identity(url: &str) -> String {
    address::place(url, Path::new("")).to_lowercase()
}
