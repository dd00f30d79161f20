//! Finds the units whose plans a change to other units can alter, although their own inputs are the same.

use std::collections::{BTreeMap, HashSet};

use windlass_manifest::{GroupKind, Object, ObjectId};
use windlass_plan::defined_by;

use super::Declarations;
use super::clashes::claims_of;
use super::declarations::{Declaration, Thoroughness};
use crate::{Choice, Prepared, Preparer, Unit};

/// What the changed units of one cluster do that concerns the others there.
#[derive(Default)]
struct Stakes {
    /// The objects that they newly claim, or let go of.
    objects: HashSet<ObjectId>,
    /// The kinds whose CRDs they create or change.
    kinds: HashSet<GroupKind>,
}

/// Chooses the units that take an object of the `changed` ones, declare what is at stake, or use a CRD that changes.
///
/// An unchanged unit is rendered for that only if something is at stake, and its files alone do not say what it declares.
pub async fn choose_affected(
    declarations: &Declarations,
    preparer: Preparer<'_>,
    changed: &[&Prepared],
    choices: &mut [Choice],
) {
    if choices.iter().all(|choice| choice.is_chosen()) {
        return;
    }
    let mut given = HashSet::new();
    let mut by_server: BTreeMap<&str, Stakes> = BTreeMap::new();
    for &prepared in changed {
        let own = Declaration::of(prepared);
        let stakes = by_server.entry(prepared.location.cluster.server()).or_default();
        let inventory: HashSet<_> = prepared.inventory.iter().collect();
        let is_dropped = |id: &&ObjectId| !own.objects.contains(id) && !own.mirrors.contains_key(id);
        stakes.objects.extend(prepared.inventory.iter().filter(is_dropped).cloned());
        stakes
            .objects
            .extend(claims_of(prepared, &[]).into_iter().map(|it| it.id).filter(|id| !inventory.contains(id)));
        for object in &prepared.manifests.objects {
            if let Some(kind) = defined_by(object)
                && !is_served_as_it_is(prepared, object).await
            {
                stakes.kinds.insert(kind);
            }
        }
        given.extend(own.objects.into_iter().chain(own.mirrors.into_keys()).chain(prepared.inventory.iter().cloned()));
    }

    for (server, Stakes { objects, kinds }) in by_server {
        if objects.is_empty() && kinds.is_empty() {
            continue;
        }
        let is_wanted = |index: usize| choices.get(index).is_some_and(|choice| !choice.is_chosen());
        let others = declarations.on_server(preparer, server, is_wanted, Thoroughness::Complete { since: None }).await;
        for other in others {
            let is_at_stake = |id: &ObjectId| objects.contains(id) || kinds.contains(&id.group_kind());
            if other.declaration.is_some_and(|it| it.objects.iter().chain(it.mirrors.keys()).any(is_at_stake)) {
                choices[other.index] = Choice::Chosen;
            }
        }
    }
    for (unit, choice) in preparer.project.units.iter().zip(choices.iter_mut()) {
        if taken_by(preparer, unit).iter().any(|id| given.contains(id)) {
            *choice = Choice::Chosen;
        }
    }
    Choice::spread(preparer.project, choices);
}

/// Whether the cluster has this CRD with the same versions and schemas.
async fn is_served_as_it_is(unit: &Prepared, crd: &Object) -> bool {
    let live = unit.location.cluster.read(&ObjectId { namespace: "".into(), ..crd.id() }).await;
    live.ok().flatten().is_some_and(|live| live.at(&["spec", "versions"]) == crd.at(&["spec", "versions"]))
}

/// The objects that the unit reads or mirrors. An original that names no namespace has none here, as `given` lists each object too.
fn taken_by(preparer: Preparer<'_>, unit: &Unit) -> Vec<ObjectId> {
    if !unit.takes_objects() {
        return Vec::new();
    }
    let namespace = preparer.clusters.app_by_kubeconfig(unit).map(|app| app.namespace).unwrap_or_default();
    let originals =
        unit.originals().map(|it| ObjectId::new("", &it.kind, it.namespace.as_deref().unwrap_or_default(), &it.name));
    originals.chain(unit.live_settings(&namespace)).collect()
}
