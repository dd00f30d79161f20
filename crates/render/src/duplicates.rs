//! Settles which object stays when several have the same identity.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use windlass_manifest::{Diagnostic, Object, ObjectId};

use crate::options::Destination;
use crate::sources::kustomize;

/// Keeps the first of identical objects, and refuses those that share an identity but differ.
pub(crate) fn deduplicate(objects: Vec<Object>) -> Result<Vec<Object>, Vec<Diagnostic>> {
    let mut kept: Vec<Object> = Vec::with_capacity(objects.len());
    let mut indexes = HashMap::with_capacity(objects.len());
    let mut problems = Vec::new();
    for object in objects {
        if may_share_its_id(&object) {
            kept.push(object);
            continue;
        }
        match indexes.entry(object.id()) {
            Entry::Vacant(entry) => {
                entry.insert(kept.len());
                kept.push(object);
            }
            Entry::Occupied(entry) => {
                let first = &kept[*entry.get()];
                if *first != object {
                    problems.push(defined_twice(first, &object));
                }
            }
        }
    }
    if problems.is_empty() { Ok(kept) } else { Err(problems) }
}

/// Joins what several sources gave. Of an object that more than one has, the last is kept, as in Argo CD.
pub(crate) fn keep_last(
    mut objects_by_source: Vec<Vec<Object>>,
    destination: &Destination,
    warnings: &mut Vec<Diagnostic>,
) -> Vec<Object> {
    let mut of_later_sources: HashMap<ObjectId, Object> = HashMap::new();
    for (index, objects) in objects_by_source.iter_mut().enumerate().rev() {
        objects.retain(|object| {
            if of_later_sources.is_empty() || may_share_its_id(object) {
                return true;
            }
            let Some(later) = of_later_sources.get(&id_at(destination, object)) else { return true };
            if later != object {
                warnings.push(overridden(object, later));
            }
            false
        });
        if index > 0 {
            for object in objects.iter().filter(|object| !may_share_its_id(object)) {
                of_later_sources.insert(id_at(destination, object), object.clone());
            }
        }
    }
    objects_by_source.into_iter().flatten().collect()
}

/// Returns an object's identity once it has the app's namespace, as far as that can be told without a cluster.
pub(crate) fn id_at(destination: &Destination, object: &Object) -> ObjectId {
    match &destination.namespace {
        Some(namespace) if object.namespace().is_empty() && !kustomize::is_cluster_scoped(object) => {
            ObjectId { namespace: namespace.as_str().into(), ..object.id() }
        }
        _ => object.id(),
    }
}

/// Whether another object with the same identity is no duplicate. Each object with a generated name is one of its own.
/// Hooks for different events may share a name; the planner knows which do.
fn may_share_its_id(object: &Object) -> bool {
    object.name().is_empty()
        || ["argocd.argoproj.io/hook", "helm.sh/hook"].iter().any(|key| object.annotation(key).is_some())
}

fn defined_twice(first: &Object, second: &Object) -> Diagnostic {
    let mut problem = Diagnostic::error(format!("{:#} is defined twice, in different ways", second.id()));
    if let Some(position) = first.position {
        problem = problem.note(format!("the other definition is at {position}"));
    }
    problem.at(second.position).hint("remove or rename one of the two")
}

fn overridden(earlier: &Object, later: &Object) -> Diagnostic {
    let mut warning = Diagnostic::warning(format!("two sources define {:#}, and the later one wins", later.id()));
    if let Some(position) = earlier.position {
        warning = warning.note(format!("the definition at {position} is left out"));
    }
    warning.at(later.position)
}
