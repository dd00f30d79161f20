//! What the server makes of a value when it stores it: defaults, respelt quantities, forgotten empty values.
//!
//! Invariant: a doubt counts as a difference. That costs a needless operation in a patch, while a wrong
//! "same" would leave a change out of it.

mod defaults;
mod quantity;
pub(crate) mod size;

use windlass_manifest::{Map, Node, Text, Value};

use crate::Schema;
use crate::schema::{Scalar, is_empty_collection};
pub use defaults::{Fill, fill_of};
pub use quantity::{Quantity, compare_quantities};

/// Whether the server forgets `""`, `0` and `false`. It does in most fields of the built-in kinds, but the
/// schema does not say in which.
#[derive(Clone, Copy, PartialEq)]
pub enum Zeros {
    /// Only in the fields known for it.
    InDoubt,
    Forgotten,
}

/// Whether sending `sent` would leave the server holding `live`.
pub fn is_stored_as(sent: &Node, live: &Node, schema: &Schema, zeros: Zeros) -> bool {
    match (&sent.value, &live.value, schema.scalar()) {
        _ if sent == live => true,
        (Value::Map(sent), Value::Map(live), _) => map_is_stored_as(sent, live, schema, zeros),
        (Value::List(sent), Value::List(live), _) => {
            let items = schema.items();
            sent.len() == live.len() && sent.iter().zip(live).all(|(a, b)| is_stored_as(a, b, &items, zeros))
        }
        (_, Value::Null, _) => schema.omits(sent),
        (_, _, Some(Scalar::Quantity)) => Quantity::is_respelt_as(sent, live),
        (Value::String(sent), Value::String(live), Some(Scalar::Bytes)) if schema.is_native() => {
            sent.chars().filter(|c| !matches!(c, '\r' | '\n')).eq(live.chars())
        }
        _ => false,
    }
}

fn map_is_stored_as(sent: &Map, live: &Map, schema: &Schema, zeros: Zeros) -> bool {
    let has_arrived = |(name, value): (&Text, _)| match live.get(name) {
        Some(stored) => is_stored_as(value, stored, &schema.field(name), zeros),
        None => is_forgotten(schema, name, value, zeros),
    };
    sent.iter().all(has_arrived)
        && live.iter().all(|(name, value)| sent.contains_key(name) || is_default(schema, name, value))
}

/// Whether the server stores nothing for `value` in the field `name` of `parent`.
pub fn is_forgotten(parent: &Schema, name: &str, value: &Node, zeros: Zeros) -> bool {
    let may_forget = parent.is_native() && !parent.is_dictionary() && is_zero(value);
    parent.field(name).omits(value) || (may_forget && (zeros == Zeros::Forgotten || forgets_zero(parent, name)))
}

/// The fields in which manifests often spell out a zero that the server does not store.
fn forgets_zero(parent: &Schema, name: &str) -> bool {
    matches!(
        (parent.type_name(), name),
        ("EnvVar", "value")
            | ("VolumeMount", "readOnly" | "subPath")
            | ("PersistentVolumeClaimVolumeSource", "readOnly")
            | ("Probe", "initialDelaySeconds")
            | ("Container", "stdin" | "tty")
            | ("LocalObjectReference", "name")
            | ("Toleration", "key" | "operator" | "value" | "effect")
            | ("PodSpec", "hostNetwork" | "hostPID" | "hostIPC" | "priorityClassName" | "serviceAccountName")
            | ("DeploymentSpec" | "StatefulSetSpec" | "DaemonSetSpec", "minReadySeconds" | "paused")
            | ("ServiceSpec", "publishNotReadyAddresses" | "loadBalancerIP")
            | ("Subject", "apiGroup" | "namespace")
            | ("PriorityClass", "globalDefault")
            | ("CustomResourceDefinitionSpec", "preserveUnknownFields")
    )
}

pub fn is_zero(value: &Node) -> bool {
    value.as_str() == Some("") || value.as_i64() == Some(0) || value.as_bool() == Some(false)
}

/// The `{}` that the server shows for some fields however they are removed.
pub fn empty_default(parent: &Schema, name: &str) -> Option<Node> {
    match fill_of(parent, name) {
        Some(Fill::Always(default)) if is_empty_collection(&default) => Some(default),
        _ => None,
    }
}

/// Whether `live` is what the server puts in the field `name` of a `parent` that leaves it out.
pub fn is_default(parent: &Schema, name: &str, live: &Node) -> bool {
    match fill_of(parent, name) {
        Some(Fill::Always(default)) => is_stored_as(&default, live, &parent.field(name), Zeros::InDoubt),
        _ => live.is_null() && parent.is_native(),
    }
}
