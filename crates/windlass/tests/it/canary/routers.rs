use serde_json::{Value, json};

use super::{apply_until, by_alb, deployed, deployments, half_then_pause, shop, web};
use crate::fixtures::{Edit, documents};
use crate::support::{Cluster, Outcome, Pool, TestApp};

#[test]
fn nginx_gets_a_second_ingress() {
    let canary = [by_alb(half_then_pause()).with("/spec/trafficRouting", json!({"nginx": {"stableIngress": "web"}}))];
    let app = deployed(&canary);
    let weight = || {
        app.get("ingress/web-web-canary")["metadata"]["annotations"]["nginx.ingress.kubernetes.io/canary-weight"].take()
    };
    let stable = app.get("ingress/web");
    app.objects(&shop(web("web:2"), "old", &canary)).apply().run().exits(3);
    assert_eq!(weight(), "50");
    app.windlass("promote $APP -n $APP").succeeds();
    assert_eq!((weight(), app.get("ingress/web")), (json!("0"), stable));
    app.deploy(&shop(web("web:2"), "old", &[]), "");
    assert_eq!(app.names_of("ingresses,services"), ["ingress.networking.k8s.io/web", "service/web"]);
}

fn crd(group: &str, version: &str, kind: &str) -> Value {
    let plural = kind.to_lowercase() + "s";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")},
           "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]}})
    .annotated("api-approved.kubernetes.io", "unapproved, for a test")
}

fn set_status(app: &TestApp, object: &str, status: Value) {
    app.patch(&format!("{object} --subresource status --type merge"), json!({"status": status}));
}

/// Covers the Gateway API and Argo Rollouts in one test, which installs the CRDs of both.
#[test]
fn other_controllers_kinds() {
    let app = TestApp::on(Cluster::pooled(Pool::StandInCrds));
    app.kubectl_apply(&documents(&[
        crd("gateway.networking.k8s.io", "v1", "HTTPRoute"),
        crd("argoproj.io", "v1alpha1", "Rollout"),
    ]));
    app.kubectl("wait --for condition=Established --all crd").succeeds();
    a_step_ends_once_the_gateway_has_its_weight(&app);
    rollouts_are_read_and_steered(&TestApp::on(app.cluster().clone()));
}

fn a_step_ends_once_the_gateway_has_its_weight(app: &TestApp) {
    let spec = json!({"parentRefs": [{"name": "edge"}], "rules": [{"backendRefs": [{"name": "web", "port": 80}]}]});
    let route = json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": {"name": "web"}, "spec": spec});
    let others =
        [by_alb(half_then_pause()).with("/spec/trafficRouting", json!({"gateway": {"httpRoute": "web"}})), route];
    let accept = |generation: i64| {
        let conditions = json!([{"type": "Accepted", "status": "True", "observedGeneration": generation}]);
        set_status(app, "httproute/web", json!({"parents": [{"conditions": conditions}]}));
    };
    app.objects(&shop(web("web:1"), "old", &others)).apply().args("--no-wait").succeeds();
    accept(1);
    let run = apply_until(app.objects(&shop(web("web:2"), "old", &others)), "waiting for the router to take up 50%");
    let backends = json!([{"name": "web", "port": 80, "weight": 50}, {"name": "web-canary", "port": 80, "weight": 50}]);
    assert_eq!(app.get("httproute/web")["spec"]["rules"][0]["backendRefs"], backends);
    accept(2);
    Outcome::of(run).exits(3);

    app.windlass("abort $APP -n $APP --timeout 1s").fails().stderr_has("waiting for the router to take up 0%");
    assert_eq!(deployments(app), ["web web:1 x2", "web-canary web:2 x1"]);
    accept(3);
    app.windlass("abort $APP -n $APP").succeeds();
    assert_eq!(deployments(app), ["web web:1 x2"]);
}

fn rollouts_are_read_and_steered(app: &TestApp) {
    let spec = json!({"image": "web:1", "ports": [{"name": "http", "port": 80}], "controller": "argo", "strategy": "canary",
                      "loadBalancers": [{"type": "nginx", "host": "web.example.com"}]});
    let workload =
        json!({"apiVersion": "windlass.dev/v1", "kind": "Workload", "metadata": {"name": "web"}, "spec": spec});
    app.objects(&[workload]).apply().args("--no-wait").succeeds();
    app.windlass("promote $APP -n $APP").fails().stderr_has("no canary under way");
    let paused = json!({"currentPodHash": "b", "stableRS": "a", "currentStepIndex": 1, "pauseConditions": [{"reason": "CanaryPauseStep"}]});
    set_status(app, "rollout/web", paused);
    app.windlass("status $APP -n $APP").succeeds().stdout_has("Rollout/web: step 2/2, paused").stdout_has("Weight 20%");
    for command in ["promote", "promote --full", "abort"] {
        app.windlass(&format!("{command} $APP -n $APP")).succeeds().stderr_has("Rollout/web");
    }
    let want =
        json!({"currentPodHash": "b", "stableRS": "a", "currentStepIndex": 1, "promoteFull": true, "abort": true});
    assert_eq!(app.get("rollout/web")["status"], want);
}
