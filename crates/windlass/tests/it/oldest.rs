//! The oldest Kubernetes that the README names: the examples, and what depends on the version.

use serde_json::json;

use crate::support::{Cluster, TestApp};
use crate::workload::{BALANCERS, combinations};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

fn with_examples() -> TestApp {
    let app = TestApp::on(Cluster::oldest());
    app.program("cp").arg("-R").arg(EXAMPLES).arg("examples").succeeds();
    app
}

#[test]
fn the_readme_names_it() {
    let version = Cluster::oldest().api().get("/version").unwrap();
    let minor = version["gitVersion"].as_str().unwrap().split('.').nth(1).unwrap();
    assert!(include_str!("../../../../README.md").contains(&format!("needs Kubernetes 1.{minor} or newer")));
}

#[test]
fn the_examples_are_applied_and_then_unchanged() {
    for source in [
        "examples/plain --app $APP -n $APP",
        "examples/demo --app $APP -n $APP",
        "examples/workload --app $APP -n $APP",
        "examples/helm/guestbook --values examples/helm/production.yaml --app $APP -n $APP",
        "examples/kustomize/production --app $APP -n $APP",
        "examples/jsonnet/environments/staging --app $APP -n shop-staging --tla-str tag=1",
        "--project examples/pipeline/windlass.yaml",
    ] {
        let app = with_examples();
        app.windlass(&format!("apply {source} --yes")).succeeds();
        app.windlass(&format!("plan {source} --exit-code")).succeeds();
    }
}

#[test]
fn the_examples_of_other_controllers_move_in() {
    for name in ["flux", "argocd"] {
        let app = with_examples();
        app.windlass(&format!("init examples/{name}")).succeeds();
        app.windlass(&format!("apply --yes --project examples/{name}/windlass.yaml")).succeeds();
    }
}

#[test]
fn the_canary_of_the_example_is_promoted() {
    let app = with_examples();
    let apply = || app.windlass("apply examples/canary --app $APP -n $APP --yes");
    apply().succeeds();
    app.write(
        "examples/canary/web.yaml",
        &include_str!("../../../../examples/canary/web.yaml").replace("web:1.0", "web:1.1"),
    );
    apply().run().exits(3);
    app.windlass("promote $APP -n $APP").succeeds();
    assert_eq!(app.get("deployment/web")["spec"]["template"]["spec"]["containers"][0]["image"], "example.com/web:1.1");
    app.delete().succeeds();
}

#[test]
fn a_workload_drains_in_the_way_that_its_server_knows() {
    for cluster in [Cluster::oldest(), Cluster::shared()] {
        let is_old = cluster.api().get("/version").unwrap()["gitVersion"].as_str().unwrap().starts_with("v1.29.");
        let app = TestApp::on(cluster);
        app.manifests(
            "{apiVersion: windlass.dev/v1, kind: Workload, metadata: {name: web}, spec: {image: a, ports: [{port: 80}]}}",
        );
        app.apply().succeeds();
        let wanted =
            if is_old { json!({"exec": {"command": ["sleep", "5"]}}) } else { json!({"sleep": {"seconds": 5}}) };
        assert_eq!(
            app.get("deployment/web")["spec"]["template"]["spec"]["containers"][0]["lifecycle"]["preStop"],
            wanted
        );
    }
}

#[test]
fn every_field_of_a_workload_is_known_to_it() {
    let app = TestApp::on(Cluster::oldest());
    app.manifests(&combinations(&["deployment", "statefulset"], &BALANCERS[..4], "").concat());
    app.plan().args("--storage efs,fsx").succeeds().never_says("unverified");
}
