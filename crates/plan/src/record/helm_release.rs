//! A release of Helm that an app takes over.

use windlass_manifest::Object;

/// What Helm has stored of a release.
#[derive(Clone, Default)]
pub struct HelmRelease {
    pub name: String,
    /// The number of its newest revision, whatever became of that.
    pub revision: u64,
    /// The `.Release.Revision` that `objects` were rendered with. After `helm rollback` it is that of an older revision.
    pub rendered_as: u64,
    /// The objects of the revision that is deployed, as they were rendered. Hooks are not among them.
    pub objects: Vec<Object>,
}
