//! Finds the text that depends on secret values, by comparing a template's output with that for their disguises.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Range;

use windlass_manifest::{Map, Node, Text, Value};

use crate::names::{counts_in_names, name_part};
use crate::short::is_ordinary;
use crate::{DISTINCT, Finder, SHORTEST};

/// What one run of a template was given, and has made of it.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    /// The secret values that will be searched for, beside those of the Secrets among the documents.
    pub known: &'a [String],
    pub documents: &'a [Node],
}

#[derive(Default)]
pub struct Dependents {
    /// The lines, words and parts of names that depend on a value, and in which no search would find it.
    pub texts: BTreeSet<String>,
    /// The disguise has led the template another way, so some of the output could not be compared.
    pub is_partial: bool,
}

/// Compares the real output with the disguised one. What differs in `repeated` too is random, and does not count.
pub fn dependents(real: Output, disguised: Output, repeated: &[Node]) -> Dependents {
    let mut differences = Differences::default();
    let mut others = Counterparts::of(disguised.documents);
    let mut repeats = Counterparts::of(repeated);
    for document in real.documents {
        let repeated = repeats.take(document);
        match others.take(document) {
            Some(other) => differences.in_document(document, other, repeated),
            None => differences.is_partial = true,
        }
    }
    let mut found = Dependents { is_partial: differences.is_partial, ..Dependents::default() };
    if differences.names.is_empty() && differences.values.is_empty() {
        return found;
    }
    let [mut ours, mut theirs] = [real, disguised].map(|output| {
        let mut finder = Finder::from_iter(output.known);
        output.documents.iter().for_each(|document| finder.add_secret(document));
        finder
    });
    // Names come first, so that the fields which refer to them need no more than the same mask.
    let known: HashSet<&str> = real.known.iter().map(String::as_str).filter(|it| counts_in_names(it)).collect();
    for Difference { real, disguised, repeated } in &differences.names {
        let [place, other_place] = differing_places(real, disguised);
        let part = name_part(real, place);
        if has_steady_difference(real, disguised, repeated) && !known.contains(part) {
            ours.add(part);
            theirs.add(name_part(disguised, other_place));
            found.texts.insert(part.into());
        }
    }
    for difference in &differences.values {
        found.texts.extend(difference.unexplained(&ours, &theirs));
    }
    found.texts.retain(|text| !text.is_empty() && !is_ordinary(text.as_bytes()));
    found
}

/// The words of a message that the message for the disguised values lacks.
pub fn differing_words<'a>(real: &'a str, disguised: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let others: HashSet<String> = disguised.split_whitespace().map(String::from).collect();
    real.split_whitespace().filter(move |word| !others.contains(*word))
}

/// The documents of another run, by their template and kind. Their names may differ.
struct Counterparts<'a>(HashMap<(Option<String>, Option<&'a str>), VecDeque<&'a Node>>);

impl<'a> Counterparts<'a> {
    fn of(documents: &'a [Node]) -> Self {
        let mut all = HashMap::<_, VecDeque<_>>::new();
        for document in documents {
            all.entry(Self::key(document)).or_default().push_back(document);
        }
        Self(all)
    }

    fn key(document: &Node) -> (Option<String>, Option<&str>) {
        (document.position.map(|position| position.file.to_string()), document.str_at(&["kind"]))
    }

