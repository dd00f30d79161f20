//! Finds out whether the agent that an app's record names is still alive. An app has one agent at a time.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;
use windlass_deploy::Clusters;
use windlass_engine::Cluster;
use windlass_manifest::Object;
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
    seen_alive_at: Option<Instant>,
}

impl Known {
    /// An agent that has removed its Lease counts as alive for `grace`, so that a restart does not cost it its apps.
    fn judge(&mut self, leases: &[Object], grace: Duration) -> Liveness {
        if !self.timer.living(leases).is_empty() {
            self.seen_alive_at = Some(Instant::now());
            return Liveness::Alive;
        }
        let may_be_restarting = leases.is_empty() && self.seen_alive_at.is_some_and(|at| at.elapsed() < grace);
        if may_be_restarting { Liveness::Alive } else { Liveness::Dead }
    }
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
        match self.look_up(source, of_app).await {
            Liveness::Unknown if source.may_be_gone => Liveness::Dead,
            liveness => liveness,
        }
    }

    async fn look_up(&self, source: &AgentSource, of_app: &Cluster) -> Liveness {
        let mut all = self.known.lock().await;
        let key = serde_json::json!(AgentSource { may_be_gone: false, ..source.clone() }).to_string();
        let known = all.entry(key).or_default();
        if let Some((liveness, at)) = known.last_answer
            && at.elapsed() < FRESH_FOR
        {
            return liveness;
        }
        let mut liveness = Liveness::Unknown;
        if let Some(cluster) = self.cluster_of(source, of_app).await
            && let Ok(leases) = leases::of_source(&cluster, source).await
        {
            liveness = known.judge(&leases, self.clusters.lock_duration());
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

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::time::advance;

    use super::*;

    const GRACE: Duration = Duration::from_secs(15);

    fn lease(version: &str) -> [Object; 1] {
        let metadata = json!({"name": "first", "resourceVersion": version});
        [json!({"metadata": metadata, "spec": {"renewTime": jiff::Timestamp::now()}}).into()]
    }

    #[tokio::test(start_paused = true)]
    async fn an_agent_outlives_a_restart_but_not_a_lease_that_stands_still() {
        let mut known = Known::default();
        for (seconds, leases, is_alive, why) in [
            (0, &[][..], false, "it was never seen"),
            (1, &lease("1"), true, "it has a Lease"),
            (14, &[], true, "it may be restarting"),
            (2, &[], false, "it has not come back"),
            (1, &lease("2"), true, "it has come back"),
            (15, &lease("2"), true, "its Lease has not run out"),
            (1, &lease("2"), false, "it was killed"),
        ] {
            advance(Duration::from_secs(seconds)).await;
            assert_eq!(known.judge(leases, GRACE) == Liveness::Alive, is_alive, "{why}");
        }
    }
}
