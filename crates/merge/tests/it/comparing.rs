//! The diff, the declared view and conflicts.

use windlass_merge::{conflicts, declared_view, diff, three_way};

use crate::fixtures::{config, container, describe, pod, schema_of};

#[test]
fn a_diff_goes_by_field_key_and_index() {
    for (old, new, want) in [
        ("image: a, args: [a, b]", "image: b, args: [a, c]", "args=[a,c] image=b"),
        ("", "resources: {limits: {cpu: 1}}", "resources={limits:{cpu:1}}"),
        (
            "env: [{name: A}, {name: B}]",
            "env: [{name: C}, {name: B, value: x}]",
            "-env[A] env[C]={name:C} env[B].value=x",
        ),
        ("env: [{name: A}, {name: B}]", "env: [{name: B}, {name: A}]", "env=[B,A]"),
        ("ports: [{containerPort: 1}]", "ports: [{containerPort: 1, protocol: TCP}]", "ports[1/TCP].protocol=TCP"),
        ("env: [{name: A}, {name: A, value: x}]", "env: [{name: A, value: x}]", "-env[0]"),
        (
            "envFrom: [{prefix: a}, {prefix: c}]",
            "envFrom: [{prefix: a}, {prefix: b}, {prefix: c}]",
            "envFrom[1]={prefix:b}",
        ),
        ("envFrom: [{prefix: a}]", "envFrom: [{prefix: b}]", "envFrom[0].prefix=b"),
    ] {
        let changes = diff(&container(old), &container(new), &schema_of(&pod("")));
        let got = changes.iter().map(describe).collect::<Vec<_>>().join(" ");
        assert_eq!(got.replace("spec.template.spec.containers[c].", ""), want);
    }
}

#[test]
fn the_declared_view_sees_drift_and_not_additions() {
    let desired =
        pod("nodeSelector: {a: x}, containers: [{name: c, env: [{name: A, value: ''}, {name: B}], ports: []}]");
    let view = |selector: &str, fields: &str| {
        let live = pod(&format!("nodeSelector: {{{selector}}}, containers: [{{name: c, {fields}}}]"));
        declared_view(&desired, &live, &schema_of(&desired))
    };
    for (selector, fields, is_drift) in [
        ("a: x", "env: [{name: A}, {name: R}, {name: B, value: x}], tty: true", false),
        ("a: x", "env: [{name: A}, {name: B}], ports: [{containerPort: 1}]", false),
        ("a: x, r: x", "env: [{name: A}, {name: B}]", true),
        ("a: x", "env: [{name: B}, {name: A}]", true),
        ("a: x", "env: [{name: A}]", true),
        ("a: x", "env: [{name: A}, {name: B}, {name: B}]", true),
        ("a: x", "env: [{name: A, value: x}, {name: B}]", true),
        ("a: x", "env: [{name: A, valueFrom: {}}, {name: B}]", true),
    ] {
        assert_eq!(view(selector, fields) != view("a: x", "env: [{name: A}, {name: B}]"), is_drift, "{fields}");
    }
}

#[test]
fn a_conflict_takes_two_different_changes() {
    let recorded = config("data: {ours: a, agreed: a, both: a, dropped: a}");
    let desired = config("data: {ours: b, agreed: b, both: b, nulled: null}");
    let live = config("data: {ours: a, agreed: b, both: c, dropped: c, nulled: c, theirs: c}");
    let schema = schema_of(&live);
    assert_eq!(
        three_way(&recorded, &desired, &live, &schema),
        *config("data: {ours: b, agreed: b, both: b, theirs: c}")
    );
    let found: Vec<_> = conflicts(&recorded, &desired, &live, &schema).iter().map(describe).collect();
    assert_eq!(found, ["data.both=b", "-data.dropped", "-data.nulled"]);

    let defaulted = container("terminationMessagePolicy: File");
    assert_eq!(
        conflicts(&container(""), &container("terminationMessagePolicy: Log"), &defaulted, &schema_of(&defaulted)),
        []
    );
}
