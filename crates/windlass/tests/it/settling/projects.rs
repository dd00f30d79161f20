//! What waits for an app that is settling, under `apply` and under the agent.

use serde_json::json;

use super::{crash, run_until, simulate};
use crate::agent::rig::Agent;
use crate::fixtures::*;
use crate::support::{Outcome, TestApp, eventually, read_stderr_until};

/// `db` settles without end. `web` depends on it and is not ready by itself, and `late` is in a later stage.
fn chain() -> TestApp {
    let app = TestApp::shared();
    app.source("db", &[deployment("db", "db:1")]);
    app.source("web", &[deployment("web", "web:1").simulating("ready-after", "never")]);
    app.source("late", &[config_map("late", "1")]);
    app.project(&[
        json!({"name": "db", "settle": "1h"}),
        json!({"name": "web", "dependsOn": ["db"], "settle": "0s"}),
        json!({"name": "late", "dependsOn": ["db"], "targets": [{"name": "prod", "stage": 2}]}),
    ]);
    app
}

#[test]
fn a_dependent_starts_at_once_and_a_failure_stops_it_but_a_later_stage_waits() {
    let app = chain();
    let mut run = run_until(app.windlass("apply --yes").without_env("WINDLASS_SETTLE"), "Seeing that Deployment/db");
    eventually("the dependent has started", || items(&app.get("pods -l app=web")["items"]).next().map(drop));
    crash(&app, "db");
    read_stderr_until(&mut run, "wait   Deployment/db");
    simulate(&app, "web", &["ready-after-"]);
    Outcome::of(run).exits(1).stderr_has("the run was stopped: db, which it waits for, has failed");
    assert_eq!(app.try_get("configmap/late"), None);
}

#[test]
fn the_agent_treats_a_dependent_and_a_later_stage_alike() {
    let app = chain();
    app.push();
    let agent = Agent::start(&app, app.agent());
    eventually("the dependent has started", || app.try_get("deployment/web"));
    crash(&app, "db");
    agent.says("Failed", "does not stay up");
    agent.says("Failed", "db, which it waits for, has failed");
    assert_eq!(app.try_get("configmap/late"), None);
}

#[test]
fn a_canary_that_its_dependency_has_stopped_starts_again_with_the_fix() {
    let app = TestApp::shared();
    let canary = paused_canary().with("/spec/steps/1/pause/duration", "1h");
    let release = |db: &str, web: &str| {
        app.source("db", &[deployment("db", db)]);
        app.source("web", &[deployment("web", web).with("/spec/replicas", 2), canary.clone()]);
        app.windlass("apply --yes")
    };
    app.project(&[json!({"name": "db", "settle": "1h"}), json!({"name": "web", "dependsOn": ["db"], "settle": "0s"})]);
    release("db:1", "web:1").succeeds();
    let mut run = run_until(release("db:2", "web:2").without_env("WINDLASS_SETTLE"), " 50%  ");
    simulate(&app, "db", &["ready-after=never"]);
    read_stderr_until(&mut run, "the run waits, since an app that it depends on has not stayed up");
    crash(&app, "db");
    Outcome::of(run).exits(1).stderr_has("withdrawn: db, which it waits for, has failed");

    let mut run = run_until(release("db:3", "web:2"), " 50%  ");
    run.kill().unwrap();
    run.wait().unwrap();
}

#[test]
fn a_dependency_that_waits_for_its_prune_holds_nothing_up() {
    let app = TestApp::shared();
    let old = config_map("old", "1").with("/metadata/finalizers", json!(["example.com/hold"]));
    app.source("db", &[deployment("db", "db:1"), old]).source("web", &[config_map("first", "1")]);
    app.project(&[json!({"name": "db", "settle": "1s"}), json!({"name": "web", "dependsOn": ["db"], "settle": "0s"})]);
    app.windlass("apply --yes").succeeds();

    let slow = deployment("web", "web:1").simulating("ready-after", "never");
    app.source("db", &[deployment("db", "db:2")])
        .source("web", &[slow, config_map("last", "1").argo("sync-wave", "1")]);
    let run = run_until(app.windlass("apply --yes").without_env("WINDLASS_SETTLE"), "wait   ConfigMap/old");
    eventually("the dependent has started", || items(&app.get("pods -l app=web")["items"]).next().map(drop));
    simulate(&app, "web", &["ready-after-"]);
    eventually("the dependent has gone on", || app.try_get("configmap/last"));
    app.patch("configmap/old --type merge", json!({"metadata": {"finalizers": null}}));
    Outcome::of(run).exits(0);
}

#[test]
fn a_stage_does_not_start_if_the_one_before_has_broken_since_it_was_applied() {
    let app = TestApp::shared();
    app.source("shop", &[deployment("web", "web:1")]);
    app.source("slow", &[deployment("slow", "slow:1").simulating("ready-after", "never")]);
    let targets = json!([{"name": "staging"}, {"name": "prod", "namespace": "$APP-prod", "stage": 2}]);
    app.project(&[json!({"name": "shop", "timeout": "30s", "targets": targets}), json!({"name": "slow"})]);
    let run = run_until(app.windlass("apply --yes"), "Applied revision 1 of shop");
    crash(&app, "web");
    app.wait_for("deployment/web", "/status/unavailableReplicas", 1);
    eventually("the slow pod exists", || items(&app.get("pods -l app=slow")["items"]).next().map(drop));
    simulate(&app, "slow", &["ready-after-"]);
    Outcome::of(run).exits(1).stderr_has("shop/staging, which comes before it, is Degraded");
    assert_eq!(app.try_get("namespace/$APP-prod"), None);
}
