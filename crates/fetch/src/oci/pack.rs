//! Reads the files that are to be published, as they stand.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use regex::bytes::Regex;
use windlass_manifest::Diagnostic;

use super::{MAX_BYTES, MAX_ENTRIES, too_large};
use crate::git;

/// The start of the name of the clear copy that an editor's extension for SOPS keeps beside an encrypted file.
const DECRYPTED_COPY: &str = ".decrypted~";

static AGE_KEY: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("AGE-SECRET-KEY-1[0-9A-Z]{58}").ok());

/// The files of a directory.
pub struct Contents {
    /// Each file's content, by its relative path. A link has the content that it leads to, since Flux skips links.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// What was left out because it is not meant to be shared, apart from `.git`.
    pub left_out: Vec<PathBuf>,
}

struct Walk {
    /// The real path of the directory.
    root: PathBuf,
    ignored: HashSet<PathBuf>,
    contents: Contents,
    entries: usize,
    bytes: u64,
}

impl Contents {
    /// Reads a directory, or a single file.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let cannot = |why: String| Diagnostic::error(format!("cannot publish {}: {why}", path.display()));
        let root = path.canonicalize().map_err(|why| cannot(why.to_string()))?;
        if root.iter().any(|part| part.eq_ignore_ascii_case(".git")) {
            return Err(cannot("it is git's own".into()));
        }
        let ignored = if root.is_dir() { git::ignored_in(&root).into_iter().collect() } else { HashSet::new() };
        let contents = Self { files: BTreeMap::new(), left_out: Vec::new() };
        let mut walk = Walk { root: root.clone(), ignored, contents, entries: 0, bytes: 0 };
        let name = if root.is_dir() { Path::new("") } else { Path::new(path.file_name().unwrap_or_default()) };
        walk.add(&root, name, &[]).map_err(|problem| Diagnostic { hint: problem.hint, ..cannot(problem.message) })?;
        if walk.contents.files.is_empty() {
            return Err(cannot("it has no files".into()));
        }
        walk.contents.left_out.sort();
        Ok(walk.contents)
    }

    /// Makes a tar that depends on nothing but the files' paths and contents.
    pub(super) fn tar(&self) -> io::Result<Vec<u8>> {
        let mut builder = tar::Builder::new(Vec::new());
        for (path, content) in &self.files {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(tar::EntryType::Regular);
            header.set_mode(0o644);
            header.set_uid(0);
            header.set_gid(0);
            header.set_size(content.len() as u64);
            builder.append_data(&mut header, path, content.as_slice())?;
        }
        builder.into_inner()
    }
}

impl Walk {
    /// Adds what is at `path` under `name`. `parents` are the real paths of the directories that have led here.
    fn add(&mut self, path: &Path, name: &Path, parents: &[&Path]) -> Result<(), Diagnostic> {
        let problem = |what: &str| Diagnostic::error(format!("`{}` {what}", name.to_string_lossy().escape_debug()));
        let unreadable = |why: io::Error| problem(&format!("cannot be read: {why}"));
        let real = path.canonicalize().map_err(unreadable)?;
        if !real.strip_prefix(&self.root).is_ok_and(|within| !within.ancestors().any(|it| self.is_private(it))) {
            let hint = "put a copy in its place, or publish a directory that holds both";
            return Err(problem("is a link to something that is not published").hint(hint));
        }
        let metadata = real.metadata().map_err(unreadable)?;
        self.entries += 1;
        self.bytes += if metadata.is_file() { metadata.len() } else { 0 };
        if self.entries > MAX_ENTRIES || self.bytes > MAX_BYTES {
            return Err(Diagnostic::error(too_large()));
        }

        if metadata.is_file() {
            let content = fs::read(&real).map_err(unreadable)?;
            if AGE_KEY.as_ref().is_some_and(|key| key.is_match(&content)) {
                return Err(problem("holds a private key of age").hint("move it away, or list it in .gitignore"));
            }
            self.contents.files.insert(name.into(), content);
        } else if parents.contains(&real.as_path()) {
            return Err(problem("is a link to a directory that holds it"));
        } else if metadata.is_dir() {
            let parents = [parents, &[&real]].concat();
            for entry in fs::read_dir(&real).map_err(unreadable)? {
                let entry = entry.map_err(unreadable)?;
                let (path, name) = (entry.path(), name.join(entry.file_name()));
                if !self.is_private(path.strip_prefix(&self.root).unwrap_or(&path)) {
                    self.add(&path, &name, &parents)?;
                } else if !entry.file_name().eq_ignore_ascii_case(".git") {
                    self.contents.left_out.push(name);
                }
            }
        }
        Ok(())
    }

    fn is_private(&self, relative: &Path) -> bool {
        let name = relative.file_name().unwrap_or_default().to_string_lossy();
        name.eq_ignore_ascii_case(".git") || name.starts_with(DECRYPTED_COPY) || self.ignored.contains(relative)
    }
}
