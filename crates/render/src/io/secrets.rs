//! Collects the values that are secret, and takes them out of messages.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node, Value};

const HIDDEN: &str = "(hidden)";
/// The length from which a secret is hidden anywhere.
/// A shorter one is hidden only in quotes, or no message could be read.
const HIDDEN_ANYWHERE: usize = 4;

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

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub fn matching(&self, test: impl Fn(&str) -> bool) -> Vec<String> {
        self.0.lock().iter().filter(|it| test(it)).cloned().collect()
    }

    pub fn all(&self) -> BTreeSet<String> {
        self.0.lock().clone()
    }

    pub fn hide_in(&self, diagnostics: &mut [Diagnostic]) {
        if diagnostics.is_empty() {
            return;
        }
        let mut forms: Vec<String> = self.all().iter().flat_map(|secret| forms_of(secret)).collect();
        forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
        let first_short = forms.partition_point(|form| form.len() >= HIDDEN_ANYWHERE);
        let (long, short) = forms.split_at_mut(first_short);
        for Diagnostic { message, notes, hint, .. } in diagnostics {
            for text in notes.iter_mut().chain(hint).chain([message]) {
                for form in &*long {
                    *text = text.replace(form, HIDDEN);
                }
                *text = hide(std::mem::take(text), short);
            }
        }
    }
}

/// Lists the ways in which a message may spell a secret: line by line, escaped, in base64, or as a number.
fn forms_of(secret: &str) -> Vec<String> {
    let quoted = Node::from(secret).to_json();
    let lines = secret.lines().map(|line| line.trim().to_owned());
    lines.chain([quoted[1..quoted.len() - 1].to_owned(), STANDARD.encode(secret)]).chain(as_a_number(secret)).collect()
}

/// Spells a number as a schema's validator prints it: in groups of three, and as the digits before an exponent.
fn as_a_number(secret: &str) -> Vec<String> {
    let Some(number) = secret.parse::<u64>().ok().filter(|number| *number >= 1000) else { return Vec::new() };
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    let scientific = format!("{:e}", number as f64);
    vec![groups.join(","), scientific.split('e').next().unwrap_or_default().to_owned()]
}

/// Replaces each secret where it stands alone, and so is not by chance a part of a word or a path.
pub(crate) fn hide(mut text: String, secrets: &mut [String]) -> String {
    let joins = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    for secret in secrets.iter().filter(|secret| !secret.trim().is_empty()) {
        let places: Vec<usize> = text.match_indices(secret).map(|(at, _)| at).collect();
        for at in places.into_iter().rev() {
            let before = &text[..at];
            let after = &text[at + secret.len()..];
            let is_in_path = after.starts_with('/') || (before.ends_with(['/', '.']) && !before.ends_with("//"));
            let is_quoted = before.ends_with(['"', '\'', '`']) && after.starts_with(['"', '\'', '`']);
            let stands_alone = !(before.ends_with(joins) || after.starts_with(joins) || is_in_path);
            if is_quoted || (stands_alone && secret.len() >= HIDDEN_ANYWHERE) {
                text.replace_range(at..at + secret.len(), HIDDEN);
            }
        }
    }
    text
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
