//! Edits of JSON or YAML that stands in a string, such as a file in a ConfigMap.
//!
//! JSON comes back with sorted keys. YAML keeps its order, comments, quotes and brackets, and is indented anew.

use windlass_manifest::yaml::{self, Dialect, Spelling};
use windlass_manifest::{FileName, Map, Node, Text, Value};

use crate::sources::kustomize::{Result, scalar};

/// Lets `change` edit the document in `string`, and writes it back. Nothing if there is no map or list in it.
pub fn edit(string: &mut Node, change: impl FnOnce(&mut Node) -> Result<bool>) -> Option<Result<bool>> {
    let text = string.as_str()?;
    let documents = yaml::parse(text, FileName::new("embedded text"), Dialect::Kustomize).ok()?;
    let before = documents.into_iter().next().filter(|document| !scalar::is_scalar(document))?;
    let mut after = before.clone();
    let outcome = change(&mut after);
    let written = if serde_json::from_str::<Node>(text).is_err() {
        Rewriter::document(text, &before, &after)
    } else if text.trim().contains('\n') {
        scalar::escape_json(serde_json::to_string_pretty(&after).ok()?)
    } else {
        scalar::escape_json(after.to_json())
    };
    string.value = Value::String(written.into());
    Some(outcome)
}

/// Writes an edited tree, and looks up the style of each node where it stood before the edit.
struct Rewriter<'a> {
    lines: Vec<&'a str>,
    /// The comments of the lines before this one are written.
    next_line: usize,
    out: String,
}

impl<'a> Rewriter<'a> {
    fn document(text: &'a str, before: &Node, after: &Node) -> String {
        let mut rewriter = Self { lines: text.lines().collect(), next_line: 0, out: String::new() };
        let start =
            rewriter.lines.iter().map(|line| line.trim()).find(|line| !line.is_empty() && !line.starts_with('#'));
        if start.is_some_and(|line| line.starts_with(['{', '['])) {
            return flow(after, text);
        }
        rewriter.collection(after, Some(before), "", "");
        rewriter.comments(rewriter.lines.len(), "");
        rewriter.out.trim().to_owned()
    }

    fn comments(&mut self, until: usize, indent: &str) {
        for line in self.lines.iter().take(until).skip(self.next_line).map(|line| line.trim()) {
            if line.starts_with('#') {
                self.out += &format!("{indent}{line}\n");
            }
        }
        self.next_line = self.next_line.max(until + 1);
    }

    /// `first` starts the first line, and has a dash where this is an item of a list.
    fn collection(&mut self, node: &Node, before: Option<&Node>, first: &str, indent: &str) {
        let line_of = |node: &Node| node.position.map(|at| (at.line as usize).saturating_sub(1));
        let entries = node.entries_at(&[]).map(|(key, value)| (Some(key), value, before.and_then(|it| it.get(key))));
        let items = node.items_at(&[]).iter().enumerate();
        let items = items.map(|(index, item)| (None, item, before.and_then(|it| it.as_list()?.get(index))));
        let mut children: Vec<_> = entries.collect();
        children.sort_by_key(|(_, _, before)| before.and_then(line_of).unwrap_or(usize::MAX));
        children.extend(items);
        for (index, (key, value, before)) in children.into_iter().enumerate() {
            let line = before.and_then(line_of);
            if let Some(line) = line {
                self.comments(line, indent);
            }
            let source = line.and_then(|line| self.lines.get(line)).copied().unwrap_or_default();
            let start = if index == 0 { first } else { indent };
            self.child(key, value, before, source, start, indent);
        }
    }

    fn child(
        &mut self,
        key: Option<&Text>,
        value: &Node,
        before: Option<&Node>,
        line: &str,
        start: &str,
        indent: &str,
    ) {
        let (content, comment) = split_comment(line);
        let content = content.trim_start_matches(['-', ' ']);
        let (label, written) = match key {
            Some(key) => {
                let (written_key, rest) = content.split_once(": ").unwrap_or((content.trim_end_matches(':'), ""));
                let is_as_written = written_key.trim_matches(['"', '\'']) == key.as_str();
                (format!("{start}{}:", if is_as_written { written_key } else { key }), rest.trim_start())
            }
            None => (format!("{start}-"), content),
        };
        let deeper = format!("{indent}  ");
        let has_children = value.entries_at(&[]).next().is_some() || !value.items_at(&[]).is_empty();
        if has_children && !written.starts_with(['{', '[']) {
            if key.is_none() {
                return self.collection(value, before, &format!("{label} "), &deeper);
            }
            self.out += &format!("{label}{comment}\n");
            let indent = if value.as_list().is_some() { indent } else { &deeper };
            return self.collection(value, before, indent, indent);
        }
        let text = match value.as_str() {
            Some(text) if text.contains('\n') && !written.starts_with('"') => {
                // The lines of the old block are not comments, whatever they start with.
                self.next_line += before.and_then(Node::as_str).map_or(0, |old| old.lines().count());
                yaml::write_all([value]).trim_end().replace("\n  ", &format!("\n{deeper}"))
            }
            _ => flow(value, written),
        };
        self.out += format!("{label} {text}{comment}").trim_end();
        self.out.push('\n');
    }
}

/// The comment has the space before it.
fn split_comment(line: &str) -> (&str, &str) {
    let is_outside_quotes =
        |at: &usize| ['"', '\''].iter().all(|quote| line[..*at].matches(*quote).count().is_multiple_of(2));
    let (content, comment) =
        line.split_at(line.match_indices(" #").map(|(at, _)| at).find(is_outside_quotes).unwrap_or(line.len()));
    (content.trim_end(), comment)
}

/// `node` on one line, with the order and the quotes that it has in `source`.
fn flow(node: &Node, source: &str) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match &node.value {
        Value::List(items) => format!("[{}]", joined(items.iter().map(|item| flow(item, source)).collect())),
        Value::Map(map) => {
            let entries =
                in_order(map, source).into_iter().map(|(key, value)| format!("{key}: {}", flow(value, source)));
            format!("{{{}}}", joined(entries.collect()))
        }
        Value::String(text) if node.spelling.is(Spelling::QUOTED) && !source.starts_with(['|', '>']) => {
            let single = format!("'{}'", text.as_str().replace('\'', "''"));
            if source.starts_with('\'') || source.contains(&single) {
                single
            } else {
                Node::from(text.clone()).to_json()
            }
        }
        Value::String(text) if yaml::plain_scalar(text) == *node && !yaml::reads_as_string(text) => text.to_string(),
        Value::String(text) if scalar::text(node) == *text && yaml::needs_quotes(text) => {
            yaml::write_all([node]).lines().map(str::trim).collect::<Vec<_>>().join(" ")
        }
        _ => scalar::text(node).into(),
    }
}

fn in_order<'a>(map: &'a Map, source: &str) -> Vec<(&'a Text, &'a Node)> {
    let mut entries: Vec<_> = map.iter().collect();
    entries.sort_by_key(|(key, _)| source.find(&format!("{key}:")).unwrap_or(usize::MAX));
    entries
}
