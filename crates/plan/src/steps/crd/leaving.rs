//! Turns off the conversion webhook of a CRD that leaves the app together with what serves that webhook.
//!
//! The server could otherwise not read the objects of its kind. That would also keep their namespaces from being
//! deleted, and the CRD itself.

use windlass_manifest::{Object, ObjectId};
use windlass_merge::json_patch;

use super::outage::selects;
use super::schema::{self, Status, Usage};
use super::versions::{self, SCHEMA};
use crate::dry_run::candidate::{Candidate, Purpose};
use crate::input::inputs::Inputs;
use crate::input::kinds::{is_crd, rolls_pods};
use crate::input::lookups::Query;
use crate::input::request::Goal;
use crate::output::step::{Action, Write};
use crate::record::marks;

/// Goes through the steps that remove something from the app.
pub(crate) fn end_dead_webhooks(removals: &mut [Candidate], inputs: &Inputs) {
    if inputs.request.goal == Goal::Forget {
        return;
    }
    let deletions = removals.iter().filter(|removal| removal.step.action == Action::Delete);
    let deleted: Vec<ObjectId> = deletions.map(|removal| removal.step.id.clone()).collect();
    for removal in removals.iter_mut().filter(|removal| is_crd(&removal.step.id)) {
        let Some(live) = inputs.live(&removal.step.id) else { continue };
        let service = versions::webhook(live).and_then(versions::service);
        let Some(service) = service.filter(|service| stops_answering(service, &deleted, inputs)) else { continue };
        let mut after = live.clone();
        versions::end_conversion(&mut after);
        match removal.step.action {
            Action::Release => {
                marks::unmark(&mut after);
                give_each_version_the_stored_fields(&mut after, live);
                let patch = Write::Patch(json_patch::between(live, &after));
                removal.step.writes = vec![patch.clone()];
                removal.step.goes_first = true;
                removal.step.notes.push(format!(
                    "its conversion webhook goes with {service}, so objects are read unconverted and keep all fields"
                ));
                removal.try_write(Purpose::Acceptance, patch);
            }
            Action::Delete => {
                let patch = Write::Patch(json_patch::between(live, &after));
                removal.step.writes.insert(0, patch.clone());
                removal.try_also(Purpose::Acceptance, patch);
            }
            _ => {}
        }
    }
}

/// Whether the run leaves no such Service, or deletes the last of the app's workloads behind it.
fn stops_answering(service: &ObjectId, deleted: &[ObjectId], inputs: &Inputs) -> bool {
    let Some(live) = inputs.live(service) else {
        let is_coming = inputs.desired.items.iter().any(|item| item.id == *service);
        return !is_coming && inputs.snapshot.lookups.find(Query::one(service)).is_ok_and(<[Object]>::is_empty);
    };
    let is_behind_it = |object: &&Object| rolls_pods(&object.id()) && selects(live, object);
    let workloads = inputs.snapshot.live.values().chain(inputs.desired.manifests()).filter(is_behind_it);
    let fates: Vec<bool> = workloads.map(|workload| deleted.contains(&workload.id())).collect();
    deleted.contains(service) || (!fates.is_empty() && !fates.contains(&false))
}

/// Without conversion, a write through a version drops each stored field which that version lacks.
fn give_each_version_the_stored_fields(crd: &mut Object, live: &Object) {
    for stored in versions::stored(live).filter_map(|version| versions::schema(live, version)) {
        for version in versions::names(live) {
            if let Some(schema) = versions::entry_mut(crd, version).and_then(|entry| entry.at_mut(&SCHEMA)) {
                schema::widen(schema, stored, &Usage::Unknown, Status::Kept);
            }
        }
    }
}
