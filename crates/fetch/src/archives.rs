//! Keeps downloaded archives in the user's cache directory.
//!
//! An archive is a file that is named after its SHA-256 digest. A second file, named after the digest of the name that
//! the archive was asked for by, holds the first one's digest. Each is renamed into place whole, so runs need no lock.
//!
//! Invariant: nothing here fails. What is missing, damaged or cannot be written is merely not cached.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

/// How long a file is kept after its last use.
const KEPT_UNUSED_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
/// How much is kept. Beyond it, the files that have been unused for longest go.
const MAX_BYTES: u64 = 256 << 20;

/// A directory of archives that only this user can read.
pub struct Archives {
    directory: PathBuf,
}

impl Archives {
    /// Returns the folder of this name in Windlass's cache, if the user has a cache directory.
    pub fn in_cache(folder: &str) -> Option<Self> {
        Some(Self { directory: dirs::cache_dir()?.join("windlass").join(folder) })
    }

    /// Returns the archive that was last kept under `name`, if it is still whole.
    pub fn get(&self, name: &str) -> Option<Vec<u8>> {
        let pointer = self.pointer(name);
        let wanted = hex::encode(hex::decode(fs::read(&pointer).ok()?).ok()?);
        let archive = self.archive(&wanted);
        let bytes = fs::read(&archive).ok().filter(|bytes| digest(bytes) == wanted)?;
        for used in [pointer, archive] {
            // A cache that cannot be written is not pruned either.
            let _ = File::open(used).and_then(|file| file.set_modified(SystemTime::now()));
        }
        Some(bytes)
    }

    /// Keeps an archive under `name`, in place of any other. Only a digest of the name is written.
    pub fn keep(&self, name: &str, bytes: &[u8]) {
        if let Err(why) = self.add(name, bytes).and_then(|()| self.prune(MAX_BYTES)) {
            tracing::debug!(%why, "cannot write the cache");
        }
    }

    fn add(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.directory)?;
        let digest = digest(bytes);
        self.write(&self.archive(&digest), bytes)?;
        self.write(&self.pointer(name), digest.as_bytes())
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(&self.directory)?;
        file.write_all(bytes)?;
        file.persist(path)?;
        Ok(())
    }

    /// Removes what has not been used for long, and what does not fit into `max_bytes`.
    fn prune(&self, max_bytes: u64) -> io::Result<()> {
        let described = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut files: Vec<_> = fs::read_dir(&self.directory)?.flatten().filter_map(described).collect();
        files.sort_by_key(|(used, ..)| Reverse(*used));
        let mut total = 0_u64;
        for (used, size, path) in files {
            total = total.saturating_add(size);
            if total > max_bytes || used.elapsed().is_ok_and(|unused_for| unused_for > KEPT_UNUSED_FOR) {
                // Another run may have been quicker.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }

    fn pointer(&self, name: &str) -> PathBuf {
        self.directory.join(format!("{}.name", digest(name.as_bytes())))
    }

    fn archive(&self, digest: &str) -> PathBuf {
        self.directory.join(format!("{digest}.tgz"))
    }
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn empty() -> (tempfile::TempDir, Archives) {
        let home = tempfile::tempdir().unwrap();
        let archives = Archives { directory: home.path().join("cache/charts") };
        (home, archives)
    }

    fn age(archives: &Archives, name: &str, bytes: &[u8], days: u64) {
        for path in [archives.pointer(name), archives.archive(&digest(bytes))] {
            File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(days * 24 * 3600)).unwrap();
        }
    }

    #[test]
    fn what_is_damaged_is_not_cached_until_it_is_kept_again() {
        let (_home, archives) = empty();
        let (archive, pointer) = (archives.archive(&digest(b"chart")), archives.pointer("a"));
        for (path, damage) in [(&archive, "chars"), (&archive, ""), (&pointer, "../elsewhere"), (&pointer, "")] {
            archives.keep("a", b"chart");
            assert_eq!(archives.get("a").unwrap(), b"chart");
            fs::write(path, damage).unwrap();
            assert_eq!(archives.get("a"), None, "{damage}");
        }
    }

    #[test]
    fn what_is_unused_for_longest_goes_first() {
        let (_home, archives) = empty();
        let entries = [("used", [1; 1000], 40), ("stale", [2; 1000], 31), ("old", [3; 1000], 9), ("new", [4; 1000], 1)];
        for (name, bytes, _) in &entries {
            archives.keep(name, bytes);
        }
        for (name, bytes, days) in &entries {
            age(&archives, name, bytes, *days);
        }
        archives.get("used").unwrap();
        let is_kept = || entries.map(|(_, bytes, _)| archives.archive(&digest(&bytes)).exists());
        archives.keep("another", b"");
        assert_eq!(is_kept(), [true, false, true, true]);
        archives.prune(2500).unwrap();
        assert_eq!(is_kept(), [true, false, false, true]);
    }

    #[test]
    fn a_reader_beside_writers_gets_a_whole_archive() {
        let (_home, archives) = empty();
        archives.keep("a", &vec![0; 20_000]);
        std::thread::scope(|scope| {
            for byte in 0..4 {
                let archives = &archives;
                scope.spawn(move || {
                    for _ in 0..20 {
                        archives.keep("a", &vec![byte; 20_000]);
                        assert_eq!(archives.get("a").map(|bytes| bytes.len()), Some(20_000));
                    }
                });
            }
        });
    }

    #[cfg(unix)]
    #[test]
    fn only_the_user_can_read_it() {
        use std::os::unix::fs::PermissionsExt;
        let (_home, archives) = empty();
        archives.keep("a", b"chart");
        for path in [archives.pointer("a"), archives.archive(&digest(b"chart")), archives.directory] {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
        }
    }
}
