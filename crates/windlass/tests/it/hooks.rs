//! Argo CD's and Helm's hooks: when they run, and when they go.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::{Outcome, TestApp, eventually};

fn hook(name: &str, phase: &str) -> Value {
    job(name).argo("hook", phase)
}

#[test]
fn hooks_run_in_order_for_new_manifests_and_not_for_drift() {
    let app = TestApp::shared();
    let manifests = |value| {
        [
            hook("smoke", "PostSync").argo("hook-delete-policy", "HookSucceeded"),
            config_map("settings", value),
            hook("seed", "Sync").argo("sync-wave", "1").with("/spec/ttlSecondsAfterFinished", 0),
            hook("migrate", "PreSync"),
            hook("backup", "PreSync").argo("sync-wave", "-1"),
            hook("alarm", "SyncFail"),
            hook("never", "Skip"),
        ]
    };
    let in_order = ["Job/backup", "Job/migrate", "ConfigMap/settings", "Job/seed", "Job/smoke"];
    assert_eq!(events(&app.deploy(&manifests("1"), "-o json"), "done"), in_order);
    eventually("only the hooks without a policy are left", || {
        (app.names_of("jobs") == ["job.batch/backup", "job.batch/migrate"]).then_some(())
    });

    let first = app.uid("job/migrate");
    app.patch("configmap/settings", json!({"data": {"key": "drifted"}}));
    assert_eq!(events(&app.deploy(&manifests("1"), "-o json"), "done"), ["ConfigMap/settings"]);
    assert_eq!(app.uid("job/migrate"), first);
    assert_eq!(events(&app.deploy(&manifests("2"), "-o json"), "done"), in_order);
    assert_ne!(app.uid("job/migrate"), first);

    app.delete().succeeds();
    assert_eq!(app.names_of("jobs,configmaps"), [""; 0]);
}

#[test]
fn a_failing_hook_stops_what_follows_and_the_same_command_resumes_at_it() {
    let app = TestApp::shared();
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "migrator"}});
    app.objects(&[
        hook("backup", "PreSync").argo("sync-wave", "-1").argo("hook-delete-policy", "HookFailed"),
        account.argo("hook", "PreSync").argo("sync-wave", "-1").argo("hook-delete-policy", "HookFailed"),
        hook("migrate", "PreSync").simulating("exit-code", "1").simulating("log", "column exists"),
        config_map("settings", "1"),
        hook("alarm", "SyncFail").argo("sync-wave", "5"),
    ]);
    let failed = app
        .apply()
        .args("-o json")
        .fails()
        .stderr_has("the PreSync hook Job/migrate has failed")
        .stderr_has("log: column exists");
    assert_eq!(events(&failed, "done"), ["ServiceAccount/migrator", "Job/backup", "Job/alarm"]);
    assert_eq!(app.try_get("configmap/settings"), None);
    assert_eq!(app.names_of("jobs"), ["job.batch/alarm", "job.batch/migrate"]);

    // The backup has run. The account has not "run": the migration needs it again.
    assert_eq!(
        steps(&app.planned("")),
        ["hook ServiceAccount/migrator", "hook Job/migrate", "create ConfigMap/settings", "hook Job/alarm"]
    );
}

#[test]
fn a_run_joins_the_hook_that_an_interrupted_one_started() {
    let app = TestApp::shared();
    let mut migrate = hook("", "PreSync").with("/metadata/generateName", "migrate-");
    migrate["metadata"].as_object_mut().unwrap().remove("name");
    app.objects(&[
        migrate.in_container("envFrom", json!([{"configMapRef": {"name": "go"}}])),
        config_map("settings", "1"),
    ]);
    let run = app.apply().spawn();
    let started = eventually("the hook is there", || app.names_of("jobs").pop());
    assert!(started.starts_with("job.batch/migrate-") && started.contains("-presync-"), "{started}");
    let uid = app.uid(&started);
    app.program("kill").arg(run.id().to_string()).succeeds();
    Outcome::of(run).exits(1).stderr_has("interrupted").stderr_has("Not done: ConfigMap/settings");

    app.kubectl("create configmap go").succeeds();
    app.apply().succeeds().stdout_has("joins the one that an earlier run started");
    assert_eq!((app.names_of("jobs").len(), app.uid(&started)), (1, uid));
}

