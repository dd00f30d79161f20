//! Variables, as in Flux's `postBuild`.
//!
//! Flux prints an object as YAML, replaces in that text, and reads it again. Here each string is treated by itself as it
//! would have fared, so that every node keeps its position and no value can reach beyond the string that it stands in.

mod expand;
mod secrecy;
#[cfg(test)]
mod tests;
pub(crate) mod types;

use std::collections::{BTreeMap, BTreeSet};

use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Map, Node, Object, Position, Text, Value};

use crate::bounds;
use crate::io::files::relocate;
use crate::io::secrets::Secrets;
use expand::{Expansion, Fault, expand};

const SWITCH: &str = "kustomize.toolkit.fluxcd.io/substitute";
const BLANKS: [char; 3] = [' ', '\t', '\r'];

#[derive(Clone, Debug, Default)]
pub struct Variables {
    pub values: BTreeMap<String, String>,
    /// The names of those whose values came from a Secret.
    pub secret: BTreeSet<String>,
    /// An undefined variable is empty, and no error.
    pub lenient: bool,
    /// The objects are those of Flux's own documents. Quotes then keep no spelling, and only `disabled` exempts one.
    pub as_flux: bool,
}

impl Variables {
    /// Gives a variable its value, in place of any earlier one.
    pub fn set(&mut self, name: &str, value: String, is_secret: bool) {
        self.values.insert(name.into(), value);
        if is_secret {
            self.secret.insert(name.into());
        } else {
            self.secret.remove(name);
        }
    }

    /// Whether the object asks that no variable be replaced in it.
    fn is_exempt(&self, object: &Object) -> bool {
        let switches = [object.label(SWITCH), object.annotation(SWITCH)];
        switches
            .iter()
            .flatten()
            .any(|value| *value == "disabled" || (!self.as_flux && value.eq_ignore_ascii_case("disabled")))
    }

    /// Whether any variables could change the object.
    pub fn could_change(&self, object: &Object) -> bool {
        !self.is_exempt(object) && has_syntax(&object.to_json())
    }

    /// Replaces the variables in an object that has been rendered. `secret_values` gains all that must be masked.
    pub fn replace_in(&self, object: &mut Object, secret_values: &mut BTreeSet<String>) -> Result<(), Vec<Diagnostic>> {
        let secrets = Secrets::default();
        for value in secret_values.iter() {
            secrets.add(value);
        }
        self.note_secrets(&secrets);
        let mut replacer = Replacer::new(self, &secrets);
        replacer.in_object(object);
        let mut outcome = replacer.finish();
        if let Err(problems) = &mut outcome {
            secrets.hide_in(problems);
        }
        *secret_values = secrets.all();
        outcome
    }

    fn value(&self, name: &str) -> Option<String> {
        self.values.get(name).map(|value| value.replace(['\r', '\n'], ""))
    }

    pub(crate) fn note_secrets(&self, secrets: &Secrets) {
        for name in &self.secret {
            if let Some(value) = self.values.get(name) {
                secrets.add(value);
            }
            if let Some(value) = self.value(name) {
                secrets.add(&value);
            }
        }
    }
}

/// Replaces variables, and gathers all that is wrong on the way.
pub(crate) struct Replacer<'a> {
    variables: &'a Variables,
    secrets: &'a Secrets,
    /// The secrets that have variables in them, or look as if they had.
    templated_secrets: Vec<String>,
    problems: Vec<Diagnostic>,
    /// The bytes that variables have given so far. Beyond the limit, no more are replaced.
    size: usize,
}

impl<'a> Replacer<'a> {
    pub fn new(variables: &'a Variables, secrets: &'a Secrets) -> Self {
        Self { variables, secrets, templated_secrets: secrets.matching(has_syntax), problems: Vec::new(), size: 0 }
    }

    pub fn finish(mut self) -> Result<(), Vec<Diagnostic>> {
        self.problems.sort_by_cached_key(|it| (it.position.map(|at| (at.file.text(), at.line)), it.message.clone()));
        self.problems.dedup();
        if self.problems.is_empty() { Ok(()) } else { Err(self.problems) }
    }

