//! One desired object.

use windlass_manifest::{FieldPath, Object, ObjectId};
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
    /// The fields that are rendered at random.
    pub volatile: Vec<Volatile>,
    /// A second rendering, if that came out differently.
    pub(super) alternate: Option<Object>,
}

/// What becomes of the fields that are rendered at random.
#[derive(Default)]
pub(crate) struct RandomFields {
    /// Fields that keep their live value, or are set for the first time.
    pub kept: Vec<FieldPath>,
    /// Fields that get a new value, since the settings around their random part have changed.
    pub renewed: Vec<FieldPath>,
}

impl Item {
    pub fn is_ordinary(&self) -> bool {
        self.role == Role::Ordinary
    }

    /// The prepared manifest, with the values that `live` has in the fields that are rendered at random.
    pub fn with_random_values_of(&self, live: Option<&Object>) -> Object {
        let mut object = self.prepared.object.clone();
        let Some(live) = live else { return object };
        for field in &self.volatile {
            if let Some(current) = field.path.find(live)
                && field.fits(current)
                && let Some(rendered) = field.path.find_mut(&mut object)
            {
                rendered.value = current.value.clone();
            }
        }
        object
    }

    /// Says which fields [`Self::with_random_values_of`] keeps, and which it renews.
    pub fn random_fields(&self, live: Option<&Object>) -> RandomFields {
        let mut fields = RandomFields::default();
        for field in &self.volatile {
            let current = live.and_then(|live| field.path.find(live));
            if current.is_none_or(|current| field.fits(current)) {
                fields.kept.push(field.path.clone());
            } else {
                fields.renewed.push(field.path.clone());
            }
        }
        fields
    }
}
