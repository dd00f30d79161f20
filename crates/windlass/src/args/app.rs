//! The arguments that name a deployed app, for the commands that need no sources.

use windlass_deploy::{Clusters, Deployer, Overrides, Project, Unit};
use windlass_manifest::Diagnostic;

use super::ClusterArgs;
use super::project::ProjectArgs;

#[derive(clap::Args)]
pub struct AppArgs {
    /// The app's name, or in a project that of its document
    app: String,

    #[command(flatten)]
    project: ProjectArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl AppArgs {
    /// A deployer whose units are the app's targets, as far as the flags leave them.
    pub async fn deployer(&self) -> Result<Deployer, Vec<Diagnostic>> {
        let clusters = self.cluster.clusters();
        let project = self.look_up(&clusters).await?.unwrap_or_else(|| Project::of_app(&self.app));
        Ok(Deployer::new(project, &clusters, Overrides::default()))
    }

    /// Looks the app up in the project. The result is `None` where the flags alone say where it is.
    async fn look_up(&self, clusters: &Clusters) -> Result<Option<Project>, Vec<Diagnostic>> {
        if clusters.namespace.is_some() && !self.project.is_given() {
            return Ok(None);
        }
        let Some(mut project) = self.project.open(None).await? else { return Ok(None) };
        let targets = &self.project.targets;
        // One of the project's own apps is found without fetching what its includes name.
        if !project.apps.contains(&self.app) {
            self.project.look_into(&mut project, clusters).await?;
        }
        if targets.is_empty() && !project.units.iter().any(|unit| unit.is_named(&self.app)) {
            return Ok(None);
        }
        project.narrow(std::slice::from_ref(&self.app), targets)?;
        // A Kustomization that holds only its HelmRelease is no app to ask about.
        let is_empty = |unit: &Unit| unit.included.as_ref().is_some_and(|app| app.is_empty);
        if !project.units.iter().all(is_empty) {
            project.retain(|unit| !is_empty(unit));
        }
        if targets.is_empty()
            && let Some(context) = clusters.given_context()
        {
            project.retain(|unit| unit.context.as_ref().is_none_or(|own| own == context));
        }
        Ok(if project.units.is_empty() { None } else { Some(project) })
    }
}
