//! What must hold for any objects, on seeded random ones.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{RngSeed, TestRunner};
use windlass_manifest::{FieldPath, Map, Node, Object};
use windlass_merge::{
    Inputs, Schema, conflicts, declared_view, diff, json_patch, managers_of, prepare, reconcile, settle_ownership,
    three_way, validate,
};

use crate::fixtures::{Run, give, pod, schema_of, service};

fn for_any<S: Strategy>(cases: u32, inputs: S, check: impl Fn(S::Value)) {
    let config = ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    let passes = |input| {
        check(input);
        Ok(())
    };
    TestRunner::new(config).run(&inputs, passes).unwrap();
}

/// Some of `choices`, in any order, each in one of its forms.
fn some_of(choices: &[&'static [&'static str]]) -> impl Strategy<Value = String> + use<> {
    let chosen = subsequence(choices.to_vec(), 0..=choices.len()).prop_shuffle();
    chosen.prop_flat_map(|chosen| chosen.into_iter().map(select).collect::<Vec<_>>()).prop_map(|parts| parts.join(", "))
}

fn valid_deployment() -> impl Strategy<Value = Object> {
    let env = some_of(&[
        &["{name: A, value: a}", "{name: A, valueFrom: {secretKeyRef: {key: k}}}"],
        &["{name: B, value: a}", "{name: B, value: b}"],
        &["{name: C, value: a}"],
    ]);
    let fields = some_of(&[
        &["args: [a]", "args: [a, b]"],
        &[
            "ports: [{containerPort: 1, name: a}]",
            "ports: [{containerPort: 2, name: a}, {containerPort: 1, protocol: UDP}]",
        ],
        &["livenessProbe: {grpc: {port: 1}}", "livenessProbe: {tcpSocket: {port: 1}, periodSeconds: 2}"],
    ]);
    let spec = some_of(&[
        &["nodeSelector: {a: a}", "nodeSelector: {a: b, b: b}"],
        &["volumes: [{name: v, emptyDir: {}}]", "volumes: [{name: w, emptyDir: {}}, {name: v, secret: {}}]"],
    ]);
    (env, fields, spec).prop_map(|(env, fields, spec)| {
        let env = if env.is_empty() { env } else { format!("env: [{env}],") };
        pod(&format!("containers: [{{name: c, {env} {fields}}}], {spec}"))
    })
}

fn owned_by_us(recorded: &Object, live: &Object, desired: &Object) -> Run {
    let mut live = live.clone();
    give(&mut live, "windlass Apply", recorded);
    Run { recorded: vec![recorded.clone()], desired: desired.clone(), live, ..Run::default() }
}

fn spec(run: &Run) -> Option<Node> {
    run.reconcile().merged.get("spec").cloned()
}

#[test]
fn without_other_writers_the_result_is_the_manifest() {
    for_any(200, (valid_deployment(), valid_deployment(), any::<bool>()), |(before, after, client_side)| {
        let run = Run { client_side, ..owned_by_us(&before, &before, &after) };
        assert_eq!(spec(&run).as_ref(), after.get("spec"));
        assert_eq!(run.reconcile().repairs, []);
        assert_eq!(three_way(&before, &after, &before, &schema_of(&after)), *after);
        assert_eq!(conflicts(&before, &after, &before, &schema_of(&after)), []);
    });
}

#[test]
fn whatever_others_did_one_merge_is_enough() {
    for_any(200, (valid_deployment(), valid_deployment(), valid_deployment()), |(recorded, edited, desired)| {
        let mut run = owned_by_us(&recorded, &edited, &desired);
        give(&mut run.live, "kubectl-edit Update", &edited);
        let mut merged = run.reconcile().merged;
        merged.remove_at(&["metadata", "managedFields"]);
        assert_eq!(declared_view(&desired, &merged, &schema_of(&desired)), *desired);
        assert_eq!(owned_by_us(&desired, &merged, &desired).outcome(), "");
    });
}

#[test]
fn the_declared_view_changes_when_an_apply_would_change_something() {
    for_any(300, (valid_deployment(), valid_deployment(), valid_deployment()), |(desired, other, undone)| {
        let schema = schema_of(&desired);
        let live = Object(three_way(&undone, &other, &desired, &schema));
        if declared_view(&desired, &live, &schema) != *desired {
            assert_ne!(spec(&owned_by_us(&desired, &live, &desired)).as_ref(), live.get("spec"));
        } else {
            let repairs = owned_by_us(&desired, &live, &desired).reconcile().repairs;
            assert_eq!(spec(&owned_by_us(&desired, &live, &desired)).as_ref() == live.get("spec"), repairs.is_empty());
        }
    });
}

/// Trees of any shape, with the names that the merge looks at.
fn any_tree() -> impl Strategy<Value = Node> {
    const NAMES: &[&str] =
        &["name", "port", "ports", "type", "containers", "volumes", "env", "value", "a/~b", "", "k:{"];
    let leaf = prop_oneof![
        Just(Node::default()),
        (0..2i64).prop_map(Node::from),
        select(&["", "a", "NodePort", "1Gi", "é"][..]).prop_map(Node::from),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        let map = btree_map(select(NAMES), inner.clone(), 0..4).prop_map(|entries| Map::from_iter(entries).into());
        prop_oneof![1 => vec(inner, 0..4).prop_map(Node::from), 2 => map]
    })
}

#[test]
fn a_patch_and_a_diff_hold_for_any_trees() {
    for_any(1000, (any_tree(), any_tree()), |(old, new)| {
        let mut patched = old.clone();
        json_patch::apply(&mut patched, &json_patch::between(&old, &new)).unwrap();
        assert_eq!(patched, new);
        for schema in [Schema::unknown(), schema_of(&service("")).field("spec")] {
            assert_eq!(diff(&old, &new, &schema).is_empty(), old == new);
        }
    });
}

#[test]
fn nothing_panics_on_an_object_of_the_wrong_shape() {
    for_any(
        600,
        (any_tree(), any_tree(), any_tree(), any::<[bool; 3]>()),
        |(a, b, c, [is_pod, adopting, client_side])| {
            let place: &[&str] = if is_pod { &["spec", "template", "spec"] } else { &["spec"] };
            let [recorded, desired, mut live] = [&a, &b, &c].map(|tree| {
                let mut object = if is_pod { pod("") } else { service("") };
                object.set_at(place, tree.clone());
                object
            });
            live.set_at(&["metadata", "managedFields"], vec![Map::from_iter([("fieldsV1", a)]).into(), b]);
            let schema = &schema_of(&live);
            let problems = validate(&desired, schema);
            assert!(problems.iter().all(|problem| problem.path.find(&desired).is_some()), "{problems:?}");
            conflicts(&recorded, &desired, &live, schema);
            declared_view(&desired, &live, schema);
            managers_of(&live, &FieldPath::of(place));
            settle_ownership(&live, &[], adopting);
            if let Ok(prepared) = prepare(&desired, schema) {
                let (desired, nulls, recorded) = (&prepared.object, &prepared.nulls.removals, &[recorded]);
                reconcile(&Inputs {
                    schema,
                    recorded,
                    desired,
                    nulls,
                    live: &live,
                    left_alone: &[],
                    adopting,
                    client_side,
                });
            }
        },
    );
}
