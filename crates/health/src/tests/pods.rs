use windlass_manifest::Object;

use super::object;
use crate::{is_current_pod, pod_trouble};

fn trouble(fields: &str) -> String {
    let Some(trouble) = pod_trouble(&object("v1 Pod", fields)) else { return "fine".into() };
    let previous = if trouble.log_is_previous { " [previous]" } else { "" };
    let hopeless = if trouble.hopeless { " [hopeless]" } else { "" };
    format!(
        "{:?} {}: {}{previous}{hopeless}",
        trouble.kind,
        trouble.container.as_deref().unwrap_or("-"),
        trouble.message
    )
}

#[test]
fn reads_a_container() {
    let crashed = "restartCount: 3, lastState: {terminated: {exitCode: 1, message: hunter2}}";
    let waiting = |reason, message| format!("state: {{waiting: {{reason: {reason}, message: '{message}'}}}}");
    for (policy, container, want) in [
        (
            "Always",
            format!("{crashed}, {}", waiting("CrashLoopBackOff", "")),
            "CrashLoop a: exit 1, 3 restarts [previous]",
        ),
        ("Always", format!("{crashed}, state: {{running: {{}}}}"), "CrashLoop a: exit 1, 3 restarts [previous]"),
        ("Always", format!("{crashed}, state: {{running: {{}}}}, ready: true"), "fine"),
        ("Always", "restartCount: 1, state: {terminated: {exitCode: 0}}".into(), "CrashLoop a: exit 0, 1 restart"),
        ("OnFailure", "state: {terminated: {exitCode: 0}}".into(), "fine"),
        (
            "OnFailure",
            "state: {terminated: {exitCode: 137, reason: OOMKilled}}".into(),
            "CrashLoop a: exit 137 (out of memory)",
        ),
        (
            "Never",
            "state: {terminated: {exitCode: 128, reason: StartError, message: no such file}}".into(),
            "Failed a: exit 128 (no such file)",
        ),
        ("Always", waiting("ImagePullBackOff", "no such tag"), "ImagePull a: no such tag"),
        ("Always", waiting("InvalidImageName", ""), "ImagePull a: InvalidImageName [hopeless]"),
        ("Always", waiting("CreateContainerConfigError", "secret x not found"), "MissingConfig a: secret x not found"),
        (
            "Always",
            waiting("CreateContainerConfigError", "has runAsNonRoot"),
            "CannotStart a: has runAsNonRoot [hopeless]",
        ),
        ("Always", waiting("RunContainerError", "bad mount"), "CannotStart a: bad mount"),
        ("Always", waiting("ContainerCreating", ""), "NotReady a: ContainerCreating"),
        ("Always", "state: {running: {}}".into(), "NotReady a: running, but not ready"),
    ] {
        let pod =
            format!("spec: {{restartPolicy: {policy}}}, status: {{containerStatuses: [{{name: a, {container}}}]}}");
        assert_eq!(trouble(&pod), want, "{pod}");
    }
}

#[test]
fn finds_the_cause_in_a_pod() {
    let with_init = |policy: &str, init_policy: &str, init_exit: i64, main_state: &str| {
        format!(
            "spec: {{restartPolicy: {policy}, initContainers: [{{name: i, restartPolicy: {init_policy}}}]}},
             status: {{initContainerStatuses: [{{name: i, state: {{terminated: {{exitCode: {init_exit}}}}}}}],
                       containerStatuses: [{{name: a, state: {main_state}}}]}}"
        )
    };
    let initializing = "{waiting: {reason: PodInitializing}}";
    for (pod, want) in [
        ("status: {phase: Pending}", "NotReady -: not started"),
        ("status: {phase: Succeeded}", "fine"),
        ("metadata: {deletionTimestamp: x}, status: {phase: Pending}", "fine"),
        ("status: {conditions: [<PodScheduled False Unschedulable>]}", "Unschedulable -: Unschedulable"),
        ("status: {conditions: [<PodScheduled False SchedulingGated>]}", "NotReady -: SchedulingGated"),
        (
            "status: {conditions: [<Ready False ReadinessGatesNotReady>], containerStatuses: [{ready: true}]}",
            "NotReady -: ReadinessGatesNotReady",
        ),
        ("status: {phase: Failed, reason: Evicted, message: low on disk}", "Failed -: Evicted: low on disk"),
        (
            "status: {phase: Failed, containerStatuses: [{name: a, state: {terminated: {exitCode: 2}}}]}",
            "Failed a: exit 2",
        ),
        (
            "status: {containerStatuses: [{name: a, state: {running: {}}}, {name: b, state: {waiting: {reason: ErrImagePull}}}]}",
            "ImagePull b: ErrImagePull",
        ),
        (&with_init("Always", "null", 1, initializing), "CrashLoop i: exit 1"),
        (&with_init("Always", "null", 0, initializing), "NotReady a: PodInitializing"),
        (&with_init("Never", "Always", 0, initializing), "CrashLoop i: exit 0"),
        (&with_init("Never", "Always", 143, "{terminated: {exitCode: 0}}"), "fine"),
        (&with_init("Never", "Always", 143, "{terminated: {exitCode: 3}}"), "Failed a: exit 3"),
    ] {
        assert_eq!(trouble(pod), want, "{pod}");
    }
}

