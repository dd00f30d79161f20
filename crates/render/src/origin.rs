//! Brings the files of another repository or of an artifact onto this machine.

use std::path::{Path, PathBuf};

use windlass_fetch::oci::{self, PublicKey, Repository, Selection, Wanted};
use windlass_fetch::{Remote, git};
use windlass_formats::project::{Git, Oci, Place, Source, Verify};
use windlass_manifest::Diagnostic;

use crate::bounds::AtWork;
use crate::io::fence::Fence;
use crate::io::files;
use crate::reader::Reader;

/// Where the files of a source are, if they are not among the project's.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Git(&'a Git),
    Oci { oci: &'a Oci, plain_http: bool },
}

impl<'a> Origin<'a> {
    pub fn at(place: &'a Place) -> Option<Self> {
        match place {
            Place::Git(git) => Some(Self::Git(git)),
            Place::Oci { oci, plain_http } => Some(Self::Oci { oci, plain_http: *plain_http }),
            Place::Base | Place::Chart => None,
        }
    }

    pub fn of(source: &'a Source) -> Option<Self> {
        let artifact = source.oci.as_ref().map(|oci| Self::Oci { oci, plain_http: source.plain_http });
        source.git.as_ref().map(Self::Git).or(artifact)
    }
}

impl Reader {
    /// Returns the directory of an origin's files, and the fence around that.
    /// `base` is where the path of a repository on disk, or of a key, starts.
    pub fn fetch(&self, origin: Origin, base: &Path) -> Result<(PathBuf, Fence), Diagnostic> {
        match origin {
            Origin::Git(git) => self.checkout(&repository(git, base)),
            Origin::Oci { oci, plain_http } => self.unpack(oci, plain_http, base),
        }
    }

    /// Checks a repository out, and returns the directory of its files and the fence around that.
    pub fn checkout(&self, repository: &git::Source) -> Result<(PathBuf, Fence), Diagnostic> {
        self.fence.check_git_address(&repository.url)?;
        let may_go_on = || self.guard.check();
        let remote = Remote::Git(repository.clone());
        self.note_remote(remote.is_pinned());
        let revision = self.cache.revision(&remote, may_go_on)?;
        let directory = self.cache.checkouts.get(repository.clone(), || {
            let _at_work = AtWork::begin();
            repository.check_out(&revision, may_go_on)
        })?;
        let fence = Fence::around(&directory, &format!("{}//", repository.shown()))?;
        Ok((directory, fence))
    }

    pub fn commit_of(&self, git: &Git, base: &Path) -> Result<String, Diagnostic> {
        let repository = repository(git, base);
        self.fence.check_git_address(&repository.url)?;
        Ok(self.cache.revision(&Remote::Git(repository), || self.guard.check())?.id)
    }

    fn unpack(&self, written: &Oci, plain_http: bool, base: &Path) -> Result<(PathBuf, Fence), Diagnostic> {
        let source = oci::Source { repository: Repository::parse(&written.url, plain_http)?, wanted: wanted(written) };
        let signed_by = written.verify.as_ref().map(|verify| self.keys(verify, base)).transpose()?;
        let selection = Selection { layer: written.layer.clone(), signed_by };
        let may_go_on = || self.guard.check();
        let remote = Remote::Oci(source.clone());
        self.note_remote(remote.is_pinned());
        let revision = self.cache.revision(&remote, may_go_on)?;
        let key = (source.clone(), selection.clone());
        let directory = self.cache.artifacts.get(key, || source.unpack(&revision, &selection, may_go_on))?;
        let fence = Fence::around(&directory, &format!("{}//", source.repository))?;
        Ok((directory, fence))
    }

    /// Of several keys, those that cannot be used are left out.
    fn keys(&self, verify: &Verify, base: &Path) -> Result<Vec<PublicKey>, Diagnostic> {
        if let Some(first) = verify.given_keys.first() {
            let usable: Vec<_> = verify.given_keys.iter().filter_map(|key| PublicKey::from_pem(key).ok()).collect();
            return if usable.is_empty() { PublicKey::from_pem(first).map(|key| vec![key]) } else { Ok(usable) };
        }
        if verify.key.is_empty() {
            return Err(Diagnostic::error("there is no key to verify the artifact with"));
        }
        let path: PathBuf = base.join(&verify.key).components().collect();
        let key = PublicKey::from_pem(&self.text_as_it_stands(&path)?);
        Ok(vec![key.map_err(|problem| problem.at(files::whole(&path)))?])
    }
}

fn repository(written: &Git, base: &Path) -> git::Source {
    let mut url = written.url.clone();
    // git runs elsewhere, so a repository on disk needs its full path.
    if !url.contains(':')
        && let Ok(path) = std::path::absolute(base.join(&url))
    {
        url = path.to_string_lossy().into_owned();
    }
    git::Source {
        range: written.semver.clone(),
        ..git::Source::new(url, written.reference.clone().unwrap_or_default())
    }
}

fn wanted(written: &Oci) -> Wanted {
    let Oci { digest, semver, semver_filter: filter, tag, layer, .. } = written.clone();
    match (digest, semver, tag) {
        (Some(digest), ..) => Wanted::Digest(digest),
        (_, Some(range), _) => Wanted::Range { range, filter, layer },
        (.., Some(tag)) if written.tag_may_be_range => Wanted::TagOrRange(tag),
        (.., tag) => Wanted::Tag(tag.unwrap_or_else(|| "latest".into())),
    }
}
