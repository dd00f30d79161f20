//! `windlass rollback`: a plan whose manifests come from the history.

use windlass_deploy::{Intent, RunPolicy};

use super::{Outcome, block_on};
use crate::args::{AppArgs, OptionArgs, RunArgs, SettleArg};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    app: AppArgs,

    /// A number from `windlass history` [default: the last good one before the newest]
    revision: Option<u64>,

    /// Skip the steps of any canary, and replace the pods at once
    #[arg(long)]
    full: bool,

    #[command(flatten)]
    pub run: RunArgs,

    #[command(flatten)]
    settle: SettleArg,

    #[command(flatten)]
    options: OptionArgs,
}

pub fn run(args: Args) -> Outcome {
    let intent = Intent::Rollback { revision: args.revision, is_full: args.full, options: args.options.options() };
    let policy = RunPolicy { settle: args.settle.settle, ..args.run.policy() };
    block_on(async { args.run.plan_and_run(&args.app.deployer().await?, intent, policy).await })
}
