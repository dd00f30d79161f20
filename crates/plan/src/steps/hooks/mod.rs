//! Plans the hooks of a run, resuming where an earlier attempt at the same manifests stopped.

mod arrears;
mod due;
pub(crate) mod namesake;
mod turns;

use std::collections::{HashMap, HashSet};

use due::Schedule;
use namesake::Sharing;
use windlass_health::Status;
use windlass_manifest::{Object, ObjectId};

use crate::data::{at_stake, may_be_scratch};
use crate::dry_run::candidate::Candidate;
use crate::input::desired::Item;
use crate::input::directives::{self, Phase, Role};
use crate::input::inputs::Inputs;
use crate::input::kinds::{is_crd, is_namespace, is_secret, runs_to_completion};
use crate::input::verdicts::RuleSet;
use crate::output::step::{Action, Payload, Step, Wait, Write};
use crate::record::handover::controller_of;
use crate::record::marks::{App, DIGEST, HOOK_RUN};
use crate::record::stored::{HookRun, Record, hook_key};
use crate::steps::checksum::Checksum;
use crate::steps::ignore::Ignored;
use crate::steps::ownership::check_owner;
use crate::steps::{body, object};

/// The longest generated name. A Job's name becomes a label value.
const LONGEST_NAME: usize = 63;
/// How many characters of the manifests' digest a generated name has.
const DIGEST_IN_NAME: usize = 7;

/// The note on a hook that is not deleted before it runs again.
pub(crate) const IN_PLACE: &str = "updated in place";

/// A candidate for each hook in each phase that it runs in. `record` is the one that this run has opened.
pub(crate) fn plan(record: &Record, inputs: &Inputs) -> Vec<Candidate> {
    if inputs.request.skips_hooks() {
        return Vec::new();
    }
    let Some(run) = &record.hook_run else { return Vec::new() };
    let hooks = HookPlanner { inputs, run, schedule: Schedule::of(record, inputs) };

    let mut due: Vec<(Phase, &Item)> = Vec::new();
    for item in &inputs.desired.items {
        due.extend(hooks.phases(item).into_iter().map(|phase| (phase, item)));
    }
    turns::sort(&mut due);

    let mut runs: Vec<Run> = Vec::new();
    let mut used_ids = HashSet::new();
    for (phase, item) in due {
        let sharing = namesake::sharing(item, phase, inputs);
        if sharing == Some(Sharing::StandsIn) {
            continue;
        }
        let id = if item.id.name.is_empty() { hooks.generated_id(item, phase, &used_ids) } else { item.id.clone() };
        used_ids.insert(id.clone());
        let has_succeeded = phase != Phase::SyncFail && run.succeeded.contains(&hook_key(phase, &id));
        runs.push(Run { item, id, phase, sharing, has_succeeded });
    }
    let open_phases: HashSet<_> = runs.iter().filter(|run| !run.has_succeeded).map(|run| run.phase).collect();

    let mut candidates = Vec::new();
    let mut earlier_runs = HashMap::new();
    for (turn, run) in runs.iter().enumerate() {
        let earlier = earlier_runs.get(&run.id).copied().unwrap_or(Earlier::None);
        let mut candidate = hooks.candidate(run, earlier, !open_phases.contains(&run.phase));
        let step = &mut candidate.step;
        step.helm_turn = directives::is_helm_hook(&run.item.manifest).then_some(turn);
        note_fates(step);
        if step.goes_after_phase || step.is_change() {
            earlier_runs.insert(&run.id, if step.goes_after_phase { Earlier::Deleted } else { Earlier::Written });
        }
        candidates.push(candidate);
    }
    candidates
}

/// One hook in one phase.
struct Run<'a> {
    item: &'a Item,
    /// The id of the item, with the name that `generateName` leads to.
    id: ObjectId,
    phase: Phase,
    sharing: Option<Sharing>,
    /// An earlier attempt at these manifests has completed the hook.
    has_succeeded: bool,
}

/// What the steps before a hook do with the object that has its name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Earlier {
    None,
    Written,
    Deleted,
}

/// Whether an earlier attempt has completed the hook. One that is there for others to use must still exist, unless it
/// was only meant to last for a phase that is over.
fn is_done(run: &Run, step: &Step, is_phase_over: bool) -> bool {
    let is_transient = step.goes_after_phase || step.has_namesake;
    let exists = step.live.as_ref().is_some_and(|live| !live.is_terminating());
    run.has_succeeded && (runs_to_completion(&step.id) || exists || (is_transient && is_phase_over))
}