    fn take(&mut self, document: &'a Node) -> Option<&'a Node> {
        self.0.get_mut(&Self::key(document))?.pop_front()
    }
}

/// One scalar or key, as each run has given it.
struct Difference {
    real: Text,
    disguised: Text,
    repeated: Text,
}

#[derive(Default)]
struct Differences {
    names: Vec<Difference>,
    values: Vec<Difference>,
    is_partial: bool,
}

impl Differences {
    fn in_document(&mut self, real: &Node, disguised: &Node, repeated: Option<&Node>) {
        let repeated = repeated.unwrap_or(real);
        for field in ["name", "namespace"] {
            let [real, disguised, repeated] =
                [real, disguised, repeated].map(|it| it.str_at(&["metadata", field]).unwrap_or_default().into());
            if real != disguised {
                self.names.push(Difference { real, disguised, repeated });
            }
        }
        let mut documents = [real, disguised, repeated].map(Node::clone);
        // A Secret's values are hidden anyway, but its keys are not.
        for document in documents.iter_mut().filter(|_| real.str_at(&["kind"]) == Some("Secret")) {
            for field in ["data", "stringData"] {
                let values = document.get_mut(field).and_then(Node::as_map_mut);
                values.into_iter().flat_map(Map::iter_mut).for_each(|(_, value)| *value = Node::default());
            }
        }
        let [real, disguised, repeated] = &documents;
        self.in_node(real, disguised, repeated);
    }

    fn in_node(&mut self, real: &Node, disguised: &Node, repeated: &Node) {
        match (&real.value, &disguised.value) {
            _ if real == disguised => {}
            (Value::Map(ours), Value::Map(theirs)) => self.in_map(ours, theirs, repeated),
            (Value::List(ours), Value::List(theirs)) if ours.len() == theirs.len() => {
                for (index, (item, other)) in ours.iter().zip(theirs).enumerate() {
                    self.in_node(item, other, repeated.items_at(&[]).get(index).unwrap_or(item));
                }
            }
            (
                Value::String(_) | Value::Number(_),
                Value::String(_) | Value::Number(_) | Value::Bool(_) | Value::Null,
            ) => {
                let [real, disguised, repeated] =
                    [real, disguised, repeated].map(|it| it.as_str().map_or_else(|| it.to_json().into(), Text::from));
                if real.lines().count() == disguised.lines().count() {
                    self.values.push(Difference { real, disguised, repeated });
                } else {
                    self.is_partial = true;
                }
            }
            (Value::Bool(_) | Value::Null, _) => {}
            _ => self.is_partial = true,
        }
    }

