//! Decides whether a run begins a revision, resumes one or only repairs drift, and whether hooks are due.

use std::collections::BTreeSet;

use windlass_health::{self as health, Status};
use windlass_manifest::{Object, ObjectId};

use crate::input::directives::Phase;
use crate::input::inputs::Inputs;
use crate::input::kinds::{is_crd, is_namespace, keeps_pods_running};
use crate::input::request::{Goal, Request};
use crate::input::snapshot::Snapshot;
use crate::input::verdicts::RuleSet;
use crate::record::digest::AppKey;
use crate::record::handover::{controller_of, is_from_helm_release};
use crate::record::helm_release;
use crate::record::inventory::Entry;
use crate::record::marks::HOOK_RUN;
use crate::record::release::masked_images;
use crate::record::stored::{HookRun, Record, Revision, RevisionOutcome};
use crate::steps::canary;

/// The record as this run will store it before its first write, but for the inventory.
pub(crate) fn open_record(inputs: &Inputs) -> Record {
    let mut record = inputs.snapshot.record.clone();
    if inputs.request.is_repair() {
        return record;
    }
    if inputs.request.goal == Goal::Apply {
        open_for_apply(&mut record, inputs);
    } else {
        // If the deletion is cut short and the app applied again, what the hooks had set up may be gone.
        record.hooks_completed = None;
        // A deletion that is cut short must still know which pods to give back.
        if canary::borrowing_tracks(inputs).next().is_none() {
            record.canary = None;
        }
        start_or_resume_hooks(&mut record, None, inputs);
    }
    if let Some(canary_step) = &inputs.desired.additions.canary_step {
        record.canary = Some(canary_step.run.clone());
    }
    record
}

fn open_for_apply(record: &mut Record, inputs: &Inputs) {
    let manifests = &inputs.snapshot.manifests;
    if have_hooks_begun(inputs) {
        // They may have overwritten what the earlier ones had set up.
        record.hooks_completed = None;
    }
    if has_install_written_objects(inputs) {
        record.note_objects_written();
    }
    if !record.is_newest(manifests) {
        begin_revision(record, inputs);
    } else if inputs.desired.has_other_masks {
        record.begin_edition();
    }
    let charts = &inputs.desired.charts;
    if !charts.is_empty() && inputs.snapshot.key != AppKey::Unreadable {
        record.set_charts(&charts.summary);
    }
    record.set_health_rules(inputs.desired.health_rules.clone());
    if follows_a_commit(inputs) {
        // The repository no longer has the manifests that were rolled back. If they return, somebody has asked for that.
        record.forget_failed_manifests();
    }

    let revision = record.newest().map(|newest| newest.number);
    let hooks_are_done = if inputs.request.is_rollback() {
        record.pending.is_none()
    } else {
        let owes_hooks = record.owes_install_hooks || record.unfinished_install.is_some();
        !owes_hooks && record.hooks_completed.as_ref().is_some_and(|done| done.matches(manifests))
    };
    // Hooks that an earlier run has begun stay in the record, for the next full apply to resume.
    let is_resumed = record.hook_run.as_ref().is_some_and(|run| run.revision == revision);
    if !hooks_are_done && (is_resumed || !inputs.request.skips_hooks()) {
        start_or_resume_hooks(record, revision, inputs);
    } else {
        record.hook_run = None;
    }

    if let Some(project) = &inputs.desired.project_context {
        record.management = Some(project.management.merged_with(record.management.as_ref(), inputs.options()));
    }
    helm_release::list_adoptions(record, inputs);
    record.installed |= was_installed_by_another_tool(inputs);
}

/// Whether the cluster shows that a first install has written objects, whatever the record says of it.
///
/// A Namespace or a CRD shows nothing, since it may have gone ahead of a hook.
fn has_install_written_objects(inputs: &Inputs) -> bool {
    let record = &inputs.snapshot.record;
    let is_written = |(id, entry): (&ObjectId, &Entry)| {
        let is_ordinary = !entry.hook && !entry.mirror && !is_namespace(id) && !is_crd(id);
        is_ordinary && inputs.live(id).is_some_and(|live| inputs.request.app.is_evidenced_by(live))
    };
    let has_hook_failed = record.failed_hooks.iter().any(|hook| hook.phase == Phase::PreSync);
    !record.is_installed() && !has_hook_failed && record.inventory.iter().any(is_written)
}

