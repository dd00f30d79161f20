//! What a new or changed claim template means for the claims that exist. The controller never changes one.

use serde_json::json;
use windlass_manifest::{Diagnostic, FieldPath, Node, Object, ObjectId};
use windlass_merge::Change;

use super::sizes::{SIZE, TEMPLATES, differ, has_capacity, is_bound, is_less, may_ask_for_less, name_of, show};
use super::{is_being_replaced, members};
use crate::data::claims::{is_claim, of_set, ordinals, template_and_ordinal};
use crate::dry_run::candidate::{Candidate, Purpose};
use crate::dry_run::rejection::Rejection;
use crate::input::inputs::Inputs;
use crate::output::secrets::Redactor;
use crate::output::statefulset_write::StatefulSetWrite;
use crate::output::step::{Action, FieldChange, Step, Write};
use crate::steps::webhooks::is_configuration;

/// The steps for the claims that are too small. The StatefulSet is replaced only once the bound ones are done.
pub(super) fn grow(set: &mut Candidate, inputs: &Inputs) -> Vec<Candidate> {
    let Some(live) = set.step.live.clone().filter(|_| !set.resizes.is_empty()) else { return Vec::new() };
    let claims = of_set(&live, inputs).unwrap_or_else(|rejection| {
        set.refuse_unread("its claims, which have to grow", rejection, inputs);
        Vec::new()
    });
    let mut candidates = Vec::new();
    for claim in claims.into_iter().filter(|claim| !is_declared(&claim.id(), inputs)) {
        let template = template_and_ordinal(&live, claim.name()).map(|(template, _)| template);
        if let Some(resize) = set.resizes.iter().find(|resize| Some(resize.template.as_str()) == template)
            && !has_capacity(claim, &resize.to)
        {
            candidates.extend(grow_claim(claim, &resize.to, &resize.path, &set.step, inputs));
        }
    }
    let bound = candidates.iter().filter(|claim| !claim.step.awaits_binding());
    set.step.needs.extend(bound.map(|claim| claim.step.id.clone()));
    candidates
}

/// The steps for the claims that a new StatefulSet or a new claim template finds, and that are too small for it. So for
/// those that an unfinished replacement has left.
///
/// The set can run without them, so a claim that cannot grow is only [named](leave_if_kept).
pub(super) fn grow_kept(set: &Step, inputs: &Inputs) -> Vec<Candidate> {
    let is_created = matches!(set.action, Action::Create | Action::Replace) || is_being_replaced(&set.id, inputs);
    let Some(body) = set.lasting_body().filter(|_| is_created && !inputs.request.is_unreviewed) else {
        return Vec::new();
    };
    let grow = |claim: &Object| {
        let (name, _) = template_and_ordinal(body, claim.name())?;
        let size = body.items_at(&TEMPLATES).iter().find(|template| name_of(template) == name)?.at(&SIZE)?;
        let asks_for_less = is_less(claim.at(&SIZE)?, size);
        let can_grow = is_bound(claim) || is_about_to_be_bound(claim, set, inputs);
        let is_small = can_grow && !has_capacity(claim, size) && asks_for_less;
        let id = claim.id();
        (is_small && is_kept(&id, &set.id, inputs) && !is_declared(&id, inputs))
            .then(|| grow_claim(claim, size, &FieldPath::of(&TEMPLATES), set, inputs))?
    };
    of_set(body, inputs).unwrap_or_default().into_iter().filter_map(grow).collect()
}

/// If the rejected `step` is one of [`grow_kept`], returns the warning that takes its place.
pub(crate) fn leave_if_kept(
    step: &Step,
    rejection: &Rejection,
    inputs: &Inputs,
    redactor: &Redactor,
) -> Option<Diagnostic> {
    let set = step.serves.as_ref().filter(|set| is_claim(&step.id) && is_kept(&step.id, set, inputs))?;
    let why = rejection.summary(&step.id, redactor);
    let text = format!("{:#} stays smaller than {set} asks, since it cannot grow: {why}", step.id);
    Some(Diagnostic::warning(text).hint("raise the size of the claim itself once that is possible"))
}

