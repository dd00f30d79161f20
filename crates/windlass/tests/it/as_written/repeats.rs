//! Lists in which two items have one key, through the life of their object.

use serde_json::{Value, json};

use crate::fixtures::{CONTAINER, Edit, config_map, deployment, items, job, paused_canary, service, text};
use crate::support::TestApp;

fn env(entries: &str) -> Value {
    let entry = |entry: &str| json!({"name": entry[..1], "value": entry[2..]});
    entries.split_whitespace().map(entry).collect()
}

fn web(entries: &str) -> Value {
    deployment("web", "web:1").in_container("env", env(entries))
}

#[track_caller]
fn live_env(app: &TestApp, object: &str) -> String {
    let live = app.get(object);
    let entries = items(&live.pointer(CONTAINER).unwrap()["env"]);
    entries.map(|entry| format!("{}={}", text(&entry["name"]), text(&entry["value"]))).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_repeat_is_added_kept_restored_and_removed() {
    for flags in ["--no-wait", "--no-wait --client-side"] {
        let app = TestApp::shared();
        for entries in ["A=2 B=x", "A=1 B=x A=2", "A=1 A=$(A)3"] {
            app.deploy(&[web(entries).with("/spec/replicas", 0)], flags);
            assert_eq!(live_env(&app, "deployment/web"), entries);
        }
        for drifted in ["A=9 A=$(A)3", "A=$(A)3"] {
            let patch = json!([{"op": "replace", "path": format!("{CONTAINER}/env"), "value": env(drifted)}]);
            app.kubectl("patch deployment/web --type json -p").arg(patch.to_string()).succeeds();
            app.apply().args(flags).succeeds();
            assert_eq!(live_env(&app, "deployment/web"), "A=1 A=$(A)3");
        }
        app.deploy(&[web("A=1").with("/spec/replicas", 0)], flags);
        assert_eq!(live_env(&app, "deployment/web"), "A=1");
        app.windlass("rollback $APP -n $APP --yes").succeeds();
        assert_eq!(live_env(&app, "deployment/web"), "A=1 A=$(A)3");
    }
}

#[test]
fn an_adoption_restarts_nothing_and_later_edits_arrive() {
    let ports = json!([{"name": "http", "containerPort": 80}, {"containerPort": 80}]);
    let manifest = web("A=1 B=x A=2").in_container("ports", ports).with("/spec/replicas", 0);
    for tool in ["apply", "create --field-manager helm"] {
        let app = TestApp::shared();
        app.kubectl(&format!("{tool} -f -")).stdin(manifest.to_string()).succeeds();
        let before = app.get("deployment/web")["spec"].take();
        app.deploy(std::slice::from_ref(&manifest), "--no-wait");
        assert_eq!(app.get("deployment/web")["spec"], before);
        app.deploy(&[deployment("web", "web:1").with("/spec/replicas", 0)], "--no-wait");
        let live = app.get("deployment/web");
        assert_eq!(["env", "ports"].map(|list| live.pointer(CONTAINER).unwrap().get(list)), [None, None]);
    }
}

#[test]
fn hooks_and_canaries_have_their_repeats() {
    let app = TestApp::shared();
    let migration = job("migrate").in_container("env", env("A=1 A=2")).argo("hook", "PreSync");
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "twice"},
        "secrets": [{"name": "a"}, {"name": "a"}]});
    let account = account.argo("hook", "PreSync,PostSync").argo("hook-delete-policy", "HookFailed");
    app.deploy(&[web("A=1 A=2"), paused_canary(), migration, account.clone()], "");
    assert_eq!(live_env(&app, "job/migrate"), "A=1 A=2");
    assert_eq!(app.get("serviceaccount/twice")["secrets"], account["secrets"]);

    app.objects(&[web("A=3 A=2"), paused_canary()]).apply().run().exits(3);
    assert_eq!(["web", "web-canary"].map(|name| live_env(&app, &format!("deployment/{name}"))), ["A=1 A=2", "A=3 A=2"]);
    app.windlass("promote $APP -n $APP").succeeds();
    assert_eq!(live_env(&app, "deployment/web"), "A=3 A=2");
}

#[test]
fn a_repeat_that_the_server_rejects_is_refused_first() {
    let app = TestApp::shared();
    let ports = json!([{"name": "a", "port": 80}, {"name": "b", "port": 80}]);
    let same_name = json!([{"name": "a", "containerPort": 80}, {"name": "a", "containerPort": 80}]);
    for wrong in [service("web").with("/spec/ports", ports), web("A=1").in_container("ports", same_name)] {
        app.objects(&[config_map("first", "x"), wrong]).apply().fails().stderr_has("app.yaml:3").stderr_has("ports[1]");
        assert_eq!(app.try_get("configmap/first"), None);
    }
}

#[test]
fn an_overridden_entry_waits_for_the_next_change_of_the_pods() {
    let app = TestApp::shared();
    app.deploy(&[web("A=1 B=x A=2").with("/spec/replicas", 0)], "--no-wait");
    // This is how an earlier release has applied the same manifest.
    let sent = web("B=x A=2").with("/spec/replicas", 0).to_string();
    app.kubectl("apply --server-side --force-conflicts --field-manager windlass -f -").stdin(sent).succeeds();
    app.deploy(&[web("A=1 B=x A=2").with("/spec/replicas", 1)], "--no-wait");
    assert_eq!(live_env(&app, "deployment/web"), "B=x A=2");
    app.deploy(&[web("A=1 B=y A=2")], "--no-wait");
    assert_eq!(live_env(&app, "deployment/web"), "A=1 B=y A=2");
}
