//! Carries out a proposal: shows it, has it approved, and gives each app its turn.

mod app;
mod approval;
mod commands;
mod gate;
mod lock;
mod policy;
mod project;
mod promotion;
mod report;
mod stream;

use app::AppRunner;
pub use commands::Seen;
pub use policy::{Approval, Ask, OnFailure, RunPolicy};
pub use report::{AppRun, Ending, Report};
use stream::Emitter;
pub use stream::Run;
use tokio_util::sync::CancellationToken;
use windlass_manifest::{Diagnostic, ErrorKind};

use crate::plan::Plans;
use crate::{Deployer, Problems, Proposal};

/// What all apps of one run share.
struct RunContext {
    deployer: Deployer,
    policy: RunPolicy,
    stop: CancellationToken,
    emitter: Emitter,
}

impl Deployer {
    /// Carries out a proposal of this deployer. Nothing happens until the result is polled.
    ///
    /// Cancelling `stop` ends the run once its writes in flight are answered, and gives its locks back.
    pub fn run(&self, proposal: Proposal, policy: RunPolicy, stop: CancellationToken) -> Run {
        let deployer = self.clone();
        Run::new(self.shared.mask.clone(), |emitter| RunContext { deployer, policy, stop, emitter }.run(proposal))
    }
}

impl RunContext {
    async fn run(self, proposal: Proposal) -> Report {
        if let Err(problems) = until_stopped(&self.stop, self.present(&proposal)).await {
            let emitter = match &proposal.plans {
                Plans::App(plan) => self.emitter_for(plan),
                Plans::Project { .. } => self.emitter.clone(),
            };
            return Report { endings: vec![emitter.refuse(problems)] };
        }
        match proposal.plans {
            Plans::App(plan) => Report { endings: vec![AppRunner::new(&self, &plan, None).run(*plan).await] },
            Plans::Project { units, .. } => self.run_project(units).await,
        }
    }
}

/// Awaits `work`, which must write nothing, unless the run is stopped first.
pub async fn until_stopped<T>(
    stop: &CancellationToken,
    work: impl Future<Output = Result<T, Problems>>,
) -> Result<T, Problems> {
    stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(interrupted().into()))
}

fn interrupted() -> Diagnostic {
    Diagnostic::error("interrupted before anything was changed").of_kind(ErrorKind::Interrupted)
}
