//! What every command that writes goes through: show the plan, get it approved, lock, execute, report.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;
use windlass_engine::{Event, Lock, Planned, RollbackTarget, Summary};
use windlass_manifest::Diagnostic;
use windlass_plan::{Goal, Options, PlanDocument, Request};
use windlass_project::Unit;

use super::Outcome;
use crate::job::Job;
use crate::output::progress::Progress;
use crate::output::{self, Format, FormatArg, Label, terminal};
use crate::signals::Signals;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub output: FormatArg,

    /// Do not ask. Needed where there is no terminal
    #[arg(short, long)]
    pub yes: bool,

    /// How long the run of an app may wait in all, such as 90s or 1h30m [default: 5m]
    #[arg(long, value_parser = parse_timeout, value_name = "DURATION")]
    timeout: Option<Duration>,
}

pub fn parse_timeout(text: &str) -> Result<Duration, String> {
    Ok(windlass_formats::parse_duration(text)?.min(LONGEST_TIMEOUT))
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

    /// `of_app` is the project's timeout for the app.
    pub fn turn(&self, signals: Signals, of_app: Option<Duration>) -> Turn {
        let timeout = self.timeout.or(of_app).unwrap_or(DEFAULT_TIMEOUT).min(LONGEST_TIMEOUT);
        Turn { format: self.output.format, timeout, signals, label: None, rolls_back_on_failure: false, lock: None }
    }
}

