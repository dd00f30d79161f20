//! Tells a pod that has recovered from one that is only between two crashes.
//!
//! A container's status has just its last run, so that is what the present one is measured against.

use jiff::Timestamp;
use windlass_manifest::{Node, Object};

use crate::pod_trouble::{TroubleKind, pod_trouble};
use crate::uptime::{self, MARGIN, containers, second_at};

/// A container in a crash loop is expected to crash again after as long as it last ran, up to this many seconds.
const LONGEST_RUN_IN_A_LOOP: i64 = uptime::LONGEST_RUN_IN_A_LOOP.as_secs().cast_signed();
/// A run of more seconds than this may also be the calm between two separate outages.
const SHORT_RUN: i64 = 30;
/// A crash outside a loop says little of when the next would come. This many seconds are assumed.
const ASSUMED_RUN: i64 = 3;
/// A crash after this many seconds has nothing to do with earlier ones. A kubelet then forgets its back-off too.
const LONG_RUN: i64 = 600;
/// No restart matters after this many seconds.
pub(crate) const FORGOTTEN_AFTER: i64 = LONGEST_RUN_IN_A_LOOP + MARGIN;

/// A pod whose container crashes or cannot be started.
pub(crate) struct FailingPod {
    pub description: String,
    /// The pod is ready for the moment, between two crashes.
    pub is_ready: bool,
    /// The pod has crashed for the first time in a long while, which one of many may do without harm.
    pub is_first_crash: bool,
}

pub(crate) fn failing_pod(pod: &Object, now: Timestamp) -> Option<FailingPod> {
    use TroubleKind::{CannotStart, CrashLoop, ImagePull, MissingConfig};
    if let Some(trouble) = pod_trouble(pod) {
        if !matches!(trouble.kind, CrashLoop | ImagePull | MissingConfig | CannotStart) {
            return None;
        }
        return Some(FailingPod {
            description: describe(pod, trouble.container.as_deref(), &trouble.message),
            is_ready: false,
            is_first_crash: trouble.kind == CrashLoop && !containers(pod).any(keeps_crashing),
        });
    }
    if pod.is_terminating() {
        return None;
    }
    let container = containers(pod).find(|container| is_between_crashes(pod, container, now))?;
    Some(FailingPod {
        description: describe_restart(pod, container),
        is_ready: true,
        is_first_crash: !keeps_crashing(container),
    })
}

/// Describes a container of the pod that has restarted too lately to be relied on, even if it has crashed only once.
pub(crate) fn recent_restart(pod: &Object, now: Timestamp) -> Option<String> {
    if pod.is_terminating() {
        return None;
    }
    for container in containers(pod) {
        let (Some(uptime), Some(last_run)) = (uptime(container, now), last_run(container)) else { continue };
        let needed = if last_run <= LONGEST_RUN_IN_A_LOOP { last_run + MARGIN } else { SHORT_RUN };
        if uptime < needed {
            return Some(describe_restart(pod, container));
        }
    }
    None
}

fn describe(pod: &Object, container: Option<&str>, message: &str) -> String {
    match container {
        Some(name) => format!("{}, container {name}: {message}", pod.id()),
        None => format!("{}: {message}", pod.id()),
    }
}

fn describe_restart(pod: &Object, container: &Node) -> String {
    let code = container.i64_at(&["lastState", "terminated", "exitCode"]).unwrap_or(0);
    describe(pod, container.str_at(&["name"]), &format!("has only just restarted after exit {code}"))
}

/// Whether a container runs, but is expected to crash again.
fn is_between_crashes(pod: &Object, container: &Node, now: Timestamp) -> bool {
    let (Some(uptime), Some(last_run)) = (uptime(container, now), last_run(container)) else { return false };
    let expected_run = if is_in_loop(pod, container, last_run) { last_run } else { last_run.min(ASSUMED_RUN) };
    uptime < expected_run + MARGIN
}

/// Whether a container crashes again and again, after runs like its last.
fn is_in_loop(pod: &Object, container: &Node, last_run: i64) -> bool {
    if !keeps_crashing(container) || last_run > LONGEST_RUN_IN_A_LOOP {
        return false;
    }
    if last_run <= SHORT_RUN {
        return true;
    }
    // If the pod is too young for its earlier runs to have been half as long, those were another outage.
    let created = second_at(pod, &["metadata", "creationTimestamp"]);
    let last_started = second_at(container, &["lastState", "terminated", "startedAt"]);
    let (Some(created), Some(last_started)) = (created, last_started) else { return true };
    let earlier_runs = restart_count(container) - 1;
    last_started - created >= earlier_runs.saturating_mul(last_run / 2)
}

/// Whether a container has been restarted more than once, and its last run was not long.
fn keeps_crashing(container: &Node) -> bool {
    restart_count(container) >= 2 && last_run(container).is_none_or(|run| run < LONG_RUN)
}

fn restart_count(container: &Node) -> i64 {
    container.i64_at(&["restartCount"]).unwrap_or(0)
}

/// The seconds for which a container has been running, if it is.
fn uptime(container: &Node, now: Timestamp) -> Option<i64> {
    Some(now.as_second() - second_at(container, &["state", "running", "startedAt"])?)
}

/// The seconds for which a container ran before it last exited.
fn last_run(container: &Node) -> Option<i64> {
    let end = container.at(&["state", "terminated"]).or(container.at(&["lastState", "terminated"]))?;
    let finished = second_at(end, &["finishedAt"])?;
    Some(finished - second_at(end, &["startedAt"]).unwrap_or(finished))
}
