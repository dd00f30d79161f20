//! Plans an object that is not a hook: create it, leave it, or bring the live one in line.

use windlass_health as health;
use windlass_manifest::{Diagnostic, FieldPath, Object};
use windlass_merge::{Inputs, Repair, RepairKind, json_patch};

use crate::candidate::{Candidate, Merge, Trial};
use crate::checksum::{Configuration, Stamp};
use crate::compare::fingerprint;
use crate::context::{Context, REPLICAS};
use crate::desired::Item;
use crate::directives::{flux_says, freeze};
use crate::document::RANDOM;
use crate::handover::{self, controller_of};
use crate::kinds::{is_crd, is_namespace};
use crate::manifest::{self, RandomFields};
use crate::plan::Subject;
use crate::{Action, App, FIELD_MANAGER, Phase, Step, Wait, Write, mirror, sharing};

pub(crate) fn plan(
    item: &Item,
    configuration: &Configuration,
    context: &Context,
    warnings: &mut Vec<Diagnostic>,
) -> Candidate {
    let live = context.live(&item.id);
    let (body, random) = manifest::with_live_random_fields(item, live);
    let stamp = configuration.stamp(item, context);
    let subject = manifest::subject(item, body, &stamp, context, warnings);
    let mut candidate = Candidate::from(Step {
        wait: if can_be_unhealthy(item) { Wait::Health } else { Wait::Nothing },
        live: live.cloned(),
        subject: Some(subject.clone()),
        repairs: item.prepared.repairs.clone(),
        ..Step::new(item.id.clone(), &item.manifest, Phase::Sync, Action::Create)
    });
    note_random_fields(&mut candidate, &random);
    if is_unreadable(&mut candidate, context) {
        return candidate;
    }
    match live {
        _ if let Some(warning) = sharing::leaves_to_another(item, context) => {
            warnings.extend(warning);
            (candidate.step.action, candidate.step.subject) = (Action::Unchanged, None);
        }
        None if is_finished_job(item, &subject, context, warnings) => {
            (candidate.step.action, candidate.step.wait) = (Action::Unchanged, Wait::Nothing);
        }
        None => {
            candidate.step.writes = vec![creation(item, &subject, context)];
            candidate.ask_to_create(context);
        }
        Some(live) if live.is_terminating() && (is_namespace(&item.id) || is_crd(&item.id)) => {
            candidate.refuse("is being deleted, with all that it holds", "wait until it is gone, then apply again");
        }
        Some(live) if live.is_terminating() => {
            candidate.step.notes.push("once the one that is being deleted is gone".into());
            candidate.step.writes = vec![Write::AwaitGone, creation(item, &subject, context)];
            candidate.ask_to_create(context);
        }
        Some(live) if let Some(annotation) = freeze(&item.manifest, Some(live)) => {
            leave_as_it_is(&mut candidate, &annotation, &subject, live, context);
        }
        Some(live) => {
            match &stamp {
                Stamp::Renew { changed, .. } => {
                    candidate.step.notes.extend(changed.iter().map(|id| format!("{id} has changed")));
                    candidate.step.needs.clone_from(changed);
                }
                Stamp::Unknown => candidate.step.unverified = Some(UNKNOWN_CHECKSUM.into()),
                Stamp::Keep => {}
            }
            update(&mut candidate, item, &subject, live, context);
        }
    }
    candidate
}

pub(crate) const UNKNOWN_CHECKSUM: &str = "its pods restart if a Secret changes that the credentials may not read";

fn can_be_unhealthy(item: &Item) -> bool {
    let is_custom = item.id.group.contains('.') && !item.id.group.ends_with(".k8s.io");
    health::has_rule(&item.manifest) || is_custom || (item.kind.has_status && !is_namespace(&item.id))
}

fn note_random_fields(candidate: &mut Candidate, random: &RandomFields) {
    let step = &mut candidate.step;
    let kept = random.kept.iter().map(|path| format!("{path} {RANDOM}: it is set once, then kept"));
    step.notes.extend(kept);
    for path in &random.renewed {
        let text = format!("{}: the settings in {path} have changed, so its random part is renewed too", step.id);
        let hint = "to keep it, pass the present value to the chart";
        candidate.diagnostics.push(Diagnostic::warning(text).at(step.position()).hint(hint));
    }
}

