//! `status` of the fleet, and what it adds for one app.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::agent::rig::Agent;
use crate::fixtures::*;
use crate::support::{Fault, Outcome, Proxy, Running, TestApp, eventually};

const PASSWORD: &str = "hunter2hunter2";

/// Each row as `name health sync`.
fn rows(outcome: &Outcome) -> Vec<String> {
    let row = |it: &Value| format!("{} {} {}", text(&it["name"]), text(&it["health"]), text(&it["sync"]));
    items(&outcome.json()["apps"]).map(row).collect()
}

fn named(names: &[&str]) -> Vec<Value> {
    names.iter().map(|name| json!({"name": name})).collect()
}

#[test]
fn the_fleet_is_that_of_the_project_the_namespace_or_the_cluster() {
    let app = TestApp::shared();
    let broken = deployment("cart", "cart:1").simulating("image-pull-error", &format!("no login with {PASSWORD}"));
    app.source("cart", &[broken, secret("login", PASSWORD)]).source("mail", &[config_map("mail", "")]);
    app.source("new", &[config_map("new", "")]).source("shop", &[deployment("web", "example.com/team/web:1")]);
    let mut apps = named(&["mail", "new", "shop"]);
    apps.push(json!({"name": "cart", "wait": false}));
    let commit = app.project(&apps).push();
    app.windlass("apply --yes --app cart --app mail --app shop").succeeds();
    app.windlass("suspend mail --reason").arg("incident \x1b[2J12").succeeds();

    let want = ["cart Degraded Synced", "mail Healthy Suspended", "new Missing NotDeployed", "shop Healthy Synced"];
    let json = eventually("the pod has failed", || {
        Some(app.windlass("status -o json").succeeds()).filter(|outcome| rows(outcome) == want)
    });
    let shop = &json.never_says(PASSWORD).json()["apps"][3];
    assert_eq!((text(&shop["commit"]), text(&shop["author"]), text(&shop["subject"])), (&*commit, "t", "change"));
    assert_eq!((&shop["images"], &shop["revision"]), (&json!(["example.com/team/web:1"]), &json!(1)));

    let table = app.windlass("status --exit-code").fails().stdout_has(&commit[..10]).stdout_has(" web:1");
    let table = table.stdout_has("cart: Deployment/cart is Degraded").stdout_has("mail: suspended by admin");
    table.stdout_has("2 need attention").never_says(PASSWORD).never_says("\x1b");
    app.windlass("status cart --exit-code").fails().stdout_has("0/1").never_says(PASSWORD);
    app.windlass("status shop --exit-code").succeeds().stdout_has(&format!("Commit {} by t: change", &commit[..10]));

    assert_eq!(rows(&app.windlass("status -n $APP -o json").succeeds()), [want[0], want[1], want[3]]);
    let all = app.windlass("status -A -o json").succeeds().json();
    assert_eq!(items(&all["apps"]).filter(|row| row["namespace"] == app.name).count(), 3);
    app.windlass("status -n $APP-empty --exit-code").run().exits(1).stderr_has("No apps in");
    app.project(&named(&["mail", "shop"])).windlass("status --exit-code").succeeds();
}

#[test]
fn an_unreachable_cluster_spoils_only_its_own_rows() {
    let app = TestApp::shared();
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(app.cluster().kubeconfig()).unwrap()).unwrap();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let away = |list: &str| kubeconfig[list][0].clone().with("/name", "away");
    let cluster = away("clusters").with("/cluster/server", format!("https://{closed}"));
    let context = away("contexts").with("/context/cluster", "away");
    kubeconfig["clusters"].as_array_mut().unwrap().push(cluster);
    kubeconfig["contexts"].as_array_mut().unwrap().push(context);
    app.write("kubeconfig", &kubeconfig.to_string());
    let windlass = |line| app.windlass(line).args("--kubeconfig kubeconfig");
    app.source("shop", &[config_map("flags", "")]).project(&named(&["shop"])).windlass("apply --yes").succeeds();
    app.project(&[json!({"name": "shop"}), json!({"name": "far", "context": "away", "source": "shop"})]);

    let outcome = windlass("status -o json --exit-code").fails().stderr_has("the context away");
    assert_eq!(rows(&outcome), ["far Unknown Unknown", "shop Healthy Synced"]);
    windlass("status -A --context away").fails().stderr_has("error: ").stdout_lacks("APP");
}

#[test]
fn the_number_of_requests_does_not_grow_with_the_apps() {
    let app = TestApp::shared();
    let proxy = Proxy::plain(&app);
    let requests = |count: usize| {
        let names: Vec<_> = (0..count).map(|index| format!("app-{index}")).collect();
        for name in &names {
            // A workload without pods is never looked at twice, however new it is.
            app.source(name, &[deployment(name, "web:1").with("/spec/replicas", 0), secret(name, PASSWORD)]);
        }
        app.project(&Vec::from_iter(names.iter().map(|name| json!({"name": name})))).windlass("apply --yes").succeeds();
        ["status --exit-code", "status -n $APP --exit-code"].map(|line| {
            assert_eq!(rows(&app.windlass(line).args("-o json").through(&proxy).succeeds()).len(), count);
            proxy.take_log().len()
        })
    };
    let (few, many) = (requests(6), requests(12));
    assert!(many[0] <= few[0] && many[1] <= few[1], "{few:?} {many:?}");
}

