//! `promote` and `abort`. A command is stored for whoever holds the app's lock, and its sender carries it out if
//! nobody does.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{App, Record};
use windlass_rollout::argo::is_rollout;
use windlass_rollout::{CanaryPhase, Progress};

use super::argo;
use super::context::RunContext;
use super::driver::{Driver, no_canary};
use super::journal::Journal;
use super::stored_command::{self, CanaryCommand, POLL_EVERY, PendingCommand};
use crate::cluster::Cluster;
use crate::event::{Emit, Event, Problems, Summary};
use crate::execute::{Halt, Timing};
use crate::inspect::CanaryPlace;
use crate::lock::Lock;
use crate::store::{existing_record, has_secret_values, read_record, read_secret_revisions};

/// How long a command waits for the stored revisions, which it needs only to mask names.
const REVISIONS_READ_WITHIN: Duration = Duration::from_secs(5);

/// What came of a command.
#[derive(Default)]
pub struct CommandResult {
    /// The Argo Rollouts that were patched.
    pub rollouts: Vec<ObjectId>,
    /// Whether another process runs the canary, and has taken the command.
    pub is_handed_over: bool,
    /// Set if this process ran the canary.
    pub summary: Option<Summary>,
}

/// A command that has been sent. It ends with either [`Self::finish`] or [`Self::discard`].
#[must_use]
pub struct SentCommand {
    cluster: Cluster,
    app: App,
    command: CanaryCommand,
    rollouts: Vec<ObjectId>,
    /// When the canary started that the command is stored for, or None if only Argo Rollouts were concerned.
    canary_started: Option<Timestamp>,
}

/// Patches an app's Argo Rollouts, and stores `command` for its own canary. It needs no sources.
///
/// `seen` is where its sender has seen the canary. The command is refused if the canary has moved on from there.
pub async fn send_command(
    cluster: &Cluster,
    app: &App,
    command: CanaryCommand,
    seen: Option<&CanaryPlace>,
) -> Result<SentCommand, Vec<Diagnostic>> {
    let record = existing_record(cluster, app).await?.record;
    if seen.is_some_and(|seen| has_moved_on(&record, seen, command)) {
        return Err(Diagnostic::error("the canary has moved on since it was shown").hint("look at it again").into());
    }
    mask_names_of_rollouts(cluster, app, &record).await;
    let rollouts = argo::send_command(cluster, &record, command).await?;
    let has_patched = !rollouts.is_empty();
    let canary_started = match record.canary.as_ref().map(|run| &run.progress) {
        None if !has_patched => return Err(no_canary(cluster, app).into()),
        None => None,
        // A canary that is long withdrawn is no reason to refuse a command that a Rollout has taken.
        Some(progress) if has_patched && progress.phase == CanaryPhase::Withdrawn => None,
        Some(progress) => {
            refuse_if_too_late(cluster, app, command, Some(progress))?;
            stored_command::store(cluster, app, command, progress).await?;
            Some(progress.started)
        }
    };
    Ok(SentCommand { cluster: cluster.clone(), app: app.clone(), command, rollouts, canary_started })
}

/// An abort is meant for the canary at whatever step, and must not be lost to a pause that has run out.
fn has_moved_on(record: &Record, seen: &CanaryPlace, command: CanaryCommand) -> bool {
    let Some(run) = record.canary.as_ref().filter(|run| run.progress.started == seen.started) else { return true };
    command != CanaryCommand::Abort && stored_command::steps_of(&run.progress) != seen.steps
}

/// Teaches the mask the secret values in the names of the app's Rollouts. If a revision that has such values cannot be
/// read, the whole names are masked, since a command must get through to a cluster that is in trouble.
async fn mask_names_of_rollouts(cluster: &Cluster, app: &App, record: &Record) {
    let expected = record.revisions().filter(|revision| has_secret_values(revision)).count();
    let read = tokio::time::timeout(REVISIONS_READ_WITHIN, read_secret_revisions(cluster, app, record)).await;
    if matches!(read, Ok(Ok(revisions)) if revisions.len() == expected) {
        return;
    }
    for id in record.inventory.keys().filter(|id| is_rollout(id)) {
        for name in [id.name.to_string(), id.namespace.to_string()] {
            // The app's own name and namespace are no secrets.
            if !name.is_empty() && name != app.name && name != app.namespace {
                cluster.mask().learn([name]);
            }
        }
    }
}

