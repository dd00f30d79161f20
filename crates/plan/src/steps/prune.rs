//! Plans what becomes of the objects that the inventory lists and the manifests no longer do.
//!
//! Invariant: nothing is deleted unless the app owns it or has inherited it from a Helm release, and no data unless the
//! user asked.

use std::collections::{HashMap, HashSet};

use windlass_health::Status;
use windlass_manifest::{Diagnostic, Object, ObjectId, Text};
use windlass_merge::json_patch;

use crate::data::claims::{is_claim, is_tied_to};
use crate::data::deletion::{Deletion, running_pods, waits_for_dependents};
use crate::data::lineage::{Lineage, Subject, owners};
use crate::data::pods::{has_ended, may_be_needed, needed_by};
use crate::data::{Stake, is_data_kind, names};
use crate::dry_run::candidate::{Candidate, Purpose};
use crate::input::catalog::KindInfo;
use crate::input::directives::{Phase, Removal, has_option, is_deleted_after, protection};
use crate::input::inputs::Inputs;
use crate::input::kinds::{defined_by, is_crd, is_namespace, runs_to_completion};
use crate::input::lookups::{Query, Selection};
use crate::input::request::Goal;
use crate::input::verdicts::RuleSet;
use crate::output::step::{Action, Step, Write};
use crate::record::helm_release::deploys_others;
use crate::record::inventory::Entry;
use crate::record::marks::{self, App, RECORD_LABEL};
use crate::steps::hooks::namesake;
use crate::steps::{canary, crd, hooks, mirror, rollback};

/// What becomes of the entries of the inventory that the run does not apply.
#[derive(Default)]
pub(crate) struct Pruning {
    pub candidates: Vec<Candidate>,
    /// Entries whose objects are gone.
    pub gone: Vec<ObjectId>,
    /// Entries whose objects are no longer ours.
    pub disowned: Vec<ObjectId>,
    pub diagnostics: Vec<Diagnostic>,
}

/// Goes through the inventory. `hooks` are the hooks that this run has.
pub(crate) fn plan(hooks: &[Candidate], inputs: &Inputs) -> Pruning {
    if inputs.request.is_partial() {
        return Pruning::default();
    }
    let mut inventory: Vec<_> = inputs.snapshot.record.inventory.iter().collect();
    // Whether configuration may go depends on the pods that stay, and for a Namespace or a CRD on all that stays in it.
    inventory.sort_by_key(|(id, _)| (is_namespace(id) || is_crd(id), may_be_needed(id)));
    let mut planner = PrunePlanner::new(hooks, inputs);
    for (id, entry) in inventory {
        planner.plan_entry(id, entry);
    }
    crd::leaving::end_dead_webhooks(&mut planner.pruning.candidates, inputs);
    planner.pruning
}

struct PrunePlanner<'a> {
    inputs: &'a Inputs<'a>,
    hooks: &'a [Candidate],
    /// The objects that the run names, and those of the inventory that have turned out to stay so far.
    staying: HashSet<ObjectId>,
    /// The UIDs of the objects that the run names. One object may be served under two groups, and so have two ids.
    desired_uids: HashSet<&'a str>,
    /// What the pods of released objects need, each with one of those objects.
    needed: HashMap<ObjectId, ObjectId>,
    pruning: Pruning,
}

impl<'a> PrunePlanner<'a> {
    fn new(hooks: &'a [Candidate], inputs: &'a Inputs<'a>) -> Self {
        let desired = inputs.desired;
        let mut staying: HashSet<ObjectId> = desired.manifests().map(Object::id).collect();
        staying.extend(desired.additions.items.iter().map(|item| item.id.clone()));
        staying.extend(hooks.iter().map(|hook| hook.step.id.clone()));
        staying.extend(desired.mirrors().iter().map(|mirror| mirror.copy_id(&inputs.request.app)));
        if inputs.request.goal == Goal::Delete {
            // An ordinary object goes although a delete hook has its name.
            staying.retain(|id| !namesake::is_in_deletion(id, inputs));
        }
        let desired_uids = staying.iter().filter_map(|id| inputs.live(id)?.metadata("uid")).collect();
        Self { inputs, hooks, staying, desired_uids, needed: HashMap::new(), pruning: Pruning::default() }
    }

    fn goal(&self) -> Goal {
        self.inputs.request.goal
    }

