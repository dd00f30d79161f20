//! The gates between stages: a soak and an approval, under `apply` and under the agent.

use std::fs;

use serde_json::{Value, json};

use crate::agent::rig::Agent;
use crate::fixtures::*;
use crate::support::{Cluster, Outcome, TestApp, eventually, read_stderr_until, signal};

const GATE: &str = "configmap/windlass.shop.gate -n $APP-live";
const FLAGS: &str = "configmap/flags -n $APP-live";
const MANUAL: &str = "approval: manual";

fn shop() -> Value {
    let targets =
        json!([{"name": "trial", "namespace": "$APP-trial"}, {"name": "live", "namespace": "$APP-live", "stage": 2}]);
    json!({"name": "shop", "targets": targets})
}

/// Writes a project of these apps, with `top` added to its file.
fn write_project(app: &TestApp, apps: &[Value], top: &str) {
    app.project(apps);
    let file = fs::read_to_string(app.dir().join("windlass.yaml")).unwrap();
    app.write("windlass.yaml", &format!("{file}{top}\n"));
}

fn set_gate(app: &TestApp, gate: &str) {
    write_project(app, &[shop()], &format!("stages: [{{stage: 2, {gate}}}]"));
}

fn release<'a>(app: &'a TestApp, value: &str) -> &'a TestApp {
    app.source("shop", &[config_map("flags", value)])
}

/// A project that has `1` deployed at both stages, and has gained a gate since.
fn deployed(gate: &str) -> TestApp {
    let app = TestApp::without_namespace(Cluster::shared());
    release(&app, "1").project(&[shop()]).windlass("apply --yes").succeeds();
    set_gate(&app, gate);
    app
}

#[track_caller]
fn assert_live(app: &TestApp, value: &str) {
    assert_eq!(app.get(FLAGS)["data"]["key"], value);
}

#[track_caller]
fn stops_at_gate(app: &TestApp, flags: &str) -> Outcome {
    app.windlass("apply --yes").args(flags).run().exits(3)
}

fn live_row(app: &TestApp) -> Value {
    app.windlass("status --target live -o json").succeeds().json()["apps"][0].clone()
}

fn waiting_id(app: &TestApp) -> String {
    text(&live_row(app)["gate"]["id"]).to_owned()
}

#[test]
fn a_first_install_waits_for_its_approval_and_promote_carries_it_out() {
    let app = TestApp::without_namespace(Cluster::shared());
    set_gate(&app, MANUAL);
    app.source("shop", &[config_map("flags", "1"), secret("db", "hunter2hunter2")]);
    let plan = app.windlass("plan -o json").succeeds().json();
    assert_eq!(plan["plans"][0].get("gate"), None);
    assert_eq!(plan["plans"][1]["gate"], json!({"soakSeconds": 0, "needsApproval": true}));

    let events = stops_at_gate(&app, "-o json").json_lines();
    assert!(events.iter().any(|it| it["event"] == "gate" && it["target"] == "live" && it["revision"] == 1));
    let result = &events.last().unwrap()["results"][1];
    assert_eq!((&result["outcome"], &result["awaitsApproval"]), (&json!("paused"), &json!(true)));
    let id = text(&result["release"]);
    stops_at_gate(&app, "--target live").says(&format!("windlass promote shop --target live --release {id}`"));
    app.windlass("status").succeeds().stdout_has(&format!("for stage 2 (release {id})"));
    app.windlass("list -n $APP-live").succeeds().never_says("gate");
    assert!(app.try_get(FLAGS).is_none());
    assert_eq!(live_row(&app)["sync"], "AwaitingApproval");
    for command in ["status", "history"] {
        app.windlass(command).args("shop --target live").fails().stderr_has("it waits at the gate of stage 2");
    }
    let stored = app.program("base64").arg("-d").stdin(text(&app.get(GATE)["binaryData"]["plan"]));
    let packed = stored.into_command().output().unwrap().stdout;
    app.program("gzip").arg("-d").stdin(packed).succeeds().stdout_has("flags").never_says("hunter2");

    for command in ["delete", "forget"] {
        app.windlass(command).args("shop --target live --yes").succeeds();
        assert!(app.try_get(GATE).is_none());
        stops_at_gate(&app, "--target live");
    }
    app.windlass("promote shop --release").arg(id).fails().stderr_has(&format!("{} waits", waiting_id(&app)));

    app.windlass("promote shop").succeeds().says("Approved revision 1").stdout_has("ConfigMap/flags");
    app.windlass("promote shop").fails().stderr_has("nothing waits at any target of shop");
    assert_live(&app, "1");
    assert!(app.try_get(GATE).is_none());
    app.windlass("history shop --target live").succeeds().stdout_has("approved by admin");
    app.windlass("apply --yes").succeeds();

    // The approval has held for one release.
    stops_at_gate(release(&app, "2"), "");
    assert_live(&app, "1");
    app.windlass("delete shop --target live --yes").succeeds();
    assert!(app.try_get(GATE).is_none());
}

