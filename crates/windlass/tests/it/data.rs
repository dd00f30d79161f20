//! What the real garbage collector and controllers do after a deletion: no data goes unless asked, and no pod loses
//! what it uses.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::channel;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::fixtures::{Edit, claim, config_map, deployment, job, steps, widget, widget_crd};
use crate::support::{Fault, Outcome, Proxy, Run, TestApp, eventually};

const POLICY: &str = "/spec/persistentVolumeClaimRetentionPolicy";

/// A StatefulSet whose pods each have a claim `data-NAME-ORDINAL`.
fn store(name: &str, replicas: u32) -> Value {
    let template = json!({"metadata": {"name": "data"}, "spec": claim("data")["spec"]});
    deployment(name, "store:1")
        .with("/kind", "StatefulSet")
        .with("/spec/replicas", replicas)
        .with("/spec/podManagementPolicy", "Parallel")
        .with("/spec/volumeClaimTemplates", json!([template]))
}

fn deleting(when: &str, set: Value) -> Value {
    set.with(&format!("{POLICY}/{when}"), "Delete")
}

fn role() -> Value {
    json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "web"}})
}

fn reading(name: &str, workload: Value) -> Value {
    workload.in_container("envFrom", json!([{"configMapRef": {"name": name}}]))
}

/// Checks that the claims are these, and that nothing is deleting them or can.
#[track_caller]
fn assert_claims_are_safe(app: &TestApp, names: &[&str]) {
    let claims = app.get("pvc");
    let metadata = || claims["items"].as_array().unwrap().iter().map(|claim| &claim["metadata"]);
    assert_eq!(metadata().map(|metadata| &metadata["name"]).collect::<Vec<_>>(), names);
    for metadata in metadata() {
        assert!(metadata["ownerReferences"].is_null() && metadata["deletionTimestamp"].is_null(), "{metadata}");
    }
}

/// Kills `run` after its write of this number to a StatefulSet or a claim. Returns false if it had fewer.
fn kill_after_write(app: &TestApp, run: Run, number: usize) -> bool {
    let writes = Arc::new(AtomicUsize::new(0));
    let counted = writes.clone();
    let proxy = Proxy::start(app, move |request| {
        let counts = request.is_write() && ["statefulsets", "claims"].iter().any(|it| request.path().contains(it));
        match number - counted.load(Ordering::SeqCst) {
            0 => Fault::Stall,
            _ if counts && counted.fetch_add(1, Ordering::SeqCst) + 1 == number => Fault::StallAfter,
            _ => Fault::None,
        }
    });
    let mut child = run.through(&proxy).spawn();
    let was_cut = eventually("the run is cut or has ended", || {
        if writes.load(Ordering::SeqCst) == number { Some(true) } else { child.try_wait().unwrap().map(|_| false) }
    });
    child.kill().unwrap();
    child.wait().unwrap();
    proxy.take_log();
    if was_cut {
        app.cluster().api().send("DELETE", &app.lease_path(), None);
    }
    was_cut
}

/// An app whose StatefulSet `db` owns two claims, of which one has no pod any more.
fn app_with_tied_claims() -> TestApp {
    let app = TestApp::shared();
    app.objects(&[deleting("whenDeleted", store("db", 2))]).apply().succeeds();
    app.wait_for("pvc/data-db-1", "/metadata/ownerReferences/0/name", "db");
    app.objects(&[deleting("whenDeleted", store("db", 1))]).apply().succeeds();
    app
}

#[test]
fn a_pruned_stateful_set_leaves_its_claims_wherever_the_run_is_killed() {
    for number in 1.. {
        let app = app_with_tied_claims();
        app.objects(&[config_map("kept", "1")]).plan().args("--out saved").succeeds().stdout_has("its claims stay");
        let apply = || app.apply().args("--plan saved");
        let was_cut = kill_after_write(&app, apply(), number);
        if was_cut {
            apply().succeeds();
        }
        assert_eq!(app.names_of("statefulsets,pods"), [""; 0], "killed after write {number}");
        assert_claims_are_safe(&app, &["data-db-0", "data-db-1"]);
        if !was_cut {
            return assert!(number > 3, "the policy, a claim and the set are written");
        }
    }
}

#[test]
fn delete_with_prune_data_takes_the_claims_wherever_the_run_is_killed() {
    for number in 1.. {
        let app = TestApp::shared();
        app.kubectl_apply(&store("db-1", 1).to_string());
        app.objects(&[store("db", 2)]).apply().succeeds();
        let delete = || app.delete().args("--prune-data");
        let was_cut = kill_after_write(&app, delete(), number);
        if was_cut {
            delete().succeeds();
        }
        eventually("the claims are gone", || (app.names_of("pvc").len() == 1).then_some(()));
        assert_claims_are_safe(&app, &["data-db-1-0"]);
        if !was_cut {
            return assert!(number > 3, "two claims and the set are written");
        }
    }
}

#[test]
fn a_prune_with_prune_data_names_the_claims_and_takes_them() {
    let app = app_with_tied_claims();
    app.objects(&[config_map("kept", "1")])
        .apply()
        .args("--prune-data")
        .succeeds()
        .says("deleted with it: PersistentVolumeClaim/data-db-0, PersistentVolumeClaim/data-db-1");
    assert_claims_are_safe(&app, &[]);
}

