//! What the writer makes of chosen trees.

use serde_json::json;
use windlass_manifest::{Map, Node, yaml};

#[test]
fn writes_as_kustomize_does() {
    let words = "word ".repeat(17) + "end";
    for (tree, want) in [
        (json!({"a": [{"b": [[1, 2], []], "c": {}}]}), "a:\n- b:\n  - - 1\n    - 2\n  - []\n  c: {}\n".to_owned()),
        (json!({"a10": 1, "a2": 1, "B": 1, "_": 1, "7": 1}), "_: 1\n\"7\": 1\nB: 1\na2: 1\na10: 1\n".into()),
        (
            json!(["yes", "", "1_0", "12:30", "2024-1-1"]),
            "- \"yes\"\n- \"\"\n- \"1_0\"\n- \"12:30\"\n- \"2024-1-1\"\n".into(),
        ),
        (json!(["a: b", "*", " x", "'"]), "- 'a: b'\n- '*'\n- ' x'\n- ''''\n".into()),
        (json!(["a\n", " a\nb", "a\n\n", "a \nb"]), "- |\n  a\n- |2-\n   a\n  b\n- |+\n  a\n\n- \"a \\nb\"\n".into()),
        (json!(["é😀\n", "\t"]), "- \"é\\U0001F600\\n\"\n- \"\\t\"\n".into()),
        (json!([1.0, 0.5, 1234567.5, 1e-5, 1e20]), "- 1\n- 0.5\n- 1.2345675e+06\n- 1e-05\n- 1e+20\n".into()),
        (json!({"k": words}), format!("k: {}word\n  word end\n", "word ".repeat(15))),
        (json!({"k".repeat(129): [1]}), format!("? {}\n: - 1\n", "k".repeat(129))),
    ] {
        assert_eq!(yaml::write_all([&tree.into()]), want);
    }
}

/// kustomize drops the first, turns the second into a space, and fails on the third.
#[test]
fn keeps_what_kustomize_loses() {
    let tree = Node::from(json!({"<<": "\u{85}\u{7f}"}));
    assert_eq!(yaml::write_all([&tree, &tree]), "\"<<\": \"\\N\\x7F\"\n---\n\"<<\": \"\\N\\x7F\"\n");
}

#[test]
fn keys_in_a_cycle_are_all_written() {
    let keys = (0..300).flat_map(|n| [format!("a{n}"), format!("a{n}b"), format!("a0{n}")]);
    let map: Map = keys.map(|key| (key, Node::default())).collect();
    assert_eq!(yaml::write_all([&map.clone().into()]).lines().count(), map.len());
}
