//! The calls that make up a run, in the order in which they are made. The crate's documentation has the protocol.
//!
//! Their large futures are boxed here, since a debug build keeps several copies of each on its caller's stack.

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;
use windlass_manifest::Diagnostic;
use windlass_plan::{Manifests, Origin, Plan, Request, WaveId, Write};

use crate::cluster::{Cluster, Mode};
use crate::event::{Emit, Event, Outcome, Summary};
use crate::execute::Timing;
use crate::lock::Lock;
use crate::planning::{Planned, make_plan};
use crate::store::RecordSummary;
use crate::{canary, execute};

/// Plans `request`, and writes nothing. A refusal gives all that is wrong, with the warnings first. For a deletion,
/// `manifests` is not planned.
pub fn plan<'a>(
    cluster: &'a Cluster,
    request: &'a Request,
    manifests: &'a Manifests,
) -> BoxFuture<'a, Result<Planned, Vec<Diagnostic>>> {
    Box::pin(async move {
        cluster.mask().learn(manifests.secrets_in_names(&request.app));
        let planned = make_plan_or_ask_again(cluster, request, manifests).boxed().await?;
        canary::dry_run_canary(&cluster.current(), request, &planned).boxed().await?;
        Ok(planned)
    })
}

/// No refusal may rest on a shared list that is out of date.
async fn make_plan_or_ask_again(
    cluster: &Cluster,
    request: &Request,
    manifests: &Manifests,
) -> Result<Planned, Vec<Diagnostic>> {
    match make_plan(cluster, request, manifests).boxed().await {
        Err(_) if cluster.shares_lists() => {}
        planned => return planned,
    }
    make_plan(&cluster.current(), request, manifests).boxed().await
}

impl Planned {
    /// The app's record as the plan found it.
    pub fn record_summary(&self) -> RecordSummary {
        self.store.record_summary()
    }

    /// The number that a revision gets which this plan begins.
    pub fn next_revision(&self) -> u64 {
        self.store.record.next_number()
    }

    /// Whether the app is deployed, and something was stored at its gate when this plan was made.
    pub fn had_gate(&self) -> bool {
        self.had_gate
    }

    /// Creates the app's namespace if it is missing.
    pub async fn create_namespace(&self, cluster: &Cluster) -> Result<(), Diagnostic> {
        cluster.mask().learn(self.plan.secrets_in_names.clone());
        create_own_namespace(cluster, &self.plan).await
    }

    /// Whether the app was rolled back after these very manifests had failed, and nothing was applied since.
    pub fn was_rolled_back(&self) -> bool {
        self.store.record.has_rolled_back(self.plan.manifests())
    }

    /// Does what has to precede the wait for the lock: creates the namespace that the lock lives in, and asks the
    /// lock's holder to withdraw a canary that this plan supersedes, or to hurry one whose steps it skips.
    pub async fn prepare_to_lock(&self, cluster: &Cluster) -> Result<(), Diagnostic> {
        self.create_namespace(cluster).await?;
        canary::send_command_of_plan(cluster, self).await
    }

    /// Makes the run's first save of the record now, if the record is still as the plan found it. Returns whether it has.
    ///
    /// That spares a repair the reads of [`Self::is_stale`]. A plan that has anything to store before the record is
    /// left alone.
    pub async fn claim(&mut self, cluster: &Cluster, lock: &Lock) -> bool {
        if self.plan.revision_objects.is_none() && self.plan.canary.is_none() {
            let cluster = cluster.fenced(lock.fence.clone());
            self.claimed = self.store.claim(&cluster, self.plan.record_update.record()).await.map(Box::new);
        }
        self.claimed.is_some()
    }

    /// Returns whether another run may have written to the app since this plan was made.
    pub async fn is_stale(&self, cluster: &Cluster) -> Result<bool, Diagnostic> {
        if self.store.is_untouched(cluster).await? {
            return Ok(false);
        }
        // That run may have brought CRDs.
        cluster.rediscover().await;
        Ok(true)
    }

    /// Says where the revision that this plan begins comes from. `origin` is not awaited if the plan begins none.
    pub async fn set_origin(&mut self, cluster: &Cluster, origin: impl Future<Output = Origin>) {
        if self.plan.begins_revision() && self.plan.needs_writing() {
            let (origin, user) = futures::join!(origin, cluster.author());
            self.plan.record_update.set_origin(Origin { user, outline: self.plan.outline(), ..origin });
        }
    }

    /// Runs the plan until it is done, has failed, has lost the lock, or `stop` is cancelled. A run that is stopped
    /// sends no new write, and waits for the answers to those in flight.
    ///
    /// Without a lock nothing is written. That is for a plan that needs no writing, whose run only waits for health.
    pub async fn execute(
        &self,
        cluster: &Cluster,
        lock: Option<&Lock>,
        timing: Timing,
        stop: &CancellationToken,
        emit: Emit<'_>,
    ) -> Summary {
        cluster.mask().learn(self.plan.secrets_in_names.clone());
        let emit = &|event: Event| {
            if let (Event::Wave { phase, wave }, Some(lock)) = (&event, lock) {
                lock.note_wave(WaveId { phase: *phase, wave: *wave });
            }
            emit(event);
        };
        let mut summary = match lock {
            Some(lock) if self.plan.canary.is_some() => {
                canary::execute(self, cluster, lock, timing, stop, emit).boxed().await
            }
            _ => execute::execute(self, cluster, lock, timing, stop, emit).boxed().await,
        };
        let is_release = self.plan.begins_revision() || self.record_summary().is_unfinished;
        if is_release
            && summary.outcome == Outcome::Succeeded
            && !self.request.is_rollback()
            && !self.plan.leaves_pending
        {
            summary.notes.clone_from(&self.plan.notes);
        }
        summary
    }
}

/// Creates the app's namespace if it is missing: as the manifests declare it, or else bare.
async fn create_own_namespace(cluster: &Cluster, plan: &Plan) -> Result<(), Diagnostic> {
    let Some(bare) = plan.own_new_namespace() else { return Ok(()) };
    let id = bare.id();
    let create_bare = Write::Post(bare);
    let declared = plan.steps().find(|step| step.id == id).and_then(|step| step.writes.last());
    match cluster.write(&id, "v1", declared.unwrap_or(&create_bare), Mode::Real).await {
        Err(rejection) if rejection.code != 409 => {
            Err(Diagnostic::error(format!("cannot create {id}: {}", rejection.summary(&id, &plan.redactor))))
        }
        _ => Ok(()),
    }
}
