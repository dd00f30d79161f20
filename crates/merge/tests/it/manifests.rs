//! Preparing and validating a manifest.

use windlass_manifest::{FieldPath, Object};
use windlass_merge::{Problem, fields_with_repeats, prepare, validate};

use crate::fixtures::{Wrap, config, container, deployment, object, pod, schema_of, secret, service, widget};
use crate::yaml;

fn short(path: &FieldPath) -> String {
    path.to_string().replace("spec.template.spec.containers[c].", "")
}

fn lines(problems: &[Problem]) -> String {
    let line = |problem: &Problem| {
        let hint = problem.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
        format!("{} {}{hint}", short(&problem.path), problem.message)
    };
    problems.iter().map(line).collect::<Vec<_>>().join("; ")
}

/// `notes` are the kinds of repair, then the nulls.
#[track_caller]
fn check(wrap: Wrap, written: &str, sent: &str, notes: &str) {
    let schema = schema_of(&wrap(written));
    let prepared = prepare(&wrap(written), &schema).unwrap();
    assert_eq!(prepared.object, wrap(sent));
    let repairs = prepared.repairs.iter().map(|repair| format!("{:?}", repair.kind));
    assert_eq!(repairs.chain(prepared.nulls.removals.iter().map(short)).collect::<Vec<_>>().join(" "), notes);
    assert_eq!(prepare(&prepared.object, &schema).unwrap().object, prepared.object);
}

fn refusal(manifest: &Object) -> String {
    lines(&prepare(manifest, &schema_of(manifest)).unwrap_err())
}

#[test]
fn string_data_is_folded_into_data() {
    check(
        secret,
        "stringData: {a: x, z: null}, data: {a: eQ==, b: eQ==}",
        "data: {a: eA==, b: eQ==, z: ''}",
        "StringData data.z",
    );
}

#[test]
fn a_folded_key_keeps_its_line() {
    let manifest = Object(yaml("apiVersion: v1\nkind: Secret\nstringData:\n  a: x\n  b: x\n"));
    let prepared = prepare(&manifest, &schema_of(&manifest)).unwrap();
    assert_eq!(prepared.object.at(&["data", "b"]).unwrap().position.unwrap().line, 5);
    assert_eq!(
        refusal(&secret("stringData: {pin: 1234}")),
        "stringData.pin must be a string, not a number (put the value in quotes)"
    );
}

#[test]
fn what_the_cluster_sets_is_not_sent() {
    let exported = "status: {a: 1}, metadata: {uid: u, creationTimestamp: null, annotations: \
        {a: x, deployment.kubernetes.io/revision: '2', kubectl.kubernetes.io/last-applied-configuration: x}}";
    check(config, exported, "metadata: {annotations: {a: x}}", "");
    check(
        service,
        "clusterIP: '', ports: [{port: 1, nodePort: null, protocol: ''}]",
        "ports: [{port: 1}]",
        "ServerFilled",
    );
    check(service, "clusterIP: None", "clusterIP: None", "");

    let role: Wrap = |fields| object("rbac.authorization.k8s.io/v1", "ClusterRole", fields);
    check(role, "aggregationRule: {}, rules: []", "aggregationRule: {}", "ServerFilled");
    check(role, "rules: []", "rules: []", "");

    let api: Wrap = |fields| object("apiregistration.k8s.io/v1", "APIService", fields);
    let injected = "metadata: {annotations: {cert-manager.io/inject-ca-from: a/b}}";
    check(api, "spec: {caBundle: Cg==}", "spec: {}", "ServerFilled");
    check(api, "spec: {caBundle: cGVt}", "spec: {caBundle: cGVt}", "");
    check(api, &format!("{injected}, spec: {{caBundle: cGVt}}"), &format!("{injected}, spec: {{}}"), "ServerFilled");

    let claim: Wrap = |fields| object("v1", "PersistentVolumeClaim", fields);
    check(claim, "spec: {volumeName: '', storageClassName: ''}", "spec: {storageClassName: ''}", "ServerFilled");
    check(claim, "spec: {storageClassName: null}", "spec: {}", "");
}

