//! An app whose record is lost.

use serde_json::json;

use crate::fixtures::*;
use crate::support::{Proxy, TestApp};

impl TestApp {
    fn lose_record(&self) {
        self.kubectl("delete configmap windlass.$APP").succeeds();
    }

    /// Deletes the record with the key and the revisions.
    fn lose_all_but_the_marks(&self) {
        self.kubectl("delete configmaps,secrets -l windlass.dev/record").succeeds();
    }
}

#[test]
fn a_chart_sees_an_upgrade_and_keeps_its_passwords() {
    let app = TestApp::shared();
    app.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    let random = "{{ randAlphaNum 24 }}";
    let objects = [
        secret("first", random).annotated("helm.sh/hook", "pre-install"),
        secret("lasting", random),
        config_map("settings", "{{ .Values.level }} {{ .Release.IsUpgrade }}"),
    ];
    app.write("chart/templates/all.yaml", &documents(&objects));
    let apply = |level| app.windlass(&format!("apply chart --app $APP -n $APP --yes --set level={level}")).succeeds();
    apply(0);
    let passwords = || ["secret/first", "secret/lasting"].map(|name| app.get(name)["data"].clone());
    let (before, key) = (passwords(), app.uid("secret/windlass.$APP.key"));

    app.lose_record();
    apply(1).says("is rebuilt from the marks").never_says("drift");
    assert_eq!(app.get("configmap/settings")["data"]["key"], "1 true");
    assert_eq!((passwords(), app.uid("secret/windlass.$APP.key")), (before.clone(), key));

    app.lose_all_but_the_marks();
    apply(2);
    assert_eq!((passwords(), app.get("configmap/settings")["data"]["key"].clone()), (before, json!("2 true")));
}

#[test]
fn unchanged_manifests_run_no_hook_and_the_stored_revisions_stay() {
    let app = TestApp::shared();
    let release = |value| [config_map("settings", value), job("migrate").argo("hook", "PreSync")];
    app.deploy(&release("1"), "");
    app.deploy(&release("2"), "");
    let hook = app.uid("job/migrate");
    app.lose_record();
    app.deploy(&release("2"), "");
    assert_eq!((app.uid("job/migrate"), app.stored_revisions()), (hook, vec![1, 2, 3]));
    app.windlass("rollback $APP 1 -n $APP --yes").succeeds();
    assert_eq!(app.get("configmap/settings")["data"]["key"], "1");
}

#[test]
fn what_has_left_the_manifests_is_pruned_and_a_copy_of_the_marks_is_not() {
    let app = TestApp::shared();
    let role =
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "$APP"}});
    app.deploy(&[config_map("kept", ""), config_map("old", ""), role, claim("data")], "");
    let marks = app.get("configmap/old")["metadata"].clone();
    let copy = config_map("copy", "").with("/metadata/labels", marks["labels"].clone());
    app.kubectl_apply(&copy.with("/metadata/annotations", marks["annotations"].clone()).to_string());
    app.lose_all_but_the_marks();
    app.deploy(&[config_map("kept", "")], "");
    assert_eq!(app.names_of("configmaps")[..2], ["configmap/copy", "configmap/kept"]);
    assert!(app.try_get("configmap/old").is_none() && app.try_get("clusterrole/$APP").is_none());
    assert!(app.try_get("pvc/data").is_some());
}

#[test]
fn what_a_failed_revision_has_only_adopted_is_released() {
    let app = TestApp::shared();
    app.deploy(&[config_map("settings", "")], "");
    app.kubectl_apply(&secret("signing", "the only copy").to_string());
    for label in ["a", "b"] {
        let signing = secret("signing", "the only copy").with("/metadata/labels/team", label);
        app.objects(&[config_map("settings", ""), signing, job("check").simulating("exit-code", "1")]).apply().fails();
    }
    app.lose_all_but_the_marks();
    app.deploy(&[config_map("settings", "")], "").stdout_has("only adopted it");
    assert_eq!(app.get("secret/signing")["metadata"]["annotations"]["windlass.dev/adopted-in"], json!(null));
    assert_eq!(app.try_get("job/check"), None);
}

#[test]
fn status_says_what_to_do_and_a_rollback_rebuilds_the_record() {
    let app = TestApp::shared();
    app.deploy(&[config_map("settings", "1")], "");
    app.deploy(&[config_map("settings", "2"), config_map("new", "")], "");
    app.lose_record();
    app.windlass("status $APP -n $APP").fails().stderr_has("is lost").stderr_has("rebuilds the record");
    assert_eq!(items(&app.windlass("history $APP -n $APP -o json").succeeds().json()["revisions"]).count(), 2);
    app.windlass("rollback $APP -n $APP --yes").fails().stderr_has("give a number");
    app.windlass("rollback $APP 1 -n $APP --yes").succeeds();
    assert_eq!(
        (app.get("configmap/settings")["data"]["key"].clone(), app.try_get("configmap/new")),
        (json!("1"), None)
    );
    app.windlass("status $APP -n $APP").succeeds();
}

#[test]
fn a_canary_is_neither_stranded_nor_promoted() {
    let web = |image| [deployment("web", image).with("/spec/replicas", 4), service("web"), paused_canary()];
    let app = TestApp::shared();
    app.deploy(&web("web:1"), "");
    for _ in 0..2 {
        app.objects(&web("web:2")).apply().run().exits(3);
        app.lose_record();
    }
    app.deploy(&web("web:1"), "");
    assert_eq!(app.names_of("deployments"), ["deployment.apps/web"]);
    assert_eq!(app.get("deployment/web")["spec"]["replicas"], 4);
}

#[test]
fn delete_and_forget_find_the_objects_by_their_marks() {
    let app = TestApp::shared();
    let objects = [config_map("settings", ""), job("farewell").argo("hook", "PreDelete")];
    app.deploy(&objects, "");
    app.lose_record();
    app.delete().succeeds().says("Job/farewell");
    assert_eq!(app.names_of("configmaps,secrets"), [""; 0]);
    app.delete().fails().stderr_has("there is no app");

    app.deploy(&objects, "").never_says("rebuilt");
    app.lose_all_but_the_marks();
    app.windlass("forget $APP -n $APP --yes").succeeds();
    assert_eq!(app.get("configmap/settings")["metadata"]["labels"]["windlass.dev/app"], json!(null));
}

#[test]
fn a_delete_that_may_not_see_an_object_is_refused() {
    let app = TestApp::shared();
    app.deploy(&[config_map("settings", ""), service("web")], "");
    app.lose_record();
    let rule = |resources| json!({"apiGroups": ["", "coordination.k8s.io"], "resources": resources, "verbs": ["*"]});
    let user = app.user_with("narrow", json!([rule(["configmaps", "secrets", "leases"])]));
    app.wait_until_allowed(&format!("get configmaps {user}"));
    app.delete().args(&user).fails().stderr_has("missing permission for Service/web");

    app.user_with("narrow", json!([rule(["configmaps", "secrets", "leases"]), rule(["services"; 3])]));
    app.wait_until_allowed(&format!("get services {user}"));
    app.delete().args(&user).succeeds();
    assert_eq!(app.names_of("configmaps,services"), [""; 0]);
}

#[test]
fn a_first_install_searches_for_no_marks() {
    let app = TestApp::shared();
    let proxy = Proxy::plain(&app);
    app.objects(&[config_map("settings", "")]).apply().through(&proxy).succeeds();
    assert!(!proxy.take_log().iter().any(|request| request.path().ends_with("/clusterroles")));
}
