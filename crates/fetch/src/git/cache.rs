//! Checks out the repositories that sources name, into the user's cache directory.
//!
//! A checkout is kept under its commit and never changed, so only the meaning of a reference is asked again.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use sha2::{Digest, Sha256};
use windlass_manifest::Diagnostic;

use super::listing::{highest_tag, revision_in};
use super::program::{DEFAULT_TIMEOUT, Failure, Git, block_on};
use super::store::{FETCHED, check_reference};
use super::transfer::{self, is_commit};
use crate::versions::Range;
use crate::{Revision, address, directories};

/// A repository at one reference, as an app or a kustomization names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    /// The address that git is given, with any credentials.
    pub url: String,
    /// A branch, a tag or a full commit. It is empty for the default branch.
    pub reference: String,
    /// In place of `reference`, a range of versions. The highest tag in it is taken.
    pub range: Option<String>,
    /// Whether the submodules are checked out too.
    pub submodules: bool,
    /// How long each call of git may take.
    pub timeout: Duration,
}

impl Source {
    pub fn new(url: String, reference: String) -> Self {
        Self { url, reference, range: None, submodules: true, timeout: DEFAULT_TIMEOUT }
    }

    /// Returns the address without its secrets, for messages.
    pub fn shown(&self) -> String {
        address::shown(&self.url)
    }

    /// Whether the reference is a commit, which never moves.
    pub(crate) fn is_pinned(&self) -> bool {
        self.range.is_none() && is_commit(&self.reference)
    }

    /// Asks what the reference or the range stands for now. It blocks meanwhile.
    ///
    /// `may_go_on` is asked many times a second. Its error kills git, and becomes the result.
    pub(crate) fn resolve(
        &self,
        may_go_on: impl Fn() -> Result<(), Diagnostic> + Sync,
    ) -> Result<Revision, Diagnostic> {
        self.run_while(async { self.look_up(&self.checkouts_in(&directories::cache("git")?)?).await }, may_go_on)
    }

    /// Returns the directory of the files at `revision`, which are fetched unless the cache has them.
    /// It blocks, and asks `may_go_on`, as resolving does.
    pub fn check_out(
        &self,
        revision: &Revision,
        may_go_on: impl Fn() -> Result<(), Diagnostic> + Sync,
    ) -> Result<PathBuf, Diagnostic> {
        let work = async { self.find_or_fetch(&self.checkouts_in(&directories::cache("git")?)?, revision).await };
        self.run_while(work, may_go_on)
    }

    /// Resolves the reference and checks it out, with `cache` in place of the user's cache directory.
    pub fn check_out_in(&self, cache: &Path) -> Result<PathBuf, Diagnostic> {
        let work = async {
            let checkouts = self.checkouts_in(cache)?;
            self.find_or_fetch(&checkouts, &self.look_up(&checkouts).await?).await
        };
        self.run_while(work, || Ok(()))
    }

