use serde_json::json;
use windlass_manifest::{Node, Object};
use windlass_rollout::{Track, argo};

use crate::{APP, ROUTED, objects, read};

fn of_kind(kind: &str) -> Object {
    objects(APP).into_iter().find(|object| object.kind() == kind).unwrap()
}

#[test]
fn a_routes_other_backends_keep_their_share() {
    let canary = read(ROUTED, "").unwrap();
    let mut route = of_kind("HTTPRoute");
    let rules = json!([
        {"backendRefs": [{"name": "web", "port": 80}]},
        {"backendRefs": [{"name": "web", "port": 81, "weight": 3}, {"name": "legacy"}]},
        {"backendRefs": [{"name": "web", "namespace": "elsewhere"}]},
    ]);
    route.set_at(&["spec", "rules"], rules);
    let weighted = canary.weighted(&route, 20).unwrap();
    let want = json!([
        {"backendRefs": [{"name": "web", "port": 80, "weight": 80}, {"name": "web-canary", "port": 80, "weight": 20}]},
        {"backendRefs": [{"name": "web", "port": 81, "weight": 240}, {"name": "web-canary", "port": 81, "weight": 60},
                         {"name": "legacy", "weight": 100}]},
        {"backendRefs": [{"name": "web", "namespace": "elsewhere"}]},
    ]);
    assert_eq!(weighted.at(&["spec", "rules"]), Some(&want.into()));
    assert_eq!((canary.weight_in(&weighted), canary.weight_in(&route)), (Some(20), Some(0)));
}

