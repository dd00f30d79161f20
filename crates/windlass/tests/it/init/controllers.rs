//! Repositories with the documents of Flux, Argo CD or helmfile, which `init` includes.

use serde_json::{Value, json};

use super::{config_map, drafted, repository};
use crate::includes::{CHART, URL, application, application_spec, document, kustomization, release, set};

fn says(notes: &Value, words: &str) -> bool {
    notes.as_array().unwrap().iter().any(|note| note["message"].as_str().unwrap().contains(words))
}

#[test]
fn each_of_fluxs_clusters_is_one_include_and_one_can_be_chosen() {
    let shared = [
        kustomization("apps", "./apps", ""),
        document("ImagePolicy", "a", ""),
        kustomization("far", "apps", "kubeConfig: {a: b}"),
    ];
    let cluster = |name: &str| format!("=== clusters/{name}/kustomization.yaml\nresources: [../../../base]\n");
    let app = repository(&format!(
        "{CHART}{}{}=== base/kustomization.yaml\nresources: [a.yaml]\n=== base/a.yaml\n{}=== apps/a.yaml\n{}=== old/a.yaml\n{}",
        cluster("prod/eu"),
        cluster("prod/us"),
        shared.concat(),
        release("shop", ""),
        release("forgotten", ""),
    ));
    let draft = drafted(&app, "");
    assert_eq!(draft.project["clusters"], json!([{"name": "prod-eu"}, {"name": "prod-us"}]));
    let include = |name: &str| json!({"flux": format!("clusters/prod/{name}"), "cluster": format!("prod-{name}")});
    assert_eq!(draft.project["include"], json!([include("eu"), include("us")]));
    for words in ["old: it has documents of Flux", "does not update images", "`kubeConfig` is not supported"] {
        assert!(says(&draft.result["notCarriedOver"], words), "{words}: {:#}", draft.result);
    }
    assert_eq!(drafted(&app, " --cluster prod-us").project["include"], json!([{"flux": "clusters/prod/us"}]));
    app.windlass("init repo --cluster qa").fails().stderr_has("choose `prod-eu` or `prod-us`");
}

#[test]
fn a_cluster_is_one_include_however_its_documents_are_spread() {
    let app = repository(&format!(
        "=== clusters/prod/apps/a.yaml\n{}=== clusters/prod/base/a.yaml\n{}=== web/a.yaml\n{}",
        kustomization("apps", "web", "dependsOn: [{name: base}]"),
        kustomization("base", "web", ""),
        config_map("a"),
    ));
    assert_eq!(drafted(&app, "").project["include"], json!([{"flux": "clusters/prod"}]));
}

#[test]
fn argo_cd_starts_at_what_nothing_leads_to_and_its_destinations_are_clusters() {
    let far = application("far", "path: web", "destination: {server: 'https://eu.example.com:443', namespace: a}");
    let named = application("named", "path: web", "destination: {name: us, namespace: a}");
    let app = repository(&format!(
        "=== bootstrap/root.yaml\n{}=== bootstrap/by-hand.yaml\n{}=== apps/a.yaml\n{far}{named}=== web/a.yaml\n{}",
        application("root", "path: apps", ""),
        config_map("b"),
        config_map("a"),
    ));
    let draft = drafted(&app, "");
    assert_eq!(draft.project["workingTree"], json!([{"url": URL}]));
    assert_eq!(
        draft.project["include"],
        json!([{"argocd": {"path": "bootstrap", "directory": {"recurse": false, "exclude": "{by-hand.yaml}"}}}])
    );
    assert_eq!(
        draft.project["clusters"],
        json!([{"name": "eu.example.com", "server": "https://eu.example.com:443"}, {"name": "us"}])
    );
    app.windlass("init repo").succeeds();
    app.windlass("apps --project repo").succeeds().stdout_has("repo/apps/a.yaml:4");
}

#[test]
fn documents_of_one_name_are_for_different_installations() {
    let everywhere = set("{clusters: {}}", "{name: 'a-{{name}}'}", &application_spec("path: web", ""), "");
    let app = repository(&format!(
        "=== argo/dev/a.yaml\n{everywhere}=== argo/prod/a.yaml\n{everywhere}=== web/a.yaml\n{}",
        config_map("a")
    ));
    let draft = drafted(&app, "");
    assert_eq!(
        draft.project["clusters"],
        json!([{"name": "dev", "registered": false}, {"name": "prod", "registered": false}])
    );
    assert_eq!(
        draft.result["apps"],
        json!([{"name": "a-in-cluster", "from": "Application argocd/a-in-cluster", "contexts": ["dev", "prod"]}])
    );
}

#[test]
fn applications_beside_their_manifests_are_one_include_that_finds_later_ones() {
    let service = |name: &str| {
        format!(
            "=== apps/{name}/app.yaml\n{}=== apps/{name}/k8s/a.yaml\n{}",
            application(name, &format!("path: apps/{name}/k8s"), ""),
            config_map(name)
        )
    };
    let app = repository(&["a", "b", "c", "d"].map(service).concat());
    assert_eq!(
        drafted(&app, "").project["include"],
        json!([{"argocd": {"path": "apps", "directory": {"include": "*app.yaml"}}}])
    );
    app.windlass("init repo").succeeds();
    super::add(&app, &service("later"));
    app.windlass("apps --project repo").succeeds().stdout_has("later");
}

#[test]
fn a_helmfile_is_included_for_each_environment_and_is_not_run() {
    let text = "environments:\n  dev: {}\n  prod: {}\n---\n{{ exec \"touch\" (list \"ran\") }}\nreleases: []\n";
    let app = repository(&format!("=== helmfile.yaml.gotmpl\n{text}{CHART}"));
    let include = |name: &str| json!({"helmfile": "helmfile.yaml.gotmpl", "environment": name, "cluster": name});
    assert_eq!(drafted(&app, "").project["include"], json!([include("dev"), include("prod")]));
    let chosen = json!([{"helmfile": "helmfile.yaml.gotmpl", "environment": "dev"}]);
    assert_eq!(drafted(&app, " --cluster dev").project["include"], chosen);
    assert!(!app.dir().join("repo/ran").exists());
}
