//! The units of a project, and the narrowing of a run to some of them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use windlass_formats::project::notify::Notify;
use windlass_formats::project::{Cluster, Git, Include, Stage};
use windlass_formats::{Written, choices};
use windlass_health::HealthRules;
use windlass_manifest::Diagnostic;
use windlass_plan::App;
use windlass_render::{Cache, Options, Reads, Source};

use super::{GivenSources, Unit, order};
use crate::Overrides;
use crate::health_rules::DeclaredRules;

#[derive(Default)]
pub struct Project {
    /// The name that tells this project's apps from those of other projects.
    pub name: String,
    /// The directory that the project's paths are relative to, and whose commit goes into the history.
    pub base: PathBuf,
    /// The project's file, and the place where that is kept.
    pub(crate) file: Option<(PathBuf, String)>,
    /// The units that the run is for, in the order in which they run.
    pub units: Vec<Unit>,
    /// The units that `--app` and `--target` have left out. They are never applied, but an object may move to one.
    pub left_out: Vec<Unit>,
    /// The names of all apps in the file, including those that are left out.
    pub apps: BTreeSet<String>,
    /// All contexts that the file names, including those that are left out.
    pub(crate) contexts: BTreeSet<String>,
    /// The project is one app that the command line has named. Its record names no project.
    pub is_standalone: bool,
    /// An app that is no longer declared is deleted.
    pub prunes_apps: bool,
    /// Where an agent sends notifications, as the file says.
    pub notify: Vec<Written<Notify>>,
    /// The same, as included documents say.
    pub alerts: Vec<windlass_import::Alert>,
    pub(crate) stages: Vec<Written<Stage>>,
    /// What reading the includes has had to say, apart from the problems of single apps.
    pub warnings: Vec<Diagnostic>,
    /// The cache that the includes were read with. A run goes on with it, so that a branch stands for one commit.
    pub cache: Cache,
    /// The rules for every app. Each unit has them too, after those of its own app.
    pub(crate) health_rules: DeclaredRules,
    pub(crate) includes: Includes,
}

/// What the project's file says of its includes, and how far they have been read.
#[derive(Default)]
pub(crate) struct Includes {
    pub entries: Vec<Written<Include>>,
    pub clusters: Vec<Written<Cluster>>,
    pub working_tree: Vec<Git>,
    /// The clusters that may have included apps of which the project does not know. `None` stands for any cluster.
    pub partial_on: BTreeSet<Option<String>>,
    /// The documents that `skip` has left out, each after the cluster of its include.
    pub skipped: BTreeSet<(Option<String>, String)>,
}

impl Project {
    pub(super) fn new(name: String, base: &Path, units: Vec<Unit>) -> Self {
        let mut project = Self { name, base: base.into(), ..Self::default() };
        project.set_units(units);
        project
    }

    /// A project of one app, whose sources and their flags come from the command line.
    pub fn of_sources(app: &str, sources: Vec<Source>, options: Options) -> Self {
        // The commit of the first source stands for all of them.
        let base = match sources.first() {
            Some(Source::Path(path) | Source::Kustomization(path)) => path.clone(),
            Some(Source::Stdin) | None => PathBuf::from("-"),
        };
        let unit = Unit { given_sources: Some(GivenSources { sources, options }.into()), ..Unit::named(app) };
        Self { is_standalone: true, ..Self::new(String::new(), &base, vec![unit]) }
    }

    /// A project of one deployed app, for the commands that need no sources.
    pub fn of_app(app: &str) -> Self {
        Self::of_sources(app, Vec::new(), Options::default())
    }

    /// A project whose one app is all that `directory` holds.
    pub fn of_directory(directory: &Path, app: &str, place: &str) -> Self {
        Self::new(format!("{place}#{app}"), directory, vec![Unit::of_directory(app)])
    }

    /// A project of apps that are deployed in the current context, and have no sources.
    ///
    /// Where two have one name, the second has its namespace for its target.
    pub fn of_deployed(apps: Vec<App>) -> Self {
        let mut names = BTreeSet::new();
        let mut units = Vec::new();
        for App { name, namespace } in apps {
            let is_namesake = !names.insert(name.clone());
            let target = is_namesake.then(|| namespace.clone());
            units.push(Unit { target, namespace: Some(namespace), ..Unit::named(&name) });
        }
        Self::new(String::new(), Path::new(""), units)
    }

