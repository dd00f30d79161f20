//! Moves objects out of a stored version before the app's own conversion webhook forgets that version.
//!
//! The webhook's pods go with the manifests, so they know only the versions that those declare. While the present pods
//! still answer, a write that changes nothing stores an object again, in the storage version.

use windlass_manifest::{Diagnostic, Object};
use windlass_merge::{json_patch, maturity};

use super::{usage, versions};
use crate::dry_run::candidate::Candidate;
use crate::dry_run::rejection::Rejection;
use crate::input::inputs::Inputs;
use crate::input::kinds::{defined_by, is_crd};
use crate::input::lookups::Query;
use crate::output::step::{Action, Step, Write};

/// Makes each update of a CRD that gives up a stored version begin by storing the objects in another.
pub(crate) fn move_objects_first(candidates: &mut [Candidate], inputs: &Inputs) {
    for Candidate { step, diagnostics, .. } in candidates {
        let is_update = matches!(step.action, Action::Update | Action::Adopt | Action::Hook);
        if is_update && is_crd(&step.id) && !inputs.request.is_repair() {
            move_objects(step, inputs, diagnostics);
        }
    }
}

/// The CRD's own update comes last, so a run that is killed before it plans all of this again.
fn move_objects(step: &mut Step, inputs: &Inputs, warnings: &mut Vec<Diagnostic>) -> Option<()> {
    let live = step.live.as_ref().filter(|live| versions::webhook(live).is_some())?;
    let body = step.body()?;
    versions::webhook(body).filter(|webhook| versions::runs_in_app(webhook, inputs))?;
    let is_given_up = |version: &&str| versions::is_served(live, version) && !versions::is_served(body, version);
    let given_up = versions::stored(live).find(is_given_up)?;
    let (kind, target) = (defined_by(live)?, shared_version(body, live)?);
    // The objects are unreadable already, and this run may bring the pods that can read them.
    if is_stranded(live, given_up, body, inputs) {
        let text = format!("each {} that is stored as {given_up} stays so, since the webhook is down", kind.kind);
        let hint = format!("if the new pods cannot convert it, apply manifests that have {given_up}, and then these");
        warnings.push(Diagnostic::warning(text).at(step.position()).hint(hint));
        return None;
    }
    let note = format!("first writes each {} once, unchanged, to store it as {target} and not {given_up}", kind.kind);

    let mut switched = live.clone();
    versions::set_storage(&mut switched, target);
    let mut writes = vec![Write::Patch(json_patch::between(live, &switched))];
    writes.push(Write::StoreAgain { kind, from: given_up.into(), to: target.into() });
    for write in &step.writes {
        writes.push(match write {
            Write::Patch(patch) => {
                let mut patched = live.clone();
                json_patch::apply(&mut patched, patch).ok()?;
                Write::Patch(json_patch::between(&switched, &patched))
            }
            // The server takes the patch above for another manager's.
            Write::Apply { body, .. } => Write::Apply { body: body.clone(), force: true },
            other => other.clone(),
        });
    }
    step.writes = writes;
    step.notes.push(note);
    Some(())
}

/// A version that both CRDs serve. The storage version of `coming` is preferred.
fn shared_version<'a>(coming: &'a Object, live: &Object) -> Option<&'a str> {
    let mut candidates = versions::storage(coming).into_iter().chain(versions::names(coming));
    candidates.find(|version| versions::is_served(coming, version) && versions::is_served(live, version))
}

/// The stored versions that are newer than all of `manifest`, so that its webhook cannot know them.
pub(super) fn newer_than<'a>(manifest: &Object, live: &'a Object) -> impl Iterator<Item = &'a str> + use<'a> {
    let newest = versions::names(manifest).map(maturity).max();
    versions::stored(live).filter(move |version| Some(maturity(version)) > newest)
}

/// Whether an object is stored in `version` and cannot be moved out of it, since the webhook fails to convert it.
pub(super) fn is_stranded(live: &Object, version: &str, manifest: &Object, inputs: &Inputs) -> bool {
    let (Some(kind), Some(target)) = (defined_by(live), shared_version(manifest, live)) else { return false };
    let is_from_version = |rejection: &Rejection| rejection.is_failed_conversion_from(&kind.group, version);
    // A list may come from the server's cache, which the webhook has filled while it was up. A single read does not.
    let is_unreadable = |object: &&Object| {
        let query = Query { version: Some(target.into()), ..Query::one(&object.id()) };
        inputs.snapshot.lookups.find(query).is_err_and(is_from_version)
    };
    match usage::list(live, target, inputs) {
        // Counting asks for all the objects at once.
        Ok(objects) => versions::is_served(live, version) && objects.iter().filter(is_unreadable).count() > 0,
        Err(rejection) => is_from_version(rejection),
    }
}
