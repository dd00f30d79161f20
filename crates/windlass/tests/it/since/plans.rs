//! What `--since` plans on a cluster, and how such a plan is applied.

use crate::includes::{CHART, URL, config_map, kustomization, release};
use crate::support::{Proxy, TestApp};

#[test]
fn the_changed_apps_are_planned_with_those_that_they_affect_and_the_others_cost_nothing() {
    let app = TestApp::shared();
    let project = |apps: &str| {
        let taker = "{name: taker, source: taker.yaml, varsFrom: [{kind: ConfigMap, name: giver, optional: true}]}";
        let apps = apps.split(' ').map(|name| format!("{{name: {name}, source: {name}.yaml}}, "));
        let apps = String::from_iter(apps) + taker;
        app.write(
            "windlass.yaml",
            &format!("{{apiVersion: windlass.dev/v1, kind: Project, pruneApps: true, apps: [{apps}]}}"),
        );
    };
    for name in ["first", "giver", "quiet", "taker"] {
        app.write(&format!("{name}.yaml"), &config_map(name, "x"));
    }
    project("first giver quiet");
    app.push();
    app.windlass("apply -n $APP --yes").succeeds();
    let proxy = Proxy::plain(&app);
    let plan = |flags: &str| app.windlass(&format!("plan -n $APP --since main {flags}")).through(&proxy);
    let chosen = || app.chosen(&format!("-n {} --since main", app.name));

    plan("--exit-code -o markdown --out .saved").succeeds().stdout_has("**No app of this run has changed since");
    assert!(proxy.take_log().is_empty());
    app.write("first.yaml", &(config_map("first", "z") + &config_map("new", "z")));
    app.windlass("apply -n $APP --plan .saved").succeeds();
    assert!(app.try_get("configmap/new").is_none());

    plan("--exit-code --out .saved").run().exits(2).stdout_has("1 with changes. Left out: 3 with the same inputs");
    let mut urls = proxy.take_log().into_iter().map(|request| request.url);
    assert_eq!(urls.find(|url| url.contains("quiet")), None);
    app.write("quiet.yaml", &config_map("quiet", "unplanned"));
    app.windlass("apply -n $APP --plan .saved").succeeds();
    assert_eq!([app.get("configmap/new"), app.get("configmap/quiet")].map(|it| it["data"]["key"].clone()), ["z", "x"]);
    app.write("quiet.yaml", &config_map("quiet", "x"));
    app.push();

    app.write("giver.yaml", &config_map("giver", "z"));
    assert_eq!(chosen(), ["giver", "taker"]);
    app.git("checkout -q .");

    // The app that has this object already is not deployed yet, and comes later.
    app.write("later.yaml", &config_map("contested", "x"));
    project("first giver quiet later");
    app.push();
    app.write("first.yaml", &config_map("contested", "z"));
    plan("").fails().stderr_has("belongs to both first and later");
    app.git("checkout -q .");

    let definition = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, \
        metadata: {name: ponds.$APP.example.com}, spec: {group: $APP.example.com, scope: Namespaced, \
        names: {kind: Pond, plural: ponds}, versions: [{name: v1, served: true, storage: true, \
        schema: {openAPIV3Schema: {type: object}}}]}}";
    app.write("later.yaml", "{apiVersion: $APP.example.com/v1, kind: Pond, metadata: {name: deep}}");
    app.push();
    app.write("first.yaml", definition);
    plan("").succeeds().stdout_has("+ Pond/deep").stdout_has("Left out: 3");
    app.git("checkout -q .");

    project("first giver later");
    plan("").succeeds().stdout_has("- ConfigMap/quiet").stdout_lacks("later");
}

#[test]
fn a_release_that_asks_the_cluster_is_chosen_with_its_parent_only_if_the_parents_own_objects_change() {
    let app = TestApp::shared();
    app.files(&CHART.replace("toJson .Values", r#".Capabilities.APIVersions.Has "v1" | toJson"#));
    app.including("include: [{flux: sync}]");
    app.write("sync/parent.yaml", &kustomization("parent", "./children", "targetNamespace: $APP"));
    let children = |size: u32, value: &str| {
        let documents = [release("edited", &format!("values: {{size: {size}}}")), release("sibling", "")];
        app.write("children/all.yaml", &(documents.concat() + &config_map("own", value)));
    };
    children(1, "x");
    app.push();
    app.windlass("apply --yes --app parent").succeeds();
    let chosen = || app.chosen("--since main");
    children(2, "x");
    assert_eq!(chosen(), ["edited-release", "parent"]);
    children(1, "z");
    assert_eq!(chosen(), ["edited-release", "parent", "sibling-release"]);
    app.windlass("apply --yes --app parent").succeeds();
    assert_eq!(chosen(), ["edited-release", "parent", "sibling-release"], "a run may end between the two");

    app.including(&format!("include: [{{argocd: {}/sync}}]", app.dir().display()));
    let application = |path: &str| {
        let spec = format!(
            "{{project: default, source: {{repoURL: '{URL}', path: {path}}}, destination: {{name: in-cluster, namespace: $APP}}}}"
        );
        app.write(
            "sync/parent.yaml",
            &format!("{{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {{name: web}}, spec: {spec}}}"),
        );
    };
    app.write("one/a.yaml", &config_map("a", "x"));
    app.write("two/a.yaml", &config_map("a", "z"));
    application("one");
    app.push();
    application("two");
    assert_eq!(chosen(), ["web"], "an include with an absolute path cannot be read as it was");
}
