//! Follows one reference of a repository, and checks out its commits.

use std::path::PathBuf;
use std::sync::Arc;

use windlass_manifest::Diagnostic;

use super::Description;
use super::store::{Origin, Store, cannot_fetch, check_reference};
use super::submodules;

/// A private copy of a repository.
/// Dropping it removes the copy and all checkouts; dropping one of its futures kills git.
pub struct Repository {
    store: Store,
    reference: String,
    /// The directories of the checkouts. One is used again once nobody holds it, which makes that checkout a small one.
    checkouts: Vec<Arc<PathBuf>>,
}

impl Repository {
    /// Prepares to follow a branch, a tag or a commit. It does not reach the server yet.
    pub async fn new(url: &str, reference: &str) -> Result<Self, Diagnostic> {
        check_reference(reference)?;
        let home = tempfile::Builder::new().prefix("windlass-agent-").tempdir().map_err(|why| {
            let message = format!("cannot make a directory for the checkout: {why}");
            Diagnostic::error(message).hint("set TMPDIR").caused_by(why)
        })?;
        let store = Store { url: url.into(), home };
        store.init().await?;
        Ok(Self { store, reference: reference.into(), checkouts: Vec::new() })
    }

    /// Fetches the reference, and returns the commit that it stands for.
    pub async fn fetch(&self) -> Result<String, Diagnostic> {
        let fetched = self.store.fetch(&self.reference).await;
        fetched.map_err(|failure| cannot_fetch(&self.reference, &self.store.url, failure))
    }

    /// Describes a fetched commit.
    pub async fn describe(&self, commit: &str) -> Option<Description> {
        Description::read(self.store.git(Origin::Own), commit).await
    }

    /// Checks out a fetched commit with its submodules. The directory stays as it is for as long as the result is held.
    pub async fn check_out(&mut self, commit: &str) -> Result<Arc<PathBuf>, Diagnostic> {
        let directory = self.free_directory();
        self.store.check_out(commit, &directory).await?;
        submodules::check_out(&self.store, commit, &directory).await?;
        Ok(directory)
    }

    fn free_directory(&mut self) -> Arc<PathBuf> {
        if let Some(free) = self.checkouts.iter().find(|checkout| Arc::strong_count(checkout) == 1) {
            return free.clone();
        }
        let new = Arc::new(self.store.home.path().join(self.checkouts.len().to_string()));
        self.checkouts.push(new.clone());
        new
    }
}
