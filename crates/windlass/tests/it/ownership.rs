//! What an app owns, what it deletes, and what it takes over from others.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::TestApp;

#[test]
fn prune_spares_data_and_whatever_is_protected() {
    let app = TestApp::shared();
    let stays = config_map("stays", "");
    app.deploy(
        &[
            stays.clone(),
            config_map("plain", ""),
            config_map("argo", "").argo("sync-options", "Prune=false"),
            config_map("helm", "").annotated("helm.sh/resource-policy", "keep"),
            config_map("flux", "").with("/metadata/labels/kustomize.toolkit.fluxcd.io~1prune", "Disabled"),
            config_map("confirm", "").argo("sync-options", "Prune=confirm"),
            config_map("last", "").argo("sync-options", "PruneLast=true").argo("sync-wave", "9"),
            config_map("disowned", ""),
            claim("data"),
        ],
        "",
    );
    app.kubectl("annotate configmap/disowned windlass.dev/primary-resource-").succeeds();
    app.objects(std::slice::from_ref(&stays));
    assert_eq!(steps(&app.planned("--no-prune")), [""; 0]);
    assert_eq!(steps(&app.planned("--prune-data"))[0], "delete PersistentVolumeClaim/data");
    assert_eq!(
        steps(&app.planned("")),
        [
            "release PersistentVolumeClaim/data",
            "delete ConfigMap/plain",
            "release ConfigMap/helm",
            "release ConfigMap/flux",
            "release ConfigMap/argo",
            "delete ConfigMap/last"
        ]
    );
    app.apply().succeeds().stderr_has("ConfigMap/disowned").stderr_has("--confirm-prune");
    app.plan().arg("--exit-code").succeeds().never_says("ConfigMap/disowned");
    assert_eq!(app.get("pvc/data")["metadata"]["labels"].get("windlass.dev/app"), None);

    app.deploy(&[stays], "--confirm-prune");
    app.delete().arg("--prune-data").succeeds();
    let left =
        ["configmap/argo", "configmap/disowned", "configmap/flux", "configmap/helm", "persistentvolumeclaim/data"];
    assert_eq!(app.names_of("configmaps,pvc"), left);
}

#[test]
fn another_apps_object_moves_only_with_take_over() {
    let app = TestApp::shared();
    let web = deployment("web", "web:1").in_container("envFrom", json!([{"secretRef": {"name": "shared"}}]));
    app.deploy(&[config_map("own", ""), secret("shared", "value"), web.clone()], "");
    let template = app.get("deployment/web")["spec"]["template"].clone();
    app.write("other.yaml", &documents(&[secret("shared", "value"), web]));
    let other = || app.windlass("apply other.yaml --app other -n $APP --yes");
    other()
        .fails()
        .stderr_has(&format!("belongs to the app {}", app.name))
        .stderr_has("other.yaml:3")
        .stderr_has("--take-over");
    other().arg("--take-over").succeeds().stdout_has("taken over from");
    assert_eq!(app.get("deployment/web")["spec"]["template"], template, "the pods were restarted");

    app.apply().fails().stderr_has("belongs to the app other");
    app.deploy(&[config_map("own", "")], "");
    app.delete().succeeds();
    assert!(app.try_get("secret/shared").is_some() && app.try_get("deployment/web").is_some());
}

fn installed(with_extras: bool) -> Vec<Value> {
    let mut env = vec![json!({"name": "KEEP", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "key"}}})];
    let mut settings = config_map("settings", "1");
    if with_extras {
        env.push(json!({"name": "EXTRA", "value": "1"}));
        settings = settings.with("/data/extra", "1");
    }
    let web = deployment("web", "web:1")
        .in_container("args", json!(["a && b"]))
        .in_container("env", env.into())
        .in_container("envFrom", json!([{"secretRef": {"name": "login"}}]));
    vec![settings, secret("login", "open sesame"), service("web"), web]
}

