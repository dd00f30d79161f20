//! Takes nulls out of a manifest. Server-side apply would store them as empty values, or refuse them.

use windlass_manifest::{FieldPath, Node, Segment, Value};

use crate::Schema;
use crate::keys::segment_of;
use crate::schema::Scalar;

/// Where a manifest had nulls.
#[derive(Clone, Debug, Default)]
pub struct Nulls {
    /// The fields that kubectl's merge would remove, whoever has set them.
    pub removals: Vec<FieldPath>,
    /// The entries of maps of strings, which now hold the empty string.
    pub blanks: Vec<FieldPath>,
}

impl Nulls {
    /// Takes the empty strings that stand for nulls out of `object` again, as kubectl's merge reads them.
    pub fn remove_blanks(&self, object: &mut Node) {
        for path in &self.blanks {
            path.remove_from(object);
        }
    }
}

/// Leaves out each field that is null, except that in a map of strings it becomes the empty string.
///
/// A null stays where the schema makes it a value: in a nullable field, and in free-form content such as a
/// chart's values.
pub fn take_nulls(object: &mut Node, schema: &Schema) -> Nulls {
    let mut taker = Taker::default();
    taker.value(object, schema, true);
    taker.nulls
}

#[derive(Default)]
struct Taker {
    path: FieldPath,
    nulls: Nulls,
}

fn holds_null(node: &Node) -> bool {
    node.is_null() || node.items_at(&[]).iter().any(holds_null) || node.entries_at(&[]).any(|(_, v)| holds_null(v))
}

impl Taker {
    /// `merges` is false inside an atomic list, which replaces the live one anyway.
    fn value(&mut self, node: &mut Node, schema: &Schema, merges: bool) {
        if schema.is_free_form() || !holds_null(node) {
            return;
        }
        let merges = merges && (node.as_map().is_some() || !schema.is_atomic(node));
        match &mut node.value {
            Value::Map(map) => map.retain(|name, child| self.keeps(name, child, schema, merges)),
            Value::List(items) => {
                for (index, item) in items.make_mut().iter_mut().enumerate() {
                    self.path.0.push(segment_of(schema, item, index));
                    self.value(item, &schema.items(), merges);
                    self.path.0.pop();
                }
            }
            _ => {}
        }
    }

    fn keeps(&mut self, name: &str, child: &mut Node, parent: &Schema, merges: bool) -> bool {
        let schema = parent.field(name);
        let is_taken = child.is_null() && !schema.is_free_form() && !schema.is_nullable();
        // Templates leave these blank. Nobody means by it that what controllers put there should go.
        let is_spared = parent.type_name() == "ObjectMeta"
            && matches!(name, "annotations" | "finalizers" | "ownerReferences" | "creationTimestamp");
        self.path.0.push(Segment::Field(name.into()));
        if !is_taken {
            self.value(child, &schema, merges);
        } else if merges && !is_spared {
            self.nulls.removals.push(self.path.clone());
        }
        let is_blank =
            is_taken && parent.is_dictionary() && matches!(schema.scalar(), Some(Scalar::String | Scalar::Bytes));
        if is_blank {
            *child = Node { position: child.position, .."".into() };
            self.nulls.blanks.push(self.path.clone());
        }
        self.path.0.pop();
        !is_taken || is_blank
    }
}
