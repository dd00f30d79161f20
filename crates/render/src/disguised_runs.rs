//! Runs a template again with its secret inputs in disguise, to find what it has made of them.

use std::collections::BTreeSet;

use windlass_manifest::{Diagnostic, Node};
use windlass_secrets::{HIDDEN, Output, counts_in_names, dependents, differing_words, disguise_in_text, is_ordinary};

use crate::io::secrets::hide_in;

/// The most runs for one template. One is enough unless the template decides by a secret value.
const MOST_RUNS: usize = 8;

/// The values that one run gets in disguise.
pub(crate) type Group<'a> = BTreeSet<&'a str>;

/// The outputs of a template for its disguised inputs.
#[derive(Default)]
pub(crate) struct DisguisedRuns(Vec<Vec<Node>>);

impl DisguisedRuns {
    /// Disguises all `values` at once. A file that is encrypted whole also holds settings, whose disguise the template
    /// may refuse or take for another choice. Then each half of the values is tried by itself, and so on.
    pub fn of(values: &BTreeSet<String>, real: &[Node], run: impl Fn(&Group) -> Option<Vec<Node>>) -> Self {
        let mut values = Vec::from_iter(values.iter().map(String::as_str).filter(|it| !is_ordinary(it.as_bytes())));
        // What looks least like a setting goes first, in case the runs do not suffice for all.
        values.sort_by_key(|value| (!value.contains(|c: char| c.is_ascii_digit()), !counts_in_names(value)));
        let mut waiting = Vec::from_iter((!values.is_empty()).then_some(&values[..]));
        let (mut outputs, mut partial) = (Vec::new(), Vec::new());
        for _ in 0..MOST_RUNS {
            let Some(group) = waiting.pop() else { break };
            let output = run(&group.iter().copied().collect());
            let side = |documents| Output { known: &[], documents };
            let is_comparable = output.as_ref().is_some_and(|it| !dependents(side(real), side(it), &[]).is_partial);
            if is_comparable || group.len() == 1 {
                outputs.extend(output);
            } else {
                partial.extend(output);
                let (first, second) = group.split_at(group.len() / 2);
                waiting.extend([second, first]);
            }
        }
        if !waiting.is_empty() {
            outputs.append(&mut partial);
        }
        Self(outputs)
    }

    /// The texts of the real output that depend on a value, and in which a search for the `known` ones would fail.
    pub fn dependents(&self, known: &BTreeSet<String>, real: &[Node], repeated: &[Node]) -> BTreeSet<String> {
        if self.0.is_empty() {
            return BTreeSet::new();
        }
        let both = Vec::from_iter(with_disguises(known));
        let known = Vec::from_iter(known.iter().cloned());
        let real = Output { known: &known, documents: real };
        self.0
            .iter()
            .flat_map(|documents| dependents(real, Output { known: &both, documents }, repeated).texts)
            .collect()
    }
}

fn with_disguises(values: &BTreeSet<String>) -> BTreeSet<String> {
    values.iter().flat_map(|value| [value.clone(), disguise_in_text(value)]).collect()
}

/// Hides the words of a template's error that change with the disguise. An error of another wording tells nothing.
pub(crate) fn hide_dependent_words(problem: &mut Diagnostic, mut disguised: Diagnostic, known: &BTreeSet<String>) {
    hide_in(known, std::slice::from_mut(problem));
    hide_in(&with_disguises(known), std::slice::from_mut(&mut disguised));
    let others = [&disguised.message].into_iter().chain(&disguised.notes);
    for (text, other) in [&mut problem.message].into_iter().chain(&mut problem.notes).zip(others) {
        let differing: BTreeSet<&str> = differing_words(text, other).collect();
        if text.split_whitespace().count() == other.split_whitespace().count() {
            let words = text.split(' ').map(|word| if differing.contains(word) { HIDDEN } else { word });
            *text = Vec::from_iter(words).join(" ");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use serde_json::json;

    use super::*;

    #[test]
    fn a_setting_whose_disguise_is_refused_does_not_keep_the_others_from_being_followed() {
        let values = BTreeSet::from(["LoadBalancer", "lemon", "m3lon", "true"].map(String::from));
        let runs = Cell::new(0);
        let template = |group: &Group| {
            runs.set(runs.get() + 1);
            let given = |value: &str| if group.contains(value) { disguise_in_text(value) } else { value.into() };
            let document = json!({"a": given("lemon").to_uppercase(), "b": given("m3lon")[..4], "c": given("true")});
            (given("LoadBalancer") == "LoadBalancer").then(|| vec![document.into()])
        };
        let real = template(&Group::new()).unwrap();
        let found = DisguisedRuns::of(&values, &real, template).dependents(&values, &real, &[]);
        assert_eq!(Vec::from_iter(found), ["LEMON", "m3lo"]);
        assert_eq!(runs.get(), 6);
    }
}
