//! Keeps variables as they are spelt.
//!
//! YAML would make `1.1` of the tag `1.10`, and `false` of the country `NO` or the name `N`.

use windlass_manifest::yaml::text_of;
use windlass_manifest::{Map, Node, Value};

/// Gives every `vars` of `project` its names and values as they are spelt. `spelt` is the same document in a dialect
/// that remembers that.
pub(super) fn keep_vars_as_written(project: &mut Node, spelt: &Node) {
    if let Some((vars, written)) = project.get_mut("vars").zip(spelt.get("vars").and_then(Node::as_map)) {
        let as_text = |name: &str, value: &Node| match (vars.get(name), &value.value) {
            (Some(read), _) if read.as_str().is_some() => read.clone(),
            (_, Value::Null) => Node::new(Value::String("".into()), value.position),
            (_, Value::List(_) | Value::Map(_)) => value.clone(),
            _ => Node::new(Value::String(text_of(value).unwrap_or_default()), value.position),
        };
        vars.value =
            Value::Map(written.iter().map(|(name, value)| (name.clone(), as_text(name, value))).collect::<Map>());
    }
    for list in ["apps", "targets", "clusters"] {
        let items = project.get_mut(list).and_then(Node::as_list_mut).into_iter().flat_map(|items| items.make_mut());
        for (item, spelt) in items.zip(spelt.items_at(&[list])) {
            keep_vars_as_written(item, spelt);
        }
    }
}

#[cfg(test)]
mod tests {
    use windlass_manifest::FileName;
    use windlass_manifest::yaml::{Dialect, parse};

    #[test]
    fn variables_keep_their_spelling_and_other_fields_their_meaning() {
        let text = "apps:\n- wait: no\n  targets:\n  - vars: {A: NO, B: 1.10, C: 012345, D: 1e3, E: 2024-01-01, N: 'x'}\n  vars:\n    V:\n";
        let [mut read, spelt] =
            [Dialect::Settings, Dialect::Kustomize].map(|it| parse(text, FileName::new("p"), it).unwrap());
        super::keep_vars_as_written(&mut read[0], &spelt[0]);
        let vars = r#"{"A":"NO","B":"1.10","C":"012345","D":"1e3","E":"2024-01-01","N":"x"}"#;
        assert_eq!(
            read[0].to_json(),
            format!(r#"{{"apps":[{{"targets":[{{"vars":{vars}}}],"vars":{{"V":""}},"wait":false}}]}}"#)
        );
    }
}
