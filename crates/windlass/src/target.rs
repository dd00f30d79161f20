//! The arguments that say which cluster and which app; and the way from them to a connection.

use std::path::{Path, PathBuf};
use std::time::Duration;

use windlass_engine::{Cluster, Connection};
use windlass_fetch::git;
use windlass_formats::choices;
use windlass_manifest::Diagnostic;
use windlass_plan::App;
use windlass_project::{Clusters, Project, Unit};

use crate::output;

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
    let timeout = windlass_formats::parse_duration(text)?;
    if (1..=3600).contains(&timeout.as_secs()) { Ok(timeout) } else { Err("it must be from 1s to 1h".into()) }
}

impl ClusterArgs {
    pub fn connection(&self) -> Connection {
        Connection {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            as_user: self.as_user.clone(),
            as_groups: self.as_groups.clone(),
            request_timeout: self.request_timeout,
            ..Connection::default()
        }
    }

    /// For a project, in which the context and the namespace are those of the apps that name none.
    pub fn clusters(&self) -> Clusters {
        Clusters::new(self.connection(), self.namespace.clone())
    }

    /// The flags stand only for what a unit does not say, and whoever gave them may think otherwise.
    pub fn overruled_by(&self, unit: &Unit) -> Option<Diagnostic> {
        let pairs = [("context", &self.context, &unit.context), ("namespace", &self.namespace, &unit.namespace)];
        pairs.into_iter().find_map(|(flag, given, own)| {
            let own = own.as_ref().filter(|own| given.as_ref().is_some_and(|given| given != *own))?;
            let problem =
                Diagnostic::error(format!("--{flag} does not apply, since the project names the {flag} {own}"));
            Some(problem.at(unit.position).hint("choose the apps and clusters of a run with --app and --target"))
        })
    }

    pub fn namespace<'a>(&'a self, cluster: &'a Cluster) -> &'a str {
        self.namespace.as_deref().unwrap_or(cluster.default_namespace())
    }

    pub fn app(&self, name: &str, cluster: &Cluster) -> Result<App, Diagnostic> {
        App::new(name, self.namespace(cluster))
    }
}

#[derive(clap::Args)]
pub struct ProjectArgs {
    /// The project's file, or its directory [default: ./windlass.yaml]
    #[arg(long, value_name = "PATH", help_heading = "Project")]
    project: Option<PathBuf>,

    /// Only this target of the project
    #[arg(long = "target", value_name = "NAME", value_delimiter = ',', help_heading = "Project")]
    pub targets: Vec<String>,
}

impl ProjectArgs {
    pub fn is_given(&self) -> bool {
        self.project.is_some() || !self.targets.is_empty()
    }

    /// None if nothing asks for a project, and the current directory has none. `path` stands in for --project.
    pub async fn open(&self, path: Option<&Path>) -> Result<Option<Project>, Vec<Diagnostic>> {
        let path = self.project.as_deref().or(path);
        let file = match path {
            Some(file) if !file.is_dir() => Some(file.to_owned()),
            directory => Project::find(directory.unwrap_or(Path::new(""))),
        };
        match file {
            Some(file) => Project::read(&file, &file, &git::place_of(&file).await).map(Some),
            None if self.is_given() => {
                let place = path.map_or("the current directory".into(), Path::to_string_lossy);
                let hint = "name the project's file with --project, or write one with `windlass init`";
                Err(Diagnostic::error(format!("there is no windlass.yaml in {place}")).hint(hint).into())
            }
            None => Ok(None),
        }
    }
}

/// An app that is deployed, for the commands that need no sources.
#[derive(clap::Args)]
pub struct AppArgs {
    /// The app's name
    app: String,

