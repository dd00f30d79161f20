//! Fetches commits into a bare repository of our own, and writes their files to directories outside it.

use std::path::Path;

use tempfile::TempDir;
use windlass_manifest::Diagnostic;

use super::program::{DEFAULT_TIMEOUT, Failure, Git};
use super::transfer;
use crate::address;

/// The ref that keeps the commit that was fetched last.
pub(super) const FETCHED: &str = "refs/windlass/fetched";

/// The settings of each call. Old commits are of no use here, and a stalled transfer must not hold up the next fetch
/// for long.
const SETTINGS: [&str; 3] = ["gc.pruneExpire=now", "http.lowSpeedLimit=1", "http.lowSpeedTime=30"];

/// A private copy of one repository and its submodules. It is removed when it is dropped.
pub(super) struct Store {
    pub url: String,
    /// The directory that holds the bare repository, and has room for checkouts beside it.
    pub home: TempDir,
}

/// A repository to fetch from.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    /// The store's own repository, which the user has named.
    Own,
    /// The address of a submodule, which a commit has named.
    Submodule(&'a str),
}

/// A directory of checked-out files, and the file in which git notes what it has written there.
#[derive(Clone, Copy)]
pub(super) struct WorkTree<'a> {
    pub directory: &'a Path,
    pub index: &'a Path,
}

impl Store {
    /// Makes the bare repository. It comes before any other call.
    pub async fn init(&self) -> Result<(), Failure> {
        self.git(Origin::Own).run("init", &["--quiet", "--bare", "--template="]).await?;
        Ok(())
    }

    /// Fetches a branch, a tag or a commit, and returns the commit that it stands for.
    pub async fn fetch(&self, reference: &str) -> Result<String, Failure> {
        self.fetch_into(FETCHED, Origin::Own, reference).await?;
        self.git(Origin::Own).run("rev-parse", &["--verify", &format!("{FETCHED}^{{commit}}")]).await
    }

    /// Fetches `reference` into the ref `kept_as`.
    pub async fn fetch_into(&self, kept_as: &str, origin: Origin<'_>, reference: &str) -> Result<(), Failure> {
        transfer::fetch(&self.git(origin), self.url_of(origin), reference, kept_as).await
    }

    /// Makes `directory` hold the files of a fetched commit, and no others. Its submodules stay as they are.
    ///
    /// If the directory holds an earlier checkout, only the files that differ are written.
    pub async fn check_out(&self, commit: &str, directory: &Path) -> Result<(), Diagnostic> {
        std::fs::create_dir_all(directory)
            .map_err(|why| Diagnostic::error(format!("cannot make {}: {why}", directory.display())).caused_by(why))?;
        let tree = WorkTree { directory, index: &directory.with_extension("index") };
        self.write_files(tree, Origin::Own, commit).await?;
        self.git_in(tree, Origin::Own).run("clean", &["-ffdxq"]).await?;
        Ok(())
    }

    pub async fn write_files(&self, tree: WorkTree<'_>, origin: Origin<'_>, commit: &str) -> Result<(), Failure> {
        self.git_in(tree, origin).run("read-tree", &["--no-recurse-submodules", "--reset", "-u", commit]).await?;
        Ok(())
    }

    /// Prepares a call of git on the bare repository.
    /// It runs in the current directory, where a relative address starts.
    pub fn git(&self, origin: Origin<'_>) -> Git {
        self.configure(Git::new(Path::new("."), DEFAULT_TIMEOUT), origin)
    }

    fn git_in(&self, tree: WorkTree<'_>, origin: Origin<'_>) -> Git {
        let git = Git::new(tree.directory, DEFAULT_TIMEOUT);
        self.configure(git.env("GIT_WORK_TREE", tree.directory).env("GIT_INDEX_FILE", tree.index), origin)
    }

    fn configure(&self, git: Git, origin: Origin<'_>) -> Git {
        let mut git = git.env("GIT_DIR", self.home.path().join("git")).hiding(self.url_of(origin));
        if let Origin::Submodule(_) = origin {
            // As for its own submodules, git then reaches no repository on this machine.
            git = git.env("GIT_PROTOCOL_FROM_USER", "0");
        }
        for setting in SETTINGS {
            git = git.config(setting);
        }
        git
    }

    fn url_of<'a>(&'a self, origin: Origin<'a>) -> &'a str {
        match origin {
            Origin::Own => &self.url,
            Origin::Submodule(url) => url,
        }
    }
}

/// Refuses a reference that git would read as a pattern or as a whole refspec.
pub(super) fn check_reference(reference: &str) -> Result<(), Diagnostic> {
    if reference.is_empty() || reference.contains(|c: char| c.is_whitespace() || ":*^~?[\\".contains(c)) {
        return Err(Diagnostic::error(format!("`{reference}` cannot name a branch, a tag or a commit")));
    }
    Ok(())
}

pub(super) fn cannot_fetch(reference: &str, url: &str, failure: Failure) -> Diagnostic {
    let message = format!("cannot fetch {reference} of {}", address::place(url, Path::new("")));
    Diagnostic { message, ..failure.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_call_that_reaches_no_server_is_not_given_the_password() {
        let store = Store { url: "https://me:hunter2@example.test/app".into(), home: tempfile::tempdir().unwrap() };
        store.init().await.unwrap();
        // The list has the settings from the command line too.
        let settings = store.git(Origin::Own).run("config", &["--list"]).await.unwrap();
        assert!(settings.contains("gc.pruneexpire=now") && !settings.contains("hunter2"));
    }
}
