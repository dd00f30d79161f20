use windlass_manifest::{FieldPath, Node};
use windlass_merge::{ListType, OpenApi, Schema};

use crate::node;

fn key(list: &Schema, item: &Node) -> Option<String> {
    list.key_of(item).map(|key| FieldPath(vec![key]).to_string())
}

#[test]
fn the_builtin_table_has_strategies_keys_and_key_defaults() {
    let pod = Schema::builtin("apps/v1", "Deployment").at(&["spec", "template", "spec"]);
    let volumes = pod.field("volumes").patch_strategy();
    assert!(volumes.merge && volumes.retain_keys && !volumes.replace);
    assert_eq!(pod.field("tolerations").list_type(), ListType::Atomic);
    assert!(pod.field("nodeSelector").is_atomic_map());

    let ports = pod.field("containers").items().field("ports");
    assert_eq!(ports.merge_key(), Some("containerPort"));
    assert_eq!(key(&ports, &node!({"containerPort": 53})).unwrap(), "[53/TCP]");
    assert_eq!(key(&ports, &node!({"containerPort": 53, "protocol": "UDP"})).unwrap(), "[53/UDP]");

    assert_eq!(Schema::builtin("v1", "Secret").at(&["metadata", "finalizers"]).list_type(), ListType::Set);
    assert!(Schema::builtin("policy/v1", "PodDisruptionBudget").at(&["spec", "selector"]).patch_strategy().replace);
    assert!(!Schema::builtin("v1", "PersistentVolume").at(&["spec", "claimRef"]).is_atomic_map());
    assert!(Schema::builtin("example.com/v1", "Deployment").is_unknown());
    assert!(pod.field("nonsense").is_unknown());
}

#[test]
fn a_crd_gives_its_own_lists_and_the_standard_metadata() {
    let list = node!({"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id", "zone"],
        "items": {"type": "object", "properties": {"id": {"type": "string"}, "zone": {"type": "integer", "default": 0}}}});
    let root = node!({"type": "object", "properties": {"metadata": {"type": "object"}, "members": list}});
    let crd = node!({"spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": root}}]}});
    let schema = Schema::from_crd(&crd, "v1").unwrap();
    assert_eq!(key(&schema.field("members"), &node!({"id": "a"})).unwrap(), "[a/0]");
    assert_eq!(schema.at(&["metadata", "ownerReferences"]).merge_key(), Some("uid"));
    assert!(Schema::from_crd(&crd, "v2").is_none());
}

#[test]
fn openapi_follows_references_and_survives_cycles() {
    let document = node!({"paths": {"/x": {}}, "components": {"schemas": {
        "Tree": {"type": "object", "description": "a tree",
            "x-kubernetes-group-version-kind": [{"group": "g", "version": "v1", "kind": "Tree"}],
            "properties": {
                "description": {"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "string"}},
                "child": {"allOf": [{"$ref": "#/components/schemas/Tree"}], "x-kubernetes-map-type": "atomic"},
                "loop": {"$ref": "#/components/schemas/Loop"}}},
        "Loop": {"$ref": "#/components/schemas/Loop"}}}});
    let api = OpenApi::parse(document.to_json().as_bytes()).unwrap();
    let tree = api.schema("g", "v1", "Tree").unwrap();
    assert_eq!(tree.at(&["child", "child", "description"]).list_type(), ListType::Set);
    assert!(tree.field("child").is_atomic_map() && !tree.is_atomic_map());
    assert!(tree.at(&["loop", "x"]).is_unknown());
    assert!(api.schema("g", "v2", "Tree").is_none());
    assert!(OpenApi::parse(b"<html>").is_err());
}
