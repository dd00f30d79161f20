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
//! | `document` | the plan as it is shown and saved |
//! | `event` | what a run reports |
//! | `plan` | makes proposals: for a project, for a deployed app, or for one unit under the agent |
//! | `run` | approves, locks, executes and rolls back; promotes and aborts |
//! | `queries` | `list`, `status`, `history`, `suspend` and `resume`, and a unit's present health |

mod deployer;
mod document;
mod event;
mod plan;
mod queries;
mod run;
mod stages;

pub use deployer::Deployer;
pub use document::{Document, HeldEntry, ProjectDocument, ProjectEntry};
pub use event::{AppRef, Envelope, Event, ReplanCause, UnitOutcome, UnitResult};
pub use plan::{
    AppPlan, AppliedObject, Choices, EarlierUnits, Intent, MirrorFacts, ObjectDiff, PriorTrouble, Proposal,
    RenderedUnit,
};
pub use queries::{AppList, AtTarget, deployed_apps, list};
pub use run::{AppRun, Approval, Ask, Ending, OnFailure, Report, Run, RunPolicy, until_stopped};
pub use stages::{FailureScope, Gate, Obstacle, Progress, Scheduler};
pub use tokio_util::sync::CancellationToken;
pub use windlass_engine::{
    AppHealth, AppStatus, AppSummary, CanaryCommand, CanaryStatus, Connection, Halt, HealthTracker, ListedApp,
    LockTimings, ObjectStatus, Outcome, Presence, Recheck, RecordSummary, Reread, RevisionSummary, SettlingFor, State,
    Summary, TrackedObject,
};
pub use windlass_project::checks::{Runner, add_departed};
pub use windlass_project::import::{Access, Hold, WorkingTree};
pub use windlass_project::{Agent, Clusters, Inclusion, Input, LiveInputs, Location, Overrides, Project, Unit};

/// All that is wrong, warnings included.
type Problems = Vec<windlass_manifest::Diagnostic>;