#[test]
fn a_watch_shows_each_change_and_outlasts_an_outage() {
    let app = TestApp::shared();
    app.objects(&[config_map("flags", "1")]).apply().succeeds();
    let proxy = Proxy::plain(&app);
    let fleet = Running::start(app.windlass("status -n $APP --watch").through(&proxy));
    let json = Running::start(app.windlass("status -n $APP --watch -o json"));
    let one = Running::start(app.windlass("status $APP -n $APP --watch"));
    fleet.says("Nothing needs attention");
    json.says(r#""sync":"Synced""#);
    one.says("revision 1");

    proxy.set_rule(|_| Fault::Status(403));
    app.patch("configmap/flags", json!({"data": {"key": "edited"}}));
    fleet.says("Unknown, Unknown");
    proxy.set_rule(|_| Fault::None);
    for watch in [&fleet, &json, &one] {
        watch.says("ConfigMap/flags: data.key was changed by kubectl-patch");
    }
    app.objects(&[config_map("flags", "2")]).apply().succeeds();
    fleet.says("Healthy, Synced, revision 2");
    app.delete().succeeds();
    fleet.says(&format!("{} is gone", app.name));
    json.says(r#""apps":[]"#);
}

#[test]
fn drift_names_the_field_and_who_has_changed_it() {
    let app = TestApp::shared();
    let objects =
        [deployment("web", "web:1").with("/spec/replicas", 1), secret("db", PASSWORD), config_map("tuned", "1")];
    let ignored = json!([{"kind": "ConfigMap", "jsonPointers": ["/data/key"]}]);
    app.source("shop", &objects).project(&[json!({"name": "shop", "ignoreDifferences": ignored})]).push();
    app.windlass("apply --yes").succeeds();
    app.patch("configmap/tuned", json!({"data": {"key": "2"}}));
    app.patch("deployment/web", json!({"metadata": {"labels": {"team": "ops"}}}));
    app.windlass("status").succeeds().stdout_has("Synced");

    app.patch("deployment/web", json!({"spec": {"replicas": 0}}));
    app.patch("secret/db", json!({"stringData": {"key": "swordfish99"}}));
    let status = app.windlass("status shop").succeeds().stdout_has("Drifted: ");
    let status = status.stdout_has("Deployment/web: spec.replicas was changed by kubectl-patch");
    status.stdout_has("Secret/db: data.key was changed by kubectl-patch").never_says("swordfish").never_says(PASSWORD);

    let agent = Agent::start(&app, app.agent());
    eventually("the agent has repaired it", || (agent.apps("synced") == ["shop"]).then_some(()));
    app.kubectl("scale deployment/web --replicas 2").succeeds();
    let notice = agent.says("DriftRepaired", r#""changedBy":["kubectl"]"#);
    assert_eq!(notice["message"], "Deployment/web: spec.replicas was changed by kubectl");
    assert!(!agent.log().contains("swordfish"));
}

#[test]
fn an_app_shows_its_pods_and_the_commit_that_the_agent_has_refused() {
    let app = TestApp::shared();
    let web = |replicas: Value| [deployment("web", "web:1").with("/spec/replicas", replicas)];
    let good = app.source("shop", &web(2.into())).project(&named(&["shop"])).push();
    let agent = Agent::start(&app, app.agent());
    agent.says("Applied", "shop");
    let once = |sync: &str, wanted: Option<&str>| {
        eventually(&format!("the app is {sync}"), || {
            let status = app.windlass("status shop -n $APP -o json").succeeds().json();
            (status["sync"] == sync && status["wantedCommit"].as_str() == wanted).then_some(status)
        })
    };
    let pods = &once("Synced", None)["pods"];
    let pods: Vec<_> = items(pods).map(|pod| (text(&pod["owner"]["name"]), text(&pod["phase"]))).collect();
    assert_eq!(pods, [("web", "Running"); 2]);

    let bad = app.source("shop", &web("two".into())).push();
    assert_eq!(once("Refused", Some(&bad))["commit"], good);
    for line in ["status shop", "status"] {
        let status = app.windlass(line).succeeds().stdout_has(&format!("has refused commit {}", &bad[..10]));
        status.stdout_has("spec.replicas");
    }
    app.source("shop", &web(2.into())).push();
    once("Synced", None);

    app.write("windlass.yaml", "apps: [");
    assert!(text(&once("Refused", Some(&app.push()))["cause"]["message"]).contains("windlass.yaml"));
    agent.stop();
    app.windlass("status -n $APP").succeeds().stderr_has("is not running, so its apps may be behind git");
}
