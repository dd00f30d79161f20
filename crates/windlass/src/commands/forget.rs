//! `windlass forget`: a plan that releases every object, and removes the record.

use windlass_deploy::Intent;

use super::{Outcome, block_on};
use crate::args::{AppArgs, RunArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    app: AppArgs,

    #[command(flatten)]
    pub run: RunArgs,
}

pub fn run(args: Args) -> Outcome {
    block_on(async { args.run.plan_and_run(&args.app.deployer().await?, Intent::Forget, args.run.policy()).await })
}
