//! What is fetched or decrypted once, however many sources and threads ask for it.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use windlass_fetch::git;
use windlass_manifest::Diagnostic;

use crate::sops::Part;

/// Clones share their contents. Give the renders of one run the same one, and the next run a new one: it remembers
/// what a branch or a range of versions stood for, and failures too.
#[derive(Clone, Default)]
pub struct Cache {
    pub(crate) checkouts: Arc<Memo<git::Source, PathBuf>>,
    /// Archives, by all that helm is told.
    pub(crate) charts: Arc<Memo<String, Arc<[u8]>>>,
    pub(crate) cleartexts: Arc<Memo<Part, Arc<[u8]>>>,
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").finish_non_exhaustive()
    }
}

type Slot<V> = Arc<OnceLock<Result<V, Diagnostic>>>;

/// Computes each value once. The computation must not use the thread pool.
pub(crate) struct Memo<K, V>(Mutex<HashMap<K, Slot<V>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    pub fn get(&self, key: K, compute: impl FnOnce() -> Result<V, Diagnostic>) -> Result<V, Diagnostic> {
        let slot = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        slot.get_or_init(compute).clone()
    }
}