    fn plan_entry(&mut self, id: &ObjectId, entry: &Entry) {
        if self.staying.contains(id) && (!entry.hook || self.inputs.ordinary_item(id).is_some()) {
            return;
        }
        let catalog = self.inputs.catalog;
        if catalog.unavailable_groups.contains(&id.group) && !catalog.kinds.contains_key(&id.group_kind()) {
            let text = format!("{id:#} cannot be removed while the aggregated API {} is not answering", id.group);
            let diagnostic =
                if self.goal() == Goal::Apply { Diagnostic::warning(text) } else { Diagnostic::error(text) };
            self.pruning.diagnostics.push(diagnostic);
            return;
        }
        if let Some(live) = self.inputs.live(id) {
            return self.plan_existing(id, entry, live);
        }
        let Some(rejection) = self.inputs.snapshot.unreadable.get(id) else {
            self.pruning.gone.push(id.clone());
            return;
        };
        if self.is_wanted(id, entry) || canary::keeps(id, self.inputs) {
            self.staying.insert(id.clone());
        } else {
            let step = Step::new(id.clone(), &Object::default(), Phase::Prune, Action::Unknown);
            self.pruning.candidates.push(Candidate::from(step).into_unreadable(rejection, self.inputs));
        }
    }

    fn plan_existing(&mut self, id: &ObjectId, entry: &Entry, live: &Object) {
        let is_wanted = self.is_wanted(id, entry);
        if !is_wanted
            && !entry.mirror
            && let Some(other) = self.inputs.neighbour_with(id)
        {
            // The object keeps its marks, so that no write of this app can cross the other's adoption.
            self.disown(id, format!("{id:#} is left running, for the app {} that now has it", other.name));
        } else if !is_wanted
            && let Some(release) = &entry.helm_release
            && !self.inputs.owns(id, live)
            && !self.inputs.inherits(live)
        {
            self.disown(id, format!("{id:#} is left alone, since it is not the Helm release {release}'s alone"));
        } else if (is_wanted && !self.is_finished_hook(id, entry, live)) || canary::keeps(id, self.inputs) {
            let asks = self.inputs.desired.project_context.as_ref().is_some_and(|project| project.prunes_if_confirmed);
            if asks && !is_wanted && self.inputs.options().no_prune {
                let text = format!("{id:#} has left the manifests, and stays since its Application does not prune");
                self.pruning.diagnostics.push(Diagnostic::warning(text).hint("pass --confirm-prune to delete it"));
            }
            self.staying.insert(id.clone());
        } else if !entry.hook && live.metadata("uid").is_some_and(|uid| self.desired_uids.contains(uid)) {
            self.pruning.gone.push(id.clone());
        } else if entry.mirror {
            match mirror::give_up_claim(live, self.inputs) {
                Some(candidate) => self.pruning.candidates.push(candidate),
                None => self.pruning.disowned.push(id.clone()),
            }
        } else if !self.inputs.owns(id, live) && !self.inputs.inherits(live) {
            self.disown(id, format!("{id:#} no longer carries this app's mark: it is left alone, and leaves the app"));
        } else if !live.is_terminating() || self.goal() != Goal::Apply || self.is_waiting_for_pods(live) {
            self.remove(id, entry, live);
        }
    }

    /// Whether an earlier run has deleted the object, and has not seen its pods stop.
    fn is_waiting_for_pods(&self, live: &Object) -> bool {
        waits_for_dependents(live) && !self.inputs.options().no_wait
    }

    /// Whether the run names the object, or is an apply that cannot tell that the object has left the app.
    fn is_wanted(&self, id: &ObjectId, entry: &Entry) -> bool {
        let is_current_hook = entry.hook && !hooks::has_left(id, self.hooks, self.inputs);
        let outlasts_apply = is_current_hook || (entry.mirror && !mirror::is_known_to_be_dropped(id, self.inputs));
        self.staying.contains(id) || (outlasts_apply && self.goal() == Goal::Apply)
    }

    /// Whether this is a hook that has succeeded, and that its run would have deleted had it not been cut short.
    fn is_finished_hook(&self, id: &ObjectId, entry: &Entry, live: &Object) -> bool {
        entry.hook
            && self.goal() != Goal::Forget
            && self.hooks.iter().all(|hook| hook.step.id != *id)
            && is_deleted_after(live, true)
            && !is_data_kind(id)
            && self.inputs.status_by(RuleSet::Stored, live) == Status::Healthy
    }

    /// Drops the object from the inventory without a write to it.
    fn disown(&mut self, id: &ObjectId, warning: String) {
        self.pruning.diagnostics.push(Diagnostic::warning(warning));
        self.pruning.disowned.push(id.clone());
        self.staying.insert(id.clone());
    }

