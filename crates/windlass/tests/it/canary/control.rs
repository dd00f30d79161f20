use std::time::Duration;

use serde_json::json;

use super::{apply_until, by_alb, deployed, deployments, half_then_pause, shop, web, weight};
use crate::fixtures::{Edit, deployment, paused_canary};
use crate::support::{Fault, Outcome, Proxy, Request, TestApp, eventually, read_stderr_until, signal};

fn long_pause() -> serde_json::Value {
    by_alb(json!([{"setWeight": 50}, {"pause": {"duration": "1h"}}]))
}

#[test]
fn an_aborted_revision_stays_withdrawn_until_it_is_retried_and_the_stable_one_needs_no_canary() {
    let canary = [by_alb(half_then_pause())];
    let app = deployed(&canary);
    app.windlass("abort $APP -n $APP").fails().stderr_has("no canary under way");
    let stable = app.versions_of("replicasets");
    app.objects(&shop(web("web:2"), "new", &canary)).apply().run().exits(3);
    app.windlass("abort $APP -n $APP").succeeds();
    assert_eq!((weight(&app), deployments(&app)), (json!(0), vec!["web web:1 x2".into()]));

    let before = app.versions_of("configmaps,ingresses,deployments");
    app.apply().run().exits(4).stderr_has("withdrawn in an earlier run: it was aborted").stderr_has("--retry");
    app.windlass("promote $APP -n $APP").fails().stderr_has("--retry");
    assert_eq!(app.versions_of("configmaps,ingresses,deployments"), before);
    app.apply().args("--retry").run().exits(3);
    assert_eq!(weight(&app), 50);

    app.deploy(&shop(web("web:1"), "old", &canary), "").stdout_has("the canary that is under way is withdrawn");
    assert_eq!((weight(&app), deployments(&app)), (json!(0), vec!["web web:1 x2".into()]));
    assert!(app.versions_of("replicasets").contains(&stable[0]), "the stable pods were touched");
}

#[test]
fn orders_and_newer_revisions_reach_the_process_that_holds_the_lock() {
    let app = deployed(&[long_pause()]);
    let start = |image: &str| apply_until(app.objects(&shop(web(image), "old", &[long_pause()])), "step 2/2");
    let aborted = start("web:2");
    app.windlass("abort $APP -n $APP").succeeds().stderr_has("has taken the order");
    Outcome::of(aborted).exits(4).stderr_has("it was aborted");

    let superseded = start("web:3");
    let promoted = start("web:4");
    Outcome::of(superseded).exits(4).stderr_has("a newer revision superseded it");
    assert_eq!(deployments(&app), ["web web:1 x2", "web-canary web:4 x1"]);
    app.windlass("promote $APP -n $APP").succeeds();
    Outcome::of(promoted).exits(0);
    assert_eq!(deployments(&app), ["web web:4 x2"]);
    assert_eq!(app.try_get("secret/windlass.$APP.order"), None);
}

#[test]
fn a_signal_during_a_wait_reports_what_the_canary_run_has_changed() {
    let app = deployed(&[long_pause()]);
    let slow = deployment("worker", "worker:1").simulating("ready-after", "never");
    let run = app.objects(&shop(web("web:2"), "old", &[long_pause(), slow])).apply().spawn();
    eventually("the worker exists", || app.try_get("deployment/worker"));
    signal("INT", &run.id().to_string());
    let stopped = Outcome::of(run).exits(1).stderr;
    let changed = stopped.lines().find(|line| line.contains("Changed:"));
    assert!(changed.is_some_and(|line| line.contains("Deployment/worker")), "{stopped}");
}

#[test]
fn a_step_is_stored_before_it_is_reported_so_that_a_promote_is_about_that_step() {
    let app = deployed(&[long_pause()]);
    let is_of_record = |request: &Request| request.method == "PUT" && request.path().contains("/configmaps/windlass.");
    let proxy =
        Proxy::start(
            &app,
            move |request| {
                if is_of_record(request) { Fault::Delay(Duration::from_millis(400)) } else { Fault::None }
            },
        );
    let mut holder = app.objects(&shop(web("web:2"), "old", &[long_pause()])).apply().through(&proxy).spawn();
    read_stderr_until(&mut holder, "step 2/2");
    let step = app.record().unwrap().1["canary"]["tracks"][0]["step"].clone();
    holder.kill().unwrap();
    holder.wait().unwrap();
    assert_eq!(step, 1);
}

