//! The patterns of the git generator. Those for directories and those for files follow different rules.

use regex::{Regex, escape};

/// As Go's `path.Match`: a wildcard stops at a slash.
pub fn for_directories(pattern: &str) -> Option<Regex> {
    Regex::new(&format!("(?s)^{}$", translate(pattern, "[^/]", &['^'])?)).ok()
}

/// As a pathspec of git: a wildcard crosses slashes, and the name of a directory stands for all files in it.
pub fn for_files(pattern: &str) -> Option<Regex> {
    let mut parts = Vec::new();
    for part in pattern.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    // A pathspec that starts with a colon has a syntax of its own.
    if pattern.is_empty() || pattern.starts_with(['/', ':']) {
        return None;
    }
    if parts.is_empty() {
        return Regex::new("").ok();
    }
    let path = parts.join("/");
    let literal = escape(&path);
    if pattern.ends_with('/') {
        return Regex::new(&format!("^{literal}/")).ok();
    }
    Regex::new(&format!("(?s)^(?:{}$|{literal}(?:/|$))", translate(&path, ".", &['^', '!'])?)).ok()
}

/// `any` matches one character, and each of `negations` turns a class round.
fn translate(pattern: &str, any: &str, negations: &[char]) -> Option<String> {
    let literal = |character: char| escape(&character.to_string());
    let mut regex = String::new();
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '*' => regex += &format!("{any}*"),
            '?' => regex += any,
            '\\' => regex += &literal(characters.next()?),
            '[' => {
                regex += if characters.next_if(|next| negations.contains(next)).is_some() { "[^" } else { "[" };
                loop {
                    match characters.next()? {
                        ']' => break,
                        '-' => regex.push('-'),
                        '[' if characters.peek() == Some(&':') => return None,
                        '\\' => regex += &literal(characters.next()?),
                        other => regex += &literal(other),
                    }
                }
                regex.push(']');
            }
            other => regex += &literal(other),
        }
    }
    Some(regex)
}
