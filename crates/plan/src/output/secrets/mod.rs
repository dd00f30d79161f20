//! Keeps secret values out of everything that is shown.

mod names;
mod spellings;

use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
pub(crate) use names::hide_keys;
pub use names::in_names;
use spellings::{folded_in, spellings};
use windlass_manifest::{FieldPath, Node, Object, ObjectId, Segment, Text, Value, decode_data};

use crate::input::kinds::is_secret;
use crate::record::marks::{CHECKSUM, DIGEST, KUBECTL_LAST_APPLIED};

/// What is shown in the place of a whole value that is secret by where it stands.
pub const HIDDEN: &str = "(hidden)";
/// What is shown in the place of a known secret value within a text.
pub(crate) const MASK: &str = "***";
/// The shortest value that is masked. Masking a shorter one would garble ordinary text, and so give the value away.
const SHORTEST: usize = 4;
/// A value shorter than this is masked only where it stands as a word.
const SHORTEST_INSIDE_WORDS: usize = 8;
/// Values longer than this are searched for one by one, since an automaton takes many times the memory of its patterns.
const LONGEST_IN_FINDER: usize = 1024;
/// The characters that are shown of a message.
const LONGEST_LINE: usize = 300;

/// Masks the values of known Secrets, plain or base64, in any text.
#[derive(Clone, Default)]
pub struct Redactor {
    /// Every spelling of every known value.
    values: BTreeSet<String>,
    /// The values from SOPS or a variable. A short one is masked where it is a whole value, and a long one in keys too.
    substituted: BTreeSet<String>,
    /// An automaton that finds any of `values` but the long ones.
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
                if let Some(plain) = decode_data(&encoded) {
                    values.extend(spellings(&String::from_utf8_lossy(&plain)));
                }
                values.insert(encoded);
            }
            for (_, plain) in secret.entries_at(&["stringData"]) {
                values.extend(spellings(&scalar_text(plain)));
            }
        }
        Self::of(values, self.substituted.clone())
    }

    /// This redactor, knowing these values too.
    pub fn knowing<'a>(&self, secrets: impl IntoIterator<Item = &'a String>) -> Self {
        let mut values = self.values.clone();
        let mut substituted = self.substituted.clone();
        for secret in secrets.into_iter().filter(|secret| !secret.trim().is_empty()) {
            values.extend(spellings(secret));
            substituted.insert(secret.clone());
        }
        Self::of(values, substituted)
    }

    /// This redactor, knowing these scalars too, unless it can mask them already.
    pub(crate) fn knowing_scalars<'a>(self, scalars: impl IntoIterator<Item = &'a Node>) -> Self {
        let unknown: Vec<_> = scalars.into_iter().filter(|value| !self.finds_in(value)).map(scalar_text).collect();
        if unknown.is_empty() { self } else { self.knowing(&unknown) }
    }

    fn of(mut values: BTreeSet<String>, substituted: BTreeSet<String>) -> Self {
        values.retain(|value| value.len() >= SHORTEST);
        let (long_values, short_values): (Vec<_>, Vec<_>) =
            values.iter().cloned().partition(|value| value.len() > LONGEST_IN_FINDER);
        let finder = if values.is_empty() {
            None
        } else {
            // The texts are short and few, so a faster automaton would not repay its making.
            AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(short_values).ok()
        };
        Self { values, substituted, finder, long_values }
    }

    /// Whether a known value stands anywhere in `value`.
    pub(crate) fn finds_in(&self, value: &Node) -> bool {
        if self.knows_nothing() {
            return false;
        }
        match &value.value {
            Value::Map(map) => map.iter().any(|(_, child)| self.finds_in(child)),
            Value::List(items) => items.iter().any(|item| self.finds_in(item)),
            Value::String(text) => self.is_known(text) || self.redact(text) != text.as_str(),
            Value::Number(_) => self.is_known(&value.to_json()),
            Value::Null | Value::Bool(_) => false,
        }
    }

    pub(crate) fn knows_nothing(&self) -> bool {
        self.values.is_empty() && self.substituted.is_empty()
    }

    fn is_known(&self, text: &str) -> bool {
        self.values.contains(text) || self.substituted.contains(text)
    }

    /// `text` with every known value masked. Values that overlap get one mask.
    pub fn redact(&self, text: &str) -> String {
        masked(text, self.find(text))
    }

    /// A chart's notes with every known value masked, but where it is merely a part of the name or a key of one of
    /// the `objects`. The user `admin` is no reason to garble the command that reads the key `admin-password`.
    pub(crate) fn redact_notes<'a>(&self, notes: &str, objects: impl Iterator<Item = &'a Object>) -> String {
        let mut found = self.find(notes);
        if found.is_empty() {
            return notes.into();
        }
        for object in objects {
            let keys = ["data", "stringData"].into_iter().flat_map(|map| object.entries_at(&[map]));
            let names = keys.map(|(key, _)| key.as_str()).chain([object.name()]);
            for name in names.filter(|name| self.redact_key(name) == **name) {
                for (start, _) in notes.match_indices(name) {
                    found.retain(|hit| hit.start < start || hit.end > start + name.len() || hit.len() == name.len());
                }
            }
        }
        masked(notes, found)
    }

    /// `text` as one short line, with every known value masked. This is how a controller's message is shown.
    ///
    /// The mask comes first, since a value that has been cut or folded would not be found.
    pub fn redact_to_line(&self, text: &str) -> String {
        let masked = self.redact(text);
        let words = masked.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        // Folding may itself put together a value that the text has with other white space.
        let line = self.redact(&words.collect::<Vec<_>>().join(" "));
        match line.char_indices().nth(LONGEST_LINE) {
            Some((end, _)) => format!("{}...", &line[..end]),
            None => line,
        }
    }

    /// Where known values stand in `text`, in the order of their starts.
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let Some(finder) = &self.finder else { return found };
        for hit in finder.find_overlapping_iter(text) {
            if hit.len() >= SHORTEST_INSIDE_WORDS || stands_as_word(text, hit.range()) {
                found.push(hit.range());
            }
        }
        for value in self.long_values.iter().filter(|value| value.len() <= text.len()) {
            found.extend(text.match_indices(value).map(|(start, _)| start..start + value.len()));
        }
        if text.contains('\n') {
            for value in self.values.iter().filter(|value| value.len() >= SHORTEST_INSIDE_WORDS && value.contains(' '))
            {
                found.extend(folded_in(text, value));
            }
        }
        found.sort_by_key(|range| range.start);
        found
    }

    fn redact_key(&self, key: &str) -> Text {
        let mut key = Text::from(key);
        // In reverse order, a value is replaced before the shorter ones that it starts with.
        for value in self.substituted.iter().rev().filter(|value| value.len() >= SHORTEST_INSIDE_WORDS) {
            key = key.replace(value, MASK);
        }
        key
    }

    /// The places in `root` that hold a known value. Each is a list of keys and indexes, which [`value_at`] follows.
    pub(crate) fn places_in(&self, root: &Node) -> Vec<Vec<String>> {
        let mut places = Vec::new();
        self.collect_places(root, Vec::new(), &mut places);
        places
    }

    fn collect_places(&self, value: &Node, place: Vec<String>, places: &mut Vec<Vec<String>>) {
        if !self.finds_in(value) {
            return;
        }
        let below = |part: String| [place.as_slice(), &[part]].concat();
        match &value.value {
            Value::Map(map) => {
                // The places are stored in the open, so none may lead through a key that holds a secret.
                for (key, child) in map.iter().filter(|(key, _)| self.redact_key(key) == **key) {
                    self.collect_places(child, below(key.to_string()), places);
                }
            }
            Value::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.collect_places(item, below(index.to_string()), places);
                }
            }
            _ => places.push(place),
        }
    }

    /// A path as it may be shown. A set's member is a value, though it stands in a path.
    pub(crate) fn redact_path(&self, path: &FieldPath) -> String {
        let redact_key_value = |value: &Node| match value.as_str() {
            Some(text) => self.redact_key(text).into(),
            None => value.clone(),
        };
        let redacted = path.0.iter().map(|segment| match segment {
            Segment::Member(member) => Segment::Member(self.redact(&scalar_text(member)).into()),
            Segment::Field(key) => Segment::Field(self.redact_key(key)),
            Segment::Key(fields) => {
                Segment::Key(fields.iter().map(|(name, value)| (name.clone(), redact_key_value(value))).collect())
            }
            Segment::Index(_) => segment.clone(),
        });
        FieldPath(redacted.collect()).to_string()
    }

    /// `value`, which stands at `path` of the object `id`, as it may be shown.
    pub(crate) fn mask(&self, id: &ObjectId, path: &FieldPath, value: &Node) -> Node {
        let mask_child = |segment, child| self.mask(id, &path.join(segment), child);
        match &value.value {
            Value::Map(map) => {
                let entries = map
                    .iter()
                    .map(|(key, child)| (self.redact_key(key), mask_child(Segment::Field(key.clone()), child)));
                Value::Map(entries.collect()).into()
            }
            _ if is_always_hidden(id, path) => HIDDEN.into(),
            Value::List(items) => {
                let items = items.iter().enumerate().map(|(index, item)| mask_child(Segment::Index(index), item));
                Value::List(items.collect()).into()
            }
            Value::String(_) | Value::Number(_) if self.is_known(&scalar_text(value)) => MASK.into(),
            Value::String(text) => self.redact(text).into(),
            _ => value.clone(),
        }
    }
}

