//! Takes a unit to a new commit without a reconcile, if that commit has left its inputs alone.
//!
//! Such a unit still falls behind, and catches up only when its gate is open. So what comes after it waits as before for
//! what comes before it.

use std::rc::Rc;

use futures::FutureExt;
use tokio::time::Instant;
use windlass_deploy::{Gate, Progress};

use super::tracked::{Tracked, UnitKey};
use super::{Controller, Work};
use crate::reconcile::Commit;
use crate::schedule::{State, Task};

/// What is known of a unit's inputs in the followed commit.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Verdict {
    /// Only a render can tell.
    #[default]
    Unknown,
    /// They are being compared with those of its last render.
    Awaited,
    Untouched,
}

impl Tracked {
    /// Whether the unit needs nothing but other inputs to be reconciled. Any other unit is rendered at each commit.
    fn is_at_rest(&self) -> bool {
        let schedule = &self.schedule;
        schedule.state == State::Synced && !schedule.has_work_left && !schedule.needs_compare() && self.hold.is_none()
    }
}

impl Controller<'_> {
    /// Begins to compare the inputs of each unit's last render with those in a new commit.
    pub(super) fn look_for_untouched(&mut self, commit: Rc<Commit>) {
        let mut candidates = Vec::new();
        for (key, unit) in &mut self.units {
            // A repair that is under way renders nothing, and leaves the provenance as it is.
            let is_rendering = self.running.get(key).is_some_and(|running| running.task != Task::Repair);
            let provenance = unit.provenance.clone().filter(|_| !is_rendering);
            unit.verdict = if provenance.is_some() { Verdict::Awaited } else { Verdict::Unknown };
            candidates.extend(provenance.map(|provenance| (unit.index, provenance)));
        }
        let comparison = async move {
            let untouched = commit.deployer.untouched(candidates).await;
            Work::Untouched(commit, untouched)
        };
        self.work.push(comparison.boxed_local());
    }

    pub(super) fn on_untouched(&mut self, commit: &Rc<Commit>, untouched: Vec<usize>) {
        if !self.commit.as_ref().is_some_and(|followed| Rc::ptr_eq(followed, commit)) {
            return;
        }
        for index in untouched {
            let unit = self.units.get_mut(&UnitKey::of(&commit.deployer.project().units[index]));
            if let Some(unit) = unit.filter(|unit| unit.verdict == Verdict::Awaited) {
                unit.verdict = Verdict::Untouched;
            }
        }
        for unit in self.units.values_mut().filter(|unit| unit.verdict == Verdict::Awaited) {
            unit.verdict = Verdict::Unknown;
        }
    }

    /// Lets the untouched units whose turn it is catch up. Returns whether any has, which may open other gates.
    pub(super) fn pass_untouched(&mut self, gates: &[Gate], progress: &mut [Progress]) -> bool {
        let now = Instant::now();
        let mut has_passed = false;
        for (key, unit) in self.units.iter_mut().filter(|(_, unit)| unit.verdict == Verdict::Untouched) {
            let task = unit.schedule.due(now, self.confirmed_at, gates[unit.index] == Gate::Open);
            if task == Some(Task::Compare) && unit.is_at_rest() && !self.running.contains_key(key) {
                unit.schedule.is_behind = false;
                unit.verdict = Verdict::Unknown;
                progress[unit.index] = unit.progress();
                has_passed = true;
            }
        }
        has_passed
    }
}
