//! What a custom resource's schema says about fields and items that cannot stand together.

use windlass_manifest::Node;
use windlass_merge::{Inputs, Schema, reconcile};

use crate::fixtures::widget;
use crate::{node, yaml};

/// The spec that results if `desired` is applied over a `live` that is all somebody else's.
fn merged(spec_schema: &str, live: &str, desired: &str) -> Node {
    let root = node!({"type": "object", "properties": {"spec": yaml(spec_schema)}});
    let crd = node!({"spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": root}}]}});
    let reconciled = reconcile(&Inputs {
        schema: &Schema::from_crd(&crd, "v1").unwrap(),
        recorded: &[],
        desired: &widget(desired),
        nulls: &[],
        live: &widget(live),
        left_alone: &[],
        adopting: false,
        client_side: false,
    });
    reconciled.merged.get("spec").unwrap().clone()
}

#[test]
fn only_a_certain_exclusion_removes_a_field() {
    let rule = |rule: &str| format!("x-kubernetes-validations: [{{rule: '{rule}'}}]");
    for (constraint, excludes) in [
        ("not: {required: [a, b]}".to_owned(), true),
        ("oneOf: [{not: {anyOf: [{required: [a]}, {required: [b]}]}}, {required: [a]}, {required: [b]}]".into(), true),
        (rule("has(self.a) != has(self.b)"), true),
        (rule("!(has(self.b) && has(self.a))"), true),
        (rule("has(self.a) ? !has(self.b) : true"), true),
        (rule("[has(self.a), has(self.b), has(self.c)].filter(x, x).size() == 1"), true),
        (rule("[has(self.a), has(self.b)].exists_one(x, x)"), true),
        ("anyOf: [{required: [a]}, {required: [b]}]".into(), false),
        ("not: {required: [a, b, c]}".into(), false),
        ("oneOf: [{required: [a], properties: {a: {enum: [2]}}}, {required: [b]}]".into(), false),
        (rule("has(self.a) || has(self.b)"), false),
        (rule("!(has(self.a) && has(self.b)) || self.c == 1"), false),
        (rule("!(has(self.a) && has(self.b.c))"), false),
        (rule("[has(self.a), has(self.b)].filter(x, x).size() >= 1"), false),
    ] {
        let schema = format!("{{type: object, properties: {{a: {{}}, b: {{}}, c: {{}}}}, {constraint}}}");
        assert_eq!(merged(&schema, "b: 1", "a: 1").get("b").is_none(), excludes, "{constraint}");
    }
}

#[test]
fn a_renamed_listener_goes_if_it_holds_our_port() {
    let schema = "{type: object, properties: {listeners: {type: array, \
        x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name], \
        items: {type: object, properties: {name: {}, port: {}, protocol: {}, hostname: {}, allowedRoutes: {}}}}}}";
    let live = "listeners: [{name: renamed, port: 80}, {name: other, port: 80, hostname: h}]";
    let want = yaml("listeners: [{name: other, port: 80, hostname: h}, {name: web, port: 80}]");
    assert_eq!(merged(schema, live, "listeners: [{name: web, port: 80}]"), want);
}
