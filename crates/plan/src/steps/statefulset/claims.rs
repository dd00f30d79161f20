//! Grows the claims of a StatefulSet whose claim templates ask for more. The controller never does.

use serde_json::json;
use windlass_manifest::{Diagnostic, FieldPath, Object, ObjectId};
use windlass_merge::Change;

use super::members;
use super::sizes::{Growth, SIZE, has_capacity, is_less, may_ask_for_less, show};
use crate::data::claims::{of_set, template_and_ordinal};
use crate::dry_run::candidate::{Candidate, Purpose};
use crate::input::inputs::Inputs;
use crate::output::statefulset_write::StatefulSetWrite;
use crate::output::step::{Action, FieldChange, Step, Write};

/// The steps for the claims that are too small. The StatefulSet is replaced only once they are done.
pub(super) fn grow(set: &mut Candidate, inputs: &Inputs) -> Vec<Candidate> {
    let Some(live) = set.step.live.clone().filter(|_| !set.growth.is_empty()) else { return Vec::new() };
    let claims = of_set(&live, inputs).unwrap_or_else(|rejection| {
        set.refuse_unread("its claims, which have to grow", rejection, inputs);
        Vec::new()
    });
    // A claim that the manifests have, or had, has a step of its own.
    let is_declared =
        |id: ObjectId| inputs.entry(&id).is_some() || inputs.desired.items.iter().any(|item| item.id == id);
    let mut candidates = Vec::new();
    for claim in claims.into_iter().filter(|claim| !is_declared(claim.id())) {
        let template = template_and_ordinal(&live, claim.name()).map(|(template, _)| template);
        if let Some(growth) = set.growth.iter().find(|growth| Some(growth.template.as_str()) == template)
            && !has_capacity(claim, &growth.to)
        {
            candidates.extend(grow_claim(claim, growth, &set.step, inputs));
        }
    }
    set.step.needs.extend(candidates.iter().map(|claim| claim.step.id.clone()));
    candidates
}

fn grow_claim(claim: &Object, growth: &Growth, set: &Step, inputs: &Inputs) -> Option<Candidate> {
    let size = &growth.to;
    let present = claim.at(&SIZE)?;
    let is_bound = claim.str_at(&["status", "phase"]) == Some("Bound");
    let mut candidate = members::candidate(claim, &set.id, Action::Unchanged);
    if is_less(present, size) || (is_less(size, present) && may_ask_for_less(claim, size)) {
        let patch = Write::Patch(
            json!([
                {"op": "test", "path": "/metadata/uid", "value": claim.metadata("uid")},
                {"op": "replace", "path": format!("/{}", SIZE.join("/")), "value": size},
            ])
            .into(),
        );
        let mut after = claim.clone();
        after.set_at(&SIZE, size.clone());
        let change = Change { path: FieldPath::of(&SIZE), old: Some(present.clone()), new: Some(size.clone()) };
        let step = &mut candidate.step;
        step.action = Action::Update;
        step.after = Some(after);
        step.changes.push(FieldChange { change, drift: false, changed_by: Vec::new() });
        step.notes.push(format!("a claim of {}; it cannot shrink again", set.id));
        step.writes.push(patch.clone());
        if is_bound {
            candidate.try_also(Purpose::Acceptance, patch);
        } else {
            let text = format!("{:#} cannot grow to {}, since it is not bound to a volume", claim.id(), show(size));
            let hint = "wait until it is bound, or delete it so that the StatefulSet makes a new one";
            let position = set.body().and_then(|body| growth.path.position_in(body));
            candidate.diagnostics.push(Diagnostic::error(text).at(position).hint(hint));
        }
    }
    if is_bound && !inputs.options().no_wait {
        candidate.step.writes.push(Write::StatefulSet(StatefulSetWrite::AwaitCapacity(size.clone())));
    }
    (!candidate.step.writes.is_empty()).then_some(candidate)
}
