//! The arguments of every command that writes, and the run that they describe.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use windlass_deploy::{Approval, Deployer, Intent, RunPolicy, until_stopped};
use windlass_formats::parse_duration;
use windlass_manifest::Diagnostic;

use crate::output::{DetailArgs, FormatArg, RunPrinter, terminal};
use crate::signals;

#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub output: FormatArg,

    #[command(flatten)]
    detail: DetailArgs,

    /// Do not ask. Needed where there is no terminal
    #[arg(short, long)]
    yes: bool,

    /// How long the run of an app may wait in all, such as 90s or 1h30m [default: 5m]
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    timeout: Option<Duration>,
}

/// The argument of every command that may start pods.
#[derive(clap::Args)]
pub struct SettleArg {
    /// How long new pods must stay ready before the release counts as healthy; 0 turns that off [default: 10s]
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    #[arg(env = "WINDLASS_SETTLE", hide_env_values = true)]
    pub settle: Option<Duration>,
}

impl RunArgs {
    pub fn policy(&self) -> RunPolicy {
        let approval = if self.yes { Approval::Given } else { Approval::Ask(Arc::new(|| ask().boxed())) };
        RunPolicy { timeout: self.timeout, ..RunPolicy::new(approval) }
    }

    /// Plans `intent`, carries that out, and prints the run as it goes.
    pub async fn plan_and_run(
        &self,
        deployer: &Deployer,
        intent: Intent,
        policy: RunPolicy,
    ) -> Result<ExitCode, Vec<Diagnostic>> {
        let stop = signals::catch()?;
        let proposal = until_stopped(&stop, deployer.plan(intent)).await?;
        let printer = RunPrinter::new(self.output.format, self.detail.detail(), proposal.rollback_to());
        printer.follow(deployer.run(proposal, policy, stop.clone()), &stop).await
    }
}

pub async fn ask() -> Result<(), Diagnostic> {
    if !std::io::stdin().is_terminal() {
        let problem = Diagnostic::error("there is no terminal to ask on, so nothing was changed");
        return Err(problem.hint("pass --yes to go ahead"));
    }
    terminal::tell("Go ahead? [y/N] ");
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()?.ok()).await.ok().flatten();
    match answer.unwrap_or_default().trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Diagnostic::error("not confirmed, so nothing was changed")),
    }
}