/// Where it is not known whether an object exists, a preview says so and an apply refuses.
pub(crate) fn is_unreadable(candidate: &mut Candidate, context: &Context) -> bool {
    let Some(rejection) = context.snapshot.unreadable.get(&candidate.step.id) else { return false };
    (candidate.step.action, candidate.step.wait) = (Action::Unknown, Wait::Nothing);
    candidate.step.repairs.clear();
    match rejection.missing_right() {
        Some(_) if context.request.preview => {
            candidate.step.unverified = Some("the credentials may not read it".into())
        }
        Some(_) => candidate.diagnostics.extend(rejection.diagnose(&candidate.step, &Default::default())),
        None => {
            let step = &candidate.step;
            let why = rejection.summary(&step.id, &Default::default());
            let error = Diagnostic::error(format!("{:#} cannot be read: {why}", step.id)).at(step.position());
            candidate.diagnostics.push(error.of_kind(rejection.error_kind()).hint("try again once its API answers"));
        }
    }
    true
}

fn is_finished_job(item: &Item, subject: &Subject, context: &Context, warnings: &mut Vec<Diagnostic>) -> bool {
    let has_ttl = subject.body.at(&["spec", "ttlSecondsAfterFinished"]).is_some();
    let run = context.entry(&item.id).and_then(|entry| entry.job.as_ref());
    let Some(run) = run.filter(|run| has_ttl && run.manifest == subject.digest) else { return false };
    if !run.complete {
        let text = format!("{} is gone, and no run saw how it ended; it is created again", item.id);
        warnings.push(Diagnostic::warning(text).at(item.manifest.position));
    }
    run.complete
}

fn creation(item: &Item, subject: &Subject, context: &Context) -> Write {
    let body = subject.to_create.clone();
    if manifest::is_client_side(item, context) { Write::Post(body) } else { Write::Create(body) }
}

/// Refuses an object that somebody else deploys, unless the user takes it over.
pub(crate) fn check_claim(candidate: &mut Candidate, live: &Object, context: &Context) {
    let app = &context.request.app;
    let other_app =
        App::marked_on(live).filter(|other| other != app && !context.snapshot.abandoned.contains(&candidate.step.id));
    let claimant = mirror::claims(live).map(|(other, _)| other).find(|other| *other != app.name);
    let (owner, detach) = match (other_app, claimant, controller_of(live)) {
        _ if app.has_marked(live) => return,
        (Some(other), ..) => (
            format!("the app {} in {}", other.name, other.namespace),
            vec!["remove it from that app's manifests".into()],
        ),
        (_, Some(other), _) => (format!("the app {other}, as a mirror"), vec!["remove that app's mirror".into()]),
        (.., Some(controller)) => (controller.name, controller.detach),
        (None, None, None) => return,
    };
    if context.options().take_over {
        return candidate.step.notes.push(format!("taken over from {owner}"));
    }
    let steps = detach.iter().zip(1..).map(|(step, number)| format!("{number}. {step}"));
    let notes = if detach.len() > 1 { steps.collect() } else { Vec::new() };
    let hint = match &detach[..] {
        [step] => format!("pass --take-over to move it to this app, and {step}"),
        _ => "take those steps in their order, which leaves everything running; then pass --take-over".into(),
    };
    let error = Diagnostic::error(format!("{:#} belongs to {owner}", candidate.step.id)).hint(hint);
    candidate.diagnostics.push(Diagnostic { notes, ..error.at(candidate.step.position()) });
}

/// At most the marks change hands.
fn leave_as_it_is(candidate: &mut Candidate, annotation: &str, subject: &Subject, live: &Object, context: &Context) {
    candidate.step.repairs.clear();
    if context.owns(&candidate.step.id, live) {
        candidate.step.action = Action::Unchanged;
        return;
    }
    check_claim(candidate, live, context);
    let mut marked = live.clone();
    handover::old_marks(live, &subject.body).iter().for_each(|path| drop(path.remove_from(&mut marked)));
    context.request.app.mark(&mut marked, &subject.digest);
    let patch = Write::Patch(json_patch::between(live, &marked));
    candidate.step.action = Action::Adopt;
    candidate.step.notes.push(format!("otherwise left as it is ({annotation})"));
    candidate.step.writes = vec![patch.clone()];
    candidate.ask(Trial::Change, patch);
    candidate.merge = Some(Merge { predicted: marked, recorded: None, adopting: true });
}

