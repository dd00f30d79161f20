//! What a StatefulSet needs beyond the write of its manifest. `docs/guides/statefulsets.md` has the rules.
//!
//! `sizes` keeps the sizes of its claim templates out of the update, which the server would refuse. Once the dry runs
//! have decided that update, `orphaning` turns it into a replacement where it has to be one. `claims` and `pods` add
//! steps for the objects that the controller has made, and `leftovers` removes those of a replacement that was cut short.

mod claims;
mod leftovers;
mod members;
mod orphaning;
mod pods;
pub(crate) mod sizes;

pub(crate) use claims::leave_if_kept;
pub(crate) use members::template_of;
pub(crate) use pods::broken_pod_in_the_way;
use windlass_manifest::{Diagnostic, ObjectId};

use crate::data::claims::{all_claims, is_claim, is_stateful_set, of_set};
use crate::dry_run::candidate::Candidate;
use crate::input::directives::freeze;
use crate::input::inputs::Inputs;
use crate::output::statefulset_write::StatefulSetWrite;
use crate::output::step::{Action, Step, Unverified, Wave, Write};
use crate::record::stored::Record;

/// Whether an earlier run has begun to replace the StatefulSet, and has not seen that to its end.
fn is_being_replaced(id: &ObjectId, inputs: &Inputs) -> bool {
    inputs.entry(id).is_some_and(|entry| entry.replaced.is_some())
}

/// Asks for what [`follow_up`] is likely to read, which spares repeating the dry runs.
pub(crate) fn look_ahead(candidates: &[Candidate], inputs: &Inputs) {
    let created = candidates.iter().filter(|candidate| candidate.step.action == Action::Create);
    for body in created.filter_map(|candidate| candidate.step.lasting_body()) {
        let _ = of_set(body, inputs);
    }
    for set in candidates.iter().filter(|set| is_applied(&set.step) && set.needs_dry_run()) {
        let _ = inputs.snapshot.lookups.find(members::all_pods(&set.step.id.namespace));
        if !set.resizes.is_empty() {
            let _ = inputs.snapshot.lookups.find(all_claims(&set.step.id.namespace));
        }
    }
}

/// Completes the steps of StatefulSets, and adds those of their claims and pods. No dry run may be outstanding.
pub(crate) fn follow_up(candidates: &mut Vec<Candidate>, record: &mut Record, inputs: &Inputs) {
    let mut added = Vec::new();
    for set in candidates.iter_mut().filter(|set| is_applied(&set.step)) {
        added.extend(claims::grow(set, inputs));
        orphaning::plan(set, record, inputs);
        claims::warn_of_unbound(set, &added, inputs);
        added.extend(pods::plan(set, inputs));
    }
    let mut kept: Vec<_> = candidates.iter().flat_map(|candidate| claims::grow_kept(&candidate.step, inputs)).collect();
    kept.retain(|claim| added.iter().all(|other| other.step.id != claim.step.id));
    added.append(&mut kept);
    added.extend(leftovers::plan(candidates, record, inputs));
    candidates.extend(added);
}

/// Whether the step brings an existing StatefulSet in line with its manifest.
fn is_applied(step: &Step) -> bool {
    let (Some(body), Some(live)) = (step.lasting_body(), &step.live) else { return false };
    is_stateful_set(live)
        && step.unverified != Some(Unverified::LeftToPending)
        && (live.is_terminating() || freeze(body, Some(live)).is_none())
}

/// Drops the steps that the credentials may not take and that the run can do without. Returns the warnings for that.
pub(crate) fn drop_forbidden(candidates: &mut Vec<Candidate>, inputs: &Inputs) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    candidates.retain(|candidate| {
        let Step { id, serves: Some(set), writes, .. } = &candidate.step else { return true };
        if inputs.request.preview || !candidate.lacks_right() {
            return true;
        }
        if let [Write::StatefulSet(StatefulSetWrite::DeleteIfStuck { .. })] = writes.as_slice() {
            let text = format!("{id:#} may hold up the update of {set}, and the credentials may not delete it");
            warnings.push(Diagnostic::warning(text).hint("delete it once the StatefulSet is updated"));
            return false;
        }
        !id.is("apps", "ControllerRevision")
    });
    warnings
}

/// Puts each of `steps` next to the step of its StatefulSet: bound claims and deletions before it, and all else after it.
pub(crate) fn place(steps: Vec<Step>, waves: &mut [Wave]) {
    let mut rest = steps;
    for wave in waves {
        for batch in std::mem::take(&mut wave.batches) {
            let is_served = |id: &ObjectId| batch.iter().any(|set| !set.is_hook && set.id == *id);
            let mut own: Vec<_> = rest.extract_if(.., |step| step.serves.as_ref().is_some_and(is_served)).collect();
            for step in &mut own {
                step.phase = wave.phase;
                step.wave = wave.wave;
            }
            let is_early =
                |step: &Step| (is_claim(&step.id) && !step.awaits_binding()) || step.action == Action::Delete;
            let before = own.extract_if(.., |step| is_early(step)).collect();
            let restarts: Vec<_> = own.extract_if(.., |step| pods::is_restart(step)).collect();
            let one_by_one = restarts.into_iter().map(|step| vec![step]);
            wave.batches.extend([before, batch, own].into_iter().chain(one_by_one).filter(|batch| !batch.is_empty()));
        }
    }
}