#[test]
fn an_approval_is_of_the_manifests_and_the_revision_that_were_shown() {
    let app = deployed(MANUAL);
    stops_at_gate(release(&app, "2"), "");
    release(&app, "3").windlass("promote shop").succeeds().stderr_has("its sources give another plan");
    let row = live_row(&app);
    assert_eq!((&row["sync"], &row["needsAttention"]), (&json!("OutOfSync"), &json!(true)));
    stops_at_gate(&app, "");
    assert_live(&app, "1");

    // Without its project, promote only approves.
    app.windlass("promote shop -n $APP-live").succeeds();
    assert_live(&app, "1");
    app.windlass("apply --yes").succeeds();
    assert_live(&app, "3");

    // A rollback is not gated, and takes the number that was approved.
    stops_at_gate(release(&app, "4"), "");
    app.windlass("promote shop -n $APP-live").succeeds();
    app.windlass("rollback shop 1 --target live --yes").succeeds();
    stops_at_gate(&app, "");
    assert_live(&app, "1");

    // A release that is reverted leaves the gate, and a repair passes it.
    app.patch(FLAGS, json!({"data": {"key": "edited"}}));
    release(&app, "1").windlass("apply --yes").succeeds();
    assert_live(&app, "1");
    assert!(app.try_get(GATE).is_none());
}

#[test]
fn an_approval_covers_no_deletion_that_it_has_not_shown() {
    let app = deployed(MANUAL);
    app.source("shop", &[config_map("other", "")]);
    stops_at_gate(&app, "--no-prune");
    app.windlass("promote shop -n $APP-live").succeeds();
    stops_at_gate(&app, "");
    assert_live(&app, "1");
    app.windlass("promote shop").succeeds();
    assert!(app.try_get(FLAGS).is_none());
}

#[test]
fn the_agent_prunes_nothing_unapproved_when_pruning_is_turned_on() {
    let app = TestApp::shared();
    write_project(&app, &[shop().with("/prune", false)], "");
    app.source("shop", &[config_map("flags", "1"), config_map("other", "1")]).push();
    let agent = Agent::start(&app, app.agent());
    agent.says("Applied", "live");
    app.source("shop", &[config_map("other", "2")]).push();
    app.wait_for("configmap/other -n $APP-live", "/data/key", "2");

    set_gate(&app, MANUAL);
    app.push();
    agent.says("AwaitingApproval", "revision 2");
    app.patch("configmap/other -n $APP-live", json!({"data": {"key": "edited"}}));
    app.wait_for("configmap/other -n $APP-live", "/data/key", "2");
    assert_live(&app, "1");
    app.windlass("promote shop").succeeds();
    eventually("it is pruned", || (app.try_get(FLAGS).is_none() && app.try_get(GATE).is_none()).then_some(()));
}

#[test]
fn promote_refuses_the_agents_release_while_a_later_commit_is_held_up() {
    let app = TestApp::shared();
    set_gate(&app, MANUAL);
    release(&app, "1").push();
    let agent = Agent::start(&app, app.agent());
    agent.says("AwaitingApproval", "revision 1");
    app.source("shop", &[config_map("flags", "2").with("/data", 7)]).push();
    eventually("the commit is held up", || (live_row(&app)["sync"] != "AwaitingApproval").then_some(()));
    app.windlass("promote shop").fails().stderr_has("the agent would not carry out release");
    assert_eq!(live_row(&app)["gate"]["approval"], Value::Null);
}