    /// Whether the object has changed.
    pub fn in_object(&mut self, object: &mut Object) -> bool {
        let names = [object.name(), object.namespace()].into_iter().filter(|name| has_syntax(name));
        names.for_each(|name| self.note_secrets_in_name(name));
        let has_changed = !self.variables.is_exempt(object) && self.in_tree(object);
        if has_changed {
            types::fit_to_kind(object);
        }
        has_changed
    }

    pub fn in_tree(&mut self, node: &mut Node) -> bool {
        self.replaced(node, None).map(|new| *node = new).is_some()
    }

    /// Substitutes the variables in a file that is yet to be parsed, whose own quotes therefore count.
    pub fn in_file(&mut self, text: &str, file: FileName) -> String {
        text.split_inclusive('\n')
            .zip(1..)
            .map(|(text, line)| self.in_text(text, Some(Position { file, line })))
            .collect()
    }

    pub fn in_text(&mut self, text: &str, at: Option<Position>) -> String {
        self.expanded(text, at).map_or_else(|| text.to_owned(), |(text, _)| text)
    }

    /// Nothing if the node stays as it is.
    fn replaced(&mut self, node: &Node, outer: Option<Position>) -> Option<Node> {
        let at = node.position.or(outer);
        let value = match &node.value {
            Value::String(text) => {
                let new = self.scalar(text, !node.spelling.has_bare_variable(), at)?;
                return Some(Node { position: node.position, ..new });
            }
            Value::List(items) => {
                let new: Vec<_> = items.iter().map(|item| self.replaced(item, at)).collect();
                new.iter().any(Option::is_some).then_some(())?;
                Value::List(new.into_iter().zip(items).map(|(new, old)| new.unwrap_or_else(|| old.clone())).collect())
            }
            Value::Map(map) => Value::Map(self.map(map, at)?),
            _ => return None,
        };
        Some(Node::new(value, node.position))
    }

    fn map(&mut self, map: &Map, at: Option<Position>) -> Option<Map> {
        let new: Vec<_> =
            map.iter().map(|(key, value)| (self.key(key, value.position.or(at)), self.replaced(value, at))).collect();
        new.iter().any(|(key, value)| key.is_some() || value.is_some()).then_some(())?;
        let entries = new.into_iter().zip(map.iter()).map(|((new_key, new_value), (key, value))| {
            (new_key.unwrap_or_else(|| key.clone()), new_value.unwrap_or_else(|| value.clone()))
        });
        let new: Map = entries.collect();
        if new.len() < map.len() {
            self.problems.push(Diagnostic::error("with their variables replaced, two keys here are the same").at(at));
        }
        Some(new)
    }

    fn key(&mut self, key: &str, at: Option<Position>) -> Option<Text> {
        let (text, _) = self.expanded(key, at)?;
        self.note_secrets_in_name(key);
        Some(match reread(key, &text, at) {
            Value::String(unquoted) => unquoted,
            _ => text.into(),
        })
    }

    fn note_secrets_in_name(&self, written: &str) {
        let Ok(Expansion { text: name, secrets, .. }) = expand(written, self.variables) else { return };
        secrets.iter().flat_map(|secret| secrecy::in_name(secret, &name)).for_each(|part| self.secrets.add(part));
    }

    fn scalar(&mut self, written: &str, is_quoted: bool, at: Option<Position>) -> Option<Node> {
        let (text, is_secret) = self.expanded(written, at)?;
        let node = Node::from(reread(written, &text, at));
        if node.as_str().is_none() {
            self.grow(bounds::weight(&node), at);
        }
        if is_secret && node.as_str() != Some(&text) {
            self.secrets.add_leaves(&node);
        }
        Some(with_open_type(node, &text, is_quoted, !self.variables.as_flux))
    }

    fn grow(&mut self, bytes: usize, at: Option<Position>) {
        if self.size <= bounds::MAX_BYTES && self.size + bytes > bounds::MAX_BYTES {
            self.problems.push(bounds::too_large().at(at).note("the values of variables make it grow"));
        }
        self.size += bytes;
    }

