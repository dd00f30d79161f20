//! Finds out whether the agent that an app's record names is still alive. An app has one agent at a time.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;
use windlass_deploy::Clusters;
use windlass_engine::Cluster;
use windlass_plan::AgentSource;

use super::leases::{self, LeaseTimer};

/// How long an answer is believed, so that the apps of one agent share a request.
const FRESH_FOR: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Liveness {
    Alive,
    Dead,
    /// The agent's Leases are on a cluster, or in a namespace, that this agent cannot read.
    Unknown,
}

pub(crate) struct OtherAgents {
    /// What this agent follows.
    pub own_source: AgentSource,
    home: Cluster,
    clusters: Clusters,
    /// What is known of each other agent, by the JSON of its source.
    known: Mutex<HashMap<String, Known>>,
}

#[derive(Default)]
struct Known {
    timer: LeaseTimer,
    last_answer: Option<(Liveness, Instant)>,
}

impl OtherAgents {
    pub fn new(own_source: AgentSource, home: Cluster, clusters: Clusters) -> Self {
        Self { own_source, home, clusters, known: Mutex::default() }
    }

    /// Whether `source` is the repository, path and ref that this agent follows, so that the two would agree.
    pub fn follows_the_same(&self, source: &AgentSource) -> bool {
        source.place == self.own_source.place && source.reference == self.own_source.reference
    }

    /// Whether any agent that follows `source` renews a Lease. `of_app` is the cluster of the app that names it.
    pub async fn liveness(&self, source: &AgentSource, of_app: &Cluster) -> Liveness {
        let mut all = self.known.lock().await;
        let known = all.entry(serde_json::json!(source).to_string()).or_default();
        if let Some((liveness, at)) = known.last_answer
            && at.elapsed() < FRESH_FOR
        {
            return liveness;
        }
        let mut liveness = Liveness::Unknown;
        if let Some(cluster) = self.cluster_of(source, of_app).await
            && let Ok(leases) = leases::of_source(&cluster, source).await
        {
            liveness = if known.timer.living(&leases).is_empty() { Liveness::Dead } else { Liveness::Alive };
        }
        known.last_answer = Some((liveness, Instant::now()));
        liveness
    }

    /// The cluster that has the Leases of `source`, if this agent reaches it.
    async fn cluster_of(&self, source: &AgentSource, of_app: &Cluster) -> Option<Cluster> {
        for cluster in [&self.home, of_app] {
            if cluster.identity().await.is_same(&source.cluster) {
                return Some(cluster.clone());
            }
        }
        // This agent's kubeconfig may know that cluster under the same name.
        let named = self.clusters.get(Some(&source.cluster.context)).await.ok()?;
        if named.identity().await.is_same(&source.cluster) { Some(named) } else { None }
    }
}
