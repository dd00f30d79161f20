//! Reads the fields of a set. A field of the wrong type is an error, and is never taken for an empty one.

use windlass_manifest::{Diagnostic, Node, Text};

/// A field that is neither absent nor null.
pub fn given<'a>(parent: &'a Node, key: &str) -> Option<&'a Node> {
    parent.get(key).filter(|node| !node.is_null())
}

pub fn required<'a>(parent: &'a Node, key: &str) -> Result<&'a Node, Diagnostic> {
    given(parent, key).ok_or_else(|| Diagnostic::error(format!("`{key}` is missing")).at(parent.position))
}

pub fn wrong_type(node: &Node, what: &str, wanted: &str) -> Diagnostic {
    Diagnostic::error(format!("{what} must be {wanted}, but is {}", node.type_name())).at(node.position)
}

pub fn string<'a>(node: &'a Node, what: &str) -> Result<&'a str, Diagnostic> {
    node.as_str().ok_or_else(|| wrong_type(node, what, "a string").hint(node.advice_for_string()))
}

pub fn text<'a>(parent: &'a Node, key: &str) -> Result<&'a str, Diagnostic> {
    given(parent, key).map_or(Ok(""), |node| string(node, &format!("`{key}`")))
}

pub fn flag(parent: &Node, key: &str) -> Result<bool, Diagnostic> {
    let Some(node) = given(parent, key) else { return Ok(false) };
    node.as_bool().ok_or_else(|| wrong_type(node, &format!("`{key}`"), "true or false"))
}

pub fn list<'a>(parent: &'a Node, key: &str) -> Result<&'a [Node], Diagnostic> {
    let Some(node) = given(parent, key) else { return Ok(&[]) };
    node.as_list().ok_or_else(|| wrong_type(node, &format!("`{key}`"), "a list"))
}

pub fn strings<'a>(parent: &'a Node, key: &str) -> Result<Vec<&'a str>, Diagnostic> {
    list(parent, key)?.iter().map(|item| string(item, &format!("an item of `{key}`"))).collect()
}

pub fn entries<'a>(parent: &'a Node, key: &str) -> Result<Vec<(&'a Text, &'a Node)>, Diagnostic> {
    let Some(node) = given(parent, key) else { return Ok(Vec::new()) };
    Ok(node.as_map().ok_or_else(|| wrong_type(node, &format!("`{key}`"), "a map"))?.iter().collect())
}

/// Refuses anything but a map with only `known` keys. A misspelt filter would otherwise select everything.
pub fn check_known(node: &Node, what: &str, known: &[&str]) -> Result<(), Diagnostic> {
    let map = node.as_map().ok_or_else(|| wrong_type(node, what, "a map"))?;
    match map.iter().find(|(key, _)| !known.contains(&key.as_str())) {
        None => Ok(()),
        Some((key, value)) => Err(Diagnostic::error(format!("{what} has no field `{}`", key.escape_debug()))
            .at(value.position)
            .hint(format!("its fields are {}", known.join(", ")))
            .suggest(key, known.iter().copied())),
    }
}
