//! `windlass promote` and `abort`: let a canary or a waiting stage go on, or withdraw a canary.

use std::time::Duration;

use windlass_deploy::CanaryCommand;
use windlass_formats::parse_duration;
use windlass_words::Detail;

use super::{Outcome, block_on};
use crate::args::{AppArgs, SettleArg};
use crate::output::{FormatArg, RunPrinter};
use crate::signals;

#[derive(clap::Args)]
pub struct PromoteArgs {
    /// Skip all remaining steps and analyses, or the rest of a soak
    #[arg(long)]
    full: bool,

    #[command(flatten)]
    settle: SettleArg,

    #[command(flatten)]
    pub common: Args,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    app: AppArgs,

    #[command(flatten)]
    pub output: FormatArg,

    /// How long to wait for pods or for the router, each time
    #[arg(long, default_value = "5m", value_parser = parse_duration, value_name = "DURATION")]
    timeout: Duration,

    /// Nothing is asked anyway; scripts may pass it as they do to apply
    #[arg(short, long, hide = true)]
    yes: bool,
}

pub fn promote(PromoteArgs { full, settle, common }: PromoteArgs) -> Outcome {
    send(&common, if full { CanaryCommand::PromoteFully } else { CanaryCommand::Promote }, settle.settle)
}

pub fn abort(args: Args) -> Outcome {
    send(&args, CanaryCommand::Abort, None)
}

fn send(args: &Args, command: CanaryCommand, settle: Option<Duration>) -> Outcome {
    block_on(async {
        let stop = signals::catch()?;
        let run = args.app.deployer().await?.command(command, None, args.timeout, settle, stop.clone());
        RunPrinter::new(args.output.format, Detail::default(), None).follow(run, &stop).await
    })
}