/// `install` puts the manifests on the cluster with another tool.
fn adopts_without_a_restart(install: impl Fn(&TestApp)) {
    let app = TestApp::shared();
    app.objects(&installed(true));
    install(&app);
    app.kubectl("rollout restart deployment/web").succeeds();
    app.kubectl("rollout status deployment/web").succeeds();
    let template = app.get("deployment/web")["spec"]["template"].clone();
    let address = app.get("service/web")["spec"].clone();

    let migration = job("migrate").argo("hook", "PreSync");
    let adopted = app.deploy(&[installed(true), vec![migration]].concat(), "");
    adopted
        .stdout_has("Plan: 4 adopt.")
        .never_says("restarts pods")
        .never_says("open sesame")
        .never_says("b3BlbiBzZXNhbWU");
    assert_eq!(app.get("deployment/web")["spec"]["template"], template);
    assert_eq!(app.get("service/web")["spec"], address);
    assert_eq!(app.names_of("jobs"), [""; 0]);

    app.deploy(&installed(false), "");
    assert_eq!(app.get("configmap/settings")["data"], json!({"key": "1"}));
    let web = app.get("deployment/web");
    assert_eq!(items(web.pointer(&format!("{CONTAINER}/env")).unwrap()).count(), 1);
    assert!(web["spec"]["template"]["metadata"]["annotations"].get("kubectl.kubernetes.io/restartedAt").is_some());
}

#[test]
fn what_kubectl_applied_client_side_is_adopted() {
    adopts_without_a_restart(|app| drop(app.kubectl("apply --validate=false -f manifests").succeeds()));
}

#[test]
fn what_kubectl_applied_server_side_is_adopted() {
    adopts_without_a_restart(|app| drop(app.kubectl("apply --validate=false --server-side -f manifests").succeeds()));
}

#[test]
fn what_kubectl_created_is_adopted() {
    adopts_without_a_restart(|app| drop(app.kubectl("create --validate=false -f manifests").succeeds()));
}

fn helm_install(app: &TestApp, flags: &str) {
    app.write("chart/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n");
    app.write("chart/templates/all.yaml", &documents(&installed(true)));
    app.program("helm").args("install shop chart -n").arg(&app.name).args(flags).succeeds();
}

#[test]
fn what_helm_installed_is_adopted() {
    adopts_without_a_restart(|app| helm_install(app, ""));
}

#[test]
fn what_helm_installed_client_side_is_adopted() {
    adopts_without_a_restart(|app| helm_install(app, "--server-side=false"));
}

#[test]
fn client_side_alternates_with_kubectl() {
    let app = TestApp::shared();
    let settings =
        |keys: &[&str]| config_map("settings", "").with("/data", keys.iter().map(|key| (*key, "1")).collect::<Value>());
    let keys = || app.get("configmap/settings")["data"].as_object().unwrap().keys().cloned().collect::<String>();
    app.deploy(&[settings(&["a", "b"]), secret("login", "open sesame")], "--client-side");
    assert!(!app.get("secret/login")["metadata"].to_string().contains("b3BlbiBzZXNhbWU"));

    app.kubectl_apply(&settings(&["a", "c"]).to_string());
    assert_eq!(keys(), "ac");
    assert_eq!(app.get("configmap/settings")["metadata"]["labels"]["windlass.dev/app"], app.name);
    app.objects(&[settings(&["a", "c"]), secret("login", "open sesame")])
        .plan()
        .args("--client-side --exit-code")
        .succeeds();

    app.deploy(&[settings(&["d"])], "--client-side");
    assert_eq!(keys(), "d");
    app.deploy(&[settings(&["e"])], "");
    assert_eq!(keys(), "e");
}

#[test]
fn an_object_is_pruned_though_its_version_stops_being_served() {
    let app = TestApp::shared();
    app.deploy(&[widget_crd(), widget("old", "small")], "");
    let v1 = widget_crd()["spec"]["versions"][0].clone();
    let versions = json!([v1.clone().with("/served", false).with("/storage", false), v1.with("/name", "v2")]);
    app.deploy(&[widget_crd().with("/spec/versions", versions)], "");
    let left = app.kubectl("get --raw /apis/$APP.test/v2/widgets").succeeds().json();
    assert_eq!(left["items"], json!([]));
}
