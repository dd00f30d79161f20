//! Workloads with their pods, at 100 s after 1970.

use jiff::Timestamp;
use serde_json::{Value, json};
use windlass_manifest::Object;

use super::object;
use crate::{Basis, Concern, Health, Status, assess, depends_on_pods, finding, pod_trouble};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn deployment(wanted: i64, available: i64) -> Object {
    let status = format!("replicas: {wanted}, updatedReplicas: {wanted}, availableReplicas: {available}");
    object(
        "apps/v1 Deployment",
        &format!("metadata: {{name: web}}, spec: {{replicas: {wanted}}}, status: {{{status}}}"),
    )
}

/// A pod of `web` that was created at `created`, and whose readiness last changed at `changed`.
fn pod(created: i64, changed: i64, mut container: Value) -> Object {
    container["name"] = "main".into();
    let ready = if container["ready"] == true { "True" } else { "False" };
    let owners = json!([{"kind": "ReplicaSet", "name": "web-abc"}, {"uid": "its-uid"}]);
    let labels = json!({"pod-template-hash": "abc", "rollouts-pod-template-hash": "abc"});
    let conditions = json!([{"type": "Ready", "status": ready, "lastTransitionTime": at(changed)}]);
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "p", "creationTimestamp": at(created), "labels": labels, "ownerReferences": owners},
        "status": {"phase": "Running", "conditions": conditions, "containerStatuses": [container]},
    })
    .into()
}

fn waiting(reason: &str, restarts: i64) -> Object {
    pod(0, 0, json!({"restartCount": restarts, "state": {"waiting": {"reason": reason}}}))
}

fn unready(started: i64, changed: i64) -> Object {
    pod(started, changed, json!({"state": {"running": {"startedAt": at(started)}}}))
}

/// A ready pod that has been up for `uptime` seconds, after a run of `last_run` seconds.
fn restarted(restarts: i64, last_run: i64, uptime: i64) -> Object {
    let started = 100 - uptime;
    let last = json!({"terminated": {"exitCode": 1, "startedAt": at(started - last_run), "finishedAt": at(started)}});
    let state = json!({"running": {"startedAt": at(started)}});
    pod(-1000, started, json!({"ready": true, "restartCount": restarts, "state": state, "lastState": last}))
}

/// A pod that was restarted at 10 s, and has not been ready since `changed`.
fn unready_after_a_crash(changed: i64) -> Object {
    let last = json!({"terminated": {"exitCode": 1, "startedAt": at(0), "finishedAt": at(9)}});
    pod(0, changed, json!({"restartCount": 5, "state": {"running": {"startedAt": at(10)}}, "lastState": last}))
}

fn judge(live: &Object, pods: &[Object]) -> (Status, Concern) {
    let found = finding(live, assess(live), pods, at(100));
    (found.health.status, found.concern)
}

