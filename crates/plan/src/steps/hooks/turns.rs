//! The order in which Helm's hooks run, one at a time.

use std::collections::HashSet;

use windlass_manifest::ObjectId;

use crate::data::pods::needed_by;
use crate::input::desired::Item;
use crate::input::directives::{Phase, is_helm_hook, wave};
use crate::steps::order::rank;

/// Sorts hooks by phase and weight, and Helm's within those by name and then by kind. Any tie keeps the chart's order.
///
/// Where the pods of a hook need one that would follow it, Helm would wait for ever. Such a chart was written for Argo
/// CD, so the hooks of that weight go by kind first, as they do there.
pub(super) fn sort(hooks: &mut [(Phase, &Item)]) {
    let weight = |(phase, item): &(Phase, &Item)| (*phase, wave(&item.manifest));
    hooks.sort_by_cached_key(|hook| (weight(hook), is_helm_hook(&hook.1.manifest).then(|| by_name(&hook.1.id))));
    for of_one_weight in hooks.chunk_by_mut(|a, b| weight(a) == weight(b)) {
        if needs_a_later_one(of_one_weight) {
            of_one_weight.sort_by_key(|(_, item)| rank(&item.id));
        }
    }
}

/// A hook with `generateName` has no name yet, and so comes first.
fn by_name(id: &ObjectId) -> impl Ord + use<> {
    // Helm places three kinds that Argo CD does not. The kinds that neither knows go by their names.
    let is_first = id.kind == "PriorityClass";
    let is_webhook = id.kind == "MutatingWebhookConfiguration" || id.kind == "ValidatingWebhookConfiguration";
    (id.name.clone(), !is_first, rank(id), !is_webhook, id.kind.clone())
}

fn needs_a_later_one(hooks: &[(Phase, &Item)]) -> bool {
    let mut needed = HashSet::new();
    hooks.iter().filter(|(_, item)| is_helm_hook(&item.manifest)).any(|(_, item)| {
        needed.extend(needed_by(&item.manifest));
        needed.contains(&item.id)
    })
}
