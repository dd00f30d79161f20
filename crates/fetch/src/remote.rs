//! What a source names in another place, and what that stands for at one time.

use std::fmt;

use windlass_manifest::Diagnostic;

use crate::{git, oci};

/// A branch, tag, range, commit or digest, with its repository.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Remote {
    Git(git::Source),
    Oci(oci::Source),
}

/// One content of a remote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    /// The reference or tag under which the content was found.
    pub name: String,
    /// The commit or the digest. It is empty for a reference that its git repository does not list.
    pub id: String,
}

impl Remote {
    /// Whether it names a commit or a digest, and so always stands for the same content.
    pub fn is_pinned(&self) -> bool {
        match self {
            Self::Git(source) => source.is_pinned(),
            Self::Oci(source) => matches!(source.wanted, oci::Wanted::Digest(_)),
        }
    }

    /// Asks the server what it stands for now, unless it is pinned. It blocks meanwhile.
    ///
    /// `may_go_on` is asked many times a second. Its error ends the wait, and becomes the result.
    pub fn resolve(&self, may_go_on: impl Fn() -> Result<(), Diagnostic> + Sync) -> Result<Revision, Diagnostic> {
        match self {
            Self::Git(source) => source.resolve(may_go_on),
            Self::Oci(source) => source.resolve(may_go_on),
        }
    }
}

/// A remote is shown as `` `main` of https://example.com/shop ``, without credentials.
impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Git(source) => write!(f, "`{}` of {}", source.wanted(), source.shown()),
            Self::Oci(source) => source.fmt(f),
        }
    }
}
