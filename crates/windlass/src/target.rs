//! The arguments that say which cluster, which app, and how to plan; and the way from them to a plan.

use std::path::PathBuf;
use std::time::Duration;

use windlass_engine::{Back, Cluster, Connection};
use windlass_manifest::Diagnostic;
use windlass_plan::{App, Goal, Manifests, Options, Origin, Request};
use windlass_render::{Destination, Past};

use crate::sources::SourceArgs;
use crate::{commit, output};

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The app's namespace, and that of objects that name none [default: the context's]
    #[arg(short, long, value_name = "NAME", help_heading = "Cluster")]
    namespace: Option<String>,

    /// The kubeconfig's context to use [default: the current one]
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    context: Option<String>,

    /// The kubeconfig to use [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    kubeconfig: Option<PathBuf>,

    /// Act as this user
    #[arg(long = "as", value_name = "USER", help_heading = "Cluster")]
    as_user: Option<String>,

    /// With --as, act as a member of this group
    #[arg(long = "as-group", value_name = "GROUP", requires = "as_user", help_heading = "Cluster")]
    as_groups: Vec<String>,

    /// How long one request may go unanswered; a server that is away is waited for three times as long [default: 15s]
    #[arg(long, value_parser = parse_request_timeout, value_name = "DURATION", help_heading = "Cluster")]
    request_timeout: Option<Duration>,
}

fn parse_request_timeout(text: &str) -> Result<Duration, String> {
    let timeout = humantime::parse_duration(text).map_err(|why| why.to_string())?;
    if (1..=3600).contains(&timeout.as_secs()) { Ok(timeout) } else { Err("it must be from 1s to 1h".into()) }
}

impl ClusterArgs {
    pub async fn connect(&self) -> Result<Cluster, Diagnostic> {
        let connection = Connection {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            as_user: self.as_user.clone(),
            as_groups: self.as_groups.clone(),
            request_timeout: self.request_timeout,
            on_retry: Some(output::retries::tell),
        };
        connection.open().await
    }

    pub fn namespace<'a>(&'a self, cluster: &'a Cluster) -> &'a str {
        self.namespace.as_deref().unwrap_or(cluster.default_namespace())
    }

    pub fn app(&self, name: &str, cluster: &Cluster) -> Result<App, Diagnostic> {
        App::new(name, self.namespace(cluster))
    }

    async fn for_charts(&self, cluster: &Cluster, is_upgrade: bool) -> windlass_render::Cluster {
        let mut api_versions = std::collections::BTreeSet::new();
        for (kind, info) in &cluster.catalog().kinds {
            for version in &info.versions {
                let api_version = format!("{}/{version}", kind.group).trim_start_matches('/').to_owned();
                api_versions.extend([format!("{api_version}/{}", kind.kind), api_version]);
            }
        }
        windlass_render::Cluster {
            kube_version: cluster.version().await.unwrap_or_default(),
            api_versions: api_versions.into_iter().collect(),
            is_upgrade,
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            as_user: self.as_user.clone(),
            as_groups: self.as_groups.clone(),
        }
    }
}

#[derive(clap::Args)]
pub struct RemovalArgs {
    /// Delete Namespaces, CRDs, claims and volumes too, instead of releasing them from the app
    #[arg(long)]
    pub prune_data: bool,

    /// Delete objects that ask for a confirmation with Prune=confirm or Delete=confirm
    #[arg(long)]
    pub confirm_prune: bool,
}

/// The choices that shape a plan.
#[derive(clap::Args)]
pub struct OptionArgs {
    /// Do not wait for the last wave to be healthy, and prune at once
    #[arg(long)]
    no_wait: bool,

    /// Keep the objects that have left the manifests
    #[arg(long)]
    no_prune: bool,

    #[command(flatten)]
    removal: RemovalArgs,

    /// Delete and create again an object whose immutable field changes
    #[arg(long)]
    replace_immutable: bool,

