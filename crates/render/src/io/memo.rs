//! Does a piece of I/O once, however many threads ask for its result.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use windlass_manifest::{Diagnostic, ErrorKind};

type Entry<V> = Arc<OnceLock<Result<V, Diagnostic>>>;

/// A map that computes each value once, and remembers failures too.
///
/// Only an interruption is forgotten: it is the affair of one render, and others may share the map.
pub(crate) struct Memo<K, V>(Mutex<HashMap<K, Entry<V>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq + Clone, V: Clone> Memo<K, V> {
    /// Returns the value for `key`. `compute` must not use the thread pool, whose threads may be waiting for it.
    pub fn get(&self, key: K, compute: impl Fn() -> Result<V, Diagnostic>) -> Result<V, Diagnostic> {
        loop {
            let entry = self.0.lock().entry(key.clone()).or_default().clone();
            let mut is_own = false;
            let result = entry.get_or_init(|| {
                is_own = true;
                compute()
            });
            let is_interrupted = result.as_ref().is_err_and(|problem| problem.kind == ErrorKind::Interrupted);
            if is_interrupted {
                self.0.lock().retain(|_, other| !Arc::ptr_eq(other, &entry));
            }
            if is_own || !is_interrupted {
                return result.clone();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_remembered_unless_it_is_an_interruption() {
        let memo = Memo::default();
        assert!(memo.get(1, || Err(Diagnostic::error("stopped").of_kind(ErrorKind::Interrupted))).is_err());
        assert_eq!(memo.get(1, || Ok(7)), Ok(7));
        assert!(memo.get(2, || Err(Diagnostic::error("failed"))).is_err());
        assert!(memo.get(2, || Ok(7)).is_err());
    }
}
