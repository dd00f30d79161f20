//! Runs a canary: turns the state machine, and has each position planned and executed like any other plan.

mod argo;
mod driver;
mod http;
mod journal;
mod measure;
mod orders;
mod sight;
mod status;

use std::time::Duration;

use driver::Driver;
use futures::FutureExt;
use journal::Journal;
pub use orders::{CanaryCommand, CommandResult, send_command};
pub use status::{CanaryRunStatus, CanaryStatus};
pub(crate) use status::{release_status, rollout_statuses};
use windlass_manifest::Diagnostic;
use windlass_plan::{CanaryStep, Origin, Request, Step};
use windlass_rollout::{Canary, CanaryPhase};

use crate::planning::plan_canary_step;
use crate::store::read_revision;
use crate::{Cluster, Emit, Event, Lock, Outcome, Planned, Summary};

type Problems = Vec<Diagnostic>;

/// What all the legs of one run share.
struct Setting<'a> {
    cluster: &'a Cluster,
    lock: &'a Lock,
    /// For each wait on pods or a router; pauses and analyses take the time that they take.
    timeout: Duration,
    emit: Emit<'a>,
    journal: Journal,
}

impl Setting<'_> {
    /// Runs `work` until it ends, the lock is lost or `interrupt` completes.
    async fn conclude(
        &self,
        work: impl Future<Output = Result<(Outcome, Problems), Problems>>,
        interrupt: impl Future<Output = ()>,
    ) -> Summary {
        let (outcome, diagnostics) = tokio::select! {
            biased;
            why = self.lock.lost() => (Outcome::Failed, vec![why]),
            result = Box::pin(work) => result.unwrap_or_else(|problems| (Outcome::Failed, problems)),
            () = interrupt.then(|()| self.lock.fence.drain()) => (Outcome::Interrupted, Vec::new()),
        };
        if outcome == Outcome::Succeeded {
            self.journal.rest().into_iter().for_each(self.emit);
        }
        let diagnostics = if outcome == Outcome::Failed { self.lock.cause_of(diagnostics).await } else { diagnostics };
        self.journal.summary(outcome, diagnostics)
    }
}

impl Planned {
    /// Dry-runs what a canary that is about to start will create, so that it is refused before the first write.
    pub(crate) async fn rehearse(&self, cluster: &Cluster, request: &Request) -> Result<(), Problems> {
        let Some(release) = &self.plan.canary else { return Ok(()) };
        let Some((mut run, manifests)) = release.run.clone().zip(release.manifests.as_ref()) else { return Ok(()) };
        run.progress.stage = CanaryPhase::Stepping;
        let is_running = |canary: &&Canary| run.progress.tracks.iter().any(|track| track.deployment == canary.id());
        let jobs = release.canaries.iter().filter(is_running).flat_map(measure::sample_jobs).collect();
        let stable = match &self.store.record.last {
            Some(last) => read_revision(cluster, &request.app, last).await?.unwrap_or_default(),
            None => Vec::new(),
        };
        let schemas = cluster.schemas(&manifests.objects).await;
        plan_canary_step(cluster, request, manifests, Some((&CanaryStep { run, stable, jobs }, &schemas)))
            .await
            .map(drop)
    }

    /// Asks the run that holds the lock to withdraw its canary, if this plan would.
    pub(crate) async fn make_way(&self, cluster: &Cluster) -> Result<(), Diagnostic> {
        let withdraws = self.plan.canary.as_ref().is_some_and(|release| release.withdraws);
        match self.store.record.canary.as_ref().filter(|_| withdraws) {
            Some(run) => orders::leave(cluster, &self.plan.app, CanaryCommand::Supersede, &run.progress).await,
            None => Ok(()),
        }
    }

    pub(crate) async fn execute_by_canary(
        &self,
        cluster: &Cluster,
        lock: &Lock,
        timeout: Duration,
        interrupt: impl Future<Output = ()>,
        emit: Emit<'_>,
    ) -> Summary {
        let changes: Vec<&Step> = self.plan.steps().filter(|step| step.is_change()).collect();
        emit(Event::Started { steps: changes.len() });
        let pending = self.plan.record_update.record().pending.as_ref();
        let journal = Journal::new(pending.map(|revision| revision.number), Some(&changes));
        let setting = Setting { cluster, lock, timeout, emit, journal };
        let origin = pending.map(|revision| revision.origin.clone()).unwrap_or_default();
        setting.conclude(self.release(&setting, origin), interrupt).await
    }

    async fn release(&self, setting: &Setting<'_>, origin: Origin) -> Result<(Outcome, Problems), Problems> {
        let (cluster, app) = (setting.cluster, &self.plan.app);
        let request = Request::new(app.clone(), self.plan.goal, self.plan.options);
        let fenced = cluster.fenced(setting.lock.fence.clone());
        // The digests of this plan and of its legs must be under one key.
        self.store.clone().save_key(&fenced).await?;
        let mut renewed = None;
        if let Some(manifests) = &self.superseding {
            let mut earlier = Driver::resume(setting, app).await?;
            earlier.progress().supersede();
            earlier.drive().await?;
            renewed = Some(plan_canary_step(cluster, &request, manifests, None).await?);
        }
        let mut driver = match (renewed.as_ref().unwrap_or(self).plan.canary.as_ref(), renewed.as_ref()) {
            (Some(release), _) => match release.run.clone().zip(release.manifests.clone()) {
                Some((run, manifests)) => Driver::new(setting, app, run, manifests, origin).await?,
                None => Driver::resume(setting, app).await?.with(request.options, self.project_context.clone()),
            },
            (None, _) => {
                let Some(mut planned) = renewed else { return Ok((Outcome::Succeeded, Vec::new())) };
                return setting.execute(&mut planned, &origin).await.map(|()| (Outcome::Succeeded, Vec::new()));
            }
        };
        if driver.progress().stage == CanaryPhase::Withdrawn && self.plan.changes_mirrors() {
            driver.write().await?;
        }
        driver.finish().await
    }
}