#[test]
fn an_outage_is_told_from_ordinary_change() {
    use Concern::{Changing, Failed, Starting, Suspect};
    use Status::{Degraded, Healthy, Progressing};
    let stopping = |second| {
        let mut pod = waiting("CrashLoopBackOff", 3);
        pod.set_at(&["metadata", "deletionTimestamp"], at(second).to_string());
        pod
    };
    for (case, wanted, available, pod, want) in [
        ("a crash loop", 1, 0, waiting("CrashLoopBackOff", 3), (Degraded, Failed)),
        ("no image", 2, 0, waiting("ImagePullBackOff", 0), (Degraded, Failed)),
        ("cannot start", 1, 0, waiting("RunContainerError", 0), (Degraded, Failed)),
        ("ready between two crashes", 1, 1, restarted(3, 0, 1), (Degraded, Failed)),
        ("ready between two slow crashes", 1, 1, restarted(3, 20, 21), (Degraded, Failed)),
        ("has outlived its last run", 1, 1, restarted(3, 5, 9), (Healthy, Concern::None)),
        ("one crash, a while ago", 1, 1, restarted(1, 20, 7), (Healthy, Concern::None)),
        ("just after the crash that ends a long run", 1, 1, restarted(1, 90, 1), (Degraded, Failed)),
        ("a while after that", 1, 1, restarted(1, 90, 7), (Healthy, Concern::None)),
        ("a loop of runs of 35 s", 1, 1, restarted(3, 35, 15), (Degraded, Failed)),
        ("a loop of runs of 2 minutes", 1, 1, restarted(2, 120, 123), (Degraded, Failed)),
        ("has outlived that too", 1, 1, restarted(2, 120, 124), (Healthy, Concern::None)),
        ("longer runs are no loop", 1, 1, restarted(3, 121, 7), (Healthy, Concern::None)),
        ("a calm between two outages is none", 1, 1, restarted(40, 90, 7), (Healthy, Concern::None)),
        ("not ready since its crash", 1, 0, unready_after_a_crash(9), (Degraded, Failed)),
        ("not ready long after its crash", 1, 0, unready_after_a_crash(95), (Progressing, Suspect)),
        ("one of three crashes now and then", 3, 3, restarted(5, 9000, 1), (Healthy, Concern::None)),
        ("one of three keeps crashing", 3, 2, waiting("CrashLoopBackOff", 3), (Progressing, Suspect)),
        ("and is ready for a moment", 3, 3, restarted(3, 0, 1), (Progressing, Suspect)),
        ("one of three has crashed once", 3, 2, waiting("CrashLoopBackOff", 1), (Progressing, Changing)),
        ("scaling up", 3, 2, unready(95, 95), (Progressing, Changing)),
        ("scaled to zero", 0, 0, waiting("CrashLoopBackOff", 3), (Healthy, Concern::None)),
        ("the only pod is starting", 1, 0, unready(80, 80), (Progressing, Starting)),
        ("and takes too long", 1, 0, unready(30, 30), (Progressing, Suspect)),
        ("the only pod is stopping", 1, 0, stopping(90), (Progressing, Starting)),
        ("and never does", 1, 0, stopping(10), (Progressing, Suspect)),
        ("the only pod has lost its readiness", 1, 0, unready(80, 95), (Progressing, Suspect)),
    ] {
        assert_eq!(judge(&deployment(wanted, available), &[pod]), want, "{case}");
    }
}

#[test]
fn every_kind_of_workload_is_degraded_with_its_pods_trouble() {
    let wants_one = "metadata: {name: web, uid: its-uid}, spec: {replicas: 1}, status: {desiredNumberScheduled: 1}";
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Rollout"] {
        let group = if kind == "Rollout" { "argoproj.io" } else { "apps" };
        let live = object(&format!("{group}/v1 {kind}"), wants_one);
        let health = finding(&live, assess(&live), &[waiting("ErrImagePull", 0)], at(100)).health;
        assert_eq!(health.status, Status::Degraded, "{kind}");
        assert_eq!(health.message, "Pod/p, container main: ErrImagePull");
    }
}

#[test]
fn anothers_pod_says_nothing() {
    let mut pod = waiting("CrashLoopBackOff", 3);
    let owners = Object::from(json!({"owners": [{"kind": "ReplicaSet", "name": "web-canary-abc"}]}));
    pod.set_at(&["metadata", "ownerReferences"], owners.get("owners").unwrap().clone());
    assert_eq!(judge(&deployment(1, 1), &[pod]), (Status::Healthy, Concern::None));
}

#[test]
fn the_pods_of_a_workload_that_has_long_been_healthy_need_no_reading() {
    let mut live = deployment(1, 1);
    let managers = Object::from(json!({"managers": [{"subresource": "status", "time": at(50)}]}));
    live.set_at(&["metadata", "managedFields"], managers.get("managers").unwrap().clone());
    assert_eq!([170, 180].map(|now| depends_on_pods(&live, &assess(&live), at(now))), [true, false]);
}

