//! The arguments that name a deployed app, for the commands that need no sources.

use windlass_deploy::{Access, Clusters, Deployer, Overrides, Project, Unit};
use windlass_manifest::Diagnostic;

use super::ClusterArgs;
use super::project::ProjectArgs;

#[derive(clap::Args)]
pub struct AppArgs {
    /// The app's name, or in a project that of its document
    app: String,

    #[command(flatten)]
    place: PlaceArgs,
}

/// Where deployed apps are looked for.
#[derive(Clone, clap::Args)]
pub struct PlaceArgs {
    #[command(flatten)]
    pub project: ProjectArgs,

    #[command(flatten)]
    pub cluster: ClusterArgs,
}

impl AppArgs {
    pub async fn deployer(&self) -> Result<Deployer, Vec<Diagnostic>> {
        self.place.deployer(&self.app).await
    }
}

impl PlaceArgs {
    /// A deployer whose units are the app's targets, as far as the flags leave them.
    pub async fn deployer(&self, app: &str) -> Result<Deployer, Vec<Diagnostic>> {
        let clusters = self.cluster.clusters();
        let project = self.look_up(app, &clusters).await?.unwrap_or_else(|| Project::of_app(app));
        Ok(Deployer::new(project, &clusters, Overrides::default()))
    }

    /// The project whose apps make the fleet. The result is `None` where the flags name a namespace or a cluster instead.
    pub async fn whole_project(&self, clusters: &Clusters, access: Access) -> Result<Option<Project>, Vec<Diagnostic>> {
        let Some(mut project) = self.open(clusters).await? else { return Ok(None) };
        self.project.include(&mut project, clusters, access).await?;
        project.narrow(&[], &self.project.targets)?;
        self.keep_given_context(&mut project, clusters);
        Ok(if project.units.is_empty() && project.is_narrowed() { None } else { Some(project) })
    }

    async fn open(&self, clusters: &Clusters) -> Result<Option<Project>, Vec<Diagnostic>> {
        if clusters.namespace.is_some() && !self.project.is_given() { Ok(None) } else { self.project.open(None).await }
    }

    fn keep_given_context(&self, project: &mut Project, clusters: &Clusters) {
        if let Some(context) = clusters.given_context().filter(|_| self.project.targets.is_empty()) {
            project.retain(|unit| unit.context.as_ref().is_none_or(|own| own == context));
        }
    }

    /// Looks the app up in the project. The result is `None` where the flags alone say where it is.
    async fn look_up(&self, app: &str, clusters: &Clusters) -> Result<Option<Project>, Vec<Diagnostic>> {
        let Some(mut project) = self.open(clusters).await? else { return Ok(None) };
        let targets = &self.project.targets;
        // One of the project's own apps is found without fetching what its includes name.
        if !project.apps.contains(app) {
            self.project.look_into(&mut project, clusters).await?;
        }
        if targets.is_empty() && !project.units.iter().any(|unit| unit.is_named(app)) {
            return Ok(None);
        }
        project.narrow(&[app.to_owned()], targets)?;
        // A Kustomization that holds only its HelmRelease is no app to ask about.
        let is_empty = |unit: &Unit| unit.included.as_ref().is_some_and(|app| app.is_empty);
        if !project.units.iter().all(is_empty) {
            project.retain(|unit| !is_empty(unit));
        }
        self.keep_given_context(&mut project, clusters);
        Ok(if project.units.is_empty() { None } else { Some(project) })
    }
}
