//! Gives each unit the gate of its stage, and says whose health that gate goes by.

use std::time::Duration;

use windlass_formats::project::{Approval, Stage};
use windlass_formats::{Written, parse_duration};
use windlass_manifest::Diagnostic;
use windlass_plan::Options;

use super::{Project, Unit};

/// No soak is longer than this, so that its end can always be computed.
const LONGEST_SOAK: Duration = Duration::from_secs(365 * 24 * 3600);

/// What a release waits for before it goes to a stage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StageGate {
    /// How long the stage before must have been healthy.
    pub soak: Duration,
    pub needs_approval: bool,
}

impl Project {
    /// The gate that the unit's releases have to pass. A unit that has moved to a later stage keeps that of its own too.
    pub fn gate_of(&self, unit: &Unit) -> Option<StageGate> {
        let mut gate = StageGate::default();
        for entry in self.stages.iter().filter(|entry| unit.is_in(entry)) {
            let soak = entry.soak.as_ref().and_then(|text| parse_duration(&text.0).ok()).unwrap_or_default();
            gate.soak = gate.soak.max(soak).min(LONGEST_SOAK);
            gate.needs_approval |= entry.approval == Some(Approval::Manual);
        }
        (gate != StageGate::default() && !unit.is_departed).then_some(gate)
    }

    /// The units that must have been healthy for the soak of `unit`, also those that the run leaves out.
    ///
    /// They are the same app in its stage before. For an app that has none, they are all of the stage before.
    pub fn soaking_for(&self, unit: &Unit) -> Vec<&Unit> {
        self.stage_before(unit, Unit::is_waited_for)
    }

    /// Whether the soak of `unit` begins no earlier than its release arrives, since no health tells of the stage before.
    pub fn soaks_from_arrival(&self, unit: &Unit) -> bool {
        let before = self.stage_before(unit, |_| true);
        before.is_empty() || !before.into_iter().all(Unit::is_waited_for)
    }

    fn stage_before(&self, unit: &Unit, counts: fn(&Unit) -> bool) -> Vec<&Unit> {
        let earlier = self.units.iter().chain(&self.left_out).filter(|other| other.stage < unit.stage);
        let earlier = earlier.filter(|other| !other.deploys_nothing() && counts(other));
        let (own, others): (Vec<_>, Vec<_>) = earlier.partition(|other| other.app == unit.app);
        let mut chosen = if own.is_empty() { others } else { own };
        let stage = chosen.iter().map(|other| other.stage).max();
        chosen.retain(|other| Some(other.stage) == stage);
        chosen
    }

    /// What is wrong with `stages`, once all units are known. A gate that is meant for another stage would guard nothing.
    pub(crate) fn problems_of_stages(&self) -> Vec<Diagnostic> {
        let mut problems = Vec::new();
        for entry in &self.stages {
            let number = entry.stage.0;
            if !self.units.iter().any(|unit| unit.is_in(entry)) {
                let problem = entry.error(format!("no target is in stage {number}"));
                problems
                    .push(problem.hint(format!("give a target or a cluster `stage: {number}`, or remove this entry")));
            } else if entry.soak.is_some() && self.units.iter().all(|unit| unit.stage >= number) {
                let problem = entry.error(format!("no stage comes before stage {number}, so nothing can soak"));
                problems.push(problem.hint("write `soak` at the stage that is to wait"));
            }
        }
        problems
    }
}

impl Unit {
    fn is_waited_for(&self) -> bool {
        !self.options(Options::default()).no_wait
    }

    fn is_in(&self, entry: &Written<Stage>) -> bool {
        self.stage == entry.stage.0 || self.stated_stage == Some(entry.stage.0)
    }
}
