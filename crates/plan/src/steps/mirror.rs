//! Plans the mirrors that an app claims, and those whose claim it gives up.

use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_merge::Schema;

use crate::dry_run::candidate::{Candidate, Merge, Purpose};
use crate::dry_run::compare::comparable;
use crate::input::directives::{Phase, Removal, protection};
use crate::input::inputs::Inputs;
use crate::input::kinds::is_headless;
use crate::input::mirror::{Mirror, refreshed};
use crate::input::request::Goal;
use crate::output::step::{Action, Payload, Step, Write};
use crate::record::claims::{
    Claim, claim_of, claims, is_mirror, is_same_original, remove_claims, set_claim, unclaimed,
};
use crate::record::marks::App;
use crate::steps::ownership::check_owner;

pub(crate) fn plan(mirror: &Mirror, inputs: &Inputs) -> Candidate {
    let id = mirror.copy_id(&inputs.request.app);
    let live = inputs.live(&id);
    let copy = claimed_copy(mirror, &inputs.request.app, live);
    let payload = Payload::plain(copy.clone(), Schema::builtin("v1", &id.kind), id.kind.to_lowercase() + "s");
    let mut candidate = Candidate::from(Step {
        version: "v1".into(),
        wave: 0,
        live: live.cloned(),
        payload: Some(payload),
        is_mirror: true,
        notes: vec![format!("a mirror of {}", mirror.source())],
        ..Step::new(id.clone(), &copy, Phase::Mirror, Action::Unchanged)
    });
    if let Some(rejection) = inputs.snapshot.unreadable.get(&id) {
        return candidate.into_unreadable(rejection, inputs);
    }
    if inputs.desired.manifests().any(|manifest| manifest.id() == id) {
        candidate.refuse("is both a mirror and one of the app's manifests", "remove one of the two");
        return candidate;
    }
    match (&mirror.original, live) {
        (Err(why), None) => {
            let text = format!("cannot be mirrored, since {} {why}", mirror.source());
            candidate.refuse(&text, "see that the original exists and may be read");
        }
        // An object that is no mirror yet is not adopted while there is nothing to compare it with.
        (Err(_), Some(live)) if !is_mirror(live) => {}
        // The app lives where the original is, and needs no copy.
        (Ok(original), Some(live)) if original.metadata("uid") == live.metadata("uid") => {}
        (Ok(original), _) if original.str_at(&["type"]) == Some("kubernetes.io/service-account-token") => {
            let text = "cannot be mirrored, since Kubernetes deletes a token whose service account is elsewhere";
            candidate.refuse(text, "put the token into an ordinary Secret, and mirror that");
        }
        (Ok(_), None) => {
            candidate.step.action = Action::Create;
            // The dry run is of a plain create. The real write also copes with another app that is there first.
            candidate.step.writes = vec![Write::Post(copy.clone())];
            candidate.try_create(inputs);
            candidate.step.writes = vec![Write::Claim(copy)];
        }
        (_, Some(live)) => refresh(&mut candidate, mirror, copy, live, inputs),
    }
    candidate
}

/// The copy that the app wants, with its claim and no other. It is the live one if the original cannot be read.
fn claimed_copy(mirror: &Mirror, app: &App, live: Option<&Object>) -> Object {
    let mut copy = match &mirror.original {
        Ok(original) => mirror.copy(original, &app.namespace),
        Err(_) => live.map(comparable).unwrap_or_default(),
    };
    remove_claims(&mut copy);
    set_claim(&mut copy, &app.name, &mirror.claim(app, live));
    copy.position = mirror.position;
    copy
}

