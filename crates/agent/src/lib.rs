//! Follows a git repository, and keeps its project applied.
//!
//! One task, [`conductor`], owns all state. It hears of commits from [`follower`], of other replicas from [`replicas`]
//! and of changes in the clusters from [`lookout`], and starts a [`pass`] over a unit when [`slot`] says that one is due.
//!
//! Invariant: an agent stores nothing but its Lease. Whatever it knows, a successor learns from git and the records.
//! Invariant: the app's lock alone keeps two replicas from writing at once; sharing the apps out only saves work.

mod conductor;
mod follower;
mod http;
mod lookout;
mod metrics;
mod notice;
mod pass;
mod replicas;
mod slot;

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use conductor::Conductor;
use follower::Follower;
use metrics::Metrics;
pub use notice::{Notice, Reason};
use replicas::Replicas;
use windlass_manifest::Diagnostic;
use windlass_project::Clusters;

#[derive(Clone)]
pub struct Settings {
    pub repository: String,
    pub reference: String,
    /// In the repository: the project's file, or its directory.
    pub path: PathBuf,
    pub interval: Duration,
    /// How often an app is rendered and planned though nothing is known to have changed.
    pub resync: Duration,
    /// For the apps that have none of their own.
    pub timeout: Duration,
    /// If any are given, only these.
    pub apps: Vec<String>,
    pub targets: Vec<String>,
}

impl Settings {
    /// What the records of its apps call this agent.
    fn name(&self) -> String {
        windlass_fetch::address::place(&self.repository, Path::new(""))
    }
}

/// Where the agent's words go.
pub trait Listener {
    fn hear(&self, notice: &Notice);

    /// Secret values that the names of objects in later notices may hold.
    fn conceal(&self, values: BTreeSet<String>);

    /// `text` without those.
    fn concealed(&self, text: &str) -> String;
}

/// Runs until `stop` completes. The only errors are those that keep it from starting.
pub async fn run(
    settings: Settings,
    clusters: Clusters,
    socket: TcpListener,
    listener: &dyn Listener,
    stop: impl Future<Output = ()>,
) -> Result<(), Diagnostic> {
    let metrics = Arc::new(Metrics::new());
    let follower = Follower::new(settings.clone()).await?;
    http::start(socket, metrics.clone())?;
    let home = clusters.get(None).await?;
    let namespace = clusters.namespace.as_deref().unwrap_or(home.default_namespace());
    let replicas = Replicas::join(&home, namespace, &settings).await?;
    Conductor::new(&settings, &clusters, &metrics, listener, (home, replicas)).run(follower, stop).await;
    Ok(())
}

/// Doubles with each failure in a row.
fn back_off(first: Duration, failures: u32, longest: Duration) -> Duration {
    first.saturating_mul(1 << failures.saturating_sub(1).min(16)).min(longest)
}
