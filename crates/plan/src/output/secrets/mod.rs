//! Keeps secret values out of everything that is shown.

mod names;
mod objects;

use std::collections::{BTreeSet, HashSet};

pub(crate) use names::hide_keys;
pub use names::in_names;
pub(crate) use objects::Side;
use windlass_manifest::{FieldPath, Node, Object, ObjectId, Segment, Text, Value};
use windlass_merge::Change;
pub use windlass_secrets::HIDDEN;
pub(crate) use windlass_secrets::MASK;
use windlass_secrets::{Finder, Patterns, counts_in_names, replace_ranges, secret_data};

use crate::input::kinds::is_secret;
use crate::record::marks::{CHECKSUM, DIGEST, KUBECTL_LAST_APPLIED};

/// The characters that are shown of a message.
const LONGEST_LINE: usize = 300;

/// Masks the known secret values in any text, field or path.
#[derive(Clone, Default)]
pub struct Redactor {
    finder: Finder,
    /// The values of Secrets that the finder has. Most turn up several times: desired, live and recorded.
    learnt: HashSet<Text>,
    /// The values from SOPS, a variable or a lookup. However short, one is masked where it is a field's whole value.
    substituted: BTreeSet<String>,
    /// Those of them that are masked in keys too.
    in_keys: Patterns,
}

impl Redactor {
    /// This redactor, knowing the Secrets among `objects` too.
    pub fn learning<'a>(&self, objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut redactor = self.clone();
        for value in objects.into_iter().flat_map(|object| secret_data(object)) {
            if redactor.learnt.insert(value.as_str().into()) {
                redactor.finder.add(&value);
            }
        }
        redactor
    }

    /// This redactor, knowing these values too.
    pub fn knowing<'a>(&self, secrets: impl IntoIterator<Item = &'a String>) -> Self {
        let mut redactor = self.clone();
        for secret in secrets {
            if !secret.trim().is_empty() && redactor.substituted.insert(secret.clone()) {
                redactor.finder.add(secret);
                if counts_in_names(secret) {
                    redactor.in_keys.add(secret.as_bytes());
                }
            }
        }
        redactor
    }

    /// This redactor, knowing all that `earlier` does too. A pod may still log a value that has been rotated.
    pub fn remembering(&self, earlier: &Self) -> Self {
        let mut redactor = self.knowing(&earlier.substituted);
        for value in &earlier.learnt {
            if redactor.learnt.insert(value.clone()) {
                redactor.finder.add(value);
            }
        }
        redactor
    }

    /// This redactor, knowing these scalars too, unless it can mask them already.
    fn knowing_scalars<'a>(self, scalars: impl IntoIterator<Item = &'a Node>) -> Self {
        let unknown: Vec<_> = scalars.into_iter().filter(|value| !self.finds_in(value)).map(scalar_text).collect();
        if unknown.is_empty() { self } else { self.knowing(&unknown) }
    }

    /// Whether a known value stands anywhere in `value`.
    pub(crate) fn finds_in(&self, value: &Node) -> bool {
        if self.knows_nothing() {
            return false;
        }
        match &value.value {
            Value::Map(map) => map.iter().any(|(_, child)| self.finds_in(child)),
            Value::List(items) => items.iter().any(|item| self.finds_in(item)),
            Value::String(text) => self.finds_in_text(text),
            Value::Number(_) => self.finds_in_text(&value.to_json()),
            Value::Null | Value::Bool(_) => false,
        }
    }

    fn finds_in_text(&self, text: &str) -> bool {
        self.substituted.contains(text) || !self.finder.find(text).is_empty()
    }

    pub(crate) fn knows_nothing(&self) -> bool {
        self.finder.is_empty() && self.substituted.is_empty()
    }

    /// `text` with every known value masked. Values that overlap get one mask.
    pub fn redact(&self, text: &str) -> String {
        self.finder.mask(text)
    }

    /// A chart's notes with every known value masked, but where it is merely a part of the name or a key of one of
    /// the `objects`. The user `admin` is no reason to garble the command that reads the key `admin-password`.
    pub(crate) fn redact_notes<'a>(&self, notes: &str, objects: impl Iterator<Item = &'a Object>) -> String {
        let mut found = self.finder.find(notes);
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
        replace_ranges(notes, found, MASK)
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

    /// A key, or a path that the server has spelt, as it may be shown.
    pub(crate) fn redact_key(&self, key: &str) -> Text {
        replace_ranges(key, self.in_keys.find(key.as_bytes()), MASK).into()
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
            None if self.substituted.contains(&value.to_json()) => MASK.into(),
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
            Value::String(text) if !self.substituted.contains(text.as_str()) => {
                let masked = self.redact(text);
                if masked.trim() == MASK { MASK.into() } else { masked.into() }
            }
            _ if self.finds_in(value) => MASK.into(),
            _ => value.clone(),
        }
    }

    /// The value that a change replaces, as it may be shown.
    ///
    /// What stood where a secret now goes was most likely one too, though another tool may have put it there. So unless
    /// it has as many known values as the new one, it is hidden, but for the lines that stay.
    pub(crate) fn mask_old(&self, id: &ObjectId, change: &Change) -> Option<Node> {
        let masked = self.mask(id, &change.path, change.old.as_ref()?);
        let Some(new) = change.new.as_ref().filter(|new| self.finds_in(new)) else { return Some(masked) };
        let new = self.mask(id, &change.path, new);
        let masks = |value: &Node| value.to_json().matches(MASK).count();
        if masks(&masked) >= masks(&new) && Some(&masked) != change.old.as_ref() {
            return Some(masked);
        }
        let staying: HashSet<&str> = new.as_str().unwrap_or_default().lines().collect();
        let Some(text) = masked.as_str().filter(|text| text.lines().any(|line| staying.contains(line))) else {
            return Some(HIDDEN.into());
        };
        let shown = text.split('\n').map(|line| if line.is_empty() || staying.contains(line) { line } else { HIDDEN });
        Some(Vec::from_iter(shown).join("\n").into())
    }
}

/// Whether the field is a Secret's data, or an annotation that may repeat such data or be derived from it.
fn is_always_hidden(id: &ObjectId, path: &FieldPath) -> bool {
    if is_secret(id) && (path.starts_with(&["data"]) || path.starts_with(&["stringData"])) {
        return true;
    }
    matches!(path.0.last(), Some(Segment::Field(key)) if [KUBECTL_LAST_APPLIED, CHECKSUM, DIGEST].contains(&key.as_str()))
}

/// The value at a place that [`Redactor::places_in`] has given.
fn value_at<'a>(root: &'a Node, place: &[String]) -> Option<&'a Node> {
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
    fn what_a_secret_replaces_is_hidden_unless_it_is_known_too() {
        let redactor = Redactor::default().knowing(&["first-value".into(), "second-value".into()]);
        for (old, new, want) in [
            ("a=first-value", "b=second-value", "a=***"),
            ("unknown", "second-value", "(hidden)"),
            ("first-value unknown", "first-value second-value", "(hidden)"),
            (
                "a: 1\nb: first-value\nc: unknown\n",
                "a: 1\nb: first-value\nc: second-value\n",
                "a: 1\nb: ***\n(hidden)\n",
            ),
            ("plain", "other", "plain"),
        ] {
            let change = Change { path: FieldPath::of(&["data", "a"]), old: Some(old.into()), new: Some(new.into()) };
            assert_eq!(redactor.mask_old(&ObjectId::new("", "ConfigMap", "a", "b"), &change), Some(want.into()));
        }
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
}
