//! Runs a template again with its secret inputs in disguise, to find what it has made of them.

use std::collections::BTreeSet;

use windlass_manifest::{Diagnostic, Node};
use windlass_secrets::{
    HIDDEN, Output, dependents, differing_words, disguise_in_text, is_ordinary, is_plain, resembling_lines,
};

use crate::io::secrets::hide_in;

/// The most runs for the values that look like credentials. One is enough unless the template decides by a value.
const MOST_RUNS: usize = 12;
/// The most runs for the plain words and numbers, by which templates often decide.
const MOST_RUNS_FOR_PLAIN: usize = 3;

/// The values that one run gets in disguise.
pub(crate) type Group<'a> = BTreeSet<&'a str>;

/// The outputs of a template for its disguised inputs.
#[derive(Default)]
pub(crate) struct DisguisedRuns {
    outputs: Vec<Vec<Node>>,
    /// The credentials for which no disguise has given an output of the same shape.
    unfollowed: Vec<String>,
}

impl DisguisedRuns {
    /// Disguises all `values` at once. A file that is encrypted whole also holds settings, whose disguise the template
    /// may refuse or take for another choice. Then the credentials are tried by themselves, in halves, and so on.
    ///
    /// The values that are `named` like passwords count as credentials whatever they look like.
    pub fn of(
        values: &BTreeSet<String>,
        named: &BTreeSet<String>,
        real: &[Node],
        run: impl Fn(&Group) -> Option<Vec<Node>>,
    ) -> Self {
        let worth_it = values.iter().filter(|value| named.contains(*value) || !is_ordinary(value.as_bytes()));
        let (mut credentials, plain): (Vec<&str>, Vec<&str>) =
            worth_it.map(String::as_str).partition(|value| named.contains(*value) || !is_plain(value));
        credentials.sort_by_key(|value| !named.contains(*value));
        let mut outputs = Vec::new();
        let mut follow = |group: &[&str]| {
            let side = |documents| Output { known: &[], documents };
            let output = run(&group.iter().copied().collect());
            let is_comparable = output.as_ref().is_some_and(|it| !dependents(side(real), side(it), &[]).is_partial);
            outputs.extend(output.filter(|_| is_comparable));
            is_comparable
        };
        let mut unfollowed = Vec::new();
        if credentials.is_empty() || plain.is_empty() || !follow(&[&credentials[..], &plain].concat()) {
            unfollowed = in_halves(&credentials, MOST_RUNS, &mut follow);
            in_halves(&plain, MOST_RUNS_FOR_PLAIN, &mut follow);
            // A template may check how a value starts, as with `ghp_` or `postgres://`.
            let ends = Vec::from_iter(unfollowed.iter().map(|value| without_prefix(value)));
            if !ends.is_empty() {
                follow(&ends);
            }
        }
        Self { outputs, unfollowed: unfollowed.into_iter().map(String::from).collect() }
    }

    /// The texts of the real output that depend on a value, and in which a search for the `known` ones would fail.
    pub fn dependents(&self, known: &BTreeSet<String>, real: &[Node], repeated: &[Node]) -> BTreeSet<String> {
        let mut texts = resembling_lines(&self.unfollowed, real);
        if !self.outputs.is_empty() {
            let both = Vec::from_iter(with_disguises(known));
            let known = Vec::from_iter(known.iter().cloned());
            let real = Output { known: &known, documents: real };
            for documents in &self.outputs {
                texts.extend(dependents(real, Output { known: &both, documents }, repeated).texts);
            }
        }
        texts
    }
}

/// Calls `follow` for all values, and for each half of those for which it fails. Returns the values that are left.
fn in_halves<'a>(values: &[&'a str], most_runs: usize, follow: &mut impl FnMut(&[&str]) -> bool) -> Vec<&'a str> {
    let mut waiting = Vec::from_iter((!values.is_empty()).then_some(values));
    let mut left = Vec::new();
    for _ in 0..most_runs {
        match waiting.pop() {
            None => break,
            Some(group) if follow(group) => {}
            Some([only]) => left.push(*only),
            Some(group) => {
                let (first, second) = group.split_at(group.len() / 2);
                waiting.extend([second, first]);
            }
        }
    }
    [left, waiting.concat()].concat()
}

/// What follows the first word of a value, or else its second half.
fn without_prefix(value: &str) -> &str {
    let rest = value.trim_start_matches(char::is_alphanumeric).trim_start_matches(|c: char| !c.is_alphanumeric());
    if rest.is_empty() { &value[value.floor_char_boundary(value.len() / 2)..] } else { rest }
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
    use serde_json::{Value, json};
    use windlass_secrets::{Patterns, disguise_places};

    use super::*;

    /// What is found for a template, which gets its values through the function that it is given.
    fn found(values: &[&str], template: impl Fn(&dyn Fn(&str) -> String) -> Option<Value>) -> Vec<String> {
        let run = |group: &Group| {
            let patterns = Patterns::from_iter(group);
            Some(vec![template(&|value| disguise_places(value, patterns.find(value.as_bytes())))?.into()])
        };
        let values = BTreeSet::from_iter(values.iter().map(|value| value.to_string()));
        let real = run(&Group::new()).unwrap();
        Vec::from_iter(DisguisedRuns::of(&values, &BTreeSet::new(), &real, run).dependents(&values, &real, &[]))
    }

    #[test]
    fn settings_whose_disguises_are_refused_do_not_keep_a_credential_from_being_followed() {
        let settings = ["ClusterIP", "IfNotPresent", "standalone", "10Gi", "2xlarge"];
        let texts = found(&[&settings[..], &["m3lon"]].concat(), |given| {
            settings.iter().all(|it| given(it) == *it).then(|| json!({"a": given("m3lon").to_uppercase()}))
        });
        assert_eq!(texts, ["M3LON"]);
    }

    #[test]
    fn what_a_setting_chooses_is_no_secret() {
        let texts = found(&["internal"], |given| {
            let own = json!({"metadata": {"name": "database"}, "port": 5432});
            Some(if given("internal") == "internal" { own } else { json!({"metadata": {"name": "other"}}) })
        });
        assert_eq!(texts, [""; 0]);
    }

    #[test]
    fn a_credential_that_the_template_checks_is_followed_by_its_end_or_by_resemblance() {
        let by_end = found(&["ghp_lemon77"], |given| {
            let sum = given("ghp_lemon77").strip_prefix("ghp_")?.bytes().map(u32::from).sum::<u32>();
            Some(json!({"a": format!("sum {sum}")}))
        });
        assert_eq!(by_end, ["sum 649"]);
        let by_resemblance = found(&["ghp_lemon77"], |given| {
            (given("ghp_lemon77") == "ghp_lemon77").then(|| json!({"a": "x: 1\ny: LEMON", "b": "77nomel"}))
        });
        assert_eq!(by_resemblance, ["77nomel", "y: LEMON"]);
    }
}
