//! `promote` and `abort`. The command is stored for whoever holds the app's lock; if nobody does, this run carries it out.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;
use windlass_engine::{CanaryCommand, CanaryPlace, CommandResult, Exemptions, Lock, Outcome, RollbackTarget, Timing};
use windlass_manifest::{Diagnostic, ErrorKind};
use windlass_plan::Options;
use windlass_project::Location;

use super::app::exemptions;
use super::promotion::Waiting;
use super::{
    AppRun, AppRunner, Approval, Ask, Emitter, Ending, Report, Run, RunContext, RunPolicy, lock, until_stopped,
};
use crate::event::masked_summary;
use crate::plan::PlanInput;
use crate::{AppRef, Deployer, Event, Problems};

/// What the sender of a command has seen. The command is refused if that has moved on.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Canary(CanaryPlace),
    /// The release that has come to the gate at this time.
    Release(Timestamp),
    /// The release that has this id.
    ReleaseId(String),
}

/// What a command is for.
enum Addressee {
    /// The canary or the Argo Rollouts of the unit at this index.
    Canary(usize, Location),
    Gates(Vec<Waiting>),
}

impl Deployer {
    /// Promotes or aborts the canary of the one unit that has a release under way. It needs no sources.
    ///
    /// If none has, a promotion approves the releases that wait at the gate of a stage.
    /// `timeout` bounds each wait for the lock, for pods or for the router. `settle` overrules the project's.
    pub fn command(
        &self,
        command: CanaryCommand,
        seen: Option<Seen>,
        timeout: Duration,
        settle: Option<Duration>,
        stop: CancellationToken,
    ) -> Run {
        self.command_asking(command, seen, None, timeout, settle, stop)
    }

    /// Like [`Self::command`]. Before a release is approved, `ask` has to agree to what was shown.
    pub fn command_asking(
        &self,
        command: CanaryCommand,
        seen: Option<Seen>,
        ask: Option<Ask>,
        timeout: Duration,
        settle: Option<Duration>,
        stop: CancellationToken,
    ) -> Run {
        let deployer = self.clone();
        let policy = RunPolicy { timeout: Some(timeout), settle, ..RunPolicy::new(Approval::Given) };
        Run::new(self.shared.mask.clone(), |emitter| async move {
            let (index, location) = match until_stopped(&stop, deployer.find_addressee(command, &seen).boxed()).await {
                Ok(Addressee::Canary(index, location)) => (index, location),
                Ok(Addressee::Gates(waiting)) => {
                    let policy = RunPolicy { timeout: None, default_timeout: timeout, ..policy };
                    let context = RunContext { deployer, policy, stop, emitter };
                    let skips_soak = command == CanaryCommand::PromoteFully;
                    let endings = context.promote_releases(waiting, skips_soak, ask).boxed().await;
                    return Report { endings };
                }
                Err(problems) => return Report { endings: vec![emitter.refuse(problems)] },
            };
            let seen = if let Some(Seen::Canary(place)) = &seen { Some(place) } else { None };
            let emitter = emitter.about(AppRef::new(deployer.unit(index), &location));
            // A record that cannot be read is reported by the command itself.
            let resumed = deployer.record(&location).await.ok().and_then(|record| record.settle);
            let timing = policy.timing_for(deployer.unit(index), resumed);
            let ending = match send_past_own_webhooks(&location, (command, seen), timing, &stop, &emitter).await {
                Ok(result) => deployer.conclude(command, result, &emitter),
                Err(problems) => emitter.refuse(problems),
            };
            if let Ending::Ran(run) = &ending
                && run.summary.outcome == Outcome::Failed
                && command != CanaryCommand::Abort
                && deployer.unit(index).rolls_back_on_failure
            {
                // Nobody is asked, and an agent that manages the app is not suspended.
                let policy = RunPolicy { approval: Approval::Unattended, ..policy };
                let context = RunContext { deployer, policy, stop, emitter };
                if let Err(problems) = context.roll_back_promotion(index, location, run.summary.revision).boxed().await
                {
                    context.emitter.emit(Event::Error { diagnostics: problems });
                }
            }
            Report { endings: vec![ending] }
        })
    }

