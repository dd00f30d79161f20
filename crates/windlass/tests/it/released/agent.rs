//! The agent's log, metrics and Kubernetes Events, with each documented reason and state.

use std::fs;

use serde_json::{Value, json};

use super::golden::Transcript;
use super::stored::stored;
use crate::agent::rig::Agent;
use crate::fixtures::*;
use crate::support::{Fault, Proxy, Request, TestApp, eventually};

/// Each app of the project is named after the state that it ends in.
const STATES: [&str; 8] = ["synced", "unhealthy", "refused", "waiting", "failed", "paused", "withdrawn", "suspended"];

/// Each reason that is also an Event, with words of the notice that is pinned for it.
const REASONS_WITH_EVENTS: [(&str, &str); 14] = [
    ("Applied", r#""app":"synced""#),
    ("DriftRepaired", r#""app":"synced""#),
    ("Refused", r#""app":"refused""#),
    ("Failed", r#""app":"failed""#),
    ("Unhealthy", r#""app":"unhealthy""#),
    ("Warning", "no container has the image"),
    ("Suspended", r#""app":"suspended""#),
    ("CanaryPaused", r#""app":"paused""#),
    ("CanaryWithdrawn", r#""app":"withdrawn""#),
    ("BadCommit", ""),
    ("FetchFailed", ""),
    ("FetchRecovered", ""),
    ("Orphaned", ""),
    ("WatchFailed", ""),
];

const REASONS_WITHOUT_EVENTS: [(&str, &str); 5] = [
    ("NewCommit", ""),
    ("InSync", r#""app":"synced""#),
    ("CanaryMoved", r#""app":"paused""#),
    ("Replicas", ""),
    ("LeaseNotRenewed", ""),
];

#[test]
fn every_reason_state_and_metric() {
    let app = TestApp::shared();
    write_project(&app);
    app.push();
    app.windlass("apply --yes --app paused,withdrawn,suspended,orphan").succeeds();
    app.windlass("suspend suspended --reason freeze").succeeds();
    break_some_apps(&app);
    app.push();

    let proxy = Proxy::start(&app, faults());
    let away = app.dir().join(".away.git");
    fs::rename(app.remote(), &away).unwrap();
    let agent = Agent::start(&app, app.agent().through(&proxy));
    agent.says("FetchFailed", "");
    fs::rename(&away, app.remote()).unwrap();

    // An app that is resumed is planned again, and its health is looked at.
    let said_of = |reason, name| agent.says(reason, &format!(r#""app":"{name}""#));
    for name in ["unhealthy", "synced"] {
        said_of("Applied", name);
        app.windlass("suspend").arg(name).succeeds();
    }
    said_of("Suspended", "unhealthy");
    let api = app.cluster().api();
    let stalled = json!({"status": {"conditions": [{"type": "Stalled", "status": "True", "message": "out of stock"}]}});
    api.send("PATCH", &format!("/apis/{0}.test/v1/namespaces/{0}/widgets/w", app.name), Some(stalled)).unwrap();
    app.windlass("resume unhealthy").succeeds();
    said_of("Suspended", "synced");
    app.windlass("resume synced").succeeds();
    said_of("InSync", "synced");
    api.send("DELETE", &format!("/api/v1/namespaces/{}/configmaps/synced", app.name), None).unwrap();
    said_of("Unhealthy", "unhealthy");
    let status = app.windlass("status unhealthy -o json").succeeds();
    app.write("windlass.yaml", "apps: [");
    app.push();

    let mut transcript = Transcript::of(&app);
    transcript.pin_output("status of an app that an agent manages", &status);
    transcript.pin("the first line", agent.lines().remove(0));
    for (reason, words) in REASONS_WITH_EVENTS.into_iter().chain(REASONS_WITHOUT_EVENTS) {
        transcript.pin(&format!("the notice {reason}"), without_wording(agent.says(reason, words)));
    }
    for state in STATES {
        eventually(&format!("one app is {state}"), || (agent.apps(state) == [state]).then_some(()));
    }
    transcript.pin("the metrics", metrics(&agent.get("/metrics").1));
    for (reason, words) in REASONS_WITH_EVENTS {
        transcript.pin(&format!("the Event {reason}"), event_of(&app, &agent.says(reason, words)));
    }
    for (reason, _) in REASONS_WITHOUT_EVENTS {
        assert_eq!(events(&app, reason), [Value::Null; 0], "{reason} makes no Event");
    }
    transcript.pin("the stewardship in a record", stored(&app, &app.name, "synced")["record"]["stewardship"].take());
    transcript.matches("agent");
    assert_eq!(agent.stop(), Some(0));
}

fn write_project(app: &TestApp) {
    for name in ["synced", "waiting", "suspended", "orphan"] {
        app.source(name, &[config_map(name, "")]);
    }
    app.source("refused", &[config_map("refused", "").with("/dta", 1)]);
    app.source("failed", &[job("migrate").argo("hook", "PreSync").simulating("exit-code", "1")]);
    let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let crd = widget_crd().with("/spec/versions/0/schema/openAPIV3Schema/properties/status", status);
    app.source("unhealthy", &[crd, widget("w", "small")]);
    for name in ["paused", "withdrawn"] {
        app.source(name, &[deployment(name, "web:1")]);
    }
    app.project(&[apps(), vec![json!({"name": "orphan"})]].concat());
}

fn apps() -> Vec<Value> {
    let entry = |name| match name {
        "synced" => json!({"name": name, "targets": [{"name": "eu"}], "images": {"absent": "absent:1"}}),
        "waiting" => json!({"name": name, "dependsOn": ["refused"]}),
        _ => json!({"name": name}),
    };
    STATES.map(entry).into()
}

/// Starts two canaries, of which one cannot succeed, and drops an app from the project.
fn break_some_apps(app: &TestApp) {
    let canary = |name| paused_canary().with("/metadata/name", name);
    let crashing = deployment("withdrawn", "web:2").simulating("exit-code", "1").simulating("back-off", "100ms");
    app.source("paused", &[deployment("paused", "web:2"), canary("paused")]);
    app.source("withdrawn", &[crashing, canary("withdrawn")]);
    app.project(&apps());
}

/// Refuses one renewal of the agent's Lease, and every watch of widgets across namespaces.
fn faults() -> impl FnMut(&Request) -> Fault {
    let mut has_refused_renewal = false;
    move |request| {
        if request.method == "PUT" && request.path().contains("/leases/windlass-agent.") && !has_refused_renewal {
            has_refused_renewal = true;
            return Fault::Status(422);
        }
        if request.path().ends_with(".test/v1/widgets") { Fault::Status(400) } else { Fault::None }
    }
}

/// Keeps only the type of each message, since they quote git and name replicas.
fn without_wording(mut notice: Value) -> Value {
    let blank = |message: &mut Value| {
        assert!(message.is_string());
        *message = "<text>".into();
    };
    blank(&mut notice["message"]);
    for diagnostic in notice["diagnostics"].as_array_mut().unwrap() {
        blank(&mut diagnostic["message"]);
    }
    notice
}

/// Returns the type of each metric, and the value of each series. What grows with time is only said to be a number.
fn metrics(exposition: &str) -> Value {
    let mut metrics = json!({"types": {}, "series": {}});
    for line in exposition.lines() {
        if let Some((name, kind)) = line.strip_prefix("# TYPE ").and_then(|rest| rest.split_once(' ')) {
            metrics["types"][name] = kind.into();
        } else if !line.starts_with('#') {
            let (series, value) = line.rsplit_once(' ').unwrap();
            let value: f64 = value.parse().unwrap();
            let grows = series.contains("_total") || series.contains("_seconds");
            metrics["series"][series] = if grows { "<number>".into() } else { value.into() };
        }
    }
    metrics
}

fn events(app: &TestApp, reason: &str) -> Vec<Value> {
    let selector = format!("source%3Dwindlass,reason%3D{reason}");
    app.cluster().api().list(&format!("/api/v1/namespaces/{}/events?fieldSelector={selector}", app.name))
}

/// Waits for the Event that goes with a notice. The random part of a Lease's name is left out.
fn event_of(app: &TestApp, notice: &Value) -> Value {
    let reason = text(&notice["reason"]);
    let name = match notice["app"].as_str() {
        Some(app) => format!("windlass.{app}"),
        None => "windlass-agent.".into(),
    };
    let is_about_it = |event: &Value| text(&event["involvedObject"]["name"]).starts_with(&name);
    let event = eventually(&format!("{reason} is an Event"), || events(app, reason).into_iter().find(is_about_it));
    assert_ne!(text(&event["message"]), "");
    json!({
        "type": event["type"],
        "involvedObject": event["involvedObject"].clone().with("/name", name),
        "reportingComponent": event["reportingComponent"],
    })
}
