//! Checks out the repositories that sources name, into the user's cache directory.
//!
//! A checkout is kept under its commit and never changed, so only the meaning of a reference is asked again.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use sha2::{Digest, Sha256};
use windlass_manifest::Diagnostic;

use super::program::{DEFAULT_TIMEOUT, Failure, Git, block_on};
use super::store::{FETCHED, check_reference};
use super::transfer::{self, is_commit};
use crate::address;

/// How long a checkout is kept after its last use. An agent that follows a branch would otherwise fill its disk.
const KEPT_UNUSED_FOR: Duration = Duration::from_secs(24 * 3600);

/// A repository at one reference, as an app or a kustomization names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    /// The address that git is given, with any credentials.
    pub url: String,
    /// A branch, a tag or a full commit. It is empty for the default branch.
    pub reference: String,
    /// Whether the submodules are checked out too.
    pub submodules: bool,
    /// How long each call of git may take.
    pub timeout: Duration,
}

impl Source {
    pub fn new(url: String, reference: String) -> Self {
        Self { url, reference, submodules: true, timeout: DEFAULT_TIMEOUT }
    }

    /// Returns the address without its secrets, for messages.
    pub fn shown(&self) -> String {
        address::shown(&self.url)
    }

    /// Returns the directory of the source's files, which are fetched unless the cache has them. It blocks meanwhile.
    ///
    /// `may_go_on` is asked many times a second. Its error kills git, and becomes the result.
    pub fn check_out(&self, may_go_on: impl Fn() -> Result<(), Diagnostic> + Sync) -> Result<PathBuf, Diagnostic> {
        match dirs::cache_dir() {
            Some(cache) => self.check_out_while(&cache.join("windlass/git"), may_go_on),
            None => Err(self.cannot_fetch(Diagnostic::error("there is no cache directory; set XDG_CACHE_HOME"))),
        }
    }

    /// Does what [`Source::check_out`] does, with `cache` in place of the user's cache directory.
    pub fn check_out_in(&self, cache: &Path) -> Result<PathBuf, Diagnostic> {
        self.check_out_while(cache, || Ok(()))
    }

    fn check_out_while(
        &self,
        cache: &Path,
        may_go_on: impl Fn() -> Result<(), Diagnostic> + Sync,
    ) -> Result<PathBuf, Diagnostic> {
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
                outcome = self.find_or_fetch(cache) => outcome,
            }
        };
        let outcome = block_on(work).map_err(io_problem).flatten();
        outcome.map_err(|problem| self.cannot_fetch(problem))
    }

    fn cannot_fetch(&self, problem: Diagnostic) -> Diagnostic {
        let why = address::scrub(&problem.message, &self.url);
        Diagnostic { message: format!("cannot fetch `{}` of {}: {why}", self.wanted(), self.shown()), ..problem }
    }

    fn wanted(&self) -> &str {
        if self.reference.is_empty() { "HEAD" } else { &self.reference }
    }

    async fn find_or_fetch(&self, cache: &Path) -> Result<PathBuf, Diagnostic> {
        check_reference(self.wanted())?;
        let checkouts = cache.join(hex::encode(Sha256::digest(format!("{} {}", self.submodules, self.url))));
        fs::create_dir_all(&checkouts).map_err(io_problem)?;
        let checkouts = fs::canonicalize(checkouts).map_err(io_problem)?;
        if let Some(commit) = self.resolve(&checkouts).await.map_err(git_problem)? {
            let checkout = checkouts.join(commit);
            if checkout.is_dir() {
                // A cache that cannot be written is not pruned either.
                let _ = fs::File::open(&checkout).and_then(|directory| directory.set_modified(SystemTime::now()));
                return Ok(checkout);
            }
        }
        self.fetch(&checkouts).await
    }

    /// Returns the commit that the reference stands for now, if the repository lists it. Git runs in `directory`.
    async fn resolve(&self, directory: &Path) -> Result<Option<String>, Failure> {
        let wanted = self.wanted();
        if is_commit(wanted) {
            return Ok(Some(wanted.to_lowercase()));
        }
        let git = Git::new(directory, self.timeout).hiding(&self.url);
        let listing = git.run("ls-remote", &["--", &self.url, wanted, &format!("{wanted}^{{}}")]).await?;
        let commits: HashMap<_, _> =
            listing.lines().filter_map(|line| line.split_once('\t')).map(|(commit, name)| (name, commit)).collect();
        // These are in git's own order of preference. For a tag, the suffix `^{}` gives what it points to.
        for prefix in ["", "refs/", "refs/tags/", "refs/heads/"] {
            for suffix in ["^{}", ""] {
                if let Some(commit) = commits.get(format!("{prefix}{wanted}{suffix}").as_str()) {
                    return Ok(is_commit(commit).then(|| commit.to_string()));
                }
            }
        }
        Ok(None)
    }

    /// Fetches the reference, and adds its files to `checkouts` once they are complete.
    async fn fetch(&self, checkouts: &Path) -> Result<PathBuf, Diagnostic> {
        let work = tempfile::tempdir_in(checkouts).map_err(io_problem)?;
        let commit = self.clone_into(work.path()).await.map_err(git_problem)?;
        remove_git_files(work.path()).map_err(io_problem)?;
        // The render does not depend on the pruning.
        let _ = prune(checkouts);
        let checkout = checkouts.join(commit);
        match fs::rename(work.path(), &checkout) {
            // If the checkout is there all the same, another run was quicker.
            Err(why) if !checkout.is_dir() => Err(io_problem(why)),
            _ => Ok(checkout),
        }
    }

    /// Makes the empty `directory` a clone with the reference checked out, and returns the commit.
    async fn clone_into(&self, directory: &Path) -> Result<String, Failure> {
        let git = Git::new(directory, self.timeout).hiding(&self.url);
        git.run("init", &["--quiet"]).await?;
        // Git LFS and submodules with relative addresses need the remote.
        git.run("remote", &["add", "--", "origin", &self.url]).await?;
        transfer::fetch(&git, "origin", self.wanted(), FETCHED).await?;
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

/// Removes the checkouts that have not been used for long.
/// Each is moved aside first, so that nobody renders half of one.
fn prune(checkouts: &Path) -> io::Result<()> {
    let trash = tempfile::tempdir_in(checkouts)?;
    for entry in fs::read_dir(checkouts)? {
        let entry = entry?;
        if entry.metadata()?.modified()?.elapsed().is_ok_and(|unused_for| unused_for > KEPT_UNUSED_FOR) {
            fs::rename(entry.path(), trash.path().join(entry.file_name()))?;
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
