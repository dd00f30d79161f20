//! Checks a custom object against a CRD that the server does not have yet, beyond its fields and types.
//!
//! Patterns, formats and CEL rules are left to the server.

use windlass_manifest::{FieldPath, Node, Object, Segment, Value};
use windlass_merge::Problem;

/// The part of a CRD that decides what an object of `version` may be.
pub(crate) fn definition<'a>(crd: &'a Object, version: &str) -> Option<&'a Node> {
    let mut versions = crd.items_at(&["spec", "versions"]).iter();
    let served = versions.find(|it| it.str_at(&["name"]) == Some(version) && it.get("served") == Some(&true.into()));
    served?.at(&["schema", "openAPIV3Schema"])
}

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
    let mut report = |path: FieldPath, message: String| problems.push(Problem::new(path, message));
    let allowed = schema.items_at(&["enum"]);
    if !allowed.is_empty() && !allowed.contains(node) {
        report(
            path.clone(),
            format!("must be one of {}", allowed.iter().map(Node::to_json).collect::<Vec<_>>().join(", ")),
        );
    }
    if let Some(message) = out_of_range(node, schema) {
        report(path.clone(), message);
    }
    if let Some(map) = node.as_map() {
        let is_there = |name: &str| {
            map.contains_key(name)
                || live.is_some_and(|live| live.get(name).is_some())
                || schema.at(&["properties", name, "default"]).is_some()
        };
        for name in schema.items_at(&["required"]).iter().filter_map(Node::as_str).filter(|name| !is_there(name)) {
            report(path.join(Segment::Field(name.into())), "is required".into());
        }
        for (name, child) in map.iter() {
            if let Some(schema) = schema.at(&["properties", name]).or(schema.get("additionalProperties")) {
                check(
                    child,
                    live.and_then(|live| live.get(name)),
                    schema,
                    &path.join(Segment::Field(name.clone())),
                    problems,
                );
            }
        }
    }
    let Some((items, schema)) = node.as_list().zip(schema.get("items")) else { return };
    for (index, item) in items.iter().enumerate() {
        let live = live.and_then(|live| live.as_list()?.iter().find(|it| *it == item).or(live.as_list()?.get(index)));
        check(item, live, schema, &path.join(Segment::Index(index)), problems);
    }
}

fn out_of_range(node: &Node, schema: &Node) -> Option<String> {
    let (size, least, most, unit) = match &node.value {
        Value::Number(number) => (number.as_f64(), "minimum", "maximum", ""),
        Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength", " characters long"),
        _ => return None,
    };
    let bound = |key| if let Value::Number(bound) = schema.get(key)?.value { Some(bound.as_f64()) } else { None };
    let too_small = bound(least).filter(|least| size < *least).map(|least| format!("must be at least {least}{unit}"));
    too_small.or_else(|| bound(most).filter(|most| size > *most).map(|most| format!("must be at most {most}{unit}")))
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
            assert_eq!(found.iter().map(|it| format!("{} {}", it.path, it.message)).collect::<String>(), want);
        }
    }
}
