//! Every event of a run says whose it is and when it happened.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::released::normalise::is_time;
use crate::support::{Fault, Proxy, Run, TestApp};

/// Runs the command, requires `app`, `target` and `time` on each event of the app's run, and returns those events.
#[track_caller]
fn events_of(run: Run, code: i32, app: &str, target: Option<&str>) -> Vec<Value> {
    let mut events = run.args("-o json").run().exits(code).json_lines();
    events.retain(|event| !["projectPlan", "projectFinished"].contains(&text(&event["event"])));
    assert_eq!(events.last().unwrap()["event"], "finished");
    for event in &events {
        assert_eq!(event["app"], app, "{event}");
        assert_eq!(event.get("target"), Some(&json!(target)), "{event}");
        assert!(is_time(text(&event["time"])), "{event}");
    }
    events
}

/// Returns the names of those events that are among `wanted`, in their order.
fn names<'a>(events: &'a [Value], wanted: &[&str]) -> Vec<&'a str> {
    events.iter().map(|event| text(&event["event"])).filter(|name| wanted.contains(name)).collect()
}

#[test]
fn a_run_from_a_path_says_when_it_plans_again_and_when_it_rolls_back() {
    let app = TestApp::shared();
    app.objects(&[config_map("settings", "1")]);
    app.write("other.yaml", &config_map("other", "").to_string());
    // Another run comes between this one's plan and its lock.
    let mut other = Some(app.windlass("apply other.yaml --app $APP -n $APP --yes"));
    let proxy = Proxy::start(&app, move |request| {
        if request.is_of_lock()
            && request.is_write()
            && let Some(other) = other.take()
        {
            tokio::task::block_in_place(|| other.succeeds());
        }
        Fault::None
    });
    let events = events_of(app.apply().through(&proxy), 0, &app.name, None);
    assert_eq!(names(&events, &["plan", "planningAgain", "started"]), ["plan", "planningAgain", "plan", "started"]);

    app.objects(&[config_map("settings", "2"), job("check").argo("hook", "PostSync").simulating("exit-code", "1")]);
    let events = events_of(app.apply().arg("--rollback-on-failure"), 1, &app.name, None);
    let outline = names(&events, &["plan", "rollingBack", "finished"]);
    assert_eq!(outline, ["plan", "finished", "rollingBack", "plan", "finished"]);
    assert_eq!(events.iter().find(|event| event["event"] == "rollingBack").unwrap()["revision"], 2);
    events_of(app.windlass("forget $APP -n $APP --yes"), 0, &app.name, None);
}

#[test]
fn a_run_in_a_project_names_its_target() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "shop", "targets": [{"name": "eu"}]})]);
    app.source("shop", &[deployment("web", "web:1"), paused_canary()]);
    for (line, code) in [
        ("apply --yes", 0),
        ("apply --yes --image web=web:2", 3),
        ("promote shop", 0),
        ("rollback shop --yes", 3),
        ("abort shop", 0),
        ("delete shop --yes", 0),
    ] {
        events_of(app.windlass(line), code, "shop", Some("eu"));
    }
}
