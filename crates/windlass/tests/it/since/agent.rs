//! The agent on commits that change one app.

use crate::agent::rig::Agent;
use crate::includes::config_map;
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
