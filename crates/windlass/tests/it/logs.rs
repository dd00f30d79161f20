//! `logs`: the lines of an app's pods and hooks, masked.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::{Running, TestApp, eventually};

const OWN: &str = "hunter2hunter2";
const FOREIGN: &str = "swordfish99";

fn logging(name: &str, lines: &str) -> Value {
    deployment(name, "web:1").simulating("log", lines)
}

#[test]
fn the_lines_of_pods_and_hooks_are_masked_and_can_be_narrowed() {
    let app = TestApp::shared();
    app.kubectl_apply(&documents(&[secret("foreign", FOREIGN), logging("stranger", "not of the app")]));
    let env = json!([{"secretRef": {"name": "foreign"}}]);
    let web =
        logging("web", &format!("login {OWN} {FOREIGN}\n\x1b]0;title\x07\x1b[2Jlast")).in_container("envFrom", env);
    let hook = job("migrate").argo("hook", "PreSync").simulating("log", "migrated");
    app.objects(&[web, hook, secret("db", OWN)]).apply().succeeds();
    let logs = |flags: &str| app.windlass("logs $APP -n $APP").args(flags).succeeds();
    let texts = |flags: &str| -> Vec<String> {
        logs(flags).stdout.lines().map(|line| line.split_once("/main] ").unwrap().1.into()).collect()
    };

    let last = r"\u{1b}]0;title\u{7}\u{1b}[2Jlast";
    assert_eq!(texts(""), ["migrated", "login *** ***", last]);
    assert_eq!(texts("--pod web --tail 1"), [last]);
    assert_eq!(texts("--pod migrate -c main --since 1h"), ["migrated"]);
    let line = logs("--pod migrate -o json").json();
    assert_eq!((text(&line["container"]), text(&line["text"])), ("main", "migrated"));
    logs(&format!("--pod {} --timestamps", text(&line["pod"]))).stdout_has(&text(&line["time"])[..19]);
    logs("-o json").never_says(OWN).never_says(FOREIGN).never_says("\x1b");
    for (flags, words) in [("--pod stranger", "no such pods"), ("-c other", "no such container"), ("-p", "restarted")] {
        assert_eq!(logs(flags).stderr_has(words).stdout, "");
    }
    app.windlass("logs other -n $APP").fails().stderr_has("there is no app other");

    let kinds = ["configmaps", "deployments", "jobs", "pods", "pods/log", "replicasets"];
    let viewer = app.user_with("viewer", json!([{"apiGroups": ["*"], "resources": kinds, "verbs": ["get", "list"]}]));
    app.wait_until_allowed(&format!("list pods {viewer}"));
    app.windlass("logs $APP -n $APP").args(&viewer).fails().stderr_has("may not read the Secrets").never_says(OWN);
}

#[test]
fn a_followed_log_takes_in_new_pods_and_new_secrets_and_repeats_nothing() {
    let app = TestApp::shared();
    let steady = logging("steady", "said once");
    app.objects(&[steady.clone(), logging("web", &format!("first {OWN}")), secret("db", OWN)]).apply().succeeds();
    let logs = Running::start(app.windlass("logs $APP -n $APP -f"));
    logs.says("first ***");
    app.objects(&[steady, logging("web", &format!("second {FOREIGN} {OWN}")), secret("db", FOREIGN)])
        .apply()
        .succeeds();
    let said = logs.says("second *** ***");
    assert_eq!(said.matches("said once").count(), 1, "{said}");
}

#[test]
fn the_run_before_a_crash_can_be_read() {
    let app = TestApp::shared();
    app.objects(&[logging("web", "no database").simulating("exit-code", "1")]).apply().arg("--no-wait").succeeds();
    eventually("the container has restarted", || {
        app.windlass("logs $APP -n $APP --previous").succeeds().stdout.contains("no database").then_some(())
    });
}

#[test]
fn the_lines_of_several_targets_are_in_the_order_of_time() {
    let app = TestApp::shared();
    let target = |name: &str| json!({"name": name, "namespace": format!("$APP-{name}")});
    app.source("shop", &[logging("web", "up")])
        .project(&[json!({"name": "shop", "targets": [target("a"), target("b")]})]);
    app.windlass("apply --yes").succeeds();
    let lines = app.windlass("logs shop -o json").succeeds().json_lines();
    assert!(lines.len() == 2 && lines.is_sorted_by_key(|line| text(&line["time"]).to_owned()), "{lines:?}");
    app.windlass("logs shop").succeeds().stdout_has("[a web-").stdout_has("[b web-");
}
