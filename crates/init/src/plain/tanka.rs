//! Tanka environments, and other directories with a `main.jsonnet`.

use std::collections::BTreeMap;
use std::path::Path;

use windlass_fetch::address::without_password;
use windlass_manifest::{Diagnostic, Node, Object};
use windlass_render::{JsonnetOptions, Options, Source, render};

use super::sole_namespace;
use crate::app::{App, first_line};
use crate::fields::{Fields, or};
use crate::notes::note;
use crate::paths;
use crate::repository::{Repository, settings};

pub fn root_of<'a>(repository: &Repository, path: &'a Path) -> Option<&'a Path> {
    let mut above = path.ancestors().take_while(|it| it.starts_with(&repository.root));
    above.find(|it| ["jsonnetfile.json", "tkrc.yaml"].iter().any(|marker| it.join(marker).is_file()))
}

/// Libraries have a `main.jsonnet` too, at times.
pub fn is_environment(repository: &Repository, directory: &Path) -> bool {
    !root_of(repository, directory).is_some_and(|root| directory.starts_with(root.join("lib")))
}

/// Tanka's environments may be apps, or the variants of one. Those beside a `prod` or the like are variants.
pub fn is_variant(repository: &Repository, directory: &Path) -> bool {
    let mut siblings = repository.scan.programs.iter().filter(|it| it.parent() == directory.parent());
    siblings.any(|it| paths::environment_in(&paths::file_name(it)) == Some(&paths::file_name(it)))
}

/// For each program its `spec.json`, or else its inline environments, which only running it tells.
pub struct Environments<'a>(BTreeMap<&'a Path, Result<Vec<Node>, Vec<Diagnostic>>>);

impl<'a> Environments<'a> {
    pub fn of(repository: &'a Repository) -> Self {
        let read = |directory: &Path| match settings(&directory.join("spec.json")) {
            written if written.text("kind") == "Environment" => Ok(vec![written]),
            _ => run(directory, JsonnetOptions { lists_environments: true, ..JsonnetOptions::default() })
                .map(|inline| inline.into_iter().map(|it| it.0).collect()),
        };
        let programs = repository.scan.programs.iter().filter(|it| is_environment(repository, it));
        Self(programs.map(|it| (it.as_path(), read(it))).collect())
    }

    pub fn apps(&self, directory: &Path, mut app: App) -> Vec<App> {
        match self.0.get(directory).map_or(Ok(&[][..]), Result::as_deref) {
            Err(problems) => {
                let advice = "install its libraries and run `init` again, for its namespace and its environments";
                app.assume(&format!("it does not run, so {advice}: {}", cause(problems)));
            }
            Ok([]) => {
                app.objects = run(directory, JsonnetOptions::default()).unwrap_or_default();
                app.fields.put("namespace", sole_namespace(&app.objects));
            }
            Ok([only]) => self.place(&mut app, directory, only),
            Ok(several) => return several.iter().map(|it| self.one_of(several, it, directory, app.clone())).collect(),
        }
        vec![app]
    }

    fn one_of(&self, all: &[Node], environment: &Node, directory: &Path, mut app: App) -> App {
        let name = environment.text("metadata.name");
        let is_unique = |last: &&str| all.iter().filter(|it| it.text("metadata.name").ends_with(last)).count() == 1;
        app.cluster = Some(name.rsplit('/').next().filter(is_unique).unwrap_or(&name).to_owned());
        app.sources.iter_mut().for_each(|source| source.put("tankaEnv", name.as_str()));
        self.place(&mut app, directory, environment);
        app
    }

    fn place(&self, app: &mut App, directory: &Path, environment: &Node) {
        app.fields.put("namespace", or(environment.text("spec.namespace"), "default"));
        let server_of = |environment: &Node| without_password(&environment.text("spec.apiServer"));
        let server = server_of(environment);
        if let Some(context) = environment.list("spec.contextNames").first().and_then(|it| it.as_str()) {
            app.cluster = Some(context.to_owned());
        } else if !server.is_empty() {
            let has_rival = self.0.values().flatten().flatten().map(server_of).any(|it| !it.is_empty() && it != server);
            if has_rival && app.cluster.is_none() {
                app.cluster = Some(paths::label(server.split_once("://").map_or(&server, |(_, host)| host)));
            }
            let context =
                app.cluster.as_ref().map_or("the current context".to_owned(), |it| format!("a context named {it}"));
            app.notes.assumptions.push(note(&server, None, &format!("taken to be the cluster of {context}")));
        }
        // Those for the current context must not overwrite each other, which only their objects can tell.
        if app.cluster.is_none() {
            match run(directory, JsonnetOptions::default()) {
                Ok(objects) => app.objects = objects,
                // `vendor` is seldom committed, so the app stays.
                Err(problems) => app.assume(&format!(
                    "it will run once its libraries are installed; now it does not: {}",
                    cause(&problems)
                )),
            }
        }
    }
}

fn run(directory: &Path, jsonnet: JsonnetOptions) -> Result<Vec<Object>, Vec<Diagnostic>> {
    render(&[Source::Path(directory.to_owned())], &Options { jsonnet, ..Options::default() }).map(|it| it.objects)
}

fn cause(problems: &[Diagnostic]) -> &str {
    problems.first().map_or("", first_line)
}
