//! The project in whose directory the server runs, and planning it.
//!
//! The plan of a large project takes more memory than all else, and a process does not give that back. So the plan
//! that is only shown is made by a child: this program, with the same arguments.

use std::env;
use std::path::PathBuf;
use std::process::Stdio;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::process::Command;
use windlass_deploy::fleet::Place;
use windlass_deploy::{
    Access, Choices, Clusters, Deployer, Intent, Overrides, Project, Proposal, Runner, add_departed,
};
use windlass_manifest::Diagnostic;
use windlass_plan::App;

use crate::Problems;
use crate::planned::Planned;

const REQUEST_VARIABLE: &str = "WINDLASS_UI_PLAN";

pub struct Checkout {
    pub file: PathBuf,
    /// Reads the project as it is now.
    pub read: Box<dyn Fn(Access) -> BoxFuture<'static, Result<Project, Problems>> + Send + Sync>,
}

/// What to plan of the checkout.
#[derive(Serialize, Deserialize)]
pub struct PlanRequest {
    /// One app and its context. It is `None` for the whole project.
    app: Option<(App, Option<String>)>,
    /// The plan will only be shown.
    is_preview: bool,
}

impl Checkout {
    /// A deployer of one app, which knows its sources, health rules and timeouts.
    pub(crate) async fn deployer(
        &self,
        clusters: &Clusters,
        (app, context): (&App, Option<&str>),
        access: Access,
    ) -> Result<Deployer, Problems> {
        let mut project = (self.read)(access).await?;
        project.retain(|unit| {
            unit.context.as_deref().or(clusters.given_context()) == context
                && clusters.app_by_kubeconfig(unit).is_ok_and(|it| it == *app)
        });
        if project.units.is_empty() {
            return Err(Diagnostic::error(format!("the project no longer has the app {}", app.name)).into());
        }
        Ok(Deployer::new(project, clusters, Overrides::default()))
    }
}

impl PlanRequest {
    pub(crate) fn new(place: Option<&Place>, is_preview: bool) -> Self {
        Self { app: place.map(|place| (place.app.clone(), place.context.clone())), is_preview }
    }

    /// The request of the server whose child this process is, if it is one.
    pub fn of_parent() -> Option<Self> {
        serde_json::from_str(&env::var(REQUEST_VARIABLE).ok()?).ok()
    }

    /// What the child is to print.
    pub async fn answer(&self, checkout: Option<&Checkout>, clusters: &Clusters) -> impl Serialize + use<> {
        Planned::of(self.plan(checkout, clusters).await.map(|(_, proposal)| proposal))
    }

    pub(crate) async fn plan(
        &self,
        checkout: Option<&Checkout>,
        clusters: &Clusters,
    ) -> Result<(Deployer, Proposal), Problems> {
        let checkout = checkout.ok_or_else(|| {
            Diagnostic::error("the page has no checkout to plan")
                .hint("run `windlass ui` in the directory of a project")
        })?;
        let deployer = match &self.app {
            Some((app, context)) => checkout.deployer(clusters, (app, context.as_deref()), Access::Full).await?,
            None => {
                let mut project = (checkout.read)(Access::Full).await?;
                add_departed(&mut project, clusters, Runner::Person).await;
                Deployer::new(project, clusters, Overrides::default())
            }
        };
        let proposal = deployer.plan(Intent::Apply(Choices { preview: self.is_preview, ..Choices::default() })).await?;
        Ok((deployer, proposal))
    }

    pub(crate) async fn plan_in_child(&self) -> Planned {
        let asking = async {
            let mut child = Command::new(env::current_exe()?);
            child.args(env::args_os().skip(1)).env(REQUEST_VARIABLE, serde_json::to_string(self)?);
            let child = child.stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
            let output = child.wait_with_output().await?;
            if !output.status.success() {
                return Err(std::io::Error::other(format!("its process has ended with {}", output.status)));
            }
            Ok(serde_json::from_slice(&output.stdout)?)
        };
        let cannot = |why| Planned::of(Err(Diagnostic::error(format!("cannot make the plan: {why}")).into()));
        asking.await.unwrap_or_else(cannot)
    }
}
