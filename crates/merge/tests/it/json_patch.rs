use windlass_manifest::{FileName, Map, Node, Position};
use windlass_merge::json_patch::{Cause, apply, between, encode};

use crate::{node, parse};

fn patched(target: &Node, patch: &Node) -> Result<Node, Cause> {
    let mut result = target.clone();
    let outcome = apply(&mut result, patch).map_err(|error| error.cause);
    assert!(outcome.is_ok() || result == *target, "a failed patch must change nothing");
    outcome.map(|()| result)
}

#[test]
fn runs_each_operation() {
    let target = node!({"a": [1, 2], "b/~": 3});
    let missing = |path: &str| Err(Cause::Missing(path.into()));
    let no_place = |path: &str| Err(Cause::NoPlace(path.into()));
    for (patch, want) in [
        (r#"{"op":"add","path":"/a/-","value":9}"#, Ok(r#"{"a":[1,2,9],"b/~":3}"#)),
        (r#"{"op":"add","path":"/a/0","value":null}"#, Ok(r#"{"a":[null,1,2],"b/~":3}"#)),
        (r#"{"op":"add","path":"/a/3","value":9}"#, no_place("/a/3")),
        (r#"{"op":"add","path":"/x/y","value":9}"#, no_place("/x/y")),
        (r#"{"op":"add","path":"/x"}"#, Err(Cause::Lacks("value"))),
        (r#"{"op":"remove","path":"/b~1~0"}"#, Ok(r#"{"a":[1,2]}"#)),
        (r#"{"op":"remove","path":"/a/01"}"#, missing("/a/01")),
        (r#"{"op":"remove","path":"/a/0"},{"op":"remove","path":"/a/1"}"#, missing("/a/1")),
        (r#"{"op":"replace","path":"","value":[]}"#, Ok("[]")),
        (r#"{"op":"replace","path":"/x","value":1}"#, missing("/x")),
        (r#"{"op":"move","from":"/a/0","path":"/a/1"}"#, Ok(r#"{"a":[2,1],"b/~":3}"#)),
        (r#"{"op":"move","from":"/a","path":"/a/0"}"#, Err(Cause::MovedIntoItself("/a".into()))),
        (r#"{"op":"copy","from":"/a/1","path":"/c"}"#, Ok(r#"{"a":[1,2],"b/~":3,"c":2}"#)),
        (r#"{"op":"test","path":"/a","value":[1.0,2]}"#, Ok(r#"{"a":[1,2],"b/~":3}"#)),
        (r#"{"op":"test","path":"/a","value":null}"#, Err(Cause::TestFailed("/a".into()))),
        (r#"{"op":"test","path":"a","value":1}"#, Err(Cause::BadPointer("a".into()))),
        (r#"{"op":"merge","path":"/a"}"#, Err(Cause::UnknownOperation)),
    ] {
        assert_eq!(patched(&target, &parse(&format!("[{patch}]"))), want.map(parse), "{patch}");
    }
}

#[test]
fn values_keep_the_line_that_they_have_in_the_patch() {
    let position = Some(Position { file: FileName::new("patch.yaml"), line: 7 });
    let mut operation = node!({"op": "add", "path": "/a"});
    operation.set_at(&["value"], Node { position, ..1.into() });
    assert_eq!(patched(&node!({}), &vec![operation].into()).unwrap().get("a").unwrap().position, position);
}

#[test]
fn copies_cannot_blow_a_tree_up() {
    let copy = node!({"op": "copy", "from": "/a", "path": "/a/-"});
    assert_eq!(patched(&node!({"a": []}), &vec![copy; 100].into()), Err(Cause::TooLarge));
}

#[test]
fn a_patch_survives_churn_and_fails_on_a_race() {
    let live = node!({"metadata": {"uid": "u", "resourceVersion": "1"}, "status": {"ready": 0},
        "spec": {"old": 1, "other": 1, "args": ["a"], "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "1"}]}});
    let merged = node!({"metadata": {"uid": "u"}, "spec": {"new": {"a": 1}, "other": 1, "args": ["b"],
        "env": [{"name": "A", "value": "2"}, {"name": "B", "value": "1"}]}});
    let patch = between(&live, &merged);
    assert_eq!(patched(&live, &patch).unwrap().get("spec"), merged.get("spec"));
    for (path, value, survives) in [
        ("/status/ready", node!(1), true),
        ("/metadata/resourceVersion", node!("2"), true),
        ("/spec/other", node!(2), true),
        ("/spec/env/-", node!({"name": "C"}), true),
        ("/metadata/uid", node!("v"), false),
        ("/spec/old", node!(2), false),
        ("/spec/new", node!({"b": 1}), false),
        ("/spec/args/-", node!("c"), false),
        ("/spec/env/0", node!({"name": "C", "value": "1"}), false),
    ] {
        let raced = patched(&live, &node!([{"op": "add", "path": path, "value": value}])).unwrap();
        assert_eq!(patched(&raced, &patch).is_ok(), survives, "{path}");
    }
}

#[test]
fn a_patch_stays_under_the_limit_of_operations() {
    let keys = |count, value: i64| Node::from((0..count).map(|n| (format!("k{n}"), value.into())).collect::<Map>());
    for count in [2_400, 6_000] {
        let object = |value| node!({"a": keys(count, value), "b": keys(count, value), "c": keys(count, value)});
        let patch = between(&object(1), &object(2));
        assert!(patch.as_list().unwrap().len() <= 10_000);
        assert_eq!(patched(&object(1), &patch), Ok(object(2)));
    }
}

#[test]
fn a_patch_is_spelt_as_go_would() {
    let body = encode(&node!(["a && <b>\u{2028}é\n", 0.000001, 0.0000001, 1.5, 1e21, 2.0]));
    assert_eq!(
        String::from_utf8(body).unwrap(),
        r#"["a \u0026\u0026 \u003cb\u003e\u2028é\n",0.000001,1e-7,1.5,1e+21,2]"#
    );
}

#[test]
fn a_list_with_a_null_is_guarded_by_the_resource_version() {
    let live = node!({"metadata": {"resourceVersion": "7"}, "list": [[null]]});
    let want = node!([
        {"op": "test", "path": "/metadata/resourceVersion", "value": "7"},
        {"op": "remove", "path": "/list"},
    ]);
    assert_eq!(between(&live, &node!({"metadata": {}})), want);
}
