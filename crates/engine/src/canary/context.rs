//! What all the plans of one canary run share.

use tokio_util::sync::CancellationToken;
use windlass_plan::{App, Origin, Plan};

use super::journal::Journal;
use crate::cluster::Cluster;
use crate::event::{Emit, Outcome, Problems, Summary};
use crate::execute::{Ending, Executor, Halt, Reporter, Timing, supervise};
use crate::lock::Lock;
use crate::planning::Planned;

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
