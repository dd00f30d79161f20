//! Helm's hooks on a real server: one at a time, deleted when Helm would, and beside objects of their names.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::{Outcome, TestApp, eventually};

fn hook(object: Value, events: &str, policy: &str) -> Value {
    object.annotated("helm.sh/hook", events).annotated("helm.sh/hook-delete-policy", policy)
}

/// A Job that cannot start before the ConfigMap `go` exists.
fn held_job(name: &str) -> Value {
    job(name).in_container("envFrom", json!([{"configMapRef": {"name": "go"}}]))
}

#[test]
fn no_hook_starts_after_a_failure_and_those_before_it_follow_their_policies() {
    let app = TestApp::shared();
    app.objects(&[
        hook(job("a"), "pre-install", "hook-failed"),
        hook(config_map("b", "1"), "pre-install", "Hook-Failed , Hook-Succeeded"),
        hook(job("c"), "Pre-Install", "hook-succeeded"),
        hook(job("d").simulating("exit-code", "1"), "pre-install", "hook-succeeded"),
        hook(config_map("e", "1"), "pre-install", "before-hook-creation"),
        hook(job("f"), "pre-install", "before-hook-creation"),
    ]);
    let failed = app.apply().args("-o json").fails().stderr_has("the PreSync hook Job/d has failed");
    assert_eq!(events(&failed, "done"), ["Job/a", "ConfigMap/b", "Job/c"]);
    assert_eq!(app.names_of("jobs"), ["job.batch/a", "job.batch/d"]);
    assert_eq!((app.try_get("configmap/b"), app.try_get("configmap/e")), (None, None));
    assert_eq!(steps(&app.planned("")), ["hook ConfigMap/b", "hook Job/d", "hook ConfigMap/e", "hook Job/f"]);
}

#[test]
fn a_hook_that_has_succeeded_lasts_until_the_others_of_its_event_have_run() {
    let app = TestApp::shared();
    app.objects(&[
        hook(config_map("a", "1"), "pre-install", "hook-succeeded"),
        hook(config_map("both", "1"), "pre-install,post-install", "hook-succeeded"),
        hook(held_job("migrate"), "pre-install", "hook-succeeded"),
        config_map("settings", "1"),
        hook(job("smoke").simulating("exit-code", "1"), "post-install", "hook-failed"),
    ]);
    let run = app.apply().spawn();
    eventually("the hook runs", || app.try_get("job/migrate"));
    assert!(app.try_get("configmap/a").is_some());
    app.kubectl("create configmap go").succeeds();
    Outcome::of(run).exits(1);
    assert_eq!((app.try_get("configmap/a"), app.try_get("configmap/both")), (None, None));
    assert_eq!(app.names_of("jobs"), [""; 0]);
    assert_eq!(steps(&app.planned("")), ["hook ConfigMap/both", "hook Job/smoke"]);
}

#[test]
fn an_object_outlasts_the_hook_that_has_its_name() {
    for (events, policy) in [
        ("pre-install,pre-upgrade,pre-rollback,pre-delete", "before-hook-creation"),
        ("pre-install,pre-upgrade,pre-rollback,post-delete", "before-hook-creation,hook-succeeded"),
        ("post-install,post-upgrade,post-rollback", "hook-succeeded"),
    ] {
        let app = TestApp::shared();
        let twin = hook(config_map("x", "hook").with("/data/more", "hook"), events, policy);
        let release = |value| [twin.clone(), config_map("x", value)];
        let check = |value| {
            let live = app.get("configmap/x");
            assert_eq!(live["data"], json!({"key": value}), "{events}");
            assert!(!live["metadata"]["annotations"].to_string().contains("hook\""), "{events}: {live}");
            assert!(live["metadata"]["annotations"].get("windlass.dev/hook-run").is_none(), "{events}: {live}");
            app.objects(&release(value)).plan().arg("--exit-code").succeeds();
            app.uid("configmap/x")
        };
        app.deploy(&release("1"), "");
        let uid = check("1");
        app.deploy(&release("2"), "");
        assert_eq!(check("2"), uid);
        app.windlass("rollback $APP -n $APP --yes").succeeds();
        assert_eq!(check("1"), uid);
        app.delete().succeeds();
        assert_eq!(app.try_get("configmap/x"), None, "{events}");
    }
}

#[test]
fn an_object_that_an_interrupted_run_has_lent_to_a_hook_is_given_back() {
    let app = TestApp::shared();
    let release = |value| {
        [
            config_map("a", "lasting").with("/data/own", "kept"),
            hook(config_map("a", "hook"), "pre-upgrade", "before-hook-creation,hook-succeeded"),
            hook(held_job("migrate"), "pre-upgrade", "before-hook-creation"),
            config_map("settings", value),
        ]
    };
    app.deploy(&release("1"), "");
    let uid = app.uid("configmap/a");
    let run = app.objects(&release("2")).apply().spawn();
    eventually("the hook runs", || app.try_get("job/migrate"));
    app.program("kill").arg(run.id().to_string()).succeeds();
    Outcome::of(run).exits(1);
    assert_eq!(app.get("configmap/a")["data"], json!({"key": "hook", "own": "kept"}));

    app.kubectl("create configmap go").succeeds();
    app.apply().succeeds();
    assert_eq!(app.get("configmap/a")["data"], json!({"key": "lasting", "own": "kept"}));
    assert_eq!(app.uid("configmap/a"), uid);
    app.plan().arg("--exit-code").succeeds();
}

#[test]
fn the_correction_of_a_failed_install_is_an_upgrade_that_owes_the_hooks_which_have_not_run() {
    let app = TestApp::shared();
    let release = |web: Value| {
        let on = |object, event| hook(object, event, "before-hook-creation");
        [
            on(config_map("key", "1"), "pre-install"),
            on(job("migrate"), "pre-upgrade"),
            web,
            on(job("seed"), "post-install"),
        ]
    };
    app.objects(&release(deployment("web", "web:1").simulating("exit-code", "1"))).apply().fails();
    let uid = app.uid("configmap/key");
    assert_eq!(steps(&app.planned("")), ["hook Job/seed"]);
    let corrected = app.deploy(&release(deployment("web", "web:2")), "-o json");
    assert_eq!(events(&corrected, "done"), ["Job/migrate", "Deployment/web", "Job/seed"]);
    assert_eq!(app.uid("configmap/key"), uid);
}