/// Whether the claim is older than its template: the live StatefulSet does not have that, or is a replacement.
fn is_kept(claim: &ObjectId, set: &ObjectId, inputs: &Inputs) -> bool {
    is_being_replaced(set, inputs)
        || inputs.live(set).is_none_or(|live| template_and_ordinal(live, &claim.name).is_none())
}

/// Whether this run may mend what keeps the claim from its volume, and has to wait for the claim's pod anyway.
///
/// The cause may be a pod that cannot be scheduled, or a webhook that rejects the binding.
fn is_about_to_be_bound(claim: &Object, set: &Step, inputs: &Inputs) -> bool {
    let has_pod = |body| template_and_ordinal(body, claim.name()).is_some_and(|it| ordinals(body).contains(&it.1));
    let may_be_mended = set.restarts_pods() || has_webhook(inputs) || is_being_replaced(&set.id, inputs);
    may_be_mended && set.live.is_some() && !inputs.options().no_wait && set.body().is_some_and(has_pod)
}

fn has_webhook(inputs: &Inputs) -> bool {
    inputs.snapshot.record.inventory.keys().any(is_configuration)
}

/// A claim that the manifests have, or had, has a step of its own.
fn is_declared(claim: &ObjectId, inputs: &Inputs) -> bool {
    inputs.entry(claim).is_some() || inputs.desired.items.iter().any(|item| item.id == *claim)
}

/// `place` is where the size stands in the StatefulSet.
fn grow_claim(claim: &Object, size: &Node, place: &FieldPath, set: &Step, inputs: &Inputs) -> Option<Candidate> {
    let present = claim.at(&SIZE)?;
    let is_bound = is_bound(claim);
    let is_left_out = !is_bound && inputs.options().replace_immutable;
    let is_awaited = !is_bound && is_less(present, size) && is_about_to_be_bound(claim, set, inputs);
    if is_left_out || (!is_bound && !is_awaited && has_webhook(inputs)) {
        return None;
    }
    let mut candidate = members::candidate(claim, &set.id, Action::Unchanged);
    if is_awaited {
        candidate.step.writes.push(StatefulSetWrite::AwaitBound.into());
        candidate.step.notes.push("it has no volume yet, and grows once it has one".into());
    }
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
        } else if !is_awaited {
            let text = format!("{:#} cannot grow to {}, since it is not bound to a volume", claim.id(), show(size));
            let hint =
                "wait until it is bound; or pass --replace-immutable, and then delete the claim to get a new one";
            let position = set.body().and_then(|body| place.position_in(body));
            candidate.diagnostics.push(Diagnostic::error(text).at(position).hint(hint));
        }
    }
    if (is_bound || is_awaited) && !inputs.options().no_wait {
        candidate.step.writes.push(Write::StatefulSet(StatefulSetWrite::AwaitCapacity(size.clone())));
    }
    (!candidate.step.writes.is_empty()).then_some(candidate)
}

/// Names the claims that wait for a volume of a size or a class that their template no longer asks for.
pub(super) fn warn_of_unbound(set: &mut Candidate, growing: &[Candidate], inputs: &Inputs) {
    const CLASS: [&str; 2] = ["spec", "storageClassName"];
    let step = &set.step;
    let Some(new) = step.after.as_ref().filter(|_| step.orphans_pods() && step.changes_field(&TEMPLATES)) else {
        return;
    };
    for claim in of_set(new, inputs).unwrap_or_default().into_iter().filter(|claim| !is_bound(claim)) {
        let name = template_and_ordinal(new, claim.name()).map(|(name, _)| name);
        let Some(template) = new.items_at(&TEMPLATES).iter().find(|it| Some(name_of(it)) == name) else { continue };
        let grows = growing.iter().any(|other| other.step.id == claim.id());
        let has_other_size = !grows && template.at(&SIZE).zip(claim.at(&SIZE)).is_some_and(|(a, b)| differ(a, b));
        let has_other_class = template.str_at(&CLASS).is_some_and(|class| claim.str_at(&CLASS) != Some(class));
        if has_other_size || has_other_class {
            let text = format!("{:#} has no volume, and goes on asking for what its earlier template did", claim.id());
            let hint = format!("delete the claim once {} is replaced, which then makes a new one", step.id);
            set.diagnostics.push(Diagnostic::warning(text).at(step.position()).hint(hint));
        }
    }
}
