//! Finds the fields that somebody has set on the objects of a CRD, as the plan will leave those objects.

use std::collections::{HashMap, HashSet};

use windlass_manifest::{Node, Object, ObjectId, Value};
use windlass_merge::Schema;

use super::versions;
use crate::dry_run::rejection::Rejection;
use crate::input::desired::Item;
use crate::input::directives::freeze;
use crate::input::inputs::Inputs;
use crate::input::kinds::defined_by;
use crate::input::lookups::Query;
use crate::output::step::Action;
use crate::steps::ignore::Ignored;
use crate::steps::{body, prune};

/// All objects of the live CRD, as they are read in `version`.
pub(super) fn list<'a>(crd: &Object, version: &str, inputs: &Inputs<'a>) -> Result<&'a [Object], &'a Rejection> {
    let Some(kind) = defined_by(crd) else { return Ok(&[]) };
    inputs.snapshot.lookups.find(Query { version: Some(version.into()), ..Query::all(&kind.group, &kind.kind, "") })
}

/// Each object of the live CRD that will be there after the run, in `version` and without its defaults.
pub(super) fn set_fields<'a>(
    crd: &Object,
    version: &str,
    inputs: &Inputs<'a>,
) -> Result<Vec<(ObjectId, Node)>, &'a Rejection> {
    let listed = list(crd, version, inputs)?;
    let kind = defined_by(crd);
    let is_applied = |item: &&Item| {
        kind.as_ref().is_some_and(|kind| item.id.is(&kind.group, &kind.kind)) && inputs.request.includes(&item.id)
    };
    let applied: HashMap<_, _> = inputs.desired.items.iter().filter(is_applied).map(|item| (&item.id, item)).collect();
    let is_listed_in_inventory = |object: &Object| inputs.entry(&object.id()).is_some();
    let pruned = if listed.iter().any(is_listed_in_inventory) { pruned(inputs) } else { HashSet::new() };
    let schema = Schema::from_crd(crd, version).unwrap_or_default();

    let mut objects = Vec::new();
    for live in listed {
        let id = live.id();
        if live.is_terminating() || pruned.contains(&id) {
            continue;
        }
        let mut object = match applied.get(&id) {
            Some(item) if item.is_ordinary() && freeze(&item.manifest, Some(live)).is_none() => {
                as_left(item, live, &schema, inputs)
            }
            _ => live.clone(),
        };
        object.remove_at(&["status"]);
        remove_defaults(&mut object, &schema, &applied_fields(live));
        objects.push((id, object.0));
    }
    // A webhook may give a field another name in each version. Without one, all versions have the same content.
    let is_converted = versions::webhook(crd).is_some();
    for (id, item) in applied {
        if !is_converted || item.manifest.version() == version {
            objects.push((id.clone(), item.prepared.object.0.clone()));
        }
    }
    Ok(objects)
}

/// What applying `item` makes of `live`.
pub(super) fn as_left(item: &Item, live: &Object, schema: &Schema, inputs: &Inputs) -> Object {
    let adopting = !inputs.owns(&item.id, live);
    let reconciled = windlass_merge::reconcile(&windlass_merge::Inputs {
        schema,
        recorded: &if adopting { Vec::new() } else { inputs.recorded(item) },
        desired: &item.prepared.object,
        nulls: body::nulls(item, inputs),
        live,
        left_alone: &Ignored::for_item(item, &item.prepared.object, inputs).left_out,
        adopting,
        client_side: body::is_client_side(item, inputs),
    });
    reconciled.merged
}

/// The objects that the run deletes.
fn pruned(inputs: &Inputs) -> HashSet<ObjectId> {
    let steps = prune::plan(&[], inputs).candidates.into_iter().map(|candidate| candidate.step);
    steps.filter(|step| step.action == Action::Delete).map(|step| step.id).collect()
}

/// The sets of fields that managers have declared by server-side apply. Any other manager also owns the defaults.
fn applied_fields(live: &Object) -> Vec<&Node> {
    let entries = live.items_at(&["metadata", "managedFields"]).iter();
    let applies = entries.filter(|entry| entry.str_at(&["operation"]) == Some("Apply"));
    applies.filter_map(|entry| entry.get("fieldsV1")).collect()
}

/// Removes each field within `value` that has its default, unless one of the sets in `declared` has it.
fn remove_defaults(value: &mut Node, schema: &Schema, declared: &[&Node]) {
    match &mut value.value {
        Value::Map(fields) => fields.retain(|name, field| {
            let schema = schema.field(name);
            let key = format!("f:{name}");
            let declared: Vec<_> = declared.iter().filter_map(|set| set.get(&key)).collect();
            remove_defaults(field, &schema, &declared);
            !declared.is_empty() || !is_default(field, &schema)
        }),
        Value::List(items) => {
            // It makes no difference which of the items has declared a field.
            let declared: Vec<_> = declared.iter().flat_map(|set| set.entries_at(&[])).map(|(_, set)| set).collect();
            for item in items.make_mut() {
                remove_defaults(item, &schema.items(), &declared);
            }
        }
        _ => {}
    }
}

/// Whether `value`, which has no defaults within it any more, is itself the default.
fn is_default(value: &Node, schema: &Schema) -> bool {
    let Some(mut default) = schema.default_value().cloned() else { return false };
    remove_defaults(&mut default, schema, &[]);
    default == *value
}