#[test]
fn an_order_counts_as_taken_even_if_the_lock_is_seen_to_be_free_first() {
    let canary = [by_alb(json!([{"setWeight": 50}, {"pause": {"duration": "1h"}}, {"pause": {}}]))];
    let app = deployed(&canary);
    let holder = apply_until(app.objects(&shop(web("web:2"), "old", &canary)), "step 2/3");
    let mut awaits_the_lock = false;
    let proxy = Proxy::start(&app, move |request| {
        if request.method == "POST" && request.is_write() {
            awaits_the_lock = !request.is_of_lock();
        }
        if awaits_the_lock && request.path().ends_with(".order") { Fault::Stall } else { Fault::None }
    });
    app.windlass("promote $APP -n $APP").through(&proxy).succeeds().stderr_has("has taken the order");
    Outcome::of(holder).exits(3);
    assert!(app.lease().is_none());
}

#[test]
fn killed_at_each_stage_the_same_command_finishes_the_release() {
    let canary =
        [by_alb(json!([{"setWeight": 50}, {"pause": {"duration": 1}}])).with("/spec/scaleDownDelaySeconds", 1)];
    let app = deployed(&canary);
    app.objects(&shop(web("web:2"), "new", &canary));
    for words in ["preparing", "step 1/2", "step 2/2", "100%", "updating the originals", "traffic returns"] {
        let mut child = apply_until(&app, words);
        child.kill().unwrap();
        child.wait().unwrap();
        // Waiting for the lock to run out is tested elsewhere.
        app.kubectl("delete lease windlass.$APP").succeeds();
        let available = || app.get("deployment/web-canary")["status"]["availableReplicas"].as_i64().unwrap_or(0);
        let weight = weight(&app).as_i64().unwrap();
        assert!(weight == 0 || available() * 50 >= weight, "{weight}% after {words}");
    }
    app.deploy(&shop(web("web:2"), "new", &canary), "");
    assert_eq!((weight(&app), deployments(&app)), (json!(0), vec!["web web:2 x2".into()]));
    assert_eq!(app.names_of("configmaps -l windlass.dev/app"), ["configmap/settings"]);
}

#[test]
fn pods_that_crash_or_never_get_ready_get_no_traffic() {
    let canary = [by_alb(half_then_pause())];
    let app = deployed(&canary);
    let crashing =
        web("web:2").simulating("exit-code", "1").simulating("back-off", "100ms").simulating("log", "no database");
    let outcome = app.objects(&shop(crashing, "new", &canary)).apply().run().exits(4);
    outcome.stderr_has("its pods cannot start").stderr_has("no database").never_says("50%  step");
    app.objects(&shop(web("web:3").simulating("ready-after", "never"), "new", &canary));
    app.apply().args("--timeout 2s").run().exits(4).stderr_has("not ready after 2s").never_says("50%  step");
    assert_eq!(deployments(&app), ["web web:1 x2"]);
    assert_eq!(app.get("configmap/settings")["data"]["key"], "old");
}

#[test]
fn a_deletion_gives_its_pods_back_to_a_deployment_that_was_yet_to_be_adopted() {
    let app = TestApp::shared();
    let web = |image| deployment("web", image).with("/spec/replicas", 4);
    app.kubectl_apply(&web("web:1").to_string());
    app.wait_for("deployment/web", "/status/availableReplicas", 4);
    app.objects(&[web("web:2"), paused_canary()]).apply().run().exits(3);
    assert_eq!(deployments(&app), ["web web:1 x2", "web-canary web:2 x2"]);
    app.delete().succeeds();
    assert_eq!(deployments(&app), ["web web:1 x4"]);
}
