//! What a run reports as it goes: facts, for a printer to word. Their JSON is a public format.

use std::collections::HashMap;

use serde::Serialize;
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{Action, Phase};
use windlass_rollout::CanaryPosition;
use windlass_rollout::analysis::Measurement;

use crate::Signature;

pub type Emit<'a> = &'a (dyn Fn(Event) + Sync);

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "camelCase")]
pub enum Event {
    AwaitingLock {
        holder: String,
    },
    /// `steps` counts those that change something; each ends in one `Done` or `Failed`, if it is reached.
    Started {
        steps: usize,
    },
    Stage {
        phase: Phase,
        wave: i64,
    },
    Written {
        object: ObjectId,
        action: Action,
    },
    Waiting {
        object: ObjectId,
        reason: String,
    },
    /// Something is wrong, but may still come right.
    Warning {
        diagnostic: Diagnostic,
    },
    Done {
        object: ObjectId,
        action: Action,
    },
    Failed {
        object: ObjectId,
        action: Action,
    },
    /// A canary has reached another step, weight or stage.
    Canary(CanaryPosition),
    Measured {
        object: ObjectId,
        measurement: Measurement,
    },
    /// Ends every run that has started, however it went.
    Finished(Summary),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Succeeded,
    Failed,
    Interrupted,
    /// A canary waits for a promotion.
    Paused,
    /// A canary has failed or was aborted, and the stable revision has all the traffic.
    Withdrawn,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub outcome: Outcome,
    /// The revision that the run completed, or left pending. None for a deletion.
    pub revision: Option<u64>,
    pub diagnostics: Vec<Diagnostic>,
    pub changed: Vec<ObjectId>,
    pub not_started: Vec<ObjectId>,
    /// Of the objects as the run wrote them; a canary tells none.
    #[serde(skip)]
    pub signatures: HashMap<ObjectId, Signature>,
}
