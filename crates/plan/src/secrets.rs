//! Keeps secret values out of everything that is shown.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use windlass_manifest::{FieldPath, Node, Object, ObjectId, Segment, Value};

use crate::kinds::is_secret;
use crate::marks::{CHECKSUM, DIGEST, KUBECTL_RECORD};

pub const HIDDEN: &str = "(hidden)";
const MASK: &str = "***";
/// Masking a shorter value wherever it stands would garble ordinary text, and so give the value away.
const SHORTEST: usize = 4;
/// A value shorter than this is masked only where it stands as a word.
const SHORTEST_INSIDE_WORDS: usize = 8;
/// An automaton takes many times the memory of its patterns, so longer values are searched for one by one.
const LONGEST_IN_FINDER: usize = 1024;

/// Masks the values of known Secrets, plain or base64, in any text.
#[derive(Clone, Default)]
pub struct Redactor {
    values: BTreeSet<String>,
    finder: Option<AhoCorasick>,
    long_values: Vec<String>,
}

impl Redactor {
    /// This redactor, knowing the Secrets among `objects` too.
    pub fn learning<'a>(&self, objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut values = self.values.clone();
        for secret in objects.into_iter().filter(|object| object.is("", "Secret")) {
            for (_, encoded) in secret.entries_at(&["data"]) {
                let encoded = scalar_text(encoded);
                if let Ok(plain) = STANDARD.decode(encoded.replace(['\r', '\n'], "")) {
                    values.extend(spellings(&String::from_utf8_lossy(&plain)));
                }
                values.insert(encoded);
            }
            values.extend(secret.entries_at(&["stringData"]).flat_map(|(_, plain)| spellings(&scalar_text(plain))));
        }
        values.retain(|value| value.len() >= SHORTEST);
        let (long_values, short): (Vec<_>, Vec<_>) =
            values.iter().cloned().partition(|it| it.len() > LONGEST_IN_FINDER);
        // The texts are short and few, so a faster automaton would not repay its making.
        let build = || AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(short).ok();
        let finder = if values.is_empty() { None } else { build() };
        Self { values, finder, long_values }
    }

    pub fn redact(&self, text: &str) -> String {
        let Some(finder) = &self.finder else { return text.into() };
        let is_word = |c: Option<char>| c.is_some_and(char::is_alphanumeric);
        let mut found: Vec<_> = (finder.find_overlapping_iter(text).map(|found| found.range()))
            .filter(|range| {
                range.len() >= SHORTEST_INSIDE_WORDS
                    || !(is_word(text[..range.start].chars().next_back()) || is_word(text[range.end..].chars().next()))
            })
            .collect();
        for value in self.long_values.iter().filter(|value| value.len() <= text.len()) {
            found.extend(text.match_indices(value).map(|(start, _)| start..start + value.len()));
        }
        found.sort_by_key(|range| range.start);
        let (mut masked, mut done) = (String::new(), 0);
        for range in found {
            if range.start >= done {
                masked.extend([&text[done..range.start], MASK]);
            }
            done = done.max(range.end);
        }
        masked + &text[done..]
    }

    /// A set's member is a value, though it stands in a path.
    pub(crate) fn redact_path(&self, path: &FieldPath) -> String {
        let redacted = path.0.iter().map(|segment| match segment {
            Segment::Member(member) => Segment::Member(self.redact(&scalar_text(member)).into()),
            other => other.clone(),
        });
        FieldPath(redacted.collect()).to_string()
    }

    /// `value`, which stands at `path` of the object `id`, as it may be shown.
    pub(crate) fn mask(&self, id: &ObjectId, path: &FieldPath, value: &Node) -> Node {
        let is_secret_data = is_secret(id) && (path.starts_with(&["data"]) || path.starts_with(&["stringData"]));
        let is_opaque = matches!(path.0.last(), Some(Segment::Field(key)) if [KUBECTL_RECORD, CHECKSUM, DIGEST].contains(&key.as_str()));
        let inner = |segment, child| self.mask(id, &path.join(segment), child);
        match &value.value {
            Value::Map(map) => {
                let entries = map.iter().map(|(key, child)| (key.clone(), inner(Segment::Field(key.clone()), child)));
                Value::Map(entries.collect()).into()
            }
            _ if is_secret_data || is_opaque => HIDDEN.into(),
            Value::List(items) => {
                Value::List(items.iter().enumerate().map(|(n, item)| inner(Segment::Index(n), item)).collect()).into()
            }
            Value::String(text) => self.redact(text).into(),
            Value::Number(_) if self.values.contains(&value.to_json()) => MASK.into(),
            _ => value.clone(),
        }
    }
}

/// An unquoted password may have been read as a number.
fn scalar_text(node: &Node) -> String {
    node.as_str().map_or_else(|| node.to_json(), String::from)
}

/// The forms in which a value turns up: as it is, encoded, quoted by the server, and line by line in a log.
fn spellings(plain: &str) -> Vec<String> {
    let quoted = Node::from(plain).to_json();
    let quoted = &quoted[1..quoted.len() - 1];
    let as_go_quotes = quoted.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e");
    let whole = [plain.into(), plain.trim().into(), STANDARD.encode(plain), quoted.into(), as_go_quotes];
    // Within a longer text's base64, such as that of `user:password`, a value has one of three alignments.
    let aligned = (0..3).filter_map(|skipped| plain.trim().as_bytes().get(skipped..));
    let embedded = aligned.map(|bytes| STANDARD.encode(&bytes[..bytes.len() / 3 * 3]));
    let embedded = embedded.filter(|encoded| encoded.len() >= SHORTEST_INSIDE_WORDS);
    let lines = plain.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_INSIDE_WORDS);
    whole.into_iter().chain(embedded).chain(lines.map(String::from)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn known_values_are_masked_in_every_spelling() {
        let secret: Object = json!({"apiVersion": "v1", "kind": "Secret",
            "data": {"a": STANDARD.encode("hunter2-hunter2\n")},
            "stringData": {"b": "root", "c": "say \"friend\"", "d": "first line\nsecond line", "e": 123456, "f": "on",
                           "g": "hunter2-extended", "h": "Tr0ub4dor&3"}})
        .into();
        let redactor = Redactor::default().learning([&secret]);
        for (text, want) in [
            ("url=db://u:hunter2-hunter2@host", "url=db://u:***@host"),
            ("got aHVudGVyMi1odW50ZXIyCg==.", "got ***."),
            ("user root, not rooted", "user ***, not rooted"),
            ("cm9vdA==", "***"),
            (r#"value "say \"friend\"""#, r#"value "***""#),
            ("log: second line", "log: ***"),
            (r"Tr0ub4dor\u00263", "***"),
            ("dXNlcjpodW50ZXIyLWh1bnRlcjI=", "dXNlcjpo***cjI="),
            ("pin 123456 is on", "pin *** is on"),
            ("hunter2-hunter2-extended!", "***!"),
        ] {
            assert_eq!(redactor.redact(text), want);
        }
    }

    #[test]
    fn a_long_value_is_masked_too() {
        let long = "0123456789".repeat(90_000);
        let secret: Object = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"a": long}}).into();
        assert_eq!(
            Redactor::default().learning([&secret]).redact(&format!("got {long}, twice: {long}")),
            "got ***, twice: ***"
        );
    }
}
