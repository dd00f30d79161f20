//! Finds the waits that no `dependsOn` states, and that only the manifests show.
//!
//! A repository that was written for a controller gets by without them, since a controller tries again until a CRD or a
//! namespace is there.

use std::collections::BTreeSet;

use futures::future::join_all;
use windlass_engine::Cluster;
use windlass_manifest::{Object, ObjectId};
use windlass_plan::App;

use super::Declarations;
use super::declarations::{Declaration, Neighbour, Prerequisite, Thoroughness, prerequisite_in};
use crate::{Location, Prepared, Preparer};

/// The indexes of the units that should go before the one at `index`.
///
/// A unit waits for the first one that declares the same Namespace or CRD, since that one is to own it. It also waits for
/// the first one that brings a Namespace or a CRD which it needs and the cluster lacks.
pub async fn implied_waits(
    declarations: &Declarations,
    preparer: Preparer<'_>,
    index: usize,
    prepared: &Prepared,
) -> Vec<usize> {
    let count = preparer.project.units.len();
    if count < 2 {
        return Vec::new();
    }
    let cluster = &prepared.location.cluster;
    let own = Declaration::of(prepared);
    let mut lacking = Vec::new();
    for prerequisite in used_by(prepared) {
        if !own.brings(&prerequisite) && is_lacking(cluster, &prerequisite).await {
            lacking.push(prerequisite);
        }
    }
    // In an apply, the wait also lets this unit be planned against what the owner is about to write.
    let shared = if preparer.overrides.agent.is_some() { without_owner(prepared).await } else { own.shared };
    if shared.is_empty() && lacking.is_empty() {
        return Vec::new();
    }

    let end = if lacking.is_empty() { index } else { count };
    let is_wanted = |other| other < end && other != index;
    let others = declarations.on_server(preparer, cluster.server(), is_wanted, Thoroughness::Quick).await;
    let mut waits = Vec::new();
    for prerequisite in &shared {
        let owner = first(&others, |other| other.shared.contains(prerequisite));
        waits.extend(owner.filter(|owner| *owner < index));
    }
    for prerequisite in &lacking {
        waits.extend(first(&others, |other| other.brings(prerequisite)));
    }
    waits
}

/// The indexes of the units whose apps have, for now, objects that this unit has newly declared.
///
/// If an object has moved, the unit that it leaves has to go first and let go of it.
pub async fn present_owners(preparer: Preparer<'_>, prepared: &Prepared) -> Vec<usize> {
    let lookups: Vec<_> = prepared.manifests.objects.iter().map(|object| owner_of(prepared, object)).collect();
    let owners: BTreeSet<App> = join_all(lookups).await.into_iter().flatten().collect();
    let mut indexes = Vec::new();
    for (index, unit) in preparer.project.units.iter().enumerate() {
        if owners.iter().any(|owner| owner.name == unit.app)
            && let Some(endpoint) = preparer.clusters.endpoint(unit)
            && endpoint.server == prepared.location.cluster.server()
            && preparer.clusters.app_of(unit, &endpoint.default_namespace).is_ok_and(|app| owners.contains(&app))
        {
            indexes.push(index);
        }
    }
    indexes
}

/// The app whose marks are on the live object, unless the unit's own record lists that.
async fn owner_of(unit: &Prepared, object: &Object) -> Option<App> {
    let Location { cluster, app } = &unit.location;
    let is_namespaced = cluster.catalog().kinds.get(&object.group_kind())?.namespaced;
    let namespace = if is_namespaced { object.namespace_or(&app.namespace) } else { "" };
    let id = ObjectId { namespace: namespace.into(), ..object.id() };
    if id.name.is_empty() || unit.inventory.contains(&id) {
        return None;
    }
    App::marked_on(&cluster.get(&id, object.version()).await.ok()??)
}

/// The unit's Namespaces and CRDs that no app has yet.
async fn without_owner(unit: &Prepared) -> BTreeSet<Prerequisite> {
    let mut unowned = BTreeSet::new();
    for object in &unit.manifests.objects {
        let Some(prerequisite) = prerequisite_in(object) else { continue };
        let is_own = unit.inventory.contains(&ObjectId { namespace: "".into(), ..object.id() });
        if !is_own && owner_of(unit, object).await.is_none() {
            unowned.insert(prerequisite);
        }
    }
    unowned
}

fn first(units: &[Neighbour], is_it: impl Fn(&Declaration) -> bool) -> Option<usize> {
    Some(units.iter().find(|unit| unit.declaration.as_deref().is_some_and(&is_it))?.index)
}

fn used_by(unit: &Prepared) -> BTreeSet<Prerequisite> {
    let mut used = BTreeSet::new();
    for object in &unit.manifests.objects {
        // Windlass's own documents, such as a Canary, never reach the cluster.
        if object.group() != windlass_formats::GROUP {
            used.insert(Prerequisite::Kind(object.group_kind()));
        }
        if !object.namespace().is_empty() {
            used.insert(Prerequisite::Namespace(object.namespace().into()));
        }
    }
    used
}

async fn is_lacking(cluster: &Cluster, prerequisite: &Prerequisite) -> bool {
    match prerequisite {
        Prerequisite::Kind(kind) => !cluster.catalog().kinds.contains_key(kind),
        Prerequisite::Namespace(name) => cluster.has_namespace(name).await == Some(false),
    }
}
