//! Questions about apps, none of which writes anything.

mod canaries;
mod declared;
mod deployed;
mod health;
mod helm_release;
mod history;
mod list;
mod redaction;
mod status;
mod survey;
mod verdict;
mod watch;
mod writer;

pub use canaries::{CanaryRunStatus, CanaryStatus};
pub use deployed::{Deployed, deployed};
pub use health::{AppHealth, HealthTracker, Presence, Reread, TrackedObject, health};
pub use helm_release::find_helm_release;
pub use history::{RevisionSummary, RollbackTarget, history, load_revision};
pub use list::{AppSummary, ListedApp, State, list, list_with_health};
pub use status::{AppStatus, ObjectStatus, status};
pub use verdict::Recheck;
pub use watch::{Change, Seen, WatchFilter, WatchScope};
