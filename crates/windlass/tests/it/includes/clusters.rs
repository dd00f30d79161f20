//! The project's `clusters`, for its own targets and for ApplicationSets.

use serde_json::json;

use super::{CHART, application_spec, config_map, set};
use crate::support::TestApp;

const CLUSTERS: &str = "clusters:\n- {name: hub}\n- {name: lone, registered: false}\n\
    - {name: us, stage: 2, labels: {env: prod}, vars: {REGION: NO}}\n\
    - {name: eu, context: prod-eu, server: 'https://eu.example.com', labels: {env: prod}, vars: {REGION: eu}}\n";

fn set_for(selector: &str, helm: &str, more: &str) -> String {
    let destination = "destination: {server: '{{server}}', namespace: shop}";
    let spec = application_spec(&format!("path: chart, helm: {{{helm}}}"), destination);
    set(&format!("{{clusters: {{{selector}}}}}"), "{name: 'shop-{{name}}', labels: {at: '{{name}}'}}", &spec, more)
}

#[test]
fn a_target_stands_for_each_cluster_with_its_labels() {
    let app = TestApp::offline();
    app.write("web/a.yaml", &config_map("a", "in-${REGION}"));
    let with_targets =
        |targets: &str| app.including(&format!("{CLUSTERS}apps: [{{name: web, source: web, targets: [{targets}]}}]"));
    assert_eq!(with_targets("{clusters: {env: prod}}").outline(), ["web/eu", "web/us<web/eu"]);
    assert_eq!((&app.apps()[0]["context"], &app.apps()[1]["stage"]), (&json!("prod-eu"), &json!(2)));
    app.windlass("render --target us").succeeds().stdout_has("in-NO");
    for (targets, words) in [
        ("{clusters: {env: prdo}}", "none of the project's `clusters` has these labels"),
        ("{clusters: {env: prod}}, {name: eu}", "two targets named eu"),
        ("{clusters: {env: prod}, context: a}", "takes no `context`"),
        ("{namespace: a}", "exactly one of `name` or `clusters`"),
    ] {
        with_targets(targets).windlass("apps").fails().stderr_has(words);
    }
}

#[test]
fn generators_see_the_projects_clusters_and_the_repositorys_secrets() {
    let app = TestApp::offline();
    let secret = "---\n{apiVersion: v1, kind: Secret, stringData: {name: asia, server: 'https://asia.example.com'}, \
        metadata: {name: a, labels: {argocd.argoproj.io/secret-type: cluster, env: prod}}}\n";
    let with = |documents: String| app.files(&format!("{CHART}=== argo/a.yaml\n{documents}"));
    app.including(&format!("{CLUSTERS}include: [{{argocd: argo, cluster: hub}}]"));
    assert_eq!(
        with(set_for("", "", "") + secret).outline(),
        ["shop-asia/asia", "shop-eu/eu", "shop-hub/hub", "shop-us/us"]
    );
    assert_eq!(
        app.apps()[1]["from"],
        json!({"kind": "Application", "namespace": "argocd", "name": "shop-eu", "file": "argo/a.yaml", "line": 2})
    );

    with(set_for("selector: {matchLabels: {env: prod}}", "valuesObject: {at: '{{server}}'}", ""));
    assert_eq!(app.outline(), ["shop-eu/eu", "shop-us/us problem"]);
    app.has_problem("shop-us", "the address of a cluster for which the project gives none");
    assert_eq!(app.values_of("shop-eu"), json!({"at": "https://eu.example.com"}));

    assert_eq!(with(set_for("selector: {matchLabels: {env: none}}", "", "")).outline(), ["all/hub held"]);
    app.including("clusters: [{name: lone, registered: false}]\ninclude: [{argocd: argo, cluster: lone}]");
    assert_eq!(with(set_for("", "", "")).outline(), ["shop-in-cluster/lone"]);
}

#[test]
fn listing_a_cluster_keeps_what_its_secret_says_and_leads_to_no_other() {
    let app = TestApp::offline();
    let secret = |name: &str, server: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Secret, stringData: {{name: {name}, server: '{server}'}}, \
             metadata: {{name: {name}, labels: {{argocd.argoproj.io/secret-type: cluster, env: prod}}}}}}\n"
        )
    };
    let documents = [
        set_for("selector: {matchLabels: {env: prod}}", "valuesObject: {at: '{{server}}'}", ""),
        secret("asia", "https://asia.example.com"),
        secret("local", "https://kubernetes.default.svc"),
        super::application("far", "path: chart", "destination: {name: own-argo, namespace: a}"),
    ];
    let clusters =
        "[{name: hub}, {name: asia, context: far-east}, {name: own-argo, server: 'https://kubernetes.default.svc'}]";
    app.including(&format!("clusters: {clusters}\ninclude: [{{argocd: argo, cluster: hub}}]"));
    app.files(&format!("{CHART}=== argo/a.yaml\n{}", documents.concat()));
    assert_eq!(app.outline(), ["far/own-argo", "shop-asia/asia", "shop-local/hub"]);
    assert_eq!(Vec::from_iter(app.apps().iter().map(|it| &it["context"])), ["own-argo", "far-east", "hub"]);
    assert_eq!(app.values_of("shop-asia"), json!({"at": "https://asia.example.com"}));
}

#[test]
fn the_steps_of_a_rolling_sync_are_stages() {
    let app = TestApp::offline();
    let step = |name: &str| format!("{{matchExpressions: [{{key: at, operator: In, values: [{name}]}}]}}");
    let strategy =
        format!("strategy: {{type: RollingSync, rollingSync: {{steps: [{}, {}]}}}}", step("hub"), step("eu"));
    app.including(&format!("{CLUSTERS}include: [{{argocd: argo, cluster: hub}}]"));
    app.files(&format!("{CHART}=== argo/a.yaml\n{}", set_for("", "", &strategy)));
    assert_eq!(app.outline(), ["shop-hub/hub", "shop-eu/eu<shop-hub/hub", "shop-us/us held"]);
    assert_eq!(app.apps()[1]["stage"], 2);
}

#[test]
fn the_projects_own_apps_may_wait_for_included_ones() {
    let app = TestApp::offline();
    app.files(&format!("{CHART}=== sync/a.yaml\n{}{}", super::release("db", ""), super::release("noisy", "")));
    let project = |name: &str| {
        format!(
            "include: [{{flux: sync, skip: [{{name: noisy}}]}}]\napps: [{{name: web, source: chart, dependsOn: [{name}]}}]"
        )
    };
    assert_eq!(app.including(&project("db")).outline(), ["db-release", "web<db-release"]);
    app.including(&project("noisy")).windlass("apps").fails().stderr_has("dependsOn names noisy");
}
