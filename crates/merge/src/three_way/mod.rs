//! The three-way merge of what was recorded, what is desired and what is live.

mod conflicts;
mod leftover;
mod merger;
mod order;

use windlass_manifest::Node;

use crate::Schema;
use crate::ownership::Owners;
use crate::prepare::take_nulls;
pub use conflicts::conflicts;
pub use merger::{Dialect, FieldContext, Merger};

/// What `kubectl apply` makes of `live`, given that it last applied `recorded`: the plain merge, with no regard
/// for managedFields and no repairs. Unlike kubectl, it pairs list items by all of their key fields, and follows
/// a custom resource's schema.
pub fn three_way(recorded: &Node, desired: &Node, live: &Node, schema: &Schema) -> Node {
    let schema = schema.or_any_object();
    let mut desired = desired.clone();
    let nulls = take_nulls(&mut desired, &schema);
    nulls.remove_blanks(&mut desired);
    let context = FieldContext { schema, recorded: vec![recorded], owners: Owners::nobody() };
    Merger::new(Dialect::Plain, &nulls.removals, &[]).value(&context, &desired, live)
}
