//! Keeps what the many plans of a canary have done, for the one summary of the run.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::Plan;
use windlass_rollout::CanaryPosition;

use crate::event::{Outcome, Summary};
use crate::execute::{Ending, ShownSteps};

pub(super) struct Journal {
    /// The pending revision, whose canary this is.
    revision: Option<u64>,
    pub shown: ShownSteps,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    not_started: Vec<ObjectId>,
    changed: Vec<ObjectId>,
    /// The latest position of each Deployment's canary.
    positions: BTreeMap<ObjectId, CanaryPosition>,
}

impl Journal {
    /// Returns the journal of a run that carries out `plan`, which the user has seen.
    pub fn of_plan(plan: &Plan) -> Self {
        let writing = plan.steps().filter(|step| step.is_change() && !step.writes.is_empty());
        let entries = Entries { not_started: writing.map(|step| step.id.clone()).collect(), ..Entries::default() };
        let revision = plan.record_update.record().pending.as_ref().map(|revision| revision.number);
        Self { revision, shown: ShownSteps::of(plan), entries: Mutex::new(entries) }
    }

    /// Returns the journal of `promote` or `abort`, which show no plan.
    pub fn without_plan(revision: Option<u64>) -> Self {
        Self { revision, shown: ShownSteps::none(), entries: Mutex::default() }
    }

    pub fn note_position(&self, position: &CanaryPosition) {
        self.entries.lock().positions.insert(position.deployment.clone(), position.clone());
    }

    pub fn note_changed(&self, id: ObjectId) {
        let mut entries = self.entries.lock();
        entries.not_started.retain(|other| *other != id);
        entries.changed.retain(|other| *other != id);
        entries.changed.push(id);
    }

    /// Sums the run up. If it was cut short, the summary warns of each canary that still has pods.
    pub fn summary(&self, ending: Ending) -> Summary {
        let Ending { outcome, mut diagnostics } = ending;
        let entries = self.entries.lock();
        if matches!(outcome, Outcome::Failed | Outcome::Interrupted) {
            diagnostics.extend(entries.positions.values().filter(|position| position.pods > 0).map(left_unwatched));
        }
        Summary {
            notes: String::new(),
            outcome,
            revision: self.revision,
            diagnostics,
            changed: entries.changed.clone(),
            not_started: if outcome == Outcome::Succeeded { Vec::new() } else { entries.not_started.clone() },
            signatures: HashMap::new(),
        }
    }
}

fn left_unwatched(position: &CanaryPosition) -> Diagnostic {
    let CanaryPosition { deployment, weight, .. } = position;
    Diagnostic::warning(format!("the canary of {deployment} stays, at weight {weight}%, and nothing watches it"))
        .note(format!("it stopped at {position}"))
}