    async fn find_addressee(&self, command: CanaryCommand, seen: &Option<Seen>) -> Result<Addressee, Problems> {
        let may_approve = command != CanaryCommand::Abort && !matches!(seen, Some(Seen::Canary(_)));
        let mut waiting = if may_approve { self.waiting_releases().await } else { Vec::new() };
        if let Some(Seen::ReleaseId(id)) = seen {
            let (named, others): (Vec<_>, Vec<_>) = waiting.into_iter().partition(|it| it.release.id == *id);
            if named.is_empty() {
                let problem = Diagnostic::error(format!("release {id} does not wait at a gate"));
                let note = |it: &Waiting| format!("release {} waits at {}", it.release.id, self.unit(it.index));
                let problem = others.iter().map(note).fold(problem, Diagnostic::note);
                return Err(problem.about("nothing was approved").hint("`windlass status` shows what waits").into());
            }
            return Ok(Addressee::Gates(named));
        }
        let first = waiting.iter().map(|it| it.release.stage).min();
        waiting.retain(|it| Some(it.release.stage) == first);
        if let Some(Seen::Release(since)) = seen {
            waiting.retain(|it| {
                it.release.since == *since && it.release.approval.as_ref().is_none_or(|it| !it.skips_soak)
            });
            if waiting.is_empty() {
                return Err(Diagnostic::error("the release has moved on since it was shown")
                    .hint("look at it again")
                    .into());
            }
            return Ok(Addressee::Gates(waiting));
        }
        if waiting.is_empty() {
            return self.find_release().await.map(|(index, location)| Addressee::Canary(index, location));
        }
        let mut with_canary = Vec::new();
        for (index, location) in self.locate_each().await.into_iter().enumerate() {
            if let Ok(location) = location
                && self.record(&location).await?.has_canary
            {
                with_canary.push((index, location));
            }
        }
        match (with_canary.pop(), &waiting[..]) {
            (None, _) => Ok(Addressee::Gates(waiting)),
            // The release at the gate would withdraw this canary, so that is what a person has to decide on first.
            (Some((index, location)), [only]) if only.index == index && with_canary.is_empty() => {
                Ok(Addressee::Canary(index, location))
            }
            (Some((index, _)), _) => {
                let others = with_canary.iter().map(|(index, _)| *index).chain(waiting.iter().map(|it| it.index));
                Err(self.ambiguous(BTreeSet::from_iter(others.chain([index])).into_iter()).into())
            }
        }
    }

    /// The unit at which a release is under way, with its index.
    async fn find_release(&self) -> Result<(usize, Location), Problems> {
        let count = self.project().units.len();
        if count == 1 {
            return Ok((0, self.locate_only().await?));
        }
        let mut unfinished = Vec::new();
        let mut problems = Vec::new();
        for (index, located) in self.locate_each().await.into_iter().enumerate() {
            match located {
                Ok(location) if self.record(&location).await?.is_unfinished => unfinished.push((index, location)),
                Ok(_) => {}
                Err(why) => problems.push(why),
            }
        }
        if !problems.is_empty() {
            return Err(problems);
        }
        match unfinished.len() {
            0 => Err(self.nothing_waits().into()),
            1 => Ok(unfinished.remove(0)),
            _ => Err(self.ambiguous(unfinished.iter().map(|(index, _)| *index)).into()),
        }
    }

    /// The error for a command that finds nothing to do at any of several units.
    fn nothing_waits(&self) -> Diagnostic {
        let units = &self.project().units;
        let choice = self.ambiguous(0..units.len());
        match (units.first(), &choice.hint) {
            (Some(first), Some(hint)) if units.iter().all(|unit| unit.app == first.app) => {
                Diagnostic::error(format!("nothing waits at any target of {}", first.app))
                    .hint(format!("for an Argo Rollout, {hint}"))
            }
            _ => choice,
        }
    }

