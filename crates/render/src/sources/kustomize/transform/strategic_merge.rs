//! kustomize's strategic merge, which is not kubectl's.
//!
//! It passes over the whole object, also where the patch says nothing: there it drops keys that have no value,
//! and items that repeat a key.

use windlass_manifest::yaml::Spelling;
use windlass_manifest::{Diagnostic, List, Map, Node, Text, Value};

use super::keyed_list;
use crate::sources::kustomize::schema::Shape;
use crate::sources::kustomize::{Build, Result, scalar};

const DIRECTIVE: &str = "$patch";

#[derive(Clone, Copy, PartialEq)]
pub enum Directive {
    Merge,
    Replace,
    Delete,
}

pub fn directive(map: &Node) -> Result<Directive> {
    let Some(given) = map.get(DIRECTIVE) else { return Ok(Directive::Merge) };
    match given.as_str() {
        Some("merge") => Ok(Directive::Merge),
        Some("replace") => Ok(Directive::Replace),
        Some("delete") => Ok(Directive::Delete),
        _ => Err(Diagnostic::error("`$patch` must be merge, replace or delete").at(given.position)),
    }
}

/// The patched object; nothing if the patch deletes it.
pub fn merge(build: &Build, object: Node, patch: &Node) -> Result<Option<Node>> {
    if directive(patch)? == Directive::Replace {
        build.warn(ignored_replace(patch, "a whole object"));
        return Ok(Some(object));
    }
    value(build, Some(object), Some(patch), &Shape::Unknown)
}

pub fn ignored_replace(patch: &Node, what: &str) -> Diagnostic {
    Diagnostic::warning(format!("`$patch: replace` has no effect on {what}, as in kustomize"))
        .at(patch.position)
        .hint("put it on the fields to replace, or use a JSON patch")
}

/// What is left of a field after the patch.
pub fn value(build: &Build, old: Option<Node>, patch: Option<&Node>, shape: &Shape) -> Result<Option<Node>> {
    let shape = &build.schemas.refine(shape, [old.as_ref(), patch]);
    let Some(patch) = patch else {
        return match old {
            Some(old) if is_blank(&old) => Ok(None),
            Some(old) if !needs_tidying(build, &old, shape) => Ok(Some(old)),
            Some(old) if old.as_map().is_some() => map(build, old, &Map::new(), shape).map(Some),
            Some(old) => list(build, Some(old), &Node::from(List::new()), shape),
            None => Ok(None),
        };
    };
    let old = old.filter(|old| !old.is_null());
    match (&patch.value, old.as_ref().map(|old| &old.value)) {
        (Value::Null, _) => Ok(None),
        (Value::Map(entries), None | Some(Value::Map(_))) => {
            let fresh = || Node::new(Value::Map(Map::new()), patch.position);
            match directive(patch)? {
                Directive::Delete => Ok(None),
                Directive::Replace => map(build, fresh(), entries, shape).map(Some),
                Directive::Merge => map(build, old.unwrap_or_else(fresh), entries, shape).map(Some),
            }
        }
        (Value::List(_), None | Some(Value::List(_))) => list(build, old, patch, shape),
        _ => match old {
            None => Ok(Some(patch.clone())),
            Some(old) if scalar::is_scalar(&old) && scalar::is_scalar(patch) => {
                Ok(Some(scalar::in_place_of(&old, patch.clone())))
            }
            Some(old) => {
                let message = format!("the patch has {} where the object has {}", patch.type_name(), old.type_name());
                let mut problem = Diagnostic::error(message).at(patch.position);
                problem.notes.extend(old.position.map(|position| format!("the object's value is at {position}")));
                Err(problem)
            }
        },
    }
}

fn is_blank(node: &Node) -> bool {
    node.is_null() && node.spelling.is(Spelling::BLANK)
}

/// Looking first keeps all that is in order shared with the base.
fn needs_tidying(build: &Build, node: &Node, shape: &Shape) -> bool {
    match &node.value {
        Value::Map(map) => {
            let shape = build.schemas.refine(shape, [Some(node), None]);
            map.iter().any(|(key, child)| {
                if scalar::is_scalar(child) { is_blank(child) } else { needs_tidying(build, child, &shape.field(key)) }
            })
        }
        Value::List(items) => shape.merge_keys().is_some_and(|keys| {
            let item_shape = shape.items();
            !keyed_list::is_regular(items, &keys) || items.iter().any(|item| needs_tidying(build, item, &item_shape))
        }),
        _ => false,
    }
}

fn map(build: &Build, mut node: Node, patch: &Map, shape: &Shape) -> Result<Node> {
    let Some(entries) = node.as_map_mut() else { return Ok(node) };
    let untouched = entries
        .iter()
        .filter(|(key, child)| !patch.contains_key(key) && (!scalar::is_scalar(child) || is_blank(child)));
    let keys: Vec<Text> =
        untouched.map(|(key, _)| key).chain(patch.keys().filter(|key| *key != DIRECTIVE)).cloned().collect();
    for key in keys {
        let old = entries.get_mut(&key).map(std::mem::take);
        match value(build, old, patch.get(&key), &shape.field(&key))? {
            Some(merged) => entries.insert(&key, merged),
            None => drop(entries.remove(&key)),
        }
    }
    Ok(node)
}

fn list(build: &Build, old: Option<Node>, patch: &Node, shape: &Shape) -> Result<Option<Node>> {
    let Some(keys) = shape.merge_keys() else { return Ok(Some(patch.clone())) };
    let mut items: Vec<&Node> = patch.items_at(&[]).iter().collect();
    let marker =
        items.iter().position(|item| item.as_map().is_some_and(|map| map.len() == 1 && map.contains_key(DIRECTIVE)));
    let old = match marker.map(|index| directive(items.remove(index))).transpose()? {
        Some(Directive::Delete) => return Ok(None),
        Some(Directive::Replace) => None,
        _ => old,
    };
    let position = old.as_ref().map_or(patch.position, |old| old.position);
    let old =
        old.and_then(|old| if let Value::List(items) = old.value { Some(items.into_iter().collect()) } else { None });
    let merged = if keys.is_empty() {
        keyed_list::union(old.unwrap_or_default(), &items)
    } else {
        keyed_list::merge(build, old, &items, &keys, &shape.items())?
    };
    Ok(Some(Node::new(Value::List(merged.into()), position)))
}
