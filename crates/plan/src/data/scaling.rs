//! The claims that go when a StatefulSet with `whenScaled: Delete` is scaled down.
//!
//! A plan names them. One that no person has asked for keeps the live count instead.

use windlass_manifest::{FieldPath, Object, ObjectId};
use windlass_merge::FIELD_MANAGER;

use crate::data::claims::{self, FIRST_ORDINAL, WHEN_SCALED, is_stateful_set, ordinals};
use crate::data::names;
use crate::input::inputs::Inputs;
use crate::input::kinds::REPLICAS;
use crate::output::step::Step;

/// How many ordinals are gone through where claims cannot be listed. A count may be any number, but no set has more pods.
const MOST_PODS: usize = 100_000;

/// Makes a step that scales a StatefulSet down name the claims that go.
pub(crate) fn announce(step: &mut Step, inputs: &Inputs) {
    let (Some(live), Some(after)) = (&step.live, &step.after) else { return };
    let lost = lost_claims(live, after, inputs);
    if !lost.is_empty() {
        step.notes.push(format!("scaling down deletes {} (whenScaled: Delete)", names(&lost, &step.id)));
        step.takes_along.extend(lost);
    }
}

/// In a plan that no person has asked for, gives `body` the live count if its own would delete claims. Returns a note
/// on that.
pub(crate) fn keep_count(body: &mut Object, left_alone: &[FieldPath], inputs: &Inputs) -> Option<String> {
    if !is_stateful_set(body) || !is_unasked(inputs) {
        return None;
    }
    let live = inputs.live(&body.id()).filter(|live| !live.is_terminating())?;
    let mut after = live.clone();
    let mut differing = Vec::new();
    for field in [&REPLICAS[..], &FIRST_ORDINAL, &WHEN_SCALED] {
        let path = FieldPath::of(field);
        if let Some(value) = body.at(field) {
            after.set_at(field, value.clone());
        } else if windlass_merge::managers_of(live, &path) == [FIELD_MANAGER] && !left_alone.contains(&path) {
            // The apply lets go of the field, which then takes its default.
            after.remove_at(field);
        }
        if field != WHEN_SCALED && after.at(field) != live.at(field) {
            differing.push(field);
        }
    }
    let lost = lost_claims(live, &after, inputs);
    if lost.is_empty() {
        return None;
    }
    for field in differing {
        body.set_at(field, live.i64_at(field).unwrap_or(0));
    }
    let count = live.i64_at(&REPLICAS).unwrap_or(1);
    Some(format!("it keeps its {count} replicas, since scaling down would delete {}", names(&lost, &body.id())))
}

/// Whether no person has asked for what the plan changes. An agent that applies a completed revision again only undoes
/// drift, just as a repair does.
fn is_unasked(inputs: &Inputs) -> bool {
    let Inputs { request, snapshot, .. } = *inputs;
    let is_completed = snapshot.record.pending.is_none() && snapshot.record.is_newest(&snapshot.manifests);
    request.is_unreviewed || (inputs.is_of_agent() && is_completed)
}

/// The claims that go if the set `live` becomes `after`.
fn lost_claims(live: &Object, after: &Object, inputs: &Inputs) -> Vec<ObjectId> {
    let (present, coming) = (ordinals(live), ordinals(after));
    let is_covered = present.is_empty() || (coming.start <= present.start && present.end <= coming.end);
    if is_covered || !claims::deletes_claims(after, &WHEN_SCALED) {
        return Vec::new();
    }
    let is_lost = |ordinal: &i64| present.contains(ordinal) && !coming.contains(ordinal);
    let Ok(existing) = claims::of_set(live, inputs) else {
        let lost = present.clone().take(MOST_PODS).filter(is_lost);
        let claims_of = |ordinal| claims::template_names(live).map(move |name| claims::claim_id(live, name, ordinal));
        return lost.flat_map(claims_of).collect();
    };
    let has_lost_ordinal =
        |claim: &&Object| claims::template_and_ordinal(live, claim.name()).is_some_and(|(_, it)| is_lost(&it));
    existing.into_iter().filter(has_lost_ordinal).map(Object::id).collect()
}