#[test]
fn helm_hooks_tell_install_upgrade_and_delete_apart() {
    let app = TestApp::shared();
    let helm = |name, event| config_map(name, event).annotated("helm.sh/hook", event);
    let manifests = |value| {
        [
            config_map("settings", value),
            helm("same-name", "pre-install"),
            helm("same-name", "pre-upgrade"),
            helm("both", "pre-install,post-install").annotated("helm.sh/hook-weight", "-5"),
            helm("tidy", "post-upgrade").annotated("helm.sh/hook-delete-policy", "hook-succeeded"),
            helm("probe", "test"),
            helm("farewell", "pre-delete").annotated("helm.sh/hook-delete-policy", "hook-succeeded"),
            helm("epitaph", "post-delete"),
        ]
    };
    let done = |outcome: Outcome| events(&outcome, "done").join(" ").replace("ConfigMap/", "");
    assert_eq!(done(app.deploy(&manifests("1"), "-o json")), "both same-name settings both");
    assert_eq!(done(app.deploy(&manifests("2"), "-o json")), "same-name settings tidy");
    assert_eq!(app.get("configmap/same-name")["data"]["key"], "pre-upgrade");
    let deleted = done(app.delete().args("-o json").succeeds());
    assert!(deleted.starts_with("farewell ") && deleted.ends_with(" epitaph"), "{deleted}");
    assert_eq!(app.names_of("configmaps"), ["configmap/epitaph"]);
}

#[test]
fn a_failed_pre_delete_hook_blocks_the_deletion() {
    let app = TestApp::shared();
    app.deploy(&[config_map("settings", "1"), hook("backup", "PreDelete").simulating("exit-code", "1")], "");
    app.delete().fails().stderr_has("the PreDelete hook Job/backup has failed");
    assert!(app.try_get("configmap/settings").is_some());
    let first = app.uid("job/backup");
    app.delete().fails();
    assert_ne!(app.uid("job/backup"), first);
}

#[test]
fn a_hook_never_deletes_a_stranger_or_data() {
    let app = TestApp::shared();
    app.kubectl("create configmap theirs").succeeds();
    app.objects(&[config_map("theirs", "").argo("hook", "PreSync")]).apply().fails().stderr_has("not ours");

    app.deploy(&[claim("scratch").argo("hook", "PreSync"), config_map("settings", "1")], "");
    let uid = app.uid("pvc/scratch");
    app.deploy(&[claim("scratch").argo("hook", "PreSync"), config_map("settings", "2")], "");
    assert_eq!(app.uid("pvc/scratch"), uid);
}

#[test]
fn a_delete_policy_takes_neither_a_namespace_nor_a_crd() {
    let app = TestApp::shared();
    let fleeting = |object: Value| {
        object.argo("hook", "PreSync,PostSync").argo("hook-delete-policy", "BeforeHookCreation,HookSucceeded")
    };
    app.deploy(&[fleeting(namespace("$APP")), fleeting(widget_crd()), widget("w", "small")], "--prune-data");
    assert_eq!(app.get("namespace/$APP")["status"]["phase"], "Active");
    assert!(app.try_get("widgets.$APP.test/w").is_some());
}

#[test]
fn a_hook_that_is_updated_in_place_loses_the_fields_that_its_manifest_has_lost() {
    let app = TestApp::shared();
    let state = |key: &str| {
        let hook = config_map("state", "1").with(&format!("/data/{key}"), "set");
        hook.argo("hook", "PreSync,PostSync").argo("hook-delete-policy", "HookFailed")
    };
    app.deploy(&[state("old")], "");
    app.patch("configmap/state", json!({"data": {"theirs": "set"}}));
    let uid = app.uid("configmap/state");
    app.deploy(&[state("new")], "").stdout_has("updated in place").stdout_has("- data.old").stdout_lacks("hook-run");
    assert_eq!(app.uid("configmap/state"), uid);
    assert_eq!(app.get("configmap/state")["data"], json!({"key": "1", "new": "set", "theirs": "set"}));
}

