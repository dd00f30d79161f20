//! Questions about apps, none of which writes anything.

pub(crate) mod canaries;
mod declared;
mod deployed;
pub(crate) mod health;
mod helm_release;
mod history;
mod list;
mod logs;
pub(crate) mod pods;
pub(crate) mod redaction;
mod revisions;
mod soak;
pub(crate) mod status;
pub(crate) mod survey;
pub(crate) mod verdict;
mod watch;
mod writer;

pub use canaries::{CanaryPlace, CanaryRunStatus, CanaryStatus};
pub use deployed::{Deployed, deployed};
pub use health::{AppHealth, HealthTracker, Presence, Reread, TrackedObject, health};
pub use helm_release::find_helm_release;
pub use history::{ImageChange, RevisionSummary, RollbackTarget, history, load_revision, repository_of};
pub use list::{AppSummary, ListedApp, State, list, list_with_health};
pub use logs::{LogItem, LogLine, LogOptions, logs};
pub use pods::PodStatus;
pub use revisions::{RevisedObject, revision_diff, revision_objects};
pub use soak::{Soaked, healthy_since};
pub use status::{AppStatus, ObjectStatus, status};
pub use verdict::Recheck;
pub use watch::{Change, Seen, WatchFilter, WatchScope};