#[test]
#[cfg(target_os = "linux")]
fn promote_asks_on_a_terminal() {
    let app = deployed(MANUAL);
    stops_at_gate(release(&app, "2"), "");
    let command = format!("'{}' promote shop", env!("CARGO_BIN_EXE_windlass"));
    let answer = |word: &str| app.program("script").arg("-qec").arg(&command).arg("/dev/null").stdin(word).run();
    answer("n\n").exits(1).says("ConfigMap/flags").says("Go ahead?");
    assert_eq!(live_row(&app)["sync"], "AwaitingApproval");
    answer("y\n").exits(0);
    assert_live(&app, "2");
}

#[test]
fn a_prune_that_was_left_out_of_a_release_needs_its_own_approval() {
    let app = deployed(MANUAL);
    app.source("shop", &[config_map("other", "")]);
    stops_at_gate(&app, "--no-prune");
    app.windlass("promote shop").succeeds();
    stops_at_gate(&app, "").says("The rest of revision 2");
    assert_live(&app, "1");
    app.windlass("promote shop --release").arg(waiting_id(&app)).succeeds();
    assert!(app.try_get(FLAGS).is_none() && app.try_get(GATE).is_none());
}

#[test]
fn another_attempt_passes_with_the_deletions_that_were_approved_and_no_others() {
    let app = deployed(MANUAL);
    app.source("shop", &[deployment("web", "web:1").simulating("ready-after", "never")]);
    let attempt = |flags| app.windlass("apply --yes --target live --timeout 1s").args(flags).run();
    attempt("--no-prune").exits(3);
    app.windlass("promote shop -n $APP-live").succeeds();
    attempt("--no-prune").exits(1);
    attempt("--no-prune").exits(1).never_says("approv");
    attempt("").exits(3);
    assert_eq!(live_row(&app)["sync"], "Failed");
    app.windlass("status shop")
        .succeeds()
        .stdout_has("At the gate: the rest of revision 2")
        .stdout_has("\n\nTarget live");

    app.source("shop", &[deployment("web", "web:2").simulating("ready-after", "never")]);
    attempt("").exits(3);
    app.windlass("promote shop -n $APP-live").succeeds();
    attempt("").exits(1);
    attempt("").exits(1).never_says("approv");
}

#[test]
fn an_approval_of_some_objects_does_not_cover_the_others() {
    let app = deployed(MANUAL);
    app.source("shop", &[config_map("flags", "2"), config_map("other", "")]);
    stops_at_gate(&app, "--target live --only ConfigMap/other");
    app.windlass("promote shop").succeeds();
    app.windlass("apply --yes --target live --only ConfigMap/other").succeeds();
    stops_at_gate(&app, "");
    assert_live(&app, "1");
    app.windlass("promote shop").succeeds();
    assert_live(&app, "2");
    assert!(app.try_get(GATE).is_none());
}

#[test]
fn a_reverted_release_leaves_a_gate_that_the_project_no_longer_has() {
    let app = deployed(MANUAL);
    stops_at_gate(release(&app, "2"), "");
    release(&app, "1").project(&[shop()]).windlass("apply --yes").succeeds();
    assert!(app.try_get(GATE).is_none());
}

#[test]
fn a_soak_counts_from_the_arrival_behind_apps_that_nobody_waits_for_and_can_be_shortened() {
    let app = TestApp::without_namespace(Cluster::shared());
    let early = json!({"name": "early", "namespace": "$APP-trial", "wait": false});
    let late = json!({"name": "shop", "targets": [{"name": "live", "namespace": "$APP-live", "stage": 2}]});
    let apps = [early, late];
    release(&app, "1").source("early", &[config_map("early", "")]);
    write_project(&app, &apps, "stages: [{stage: 2, soak: 24h, approval: manual}]");
    stops_at_gate(&app, "").stdout_has("has been healthy for 1d.");
    app.windlass("promote shop -n $APP-live").succeeds();
    assert_eq!(live_row(&app)["sync"], "Soaking");

    write_project(&app, &apps, "stages: [{stage: 2, soak: 1s, approval: manual}]");
    app.windlass("apply --yes").succeeds();
    assert_live(&app, "1");
}