    /// Deletes an object that the app owns, or releases it if it has to stay.
    fn remove(&mut self, id: &ObjectId, entry: &Entry, live: &Object) {
        if self.goal() == Goal::Forget {
            return self.release(id, live, None);
        }
        let removal = if self.goal() == Goal::Delete { Removal::Delete } else { Removal::Prune };
        if !live.is_terminating()
            && let Some(why) = self.reason_to_keep(id, entry, live, removal)
        {
            return self.release(id, live, Some(why));
        }
        let deletion = Deletion::of(live, removal, |id| self.staying.contains(id), self.inputs);
        if !live.is_terminating() && deletion.stake.is_data() {
            if let Some(why) = self.reason_to_keep_data(id, live, &deletion.stake, removal) {
                return self.release(id, live, Some(why));
            }
            if let Some(why) = deletion.stake.why_unknown().filter(|_| !self.inputs.options().prune_data) {
                return self.keep_in_doubt(id, live, &why);
            }
        }
        let confirm = removal.option("confirm");
        if has_option(live, &confirm) && !self.inputs.options().confirm_prune {
            let text = format!("{id:#} has {confirm}, and stays until its removal is confirmed");
            let diagnostic =
                if self.goal() == Goal::Apply { Diagnostic::warning(text) } else { Diagnostic::error(text) };
            self.pruning.diagnostics.push(diagnostic.hint("pass --confirm-prune"));
            self.staying.insert(id.clone());
            return;
        }
        let mut candidate = self.candidate(id, live, Action::Delete, Write::delete(live));
        deletion.fill_in(&mut candidate.step);
        candidate
            .step
            .notes
            .extend(entry.helm_release.iter().map(|release| format!("left by the Helm release {release}")));
        self.pruning.candidates.push(candidate);
    }

    /// Keeps an object that may own data. After an apply it is still the app's, so that a run which can tell prunes it.
    fn keep_in_doubt(&mut self, id: &ObjectId, live: &Object, why: &str) {
        let why = format!("it may own data, and {why}; --prune-data deletes it all the same");
        if self.goal() != Goal::Apply {
            return self.release(id, live, Some(why));
        }
        let mut candidate = self.candidate(id, live, Action::Delete, Write::delete(live));
        candidate.postpone(format!("not pruned, since {why}"));
        self.pruning.candidates.push(candidate);
        self.staying.insert(id.clone());
    }

    /// Takes the app's marks off the object, and leaves it running.
    fn release(&mut self, id: &ObjectId, live: &Object, why: Option<String>) {
        let mut unmarked = live.clone();
        marks::unmark(&mut unmarked);
        let mut candidate =
            self.candidate(id, live, Action::Release, Write::Patch(json_patch::between(live, &unmarked)));
        candidate.step.notes.extend(why);
        // A run that is killed after it has released the user would not know any more that the object is needed.
        candidate.step.goes_first = self.needed.contains_key(id);
        if self.goal() != Goal::Forget && !has_ended(live) {
            let (pods, _) = running_pods(live, self.inputs);
            self.needed.extend(pods.iter().chain([live]).flat_map(needed_by).map(|needed| (needed, id.clone())));
        }
        self.pruning.candidates.push(candidate);
        self.staying.insert(id.clone());
    }

    fn candidate(&self, id: &ObjectId, live: &Object, action: Action, write: Write) -> Candidate {
        let mut candidate = Candidate::from(Step {
            version: self.served_version(id, live),
            live: Some(live.clone()),
            writes: vec![write.clone()],
            ..Step::new(id.clone(), live, Phase::Prune, action)
        });
        candidate.try_write(Purpose::Acceptance, write);
        candidate
    }

    /// A version to write with. By the time of the prune, this plan's CRD may have stopped serving the one that was
    /// read.
    fn served_version(&self, id: &ObjectId, live: &Object) -> Text {
        if let Some(kind) = self.inputs.desired_crd(id).map(KindInfo::from_crd)
            && !kind.serves(live.version())
            && let Some(served) = kind.versions.first()
        {
            return served.clone();
        }
        live.version().into()
    }

    fn reason_to_keep(&self, id: &ObjectId, entry: &Entry, live: &Object, removal: Removal) -> Option<String> {
        if let Some(protection) = protection(live, removal) {
            Some(format!("it has {protection}"))
        } else if let Some(user) = self.needed.get(id) {
            Some(format!("the pods of {user} use it, and that is left running"))
        } else if let Some(dependent) = self.first_dependent_that_stays(live, removal) {
            Some(format!("deleting it would delete {dependent} too"))
        } else {
            self.reason_to_spare(id, entry, live)
        }
    }

