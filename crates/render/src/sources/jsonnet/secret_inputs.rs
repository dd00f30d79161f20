//! The secrets that a program is given, and their disguises for the runs that show what it makes of them.

use std::collections::{BTreeSet, HashMap};

use windlass_manifest::{Diagnostic, Node};
use windlass_secrets::{Patterns, disguise_places, is_named_like_a_secret, secret_data, spellings};

use crate::disguised_runs::Group;
use crate::io::secrets::Secrets;
use crate::options::{JsonnetArgument, JsonnetOptions};

/// How much of a value is looked for, to tell whether a file has it.
const START: usize = 200;

/// What the host has given to one run of a program.
#[derive(Default)]
pub(super) struct Inputs<'a> {
    /// For a disguised run: the values to disguise, and what the real run was given.
    disguise: Option<(Patterns, &'a Inputs<'a>)>,
    /// The texts of the files that were encrypted.
    decrypted: Vec<String>,
    /// What helm and kustomize have built, in the order in which the program asked.
    built: Vec<Node>,
    /// The options that the program has passed to those.
    pub passed_on: Vec<Node>,
}

impl<'a> Inputs<'a> {
    pub fn disguised(group: &Group, real: &'a Self) -> Self {
        let patterns =
            group.iter().flat_map(|value| spellings(value).into_iter().chain(value.lines().map(String::from)));
        Self { disguise: Some((patterns.collect(), real)), ..Self::default() }
    }

    /// The text of an argument, as this run is to see it.
    pub fn argument(&self, text: &str) -> String {
        match &self.disguise {
            Some((patterns, _)) => disguise_places(text, patterns.find(text.as_bytes())),
            None => text.into(),
        }
    }

    /// The text of a file that was encrypted, as this run is to see it.
    pub fn decrypted(&mut self, text: String) -> String {
        let seen = self.argument(&text);
        self.decrypted.push(text);
        seen
    }

    /// The objects of a chart or a kustomization. A disguised run gets those of the real one, since a chart's secrets
    /// are followed by its own rendering.
    pub fn built(&mut self, options: &Node, build: Option<Node>) -> Result<Node, Diagnostic> {
        let real = self.disguise.as_ref().and_then(|(_, real)| real.built.get(self.built.len()).cloned());
        let objects = build.or(real).ok_or_else(|| Diagnostic::error("the disguise has led to another chart"))?;
        self.passed_on.push(options.clone());
        self.built.push(objects.clone());
        Ok(objects)
    }

    pub fn is_disguised(&self) -> bool {
        self.disguise.is_some()
    }

    /// Those of `secrets` that the program has read from files. A whole file counts only if it has no values in it.
    pub fn among(&self, secrets: &Secrets) -> BTreeSet<String> {
        if self.decrypted.is_empty() {
            return BTreeSet::new();
        }
        let secrets = secrets.all();
        let parts = secrets.iter().filter(|secret| !self.decrypted.contains(secret));
        let first_lines = parts.flat_map(|secret| {
            spellings(secret.trim().lines().next().unwrap_or_default())
                .into_iter()
                .map(move |it| (it[..it.floor_char_boundary(START)].to_owned(), secret))
        });
        let by_spelling = HashMap::<_, _>::from_iter(first_lines);
        let patterns = Patterns::from_iter(by_spelling.keys());
        let mut read = BTreeSet::new();
        for text in &self.decrypted {
            let places = patterns.find(text.as_bytes());
            let within =
                Vec::from_iter(places.into_iter().filter_map(|place| by_spelling.get(text.get(place)?).copied()));
            read.extend(if within.is_empty() { vec![text] } else { within }.into_iter().cloned());
        }
        read
    }
}

/// The arguments that are named like passwords, and that the program has put into a Secret.
pub(super) fn given_passwords(options: &JsonnetOptions, objects: &[Node]) -> BTreeSet<String> {
    let data = Vec::from_iter(objects.iter().flat_map(secret_data));
    let arguments = options.external.iter().chain(&options.top_level).filter(|(name, _)| is_named_like_a_secret(name));
    let texts = arguments.filter_map(|(_, argument)| match argument {
        JsonnetArgument::Text(text) => Some(text),
        JsonnetArgument::Code(_) => None,
    });
    texts.filter(|text| !text.is_empty() && data.iter().any(|value| value.contains(*text))).cloned().collect()
}
