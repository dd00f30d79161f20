//! Repositories without a controller's documents.

use serde_json::json;

use super::{config_map, drafted, repository};

fn chart(name: &str, more: &str) -> String {
    format!("{{apiVersion: v2, name: {name}, version: 1.0.0, {more}}}\n")
}

#[test]
fn only_what_nothing_else_uses_is_an_app() {
    let (a, b, c) = (config_map("a"), config_map("b"), config_map("c"));
    let app = repository(&format!(
        "=== shop/base/kustomization.yaml\nresources: [a.yaml]\n=== shop/base/a.yaml\n{a}\
         === shop/extra/kustomization.yaml\n{{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component}}\n\
         === shop/site/kustomization.yaml\n{{namespace: shop, resources: [../base, ../b.yaml]}}\n=== shop/b.yaml\n{b}\
         === inflated/kustomization.yaml\nhelmCharts: [{{name: inner}}]\n=== inflated/charts/inner/Chart.yaml\n{}\
         === remote/kustomization.yaml\nresources: ['https://git.invalid/x//y?ref=v1']\n\
         === charts/db/Chart.yaml\n{}=== charts/db/charts/sub/Chart.yaml\n{}=== charts/common/Chart.yaml\n{}\
         === charts/helpers/Chart.yaml\n{}\
         === jobs/c.yaml\n{c}=== jobs/more/a.yaml\n{a}=== jobs/.hidden/b.yaml\n{b}\
         === wrong/kustomization.yaml\nresources: [missing.yaml]\n",
        chart("inner", ""),
        chart("database", "dependencies: [{name: common, repository: 'file://../common'}]"),
        chart("sub", ""),
        chart("common", ""),
        chart("helpers", "type: library"),
    ));
    let draft = drafted(&app, "");
    assert_eq!(draft.names(), "database inflated jobs remote site");
    assert_eq!(draft.app("inflated"), json!({"source": {"path": "inflated", "enableHelm": true}}));
    assert_eq!(draft.app("jobs"), json!({"source": "jobs"}));
    let source = json!({"path": "shop/site", "loadRestrictor": "LoadRestrictionsNone"});
    assert_eq!(draft.app("site"), json!({"namespace": "shop", "source": source}));
    draft.lists(&[
        "wrong/kustomization.yaml:1: wrong: commented out, since it does not build: cannot read wrong/missing",
    ]);
}

#[test]
fn environments_go_to_their_own_contexts() {
    let a = config_map("a");
    let app = repository(&format!(
        "=== shop/base/kustomization.yaml\nresources: [a.yaml]\n=== shop/base/a.yaml\n{a}\
         === shop/overlays/dev/kustomization.yaml\nresources: [../../base]\n\
         === shop/overlays/prod/kustomization.yaml\nresources: [../../base]\n\
         === web/Chart.yaml\n{}=== web/values-prod.yaml\n{{}}\n=== web/values.dev.yaml\n{{}}\n\
         === cron-prod/b.yaml\n{}=== local-path/c.yaml\n{}",
        chart("web", ""),
        config_map("b"),
        config_map("c"),
    ));
    let draft = drafted(&app, "");
    let overlay = |name: &str| json!({"name": name, "context": name, "source": format!("shop/overlays/{name}")});
    assert_eq!(draft.app("shop"), json!({"targets": [overlay("dev"), overlay("prod")]}));
    let values = |name: &str, file: &str| json!({"name": name, "context": name, "valuesFiles": [file]});
    let targets = [values("dev", "web/values.dev.yaml"), values("prod", "web/values-prod.yaml")];
    assert_eq!(draft.app("web"), json!({"source": "web", "targets": targets}));
    assert_eq!(draft.app("cron"), json!({"source": "cron-prod", "targets": [{"name": "prod", "context": "prod"}]}));
    assert_eq!(draft.app("local-path"), json!({"source": "local-path"}));

    let chosen = drafted(&app, " --cluster dev");
    assert_eq!(chosen.names(), "local-path shop web");
    assert_eq!(chosen.app("shop"), json!({"source": "shop/overlays/dev"}));
    app.windlass("init repo --cluster qa").fails().stderr_has("choose `dev` or `prod`");
}

#[test]
fn of_two_that_would_overwrite_each_other_one_is_commented_out() {
    let (a, b) = (config_map("a"), config_map("b"));
    let app = repository(&format!("=== big/a.yaml\n{a}---\n{b}=== all/a.yaml\n{a}=== top.yaml\n{}", config_map("c")));
    let draft = drafted(&app, "");
    assert_eq!(draft.names(), "repo big");
    assert_eq!(draft.app("repo"), json!({"source": "top.yaml"}));
    draft.lists(&["all: commented out, since big has ConfigMap/a too"]);
    assert!(draft.text().contains("# - name: all\n#   source: all\n"));
}

