//! Which claims grow, which sizes stay, and which pods are deleted.

use serde_json::json;
use windlass_plan::{Goal, Options};

use crate::Cluster;
use crate::cluster::{changes, document};
use crate::objects::object;

fn with_size(size: &str) -> String {
    let templates = json!([{"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": size}}}}]);
    format!("StatefulSet/db /spec/volumeClaimTemplates:={templates}")
}

fn claim(name: &str, request: &str, capacity: &str) -> String {
    let status = format!("/status/phase=Bound /status/capacity/storage={capacity}");
    format!("PersistentVolumeClaim/{name} /spec/resources/requests/storage={request} {status}")
}

#[test]
fn only_the_claims_that_are_too_small_grow() {
    for (name, request, capacity, size, want) in [
        ("data-db-0", "1Gi", "1Gi", "2Gi", "Update data-db-0, Replace db"),
        ("data-db-9", "1Gi", "1Gi", "1.1G", "Update data-db-9, Replace db"),
        ("data-db-0", "3Gi", "1Gi", "2Gi", "Replace db"),
        ("data-db-0", "1Gi", "2048Mi", "2Gi", "Replace db"),
        ("data-db-1-0", "1Gi", "1Gi", "2Gi", "Replace db"),
        ("log-db-0", "1Gi", "1Gi", "2Gi", "Replace db"),
        ("data-db-0", "1Gi", "1Gi", "1G", ""),
    ] {
        let mut cluster = Cluster::with(&[&with_size("1Gi")]);
        cluster.add(object(&claim(name, request, capacity)));
        let plan = cluster.plan(&[&with_size(size)], Goal::Apply, Options::default());
        assert_eq!(changes(&plan), want, "{name} at {request} with {capacity}, to {size}");
    }
}

#[test]
fn a_new_set_grows_the_claims_that_it_finds() {
    let unbound = "PersistentVolumeClaim/data-db-0 /spec/resources/requests/storage=1Gi /status/phase=Pending";
    for (claim, want) in [
        (claim("data-db-0", "1Gi", "1Gi"), "Update data-db-0, Create db"),
        (claim("data-db-0", "3Gi", "3Gi"), "Create db"),
        (claim("data-db-0", "1Gi", "2Gi"), "Create db"),
        (claim("data-db-0", "2Gi", "1Gi"), "Create db"),
        (claim("log-db-0", "1Gi", "1Gi"), "Create db"),
        (unbound.into(), "Create db"),
    ] {
        let mut cluster = Cluster::with(&["Service/other"]);
        cluster.add(object(&claim));
        let plan = cluster.plan(&["Service/other", &with_size("2Gi")], Goal::Apply, Options::default());
        assert_eq!(changes(&plan), want, "{claim}");
    }
}

#[test]
fn a_template_gets_smaller_unless_one_of_its_volumes_is_larger() {
    let refused = "/status/allocatedResourceStatuses/storage=ControllerResizeInfeasible";
    let unbound = "PersistentVolumeClaim/data-db-0 /spec/resources/requests/storage=9Gi /status/phase=Pending";
    for (claim, want, warnings) in [
        (claim("data-db-0", "9Gi", "9Gi"), "", 0),
        (claim("data-db-7", "9Gi", "1Gi"), "", 0),
        (claim("log-db-0", "9Gi", "9Gi"), "Replace db", 0),
        (format!("{} {refused}", claim("data-db-0", "9Gi", "1Gi")), "Update data-db-0, Replace db", 0),
        (unbound.into(), "Replace db", 1),
    ] {
        let mut cluster = Cluster::with(&[&with_size("9Gi")]);
        cluster.add(object(&claim));
        let plan = cluster.plan(&[&with_size("2Gi")], Goal::Apply, Options::default());
        assert_eq!((changes(&plan).as_str(), plan.warnings.len()), (want, warnings), "{claim}");
    }
}

