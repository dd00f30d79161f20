//! Taking over a release that the real Helm has made, and pruning what the chart no longer gives.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::{Fault, Proxy, Request, Run, TestApp};

/// Writes a chart of `objects` and the ConfigMap `stays`.
fn chart(app: &TestApp, objects: &[Value]) {
    app.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    app.write("chart/templates/all.yaml", &documents(&[objects, &[config_map("stays", "1")]].concat()));
}

fn helm(app: &TestApp, line: &str) -> Run {
    app.program("helm").args(line).args(&format!("-n {}", app.name))
}

fn upgrade(app: &TestApp, objects: &[Value]) -> Run {
    chart(app, objects);
    helm(app, &format!("upgrade --install {} chart", app.name))
}

/// An app whose release has `objects`, and whose chart no longer does.
fn released(objects: &[Value]) -> TestApp {
    let app = TestApp::shared();
    upgrade(&app, objects).succeeds();
    chart(&app, &[]);
    app
}

fn apply(app: &TestApp) -> Run {
    app.windlass("apply chart --app $APP -n $APP --yes")
}

fn plan(app: &TestApp) -> Run {
    app.windlass("plan chart --app $APP -n $APP")
}

fn planned(app: &TestApp, flags: &str) -> Vec<String> {
    let mut steps = steps(&plan(app).args("-o json").args(flags).succeeds().json());
    steps.sort();
    steps
}

#[test]
fn what_has_left_the_chart_is_pruned_under_the_usual_guards() {
    let app = TestApp::shared();
    let other = TestApp::shared();
    let role =
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "$APP"}});
    app.write("chart/crds/plain.yaml", &documents(&[config_map("among-crds", "")]));
    let leaving = [
        service("gone"),
        role,
        config_map("far", "").with("/metadata/namespace", other.name.as_str()),
        claim("data"),
        config_map("kept", "").annotated("helm.sh/resource-policy", "keep"),
        config_map("hook", "").annotated("helm.sh/hook", "pre-install"),
        config_map("moved", ""),
        config_map("taken", ""),
        config_map("deleted", ""),
    ];
    upgrade(&app, &leaving).succeeds();
    app.kubectl("annotate --overwrite configmap/moved meta.helm.sh/release-name=other").succeeds();
    app.kubectl("delete configmap/deleted").succeeds();
    app.write("taken.yaml", &documents(&[config_map("taken", "")]));
    app.windlass("apply taken.yaml --app other -n $APP --yes").succeeds().stderr_has("its other objects stay");
    chart(&app, &[]);
    app.write("chart/crds/plain.yaml", "");

    let want = [
        "adopt ConfigMap/stays",
        &format!("delete ClusterRole/{}", app.name),
        "delete ConfigMap/far",
        "delete Service/gone",
        "release ConfigMap/kept",
        "release PersistentVolumeClaim/data",
    ];
    assert_eq!(planned(&app, ""), want);
    apply(&app).succeeds().stderr_has("after this apply, retire the release").stderr_has("moved");
    for name in ["among-crds", "hook", "kept", "moved", "stays", "taken"] {
        app.get(&format!("configmap/{name}"));
    }
    assert_eq!(app.names_of("services,persistentvolumeclaims"), ["persistentvolumeclaim/data"]);
    assert_eq!(other.try_get("configmap/far"), None);
    plan(&app).arg("--exit-code").succeeds().never_says("warning");
}

