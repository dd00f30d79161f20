//! Plans the mirrors that an app claims, and those whose claim it gives up.

use windlass_manifest::{Diagnostic, Node, Object, ObjectId};
use windlass_merge::Schema;

use super::{CLAIM, Mirror, claim_of, claims, is_mirror, is_same_original, refreshed, unclaimed};
use crate::candidate::{Candidate, Merge, Trial};
use crate::context::Context;
use crate::directives::protection;
use crate::ordinary::{check_claim, is_unreadable};
use crate::plan::Subject;
use crate::{Action, Goal, Phase, Step, Write};

pub(crate) fn plan(mirror: &Mirror, context: &Context) -> Candidate {
    let app = &context.request.app;
    let id = mirror.copy_id(app);
    let live = context.live(&id);
    let mut copy = match &mirror.original {
        Ok(original) => mirror.copy(original, &app.namespace),
        Err(_) => live.map(|live| crate::compare::comparable(live, false)).unwrap_or_default(),
    };
    if let Some(annotations) = copy.at_mut(&["metadata", "annotations"]).and_then(Node::as_map_mut) {
        annotations.retain(|key, _| !key.starts_with(CLAIM));
    }
    copy.set_at(&["metadata", "annotations", &format!("{CLAIM}{}", app.name)], mirror.claim(app, live));
    copy.position = mirror.position;
    let from = format!("{} in the context {}", mirror.source(), mirror.cluster.context);
    let subject = Subject::plain(copy.clone(), Schema::builtin("v1", &id.kind), id.kind.to_lowercase() + "s");
    let mut candidate = Candidate::from(Step {
        version: "v1".into(),
        wave: 0,
        live: live.cloned(),
        subject: Some(subject),
        is_mirror: true,
        notes: vec![format!("a mirror of {from}")],
        ..Step::new(id.clone(), &copy, Phase::Mirror, Action::Unchanged)
    });
    if is_unreadable(&mut candidate, context) {
        return candidate;
    }
    if context.desired.manifests().any(|manifest| manifest.id() == id) {
        candidate.refuse("is both a mirror and one of the app's manifests", "remove one of the two");
        return candidate;
    }
    match (&mirror.original, live) {
        (Err(why), None) => {
            let text = format!("cannot be mirrored, since {from} {why}");
            candidate.refuse(&text, "see that the original exists and may be read");
        }
        (Err(_), Some(live)) if !is_mirror(live) => {}
        (Ok(original), Some(live)) if original.metadata("uid") == live.metadata("uid") => {}
        (Ok(original), _) if original.str_at(&["type"]) == Some("kubernetes.io/service-account-token") => {
            let text = "cannot be mirrored, since Kubernetes deletes a token whose service account is elsewhere";
            candidate.refuse(text, "put the token into an ordinary Secret, and mirror that");
        }
        (Ok(_), None) => {
            (candidate.step.action, candidate.step.writes) = (Action::Create, vec![Write::Post(copy.clone())]);
            candidate.ask_to_create(context);
            candidate.step.writes = vec![Write::Claim(copy)];
        }
        (_, Some(live)) => refresh(&mut candidate, mirror, copy, live, context),
    }
    candidate
}

