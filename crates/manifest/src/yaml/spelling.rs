//! How a scalar was written. kustomize edits text rather than values, so its results depend on this.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use ecow::eco_format;

use super::{Dialect, resolve, timestamp, write_string};
use crate::{Node, Number, Text, Value};

/// Only [`Dialect::Kustomize`] records one. The default is a scalar without quotes, in its usual form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spelling(u32);

/// Spellings such as `0755`, `1.50` and `~` are few, so nodes hold their numbers.
#[derive(Default)]
struct Unusual {
    by_number: Vec<Text>,
    by_text: HashMap<Text, u32>,
}

static UNUSUAL: LazyLock<Mutex<Unusual>> = LazyLock::new(Mutex::default);
const FIRST_UNUSUAL: u32 = 3;
const TYPED_KEY: u32 = 1 << 31;
const UNTYPED: u32 = 1 << 30;
const FLAGS: u32 = TYPED_KEY | UNTYPED;

impl Spelling {
    /// In quotes, or a block of text.
    pub const QUOTED: Self = Self(1);
    /// A null that was written as nothing at all.
    pub const BLANK: Self = Self(2);

    /// The spelling of `value`, which `text` gave without quotes.
    #[inline]
    pub(super) fn of_plain(text: &str, value: &Value) -> Self {
        let is_usual = match value {
            // A date is the only string that is not read as it stands.
            Value::String(read) => !text.starts_with(|c: char| c.is_ascii_digit()) || read == text,
            Value::Null if text.is_empty() => return Self::BLANK,
            _ => usual_text(value).is_some_and(|usual| usual == text),
        };
        if is_usual { Self::default() } else { Self::unusual(text) }
    }

    fn unusual(text: &str) -> Self {
        let Unusual { by_number, by_text } = &mut *UNUSUAL.lock().unwrap_or_else(PoisonError::into_inner);
        Self(*by_text.entry(text.into()).or_insert_with(|| {
            by_number.push(text.into());
            FIRST_UNUSUAL + by_number.len() as u32 - 1
        }))
    }

    pub(super) fn under_typed_key(self) -> Self {
        Self(self.0 | TYPED_KEY)
    }

    /// Whether this value's key reads as a number, a boolean or null.
    pub fn has_typed_key(self) -> bool {
        self.0 & TYPED_KEY != 0
    }

    /// Of a scalar that was made, not read, and so has no type that an edit of its text would have to keep.
    pub fn untyped(self) -> Self {
        Self(self.0 | UNTYPED)
    }

    pub fn is_untyped(self) -> bool {
        self.0 & UNTYPED != 0
    }

    pub fn is(self, other: Self) -> bool {
        self.0 & !FLAGS == other.0
    }
}

fn usual_text(value: &Value) -> Option<Text> {
    Some(match value {
        Value::Null => "null".into(),
        Value::Bool(flag) => eco_format!("{flag}"),
        Value::Number(Number::Int(n)) => eco_format!("{n}"),
        Value::Number(Number::Unsigned(n)) => eco_format!("{n}"),
        Value::Number(Number::Float(n)) => resolve::float_text(*n).into(),
        Value::String(text) => text.clone(),
        Value::List(_) | Value::Map(_) => return None,
    })
}

/// The text of a scalar as it was written, without its quotes.
pub fn text_of(node: &Node) -> Option<Text> {
    match (node.spelling.0 & !FLAGS).checked_sub(FIRST_UNUSUAL) {
        Some(index) => UNUSUAL.lock().unwrap_or_else(PoisonError::into_inner).by_number.get(index as usize).cloned(),
        None if node.is_null() && node.spelling.is(Spelling::BLANK) => Some(Text::new()),
        None => usual_text(&node.value),
    }
}

/// What kustomize makes of `text` without quotes.
pub fn plain_scalar(text: &str) -> Node {
    let is_finite = |value: &Value| !matches!(value, Value::Number(Number::Float(n)) if !n.is_finite());
    let value = resolve::non_string(text, Dialect::Kustomize)
        .filter(is_finite)
        .unwrap_or_else(|| Value::String(timestamp::parse(text).map_or_else(|| text.into(), |time| time.to_rfc3339())));
    Node { spelling: Spelling::of_plain(text, &value), value, position: None }
}

/// Whether `text` without quotes is a string in YAML 1.1 too.
pub fn reads_as_string(text: &str) -> bool {
    resolve::non_string(text, Dialect::Kubectl).is_none()
}

/// Whether `text` is written in quotes or as a block.
pub fn needs_quotes(text: &str) -> bool {
    !write_string::is_plain(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FileName;

    #[test]
    fn a_scalar_gives_back_its_text() {
        for text in ["0755", "1.50", "1.5", "7", "~", "null", "", "True", "true", "2001-12-14", "word", "1e3"] {
            let read = crate::yaml::parse(&format!("1: {text}"), FileName::new("t"), Dialect::Kustomize).unwrap();
            let read = read[0].get("1").unwrap();
            assert!(read.spelling.has_typed_key(), "{text}");
            assert_eq!(text_of(read).unwrap(), text);
            assert_eq!(text_of(&plain_scalar(text)).unwrap(), text);
            assert_eq!(&plain_scalar(text), read);
        }
    }
}
