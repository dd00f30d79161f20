//! Starts the reconciles that are due, as far as there is room for them.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use futures::FutureExt;
use tokio::time::Instant;
use windlass_deploy::{FailureScope, Gate, Progress};

use super::tracked::UnitKey;
use super::{Controller, Finished, Running, Work};
use crate::reconcile::{Assignment, Before, Control, Reconcile};
use crate::schedule::Task;

/// How many reconciles of one cluster render, plan or write at once. More would only queue for the same processors.
const MOST_AT_WORK: usize = 12;
/// How many are under way, including those that wait for health. Each of them renews a lock and holds watches.
const MOST_UNDER_WAY: usize = 64;
/// How many repairs run at once. They are counted apart, so that a large release does not delay one.
const MOST_REPAIRS: usize = 16;

/// The reconciles that run on one cluster, counted against its limits. A cluster that is away so holds up no other.
#[derive(Default)]
struct Load {
    repairs: usize,
    under_way: usize,
    at_work: usize,
}

impl Load {
    fn add(&mut self, task: Task, is_waiting: bool) {
        if task == Task::Repair {
            self.repairs += 1;
            return;
        }
        self.under_way += 1;
        if !is_waiting {
            self.at_work += 1;
        }
    }

    fn has_room_for(&self, task: Task) -> bool {
        match task {
            Task::Repair => self.repairs < MOST_REPAIRS,
            Task::Sync | Task::Compare => self.under_way < MOST_UNDER_WAY && self.at_work < MOST_AT_WORK,
        }
    }
}

impl Controller<'_> {
    pub(super) fn start_what_is_due(&mut self) {
        let Some(commit) = self.commit.clone() else { return };
        let units = &commit.deployer.project().units;
        let mut loads = HashMap::<Option<String>, Load>::new();
        for Running { task, assignment, control } in self.running.values() {
            loads.entry(assignment.unit().context.clone()).or_default().add(*task, control.activity.is_waiting());
        }
        // A unit that this replica does not track is another's, and only an implied wait can name it.
        let mut progress = vec![Progress::Stopped; units.len()];
        for unit in self.units.values() {
            progress[unit.index] = unit.progress();
        }
        let gates = commit.deployer.scheduler().gates(FailureScope::Dependents, &progress);

        let now = Instant::now();
        let mut due = Vec::new();
        for key in &self.order {
            let Some(unit) = self.units.get(key) else { continue };
            let is_gate_open = gates[unit.index] == Gate::Open;
            if let Some(Running { assignment, control, .. }) = self.running.get(key) {
                // A run that gives way is followed by a fetch, so none does while the remote is away.
                if is_gate_open && control.activity.is_waiting() && !self.has_fetch_failed {
                    control.offer(assignment, Assignment { commit: commit.clone(), index: unit.index });
                }
                continue;
            }
            let Some(task) = unit.schedule.due(now, self.confirmed_at, is_gate_open) else { continue };
            let load = loads.entry(units[unit.index].context.clone()).or_default();
            if load.has_room_for(task) {
                load.add(task, false);
                due.push((task, Assignment { commit: commit.clone(), index: unit.index }));
            }
        }
        for (task, assignment) in due {
            self.start(task, assignment);
        }
    }

    fn start(&mut self, task: Task, assignment: Assignment) {
        let key = UnitKey::of(assignment.unit());
        let excused = self.excused_from_mirrors(&assignment);
        let Some(unit) = self.units.get_mut(&key) else { return };
        let schedule = &mut unit.schedule;
        let before = Before {
            state: schedule.state,
            // A prune that was held back is planned again, even if the commit leaves this app as it is.
            digest: if schedule.has_work_left && task == Task::Compare { None } else { schedule.digest },
            has_passed_gate: schedule.is_behind || assignment.unit().after.is_empty(),
            owner: unit.owner.clone(),
            excused,
        };
        schedule.start(task);
        let control = Rc::new(Control::default());
        let reconcile = Reconcile {
            environment: self.environment,
            assignment: assignment.clone(),
            control: control.clone(),
            updates: self.update_sender.clone(),
            is_ours: unit.is_ours,
            before,
        };
        self.running.insert(key, Running { task, assignment, control });
        self.cache_used_at.get_or_insert_with(Instant::now);
        let work = async move {
            let began = Instant::now();
            let (conclusion, findings) = reconcile.run(task).await;
            Work::Reconcile(Box::new(Finished { assignment: reconcile.assignment, task, began, conclusion, findings }))
        };
        self.work.push(work.boxed_local());
    }

    /// The earlier units that a changed mirror of this one need not wait for.
    fn excused_from_mirrors(&self, assignment: &Assignment) -> BTreeSet<usize> {
        if assignment.unit().originals().next().is_none() {
            return BTreeSet::new();
        }
        let project = assignment.commit.deployer.project();
        let mut excused = project.ancestors(assignment.index);
        excused.retain(|at| {
            self.units.get(&UnitKey::of(&project.units[*at])).is_some_and(|unit| unit.is_excused_from_mirrors())
        });
        excused
    }
}