/// Says in the plan when the hook of `step` is deleted.
fn note_fates(step: &mut Step) {
    let fates = [
        (step.goes_after_phase, "deleted once the hooks of its phase have run"),
        (step.is_deleted_after(true), "deleted if the run succeeds"),
        (step.is_deleted_after(false), "deleted if the run fails"),
        (step.is_deleted_after_own_failure() && !step.is_deleted_after(false), "deleted if it fails"),
    ];
    step.notes.extend(fates.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into()));
}

/// Whether the hook's own annotations let it be deleted before it runs again.
fn is_made_anew(hook: &Object) -> bool {
    directives::is_deleted_before(hook) && directives::unconditional_protection(hook).is_none()
}

/// Whether [`HookPlanner::generated_id`] has made `name` of `prefix`, in whichever run.
fn is_generated_from(name: &str, prefix: &str, phase: Phase) -> bool {
    let Some((head, _)) = name.rsplit_once(&format!("-{}-", phase.name().to_lowercase())) else { return false };
    let Some(stem) = head.get(..head.len().saturating_sub(DIGEST_IN_NAME)) else { return false };
    stem == prefix || (name.len() == LONGEST_NAME && prefix.starts_with(stem))
}

/// Whether a hook of the inventory has left the manifests. `due` are the hooks of this run.
///
/// Of the objects that one manifest with `generateName` has made, those of its latest run have not.
pub(crate) fn has_left(id: &ObjectId, due: &[Candidate], inputs: &Inputs) -> bool {
    let prefix = inputs.live(id).and_then(|live| live.metadata("generateName"));
    let makes_it = |manifest: &Object| {
        let has_its_name = match manifest.name() {
            "" => prefix.is_some() && manifest.metadata("generateName") == prefix,
            name => name == id.name,
        };
        manifest.is(&id.group, &id.kind) && manifest.namespace() == id.namespace && has_its_name
    };
    let is_successor = |hook: &Candidate| {
        let Some(body) = hook.step.body() else { return false };
        let is_of_its_series = prefix.is_some() && body.metadata("generateName") == prefix;
        is_of_its_series && hook.step.phase != Phase::SyncFail && body.is(&id.group, &id.kind)
    };
    !inputs.desired.manifests().any(makes_it) || (runs_to_completion(id) && due.iter().any(is_successor))
}

struct HookPlanner<'a> {
    inputs: &'a Inputs<'a>,
    run: &'a HookRun,
    schedule: Schedule<'a>,
}

