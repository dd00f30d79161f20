//! What every command that writes goes through: show the plan, get it approved, lock, execute, report.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use windlass_engine::{Event, Lock, Planned};
use windlass_manifest::Diagnostic;
use windlass_plan::{Goal, PlanDocument};

use super::Outcome;
use crate::output::progress::Progress;
use crate::output::{self, Format, FormatArg, terminal};
use crate::target::Job;

const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub output: FormatArg,

    /// Do not ask. Needed where there is no terminal
    #[arg(short, long)]
    yes: bool,

    /// How long the run may wait in all, such as 90s or 1h30m
    #[arg(long, default_value = "5m", value_parser = parse_timeout, value_name = "DURATION")]
    timeout: Duration,
}

fn parse_timeout(text: &str) -> Result<Duration, humantime::DurationError> {
    Ok(humantime::parse_duration(text)?.min(LONGEST_TIMEOUT))
}

pub enum Approval {
    Given,
    Ask,
    Saved(Box<PlanDocument>),
}

impl RunArgs {
    pub fn approval(&self) -> Approval {
        if self.yes { Approval::Given } else { Approval::Ask }
    }
}

pub async fn carry_out(job: &Job, args: &RunArgs, approval: Approval) -> Outcome {
    let (planned, document) = job.plan().await?;
    present(&planned, &document, &approval, args.output.format).await?;
    let signals = Signals::catch()?;
    let progress = Progress::new(args.output.format, &document);
    let emit = |event: Event| progress.show(&event);
    if !planned.plan.needs_writing() {
        return execute(job, &planned, None, args, &progress, &signals).await;
    }
    let lock = signals.or_stop(async { Ok(planned.lock(&job.cluster, args.timeout, &emit).await?) }).await?;
    let outcome = async {
        let current = signals.or_stop(async {
            if !planned.is_stale(&job.cluster).await? {
                return Ok(planned);
            }
            terminal::tell("Another run has changed the app in the meantime; planning again.\n");
            let (planned, current) = job.plan().await?;
            let is_covered = matches!(approval, Approval::Ask) && document.objections_to(&current).is_empty();
            present(&planned, &current, if is_covered { &Approval::Given } else { &approval }, args.output.format)
                .await?;
            Ok(planned)
        });
        execute(job, &current.await?, Some(&lock), args, &progress, &signals).await
    };
    let outcome = outcome.await;
    lock.release().await;
    outcome
}

async fn execute(
    job: &Job,
    planned: &Planned,
    lock: Option<&Lock>,
    args: &RunArgs,
    progress: &Progress,
    signals: &Signals,
) -> Outcome {
    let emit = |event| progress.show(&event);
    let mut run = std::pin::pin!(planned.execute(&job.cluster, lock, args.timeout, signals.first(), &emit));
    let summary = loop {
        match tokio::time::timeout(Duration::from_secs(1), &mut run).await {
            Ok(summary) => break summary,
            Err(_) => progress.tick(),
        }
    };
    let succeeded = summary.outcome == windlass_engine::Outcome::Succeeded;
    progress.show(&Event::Finished(summary));
    Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Shows the plan, and returns if it may be carried out.
async fn present(
    planned: &Planned,
    document: &PlanDocument,
    approval: &Approval,
    format: Format,
) -> Result<(), Vec<Diagnostic>> {
    output::report(&document.warnings);
    match format {
        Format::Text => terminal::print_styled(&output::plan::text(document))?,
        Format::Json => terminal::print_json(&json!({"event": "plan", "plan": document}))?,
    }
    match approval {
        Approval::Saved(saved) => Some(saved.objections_to(document)).filter(|it| !it.is_empty()).map_or(Ok(()), Err),
        Approval::Ask if planned.plan.has_changes() || document.goal == Goal::Delete => Ok(ask().await?),
        _ => Ok(()),
    }
}

async fn ask() -> Result<(), Diagnostic> {
    if !std::io::stdin().is_terminal() {
        return Err(
            Diagnostic::error("there is no terminal to ask on, so nothing was changed").hint("pass --yes to go ahead")
        );
    }
    terminal::tell("Go ahead? [y/N] ");
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()?.ok()).await.ok().flatten();
    match answer.unwrap_or_default().trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Diagnostic::error("not confirmed, so nothing was changed")),
    }
}

/// The first Ctrl-C or SIGTERM asks the run to stop; the second ends the process.
struct Signals(watch::Receiver<bool>);

impl Signals {
    fn catch() -> Result<Self, Diagnostic> {
        let catch = |kind| signal(kind).map_err(|why| Diagnostic::error(format!("cannot catch signals: {why}")));
        let (mut interrupt, mut terminate) = (catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?);
        let (sender, receiver) = watch::channel(false);
        tokio::spawn(async move {
            loop {
                tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
                if sender.send_replace(true) {
                    std::process::exit(1);
                }
            }
        });
        Ok(Self(receiver))
    }

    async fn first(&self) {
        let _ = self.0.clone().wait_for(|signalled| *signalled).await;
    }

    async fn or_stop<T>(&self, work: impl Future<Output = Result<T, Vec<Diagnostic>>>) -> Result<T, Vec<Diagnostic>> {
        tokio::select! {
            result = work => result,
            () = self.first() => Err(Diagnostic::error("interrupted before anything was changed").into()),
        }
    }
}
