//! What a run asks of the API server: that must follow the change, and not the size of the fleet or the namespace.

use serde_json::{Value, json};

use crate::agent::rig::Agent;
use crate::fixtures::items;
use crate::includes::config_map;
use crate::support::{Fault, Proxy, Request, TestApp, eventually};

fn is_list_of(request: &Request, resource: &str) -> bool {
    request.method == "GET" && request.path().ends_with(&format!("/{resource}"))
}

fn count(log: &[Request], is_it: impl Fn(&Request) -> bool) -> usize {
    log.iter().filter(|request| is_it(request)).count()
}

/// Writes a project of apps with one ConfigMap each.
fn write_project(app: &TestApp, names: &[String]) {
    let apps: Vec<_> = names.iter().map(|name| json!({"name": name, "source": format!("{name}.yaml")})).collect();
    app.write("windlass.yaml", &json!({"apiVersion": "windlass.dev/v1", "kind": "Project", "apps": apps}).to_string());
    for name in names {
        app.write(&format!("{name}.yaml"), &config_map(name, "x"));
    }
}

#[test]
fn releases_find_and_delete_revisions_without_a_list_and_an_unchanged_run_reads_the_record_once() {
    let app = TestApp::shared();
    app.manifests(&config_map("flags", "v1")).apply().succeeds();
    let proxy = Proxy::plain(&app);
    for value in ["v2", "v3", "v4"] {
        app.manifests(&config_map("flags", value)).apply().args("--history-max 2").through(&proxy).succeeds();
    }
    assert_eq!(app.stored_revisions(), [3, 4]);
    assert_eq!(app.record().unwrap().0["data"]["writer"], Value::Null);
    assert_eq!(count(&proxy.take_log(), |it| is_list_of(it, "secrets") || is_list_of(it, "configmaps")), 0);

    app.apply().args("--history-max 2").through(&proxy).succeeds();
    let log = proxy.take_log();
    assert_eq!(count(&log, |it| it.path() == app.record_path()), 1);
    assert_eq!(count(&log, |it| is_list_of(it, "secrets") || it.is_write()), 0);
}

#[test]
fn a_revision_that_a_failed_run_has_left_is_not_taken_for_the_next_one() {
    let app = TestApp::shared();
    app.manifests(&config_map("flags", "first")).apply().succeeds();
    let mut leftover = app.get(&format!("secret/windlass.{}.v1.0", app.name));
    let labels = json!({"windlass.dev/record": app.name, "windlass.dev/revision": "2"});
    leftover["metadata"] = json!({"name": format!("windlass.{}.v2.0", app.name), "labels": labels});
    app.kubectl_apply(&leftover.to_string());

    app.manifests(&config_map("flags", "second")).apply().succeeds();
    app.windlass("render $APP -n $APP --revision 2").succeeds().stdout_has("second");
}

#[test]
fn the_revision_of_a_run_that_could_not_save_the_record_is_cleared_away_by_a_run_with_no_change() {
    let app = TestApp::shared();
    app.manifests(&config_map("flags", "first")).apply().succeeds();
    let mut has_stored_revision = false;
    let proxy = Proxy::start(&app, move |request| {
        has_stored_revision |= request.is_write() && request.path().ends_with("/secrets");
        let is_refused = has_stored_revision && request.is_write() && request.path().contains("/configmaps/windlass.");
        if is_refused { Fault::Status(403) } else { Fault::None }
    });
    app.manifests(&config_map("flags", "second")).apply().through(&proxy).fails();
    assert_eq!(app.stored_revisions(), [1, 2]);
    app.manifests(&config_map("flags", "first")).apply().succeeds();
    assert_eq!(app.stored_revisions(), [1]);
}

