//! Reads the cluster, executes plans, and keeps the record and the lock. The engine works on one app at a time and has
//! no policy: its caller decides what is approved, and what follows a failure.
//!
//! # The protocol of a run
//!
//! 1. [`Connection::open`] gives a [`Cluster`], and [`Cluster::masking`] a handle on it for this run.
//! 2. [`plan`] reads the cluster, has the server dry-run each write, and gives a [`Planned`]. It writes nothing.
//! 3. The caller has the plan approved. A plan that needs no writing goes on to step 7, without a lock.
//! 4. [`Exemptions::grant`] gets the run past the app's own webhooks that are down; if it has written, the caller plans
//!    again. [`Planned::prepare_to_lock`] creates the app's namespace, and asks a canary that is in the way to withdraw.
//! 5. [`Lock::acquire`] takes the app's lock.
//! 6. If [`Planned::is_stale`], another run may have written since step 2. The caller plans again under the lock, and
//!    sees that the approval covers the new plan. Then [`Planned::set_origin`] says where the revision comes from.
//! 7. [`Planned::execute`] carries the plan out, at once or by canary, and gives a [`Summary`].
//! 8. [`Lock::release`] gives the lock back, and then [`Exemptions::end`] undoes step 4, however the run has ended.
//!
//! # The protocol of `promote` and `abort`
//!
//! 1. [`send_command`] stores the command, and gives a [`SentCommand`].
//! 2. If [`SentCommand::needs_lock`], the caller races [`Lock::acquire`] against [`SentCommand::taken`]. If it gives
//!    up on both, it calls [`SentCommand::discard`].
//! 3. [`SentCommand::finish`] runs the canary if the command is still there, and the caller releases any lock.
//!
//! # What leaves the engine
//!
//! The engine prints nothing. It emits [`Event`]s, and logs through `tracing`: each attempt at a request under the
//! target `windlass::request`, and each retry under `windlass::retry`. The log is masked. Events, diagnostics and
//! summaries hold no secret value except in the names of objects, which the caller masks with the handle's mask.
//!
//! Every public future and stream is `Send`.

mod canary;
mod cluster;
mod event;
mod evidence;
mod execute;
mod exemptions;
pub mod fleet;
mod generated;
mod inspect;
pub mod lease;
mod lock;
mod lookups;
mod observe;
mod planning;
mod run;
mod selectors;
mod signature;
mod stand_ins;
mod store;

pub use canary::{CanaryCommand, CommandResult, SentCommand, send_command};
pub use cluster::{BearerToken, Cluster, Collection, Connection, Endpoint, Listing};
pub use event::{Emit, Event, Outcome, SettlingFor, Summary};
pub use execute::{Halt, Timing};
pub use exemptions::Exemptions;
pub use generated::settle_generated;
pub use inspect::{
    AppHealth, AppStatus, AppSummary, CanaryPlace, CanaryRunStatus, CanaryStatus, Change, Deployed, HealthTracker,
    ImageChange, ListedApp, LogItem, LogLine, LogOptions, ObjectStatus, PodStatus, Presence, Recheck, Reread,
    RevisedObject, RevisionSummary, RollbackTarget, Seen, Soaked, State, TrackedObject, WatchFilter, WatchScope,
    deployed, find_helm_release, health, healthy_since, history, list, list_with_health, load_revision, logs,
    repository_of, revision_diff, revision_objects, status,
};
pub use lease::LockTimings;
pub use lock::Lock;
pub use planning::Planned;
pub use run::plan;
pub use signature::{Signature, Version};
pub use store::{
    RecordSummary, StoredGate, gate_id, is_installed_without_record, may_read_revisions, record_summary, resume,
    set_report, suspend,
};
