//! What sets a rollback apart from an apply of the same manifests: it restores all that can go back, and names the rest.

use windlass_manifest::{Diagnostic, ErrorKind, Severity};

use crate::data::at_stake_in_replacement;
use crate::dry_run::candidate::Candidate;
use crate::dry_run::rejection::Rejection;
use crate::input::directives::{Removal, protection};
use crate::input::inputs::Inputs;
use crate::input::kinds::rolls_pods;
use crate::output::secrets::Redactor;
use crate::output::step::{Action, Step, Wait};
use crate::record::inventory::Entry;

/// The revision that has adopted the object, if this run abandons it: by going back behind it, or by replacing it
/// before it was ever completed.
pub(crate) fn abandoned_adoption(entry: &Entry, inputs: &Inputs) -> Option<u64> {
    if entry.helm_release.is_some() && !inputs.request.is_rollback() {
        // The app has taken the whole release over, and `helm upgrade` would prune the object too.
        return None;
    }
    let last_completed = inputs.snapshot.record.last.as_ref().map_or(0, |last| last.number);
    let last_that_counts = match inputs.request.rollback {
        Some(rollback) => rollback.to.min(last_completed),
        None => last_completed,
    };
    entry.adopted_in.filter(|revision| *revision > last_that_counts)
}

/// Whether the run goes back to a stored revision, or repairs the drift of one that has.
fn goes_back(inputs: &Inputs) -> bool {
    let is_last_a_rollback = inputs.snapshot.record.last.as_ref().is_some_and(|last| last.origin.rollback_to.is_some());
    inputs.request.is_rollback() || (inputs.request.is_unreviewed && is_last_a_rollback)
}

/// In a rollback, turns the errors about manifests that the cluster no longer serves into warnings.
pub(crate) fn excuse_unserved_kinds(mut diagnostics: Vec<Diagnostic>, inputs: &Inputs) -> Vec<Diagnostic> {
    if goes_back(inputs) {
        for diagnostic in diagnostics.iter_mut().filter(|diagnostic| diagnostic.kind == ErrorKind::KindNotServed) {
            diagnostic.severity = Severity::Warning;
            diagnostic.notes.push("so this object cannot go back".into());
        }
    }
    diagnostics
}

/// In a rollback, leaves an object as it is if it cannot go back, so that it does not keep the others from doing so.
pub(crate) fn leave_if_stuck(candidate: &mut Candidate, inputs: &Inputs) {
    if !goes_back(inputs) || candidate.step.payload.is_none() {
        return;
    }
    let Some(why) = obstacle(candidate, inputs) else { return };
    let warning = leave(&mut candidate.step, &why);
    candidate.rejected = None;
    candidate.diagnostics = vec![warning];
}

/// In a rollback, leaves an object out if the server rejects what it was, and returns the warning that says so.
///
/// A person is told to pass `--replace-immutable` instead, where that would bring the object back.
pub(crate) fn leave_if_rejected(
    step: &mut Step,
    rejection: &Rejection,
    inputs: &Inputs,
    redactor: &Redactor,
) -> Option<Diagnostic> {
    let is_about_object = rejection.is_invalid() || rejection.is_from_policy();
    let is_final = is_about_object && (inputs.request.is_unreviewed || rejection.immutable_fields().is_empty());
    // A hook that does work must not be passed over. Nor must a workload: its new pods would get the old configuration.
    let may_be_left = step.payload.is_some() && step.wait != Wait::Outcome && !rolls_pods(&step.id);
    if !goes_back(inputs) || !is_final || !may_be_left {
        return None;
    }
    let why = rejection.summary(&step.id, redactor);
    Some(leave(step, &why))
}

/// Makes `step` one that writes nothing, and returns the warning that names it.
fn leave(step: &mut Step, why: &str) -> Diagnostic {
    let warning = Diagnostic::warning(format!("{:#} cannot go back, and stays as it is: {why}", step.id));
    let warning = warning.at(step.position());
    let live = step.live.take();
    let object = live.as_ref().or(step.body()).cloned().unwrap_or_default();
    let unchanged = Step::new(step.id.clone(), &object, step.phase, Action::Unchanged);
    *step = Step { live, wave: step.wave, is_hook: step.is_hook, ..unchanged };
    step.note_departure("cannot go back".into());
    warning
}

/// Why the live object of a candidate cannot go back, if it cannot.
fn obstacle(candidate: &Candidate, inputs: &Inputs) -> Option<String> {
    let live = candidate.step.live.as_ref()?;
    if candidate.diagnostics.iter().any(|diagnostic| diagnostic.kind == ErrorKind::OwnedByAnother) {
        return Some("it now belongs to another app or tool".into());
    }
    if !candidate.lacks_replacement() {
        return None;
    }
    if let Some(protection) = protection(live, Removal::Prune).or_else(|| protection(live, Removal::Delete)) {
        return Some(format!("it would have to be replaced, and it has {protection}"));
    }
    let stake = at_stake_in_replacement(live, inputs);
    let loses_data = stake.is_data() && !inputs.options().prune_data;
    loses_data.then(|| format!("it would have to be replaced, and {}", stake.describe(&candidate.step.id)))
}
