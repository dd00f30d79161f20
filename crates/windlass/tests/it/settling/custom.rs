//! Custom objects whose controller has yet to speak, or speaks of a failure.

use serde_json::{Value, json};

use super::{run_until, while_settling};
use crate::fixtures::*;
use crate::support::{Outcome, TestApp, read_stderr_until};

fn crd_with_status() -> Value {
    let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let crd = widget_crd().with("/spec/versions/0/schema/openAPIV3Schema/properties/status", status);
    crd.with("/spec/versions/0/subresources/status", json!({}))
}

fn set_phase(app: &TestApp, name: &str, phase: &str) {
    let target = format!("widgets.$APP.test {name} --subresource status --type merge");
    app.patch(&target, json!({"status": {"phase": phase}}));
}

#[test]
fn a_first_status_is_waited_for_as_long_as_it_can_be_expected() {
    let app = TestApp::shared();
    let first = [crd_with_status(), widget("a", "small")];
    app.objects(&first).apply().args("--settle 3s").succeeds().stderr_has("Widget/a has no status after 3s");
    app.apply().args("--settle 1h").succeeds().never_says("no status");

    set_phase(&app, "a", "Ready");
    app.objects(&[&first[..], &[widget("b", "small")]].concat());
    // The second run creates nothing, but resumes the revision that did.
    for _ in 0..2 {
        app.apply().args("--timeout 1s").fails().stderr_has("though others of its kind have one");
    }
    app.windlass("status $APP -n $APP").succeeds().stdout_has(": Progressing (").stdout_has("no status yet");
    set_phase(&app, "b", "Ready");
    app.apply().succeeds();
}

#[test]
fn a_failure_by_convention_is_reported_at_once_and_may_still_pass() {
    let app = TestApp::shared();
    app.objects(&[crd_with_status(), widget("a", "small")]);
    let mut run = run_until(app.apply().args("--settle 1h"), "a first status of Widget/a");
    set_phase(&app, "a", "Failed");
    read_stderr_until(&mut run, "Widget/a is Degraded: status.phase is Failed");
    set_phase(&app, "a", "Ready");
    Outcome::of(run).exits(0);

    set_phase(&app, "a", "Failed");
    app.apply().args("--timeout 4s").fails().stderr_has("is Degraded after 4s").stderr_has("--health-rules");
}

#[test]
fn an_object_that_fails_while_the_pods_settle_holds_the_hooks_back() {
    let app = TestApp::shared();
    let widgets = [crd_with_status(), widget("a", "small")];
    app.objects(&widgets).apply().args("--no-wait").succeeds();
    set_phase(&app, "a", "Ready");
    app.objects(&[&widgets[..], &[deployment("web", "web:1"), job("smoke").argo("hook", "PostSync")]].concat());
    let mut run = while_settling(app.apply(), || set_phase(&app, "a", "Failed"));
    read_stderr_until(&mut run, "Widget/a is Degraded");
    assert_eq!(app.try_get("job/smoke"), None);
    set_phase(&app, "a", "Ready");
    Outcome::of(run).exits(0).stderr_has("Job/smoke");
}