#[test]
fn fields_that_helm_has_set_go_too() {
    let app = TestApp::shared();
    let web = || deployment("web", "web:1");
    let old = web().in_container("env", json!([{"name": "OLD", "value": "1"}])).with("/spec/replicas", 2);
    let scaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
        "spec": {"maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}});
    upgrade(&app, &[old, scaler, config_map("flags", "1").with("/data/old", "1")]).succeeds();
    app.patch("configmap/flags", json!({"data": {"by-hand": "1"}}));
    chart(&app, &[web().with("/spec/replicas", 1), config_map("flags", "1")]);
    apply(&app).succeeds();
    assert_eq!(app.get("configmap/flags")["data"], json!({"key": "1", "by-hand": "1"}));
    let live = app.get("deployment/web");
    assert_eq!((live.pointer(&format!("{CONTAINER}/env")), &live["spec"]["replicas"]), (None, &json!(1)));
    plan(&app).arg("--exit-code").succeeds();
}

#[test]
fn the_prune_outlasts_a_failure_and_the_release_itself() {
    let app = released(&[service("gone"), service("later")]);
    chart(&app, &[service("later")]);
    let refuses = |request: &Request| request.path().contains("/services/gone") && request.is_write();
    let proxy =
        Proxy::start(&app, move |it| if refuses(it) && !it.is_dry_run() { Fault::Status(403) } else { Fault::None });
    apply(&app).through(&proxy).fails();
    app.kubectl("delete secret -l owner=helm").succeeds();
    assert_eq!(planned(&app, ""), ["delete Service/gone"]);

    // What the failed run has adopted is the release's as well.
    chart(&app, &[]);
    apply(&app).succeeds();
    assert_eq!(app.names_of("services"), [""; 0]);
}

#[test]
fn a_run_that_prunes_nothing_leaves_that_to_the_next() {
    for flags in ["--no-prune", "--only configmap/stays"] {
        let app = released(&[service("gone")]);
        apply(&app).args(flags).succeeds();
        app.get("service/gone");
        apply(&app).succeeds();
        assert_eq!(app.try_get("service/gone"), None, "{flags}");
    }
}

#[test]
fn a_plan_that_may_not_read_the_release_can_be_saved_and_applied() {
    let app = released(&[deployment("gone", "web:1")]);
    app.wait_for("deployment/gone", "/status/availableReplicas", 1);
    let resources = ["configmaps", "deployments", "replicasets", "pods"];
    let rules = json!([{"apiGroups": ["", "apps"], "resources": resources, "verbs": ["get", "list"]}]);
    let viewer = app.user_with("viewer", rules);
    app.wait_until_allowed(&format!("list deployments {viewer}"));
    assert_eq!(planned(&app, &viewer), ["adopt ConfigMap/stays", "delete Deployment/gone"]);
    plan(&app).args(&viewer).args("--out plan.json").succeeds().stderr_has("cannot be read");
    apply(&app).args("--plan plan.json").succeeds();
    assert_eq!(app.try_get("deployment/gone"), None);
}

#[test]
fn revisions_that_have_failed_or_not_ended_count_too() {
    let both = ["adopt ConfigMap/stays", "delete Service/first", "delete Service/second"];
    let app = released(&[service("first")]);
    let invalid = config_map("invalid", "").annotated("helm.sh/hook", "post-upgrade").with("/data/a b", "");
    upgrade(&app, &[service("first"), service("second"), invalid]).fails();
    chart(&app, &[]);
    assert_eq!(planned(&app, ""), both);
    for (revision, status) in [(2, "pending-upgrade"), (1, "superseded"), (2, "failed")] {
        app.kubectl(&format!("label --overwrite secret/sh.helm.release.v1.$APP.v{revision} status={status}"))
            .succeeds();
        assert_eq!(planned(&app, ""), both, "{status}");
    }
}

#[test]
fn an_uninstalled_release_is_installed_anew_and_what_it_has_kept_stays() {
    let app = released(&[config_map("kept", "").annotated("helm.sh/resource-policy", "keep")]);
    helm(&app, &format!("uninstall {} --keep-history", app.name)).succeeds();
    chart(&app, &[config_map("seen", "{{ .Release.IsInstall }}")]);
    assert_eq!(planned(&app, ""), ["create ConfigMap/seen", "create ConfigMap/stays"]);
    apply(&app).succeeds();
    assert_eq!(app.get("configmap/seen")["data"]["key"], "true");
}

#[test]
fn a_release_in_config_maps_is_found() {
    let app = TestApp::shared();
    upgrade(&app, &[service("gone")]).env("HELM_DRIVER", "configmap").succeeds();
    chart(&app, &[]);
    apply(&app).succeeds().stderr_has("kubectl delete configmap -n");
    assert_eq!(app.try_get("service/gone"), None);
}

#[test]
fn a_release_that_flux_keeps_in_another_namespace_is_found() {
    let app = released(&[service("gone")]);
    let storage = TestApp::shared();
    let name = format!("sh.helm.release.v1.{}.v1", app.name);
    let stored = app.get(&format!("secret/{name}"));
    let metadata = json!({"name": name, "labels": stored["metadata"]["labels"]});
    storage.kubectl_apply(&documents(&[stored.with("/metadata", metadata)]));
    app.kubectl("delete secret -l owner=helm").succeeds();
    let labels = "helm.toolkit.fluxcd.io/name=shop helm.toolkit.fluxcd.io/namespace=flux-system";
    app.kubectl(&format!("label configmap/stays service/gone {labels}")).succeeds();

    apply(&app).fails().stderr_has("--take-over");
    apply(&app).arg("--take-over").succeeds().stderr_has(&format!("kubectl delete secret -n {}", storage.name));
    assert_eq!(app.try_get("service/gone"), None);
}

#[test]
fn sources_without_a_chart_prune_nothing_of_a_release_with_the_apps_name() {
    let app = released(&[service("other")]);
    app.deploy(&[config_map("stays", "1")], "").stderr_has("its other objects stay");
    app.get("service/other");
}