/// `text` with a mask for each of the ranges, which are in the order of their starts.
fn masked(text: &str, ranges: Vec<Range<usize>>) -> String {
    let mut masked = String::new();
    let mut done = 0;
    for range in ranges {
        if range.start >= done {
            masked.push_str(&text[done..range.start]);
            masked.push_str(MASK);
        }
        done = done.max(range.end);
    }
    masked + &text[done..]
}

/// Whether the field is a Secret's data, or an annotation that may repeat such data or be derived from it.
fn is_always_hidden(id: &ObjectId, path: &FieldPath) -> bool {
    if is_secret(id) && (path.starts_with(&["data"]) || path.starts_with(&["stringData"])) {
        return true;
    }
    matches!(path.0.last(), Some(Segment::Field(key)) if [KUBECTL_LAST_APPLIED, CHECKSUM, DIGEST].contains(&key.as_str()))
}

/// Whether no letter or digit touches this part of `text`.
fn stands_as_word(text: &str, range: Range<usize>) -> bool {
    !text[..range.start].ends_with(char::is_alphanumeric) && !text[range.end..].starts_with(char::is_alphanumeric)
}

/// The value at a place that [`Redactor::places_in`] has given.
pub(crate) fn value_at<'a>(root: &'a Node, place: &[String]) -> Option<&'a Node> {
    let mut node = root;
    for part in place {
        node = match node.as_list() {
            Some(items) => items.get(part.parse::<usize>().ok()?)?,
            None => node.get(part)?,
        };
    }
    Some(node)
}

