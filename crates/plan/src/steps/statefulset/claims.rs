//! What a changed claim template means for the claims that exist. The controller never changes one.

use serde_json::json;
use windlass_manifest::{Diagnostic, FieldPath, Object, ObjectId};
use windlass_merge::Change;

use super::members;
use super::sizes::{Resize, SIZE, TEMPLATES, differ, has_capacity, is_bound, is_less, may_ask_for_less, name_of, show};
use crate::data::claims::{of_set, template_and_ordinal};
use crate::dry_run::candidate::{Candidate, Purpose};
use crate::input::inputs::Inputs;
use crate::output::statefulset_write::StatefulSetWrite;
use crate::output::step::{Action, FieldChange, Step, Write};

/// The steps for the claims that are too small. The StatefulSet is replaced only once they are done.
pub(super) fn grow(set: &mut Candidate, inputs: &Inputs) -> Vec<Candidate> {
    let Some(live) = set.step.live.clone().filter(|_| !set.resizes.is_empty()) else { return Vec::new() };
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
        if let Some(resize) = set.resizes.iter().find(|resize| Some(resize.template.as_str()) == template)
            && !has_capacity(claim, &resize.to)
        {
            candidates.extend(grow_claim(claim, resize, &set.step, inputs));
        }
    }
    set.step.needs.extend(candidates.iter().map(|claim| claim.step.id.clone()));
    candidates
}

fn grow_claim(claim: &Object, resize: &Resize, set: &Step, inputs: &Inputs) -> Option<Candidate> {
    let size = &resize.to;
    let present = claim.at(&SIZE)?;
    let is_bound = is_bound(claim);
    if !is_bound && inputs.options().replace_immutable {
        return None;
    }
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
            let hint =
                "wait until it is bound; or pass --replace-immutable, and then delete the claim to get a new one";
            let position = set.body().and_then(|body| resize.path.position_in(body));
            candidate.diagnostics.push(Diagnostic::error(text).at(position).hint(hint));
        }
    }
    if is_bound && !inputs.options().no_wait {
        candidate.step.writes.push(Write::StatefulSet(StatefulSetWrite::AwaitCapacity(size.clone())));
    }
    (!candidate.step.writes.is_empty()).then_some(candidate)
}

/// Names the claims that wait for a volume of a size or a class that their template no longer asks for.
pub(super) fn warn_of_unbound(set: &mut Candidate, inputs: &Inputs) {
    const CLASS: [&str; 2] = ["spec", "storageClassName"];
    let step = &set.step;
    let Some(new) = step.after.as_ref().filter(|_| step.orphans_pods() && step.changes_field(&TEMPLATES)) else {
        return;
    };
    for claim in of_set(new, inputs).unwrap_or_default().into_iter().filter(|claim| !is_bound(claim)) {
        let name = template_and_ordinal(new, claim.name()).map(|(name, _)| name);
        let Some(template) = new.items_at(&TEMPLATES).iter().find(|it| Some(name_of(it)) == name) else { continue };
        let has_other_size = template.at(&SIZE).zip(claim.at(&SIZE)).is_some_and(|(a, b)| differ(a, b));
        let has_other_class = template.str_at(&CLASS).is_some_and(|class| claim.str_at(&CLASS) != Some(class));
        if has_other_size || has_other_class {
            let text = format!("{:#} has no volume, and goes on asking for what its earlier template did", claim.id());
            let hint = format!("delete the claim once {} is replaced, which then makes a new one", step.id);
            set.diagnostics.push(Diagnostic::warning(text).at(step.position()).hint(hint));
        }
    }
}
