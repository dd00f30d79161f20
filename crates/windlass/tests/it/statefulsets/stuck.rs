use serde_json::json;

use super::{add_class, crashing, database, deployed, images, steps};
use crate::fixtures::Edit;
use crate::support::{Fault, Outcome, Proxy, TestApp, eventually};

/// An app at `db:1`, whose second pod is stuck at `db:2`.
fn stuck() -> TestApp {
    let app = deployed(database("db:1", "1Gi"));
    app.objects(&[crashing(database("db:2", "1Gi"))]).apply().fails();
    app
}

#[test]
fn a_fix_deletes_the_pod_that_holds_it_up_and_no_other() {
    let app = stuck();
    assert_eq!(steps(&app.planned("")), "", "the pod is of the revision that is rolled out");
    assert_eq!(steps(&app.objects(&[database("db:3", "1Gi")]).planned("")), "update db, replace db-1");
    app.deploy(&[database("db:3", "1Gi")], "");
    assert_eq!(images(&app), ["db:3", "db:3"]);
}

#[test]
fn an_automatic_rollback_deletes_it_and_leaves_the_grown_claims() {
    let app = deployed(database("db:1", "1Gi"));
    let good = app.uid("pod/db-0");
    app.objects(&[crashing(database("db:2", "2Gi"))]).apply().arg("--rollback-on-failure").fails();
    assert_eq!(images(&app), ["db:1", "db:1"]);
    assert_eq!(app.uid("pod/db-0"), good);
    app.objects(&[database("db:1", "1Gi")]).plan().arg("--exit-code").succeeds();
}

#[test]
fn a_first_release_that_never_started_is_mended() {
    for strategy in [json!({}), json!({"type": "RollingUpdate"})] {
        let app = TestApp::shared();
        add_class(&app);
        let set = |image| database(image, "1Gi").with("/spec/updateStrategy", strategy.clone());
        app.objects(&[set("db:1").with("/spec/template/spec/nodeSelector/disk", "none")]);
        app.apply().arg("--no-wait").succeeds();
        app.wait_for("statefulset/db", "/status/currentReplicas", 1);
        app.deploy(&[set("db:2")], "");
        assert_eq!(images(&app), ["db:2", "db:2"]);
    }
}

#[test]
fn a_low_pod_comes_back_updated_though_the_strategy_has_no_partition() {
    let set = |image, strategy: &str| database(image, "1Gi").with("/spec/updateStrategy/type", strategy);
    let app = deployed(set("db:1", "RollingUpdate"));
    app.kubectl("annotate pod db-0 sandbox.windlass.dev/ready-after=never").succeeds();
    app.wait_for("statefulset/db", "/status/readyReplicas", 1);
    app.deploy(&[set("db:2", "RollingUpdate")], "").stdout_has("partition: 0");
    assert_eq!(images(&app), ["db:2", "db:2"]);
    app.deploy(&[set("db:2", "OnDelete")], "");
}

#[test]
fn a_pod_that_has_recovered_since_the_plan_is_left_to_the_controller() {
    let app = deployed(database("db:1", "1Gi"));
    app.kubectl("annotate pod db-0 sandbox.windlass.dev/ready-after=never").succeeds();
    app.wait_for("statefulset/db", "/status/readyReplicas", 1);
    let unrelated = database("db:1", "1Gi").annotated("unrelated", "change");
    assert_eq!(steps(&app.objects(&[unrelated]).planned("")), "update db");

    app.objects(&[database("db:2", "1Gi").simulating("ready-after", "never")]);
    let old = app.uid("pod/db-0");
    let proxy = Proxy::start(&app, |request| {
        if request.is_write() && request.path().ends_with("/statefulsets/db") { Fault::Busy(429) } else { Fault::None }
    });
    let run = app.apply().arg("--no-wait").through(&proxy).spawn();
    eventually("the run has begun", || app.record().filter(|(_, record)| !record["pending"].is_null()));
    app.kubectl("annotate pod db-0 sandbox.windlass.dev/ready-after-").succeeds();
    app.wait_for("statefulset/db", "/status/readyReplicas", 2);
    proxy.set_rule(|_| Fault::None);
    Outcome::of(run).exits(0).stdout_has("Pod/db-0");
    assert_eq!(app.uid("pod/db-0"), old);
    assert!(app.get("pod/db-0")["metadata"]["deletionTimestamp"].is_null());
}