#[test]
fn apply_waits_for_a_soak_outside_its_timeout() {
    let app = deployed("soak: 3s");
    release(&app, "2").windlass("apply --yes --target trial").succeeds();
    let time = |value: &Value| text(value).parse::<jiff::Timestamp>().unwrap();
    let history = app.windlass("history shop --target trial -o json").succeeds().json();
    let events = app.windlass("apply --yes --target live --timeout 2s -o json").succeeds().json_lines();
    let started = events.iter().find(|event| event["event"] == "started").unwrap();
    let soaked = time(&started["time"]).duration_since(time(&history["revisions"][1]["started"]));
    assert!(soaked.as_secs() >= 3, "{soaked:?}");
    assert_live(&app, "2");
}

#[test]
fn promote_full_ends_the_soak_of_a_waiting_apply() {
    let app = deployed("soak: 1h");
    let mut apply = release(&app, "2").windlass("apply --yes").spawn();
    read_stderr_until(&mut apply, "when the stage before has soaked");
    app.windlass("status").succeeds().stdout_has("Soaking").stdout_has("shop/live: revision 2 soaks until");
    app.windlass("promote shop").fails().stderr_has("promote --full");
    assert_live(&app, "1");
    app.windlass("promote shop -n $APP-live --full").succeeds();
    Outcome::of(apply).exits(0);
    assert_live(&app, "2");
}

#[test]
fn a_waiting_apply_gives_way_to_a_later_release_and_ends_when_promote_has_carried_out_its_own() {
    let app = deployed("soak: 1h");
    let soaking = |value| {
        let mut apply = release(&app, value).windlass("apply --yes").spawn();
        read_stderr_until(&mut apply, "when the stage before has soaked");
        apply
    };
    let (earlier, later) = (soaking("2"), soaking("3"));
    Outcome::of(earlier).exits(1).stderr_has("another one has taken its place");

    // The apply is stopped, so that it misses the approval.
    signal("STOP", &later.id().to_string());
    let promotion = app.windlass("promote shop --full").run();
    signal("CONT", &later.id().to_string());
    promotion.exits(0);
    Outcome::of(later).exits(0);
    assert_live(&app, "3");
    assert!(app.try_get(GATE).is_none());

    let overtaken = soaking("4");
    app.windlass("rollback shop --target live --yes").succeeds();
    Outcome::of(overtaken).exits(1).stderr_has("another one has taken its place");
    assert_live(&app, "1");
}

#[test]
fn a_release_does_not_soak_behind_a_stage_that_is_broken_or_rolled_back() {
    let app = deployed("soak: 1h");
    let mut apply = release(&app, "2").windlass("apply --yes --timeout 3s").spawn();
    read_stderr_until(&mut apply, "when the stage before has soaked");
    app.windlass("rollback shop --target trial --yes").succeeds();
    Outcome::of(apply).exits(1).stderr_has("shop/trial was rolled back while this release waited");
    assert_eq!(live_row(&app)["needsAttention"], true);
    app.windlass("status").succeeds().stdout_has("revision 2 cannot soak: shop/trial was rolled back");

    app.kubectl("delete configmap flags -n $APP-trial").succeeds();
    app.windlass("apply --yes --target live --timeout 1s").fails().stderr_has("shop/trial is Missing");
    assert_live(&app, "1");
}

