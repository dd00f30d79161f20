//! Judges a custom object by its CRD, for the time before the API server has that CRD and could be asked.
//!
//! Invariant: a [`Fault`] is certain, and never quotes a value. Whatever the server might judge either way is left
//! undecided. Functions give `None` for that, unless they say otherwise.
//!
//! Read `defaults`, which prepares an object, and then `walk`, which takes it through its schema. That asks `values`
//! about each value and `rules` about the CEL rules, which `cel` evaluates. Unknown fields are left to `windlass-merge`.
//!
//! The tests have a real API server as their oracle, and so are in the crate `windlass`, in the module `validation`.

mod cel;
mod defaults;
mod formats;
mod lists;
mod metadata;
mod pattern;
mod rules;
mod schema;
mod time;
mod values;
mod walk;

use std::thread;

use windlass_manifest::{FieldPath, Node};

use crate::cel::Programs;
use crate::pattern::Patterns;
use crate::schema::Schema;
use crate::walk::Walk;

/// Enough for the deepest nesting that CEL's parser allows, in a debug build. Only what is used takes memory.
const STACK_BYTES: usize = 32 << 20;

/// Something for which the server will reject an object.
#[derive(Debug)]
pub struct Fault {
    pub path: FieldPath,
    pub message: String,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub faults: Vec<Fault>,
    /// The first field of which only the server can tell whether it is valid.
    pub undecided: Option<FieldPath>,
}

/// Judges objects, and keeps the patterns and rules that it has compiled for the next one.
#[derive(Default)]
pub struct Validator {
    patterns: Patterns,
    programs: Programs,
}

impl Validator {
    /// Judges the write of `object`, which is an update if there is an `old` one. `version` is the entry of the CRD's
    /// `spec.versions` that both are in.
    pub fn check(&mut self, version: &Node, object: &Node, old: Option<&Node>) -> Findings {
        // On a thread of its own, the depth of a rule does not depend on the caller's stack.
        let findings = thread::scope(|scope| {
            let builder = thread::Builder::new().name("validation".into()).stack_size(STACK_BYTES);
            builder.spawn_scoped(scope, || self.check_here(version, object, old)).ok()?.join().ok()
        });
        findings.unwrap_or(Findings { faults: Vec::new(), undecided: Some(FieldPath::default()) })
    }

    fn check_here(&mut self, version: &Node, object: &Node, old: Option<&Node>) -> Findings {
        let Some(schema) = version.at(&["schema", "openAPIV3Schema"]).map(Schema::root) else {
            return Findings::default();
        };
        let old = old.map(|old| defaults::as_read(old, schema));
        let mut object = defaults::as_read(object, schema);
        if version.at(&["subresources", "status"]).is_some() {
            // Only a write to the subresource changes the status.
            object.remove_at(&["status"]);
            if let Some(status) = old.as_ref().and_then(|old| old.get("status")) {
                object.set_at(&["status"], status.clone());
            }
        }
        let mut findings = Walk::new(self).through(&object, old.as_ref(), schema);
        findings.faults.extend(metadata::faults(&object));
        findings.faults.extend(negative_replicas(version, &object));
        // The server lets an object repeat items for as long as it does so anywhere.
        if old.as_ref().is_none_or(|old| lists::repeats(old, schema).is_empty()) {
            findings.faults.extend(lists::repeats(&object, schema));
        }
        findings
    }
}

/// The fault of an object whose `scale` subresource would have less than no replicas.
fn negative_replicas(version: &Node, object: &Node) -> Option<Fault> {
    let path = version.str_at(&["subresources", "scale", "specReplicasPath"])?;
    let fields: Vec<_> = path.split('.').skip(1).collect();
    (object.i64_at(&fields)? < 0).then(|| Fault { path: FieldPath::of(&fields), message: "must be at least 0".into() })
}

/// Whether a text matches a regular expression of this crate's own, which is compiled once.
macro_rules! is_match {
    ($pattern:expr, $text:expr) => {{
        static REGEX: std::sync::LazyLock<Option<regex::Regex>> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).ok());
        REGEX.as_ref().is_some_and(|regex| regex.is_match($text))
    }};
}
pub(crate) use is_match;

/// The verdict on a value that may be plainly valid, plainly invalid, or neither.
fn verdict(is_valid: bool, is_invalid: bool) -> Option<bool> {
    (is_valid || is_invalid).then_some(is_valid)
}
