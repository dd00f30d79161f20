//! Plans the hooks of a run, resuming where an earlier attempt at the same manifests stopped.

use std::collections::{BTreeSet, HashSet};

use windlass_health::Status;
use windlass_manifest::{Object, ObjectId};

use crate::data::{at_stake, may_be_scratch};
use crate::dry_run::candidate::{Candidate, Purpose};
use crate::input::desired::Item;
use crate::input::directives::{self, Occasion, Phase, Role};
use crate::input::inputs::Inputs;
use crate::input::kinds::{is_crd, is_namespace, runs_to_completion};
use crate::input::request::Goal;
use crate::input::verdicts::RuleSet;
use crate::output::step::{Action, Step, Wait, Write};
use crate::record::handover::controller_of;
use crate::record::marks::{App, HOOK_RUN};
use crate::record::stored::{HookRun, Record};
use crate::steps::body;
use crate::steps::ignore::Ignored;
use crate::steps::ownership::check_owner;

/// The longest generated name. A Job's name becomes a label value.
const LONGEST_NAME: usize = 63;

/// A candidate for each hook in each phase that it runs in. `record` is the one that this run has opened.
pub(crate) fn plan(record: &Record, inputs: &Inputs) -> Vec<Candidate> {
    if inputs.request.skips_hooks() {
        return Vec::new();
    }
    let Some(run) = &record.hook_run else { return Vec::new() };
    let occasion = if record.installed { Occasion::Upgrade } else { Occasion::Install };
    let hooks = HookPlanner { inputs, run, occasion };

    let mut due: Vec<(Phase, &Item)> = Vec::new();
    for item in &inputs.desired.items {
        due.extend(hooks.phases(item).into_iter().map(|phase| (phase, item)));
    }
    due.sort_by_key(|(phase, _)| *phase);

    let mut candidates = Vec::new();
    let mut used_ids = HashSet::new();
    for (phase, item) in due {
        let id = if item.id.name.is_empty() { hooks.generated_id(item, phase, &used_ids) } else { item.id.clone() };
        let ran_in_earlier_phase = !used_ids.insert(id.clone());
        candidates.push(hooks.candidate(item, id, phase, ran_in_earlier_phase));
    }
    candidates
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
    let is_made_anew = |hook: &Candidate| {
        let Some(body) = hook.step.body() else { return false };
        let is_of_its_series = prefix.is_some() && body.metadata("generateName") == prefix;
        is_of_its_series && hook.step.phase != Phase::SyncFail && body.is(&id.group, &id.kind)
    };
    !inputs.desired.manifests().any(makes_it) || (runs_to_completion(id) && due.iter().any(is_made_anew))
}

struct HookPlanner<'a> {
    inputs: &'a Inputs<'a>,
    run: &'a HookRun,
    /// Whether this run is an install or an upgrade.
    occasion: Occasion,
}

