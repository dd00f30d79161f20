//! The sandbox's directory: how it is recognised, locked, emptied and removed.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::error::{Error, IoContext};

/// The file whose presence makes a directory a sandbox, and so one that may be deleted.
pub const MARKER: &str = ".windlass-sandbox";

/// A directory that is empty or a sandbox. No other `up` or `down` works on it while this value lives.
pub struct Directory {
    path: PathBuf,
    _lock: File,
}

impl Directory {
    pub fn create(path: &Path) -> Result<Self, Error> {
        loop {
            fs::create_dir_all(path).cannot("create", path)?;
            if let Some(directory) = Self::open(path)? {
                return Ok(directory);
            }
        }
    }

    /// `None` if there is no such directory, or if a `down` removed it while we waited for the lock.
    pub fn open(path: &Path) -> Result<Option<Self>, Error> {
        let opened = fs::canonicalize(path).and_then(|path| Ok((File::open(&path)?, path)));
        let (lock, path) = match opened {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.cannot("open", path)?,
        };
        lock.lock().cannot("lock", &path)?;
        let locked = lock.metadata().cannot("read", &path)?;
        if !fs::metadata(&path).is_ok_and(|current| current.ino() == locked.ino()) {
            return Ok(None);
        }
        let directory = Self { path, _lock: lock };
        if !directory.is_sandbox() && !directory.entries()?.is_empty() {
            return Err(Error::NotASandbox(directory.path));
        }
        // Its owner could swap the credentials, or name processes of ours for `down` to end.
        if locked.uid() != rustix::process::geteuid().as_raw() {
            return Err(Error::NotOurs(directory.path));
        }
        Ok(Some(directory))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_sandbox(&self) -> bool {
        self.path.join(MARKER).is_file()
    }

    /// Leaves an empty sandbox that only this user can enter.
    pub fn reset(&self) -> Result<(), Error> {
        fs::set_permissions(&self.path, Permissions::from_mode(0o700)).cannot("restrict", &self.path)?;
        write(&self.path.join(MARKER), "`windlass sandbox down` deletes this directory.\n")?;
        self.clear()
    }

    /// The marker goes last, so that an interrupted removal can be repeated.
    pub fn remove(self) -> Result<(), Error> {
        self.clear()?;
        fs::remove_file(self.path.join(MARKER)).cannot("remove", &self.path)?;
        fs::remove_dir(&self.path).cannot("remove", &self.path)
    }

    fn clear(&self) -> Result<(), Error> {
        for entry in self.entries()?.iter().filter(|entry| entry.file_name() != MARKER) {
            let path = entry.path();
            let is_dir = entry.file_type().cannot("read", &path)?.is_dir();
            if is_dir { fs::remove_dir_all(&path) } else { fs::remove_file(&path) }.cannot("remove", &path)?;
        }
        Ok(())
    }

    fn entries(&self) -> Result<Vec<fs::DirEntry>, Error> {
        fs::read_dir(&self.path).and_then(Iterator::collect).cannot("read", &self.path)
    }
}

/// Writes a file that only this user can read, and creates its directory.
pub fn write(path: &Path, text: &str) -> Result<(), Error> {
    create_file(path)?;
    fs::write(path, text).cannot("write", path)
}

pub fn create_file(path: &Path) -> Result<File, Error> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent).cannot("create", parent)?;
    }
    let file = File::create(path).cannot("create", path)?;
    file.set_permissions(Permissions::from_mode(0o600)).cannot("restrict", path)?;
    Ok(file)
}

pub fn read(path: &Path) -> Result<String, Error> {
    fs::read_to_string(path).cannot("read", path)
}

/// The end of a log, indented for a message. Empty if the log cannot be read.
pub fn last_lines(log: &Path) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let mut lines: Vec<_> = text.trim_end().lines().rev().take(5).map(|line| format!("    {line}")).collect();
    lines.reverse();
    lines.join("\n")
}
