//! What a scalar without quotes means, and how floats are spelt.

use std::borrow::Cow;
use std::fmt::{Display, LowerExp};

use super::Dialect;
use crate::{Number, Value};

/// The null, boolean or number that `text` spells, if any.
#[inline]
pub(super) fn non_string(text: &str, dialect: Dialect) -> Option<Value> {
    match text.as_bytes() {
        [b'0'..=b'9' | b'+' | b'-' | b'.', ..] => number(text, dialect).map(Value::Number),
        bytes if bytes.len() <= "false".len() => word(text, dialect),
        _ => None,
    }
}

fn word(text: &str, dialect: Dialect) -> Option<Value> {
    let old_booleans = matches!(dialect, Dialect::Kubectl | Dialect::Settings);
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "true" | "True" | "TRUE" => Some(Value::Bool(true)),
        "false" | "False" | "FALSE" => Some(Value::Bool(false)),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" if old_booleans => Some(Value::Bool(true)),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" if old_booleans => Some(Value::Bool(false)),
        _ => None,
    }
}

fn number(text: &str, dialect: Dialect) -> Option<Number> {
    match text {
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => return Some(Number::Float(f64::INFINITY)),
        "-.inf" | "-.Inf" | "-.INF" => return Some(Number::Float(f64::NEG_INFINITY)),
        ".nan" | ".NaN" | ".NAN" => return Some(Number::Float(f64::NAN)),
        _ => {}
    }
    let digits = if text.contains('_') { Cow::Owned(without_underscores(text)?) } else { Cow::Borrowed(text) };
    integer(&digits).or_else(|| float(&digits)).or_else(|| signed_after_prefix(&digits, dialect))
}

/// Underscores may stand anywhere, except that after a leading point they must stand between digits.
fn without_underscores(text: &str) -> Option<String> {
    let is_digit = |c: char| c.is_ascii_digit();
    let between_digits = |(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit);
    if text.starts_with('.') && !text.match_indices('_').all(between_digits) {
        return None;
    }
    Some(text.replace('_', ""))
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    let value = if text.starts_with('-') { -i128::from(magnitude) } else { i128::from(magnitude) };
    match i64::try_from(value) {
        Ok(value) => Some(Number::Int(value)),
        Err(_) => (unsigned.len() == text.len()).then_some(Number::Unsigned(magnitude)),
    }
}

/// Both tools read `0b-1` as a number, and kustomize `0o-1` too.
fn signed_after_prefix(text: &str, dialect: Dialect) -> Option<Number> {
    let radix = match text.get(..2)? {
        "0b" => 2,
        "0o" if dialect == Dialect::Kustomize => 8,
        _ => return None,
    };
    i64::from_str_radix(&text[2..], radix).ok().map(Number::Int)
}

/// What overflows stays a string, as do the words that Rust reads as infinity and NaN.
fn float(text: &str) -> Option<Number> {
    text.parse().ok().filter(|value: &f64| value.is_finite()).map(Number::Float)
}

/// The shortest digits that give `value` back, with an exponent from a million up and below 0.0001.
pub(super) fn float_text<F: Display + LowerExp>(value: F) -> String {
    let scientific = format!("{value:e}");
    let parts = scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
    match parts {
        Some((_, -4..6)) => value.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => scientific.to_lowercase().replace("inf", ".inf").replace("nan", ".nan"),
    }
}
