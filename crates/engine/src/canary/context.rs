//! What all the plans of one canary run share.

use tokio_util::sync::CancellationToken;
use windlass_plan::{App, Goal, Options, Origin, Plan, Request, Scope};

use super::journal::Journal;
use crate::cluster::Cluster;
use crate::event::{Emit, Outcome, Problems, Summary};
use crate::execute::{Ending, Executor, Halt, Reporter, Timing, supervise};
use crate::lock::Lock;
use crate::planning::{Planned, make_plan};
use crate::store::{Store, read_manifests};

pub(super) struct RunContext<'a> {
    pub cluster: &'a Cluster,
    pub app: &'a App,
    pub lock: &'a Lock,
    /// Pauses and analyses are outside the timeout: they take the time that they take.
    pub timing: Timing,
    pub halt: Halt,
    pub emit: Emit<'a>,
    pub journal: Journal,
}

impl RunContext<'_> {
    /// Returns a handle that writes only while the lock is held.
    pub fn fenced_cluster(&self) -> Cluster {
        self.cluster.fenced(self.lock.fence.clone())
    }

    /// Runs `work` until it ends, the lock is lost or `stop` is cancelled, and sums the run up.
    pub async fn conclude(
        &self,
        work: impl Future<Output = Result<Ending, Problems>>,
        stop: &CancellationToken,
    ) -> Summary {
        let ending = supervise(Some(self.lock), stop, work).await;
        if ending.outcome == Outcome::Succeeded {
            self.journal.shown.finish_rest(self.emit);
        }
        self.journal.summary(ending)
    }

    /// Executes one of the run's plans. If that begins the revision, the revision gets `origin`.
    pub async fn execute(&self, planned: &mut Planned, origin: &Origin) -> Result<(), Problems> {
        if planned.plan.begins_revision() {
            planned.plan.record_update.set_origin(origin.clone());
        }
        let plan = &planned.plan;
        let reporter = Reporter::within_canary(plan, self.emit, &self.journal.shown);
        let executor = Executor::new(planned, self.cluster, Some(self.lock), self.timing, reporter);
        let mut journaled = Journaled { executor, plan, journal: &self.journal };
        journaled.executor.run().await
    }

    /// Gives back what hooks have taken from the objects that stay at the stable revision while the canary runs.
    pub async fn restore_held_back_objects(&self) -> Result<(), Problems> {
        let record = Store::open(self.cluster, self.app).await?.record;
        let Some(last) = &record.last else { return Ok(()) };
        let Some(stable) = read_manifests(self.cluster, self.app, last).await? else { return Ok(()) };
        let request = Request::new(self.app.clone(), Goal::Apply, Options::default());
        let request = Request { scope: Scope::Repair, is_unreviewed: true, ..request };
        let mut repair = make_plan(self.cluster, &request, &stable).await?;
        if !repair.plan.has_changes() {
            return Ok(());
        }
        // The revision's own steps for these objects are still to come.
        repair.plan.canary_objects = repair.plan.steps().map(|step| step.id.clone()).collect();
        self.execute(&mut repair, &Origin::default()).await
    }
}

/// An execution whose changes reach the journal when it is dropped, so also when a stop cuts it short.
struct Journaled<'a> {
    executor: Executor<'a>,
    plan: &'a Plan,
    journal: &'a Journal,
}

impl Drop for Journaled<'_> {
    fn drop(&mut self) {
        for id in self.executor.changed() {
            if !self.plan.canary_objects.contains(&id) {
                self.journal.note_changed(id);
            }
        }
    }
}
