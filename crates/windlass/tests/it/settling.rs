//! Exit 0 means that the release works: new pods must stay up for a while.
//!
//! A test that needs a crash asks for a settling that never ends, and causes the crash once that has begun.

mod custom;
mod projects;

use std::process::Child;

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::{Outcome, Run, TestApp, read_stderr_until, signal};

const ENDLESS: &str = "--settle 1h";

/// Starts a run, and returns once it has said `words`.
fn run_until(run: Run, words: &str) -> Child {
    let mut child = run.spawn();
    read_stderr_until(&mut child, words);
    child
}

/// Starts a run, and holds its process from the start of its settling until `act` has returned.
fn while_settling(run: Run, act: impl FnOnce()) -> Child {
    let child = run_until(run.args("--settle 5s").env("WINDLASS_LOCK_DURATION", "5m"), "Seeing that");
    signal("STOP", &child.id().to_string());
    act();
    signal("CONT", &child.id().to_string());
    child
}

fn lose_readiness(app: &TestApp) {
    simulate(app, "web", &["ready-after=never"]);
    app.wait_for("deployment/web", "/status/unavailableReplicas", 1);
}

/// Gives the pods with the label `app=NAME` these annotations of the sandbox.
fn simulate(app: &TestApp, name: &str, annotations: &[&str]) {
    let annotations: Vec<_> = annotations.iter().map(|it| format!("sandbox.windlass.dev/{it}")).collect();
    app.kubectl(&format!("annotate --overwrite pods -l app={name} {}", annotations.join(" "))).succeeds();
}

fn crash(app: &TestApp, name: &str) {
    simulate(app, name, &["exit-code=7", "back-off=200ms", "log=no-database"]);
}

fn outcomes(app: &TestApp) -> Vec<String> {
    let history = app.windlass("history $APP -n $APP -o json").succeeds().json();
    items(&history["revisions"]).map(|revision| text(&revision["outcome"]).to_owned()).collect()
}

/// The writes of a run and its settling, in their order.
fn course(outcome: &Outcome) -> Vec<String> {
    let mut course = Vec::new();
    for event in outcome.json_lines() {
        match text(&event["event"]) {
            "done" => course.push(text(&event["object"]["name"]).to_owned()),
            word @ ("settling" | "settled") => course.push(word.to_owned()),
            _ => {}
        }
    }
    course
}

#[test]
fn hooks_and_the_prune_wait_for_settling_but_later_waves_and_the_timeout_do_not() {
    let app = TestApp::shared();
    app.deploy(&[config_map("old", "1")], "");
    let later = deployment("api", "api:1").argo("sync-wave", "1");
    let objects = vec![deployment("web", "web:1"), later, job("smoke").argo("hook", "PostSync")];
    let outcome = app.objects(&objects).apply().args("--settle 31s --timeout 30s -o json").succeeds();
    assert_eq!(course(&outcome), ["web", "api", "settling", "settled", "smoke", "old"]);
    assert_eq!(outcomes(&app), ["healthy", "healthy"]);
}

#[test]
fn only_a_revision_that_starts_pods_settles() {
    let app = TestApp::shared();
    let web = deployment("web", "web:1").with("/spec/replicas", 2);
    let apply = |objects: &[Value], flags: &str| {
        app.objects(objects).apply().args(ENDLESS).args(flags).succeeds().never_says("Seeing that");
    };
    app.deploy(std::slice::from_ref(&web), "");
    apply(std::slice::from_ref(&web), "");
    let idle = deployment("idle", "idle:1").with("/spec/replicas", 0);
    let web = web.with("/spec/replicas", 1).annotated("note", "smaller");
    apply(&[web.clone(), idle.clone(), config_map("flags", "1"), job("once")], "");
    app.kubectl("delete deployment web").succeeds();
    apply(&[web, idle, config_map("flags", "1"), job("once")], "");
    apply(&[deployment("web", "web:2")], "--no-wait");
}

