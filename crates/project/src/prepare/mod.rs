//! Makes the manifests of a unit: reads what it takes from clusters, and then renders its sources.

mod charts;
mod included;
mod inputs;
mod preview;
mod scout;
mod settings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use charts::{Outcome, Release, Wishes};
use futures::FutureExt;
use futures::future::BoxFuture;
use futures::future::try_join_all;
pub use inputs::{Input, read_mirrors};
use parking_lot::Mutex;
pub use preview::preview;
use settings::Settings;
use windlass_engine::{Deployed, RecordSummary};
use windlass_health::HealthRules;
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::mirror::Mirror;
use windlass_plan::{AgentSource, CommitNote, Management, Manifests, ProjectContext};
use windlass_render::{Cache, Declared, Destination, Options, Past, Reads, Rendered, Stop, Storage};

use crate::{Clusters, Location, Project, Unit};

type Problems = Vec<Diagnostic>;

/// An agent waits at least this long for a render, since a short timeout is meant for the app's health.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(10);

/// What the caller says on top of the project's file.
#[derive(Clone, Default)]
pub struct Overrides {
    pub vars: BTreeMap<String, String>,
    pub images: BTreeMap<String, String>,
    /// The shared volumes of the targets that list none.
    pub storage: Vec<Storage>,
    /// Files and directories of health rules, which win over the project's.
    pub health_rules: Vec<PathBuf>,
    /// The agent that deploys the project. It is `None` where a person does.
    pub agent: Option<Agent>,
    /// The directory outside which nothing may be read.
    pub confine_to: Option<PathBuf>,
}

/// An agent, as the records of its apps name it.
#[derive(Clone)]
pub struct Agent {
    /// The repository, without credentials.
    pub repository: String,
    pub source: AgentSource,
    /// The commit that the project was read from.
    pub commit: String,
    pub commit_note: Option<CommitNote>,
    /// How long the render of an app that has no timeout of its own may take.
    pub timeout: Duration,
}

/// Stops a render once nobody waits for it any more.
#[derive(Default)]
pub(crate) struct Awaited(Stop);

impl Awaited {
    pub fn stop(&self) -> Stop {
        self.0.clone()
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        self.0.request();
    }
}

/// A unit that has been rendered.
#[derive(Clone)]
pub struct Prepared {
    pub location: Location,
    pub manifests: Manifests,
    pub warnings: Vec<Diagnostic>,
    /// The app's record as it was before the render.
    pub record: RecordSummary,
    /// The objects that the record listed then, without the hooks.
    pub inventory: Vec<ObjectId>,
    /// There is nothing to do, and no record to make for that: the unit is suspended, or has never had an object.
    pub is_idle: bool,
    /// What the render has looked at. It is noted only under an agent.
    pub(crate) reads: Reads,
}

impl Prepared {
    pub fn mirrors(&self) -> &[Mirror] {
        self.manifests.project_context.as_ref().map_or(&[], |context| &context.mirrors)
    }
}

/// Renders the units of one project.
#[derive(Clone, Copy)]
pub struct Preparer<'a> {
    pub project: &'a Project,
    pub clusters: &'a Clusters,
    pub overrides: &'a Overrides,
    pub cache: &'a Mutex<Cache>,
    /// The run skips the hooks of every unit.
    pub no_hooks: bool,
    /// The run fetches and renders charts anew.
    pub rerender: bool,
}

