//! Real projects, real CRDs, and the scenarios that users of other tools have reported.
//!
//! Tests start in the order of their names, so the name of this module also puts these long ones early.

use std::path::PathBuf;

use crate::support::{Cluster, Pool, TestApp, WINDLASS};
use crate::workload::{BALANCERS, combinations, dry_run_strictly};

fn corpus() -> PathBuf {
    std::env::var_os("WINDLASS_CORPUS").expect("WINDLASS_CORPUS is not set").into()
}

#[test]
#[ignore = "needs WINDLASS_CORPUS"]
fn real_projects_go_on_in_one_apply_and_come_off_again() {
    let app = TestApp::without_namespace(Cluster::private());
    for (project, flags) in [
        ("microservices-demo/kustomize", "-n shop"),
        ("argo-cd/manifests/cluster-install", "-n argocd"),
        // Its aggregated API has nothing behind it on a simulated node.
        ("kube-prometheus", "-n monitoring --no-wait"),
    ] {
        let built = app.program("kustomize").arg("build").arg(corpus().join("apps").join(project)).succeeds();
        app.manifests(&built.stdout);
        app.windlass("apply manifests --app $APP --yes").args(flags).succeeds();
        app.windlass("plan manifests --app $APP --exit-code").args(flags).succeeds();
        app.windlass("delete $APP --yes").args(flags).succeeds();
        let kinds = "deployments,statefulsets,daemonsets,services,configmaps,secrets,clusterroles,rolebindings,crds,apiservices";
        assert_eq!(app.names_of(&format!("{kinds} -A -l windlass.dev/app")), [""; 0], "{project}");
        assert_eq!(app.names_of("configmaps,secrets,leases -A -l windlass.dev/record"), [""; 0], "{project}");
    }
}

#[test]
#[ignore = "needs WINDLASS_CORPUS"]
fn the_scenarios_pass() {
    // One scenario breaks discovery for the whole cluster.
    let app = TestApp::without_namespace(Cluster::private());
    let mut check = app.program(corpus().join("../tools/check-scenarios").to_str().unwrap()).arg(WINDLASS);
    for scenario in std::fs::read_dir(corpus().join("scenarios")).unwrap() {
        check = check.arg(scenario.unwrap().path());
    }
    check.succeeds().stdout_has(" 0 failed");
}

#[test]
#[ignore = "needs WINDLASS_CORPUS"]
fn the_server_accepts_a_workload_with_every_controller_and_load_balancer() {
    let app = TestApp::on(Cluster::pooled(Pool::FixedNames));
    for file in
        ["argo-rollouts/rollout-crd.yaml", "argo-rollouts/analysis-template-crd.yaml", "gateway-api/httproutes.yaml"]
    {
        app.kubectl("create -f").arg(corpus().join("crds").join(file)).succeeds();
    }
    app.kubectl("wait --for condition=Established crd --all --timeout 90s").succeeds();
    let template = "analysisTemplate: {args: [{name: service}], metrics: [{name: ok, interval: 30s, failureLimit: 1,
        successCondition: 'result[0] > 0.99', provider: {prometheus: {address: 'http://metrics', query: up}}}]}";
    let documents = combinations(&["windlass", "deployment", "argo", "statefulset"], &BALANCERS, template);
    assert_eq!(
        dry_run_strictly(&app, &documents),
        "AnalysisTemplate ConfigMap Deployment HTTPRoute HorizontalPodAutoscaler Ingress Job PersistentVolumeClaim \
         PodDisruptionBudget Rollout Service ServiceAccount StatefulSet"
    );
}
