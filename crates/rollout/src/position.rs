//! Where a canary stands, as it is shown. Its JSON is a public format.

use std::fmt;

use serde::{Deserialize, Serialize};
use windlass_manifest::ObjectId;

use crate::{Hold, Progress, Stage, Track};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    pub deployment: ObjectId,
    pub stage: Stage,
    pub steps: Vec<String>,
    /// Counted from 0; the number of steps once all are done.
    pub step: usize,
    pub weight: i64,
    /// The pods that the canary is to have.
    pub pods: i64,
    pub hold: Option<Hold>,
}

impl Progress {
    pub fn positions(&self) -> impl Iterator<Item = Position> {
        self.tracks.iter().map(|Track { deployment, steps, step, weight, pods, hold, .. }| Position {
            deployment: deployment.clone(),
            stage: self.stage,
            steps: steps.clone(),
            step: *step,
            weight: *weight,
            pods: *pods,
            hold: *hold,
        })
    }
}

/// What is being done.
impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.stage, self.steps.get(self.step)) {
            (Stage::Opening, _) => f.write_str("preparing"),
            (Stage::Stepping, Some(step)) => write!(f, "step {}/{}: {step}", self.step + 1, self.steps.len()),
            (Stage::Stepping, None) => f.write_str("all steps are done"),
            (Stage::Shifting, _) => f.write_str("promoting: the canary takes over"),
            (Stage::Replacing, _) => f.write_str("promoting: updating the originals"),
            (Stage::Returning, _) => f.write_str("promoting: traffic returns to the originals"),
            (Stage::Promoted, _) => f.write_str("promoted"),
            (Stage::Withdrawing | Stage::Clearing, _) => f.write_str("withdrawing"),
            (Stage::Withdrawn, _) => f.write_str("withdrawn"),
        }?;
        if self.hold == Some(Hold::Inconclusive) { f.write_str(" (the analysis is inconclusive)") } else { Ok(()) }
    }
}