    /// The new text, and whether anything secret is in it.
    fn expanded(&mut self, text: &str, at: Option<Position>) -> Option<(String, bool)> {
        if !has_syntax(text) || self.size > bounds::MAX_BYTES {
            return None;
        }
        let off = format!("write `$${{` for a literal `${{`, or give the object the annotation {SWITCH}: disabled");
        let expansion = expand(text, self.variables).map_err(|fault| match fault {
            Fault::Malformed => Diagnostic::error("a `${` here starts no variable in any known form").hint(&off),
            Fault::TooLarge => {
                self.size = bounds::MAX_BYTES + 1;
                Diagnostic::error("the variables here are nested too deeply, or give too much text")
            }
        });
        let Expansion { text: new, undefined, secrets, cost } =
            expansion.map_err(|problem| self.problems.push(problem.at(at))).ok()?;
        self.grow(cost, at);
        for secret in &secrets {
            self.secrets.add(secret);
            secrecy::in_text(secret, text, &new).into_iter().for_each(|line| self.secrets.add(line));
        }
        let changed_secrets = Vec::from_iter(self.templated_secrets.iter().filter(|secret| text.contains(*secret)));
        for expansion in changed_secrets.iter().filter_map(|secret| expand(secret, self.variables).ok()) {
            self.secrets.add_with_contents(&expansion.text);
        }
        if !self.variables.lenient {
            for name in undefined {
                let problem = if changed_secrets.is_empty() {
                    Diagnostic::error(format!("the variable `{name}` is not defined"))
                        .hint(format!("define it, {off}"))
                        .suggest(name, self.variables.values.keys().map(String::as_str))
                } else {
                    Diagnostic::error("a variable in this secret value is not defined").hint(&off)
                };
                self.problems.push(problem.at(at));
            }
        }
        Some((new, !(secrets.is_empty() && changed_secrets.is_empty())))
    }
}

fn has_syntax(text: &str) -> bool {
    text.contains("${") || text.contains("$$")
}

/// Leaves it to the field whether `text` is meant as a string or as `read`, which YAML makes of it. Where the field takes
/// both, quotes may keep a text that would come out in another spelling.
fn with_open_type(mut read: Node, text: &str, is_quoted: bool, keeps_spelling: bool) -> Node {
    let trimmed = text.trim_matches(BLANKS);
    if let Some(string) = read.as_str() {
        let has_own_quotes = trimmed.starts_with(['"', '\'']) && string != trimmed;
        return if is_quoted && !has_own_quotes { Node::from(Value::String(text.into())) } else { read };
    }
    // A bare variable that is empty or null is how a manifest leaves a field out.
    if read.is_null() && !is_quoted {
        return read;
    }
    // A text with blanks at its ends could not be read as a number later, so it stays one until a field asks for a string.
    let is_respelled = text == trimmed && !text.is_empty() && !yaml::reads_as_string(text) && read.to_json() != text;
    if is_quoted && keeps_spelling && is_respelled {
        read.value = Value::String(text.into());
    }
    read.leave_type_open(if is_quoted { text } else { trimmed });
    read
}

/// What `text` means in the place of `written`. It stays a string wherever Flux would fail on it or cut it short.
fn reread(written: &str, text: &str, at: Option<Position>) -> Value {
    if yaml::needs_quotes(written) {
        return Value::String(text.into());
    }
    let text = text.trim_matches(BLANKS);
    let is_yaml = text.starts_with(['"', '\'', '[', '{']) || text.starts_with("!!") || !yaml::reads_as_string(text);
    let parse = || yaml::parse(&format!("value: {text}"), FileName::new("variable"), Dialect::Kubectl).ok();
    match is_yaml.then(parse).flatten().and_then(|mut documents| documents.pop()?.remove_at(&["value"])) {
        Some(mut node) => {
            relocate(&mut node, at);
            node.value
        }
        None => Value::String(text.into()),
    }
}