fn pod_of(owner: &str, labels: &str) -> Object {
    object("v1 Pod", &format!("metadata: {{uid: p, ownerReferences: [{{uid: {owner}}}], labels: {{{labels}}}}}"))
}

fn replica_set(uid: &str, owner: &str, image: &str) -> Object {
    let template = format!("{{metadata: {{labels: {{app: a, pod-template-hash: {uid}}}}}, spec: {{image: {image}}}}}");
    let fields =
        format!("metadata: {{uid: {uid}, ownerReferences: [{{uid: {owner}}}]}}, spec: {{template: {template}}}");
    object("apps/v1 ReplicaSet", &fields)
}

#[test]
fn tells_current_pods_from_old_ones() {
    let sets = [replica_set("old", "w", "v1"), replica_set("new", "w", "v2"), replica_set("foreign", "x", "v2")];
    let workload = |type_name, observed: &str| {
        let fields = format!(
            "metadata: {{uid: w, generation: 2, annotations: {{deprecated.daemonset.template.generation: '2'}}}},
             spec: {{template: {{metadata: {{labels: {{app: a}}}}, spec: {{image: v2}}}}}},
             status: {{observedGeneration: {observed}, updateRevision: r2, currentPodHash: h2}}"
        );
        object(type_name, &fields)
    };
    for (want, type_name, pod) in [
        (true, "apps/v1 Deployment", pod_of("new", "")),
        (false, "apps/v1 Deployment", pod_of("old", "")),
        (false, "apps/v1 Deployment", pod_of("foreign", "")),
        (true, "apps/v1 StatefulSet", pod_of("w", "controller-revision-hash: r2")),
        (false, "apps/v1 StatefulSet", pod_of("w", "controller-revision-hash: r1")),
        (false, "apps/v1 StatefulSet", pod_of("x", "controller-revision-hash: r2")),
        (true, "apps/v1 DaemonSet", pod_of("w", "pod-template-generation: '2'")),
        (false, "apps/v1 DaemonSet", pod_of("w", "pod-template-generation: '1'")),
        (true, "apps/v1 ReplicaSet", pod_of("w", "")),
        (true, "argoproj.io/v1alpha1 Rollout", pod_of("new", "rollouts-pod-template-hash: h2")),
        (false, "argoproj.io/v1alpha1 Rollout", pod_of("old", "rollouts-pod-template-hash: h1")),
        (false, "argoproj.io/v1alpha1 Rollout", pod_of("foreign", "rollouts-pod-template-hash: h2")),
    ] {
        assert_eq!(is_current_pod(&workload(type_name, "2"), &pod, &sets), want, "{type_name} {pod:?}");
        assert!(!is_current_pod(&workload(type_name, "1"), &pod, &sets), "stale {type_name}");
    }
    let job = object("batch/v1 Job", "metadata: {uid: w, generation: 1}");
    let mut pod = pod_of("w", "");
    assert!(is_current_pod(&job, &pod, &[]));
    assert!(!is_current_pod(&job, &pod_of("namesake", ""), &[]));
    assert!(is_current_pod(&pod, &pod, &[]));
    pod.set_at(&["metadata", "deletionTimestamp"], "now");
    assert!(!is_current_pod(&job, &pod, &[]));
}