impl Preparer<'_> {
    /// Renders `unit` for its cluster.
    ///
    /// `earlier` are the units that will have been applied by then, so what they render counts before what is live.
    /// `inputs` gains the objects that were read, even if the result is an error.
    pub fn prepare<'a>(
        &'a self,
        unit: &'a Unit,
        location: Location,
        earlier: &'a [&'a Prepared],
        inputs: &'a mut Vec<Input>,
    ) -> BoxFuture<'a, Result<Prepared, Problems>> {
        Box::pin(async move {
            if !unit.problems.is_empty() {
                return Err(unit.problems.clone());
            }
            if unit.deploys_nothing() {
                return self.prepare_nothing(unit, location).boxed().await;
            }
            self.check_grants(unit).await?;
            let Location { cluster, app } = &location;
            let release_name = unit.release_name(&self.project.base);
            let (settings, deployed, version) = tokio::join!(
                self.read_settings(unit, &location, earlier, inputs),
                windlass_engine::deployed(cluster, app, release_name),
                cluster.version(),
            );
            let settings = settings?;
            let mut deployed = deployed?;
            let past = Past::of(&deployed.objects);
            let reads = if self.overrides.agent.is_some() { Reads::recording() } else { Reads::default() };
            let render_sources = |for_charts| {
                let (app, namespace) = (Some(app.name.clone()), Some(app.namespace.clone()));
                let destination =
                    Destination { app, namespace, cluster: Some(for_charts), past: past.clone(), settings: Vec::new() };
                self.render(unit, destination, settings.clone(), true, reads.clone()).boxed()
            };

            let mut project_context = None;
            if !self.project.is_standalone {
                let mirrors = self.mirrors(unit, earlier, inputs).await;
                let departed = self.departed_on(location.cluster.server());
                project_context = Some(ProjectContext {
                    departed,
                    prunes_if_confirmed: unit.prunes_if_confirmed(),
                    ..ProjectContext::new(self.management(unit), mirrors)
                });
            }
            let health_rules = self.health_rules(unit, reads.clone()).await?;
            let wishes = Wishes {
                rerender: self.rerender,
                is_of_agent: self.overrides.agent.is_some(),
                has_hooks: !self.no_hooks && !unit.options.no_hooks,
            };
            let version = version.unwrap_or_default();
            let Outcome { mut manifests, mut warnings } =
                Release::new(&location, earlier, &version, wishes, &render_sources)
                    .render(&mut deployed, release_name)
                    .boxed()
                    .await?;
            included::check_limits(unit, &location, &manifests.objects)?;
            warnings.extend(health_rules.near_misses(&manifests.objects));
            manifests.health_rules = health_rules.narrowed_to(&manifests.objects);
            manifests.project_context = project_context;
            manifests.skips_crds = unit.skips_crds();
            manifests.may_be_empty = unit.included.as_ref().is_some_and(|app| app.may_be_empty);
            manifests.helm_release = deployed.helm_release.clone();
            self.clusters.mask().learn(manifests.secrets_in_names(app));
            let Deployed { record_summary: record, inventory, .. } = deployed;
            let is_idle = manifests.may_be_empty && manifests.objects.is_empty() && record.newest_revision.is_none();
            Ok(Prepared { location, manifests, warnings, record, inventory, is_idle, reads })
        })
    }

    fn departed_on(&self, server: &str) -> Vec<windlass_plan::App> {
        let app_there = |unit: &Unit| {
            let endpoint = self.clusters.endpoint(unit).filter(|endpoint| endpoint.server == server)?;
            self.clusters.app_of(unit, &endpoint.default_namespace).ok()
        };
        self.project.units.iter().filter(|unit| unit.is_departed).filter_map(app_there).collect()
    }

    /// Prepares a unit that has no objects. It may have had some, and then they are to be pruned.
    async fn prepare_nothing(&self, unit: &Unit, location: Location) -> Result<Prepared, Problems> {
        let mut deployed = Deployed::default();
        if !unit.is_suspended() {
            // An account that has only ever had to create documents may have no right to read a record.
            let cluster = self.clusters.get(unit.context.as_deref()).await?;
            deployed = windlass_engine::deployed(&cluster, &location.app, None).await?;
        }
        let Deployed { record_summary: record, inventory, .. } = deployed;
        let management =
            record.management.clone().filter(|_| unit.is_departed).unwrap_or_else(|| self.management(unit));
        let context = ProjectContext::new(management, Vec::new());
        let manifests = Manifests { may_be_empty: true, project_context: Some(context), ..Manifests::default() };
        // An app of the same name that this project has not deployed is none of its business.
        let is_idle = record.management.as_ref().is_none_or(|stored| stored.project != self.project.name);
        Ok(Prepared { location, manifests, warnings: Vec::new(), record, inventory, is_idle, reads: Reads::default() })
    }

    /// What is wrong with the sources of a unit, as far as that can be told without its cluster.
    pub async fn problems_offline(&self, unit: &Unit) -> Problems {
        let destination = Destination { app: Some(unit.app.clone()), ..Destination::default() };
        let mut problems = self.health_rules(unit, Reads::default()).await.err().unwrap_or_default();
        problems.extend(
            self.render(unit, destination, Settings::new(), true, Reads::default()).await.err().unwrap_or_default(),
        );
        problems
    }

    /// Reads the originals of the unit's mirrors.
    pub async fn mirrors(&self, unit: &Unit, earlier: &[&Prepared], inputs: &mut Vec<Input>) -> Vec<Mirror> {
        let originals: Vec<_> = unit.originals().cloned().collect();
        let mut mirrors = read_mirrors(&originals, self.clusters, earlier, inputs).await;
        for (mirror, entry) in mirrors.iter_mut().zip(&unit.mirrors) {
            mirror.position = entry.position;
        }
        mirrors
    }

    async fn health_rules(&self, unit: &Unit, reads: Reads) -> Result<HealthRules, Problems> {
        let cache = self.cache.lock().clone();
        unit.health_rules.read(&self.project.base, self.overrides, cache, reads).await
    }

    fn management(&self, unit: &Unit) -> Management {
        let agent = self.overrides.agent.as_ref();
        Management {
            project: self.project.name.clone(),
            agent: agent.map(|agent| agent.repository.clone()),
            agent_source: agent.map(|agent| agent.source.clone()),
            ignore_differences: unit.ignored.clone(),
            originals: unit.originals().cloned().collect(),
            contexts: self.project.contexts.clone(),
            included: unit.included.as_deref().map(included::for_record),
        }
    }

    async fn render(
        &self,
        unit: &Unit,
        destination: Destination,
        settings: Settings,
        decrypt: bool,
        reads: Reads,
    ) -> Result<Rendered, Problems> {
        if !decrypt && unit.included.as_ref().is_some_and(|app| app.is_decrypted) {
            let problem = Diagnostic::error("its environment has secrets, which helmfile has decrypted");
            return Err(problem.at(unit.position).hint("pass --decrypt to print what they have gone into").into());
        }
        let awaited = Awaited::default();
        let agent = self.overrides.agent.as_ref();
        let options = Options {
            stop: awaited.stop(),
            has_own_threads: agent.is_some(),
            rerender: self.rerender,
            decrypt,
            reads,
            cache: self.cache.lock().clone(),
            ..self.options(unit, destination, settings)?
        };
        let base = unit.base(&self.project.base).to_owned();
        let own = unit.clone();
        let rendering = tokio::task::spawn_blocking(move || render_sources(&own, &base, &options));
        let limit = agent.map_or(Duration::MAX, |agent| unit.timeout.unwrap_or(agent.timeout).max(SHORTEST_TIMEOUT));
        let ended = tokio::time::timeout(limit, rendering).await.map_err(|_| {
            Diagnostic::error(format!("the render has not ended within the app's timeout of {} s", limit.as_secs()))
                .at(unit.position)
                .hint("look for a repository or a key server that does not answer, or raise the app's `timeout`")
        })?;
        ended.map_err(|why| Diagnostic::error(format!("the render has ended abnormally: {why}")))?
    }

    fn options(&self, unit: &Unit, destination: Destination, settings: Settings) -> Result<Options, Problems> {
        if let Some(given) = &unit.given_sources {
            return Ok(Options { destination, ..given.options.clone() });
        }
        let Overrides { vars, images, storage, confine_to, .. } = self.overrides.clone();
        let namespace = destination.namespace.clone().unwrap_or_default();
        Ok(Options {
            variables: settings::variables(unit, &namespace, &settings, &vars)?,
            images: unit.images.clone().into_iter().chain(images).collect(),
            storage: unit.storage.clone().unwrap_or(storage),
            destination: Destination { settings: settings.into_values().collect(), ..destination },
            secret_values: unit.included.as_ref().map(|app| app.secret_values.clone()).unwrap_or_default(),
            confine_to,
            ..Options::default()
        })
    }

    /// Reads the ConfigMaps and Secrets that the unit's `varsFrom` and `valuesFrom` name.
    async fn read_settings(
        &self,
        unit: &Unit,
        location: &Location,
        earlier: &[&Prepared],
        inputs: &mut Vec<Input>,
    ) -> Result<Settings, Diagnostic> {
        let mut ids = settings::wanted(unit, &location.app.namespace);
        let mut settings = settings::rendered(unit, &ids);
        ids.retain(|id| !settings.contains_key(id));
        // As in Flux, they are read with the controller's own rights. A document can name only those beside it.
        let cluster = &match unit.account {
            Some(_) if !ids.is_empty() => self.clusters.get(unit.context.as_deref()).await?,
            _ => location.cluster.clone(),
        };
        let mut reads = Vec::new();
        for id in &ids {
            let unreadable =
                move |why| Diagnostic::error(format!("{id:#}, which the app reads, {why}")).at(unit.position);
            reads.push(async move { inputs::read(cluster, id, earlier).await.map_err(unreadable) });
        }
        for (id, found) in ids.iter().zip(try_join_all(reads).await?) {
            inputs.push(Input::of(cluster, id, found.as_ref()));
            if let Some(object) = found {
                settings.insert(id.clone(), object);
            }
        }
        Ok(settings)
    }
}

fn render_sources(unit: &Unit, base: &Path, options: &Options) -> Result<Rendered, Problems> {
    if let Some(given) = &unit.given_sources {
        return windlass_render::render(&given.sources, options);
    }
    let Unit { sources, values_files, values, .. } = unit;
    let mut rendered = Declared { base, sources, values_files, values: values.as_ref() }.render(options)?;
    // A directory of manifests may hold the project's own file.
    remove_objects(&mut rendered, |object| object.is(windlass_formats::GROUP, "Project"));
    if let Some(app) = &unit.included {
        included::adjust(app, &mut rendered);
    }
    Ok(rendered)
}

fn remove_objects(rendered: &mut Rendered, is_unwanted: impl Fn(&Object) -> bool) {
    while let Some(index) = rendered.objects.iter().position(&is_unwanted) {
        rendered.objects.remove(index);
        rendered.alternates.remove(&index);
        // Alternates are kept by the index of their object, and the later objects have moved up.
        for (at, alternate) in std::mem::take(&mut rendered.alternates) {
            rendered.alternates.insert(if at > index { at - 1 } else { at }, alternate);
        }
    }
}