#[test]
fn a_crash_while_settling_fails_the_run_with_its_log_and_prunes_nothing() {
    let app = TestApp::shared();
    app.deploy(&[deployment("old", "web:1")], "");
    app.objects(&[deployment("web", "web:2"), job("smoke").argo("hook", "PostSync")]);
    let run = run_until(app.apply().args(ENDLESS), "Seeing that Deployment/web stays healthy for 1h");
    crash(&app, "web");
    Outcome::of(run).exits(1).stderr_has("Deployment/web does not stay up").stderr_has("log: no-database");
    assert_eq!(app.names_of("deployments,jobs"), ["deployment.apps/old", "deployment.apps/web"]);
    assert_eq!(outcomes(&app), ["healthy", "failed"]);
}

#[test]
fn a_crash_in_an_earlier_wave_stops_the_later_ones() {
    let app = TestApp::shared();
    let slow = deployment("api", "api:1").argo("sync-wave", "1").simulating("ready-after", "never");
    app.objects(&[deployment("web", "web:1"), slow, config_map("last", "1").argo("sync-wave", "2")]);
    let mut run = run_until(app.apply().args(ENDLESS), "Deployment/api");
    crash(&app, "web");
    read_stderr_until(&mut run, "has not stayed up");
    simulate(&app, "api", &["ready-after-"]);
    Outcome::of(run).exits(1).stderr_has("Deployment/web does not stay up").never_says("is not ready after");
    assert_eq!(app.try_get("configmap/last"), None);
}

#[test]
fn a_pod_that_loses_its_readiness_settles_again_within_the_timeout() {
    let app = TestApp::shared();
    app.objects(&[deployment("web", "web:1")]);
    let mut run = while_settling(app.apply(), || lose_readiness(&app));
    read_stderr_until(&mut run, "lost its readiness");
    simulate(&app, "web", &["ready-after-"]);
    Outcome::of(run).exits(0).stderr_has("ready again");

    app.objects(&[deployment("web", "web:2")]);
    let run = while_settling(app.apply().args("--timeout 20s"), || lose_readiness(&app));
    Outcome::of(run).exits(1).stderr_has("has not settled within the timeout of 20s").stderr_has("lost its readiness");
}

#[test]
fn whichever_run_follows_an_unsettled_one_settles_its_pods() {
    let app = TestApp::shared();
    let interrupt = |objects: &[Value]| {
        let run = run_until(app.objects(objects).apply().args(ENDLESS), "Seeing that Deployment/web stays");
        signal("TERM", &run.id().to_string());
        Outcome::of(run).exits(1);
    };
    interrupt(&[deployment("web", "web:1")]);
    interrupt(&[deployment("web", "web:1")]);
    interrupt(&[deployment("web", "web:1"), config_map("unrelated", "1")]);

    app.objects(&[deployment("web", "web:2")]).apply().args("--no-wait").succeeds();
    interrupt(&[deployment("web", "web:2")]);
    interrupt(&[deployment("web", "web:2"), config_map("unrelated", "2")]);
    assert_eq!(outcomes(&app), ["unfinished", "unfinished", "applied", "unfinished"], "young pods prove nothing");
}

#[test]
fn a_run_that_was_killed_while_settling_settles_again_however_old_its_pods_are() {
    let app = TestApp::shared();
    app.objects(&[deployment("web", "web:1")]);
    let mut run = run_until(app.apply().args(ENDLESS).env("WINDLASS_LOCK_DURATION", "6s"), "Seeing that");
    run.kill().unwrap();
    run.wait().unwrap();
    // The wait for the dead run's lock makes the pods older than the settling time.
    app.apply().args("--settle 1s").succeeds().stderr_has("Seeing that Deployment/web stays");
    assert_eq!(outcomes(&app), ["healthy"]);
}

#[test]
fn a_release_that_somebody_has_undone_is_not_healthy() {
    let app = TestApp::shared();
    app.deploy(&[deployment("web", "web:1").with("/spec/replicas", 1)], "");
    for (image, command, how) in [
        ("web:2", "rollout undo deployment/web", "was put back to its earlier pods"),
        ("web:3", "set image deployment/web main=web:9", "was given other pods"),
        ("web:4", "scale deployment/web --replicas 0", "was scaled to 0"),
    ] {
        app.objects(&[deployment("web", image).with("/spec/replicas", 1)]);
        let run = while_settling(app.apply(), || drop(app.kubectl(command).succeeds()));
        Outcome::of(run).exits(1).stderr_has(how);
    }
    let run = while_settling(app.apply(), || drop(app.kubectl("rollout restart deployment/web").succeeds()));
    Outcome::of(run).exits(0).never_says("has not stayed up");
}

