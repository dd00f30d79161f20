//! The regular expressions of targets. Most are plain names, which need no engine.

use regex::Regex;
use windlass_manifest::Text;

use super::Result;
use super::fields::Word;

#[derive(Clone, Default)]
pub enum Pattern {
    #[default]
    Any,
    /// Holds no special character but `.`.
    Simple(Text),
    Regex(Regex),
}

impl Pattern {
    /// Matches the whole of a text. The empty pattern matches all.
    pub fn whole(source: &Word) -> Result<Self> {
        match &**source {
            "" | ".*" => Ok(Self::Any),
            _ if is_simple(source) => Ok(Self::Simple(source.text.clone())),
            _ => compile(&format!("^(?:{})$", source.text), source).map(Self::Regex),
        }
    }

    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Simple(pattern) => matches_simple(pattern, text),
            Self::Regex(regex) => regex.is_match(text),
        }
    }

    /// The only text that matches, if there is just one.
    pub fn literal(&self) -> Option<&str> {
        match self {
            Self::Simple(text) if !text.contains('.') => Some(text),
            _ => None,
        }
    }
}

pub fn is_simple(pattern: &str) -> bool {
    pattern.is_ascii() && !pattern.contains(['\\', '+', '*', '?', '(', ')', '|', '[', ']', '{', '}', '^', '$'])
}

pub fn matches_simple(pattern: &str, text: &str) -> bool {
    pattern.len() == text.len()
        && pattern.bytes().zip(text.bytes()).all(|(wanted, byte)| wanted == byte || wanted == b'.')
}

pub fn compile(expression: &str, source: &Word) -> Result<Regex> {
    // Go takes a brace that starts no repetition for itself.
    let literal_braces = |_| Regex::new(&expression.replace('{', "\\{").replace('}', "\\}"));
    Regex::new(expression).or_else(literal_braces).map_err(|_| {
        source.error(format!("`{}` is not a valid regular expression", source.text)).hint("for any text, write `.*`")
    })
}