#[test]
fn helms_policy_for_failures_deletes_only_the_hook_that_has_failed() {
    let app = TestApp::shared();
    let helm = |object: Value| {
        object.annotated("helm.sh/hook", "pre-install").annotated("helm.sh/hook-delete-policy", "hook-failed")
    };
    let crashing = deployment("proxy", "proxy:1").simulating("exit-code", "1");
    app.objects(&[helm(config_map("keys", "1")), helm(crashing), config_map("settings", "1")]);
    app.apply().fails().stdout_has("deleted if it fails");
    assert!(app.try_get("configmap/keys").is_some() && app.try_get("deployment/proxy").is_none());
}

#[test]
fn a_chart_sees_an_install_when_the_hooks_of_that_are_made_up_for() {
    let app = TestApp::shared();
    app.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    app.write("chart/templates/settings.yaml", &config_map("settings", "1").to_string());
    let seed = config_map("seed", "1").annotated("helm.sh/hook", "post-install");
    app.write("chart/templates/seed.yaml", &format!("{{{{ if .Release.IsInstall }}}}\n{seed}\n{{{{ end }}}}"));
    let apply = || app.windlass("apply chart --app $APP -n $APP --yes");
    apply().arg("--no-hooks").succeeds();
    apply().succeeds();
    assert!(app.try_get("configmap/seed").is_some());
}

/// Upgrades an app whose hook scales its workloads down and deletes its Service. It runs in `phase`, ahead of them.
fn upgrade_with_a_hook_that_takes_the_app_down(app: &TestApp, phase: &str, others: &[Value]) -> Outcome {
    let release = |image| {
        let waits_for_go = json!([{"configMapRef": {"name": "go"}}]);
        let migrate = hook("migrate", phase).argo("sync-wave", "-1").in_container("envFrom", waits_for_go);
        let [web, worker] = [("web", image), ("worker", "worker:1")]
            .map(|(name, image)| deployment(name, image).with("/spec/replicas", 2));
        [&[migrate, web, worker, service("web")], others].concat()
    };
    app.deploy(&release("web:1"), "--no-hooks");
    let run = app.objects(&release("web:2")).apply().spawn();
    eventually("the hook runs", || app.try_get("job/migrate"));
    app.kubectl("scale deployment/web deployment/worker --replicas 0").succeeds();
    app.kubectl("delete service/web").succeeds();
    app.kubectl("create configmap go").succeeds();
    Outcome::of(run).stdout_has("what the hooks have changed in the app's objects is put back")
}

#[test]
fn what_a_hook_takes_from_later_objects_is_put_back() {
    for phase in ["PreSync", "Sync"] {
        let app = TestApp::shared();
        let upgrade = upgrade_with_a_hook_that_takes_the_app_down(&app, phase, &[]);
        upgrade.exits(0).stderr_has("Putting back").stderr_has("[4/4]");
        assert_eq!(app.get("deployment/worker")["status"]["availableReplicas"], 2);
        app.plan().arg("--exit-code").succeeds();
    }
}

#[test]
fn a_canary_begins_with_what_a_hook_has_taken_put_back() {
    for phase in ["PreSync", "Sync"] {
        let app = TestApp::shared();
        upgrade_with_a_hook_that_takes_the_app_down(&app, phase, &[paused_canary()]).exits(3);
        assert_eq!(app.get("deployment/worker")["spec"]["replicas"], 2);
        app.windlass("abort $APP -n $APP").succeeds();
        let web = app.get("deployment/web");
        assert_eq!(
            (&web["spec"]["replicas"], web.pointer(&format!("{CONTAINER}/image"))),
            (&json!(2), Some(&json!("web:1")))
        );
        assert!(app.try_get("service/web").is_some());
    }
}