#[test]
fn nulls_are_taken_out_unless_they_are_values() {
    check(container, "args: null, envFrom: [{prefix: null}]", "envFrom: [{}]", "args");
    check(deployment, "template: {metadata: {annotations: null}}", "template: {metadata: {}}", "");
    check(
        widget,
        "size: null, maybe: null, values: {a: {b: null}}",
        "maybe: null, values: {a: {b: null}}",
        "spec.size",
    );
}

#[test]
fn a_null_in_a_map_of_strings_is_the_empty_string() {
    check(
        config,
        "data: {a: null}, binaryData: {b: null}",
        "data: {a: ''}, binaryData: {b: ''}",
        "binaryData.b data.a",
    );
    check(config, "metadata: {labels: {a: null}}", "metadata: {labels: {a: ''}}", "metadata.labels.a");
    check(container, "resources: {limits: {cpu: null}}", "resources: {limits: {}}", "resources.limits.cpu");
    check(
        widget,
        "options: {a: null}, amounts: {b: null}",
        "options: {a: ''}, amounts: {}",
        "spec.amounts.b spec.options.a",
    );
}

#[test]
fn repeats_stay_unless_the_server_rejects_them() {
    let twice = "env: [{name: A, value: a}, {name: B}, {name: A, value: $(A)}], ports: [{containerPort: 1}]";
    check(container, twice, twice, "");
    let unapplied = fields_with_repeats(&container(twice), &schema_of(&pod("")));
    assert_eq!(unapplied.iter().map(short).collect::<Vec<_>>(), ["env"]);

    assert_eq!(
        refusal(&service("ports: [{port: 53}, {port: 53, protocol: UDP}, {port: 53, protocol: TCP}]")),
        "spec.ports[2] has the same port and protocol as ports[0] (remove one of them, or merge the two)"
    );
}

#[test]
fn validation_names_the_field_and_never_its_value() {
    for (manifest, want) in [
        (deployment("replica: 2"), "spec.replica unknown field (did you mean `replicas`?)"),
        (container("limits: {}"), "limits unknown field (did you mean to put it under `resources`?)"),
        (config("metadata: {lables: {}}"), "metadata.lables unknown field (did you mean `labels`?)"),
        (deployment("replicas: '2'"), "spec.replicas must be a whole number, not a string (write it without quotes)"),
        (deployment("replicas: two"), "spec.replicas must be a whole number, not a string"),
        (deployment("replicas: '1.5'"), "spec.replicas must be a whole number, not a string"),
        (deployment("paused: '1'"), "spec.paused must be true or false, not a string"),
        (deployment("paused: 'no'"), "spec.paused must be true or false, not a string (write it without quotes)"),
        (deployment("replicas: 1.5"), "spec.replicas must be a whole number"),
        (container("env: [{name: A, value: 1}]"), "env[A].value must be a string, not a number (put it in quotes)"),
        (container("env: {name: A}"), "env must be a list, not a map (start each item with `- `)"),
        (
            container("resources: {limits: {memory: 1GB}}"),
            "resources.limits.memory is not a quantity (write it like 500m, 2 or 128Mi)",
        ),
        (secret("data: {a: hunter2}"), "data.a is not valid base64"),
        (widget("port: true"), "spec.port must be a whole number or a string, not a boolean"),
        (widget("template: {spec: {zzz: x}}"), "spec.template.spec.zzz unknown field"),
    ] {
        assert_eq!(lines(&validate(&manifest, &schema_of(&manifest))), want);
    }
}

#[test]
fn validation_passes_what_the_server_accepts() {
    for manifest in [
        container("resources: {limits: {a: 0.5, b: 1e3, c: '1E-3', d: 1Ei, e: +.5m}}, args: null"),
        service("ports: [{port: 80.0, targetPort: web}, {port: 81, targetPort: 1}]"),
        secret("data: {a: \"eA\\n==\", b: eB==, c: ''}"),
        widget("port: web, values: {a: [1, {b: 2}]}, bare: {a: 1}, template: {kind: A, metadata: {name: a}}"),
        object("apps/v1", "ControllerRevision", "data: {any: thing}"),
        object("example.com/v1", "Unknown", "anything: 1"),
    ] {
        assert_eq!(lines(&validate(&manifest, &schema_of(&manifest))), "", "{manifest:?}");
    }
}
