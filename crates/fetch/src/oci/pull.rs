//! Finds the artifact that a source names, and brings its files into the user's cache.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fmt, fs, io, thread};

use regex::Regex;
use sha2::{Digest, Sha256};
use windlass_manifest::Diagnostic;

use super::connection::{Connection, Purpose, TIMEOUT, quote};
use super::manifest::{Descriptor, HELM_CHART, Manifest};
use super::name::{check_digest, checked_tag};
use super::unpack::{self, Unpacker};
use super::{MAX_BYTES, PublicKey, Repository, cosign, too_large};
use crate::versions::{Range, Version};
use crate::{Revision, directories};

const HELM_PROVENANCE: &str = "application/vnd.cncf.helm.chart.provenance.v1.prov";
const TITLE: &str = "org.opencontainers.image.title";

/// A repository, and which of its artifacts is wanted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub repository: Repository,
    pub wanted: Wanted,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Wanted {
    Digest(String),
    Tag(String),
    /// The highest tag in a range, among those that match the regular expression `filter`.
    /// The media type of the `layer` that will be read tells whether the tags are those of charts.
    Range {
        range: String,
        filter: Option<String>,
        layer: Option<String>,
    },
    /// A tag, or else a range, as Argo CD reads `targetRevision`.
    TagOrRange(String),
}

/// What is to be read of an artifact, and on which condition.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selection {
    /// The media type of the layer. The default is the first layer.
    pub layer: Option<String>,
    /// If this is set, one of the keys must have signed the artifact.
    pub signed_by: Option<Vec<PublicKey>>,
}

impl Source {
    pub(crate) fn resolve(&self, may_go_on: impl Fn() -> Result<(), Diagnostic>) -> Result<Revision, Diagnostic> {
        self.run_while(may_go_on, |connection, wanted| match wanted {
            Wanted::Digest(digest) => {
                check_digest(digest).map(|()| Revision { name: digest.clone(), id: digest.clone() })
            }
            Wanted::Tag(tag) => tagged(connection, tag)?.ok_or_else(no_such_tag),
            Wanted::Range { range, filter, layer } => {
                let is_chart = layer.as_deref() == Some(HELM_CHART);
                let read =
                    |tag: &str| Version::with_three_numbers(&if is_chart { tag.replace('_', "+") } else { tag.into() });
                highest(connection, &range.parse()?, filter.as_deref(), read)
            }
            Wanted::TagOrRange(text) => {
                if checked_tag(text).is_ok()
                    && let Some(revision) = tagged(connection, text)?
                {
                    return Ok(revision);
                }
                let range = text.parse().map_err(|_| no_such_tag())?;
                highest(connection, &range, None, |tag| Version::parse(&tag.replace('_', "+")))
            }
        })
    }

    /// Verifies the artifact at `revision`, and returns the directory of its files. It blocks meanwhile.
    ///
    /// `may_go_on` is asked many times a second. Its error ends the wait, and becomes the result.
    pub fn unpack(
        &self,
        revision: &Revision,
        selection: &Selection,
        may_go_on: impl Fn() -> Result<(), Diagnostic>,
    ) -> Result<PathBuf, Diagnostic> {
        let digest = revision.id.clone();
        let Selection { layer, signed_by } = selection.clone();
        self.run_while(may_go_on, move |connection, _| {
            // The cache holds unverified artifacts too, so it is looked at only after this.
            if let Some(keys) = signed_by {
                cosign::verify(connection, &digest, &keys)?;
            }
            find_or_fetch(connection, &digest, layer.as_deref())
        })
    }

    /// Does `work` on a thread of its own. A request cannot be interrupted, so it is left to end by itself.
    fn run_while<T: Send + 'static>(
        &self,
        may_go_on: impl Fn() -> Result<(), Diagnostic>,
        work: impl FnOnce(&Connection, &Wanted) -> Result<T, Diagnostic> + Send + 'static,
    ) -> Result<T, Diagnostic> {
        let Self { repository, wanted } = self.clone();
        let wait = || {
            let (sender, receiver) = mpsc::channel();
            let run = move || drop(sender.send(work(&Connection::new(repository, Purpose::Pull), &wanted)));
            thread::Builder::new().spawn(run).map_err(io_problem)?;
            let began = Instant::now();
            while began.elapsed() < TIMEOUT {
                may_go_on()?;
                match receiver.recv_timeout(Duration::from_millis(20)) {
                    Ok(outcome) => return outcome,
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return Err(Diagnostic::error("it has ended abnormally")),
                }
            }
            Err(Diagnostic::error(format!("it has not ended within {} s", TIMEOUT.as_secs())))
        };
        wait().map_err(|problem| Diagnostic { message: format!("cannot fetch {self}: {}", problem.message), ..problem })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Wanted::Digest(text) | Wanted::Tag(text) | Wanted::Range { range: text, .. } | Wanted::TagOrRange(text)) =
            &self.wanted;
        write!(f, "`{}` of {}", text.escape_debug(), self.repository)
    }
}

