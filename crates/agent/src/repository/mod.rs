//! A private copy of the repository, through the `git` program, so that the user's SSH and credential set-up works.
//!
//! Invariant: a checkout holds the commit's files and nothing of git's own, so no render can reach a credential.

mod submodules;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use tokio::process::Command;
use windlass_fetch::{address, git};
use windlass_manifest::Diagnostic;

const FETCHED: &str = "refs/windlass/fetched";
const PATIENCE: Duration = Duration::from_secs(300);

pub(crate) struct Repository {
    url: String,
    reference: String,
    home: TempDir,
    /// One is used again once nothing renders from it any more, which makes the next checkout a small one.
    checkouts: Vec<Arc<PathBuf>>,
}

/// Who has given an address.
#[derive(Clone, Copy, PartialEq)]
enum NamedBy {
    User,
    Commit,
}

#[derive(Clone, Copy)]
struct Tree<'a> {
    directory: &'a Path,
    index: &'a Path,
}

impl Repository {
    pub async fn new(url: &str, reference: &str) -> Result<Self, Diagnostic> {
        if reference.is_empty() || reference.contains(|c: char| c.is_whitespace() || ":*^~?[\\".contains(c)) {
            return Err(Diagnostic::error(format!("`{reference}` cannot name a branch, a tag or a commit")));
        }
        let home = tempfile::Builder::new().prefix("windlass-agent-").tempdir().map_err(|why| {
            Diagnostic::error(format!("cannot make a directory for the checkout: {why}")).hint("set TMPDIR")
        })?;
        let repository = Self { url: url.into(), reference: reference.into(), home, checkouts: Vec::new() };
        repository.git(None, &["init", "--quiet", "--bare", "--template="]).await?;
        Ok(repository)
    }

    /// Returns the commit that the reference stands at.
    pub async fn fetch(&self) -> Result<String, Diagnostic> {
        self.fetch_from(&self.url, &self.reference, FETCHED, NamedBy::User).await?;
        self.git(None, &["rev-parse", "--verify", &format!("{FETCHED}^{{commit}}")]).await
    }

    async fn fetch_from(&self, url: &str, wanted: &str, kept_as: &str, named_by: NamedBy) -> Result<(), Diagnostic> {
        let fetch = async |depth| {
            let mut git = self.command(None);
            if named_by == NamedBy::Commit {
                // As for its own submodules, git then reaches no repository on this machine.
                git.env("GIT_PROTOCOL_FROM_USER", "0");
            }
            git.args(["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", depth, "--", url]);
            output_of(git.arg(format!("+{wanted}:{kept_as}")), url).await
        };
        let fetched = match fetch("--depth=1").await {
            // A server of plain files cannot leave the history out.
            Err(why) if why.notes.iter().any(|note| note.contains("shallow")) => fetch("--force").await,
            fetched => fetched,
        };
        let message = format!("cannot fetch {wanted} of {}", address::place(url, Path::new("")));
        fetched.map(drop).map_err(|why| Diagnostic { message, ..why })
    }

    /// The directory stays as it is for as long as the result is held.
    pub async fn check_out(&mut self, commit: &str) -> Result<Arc<PathBuf>, Diagnostic> {
        let free = self.checkouts.iter().find(|checkout| Arc::strong_count(checkout) == 1).cloned();
        let checkout = free.unwrap_or_else(|| {
            let new = Arc::new(self.home.path().join(self.checkouts.len().to_string()));
            self.checkouts.push(new.clone());
            new
        });
        std::fs::create_dir_all(&*checkout)
            .map_err(|why| Diagnostic::error(format!("cannot make {}: {why}", checkout.display())))?;
        let tree = Tree { directory: &checkout, index: &checkout.with_extension("index") };
        self.read_tree(tree, commit).await?;
        self.git(Some(tree), &["clean", "-ffdxq"]).await?;
        self.check_out_submodules(&checkout, commit).await?;
        Ok(checkout)
    }

    async fn read_tree(&self, tree: Tree<'_>, commit: &str) -> Result<(), Diagnostic> {
        self.git(Some(tree), &["read-tree", "--no-recurse-submodules", "--reset", "-u", commit]).await.map(drop)
    }

    async fn git(&self, tree: Option<Tree<'_>>, arguments: &[&str]) -> Result<String, Diagnostic> {
        output_of(self.command(tree).args(arguments), &self.url).await
    }

    fn command(&self, tree: Option<Tree>) -> Command {
        let mut git = Command::from(git::command(tree.map_or(Path::new("."), |tree| tree.directory)));
        git.env("GIT_DIR", self.home.path().join("git")).kill_on_drop(true);
        if let Some(Tree { directory, index }) = tree {
            git.env("GIT_WORK_TREE", directory).env("GIT_INDEX_FILE", index);
        }
        // Old commits are of no use here, and a stalled transfer must not hold up the next one for long.
        for setting in ["gc.autoDetach=false", "gc.pruneExpire=now", "http.lowSpeedLimit=1", "http.lowSpeedTime=30"] {
            git.args(["-c", setting]);
        }
        git
    }
}

/// Its errors leave out the secrets of `url`.
async fn output_of(git: &mut Command, url: &str) -> Result<String, Diagnostic> {
    let failed = Diagnostic::error("git has failed");
    match tokio::time::timeout(PATIENCE, git.output()).await {
        Ok(Ok(output)) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).trim().into()),
        Ok(Ok(output)) => Err(failed.note(address::scrub(String::from_utf8_lossy(&output.stderr).trim(), url))),
        Ok(Err(why)) => {
            Err(Diagnostic::error(format!("cannot run git: {why}")).hint("install git, and put it on PATH"))
        }
        Err(_) => Err(failed.note(format!("it has not ended within {} s", PATIENCE.as_secs()))),
    }
}
