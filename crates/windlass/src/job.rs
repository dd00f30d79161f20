//! The arguments that say what to plan and how; and the way from them to one app's plan.

use std::path::{Path, PathBuf};

use windlass_engine::{Cluster, Planned, RollbackTarget};
use windlass_fetch::git;
use windlass_manifest::Diagnostic;
use windlass_plan::{Goal, Manifests, Options, Origin, PlanDocument, Request};
use windlass_project::{Choices, Overrides, Project};
use windlass_render::{Destination, Kind};

use crate::output::{self, terminal};
use crate::sources::SourceArgs;
use crate::target::{ClusterArgs, ProjectArgs};

#[derive(clap::Args)]
pub struct RemovalArgs {
    /// Delete Namespaces, CRDs, claims and volumes too, instead of releasing them from the app
    #[arg(long, help_heading = "Plan")]
    prune_data: bool,

    /// Delete objects that ask for a confirmation with Prune=confirm or Delete=confirm
    #[arg(long, help_heading = "Plan")]
    confirm_prune: bool,

    /// Run no hooks
    #[arg(long, help_heading = "Plan")]
    no_hooks: bool,
}

impl RemovalArgs {
    pub fn options(&self) -> Options {
        let Self { prune_data, confirm_prune, no_hooks } = *self;
        Options { prune_data, confirm_prune, no_hooks, ..Options::default() }
    }
}

/// The choices that shape a plan.
#[derive(clap::Args)]
pub struct OptionArgs {
    /// Do not wait for the last wave to be healthy, and prune at once
    #[arg(long, help_heading = "Plan")]
    no_wait: bool,

    /// Keep the objects that have left the manifests
    #[arg(long, help_heading = "Plan")]
    no_prune: bool,

    #[command(flatten)]
    removal: RemovalArgs,

    /// Delete and create again an object whose immutable field changes
    #[arg(long, help_heading = "Plan")]
    replace_immutable: bool,

    /// Take objects from another app, from Argo CD or from Flux
    #[arg(long, help_heading = "Plan")]
    take_over: bool,

    /// Merge locally and share kubectl's last-applied annotation, instead of using server-side apply
    #[arg(long, help_heading = "Plan")]
    client_side: bool,

    /// Refuse to take back a field that somebody else has changed
    #[arg(long, help_heading = "Plan")]
    fail_on_conflict: bool,

    /// Start a canary again that was withdrawn or aborted with these very manifests
    #[arg(long, help_heading = "Plan")]
    retry: bool,
}

impl OptionArgs {
    pub fn options(&self) -> Options {
        let Self { no_wait, no_prune, replace_immutable, take_over, client_side, fail_on_conflict, retry, .. } = *self;
        let removal = self.removal.options();
        Options { no_wait, no_prune, replace_immutable, take_over, client_side, fail_on_conflict, retry, ..removal }
    }
}

/// Sources and an app's name, or a project.
#[derive(clap::Args)]
pub struct SubjectArgs {
    /// The app's name, which is never guessed: a wrong one could prune another app. In a project, only this app
    #[arg(long = "app", value_name = "NAME", value_delimiter = ',')]
    apps: Vec<String>,

    #[command(flatten)]
    pub sources: SourceArgs,

    #[command(flatten)]
    project: ProjectArgs,
}

impl SubjectArgs {
    /// Whether the command is about a project, which is so unless a PATH names something else.
    pub fn is_project(&self) -> bool {
        !self.sources.has_paths() || self.project_path().is_some()
    }

    fn project_path(&self) -> Option<&Path> {
        // With --app, a kustomization or a chart that has a project beside it is still a source.
        let is_source = |path: &Path| !self.apps.is_empty() && windlass_render::kind_of(path) != Kind::Plain;
        let holds_one = |path: &Path| path.is_dir() && !is_source(path) && Project::find(path).is_some();
        self.sources.only_path().filter(|path| Project::is_file_name(path) || holds_one(path))
    }

    pub async fn project(&self) -> Result<(Project, Overrides), Vec<Diagnostic>> {
        let mut project = self.project.open(self.project_path()).await?.ok_or_else(|| {
            Diagnostic::error("there is nothing to render: no PATH is given, and there is no windlass.yaml here")
                .hint("name a file or a directory, or write a project with `windlass init`")
        })?;
        if self.sources.has_source_flags() {
            let problem = Diagnostic::error("flags for kustomize, Helm and jsonnet do not apply to a project");
            return Err(problem.hint("write them under the app's `source`").into());
        }
        project.narrow(&self.apps, &self.project.targets)?;
        let (vars, images, storage) = (self.sources.variables(), self.sources.images(), self.sources.storage().into());
        Ok((project, Overrides { vars, images, storage, ..Overrides::default() }))
    }

    /// For sources that a PATH names.
    pub fn app(&self) -> Result<Option<&str>, Diagnostic> {
        match &self.apps[..] {
            _ if self.project.is_given() => {
                Err(Diagnostic::error("--project and --target are for a project, not a PATH")
                    .hint("leave out either them or the PATH"))
            }
            [] | [_] => Ok(self.apps.first().map(String::as_str)),
            _ => Err(Diagnostic::error("a PATH is one app, and --app is given more than once")
                .hint("deploy several apps with a windlass.yaml")),
        }
    }
}

