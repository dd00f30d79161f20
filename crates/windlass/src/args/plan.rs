//! The arguments that say how to plan.

use std::path::PathBuf;
use std::sync::Arc;

use windlass_deploy::{
    Access, Baseline, Choices, Clusters, Deployer, Document, Intent, Overrides, Project, Proposal, Runner, add_departed,
};
use windlass_manifest::Diagnostic;
use windlass_plan::Options;

use super::{ClusterArgs, SubjectArgs};

/// The choices that shape a removal.
#[derive(clap::Args)]
pub struct RemovalArgs {
    /// Delete Namespaces, CRDs, claims, volumes and their owners too, instead of keeping them
    #[arg(long, help_heading = "Plan")]
    prune_data: bool,

    /// Delete objects that ask for a confirmation with Prune=confirm or Delete=confirm, and prune an included Application that does not by itself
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

    /// With false, warn of unknown fields and leave them out, and warn of objects too large for etcd, instead of refusing them [default: true]
    #[arg(long, help_heading = "Plan", num_args = 0..=1, require_equals = true, value_name = "BOOL",
        default_missing_value = "true")]
    validate: Option<bool>,

    /// Keep at most this many revisions; 0 keeps all. The current and the last healthy one always stay [default: 10]
    #[arg(long, value_name = "N", help_heading = "Plan")]
    history_max: Option<u32>,
}

impl OptionArgs {
    pub fn options(&self) -> Options {
        let Self { no_wait, no_prune, replace_immutable, take_over, client_side, fail_on_conflict, retry, .. } = *self;
        let no_validate = self.validate == Some(false);
        let removal = Options { no_validate, history_max: self.history_max, ..self.removal.options() };
        Options { no_wait, no_prune, replace_immutable, take_over, client_side, fail_on_conflict, retry, ..removal }
    }
}

#[derive(clap::Args)]
pub struct HealthRulesArg {
    /// Rules that say when an object is healthy: a list as under `health` in a project, Argo CD's ConfigMap, or a directory of such files or like its resource_customizations. They win over the project's
    #[arg(id = "health_rules", long = "health-rules", value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}

impl HealthRulesArg {
    /// Takes the paths that a saved plan was made with, unless some are given. The plan pins what they must hold.
    pub fn default_to_those_of(&mut self, saved: &Document) -> Result<(), Diagnostic> {
        if !self.paths.is_empty() {
            return Ok(());
        }
        for path in saved.health_rule_paths().iter().map(PathBuf::from) {
            if !path.is_file() && !path.is_dir() {
                let text = format!("the plan was made with the health rules in {}, which is not here", path.display());
                return Err(Diagnostic::error(text).hint("say where they are with --health-rules"));
            }
            self.paths.push(path);
        }
        Ok(())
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

    /// Fetch and render charts anew, although their inputs have not changed
    #[arg(long, help_heading = "Plan")]
    rerender: bool,

    #[command(flatten)]
    pub health_rules: HealthRulesArg,

    #[command(flatten)]
    options: OptionArgs,

    #[command(flatten)]
    pub cluster: ClusterArgs,
}

impl PlanArgs {
    pub fn choices(&self) -> Choices {
        Choices {
            options: Options { rerender: self.rerender, ..self.options.options() },
            only: self.only.clone(),
            preview: false,
            since: None,
        }
    }

    /// The project with its includes, and with the apps that `pruneApps` is to delete.
    pub async fn project(&self, clusters: &Clusters) -> Result<Project, Vec<Diagnostic>> {
        let mut project = self.subject.project(clusters, Access::Full).await?;
        self.add_departed(&mut project, clusters).await;
        Ok(project)
    }

    async fn add_departed(&self, project: &mut Project, clusters: &Clusters) {
        if !self.subject.names_apps() && self.only.is_empty() && !self.options.no_prune {
            add_departed(project, clusters, Runner::Person).await;
        }
    }

    pub fn deployer(&self, project: Project, clusters: &Clusters) -> Deployer {
        let overrides = Overrides { health_rules: self.health_rules.paths.clone(), ..self.subject.overrides() };
        Deployer::new(project, clusters, overrides)
    }

    /// Makes a plan that is only to be shown.
    pub async fn preview(&self) -> Result<Proposal, Vec<Diagnostic>> {
        let clusters = self.cluster.clusters();
        let deployer = self.deployer(self.project(&clusters).await?, &clusters);
        deployer.plan(Intent::Apply(Choices { preview: true, ..self.choices() })).await
    }

    /// Makes such a plan of the apps that have changed since the commit `reference`.
    pub async fn preview_since(&self, reference: &str) -> Result<Proposal, Vec<Diagnostic>> {
        let clusters = self.cluster.clusters();
        let mut project = self.subject.project(&clusters, Access::Full).await?;
        let reading = Baseline::read(&project, reference, self.subject.inclusion(&clusters, Access::Full));
        let baseline = crate::signals::dropping_first(reading).await??;
        if baseline.may_have_lost_apps() {
            self.add_departed(&mut project, &clusters).await;
        }
        let choices = Choices { preview: true, since: Some(Arc::new(baseline)), ..self.choices() };
        self.deployer(project, &clusters).plan(Intent::Apply(choices)).await
    }
}
