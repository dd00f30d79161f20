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
