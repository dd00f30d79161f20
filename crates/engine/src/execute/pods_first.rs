//! Waits for the pods behind a webhook, which could not be created once it is registered.

use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::Instant;
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{PodCounts, PodsFirst};

use super::pauses::Pauses;
use crate::cluster::Cluster;

/// Once one pod is there, the others are waited for only this long after the last progress. A pod may need the webhook's
/// configuration to become ready, and the next pod may be created only then.
const PATIENCE: Duration = Duration::from_secs(30);

/// Waits until the workloads have created their pods. It fails if one has none at `deadline`.
pub(crate) async fn await_pods(
    cluster: &Cluster,
    pods: &PodsFirst,
    deadline: Instant,
    report: impl Fn(String),
) -> Result<(), Diagnostic> {
    let waits = pods.workloads.iter().map(|id| await_pods_of(cluster, id, pods.until_ready, deadline, &report));
    try_join_all(waits).await.map(drop)
}

async fn await_pods_of(
    cluster: &Cluster,
    id: &ObjectId,
    until_ready: bool,
    deadline: Instant,
    report: &impl Fn(String),
) -> Result<(), Diagnostic> {
    // Half of the time that is left stays for the pods that do need the configuration.
    let patience = PATIENCE.min(deadline.saturating_duration_since(Instant::now()) / 2);
    let mut last_counts = None;
    let mut progressed_at = Instant::now();
    let mut pauses = Pauses::default();
    while let Some(workload) = cluster.get_preferred(id).await? {
        let counts = PodCounts::of(&workload);
        if counts != last_counts {
            (last_counts, progressed_at) = (counts, Instant::now());
        }
        let is_late = Instant::now() >= deadline;
        if let Some(PodCounts { wanted, created, ready, .. }) = counts {
            let is_complete = created >= wanted && (!until_ready || ready > 0 || wanted == 0);
            if is_complete || (created > 0 && (is_late || progressed_at.elapsed() >= patience)) {
                break;
            }
        }
        if is_late {
            let error =
                Diagnostic::error(format!("{id:#} has created no pod by the timeout, so its webhook is not written"));
            return Err(error.hint("see its events with `kubectl describe`"));
        }
        pauses.pause(|| report(format!("waits for the pods of {id}"))).await;
    }
    Ok(())
}