    /// Take objects from another app, from Argo CD or from Flux
    #[arg(long)]
    take_over: bool,

    /// Merge locally and share kubectl's last-applied annotation, instead of using server-side apply
    #[arg(long)]
    client_side: bool,

    /// Refuse to take back a field that somebody else has changed
    #[arg(long)]
    fail_on_conflict: bool,

    /// Start a canary again that was withdrawn or aborted with these very manifests
    #[arg(long)]
    retry: bool,
}

impl OptionArgs {
    pub fn options(&self) -> Options {
        Options {
            no_wait: self.no_wait,
            no_prune: self.no_prune,
            prune_data: self.removal.prune_data,
            confirm_prune: self.removal.confirm_prune,
            replace_immutable: self.replace_immutable,
            take_over: self.take_over,
            client_side: self.client_side,
            fail_on_conflict: self.fail_on_conflict,
            retry: self.retry,
        }
    }
}

/// What `plan`, `apply` and `diff` share.
#[derive(clap::Args)]
pub struct PlanArgs {
    /// The app's name. It is never guessed, since a wrong one could prune another app
    #[arg(long, value_name = "NAME")]
    app: Option<String>,

    #[command(flatten)]
    options: OptionArgs,

    #[command(flatten)]
    sources: SourceArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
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
    /// Connects and renders.
    pub async fn prepare(&self, preview: bool) -> Result<Job, Vec<Diagnostic>> {
        let name = self.app.as_deref().ok_or_else(|| {
            Diagnostic::error("the app has no name").hint("pass --app NAME; a guessed name could prune another app")
        })?;
        let mut destination = Destination { app: Some(name.into()), ..Destination::default() };
        let cluster = self.cluster.connect().await.map_err(|unreachable| {
            // What is wrong with the sources can be told even so.
            let mut problems = self.sources.render(&destination).err().unwrap_or_default();
            problems.push(unreachable);
            problems
        })?;
        let app = self.cluster.app(name, &cluster)?;
        let deployed = windlass_engine::deployed(&cluster, &app, self.sources.release_name().unwrap_or(name)).await?;
        destination.namespace = Some(app.namespace.clone());
        destination.cluster = Some(self.cluster.for_charts(&cluster, deployed.is_installed).await);
        destination.past = Past::of(&deployed.objects);
        let rendered = self.sources.render(&destination)?;
        output::report(&rendered.warnings);
        let request = Request { app, goal: Goal::Apply, options: self.options.options(), preview };
        Ok(Job {
            cluster,
            request,
            manifests: Manifests { objects: rendered.objects, alternates: rendered.alternates, ..Manifests::default() },
            source: self
                .sources
                .first_path()
                .map_or(Source::Known(Origin::default()), |path| Source::Path(path.into())),
        })
    }
}

impl Job {
    pub async fn going_back(cluster: Cluster, request: Request, back: Back) -> Result<Self, Diagnostic> {
        let (manifests, origin) = windlass_engine::recall(&cluster, &request.app, back).await?;
        Ok(Self { cluster, request, manifests, source: Source::Known(origin) })
    }

    pub fn rollback_to(&self) -> Option<u64> {
        if let Source::Known(origin) = &self.source { origin.rollback_to } else { None }
    }

    pub async fn origin(&self) -> Origin {
        match &self.source {
            Source::Path(path) => Origin { commit: commit::of(path).await, ..Origin::default() },
            Source::Known(origin) => origin.clone(),
        }
    }

    pub async fn plan(&self) -> Result<(windlass_engine::Planned, windlass_plan::PlanDocument), Vec<Diagnostic>> {
        let (planned, identity) =
            tokio::join!(windlass_engine::plan(&self.cluster, &self.request, &self.manifests), self.cluster.identity());
        let planned = planned?;
        let document = planned.plan.document(&identity);
        Ok((planned, document))
    }
}
