//! `ignoreDifferences`.

use serde_json::json;

use crate::fixtures::*;
use crate::support::TestApp;

#[test]
fn ignored_fields_are_set_once_and_then_neither_shown_nor_overwritten() {
    let app = TestApp::shared();
    let objects = |image: &str, replicas: i64| {
        let web =
            deployment("web", image).with("/spec/replicas", replicas).in_container("args", json!(["ours", image]));
        let web = web.in_container("envFrom", json!([{"configMapRef": {"name": "flags"}}]));
        [web, config_map("flags", "ours").with("/data/tuned", "ours").with("/data/other", image)]
    };
    let ignored = json!([
        {"group": "apps", "kind": "Deployment", "jsonPointers": ["/spec/replicas"],
         "jqPathExpressions": [".spec.template.spec.containers[] | select(.name == \"main\") | .args[0]"]},
        {"kind": "ConfigMap", "name": "flags", "jsonPointers": ["/data/key"], "managedFieldsManagers": ["tuner"]},
    ]);
    app.project(&[json!({"name": "web", "ignoreDifferences": ignored})])
        .source("web", &objects("web:1", 2))
        .deploy_project();
    assert_eq!(app.get("deployment/web")["spec"]["replicas"], 2);

    // Nobody else owns it yet, so an apply that merely left it out would reset it.
    app.source("web", &objects("web:2", 3)).deploy_project().stdout_lacks("replicas").never_says("spec.replicas");
    assert_eq!(app.get("deployment/web")["spec"]["replicas"], 2);

    let theirs =
        json!({"replicas": 1, "template": {"spec": {"containers": [{"name": "main", "args": ["theirs", "web:2"]}]}}});
    app.patch("deployment/web", json!({"spec": theirs}));
    app.patch("configmap/flags", json!({"data": {"key": "theirs"}}));
    app.patch("configmap/flags --field-manager tuner", json!({"data": {"tuned": "theirs"}}));
    let plan = app.windlass("plan -o json").succeeds().json();
    assert!(items(&plan["plans"][0]["plan"]["steps"]).all(|step| step["changes"] == json!([])), "{plan}");
    assert_eq!(steps(&plan["plans"][0]["plan"]), [""; 0]);

    app.source("web", &objects("web:3", 3))
        .deploy_project()
        .stdout_lacks("replicas")
        .never_says("spec.replicas")
        .never_says("data.key");
    let holds = |image: &str| {
        let web = app.get("deployment/web");
        assert_eq!(
            (&web["spec"]["replicas"], &web.pointer(CONTAINER).unwrap()["args"]),
            (&json!(1), &json!(["theirs", image]))
        );
        assert_eq!(app.get("configmap/flags")["data"], json!({"key": "theirs", "tuned": "theirs", "other": image}));
    };
    holds("web:3");
    app.windlass("rollback web 1 --yes").succeeds();
    holds("web:1");
}

#[test]
fn a_canary_tries_what_will_be_released_and_keeps_the_ignored_count() {
    let app = TestApp::shared();
    let image = format!("{CONTAINER}/image");
    let release = |version: &str| {
        let web = deployment("web", "web:1").in_container("envFrom", json!([{"configMapRef": {"name": "flags"}}]));
        let flags = config_map("flags", "ours").with("/data/version", version);
        app.source("web", &[web, flags, paused_canary()]).windlass("apply --yes --timeout 1m")
    };
    let ignored = json!([{"jsonPointers": ["/spec/replicas", image, "/data/key"]}]);
    app.project(&[json!({"name": "web", "ignoreDifferences": ignored})]);
    release("1").succeeds();
    app.kubectl("set image deployment/web main=web:9").succeeds();
    app.kubectl("scale deployment/web --replicas 4").succeeds();
    app.patch("configmap/flags", json!({"data": {"key": "theirs"}}));

    release("2").run().exits(3);
    let canary = app.get("deployment/web-canary");
    assert_eq!((&canary["spec"]["replicas"], canary.pointer(&image).unwrap()), (&json!(4), &json!("web:9")));
    let copy = text(&canary.pointer(CONTAINER).unwrap()["envFrom"][0]["configMapRef"]["name"]);
    assert_eq!(app.get(&format!("configmap/{copy}"))["data"], json!({"key": "theirs", "version": "2"}));
    app.windlass("promote web").succeeds();
    assert_eq!(app.get("deployment/web")["spec"]["replicas"], 4);
    app.windlass("plan --exit-code").succeeds();
}