/// Whether the manifests are those that an agent has rendered from its repository.
fn follows_a_commit(inputs: &Inputs) -> bool {
    inputs.is_of_agent() && !inputs.request.is_unreviewed && !inputs.request.is_rollback()
}

/// Whether an unfinished pass through the hooks has come as far as starting one. SyncFail hooks do not count.
fn have_hooks_begun(inputs: &Inputs) -> bool {
    let record = &inputs.snapshot.record;
    let Some(run) = &record.hook_run else { return false };
    let marks = [Phase::PreSync, Phase::Sync, Phase::PostSync].map(|phase| run.mark(phase));
    let mut live_marks = record.inventory.keys().filter_map(|id| inputs.live(id)?.annotation(HOOK_RUN));
    !run.succeeded.is_empty()
        || record.failed_hooks.iter().any(|hook| hook.phase != Phase::SyncFail)
        || live_marks.any(|live_mark| marks.iter().any(|mark| mark == live_mark))
}

fn begin_revision(record: &mut Record, inputs: &Inputs) {
    let number = record.next_number();
    record.begin(Revision {
        number,
        manifests: inputs.snapshot.manifests.clone(),
        started: inputs.snapshot.now,
        charts: (!inputs.desired.charts.is_empty()).then(|| inputs.desired.charts.summary.clone()),
        has_workloads: inputs.desired.has_workloads(),
        images: Some(masked_images(inputs.desired.manifests(), &inputs.desired.secret_values)),
        ..Revision::default()
    });
    record.trim_history(inputs.options().history_max);
}

fn start_or_resume_hooks(record: &mut Record, revision: Option<u64>, inputs: &Inputs) {
    if record.hook_run.as_ref().is_none_or(|run| run.revision != revision) {
        record.hook_run = Some(HookRun { revision, started: inputs.snapshot.now, succeeded: BTreeSet::new() });
    }
}

fn was_installed_by_another_tool(inputs: &Inputs) -> bool {
    let mut existing = inputs.desired.ordinary_items().filter_map(|item| inputs.live(&item.id));
    existing.any(|live| is_from_helm_release(live) || controller_of(live).is_some())
}

/// If this run replaces a revision that nobody has waited for, and that looks healthy by now, returns its workloads.
/// Their pods have the last word.
pub(crate) fn workloads_to_confirm(inputs: &Inputs) -> Option<Vec<Object>> {
    if !replaces_unconfirmed_revision(inputs.request, inputs.snapshot) || !has_last_revision_come_up(inputs) {
        return None;
    }
    let lasting = inputs.snapshot.record.inventory.iter().filter(|(_, entry)| !entry.hook);
    let live = lasting.filter_map(|(id, _)| inputs.live(id));
    Some(live.filter(|live| keeps_pods_running(live) && !health::is_exempt(live, &|_| true)).cloned().collect())
}

/// Whether the run begins a revision right after one that nobody has waited for.
pub(crate) fn replaces_unconfirmed_revision(request: &Request, snapshot: &Snapshot) -> bool {
    let record = &snapshot.record;
    let is_unconfirmed = record.last.as_ref().is_some_and(|last| last.outcome == RevisionOutcome::Applied);
    let begins_revision = request.goal == Goal::Apply && !request.is_repair() && !record.is_newest(&snapshot.manifests);
    is_unconfirmed && record.pending.is_none() && begins_revision
}

fn has_last_revision_come_up(inputs: &Inputs) -> bool {
    inputs.snapshot.record.inventory.iter().all(|(id, entry)| is_up(id, entry, inputs))
}

fn is_up(id: &ObjectId, entry: &Entry, inputs: &Inputs) -> bool {
    if entry.hook || entry.mirror {
        return true;
    }
    match inputs.live(id) {
        Some(live) => {
            health::is_exempt(live, &|_| true) || inputs.status_by(RuleSet::Stored, live) <= Status::Suspended
        }
        None => entry.job.is_some(),
    }
}
