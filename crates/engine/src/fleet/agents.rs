//! Reads the Leases of agents: which are alive, and what they say.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use windlass_manifest::Object;
use windlass_plan::{AgentSource, Bulletin};

use crate::cluster::{Cluster, Collection};
use crate::lease::is_renewed;

/// The label that all agents of one repository, path and ref share, however they are narrowed.
pub const AGENT_SOURCE_LABEL: &str = "windlass.dev/agent-source";
/// The annotation of a replica's Lease that holds its [`Bulletin`].
pub const BULLETIN: &str = "windlass.dev/bulletin";
/// How far this machine's clock may be ahead of an agent's.
const CLOCK_SKEW: Duration = Duration::from_secs(45);

/// The living agents of one cluster, as far as their Leases may be read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentLeases {
    /// The namespaces that could be read. The empty name stands for all.
    namespaces: BTreeSet<String>,
    replicas: Vec<Replica>,
}

#[derive(Clone, Debug, PartialEq)]
struct Replica {
    namespace: String,
    source: String,
    bulletin: Bulletin,
}

/// Lists the agents of all namespaces. If that is not allowed, it lists those of `namespaces`.
pub async fn read_agents(cluster: &Cluster, namespaces: &BTreeSet<String>) -> AgentLeases {
    let mut leases = AgentLeases::default();
    for namespace in [&String::new()].into_iter().chain(namespaces) {
        let collection = Collection::new("coordination.k8s.io", "v1", "Lease", namespace);
        let Ok(listed) = cluster.list_cached(&collection, AGENT_SOURCE_LABEL).await else { continue };
        let now = Timestamp::now();
        leases.replicas.extend(listed.iter().filter(|lease| is_renewed(lease, now, CLOCK_SKEW)).map(Replica::of));
        leases.namespaces.insert(namespace.clone());
        if namespace.is_empty() {
            break;
        }
    }
    leases
}

impl Replica {
    fn of(lease: &Object) -> Self {
        Self {
            namespace: lease.namespace().into(),
            source: lease.label(AGENT_SOURCE_LABEL).unwrap_or_default().into(),
            bulletin: lease.annotation(BULLETIN).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default(),
        }
    }
}

impl AgentLeases {
    /// What each living replica of this agent says. It is `None` if its Leases could not be read.
    pub fn bulletins_of(&self, agent: &AgentSource) -> Option<Vec<&Bulletin>> {
        let source = agent.label_value();
        let replicas = self.replicas.iter().filter(|it| it.namespace == agent.namespace && it.source == source);
        let is_read = self.namespaces.contains("") || self.namespaces.contains(&agent.namespace);
        is_read.then(|| replicas.map(|replica| &replica.bulletin).collect())
    }

    /// What all living replicas say.
    pub fn bulletins(&self) -> impl Iterator<Item = &Bulletin> {
        self.replicas.iter().map(|replica| &replica.bulletin)
    }
}
