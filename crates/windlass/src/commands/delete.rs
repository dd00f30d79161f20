//! `windlass delete`: a plan in which nothing is desired.

use windlass_deploy::Intent;
use windlass_plan::Options;

use super::{Outcome, block_on};
use crate::args::{AppArgs, RemovalArgs, RunArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    app: AppArgs,

    #[command(flatten)]
    pub run: RunArgs,

    #[command(flatten)]
    removal: RemovalArgs,

    /// Do not wait until each object is gone
    #[arg(long)]
    no_wait: bool,
}

pub fn run(args: Args) -> Outcome {
    let intent = Intent::Delete(Options { no_wait: args.no_wait, ..args.removal.options() });
    block_on(async { args.run.plan_and_run(&args.app.deployer().await?, intent, args.run.policy()).await })
}
