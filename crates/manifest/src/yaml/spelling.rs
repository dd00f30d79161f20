//! Goes from the text of a scalar to its value and its [`Spelling`], and back.

use ecow::eco_format;

use super::{Dialect, resolve, timestamp, write_string};
use crate::spelling::Spelling;
use crate::{Node, Number, Text, Value};

impl Spelling {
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
    if let Some(text) = node.spelling.unusual_text() {
        return Some(text);
    }
    if node.is_null() && node.spelling.is(Spelling::BLANK) {
        return Some(Text::new());
    }
    usual_text(&node.value)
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
    non_string(text).is_none()
}

/// The null, boolean or number that `text` is to kubectl without quotes.
pub fn non_string(text: &str) -> Option<Value> {
    resolve::non_string(text, Dialect::Kubectl)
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
