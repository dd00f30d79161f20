//! Refuses a unit that is at odds with another. Of two that clash, the later one in the project's order is refused.

use std::collections::{HashMap, HashSet};

use windlass_manifest::{Diagnostic, Object, ObjectId, Position};
use windlass_plan::{KindInfo, Request, defined_by, is_lasting, is_shareable, names_object};

use super::Declarations;
use super::declarations::{Declaration, MirrorSource, Thoroughness, is_own_original};
use crate::model::same_place;
use crate::{Location, Prepared, Preparer};

/// Refuses a unit that goes where an earlier target of its app goes, as when two contexts lead to one cluster.
pub fn refuse_same_place(preparer: Preparer<'_>, index: usize, location: &Location) -> Result<(), Diagnostic> {
    let unit = &preparer.project.units[index];
    for other in preparer.project.units[..index].iter().filter(|other| other.app == unit.app) {
        let Some(endpoint) = preparer.clusters.endpoint(other) else { continue };
        let app = preparer.clusters.app_of(other, &endpoint.default_namespace);
        if endpoint.server == location.cluster.server() && app.as_ref() == Ok(&location.app) {
            return Err(same_place(other, unit));
        }
    }
    Ok(())
}

/// An object that a unit wants for its app.
pub(super) struct Claim {
    pub id: ObjectId,
    position: Option<Position>,
    /// The original, if the object is a mirror.
    source: Option<MirrorSource>,
}

/// An error for each object that the unit at `index` would get, and that an earlier unit of the run declares too.
///
/// This goes by the manifests alone, so the answer does not depend on whether the other unit has been written yet.
/// `expected` is what earlier units will have written, of which the CRDs count.
pub async fn shared_objects(
    declarations: &Declarations,
    preparer: Preparer<'_>,
    index: usize,
    prepared: &Prepared,
    request: &Request,
    expected: &[Object],
) -> Vec<Diagnostic> {
    if index == 0 {
        return Vec::new();
    }
    let mut claims = claims_of(prepared, expected);
    // An app keeps what it has, unless --take-over lets an earlier one take that.
    if !request.options.take_over {
        let inventory: HashSet<_> = prepared.inventory.iter().collect();
        claims.retain(|claim| claim.source.is_some() || !inventory.contains(&claim.id));
    }
    let only = request.scope.only();
    claims.retain(|claim| only.is_empty() || only.iter().any(|text| names_object(text, &claim.id)));
    if claims.is_empty() {
        return Vec::new();
    }

    let server = prepared.location.cluster.server();
    let mut earlier = declarations.on_server(preparer, server, |other| other < index, Thoroughness::Quick).await;
    let hashes: Vec<_> = claims.iter().map(|claim| Declaration::hash_of(&claim.id)).collect();
    let is_rival = |it: &Declaration| it.may_hold_any(&hashes) && claims.iter().any(|claim| clashes(it, claim));
    earlier.retain(|other| other.declaration.as_deref().is_some_and(is_rival));
    // An object may have left such a unit since it was rendered.
    for other in &mut earlier {
        declarations.refresh(preparer, other, index).await;
    }
    let unit = &preparer.project.units[index];
    let mut problems = Vec::new();
    for claim in claims {
        let first = earlier.iter().find(|other| other.declaration.as_ref().is_some_and(|it| clashes(it, &claim)));
        if let Some(first) = first {
            let problem = Diagnostic::error(format!("{:#} belongs to both {} and {unit}", claim.id, first.unit));
            problems.push(problem.at(claim.position).hint("remove it from one of the two"));
        }
    }
    problems
}

pub(super) fn claims_of(unit: &Prepared, expected: &[Object]) -> Vec<Claim> {
    let Location { cluster, app } = &unit.location;
    let catalog = cluster.catalog();
    let mut coming = HashMap::new();
    for crd in expected.iter().chain(&unit.manifests.objects) {
        if let Some(kind) = defined_by(crd) {
            coming.insert(kind, KindInfo::from_crd(crd));
        }
    }
    let mut claims = Vec::new();
    for object in unit.manifests.objects.iter().filter(|object| is_lasting(object)) {
        let kind = catalog.kinds.get(&object.group_kind()).or(coming.get(&object.group_kind()));
        let namespace = if kind.is_none_or(|kind| kind.namespaced) { object.namespace_or(&app.namespace) } else { "" };
        let id = ObjectId { namespace: namespace.into(), ..object.id() };
        if !is_shareable(&id) {
            claims.push(Claim { id, position: object.position, source: None });
        }
    }
    for mirror in unit.mirrors().iter().filter(|mirror| !is_own_original(mirror, &unit.location)) {
        claims.push(Claim {
            id: mirror.copy_id(app),
            position: mirror.position,
            source: Some(MirrorSource::of(mirror)),
        });
    }
    claims
}

/// Whether `other` declares the claimed object. Two mirrors of one original do not clash.
fn clashes(other: &Declaration, claim: &Claim) -> bool {
    match other.mirrors.get(&claim.id) {
        Some(theirs) => Some(theirs) != claim.source.as_ref(),
        None => other.exclusive.contains(&claim.id),
    }
}
