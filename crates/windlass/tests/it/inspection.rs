//! What `status`, `list` and `history` say of an app's health and of its revisions.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::{Fault, Proxy, TestApp, eventually};

fn healths(list: &Value) -> Vec<&str> {
    items(&list["apps"]).map(|app| text(&app["health"])).collect()
}

#[test]
fn list_shows_present_health_in_as_many_requests_for_many_apps_as_for_few() {
    let app = TestApp::shared();
    let small = |n| json!({"name": format!("a{n}"), "source": "small", "vars": {"NAME": format!("a{n}")}});
    app.project(&(0..10).map(small).chain([json!({"name": "web"})]).collect::<Vec<_>>());
    app.source("small", &[service("${NAME}"), secret("${NAME}", "s3cr3t-value")]);
    app.source("web", &[deployment("web", "web:1")]).windlass("apply --yes").succeeds();

    app.crash_pods();
    let list = || app.windlass("list -n $APP -o json");
    eventually("the crash shows", || (healths(&list().succeeds().json())[10] == "Degraded").then_some(()));
    let status = app.windlass("status web -o json").succeeds().json();
    assert_eq!([&status["health"], &status["state"], &status["outcome"]], ["Degraded", "deployed", "healthy"]);
    assert!(text(&status["objects"][0]["message"]).contains("exit 1"), "{status}");
    app.windlass("list -n $APP").succeeds().stdout_has("Degraded").stdout_lacks("deployed");

    let proxy = Proxy::plain(&app);
    assert_eq!(healths(&list().through(&proxy).succeeds().json())[..10], ["Healthy"; 10]);
    let requests: Vec<_> = proxy.take_log().into_iter().filter(|it| it.path().contains("/namespaces/")).collect();
    assert_eq!(requests.len(), 5, "the records, three kinds and the pods: {requests:?}");

    let reader = app.user_with("reader", json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]));
    app.wait_until_allowed(&format!("list configmaps {reader}"));
    assert_eq!(healths(&list().args(&reader).succeeds().json()), ["Unknown"; 11]);

    app.kubectl("delete service/a0").succeeds();
    assert_eq!(healths(&list().succeeds().json())[..2], ["Missing", "Healthy"]);
}

fn status_of(app: &TestApp) -> Value {
    app.windlass("status $APP -n $APP -o json").succeeds().json()
}

#[test]
fn an_object_that_has_left_the_manifests_does_not_count_until_it_is_back() {
    let app = TestApp::shared();
    let (web, new) = (deployment("web", "web:1"), config_map("new", "1"));
    app.objects(&[config_map("old", "1"), web.clone(), new.clone()]).apply().succeeds();
    app.objects(std::slice::from_ref(&new)).apply().arg("--no-prune").succeeds();
    app.kubectl("delete configmap/old").succeeds();
    app.crash_pods();
    let is_crashing = |status: &Value| items(&status["objects"]).any(|it| it["health"] == "Degraded");
    let status = eventually("the crash shows", || Some(status_of(&app)).filter(is_crashing));
    assert_eq!(status["health"], "Healthy");
    assert_eq!(healths(&app.windlass("list -n $APP -o json").succeeds().json()), ["Healthy"]);

    app.objects(&[web, new]).apply().args("--no-prune --no-wait").succeeds();
    assert_eq!(status_of(&app)["health"], "Degraded");
}

#[test]
fn pods_that_cannot_be_listed_make_a_workload_unknown_unless_that_is_forbidden() {
    let app = TestApp::shared();
    app.objects(&[deployment("web", "web:1")]).apply().succeeds();
    for (code, want) in [(403, "Healthy"), (400, "Unknown")] {
        let fault = move |is_of_pods| if is_of_pods { Fault::Status(code) } else { Fault::None };
        let proxy = Proxy::start(&app, move |request| fault(request.path().ends_with("/pods")));
        assert_eq!(app.windlass("status $APP -n $APP -o json").through(&proxy).succeeds().json()["health"], want);
    }
}

#[test]
fn status_masks_the_values_that_a_secret_has_had_in_earlier_revisions() {
    const OLD: &str = "0ld-s3cr3t-value";
    let app = TestApp::shared();
    let web = deployment("web", "web:1");
    for password in [OLD, "n3w-s3cr3t-value"] {
        app.objects(&[secret("login", password), web.clone()]).apply().succeeds();
    }
    app.kubectl(&format!("annotate pods -l app=web sandbox.windlass.dev/log={OLD}")).succeeds();
    app.crash_pods();
    let status = eventually("the log shows", || Some(status_of(&app).to_string()).filter(|it| it.contains("log: ")));
    assert!(status.contains("log: ***") && !status.contains(OLD), "{status}");
}

#[test]
fn status_names_a_failed_hook_that_its_policy_has_deleted_until_the_next_revision() {
    const PASSWORD: &str = "s3cr3t-value";
    let app = TestApp::shared();
    let login = secret("login", PASSWORD);
    app.objects(std::slice::from_ref(&login)).apply().succeeds();
    let hook = job("migrate").argo("hook", "PreSync").argo("hook-delete-policy", "HookFailed");
    let failing = hook.clone().simulating("exit-code", "3").simulating("log", &format!("{PASSWORD} is refused"));
    app.objects(&[login.clone(), failing]).apply().fails();
    eventually("the hook is gone", || app.try_get("job/migrate").is_none().then_some(()));

    let status = || app.windlass("status $APP -n $APP");
    let shown =
        status().succeeds().stdout_has("(revision 1, revision 2 failed)").stdout_has("PreSync hook Job/migrate");
    shown.stdout_has("exit 3").stdout_has("log: *** is refused");
    let json = status().args("-o json").succeeds().json();
    let failed = &json["failedHooks"][0];
    assert_eq!([&failed["kind"], &failed["name"], &failed["phase"]], ["Job", "migrate", "PreSync"]);
    assert_eq!([&json["state"], &json["pendingOutcome"], &json["health"]], ["pending", "failed", "Healthy"]);
    app.windlass("list -n $APP").succeeds().stdout_has("revision 2 failed");
    app.plan().succeeds().stdout_has("Revision 2 has failed");
    assert!(!app.record().unwrap().1.to_string().contains(PASSWORD));

    app.objects(&[login, hook]).apply().succeeds();
    assert_eq!(status().args("-o json").succeeds().json()["failedHooks"], json!([]));
}
