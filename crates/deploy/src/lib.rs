//! The one way to deploy. The command line and the agent call this crate, and never the engine's plan, lock or executor.
//!
//! A [`Deployer`] stands for one [`Project`]; a PATH is a project of one app. [`Deployer::plan`] gives a [`Proposal`], and
//! writes nothing. [`Deployer::run`] shows the proposal, has it approved, and carries it out as a stream of [`Envelope`]s.
//!
//! Invariant: every event, document, status and error that leaves this crate is masked already.
//! Invariant: an app's lock is taken in one place, `run/lock.rs`.
//! Invariant: every future and stream is `Send`. Large futures are boxed, so that a debug build fits the 2 MiB stack of a
//! runtime's worker thread.
//!
//! | module | job |
//! |---|---|
//! | `deployer` | holds the project, its connections, and what is known of its units |
//! | `stages` | says which units may start |
//! | `subject` | masks a commit's subject |
//! | `gates` | holds a release until its stage has soaked and is approved |
//! | `document` | the plan as it is shown and saved |
//! | `event` | what a run reports |
//! | `plan` | makes proposals: for a project, for a deployed app, or for one unit under the agent |
//! | `run` | approves, locks, executes and rolls back; promotes and aborts |
//! | `queries` | what needs no plan: one app's status, history, logs and revisions; `suspend` and `resume` |
//! | `fleet` | every app at every target, read once or followed |
//! | `drift` | what somebody has changed in the cluster |

mod deployer;
mod document;
mod drift;
mod event;
pub mod fleet;
mod gates;
mod plan;
mod queries;
mod run;
mod stages;
mod subject;

pub use deployer::Deployer;
pub use document::{Document, GateDocument, HeldEntry, ProjectDocument, ProjectEntry, Since};
pub use drift::Drift;
pub use event::{AppRef, Envelope, Event, ReplanCause, UnitOutcome, UnitResult};
pub use gates::{AtGate, Passage};
pub use plan::{
    AppPlan, AppliedObject, Choices, EarlierUnits, Intent, MirrorFacts, ObjectDiff, PriorTrouble, Proposal, Provenance,
    RenderedUnit,
};
pub use queries::{AppList, AtTarget, DetailedStatus, Logs, deployed_apps, list};
pub use run::{AppRun, Approval, Ask, Ending, OnFailure, Report, Run, RunPolicy, Seen, until_stopped};
pub use stages::{FailureScope, Gate, Obstacle, Progress, Scheduler};
pub use tokio_util::sync::CancellationToken;
pub use windlass_engine::{
    AppHealth, AppStatus, AppSummary, CanaryCommand, CanaryPlace, CanaryRunStatus, CanaryStatus, Connection, Halt,
    HealthTracker, ImageChange, ListedApp, LockTimings, LogItem, LogLine, LogOptions, ObjectStatus, Outcome, PodStatus,
    Presence, Recheck, RecordSummary, Reread, RevisedObject, RevisionSummary, SettlingFor, State, Summary,
    TrackedObject, repository_of,
};
pub use windlass_project::checks::{Runner, add_departed};
pub use windlass_project::import::{Access, Hold, WorkingTree};
pub use windlass_project::{
    Agent, Baseline, Clusters, Inclusion, Input, LiveInputs, Location, Overrides, Project, Unit,
};

/// All that is wrong, warnings included.
type Problems = Vec<windlass_manifest::Diagnostic>;
