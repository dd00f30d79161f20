//! The JSON and the exit codes of the commands, and what they store.
//!
//! The objects of one wave are written side by side, in any order. So each object that changes has a wave of its own.

use std::io::{BufRead, BufReader, Read};

use serde_json::{Value, json};

use super::golden::Transcript;
use super::stored::{marks, stored};
use crate::fixtures::*;
use crate::support::{Outcome, TestApp, signal};

const PLAN: &str = "plan manifests --app shop -n $APP";
const APPLY: &str = "apply manifests --app shop -n $APP --yes";

fn in_wave(wave: u32, object: Value) -> Value {
    object.argo("sync-wave", &wave.to_string())
}

fn hook(phase: &str) -> Value {
    config_map(&phase.to_lowercase(), "").argo("hook", phase)
}

/// A manifest that keeps a hook of this name from being pruned. The release did not prune hooks.
fn skipped(hook: Value) -> Value {
    hook.argo("hook", "Skip")
}

#[test]
fn an_app_from_its_first_plan_to_its_deletion() {
    let app = TestApp::shared();
    let mut transcript = Transcript::of(&app);
    let release = |number: u32, more: &[Value]| {
        let settings = in_wave(1, config_map("settings", &number.to_string()));
        let password = in_wave(2, secret("password", &format!("made-up-password-{number}")));
        let web = in_wave(3, deployment("web", &format!("web:{number}")));
        app.objects(&[&[settings, password, web, hook("PreDelete"), hook("PostDelete")], more].concat());
    };

    release(
        1,
        &[in_wave(4, job("migrate")).argo("hook", "PreSync"), config_map("old", ""), in_wave(5, hook("PostSync"))],
    );
    app.push();
    transcript.run(APPLY, 0);
    transcript.run("status shop -n $APP", 0);
    transcript.pin("what is stored", stored(&app, &app.name, "shop"));
    transcript.pin("the marks of an object", marks(&app.get("deployment/web")));
    transcript.pin("the marks of a hook", marks(&app.get("job/migrate")));

    release(2, &[skipped(job("migrate")), skipped(hook("PostSync"))]);
    app.push();
    app.patch("configmap/settings", json!({"data": {"key": "edited"}}));
    transcript.run(&format!("{PLAN} --exit-code"), 2);
    transcript.run("diff manifests --app shop -n $APP", 1);
    transcript.run(APPLY, 0);
    transcript.run(&format!("{PLAN} --exit-code"), 0);

    transcript.run("suspend shop -n $APP --reason freeze", 0);
    transcript.run("list -n $APP", 0);
    let suspension = app.get("configmap/windlass.shop")["data"]["suspension"].take();
    transcript.pin("the stored suspension", serde_json::from_str(text(&suspension)).unwrap());
    transcript.run("resume shop -n $APP", 0);

    transcript.run("rollback shop 1 -n $APP --yes --no-hooks --no-wait", 0);
    transcript.run("history shop -n $APP", 0);
    transcript.run("delete shop -n $APP --yes", 0);
    transcript.matches("app");
}

