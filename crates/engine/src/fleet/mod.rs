//! All the apps of one cluster at a glance: read once, or followed.
//!
//! Invariant: the requests grow with the kinds of the apps, and with the apps that are in trouble. No app that is
//! well costs one of its own.
//!
//! | module | job |
//! |---|---|
//! | `bookkeeping` | lists the records, gates and locks of a scope |
//! | `state` | adds the health of the objects, which gives an [`AppState`] |
//! | `agents` | reads what agents say in their Leases |
//! | `news` | watches the cluster |
//! | `follower` | reads the apps again that have changed |
//! | `details` | reads what is shown of one app only when somebody asks |

mod agents;
mod bookkeeping;
mod details;
mod follower;
mod news;
mod state;

pub use agents::{AGENT_SOURCE_LABEL, AgentLeases, BULLETIN, read_agents};
pub use bookkeeping::Scope;
pub use details::{
    AppEvent, ObjectDetails, ObjectPage, ObjectQuery, ObjectRow, app_events, named_outline, object_details, object_page,
};
pub use follower::Follower;
pub use state::{AppState, AppStates, Deployment, Edit, HeldLock, read_states};
