//! Workloads with their pods, at 100 s after 1970.

use jiff::Timestamp;
use serde_json::{Value, json};
use windlass_manifest::Object;

use super::object;
use crate::{Concern, Status, assess, depends_on_pods, finding};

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
    pod(0, started, json!({"ready": true, "restartCount": restarts, "state": state, "lastState": last}))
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
        ("a while after that", 1, 1, restarted(3, 90, 7), (Healthy, Concern::None)),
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
    assert_eq!([60, 100].map(|now| depends_on_pods(&live, &assess(&live), at(now))), [true, false]);
}

#[test]
fn a_custom_object_is_suspect_unless_it_works_meanwhile() {
    for (conditions, want) in [
        ("<Ready True>", Concern::None),
        ("<Reconciling True>, <Ready True>", Concern::Changing),
        ("<Ready False>", Concern::Suspect),
        ("<Stalled True>", Concern::Failed),
    ] {
        let live = object("example.com/v1 Widget", &format!("status: {{conditions: [{conditions}]}}"));
        assert_eq!(judge(&live, &[]).1, want, "{conditions}");
    }
}
