//! Finds what the other apps of a project declare, so that one app does not prune what has moved to another.

use std::collections::{BTreeSet, HashMap};

use windlass_engine::Cluster;
use windlass_plan::{App, Neighbours};

use super::Declarations;
use super::declarations::Declaration;
use crate::{Location, Prepared, Preparer, Unit};

/// What the units of one cluster declare, including the units that the run leaves out.
#[derive(Clone, Default)]
pub struct DeclaredObjects {
    pub objects: Neighbours,
    /// The units that do not render. Any object may have moved to one of them.
    pub unrendered: Vec<Unit>,
}

/// Whether the app's record lists an object that the unit no longer declares, and which may so have moved.
pub fn has_dropped_objects(declarations: &Declarations, prepared: &Prepared) -> bool {
    if declarations.is_alone() || prepared.inventory.is_empty() {
        return false;
    }
    let own = Declaration::of(prepared);
    prepared.inventory.iter().any(|id| !own.objects.contains(id) && !own.mirrors.contains_key(id))
}

/// Learns what the units on `cluster` declare, for the sake of a prune by the unit at `index`.
pub async fn declared_objects(
    declarations: &Declarations,
    preparer: Preparer<'_>,
    index: usize,
    cluster: &Cluster,
) -> DeclaredObjects {
    if declarations.is_alone() {
        return DeclaredObjects::default();
    }
    let thoroughness = declarations.as_new_as(preparer, index);
    let mut found = Vec::new();
    for neighbour in declarations.on_server(preparer, cluster.server(), |_| true, thoroughness).await {
        found.push((neighbour.unit, neighbour.declaration));
    }

    // A pipeline that deploys one app may know this cluster under another name than the other apps do.
    let mut known: BTreeSet<App> = found.iter().flat_map(|(unit, _)| app_on(preparer, unit, cluster)).collect();
    for unit in declarations.of_unknown_contexts(preparer) {
        let Some(app) = app_on(preparer, unit, cluster) else { continue };
        let location = Location { cluster: cluster.clone(), app: app.clone() };
        if known.insert(app) && is_deployed_by(preparer, &location).await {
            let here = Unit { context: preparer.project.units[index].context.clone(), ..unit.clone() };
            let prepared = Box::pin(preparer.prepare(&here, location, &[], &mut Vec::new())).await;
            found.push((unit, prepared.ok().map(|prepared| Declaration::of(&prepared).into())));
        }
    }

    let mut objects = HashMap::new();
    let mut unrendered = Vec::new();
    for (unit, declaration) in found {
        match declaration {
            Some(declaration) => {
                objects.extend(declaration.objects.iter().map(|id| (id.clone(), declaration.app.clone())))
            }
            None => unrendered.push(unit.clone()),
        }
    }
    DeclaredObjects { objects: objects.into(), unrendered }
}

/// The app that `unit` is, or would be, on `cluster`.
fn app_on(preparer: Preparer<'_>, unit: &Unit, cluster: &Cluster) -> Option<App> {
    let endpoint = preparer.clusters.endpoint(unit);
    let namespace = endpoint.as_ref().map_or(cluster.default_namespace(), |endpoint| &endpoint.default_namespace);
    preparer.clusters.app_of(unit, namespace).ok()
}

/// Whether the project has deployed an app there.
async fn is_deployed_by(preparer: Preparer<'_>, Location { cluster, app }: &Location) -> bool {
    let Ok(record) = windlass_engine::record_summary(cluster, app).await else { return false };
    record.management.is_some_and(|management| management.project == preparer.project.name)
}
