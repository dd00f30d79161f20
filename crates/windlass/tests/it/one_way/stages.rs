//! Under the agent, a change that comes with no commit goes stage by stage too.

use std::fs;

use serde_json::{Value, json};

use crate::agent::rig::Agent;
use crate::fixtures::*;
use crate::sources::chart_server::ChartServer;
use crate::support::{TestApp, eventually};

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
    let web = |image| deployment("web", image).in_container("env", env.clone());
    app.source("shop", &[web("web:1")]);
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

    // Neither a restart, nor a second bad value, nor a commit that fails for it lets the change through.
    agent.stop();
    rotate(json!({"typo": "worse"}));
    let agent = Agent::start(&app, app.agent());
    app.wait_for(TRIAL, "/data/typo", "worse");
    assert_held_back(&agent);
    app.source("shop", &[web("web:2")]).push();
    app.wait_for("deployment/web -n $APP-trial", "/spec/template/spec/containers/0/image", "web:2");
    agent.fetches(4);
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

#[test]
fn a_stage_excuses_a_mirror_if_it_was_broken_but_not_if_it_was_merely_scaling() {
    let app = TestApp::shared();
    app.kubectl_apply(&config_map("endpoint", "first").to_string());
    let mirror = json!([{"kind": "ConfigMap", "namespace": "$APP", "name": "endpoint"}]);
    // The agent leaves the pods to the test, and so has no reason to look at their health.
    let pods = json!([{"kind": "Deployment", "jsonPointers": ["/spec/template/metadata/annotations"]}]);
    app.project(&[json!({"name": "shop", "mirror": mirror, "ignoreDifferences": pods, "targets": two_stages()})]);
    app.source("shop", &[deployment("web", "web:1").simulating("ready-after", "0s")]).push();
    let agent = Agent::start(&app, app.agent());
    agent.says("Applied", "live");
    let simulate = |name: &str, value: &str| {
        let annotations = json!({format!("sandbox.windlass.dev/{name}"): value});
        app.patch(
            "deployment/web -n $APP-trial",
            json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}),
        );
    };
    let rotate = |value: &str| {
        app.patch("configmap/endpoint", json!({"data": {"key": value}}));
        app.wait_for("configmap/endpoint -n $APP-trial", "/data/key", value);
    };
    let is_failing =
        || app.kubectl("get pods -n $APP-trial -o json").succeeds().stdout.contains("\"ImagePullBackOff\"");

    simulate("image-pull-error", "no such image");
    eventually("the first stage is broken", || is_failing().then_some(()));
    rotate("second");
    app.wait_for("configmap/endpoint -n $APP-live", "/data/key", "second");
    agent.stop();

    app.kubectl("delete deployment/web -n $APP-trial --cascade=foreground").succeeds();
    app.windlass("apply --yes").succeeds();
    let agent = Agent::start(&app, app.agent());
    agent.wait_for_state("synced", &["shop", "shop"]);
    simulate("ready-after", "never");
    rotate("third");
    agent.says("Warning", "waits for");
    agent.fetches(5);
    assert_eq!(app.get("configmap/endpoint -n $APP-live")["data"]["key"], "second");
}

#[test]
fn a_mirror_does_not_wait_for_a_canary_that_began_before_it_changed() {
    let app = TestApp::shared();
    app.kubectl_apply(&config_map("endpoint", "old").to_string());
    let canary = paused_canary().with("/spec/steps", json!([{"setWeight": 50}, {"pause": {"duration": "24h"}}]));
    let release = |image| app.source("shop", &[deployment("web", image), canary.clone()]).push();
    let mirror = json!([{"kind": "ConfigMap", "namespace": "$APP", "name": "endpoint"}]);
    app.project(&[json!({"name": "shop", "mirror": mirror, "targets": two_stages()})]);
    release("web:1");
    let agent = Agent::start(&app, app.agent());
    agent.says("Applied", "live");
    release("web:2");
    agent.says("CanaryMoved", "step 2/2");

    app.patch("configmap/endpoint", json!({"data": {"key": "new"}}));
    app.wait_for("configmap/endpoint -n $APP-live", "/data/key", "new");
    app.wait_for("configmap/endpoint -n $APP-trial", "/data/key", "new");
    app.get("deployment/web-canary -n $APP-trial");
}

#[test]
fn a_variable_that_changes_while_a_stage_rolls_out_does_not_skip_that_stage() {
    const IMAGE: &str = "/spec/template/spec/containers/0/image";
    let app = TestApp::shared();
    let set = |tag: &str, run_time: &str| {
        app.kubectl_apply(&config_map("vars", tag).with("/data/RUN_TIME", run_time).to_string());
    };
    set("1", "0s");
    let vars = json!([{"kind": "ConfigMap", "namespace": "$APP", "name": "vars"}]);
    app.project(&[json!({"name": "shop", "varsFrom": vars, "targets": two_stages()})]);
    // A run gives way to nothing while a hook runs, so the first stage completes with the value that it began with.
    let hook = job("check").argo("hook", "PostSync").simulating("run-time", "${RUN_TIME}");
    let web = deployment("web", "web:${key}").simulating("ready-after", "${READY:=0s}");
    app.source("shop", &[web, hook]).push();
    let agent = Agent::start(&app, app.agent());
    agent.says("Applied", "live");

    set("2", "2s");
    app.wait_for("job/check -n $APP-trial", "/spec/template/metadata/annotations/sandbox.windlass.dev~1run-time", "2s");
    app.patch("configmap/vars", json!({"data": {"key": "bad", "READY": "never"}}));
    app.wait_for("deployment/web -n $APP-trial", IMAGE, "web:bad");
    agent.fetches(3);
    assert_ne!(app.get("deployment/web -n $APP-live").pointer(IMAGE).unwrap(), "web:bad");
}

#[test]
fn apps_that_declare_one_namespace_do_not_wait_for_each_other_once_it_has_an_owner() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "first"}), json!({"name": "second"})]);
    let common = namespace("$APP-common");
    app.source("first", std::slice::from_ref(&common))
        .source("second", &[common.clone(), config_map("second", "1")])
        .push();
    let agent = Agent::start(&app, app.agent());
    agent.wait_for_state("synced", &["first", "second"]);

    // The first app's turn does not end, and the second is applied before that counts as slow.
    app.source("first", &[common.clone(), deployment("web", "web:1").simulating("image-pull-error", "no such image")]);
    app.source("second", &[common, config_map("second", "2")]).push();
    agent.says("Warning", "no such image");
    assert_eq!(app.get("configmap/second")["data"]["key"], "2");
}

/// The source that is not pinned is a file on a web server.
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
