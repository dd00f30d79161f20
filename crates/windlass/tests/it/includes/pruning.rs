//! `pruneApps`.

use std::fs;

use super::{application, config_map, kustomization, set_of_services};
use crate::support::TestApp;

const PRUNING: &str = "pruneApps: true\ninclude: [{argocd: argo}]";

fn exists(app: &TestApp, name: &str) -> bool {
    app.try_get(&format!("configmap/{name}")).is_some()
}

#[test]
fn an_app_goes_only_when_asked_when_all_was_read_and_never_as_the_last_of_its_set() {
    let app = TestApp::shared();
    let claim = "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, \
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n";
    app.including("include: [{argocd: argo}]").files(&format!(
        "=== argo/set.yaml\n{}=== argo/stays.yaml\n{}=== stays/a.yaml\n{}=== services/a/a.yaml\n{}{claim}=== services/b/b.yaml\n{}",
        set_of_services(),
        application("stays", "path: stays", ""),
        config_map("stays", "x"),
        config_map("a", "x"),
        config_map("b", "x"),
    ));
    app.windlass("apply --yes --no-wait").succeeds();
    fs::remove_dir_all(app.dir().join("services/a")).unwrap();
    app.windlass("apply --yes").succeeds().stderr_has("the app a in");
    assert!(exists(&app, "a"));

    app.including(PRUNING).write("argo/broken.yaml", &application("broken", "path: nowhere", ""));
    app.windlass("apply --yes").fails().never_says("the app a in");
    fs::remove_file(app.dir().join("argo/broken.yaml")).unwrap();
    app.windlass("apply --yes --app b").succeeds();
    app.windlass("apply --yes --no-prune").succeeds();
    assert!(exists(&app, "a"));

    app.windlass("plan --exit-code --out saved.json").run().exits(2).stdout_has("ConfigMap/a");
    app.windlass("apply --plan saved.json").succeeds().says("deleted");
    assert!(!exists(&app, "a") && !exists(&app, "windlass.a"));
    app.get("pvc/data");

    fs::remove_dir_all(app.dir().join("services")).unwrap();
    app.windlass("apply --yes").succeeds().stderr_has("no app of the ApplicationSet argocd/all is left");
    assert!(exists(&app, "b"));
}

#[test]
fn a_renamed_document_keeps_its_objects_and_one_that_does_not_prune_stays() {
    let app = TestApp::shared();
    let keeping = kustomization("keeping", "kept", "deletionPolicy: Orphan");
    app.including("pruneApps: true\ninclude: [{flux: sync}]").files(&format!(
        "=== sync/a.yaml\n{}{keeping}=== web/a.yaml\n{}=== web/b.yaml\n{}=== kept/a.yaml\n{}",
        kustomization("old", "web", ""),
        config_map("moved", "x"),
        config_map("dropped", "x"),
        config_map("kept", "x"),
    ));
    app.windlass("apply --yes").succeeds();
    let uid = app.uid("configmap/moved");
    app.write("sync/a.yaml", &kustomization("new", "web", ""));
    fs::remove_file(app.dir().join("web/b.yaml")).unwrap();
    app.windlass("apply --yes").succeeds().stderr_has("its objects outlive it");
    assert_eq!(app.uid("configmap/moved"), uid);
    assert!(exists(&app, "kept") && !exists(&app, "dropped") && !exists(&app, "windlass.old"));
}

#[test]
fn what_is_skipped_or_kept_by_a_document_above_stays() {
    let app = TestApp::shared();
    let kept = application("kept", "path: kept", "syncPolicy: {automated: {prune: true}}")
        .replace("annotations: {", "annotations: {argocd.argoproj.io/sync-options: Delete=false, ");
    let parents =
        application("skipped", "path: skipped", "") + &application("lax", "path: lax", "syncPolicy: {automated: {}}");
    let child = |name: &str| application(name, &format!("path: web/{name}"), "");
    for name in ["of-kept", "dropped", "of-skipped", "of-lax"] {
        app.write(&format!("web/{name}/a.yaml"), &config_map(name, "x"));
    }
    app.including(PRUNING).files(&format!(
        "=== argo/a.yaml\n{parents}{kept}=== kept/a.yaml\n{}{}=== skipped/a.yaml\n{}=== lax/a.yaml\n{}",
        child("of-kept"),
        child("dropped"),
        child("of-skipped"),
        child("of-lax"),
    ));
    app.windlass("apply --yes").succeeds();
    app.write("kept/a.yaml", &child("of-kept"));
    app.windlass("apply --yes").succeeds();
    assert!(!exists(&app, "dropped"));

    app.including("pruneApps: true\ninclude: [{argocd: argo, skip: [{name: skipped}]}]");
    app.files(&format!("=== argo/a.yaml\n{parents}=== lax/a.yaml\n{}", config_map("own", "x")));
    app.windlass("apply --yes").succeeds().stderr_has("is only skipped").stderr_has("were to outlive it");
    assert!(["of-kept", "of-skipped", "of-lax"].iter().all(|name| exists(&app, name)));
}
