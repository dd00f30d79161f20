//! Keeps reading within one directory, and notes what is asked for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use windlass_fetch::address;
use windlass_manifest::Diagnostic;

use super::alias::{Alias, shown};
use super::files;
use super::reads::{Look, Reads};
use crate::cache::Cache;

/// The directory that a render may read in. The default lets everything pass.
#[derive(Clone, Default)]
pub(crate) struct Fence {
    enclosure: Option<Arc<Enclosure>>,
    /// Only the fence of the project's own files takes notes.
    reads: Reads,
}

struct Enclosure {
    /// The directory's absolute path, without links.
    root: PathBuf,
    admits_local_git: bool,
    _aliases: Vec<Alias>,
}

impl Fence {
    /// Puts a fence around `directory`. Messages name the files within by `prefix` and their relative path.
    pub fn around(directory: &Path, prefix: &str) -> Result<Self, Diagnostic> {
        Self::new(directory, prefix, false)
    }

    /// The fence for a project's own files. There is none unless `confine_to` is given.
    pub fn of_project(confine_to: Option<&Path>, cache: &Cache) -> Result<Self, Diagnostic> {
        confine_to.map_or(Ok(Self::default()), |root| Self::new(root, "", cache.admits_local_git))
    }

    pub fn noting(self, reads: &Reads) -> Self {
        Self { reads: reads.clone(), ..self }
    }

    /// Notes that the render depends on `path`. [`Fence::admits`] does so for its [`Look::Kind`].
    pub fn note(&self, look: Look, path: &Path) {
        self.reads.look(look, path);
    }

    /// This fence, or else one around `directory` that changes no name of a file.
    pub fn or_around(&self, directory: &Path) -> Result<Self, Diagnostic> {
        if self.is_up() {
            return Ok(self.clone());
        }
        let root = Path::new(".").join(directory).canonicalize().map_err(|why| files::unreadable(directory, why))?;
        let enclosure = Some(Arc::new(Enclosure { root, admits_local_git: true, _aliases: Vec::new() }));
        Ok(Self { enclosure, reads: self.reads.clone() })
    }

    fn new(directory: &Path, prefix: &str, admits_local_git: bool) -> Result<Self, Diagnostic> {
        let directory = if directory == Path::new("") { Path::new(".") } else { directory };
        let root = directory.canonicalize().map_err(|why| files::unreadable(directory, why))?;
        let _aliases = vec![Alias::new(directory, prefix), Alias::new(&root, prefix)];
        Ok(Self { enclosure: Some(Arc::new(Enclosure { root, admits_local_git, _aliases })), reads: Reads::default() })
    }

    /// Whether reading is confined at all.
    pub fn is_up(&self) -> bool {
        self.enclosure.is_some()
    }

    /// Whether `path` may be read.
    ///
    /// A missing file is judged by the nearest directory that exists, so that no error tells what there is outside.
    /// `.git` is no part of a checkout, and may hold credentials.
    pub fn admits(&self, path: &Path) -> bool {
        self.note(Look::Kind, path);
        let Some(enclosure) = &self.enclosure else { return true };
        let real = Path::new(".").join(path).ancestors().find_map(|part| part.canonicalize().ok());
        let within = real.as_ref().and_then(|real| real.strip_prefix(&enclosure.root).ok());
        within.is_some_and(|within| !within.iter().any(|part| part.eq_ignore_ascii_case(".git")))
    }

    pub fn check(&self, path: &Path) -> Result<(), Diagnostic> {
        if self.admits(path) { Ok(()) } else { Err(outside(&shown(path))) }
    }

    /// Refuses a repository of git or Helm on this machine, even one within: its files can refer to any others.
    pub fn check_address(&self, address: &str) -> Result<(), Diagnostic> {
        let is_elsewhere = address.split_once(':').is_some_and(|(start, rest)| {
            !(start.is_empty() || start.contains('/') || start.eq_ignore_ascii_case("file") || rest.starts_with(':'))
        });
        if is_elsewhere || !self.is_up() {
            return Ok(());
        }
        Err(outside(address).hint("name a repository on a server"))
    }

    /// Does the same for git, unless the project itself has come from a repository on this machine.
    pub fn check_git_address(&self, url: &str) -> Result<(), Diagnostic> {
        let is_admitted =
            self.enclosure.as_ref().is_some_and(|enclosure| enclosure.admits_local_git) && address::is_local(url);
        if is_admitted { Ok(()) } else { self.check_address(url) }
    }
}

pub(crate) fn outside(name: &str) -> Diagnostic {
    Diagnostic::error(format!("`{name}` leads out of the repository"))
        .hint("only files within it may be read, whether by a path or through a link")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_of_servers_pass() {
        let fence = Fence::around(tempfile::tempdir().unwrap().path(), "").unwrap();
        for address in ["https://example.test/a", "oci://example.test/a", "git@example.test:a/b", "ssh://[::1]/a"] {
            assert_eq!(fence.check_address(address), Ok(()));
        }
        for address in ["file:///srv/a", "FILE:/srv/a", "/srv/a", "../a", "a", "./a:b", "ext::a"] {
            assert!(fence.check_address(address).is_err(), "{address}");
            assert_eq!(Fence::default().check_address(address), Ok(()));
        }
    }
}
