//! What the server makes of a value when it stores it: defaults, respelt quantities, forgotten empty values.
//!
//! Invariant: a doubt counts as a difference. That costs a needless operation in a patch, while a wrong
//! "same" would leave a change out of it.

mod defaults;
mod quantity;

use windlass_manifest::{Map, Node, Value};

use crate::Schema;
use crate::schema::Scalar;
pub use defaults::{Fill, fill_of};
pub use quantity::Quantity;

/// Whether the server forgets `""`, `0` and `false`. It does in most fields of the built-in kinds, but the
/// schema does not say in which.
#[derive(Clone, Copy, PartialEq)]
pub enum Zeros {
    Kept,
    Forgotten,
}

/// Whether sending `sent` would leave the server holding `live`.
pub fn is_stored_as(sent: &Node, live: &Node, schema: &Schema, zeros: Zeros) -> bool {
    match (&sent.value, &live.value) {
        (Value::Map(sent), Value::Map(live)) => map_is_stored_as(sent, live, schema, zeros),
        (Value::List(sent), Value::List(live)) => {
            let items = schema.items();
            sent.len() == live.len() && sent.iter().zip(live).all(|(a, b)| is_stored_as(a, b, &items, zeros))
        }
        (_, Value::Null) if schema.omits(sent) => true,
        _ => sent == live || (schema.scalar() == Some(Scalar::Quantity) && Quantity::is_respelt_as(sent, live)),
    }
}

fn map_is_stored_as(sent: &Map, live: &Map, schema: &Schema, zeros: Zeros) -> bool {
    let arrived = |(name, value): (&windlass_manifest::Text, _)| match live.get(name) {
        Some(stored) => is_stored_as(value, stored, &schema.field(name), zeros),
        None => is_forgotten(value, &schema.field(name), zeros),
    };
    sent == live
        || (sent.iter().all(arrived)
            && live.iter().all(|(name, value)| sent.contains_key(name) || is_default(schema, name, value)))
}

/// Whether the server stores nothing for `value`.
pub fn is_forgotten(value: &Node, schema: &Schema, zeros: Zeros) -> bool {
    schema.omits(value) || (zeros == Zeros::Forgotten && schema.is_native() && is_zero(value))
}

pub fn is_zero(value: &Node) -> bool {
    value.as_str() == Some("") || value.as_i64() == Some(0) || value.as_bool() == Some(false)
}

pub fn is_empty_collection(value: &Node) -> bool {
    value.as_list().is_some_and(<[Node]>::is_empty) || value.as_map().is_some_and(Map::is_empty)
}

/// Whether `live` is what the server puts in the field `name` of a `parent` that leaves it out.
pub fn is_default(parent: &Schema, name: &str, live: &Node) -> bool {
    match fill_of(parent, name) {
        Some(Fill::Always(default)) => is_stored_as(&default, live, &parent.field(name), Zeros::Kept),
        _ => live.is_null() && parent.is_native(),
    }
}
