//! What a run reports as it goes: facts, for a front end to word. Their JSON is a public format.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use windlass_engine::{CanaryCommand, Outcome, SettlingFor, Summary};
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{Action, App, NameMask, Phase, PlanDocument, WaitingRelease};
use windlass_project::{Location, Unit};
use windlass_rollout::CanaryPosition;
use windlass_rollout::analysis::Measurement;

use crate::document::ProjectDocument;

/// An event, with the app that it is about and its time.
#[derive(Clone, Debug)]
pub struct Envelope {
    /// The app. It is `None` for an event about the whole run.
    pub app: Option<Arc<AppRef>>,
    pub time: Timestamp,
    pub event: Event,
}

/// One app at one target.
#[derive(Clone, Debug)]
pub struct AppRef {
    pub app: App,
    pub target: Option<String>,
    pub context: String,
    /// The arguments that name the app in a command, such as `shop -n prod`.
    pub naming: String,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    /// Begins the run of a project.
    ProjectPlan {
        plan: Box<ProjectDocument>,
    },
    /// Begins the run of one app. It comes again after `PlanningAgain` and `RollingBack`.
    Plan {
        plan: Box<PlanDocument>,
    },
    /// The plan that was shown no longer holds.
    PlanningAgain {
        cause: ReplanCause,
    },
    /// The release waits at the gate of its stage.
    Gate(WaitingRelease),
    /// A `promote` has approved the release that waits at the gate of its stage.
    Approved(WaitingRelease),
    AwaitingLock {
        holder: String,
    },
    /// The executor begins. `steps` counts the changes; each ends in one `Done` or `Failed`, if it is reached.
    Started {
        steps: usize,
    },
    #[serde(rename = "stage")]
    Wave {
        phase: Phase,
        wave: i64,
    },
    /// The object is written, and will be waited for.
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
    /// The PreSync hooks have changed these objects, and the run puts them back. `steps` are left, with those.
    Restoring {
        objects: Vec<ObjectId>,
        steps: usize,
    },
    /// The run has nothing to do but see that these objects stay healthy for `time`.
    Settling {
        objects: Vec<ObjectId>,
        #[serde(rename = "seconds", serialize_with = "as_seconds")]
        time: Duration,
        #[serde(skip)]
        awaits: SettlingFor,
    },
    /// Follows `Settling`, unless the run fails or is stopped.
    Settled,
    /// A canary has reached another step, weight or phase.
    Canary(CanaryPosition),
    Measured {
        object: ObjectId,
        measurement: Measurement,
    },
    /// Says what became of a `promote` or an `abort`.
    #[serde(rename = "order")]
    Command {
        #[serde(rename = "order")]
        command: CanaryCommand,
        /// Another process runs the canary, and has taken the command.
        handed_over: bool,
        /// The Argo Rollouts that were patched.
        rollouts: Vec<ObjectId>,
    },
    /// Follows every `Started`, however the run went.
    Finished(Summary),
    /// The run has failed, and now returns to this revision.
    RollingBack {
        revision: u64,
    },
    /// The run, or one app's part of it, is refused or cannot start.
    Error {
        diagnostics: Vec<Diagnostic>,
    },
    /// Ends the run of a project.
    ProjectFinished {
        results: Vec<UnitResult>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ReplanCause {
    /// Another run has written to the app before this one got the lock.
    AnotherRun,
    /// The cluster has changed while the app waited for its turn.
    ClusterChanged,
}

/// How one unit's part of a project's run has ended.
#[derive(Clone, Debug, Serialize)]
pub struct UnitResult {
    pub app: String,
    pub target: Option<String>,
    pub stage: i64,
    pub outcome: UnitOutcome,
    pub revision: Option<u64>,
    /// The app was no longer declared, and the run was to delete it.
    #[serde(rename = "deletion", skip_serializing_if = "std::ops::Not::not")]
    pub is_deletion: bool,
    /// The outcome is `paused` because the release waits at the gate of its stage.
    #[serde(rename = "awaitsApproval", skip_serializing_if = "std::ops::Not::not")]
    pub awaits_approval: bool,
    /// The id of that release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// Whether the run has changed any object.
    #[serde(skip)]
    pub has_changed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum UnitOutcome {
    Ran(Outcome),
    Unreachable,
    /// An included app could not be planned.
    Unknown,
    NotStarted {
        reason: String,
    },
}

impl AppRef {
    pub(crate) fn new(unit: &Unit, Location { cluster, app }: &Location) -> Self {
        Self {
            app: app.clone(),
            target: unit.target.clone(),
            context: cluster.context().into(),
            naming: cluster.naming(app),
        }
    }
}

impl Envelope {
    /// The event that reports why a command has stopped before any run began.
    pub fn error(diagnostics: Vec<Diagnostic>) -> Self {
        Self { app: None, time: Timestamp::now(), event: Event::Error { diagnostics } }
    }
}

impl Event {
    /// The event with every secret value in a name masked. No field is passed over with `..`, so none can be forgotten.
    pub(crate) fn masked(self, mask: &NameMask) -> Self {
        if mask.is_empty() {
            return self;
        }
        match self {
            Self::ProjectPlan { plan } => Self::ProjectPlan { plan: Box::new(plan.masked(mask)) },
            Self::Plan { plan } => Self::Plan { plan: Box::new(plan.masked(mask)) },
            Self::Written { object, action } => Self::Written { object: mask.id(&object), action },
            Self::Waiting { object, reason } => Self::Waiting { object: mask.id(&object), reason: mask.text(&reason) },
            Self::Warning { diagnostic } => Self::Warning { diagnostic: mask.diagnostic(&diagnostic) },
            Self::Done { object, action } => Self::Done { object: mask.id(&object), action },
            Self::Failed { object, action } => Self::Failed { object: mask.id(&object), action },
            Self::Restoring { objects, steps } => {
                Self::Restoring { objects: objects.iter().map(|id| mask.id(id)).collect(), steps }
            }
            Self::Settling { objects, time, awaits } => {
                Self::Settling { objects: objects.iter().map(|id| mask.id(id)).collect(), time, awaits }
            }
            Self::Canary(position) => Self::Canary(mask.position(&position)),
            Self::Measured { object, measurement } => {
                Self::Measured { object: mask.id(&object), measurement: mask.measurement(&measurement) }
            }
            Self::Command { command, handed_over, rollouts } => {
                Self::Command { command, handed_over, rollouts: rollouts.iter().map(|id| mask.id(id)).collect() }
            }
            Self::Finished(summary) => Self::Finished(masked_summary(&summary, mask)),
            Self::Error { diagnostics } => {
                Self::Error { diagnostics: diagnostics.iter().map(|it| mask.diagnostic(it)).collect() }
            }
            // These name no object.
            Self::PlanningAgain { cause: _ }
            | Self::Gate(_)
            | Self::Approved(_)
            | Self::AwaitingLock { holder: _ }
            | Self::Started { steps: _ }
            | Self::Wave { phase: _, wave: _ }
            | Self::Settled
            | Self::RollingBack { revision: _ }
            | Self::ProjectFinished { results: _ } => self,
        }
    }
}

fn as_seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}

/// The summary as it may be shown. The signatures are left out, since they are kept by identity.
pub(crate) fn masked_summary(summary: &Summary, mask: &NameMask) -> Summary {
    let Summary { outcome, revision, diagnostics, changed, not_started, notes, signatures: _ } = summary;
    Summary {
        outcome: *outcome,
        revision: *revision,
        diagnostics: diagnostics.iter().map(|it| mask.diagnostic(it)).collect(),
        changed: changed.iter().map(|id| mask.id(id)).collect(),
        not_started: not_started.iter().map(|id| mask.id(id)).collect(),
        notes: mask.text(notes),
        signatures: Default::default(),
    }
}

impl From<windlass_engine::Event> for Event {
    fn from(event: windlass_engine::Event) -> Self {
        use windlass_engine::Event as Engine;
        match event {
            Engine::AwaitingLock { holder } => Self::AwaitingLock { holder },
            Engine::Started { steps } => Self::Started { steps },
            Engine::Wave { phase, wave } => Self::Wave { phase, wave },
            Engine::Written { object, action } => Self::Written { object, action },
            Engine::Waiting { object, reason } => Self::Waiting { object, reason },
            Engine::Warning { diagnostic } => Self::Warning { diagnostic },
            Engine::Done { object, action } => Self::Done { object, action },
            Engine::Failed { object, action } => Self::Failed { object, action },
            Engine::Settling { objects, time, awaits } => Self::Settling { objects, time, awaits },
            Engine::Restoring { objects, steps } => Self::Restoring { objects, steps },
            Engine::Settled => Self::Settled,
            Engine::Canary(position) => Self::Canary(position),
            Engine::Measured { object, measurement } => Self::Measured { object, measurement },
        }
    }
}

impl Serialize for Envelope {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Line<'a> {
            #[serde(flatten)]
            event: &'a Event,
            app: Option<&'a str>,
            target: Option<&'a str>,
            time: Timestamp,
        }
        let app = self.app.as_deref();
        let name = app.map(|it| it.app.name.as_str());
        let target = app.and_then(|it| it.target.as_deref());
        Line { event: &self.event, app: name, target, time: self.time }.serialize(serializer)
    }
}

impl Serialize for UnitOutcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Ran(outcome) => outcome.serialize(serializer),
            Self::Unreachable => serializer.serialize_str("unreachable"),
            Self::Unknown => serializer.serialize_str("unknown"),
            Self::NotStarted { .. } => serializer.serialize_str("notStarted"),
        }
    }
}
