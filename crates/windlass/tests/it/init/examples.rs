//! From `init` to a running cluster, with no file edited.

use std::path::Path;

use serde_json::json;

use super::add;
use crate::includes::{document, kustomization};
use crate::sources::chart_server::ChartServer;
use crate::support::{Cluster, Pool, TestApp};

fn example(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name)
}

pub fn copy(name: &str, app: TestApp) -> TestApp {
    app.program("cp").arg("-R").arg(example(name)).arg("repo").succeeds();
    app
}

/// `init` gets neither the cluster nor a key.
#[track_caller]
fn move_in(app: &TestApp) {
    app.windlass("init repo").without_env("KUBECONFIG").succeeds();
    let with_key = |line: &str| {
        app.windlass(line).args("--project repo/windlass.yaml").env("SOPS_AGE_KEY_FILE", app.dir().join("key"))
    };
    with_key("apply --yes").succeeds().never_says("sesame");
    with_key("plan --exit-code").succeeds();
}

#[test]
fn the_examples_become_healthy_without_their_controllers() {
    let cluster = Cluster::pooled(Pool::FixedNames);
    let flux = copy("flux", TestApp::without_namespace(cluster.clone()));
    move_in(&flux);
    let storefront = flux.wait_for("deployment/storefront -n store", "/status/readyReplicas", 2);
    let container = &storefront["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "registry.example.com/storefront:3.1.0");
    assert_eq!(
        container["env"],
        json!([{"name": "REGION", "value": "eu-west"}, {"name": "LOG_LEVEL", "value": "info"}])
    );
    assert_eq!(flux.get("pdb/storefront -n store")["metadata"]["labels"]["app.kubernetes.io/part-of"], "store");
    let catalog = &flux.get("deployment/catalog -n store")["spec"];
    assert_eq!(catalog["template"]["spec"]["containers"][0]["env"][0]["value"], "https://catalog.example.com");
    assert_eq!(catalog["revisionHistoryLimit"], 3);
    assert_eq!(flux.get("deployment/proxy -n edge")["status"]["readyReplicas"], 2);

    let argo = copy("argocd", TestApp::without_namespace(cluster));
    move_in(&argo);
    let queue = argo.get("statefulset/queue -n messaging");
    let container = &queue["spec"]["template"]["spec"]["containers"][0];
    assert_eq!((&queue["status"]["readyReplicas"], &container["args"]), (&json!(2), &json!(["--max-messages=50000"])));
    assert_eq!(container["image"], "registry.example.com/queue:4.10");
    let tickets = argo.get("deployment/tickets -n tickets");
    assert_eq!(tickets["spec"]["template"]["spec"]["containers"][0]["image"], "registry.example.com/tickets:2.0.1");
    assert_eq!(argo.get("job/migrate -n tickets")["status"]["succeeded"], 1);
}

#[test]
fn remote_charts_get_values_and_variables_from_encrypted_files() {
    let app = TestApp::without_namespace(Cluster::shared());
    let server = ChartServer::start(&app);
    server.publish(&app, example("flux/charts/service"), "service", "1.2.0");
    let from_repository =
        "chart: {spec: {chart: service, version: 1.x, sourceRef: {kind: HelmRepository, name: charts}}}";
    let releases = [
        document("HelmRepository", "$APP/charts", &format!("url: '{}'", server.url())),
        document("HelmRelease", "$APP/first", &format!("{from_repository}, values: {{env: {{A: '${{WORD}}'}}}}")),
        document(
            "OCIRepository",
            "$APP/service",
            &format!("url: 'oci://{}/charts/service', insecure: true, ref: {{tag: 1.2.0}}", server.host),
        ),
        document(
            "HelmRelease",
            "$APP/second",
            "chartRef: {kind: OCIRepository, name: service}, valuesFrom: [{kind: Secret, name: values}]",
        ),
    ];
    let parent = "wait: true, decryption: {provider: sops}, commonMetadata: {annotations: {team: shop}}, \
                  postBuild: {substituteFrom: [{kind: Secret, name: settings}]}";
    add(
        &app,
        &format!(
            "=== clusters/main/apps.yaml\n{}=== clusters/main/namespace.yaml\n\
             {{apiVersion: v1, kind: Namespace, metadata: {{name: $APP}}}}\n=== clusters/main/settings.yaml\n\
             {{apiVersion: v1, kind: Secret, metadata: {{name: settings, namespace: $APP}}, stringData: {{WORD: sesame-one}}}}\n\
             === apps/releases.yaml\n{}=== apps/values.yaml\nenv: {{A: sesame-two}}\n\
             === apps/kustomization.yaml\nnamespace: $APP\nresources: [releases.yaml]\nconfigurations: [names.yaml]\n\
             secretGenerator: [{{name: values, files: [values.yaml]}}]\n\
             === apps/names.yaml\nnameReference: [{{kind: Secret, fieldSpecs: [{{kind: HelmRelease, path: spec/valuesFrom/name}}]}}]\n",
            kustomization("$APP/apps", "apps", parent),
            releases.concat(),
        ),
    );
    app.program("age-keygen").args("-o key").succeeds();
    let recipient = app.program("age-keygen").args("-y key").succeeds().stdout;
    for file in ["--encrypted-regex ^stringData$ repo/clusters/main/settings.yaml", "repo/apps/values.yaml"] {
        app.program("sops").args(&format!("--encrypt --in-place --age {recipient} {file}")).succeeds();
    }

    move_in(&app);
    let project = std::fs::read_to_string(app.dir().join("repo/windlass.yaml")).unwrap();
    assert!(!project.contains("sesame") && !project.contains("ENC["), "{project}");
    for (release, word) in [("first", "sesame-one"), ("second", "sesame-two")] {
        let pod = &app.get(&format!("deployment/{release}"))["spec"]["template"]["spec"];
        assert_eq!(pod["containers"][0]["env"][0]["value"], word);
    }
    let secrets = app.get("secrets");
    let generated = secrets["items"].as_array().unwrap().iter().find(|it| it["data"]["values.yaml"].is_string());
    assert_eq!(generated.unwrap()["metadata"]["annotations"]["team"], "shop");
}
