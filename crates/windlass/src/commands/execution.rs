//! What every command that writes goes through: show the plan, get it approved, lock, execute, report.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;
use windlass_engine::{Back, Event, Lock, Planned, Summary};
use windlass_manifest::Diagnostic;
use windlass_plan::{Goal, Options, PlanDocument, Release, Request};

use super::Outcome;
use crate::output::progress::Progress;
use crate::output::{self, Format, FormatArg, terminal};
use crate::signals::Signals;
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

pub fn parse_timeout(text: &str) -> Result<Duration, humantime::DurationError> {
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    Stop,
    RollBack,
}

pub async fn carry_out(job: &Job, args: &RunArgs, approval: Approval) -> Outcome {
    carry_out_or(OnFailure::Stop, job, args, approval).await
}

pub async fn carry_out_or(on_failure: OnFailure, job: &Job, args: &RunArgs, approval: Approval) -> Outcome {
    let mut turn = Turn { args, signals: Signals::catch()?, lock: None };
    let outcome = async {
        let summary = turn.run(job, &approval).await?;
        if summary.outcome == windlass_engine::Outcome::Failed && on_failure == OnFailure::RollBack {
            turn.roll_back(job, summary.revision).await?;
        }
        Ok(exit_code(summary.outcome))
    };
    let outcome = outcome.await;
    if let Some(lock) = turn.lock {
        lock.release().await;
    }
    outcome
}

pub fn exit_code(outcome: windlass_engine::Outcome) -> ExitCode {
    match outcome {
        windlass_engine::Outcome::Succeeded => ExitCode::SUCCESS,
        windlass_engine::Outcome::Failed | windlass_engine::Outcome::Interrupted => ExitCode::FAILURE,
        windlass_engine::Outcome::Paused => 3.into(),
        windlass_engine::Outcome::Withdrawn => 4.into(),
    }
}

/// One command's turn at an app. The lock is taken when a plan first needs it, and kept for those that follow.
struct Turn<'a> {
    args: &'a RunArgs,
    signals: Signals,
    lock: Option<Lock>,
}

impl Turn<'_> {
    async fn run(&mut self, job: &Job, approval: &Approval) -> Result<Summary, Vec<Diagnostic>> {
        let format = self.args.output.format;
        let (mut planned, document) = self.signals.or_stop(job.plan()).await?;
        self.signals.or_stop(present(&planned, &document, approval, format)).await?;
        let progress = Progress::new(format, &document, job.rollback_to());
        if planned.plan.needs_writing() && self.lock.is_none() {
            self.take_lock(job, &planned, &progress).await?;
            planned = self.signals.or_stop(renew(job, planned, &document, approval, format)).await?;
        }
        planned.sign(&job.cluster, job.origin()).await;
        Ok(self.execute(job, &planned, &progress).await)
    }

    async fn take_lock(&mut self, job: &Job, planned: &Planned, progress: &Progress) -> Result<(), Vec<Diagnostic>> {
        let emit = |event: Event| progress.show(&event);
        let mut locking = std::pin::pin!(planned.lock(&job.cluster, self.args.timeout, &emit));
        let taken = self.signals.or_stop(async { Ok(locking.as_mut().await) }).await;
        self.lock = match taken {
            Ok(taken) => Some(taken?),
            Err(interrupted) => {
                // The request that takes the lock may be under way, and then the lock has to be given back.
                self.lock = tokio::time::timeout(Duration::from_secs(1), locking).await.ok().and_then(Result::ok);
                return Err(interrupted);
            }
        };
        Ok(())
    }

    async fn execute(&self, job: &Job, planned: &Planned, progress: &Progress) -> Summary {
        let emit = |event| progress.show(&event);
        let (lock, interrupt) = (self.lock.as_ref(), self.signals.first());
        let summary =
            progress.following(planned.execute(&job.cluster, lock, self.args.timeout, interrupt, &emit)).await;
        progress.show(&Event::Finished(summary.clone()));
        summary
    }

    async fn roll_back(&mut self, failed: &Job, failed_revision: Option<u64>) -> Result<(), Vec<Diagnostic>> {
        let not_done = |why: &str| Diagnostic::error(format!("nothing was rolled back: {why}"));
        if self.lock.as_ref().is_some_and(Lock::is_lost) {
            return Err(not_done("the app may be in another run's hands").into());
        }
        // Nobody has seen this plan, so it gets none of the permissions that were given for the other.
        let Options { no_prune, replace_immutable, client_side, .. } = failed.request.options;
        let options = Options { no_prune, replace_immutable, client_side, ..Options::default() };
        let request = Request { options, ..failed.request.clone() };
        let job = Job::going_back(failed.cluster.clone(), request, Back::ToLastHealthy).await;
        let job = job.map_err(|why| Diagnostic { notes: why.notes, ..not_done(&why.message) })?;
        let Some(target) = job.rollback_to().filter(|target| Some(*target) != failed_revision) else {
            return Err(not_done("the revision that has failed is the last healthy one").into());
        };
        terminal::tell(&format!("Rolling back to revision {target}.\n"));
        self.run(&job, &Approval::Given).await.map(drop)
    }
}

/// Under the lock: plans again if another run may have written since, and has what is new approved.
async fn renew(
    job: &Job,
    planned: Planned,
    shown: &PlanDocument,
    approval: &Approval,
    format: Format,
) -> Result<Planned, Vec<Diagnostic>> {
    if !planned.is_stale(&job.cluster).await? {
        return Ok(planned);
    }
    let (planned, current) = job.plan().await?;
    let is_covered = shown.objections_to(&current).is_empty();
    if !is_covered || shown.steps.len() != current.steps.len() {
        terminal::tell("Another run has changed the app in the meantime; planning again.\n");
        let needs_no_asking = is_covered && matches!(approval, Approval::Ask);
        present(&planned, &current, if needs_no_asking { &Approval::Given } else { approval }, format).await?;
    }
    Ok(planned)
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
        _ if planned.plan.release.as_ref().is_some_and(Release::is_withdrawn) => Ok(()),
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
