//! Fetches commits into a bare repository of our own, and writes their files to directories outside it.

use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;
use windlass_manifest::Diagnostic;

use super::program::{Failure, Git, Refusal};
use crate::address;

/// The ref that keeps the commit that was fetched last.
const FETCHED: &str = "refs/windlass/fetched";

/// A private copy of one repository and its submodules. It is removed when it is dropped.
pub(super) struct Store {
    pub url: String,
    /// The directory that holds the bare repository, and has room for checkouts beside it.
    pub home: TempDir,
    /// How long each call of git may take.
    pub timeout: Duration,
    /// Further settings for each call of git, as `key=value`.
    pub settings: &'static [&'static str],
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

    /// Fetches `reference` into the ref `kept_as`, without its history if the server can leave that out.
    pub async fn fetch_into(&self, kept_as: &str, origin: Origin<'_>, reference: &str) -> Result<(), Failure> {
        let refspec = format!("+{reference}:{kept_as}");
        match self.run_fetch(origin, Some(1), &[&refspec]).await {
            Err(failure) if failure.is(Refusal::ShallowFetch) => self.run_fetch(origin, None, &[&refspec]).await,
            outcome => outcome,
        }
    }

    pub async fn run_fetch(&self, origin: Origin<'_>, depth: Option<i32>, refspecs: &[&str]) -> Result<(), Failure> {
        let depth = depth.map(|depth| format!("--depth={depth}"));
        let mut arguments = vec!["--quiet", "--no-tags", "--no-recurse-submodules"];
        arguments.extend(depth.as_deref());
        arguments.extend(["--", self.url_of(origin)]);
        arguments.extend(refspecs);
        self.git(origin).run("fetch", &arguments).await?;
        Ok(())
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
        self.configure(Git::new(Path::new("."), self.timeout), origin)
    }

    fn git_in(&self, tree: WorkTree<'_>, origin: Origin<'_>) -> Git {
        let git = Git::new(tree.directory, self.timeout);
        self.configure(git.env("GIT_WORK_TREE", tree.directory).env("GIT_INDEX_FILE", tree.index), origin)
    }

    fn configure(&self, git: Git, origin: Origin<'_>) -> Git {
        let mut git = git.env("GIT_DIR", self.home.path().join("git")).remote(self.url_of(origin));
        if let Origin::Submodule(_) = origin {
            // As for its own submodules, git then reaches no repository on this machine.
            git = git.env("GIT_PROTOCOL_FROM_USER", "0");
        }
        // No process may outlive the store, and old commits are of no use here.
        for setting in ["gc.autoDetach=false", "gc.pruneExpire=now"].iter().chain(self.settings) {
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
