//! kustomize edits the text of scalars. These functions give the type and spelling that its edits leave.

use windlass_manifest::yaml::{self, Spelling};
use windlass_manifest::{Diagnostic, Map, Node, Number, Position, Text, Value};

use super::Result;

/// A string that a generator or transformer sets: in quotes only if it would read as something else.
pub fn string(text: Text, position: Option<Position>) -> Node {
    let is_ambiguous = !text.is_empty() && !yaml::reads_as_string(&text);
    let spelling = if is_ambiguous { Spelling::QUOTED } else { Spelling::default() };
    Node { value: Value::String(text), position, spelling }
}

pub fn quoted(text: Text, position: Option<Position>) -> Node {
    Node { value: Value::String(text), position, spelling: Spelling::QUOTED }
}

/// Text whose type is whatever it reads as, now and after any later edit.
pub fn untyped(text: &str, position: Option<Position>) -> Node {
    let node = if text.is_empty() { Node::from("") } else { yaml::plain_scalar(text) };
    Node { position, spelling: node.spelling.untyped(), value: node.value }
}

/// The text of a scalar; empty for a map or a list.
pub fn text(node: &Node) -> Text {
    yaml::text_of(node).unwrap_or_default()
}

/// As [`text`], but empty for a null and an absent field too.
pub fn text_or_empty(node: Option<&Node>) -> Text {
    node.filter(|node| !node.is_null()).map(text).unwrap_or_default()
}

pub fn is_scalar(node: &Node) -> bool {
    !matches!(node.value, Value::Map(_) | Value::List(_))
}

pub fn require_scalar(node: &Node) -> Result<()> {
    if is_scalar(node) { Ok(()) } else { Err(unexpected("a string", node)) }
}

pub fn unexpected(expected: &str, found: &Node) -> Diagnostic {
    Diagnostic::error(format!("expected {expected}, found {}", found.type_name())).at(found.position)
}

/// What `new` becomes in the place of `old`, whose quotes, or lack of them, it inherits.
pub fn in_place_of(old: &Node, new: Node) -> Node {
    match (old.spelling.is(Spelling::QUOTED), new.spelling.is(Spelling::QUOTED)) {
        (true, _) if is_scalar(&new) => quoted(text(&new), new.position),
        (false, true) if !old.is_null() => Node::new(new.value, new.position),
        _ => new,
    }
}

/// Labels or annotations with every value as the string that it was written as.
pub fn stringified(map: &Map) -> Map {
    map.iter().map(|(key, value)| (key.clone(), string(text(value), value.position))).collect()
}

/// Spells a tree as a trip through JSON does.
pub fn respell(node: &mut Node) {
    if let Some(changed) = respelt(node) {
        *node = changed;
    }
}

fn respelt(node: &Node) -> Option<Node> {
    let spelling = match &node.value {
        Value::Map(_) | Value::List(_) => {
            return map_children(node, |_, child| Ok(respelt(child))).unwrap_or_default();
        }
        // Every number is a float in JSON, which shows from a million up.
        Value::Number(number @ (Number::Int(_) | Number::Unsigned(_))) if number.as_f64().abs() >= 1e6 => {
            return Some(Node::new(Value::Number(Number::Float(number.as_f64())), node.position));
        }
        Value::String(text) if yaml::needs_quotes(text) => Spelling::QUOTED,
        _ => Spelling::default(),
    };
    let spelling = spelling.bare(node.spelling.has_bare_variable());
    if node.spelling == spelling || node.spelling.has_typed_key() {
        return None;
    }
    Some(Node { spelling, ..node.clone() })
}

/// `node` with the children for which `change` gives a replacement; nothing if there are none, so that a tree
/// stays shared. The key of a list's item is empty.
pub fn map_children<'a>(
    node: &'a Node,
    mut change: impl FnMut(&'a str, &'a Node) -> Result<Option<Node>>,
) -> Result<Option<Node>> {
    let mut result: Option<Node> = None;
    match &node.value {
        Value::Map(map) => {
            for (key, child) in map.iter() {
                if let Some(changed) = change(key, child)? {
                    result.get_or_insert_with(|| node.clone()).set_at(&[key], changed);
                }
            }
        }
        Value::List(items) => {
            for (index, child) in items.iter().enumerate() {
                if let Some(changed) = change("", child)?
                    && let Some(items) = result.get_or_insert_with(|| node.clone()).as_list_mut()
                {
                    items.make_mut()[index] = changed;
                }
            }
        }
        _ => {}
    }
    Ok(result)
}

/// Go's JSON, which escapes what is special in HTML and JavaScript.
pub fn escape_json(json: String) -> String {
    const SPECIAL: [char; 5] = ['<', '>', '&', '\u{2028}', '\u{2029}'];
    SPECIAL.iter().fold(json, |json, special| {
        if json.contains(*special) { json.replace(*special, &format!("\\u{:04x}", u32::from(*special))) } else { json }
    })
}

/// `text` in the place of `old`: a string if that is in quotes, and otherwise whatever it reads as.
pub fn retyped(old: &Node, text: &str, position: Option<Position>) -> Node {
    if old.spelling.is(Spelling::QUOTED) { quoted(text.into(), position) } else { untyped(text, position) }
}