/// A scalar as text. An unquoted password may have been read as a number.
fn scalar_text(node: &Node) -> String {
    node.as_str().map_or_else(|| node.to_json(), String::from)
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_message_is_masked_before_it_is_cut_or_folded() {
        let token = "t0ken".repeat(72);
        let redactor = Redactor::default().knowing(&[token.clone(), "ab\ncd\nef".into(), "open sesame".into()]);
        for (text, want) in [
            (format!("bad token {token}, sorry"), "bad token ***, sorry".to_owned()),
            ("got ab\ncd\nef\tand\x1b more\n".into(), "got *** and more".into()),
            ("got open\t\tsesame".into(), "got ***".into()),
            ("é".repeat(999), "é".repeat(300) + "..."),
        ] {
            assert_eq!(redactor.redact_to_line(&text), want);
        }
    }

    #[test]
    fn known_values_are_masked_in_every_spelling() {
        let secret: Object = json!({"apiVersion": "v1", "kind": "Secret",
            "data": {"a": STANDARD.encode("hunter2-hunter2\n")},
            "stringData": {"b": "root", "c": "say \"friend\"", "d": "first line\nsecond line", "e": 123456, "f": "on",
                           "g": "hunter2-extended", "h": "Tr0ub4dor&3", "i": "it's a long phrase", "j": 48151623429_u64}})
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
            ("<p>Tr0ub4dor&amp;3</p>", "<p>***</p>"),
            ("db://u:Tr0ub4dor%263@host", "db://u:***@host"),
            ("p: 'it''s a long\n  phrase'", "p: '***'"),
            ("pin: 4.8151623429e+10", "pin: ***"),
            ("pin 123456 is on", "pin *** is on"),
            ("hunter2-hunter2-extended!", "***!"),
        ] {
            assert_eq!(redactor.redact(text), want);
        }
    }

    #[test]
    fn words_that_touch_are_no_folded_value() {
        let redactor = Redactor::default().knowing(&["group_by:\n- namespace".into()]);
        assert_eq!(redactor.redact("kubectl --namespace a\n-\n  namespace"), "kubectl --namespace a\n***");
    }

    #[test]
    fn the_notes_keep_the_names_and_keys_that_a_value_is_a_part_of() {
        let secret: Object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "shop-admin"},
            "stringData": {"user": "admin", "admin-password": "shop-admin", "for-t0ps3cret": "x"}})
        .into();
        let redactor = Redactor::default().knowing(&["t0ps3cret".into()]).learning([&secret]);
        for (notes, want) in [
            ("{.data.admin-password} of admin", "{.data.admin-password} of ***"),
            ("the password is shop-admin", "the password is ***"),
            ("admin-page", "***-page"),
            ("{.data.for-t0ps3cret}", "{.data.for-***}"),
        ] {
            assert_eq!(redactor.redact_notes(notes, [&secret].into_iter()), want);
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
