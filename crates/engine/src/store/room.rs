//! Gives up old revisions when a quota on Secrets is full.

use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::Instant;
use windlass_manifest::{Diagnostic, Object};
use windlass_plan::{Record, Revision};

use super::{REVISION_LABEL, Store, failed};
use crate::cluster::Cluster;

/// How long a quota may go on counting a Secret that was deleted.
pub(crate) const QUOTA_LAG: Duration = Duration::from_secs(5);

impl Store {
    /// Drops revisions that take up `secrets` Secrets, and returns their numbers. `beginning` is the one to be stored.
    ///
    /// None is dropped if all that may go would not be enough, or if the quota has yet to notice the last that went.
    pub async fn make_room(
        &mut self,
        cluster: &Cluster,
        secrets: usize,
        beginning: Option<&Revision>,
    ) -> Result<Vec<u64>, Diagnostic> {
        self.list_attachments(cluster).await?;
        let dropped = self.revisions_to_drop(secrets, beginning);
        self.dropped.extend(&dropped);
        if !dropped.is_empty() && self.exists() {
            self.save(cluster, &self.record.clone()).await?;
        }
        self.delete_revisions(cluster, &dropped).await?;
        Ok(dropped)
    }

    /// The same for whoever does not hold the lock, and so leaves the record naming them. Returns whether any went.
    pub async fn make_room_unlocked(&mut self, cluster: &Cluster, secrets: usize) -> Result<bool, Diagnostic> {
        self.list_attachments(cluster).await?;
        let dropped = self.revisions_to_drop(secrets, None);
        self.delete_revisions(cluster, &dropped).await?;
        Ok(!dropped.is_empty())
    }

    /// `record` without the revisions that this run has dropped.
    pub(super) fn without_dropped(&self, record: &Record) -> Record {
        let mut record = record.clone();
        record.history.retain(|revision| !self.dropped.contains(&revision.number));
        record
    }

    fn revisions_to_drop(&self, mut secrets: usize, beginning: Option<&Revision>) -> Vec<u64> {
        if self.made_room_at.is_some_and(|at| at.elapsed() < QUOTA_LAG) {
            return Vec::new();
        }
        let mut spare = self.record.spare_revisions(beginning.is_some());
        // A rollback that is cut short has to find its revision again.
        spare.sort_by_key(|number| Some(*number) == beginning.and_then(|revision| revision.origin.rollback_to));
        let mut dropped = Vec::new();
        for number in spare {
            let parts = self.attachments.known.iter().filter(|it| revision_of(it) == Some(number)).count();
            if secrets > 0 && parts > 0 {
                secrets = secrets.saturating_sub(parts);
                dropped.push(number);
            }
        }
        if secrets == 0 { dropped } else { Vec::new() }
    }

    async fn delete_revisions(&mut self, cluster: &Cluster, numbers: &[u64]) -> Result<(), Diagnostic> {
        if numbers.is_empty() {
            return Ok(());
        }
        let is_meant = |it: &Object| revision_of(it).is_some_and(|number| numbers.contains(&number));
        let deletions = self.attachments.known.iter().filter(|it| is_meant(it)).map(|it| cluster.delete(it));
        try_join_all(deletions).await.map_err(failed("delete an old revision"))?;
        self.attachments.known.retain(|it| !is_meant(it));
        self.made_room_at = Some(Instant::now());
        Ok(())
    }
}

/// The number of the revision that an attachment is a part of.
pub(super) fn revision_of(attachment: &Object) -> Option<u64> {
    attachment.label(REVISION_LABEL)?.parse().ok()
}