#[test]
fn a_claim_that_is_not_bound_refuses_growth_unless_the_flag_leaves_it_out() {
    let mut cluster = Cluster::with(&[&with_size("1Gi")]);
    cluster.add(object("PersistentVolumeClaim/data-db-0 /spec/resources/requests/storage=1Gi /status/phase=Pending"));
    assert!(cluster.refusals(&[&with_size("2Gi")], Options::default())[0].contains("--replace-immutable"));
    let options = Options { replace_immutable: true, ..Options::default() };
    let plan = cluster.plan(&[&with_size("2Gi")], Goal::Apply, options);
    assert_eq!(changes(&plan), "Replace db");
    assert!(plan.warnings[0].message.contains("data-db-0"));
}

#[test]
fn a_larger_claim_stays_unless_its_storage_has_refused_that_size() {
    let refused = "/status/allocatedResourceStatuses/storage=ControllerResizeInfeasible";
    let manifest = |size: &str| format!("PersistentVolumeClaim/own /spec/resources/requests/storage={size}");
    for (status, size, want) in [("", "2Gi", ""), (refused, "2Gi", "Update own"), (refused, "1Gi", "")] {
        let mut cluster = Cluster::with(&[&manifest("9Gi")]);
        let live = object(&format!("{} {status}", claim("own", "9Gi", "1Gi")));
        cluster.get("own").set_at(&["status"], live.get("status").unwrap().clone());
        let plan = cluster.plan(&[&manifest(size)], Goal::Apply, Options::default());
        let notes: Vec<_> = document(&plan).unchanged.into_iter().flat_map(|step| step.notes).collect();
        assert_eq!((changes(&plan).as_str(), notes.len()), (want, usize::from(want.is_empty())), "{status} {size}");
    }
}

#[test]
fn only_a_pod_that_holds_up_the_update_is_deleted() {
    let partition = "/spec/updateStrategy/rollingUpdate/partition:=1";
    let raised = "/spec/updateStrategy/rollingUpdate/partition:=2";
    // Each pod is its revision, with a `!` if it is not ready. The current revision is `a`, and the update's is `c`.
    for (case, spec, image, pods, want) in [
        ("a fix", "", "new", "a c!", "Update db, Replace db-1"),
        ("all are broken", "", "new", "a! a!", "Update db, Replace db-0, Replace db-1"),
        ("all are ready", "", "new", "a c", "Update db"),
        ("after a kill", "", "old", "a b!", "Replace db-1"),
        ("a kill between two deletions", "", "old", "c! a!", "Replace db-1"),
        ("it is being rolled out", "", "old", "a c!", ""),
        ("the update is what is broken", "", "old", "a! c!", ""),
        ("below the partition", partition, "new", "a! c!", "Update db, Replace db-1"),
        ("the partition has been raised over it", raised, "new", "a c!", "Update db, Replace db-1"),
        ("updates are by hand", "/spec/updateStrategy/type=OnDelete", "new", "a c!", "Update db"),
        ("the controller gets to it", "/spec/podManagementPolicy=Parallel", "new", "a! a", "Update db"),
    ] {
        let set = |image: &str| format!("StatefulSet/db /spec/replicas:=2 /spec/template/spec/image={image} {spec}");
        let mut cluster = Cluster::with(&[&set("old")]);
        let status = json!({"replicas": 2, "readyReplicas": 1, "currentRevision": "a", "updateRevision": "c"});
        cluster.get("db").set_at(&["status"], status);
        for (ordinal, pod) in pods.split(' ').enumerate() {
            let labels = json!({"statefulset.kubernetes.io/pod-name": "", "controller-revision-hash": pod[..1]});
            let conditions = json!([{"type": "Ready", "status": if pod.ends_with('!') { "False" } else { "True" }}]);
            let text = format!("Pod/db-{ordinal} /metadata/labels:={labels} /status/conditions:={conditions}");
            cluster.add_owned(&text, &["db"]);
        }
        assert_eq!(changes(&cluster.plan(&[&set(image)], Goal::Apply, Options::default())), want, "{case}");
    }
}