#[test]
fn a_custom_object_is_suspect_unless_it_works_meanwhile() {
    for (status, want) in [
        ("conditions: [<Ready True>]", Concern::None),
        ("conditions: [<Reconciling True>, <Ready True>]", Concern::Changing),
        ("conditions: [<Ready False>]", Concern::Suspect),
        ("conditions: [<Stalled True>]", Concern::Failed),
        ("phase: Running, replicas: 4, readyReplicas: 3", Concern::Changing),
        ("phase: Running, conditions: [<Reconciling True>]", Concern::Changing),
        ("phase: Upgrading, instances: 3, readyInstances: 2", Concern::Changing),
        ("ready: 2/3", Concern::Changing),
        ("ready: 0/3", Concern::Suspect),
        ("phase: Running, replicas: 4, readyReplicas: 0", Concern::Suspect),
        ("phase: Running, replicas: 4, readyReplicas: 3, conditions: [<Ready False>]", Concern::Suspect),
        ("phase: Running, ready: false", Concern::Suspect),
        ("phase: NotReady, replicas: 4, readyReplicas: 3", Concern::Suspect),
        ("phase: Failed, replicas: 4, readyReplicas: 3", Concern::Suspect),
        ("phase: Pending", Concern::Suspect),
    ] {
        assert_eq!(judge(&object("example.com/v1 Widget", &format!("status: {{{status}}}")), &[]).1, want, "{status}");
    }
}

#[test]
fn a_container_may_crash_again_until_it_has_outlived_its_last_short_run() {
    for (last_run, uptime, want) in
        [(12, 11, true), (12, 16, false), (90, 93, true), (90, 94, false), (9000, 29, true), (9000, 30, false)]
    {
        let pod = restarted(1, last_run, uptime);
        let live = deployment(1, 1);
        let of_workload = finding(&live, assess(&live), std::slice::from_ref(&pod), at(100));
        let of_bare_pod = finding(&pod, assess(&pod), &[], at(100));
        for found in [of_workload, of_bare_pod] {
            assert_eq!((found.health.status, found.may_crash_again), (Status::Healthy, want), "{last_run} {uptime}");
        }
    }
    assert_eq!(judge(&restarted(3, 20, 5), &[]), (Status::Degraded, Concern::Failed));
}

#[test]
fn a_workload_is_down_unless_its_pods_are_only_being_replaced() {
    let mut stopping = unready(10, 95);
    stopping.set_at(&["metadata", "deletionTimestamp"], at(95).to_string());
    for (case, available, old_pod, want) in [
        ("the old pod is stopping", 0, stopping, false),
        ("the old pod has lost its readiness", 0, unready(10, 95), true),
        ("another pod is available", 1, unready(10, 95), false),
    ] {
        let live = deployment(2, available);
        assert_eq!(finding(&live, assess(&live), &[unready(90, 90), old_pod], at(100)).is_down, want, "{case}");
    }
}

#[test]
fn a_paused_deployment_is_suspended_unless_it_has_pods_and_they_are_down() {
    let paused = |status| {
        object("apps/v1 Deployment", &format!("metadata: {{name: web}}, spec: {{paused: true}}, status: {{{status}}}"))
    };
    assert_eq!(judge(&paused(""), &[]), (Status::Suspended, Concern::None));
    assert_eq!(judge(&paused("replicas: 1"), &[unready(10, 95)]), (Status::Progressing, Concern::Suspect));
}

#[test]
fn a_users_rule_does_not_hide_a_crash_loop_with_no_pod_available() {
    use Status::{Degraded, Healthy, Progressing};
    for (by_rule, available, pod, want) in [
        (Progressing, 0, waiting("CrashLoopBackOff", 3), Degraded),
        (Healthy, 1, restarted(3, 0, 1), Degraded),
        (Healthy, 1, waiting("CrashLoopBackOff", 3), Healthy),
        (Healthy, 0, unready(10, 95), Healthy),
    ] {
        let health = Health { status: by_rule, message: String::new(), basis: Basis::UserRule };
        let found = finding(&deployment(2, available), health, &[pod], at(100));
        assert_eq!(found.health.status, want, "{by_rule} with {available} available");
    }
}

#[test]
fn a_container_that_has_been_ready_since_its_restart_is_in_no_crash_loop() {
    let messages = [9, 95].map(|changed| pod_trouble(&unready_after_a_crash(changed)).unwrap().message);
    assert_eq!(messages, ["exit 1, 5 restarts", "running, but not ready"]);
}
