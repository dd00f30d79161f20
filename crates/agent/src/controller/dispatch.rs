//! Starts the reconciles that are due, as far as there is room for them.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;
use windlass_deploy::{EarlierUnits, FailureScope, Gate, MirrorFacts, Progress};

use super::tracked::UnitKey;
use super::untouched::Verdict;
use super::{Controller, Finished, Running, Work};
use crate::drift::Watched;
use crate::reconcile::{Assignment, Before, Control, Reconcile};
use crate::schedule::Task;

/// How many reconciles of one cluster render, plan or write at once. More would only queue for the same processors.
const MOST_AT_WORK: usize = 12;
/// How many are under way, including those that wait for health. Each of them renews a lock and holds watches.
const MOST_UNDER_WAY: usize = 64;
/// How many repairs run at once. They are counted apart, so that a large release does not delay one.
const MOST_REPAIRS: usize = 16;

/// How long a unit's run holds up those that only its manifests make wait for it. After that they try, and try again.
const SLOW_AFTER: Duration = Duration::from_secs(30);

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

impl Running {
    /// Whether this is a release that waits for the unit of `earlier`, and has begun while that was running.
    fn has_started_behind(&self, earlier: &Self) -> bool {
        if self.task == Task::Repair || self.began < earlier.began {
            return false;
        }
        let key = UnitKey::of(earlier.assignment.unit());
        let project = self.assignment.commit.deployer.project();
        project.ancestors(self.assignment.index).iter().any(|at| UnitKey::of(&project.units[*at]) == key)
    }

    /// How far the unit has come with what is new to it. `is_current` says that nothing newer still waits for it.
    fn progress(&self, is_current: bool) -> Progress {
        let activity = &self.control.activity;
        if is_current && activity.has_freed_dependents() && !activity.has_failed() && !activity.is_set_back() {
            Progress::Settling
        } else if self.began.elapsed() > SLOW_AFTER {
            Progress::Slow
        } else {
            Progress::Pending
        }
    }
}

