//! Checks a custom object against a CRD that the server does not have yet, beyond its fields and types.
//!
//! Patterns, formats and CEL rules are left to the server.

use windlass_manifest::{FieldPath, Node, Segment, Value};
use windlass_merge::Problem;

/// What is wrong with `object` under `schema`. As on the server, what `live` already has is let be.
pub(crate) fn violations(object: &Node, live: Option<&Node>, schema: &Node) -> Vec<Problem> {
    let mut problems = Vec::new();
    check(object, live, schema, &FieldPath::default(), &mut problems);
    problems
}

fn check(node: &Node, live: Option<&Node>, schema: &Node, path: &FieldPath, problems: &mut Vec<Problem>) {
    if live == Some(node) || node.is_null() {
        return;
    }
    let allowed = schema.items_at(&["enum"]);
    if !allowed.is_empty() && !allowed.contains(node) {
        let allowed: Vec<_> = allowed.iter().map(Node::to_json).collect();
        problems.push(Problem::new(path.clone(), format!("must be one of {}", allowed.join(", "))));
    }
    if let Some(message) = out_of_range(node, schema) {
        problems.push(Problem::new(path.clone(), message));
    }
    match &node.value {
        Value::Map(map) => {
            let live_field = |name: &str| live.and_then(|live| live.get(name));
            for name in schema.items_at(&["required"]).iter().filter_map(Node::as_str) {
                let has_default = schema.at(&["properties", name, "default"]).is_some();
                if !map.contains_key(name) && live_field(name).is_none() && !has_default {
                    problems.push(Problem::new(path.join(Segment::Field(name.into())), "is required"));
                }
            }
            for (name, child) in map.iter() {
                if let Some(schema) = schema.at(&["properties", name]).or(schema.get("additionalProperties")) {
                    check(child, live_field(name), schema, &path.join(Segment::Field(name.clone())), problems);
                }
            }
        }
        Value::List(items) => {
            let Some(schema) = schema.get("items") else { return };
            let live_items = live.and_then(Node::as_list).unwrap_or_default();
            for (index, item) in items.iter().enumerate() {
                let live_item = live_items.iter().find(|live_item| *live_item == item).or(live_items.get(index));
                check(item, live_item, schema, &path.join(Segment::Index(index)), problems);
            }
        }
        _ => {}
    }
}

/// The bound that a number, or the length of a string, goes beyond.
fn out_of_range(node: &Node, schema: &Node) -> Option<String> {
    let bound = |key| match schema.get(key)?.value {
        Value::Number(bound) => Some(bound.as_f64()),
        _ => None,
    };
    match &node.value {
        Value::Number(number) => broken_bound(number.as_f64(), bound("minimum"), bound("maximum")),
        Value::String(text) => {
            let rule = broken_bound(text.chars().count() as f64, bound("minLength"), bound("maxLength"))?;
            Some(format!("{rule} characters long"))
        }
        _ => None,
    }
}

fn broken_bound(size: f64, least: Option<f64>, most: Option<f64>) -> Option<String> {
    match (least, most) {
        (Some(least), _) if size < least => Some(format!("must be at least {least}")),
        (_, Some(most)) if size > most => Some(format!("must be at most {most}")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_server_would_refuse_is_reported() {
        let item =
            json!({"required": ["name", "mode"], "properties": {"name": {"maxLength": 2}, "mode": {"default": "a"}}});
        let schema =
            json!({"properties": {"size": {"enum": ["s", "l"]}, "count": {"minimum": 1}, "parts": {"items": item}}});
        for (object, live, want) in [
            (json!({"size": "s", "count": 1, "parts": [{"name": "éé"}]}), json!({}), ""),
            (json!({"size": "m"}), json!({}), r#"size must be one of "s", "l""#),
            (json!({"size": "m", "count": 0}), json!({"size": "m"}), "count must be at least 1"),
            (json!({"parts": [{}]}), json!({}), "parts[0].name is required"),
            (json!({"parts": [{"name": "abc"}]}), json!({}), "parts[0].name must be at most 2 characters long"),
        ] {
            let found = violations(&object.into(), Some(&live.into()), &schema.clone().into());
            assert_eq!(
                found.iter().map(|problem| format!("{} {}", problem.path, problem.message)).collect::<String>(),
                want
            );
        }
    }
}