    /// The health rules that hold for `app`. Without one, they are those of the only app, or else the project's own.
    pub async fn health_rules(&self, app: Option<&str>, overrides: &Overrides) -> Result<HealthRules, Vec<Diagnostic>> {
        let unit = match app {
            Some(app) => {
                self.refuse_unknown_apps(&[app.to_owned()])?;
                self.units.iter().filter(|unit| unit.is_named(app)).min_by_key(|unit| unit.app != app)
            }
            None if self.apps.len() == 1 => self.units.first(),
            None => None,
        };
        let declared = unit.map_or(&self.health_rules, |unit| &unit.health_rules);
        declared.read(&self.base, overrides, self.cache.clone(), Reads::default()).await
    }

    pub fn is_narrowed(&self) -> bool {
        !self.left_out.is_empty()
    }

    /// Narrows the run to these apps and targets. An empty list leaves nothing out.
    pub fn narrow(&mut self, apps: &[String], targets: &[String]) -> Result<(), Vec<Diagnostic>> {
        self.refuse_unknown_apps(apps)?;
        if !apps.is_empty() {
            self.retain(|unit| apps.iter().any(|name| unit.is_named(name)));
        }
        let unknown = targets.iter().filter(|name| !self.units.iter().any(|unit| unit.is_at(name)));
        refuse_unknown("target", unknown, self.units.iter().filter_map(|unit| unit.target.as_deref()).collect())?;
        if !targets.is_empty() {
            self.retain(|unit| targets.iter().any(|name| unit.is_at(name)));
        }
        Ok(())
    }

    fn refuse_unknown_apps(&self, names: &[String]) -> Result<(), Vec<Diagnostic>> {
        let unknown = names.iter().filter(|name| !self.units.iter().any(|unit| unit.is_named(name)));
        refuse_unknown("app", unknown, self.units.iter().map(|unit| unit.app.as_str()).collect()).map_err(
            |mut problems| {
                if self.units.iter().any(|unit| !unit.problems.is_empty()) {
                    let note = "it may come from a document that cannot be read; `windlass apps` says which those are";
                    problems = problems.into_iter().map(|problem| problem.note(note)).collect();
                }
                problems
            },
        )
    }

    /// Takes the units as all that the project has.
    pub(crate) fn set_units(&mut self, units: Vec<Unit>) {
        self.apps = units.iter().map(|unit| unit.app.clone()).collect();
        self.contexts =
            units.iter().filter(|unit| unit.problems.is_empty()).filter_map(|unit| unit.context.clone()).collect();
        self.units = units;
    }

    /// Narrows the run to the units for which `keep` holds.
    pub fn retain(&mut self, keep: impl Fn(&Unit) -> bool) {
        let mut chosen = Vec::new();
        for (index, unit) in self.units.iter().enumerate() {
            if keep(unit) {
                chosen.push(index);
            } else {
                self.left_out.push(Unit { after: Vec::new(), ..unit.clone() });
            }
        }
        self.units = order::select(&self.units, &chosen);
    }

    /// All units that the file makes the one at `index` wait for, directly or not.
    pub fn ancestors(&self, index: usize) -> BTreeSet<usize> {
        order::ancestors(&self.units, index)
    }
}

fn refuse_unknown<'a>(
    what: &str,
    unknown: impl Iterator<Item = &'a String>,
    known: BTreeSet<&str>,
) -> Result<(), Vec<Diagnostic>> {
    const MOST_LISTED: usize = 10;
    let mut problems = Vec::new();
    for name in unknown {
        let mut problem = Diagnostic::error(format!("the project has no {what} `{}` to run", name.escape_debug()));
        if (1..=MOST_LISTED).contains(&known.len()) {
            problem = problem.hint(format!("use {}", choices(known.iter().copied())));
        }
        problems.push(problem.suggest(name, known.iter().copied()));
    }
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}
