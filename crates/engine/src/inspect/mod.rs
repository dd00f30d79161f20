//! Questions about apps, none of which writes anything.

mod canaries;
mod deployed;
mod history;
mod list;
mod status;
mod watch;

pub use canaries::{CanaryRunStatus, CanaryStatus};
pub use deployed::{Deployed, deployed};
pub use history::{RevisionSummary, RollbackTarget, history, load_revision};
pub use list::{AppSummary, State, list};
pub use status::{AppStatus, ObjectStatus, is_broken, status};
pub use watch::{Change, WatchFilter, WatchScope};
