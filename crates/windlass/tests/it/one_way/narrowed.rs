//! A run that is narrowed by `--app` prunes nothing that may have moved to an app which it leaves out.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::agent::rig::Agent;
use crate::fixtures::*;
use crate::support::{TestApp, eventually};

const HELD_BACK: &str = "nothing is pruned while base does not render";
const LEFT_RUNNING: &str = "is left running, for the app base";

/// A project in which `shop` has dropped one object and another has moved to `base`, which does not render.
struct Moved {
    app: TestApp,
    uid: Value,
    typo: PathBuf,
}

impl Moved {
    fn new() -> Self {
        let app = TestApp::shared();
        app.project(&[json!({"name": "shop"}), json!({"name": "base"})]);
        app.source("shop", &[config_map("shop", "1"), config_map("moved", ""), config_map("dropped", "")]);
        app.source("base", &[config_map("base", "")]).push();
        app.windlass("apply --yes --app shop").succeeds();
        app.source("shop", &[config_map("shop", "2")]);
        app.source("base", &[config_map("base", ""), config_map("moved", "")]);
        Self { uid: app.uid("configmap/moved"), typo: app.write("base/typo.yaml", "kind: ["), app }
    }

    #[track_caller]
    fn assert_applied_and_nothing_pruned(&self) {
        assert_eq!(self.app.get("configmap/shop")["data"]["key"], "2");
        assert_eq!(self.app.uid("configmap/moved"), self.uid);
        self.app.get("configmap/dropped");
    }

    #[track_caller]
    fn assert_only_the_dropped_object_pruned(&self) {
        assert_eq!(self.app.try_get("configmap/dropped"), None);
        assert_eq!(self.app.uid("configmap/moved"), self.uid);
        assert_eq!(self.app.try_get("configmap/base"), None, "the app that is left out was applied");
    }
}

#[test]
fn on_the_command_line() {
    let moved = Moved::new();
    let app = &moved.app;
    app.windlass("apply --yes --app shop").succeeds().stderr_has(HELD_BACK);
    moved.assert_applied_and_nothing_pruned();

    fs::remove_file(&moved.typo).unwrap();
    let plan = app.windlass("plan --app shop -o json").succeeds().json();
    assert_eq!(steps(&plan["plans"][0]["plan"]), ["delete ConfigMap/dropped"]);
    app.windlass("apply --yes --app shop").succeeds().stderr_has(LEFT_RUNNING);
    moved.assert_only_the_dropped_object_pruned();
}

#[test]
fn under_the_agent() {
    let moved = Moved::new();
    let app = &moved.app;
    app.push();
    let agent = Agent::start(app, app.agent().args("--app shop"));
    agent.says("Applied", "revision 2");
    moved.assert_applied_and_nothing_pruned();
    agent.says("Warning", HELD_BACK);

    fs::remove_file(&moved.typo).unwrap();
    app.push();
    agent.says("Warning", LEFT_RUNNING);
    eventually("the dropped object is pruned", || app.try_get("configmap/dropped").is_none().then_some(()));
    moved.assert_only_the_dropped_object_pruned();
}

#[test]
fn an_app_whose_context_the_kubeconfig_lacks_counts_where_it_has_a_record() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "shop"}), json!({"name": "base"})]);
    app.source("shop", &[config_map("moved", ""), config_map("dropped", "")]).source("base", &[config_map("base", "")]);
    app.windlass("apply --yes").succeeds();

    let elsewhere = json!({"name": "elsewhere", "context": "unknown", "source": "missing"});
    app.project(&[json!({"name": "shop"}), json!({"name": "base", "context": "unknown"}), elsewhere]);
    app.source("shop", &[config_map("shop", "")]).source("base", &[config_map("base", ""), config_map("moved", "")]);
    let plan = app.windlass("plan --app shop -o json").succeeds().stderr_has(LEFT_RUNNING).json();
    assert_eq!(steps(&plan["plans"][0]["plan"]), ["create ConfigMap/shop", "delete ConfigMap/dropped"]);
}

#[test]
fn the_agent_keeps_an_object_that_a_variable_moves() {
    let app = TestApp::shared();
    app.kubectl_apply(&config_map("vars", "").with("/data", json!({"FIRST": "moved", "SECOND": "own"})).to_string());
    let vars = json!([{"kind": "ConfigMap", "name": "vars"}]);
    let second = json!({"name": "second", "varsFrom": vars, "dependsOn": ["first"]});
    app.project(&[json!({"name": "first", "varsFrom": vars}), second]);
    app.source("first", &[config_map("${FIRST}", "1")]).source("second", &[config_map("${SECOND}", "2")]).push();
    let agent = Agent::start(&app, app.agent());
    agent.wait_for_state("synced", &["first", "second"]);
    let uid = app.uid("configmap/moved");

    app.patch("configmap/vars", json!({"data": {"FIRST": "other", "SECOND": "moved"}}));
    app.wait_for("configmap/moved", "/data/key", "2");
    assert_eq!(app.uid("configmap/moved"), uid);
    assert!(!agent.reasons().contains(&"Refused".into()));
}
