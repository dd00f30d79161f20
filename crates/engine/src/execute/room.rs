//! Makes room under a quota on Secrets, for the run's revision and for the app's own Secrets.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use windlass_manifest::Diagnostic;
use windlass_plan::{Action, Rejection, Step};

use super::Executor;
use crate::event::Problems;
use crate::store::{QUOTA_LAG, failed};

const POLL_EVERY: Duration = Duration::from_millis(100);

impl Executor<'_> {
    /// Stores the manifests of the revision that the run begins, or gives other renderings.
    pub(super) async fn store_revision(&mut self) -> Result<(), Problems> {
        let plan = self.plan;
        let Some(revision) = self.record_update.record().newest().cloned() else { return Ok(()) };
        let Some(manifests) = &plan.revision_objects else { return Ok(()) };
        let mut give_up_at = Instant::now() + QUOTA_LAG;
        while let Some(store) = &mut self.store {
            let Err(rejection) = store.save_revision(&self.cluster, &revision, manifests).await else { break };
            // Whatever the cause, a leftover may be in the way: by its name, or by its share of a quota.
            if store.list_attachments(&self.cluster).await? {
                store.tidy(&self.cluster).await?;
                continue;
            }
            let Some(excess) = rejection.secrets_over_quota() else {
                return Err(failed("store the revision")(rejection).into());
            };
            let dropped = store.make_room(&self.cluster, excess, Some(&revision)).await?;
            if !dropped.is_empty() {
                self.report_dropped(&dropped);
                give_up_at = Instant::now() + 2 * QUOTA_LAG;
            } else if Instant::now() >= give_up_at {
                if !self.change_own_quotas().await? {
                    let hint = "raise the quota, or delete a Secret; the app's old revisions cannot make enough room";
                    return Err(failed("store the revision")(rejection).hint(hint).into());
                }
                give_up_at = Instant::now() + 2 * QUOTA_LAG;
            }
            sleep(POLL_EVERY).await;
        }
        Ok(())
    }

    /// Updates or prunes the app's own quotas ahead of the record, which lists them already. Returns whether it has.
    async fn change_own_quotas(&mut self) -> Result<bool, Problems> {
        let plan = self.plan;
        let is_due = |step: &&Step| {
            step.id.is("", "ResourceQuota")
                && step.id.namespace == plan.app.namespace.as_str()
                && matches!(step.action, Action::Update | Action::Delete)
                && !self.written.contains_key(&super::key(step))
        };
        let quotas: Vec<_> = plan.steps().filter(is_due).collect();
        let has_any = !quotas.is_empty();
        self.write_batches(vec![quotas]).await?;
        Ok(has_any)
    }

    /// By how many Secrets the write of `step` exceeds a quota that the app's revisions count against.
    pub(super) fn excess_of(&self, step: &Step, rejection: &Rejection) -> Option<usize> {
        let is_beside_revisions = step.id.namespace == self.plan.app.namespace.as_str();
        let is_explained = self.plan.transient_rejection(step, rejection).is_some();
        rejection.secrets_over_quota().filter(|_| is_beside_revisions && !is_explained)
    }

    /// Drops old revisions for writes of Secrets, each of which alone would exceed the quota by one of `excesses`.
    pub(super) async fn make_room(&mut self, excesses: Vec<usize>) -> Result<(), Diagnostic> {
        let (Some(store), Some(excess)) = (&mut self.store, excesses.iter().max()) else { return Ok(()) };
        let dropped = store.make_room(&self.cluster, excess + excesses.len() - 1, None).await?;
        self.report_dropped(&dropped);
        Ok(())
    }

    fn report_dropped(&self, revisions: &[u64]) {
        for number in revisions {
            let text = format!("revision {number} is no longer kept, since the quota on Secrets is full");
            self.reporter.warn(Diagnostic::warning(text).hint("raise the quota, or keep fewer with --history-max"));
        }
    }
}
