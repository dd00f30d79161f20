//! What a pod's status tells of how long it has been up.

use jiff::Timestamp;
use windlass_manifest::{Node, Object};

/// The statuses of all the pod's containers, its init containers first.
pub(crate) fn containers(pod: &Object) -> impl Iterator<Item = &Node> {
    pod.items_at(&["status", "initContainerStatuses"]).iter().chain(pod.items_at(&["status", "containerStatuses"]))
}

/// How often the pod's containers have been restarted in all.
pub fn restarts(pod: &Object) -> i64 {
    containers(pod).filter_map(|container| container.i64_at(&["restartCount"])).fold(0, i64::saturating_add)
}

/// When the latest restart of a container that now runs was.
pub fn restarted_at(pod: &Object) -> Option<Timestamp> {
    let restarted = containers(pod).filter(|container| container.i64_at(&["restartCount"]).unwrap_or(0) > 0);
    restarted.filter_map(|container| container.str_at(&["state", "running", "startedAt"])?.parse().ok()).max()
}

/// Since when the pod has been ready, if it is.
pub fn ready_since(pod: &Object) -> Option<Timestamp> {
    let mut conditions = pod.items_at(&["status", "conditions"]).iter();
    let ready =
        conditions.find(|it| it.str_at(&["type"]) == Some("Ready") && it.str_at(&["status"]) == Some("True"))?;
    Some(ready.str_at(&["lastTransitionTime"]).and_then(|time| time.parse().ok()).unwrap_or_default())
}
