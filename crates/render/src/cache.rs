//! Keeps what is fetched or decrypted, so that it is done once however many sources and threads ask for it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use windlass_fetch::{Remote, Revision, git, oci};
use windlass_manifest::{Diagnostic, ErrorKind};

use crate::io::memo::Memo;
use crate::revisions::Revisions;
use crate::transforms::sops::Cleartexts;

/// The checkouts, artifacts, charts and decrypted files of one run. Clones share their contents.
///
/// Give the renders of one run the same cache, and the next run a new one: it remembers what a branch or a range of
/// versions stood for, and failures too.
#[derive(Clone, Default)]
pub struct Cache {
    pub revisions: Revisions,
    /// A confined project may name git repositories on this machine.
    pub(crate) admits_local_git: bool,
    /// Nothing is fetched.
    is_offline: bool,
    pub(crate) checkouts: Arc<Memo<git::Source, PathBuf>>,
    pub(crate) artifacts: Arc<Memo<(oci::Source, oci::Selection), PathBuf>>,
    /// The archives of charts, by all that helm was told to fetch them.
    pub(crate) charts: Arc<Memo<String, Arc<[u8]>>>,
    pub(crate) cleartexts: Arc<Cleartexts>,
}

impl Cache {
    /// A cache for the project of an agent. One that follows a repository on this machine may name others there.
    pub fn of_agent(followed: &str, revisions: Revisions) -> Self {
        Self { revisions, admits_local_git: windlass_fetch::address::is_local(followed), ..Self::default() }
    }

    /// A cache with which whatever would have to be fetched is an error.
    pub fn offline() -> Self {
        Self { is_offline: true, ..Self::default() }
    }

    /// A cache that fetches and decrypts anew, but in which each branch, tag and range stands for what it does here.
    pub fn renewed(&self) -> Self {
        Self { revisions: self.revisions.renewed(), admits_local_git: self.admits_local_git, ..Self::default() }
    }

    pub(crate) fn revision(
        &self,
        remote: &Remote,
        may_go_on: impl Fn() -> Result<(), Diagnostic> + Sync,
    ) -> Result<Revision, Diagnostic> {
        self.check_online(&remote.to_string())?;
        self.revisions.get(remote, may_go_on)
    }

    /// `wanted` says what is about to be fetched.
    pub(crate) fn check_online(&self, wanted: &str) -> Result<(), Diagnostic> {
        if self.is_offline {
            return Err(Diagnostic::error(format!("{wanted} would have to be fetched")).of_kind(ErrorKind::NotLookedAt));
        }
        Ok(())
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").finish_non_exhaustive()
    }
}