impl HookPlanner<'_> {
    /// The phases of this run in which `item` is a hook.
    fn phases(&self, item: &Item) -> BTreeSet<Phase> {
        let is_deletion = self.inputs.request.goal == Goal::Delete;
        let triggers = item.role.triggers().iter();
        let due =
            triggers.filter(|trigger| trigger.phase.is_of_deletion() == is_deletion && trigger.is_for(self.occasion));
        due.map(|trigger| trigger.phase).collect()
    }

    /// An unused id for a hook with `generateName`. It is fixed for the run, so that a resumed run finds its hook
    /// again.
    fn generated_id(&self, item: &Item, phase: Phase, used: &HashSet<ObjectId>) -> ObjectId {
        let prefix = item.manifest.metadata("generateName").unwrap_or_default();
        let with_suffix = |suffix: &str| {
            let prefix: String = prefix.chars().take(LONGEST_NAME.saturating_sub(suffix.len())).collect();
            ObjectId { name: (prefix + suffix).into(), ..item.id.clone() }
        };
        let revision: String = self.inputs.snapshot.manifests.public.chars().take(7).collect();
        let suffix = format!("{revision}-{}-{}", phase.name().to_lowercase(), self.run.started.as_second());
        let mut id = with_suffix(&suffix);
        let mut number = 0;
        while used.contains(&id) {
            number += 1;
            id = with_suffix(&format!("{suffix}-{number}"));
        }
        id
    }

    /// The value of the annotation by which this run knows the hooks that it has created in `phase`.
    fn run_mark(&self, phase: Phase) -> String {
        format!("{}-{phase}", self.run.started.as_millisecond())
    }

    fn candidate(&self, item: &Item, id: ObjectId, phase: Phase, ran_in_earlier_phase: bool) -> Candidate {
        let mut body = item.prepared.object.clone();
        body.set_at(&["metadata", "name"], id.name.clone());
        body.set_at(&["metadata", "annotations", HOOK_RUN], self.run_mark(phase));
        let payload = body::marked(item, body, &Ignored::default(), self.inputs);
        let body = payload.body.clone();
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
        if self.has_succeeded(&candidate.step) {
            candidate.step.action = Action::Unchanged;
            candidate.step.wait = Wait::Nothing;
        } else if self.is_under_way(&candidate.step) {
            candidate.step.notes.push("joins the one that an earlier run started".into());
        } else {
            self.start(&mut candidate, body, ran_in_earlier_phase);
        }
        for (success, outcome) in [(true, "succeeds"), (false, "fails")] {
            if candidate.step.is_deleted_after(success) {
                candidate.step.notes.push(format!("deleted if the run {outcome}"));
            }
        }
        candidate
    }

    /// Whether an earlier attempt has completed the hook. One that is there for others to use must still exist.
    fn has_succeeded(&self, step: &Step) -> bool {
        step.phase != Phase::SyncFail
            && self.run.succeeded.contains(&step.hook_key())
            && (runs_to_completion(&step.id) || step.live.is_some())
    }

    /// Whether an earlier attempt has started the hook, and it has not failed.
    fn is_under_way(&self, step: &Step) -> bool {
        let Some(live) = &step.live else { return false };
        step.phase != Phase::SyncFail
            && !live.is_terminating()
            && live.annotation(HOOK_RUN) == Some(&self.run_mark(step.phase))
            && self.inputs.status_by(RuleSet::Desired, live) < Status::Degraded
    }

    /// Plans the writes that run the hook, in the place of any object that will have its name by then.
    fn start(&self, candidate: &mut Candidate, body: Object, ran_in_earlier_phase: bool) {
        let live = self.inputs.live(&candidate.step.id);
        if let Some(live) = live {
            self.check_replaceable(candidate, live);
        }
        let name_is_taken = live.is_some() || ran_in_earlier_phase;
        if name_is_taken && !self.may_recreate(&candidate.step.id, live.unwrap_or(&body)) {
            candidate.step.notes.push("updated in place, since it may not be deleted".into());
            let apply = match live {
                Some(live) => {
                    let apply = Write::apply_to(live, &body, true);
                    candidate.try_write(Purpose::Acceptance, apply.clone());
                    apply
                }
                None => Write::Apply { body, force: true },
            };
            candidate.step.writes = vec![apply];
        } else if let Some(live) = live {
            candidate.step.notes.push("deletes the one from an earlier run first".into());
            if !runs_to_completion(&candidate.step.id) {
                at_stake(live, self.inputs).announce(&mut candidate.step);
            }
            candidate.recreate(live, Write::Post(body));
        } else {
            if ran_in_earlier_phase {
                candidate.step.writes = vec![Write::Delete { uid: None }, Write::AwaitGone];
            }
            candidate.step.writes.push(Write::Post(body));
            candidate.try_create(self.inputs);
        }
    }

    fn may_recreate(&self, id: &ObjectId, hook: &Object) -> bool {
        let keeps_data = || !self.inputs.options().prune_data && at_stake(hook, self.inputs).is_data();
        runs_to_completion(id)
            || (directives::unconditional_protection(hook).is_none() && may_be_scratch(id) && !keeps_data())
    }

    /// Refuses a hook whose name another object has, unless that is a hook that Helm or Argo CD left behind.
    fn check_replaceable(&self, candidate: &mut Candidate, live: &Object) {
        let was_hook = matches!(directives::role(live), Role::Hook(_));
        let is_harmless = is_namespace(&candidate.step.id) || is_crd(&candidate.step.id);
        // A take-over that ran no hooks has left those of the old controller as they were.
        let is_left_over = was_hook && self.inputs.snapshot.record.last.is_some();
        if App::marked_on(live).is_some() || (controller_of(live).is_some() && !is_left_over) {
            check_owner(candidate, live, self.inputs);
        } else if !was_hook && !is_harmless && !self.inputs.options().take_over {
            let hint = "rename the hook, or pass --take-over to treat that object as the hook";
            candidate.refuse("is a hook, but an object that is not ours has its name", hint);
        }
    }
}
