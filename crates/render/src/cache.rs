//! Keeps what is fetched or decrypted, so that it is done once however many sources and threads ask for it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use windlass_fetch::git;

use crate::io::memo::Memo;
use crate::transforms::sops::Cleartexts;

/// The checkouts, charts and decrypted files of one run. Clones share their contents.
///
/// Give the renders of one run the same cache, and the next run a new one: it remembers what a branch or a range of
/// versions stood for, and failures too.
#[derive(Clone, Default)]
pub struct Cache {
    pub(crate) checkouts: Arc<Memo<git::Source, PathBuf>>,
    /// The archives of charts, by all that helm was told to fetch them.
    pub(crate) charts: Arc<Memo<String, Arc<[u8]>>>,
    pub(crate) cleartexts: Arc<Cleartexts>,
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").finish_non_exhaustive()
    }
}