#[test]
fn the_agents_gate_outlasts_a_restart_and_holds_up_neither_repairs_nor_mirrors() {
    let app = TestApp::shared();
    app.kubectl_apply(&config_map("endpoint", "first").to_string());
    let apps = [shop().with("/mirror", json!([{"kind": "ConfigMap", "namespace": "$APP", "name": "endpoint"}]))];
    write_project(&app, &apps, "stages: [{stage: 2, approval: manual}]");
    release(&app, "1").push();
    let agent = Agent::start(&app, app.agent());
    agent.says("AwaitingApproval", "revision 1");
    app.windlass("promote shop").succeeds();
    agent.says("Applied", "live");

    let commit = release(&app, "2").push();
    agent.says("AwaitingApproval", "revision 2");
    let waiting = live_row(&app);
    assert_eq!((text(&waiting["sync"]), text(&waiting["wantedCommit"])), ("AwaitingApproval", commit.as_str()));
    let id = text(&waiting["gate"]["id"]);
    agent.says("AwaitingApproval", &format!("--release {id}"));
    let hotfix = release(&app, "hotfix").windlass("apply --yes --target live").fails();
    hotfix.stderr_has(&format!("the agent's release {id} waits at this gate"));
    release(&app, "1").windlass("apply --yes --target live").succeeds();
    release(&app, "2");
    agent.stop();
    let agent = Agent::start(&app, app.agent());
    agent.says("AwaitingApproval", "revision 2");
    assert_eq!(live_row(&app)["gate"], waiting["gate"]);

    app.patch(FLAGS, json!({"data": {"key": "edited"}}));
    app.wait_for(FLAGS, "/data/key", "1");
    app.patch("configmap/endpoint", json!({"data": {"key": "second"}}));
    app.wait_for("configmap/endpoint -n $APP-live", "/data/key", "second");
    assert_live(&app, "1");

    // An approval that is given while no agent runs is not lost.
    agent.stop();
    app.windlass("suspend shop --target live").succeeds();
    app.windlass("promote shop").fails().stderr_has("the app is suspended");
    app.windlass("resume shop --target live").succeeds();
    app.windlass("promote shop").succeeds().says(&format!("commit {}", &commit[..7]));
    app.windlass("status").succeeds().stdout_has("approved by admin");
    assert_live(&app, "1");
    let _agent = Agent::start(&app, app.agent());
    app.wait_for(FLAGS, "/data/key", "2");
    eventually("the gate is cleared", || app.try_get(GATE).is_none().then_some(()));
}

#[test]
fn the_agent_goes_on_after_a_soak_or_when_that_is_skipped() {
    let app = TestApp::shared();
    set_gate(&app, "soak: 2s");
    release(&app, "1").push();
    let agent = Agent::start(&app, app.agent());
    app.wait_for(FLAGS, "/data/key", "1");

    set_gate(&app, "soak: 1h");
    release(&app, "2").push();
    agent.says("Waiting", "revision 2 soaks until");
    agent.fetches(2);
    assert_live(&app, "1");
    app.windlass("promote shop --full").succeeds();
    app.wait_for(FLAGS, "/data/key", "2");
}

#[test]
fn an_app_that_leaves_the_project_is_deleted_without_an_approval() {
    let app = TestApp::without_namespace(Cluster::shared());
    let extra = json!({"name": "extra", "targets": [{"name": "live", "namespace": "$APP-live", "stage": 2}]});
    release(&app, "1").source("extra", &[config_map("extra", "")]);
    app.project(&[shop(), extra]).windlass("apply --yes").succeeds();
    write_project(&app, &[shop()], "pruneApps: true\nstages: [{stage: 2, approval: manual}]");
    app.windlass("apply --yes").succeeds();
    assert!(app.try_get("configmap/extra -n $APP-live").is_none());
}

#[test]
fn a_gate_that_would_guard_nothing_is_refused() {
    let app = TestApp::offline();
    release(&app, "1");
    for (stages, words) in [
        ("{stage: 3, approval: manual}", "no target is in stage 3"),
        ("{stage: 1, soak: 1m}", "nothing can soak"),
        ("{stage: 2, soak: soon}", "stages[0].soak must be"),
        ("{stage: 2, approval: yes}", "manual"),
    ] {
        write_project(&app, &[shop()], &format!("stages: [{stages}]"));
        app.windlass("apps").fails().says(words).says("windlass.yaml:");
    }
}