#[test]
fn a_workload_that_breaks_during_the_hooks_keeps_the_prune_from_happening() {
    let app = TestApp::shared();
    app.deploy(&[deployment("worker", "worker:1"), config_map("old", "1")], "");
    let smoke = job("smoke").argo("hook", "PostSync").simulating("run-time", "1h");
    app.objects(&[deployment("worker", "worker:1"), smoke]);
    let run = run_until(app.apply().args("--settle 1s"), "wait   Job/smoke");
    crash(&app, "worker");
    app.wait_for("deployment/worker", "/status/unavailableReplicas", 1);
    app.kubectl("annotate --overwrite pods -l job-name=smoke sandbox.windlass.dev/run-time=1s").succeeds();
    Outcome::of(run).exits(1).stderr_has("Deployment/worker does not stay up");
    assert!(app.try_get("configmap/old").is_some());
}

#[test]
fn a_longer_settling_time_stays_with_its_revision() {
    let app = TestApp::shared();
    app.objects(&[deployment("web", "web:1")]);
    for apply in [app.apply().args(ENDLESS), app.apply().without_env("WINDLASS_SETTLE")] {
        let run = run_until(apply, "stays healthy for 1h");
        signal("TERM", &run.id().to_string());
        Outcome::of(run).exits(1);
    }
}

#[test]
fn an_unchanged_app_is_not_healthy_between_two_crashes() {
    let app = TestApp::shared();
    app.deploy(&[deployment("web", "web:1")], "");
    crash(&app, "web");
    app.wait_for("pods", "/items/0/status/containerStatuses/0/restartCount", 1);
    simulate(&app, "web", &["exit-code-"]);
    app.wait_for("deployment/web", "/status/availableReplicas", 1);
    let run = run_until(app.apply().args(ENDLESS), "Seeing that");
    crash(&app, "web");
    Outcome::of(run).exits(1).stderr_has("does not stay up");
}

#[test]
fn without_the_right_to_list_pods_the_workloads_status_tells_of_a_setback() {
    let app = TestApp::shared();
    let kinds = ["deployments", "configmaps", "secrets", "leases"];
    let user = app.user_with("deployer", json!([{"apiGroups": ["*"], "resources": kinds, "verbs": ["*"]}]));
    app.wait_until_allowed(&format!("create leases.coordination.k8s.io {user}"));
    app.objects(&[deployment("web", "web:1")]).apply().args(&user).args("--settle 1s").succeeds();
    app.objects(&[deployment("web", "web:2")]);
    let run = while_settling(app.apply().args(&user).args("--timeout 20s"), || lose_readiness(&app));
    Outcome::of(run).exits(1).stderr_has("has not settled");
}

#[test]
fn a_canary_gets_no_weight_until_it_has_settled() {
    let app = TestApp::shared();
    let web = |image| deployment("web", image).with("/spec/replicas", 2);
    app.deploy(&[web("web:1"), paused_canary()], "");
    app.objects(&[web("web:2"), paused_canary()]);
    let run = run_until(app.apply().args(ENDLESS), "Seeing that Deployment/web-canary stays");
    assert_eq!(app.get("deployment/web")["spec"]["replicas"], 2, "no stable pod has given way");
    crash(&app, "web,windlass.dev/canary");
    Outcome::of(run).exits(4).stderr_has("log: no-database").never_says(" 50%  ");

    app.objects(&[web("web:3"), paused_canary()]).apply().args("--settle 1s").run().exits(3);
    app.windlass("promote $APP -n $APP --settle 1s").succeeds().stderr_has("Seeing that Deployment/web stays");
}

#[test]
fn a_deployment_that_was_paused_by_hand_has_not_rolled_out() {
    let app = TestApp::shared();
    app.deploy(&[deployment("web", "web:1")], "");
    app.kubectl("rollout pause deployment/web").succeeds();
    app.apply().succeeds();
    app.objects(&[deployment("web", "web:2")]);
    app.apply().fails().stderr_has("has not rolled out: it was paused by hand").stderr_has("kubectl rollout resume");
    app.objects(&[deployment("web", "web:2").with("/spec/paused", true)]).apply().succeeds();
}
