//! What stands for a generated field in the digest of the manifests.
//!
//! Two renderings give a pattern: the text they share, with gaps where they differ. It changes with the settings around
//! the generated part, and with nothing else.

use windlass_manifest::{FieldPath, Node, Object, Segment, Value, decode_data};
use windlass_merge::Schema;

use crate::generated::{ENCODED_PEM, TIME};

/// A field that is rendered at random.
#[derive(Clone)]
pub(crate) struct Volatile {
    pub path: FieldPath,
    /// What the first rendering has in it.
    pub rendered: Node,
    /// A pattern for each line; None where the field is random as a whole.
    pattern: Option<Vec<LinePattern>>,
}

impl Volatile {
    /// The fields in which two renderings of one object differ.
    pub fn between(first: &Object, second: &Object, schema: &Schema) -> Vec<Self> {
        let mut found = Vec::new();
        for change in windlass_merge::diff(first, second, schema) {
            if let (Some(old), Some(new)) = (&change.old, &change.new) {
                let is_encoded = first.is("", "Secret") && change.path.starts_with(&["data"]);
                Self::collect(change.path, old, new, is_encoded, &mut found);
            }
        }
        found
    }

    /// Finds the leaves in which two values differ. The diff takes an atomic list as one value, but only some of its
    /// leaves may be random.
    fn collect(path: FieldPath, first: &Node, second: &Node, is_encoded: bool, found: &mut Vec<Self>) {
        if first == second {
            return;
        }
        match (&first.value, &second.value) {
            (Value::List(firsts), Value::List(seconds)) if firsts.len() == seconds.len() => {
                for (index, (first, second)) in firsts.iter().zip(seconds).enumerate() {
                    Self::collect(path.join(Segment::Index(index)), first, second, is_encoded, found);
                }
            }
            (Value::Map(firsts), Value::Map(seconds)) if firsts.keys().eq(seconds.keys()) => {
                for ((key, first), (_, second)) in firsts.iter().zip(seconds.iter()) {
                    Self::collect(path.join(Segment::Field(key.clone())), first, second, is_encoded, found);
                }
            }
            _ => {
                let pattern = pattern_of(&lines(first, is_encoded), &lines(second, is_encoded));
                found.push(Self { path, rendered: first.clone(), pattern });
            }
        }
    }

    /// A text that is the same for every rendering, so that it can stand for the field in a digest.
    ///
    /// The record stores that digest, so the text must keep its form.
    pub fn stable_part(&self) -> Node {
        let Some(pattern) = &self.pattern else { return "None".into() };
        let lines: Vec<_> = pattern.iter().map(|line| format!("LinePattern({:?})", line.literals)).collect();
        format!("Some([{}])", lines.join(", ")).into()
    }
}

/// The pattern of two renderings, if they have as many lines and share more than the frame of a PEM block.
fn pattern_of(first: &[String], second: &[String]) -> Option<Vec<LinePattern>> {
    if first.len() != second.len() {
        return None;
    }
    let pattern: Vec<_> = first.iter().zip(second).map(|(first, second)| LinePattern::of(first, second)).collect();
    let mut literals = pattern.iter().flat_map(|line| &line.literals);
    let has_settings = literals.any(|literal| has_word(literal) && !literal.contains("-----"));
    has_settings.then_some(pattern)
}

/// What two renderings of one line share.
#[derive(Clone)]
struct LinePattern {
    /// The literal parts, with random text between them. A line that is not random has one.
    literals: Vec<String>,
}

impl LinePattern {
    fn of(first: &str, second: &str) -> Self {
        if first == second {
            return Self { literals: vec![first.into()] };
        }
        let first = tokens(first);
        let second = tokens(second);
        let head = first.iter().zip(&second).take_while(|(a, b)| a == b).count();
        let tail = first[head..].iter().rev().zip(second[head..].iter().rev()).take_while(|(a, b)| a == b).count();

        let mut literals = vec![first[..head].concat()];
        literals.extend(shared_runs(&first[head..first.len() - tail], &second[head..second.len() - tail]));
        literals.push(first[first.len() - tail..].concat());

        // Punctuation next to a gap may be part of the random text.
        let last = literals.len() - 1;
        for (index, literal) in literals.iter_mut().enumerate() {
            let mut text = literal.as_str();
            if index > 0 {
                text = text.trim_start_matches(|c| !is_word(c));
            }
            if index < last {
                text = text.trim_end_matches(|c| !is_word(c));
            }
            *literal = if has_word(text) { text.into() } else { String::new() };
        }
        Self { literals }
    }
}

/// The runs of tokens that stand at the same places in both, and are too long to agree by chance.
fn shared_runs(first: &[&str], second: &[&str]) -> Vec<String> {
    if first.len() != second.len() {
        return Vec::new();
    }
    let pairs: Vec<_> = first.iter().zip(second).collect();
    let runs = pairs.split(|(a, b)| a != b).map(|run| run.iter().map(|(token, _)| **token).collect::<String>());
    runs.filter(|run| run.chars().filter(|c| is_word(*c)).count() > 2).collect()
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric()
}

/// Whether `text` has a letter or a digit. Where two renderings agree, it takes a word to rule out chance.
fn has_word(text: &str) -> bool {
    text.chars().any(is_word)
}

/// Splits a line into words, and single other characters.
fn tokens(line: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut rest = line;
    while let Some(first) = rest.chars().next() {
        let end = if is_word(first) { rest.find(|c| !is_word(c)).unwrap_or(rest.len()) } else { first.len_utf8() };
        tokens.push(&rest[..end]);
        rest = &rest[end..];
    }
    tokens
}

/// The lines of a value, without times and the bodies of PEM blocks, whose parts agree and differ by chance.
fn lines(value: &Node, is_encoded: bool) -> Vec<String> {
    let mut text = value.as_str().unwrap_or_default().to_owned();
    if (is_encoded || text.starts_with(ENCODED_PEM))
        && let Some(bytes) = decode_data(&text)
    {
        text = String::from_utf8(bytes).unwrap_or_default();
    }
    if let Some(time) = TIME.as_ref() {
        text = time.replace_all(&text, "").into_owned();
    }
    let mut lines = Vec::new();
    let mut in_pem = false;
    for line in text.lines() {
        let ends_pem = line.contains("-----END ");
        if in_pem && !ends_pem {
            continue;
        }
        lines.push(line.to_owned());
        in_pem = line.contains("-----BEGIN ") && !ends_pem;
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_text_that_stored_digests_cover_keeps_its_form() {
        for (first, second, want) in [
            ("Xk3p", "9aQz", "None"),
            ("2031-05-06T07:08:09Z", "2031-05-07T06:39:10+23:31", "None"),
            ("a=\"1\"\npw=Xk3p", "a=\"1\"\npw=9aQz", r#"Some([LinePattern(["a=\"1\""]), LinePattern(["pw", ""])])"#),
        ] {
            let [first, second] = [first, second].map(|text| Object::from(json!({"data": {"k": text}})));
            assert_eq!(Volatile::between(&first, &second, &Schema::unknown())[0].stable_part(), want.into());
        }
    }
}