/// What `plan`, `apply` and `diff` share.
#[derive(clap::Args)]
pub struct PlanArgs {
    #[command(flatten)]
    pub subject: SubjectArgs,

    /// Apply this object alone, with no prune and no hooks
    #[arg(long, value_name = "KIND/NAME", value_delimiter = ',', help_heading = "Plan")]
    only: Vec<String>,

    #[command(flatten)]
    options: OptionArgs,

    #[command(flatten)]
    pub cluster: ClusterArgs,
}

/// All that the engine needs to plan, as often as it has to.
pub struct Job {
    pub cluster: Cluster,
    pub request: Request,
    pub manifests: Manifests,
    pub source: Source,
}

/// Where a job's manifests come from, for the history.
pub enum Source {
    Path(PathBuf),
    Known(Origin),
}

impl PlanArgs {
    pub fn choices(&self, preview: bool) -> Choices {
        Choices { options: self.options.options(), only: self.only.clone(), preview }
    }

    /// Connects and renders.
    pub async fn prepare(&self, choices: Choices) -> Result<Job, Vec<Diagnostic>> {
        let name = self.subject.app()?.ok_or_else(|| {
            Diagnostic::error("the app has no name").hint("pass --app NAME; a guessed name could prune another app")
        })?;
        let (sources, connection) = (&self.subject.sources, self.cluster.connection());
        let cluster = connection.open().await.map_err(|unreachable| {
            // What is wrong with the sources can be told even so.
            let destination = Destination { app: Some(name.into()), ..Destination::default() };
            let mut problems = sources.render(&destination, true).err().unwrap_or_default();
            problems.push(unreachable);
            problems
        })?;
        let app = self.cluster.app(name, &cluster)?;
        let release = sources.release_name().unwrap_or(name);
        let (destination, _) =
            windlass_project::destination((&cluster, connection), (&app, Some(release)), [].iter()).await?;
        let (manifests, warnings) = windlass_project::manifests_of(sources.render(&destination, true)?);
        terminal::conceal(manifests.secrets_in_names(&app));
        output::report(&warnings);
        let Choices { options, only, preview } = choices;
        let request =
            Request { scope: windlass_plan::Scope::of_only(only), preview, ..Request::new(app, Goal::Apply, options) };
        let source = sources.first_path().map_or(Source::Known(Origin::default()), |path| Source::Path(path.into()));
        Ok(Job { cluster, request, manifests, source })
    }
}

impl Job {
    /// For a goal that needs no manifests.
    pub fn without_sources(cluster: Cluster, request: Request) -> Self {
        Self { cluster, request, manifests: Manifests::default(), source: Source::Known(Origin::default()) }
    }

    pub async fn going_back(cluster: Cluster, request: Request, back: RollbackTarget) -> Result<Self, Diagnostic> {
        let (manifests, origin) = windlass_engine::load_revision(&cluster, &request.app, back).await?;
        terminal::conceal(manifests.secrets_in_names(&request.app));
        Ok(Self { cluster, request, manifests, source: Source::Known(origin) })
    }

    pub fn rollback_to(&self) -> Option<u64> {
        if let Source::Known(origin) = &self.source { origin.rollback_to } else { None }
    }

    pub async fn origin(&self) -> Origin {
        match &self.source {
            Source::Path(path) => Origin { commit: git::commit_of(path).await, ..Origin::default() },
            Source::Known(origin) => origin.clone(),
        }
    }

    pub async fn plan(&self) -> Result<(Planned, PlanDocument), Vec<Diagnostic>> {
        let (planned, identity) =
            tokio::join!(windlass_engine::plan(&self.cluster, &self.request, &self.manifests), self.cluster.identity());
        let planned = planned?;
        terminal::conceal(planned.plan.secrets_in_names.clone());
        let mut document = planned.plan.document(&identity);
        document.warnings.extend(about_the_agent(&planned, &self.cluster, self.rollback_to().is_some()));
        Ok((planned, document))
    }
}

/// What a person should know before changing an app that an agent manages.
pub fn about_the_agent(planned: &Planned, cluster: &Cluster, is_rollback: bool) -> Option<Diagnostic> {
    let (record_summary, plan) = (planned.record_summary(), &planned.plan);
    let managed = format!("the agent of {} manages {}", record_summary.agent()?, plan.app.name);
    let place = cluster.naming(&plan.app);
    let (consequence, hint) = match plan.goal {
        Goal::Apply if record_summary.suspension.is_some() => return None,
        Goal::Apply if is_rollback => {
            ("so the rollback suspends it", format!("once the repository is mended, `windlass resume {place}`"))
        }
        Goal::Apply if plan.revision_objects.is_none() => return None,
        Goal::Apply => {
            ("and will undo what its repository does not have", format!("to stop it, `windlass suspend {place}` first"))
        }
        Goal::Delete | Goal::Forget => {
            ("and applies it again for as long as the project lists it", "remove it from windlass.yaml first".into())
        }
    };
    Some(Diagnostic::warning(format!("{managed}, {consequence}")).hint(hint))
}
