//! Spares running pods an entry of `env` that a later one overrides.
//!
//! A workload may have been deployed with only the last entry of each name. Adding the others would restart its pods to
//! no effect, and a Job could not take them at all. So they wait for the next change to the pods' spec.

use std::collections::{HashMap, HashSet};

use windlass_manifest::{FieldPath, Node, Object, Segment};
use windlass_merge::{FIELD_MANAGER, managers_of};

use crate::data::pods::{pod_spec, pod_spec_path};
use crate::input::desired::Item;
use crate::input::inputs::Inputs;

const CONTAINERS: [&str; 2] = ["containers", "initContainers"];

/// Whether one of the object's containers has an overridden entry.
pub(crate) fn is_in(object: &Object) -> bool {
    let Some(spec) = pod_spec(object) else { return false };
    CONTAINERS.iter().flat_map(|list| spec.items_at(&[list])).any(|container| {
        let mut names = HashSet::new();
        !container.items_at(&["env"]).iter().all(|entry| names.insert(entry.str_at(&["name"])))
    })
}

/// Takes the overridden entries out of `body`, where we have deployed the same spec without them.
pub(super) fn leave_out(body: &mut Object, item: &Item, inputs: &Inputs) {
    let Some(live) = inputs.live(&item.id).filter(|live| inputs.owns(&item.id, live)) else { return };
    let spec = FieldPath::of(pod_spec_path(body));
    let declared = spec.find(&item.prepared.object);
    for list in CONTAINERS {
        for container in declared.map_or(&[][..], |spec| spec.items_at(&[list])) {
            let Some(name) = container.get("name") else { continue };
            let steps = [Segment::Field(list.into()), named(name), Segment::Field("env".into())];
            let env = FieldPath([&spec.0[..], &steps].concat());
            if let Some(effective) = effective_entries(container.items_at(&["env"]), &env, live)
                && inputs.recorded(item).first().is_some_and(|recorded| spec.find(recorded) == declared)
                && let Some(entries) = env.find_mut(body)
            {
                entries.value = Node::from(effective).value;
            }
        }
    }
}

fn named(name: &Node) -> Segment {
    Segment::Key(vec![("name".into(), name.clone())])
}

/// The last entry of each name, if there are others and `live` lacks them by our own doing.
fn effective_entries(entries: &[Node], env: &FieldPath, live: &Object) -> Option<Vec<Node>> {
    let name_of = |entry| Node::str_at(entry, &["name"]).unwrap_or_default();
    let last: HashMap<_, _> = entries.iter().map(name_of).zip(0..).collect();
    if last.len() == entries.len() {
        return None;
    }
    let mut effective = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let name = name_of(entry);
        let readers = entries.get(index + 1..=*last.get(name)?).unwrap_or_default();
        if readers.is_empty() {
            effective.push(entry.clone());
            continue;
        }
        let reference = format!("$({name})");
        let reads_it =
            |later: &Node| later.str_at(&["value"]).is_some_and(|value| value.replace("$$", "").contains(&reference));
        let count = env.find(live)?.items_at(&[]).iter().filter(|entry| entry.str_at(&["name"]) == Some(name)).count();
        if readers.iter().any(reads_it)
            || count != 1
            || managers_of(live, &env.join(named(&name.into()))) != [FIELD_MANAGER]
        {
            return None;
        }
    }
    Some(effective)
}
