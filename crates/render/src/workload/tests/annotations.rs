use windlass_manifest::Diagnostic;

use super::{assert_fields, document, find, names, parse, told, try_expand};
use crate::Rendered;
use crate::options::Options;

fn annotated(annotations: &str, spec: &str) -> Result<Rendered, Vec<Diagnostic>> {
    let metadata = format!("annotations: {{{}}}", annotations.replace('~', "windlass.dev/"));
    try_expand(document(&metadata, spec), &Options::default())
}

#[test]
fn only_the_eight_pass() {
    let eight = "~skip-initialization: 'false', ~update-strategy-on-delete: '', ~update-dns-policy: Default,
        ~disable-liveness-probe: 'false', ~data-center: a, ~grpc-public-host: h, ~node-host: '', ~node-domain: d";
    let others = "team: x, ~last-applied: x, ~Data-Center: b, argocd.argoproj.io/sync-wave: '1'";
    let rendered = annotated(&format!("{others}, {eight}"), "config: {files: {a: b}}").unwrap();
    let want = parse(&format!("{{{}}}", eight.replace('~', "windlass.dev/")));
    for object in &rendered.objects {
        assert_eq!(object.at(&["metadata", "annotations"]), Some(&want), "{}", object.id());
    }
    assert_eq!(rendered.warnings.len(), 3);
    assert!(
        told(&rendered.warnings)
            .contains("Data-Center has no effect on a Workload (did you mean `windlass.dev/data-center`?)")
    );
}

#[test]
fn switches() {
    let spec = "controller: statefulset; init: {}; probes: {liveness: {periodSeconds: 9}}";
    let with = |value: &str| {
        let keys = ["skip-initialization", "update-strategy-on-delete", "disable-liveness-probe"];
        annotated(&keys.map(|key| format!("~{key}: '{value}'")).join(", "), spec).unwrap().objects
    };
    let on = with("true");
    let off = with("false");
    assert!(!names(&on).contains("Job") && names(&off).contains("Job"));
    assert_fields(
        &on,
        &[
            ("StatefulSet spec updateStrategy", "{type: OnDelete}"),
            ("StatefulSet CONTAINER livenessProbe", "null"),
            ("StatefulSet CONTAINER startupProbe", "null"),
            ("StatefulSet CONTAINER readinessProbe tcpSocket port", "8080"),
            ("StatefulSet metadata annotations argocd.argoproj.io/sync-wave", "null"),
        ],
    );
    assert_fields(
        &off,
        &[
            ("StatefulSet spec updateStrategy", "{type: RollingUpdate}"),
            ("StatefulSet CONTAINER livenessProbe periodSeconds", "9"),
        ],
    );
}

#[test]
fn dns_policies_reach_the_pods_and_the_init_job() {
    for policy in ["", "ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"] {
        let spec = "init: {}; pod: {dnsConfig: {nameservers: [192.0.2.1]}}";
        let objects = annotated(&format!("~update-dns-policy: '{policy}'"), spec).unwrap().objects;
        let want = if policy.is_empty() { "ClusterFirst" } else { policy };
        assert_fields(&objects, &[("Deployment POD dnsPolicy", want), ("Job POD dnsPolicy", want)]);
    }
}

#[test]
fn variables_follow_those_that_they_refer_to() {
    for (annotations, spec, want) in [
        (
            "~data-center: a_1, ~node-host: h, ~node-domain: d",
            "env: {A: a}",
            "DATA_CENTER=a_1 NODE_DOMAIN=d NODE_HOST=h A=a",
        ),
        ("~grpc-public-host: db.example.com", "", "POD_NAME= GRPC_PUBLIC_HOST=$(POD_NAME).db.example.com"),
        ("~grpc-public-host: $(NODE_NAME).example.com", "", "NODE_NAME= GRPC_PUBLIC_HOST=$(NODE_NAME).example.com"),
        (
            "~grpc-public-host: $(POD_NAME)",
            "env: {A: a, POD_NAME: own}",
            "POD_NAME=own GRPC_PUBLIC_HOST=$(POD_NAME) A=a",
        ),
    ] {
        let env = find(&annotated(annotations, spec).unwrap().objects, "Deployment CONTAINER env");
        let pairs = (env.items_at(&[]).iter())
            .map(|it| format!("{}={}", it.str_at(&["name"]).unwrap(), it.str_at(&["value"]).unwrap_or_default()));
        assert_eq!(pairs.collect::<Vec<_>>().join(" "), want);
    }
}

#[test]
fn a_refusal_lists_the_accepted_values() {
    for (annotation, want) in [
        ("~skip-initialization: 'True'", "windlass.dev/skip-initialization must be `true` or `false`"),
        ("~skip-initialization: true", "must be a string, not a boolean (put the value in quotes)"),
        ("~update-dns-policy: clusterfirst", "must be `ClusterFirst`, `ClusterFirstWithHostNet`, `Default` or `None`"),
        ("~update-dns-policy: None", "the DNS policy `None` needs a name server"),
        ("~data-center: 1a", "starting with a letter"),
        ("~data-center: a-", "ending with a letter or digit"),
        ("~grpc-public-host: ''", "must be a host name"),
    ] {
        let found = told(&annotated(annotation, "init: {}").unwrap_err());
        assert!(found.starts_with("w.yaml:3: ") && found.contains(want) && !found.contains('\n'), "{found}");
    }
    let clash = annotated("~node-host: a", "env: {NODE_HOST: b}").unwrap_err();
    assert_eq!(told(&clash), "w.yaml:5: the variable `NODE_HOST` is used twice");
}
