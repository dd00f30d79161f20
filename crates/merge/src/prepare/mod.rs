//! Turns a manifest into the object that is sent, whatever is live.

mod duplicates;
mod filled;
mod nulls;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use windlass_manifest::{FieldPath, Map, Node, Object, Segment, Value};

use crate::keys::segment_of;
use crate::{KUBECTL_LAST_APPLIED, Problem, Repair, RepairKind, Schema};
pub use duplicates::fields_with_repeats;
pub use filled::{bound_fields, is_filled_by_a_controller};
pub use nulls::{Nulls, take_nulls};

/// The fields of `metadata` that only the server sets.
pub const SERVER_METADATA: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// What a manifest exported from a cluster carries along, and that cluster's controllers would overwrite.
const SERVER_ANNOTATIONS: [&str; 3] =
    [KUBECTL_LAST_APPLIED, "deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"];

#[derive(Clone, Debug, Default)]
pub struct Prepared {
    pub object: Object,
    pub nulls: Nulls,
    /// The maps that are declared empty and that the server takes as one value, such as `nodeSelector: {}`. Sending one
    /// would wipe what others have put there.
    pub empty_atomic_maps: Vec<FieldPath>,
    pub repairs: Vec<Repair>,
    pub warnings: Vec<Problem>,
}

/// The manifest as it is sent. Positions are kept, and the paths of problems lead into `manifest`.
pub fn prepare(manifest: &Object, schema: &Schema) -> Result<Prepared, Vec<Problem>> {
    let (prepared, problems) = prepare_anyway(manifest, schema);
    if problems.is_empty() { Ok(prepared) } else { Err(problems) }
}

/// Prepares a manifest despite its problems. What another tool has applied is past refusing.
pub fn prepare_anyway(manifest: &Object, schema: &Schema) -> (Prepared, Vec<Problem>) {
    let schema = schema.or_any_object();
    let mut prepared = Prepared { object: manifest.clone(), ..Prepared::default() };
    let mut problems = Vec::new();
    drop_server_fields(&mut prepared.object);
    if manifest.is("", "Secret") {
        fold_string_data(&mut prepared, &mut problems);
    }
    filled::leave_out(&mut prepared, &schema);
    duplicates::check(&mut prepared.object, &schema, &mut problems);
    prepared.nulls = take_nulls(&mut prepared.object, &schema);
    prepared.empty_atomic_maps = empty_atomic_maps(&mut prepared.object, &schema);
    (prepared, problems)
}

fn empty_atomic_maps(object: &mut Node, schema: &Schema) -> Vec<FieldPath> {
    let mut found = Vec::new();
    visit_all(object, schema, &mut FieldPath::default(), &mut |node, schema, path| {
        let is_in_atomic_list = path.0.iter().any(|step| matches!(step, Segment::Index(_)));
        if schema.is_atomic_map() && schema.omits(node) && !is_in_atomic_list {
            found.push(path.clone());
        }
    });
    found
}

fn drop_server_fields(object: &mut Node) {
    object.remove_at(&["status"]);
    for field in SERVER_METADATA {
        object.remove_at(&["metadata", field]);
    }
    for annotation in SERVER_ANNOTATIONS {
        object.remove_at(&["metadata", "annotations", annotation]);
    }
}

/// The server does the same, but then nobody owns the key in `data`, and no apply ever removes it.
fn fold_string_data(prepared: &mut Prepared, problems: &mut Vec<Problem>) {
    let secret = &mut prepared.object;
    let is_map_or_null = |field| secret.get(field).is_none_or(|node| node.is_null() || node.as_map().is_some());
    if !is_map_or_null("data") || !is_map_or_null("stringData") {
        return;
    }
    let Some(plain) = secret.remove_at(&["stringData"]) else { return };
    let Some(entries) = plain.as_map().filter(|entries| !entries.is_empty()) else { return };
    let mut data: Vec<_> = secret.entries_at(&["data"]).map(|(key, value)| (key.clone(), value.clone())).collect();
    for (key, value) in entries.iter() {
        match &value.value {
            Value::String(text) => {
                data.push((key.clone(), Node { position: value.position, ..STANDARD.encode(text.as_bytes()).into() }));
            }
            Value::Null if secret.at(&["data", key]).is_some() => {}
            Value::Null => data.push((key.clone(), value.clone())),
            _ => {
                let path = FieldPath::of(&["stringData"]).join(Segment::Field(key.clone()));
                let message = format!("must be a string, not {}", value.type_name());
                problems.push(Problem::new(path, message).hint(value.advice_for_string()));
            }
        }
    }
    let position = secret.get("data").map_or(plain.position, |data| data.position);
    secret.set_at(&["data"], Node::new(Value::Map(Map::from_iter(data)), position));
    prepared.repairs.push(Repair { kind: RepairKind::StringData, path: FieldPath::of(&["stringData"]) });
}

/// Calls `visit` on `node` and then on all that is in it, as `visit` leaves it.
fn visit_all(
    node: &mut Node,
    schema: &Schema,
    path: &mut FieldPath,
    visit: &mut impl FnMut(&mut Node, &Schema, &FieldPath),
) {
    if schema.is_unknown() || schema.is_free_form() || is_validation_schema(schema) {
        return;
    }
    visit(node, schema, path);
    let mut enter = |step, child: &mut Node, schema: &Schema| {
        path.0.push(step);
        visit_all(child, schema, path, visit);
        path.0.pop();
    };
    let is_collection = |node: &Node| matches!(node.value, Value::Map(_) | Value::List(_));
    match &mut node.value {
        Value::Map(map) if map.iter().any(|(_, child)| is_collection(child)) => {
            for (name, child) in map.iter_mut().filter(|(_, child)| is_collection(child)) {
                enter(Segment::Field(name.clone()), child, &schema.field(name));
            }
        }
        Value::List(items) if items.iter().any(is_collection) => {
            for (index, item) in items.make_mut().iter_mut().enumerate() {
                enter(segment_of(schema, item, index), item, &schema.items());
            }
        }
        _ => {}
    }
}

/// The bulk of a CRD. It has nothing to prepare, and walking it would copy it.
fn is_validation_schema(schema: &Schema) -> bool {
    schema.type_name() == "JSONSchemaProps"
}