#[test]
fn an_alb_gets_argos_action() {
    let alb = "alb: {ingress: web, servicePort: 80, stickinessConfig: {enabled: true, durationSeconds: 60}}";
    let canary = read(&format!("service: web, trafficRouting: {{{alb}}}"), "").unwrap();
    let ingress = canary.weighted(&of_kind("Ingress"), 10).unwrap();
    assert_eq!(
        ingress.annotation("alb.ingress.kubernetes.io/actions.web").unwrap(),
        r#"{"Type":"forward","ForwardConfig":{"TargetGroups":[{"ServiceName":"web-canary","ServicePort":"80","Weight":10},{"ServiceName":"web","ServicePort":"80","Weight":90}],"TargetGroupStickinessConfig":{"Enabled":true,"DurationSeconds":60}}}"#
    );
    let paths = ingress.items_at(&["spec", "rules"])[0].items_at(&["http", "paths"]);
    let ports: Vec<_> = paths.iter().map(|path| path.at(&["backend", "service", "port"]).unwrap().to_json()).collect();
    assert_eq!(ports, [r#"{"name":"use-annotation"}"#, r#"{"number":80}"#]);
    assert_eq!(canary.weight_in(&ingress), Some(10));
}

#[test]
fn nginx_gets_a_second_ingress_with_the_services_paths() {
    let nginx = "nginx: {stableIngress: web, additionalIngressAnnotations: {canary-by-header: X-Canary}}";
    let canary = read(&format!("service: web, trafficRouting: {{{nginx}}}"), "").unwrap();
    let ingress = canary.weighted(&of_kind("Ingress"), 30).unwrap();
    let path = json!({"path": "/", "backend": {"service": {"name": "web-canary", "port": {"number": 80}}}});
    let spec = json!({"ingressClassName": "edge", "rules": [{"host": "a", "http": {"paths": [path]}}]});
    assert_eq!((ingress.name(), ingress.get("spec")), ("web-web-canary", Some(&spec.into())));
    for (key, want) in [("canary", "true"), ("canary-weight", "30"), ("canary-by-header", "X-Canary")] {
        assert_eq!(ingress.annotation(&format!("nginx.ingress.kubernetes.io/{key}")), Some(want));
    }
}

#[test]
fn the_canary_reads_copies_of_what_has_changed() {
    let mut canary = read(ROUTED, "").unwrap();
    let pod = |name: &str| -> Node {
        json!({"containers": [{"envFrom": [{"secretRef": {"name": name}}, {"configMapRef": {"name": "a"}}]}],
               "volumes": [{"secret": {"secretName": name}}, {"projected": {"sources": [{"secret": {"name": name}}]}}]})
        .into()
    };
    canary.deployment.set_at(&["spec", "template", "spec"], pod("a"));
    let secret = objects("{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {k: v}}");
    let made = canary.workload(&Track::new(&canary, 4, false, vec![secret[0].id()], "1f"), &secret);
    assert_eq!((made[0].name(), made[0].get("stringData")), ("a-canary-1f", secret[0].get("stringData")));
    assert_eq!(made[1].at(&["spec", "template", "spec"]), Some(&pod("a-canary-1f")));
    let labels = json!({"app": "web-canary", "windlass.dev/canary": "web"});
    assert_eq!(made[1].at(&["spec", "template", "metadata", "labels"]), Some(&labels.into()));
}

#[test]
fn the_canarys_service_answers_on_the_port_that_the_stable_route_names() {
    let mut stable = of_kind("Service");
    stable.set_at(&["spec", "ports"], json!([{"port": 8080}]));
    let service = read(ROUTED, "").unwrap().service(Some(&stable)).unwrap();
    let ports = json!([{"name": "port-80", "port": 80}, {"name": "port-8080", "port": 8080, "targetPort": 80}]);
    assert_eq!(service.at(&["spec", "ports"]), Some(&ports.into()));
}

#[test]
fn a_canary_that_cannot_work_is_refused() {
    let other = "{apiVersion: v1, kind: Service, metadata: {name: other}, spec: {selector: {app: other}}}";
    let second = "{apiVersion: v1, kind: Service, metadata: {name: second}, spec: {selector: {app: web}}}";
    for (spec, others, want) in [
        ("service: wbe", "", "the sources have no Service/wbe"),
        ("service: other", other, "its Service does not select the pods of Deployment/web"),
        ("service: web, trafficRouting: {gateway: {httpRoute: x}}", "", "the sources have no HTTPRoute/x"),
        ("service: second, trafficRouting: {gateway: {httpRoute: web}}", second, "sends nothing to Service/second"),
        ("service: web, trafficRouting: {alb: {ingress: web, servicePort: 81}}", "", "sends nothing to Service/web"),
        (ROUTED, "{apiVersion: v1, kind: Service, metadata: {name: web-canary}}", "needs the name Service/web-canary"),
        (&format!("{ROUTED}, steps: [{{setCanaryScale: {{replicas: 0}}}}, {{setWeight: 5}}]"), "", "without pods"),
    ] {
        let found = read(spec, others).err().unwrap_or_default();
        assert!(found.starts_with("app.yaml:") && found.contains(want), "{spec}: {found}");
    }
}

#[test]
fn a_network_policy_that_would_miss_the_canary_is_pointed_out() {
    let policy = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: db},
                   spec: {podSelector: {}, ingress: [{from: [{podSelector: {matchLabels: {app: web}}}]}]}}";
    assert!(read(ROUTED, policy).unwrap().warnings[0].message.starts_with("NetworkPolicy/db selects the pods"));
    assert_eq!(read("service: web", policy).unwrap().warnings, []);
}

#[test]
fn a_rollout_is_promoted_as_by_argos_plugin() {
    let paused = json!([{"reason": "CanaryPauseStep"}]);
    let inconclusive = json!({"currentStepAnalysisRunStatus": {"status": "Inconclusive"}});
    for (status, is_full, want) in [
        (json!({"pauseConditions": paused}), false, json!({"pauseConditions": null})),
        (json!({}), false, json!({"pauseConditions": null, "currentStepIndex": 1})),
        (json!({"currentStepIndex": 2}), false, json!({"pauseConditions": null, "currentStepIndex": 2})),
        (
            json!({"pauseConditions": paused, "controllerPause": true, "canary": inconclusive}),
            false,
            json!({"pauseConditions": null, "controllerPause": false, "currentStepIndex": 1}),
        ),
        (json!({"currentPodHash": "b", "stableRS": "a"}), true, json!({"promoteFull": true})),
    ] {
        let spec = json!({"strategy": {"canary": {"steps": [{"setWeight": 20}, {"pause": {}}]}}});
        let patches = argo::promote(&json!({"spec": spec, "status": status}).into(), is_full);
        assert_eq!(patches, argo::Patches { status: Some(json!({"status": want}).into()), spec: None });
    }
}
