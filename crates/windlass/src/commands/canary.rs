//! `windlass promote` and `abort`: let a canary or a waiting stage go on, or withdraw a canary.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use windlass_deploy::{Ask, CanaryCommand, Seen};
use windlass_formats::parse_duration;
use windlass_words::Detail;

use super::{Outcome, block_on};
use crate::args::{AppArgs, SettleArg, ask};
use crate::output::{FormatArg, RunPrinter};
use crate::signals;

#[derive(clap::Args)]
pub struct PromoteArgs {
    /// Skip all remaining steps and analyses, or the rest of a soak
    #[arg(long)]
    full: bool,

    /// Approve this release at a gate, and fail if another one waits there. apply, status and the agent name its id
    #[arg(long, value_name = "ID")]
    release: Option<String>,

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

    /// Do not ask. Only an approval at a gate is asked for, and only on a terminal
    #[arg(short, long)]
    yes: bool,
}

pub fn promote(PromoteArgs { full, release, settle, common }: PromoteArgs) -> Outcome {
    let command = if full { CanaryCommand::PromoteFully } else { CanaryCommand::Promote };
    send(&common, command, release.map(Seen::ReleaseId), settle.settle)
}

pub fn abort(args: Args) -> Outcome {
    send(&args, CanaryCommand::Abort, None, None)
}

fn send(args: &Args, command: CanaryCommand, seen: Option<Seen>, settle: Option<Duration>) -> Outcome {
    let asks = !args.yes && seen.is_none() && std::io::stdin().is_terminal();
    let ask = asks.then(|| -> Ask { Arc::new(|| ask().boxed()) });
    block_on(async {
        let stop = signals::catch()?;
        let run = args.app.deployer().await?.command_asking(command, seen, ask, args.timeout, settle, stop.clone());
        RunPrinter::new(args.output.format, Detail::default(), None).follow(run, &stop).await
    })
}