    fn run_while<T: Send>(
        &self,
        work: impl Future<Output = Result<T, Diagnostic>> + Send,
        may_go_on: impl Fn() -> Result<(), Diagnostic> + Sync,
    ) -> Result<T, Diagnostic> {
        let watch = async {
            loop {
                may_go_on()?;
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let work = async {
            tokio::select! {
                biased;
                refusal = watch => refusal,
                outcome = work => outcome,
            }
        };
        let outcome = block_on(work).map_err(io_problem).flatten();
        outcome.map_err(|problem| self.cannot_fetch(problem))
    }

    fn cannot_fetch(&self, problem: Diagnostic) -> Diagnostic {
        let why = address::scrub(&problem.message, &self.url);
        Diagnostic { message: format!("cannot fetch `{}` of {}: {why}", self.wanted(), self.shown()), ..problem }
    }

    /// The range or the reference, as messages name it.
    pub(crate) fn wanted(&self) -> &str {
        match &self.range {
            Some(range) => range,
            None if self.reference.is_empty() => "HEAD",
            None => &self.reference,
        }
    }

    /// Makes the directory in `cache` that holds this repository's checkouts.
    fn checkouts_in(&self, cache: &Path) -> Result<PathBuf, Diagnostic> {
        let checkouts = cache.join(hex::encode(Sha256::digest(format!("{} {}", self.submodules, self.url))));
        fs::create_dir_all(&checkouts).map_err(io_problem)?;
        fs::canonicalize(checkouts).map_err(io_problem)
    }

    /// Asks the repository for its references. Git runs in `directory`.
    async fn look_up(&self, directory: &Path) -> Result<Revision, Diagnostic> {
        let git = Git::new(directory, self.timeout).hiding(&self.url);
        if let Some(range) = &self.range {
            let range: Range = range.parse()?;
            let listing = git.run("ls-remote", &["--tags", "--", &self.url]).await.map_err(git_problem)?;
            return highest_tag(&listing, &range);
        }
        let wanted = self.wanted();
        check_reference(wanted)?;
        if is_commit(wanted) {
            return Ok(Revision { name: wanted.into(), id: wanted.to_lowercase() });
        }
        let arguments = ["--", &self.url, wanted, &format!("{wanted}^{{}}")];
        Ok(revision_in(&git.run("ls-remote", &arguments).await.map_err(git_problem)?, wanted))
    }

    async fn find_or_fetch(&self, checkouts: &Path, revision: &Revision) -> Result<PathBuf, Diagnostic> {
        if revision.id.is_empty() {
            return self.fetch(checkouts, &revision.name).await;
        }
        let checkout = checkouts.join(&revision.id);
        if directories::is_kept(&checkout) {
            return Ok(checkout);
        }
        // Not every server gives a commit by its hash, so that is asked for only if the name has moved on meanwhile.
        let fetched = self.fetch(checkouts, &revision.name).await?;
        if fetched == checkout || is_commit(&revision.name) {
            return Ok(fetched);
        }
        self.fetch(checkouts, &revision.id).await
    }

    /// Fetches a reference, and adds its files to `checkouts` once they are complete.
    async fn fetch(&self, checkouts: &Path, reference: &str) -> Result<PathBuf, Diagnostic> {
        let work = tempfile::tempdir_in(checkouts).map_err(io_problem)?;
        let commit = self.clone_into(work.path(), reference).await.map_err(git_problem)?;
        remove_git_files(work.path()).map_err(io_problem)?;
        directories::keep(work.path(), checkouts, &commit).map_err(io_problem)
    }

    /// Makes the empty `directory` a clone with the reference checked out, and returns the commit.
    async fn clone_into(&self, directory: &Path, reference: &str) -> Result<String, Failure> {
        let git = Git::new(directory, self.timeout).hiding(&self.url);
        git.run("init", &["--quiet"]).await?;
        // Git LFS and submodules with relative addresses need the remote.
        git.run("remote", &["add", "--", "origin", &self.url]).await?;
        transfer::fetch(&git, "origin", reference, FETCHED).await?;
        git.run("checkout", &["--quiet", FETCHED, "--"]).await?;
        if self.submodules {
            update_submodules(&git).await?;
        }
        git.run("rev-parse", &["HEAD"]).await
    }
}

/// Fills the submodules as a recursive clone does, by git's own rules for what their addresses may reach.
async fn update_submodules(git: &Git) -> Result<(), Failure> {
    let mut arguments = vec!["update", "--quiet", "--init", "--recursive"];
    let mut outcome = git.run("submodule", &arguments).await;
    // `.gitmodules` may ask for a shallow clone from a server that cannot give one.
    if matches!(outcome, Err(Failure::Exited { .. }))
        && git.run("config", &["--file", ".gitmodules", "--get-regexp", r"\.shallow$"]).await.is_ok()
    {
        arguments.push("--no-recommend-shallow");
        outcome = git.run("submodule", &arguments).await;
    }
    outcome?;
    Ok(())
}

/// Removes the `.git` of a clone and of each submodule. They hold the address, with any password in it.
fn remove_git_files(clone: &Path) -> io::Result<()> {
    let mut directories = vec![clone.to_owned()];
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            match (entry.file_name() == ".git", entry.file_type()?.is_dir()) {
                (true, true) => fs::remove_dir_all(entry.path())?,
                (true, false) => fs::remove_file(entry.path())?,
                (false, true) => directories.push(entry.path()),
                (false, false) => {}
            }
        }
    }
    Ok(())
}

fn io_problem(why: io::Error) -> Diagnostic {
    Diagnostic::error(why.to_string()).caused_by(why)
}

/// Describes a failure of git so that it can follow "cannot fetch ...:".
fn git_problem(failure: Failure) -> Diagnostic {
    match failure {
        Failure::CannotStart(why) => {
            Diagnostic::error(format!("the `git` program is needed, and did not start: {why}")).caused_by(why)
        }
        Failure::TimedOut(limit) => {
            Diagnostic::error(format!("git did not finish in {limit:?}; set a longer `?timeout=`"))
        }
        Failure::Exited { stderr } => Diagnostic::error(stderr),
    }
}
