//! Sprig's functions for strings, paths and regular expressions.

use std::fmt::Write;

use regex::{Regex, RegexBuilder};

use super::{Arguments, Function, MANY, Outcome, present, strings};
use crate::limits::{MAX_SIZE, STEP, check_size};
use crate::value::{Entries, Value};

pub const ALL: &[Function] = &[
    ("lower", 1..=1, |a| Ok(a.text(0)?.to_lowercase().into())),
    ("upper", 1..=1, |a| Ok(a.text(0)?.to_uppercase().into())),
    ("title", 1..=1, |a| Ok(title(a.text(0)?).into())),
    ("trim", 1..=1, |a| Ok(a.text(0)?.trim().into())),
    ("trimAll", 2..=2, |a| Ok(a.text(1)?.trim_matches(a.text(0)?.chars().collect::<Vec<_>>().as_slice()).into())),
    ("trimPrefix", 2..=2, |a| Ok(a.text(1)?.strip_prefix(a.text(0)?).unwrap_or(a.text(1)?).into())),
    ("trimSuffix", 2..=2, |a| Ok(a.text(1)?.strip_suffix(a.text(0)?).unwrap_or(a.text(1)?).into())),
    ("nospace", 1..=1, |a| Ok(a.text(0)?.replace(char::is_whitespace, "").into())),
    ("contains", 2..=2, |a| Ok(a.text(1)?.contains(a.text(0)?).into())),
    ("hasPrefix", 2..=2, |a| Ok(a.text(1)?.starts_with(a.text(0)?).into())),
    ("hasSuffix", 2..=2, |a| Ok(a.text(1)?.ends_with(a.text(0)?).into())),
    ("replace", 3..=3, |a| replace(a.text(2)?, a.text(0)?, a.text(1)?).map(Value::from)),
    ("repeat", 2..=2, |a| repeat(a.text(1)?, a.count(0)?).map(Value::from)),
    ("indent", 2..=2, |a| indent(a).map(Value::from)),
    ("nindent", 2..=2, |a| Ok(format!("\n{}", indent(a)?).into())),
    ("trunc", 2..=2, truncate),
    ("substr", 3..=3, substring),
    ("toString", 1..=1, |a| Ok(a.any(0).to_string().into())),
    ("toStrings", 1..=1, |a| Ok(Value::from_iter(strings(a.any(0))))),
    ("cat", 0..=MANY, |a| Ok(each(a, str::to_owned))),
    ("quote", 0..=MANY, |a| Ok(each(a, quote))),
    ("squote", 0..=MANY, |a| Ok(each(a, |text| format!("'{text}'")))),
    ("join", 2..=2, join),
    ("splitList", 2..=2, |a| Ok(Value::from_iter(split(a.text(1)?, a.text(0)?, usize::MAX)))),
    ("split", 2..=2, |a| Ok(numbered(split(a.text(1)?, a.text(0)?, usize::MAX)))),
    ("splitn", 3..=3, |a| Ok(numbered(split(a.text(2)?, a.text(0)?, most(a.int(1)?))))),
    ("base", 1..=1, |a| Ok(base(a.text(0)?).into())),
    ("dir", 1..=1, |a| Ok(clean(a.text(0)?.trim_end_matches(|c| c != '/')).into())),
    ("ext", 1..=1, |a| Ok(extension(a.text(0)?).into())),
    ("clean", 1..=1, |a| Ok(clean(a.text(0)?).into())),
    ("regexMatch", 2..=2, |a| Ok(regex(a)?.is_match(a.text(1)?).into())),
    ("regexFind", 2..=2, |a| Ok(regex(a)?.find(a.text(1)?).map_or("", |found| found.as_str()).into())),
    ("regexFindAll", 3..=3, |a| {
        Ok(regex(a)?.find_iter(a.text(1)?).take(most(a.int(2)?)).map(|it| it.as_str()).collect())
    }),
    ("regexSplit", 3..=3, |a| Ok(regex(a)?.splitn(a.text(1)?, most(a.int(2)?)).collect())),
    ("regexReplaceAll", 3..=3, |a| replace_matches(a, a.text(2)?)),
    ("regexReplaceAllLiteral", 3..=3, |a| replace_matches(a, &a.text(2)?.replace('$', "$$"))),
];

/// A negative limit is none.
fn most(limit: i64) -> usize {
    usize::try_from(limit).unwrap_or(usize::MAX)
}

fn each(a: Arguments, change: fn(&str) -> String) -> Value {
    present(a.values).map(|text| change(&text)).collect::<Vec<_>>().join(" ").into()
}

fn title(text: &str) -> String {
    let mut result = String::new();
    let mut starts_word = true;
    for character in text.chars() {
        if starts_word {
            result.extend(character.to_uppercase());
        } else {
            result.push(character);
        }
        starts_word = !character.is_alphanumeric() && character != '_';
    }
    result
}