    fn in_map(&mut self, real: &Map, disguised: &Map, repeated: &Node) {
        let ours = real.iter().filter(|(key, _)| disguised.get(key).is_none()).count();
        let mut theirs = VecDeque::from_iter(disguised.iter().filter(|(key, _)| real.get(key).is_none()));
        if ours != theirs.len() {
            self.is_partial |= ours > 0;
            theirs.clear();
        }
        for (key, value) in real.iter() {
            let again = repeated.get(key);
            if let Some(other) = disguised.get(key) {
                self.in_node(value, other, again.unwrap_or(value));
            } else if let Some((other_key, other)) = theirs.pop_front() {
                let repeated = if again.is_some() { key.clone() } else { Text::new() };
                self.names.push(Difference { real: key.clone(), disguised: other_key.clone(), repeated });
                self.in_node(value, other, again.unwrap_or(value));
            }
        }
    }
}

impl Difference {
    /// The lines that still differ once each side is masked, and their longer words that do.
    fn unexplained(&self, ours: &Finder, theirs: &Finder) -> Vec<String> {
        let others = theirs.mask(&self.disguised);
        if ours.mask(&self.real) == others {
            return Vec::new();
        }
        let repeated_lines = Vec::from_iter(self.repeated.lines());
        let count = self.real.lines().count();
        let mut texts = Vec::new();
        let pairs = self.real.lines().zip(self.disguised.lines()).enumerate();
        for (index, (line, other)) in pairs.filter(|(_, (line, other))| line != other) {
            let again = if repeated_lines.len() == count { repeated_lines[index] } else { line };
            let [masked, other, again] = [ours.mask(line), theirs.mask(other), ours.mask(again)];
            if masked != other && (masked == again || has_steady_difference(&masked, &other, &again)) {
                // A line that is too short to be searched for is hidden with its whole field.
                texts.push(if line.trim().len() < SHORTEST { self.real.to_string() } else { line.trim().into() });
                // A later step may change the rest of the line, and a log may have one word of it.
                let words = differing_words(&masked, &other).map(|word| word.trim_matches(['"', '\'', ',', ';']));
                texts.extend(words.filter(|word| word.len() >= DISTINCT && line.contains(word)).map(String::from));
            }
        }
        texts
    }
}

/// Whether `real` has a word that changes with the disguise, and not from one run to the next.
fn has_steady_difference(real: &str, disguised: &str, repeated: &str) -> bool {
    let [real, disguised, repeated] =
        [real, disguised, repeated].map(|text| HashSet::<_>::from_iter(text.split(|c: char| !c.is_alphanumeric())));
    real.iter().any(|word| !disguised.contains(word) && repeated.contains(word))
}

/// What is left of each text without the start and the end that both have.
fn differing_places(one: &str, other: &str) -> [Range<usize>; 2] {
    let is_same = |(one, other): &(u8, u8)| one == other;
    let start = one.bytes().zip(other.bytes()).take_while(is_same).count();
    let ends = one.bytes().skip(start).rev().zip(other.bytes().skip(start).rev());
    let end = ends.take_while(is_same).count();
    [start..one.len() - end, start..other.len() - end]
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn compare(real: Value, disguised: Value, repeated: Option<Value>) -> Dependents {
        let real = Output { known: &["lemon".into()], documents: &[real.into()] };
        let disguised = Output { known: &["mfnpo".into()], documents: &[disguised.into()] };
        dependents(real, disguised, &Vec::from_iter(repeated.map(Node::from)))
    }

    #[test]
    fn only_what_no_search_finds_is_named() {
        let cases: [(Value, Value, &[&str]); 8] = [
            (json!("u:lemon@db"), json!("u:mfnpo@db"), &[]),
            (json!("u:LEMON@db"), json!("u:MFNPO@db"), &["u:LEMON@db"]),
            (json!("a: 1\n  b: nomel\nc: lemon"), json!("a: 1\n  b: opnfm\nc: mfnpo"), &["b: nomel"]),
            (json!("sum 0a1b2c3d4e, lemon"), json!("sum ffee001122, mfnpo"), &["0a1b2c3d4e", "sum 0a1b2c3d4e, lemon"]),
            (json!("a\nle\nb"), json!("a\nmf\nb"), &["a\nle\nb"]),
            (json!([1, 108]), json!([1, 109]), &["108"]),
            (json!({"x-lemon": 1}), json!({"x-mfnpo": 1}), &["-lemon"]),
            (json!(true), json!(false), &[]),
        ];
        for (real, disguised, want) in cases {
            let found = compare(json!({"v": real}), json!({"v": disguised}), None);
            assert_eq!(Vec::from_iter(found.texts), want, "{real}");
            assert!(!found.is_partial, "{real}");
        }
    }

    #[test]
    fn what_is_random_does_not_count() {
        let run = |random: &str, secret: &str| json!({"a": random, "b": format!("{random}:{secret}")});
        let found = compare(run("r1", "LEM"), run("r2", "MFN"), Some(run("r3", "LEM")));
        assert_eq!(Vec::from_iter(found.texts), ["r1:LEM"]);
    }

    #[test]
    fn a_name_keeps_what_does_not_depend_on_the_value() {
        let job =
            |sum: &str| json!({"metadata": {"name": format!("job-{sum}"), "labels": {"a": format!("job-{sum}")}}});
        assert_eq!(Vec::from_iter(compare(job("1a2b3c"), job("1f00ec"), None).texts), ["1a2b3c"]);
    }

    #[test]
    fn another_branch_is_noticed_and_hides_nothing() {
        let found = compare(json!({"a": [1, 2], "b": {"c": 1}}), json!({"a": [1], "b": {}}), None);
        assert!(found.is_partial && found.texts.is_empty());
    }
}
