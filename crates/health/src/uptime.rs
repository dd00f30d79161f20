//! What a pod's status tells of how long it has been up.

use std::time::Duration;

use jiff::Timestamp;
use windlass_manifest::{Node, Object};

/// A container that has exited after a longer run than this is in no crash loop.
pub const LONGEST_RUN_IN_A_LOOP: Duration = Duration::from_secs(120);
/// The seconds by which a container must outlive its last run. Times are whole seconds, and a kubelet reports late.
pub(crate) const MARGIN: i64 = 4;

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

/// Whether a pod is not ready, though it has been since the last of its containers started.
pub(crate) fn has_lost_readiness(pod: &Object) -> bool {
    let starts = containers(pod).filter_map(|container| second_at(container, &["state", "running", "startedAt"]));
    starts.max().is_some_and(|started| has_lost_readiness_after(pod, started))
}

/// Whether a pod is not ready, and was still ready at some time after `second`.
pub(crate) fn has_lost_readiness_after(pod: &Object, second: i64) -> bool {
    let mut conditions = pod.items_at(&["status", "conditions"]).iter();
    let Some(ready) = conditions.find(|condition| condition.str_at(&["type"]) == Some("Ready")) else { return false };
    let changed = second_at(ready, &["lastTransitionTime"]);
    ready.str_at(&["status"]) != Some("True") && changed.is_some_and(|changed| changed > second)
}

/// The time at `path`, in seconds since 1970.
pub(crate) fn second_at(node: &Node, path: &[&str]) -> Option<i64> {
    Some(node.str_at(path)?.parse::<Timestamp>().ok()?.as_second())
}

/// Since when the pod has been ready, if it is.
pub fn ready_since(pod: &Object) -> Option<Timestamp> {
    let mut conditions = pod.items_at(&["status", "conditions"]).iter();
    let ready =
        conditions.find(|it| it.str_at(&["type"]) == Some("Ready") && it.str_at(&["status"]) == Some("True"))?;
    Some(ready.str_at(&["lastTransitionTime"]).and_then(|time| time.parse().ok()).unwrap_or_default())
}

/// How much longer the pod's containers have to run until each has outlived the short run that ended in its last crash.
///
/// It is never more than that run and a margin, whatever this machine's clock says.
pub fn time_to_outlive_crash(pod: &Object, now: Timestamp) -> Duration {
    let left_of = |container: &Node| {
        let started = second_at(container, &["state", "running", "startedAt"])?;
        let last_ended = second_at(container, &["lastState", "terminated", "finishedAt"])?;
        let last_run = (last_ended - second_at(container, &["lastState", "terminated", "startedAt"])?).max(0);
        if last_run.unsigned_abs() > LONGEST_RUN_IN_A_LOOP.as_secs() {
            return None;
        }
        u64::try_from(last_run + MARGIN - (now.as_second() - started).max(0)).ok()
    };
    Duration::from_secs(containers(pod).filter_map(left_of).max().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_container_has_to_outlive_a_short_run_that_crashed() {
        let at = |second: i64| Timestamp::from_second(1000 + second).unwrap();
        for (why, last_run, up_for, want) in [
            ("just restarted", 13, 1, 16),
            ("has outlived it", 13, 17, 0),
            ("long past it", 13, 500, 0),
            ("a long run is no loop", 600, 1, 0),
            ("a clock that is behind", 13, -900, 17),
        ] {
            let last = json!({"terminated": {"startedAt": at(-10 - last_run), "finishedAt": at(-10)}});
            let container = json!({"state": {"running": {"startedAt": at(0)}}, "lastState": last});
            let pod = json!({"status": {"containerStatuses": [container]}}).into();
            assert_eq!(time_to_outlive_crash(&pod, at(up_for)).as_secs(), want, "{why}");
        }
    }
}
