//! Turns rendered objects and a snapshot of the cluster into an ordered [`Plan`].
//!
//! Invariant: no I/O, clock or randomness. Time and the app's key arrive in the [`Snapshot`], and dry runs are
//! [`DryRun`]s that the caller answers.

mod canary;
mod candidate;
mod checks;
mod checksum;
mod compare;
mod constraints;
mod context;
mod desired;
mod digest;
mod directives;
mod document;
mod handover;
mod hooks;
mod ignore;
mod kinds;
mod manifest;
mod marks;
pub mod mirror;
mod name_mask;
mod only;
mod order;
mod ordinary;
mod pending_writes;
mod plan;
mod planner;
mod project_context;
mod prune;
mod record;
mod record_update;
mod rejection;
mod restore;
mod rights;
mod saved;
mod secrets;
mod sharing;
mod snapshot;
mod spellings;
mod volatile;

pub use canary::{CanaryDocument, CanaryPlan, CanaryPlanDocument, CanaryRun, CanaryStep};
pub use checksum::referenced_by;
pub use context::Request;
pub use desired::{Desired, Manifests, Schemas};
pub use digest::{AppKey, ManifestsDigest};
pub use directives::Phase;
pub use document::{ChangeDocument, ClusterIdentity, PLAN_FORMAT, PlanDocument, StepDocument};
pub use handover::{is_only_ours, word as shell_word};
pub use ignore::IgnoreRule;
pub use kinds::{Catalog, KindInfo, defined_by, is_secret, runs_to_completion};
pub use marks::{APP_LABEL, App};
pub use name_mask::NameMask;
pub use only::names_object;
pub use pending_writes::{KIND_NOT_SERVED, TransientRejection};
pub use plan::{Action, Goal, Options, Plan, Step, Wait, Wave, Write};
pub use planner::Planner;
pub use project_context::{Management, Neighbours, Original, ProjectContext, Suspension};
pub use record::{Entry, HookRun, JobRun, Origin, RECORD_FORMAT, Record, Revision, RevisionOutcome};
pub use record_update::RecordUpdate;
pub use rejection::{Cause, Rejection};
pub use rights::Right;
pub use saved::parse_saved;
pub use secrets::{HIDDEN, Redactor};
pub use snapshot::{DryRun, DryRunResult, Snapshot};
pub use windlass_merge::FIELD_MANAGER;
