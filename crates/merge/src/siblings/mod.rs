//! Repairs the fields of one map that the three-way merge, taking each alone, has left at odds with each other.

mod alias;
mod clashes;
mod unions;

pub use unions::rivals;
use windlass_manifest::{FieldPath, Map, Segment};

use crate::{Repair, RepairKind, Schema};

/// The fields of one map, just merged.
pub struct Siblings<'a> {
    pub schema: &'a Schema,
    pub path: &'a FieldPath,
    pub desired: &'a Map,
    pub live: &'a Map,
    pub merged: &'a mut Map,
}

/// Removes what each field merged alone would leave at odds with another. What the manifest declares stays,
/// for the server to judge.
pub fn repair_fields(mut siblings: Siblings) -> Vec<Repair> {
    let mut repairs = clashes::repair(&mut siblings);
    repairs.extend(unions::repair(&mut siblings));
    repairs.extend(alias::repair(&mut siblings));
    repairs
}

impl Siblings<'_> {
    fn repair(&self, kind: RepairKind, steps: impl IntoIterator<Item = Segment>) -> Repair {
        Repair { kind, path: FieldPath(self.path.0.iter().cloned().chain(steps).collect()) }
    }

    fn remove_undeclared(&mut self, kind: RepairKind, name: &str) -> Option<Repair> {
        if self.desired.contains_key(name) {
            return None;
        }
        self.merged.remove(name)?;
        Some(self.repair(kind, [Segment::Field(name.into())]))
    }
}