impl Controller<'_> {
    /// Fails the releases that have started behind a unit while that was settling, if its run has failed.
    pub(super) fn halt_dependents(&self, failed: &Running) {
        if !failed.control.activity.has_failed() || !failed.control.activity.has_freed_dependents() {
            return;
        }
        for running in self.running.values().filter(|running| running.has_started_behind(failed)) {
            running.control.halt.because_of(failed.assignment.unit());
        }
    }

    /// Holds or fails each release that has started behind a unit which has trouble while it settles.
    fn steer_dependents(&self) {
        let set_back: Vec<_> = self.running.values().filter(|it| it.control.activity.is_set_back()).collect();
        for running in self.running.values() {
            self.halt_dependents(running);
            running.control.halt.hold(set_back.iter().any(|earlier| running.has_started_behind(earlier)));
        }
    }

    /// Returns the gate of each unit of the followed commit.
    pub(super) fn start_what_is_due(&mut self) -> Vec<Gate> {
        let Some(commit) = self.commit.clone() else { return Vec::new() };
        self.steer_dependents();
        let units = &commit.deployer.project().units;
        let mut loads = HashMap::<Option<String>, Load>::new();
        for Running { task, assignment, control, .. } in self.running.values() {
            if !control.activity.is_settling() {
                loads.entry(assignment.unit().context.clone()).or_default().add(*task, control.activity.is_waiting());
            }
        }
        // A unit that this replica does not track is another's, and only an implied wait can name it.
        let mut progress = vec![Progress::Stopped; units.len()];
        for (key, unit) in &self.units {
            progress[unit.index] = match self.running.get(key) {
                Some(running) if unit.schedule.is_behind => {
                    let is_current = running.assignment.is_at(&commit) && !unit.schedule.needs_compare();
                    running.progress(is_current)
                }
                _ => unit.progress(),
            };
        }
        let gates = loop {
            let gates = commit.deployer.scheduler().gates(FailureScope::Dependents, &progress);
            if !self.pass_untouched(&gates, &mut progress) {
                break gates;
            }
        };

        let now = Instant::now();
        let mut due = Vec::new();
        for key in &self.order {
            let Some(unit) = self.units.get(key) else { continue };
            let is_gate_open = gates[unit.index] == Gate::Open && unit.hold.is_none();
            if let Some(Running { assignment, control, .. }) = self.running.get(key) {
                // A run that gives way is followed by a fetch, so none does while the remote is away.
                if is_gate_open && control.activity.is_waiting() && self.fetch_failure.is_none() {
                    control.offer(assignment, Assignment { commit: commit.clone(), index: unit.index });
                }
                if self.fetch_failure.is_none() {
                    control.offer_to_render(assignment, Assignment { commit: commit.clone(), index: unit.index });
                }
                continue;
            }
            let Some(task) = unit.schedule.due(now, self.confirmed_at, is_gate_open) else { continue };
            if task == Task::Compare && unit.verdict == Verdict::Awaited {
                continue;
            }
            let load = loads.entry(units[unit.index].context.clone()).or_default();
            if load.has_room_for(task) {
                load.add(task, false);
                due.push((task, Assignment { commit: commit.clone(), index: unit.index }));
            }
        }
        for (task, assignment) in due {
            self.start(task, assignment);
        }
        gates
    }

    fn start(&mut self, task: Task, assignment: Assignment) {
        let key = UnitKey::of(assignment.unit());
        let (earlier_mirrors, earlier_inputs) = self.describe_earlier_units(&assignment);
        let Some(unit) = self.units.get_mut(&key) else { return };
        let state = unit.state_before_reconcile();
        let schedule = &mut unit.schedule;
        let before = Before {
            state,
            // A prune that was held back is planned again, even if the commit leaves this app as it is.
            digest: if schedule.has_work_left && task == Task::Compare { None } else { schedule.digest },
            has_had_its_turn: schedule.is_behind || assignment.unit().after.is_empty(),
            owner: unit.owner.clone(),
            earlier_mirrors,
            earlier_inputs,
        };
        schedule.start(task);
        let control = Rc::new(Control::default());
        control.blameless.replace(unit.mirrors.blameless.clone());
        let began = Instant::now();
        let reconcile = Reconcile {
            environment: self.environment,
            assignment: assignment.clone(),
            control: control.clone(),
            updates: self.update_sender.clone(),
            is_ours: unit.is_ours,
            before,
        };
        self.running.insert(key, Running { task, assignment, control, began });
        self.cache_used_at.get_or_insert_with(Instant::now);
        let work = async move {
            let (conclusion, findings) = reconcile.run(task).await;
            Work::Reconcile(Box::new(Finished { assignment: reconcile.assignment, task, began, conclusion, findings }))
        };
        self.work.push(work.boxed_local());
    }

    /// What is known of the mirrors of the units that this one comes after, and the inputs that they have rendered.
    fn describe_earlier_units(&self, assignment: &Assignment) -> (EarlierUnits, Vec<Watched>) {
        let project = assignment.commit.deployer.project();
        let mut mirrors = EarlierUnits::new();
        let mut inputs = Vec::new();
        for index in project.ancestors(assignment.index) {
            let key = UnitKey::of(&project.units[index]);
            let Some(unit) = self.units.get(&key) else { continue };
            let mut facts = MirrorFacts {
                is_out_of_reach: unit.schedule.has_failed_to_repair,
                blameless: unit.mirrors.blameless.clone(),
                is_anothers: !unit.is_ours,
            };
            if let Some(Running { control, .. }) = self.running.get(&key) {
                facts.is_out_of_reach |= control.activity.is_canary();
                facts.blameless = control.blameless.borrow().clone();
            }
            mirrors.insert(index, facts);
            inputs.extend(unit.inputs.iter().cloned());
        }
        (mirrors, inputs)
    }
}