#[test]
fn the_rarer_steps_of_a_plan_and_runs_that_fail() {
    let app = TestApp::shared();
    let mut transcript = Transcript::of(&app);
    let frozen = |value| config_map("frozen", value).with("/immutable", true);
    let kept = in_wave(1, config_map("kept", "")).annotated("helm.sh/resource-policy", "keep");
    let settings = |value| in_wave(2, config_map("settings", value));
    let [migrate, sync_fail] = [job("migrate"), hook("SyncFail")].map(skipped);
    app.objects(&[frozen("1"), kept.clone(), settings("1"), migrate, sync_fail]).windlass(APPLY).succeeds();

    app.kubectl_apply(&config_map("theirs", "1").to_string());
    app.patch("configmap/settings", json!({"data": {"key": "edited"}}));
    let named_anew = hook("PreSync").with("/metadata", json!({"generateName": "generated-"})).argo("hook", "PreSync");
    app.objects(&[
        frozen("2"),
        settings("1"),
        config_map("theirs", "2"),
        named_anew,
        widget_crd(),
        widget("w", "small"),
    ]);
    transcript.run(&format!("{PLAN} --replace-immutable"), 0);
    transcript.run(&format!("{PLAN} --only configmap/theirs"), 0);
    transcript.run(APPLY, 1);
    let misspelt = config_map("theirs", "2").argo("hook", "Presync");
    app.objects(&[frozen("1"), kept.clone(), settings("edited"), misspelt, secret("password", "made-up-password")]);
    let viewer =
        app.user_with("viewer", json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list"]}]));
    app.wait_until_allowed(&format!("list configmaps {viewer}"));
    let plan = app.windlass(PLAN).args(&viewer).args("-o json").succeeds();
    transcript.pin_output("a plan with a warning, by a user who may not read Secrets", &plan);
    transcript.run("diff missing --app shop -n $APP", 2);

    let failing = in_wave(3, job("migrate")).argo("hook", "Sync").simulating("exit-code", "1");
    let late = in_wave(4, config_map("late", ""));
    app.objects(&[frozen("1"), kept, settings("2"), failing, late, hook("SyncFail")]);
    transcript.run(APPLY, 1);
    transcript.run("status shop -n $APP", 0);
    transcript.pin("the record of a failed run", stored(&app, &app.name, "shop")["record"].take());
    transcript.run(&format!("{APPLY} --rollback-on-failure"), 1);
    transcript.run("history shop -n $APP", 0);

    app.objects(&[config_map("single", "")]).windlass("apply manifests --app small -n $APP --yes").succeeds();
    transcript.run("forget small -n $APP --yes", 0);
    transcript.run("status small -n $APP", 1);
    app.patch("configmap/settings", json!({"metadata": {"finalizers": ["example.com/held"]}}));
    app.windlass("delete shop -n $APP --yes --timeout 500ms").fails();
    let listed = app.windlass("list -n $APP -o json").succeeds().json();
    transcript.pin("the state of an app whose deletion is held up", listed["apps"][0]["state"].clone());
    transcript.matches("failures");
}

#[test]
fn a_run_that_is_held_up_keeps_its_lock_until_it_is_interrupted() {
    let app = TestApp::shared();
    let mut transcript = Transcript::of(&app);
    app.objects(&[deployment("web", "web:1").simulating("image-pull-error", "manifest unknown")]);
    let mut holder = app.windlass(APPLY).args("-o json").spawn();
    let mut output = BufReader::new(holder.stdout.take().unwrap());
    let mut printed = String::new();
    let mut read_until = |event: &str| {
        while !printed.contains(&format!(r#""event":"{event}""#)) {
            assert!(output.read_line(&mut printed).unwrap() > 0, "the run ended before `{event}`:\n{printed}");
        }
    };

    read_until("waiting");
    transcript.run(&format!("{APPLY} --timeout 1s"), 1);
    read_until("warning");
    transcript.run("status shop -n $APP", 0);
    transcript.pin("what is stored", stored(&app, &app.name, "shop"));
    transcript.pin("the labels of the lock", app.get("lease/windlass.shop")["metadata"]["labels"].take());

    signal("INT", &holder.id().to_string());
    output.read_to_string(&mut printed).unwrap();
    let mut outcome = Outcome::of(holder);
    outcome.stdout = printed;
    transcript.pin_output("the apply that is interrupted", &outcome);
    let waiting = outcome.json_lines().into_iter().find(|event| event["event"] == "waiting");
    transcript.pin("its first `waiting` event", waiting.unwrap());
    transcript.run("history shop -n $APP", 0);
    transcript.matches("interrupted");
}

#[test]
fn a_canary_that_is_promoted_and_one_that_is_aborted() {
    let app = TestApp::shared();
    let mut transcript = Transcript::of(&app);
    let metric = json!({"name": "smoke", "provider": {"job": {"spec": job("")["spec"]}}});
    let template = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "AnalysisTemplate",
        "metadata": {"name": "check"}, "spec": {"metrics": [metric]}});
    let steps = json!([{"setWeight": 50}, {"analysis": {"templates": [{"templateName": "check"}]}}, {"pause": {}}]);
    let analysed = paused_canary().with("/spec/steps", steps);
    let web = |image| deployment("web", image).with("/spec/replicas", 2);

    app.objects(&[web("web:1")]).windlass(APPLY).succeeds();
    app.objects(&[web("web:2"), analysed, template]);
    transcript.run(APPLY, 3);
    transcript.run("status shop -n $APP", 0);
    transcript.pin("the record of a paused canary", stored(&app, &app.name, "shop")["record"].take());
    transcript.pin("the marks of the canary's Deployment", marks(&app.get("deployment/web-canary")));
    transcript.run("promote shop -n $APP", 0);

    app.objects(&[web("web:3"), paused_canary()]).windlass(APPLY).run().exits(3);
    transcript.run("abort shop -n $APP", 0);
    transcript.pin("the record of a withdrawn canary", stored(&app, &app.name, "shop")["record"].take());
    transcript.run(APPLY, 4);
    transcript.run("promote shop -n $APP", 1);
    transcript.matches("canary");
}

/// Each unit waits for the one before it, so that their events have one order.
#[test]
fn a_project_with_stages_and_a_mirror() {
    let app = TestApp::shared();
    let mut transcript = Transcript::of(&app);
    app.kubectl_apply(&secret("tls", "made-up-key").to_string());
    let shop = json!({
        "name": "shop",
        "dependsOn": ["base"],
        "varsFrom": [{"kind": "Secret", "name": "tls", "namespace": "$APP"}],
        "mirror": [{"kind": "Secret", "name": "tls", "namespace": "$APP"}],
        "ignoreDifferences": [{"kind": "ConfigMap", "jsonPointers": ["/data/tuned"]}],
        "targets": [{"name": "trial", "namespace": "$APP-trial"}, {"name": "live", "namespace": "$APP-live", "stage": 2}],
    });
    let base = json!({"name": "base"});
    app.project(&[shop.clone(), base.clone()]);
    app.source("base", &[config_map("base", "1")]).source("shop", &[config_map("shop", "with ${key}")]);

    transcript.run("apply --yes", 0);
    transcript.pin("what is stored", stored(&app, &format!("{}-live", app.name), "shop"));
    let mirror = marks(&app.get("secret/tls -n $APP-live"));
    let version = "/annotations/windlass.dev~1remote-resource-version";
    assert_eq!(mirror.pointer(version).unwrap(), &app.get("secret/tls")["metadata"]["resourceVersion"]);
    transcript.pin("the marks of a mirror", mirror.with(version, "<version>"));
    for line in ["status shop", "history shop", "suspend shop", "resume shop", "list -n $APP-live"] {
        transcript.run(line, 0);
    }

    app.source("base", &[config_map("base", "2")]);
    transcript.run("plan --app base --exit-code", 2);
    transcript.run("diff", 1);

    let away = json!({"name": "away", "source": "base", "context": "unknown"});
    app.project(&[shop.with("/dependsOn", json!([])).with("/targets/0/stage", 2), away]);
    transcript.run("apply --yes", 1);
    app.source("base", &[config_map("base", "2").with("/dta", 1)]).project(&[base]);
    transcript.run("apply --yes --app base", 1);
    transcript.matches("project");
}
