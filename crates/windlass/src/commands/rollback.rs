//! `windlass rollback`: a plan whose manifests come from the history.

use windlass_engine::RollbackTarget;
use windlass_plan::{Goal, Request};

use super::execution::{RunArgs, carry_out};
use super::{Outcome, block_on};
use crate::job::{Job, OptionArgs};
use crate::target::{AppArgs, Place};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    app: AppArgs,

    /// A number from `windlass history` [default: the last good one before the newest]
    revision: Option<u64>,

    #[command(flatten)]
    pub run: RunArgs,

    #[command(flatten)]
    options: OptionArgs,
}

pub fn run(args: Args) -> Outcome {
    block_on(async {
        let Place { cluster, app, unit } = args.app.one().await?;
        let request = Request::new(app, Goal::Apply, unit.options(args.options.options()));
        let job =
            Job::going_back(cluster, request, args.revision.map_or(RollbackTarget::ToPrevious, RollbackTarget::To))
                .await?;
        carry_out(&job, &args.run, &unit).await
    })
}