impl HookPlanner<'_> {
    /// The phases of this run in which `item` has a step.
    fn phases(&self, item: &Item) -> Vec<Phase> {
        let mut phases = Vec::from_iter(self.schedule.phases(item));
        let is_of_rollback = |other: &Item| other.id == item.id && !self.schedule.phases(other).is_empty();
        let live = self.inputs.live(&item.id);
        if let Some(phase) = self.schedule.phase_to_restore(item, live.is_some())
            && !self.inputs.desired.items.iter().any(is_of_rollback)
            && live.is_none_or(|live| !self.is_as_declared(item, live))
        {
            phases.push(phase);
        }
        phases
    }

    /// Whether the last write to the live hook was of this very manifest.
    fn is_as_declared(&self, item: &Item, live: &Object) -> bool {
        let mut as_written = with_marks(item, item.id.clone(), live.annotation(HOOK_RUN).unwrap_or_default());
        self.spare_data(&mut as_written);
        live.annotation(DIGEST) == Some(&self.payload(&as_written).digest)
    }

    /// What is sent for a hook that has its name and its run's mark.
    fn payload(&self, hook: &Item) -> Payload {
        if runs_to_completion(&hook.id) {
            return body::marked(hook, hook.prepared.object.clone(), &Ignored::default(), self.inputs);
        }
        // Any other hook may hold state, such as a password that was rendered at random.
        body::payload(hook, &Checksum::Keep, self.inputs, &mut Vec::new())
    }

    /// An unused id for a hook with `generateName`. It is fixed for the run, so that a resumed run finds its hook
    /// again.
    fn generated_id(&self, item: &Item, phase: Phase, used: &HashSet<ObjectId>) -> ObjectId {
        let prefix = item.manifest.metadata("generateName").unwrap_or_default();
        let with_suffix = |suffix: &str| {
            let prefix: String = prefix.chars().take(LONGEST_NAME.saturating_sub(suffix.len())).collect();
            ObjectId { name: (prefix + suffix).into(), ..item.id.clone() }
        };
        let revision: String = self.inputs.snapshot.manifests.public.chars().take(DIGEST_IN_NAME).collect();
        let suffix = format!("{revision}-{}-{}", phase.name().to_lowercase(), self.run.started.as_second());
        let mut id = with_suffix(&suffix);
        let mut number = 0;
        while used.contains(&id) {
            number += 1;
            id = with_suffix(&format!("{suffix}-{number}"));
        }
        id
    }

    /// `is_phase_over` says that all hooks of the phase have succeeded in an earlier attempt.
    fn candidate(&self, run: &Run, earlier: Earlier, is_phase_over: bool) -> Candidate {
        let earlier = match (run.sharing, run.phase) {
            (Some(_), Phase::PostSync) => Earlier::Written,
            (Some(_), Phase::PostDelete) => Earlier::Deleted,
            _ => earlier,
        };
        if run.sharing == Some(Sharing::Borrows) && !is_phase_over {
            namesake::borrow(run.item, run.phase, self.inputs)
        } else {
            self.own_object(run, earlier, is_phase_over)
        }
    }

    /// Plans a hook that is an object of its own.
    fn own_object(&self, run: &Run, earlier: Earlier, is_phase_over: bool) -> Candidate {
        let Run { item, phase, .. } = *run;
        let id = run.id.clone();
        let mut hook = with_marks(item, id.clone(), &self.run.mark(phase));
        let spares_data = self.spare_data(&mut hook);
        let payload = self.payload(&hook);
        let body = payload.to_create.clone();
        let mut candidate = Candidate::from(Step {
            wait: if self.inputs.desired.health_rules.has_rule(&body) { Wait::Outcome } else { Wait::Nothing },
            live: self.inputs.live(&id).cloned(),
            payload: Some(payload),
            is_hook: true,
            ..Step::new(id, &item.manifest, phase, Action::Hook)
        });
        if let Some(rejection) = self.inputs.snapshot.unreadable.get(&candidate.step.id) {
            return candidate.into_unreadable(rejection, self.inputs);
        }
        let step = &mut candidate.step;
        step.has_namesake = run.sharing.is_some();
        step.goes_after_phase =
            step.has_policy(true) && (step.has_namesake || directives::is_deleted_after_its_event(&body));
        if is_done(run, step, is_phase_over) {
            step.action = Action::Unchanged;
            step.wait = Wait::Nothing;
            // Another object may have taken the name since.
            step.goes_after_phase &= step.live.as_ref().is_some_and(|live| self.has_made(live, phase));
        } else if self.is_under_way(step) && earlier == Earlier::None {
            step.notes.push("joins the one that an earlier run started".into());
        } else {
            self.start(&mut candidate, &hook, body, earlier);
        }
        if spares_data {
            candidate.step.notes.push("its delete policy is left out, since that would delete data".into());
        }
        candidate
    }

    /// Takes the delete policy off a hook whose live object holds data, and returns whether it has.
    ///
    /// An object that has asked from the start to go after a successful run is scratch space, and so is what it owns.
    fn spare_data(&self, hook: &mut Item) -> bool {
        let Some(live) = self.inputs.live(&hook.id) else { return false };
        let is_at_stake =
            [true, false].into_iter().any(|success| directives::is_deleted_after(&hook.manifest, success))
                && may_be_scratch(&hook.id)
                && !directives::is_deleted_after(live, true)
                && !self.may_recreate(hook, Some(live))
                && at_stake(live, self.inputs).is_data();
        if is_at_stake {
            for annotation in directives::DELETE_POLICIES {
                hook.prepared.object.remove_at(&["metadata", "annotations", annotation]);
            }
        }
        is_at_stake
    }

    /// Whether this pass through the hooks has written `live` in `phase`.
    fn has_made(&self, live: &Object, phase: Phase) -> bool {
        live.annotation(HOOK_RUN) == Some(&self.run.mark(phase))
    }

    /// Whether an earlier attempt has started the hook, and it has not failed.
    fn is_under_way(&self, step: &Step) -> bool {
        let Some(live) = &step.live else { return false };
        step.phase != Phase::SyncFail
            && !live.is_terminating()
            && self.has_made(live, step.phase)
            && self.inputs.status_by(RuleSet::Desired, live) < Status::Degraded
    }

    /// Plans the writes that run the hook, in the place of any object that will have its name by then.
    fn start(&self, candidate: &mut Candidate, hook: &Item, body: Object, earlier: Earlier) {
        let live = self.inputs.live(&candidate.step.id);
        if let Some(live) = live {
            self.check_replaceable(candidate, live);
        }
        let live = live.filter(|_| earlier != Earlier::Deleted);
        let ran_in_earlier_phase = earlier == Earlier::Written;
        let name_is_taken = live.is_some() || ran_in_earlier_phase;
        let may_recreate = name_is_taken && self.may_recreate(hook, live);
        if name_is_taken && (!may_recreate || self.is_better_kept(hook, candidate.step.phase)) {
            candidate.step.notes.push(IN_PLACE.into());
            match live {
                Some(live) if !ran_in_earlier_phase => {
                    candidate.may_be_made_anew = may_recreate;
                    object::update_hook(candidate, hook, live, self.inputs);
                }
                _ => {
                    let writes = candidate.step.payload.as_ref().map(|payload| payload.apply_unseen(&payload.body));
                    candidate.step.writes = Vec::from_iter(writes);
                }
            }
        } else if let Some(live) = live {
            make_anew(candidate, live, body, self.inputs);
        } else {
            if earlier != Earlier::None {
                candidate.step.writes = vec![Write::Delete { uid: None }, Write::AwaitGone];
            }
            candidate.step.writes.push(Write::Post(body));
            candidate.try_create(self.inputs);
        }
    }

    /// Whether the hook is updated in place where the server allows that, although its policy would delete it first.
    fn is_better_kept(&self, hook: &Item, phase: Phase) -> bool {
        // A rollback does not run the Jobs that may have filled the object.
        let is_only_restored = !self.schedule.phases(hook).contains(&phase);
        // A run that is cut short between the delete and the create would lose the only copy of a password.
        let has_kept_values = !hook.volatile.is_empty() && (is_secret(&hook.id) || hook.id.is("", "ConfigMap"));
        let may_have_copied_itself = is_secret(&hook.id) && self.inputs.desired.may_have_looked_up;
        let is_going = self.inputs.live(&hook.id).is_some_and(Object::is_terminating);
        (is_only_restored || has_kept_values || may_have_copied_itself) && !is_going
    }

    /// Whether the object that has the hook's name may be deleted, so that the hook runs as a new one.
    fn may_recreate(&self, hook: &Item, live: Option<&Object>) -> bool {
        if runs_to_completion(&hook.id) {
            return true;
        }
        let keeps_data =
            || !self.inputs.options().prune_data && at_stake(live.unwrap_or(&hook.manifest), self.inputs).is_data();
        // What has failed, and would be gone had it succeeded, runs again only as a new object.
        let is_failed_attempt = directives::is_deleted_after(&hook.manifest, true)
            && live.is_some_and(|live| self.inputs.status_by(RuleSet::Desired, live) == Status::Degraded);
        (is_made_anew(&hook.manifest) || is_failed_attempt)
            && live.is_none_or(|live| directives::unconditional_protection(live).is_none())
            && may_be_scratch(&hook.id)
            && !keeps_data()
    }

    /// Refuses a hook whose name another object has, unless that is a hook that Helm or Argo CD left behind.
    fn check_replaceable(&self, candidate: &mut Candidate, live: &Object) {
        let was_hook = matches!(directives::role(live), Role::Hook(_));
        let is_harmless = is_namespace(&candidate.step.id) || is_crd(&candidate.step.id);
        // A take-over that ran no hooks has left those of the old controller as they were.
        let is_left_over = was_hook && self.inputs.snapshot.record.last.is_some();
        if App::marked_on(live).is_some() || (controller_of(live).is_some() && !is_left_over) {
            check_owner(candidate, live, self.inputs);
        } else if !was_hook
            && !is_harmless
            && self.inputs.ordinary_item(&candidate.step.id).is_none()
            && !self.inputs.options().take_over
        {
            let hint = "rename the hook, or pass --take-over to treat that object as the hook";
            candidate.refuse("is a hook, but an object that is not ours has its name", hint);
        }
    }
}

/// Plans to delete the `live` hook, and to create `body` in its place.
pub(crate) fn make_anew(candidate: &mut Candidate, live: &Object, body: Object, inputs: &Inputs) {
    candidate.step.notes.push("deletes the one from an earlier run first".into());
    if !runs_to_completion(&candidate.step.id) {
        at_stake(live, inputs).announce(&mut candidate.step);
    }
    candidate.recreate(live, Write::Post(body));
}

/// A copy of the hook with its name settled, and with the mark by which a run knows it.
fn with_marks(item: &Item, id: ObjectId, run_mark: &str) -> Item {
    let mut hook = item.clone();
    hook.prepared.object.set_at(&["metadata", "name"], id.name.clone());
    hook.prepared.object.set_at(&["metadata", "annotations", HOOK_RUN], run_mark);
    hook.id = id;
    hook
}
