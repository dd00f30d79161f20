//! Writes the files of a layer into an empty directory, within limits.
//!
//! Invariant: nothing is written outside the directory. Links are made last, so nothing is written through one.
//! Whoever reads the files must still see that no link leads out, as in a checkout of git.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use flate2::read::MultiGzDecoder;
use tar::EntryType;

use super::{MAX_BYTES, MAX_ENTRIES, too_large};

const GZIP: [u8; 2] = [0x1f, 0x8b];
/// What an archive's headers and padding may add to its files.
const MAX_OVERHEAD: u64 = MAX_ENTRIES as u64 * 2048;

/// A layer's media type does not tell: `oras` calls a bare file a tar.
pub(super) fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(&GZIP) || bytes.get(257..262) == Some(b"ustar")
}

pub(super) struct Unpacker<'a> {
    root: &'a Path,
    directories: HashSet<PathBuf>,
    entries: usize,
    bytes: u64,
}

impl<'a> Unpacker<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, directories: HashSet::new(), entries: 0, bytes: 0 }
    }

    /// Unpacks a tar, which may be gzipped. The first `stripped` parts of each path are left out.
    pub fn archive(mut self, bytes: &[u8], stripped: usize) -> io::Result<()> {
        let reader: Box<dyn Read> =
            if bytes.starts_with(&GZIP) { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
        let mut archive = tar::Archive::new(reader.take(MAX_BYTES + MAX_OVERHEAD));
        let mut links = Vec::new();
        for entry in archive.entries()? {
            let entry = entry?;
            let path = relative(&entry.path()?, stripped)?;
            let target = entry.link_name()?.unwrap_or_default().into_owned();
            match entry.header().entry_type() {
                _ if entry.size() > MAX_BYTES - self.bytes => return Err(io::Error::other(too_large())),
                _ if path.as_os_str().is_empty() => self.count_entry()?,
                EntryType::Directory => {
                    self.count_entry()?;
                    self.directory(&path)?;
                }
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => self.file(&path, entry)?,
                EntryType::Link => {
                    let original = fs::read(self.root.join(relative(&target, stripped)?))?;
                    self.file(&path, original.as_slice())?;
                }
                EntryType::Symlink => links.push((self.place_for(&path)?, target)),
                _ => self.count_entry()?,
            }
        }
        // An archive that is cut off between two entries looks complete.
        if archive.into_inner().limit() == 0 {
            return Err(io::Error::other(too_large()));
        }
        // Each link's directory exists already, so a link that would take the place of one fails.
        links.into_iter().try_for_each(|(path, target)| std::os::unix::fs::symlink(target, path))
    }

    pub fn file(&mut self, path: &Path, content: impl Read) -> io::Result<()> {
        let mut file = File::create(self.place_for(&relative(path, 0)?)?)?;
        self.bytes += io::copy(&mut content.take(MAX_BYTES - self.bytes + 1), &mut file)?;
        if self.bytes > MAX_BYTES { Err(io::Error::other(too_large())) } else { Ok(()) }
    }

    /// Makes the directory of an entry, and returns the entry's full path.
    fn place_for(&mut self, path: &Path) -> io::Result<PathBuf> {
        self.count_entry()?;
        self.directory(path.parent().unwrap_or(path))?;
        Ok(self.root.join(path))
    }

    fn directory(&mut self, path: &Path) -> io::Result<()> {
        if self.directories.contains(path) {
            return Ok(());
        }
        fs::create_dir_all(self.root.join(path))?;
        self.directories.extend(path.ancestors().map(Path::to_owned));
        if self.directories.len() > MAX_ENTRIES { Err(io::Error::other(too_large())) } else { Ok(()) }
    }

    fn count_entry(&mut self) -> io::Result<()> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES { Err(io::Error::other(too_large())) } else { Ok(()) }
    }
}

/// Returns an entry's path below the root, without its first `stripped` parts.
fn relative(path: &Path, stripped: usize) -> io::Result<PathBuf> {
    if path.components().any(|part| !matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(io::Error::other(format!("`{}` leads out of the artifact", path.display())));
    }
    Ok(path.components().filter(|part| *part != Component::CurDir).skip(stripped).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each entry has its type, its path, and its content or target. The paths are written unchecked.
    fn tar(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for (kind, path, text) in entries {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(*kind);
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            let content = if kind.is_file() { text.as_bytes() } else { &[] };
            if !kind.is_file() {
                header.as_old_mut().linkname[..text.len()].copy_from_slice(text.as_bytes());
            }
            header.set_size(content.len() as u64);
            header.set_cksum();
            builder.append(&header, content).unwrap();
        }
        builder.into_inner().unwrap()
    }

    #[test]
    fn files_and_links_are_written_and_devices_are_not() {
        use EntryType::{Fifo, Link, Regular, Symlink};
        let root = tempfile::tempdir().unwrap();
        let entries =
            [(Symlink, "c/soft", "d/a"), (Regular, "./c/d/a", "1"), (Link, "c/hard", "c/d/a"), (Fifo, "c/pipe", "")];
        Unpacker::new(root.path()).archive(&tar(&entries), 1).unwrap();
        for path in ["d/a", "soft", "hard"] {
            assert_eq!(fs::read_to_string(root.path().join(path)).unwrap(), "1");
        }
        assert!(!root.path().join("pipe").exists());
    }

    #[test]
    fn nothing_is_written_or_copied_from_outside() {
        use EntryType::{Link, Regular, Symlink};
        let home = tempfile::tempdir().unwrap();
        let outside = home.path().join("outside");
        fs::write(&outside, "mine").unwrap();
        for entries in [
            &[(Regular, "../outside", "x")][..],
            &[(Regular, outside.to_str().unwrap(), "x")],
            &[(Symlink, "up", ".."), (Regular, "up/outside", "x")],
            &[(Symlink, "up", ".."), (Symlink, "up/new", "x")],
            &[(Symlink, "a", "../outside"), (Regular, "a", "x")],
            &[(Link, "a", "../outside")],
            &[(Symlink, "a", "../outside"), (Link, "b", "a")],
        ] {
            let root = tempfile::tempdir_in(home.path()).unwrap();
            assert!(Unpacker::new(root.path()).archive(&tar(entries), 0).is_err(), "{entries:?}");
            assert_eq!(fs::read_to_string(&outside).unwrap(), "mine");
            assert_eq!(fs::read_dir(home.path()).unwrap().count(), 2);
        }
    }

    #[test]
    fn the_limits_hold_for_all_entries_together() {
        let root = tempfile::tempdir().unwrap();
        let bytes = tar(&[(EntryType::Regular, "a", "12"), (EntryType::Link, "b", "a")]);
        for nearly_full in [
            Unpacker { bytes: MAX_BYTES - 3, ..Unpacker::new(root.path()) },
            Unpacker { entries: MAX_ENTRIES - 1, ..Unpacker::new(root.path()) },
        ] {
            assert_eq!(nearly_full.archive(&bytes, 0).unwrap_err().to_string(), too_large());
        }
    }
}