    /// The first of the app's objects that is to stay, and that the garbage collector would delete with `live`.
    fn first_dependent_that_stays(&self, live: &Object, removal: Removal) -> Option<ObjectId> {
        let stays = |object: &&Object| {
            let id = object.id();
            let mut owners = owners(object).iter().filter_map(|owner| owner.str_at(&["uid"]));
            let is_wanted = self.staying.contains(&id) || self.inputs.neighbour_with(&id).is_some();
            (is_wanted || protection(object, removal).is_some())
                && !object.is_terminating()
                && !owners.any(|uid| self.desired_uids.contains(uid))
        };
        // The claims of a StatefulSet are untied from it before it goes.
        let is_untied = |object: &Object| is_claim(&object.id()) && is_tied_to(live, object);
        let lineage = Lineage::of(Subject::App, live.namespace(), self.inputs);
        lineage.descendants_of(live).filter(|object| !is_untied(object)).filter(stays).map(Object::id).min()
    }

    /// Why an object that is known to be data, or to take some along, is released.
    fn reason_to_keep_data(&self, id: &ObjectId, live: &Object, stake: &Stake, removal: Removal) -> Option<String> {
        let is_declared = |data: &ObjectId| self.staying.contains(data) || self.inputs.neighbour_with(data).is_some();
        let must_stay = stake.along.iter().find(|(id, data)| is_declared(id) || protection(data, removal).is_some());
        let along: Vec<_> = stake.along.keys().cloned().collect();
        if self.inputs.is_own_namespace(id) {
            Some("it is the app's own namespace".into())
        } else if let Some(held) = self.first_held_by(id, live).or(must_stay.map(|(id, _)| id.clone())) {
            Some(format!("deleting it would delete {held} too"))
        } else if self.inputs.options().prune_data {
            let (held, app) = self.first_of_another_app(id, stake)?;
            Some(format!("deleting it would delete {held} too, which is of the app {}", app.name))
        } else if stake.is_itself_data {
            Some("it holds data; only --prune-data deletes it".into())
        } else if !along.is_empty() {
            Some(format!("it owns {}; only --prune-data deletes it", names(&along, id)))
        } else {
            None
        }
    }

    /// The first object of another app that would go along, in a deletion or a rollback.
    /// These need not have rendered the project's other apps. They go by the marks, and by the records in a Namespace.
    fn first_of_another_app(&self, id: &ObjectId, stake: &Stake) -> Option<(ObjectId, App)> {
        let Inputs { request, desired, snapshot, .. } = *self.inputs;
        if snapshot.record.management.is_none() || (desired.project_context.is_some() && request.goal == Goal::Apply) {
            return None;
        }
        let mut held: Vec<_> =
            stake.along.iter().filter_map(|(id, object)| Some((id.clone(), App::marked_on(object)?))).collect();
        if is_namespace(id) {
            let selection = Selection::Labels(RECORD_LABEL.into());
            let records = snapshot.lookups.find(Query { selection, ..Query::all("", "ConfigMap", &id.name) });
            let with_app = |record: &Object| Some((record.id(), App::new(record.label(RECORD_LABEL)?, &id.name).ok()?));
            held.extend(records.unwrap_or_default().iter().filter_map(with_app));
        }
        held.into_iter().find(|(_, app)| *app != request.app)
    }

    /// Why an apply does not delete an object that has left the manifests, whatever it holds.
    fn reason_to_spare(&self, id: &ObjectId, entry: &Entry, live: &Object) -> Option<String> {
        if self.goal() != Goal::Apply {
            return None;
        }
        if entry.hook && !runs_to_completion(id) && !self.is_finished_hook(id, entry, live) {
            return Some("it was a hook, and may hold what the app still needs".into());
        }
        if self.inputs.desired.skips_crds && (is_crd(id) || entry.among_crds) {
            return Some("the chart's crds/ is skipped".into());
        }
        if entry.helm_release.is_some() && deploys_others(id) {
            return Some("its controller may delete all that it has deployed".into());
        }
        let revision = rollback::abandoned_adoption(entry, self.inputs)?;
        Some(format!("it was there before revision {revision}, which only adopted it"))
    }

    /// The first object that stays, of this app or a neighbour, and that this Namespace or CRD would take along.
    fn first_held_by(&self, id: &ObjectId, live: &Object) -> Option<ObjectId> {
        let defined = defined_by(live);
        let is_held = |other: &ObjectId| {
            (is_namespace(id) && other.namespace == id.name)
                || defined.as_ref().is_some_and(|kind| other.is(&kind.group, &kind.kind))
        };
        let inputs: &Inputs = self.inputs;
        self.staying.iter().chain(inputs.declared_by_neighbours()).filter(|other| is_held(other)).min().cloned()
    }
}
