//! Notes what a render has looked at, so that its caller can tell whether other files would give another result.
//!
//! Invariant: a render that finds the same at each of its looks, and has the same settings, does the same. So whatever
//! decides by the disk must go through the [`Fence`](super::fence::Fence), which takes the notes.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

/// How much of a path a render depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Look {
    /// Whether it is missing, a file or a directory, and which kind of source that directory is.
    Kind,
    /// Which manifests, directories and links the directory has.
    Manifests,
    /// The file's content, or all that lies below the directory.
    Whole,
}

/// What one render has depended on, apart from its settings and its cluster.
#[derive(Clone, Default)]
pub struct Footprint {
    /// The paths, as the render has spelt them. Those within other repositories and artifacts are not among them.
    pub looks: HashSet<(Look, OsString)>,
    /// It has fetched a branch, a tag, a range of versions or a file on the web, which may be different next time.
    pub has_moving_remote: bool,
    /// It has met a chart, whose objects may depend on the cluster.
    pub has_chart: bool,
    /// A chart may call `lookup`, or ask which APIs are served.
    pub asks_cluster: bool,
    pub has_jsonnet: bool,
    /// It has read a file that SOPS has encrypted, and left it so.
    pub has_sealed_file: bool,
}

/// Collects a [`Footprint`]. Clones share it, and the default notes nothing.
#[derive(Clone, Default)]
pub struct Reads(Option<Arc<Mutex<Footprint>>>);

impl Reads {
    pub fn recording() -> Self {
        Self(Some(Arc::default()))
    }

    /// Returns what has been noted so far, and begins anew.
    pub fn take(&self) -> Footprint {
        self.0.as_ref().map(|footprint| std::mem::take(&mut *footprint.lock())).unwrap_or_default()
    }

    pub(crate) fn look(&self, look: Look, path: &Path) {
        self.note(|footprint| _ = footprint.looks.insert((look, path.into())));
    }

    pub(crate) fn note(&self, change: impl FnOnce(&mut Footprint)) {
        if let Some(footprint) = &self.0 {
            change(&mut footprint.lock());
        }
    }
}

impl fmt::Debug for Reads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reads").finish_non_exhaustive()
    }
}
