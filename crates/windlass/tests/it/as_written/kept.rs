//! Changes that the server would accept and then not make.

use serde_json::json;

use crate::fixtures::{Edit, service};
use crate::support::TestApp;

#[test]
fn a_service_stops_being_headless_only_by_replacement() {
    let app = TestApp::shared();
    let headless = service("db").with("/spec/clusterIP", "None");
    app.kubectl_apply(&headless.to_string());
    app.objects(&[service("db")]).plan().fails().stderr_has("spec.clusterIP: is immutable");
    app.deploy(&[headless], "");
    for (manifest, flags) in [
        (service("db"), ""),
        (service("db").with("/spec/clusterIP", ""), "--client-side"),
        (service("db").with("/spec/type", "NodePort"), ""),
    ] {
        app.objects(&[manifest]).apply().args(flags).fails().stderr_has("app.yaml:1").stderr_has("--replace-immutable");
    }
    app.deploy(&[service("db")], "--replace-immutable");
    let address = app.get("service/db")["spec"]["clusterIP"].take();
    assert_ne!(address, "None");

    app.deploy(&[service("db").with("/spec/clusterIP", address.clone())], "");
    app.deploy(&[service("db")], "");
    assert_eq!(app.get("service/db")["spec"]["clusterIP"], address);
}

#[test]
fn what_the_server_derives_follows_the_manifest() {
    let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "web"},
        "spec": {"podSelector": {}}});
    let balancer = service("outer").with("/spec/type", "LoadBalancer");
    let before = [policy.clone(), service("web").with("/spec/ipFamilyPolicy", "PreferDualStack"), balancer.clone()];
    let after = [
        policy.with("/spec/egress", json!([{}])),
        service("web"),
        balancer.with("/spec/allocateLoadBalancerNodePorts", false),
    ];
    for flags in ["--no-wait", "--no-wait --client-side"] {
        let app = TestApp::shared();
        let types = || app.get("networkpolicy/web")["spec"]["policyTypes"].take();
        app.deploy(&before, flags);
        app.deploy(&after, flags);
        assert_eq!(types(), json!(["Ingress", "Egress"]));
        assert_eq!(app.get("service/web")["spec"]["ipFamilyPolicy"], "SingleStack");
        // The oldest server puts a node port back, however it is removed.
        let is_put_back = app.cluster().api().get("/version").unwrap()["minor"] == "29";
        assert_eq!(app.get("service/outer")["spec"]["ports"][0]["nodePort"].is_null(), !is_put_back);
        app.deploy(&before, flags);
        assert_eq!(types(), json!(["Ingress"]));
    }
}
