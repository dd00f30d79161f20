//! One desired object.

use windlass_manifest::{Object, ObjectId};
use windlass_merge::{Prepared, Schema};

use crate::input::catalog::KindInfo;
use crate::input::directives::Role;
use crate::steps::volatile::Volatile;

/// A manifest that is to be applied, with what the cluster says of its kind.
#[derive(Clone)]
pub(crate) struct Item {
    pub id: ObjectId,
    /// The object as it was rendered, with its namespace settled.
    pub manifest: Object,
    pub prepared: Prepared,
    pub schema: Schema,
    pub role: Role,
    pub kind: KindInfo,
    /// The fields that a chart generates.
    pub volatile: Vec<Volatile>,
    /// A second rendering if that came out differently, and the manifest with the generated values that `prepared` has.
    pub(super) generated: Option<[Object; 2]>,
}

impl Item {
    pub fn is_ordinary(&self) -> bool {
        self.role == Role::Ordinary
    }
}
