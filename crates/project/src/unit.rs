//! One app at one target, with what the project, the app and the target say of it laid over one another.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use windlass_engine::Cluster;
use windlass_formats::Written;
use windlass_formats::parse_duration;
use windlass_formats::project::{self, IgnoreDifferences, Mirror, Source, UndefinedVars, VarsFrom};
use windlass_manifest::{Diagnostic, Node, Position};
use windlass_plan::{App, IgnoreRule, Options, Original};
use windlass_render::{Kind, Storage, kind_of};

#[derive(Clone, Default)]
pub struct Unit {
    pub app: String,
    /// None for an app that lists no targets.
    pub target: Option<String>,
    pub context: Option<String>,
    pub namespace: Option<String>,
    /// Later than the file says if something that it depends on is.
    pub stage: i64,
    /// The units that must be done first, by their places in the project. Those that the file names stand before this one.
    pub after: Vec<usize>,
    pub timeout: Option<Duration>,
    pub position: Option<Position>,
    /// The same app has a later stage.
    pub(crate) is_trial: bool,
    pub(crate) options: Options,
    pub(crate) sources: Vec<Written<Source>>,
    pub(crate) values_files: Vec<String>,
    pub(crate) values: Option<Node>,
    pub(crate) vars: BTreeMap<String, String>,
    pub(crate) vars_from: Vec<Written<VarsFrom>>,
    pub(crate) is_lenient: bool,
    pub(crate) images: BTreeMap<String, String>,
    pub(crate) storage: Option<Vec<Storage>>,
    pub(crate) ignored: Vec<IgnoreRule>,
    pub(crate) mirrors: Vec<(Original, Option<Position>)>,
}

impl Unit {
    /// For a directory that has no project: all of it is one app.
    pub(crate) fn of_directory(app: &str) -> Self {
        let source = Written { value: Source { path: Some(".".into()), ..Source::default() }, node: Node::default() };
        Self { app: app.into(), stage: 1, sources: vec![source], ..Self::default() }
    }

    pub(crate) fn all_of(project: &project::Project, app: &Written<project::App>) -> Vec<Self> {
        let base = Self::of_app(project, app);
        let mut units: Vec<_> = app.targets.iter().map(|target| base.clone().at(target)).collect();
        units.sort_by_key(|unit| unit.stage);
        if units.is_empty() { vec![base] } else { units }
    }

    fn of_app(project: &project::Project, app: &Written<project::App>) -> Self {
        let is_off = |switch: Option<bool>| switch == Some(false);
        Self {
            app: app.name.0.clone(),
            context: app.context.clone(),
            namespace: app.namespace.as_ref().map(|name| name.0.clone()),
            stage: 1,
            timeout: app.timeout.as_ref().and_then(|text| parse_duration(&text.0).ok()),
            position: app.name.position(),
            options: Options {
                no_prune: is_off(app.prune),
                no_wait: is_off(app.wait),
                no_hooks: is_off(app.hooks),
                replace_immutable: app.replace_immutable,
                ..Options::default()
            },
            sources: app.source.iter().chain(&app.sources).map(|source| source.spelt_out()).collect(),
            vars: project.vars.iter().chain(&app.vars).map(|(name, value)| (name.clone(), value.0.clone())).collect(),
            vars_from: [&project.vars_from[..], &app.vars_from].concat(),
            is_lenient: app.undefined_vars.or(project.undefined_vars) == Some(UndefinedVars::Empty),
            images: app.images.iter().map(|(name, image)| (name.clone(), image.0.clone())).collect(),
            storage: app.storage.clone(),
            ignored: app.ignore_differences.iter().map(|entry| rule(entry)).collect(),
            mirrors: app.mirror.iter().map(|mirror| (original(mirror), mirror.position())).collect(),
            ..Self::default()
        }
    }

    fn at(mut self, target: &Written<project::Target>) -> Self {
        let sources: Vec<_> = target.source.iter().chain(&target.sources).map(|source| source.spelt_out()).collect();
        self.vars.extend(target.vars.iter().map(|(name, value)| (name.clone(), value.0.clone())));
        self.vars_from.extend(target.vars_from.iter().cloned());
        self.images.extend(target.images.iter().map(|(name, image)| (name.clone(), image.0.clone())));
        Self {
            target: Some(target.name.0.clone()),
            context: target.context.clone().or(self.context),
            namespace: target.namespace.as_ref().map(|name| name.0.clone()).or(self.namespace),
            stage: target.stage.map_or(1, |stage| stage.0),
            position: target.name.position(),
            sources: if sources.is_empty() { self.sources } else { sources },
            values_files: target.values_files.clone(),
            values: target.values.as_ref().map(|values| values.node.clone()),
            storage: target.storage.clone().or(self.storage),
            ..self
        }
    }

    /// `default_namespace` is the user's, which goes before the context's.
    pub fn app_on(&self, cluster: &Cluster, default_namespace: Option<&str>) -> Result<App, Diagnostic> {
        App::new(&self.app, self.namespace.as_deref().or(default_namespace).unwrap_or(cluster.default_namespace()))
    }

    /// The file's options, and the user's on top. An app's next stage always waits for this one to be healthy.
    pub fn options(&self, given: Options) -> Options {
        Options {
            no_prune: given.no_prune || self.options.no_prune,
            no_hooks: given.no_hooks || self.options.no_hooks,
            no_wait: (given.no_wait || self.options.no_wait) && !self.is_trial,
            replace_immutable: given.replace_immutable || self.options.replace_immutable,
            ..given
        }
    }

    /// That of the first source that may be a chart.
    pub(crate) fn release_name(&self, base: &Path) -> Option<&str> {
        let may_be_chart = |source: &&Written<Source>| {
            source.git.is_some() || source.path.as_ref().is_none_or(|path| kind_of(&base.join(path)) == Kind::Chart)
        };
        self.sources.iter().find(may_be_chart).map(|source| source.release_name.as_deref().unwrap_or(&self.app))
    }
}

/// As `shop`, or `shop/eu`.
impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.app)?;
        self.target.iter().try_for_each(|target| write!(f, "/{target}"))
    }
}

fn rule(entry: &IgnoreDifferences) -> IgnoreRule {
    let IgnoreDifferences { group, kind, namespace, name, managed_fields_managers: managers, .. } = entry.clone();
    let fields = entry.json_pointers.iter().chain(&entry.jq_path_expressions).map(|it| it.value.clone()).collect();
    IgnoreRule { group, kind, namespace, name, fields, managers }
}

fn original(Mirror { context, kind, namespace, name }: &Mirror) -> Original {
    let namespace = namespace.as_ref().map(|name| name.0.clone());
    Original { context: context.clone(), kind: kind.name().into(), namespace, name: name.0.clone() }
}