    fn conclude(&self, command: CanaryCommand, result: CommandResult, emitter: &Emitter) -> Ending {
        let CommandResult { rollouts, is_handed_over, summary } = result;
        emitter.emit(Event::Command { command, handed_over: is_handed_over, rollouts });
        let Some(mut summary) = summary else { return Ending::HandedOver };
        // A withdrawal is what an abort has asked for.
        if command == CanaryCommand::Abort && summary.outcome == Outcome::Withdrawn {
            summary.outcome = Outcome::Succeeded;
            summary.diagnostics.clear();
        }
        let summary = masked_summary(&summary, &self.shared.mask);
        emitter.emit(Event::Finished(summary.clone()));
        Ending::Ran(Box::new(AppRun { summary, has_written: true, is_new_revision: true, record: None, objects: None }))
    }
}

impl RunContext {
    /// Returns the unit at `index` to its last healthy revision, now that the promotion of `failed` has failed.
    async fn roll_back_promotion(&self, index: usize, location: Location, failed: Option<u64>) -> Result<(), Problems> {
        let options = self.deployer.unit(index).options(Options::default());
        let input = PlanInput::after_failure(index, location, RollbackTarget::ToLastHealthy, options).await?;
        let plan = until_stopped(&self.stop, self.deployer.plan_input(input)).await?;
        let record = plan.record();
        // The lock was given back, so another run may have moved on.
        if let Some(revision) = plan.input.rollback_to()
            && record.is_unfinished
            && record.newest_revision == failed
        {
            self.emitter.emit(Event::RollingBack { revision });
            self.emitter.deliver(Event::Plan { plan: Box::new(plan.unmasked.clone()) }).await;
            AppRunner::new(self, &plan, None).run(plan).await;
        }
        Ok(())
    }
}

async fn send_past_own_webhooks(
    location: &Location,
    (command, seen): (CanaryCommand, Option<&CanaryPlace>),
    timing: Timing,
    stop: &CancellationToken,
    emitter: &Emitter,
) -> Result<CommandResult, Problems> {
    let Location { cluster, app } = location;
    let mut exemptions = Exemptions::default();
    let mut lock = None;
    let sending = async {
        let granting = async { Ok(exemptions.grant_to_command(cluster, app, command).await) };
        for diagnostic in until_stopped(stop, granting).await? {
            emitter.emit(Event::Warning { diagnostic });
        }
        send(location, (command, seen), &mut lock, timing, stop, emitter).await
    };
    let result = sending.boxed().await;
    exemptions::release(lock, &exemptions, cluster, emitter).await;
    result
}

/// Sends the command, and carries it out if it gets the lock, which it leaves in `lock`.
async fn send(
    location: &Location,
    (command, seen): (CanaryCommand, Option<&CanaryPlace>),
    lock: &mut Option<Lock>,
    timing: Timing,
    stop: &CancellationToken,
    emitter: &Emitter,
) -> Result<CommandResult, Problems> {
    let sent = windlass_engine::send_command(&location.cluster, &location.app, command, seen).await?;
    if sent.needs_lock() {
        let is_settled = async {
            stop.run_until_cancelled(sent.taken()).await;
        };
        match lock::acquire(location, timing.timeout, emitter, is_settled).await {
            Ok(acquired) => *lock = acquired,
            Err(why) => {
                sent.discard().await;
                return Err(why.into());
            }
        }
    }
    if sent.needs_lock() && stop.is_cancelled() {
        sent.discard().await;
        Err(Diagnostic::error("interrupted before the order was taken").of_kind(ErrorKind::Interrupted).into())
    } else {
        let emit = |event: windlass_engine::Event| emitter.emit(event);
        sent.finish(lock.as_ref(), timing, stop, &emit).await
    }
}
