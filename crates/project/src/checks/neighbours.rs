//! Finds what the other apps of a project declare, so that one app does not prune what has moved to another.

use std::collections::HashMap;

use windlass_plan::Neighbours;

use super::Declarations;
use super::declarations::{Declaration, Patience};
use crate::{Prepared, Preparer, Unit};

/// What the units of one cluster declare, including the units that the run leaves out.
#[derive(Clone)]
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

/// Learns what the units on `server` declare, and renders those that are not known yet.
pub async fn declared_objects(declarations: &Declarations, preparer: Preparer<'_>, server: &str) -> DeclaredObjects {
    let mut objects = HashMap::new();
    let mut unrendered = Vec::new();
    if !declarations.is_alone() {
        for neighbour in declarations.on_server(preparer, server, |_| true, Patience::Unlimited).await {
            let Some(declaration) = neighbour.declaration else {
                unrendered.push(neighbour.unit.clone());
                continue;
            };
            objects.extend(declaration.objects.iter().map(|id| (id.clone(), declaration.app.clone())));
        }
    }
    DeclaredObjects { objects: objects.into(), unrendered }
}
