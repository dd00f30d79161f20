//! Says what a [`Look`] finds on disk, as facts that can be compared with another version of the same tree.
//!
//! Links are followed one part of a path at a time, and each part is a fact. So two trees that agree on all facts lead
//! a render to the same files.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::io::files::has_extension;
use crate::io::reads::Look;
use crate::sources::detect::MARKERS;

/// How many links one path may lead through. It is the limit of Linux.
const MOST_LINKS: usize = 40;

/// What a path is, without following a link.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Entry {
    Missing,
    File,
    Directory,
    Link(PathBuf),
}

/// One thing that a render has relied on. Paths are relative to the root, and lead through no link.
#[derive(Debug, Hash)]
pub enum Fact<'a> {
    Entry(&'a Path, &'a Entry),
    /// The file has the content that it has now.
    Content(&'a Path),
    /// These are the sorted names in the directory for which [`Look::counts`] holds.
    Names(&'a Path, Look, &'a [OsString]),
    /// Something is read that lies outside the root, or cannot be examined.
    Unknown,
}

impl Look {
    /// Whether a name in a directory matters to this look. `is_file` is false for a directory and for a link.
    pub fn counts(self, name: &OsStr, is_file: bool) -> bool {
        let is_manifest = || has_extension(Path::new(name), &["yaml", "yml", "json", "jsonnet"]);
        name != ".git" && (self == Self::Whole || !is_file || is_manifest())
    }
}

/// The files below one directory, which must not change while this is used.
pub struct Disk {
    root: PathBuf,
    entries: HashMap<OsString, Option<Entry>>,
}

type Visit<'a> = dyn FnMut(Fact<'_>) + 'a;

impl Disk {
    pub fn new(root: &Path) -> io::Result<Self> {
        Ok(Self { root: root.canonicalize()?, entries: HashMap::new() })
    }

    /// The directory's absolute path, without links.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Visits the facts of one look, always in the same order. A relative `path` starts at the root.
    pub fn examine(&mut self, look: Look, path: &Path, visit: &mut Visit<'_>) {
        let Some((real, entry)) = self.follow(self.root.clone(), path, visit) else { return };
        match (look, entry) {
            (Look::Kind, Entry::Directory) => {
                for (marker, _) in MARKERS {
                    self.follow(real.clone(), Path::new(marker), visit);
                }
            }
            (Look::Manifests, Entry::Directory) => {
                for name in self.list(&real, look, visit) {
                    self.follow(real.clone(), Path::new(&name), visit);
                }
            }
            (Look::Whole, entry) => self.examine_whole(real, entry, visit),
            _ => {}
        }
    }

    fn examine_whole(&mut self, real: PathBuf, entry: Entry, visit: &mut Visit<'_>) {
        let mut pending = vec![(real, entry)];
        let mut seen = HashSet::new();
        while let Some((real, entry)) = pending.pop() {
            if entry == Entry::File {
                visit(real.strip_prefix(&self.root).map_or(Fact::Unknown, Fact::Content));
            } else if seen.insert(real.clone()) {
                for name in self.list(&real, Look::Whole, visit) {
                    pending.extend(self.follow(real.clone(), Path::new(&name), visit));
                }
            }
        }
    }

    fn list(&self, directory: &Path, look: Look, visit: &mut Visit<'_>) -> Vec<OsString> {
        let read = || -> io::Result<_> {
            let mut names = Vec::new();
            for entry in fs::read_dir(directory)? {
                let entry = entry?;
                if look.counts(&entry.file_name(), entry.file_type()?.is_file()) {
                    names.push(entry.file_name());
                }
            }
            names.sort();
            Ok(names)
        };
        match directory.strip_prefix(&self.root).ok().and_then(|within| Some((within, read().ok()?))) {
            Some((within, names)) => {
                visit(Fact::Names(within, look, &names));
                names
            }
            None => {
                visit(Fact::Unknown);
                Vec::new()
            }
        }
    }

    /// Follows `path` from the real directory `current`. Returns the file or directory that it ends at, if any.
    fn follow(&mut self, mut current: PathBuf, path: &Path, visit: &mut Visit<'_>) -> Option<(PathBuf, Entry)> {
        let mut rest = path.to_owned();
        'links: for _ in 0..MOST_LINKS {
            let mut parts = rest.components();
            while let Some(part) = parts.next() {
                match part {
                    Component::CurDir => {}
                    Component::ParentDir => _ = current.pop(),
                    Component::RootDir | Component::Prefix(_) => current.push(part),
                    Component::Normal(name) => {
                        current.push(name);
                        match self.entry(&current, visit)? {
                            Entry::Directory => {}
                            Entry::Link(target) => {
                                current.pop();
                                rest = target.join(parts.as_path());
                                continue 'links;
                            }
                            Entry::File if parts.clone().next().is_none() => return Some((current, Entry::File)),
                            Entry::File | Entry::Missing => return None,
                        }
                    }
                }
            }
            return Some((current, Entry::Directory));
        }
        None
    }

    /// What lies outside the root is no fact, since no version of the tree says anything of it.
    fn entry(&mut self, path: &Path, visit: &mut Visit<'_>) -> Option<Entry> {
        if self.root.starts_with(path) {
            return Some(Entry::Directory);
        }
        let entry = self.entries.entry(path.into()).or_insert_with(|| read_entry(path));
        match (&*entry, path.strip_prefix(&self.root)) {
            (Some(entry), Ok(within)) => visit(Fact::Entry(within, entry)),
            (Some(_), Err(_)) => {}
            (None, _) => visit(Fact::Unknown),
        }
        entry.clone()
    }
}

/// The result is `None` for what cannot be examined, and for a pipe or a device.
fn read_entry(path: &Path) -> Option<Entry> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_symlink() => fs::read_link(path).ok().map(Entry::Link),
        Ok(found) if found.is_dir() => Some(Entry::Directory),
        Ok(found) => found.is_file().then_some(Entry::File),
        Err(why) => (why.kind() == io::ErrorKind::NotFound).then_some(Entry::Missing),
    }
}
