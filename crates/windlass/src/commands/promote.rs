//! `windlass promote`: lets a canary go on.

use windlass_engine::CanaryCommand;

use super::Outcome;
use super::steering::SteeringArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Skip all remaining steps and analyses
    #[arg(long)]
    full: bool,

    #[command(flatten)]
    pub steering: SteeringArgs,
}

pub fn run(args: Args) -> Outcome {
    args.steering.give(if args.full { CanaryCommand::PromoteFully } else { CanaryCommand::Promote })
}
