//! Makes proposals. Nothing in here writes.
//!
//! Every unit goes through `unit.rs`, whoever asks, so `apply` and the agent refuse and warn alike.

mod app_plan;
mod deployed;
mod gating;
mod mirrors;
mod project;
mod proposal;
mod since;
mod unattended;
mod unit;
mod untouched;

use std::sync::Arc;

pub(crate) use app_plan::PlanInput;
pub use app_plan::{AppPlan, AppliedObject};
use futures::FutureExt;
pub use mirrors::{EarlierUnits, MirrorFacts, PriorTrouble};
pub use proposal::{ObjectDiff, Proposal};
pub(crate) use proposal::{Plans, UnitPlan};
pub use unattended::RenderedUnit;
pub(crate) use unit::plan_patiently;
pub use untouched::Provenance;
use windlass_manifest::Diagnostic;
use windlass_plan::Options;
use windlass_project::Baseline;

use crate::{Deployer, Document, Problems};

/// What a proposal is to bring about.
pub enum Intent {
    /// Bring every unit in line with its sources.
    Apply(Choices),
    /// Apply a stored revision of the one unit. Without a number, that is the last good one before the newest.
    Rollback {
        revision: Option<u64>,
        /// The steps of any canary are skipped.
        is_full: bool,
        options: Options,
    },
    Delete(Options),
    Forget,
}

/// Options from the command line, which apply to every unit.
#[derive(Clone, Default)]
pub struct Choices {
    pub options: Options,
    /// If any are given, these objects alone are applied, each named as `KIND/NAME`.
    pub only: Vec<String>,
    /// The plan will only be shown. So a missing permission leaves a step unverified, and does not refuse it.
    pub preview: bool,
    /// Only the units that have changed since this commit are planned, and those that they affect.
    pub since: Option<Arc<Baseline>>,
}

impl Choices {
    /// The choices that a saved plan was made with. Only waiting, which changes no step, may be chosen anew.
    pub fn of_saved(self, saved: &Document) -> Result<Self, Diagnostic> {
        let (saved_options, saved_only) = match saved {
            Document::App(plan) => (plan.options, &plan.only),
            Document::Project(project) => (project.options, &project.only),
        };
        let given = Options { no_wait: false, ..self.options };
        let has_other_options = given != Options::default() && given != Options { no_wait: false, ..saved_options };
        let has_other_objects = !self.only.is_empty() && self.only != *saved_only;
        if has_other_options || has_other_objects {
            let problem = Diagnostic::error("the plan was made with other flags than these");
            return Err(problem.hint("leave them out: a saved plan brings its own"));
        }
        let options = Options { no_wait: self.options.no_wait || saved_options.no_wait, ..saved_options };
        Ok(Self { options, only: saved_only.clone(), preview: self.preview, since: None })
    }
}

impl Deployer {
    /// Plans `intent`, and writes nothing.
    ///
    /// The refusal of a single app is an error. In a project it is part of the proposal, which then cannot be run.
    pub async fn plan(&self, intent: Intent) -> Result<Proposal, Problems> {
        let proposal = match intent {
            Intent::Apply(choices) => self.plan_project(&choices).boxed().await,
            Intent::Rollback { revision, is_full, options } => {
                self.plan_rollback(revision, is_full, options).await.map(Proposal::from)
            }
            Intent::Delete(options) => self.plan_deletion(options).await.map(Proposal::from),
            Intent::Forget => self.plan_forgetting().await.map(Proposal::from),
        };
        proposal.map_err(|problems| self.masked_all(&problems))
    }
}
