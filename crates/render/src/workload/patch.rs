//! Applies `spec.patches` to the generated objects.

use windlass_formats::Written;
use windlass_formats::project::Storage;
use windlass_formats::workload::Patch;
use windlass_manifest::{Diagnostic, Object};
use windlass_merge::json_patch;

use super::Context;
use super::build::merge;
use super::storage::claims_on;
use crate::all;

pub fn apply_all(context: &Context, objects: &mut Vec<Object>) -> Result<(), Vec<Diagnostic>> {
    all(context.spec.patches.iter().map(|patch| Ok(apply(context, patch, objects)?))).map(drop)
}

fn apply(context: &Context, patch: &Written<Patch>, objects: &mut Vec<Object>) -> Result<(), Diagnostic> {
    patch.exactly_one("a patch", &["merge", "json", "remove"])?;
    let selects = |object: &Object| {
        object.kind() == *patch.kind && patch.name.as_ref().is_none_or(|name| object.name() == **name)
    };
    if !objects.iter().any(selects) && !may_be_for_another_target(context, patch) {
        return Err(unmatched(patch, objects));
    }
    if patch.remove == Some(true) {
        objects.retain(|object| !selects(object));
    }
    for object in objects.iter_mut().filter(|object| selects(object)) {
        let id = object.id();
        if let Some(changes) = &patch.merge {
            merge(object, &changes.node);
        }
        if let Some(operations) = &patch.json {
            json_patch::apply(object, &operations.node).map_err(|error| {
                Diagnostic::error(format!("cannot patch {id}: {error}")).at(error.position.or(operations.position()))
            })?;
        }
        if object.id() != id {
            return Err(patch.error(format!("a patch cannot change the kind, name or namespace of {id}")));
        }
    }
    Ok(())
}

fn may_be_for_another_target(context: &Context, patch: &Patch) -> bool {
    let is_left_out =
        |storage: &Storage| !context.storage.contains(storage) && !claims_on(*storage, context).is_empty();
    *patch.kind == "PersistentVolumeClaim" && Storage::ALL.iter().any(is_left_out)
}

fn unmatched(patch: &Written<Patch>, objects: &[Object]) -> Diagnostic {
    let generated: Vec<String> = objects.iter().map(|object| object.id().to_string()).collect();
    let problem = patch.error("this patch selects nothing").note(format!("there are {}", generated.join(", ")));
    match &patch.name {
        Some(name) if objects.iter().any(|object| object.kind() == *patch.kind) => {
            problem.suggest(name, objects.iter().filter(|object| object.kind() == *patch.kind).map(Object::name))
        }
        _ => problem.suggest(&patch.kind, objects.iter().map(Object::kind)),
    }
}
