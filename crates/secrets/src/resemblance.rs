//! The last resort for a value that a template has refused in every disguise.

use std::collections::BTreeSet;

use windlass_manifest::{Node, Value};

use crate::{Finder, Patterns};

/// How many letters and digits in a row make a line resemble a value.
const STRETCH: usize = 5;

/// The lines that have a stretch of one of the values, in any letter case or backwards, where no search finds it.
pub fn resembling_lines(values: &[String], documents: &[Node]) -> BTreeSet<String> {
    let mut stretches = Patterns::default();
    for value in values {
        let forwards = value.to_ascii_lowercase().into_bytes();
        let backwards = Vec::from_iter(forwards.iter().rev().copied());
        for word in [forwards, backwards].iter().flat_map(|it| it.split(|byte| !byte.is_ascii_alphanumeric())) {
            word.windows(STRETCH).for_each(|stretch| stretches.add(stretch));
        }
    }
    let mut found = BTreeSet::new();
    if stretches.is_empty() {
        return found;
    }
    let finder = Finder::from_iter(values);
    let resembles = |line: &str| !stretches.find(finder.mask(line).to_ascii_lowercase().as_bytes()).is_empty();
    // The names of objects and the labels that repeat them resemble a host's name by chance.
    let names = BTreeSet::from_iter(documents.iter().filter_map(|it| it.str_at(&["metadata", "name"])));
    let mut unread = Vec::from_iter(documents);
    while let Some(node) = unread.pop() {
        unread.extend(node.entries_at(&[]).map(|(_, child)| child).chain(node.items_at(&[])));
        if let Value::String(text) = &node.value {
            let lines = text.lines().map(str::trim).filter(|line| resembles(line));
            found.extend(lines.filter(|line| !names.iter().any(|name| name.contains(line))).map(String::from));
        }
    }
    found
}
