//! Objects that move from one app of a project to another, or that several have.

use serde_json::json;

use crate::fixtures::*;
use crate::support::TestApp;

#[test]
fn an_object_that_moves_to_another_app_keeps_running() {
    let app = TestApp::shared();
    let (web, [one, two]) = (deployment("web", "web:1"), ["one", "two"].map(|name| config_map(name, "")));
    app.source("a", &[one.clone(), web.clone()]).source("b", std::slice::from_ref(&two));
    app.project(&[json!({"name": "a"}), json!({"name": "b"})]).deploy_project();
    let running = || (app.uid("deployment/web"), app.names_of("pods"));
    let before = running();

    app.source("a", &[one]).source("b", &[two, web]);
    app.windlass("apply --yes").fails().stderr_has("--take-over");
    app.windlass("apply --yes --take-over").succeeds().stderr_has("is left running, for the app b");
    app.windlass("plan --exit-code").succeeds().never_says("warning");
    assert_eq!(running(), before);
    assert_eq!(app.get("deployment/web")["metadata"]["labels"]["windlass.dev/app"], "b");
}

#[test]
fn a_namespace_that_another_app_lives_in_is_never_deleted() {
    let app = TestApp::shared();
    let (declared, inhabited) = (namespace("$APP-declared"), namespace("$APP-inhabited"));
    app.source("infra", &[config_map("one", ""), declared.clone(), inhabited]);
    app.source("shop", &[config_map("two", ""), declared]);
    app.project(&[json!({"name": "infra"}), json!({"name": "shop", "namespace": "$APP-inhabited"})]).deploy_project();
    app.source("infra", &[config_map("one", "")]);
    app.windlass("apply --yes --prune-data").succeeds().stdout_has("deleting it would delete ConfigMap/two too");
    for name in ["namespace/$APP-declared", "namespace/$APP-inhabited"] {
        assert_eq!(app.get(name)["status"]["phase"], "Active");
    }
}

#[test]
fn deleting_an_app_with_its_data_spares_what_holds_another_app() {
    let app = TestApp::shared();
    let infra = [widget_crd(), namespace("$APP-inhabited")];
    app.source("infra", &infra).source("shop", &[widget("theirs", "small")]);
    let shop = json!({"name": "shop", "namespace": "$APP-inhabited", "dependsOn": ["infra"]});
    app.project(&[json!({"name": "infra"}), shop]).deploy_project();
    app.windlass("delete infra --yes --prune-data").succeeds().stdout_has("which is of the app shop");
    app.windlass("plan --app shop --exit-code").succeeds();
    assert_eq!(app.get("namespace/$APP-inhabited")["status"]["phase"], "Active");

    app.deploy_project();
    app.windlass("delete shop --yes").succeeds();
    app.windlass("delete infra --yes --prune-data").succeeds().never_says("release");
}

#[test]
fn a_crd_that_two_apps_have_belongs_to_the_first() {
    let app = TestApp::shared();
    let crd = widget_crd().with("/spec/versions/0/schema/openAPIV3Schema/description", "");
    app.source("a", &[crd.clone(), config_map("a", "")]).source("b", &[crd.clone(), widget("b", "small")]);
    let owner = || app.get("crd/widgets.$APP.test")["metadata"]["labels"]["windlass.dev/app"].clone();
    app.project(&[json!({"name": "a"}), json!({"name": "b"})]).deploy_project().never_says("warning");
    app.windlass("plan --take-over --exit-code").succeeds().never_says("warning");
    assert_eq!(owner(), "a");

    app.source("b", &[crd.with("/spec/versions/0/deprecated", true), widget("b", "small")]);
    app.windlass("plan --app b --exit-code").succeeds().stderr_has("stays as the app a has it");
    app.source("a", &[config_map("a", "")]);
    app.windlass("apply --yes --prune-data").succeeds().stderr_has("is left running, for the app b");
    app.deploy_project();
    assert_eq!(owner(), "b");
    app.get("widgets.$APP.test/b");
}
