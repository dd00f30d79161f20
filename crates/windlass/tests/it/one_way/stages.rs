//! Under the agent, a change that comes with no commit goes stage by stage too.

use std::fs;

use serde_json::{Value, json};

use crate::agent::rig::Agent;
use crate::fixtures::*;
use crate::sources::chart_server::ChartServer;
use crate::support::TestApp;

fn two_stages() -> Value {
    json!([{"name": "trial", "namespace": "$APP-trial"}, {"name": "live", "namespace": "$APP-live", "stage": 2}])
}

#[test]
fn a_rotated_mirror_stops_at_the_stage_that_it_breaks() {
    const TRIAL: &str = "configmap/endpoint -n $APP-trial";
    const LIVE: &str = "configmap/endpoint -n $APP-live";
    let app = TestApp::shared();
    app.kubectl_apply(&config_map("endpoint", "good").to_string());
    let rotate = |data: Value| app.patch("configmap/endpoint", json!({"data": data}));
    let env = json!([{"name": "URL", "valueFrom": {"configMapKeyRef": {"name": "endpoint", "key": "key"}}}]);
    app.source("shop", &[deployment("web", "web:1").in_container("env", env)]);
    let mirror = json!([{"kind": "ConfigMap", "namespace": "$APP", "name": "endpoint"}]);
    app.project(&[json!({"name": "shop", "mirror": mirror, "targets": two_stages()})]).push();
    let assert_held_back = |agent: &Agent| {
        let notice = agent.says("Warning", "waits for");
        assert_eq!(notice["target"], "live");
        assert!(text(&notice["diagnostics"][0]["message"]).contains("shop/trial"), "{notice}");
        agent.fetches(3);
        assert_eq!(app.get(LIVE)["data"], json!({"key": "good"}));
    };
    let agent = Agent::start(&app, app.agent());
    agent.wait_for_state("synced", &["shop", "shop"]);

    // No new pod can start without the key.
    rotate(json!({"key": null, "typo": "bad"}));
    app.wait_for(TRIAL, "/data/typo", "bad");
    assert_held_back(&agent);
    agent.stop();
    let agent = Agent::start(&app, app.agent());
    assert_held_back(&agent);

    rotate(json!({"key": "mended", "typo": null}));
    app.wait_for(LIVE, "/data/key", "mended");
    assert_eq!(app.get(TRIAL)["data"]["key"], "mended");
    agent.wait_for_state("synced", &["shop", "shop"]);

    app.windlass("suspend shop --target trial").succeeds();
    agent.says("Suspended", "trial");
    rotate(json!({"key": "renewed"}));
    app.wait_for(LIVE, "/data/key", "renewed");
    assert_eq!(app.get(TRIAL)["data"]["key"], "mended");
}

/// The source that is not pinned is a file on a web server. A branch of git would do too, but the agent remembers for
/// half a minute what that stood for.
#[test]
fn a_resync_that_finds_other_manifests_stops_at_the_stage_that_they_break() {
    let app = TestApp::shared();
    let library = TestApp::offline();
    let publish = |value: &str, more: &[Value]| {
        // The server must never send half of the file.
        let draft = library.write("served/draft", &documents(&[&[config_map("shop", value)], more].concat()));
        fs::rename(&draft, draft.with_file_name("shop.yaml")).unwrap();
    };
    publish("good", &[]);
    let url = format!("{}/shop.yaml", ChartServer::start(&library).url());
    app.write("shop/kustomization.yaml", &json!({"resources": [url]}).to_string());
    app.project(&[json!({"name": "shop", "targets": two_stages()})]).push();
    let agent = Agent::start(&app, app.agent().args("--resync 1s"));
    agent.says("Applied", "live");

    publish("bad", &[job("check").argo("hook", "PostSync").simulating("exit-code", "1")]);
    agent.says("Failed", "trial");
    // Three fetches take longer than the second stage's resync.
    agent.fetches(3);
    assert_eq!(app.get("configmap/shop -n $APP-trial")["data"]["key"], "bad");
    assert_eq!(app.get("configmap/shop -n $APP-live")["data"]["key"], "good");

    publish("mended", &[]);
    app.wait_for("configmap/shop -n $APP-live", "/data/key", "mended");
    assert_eq!(app.get("configmap/shop -n $APP-trial")["data"]["key"], "mended");
}
