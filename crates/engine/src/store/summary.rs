//! What an agent needs to know of a record.

use std::time::Duration;

use windlass_manifest::{Diagnostic, Object};
use windlass_plan::{App, Management, Record, Report, Suspension};

use super::{read_record, report_of, suspension_of};
use crate::cluster::Cluster;

/// The facts of a record that decide when to reconcile. The default describes an app that has no record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecordSummary {
    pub newest_revision: Option<u64>,
    /// Whether a revision is pending.
    pub is_unfinished: bool,
    /// The settling time that the pending revision has asked for, if it is longer than the default.
    pub settle: Option<Duration>,
    pub has_completed_revision: bool,
    /// Whether a canary is under way, and can still be promoted.
    pub has_canary: bool,
    /// Whether a canary waits for a person.
    pub is_held: bool,
    pub suspension: Option<Suspension>,
    pub management: Option<Management>,
    pub report: Option<Report>,
}

impl RecordSummary {
    pub(crate) fn of(head: &Object, record: &Record) -> Self {
        let is_held = record
            .canary
            .as_ref()
            .is_some_and(|run| run.progress.is_open() && run.progress.tracks.iter().any(|track| track.hold.is_some()));
        Self {
            newest_revision: record.revisions().next_back().map(|revision| revision.number),
            is_unfinished: record.pending.is_some(),
            settle: record.pending.as_ref().and_then(|pending| pending.origin.settle_seconds).map(Duration::from_secs),
            has_completed_revision: record.last.is_some(),
            has_canary: record.canary.as_ref().is_some_and(|run| run.progress.is_open()),
            is_held,
            suspension: suspension_of(head),
            management: record.management.clone(),
            report: report_of(head),
        }
    }

    /// The summary as it is compared, to tell whether somebody has written the app. A report or a canary's move is no
    /// such write.
    pub fn essence(self) -> Self {
        Self { report: None, has_canary: false, ..self }
    }

    /// The repository of the agent that manages the app.
    pub fn agent(&self) -> Option<&str> {
        self.management.as_ref()?.agent.as_deref()
    }
}

pub async fn record_summary(cluster: &Cluster, app: &App) -> Result<RecordSummary, Diagnostic> {
    let stored = read_record(cluster, app).await?;
    Ok(stored.map(|stored| stored.summary()).unwrap_or_default())
}
