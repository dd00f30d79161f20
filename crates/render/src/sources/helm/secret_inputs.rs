//! The secrets that a chart is given or looks up, their disguises, and those that it puts into its output.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{FileName, Node, Object, Value, decode_data, from_json};
use windlass_secrets::{
    Finder, MASK, Patterns, counts_in_names, disguise_in_text, disguise_places, is_named_like_a_secret, is_ordinary,
    replace_ranges, secret_data,
};

use super::template::Template;
use super::values::visit_scalars;
use crate::disguised_runs::Group;
use crate::options::Answers;

/// The values of the Secrets among `objects`. Helm's own hold whole releases, and are left out.
pub(super) fn of_secrets<'a>(objects: impl Iterator<Item = &'a Object>) -> BTreeSet<String> {
    let secrets = objects.filter(|object| object.str_at(&["type"]) != Some("helm.sh/release.v1"));
    secrets.flat_map(|secret| secret_data(secret)).filter(|value| !value.trim().is_empty()).collect()
}

/// The chart's values that are among the `secrets`, and the secrets that a variable has put within its values.
pub(super) fn among_values(template: &Template<'_>, secrets: &BTreeSet<String>) -> BTreeSet<String> {
    let distinct = Patterns::from_iter(secrets.iter().filter(|secret| counts_in_names(secret)));
    let given = template.given().into_iter().map(|(_, text)| text);
    // A word that names the release stands in most of the output, whatever the values say.
    let is_public = |text: &str| [template.release, template.namespace].contains(&Some(text));
    let mut found = BTreeSet::new();
    for text in given.filter(|text| !is_public(text)) {
        if secrets.contains(&text) {
            found.insert(text);
        } else {
            let places = distinct.find(text.as_bytes());
            found.extend(places.into_iter().filter_map(|place| text.get(place)).map(String::from));
        }
    }
    found
}

pub(super) fn named_like_passwords(template: &Template<'_>) -> BTreeSet<String> {
    template.given().into_iter().filter(|(key, _)| is_named_like_a_secret(key)).map(|(_, text)| text).collect()
}

/// The chart's values that are named like passwords, and that it has put into a Secret.
pub(super) fn given_passwords(template: &Template<'_>, documents: &[Node]) -> BTreeSet<String> {
    let named = named_like_passwords(template);
    let data = Vec::from_iter(documents.iter().flat_map(secret_data));
    let mut found = landed(&named, &data.join("\n"));
    found.retain(|text| named.contains(text));
    found
}

/// What of the `secrets` stands in `text`, in the spelling that it has there.
pub(super) fn landed(secrets: &BTreeSet<String>, text: &str) -> BTreeSet<String> {
    let places = Finder::from_iter(secrets).find(text);
    let mut found = BTreeSet::from_iter(places.into_iter().map(|place| text[place].to_owned()));
    // What is masked may be more than the value: the rest of a word, or of some base64.
    let decoded = found.iter().filter_map(|it| String::from_utf8(decode_data(it)?).ok());
    let all = Vec::from_iter(decoded.chain(found.clone())).join("\n");
    let literal = Patterns::from_iter(secrets).find(all.as_bytes()).into_iter().filter_map(|place| all.get(place));
    found.extend(literal.filter(|it| secrets.contains(*it)).map(String::from));
    found
}

/// All texts and numbers of the documents, and their keys, each on lines of its own.
pub(super) fn text_of(documents: &[Node]) -> String {
    let mut all = String::new();
    for document in documents {
        visit_scalars(document, "", &mut |key, text| all.extend([key, "\n", text, "\n"]));
    }
    all
}

/// Masks the given passwords in a chart's notes. A plan knows them only where its Secrets hold them in a known form.
pub(super) fn without_passwords(notes: &str, passwords: &BTreeSet<String>) -> String {
    let distinct = Patterns::from_iter(passwords.iter().filter(|password| !is_ordinary(password.as_bytes())));
    replace_ranges(notes, distinct.find(notes.as_bytes()), MASK)
}

/// What a chart is given, with some values in disguise.
pub(super) struct Disguised {
    values: Node,
    set: Vec<String>,
    set_string: Vec<String>,
    pub answers: Answers,
}

impl Disguised {
    pub fn new(group: &Group, template: &Template<'_>, answers: &Answers) -> Self {
        let within = Patterns::from_iter(group.iter().filter(|value| counts_in_names(value)));
        let disguise = |text: &str| disguised_text(text, group, &within);
        let in_assignments = |lists: &[String]| {
            let assignment = |text: &str| match text.split_once('=') {
                Some((key, value)) => format!("{key}={}", disguise(value)),
                None => disguise(text),
            };
            lists.iter().map(|list| Vec::from_iter(list.split(',').map(assignment)).join(",")).collect()
        };
        let mut values = template.values.clone();
        disguise_leaves(&mut values, &disguise);
        let mut answers = answers.clone();
        for secret in answers.values_mut().flatten().filter(|live| live.is("", "Secret")) {
            for (_, value) in secret.get_mut("data").and_then(Node::as_map_mut).into_iter().flat_map(|it| it.iter_mut())
            {
                let text = value.as_str().and_then(decode_data).and_then(|bytes| String::from_utf8(bytes).ok());
                if let Some(text) = text {
                    *value = STANDARD.encode(disguise(&text)).into();
                }
            }
        }
        Self { values, set: in_assignments(template.set), set_string: in_assignments(template.set_string), answers }
    }

    pub fn template<'a>(&'a self, real: &Template<'a>) -> Template<'a> {
        Template { values: self.values.clone(), set: &self.set, set_string: &self.set_string, ..real.clone() }
    }
}

fn disguised_text(text: &str, group: &Group, within: &Patterns) -> String {
    if group.contains(text) {
        return disguised_document(text);
    }
    disguise_places(text, within.find(text.as_bytes()))
}

/// A chart may parse a value as JSON or YAML, and must still find its keys there.
fn disguised_document(text: &str) -> String {
    let is_document = text.trim_start().starts_with('{') || (text.contains(": ") && text.trim().contains('\n'));
    let parse = || {
        let documents = yaml::parse(text, FileName::new("secret"), Dialect::Settings);
        documents.ok().filter(|all| all.iter().all(|document| document.as_map().is_some()))
    };
    let Some(documents) = is_document.then(parse).flatten() else { return disguise_in_text(text) };
    let mut leaves = Patterns::default();
    for document in &documents {
        visit_scalars(document, "", &mut |_, leaf| leaf.lines().for_each(|line| leaves.add(line.as_bytes())));
    }
    disguise_places(text, leaves.find(text.as_bytes()))
}

fn disguise_leaves(node: &mut Node, disguise: &dyn Fn(&str) -> String) {
    match &mut node.value {
        Value::String(text) => *text = disguise(text).into(),
        Value::Number(_) => {
            if let Ok(number) = from_json::<Node>(disguise(&node.to_json()).as_bytes()) {
                node.value = number.value;
            }
        }
        Value::List(items) => items.make_mut().iter_mut().for_each(|item| disguise_leaves(item, disguise)),
        Value::Map(map) => {
            // These name every object, and a plan in which no name could be read would be of no use.
            let entries =
                map.iter_mut().filter(|(key, _)| !matches!(key.as_str(), "nameOverride" | "fullnameOverride"));
            entries.for_each(|(_, value)| disguise_leaves(value, disguise));
        }
        Value::Null | Value::Bool(_) => {}
    }
}