/// Plans to give the `live` object the content and the claim of `copy`.
fn refresh(candidate: &mut Candidate, mirror: &Mirror, copy: Object, live: &Object, inputs: &Inputs) {
    if let Some(rival) = rival_claim(&inputs.request.app.name, &copy, live) {
        let text = format!("is the app {}'s mirror of another original, {}", rival.app, rival.original);
        return candidate.refuse(&text, "mirror the same original, or put the apps into different namespaces");
    }
    let needs_cluster_ip = !is_headless(&copy) && copy.at(&["spec", "externalName"]).is_none();
    if mirror.original.is_ok() && is_headless(live) && needs_cluster_ip {
        return candidate.refuse("is headless, and its original no longer is", "delete it, and it is made anew");
    }
    let next = refreshed(live, &copy);
    if next == *live {
        return;
    }
    let adopting = !is_mirror(live);
    if adopting {
        check_owner(candidate, live, inputs);
        let loses_data = ["data", "binaryData"].iter().any(|field| next.get(field) != live.get(field));
        if loses_data && !inputs.options().take_over && candidate.diagnostics.is_empty() {
            let hint = "pass --take-over to overwrite it; no revision keeps what it holds now";
            candidate.refuse("is no mirror, and holds other data than the original", hint);
        }
    }
    candidate.step.action = if adopting { Action::Adopt } else { Action::Update };
    candidate.step.writes = vec![Write::Claim(copy)];
    if let Some(payload) = &mut candidate.step.payload {
        // A replacement must not lose the others' claims.
        for claim in claims(&next) {
            set_claim(&mut payload.to_create, claim.app, claim.original);
        }
    }
    candidate.try_write(Purpose::Change, unguarded_put(next.clone()));
    candidate.merge = Some(Merge { predicted: next, recorded: None, adopting });
}

/// Another app's claim on `live` that names another original than `app` wants.
///
/// The original that `app` has named so far is no rival: of apps that move to another together, one has to go first.
fn rival_claim<'a>(app: &str, copy: &Object, live: &'a Object) -> Option<Claim<'a>> {
    let ours: Vec<_> = [copy, live].into_iter().filter_map(|object| claim_of(app, object)).collect();
    claims(live).find(|claim| claim.app != app && !ours.iter().any(|ours| is_same_original(ours, claim.original)))
}

/// A PUT for a dry run, which another app's write in the meantime must not fail.
fn unguarded_put(mut object: Object) -> Write {
    object.remove_at(&["metadata", "resourceVersion"]);
    Write::Put(object)
}

/// A warning for each copy that is left as it is because its original cannot be read.
pub(crate) fn warnings(inputs: &Inputs) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for mirror in inputs.desired.mirrors() {
        let id = mirror.copy_id(&inputs.request.app);
        if let Err(why) = &mirror.original
            && inputs.live(&id).is_some()
        {
            let text = format!("{id} is left as it is, since {} {why}", mirror.source());
            warnings.push(Diagnostic::warning(text).at(mirror.position));
        }
    }
    warnings
}

/// Whether a mirror that the run does not name is known to have left the project.
///
/// Only the project says which mirrors there are. The end of a canary, which may come with `promote`, takes the
/// project's word from the record.
pub(super) fn is_known_to_be_dropped(id: &ObjectId, inputs: &Inputs) -> bool {
    if inputs.desired.project_context.is_some() {
        return true;
    }
    let Some(management) = &inputs.snapshot.record.management else { return false };
    let is_named = management.originals.iter().any(|original| id.kind == original.kind && id.name == original.name);
    inputs.desired.additions.canary_step.is_some() && !is_named
}

/// Plans to give up the app's claim on `live`. None if it has none.
pub(super) fn give_up_claim(live: &Object, inputs: &Inputs) -> Option<Candidate> {
    let app = &inputs.request.app.name;
    claim_of(app, live)?;
    let may_delete = match inputs.request.goal {
        Goal::Apply => protection(live, Removal::Prune).is_none(),
        Goal::Delete => protection(live, Removal::Delete).is_none(),
        Goal::Forget => false,
    };
    let others: Vec<_> = claims(live).map(|claim| claim.app).filter(|other| other != app).collect();
    let note = if !others.is_empty() {
        format!("a mirror that is also claimed by {}", others.join(", "))
    } else if may_delete {
        "a mirror, which goes with its last claim".into()
    } else {
        "a mirror, which no longer follows its original".into()
    };
    let is_deleted = may_delete && others.is_empty();
    let mut candidate = Candidate::from(Step {
        live: Some(live.clone()),
        writes: vec![Write::Unclaim { app: app.clone(), may_delete }],
        is_mirror: true,
        notes: vec![note],
        wave: 0,
        ..Step::new(live.id(), live, Phase::Prune, if is_deleted { Action::Delete } else { Action::Release })
    });
    let to_try = if is_deleted { Write::delete(live) } else { unguarded_put(unclaimed(live, app)) };
    candidate.try_write(Purpose::Acceptance, to_try);
    Some(candidate)
}
