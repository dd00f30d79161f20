//! Flags mean what the project's file means, or are refused.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::TestApp;

#[test]
fn a_namespace_or_context_that_no_selected_app_would_use_is_refused() {
    let app = TestApp::shared();
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(app.cluster().kubeconfig()).unwrap()).unwrap();
    let context = kubeconfig["contexts"][0].clone();
    kubeconfig["contexts"] = ["trial", "live"].map(|name| context.clone().with("/name", name)).into();
    let kubeconfig = app.write("kubeconfig", &kubeconfig.with("/current-context", "trial").to_string());
    let target = |name: &str| json!({"name": name, "context": name, "namespace": format!("$APP-{name}")});
    // The original of this mirror is in the context that the flag gives, which is no reason to take a target's.
    let mirror = json!({"kind": "ConfigMap", "namespace": "$APP", "name": "original"});
    app.kubectl_apply(&config_map("original", "").to_string());
    let apps = json!([
        {"name": "shop", "source": "shop", "mirror": [mirror], "targets": [target("trial"), target("live")]},
        {"name": "roaming", "source": "roaming"},
    ]);
    app.write("windlass.yaml", &json!({"apiVersion": "windlass.dev/v1", "kind": "Project", "apps": apps}).to_string());
    app.source("shop", &[config_map("shop", "")]).source("roaming", &[config_map("roaming", "")]);
    let run = |line: &str| app.windlass(line).env("KUBECONFIG", &kubeconfig).run();

    for (line, code) in [
        ("plan --app shop -n $APP-trial", 1),
        ("plan --app shop --context trial", 1),
        ("plan --target live -n $APP-trial", 1),
        ("plan --target live --context live -n $APP", 1),
        ("diff --app shop -n $APP-trial", 2),
        ("apply --yes --app shop -n $APP-trial", 1),
        ("apply --yes --app shop --context trial", 1),
    ] {
        run(line).exits(code).stderr_has("--target").never_says("ConfigMap");
    }
    assert_eq!(app.cluster().api().get(&format!("/api/v1/namespaces/{}-trial", app.name)), None);

    // One app takes the flags, or all name those very values.
    run("plan -n $APP --context live").exits(0).stdout_has(&format!("roaming -> context live, namespace {}", app.name));
    run("apply --yes --target trial -n $APP-trial --context trial").exits(0).never_says("warning");
    app.get("configmap/shop -n $APP-trial");
}

#[test]
fn flags_and_files_take_the_same_durations() {
    let app = TestApp::shared();
    app.source("shop", &[config_map("shop", "")]);
    let with_timeout = |timeout: &str| app.project(&[json!({"name": "shop", "timeout": timeout})]);
    for duration in ["90", "1d", "1h30m", "1.5h", "90000ms"] {
        with_timeout(duration).windlass("apply --yes --timeout").arg(duration).succeeds();
    }
    for nonsense in ["soon", "-1s", "5x"] {
        with_timeout(nonsense).windlass("plan").fails().stderr_has("windlass.yaml:4");
        with_timeout("1m").windlass(&format!("apply --yes --timeout={nonsense}")).fails().stderr_has("--timeout");
    }

    // A bare number is seconds.
    app.source("shop", &[deployment("web", "web:1").simulating("ready-after", "never")]);
    app.windlass("apply --yes --timeout 1").fails().stderr_has("after 1s");
}
