//! Reads files that are no manifests, by the rules that hold for a project's sources.

use std::path::{Path, PathBuf};

use windlass_formats::project::{Git, Oci};
use windlass_manifest::Diagnostic;

use crate::bounds::{Guard, Stop};
use crate::cache::Cache;
use crate::io::fence::Fence;
use crate::io::files;
use crate::io::reads::{Look, Reads};
use crate::origin::Origin;
use crate::reader::Reader;

/// A directory that paths are relative to, with the fence that reading must keep within.
#[derive(Clone)]
pub struct Folder {
    directory: PathBuf,
    reader: Reader,
    /// The reader that the first folder had, which decides what may be checked out.
    project: Reader,
}

impl Folder {
    /// Nothing outside `confine_to` may be read, if that is given.
    pub fn new(directory: &Path, confine_to: Option<&Path>, cache: Cache) -> Result<Self, Diagnostic> {
        let fence = Fence::of_project(confine_to, &cache)?;
        let reader = Reader { fence, cache, ..Reader::default() };
        Ok(Self { directory: directory.to_owned(), project: reader.clone(), reader })
    }

    /// The same folder, which notes in `reads` what it looks at.
    pub fn noting(mut self, reads: &Reads) -> Self {
        self.reader = Reader { fence: self.reader.fence.noting(reads), reads: reads.clone(), ..self.reader };
        self.project = self.reader.clone();
        self
    }

    /// Notes that the caller depends on the file at `path`, or on all below that directory.
    pub fn depend_on(&self, path: &Path) {
        self.reader.fence.note(Look::Whole, path);
    }

    pub fn check_out(&self, git: &Git) -> Result<Self, Diagnostic> {
        self.fetch(Origin::Git(git))
    }

    pub fn unpack(&self, oci: &Oci, plain_http: bool) -> Result<Self, Diagnostic> {
        self.fetch(Origin::Oci { oci, plain_http })
    }

    /// The root of another repository or of an artifact, outside which nothing may then be read.
    pub fn fetch(&self, origin: Origin) -> Result<Self, Diagnostic> {
        let (directory, fence) = self.reader.fetch(origin, &self.directory)?;
        Ok(Self { directory, reader: self.project.within(fence), project: self.project.clone() })
    }

    /// The commit that a branch, tag or range stands for.
    pub fn commit_of(&self, git: &Git) -> Result<String, Diagnostic> {
        self.reader.commit_of(git, &self.directory)
    }

    /// The same folder, in which fetching ends when `stop` asks for it.
    pub fn until(mut self, stop: Stop) -> Self {
        self.reader.guard = Guard::new(stop);
        self.project = self.reader.clone();
        self
    }

    /// The paths of all files below the folder, relative to it and sorted. What git ignores is left out.
    pub fn all_files(&self) -> Result<Vec<String>, Diagnostic> {
        let root = self.locate(Path::new(""))?;
        let mut walk = ignore::WalkBuilder::new(&root);
        walk.hidden(false).ignore(false).git_global(false).filter_entry(|entry| entry.file_name() != ".git");
        let mut found = Vec::new();
        for entry in walk.build() {
            let entry = entry.map_err(|why| files::unreadable(&root, std::io::Error::other(why)))?;
            if !entry.file_type().is_some_and(|it| it.is_dir()) {
                found.push(entry.path().strip_prefix(&root).unwrap_or(entry.path()).to_string_lossy().into_owned());
            }
        }
        found.sort();
        Ok(found)
    }

    /// The folder that holds `file`, within the same fence.
    pub fn beside(&self, file: &Path) -> Self {
        self.inside(file.parent().unwrap_or(Path::new("")))
    }

    /// The folder of `directory`, within the same fence.
    pub fn inside(&self, directory: &Path) -> Self {
        Self { directory: directory.to_owned(), ..self.clone() }
    }

    /// The path of something that exists, and may be read.
    pub fn locate(&self, path: &Path) -> Result<PathBuf, Diagnostic> {
        let mut path: PathBuf = self.directory.join(path).components().collect();
        if path == Path::new("") {
            path = ".".into();
        }
        self.reader.fence.check(&path)?;
        path.metadata().map_err(|why| files::unreadable(&path, why))?;
        Ok(path)
    }

    pub fn read_text(&self, file: &Path) -> Result<String, Diagnostic> {
        self.reader.text_as_it_stands(file)
    }

    /// The directories in `directory` that are not hidden, in the order of their names.
    pub fn subdirectories(&self, directory: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
        self.entries(directory, Path::is_dir)
    }

    /// The files in `directory` that are not hidden, in the order of their names.
    pub fn files(&self, directory: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
        self.entries(directory, Path::is_file)
    }

    fn entries(&self, directory: &Path, is_wanted: fn(&Path) -> bool) -> Result<Vec<PathBuf>, Diagnostic> {
        self.reader.fence.check(directory)?;
        let unreadable = |why| files::unreadable(directory, why);
        let mut found = Vec::new();
        for entry in std::fs::read_dir(directory).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            if is_wanted(&entry.path()) && !entry.file_name().as_encoded_bytes().starts_with(b".") {
                found.push(entry.path());
            }
        }
        found.sort();
        Ok(found)
    }
}
