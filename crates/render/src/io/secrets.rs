//! Collects the values that are secret, and takes them out of messages.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, Value};
use windlass_secrets::{Finder, HIDDEN, Patterns, SHORTEST, is_ordinary, replace_ranges, spellings};

/// The values that came from SOPS or from a Secret during one render. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<Mutex<BTreeSet<String>>>);

impl Secrets {
    pub fn add(&self, text: &str) {
        if !text.trim().is_empty() {
            self.0.lock().insert(text.to_owned());
        }
    }

    /// Adds a text, and its leaves if it is a document of settings.
    pub fn add_with_contents(&self, text: &str) {
        self.add(text);
        if text.contains(':') {
            let documents = yaml::parse(text, FileName::new("secret"), Dialect::Settings).unwrap_or_default();
            for document in documents.iter().filter(|it| it.as_map().is_some()) {
                self.add_leaves(document);
            }
        }
    }

    pub fn add_leaves(&self, node: &Node) {
        match &node.value {
            Value::Null => {}
            Value::String(text) => self.add(text),
            Value::List(items) => {
                for item in items.iter() {
                    self.add_leaves(item);
                }
            }
            Value::Map(map) => {
                for (_, value) in map.iter() {
                    self.add_leaves(value);
                }
            }
            Value::Bool(_) | Value::Number(_) => self.add(&node.to_json()),
        }
    }

    pub fn contains(&self, text: &str) -> bool {
        self.0.lock().contains(text)
    }

    pub fn matching(&self, test: impl Fn(&str) -> bool) -> Vec<String> {
        self.0.lock().iter().filter(|it| test(it)).cloned().collect()
    }

    pub fn all(&self) -> BTreeSet<String> {
        self.0.lock().clone()
    }

    pub fn hide_in(&self, diagnostics: &mut [Diagnostic]) {
        if !diagnostics.is_empty() {
            hide_in(&self.all(), diagnostics);
        }
    }
}

/// Takes each of the secrets out of the messages.
pub fn hide_in(secrets: &BTreeSet<String>, diagnostics: &mut [Diagnostic]) {
    let finder = Finder::from_iter(secrets);
    // A message is short, so each line of a secret is hidden anywhere in it, even one that a plan would take for chance.
    let lines = secrets.iter().flat_map(|secret| secret.lines()).map(|line| line.trim().to_owned());
    let (long, short): (Vec<_>, Vec<_>) = lines.partition(|line| line.len() > SHORTEST);
    let long = Patterns::from_iter(long);
    for Diagnostic { message, notes, hint, .. } in diagnostics {
        for text in notes.iter_mut().chain(hint).chain([message]) {
            let places = [finder.find(text), long.find(text.as_bytes())].concat();
            *text = hide(&replace_ranges(text, places, HIDDEN), &short);
        }
    }
}

/// Hides values that may or may not be secret, such as all that a chart is given. Each is hidden where it stands alone,
/// and so is not by chance a part of a word or a path. The shortest are hidden only in quotes.
pub(crate) fn hide(text: &str, values: &[String]) -> String {
    if text.is_empty() {
        return String::new();
    }
    let joins = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    let mut places = Vec::new();
    for spelling in values.iter().flat_map(|value| spellings(value)).filter(|spelling| !spelling.is_empty()) {
        let is_telling = spelling.len() > SHORTEST || (spelling.len() == SHORTEST && !is_ordinary(spelling.as_bytes()));
        for (at, _) in text.match_indices(&spelling) {
            let (before, after) = (&text[..at], &text[at + spelling.len()..]);
            let is_in_path = after.starts_with('/') || (before.ends_with(['/', '.']) && !before.ends_with("//"));
            let is_quoted = before.ends_with(['"', '\'', '`']) && after.starts_with(['"', '\'', '`']);
            let stands_alone = !(before.ends_with(joins) || after.starts_with(joins) || is_in_path);
            // A message of helm's names a line and a column between colons.
            let is_a_position = before.ends_with(':') && spelling.len() == SHORTEST && after.starts_with([':', ')']);
            if is_quoted || (stands_alone && is_telling && !is_a_position) {
                places.push(at..at + spelling.len());
            }
        }
    }
    replace_ranges(text, places, HIDDEN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_however_a_message_spells_it() {
        let secrets = Secrets::default();
        for secret in ["a\"b\nsecond", "pass", "x1"] {
            secrets.add(secret);
        }
        let mut problems = [Diagnostic::error(r#"bad/passx "a\"b\nsecond" cGFzcw=="#).note("second").hint("`x1` x12")];
        secrets.hide_in(&mut problems);
        let want = Diagnostic::error(r#"bad/(hidden)x "(hidden)" (hidden)"#).note("(hidden)").hint("`(hidden)` x12");
        assert_eq!(problems, [want]);

        secrets.add("9182736455");
        let mut problems = [Diagnostic::error("got 9.182736455×10⁰⁹, or 9,182,736,455")];
        secrets.hide_in(&mut problems);
        assert_eq!(problems[0].message, "got (hidden)×10⁰⁹, or (hidden)");
    }
}
