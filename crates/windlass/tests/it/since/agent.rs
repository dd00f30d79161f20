//! The agent on commits that change one app.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::agent::rig::Agent;
use crate::includes::{CHART, config_map};
use crate::support::{Proxy, TestApp, eventually};

#[test]
fn an_untouched_app_costs_no_request_and_still_passes_the_wait_on() {
    let app = TestApp::shared();
    let apps = "{name: first, source: first}, {name: quiet, source: quiet, dependsOn: [first]}, \
        {name: last, source: last, dependsOn: [quiet]}";
    app.write("windlass.yaml", &format!("{{apiVersion: windlass.dev/v1, kind: Project, apps: [{apps}]}}"));
    let set = |name: &str, text: &str| drop(app.write(&format!("{name}/a.yaml"), text));
    for name in ["first", "quiet", "last"] {
        set(name, &config_map(name, "x"));
    }
    app.push();
    let proxy = Proxy::plain(&app);
    let agent = Agent::start(&app, app.agent().through(&proxy));
    let all_are_synced = || eventually("all are in sync", || (agent.apps("synced").len() == 3).then_some(()));
    all_are_synced();
    agent.fetches(4);
    proxy.take_log();

    // One object comes and one goes, so the checks across apps ask what the others declare.
    set("first", &config_map("renamed", "z"));
    let commit = app.push();
    agent.says("Applied", "pruned ConfigMap/first");
    all_are_synced();
    assert!(agent.get("/metrics").1.contains(&commit));
    let mut urls = proxy.take_log().into_iter().map(|request| request.url);
    assert_eq!(urls.find(|url| url.contains("quiet") || url.contains("last")), None);

    set("first", "{");
    set("last", &config_map("last", "z"));
    app.push();
    agent.says("Refused", "first/a.yaml");
    agent.fetches(2);
    assert_eq!(app.get("configmap/last")["data"]["key"], "x");

    set("first", &config_map("renamed", "z"));
    app.write("quiet/added.yaml", &config_map("added", "x"));
    app.push();
    app.wait_for("configmap/last", "/data/key", "z");
    app.get("configmap/added");
}

#[test]
fn the_subject_of_a_commit_is_masked_with_the_generated_password_of_an_untouched_app() {
    let app = TestApp::shared();
    app.files(CHART);
    let secret =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: p{{ randAlphaNum 20 }} }";
    app.write("chart/templates/all.yaml", secret);
    let apps = "{name: chart, source: chart}, {name: web, source: web.yaml, dependsOn: [chart]}";
    app.write("windlass.yaml", &format!("{{apiVersion: windlass.dev/v1, kind: Project, apps: [{apps}]}}"));
    app.write("web.yaml", &config_map("web", "x"));
    app.push();
    app.windlass("apply -n $APP --yes").succeeds();
    // This agent has not made the password, and knows it only from the stored revision.
    let agent = Agent::start(&app, app.agent());
    eventually("both are in sync", || (agent.apps("synced").len() == 2).then_some(()));

    let encoded = app.get("secret/login")["data"]["password"].as_str().unwrap().to_owned();
    let password = String::from_utf8(STANDARD.decode(encoded).unwrap()).unwrap();
    app.write("web.yaml", &config_map("web", "z"));
    app.git(&format!("commit -qam use:{password}"));
    app.git("push -q origin main");
    agent.says("Applied", "ConfigMap/web");
    app.windlass("history web -n $APP -o json").succeeds().stdout_has("use:***").never_says(&password);
}
