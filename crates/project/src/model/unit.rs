//! One app at one target, with what the project, the app and the target say of it laid over one another.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use windlass_formats::Written;
use windlass_formats::parse_duration;
use windlass_formats::project::{self, IgnoreDifferences, Mirror, Source, UndefinedVars, VarsFrom};
use windlass_formats::values::DnsLabel;
use windlass_import::Hold;
use windlass_manifest::{Diagnostic, Node, Position};
use windlass_plan::{IgnoreRule, Options, Original};
use windlass_render::{Kind, Storage, kind_of};

use crate::health_rules::DeclaredRules;

#[derive(Clone, Default)]
pub struct Unit {
    pub app: String,
    /// The target's name. It is `None` for an app that lists no targets.
    pub target: Option<String>,
    pub context: Option<String>,
    pub namespace: Option<String>,
    /// The stage in which the unit runs. It is later than the file says if a dependency's stage is.
    pub stage: i64,
    /// The stage that the file gives its target or its cluster, if the unit has moved on from there.
    pub(crate) stated_stage: Option<i64>,
    /// The indexes of the units that must be done first. All of them stand before this one.
    pub after: Vec<usize>,
    pub timeout: Option<Duration>,
    pub settle: Option<Duration>,
    pub rolls_back_on_failure: bool,
    pub position: Option<Position>,
    /// What an included document says of the unit. It is `None` for an app of the project's own.
    pub included: Option<Arc<windlass_import::App>>,
    /// The app is no longer declared, and is to be deleted.
    pub is_departed: bool,
    /// The user that is impersonated for all that is done to the app.
    pub(crate) account: Option<String>,
    /// Why the unit cannot be deployed, as far as reading the project has shown.
    pub(crate) problems: Vec<Diagnostic>,
    /// The names under `dependsOn` that are none of the project's own apps.
    pub(crate) included_dependencies: Vec<Written<DnsLabel>>,
    /// The same app has a target in a later stage.
    pub(crate) has_later_stage: bool,
    /// Sources from the command line, which stand in place of all the fields below.
    pub(crate) given_sources: Option<Arc<GivenSources>>,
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
    pub(crate) mirrors: Vec<MirrorEntry>,
    pub(crate) health_rules: DeclaredRules,
}

/// The PATHs of a command, with the flags that say how to render them.
pub(crate) struct GivenSources {
    pub sources: Vec<windlass_render::Source>,
    pub options: windlass_render::Options,
}

/// One entry of an app's `mirror` list.
#[derive(Clone)]
pub(crate) struct MirrorEntry {
    pub original: Original,
    pub position: Option<Position>,
}

impl Unit {
    pub(crate) fn named(app: &str) -> Self {
        Self { app: app.into(), stage: 1, ..Self::default() }
    }

    /// The one unit of a directory that has no project file.
    pub(crate) fn of_directory(app: &str) -> Self {
        let source = Written { value: Source { path: Some(".".into()), ..Source::default() }, node: Node::default() };
        Self { sources: vec![source], ..Self::named(app) }
    }

    pub(crate) fn all_of(project: &project::Project, app: &Written<project::App>) -> Vec<Self> {
        let base = Self::of_app(project, app);
        let mut units = Vec::new();
        for target in &app.targets {
            units.extend(
                target.name.as_ref().map(|name| Self { target: Some(name.0.clone()), ..base.clone() }.at(target)),
            );
            units.extend(
                target.chosen(&project.clusters).into_iter().map(|cluster| base.clone().on(cluster).at(target)),
            );
        }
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
            rolls_back_on_failure: app.rollback_on_failure,
            settle: app.settle.as_ref().and_then(|text| parse_duration(&text.0).ok()),
            position: app.name.position(),
            options: Options {
                no_prune: is_off(app.prune),
                no_wait: is_off(app.wait),
                no_hooks: is_off(app.hooks),
                no_validate: is_off(app.validate),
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
            mirrors: app
                .mirror
                .iter()
                .map(|mirror| MirrorEntry { original: original(mirror), position: mirror.position() })
                .collect(),
            ..Self::default()
        }
    }

    /// The unit of an app that an included document gives. `stage` is that of its cluster.
    pub(crate) fn of_included(app: windlass_import::App, stage: i64, health_rules: DeclaredRules) -> Self {
        let behaviour = &app.behaviour;
        Self {
            app: app.name.clone(),
            target: app.cluster.clone(),
            context: app.context.clone(),
            namespace: app.namespace.clone(),
            stage: stage + app.step.saturating_sub(1) as i64,
            stated_stage: Some(stage),
            timeout: behaviour.timeout,
            rolls_back_on_failure: behaviour.rollback_on_failure,
            position: app.from.position,
            account: app.service_account.as_ref().map(|account| account.user()),
            problems: app.problems.clone(),
            options: Options {
                no_prune: behaviour.no_prune,
                no_wait: behaviour.no_wait || app.is_suspended(),
                no_hooks: behaviour.no_hooks_on_install && behaviour.no_hooks_on_upgrade,
                no_validate: behaviour.no_validate,
                replace_immutable: behaviour.replace_immutable,
                ..Options::default()
            },
            sources: app.sources.clone(),
            vars: app.vars.clone(),
            vars_from: app.vars_from.clone(),
            is_lenient: true,
            ignored: app.ignore_differences.iter().map(|entry| rule(entry)).collect(),
            health_rules,
            included: Some(Arc::new(app)),
            ..Self::default()
        }
    }

