//! The Leases by which agents show that they are alive. Each replica renews one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::StreamExt;
use futures::stream::BoxStream;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use windlass_engine::fleet::{AGENT_SOURCE_LABEL, BULLETIN};
use windlass_engine::{Cluster, Collection, lease};
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{AgentSource, Bulletin, Rejection};

use super::Note;

/// The label that the replicas of one agent share.
const GROUP_LABEL: &str = "windlass.dev/agent";
/// The annotation in which a replica tells the others of pushes, and how far it has come with a commit.
const NOTE: &str = "windlass.dev/replica";
/// A Lease this old is not worth waiting out, since no clock is that far off.
const LONG_DEAD: SignedDuration = SignedDuration::from_mins(10);

/// A short label value that stands for `text`.
pub(super) fn label_value(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..5])
}

async fn list(cluster: &Cluster, namespace: &str, selector: &str) -> Result<Vec<Object>, Rejection> {
    let leases = Collection::new("coordination.k8s.io", "v1", "Lease", namespace);
    Ok(cluster.list(&leases, Some(("labelSelector", selector))).await?.objects)
}

/// The Leases of all agents that follow `source`.
pub(super) async fn of_source(cluster: &Cluster, source: &AgentSource) -> Result<Vec<Object>, Rejection> {
    list(cluster, &source.namespace, &format!("{AGENT_SOURCE_LABEL}={}", source.label_value())).await
}

/// Times Leases on this process's clock, as the app's lock does, so that clocks need not agree.
#[derive(Default)]
pub(super) struct LeaseTimer {
    versions: HashMap<String, Version>,
}

struct Version {
    resource_version: String,
    first_seen: Instant,
}

impl LeaseTimer {
    /// Takes in a list of Leases, and returns the names of those that are still being renewed.
    pub fn living(&mut self, leases: &[Object]) -> BTreeSet<String> {
        let mut earlier = std::mem::take(&mut self.versions);
        let mut living = BTreeSet::new();
        for lease in leases {
            let resource_version = lease.metadata("resourceVersion").unwrap_or_default().to_owned();
            let unchanged = earlier.remove(lease.name()).filter(|known| known.resource_version == resource_version);
            let has_run_out = |known: &Version| known.first_seen.elapsed() > lease::DURATION || is_long_dead(lease);
            if !unchanged.as_ref().is_some_and(has_run_out) {
                living.insert(lease.name().to_owned());
            }
            let version = unchanged.unwrap_or(Version { resource_version, first_seen: Instant::now() });
            self.versions.insert(lease.name().into(), version);
        }
        living
    }
}

fn note_of(lease: &Object) -> Note {
    lease.annotation(NOTE).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

fn is_long_dead(lease: &Object) -> bool {
    let renewed = lease.str_at(&["spec", "renewTime"]).and_then(|time| time.parse::<Timestamp>().ok());
    renewed.is_none_or(|renewed| Timestamp::now().duration_since(renewed) > LONG_DEAD)
}

/// This replica's Lease, and its view of those of the other replicas.
pub(super) struct OwnLease {
    pub id: ObjectId,
    cluster: Cluster,
    group: String,
    source: String,
    timer: LeaseTimer,
}

impl OwnLease {
    /// `group` is a label value that the replicas share.
    pub fn new(cluster: &Cluster, source: &AgentSource, group: String) -> Self {
        let name = format!("windlass-agent.{group}.{:08x}", getrandom::u32().unwrap_or_else(|_| std::process::id()));
        Self {
            id: ObjectId::new("coordination.k8s.io", "Lease", &source.namespace, &name),
            cluster: cluster.urgent(),
            group,
            source: source.label_value(),
            timer: LeaseTimer::default(),
        }
    }

    /// Renews this replica's Lease, removes those of dead replicas, and returns the notes of the living ones by their names.
    pub async fn renew(&mut self, bulletin: &Bulletin, note: &Note) -> Result<BTreeMap<String, Note>, Diagnostic> {
        let others = self.write(bulletin, note).await.map_err(|why| {
            let text = format!("cannot renew the agent's Lease in {}: {}", self.id.namespace, why.message);
            Diagnostic::error(text)
                .hint("see that the namespace exists, and that Leases may be listed and written there")
        })?;
        let living = self.timer.living(&others);
        for dead in others.iter().filter(|lease| !living.contains(lease.name())) {
            // If this fails, another survivor has been quicker, or the next renewal tries again.
            let _ = self.cluster.delete(dead).await;
        }
        let living = others.iter().filter(|lease| living.contains(lease.name()));
        let notes = living.map(|lease| (lease.name().to_owned(), note_of(lease)));
        Ok(notes.chain([(self.id.name.to_string(), note.clone())]).collect())
    }

    /// Streams the name and the note of each replica whose Lease is written. It is silent if Leases may not be watched.
    pub fn watch_notes(&self) -> BoxStream<'static, (String, Note)> {
        let leases = Collection::new("coordination.k8s.io", "v1", "Lease", &self.id.namespace);
        let changes = self.cluster.watch_changes(leases, format!("{GROUP_LABEL}={}", self.group));
        changes.map(|lease| (lease.name().to_owned(), note_of(&lease))).boxed()
    }

    /// Writes this replica's Lease, and returns those of the others.
    async fn write(&self, bulletin: &Bulletin, note: &Note) -> Result<Vec<Object>, Rejection> {
        let mut leases = list(&self.cluster, &self.id.namespace, &format!("{GROUP_LABEL}={}", self.group)).await?;
        let holder = gethostname::gethostname().to_string_lossy().into_owned();
        let renewed = |mut lease: Object| {
            lease.set_at(&["metadata", "annotations", BULLETIN], json!(bulletin).to_string());
            lease.set_at(&["metadata", "annotations", NOTE], json!(note).to_string());
            lease::renewed(lease, &holder)
        };
        if let Some(index) = leases.iter().position(|lease| lease.id() == self.id) {
            self.cluster.update(&renewed(leases.remove(index))).await?;
        } else {
            let mut new = lease::new_lease(&self.id, (GROUP_LABEL, &self.group));
            new.set_at(&["metadata", "labels", AGENT_SOURCE_LABEL], self.source.as_str());
            self.cluster.create(&renewed(new)).await?;
        }
        Ok(leases)
    }

    /// Deletes this replica's Lease, so that the others take over at once. If this fails, the Lease runs out.
    pub async fn remove(&self) {
        if let Ok(Some(lease)) = self.cluster.get(&self.id, "v1").await {
            let _ = self.cluster.delete(&lease).await;
        }
    }
}
