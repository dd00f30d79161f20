//! `windlass delete`: a plan in which nothing is desired.

use windlass_plan::{Goal, Manifests, Options, Request};

use super::execution::{RunArgs, carry_out};
use super::{Outcome, block_on};
use crate::target::{ClusterArgs, Job, RemovalArgs, Source};

#[derive(clap::Args)]
pub struct Args {
    /// The app's name
    app: String,

    #[command(flatten)]
    pub run: RunArgs,

    #[command(flatten)]
    removal: RemovalArgs,

    /// Do not wait until each object is gone
    #[arg(long)]
    no_wait: bool,

    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: Args) -> Outcome {
    block_on(async {
        let cluster = args.cluster.connect().await?;
        let RemovalArgs { prune_data, confirm_prune } = args.removal;
        let options = Options { prune_data, confirm_prune, no_wait: args.no_wait, ..Options::default() };
        let request =
            Request { app: args.cluster.app(&args.app, &cluster)?, goal: Goal::Delete, options, preview: false };
        let job = Job { cluster, request, manifests: Manifests::default(), source: Source::Known(Default::default()) };
        carry_out(&job, &args.run, args.run.approval()).await
    })
}
