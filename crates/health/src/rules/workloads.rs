//! The rules for the built-in controllers of pods.

use jiff::Timestamp;
use windlass_manifest::Object;

use super::AWAITING_CONTROLLER;
use crate::condition::Conditions;
use crate::fields::{count, is_set, is_stale, status_text};
use crate::health::Health;
use crate::health::Status::{Degraded, Healthy, Progressing, Suspended};

/// The desired number of replicas. It is zero when absent, which no count falls short of.
fn replicas(live: &Object) -> i64 {
    live.i64_at(&["spec", "replicas"]).unwrap_or(0)
}

/// A message such as "2 of 3 replicas ready".
pub fn progress(part: i64, whole: i64, what: &str) -> String {
    format!("{part} of {whole} {what}")
}

/// The verdict on a workload that still has replicas of an earlier revision.
pub fn old_replicas(left: i64) -> Health {
    Progressing.because(format!("{left} old {} still running", if left == 1 { "replica" } else { "replicas" }))
}

pub fn deployment(live: &Object) -> Health {
    if is_set(live, "paused") {
        return Suspended.because("paused");
    }
    if is_stale(live) {
        return Progressing.because(AWAITING_CONTROLLER);
    }
    let updated = count(live, "updatedReplicas");
    let available = count(live, "availableReplicas");
    let old = count(live, "replicas").saturating_sub(updated);
    // Until the old pods are gone a Recreate has no new ReplicaSet, and its conditions are still those of the
    // revision before, whose failure must not count against this one.
    if live.str_at(&["spec", "strategy", "type"]) == Some("Recreate") && updated == 0 && old > 0 {
        return old_replicas(old);
    }
    let conditions = Conditions::of(live);
    let replica_failure = conditions.if_true("ReplicaFailure");
    if let Some(overdue) = conditions.with_reason("Progressing", &["ProgressDeadlineExceeded"]) {
        replica_failure.unwrap_or(overdue).means(Degraded)
    } else if updated < replicas(live) {
        match replica_failure {
            Some(replica_failure) => replica_failure.means(Progressing),
            None => Progressing.because(progress(updated, replicas(live), "replicas updated")),
        }
    } else if old > 0 {
        old_replicas(old)
    } else {
        let status = if available < updated { Progressing } else { Healthy };
        status.because(progress(available, updated, "replicas available"))
    }
}

pub fn stateful_set(live: &Object) -> Health {
    if count(live, "observedGeneration") == 0 || is_stale(live) {
        return Progressing.because(AWAITING_CONTROLLER);
    }
    let ready = count(live, "readyReplicas");
    let updated = count(live, "updatedReplicas");
    let readiness = progress(ready, replicas(live), "replicas ready");
    if ready < replicas(live) {
        return Progressing.because(readiness);
    }
    let rolling_update = live.at(&["spec", "updateStrategy", "rollingUpdate"]).filter(|block| !block.is_null());
    match (live.str_at(&["spec", "updateStrategy", "type"]), rolling_update) {
        (Some("RollingUpdate"), Some(block)) => {
            let due = block.i64_at(&["partition"]).map_or(0, |partition| replicas(live).saturating_sub(partition));
            if updated < due {
                return Progressing.because(progress(updated, due, "replicas updated"));
            }
        }
        (Some("OnDelete"), _) => {}
        // The two are equal after a rollback, and in a StatefulSet that has just adopted its pods.
        _ if status_text(live, "updateRevision") != status_text(live, "currentRevision")
            || (!status_text(live, "updateRevision").is_empty() && updated < replicas(live)) =>
        {
            return Progressing.because(progress(updated, replicas(live), "replicas updated"));
        }
        _ => {}
    }
    Healthy.because(readiness)
}

pub fn daemon_set(live: &Object) -> Health {
    if is_stale(live) {
        return Progressing.because(AWAITING_CONTROLLER);
    }
    let desired = count(live, "desiredNumberScheduled");
    let updated = count(live, "updatedNumberScheduled");
    let available = count(live, "numberAvailable");
    let availability = progress(available, desired, "pods available");
    if live.str_at(&["spec", "updateStrategy", "type"]) == Some("OnDelete") {
        Healthy.because(availability)
    } else if updated < desired {
        Progressing.because(progress(updated, desired, "pods updated"))
    } else if available < desired {
        Progressing.because(availability)
    } else {
        Healthy.because(availability)
    }
}

pub fn replica_set(live: &Object) -> Health {
    if is_stale(live) {
        return Progressing.because(AWAITING_CONTROLLER);
    }
    if let Some(replica_failure) = Conditions::of(live).if_true("ReplicaFailure") {
        return replica_failure.means(Degraded);
    }
    let available = count(live, "availableReplicas");
    let status = if available < replicas(live) { Progressing } else { Healthy };
    status.because(progress(available, replicas(live), "replicas available"))
}

pub fn job(live: &Object) -> Health {
    let conditions = Conditions::of(live);
    if let Some(failure) = conditions.if_true("Failed") {
        failure.means(Degraded)
    } else if conditions.is_true("Suspended") {
        Suspended.because("suspended")
    } else if conditions.is_true("Complete") {
        Healthy.because("completed")
    } else {
        Progressing.because(match (count(live, "active"), count(live, "succeeded"), count(live, "failed")) {
            (0, 0, 0) => "waiting for its first pod".to_owned(),
            (_, 0, 0) => "running".to_owned(),
            (active, succeeded, failed) => format!("{active} running, {succeeded} succeeded, {failed} failed"),
        })
    }
}

pub fn cron_job(live: &Object) -> Health {
    if is_set(live, "suspend") {
        return Healthy.because("suspended");
    }
    if live.get("status").is_none_or(|status| status.is_null()) {
        return Progressing.because(AWAITING_CONTROLLER);
    }
    let time = |field| status_text(live, field).parse::<Timestamp>().ok();
    if let (Some(succeeded), Some(scheduled)) = (time("lastSuccessfulTime"), time("lastScheduleTime"))
        && succeeded < scheduled
        && live.items_at(&["status", "active"]).is_empty()
    {
        Degraded.because("its last run did not succeed")
    } else {
        Healthy.because("")
    }
}