#[test]
fn tanka_environments_keep_their_namespaces_and_clusters() {
    let spec = |spec: &str| {
        format!("{{\"apiVersion\": \"tanka.dev/v1alpha1\", \"kind\": \"Environment\", \"spec\": {spec}}}\n")
    };
    let app = repository(&format!(
        "=== jsonnetfile.json\n{{}}\n=== vendor/x/main.jsonnet\n{{}}\n=== lib/y/main.jsonnet\n{{}}\n\
         === charts/z/Chart.yaml\n{}\
         === environments/grafana/patched/main.jsonnet\n{{}}\n=== environments/grafana/patched/spec.json\n{}\
         === environments/grafana/dev/main.jsonnet\n{{}}\n=== environments/grafana/dev/spec.json\n{}\
         === environments/loki/main.jsonnet\n\
         [{{apiVersion: 'tanka.dev/v1alpha1', kind: 'Environment', metadata: {{name: 'loki/' + it}}, \
           spec: {{namespace: 'logs'}}, data: {{apiVersion: 'v1', kind: 'ConfigMap', metadata: {{name: 'a'}}}}}} \
           for it in ['eu', 'us']]\n",
        chart("z", ""),
        spec(r#"{"namespace": "metrics", "contextNames": ["eu-1"]}"#),
        spec(r#"{"namespace": "metrics"}"#),
    ));
    let draft = drafted(&app, "");
    assert_eq!(draft.names(), "grafana loki");
    let target = |context: &str, source| json!({"name": context, "context": context, "source": source});
    let targets =
        [target("dev", json!("environments/grafana/dev")), target("eu-1", json!("environments/grafana/patched"))];
    assert_eq!(draft.app("grafana"), json!({"namespace": "metrics", "targets": targets}));
    let inline = |it: &str| target(it, json!({"path": "environments/loki", "tankaEnv": format!("loki/{it}")}));
    assert_eq!(draft.app("loki"), json!({"namespace": "logs", "targets": [inline("eu"), inline("us")]}));
}

#[test]
fn inline_environments_go_to_the_contexts_that_they_name() {
    let environment = |name: &str| {
        format!(
            "{{apiVersion: 'tanka.dev/v1alpha1', kind: 'Environment', metadata: {{name: '{name}'}}, \
             spec: {{namespace: 'logs', contextNames: ['gke-{name}']}}, \
             data: {{apiVersion: 'v1', kind: 'ConfigMap', metadata: {{name: 'a', namespace: 'far'}}}}}}"
        )
    };
    let app = repository(&format!(
        "=== jsonnetfile.json\n{{}}\n=== environments/one/main.jsonnet\n{}\n=== environments/two/main.jsonnet\n[{}, {}]\n\
         === environments/x/main.jsonnet\nimport 'k'\n=== environments/y/main.jsonnet\nimport 'k'\n",
        environment("eu"),
        environment("us"),
        environment("asia"),
    ));
    let draft = drafted(&app, "");
    let contexts: Vec<_> = draft.result["apps"].as_array().unwrap().iter().map(|it| it["contexts"].clone()).collect();
    assert_eq!(contexts, [json!(["gke-eu"]), json!(["gke-us", "gke-asia"]), json!([]), json!([])]);
    assert_eq!([&draft.app("one")["namespace"], &draft.app("two")["namespace"]], ["logs"; 2]);
    assert_eq!(draft.text().matches("run `init` again").count(), 2);
}

#[test]
fn what_says_how_to_deploy_a_chart_is_used_or_listed() {
    let app = repository(&format!(
        "=== speed-test/a.yaml\n{}\
         === api/Chart.yaml\n{}=== api/values.yaml\n{{}}\n=== api/environments/prod/values.yaml\n{{}}\n\
         === api/values-eu.yaml\n{{}}\n=== api/secrets-prod.yaml\n{{}}\n",
        config_map("a"),
        chart("api", ""),
    ));
    let draft = drafted(&app, "");
    assert_eq!(draft.app("speed-test"), json!({"source": "speed-test"}));
    assert_eq!(draft.app("api")["source"]["valuesFiles"], json!(["api/environments/prod/values.yaml"]));
    draft.lists(&[
        "api/secrets-prod.yaml: values that no app is given",
        "api/values-eu.yaml: values that no app is given",
    ]);
}
