//! Tells whether somebody has edited an object, without keeping the object.

use std::hash::{DefaultHasher, Hash, Hasher};

use windlass_manifest::Object;

/// A hash that changes when somebody edits the object, and as seldom as possible otherwise. Signatures can be compared
/// only within one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature(u64);

impl Signature {
    pub fn of(live: &Object) -> Self {
        let mut hasher = DefaultHasher::new();
        // A kind that has a generation moves it for every change except to its status and metadata.
        let generation = live.i64_at(&["metadata", "generation"]);
        let version = if generation.is_none() { live.metadata("resourceVersion") } else { None };
        (live.metadata("uid"), generation, version, live.is_terminating()).hash(&mut hasher);
        for map in ["labels", "annotations"] {
            for (key, value) in live.entries_at(&["metadata", map]) {
                if key != "deployment.kubernetes.io/revision" {
                    (key, value.as_str()).hash(&mut hasher);
                }
            }
        }
        Self(hasher.finish())
    }
}

/// A hash that changes with every write to the object, its status included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(u64);

impl Version {
    pub fn of(live: &Object) -> Self {
        let mut hasher = DefaultHasher::new();
        live.metadata("resourceVersion").hash(&mut hasher);
        Self(hasher.finish())
    }
}
