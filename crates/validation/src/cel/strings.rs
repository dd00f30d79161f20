//! The methods of strings. Their indexes count characters.

use regex::Regex;

use super::Value::{Bool, Int, String};
use super::{Budget, Outcome, Stop, Value};
use crate::pattern::Patterns;

/// An expression may be built from the object's own values, so there may be any number of them.
const STEPS_TO_COMPILE: usize = 5000;

pub(super) fn call<'a>(
    name: &str,
    text: &str,
    operands: &[Value<'a>],
    patterns: &mut Patterns,
    budget: &mut Budget,
) -> Outcome<'a> {
    let index_at = |offset: Option<usize>| offset.map_or(Int(-1), |at| Value::count(text[..at].chars().count()));
    Ok(match (name, operands) {
        ("contains", [String(part)]) => Bool(text.contains(part.as_str())),
        ("startsWith", [String(part)]) => Bool(text.starts_with(part.as_str())),
        ("endsWith", [String(part)]) => Bool(text.ends_with(part.as_str())),
        ("lowerAscii", []) => Value::text(&text.to_ascii_lowercase()),
        ("upperAscii", []) => Value::text(&text.to_ascii_uppercase()),
        ("trim", []) => Value::text(text.trim()),
        ("matches", [String(pattern)]) => Bool(compile(pattern, text, patterns, budget)?.is_match(text)),
        ("find", [String(pattern)]) => {
            Value::text(compile(pattern, text, patterns, budget)?.find(text).map_or("", |found| found.as_str()))
        }
        ("substring", [Int(start)]) => slice(text, *start, text.chars().count() as i64)?,
        ("substring", [Int(start), Int(end)]) => slice(text, *start, *end)?,
        ("charAt", [Int(index)]) => slice(text, *index, index.saturating_add(1))?,
        // Versions of CEL differ in what they make of an empty text here.
        ("indexOf" | "lastIndexOf", _) if text.is_empty() => return Err(Stop::Unknown),
        (_, [String(part), ..]) if part.is_empty() => return Err(Stop::Unknown),
        ("indexOf", [String(part)]) => index_at(text.find(part.as_str())),
        ("lastIndexOf", [String(part)]) => index_at(text.rfind(part.as_str())),
        ("split", [String(separator)]) => {
            budget.spend(text.matches(separator.as_str()).count())?;
            Value::list(text.split(separator.as_str()).map(Value::text))
        }
        ("split", [String(separator), Int(most @ 1..)]) => {
            budget.spend(text.matches(separator.as_str()).count())?;
            Value::list(text.splitn(*most as usize, separator.as_str()).map(Value::text))
        }
        ("replace", [String(old), String(new)]) => {
            budget.spend_on_text(text.matches(old.as_str()).count().saturating_mul(new.len()))?;
            Value::text(&text.replace(old.as_str(), new))
        }
        _ => return Err(Stop::Unknown),
    })
}

/// Compiles a pattern, and pays for running it over `text`.
fn compile<'p>(pattern: &str, text: &str, patterns: &'p mut Patterns, budget: &mut Budget) -> Result<&'p Regex, Stop> {
    budget.spend(if patterns.has_compiled(pattern, text) { 0 } else { STEPS_TO_COMPILE })?;
    budget.spend_on_text(text.len().saturating_mul(pattern.len()) / 16)?;
    patterns.get(pattern, text).ok_or(Stop::Unknown)
}

fn slice<'a>(text: &str, start: i64, end: i64) -> Outcome<'a> {
    let characters: Vec<char> = text.chars().collect();
    let range = usize::try_from(start).ok().zip(usize::try_from(end).ok());
    let part = range.and_then(|(start, end)| characters.get(start..end)).ok_or(Stop::Unknown)?;
    Ok(String(part.iter().copied().collect()))
}

pub(super) fn join<'a>(items: &[Value], separator: &str, budget: &mut Budget) -> Outcome<'a> {
    let mut parts = Vec::new();
    for item in items {
        let String(part) = item else { return Err(Stop::Unknown) };
        budget.spend_on_text(part.len() + separator.len())?;
        parts.push(part.as_str());
    }
    Ok(Value::text(&parts.join(separator)))
}
