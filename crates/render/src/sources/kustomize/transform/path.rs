//! The dotted paths of replacements and vars, such as `spec.containers.[name=app].env.0.value`.

use windlass_manifest::{Diagnostic, List, Map, Node, Value};

use super::embedded;
use crate::sources::kustomize::config::field_spec;
use crate::sources::kustomize::fields::Word;
use crate::sources::kustomize::{Result, pattern, scalar};

/// The parts of a path. Dots in brackets do not split, and brackets without `=` only quote.
pub fn split(path: &str) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for part in field_spec::split(path, '.') {
        match parts.last_mut().filter(|last| last.starts_with('[') && !last.ends_with(']')) {
            Some(open) => {
                *open = format!("{open}.{part}");
                if open.ends_with(']') && !open.contains('=') {
                    *open = open.trim_matches(['[', ']']).to_owned();
                }
            }
            None => parts.push(part),
        }
    }
    parts
}

enum Segment<'a> {
    Key(&'a str),
    Index(usize),
    All,
    /// The items whose field, or which themselves if it is empty, have this value.
    Where(&'a str, &'a str),
}

fn segment(part: &str) -> Result<Segment<'_>> {
    if let Some(condition) = part.strip_prefix('[').and_then(|part| part.strip_suffix(']')) {
        let invalid = || Diagnostic::error(format!("`{part}` must have the form `[field=value]`"));
        return condition.split_once('=').map(|(field, value)| Segment::Where(field, value)).ok_or_else(invalid);
    }
    Ok(if part == "*" { Segment::All } else { part.parse().map_or(Segment::Key(part), Segment::Index) })
}

fn misfit(part: &str, node: &Node) -> Diagnostic {
    Diagnostic::error(format!("`{part}` cannot be looked up in {}", node.type_name()))
}

fn compared<'a>(item: &'a Node, field: &str) -> Option<&'a Node> {
    if field.is_empty() { Some(item) } else { item.get(field) }
}

/// The one value at a path, where a condition compares exactly and `-` is the last item.
pub fn lookup<'a>(root: &'a Node, parts: &[String]) -> Result<Option<&'a Node>> {
    let mut node = root;
    for part in parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()) {
        let child = match (segment(part)?, &node.value) {
            (_, Value::Null) => None,
            (Segment::Key("-"), Value::List(items)) => items.last(),
            (Segment::Key(key), Value::Map(map)) => map.get(key),
            (Segment::Index(index), Value::List(items)) => items.get(index),
            (Segment::Where(field, value), Value::List(items)) => {
                items.iter().find(|item| compared(item, field).is_some_and(|own| scalar::text(own) == value))
            }
            _ => return Err(misfit(part, node)),
        };
        let Some(child) = child else { return Ok(None) };
        node = child;
    }
    Ok(Some(node))
}

/// Edits every value at a path, where a condition is a regular expression that may match a part.
pub struct Editor<'a> {
    pub path: &'a Word,
    pub create: bool,
    pub edit: &'a dyn Fn(&mut Node) -> Result<()>,
}

impl Editor<'_> {
    /// Whether the path led anywhere.
    pub fn run(&self, node: &mut Node, parts: &[String]) -> Result<bool> {
        let Some((part, rest)) = parts.split_first() else { return (self.edit)(node).map(|()| true) };
        match (segment(part)?, &mut node.value) {
            (_, Value::Null) => Ok(self.create),
            (_, Value::String(_)) => {
                embedded::edit(node, |document| self.run(document, parts)).ok_or_else(|| misfit(part, node))?
            }
            (Segment::Key(key), Value::Map(map)) => {
                if self.create && !map.contains_key(key) {
                    map.insert(key, self.blank(rest)?);
                }
                map.get_mut(key).map_or(Ok(false), |child| self.run(child, rest))
            }
            (Segment::Index(index), Value::List(items)) => {
                if self.create && index == items.len() {
                    items.push(self.blank(rest)?);
                }
                items.make_mut().get_mut(index).map_or(Ok(false), |item| self.run(item, rest))
            }
            (Segment::All, Value::List(items)) => self.run_each(items.make_mut().iter_mut(), rest),
            (Segment::Where(field, value), Value::List(items)) => self.run_where(items, field, value, rest),
            _ => Err(misfit(part, node)),
        }
    }

    fn run_each<'n>(&self, mut items: impl Iterator<Item = &'n mut Node>, rest: &[String]) -> Result<bool> {
        items.try_fold(false, |found, item| Ok(self.run(item, rest)? | found))
    }

    fn run_where(&self, items: &mut List, field: &str, value: &str, rest: &[String]) -> Result<bool> {
        let is_literal = pattern::is_simple(value) && !value.contains('.');
        let regex = if is_literal { None } else { Some(pattern::compile(value, self.path)?) };
        let matches = |item: &Node| {
            let own = compared(item, field).map(scalar::text);
            own.is_some_and(|own| regex.as_ref().map_or_else(|| own.contains(value), |regex| regex.is_match(&own)))
        };
        if self.create && !items.iter().any(matches) {
            let mut item = scalar::untyped(value, self.path.position);
            if !field.is_empty() {
                item = Node::new(Value::Map(Map::from_iter([(field, item)])), self.path.position);
            }
            let found = self.run(&mut item, rest)?;
            items.push(item);
            return Ok(found);
        }
        self.run_each(items.make_mut().iter_mut().filter(|item| matches(item)), rest)
    }

    /// A new value in which `rest` can be looked up.
    fn blank(&self, rest: &[String]) -> Result<Node> {
        Ok(match rest.first().map(|part| segment(part)).transpose()? {
            None => scalar::untyped("", self.path.position),
            Some(Segment::Key(_)) => Node::new(Value::Map(Map::new()), self.path.position),
            Some(_) => Node::new(Value::List(List::new()), self.path.position),
        })
    }
}
