//! Reads the cluster, executes plans, and keeps the record and the lock.
//!
//! A run is [`plan`], then [`Planned::lock`] and [`Planned::execute`]. It prints nothing: it emits [`Event`]s.

mod canary;
mod cluster;
mod event;
mod evidence;
mod execute;
mod history;
mod inspect;
mod lock;
mod notices;
mod observe;
mod peers;
mod planning;
mod store;
mod watch;

pub use canary::{CanaryCommand, CanaryRunStatus, CanaryStatus, CommandResult, send_command};
pub use cluster::{Cluster, Connection, Retry};
pub use event::{Emit, Event, Outcome, Summary};
pub use history::{RevisionSummary, RollbackTarget, history, load_revision};
pub use inspect::{
    AppStatus, AppSummary, Deployed, ObjectStatus, RecordSummary, State, deployed, list, record_summary, status,
};
pub use lock::Lock;
pub use peers::Peers;
pub use planning::{Planned, plan};
pub use store::{resume, suspend};
pub use watch::{Change, Signature, WatchFilter, WatchScope};