fn refresh(candidate: &mut Candidate, mirror: &Mirror, copy: Object, live: &Object, context: &Context) {
    let app = &context.request.app.name;
    // Of apps that move to another original together, one has to go first.
    let is_rival = |(_, theirs): &(&str, &str)| {
        [&copy, live].iter().filter_map(|it| claim_of(app, it)).all(|ours| !is_same_original(ours, theirs))
    };
    let mut others = claims(live).filter(|(other, _)| other != app);
    if let Some((other, source)) = others.find(is_rival) {
        let text = format!("is the app {other}'s mirror of another original, {source}");
        return candidate.refuse(&text, "mirror the same original, or put the apps into different namespaces");
    }
    let is_headless = |service: &Object| service.str_at(&["spec", "clusterIP"]) == Some("None");
    if mirror.original.is_ok()
        && is_headless(live)
        && !is_headless(&copy)
        && copy.at(&["spec", "externalName"]).is_none()
    {
        return candidate.refuse("is headless, and its original no longer is", "delete it, and it is made anew");
    }
    let next = refreshed(live, &copy);
    if next == *live {
        return;
    }
    let adopting = !is_mirror(live);
    if adopting {
        check_claim(candidate, live, context);
        let loses_data = ["data", "binaryData"].iter().any(|it| next.get(it) != live.get(it));
        if loses_data && !context.options().take_over && candidate.diagnostics.is_empty() {
            let hint = "pass --take-over to overwrite it; no revision keeps what it holds now";
            candidate.refuse("is no mirror, and holds other data than the original", hint);
        }
    }
    candidate.step.action = if adopting { Action::Adopt } else { Action::Update };
    candidate.step.writes = vec![Write::Claim(copy)];
    if let Some(subject) = &mut candidate.step.subject {
        // A replacement must not lose the others' claims.
        for (other, source) in claims(&next) {
            subject.to_create.set_at(&["metadata", "annotations", &format!("{CLAIM}{other}")], source);
        }
    }
    let mut unguarded = next.clone();
    unguarded.remove_at(&["metadata", "resourceVersion"]);
    candidate.ask(Trial::Change, Write::Put(unguarded));
    candidate.merge = Some(Merge { predicted: next, recorded: None, adopting });
}

/// For those that are left as they are.
pub(crate) fn warnings(context: &Context) -> Vec<Diagnostic> {
    let stale = |mirror: &Mirror| {
        let (id, why) = (mirror.copy_id(&context.request.app), mirror.original.as_ref().err()?);
        let text =
            format!("{id} is left as it is, since {} in the context {} {why}", mirror.source(), mirror.cluster.context);
        context.live(&id).map(|_| Diagnostic::warning(text).at(mirror.position))
    };
    context.desired.mirrors().iter().filter_map(stale).collect()
}

/// For a mirror that the run does not name. Only the project says which there are; the end of a canary, which may come
/// with `promote`, has its word in the record.
pub(crate) fn is_known_to_be_dropped(id: &ObjectId, context: &Context) -> bool {
    let recorded =
        context.snapshot.record.management.as_ref().filter(|_| context.desired.additions.canary_step.is_some());
    context.desired.project_context.is_some()
        || recorded.is_some_and(|it| !it.originals.iter().any(|it| id.kind == it.kind && id.name == it.name))
}

/// Gives up the app's claim. None if it has none.
pub(crate) fn release(live: &Object, context: &Context) -> Option<Candidate> {
    let app = &context.request.app.name;
    claim_of(app, live)?;
    let others: Vec<_> = claims(live).map(|(other, _)| other).filter(|other| other != app).collect();
    let verb = if context.request.goal == Goal::Apply { "Prune" } else { "Delete" };
    let may_delete = context.request.goal != Goal::Forget && protection(live, verb).is_none();
    let (action, note) = match (others.is_empty(), may_delete) {
        (true, true) => (Action::Delete, "a mirror, which goes with its last claim".into()),
        (true, false) => (Action::Release, "a mirror, which no longer follows its original".into()),
        (false, _) => (Action::Release, format!("a mirror that is also claimed by {}", others.join(", "))),
    };
    let step = Step {
        live: Some(live.clone()),
        writes: vec![Write::Unclaim { app: app.clone(), may_delete }],
        is_mirror: true,
        notes: vec![note],
        wave: 0,
        ..Step::new(live.id(), live, Phase::Prune, action)
    };
    let mut next = unclaimed(live, app);
    next.remove_at(&["metadata", "resourceVersion"]);
    let delete = Write::Delete { uid: live.metadata("uid").map(String::from) };
    let mut candidate = Candidate::from(step);
    candidate.ask(Trial::Acceptance, if action == Action::Delete { delete } else { Write::Put(next) });
    Some(candidate)
}