fn tagged(connection: &Connection, tag: &str) -> Result<Option<Revision>, Diagnostic> {
    let name = checked_tag(tag)?;
    Ok(connection.digest_of_tag(&name)?.map(|id| Revision { name, id }))
}

fn no_such_tag() -> Diagnostic {
    Diagnostic::error("the registry has no such tag").hint("check the address and the tag, or push the artifact")
}

fn highest(
    connection: &Connection,
    range: &Range,
    filter: Option<&str>,
    read: impl Fn(&str) -> Option<Version>,
) -> Result<Revision, Diagnostic> {
    let filter = Regex::new(filter.unwrap_or_default())
        .map_err(|why| Diagnostic::error("`semverFilter` is no regular expression").note(why.to_string()))?;
    let tags = connection.tags()?;
    let tag = range.highest(tags.iter().map(String::as_str).filter(|tag| filter.is_match(tag)), read)?;
    tagged(connection, tag)?.ok_or_else(no_such_tag)
}

fn find_or_fetch(connection: &Connection, digest: &str, layer: Option<&str>) -> Result<PathBuf, Diagnostic> {
    let hashed = |text: String| hex::encode(Sha256::digest(text));
    let artifacts = directories::cache("oci")?.join(hashed(connection.repository.to_string()));
    fs::create_dir_all(&artifacts).map_err(io_problem)?;
    let name = hashed(format!("{digest} {}", layer.unwrap_or_default()));
    if directories::is_kept(&artifacts.join(&name)) {
        return Ok(artifacts.join(name));
    }
    let work = tempfile::tempdir_in(&artifacts).map_err(io_problem)?;
    #[cfg(unix)]
    fs::set_permissions(work.path(), std::os::unix::fs::PermissionsExt::from_mode(0o700)).map_err(io_problem)?;
    fetch_into(work.path(), connection, &manifest_with_layers(connection, digest)?, layer)?;
    directories::keep(work.path(), &artifacts, &name).map_err(io_problem)
}

/// Of an index, that is its only manifest, or else the one that Flux takes.
fn manifest_with_layers(connection: &Connection, digest: &str) -> Result<Manifest, Diagnostic> {
    let fetch = |digest: &str| {
        connection.manifest(digest)?.ok_or_else(|| Diagnostic::error("the registry has no artifact of that digest"))
    };
    let manifest = fetch(digest)?;
    let is_usual =
        |entry: &&Descriptor| entry.platform.as_ref().is_some_and(|it| it.os == "linux" && it.architecture == "amd64");
    match manifest.manifests() {
        [] => Ok(manifest),
        [only] => fetch(&only.digest),
        several => match several.iter().find(is_usual) {
            Some(usual) => fetch(&usual.digest),
            None => Err(Diagnostic::error("it is an index of several artifacts").hint("name one by its digest")),
        },
    }
}

fn fetch_into(
    directory: &Path,
    connection: &Connection,
    manifest: &Manifest,
    media_type: Option<&str>,
) -> Result<(), Diagnostic> {
    let fits =
        |layer: &&Descriptor| media_type.map_or(layer.media_type != HELM_PROVENANCE, |it| layer.media_type == it);
    let mut layers = manifest.layers().iter().filter(fits);
    let Some(first) = layers.next() else {
        let mut problem =
            Diagnostic::error(format!("it has no layer{}", if media_type.is_some() { " of that type" } else { "" }));
        problem.notes.extend(manifest.layers().iter().take(10).map(|it| format!("it has {}", quote(&it.media_type))));
        return Err(problem);
    };
    let mut room = MAX_BYTES;
    let mut fetch = |layer: &Descriptor| {
        room = room.checked_sub(layer.size).ok_or_else(|| Diagnostic::error(too_large()))?;
        connection.blob(layer)
    };
    let mut unpacker = Unpacker::new(directory);
    let bytes = fetch(first)?;
    if unpack::is_archive(&bytes) {
        // Helm packs a chart within a directory of its name.
        return unpacker.archive(&bytes, usize::from(first.media_type == HELM_CHART)).map_err(cannot_unpack);
    }
    // `oras push` makes a layer of each file. To take only the first would lose the others without a word.
    let title =
        first.annotation(TITLE).ok_or_else(|| Diagnostic::error("its layer is neither an archive nor a named file"))?;
    unpacker.file(Path::new(title), bytes.as_slice()).map_err(cannot_unpack)?;
    for layer in layers {
        let bytes = fetch(layer)?;
        match layer.annotation(TITLE) {
            Some(title) if !unpack::is_archive(&bytes) => {
                unpacker.file(Path::new(title), bytes.as_slice()).map_err(cannot_unpack)?
            }
            _ => return Err(Diagnostic::error("it has both files and other layers").hint("choose a type with `layer`")),
        }
    }
    Ok(())
}

fn cannot_unpack(why: io::Error) -> Diagnostic {
    Diagnostic::error(format!("it cannot be unpacked: {}", quote(&why.to_string())))
}

fn io_problem(why: io::Error) -> Diagnostic {
    Diagnostic::error(why.to_string()).caused_by(why)
}
