//! `${...}` in one text, in the forms of bash that Flux knows.

use regex::Regex;

use super::Variables;
use crate::bounds;
use crate::glob::{self, Flavor};

const MAX_NESTING: usize = 32;
const MAX_BYTES: usize = 16 << 20;
/// The longer of two that start alike comes first.
const OPERATORS: [&str; 18] =
    [":=", ":-", ":?", ":+", "=", ":", "^^", "^", ",,", ",", "##", "#", "%%", "%", "//", "/#", "/%", "/"];

#[derive(Debug, PartialEq)]
pub(super) enum Fault {
    Malformed,
    TooLarge,
}

#[derive(Default)]
pub(super) struct Expansion<'a> {
    pub text: String,
    pub undefined: Vec<&'a str>,
    /// What each use of a secret variable gave.
    pub secrets: Vec<String>,
    /// The bytes of all values that were read or made on the way.
    pub cost: usize,
}

pub(super) fn expand<'a>(text: &'a str, variables: &Variables) -> Result<Expansion<'a>, Fault> {
    let mut expander = Expander { rest: text, variables, depth: 0, found: Expansion::default() };
    let text = expander.word(&[], &["$$"])?;
    Ok(Expansion { text, ..expander.found })
}

struct Expander<'a, 'v> {
    rest: &'a str,
    variables: &'v Variables,
    depth: usize,
    found: Expansion<'a>,
}

impl Expander<'_, '_> {
    fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    /// Expands up to one of `ends`. Each of `escapes` stands for its second character.
    fn word(&mut self, ends: &[char], escapes: &[&str]) -> Result<String, Fault> {
        let mut word = String::new();
        while let Some(next) = self.rest.chars().next().filter(|next| !ends.contains(next)) {
            if let Some(escape) = escapes.iter().find(|escape| self.eat(escape)) {
                word += &escape[1..];
            } else if self.eat("${") {
                word += &self.expression()?;
                if word.len() > MAX_BYTES {
                    return Err(Fault::TooLarge);
                }
            } else {
                word.push(next);
                self.rest = &self.rest[next.len_utf8()..];
            }
        }
        Ok(word)
    }

    /// What follows `${`, with its closing brace.
    fn expression(&mut self) -> Result<String, Fault> {
        if self.depth == MAX_NESTING {
            return Err(Fault::TooLarge);
        }
        let wants_length = self.eat("#");
        let end = self.rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(self.rest.len());
        let name;
        (name, self.rest) = self.rest.split_at(end);
        let operator = OPERATORS.into_iter().find(|it| !wants_length && self.eat(it)).unwrap_or_default();
        let value = self.variables.value(name);
        let is_defined = value.is_some();
        let value = value.unwrap_or_default();
        let secrets_before = self.found.secrets.len();
        self.depth += 1;
        let result = self.operate(operator, &value)?;
        self.depth -= 1;
        self.found.cost += value.len().max(result.len());
        if self.found.cost > bounds::MAX_BYTES {
            return Err(Fault::TooLarge);
        }
        if name.is_empty() || !self.eat("}") {
            return Err(Fault::Malformed);
        }
        if !is_defined && !gives_default(operator) {
            self.found.undefined.push(name);
        }
        if wants_length {
            return Ok(value.len().to_string());
        }
        let is_secret = self.variables.secret.contains(name) && !value.is_empty();
        if is_secret || (self.found.secrets.len() > secrets_before && !gives_default(operator)) {
            self.found.secrets.push(result.clone());
        }
        Ok(result)
    }

    fn operate(&mut self, operator: &str, value: &str) -> Result<String, Fault> {
        let (first, others) = value.split_at(value.chars().next().map_or(0, char::len_utf8));
        Ok(match operator {
            "" => value.to_owned(),
            "^^" => value.to_uppercase(),
            ",," => value.to_lowercase(),
            "^" => first.to_uppercase() + others,
            "," => first.to_lowercase() + others,
            ":" => {
                let start = self.word(&[':', '}'], &[])?;
                let length = if self.eat(":") { Some(self.word(&['}'], &[])?) } else { None };
                substring(value, &start, length.as_deref()).unwrap_or_else(|| value.to_owned())
            }
            "#" | "##" | "%" | "%%" => trim(value, operator, &self.word(&['}'], &[])?).unwrap_or(value).to_owned(),
            "/" | "//" | "/#" | "/%" => {
                let escapes = ["$$", r"\/", r"\\"];
                let from = self.word(&['/', '}'], &escapes)?;
                let to = if self.eat("/") { self.word(&['}'], &escapes)? } else { String::new() };
                replace(value, operator, &from, &to)?
            }
            _ => {
                let default = self.word(&['}'], &[])?;
                if value.is_empty() { default } else { value.to_owned() }
            }
        })
    }
}

/// Unlike bash, Flux takes `:?` and `:+` for defaults too.
fn gives_default(operator: &str) -> bool {
    matches!(operator, ":=" | ":-" | ":?" | ":+" | "=")
}

/// Nothing if a number is none. Negative ones count from the end.
fn substring(value: &str, start: &str, length: Option<&str>) -> Option<String> {
    let count = value.chars().count() as i64;
    let start = start.parse::<i64>().ok().map(|start| if start < 0 { (count + start).max(0) } else { start })?;
    let length = match length.map(str::parse::<i64>).transpose().ok()? {
        Some(length) if length < 0 => (count + length).saturating_sub(start).max(0),
        length => length.unwrap_or(count),
    };
    Some(value.chars().skip(start as usize).take(length as usize).collect())
}

/// Nothing if the pattern does not match.
fn trim<'a>(value: &'a str, operator: &str, pattern: &str) -> Option<&'a str> {
    let pattern = glob::to_regex(pattern, if operator == "#" { Flavor::Shortest } else { Flavor::Longest });
    let kept = match operator {
        "%" => format!("(?s)^(.*){pattern}$"),
        "%%" => format!("(?s)^(.*?){pattern}$"),
        _ => format!("(?s)^{pattern}(.*)$"),
    };
    Some(Regex::new(&kept).ok()?.captures(value)?.get(1)?.as_str())
}

/// `from` is plain text, and no pattern.
fn replace(value: &str, operator: &str, from: &str, to: &str) -> Result<String, Fault> {
    Ok(match operator {
        "/#" => value.strip_prefix(from).map_or_else(|| value.to_owned(), |rest| [to, rest].concat()),
        "/%" => value.strip_suffix(from).map_or_else(|| value.to_owned(), |rest| [rest, to].concat()),
        "/" => value.replacen(from, to, 1),
        _ if value.matches(from).count().saturating_mul(to.len()) > MAX_BYTES => return Err(Fault::TooLarge),
        _ => value.replace(from, to),
    })
}
