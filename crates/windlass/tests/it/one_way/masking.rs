//! A secret value is masked where it stands in an object's name, and the debug log shows no bodies.

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use crate::agent::rig::Agent;
use crate::fixtures::*;
use crate::support::{Outcome, Proxy, TestApp, eventually};

const VALUES: [&str; 2] = ["k7wq2zmx9hd4tnv8", "p3vn8rcj5bx2lfw6"];
const MASKED: &str = "hook-***";

/// Returns an app whose variable `key` comes from a Secret.
fn with_secret_variable() -> TestApp {
    let app = TestApp::shared();
    app.kubectl_apply(&secret("vars", VALUES[0]).to_string());
    app.project(&[json!({"name": "shop", "varsFrom": [{"kind": "Secret", "name": "vars"}]})]);
    app
}

#[track_caller]
fn assert_masked(printed: &str) {
    assert!(printed.contains(MASKED), "the object is not named:\n{printed}");
    assert!(VALUES.iter().all(|value| !printed.contains(value)), "a secret value is printed:\n{printed}");
}

#[test]
fn every_command_masks_a_name_and_so_does_its_debug_log() {
    let app = with_secret_variable();
    let release = |number: &str| {
        let web = deployment("web", &format!("web:{number}"));
        app.source("shop", &[config_map("hook-${key}", number), web, paused_canary()]);
    };
    let run = |line: &str, code| app.windlass(line).arg("-v").run().exits(code);
    let masks = |line: &str, code| assert_masked(&run(line, code).to_string());
    let hides = |outcome: Outcome| outcome.never_says(VALUES[0]).never_says(VALUES[1]);

    release("1");
    masks("plan --out saved", 0);
    assert_masked(&fs::read_to_string(app.dir().join("saved")).unwrap());
    masks("apply --plan saved", 0);
    assert_eq!(app.get(&format!("configmap/hook-{}", VALUES[0]))["data"]["key"], "1");
    release("2");
    masks("diff", 1);
    masks("apply --yes -o json", 3);
    masks("status shop", 0);
    masks("promote shop", 0);
    release("3");
    masks("apply --yes", 3);
    hides(run("abort shop -o json", 0));

    // The old name is pruned, and its value is now known only from the stored revision.
    release("2");
    app.kubectl_apply(&secret("vars", VALUES[1]).to_string());
    masks("plan -o markdown", 0);
    masks("apply --yes", 0);
    assert_eq!(app.try_get(&format!("configmap/hook-{}", VALUES[0])), None);
    masks("rollback shop 2 --yes -o json", 0);
    assert_eq!(app.try_get(&format!("configmap/hook-{}", VALUES[1])), None);
    masks("delete shop --yes", 0);
}

#[test]
fn the_agent_masks_a_name_in_its_log_and_its_events() {
    let app = with_secret_variable();
    app.source("shop", &[config_map("hook-${key}", "1")]).push();
    let start = || Agent::start(&app, app.agent().env("WINDLASS_LOG", "debug"));
    let first = start();
    first.says("Applied", MASKED);
    app.patch(&format!("configmap/hook-{}", VALUES[0]), json!({"data": {"key": "edited"}}));
    first.says("DriftRepaired", MASKED);
    assert!(first.log().contains(&format!("/configmaps/{MASKED}")), "the debug log has no request for the object");
    assert_masked(&first.log());
    first.stop();

    // This agent has never seen the old value, but prunes the object that is named after it.
    app.kubectl_apply(&secret("vars", VALUES[1]).to_string());
    let second = start();
    second.says("Applied", "revision 2");
    assert_eq!(app.try_get(&format!("configmap/hook-{}", VALUES[0])), None);
    assert_masked(&second.log());
    let path = format!("/api/v1/namespaces/{}/events?fieldSelector=source%3Dwindlass", app.name);
    let events = || json!(app.cluster().api().list(&path)).to_string();
    eventually("the last Event is stored", || events().contains("revision 2").then_some(()));
    assert_masked(&events());
}

#[test]
fn the_debug_log_has_a_line_for_each_request_and_no_body() {
    const PASSWORD: &str = "made-up-password";
    let app = TestApp::shared();
    let proxy = Proxy::plain(&app);
    app.objects(&[config_map("settings", "only-in-a-body"), secret("password", PASSWORD)]);
    let by_flag = app.apply().arg("-v");
    let by_variable = app.plan().env("WINDLASS_LOG", "debug");
    for run in [by_flag, by_variable] {
        let outcome = run.args("-o json").through(&proxy).succeeds();
        assert!(!outcome.json_lines().is_empty());
        let mut unclaimed: Vec<_> = outcome.stderr.lines().collect();
        let requests = proxy.take_log();
        assert!(requests.iter().any(|request| request.path().contains("/secrets")));
        // A run that has ended does not wait for the answer to a watch.
        for request in requests.iter().filter(|request| !request.is_watch()) {
            let status = request.status.unwrap().to_string();
            let is_its_line = |line: &&str| {
                let words: Vec<_> = line.split([' ', '=', '"', '?']).collect();
                words.contains(&request.method.as_str())
                    && words.iter().any(|word| word.ends_with(request.path()))
                    && words.contains(&status.as_str())
                    && words.iter().any(|word| is_length_of_time(word))
            };
            let found = unclaimed.iter().position(is_its_line);
            unclaimed.remove(found.unwrap_or_else(|| panic!("no line for {request:?}\n{outcome}")));
        }
        for hidden in ["only-in-a-body", PASSWORD, &BASE64_STANDARD.encode(PASSWORD), &app.cluster().api().token] {
            assert!(!outcome.stderr.contains(hidden), "the log has {hidden}\n{outcome}");
        }
    }
    assert_eq!(app.plan().args("-o json").succeeds().stderr, "");
}

fn is_length_of_time(word: &str) -> bool {
    word.strip_suffix('s').is_some_and(|rest| rest.trim_end_matches(['m', 'µ']).parse::<f64>().is_ok())
}

#[test]
fn a_name_stays_masked_when_its_object_outlives_the_revisions_that_knew_the_value() {
    let app = with_secret_variable();
    app.source("shop", &[config_map("hook-${key}", "")]).windlass("apply --yes").succeeds();
    app.source("shop", &[config_map("plain", "")]).windlass("apply --yes --no-prune").succeeds();
    app.project(&[json!({"name": "shop"})]);
    for line in ["status shop", "plan", "apply --yes"] {
        assert_masked(&app.windlass(line).arg("-v").succeeds().to_string());
    }
}

#[test]
fn a_name_stays_masked_while_a_finalizer_holds_up_its_prune() {
    let app = with_secret_variable();
    let mut held = config_map("hook-${key}", "");
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    app.source("shop", &[held]).windlass("apply --yes").succeeds();
    app.source("shop", &[config_map("plain", "")]).windlass("apply --yes --no-wait").succeeds();
    app.project(&[json!({"name": "shop"})]);
    assert_masked(&app.windlass("status shop -v").run().to_string());
}
