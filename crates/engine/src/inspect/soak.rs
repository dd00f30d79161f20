//! Since when an app has been healthy. That is read from the cluster, so that every run and replica finds the same.

use jiff::Timestamp;
use windlass_health as health;
use windlass_manifest::{Diagnostic, Node, Object, ObjectId};
use windlass_plan::{App, has_ended, makes_pods};

use super::pods::{PodOwner, pods_of};
use super::verdict::has_no_status;
use crate::cluster::Cluster;
use crate::observe::read_some;
use crate::store::{read_record, read_secret_revisions};

/// What an app has to show for a soak.
#[derive(Clone, Copy)]
pub struct Soaked {
    /// The last time at which a release ended, or anything showed that the app did not work.
    pub since: Timestamp,
    /// When the current revision was completed, if it is a rollback.
    pub rolled_back: Option<Timestamp>,
}

/// It is `None` if the app is not deployed or has a release under way. Whether it is healthy now is the caller's to ask.
pub async fn healthy_since(cluster: &Cluster, app: &App) -> Result<Option<Soaked>, Diagnostic> {
    let Some(stored) = read_record(cluster, app).await? else { return Ok(None) };
    let record = &stored.record;
    let Some(last) = record.last.as_ref().filter(|_| record.pending.is_none()) else { return Ok(None) };
    read_secret_revisions(cluster, app, record).await?;
    let keeps_running = |id: &ObjectId| !has_no_status(id) && id.group != "batch" && !record.inventory[id].hook;
    let found = read_some(cluster, app, record, keeps_running).await;
    let owners: Vec<_> = found.live.iter().filter_map(|(id, live)| PodOwner::of(id, Some(live))).collect();
    let pods = pods_of(cluster, &owners).await.ok();

    let completed = last.completed.unwrap_or(last.started);
    let mut since = completed;
    for (id, live) in &found.live {
        // A Deployment is not Available for a moment whenever it scales up, so its pods are asked where they can be.
        if pods.is_none() || !makes_pods(id) {
            since = since.max(ready_since(live).unwrap_or(since));
        }
    }
    for of_owner in pods.unwrap_or_default().chunk_by(|(a, _), (b, _)| a == b) {
        let pods: Vec<_> = of_owner.iter().map(|(_, pod)| pod).filter(|pod| !has_ended(pod)).collect();
        since = since.max(served_since(&pods).unwrap_or(since));
    }
    Ok(Some(Soaked { since, rolled_back: last.origin.rollback_to.map(|_| completed) }))
}

fn ready_since(live: &Object) -> Option<Timestamp> {
    let is_readiness = |it: &&Node| matches!(it.str_at(&["type"]), Some("Ready" | "Available"));
    let conditions = live.items_at(&["status", "conditions"]).iter().filter(is_readiness);
    conditions.filter_map(|condition| condition.str_at(&["lastTransitionTime"])?.parse().ok()).max()
}

/// Since when one of a workload's pods has been ready, and none has restarted.
fn served_since(pods: &[&Object]) -> Option<Timestamp> {
    let oldest = pods.iter().filter_map(|pod| health::ready_since(pod)).min();
    pods.iter().filter_map(|pod| health::restarted_at(pod)).chain(oldest).max()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_new_pod_beside_an_old_one_keeps_the_time_and_a_restart_does_not() {
        let time = |second| Timestamp::from_second(second).unwrap();
        let pod = |(ready, restarts): &(i64, i64)| -> Object {
            let container = json!({"restartCount": restarts, "state": {"running": {"startedAt": time(*ready)}}});
            let condition = json!({"type": "Ready", "status": "True", "lastTransitionTime": time(*ready)});
            json!({"status": {"conditions": [condition], "containerStatuses": [container]}}).into()
        };
        for (pods, want) in [(&[(10, 0), (50, 0)][..], Some(10)), (&[(10, 0), (50, 1)], Some(50)), (&[], None)] {
            let pods: Vec<_> = pods.iter().map(pod).collect();
            assert_eq!(served_since(&Vec::from_iter(&pods)), want.map(time));
        }
    }
}