    #[command(flatten)]
    project: ProjectArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

/// An app on one cluster.
pub struct Place {
    pub cluster: Cluster,
    pub app: App,
    /// What the project says of it; the default if the flags alone have said where it is.
    pub unit: Unit,
}

impl AppArgs {
    /// The project's targets of the app that the flags leave. None where the flags alone say where it is.
    async fn units(&self) -> Result<Option<Vec<Unit>>, Vec<Diagnostic>> {
        if self.cluster.namespace.is_some() && !self.project.is_given() {
            return Ok(None);
        }
        let project = self.project.open(None).await?;
        let Some(mut project) = project.filter(|it| it.apps.contains(&self.app) || !self.project.targets.is_empty())
        else {
            return Ok(None);
        };
        project.narrow(std::slice::from_ref(&self.app), &self.project.targets)?;
        if let Some(context) = self.cluster.context.as_ref().filter(|_| self.project.targets.is_empty()) {
            project.retain(|unit| unit.context.as_ref().is_none_or(|own| own == context));
        }
        Ok(Some(project.units).filter(|units| !units.is_empty()))
    }

    async fn connect(&self, clusters: &Clusters, unit: Option<&Unit>) -> Result<Place, Diagnostic> {
        unit.and_then(|unit| self.cluster.overruled_by(unit)).map_or(Ok(()), Err)?;
        let context = unit.and_then(|unit| unit.context.as_deref());
        let cluster = clusters.get(context).await?;
        let app = match unit {
            Some(unit) => unit.app_on(&cluster, self.cluster.namespace.as_deref())?,
            None => self.cluster.app(&self.app, &cluster)?,
        };
        Ok(Place { cluster, app, unit: unit.cloned().unwrap_or_default() })
    }

    /// Every target, in the order of the stages; or why it cannot be reached.
    pub async fn everywhere(&self) -> Result<Vec<Result<Place, Diagnostic>>, Vec<Diagnostic>> {
        let clusters = self.cluster.clusters();
        Ok(match self.units().await? {
            Some(units) => {
                futures::future::join_all(units.iter().map(|unit| self.connect(&clusters, Some(unit)))).await
            }
            None => vec![self.connect(&clusters, None).await],
        })
    }

    /// For a command that is too grave to reach several clusters because a flag was forgotten.
    pub async fn one(&self) -> Result<Place, Vec<Diagnostic>> {
        match &self.units().await?.unwrap_or_default()[..] {
            units @ ([] | [_]) => Ok(self.connect(&self.cluster.clusters(), units.first()).await?),
            several => Err(self.ambiguous(several.iter().filter_map(|unit| unit.target.as_deref())).into()),
        }
    }

    pub fn ambiguous<'a>(&self, targets: impl Iterator<Item = &'a str>) -> Diagnostic {
        Diagnostic::error(format!("the app {} has several targets", self.app))
            .hint(format!("choose one with --target: {}", choices(targets)))
    }

    /// Does `work` at every target. One that fails does not keep the others from their turn.
    pub async fn at_each(
        &self,
        mut work: impl AsyncFnMut(&Place) -> Result<(), Diagnostic>,
    ) -> Result<(), Vec<Diagnostic>> {
        let mut problems = Vec::new();
        for place in self.everywhere().await? {
            let Ok(place) = place.map_err(|why| problems.push(why)) else { continue };
            let whose = place.unit.target.iter().map(|target| format!("at the target {target}")).collect();
            problems
                .extend(work(&place).await.err().map(|why| Diagnostic { notes: [why.notes, whose].concat(), ..why }));
        }
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }
}

impl Place {
    /// `value`, which is a map, with the target's name if there is one.
    pub fn json(&self, value: &impl serde::Serialize) -> serde_json::Value {
        let mut json = serde_json::json!(value);
        if let Some((fields, target)) = json.as_object_mut().zip(self.unit.target.as_deref()) {
            fields.insert("target".into(), target.into());
        }
        json
    }

    pub fn heading(&self) -> String {
        let heading = |target| format!("Target {target}, context {}", self.cluster.context());
        self.unit
            .target
            .iter()
            .map(|target| output::terminal::paint(output::terminal::STRONG, heading(target)) + "\n")
            .collect()
    }
}
