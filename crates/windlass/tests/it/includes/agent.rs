//! The agent on a project with includes.

use std::fs;

use super::{CHART, application, application_spec, config_map, document, kustomization, release, set, set_of_services};
use crate::agent::rig::Agent;
use crate::support::{TestApp, eventually};

fn gone(app: &TestApp, name: &str) {
    eventually(&format!("{name} is gone"), || app.try_get(&format!("configmap/{name}")).is_none().then_some(()));
}

#[test]
fn an_edited_release_another_repository_and_a_variable_in_the_cluster_are_followed() {
    let app = TestApp::shared();
    app.write(".other/a.yaml", &config_map("far", "one"));
    let other = app.commit_in(".other");
    let documents = [
        document("GitRepository", "other", &format!("url: '{other}', ref: {{branch: main}}")),
        document("Kustomization", "far", "sourceRef: {kind: GitRepository, name: other}"),
        kustomization("apps", "apps", "postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}"),
        kustomization("paused", "paused", "suspend: true"),
    ];
    let with_tag =
        |tag: u32| app.write("apps/a.yaml", &release("shop", &format!("values: {{tag: {tag}, tier: '${{TIER}}'}}")));
    let shop_has = |values: &str| app.wait_for("configmap/shop", "/data/values", values);
    with_tag(1);
    let files =
        format!("{CHART}=== sync/a.yaml\n{}=== paused/a.yaml\n{}", documents.concat(), config_map("paused", "x"));
    app.including("include: [{flux: sync}]").files(&files).push();
    let agent = Agent::start(&app, app.agent());
    app.wait_for("configmap/far", "/data/key", "one");
    agent.says("Refused", "ConfigMap/settings");
    agent.says("Suspended", "it is suspended");

    app.kubectl("create configmap settings --from-literal=TIER=gold").succeeds();
    shop_has(r#"{"tag":1,"tier":"gold"}"#);
    with_tag(2);
    app.push();
    shop_has(r#"{"tag":2,"tier":"gold"}"#);
    app.write(".other/a.yaml", &config_map("far", "two"));
    app.commit_in(".other");
    app.wait_for("configmap/far", "/data/key", "two");

    // Flux repairs a Kustomization, and a HelmRelease only if that asks for it.
    app.kubectl("delete configmap shop far").succeeds();
    app.wait_for("configmap/far", "/data/key", "two");
    agent.fetches(3);
    assert!(app.try_get("configmap/shop").is_none() && app.try_get("configmap/paused").is_none());
}

#[test]
fn a_new_directory_and_a_new_cluster_are_deployed_and_what_has_left_is_deleted() {
    let app = TestApp::shared();
    let context = app.kubectl("config current-context").succeeds().stdout;
    let project = |clusters: &str| {
        let tree = format!("workingTree: [{{url: '{}'}}]", super::URL);
        app.write("windlass.yaml", &format!("apiVersion: windlass.dev/v1\nkind: Project\n{tree}\npruneApps: true\nclusters: [{clusters}]\ninclude: [{{argocd: argo}}]"));
    };
    let spec = application_spec("path: chart", "destination: {name: '{{name}}', namespace: $APP}");
    let by_cluster = set("{clusters: {selector: {matchLabels: {env: prod}}}}", "{name: 'on-{{name}}'}", &spec, "");
    project("");
    app.files(&format!(
        "{CHART}=== argo/a.yaml\n{}{}{}=== services/a/a.yaml\n{}=== gate/a.yaml\n{}",
        set_of_services(),
        by_cluster.replace("name: all", "name: by-cluster"),
        application("gate", "path: gate", "syncPolicy: {}"),
        config_map("a", "x"),
        config_map("gate", "x"),
    ));
    app.push();
    let agent = Agent::start(&app, app.agent());
    app.wait_for("configmap/a", "/data/key", "x");
    agent.says("Suspended", "it is synced by hand");

    app.write("services/b/b.yaml", &config_map("b", "x"));
    project(&format!("{{name: eu, context: {}, labels: {{env: prod}}}}", context.trim()));
    app.windlass("plan").succeeds().stdout_has("ConfigMap/b").stdout_has("ConfigMap/on-eu");
    app.push();
    app.wait_for("configmap/b", "/data/key", "x");
    app.wait_for("configmap/on-eu", "/data/values", "{}");

    fs::remove_dir_all(app.dir().join("services/a")).unwrap();
    app.push();
    agent.says("Deleted", "no longer declared");
    gone(&app, "a");

    let uid = app.uid("configmap/b");
    fs::rename(app.dir().join("services/b"), app.dir().join("services/renamed")).unwrap();
    app.push();
    gone(&app, "windlass.b");
    assert_eq!(app.uid("configmap/b"), uid);
    app.get("configmap/windlass.renamed");
    agent.fetches(3);
    assert!(app.try_get("configmap/gate").is_none() && app.try_get("configmap/windlass.a").is_none());
    assert!(
        agent.lines().iter().all(|line| !matches!(line["reason"].as_str(), Some("Refused" | "Failed" | "Unhealthy"))),
        "{}",
        agent.log()
    );
}

#[test]
fn no_app_is_deleted_while_another_fails_nor_one_that_was_synced_by_hand() {
    let app = TestApp::shared();
    let (stays, shop) = (application("stays", "path: stays", ""), application("shop", "path: shop", ""));
    for name in ["stays", "shop", "gate"] {
        app.write(&format!("{name}/a.yaml"), &config_map(name, "x"));
    }
    app.including("pruneApps: true\ninclude: [{argocd: argo}]");
    app.write("argo/a.yaml", &format!("{stays}{shop}{}", application("gate", "path: gate", "syncPolicy: {}")));
    app.windlass("apply --yes").succeeds();

    app.write("argo/a.yaml", &(stays.clone() + &shop.replace("kind: Application", "kind: Aplication")));
    app.push();
    let agent = Agent::start(&app, app.agent());
    agent.says("Refused", "Aplication");
    agent.fetches(3);
    app.get("configmap/shop");

    app.write("argo/a.yaml", &stays);
    app.push();
    gone(&app, "shop");
    agent.fetches(3);
    app.get("configmap/gate");
}
