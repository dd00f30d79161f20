//! `windlass abort`: withdraws a canary.

use windlass_engine::CanaryCommand;

use super::Outcome;
use super::steering::SteeringArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub steering: SteeringArgs,
}

pub fn run(args: Args) -> Outcome {
    args.steering.give(CanaryCommand::Abort)
}