#[test]
fn keeping_claims_takes_rights_that_are_checked_first() {
    let app = app_with_tied_claims();
    let user = |name, claim_verbs: Value| {
        let flag = app.user_with(name, json!([
            {"apiGroups": ["", "apps", "coordination.k8s.io"], "resources": ["configmaps", "secrets", "statefulsets", "leases"], "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": claim_verbs},
        ]));
        app.wait_until_allowed(&format!("get secrets {flag}"));
        flag
    };
    app.objects(&[config_map("kept", "1")]);
    app.apply().args(&user("reader", json!(["list"]))).fails().says("missing permission to keep the claims of");
    app.apply().args(&user("blind", json!(["get"]))).succeeds().says("could not be listed");
    app.get("statefulset/db");
    app.apply().succeeds();
    assert_claims_are_safe(&app, &["data-db-0", "data-db-1"]);
}

#[test]
fn an_owner_of_claims_is_released_and_one_of_ephemeral_volumes_is_pruned() {
    let app = TestApp::shared();
    let scratch = json!([{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim("tmp")["spec"]}}}]);
    let web = deployment("web", "web:1").with("/spec/template/spec/volumes", scratch);
    app.objects(&[widget_crd(), widget("db", "small"), web]).apply().succeeds();
    let owner =
        json!([{"apiVersion": "$APP.test/v1", "kind": "Widget", "name": "db", "uid": app.uid("widgets.$APP.test/db")}]);
    app.kubectl_apply(&deleting("whenDeleted", store("db", 1)).with("/metadata/ownerReferences", owner).to_string());
    app.wait_for("pvc/data-db-0", "/metadata/ownerReferences/0/name", "db");
    let plan = app.objects(&[widget_crd()]).planned("");
    assert_eq!(steps(&plan), ["release Widget/db", "delete Deployment/web"]);
    assert_eq!(app.planned("--prune-data")["steps"][0]["takesAlong"][0]["name"], "data-db-0");
}

#[test]
fn a_rollback_after_a_failure_keeps_the_count_that_holds_claims() {
    let app = TestApp::shared();
    let set = |replicas| deleting("whenScaled", store("db", replicas));
    app.objects(&[set(1)]).apply().succeeds();
    let failing = job("check").simulating("exit-code", "1").argo("hook", "PostSync");
    app.objects(&[set(2), failing]).apply().args("--rollback-on-failure").fails().says("it keeps its 2 replicas");
    assert_eq!(app.get("statefulset/db")["spec"]["replicas"], 2);
    assert_claims_are_safe(&app, &["data-db-0", "data-db-1"]);
    app.deploy(&[set(1)], "").says("scaling down deletes PersistentVolumeClaim/data-db-1");
}

#[test]
fn configuration_goes_with_a_rolling_update_but_not_past_a_partition() {
    let app = TestApp::shared();
    let version = |name: &str, partition: u32| {
        let set = reading(name, store("db", 2)).with("/spec/updateStrategy/rollingUpdate/partition", partition);
        [config_map(name, "1"), set, reading(name, deployment("web", "web:1")).simulating("stop-time", "20s")]
    };
    app.deploy(&version("v1", 0), "");
    app.deploy(&version("v2", 0), "");
    assert_eq!(app.try_get("configmap/v1"), None);
    app.deploy(&version("v3", 1), "").says("since Pod/db-0 uses it");
    app.get("configmap/v2");
    app.deploy(&version("v3", 0), "");
    assert_eq!(app.try_get("configmap/v2"), None);
}

#[test]
fn a_pod_that_starts_after_the_plan_keeps_its_configuration() {
    let app = TestApp::shared();
    let version = |name: &str| {
        let template = reading(name, job("report")).simulating("run-time", "5m");
        let spec = json!({"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": {"spec": template["spec"]}});
        [config_map(name, "1"), template.with("/kind", "CronJob").with("/spec", spec)]
    };
    app.deploy(&version("v1"), "");
    let (resume, (send, writes)) = (Arc::new(Notify::new()), channel());
    let held = resume.clone();
    let proxy = Proxy::start(&app, move |request| {
        if request.is_write() && request.path().ends_with("/v2") {
            send.send(()).unwrap();
            return Fault::HoldAnswer(held.clone());
        }
        Fault::None
    });
    let run = app.objects(&version("v2")).apply().through(&proxy).spawn();
    writes.recv_timeout(Duration::from_secs(90)).unwrap();
    app.kubectl("create job now --from=cronjob/report").succeeds();
    eventually("the Job has a pod", || app.names_of("pods").pop());
    resume.notify_one();
    Outcome::of(run).exits(0).says("is not pruned until a later run");
    app.get("configmap/v1");
    app.plan().arg("--exit-code").succeeds();
}

/// Deploys a Role, and a pod that outlasts its deletion until the test lets it go. Returns that pod.
fn deploy_lingering_pod(app: &TestApp, grace: u32) -> String {
    let web = deployment("web", "web:1")
        .with("/spec/template/spec/terminationGracePeriodSeconds", grace)
        .simulating("stop-time", "10m");
    app.deploy(&[role(), web, config_map("kept", "1")], "");
    app.names_of("pods").remove(0)
}

#[test]
fn a_role_outlives_the_pods_also_across_runs() {
    let app = TestApp::shared();
    let pod = deploy_lingering_pod(&app, 600);
    app.objects(&[config_map("kept", "1")]).apply().args("--timeout 1s").succeeds().says("left to a later run");
    app.delete().args("--timeout 1s").fails().says("its pods are stopping");
    app.get("role/web");
    app.kubectl(&format!("delete {pod} --force")).succeeds();
    app.delete().succeeds();
    assert_eq!(app.names_of("roles,deployments,pods"), [""; 0]);
}

#[test]
fn a_pod_that_never_goes_does_not_hold_a_deletion_for_ever() {
    let app = TestApp::shared();
    let pod = deploy_lingering_pod(&app, 1);
    app.patch(&pod, json!({"metadata": {"finalizers": ["example.com/never"]}}));
    app.delete().succeeds();
    assert_eq!(app.names_of("roles,deployments,pods"), [pod]);
}