    fn on(mut self, cluster: &project::Cluster) -> Self {
        self.vars.extend(cluster.vars.iter().map(|(name, value)| (name.clone(), value.0.clone())));
        let context = Some(cluster.context().to_owned());
        Self { target: Some(cluster.name.value.clone()), context, stage: cluster.stage(), ..self }
    }

    fn at(mut self, target: &Written<project::Target>) -> Self {
        let sources: Vec<_> = target.source.iter().chain(&target.sources).map(|source| source.spelt_out()).collect();
        self.vars.extend(target.vars.iter().map(|(name, value)| (name.clone(), value.0.clone())));
        self.vars_from.extend(target.vars_from.iter().cloned());
        self.images.extend(target.images.iter().map(|(name, image)| (name.clone(), image.0.clone())));
        Self {
            context: target.context.clone().or(self.context),
            namespace: target.namespace.as_ref().map(|name| name.0.clone()).or(self.namespace),
            stage: target.stage.map_or(self.stage, |stage| stage.0),
            position: target.name.as_ref().map_or(target.position(), Written::position),
            sources: if sources.is_empty() { self.sources } else { sources },
            values_files: target.values_files.clone(),
            values: target.values.as_ref().map(|values| values.node.clone()),
            storage: target.storage.clone().or(self.storage),
            ..self
        }
    }

    /// Why the unit cannot be deployed, as far as reading the project has shown.
    pub fn problems(&self) -> &[Diagnostic] {
        &self.problems
    }

    pub fn hold(&self) -> Option<&Hold> {
        self.included.as_ref()?.hold.as_ref()
    }

    /// Whether its document keeps anything from deploying the unit.
    pub fn is_suspended(&self) -> bool {
        self.included.as_ref().is_some_and(|app| app.is_suspended())
    }

    /// Whether the unit is known to deploy no object, without a render.
    pub fn deploys_nothing(&self) -> bool {
        self.is_departed || self.is_suspended() || self.included.as_ref().is_some_and(|app| app.is_empty)
    }

    /// Whether an agent must leave alone what differs in the cluster.
    pub fn leaves_drift(&self) -> bool {
        self.is_departed || self.included.as_ref().is_some_and(|app| app.behaviour.leaves_drift || app.hold.is_some())
    }

    /// Whether a name selects the unit: that of its app, or of its document as `NAME` or `KIND/NAME`.
    pub fn is_named(&self, name: &str) -> bool {
        let Some(app) = &self.included else { return self.app == name };
        match name.split_once('/') {
            Some((kind, name)) => app.from.kind.eq_ignore_ascii_case(kind) && app.from.name == name,
            None => self.app == name || app.from.name == name,
        }
    }

    /// Whether a name selects the unit's target. That of its cluster does so too.
    pub fn is_at(&self, target: &str) -> bool {
        let cluster = self.included.as_ref().and_then(|app| app.cluster.as_deref());
        self.target.as_deref() == Some(target) || cluster == Some(target)
    }

    /// The directory that the paths of the sources start in. `of_project` is that of the project's file.
    pub(crate) fn base<'a>(&'a self, of_project: &'a Path) -> &'a Path {
        self.included.as_ref().map_or(of_project, |app| &app.base)
    }

    /// The objects that the unit mirrors.
    pub fn originals(&self) -> impl Iterator<Item = &Original> {
        self.mirrors.iter().map(|mirror| &mirror.original)
    }

    /// Whether its document does not prune by itself, and leaves that to a person who asks.
    pub(crate) fn prunes_if_confirmed(&self) -> bool {
        self.included.as_ref().is_some_and(|app| app.behaviour.prunes_if_confirmed)
    }

    /// The file's options, with the user's on top. An app's next stage always waits for this one to be healthy.
    pub fn options(&self, given: Options) -> Options {
        Options {
            no_prune: given.no_prune || (self.options.no_prune && !(given.confirm_prune && self.prunes_if_confirmed())),
            no_hooks: given.no_hooks || self.options.no_hooks,
            no_wait: (given.no_wait || self.options.no_wait) && !self.has_later_stage,
            no_validate: given.no_validate || self.options.no_validate,
            replace_immutable: given.replace_immutable || self.options.replace_immutable,
            ..given
        }
    }

    /// Whether any chart's `crds` folder is left out.
    pub(crate) fn skips_crds(&self) -> bool {
        self.given_sources.as_ref().is_some_and(|given| given.options.helm.skip_crds)
            || self.sources.iter().any(|source| source.skip_crds)
    }

    /// The name of the Helm release, if any source may be a chart.
    pub(crate) fn release_name(&self, base: &Path) -> Option<&str> {
        if let Some(given) = &self.given_sources {
            return Some(given.options.helm.release_name.as_deref().unwrap_or(&self.app));
        }
        let may_be_chart = |source: &&Written<Source>| {
            let is_no_chart = source.directory.is_some() && source.imported.read_as.is_some();
            !is_no_chart
                && (source.is_elsewhere()
                    || source.path.as_ref().is_none_or(|path| kind_of(&self.base(base).join(path)) == Kind::Chart))
        };
        self.sources.iter().find(may_be_chart).map(|source| source.release_name.as_deref().unwrap_or(&self.app))
    }
}

/// A unit is shown as `shop`, or as `shop/eu`.
impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.target {
            Some(target) => write!(f, "{}/{target}", self.app),
            None => f.write_str(&self.app),
        }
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