#[test]
fn the_apps_of_a_namespace_share_lists_and_get_the_plans_that_each_would_get_alone() {
    let app = TestApp::shared();
    let mut names: Vec<_> = (0..48).map(|number| format!("app-{number:02}")).collect();
    write_project(&app, &names);
    app.windlass("apply -n $APP --yes").succeeds();

    // The first apps ask for their own objects, so the odd ones come last.
    app.kubectl(r#"patch configmap app-44 -p {"data":{"key":"edited"}}"#).succeeds();
    app.kubectl("delete configmap app-45").succeeds();
    app.kubectl("label configmap app-46 windlass.dev/app-").succeeds();
    app.kubectl("label configmap windlass.app-47 windlass.dev/record-").succeeds();
    app.kubectl_apply(&config_map("unmarked", "x"));
    names.extend(["unmarked".into(), "new".into()]);
    write_project(&app, &names);

    let proxy = Proxy::plain(&app);
    let together = app.windlass("plan -n $APP -o json").through(&proxy).succeeds().json();
    let log = proxy.take_log();
    assert_eq!(
        count(&log, |it| it.path().contains("app-40")),
        0,
        "{:#?}",
        Vec::from_iter(log.iter().map(|it| &it.url))
    );

    let alone = app.windlass("plan -n $APP -o json --app app-44 --app app-45 --app app-46 --app app-47 --app unmarked");
    let alone = alone.succeeds().json();
    let mut actions = Vec::new();
    for (shared, own) in items(&together["plans"]).skip(44).zip(items(&alone["plans"])) {
        assert_eq!(shared["plan"]["steps"], own["plan"]["steps"], "{}", own["app"]);
        assert_eq!(shared["plan"]["warnings"], own["plan"]["warnings"], "{}", own["app"]);
        actions.push(shared["plan"]["steps"][0]["action"].as_str().unwrap_or("unchanged"));
    }
    assert_eq!(actions, ["update", "create", "update", "unchanged", "adopt"]);
    assert_eq!(together["plans"][49]["plan"]["steps"][0]["action"], "create");
}

#[test]
fn a_repair_reads_only_what_has_drifted_and_follows_a_revision_that_another_has_written() {
    let app = TestApp::shared();
    write_project(&app, &["shop".into()]);
    // With a repeated name in `env`, a plan compares the revision by its content and not only by its digest.
    let template = "{apiVersion: v1, kind: PodTemplate, metadata: {name: runner}, template: {spec: {containers: \
        [{name: main, image: web, env: [{name: A, value: a}, {name: A, value: b}]}]}}}";
    app.write("shop.yaml", &format!("{}\n---\n{template}", config_map("flags", "x")));
    app.push();
    let proxy = Proxy::plain(&app);
    let agent = Agent::start(&app, app.agent().through(&proxy));
    agent.says("Applied", "revision 1");
    let repair = |expected: &str| {
        app.kubectl(r#"patch configmap flags -p {"data":{"key":"edited"}}"#).succeeds();
        app.wait_for("configmap/flags", "/data/key", expected);
    };
    // A repair shows that the watches have listed. Under load, the first ones may come before they all have.
    eventually("a repair reads nothing but the edited object", || {
        proxy.take_log();
        repair("x");
        let is_other_read = |it: &Request| {
            it.method == "GET" && ["windlass.shop", "runner"].iter().any(|name| it.path().contains(name))
        };
        (count(&proxy.take_log(), is_other_read) == 0).then_some(())
    });

    // The app is made anew behind the agent's back, so its key and its revision 1 are others than the agent has kept.
    let signal = |name| crate::support::signal(name, &agent.id());
    eventually("the repair has ended", || app.try_get("lease/windlass.shop").is_none().then_some(()));
    signal("STOP");
    app.write("shop.yaml", &format!("{}\n---\n{template}", config_map("flags", "z")));
    app.push();
    app.windlass("delete shop -n $APP --yes").succeeds();
    let other_replica = Agent::start(&app, app.agent().args("--app shop"));
    other_replica.says("Applied", "revision 1");
    other_replica.stop();
    signal("CONT");
    repair("z");
    assert_eq!(app.windlass("history shop -n $APP -o json").succeeds().json()["revisions"][1], Value::Null);
}
