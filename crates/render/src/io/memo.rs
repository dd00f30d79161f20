//! Does a piece of I/O once, however many threads ask for its result.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use windlass_manifest::Diagnostic;

type Entry<V> = Arc<OnceLock<Result<V, Diagnostic>>>;

/// A map that computes each value once, and remembers failures too.
pub(crate) struct Memo<K, V>(Mutex<HashMap<K, Entry<V>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    /// Returns the value for `key`. `compute` must not use the thread pool, whose threads may be waiting for it.
    pub fn get(&self, key: K, compute: impl FnOnce() -> Result<V, Diagnostic>) -> Result<V, Diagnostic> {
        let entry = self.0.lock().entry(key).or_default().clone();
        entry.get_or_init(compute).clone()
    }
}