impl SentCommand {
    /// Whether the command is stored, and waits for a holder of the app's lock. It is not if only Argo Rollouts were
    /// concerned.
    pub fn needs_lock(&self) -> bool {
        self.canary_started.is_some()
    }

    /// Completes once another process has taken the command. It may be dropped at any point.
    pub async fn taken(&self) {
        while self.needs_lock() && !self.is_taken().await {
            sleep(POLL_EVERY).await;
        }
    }

    /// Removes the stored command, for a sender that gives up waiting.
    pub async fn discard(self) {
        if self.needs_lock()
            && let Ok(Some(pending)) = PendingCommand::read(&self.cluster, &self.app).await
        {
            pending.remove(&self.cluster).await;
        }
    }

    /// Runs the canary if this process has the lock and the command is still there. Pass no lock if the command was
    /// [taken](Self::taken), or needs none. The caller releases the lock.
    pub async fn finish(
        self,
        lock: Option<&Lock>,
        timing: Timing,
        stop: &CancellationToken,
        emit: Emit<'_>,
    ) -> Result<CommandResult, Vec<Diagnostic>> {
        if !self.needs_lock() {
            return Ok(CommandResult { rollouts: self.rollouts, is_handed_over: false, summary: None });
        }
        let result = self.run_unless_taken(lock, timing, stop, emit).await;
        if lock.is_some() {
            self.remove_leftover().await;
        }
        let summary = result?;
        Ok(CommandResult { rollouts: self.rollouts, is_handed_over: summary.is_none(), summary })
    }

    async fn is_taken(&self) -> bool {
        matches!(PendingCommand::read(&self.cluster, &self.app).await, Ok(None))
    }

    /// Returns the summary of the canary's run, or None if another process has taken the command.
    async fn run_unless_taken(
        &self,
        lock: Option<&Lock>,
        timing: Timing,
        stop: &CancellationToken,
        emit: Emit<'_>,
    ) -> Result<Option<Summary>, Problems> {
        let Self { cluster, app, .. } = self;
        let record = read_record(cluster, app).await?.map(|stored| stored.record).unwrap_or_default();
        let progress = record.canary.as_ref().map(|run| &run.progress);
        let same_canary = progress.filter(|progress| Some(progress.started) == self.canary_started);
        refuse_if_too_late(cluster, app, self.command, same_canary)?;
        let Some(lock) = lock else { return Ok(None) };
        // The holder may have taken the command and given the lock back between two readings.
        if same_canary.is_none() || self.is_taken().await {
            return Ok(None);
        }
        emit(Event::Started { steps: 0 });
        let journal = Journal::without_plan(record.pending.map(|revision| revision.number));
        let context = RunContext { cluster, app, lock, timing, halt: Halt::default(), emit, journal };
        let work = async { Driver::resume(&context).await?.finish().await };
        Ok(Some(context.conclude(work, stop).await))
    }

    /// Removes the stored command if it is still there, unless somebody has put a different one in its place.
    async fn remove_leftover(&self) {
        if let Ok(Some(pending)) = PendingCommand::read(&self.cluster, &self.app).await
            && pending.command().is_none_or(|command| command == self.command)
        {
            pending.remove(&self.cluster).await;
        }
    }
}

/// Refuses a command that comes too late. `progress` is None if the canary is no longer in the record.
fn refuse_if_too_late(
    cluster: &Cluster,
    app: &App,
    command: CanaryCommand,
    progress: Option<&Progress>,
) -> Result<(), Diagnostic> {
    if command == CanaryCommand::Abort && progress.is_none_or(Progress::is_replaced) {
        let hint = format!("to go back, use `windlass rollback {}`", cluster.naming(app));
        return Err(Diagnostic::error("it is too late to abort: the originals have been updated").hint(hint));
    }
    if matches!(command, CanaryCommand::Promote | CanaryCommand::PromoteFully)
        && let Some(withdrawal) = progress.and_then(|progress| progress.withdrawal.as_ref())
    {
        let error = Diagnostic::error(format!("the canary was withdrawn: {}", withdrawal.reason));
        return Err(error.hint("to start it again, apply with --retry"));
    }
    Ok(())
}