/// Under Flux's `ssa: Merge`, what another tool has applied to the object stays that tool's.
fn shares_fields(item: &Item, live: &Object) -> bool {
    let mut managers = windlass_merge::managers(live);
    flux_says(&item.manifest, "ssa", "Merge").is_some()
        && managers.any(|name| name != "kustomize-controller" && windlass_merge::is_folded_manager(name))
}

fn update(candidate: &mut Candidate, item: &Item, subject: &Subject, live: &Object, context: &Context) {
    let adopting = !context.owns(&item.id, live);
    let recorded_print = context.entry(&item.id).and_then(|entry| entry.fingerprint.as_ref());
    if !adopting
        && recorded_print.is_some()
        && fingerprint(subject, live, &context.snapshot.key).as_ref() == recorded_print
    {
        candidate.step.action = Action::Unchanged;
        candidate.step.repairs.clear();
        return;
    }
    check_claim(candidate, live, context);
    candidate.step.action = if adopting { Action::Adopt } else { Action::Update };
    let client_side = manifest::is_client_side(item, context);
    let mut recorded = if adopting { Vec::new() } else { context.recorded(item) };
    let folds = adopting && !shares_fields(item, live);
    let old_marks = if adopting { handover::old_marks(live, &subject.body) } else { Vec::new() };
    if let Some(controller) = controller_of(live).filter(|_| !adopting && controller_of(&subject.body).is_none()) {
        let warning = Diagnostic::warning(format!("{} has applied {:#} again", controller.name, item.id));
        let warning = Diagnostic { notes: controller.detach, ..warning.at(item.manifest.position) };
        candidate.diagnostics.push(warning.hint("take those steps, or the two will undo each other's changes"));
    }
    candidate.diagnostics.extend(handover::helm_retirement(live).filter(|_| adopting));
    let reconciled = windlass_merge::reconcile(&Inputs {
        schema: &subject.schema,
        recorded: &recorded,
        desired: &subject.body,
        nulls: &[subject.nulls.clone(), old_marks].concat(),
        live,
        left_alone: &subject.left_alone,
        adopting: folds,
        client_side,
    });
    let patch = || Write::Patch(json_patch::between(live, &reconciled.merged));
    let apply = |force| {
        let mut body = subject.body.clone();
        body.set_at(&["metadata", "uid"], live.metadata("uid").unwrap_or_default());
        Write::Apply { body, force }
    };
    // A version that arrives with this plan's CRD could not be read, and a patch means nothing across versions.
    let can_patch = live.api_version() == subject.body.api_version();
    candidate.step.writes = if client_side && can_patch {
        vec![patch()]
    } else if can_patch && !reconciled.repairs.is_empty() {
        vec![patch(), Write::SettleOwnership { left_alone: subject.left_alone.clone(), adopting: folds }, apply(true)]
    } else {
        // Conflicts are found in the plan. Leaving force off also catches those that arise before the write.
        vec![apply(!context.options().fail_on_conflict || has_own_update_entry(live))]
    };
    match candidate.step.writes.first() {
        Some(patch @ Write::Patch(_)) => candidate.ask(Trial::Change, patch.clone()),
        _ => candidate.ask(Trial::Change, apply(true)),
    }
    let is_autoscaled = context.is_autoscaled(&item.id);
    if is_autoscaled && item.prepared.object.at(&REPLICAS).is_some() {
        candidate.step.notes.push(format!("{} is left to the autoscaler", FieldPath::of(&REPLICAS)));
    }
    // Letting go of an ignored field changes no value, and the user has asked not to hear of it.
    let is_shown =
        |repair: &Repair| repair.kind != RepairKind::LeftAlone || is_autoscaled || subject.left_alone.is_empty();
    candidate.step.repairs.extend(reconciled.repairs.into_iter().filter(is_shown));
    candidate.merge = Some(Merge { predicted: reconciled.merged, recorded: recorded.pop(), adopting });
}

/// The server takes our earlier patches for another manager's.
fn has_own_update_entry(live: &Object) -> bool {
    (live.items_at(&["metadata", "managedFields"]).iter()).any(|entry| {
        entry.str_at(&["manager"]) == Some(FIELD_MANAGER) && entry.str_at(&["operation"]) == Some("Update")
    })
}
