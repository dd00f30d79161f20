//! Documents of the server that are kept on disk. The cache only ever saves a download: the server says each time
//! whether a document is still current, and a file that cannot be read or written is done without.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::Cluster;

const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone)]
pub(super) struct CacheFile(PathBuf);

impl Cluster {
    /// Returns the file for the document at `url`. The server is part of the file's name, so that one cluster cannot
    /// plant documents for another.
    pub(super) fn cache_file(&self, folder: &str, url: &str) -> Option<CacheFile> {
        let name = hex::encode(Sha256::digest(format!("{} {url}", self.shared.server)));
        Some(CacheFile(dirs::cache_dir()?.join("windlass").join(folder).join(name)))
    }
}

impl CacheFile {
    pub fn read(&self) -> Option<Vec<u8>> {
        std::fs::read(&self.0).ok()
    }

    /// Replaces the file in one step, and removes those beside it that have grown old.
    pub fn write(&self, content: &[u8]) -> std::io::Result<()> {
        let directory = self.0.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(directory)?;
        for entry in std::fs::read_dir(directory)?.flatten() {
            if age_of(&entry).is_some_and(|age| age > KEPT_FOR) {
                // Another run may be doing the same.
                let _ = std::fs::remove_file(entry.path());
            }
        }
        let mut draft = tempfile::NamedTempFile::new_in(directory)?;
        draft.write_all(content)?;
        draft.persist(&self.0)?;
        Ok(())
    }
}

fn age_of(entry: &std::fs::DirEntry) -> Option<Duration> {
    entry.metadata().ok()?.modified().ok()?.elapsed().ok()
}