pub async fn carry_out(job: &Job, args: &RunArgs, unit: &Unit) -> Outcome {
    let summary = args.turn(Signals::catch()?, unit.timeout).take(job, None, &args.approval()).await?;
    Ok(exit_code(summary.outcome))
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
pub struct Turn {
    format: Format,
    timeout: Duration,
    signals: Signals,
    /// Set where several apps run side by side.
    pub label: Option<Label>,
    pub rolls_back_on_failure: bool,
    lock: Option<Lock>,
}

impl Turn {
    /// Without a plan that is `approved` already, it makes one and presents it.
    pub async fn take(
        mut self,
        job: &Job,
        approved: Option<(Planned, PlanDocument)>,
        approval: &Approval,
    ) -> Result<Summary, Vec<Diagnostic>> {
        let outcome = async {
            let (planned, document) = match approved {
                Some(approved) => approved,
                None => self.propose(job, approval).await?,
            };
            let summary = self.run(job, planned, &document, approval).await?;
            if summary.outcome == windlass_engine::Outcome::Failed && self.rolls_back_on_failure {
                self.roll_back(job, summary.revision).await?;
            }
            Ok(summary)
        };
        let outcome = outcome.await;
        if let Some(lock) = self.lock {
            lock.release().await;
        }
        outcome
    }

    async fn propose(&self, job: &Job, approval: &Approval) -> Result<(Planned, PlanDocument), Vec<Diagnostic>> {
        let (planned, document) = self.signals.or_stop(job.plan()).await?;
        self.signals.or_stop(self.present(&planned, &document, approval)).await?;
        Ok((planned, document))
    }

    async fn run(
        &mut self,
        job: &Job,
        mut planned: Planned,
        document: &PlanDocument,
        approval: &Approval,
    ) -> Result<Summary, Vec<Diagnostic>> {
        yield_to_rollback(job, &planned).await?;
        let progress = Progress::new(self.format, &job.cluster, document, job.rollback_to(), self.label.clone());
        if planned.plan.needs_writing() && self.lock.is_none() {
            self.take_lock(job, &planned, &progress).await?;
            planned = self.signals.or_stop(self.renew(job, planned, document, approval)).await?;
        }
        planned.set_origin(&job.cluster, job.origin()).await;
        let emit = |event| progress.show(&event);
        let (lock, interrupt) = (self.lock.as_ref(), &self.signals.0);
        let summary = progress.following(planned.execute(&job.cluster, lock, self.timeout, interrupt, &emit)).await;
        progress.finish(&summary);
        Ok(summary)
    }

    async fn take_lock(&mut self, job: &Job, planned: &Planned, progress: &Progress) -> Result<(), Vec<Diagnostic>> {
        let emit = |event: Event| progress.show(&event);
        let mut locking = std::pin::pin!(async {
            planned.prepare_to_lock(&job.cluster).await?;
            Lock::acquire(&job.cluster, &job.request.app, self.timeout, &emit).await
        });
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

    async fn roll_back(&mut self, failed: &Job, failed_revision: Option<u64>) -> Result<(), Vec<Diagnostic>> {
        let not_done = |why: &str| Diagnostic::error(format!("nothing was rolled back: {why}"));
        if self.lock.as_ref().is_some_and(Lock::is_lost) {
            return Err(not_done("the app may be in another run's hands").into());
        }
        // Nobody has seen this plan, so it gets none of the permissions that were given for the other.
        let Options { no_prune, no_hooks, replace_immutable, client_side, .. } = failed.request.options;
        let options = Options { no_prune, no_hooks, replace_immutable, client_side, ..Options::default() };
        let request = Request { options, ..failed.request.clone() };
        let job = Job::going_back(failed.cluster.clone(), request, RollbackTarget::ToLastHealthy).await;
        let job = job.map_err(|why| Diagnostic { notes: why.notes, ..not_done(&why.message) })?;
        let Some(target) = job.rollback_to().filter(|target| Some(*target) != failed_revision) else {
            return Err(not_done("the revision that has failed is the last healthy one").into());
        };
        Label::tell(self.label.as_ref(), &format!("Rolling back to revision {target}.\n"));
        let (planned, document) = self.propose(&job, &Approval::Given).await?;
        self.run(&job, planned, &document, &Approval::Given).await.map(drop)
    }

    /// Under the lock: plans again if another run may have written since, and has what is new approved.
    async fn renew(
        &self,
        job: &Job,
        planned: Planned,
        shown: &PlanDocument,
        approval: &Approval,
    ) -> Result<Planned, Vec<Diagnostic>> {
        if !planned.is_stale(&job.cluster).await? {
            return Ok(planned);
        }
        let (planned, current) = job.plan().await?;
        let is_covered = shown.objections_to(&current).is_empty();
        if !is_covered || shown.steps.len() != current.steps.len() {
            Label::tell(self.label.as_ref(), "Another run has changed the app in the meantime; planning again.\n");
            let needs_no_asking = is_covered && matches!(approval, Approval::Ask);
            self.present(&planned, &current, if needs_no_asking { &Approval::Given } else { approval }).await?;
        }
        Ok(planned)
    }

    /// Shows the plan, and returns if it may be carried out.
    pub async fn present(
        &self,
        planned: &Planned,
        document: &PlanDocument,
        approval: &Approval,
    ) -> Result<(), Vec<Diagnostic>> {
        output::report(&document.warnings);
        match self.format {
            Format::Text => terminal::print_styled(&output::plan::text(document))?,
            Format::Json => Label::print_json(self.label.as_ref(), &json!({"event": "plan", "plan": document}))?,
        }
        match approval {
            Approval::Saved(saved) => still_holds(saved, document),
            Approval::Ask if planned.plan.needs_approval() || document.goal != Goal::Apply => Ok(ask().await?),
            _ => Ok(()),
        }
    }
}

/// A saved plan has been through what conceals secrets in names, so the two are compared as they would be saved.
pub fn still_holds(saved: &PlanDocument, current: &PlanDocument) -> Result<(), Vec<Diagnostic>> {
    let as_saved = |document| PlanDocument::parse(&terminal::concealed(&json!(document).to_string()));
    Some(as_saved(saved)?.objections_to(&as_saved(current)?)).filter(|it| !it.is_empty()).map_or(Ok(()), Err)
}

/// An agent would undo a rollback, and may hold the lock that it needs. So it is stopped first.
async fn yield_to_rollback(job: &Job, planned: &Planned) -> Result<(), Diagnostic> {
    let record_summary = planned.record_summary();
    if let Some(revision) =
        job.rollback_to().filter(|_| record_summary.agent().is_some() && record_summary.suspension.is_none())
    {
        let reason = format!("rollback to revision {revision}");
        windlass_engine::suspend(&job.cluster, &job.request.app, Some(&reason)).await?;
    }
    Ok(())
}

pub async fn ask() -> Result<(), Diagnostic> {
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
