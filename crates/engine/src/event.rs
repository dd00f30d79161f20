//! What a run reports as it goes: facts, for its caller to mask and pass on. A summary's JSON is a public format.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{Action, Phase};
use windlass_rollout::CanaryPosition;
use windlass_rollout::analysis::Measurement;

use crate::signature::Signature;

/// The errors of a run that has failed, with any warnings that go with them.
pub(crate) type Problems = Vec<Diagnostic>;

/// Receives the events of a run as they happen.
pub type Emit<'a> = &'a (dyn Fn(Event) + Sync);

#[derive(Clone, Debug)]
pub enum Event {
    /// Another run holds the app's lock.
    AwaitingLock {
        holder: String,
    },
    /// The run begins. `steps` counts the steps that change something. Each that is reached ends in one `Done` or
    /// `Failed`.
    Started {
        steps: usize,
    },
    /// A wave that changes something begins.
    Wave {
        phase: Phase,
        wave: i64,
    },
    /// An object is written, and will be waited for.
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
    /// The PreSync hooks have changed the cluster, so the rest of the run was planned again.
    Restoring {
        /// The app's objects that have changed meanwhile, and that the run now writes to.
        objects: Vec<ObjectId>,
        /// How many steps that change something are left.
        steps: usize,
    },
    /// The run has nothing to do but see that these objects stay healthy for `time`.
    Settling {
        objects: Vec<ObjectId>,
        time: Duration,
        awaits: SettlingFor,
    },
    /// Follows `Settling`, unless the run fails or is stopped.
    Settled,
    /// A canary has reached another step, weight or phase.
    Canary(CanaryPosition),
    /// A canary's analysis has taken a measurement.
    Measured {
        object: ObjectId,
        measurement: Measurement,
    },
}

/// What a run that settles is waiting to see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettlingFor {
    /// That new custom objects get a status.
    FirstStatus,
    /// That pods stay up.
    Pods,
    /// The same, with all that other apps may need of this one in place.
    PodsAlone,
}

/// How a run has ended.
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

/// What a run has done.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub outcome: Outcome,
    /// The revision that the run completed, or left pending. A deletion has none.
    pub revision: Option<u64>,
    pub diagnostics: Vec<Diagnostic>,
    pub changed: Vec<ObjectId>,
    pub not_started: Vec<ObjectId>,
    /// What the charts of a revision that the run has completed tell their user.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub notes: String,
    /// The signatures of the objects as the run wrote them. A run by canary gives none.
    #[serde(skip)]
    pub signatures: HashMap<ObjectId, Signature>,
}
