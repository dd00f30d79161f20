//! `windlass rollback`: a plan whose manifests come from the history.

use windlass_engine::Back;
use windlass_plan::{Goal, Request};

use super::execution::{RunArgs, carry_out};
use super::{Outcome, block_on};
use crate::target::{ClusterArgs, Job, OptionArgs};

#[derive(clap::Args)]
pub struct Args {
    /// The app's name
    app: String,

    /// A number from `windlass history` [default: the last good one before the newest]
    revision: Option<u64>,

    #[command(flatten)]
    pub run: RunArgs,

    #[command(flatten)]
    options: OptionArgs,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: Args) -> Outcome {
    block_on(async {
        let cluster = args.cluster.connect().await?;
        let app = args.cluster.app(&args.app, &cluster)?;
        let request = Request { app, goal: Goal::Apply, options: args.options.options(), preview: false };
        let job = Job::going_back(cluster, request, args.revision.map_or(Back::ToPrevious, Back::To)).await?;
        carry_out(&job, &args.run, args.run.approval()).await
    })
}