/// As a string literal of Go.
fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        let code = u32::from(character);
        _ = match "\"\\\x07\x08\t\n\x0b\x0c\r".find(character) {
            Some(index) => write!(quoted, "\\{}", &"\"\\abtnvfr"[index..=index]),
            None if character.is_ascii_control() => write!(quoted, "\\x{code:02x}"),
            None if character.is_control() || (character.is_whitespace() && character != ' ') => {
                write!(quoted, "\\u{code:04x}")
            }
            None => quoted.write_char(character),
        };
    }
    quoted + "\""
}

fn replace(text: &str, old: &str, new: &str) -> Outcome<String> {
    check_size(text.matches(old).count().saturating_mul(new.len()))?;
    Ok(text.replace(old, new))
}

fn repeat(text: &str, count: usize) -> Outcome<String> {
    check_size(text.len().max(1).saturating_mul(count))?;
    Ok(text.repeat(count))
}

fn indent(a: Arguments) -> Outcome<String> {
    let spaces = repeat(" ", a.count(0)?)?;
    Ok(spaces.clone() + &replace(a.text(1)?, "\n", &format!("\n{spaces}"))?)
}

fn join(a: Arguments) -> Outcome {
    let items = strings(a.any(1));
    check_size(items.len().saturating_sub(1).saturating_mul(a.text(0)?.len()))?;
    Ok(items.join(a.text(0)?).into())
}

/// Go counts in bytes.
fn cut(text: &str, start: usize, end: usize) -> Outcome {
    let bytes = text.as_bytes().get(start..end.min(text.len())).ok_or("the start lies after the end")?;
    Ok(String::from_utf8_lossy(bytes).as_ref().into())
}

/// A negative length keeps the end.
fn truncate(a: Arguments) -> Outcome {
    let text = a.text(1)?;
    let length = a.int(0)?.unsigned_abs() as usize;
    if a.int(0)? < 0 { cut(text, text.len().saturating_sub(length), text.len()) } else { cut(text, 0, length) }
}

fn substring(a: Arguments) -> Outcome {
    cut(a.text(2)?, a.int(0)?.max(0) as usize, most(a.int(1)?))
}

fn split<'a>(text: &'a str, separator: &str, limit: usize) -> Vec<&'a str> {
    if separator.is_empty() {
        return text.splitn(limit.saturating_add(1), "").filter(|part| !part.is_empty()).collect();
    }
    text.splitn(limit, separator).collect()
}

/// The parts under the keys `_0`, `_1` and so on.
fn numbered(parts: Vec<&str>) -> Value {
    let entries = parts.into_iter().enumerate().map(|(index, part)| (format!("_{index}").into(), part.into()));
    Value::StringMap(entries.collect::<Entries>().into())
}

fn base(path: &str) -> &str {
    path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(if path.is_empty() { "." } else { "/" })
}

fn extension(path: &str) -> &str {
    path.rfind(['.', '/']).map(|start| &path[start..]).filter(|end| end.starts_with('.')).unwrap_or_default()
}

fn clean(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") || !root.is_empty() => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    if root.is_empty() && parts.is_empty() { ".".into() } else { format!("{root}{}", parts.join("/")) }
}

fn regex(a: Arguments) -> Outcome<Regex> {
    a.budget.spend(100 * STEP)?;
    // In Go these classes hold only ASCII. The Unicode ones are also far slower to compile.
    let mut pattern = String::new();
    let mut characters = a.text(0)?.chars();
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            Some('w') => pattern += "[[:word:]]",
            Some('W') => pattern += "[[:^word:]]",
            Some('d') => pattern += "[0-9]",
            Some('D') => pattern += "[^0-9]",
            Some(bracket @ ('<' | '>')) => pattern.push(bracket),
            escaped => pattern.extend(std::iter::once(character).chain(escaped)),
        }
    }
    let regex = RegexBuilder::new(&pattern).size_limit(MAX_SIZE).build();
    regex.map_err(|_| format!("{:?} is not a valid regular expression", a.any(0).to_string()))
}

fn replace_matches(a: Arguments, replacement: &str) -> Outcome {
    let text = a.text(1)?;
    let references = replacement.matches('$').count();
    let mut result = String::new();
    let mut end = 0;
    for groups in regex(a)?.captures_iter(text) {
        let whole = groups.get_match();
        a.budget.spend(STEP + replacement.len() + references.saturating_mul(whole.len()))?;
        result += &text[end..whole.start()];
        groups.expand(replacement, &mut result);
        check_size(result.len())?;
        end = whole.end();
    }
    Ok((result + &text[end..]).into())
}
