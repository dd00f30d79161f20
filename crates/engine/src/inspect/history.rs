//! An app's revisions, and the way back to one of them.

use jiff::Timestamp;
use serde::Serialize;
use windlass_manifest::Diagnostic;
use windlass_plan::{App, Manifests, Origin, Record, Revision, RevisionOutcome};

use crate::cluster::Cluster;
use crate::store::{read_manifests, record_or_revisions, revision_part_id};

/// One line of `history`. Its JSON is a public format.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RevisionSummary {
    pub revision: u64,
    pub started: Timestamp,
    pub user: Option<String>,
    pub commit: Option<String>,
    pub rollback_to: Option<u64>,
    pub outcome: RevisionOutcome,
    /// Whether this is the newest revision that was completed.
    pub current: bool,
}

impl RevisionSummary {
    fn of(revision: &Revision, record: &Record) -> Self {
        let Origin { user, commit, rollback_to, .. } = revision.origin.clone();
        Self {
            revision: revision.number,
            started: revision.started,
            user,
            commit,
            rollback_to,
            outcome: revision.outcome,
            current: record.last.as_ref() == Some(revision),
        }
    }
}

/// Returns the revisions that the record keeps, the oldest first.
pub async fn history(cluster: &Cluster, app: &App) -> Result<Vec<RevisionSummary>, Diagnostic> {
    let record = record_or_revisions(cluster, app).await?;
    Ok(record.kept().map(|revision| RevisionSummary::of(revision, &record)).collect())
}

/// Where a rollback goes.
#[derive(Clone, Copy)]
pub enum RollbackTarget {
    To(u64),
    /// See [`windlass_plan::Record::previous`].
    ToPrevious,
    /// After a failure of the pending revision. See [`windlass_plan::Record::last_healthy`].
    ToLastHealthy,
    ToLastCompleted,
}

impl RollbackTarget {
    fn number_in(self, record: &Record) -> Option<u64> {
        match self {
            Self::To(number) => Some(number),
            Self::ToPrevious => record.previous(),
            Self::ToLastHealthy => record.last_healthy().map(|revision| revision.number),
            Self::ToLastCompleted => record.last.as_ref().map(|revision| revision.number),
        }
    }

    /// The error for an app that has no such revision.
    fn not_found(self, app: &App) -> Diagnostic {
        let lack = match self {
            Self::To(number) => &format!("has no revision {number}, or no longer keeps it"),
            Self::ToPrevious => "has no earlier revision that was completed",
            Self::ToLastHealthy => "has no healthy revision to return to",
            Self::ToLastCompleted => "has no completed revision",
        };
        Diagnostic::error(format!("the app {} {lack}", app.name))
    }
}

/// Returns the stored manifests of a revision, and the origin of a revision that applies them again.
pub async fn load_revision(
    cluster: &Cluster,
    app: &App,
    target: RollbackTarget,
) -> Result<(Manifests, Origin), Diagnostic> {
    let record = record_or_revisions(cluster, app).await?;
    let see_history = format!("`windlass history {}` lists its revisions", cluster.naming(app));
    let not_found = || target.not_found(app).hint(&see_history);
    let number = target.number_in(&record).ok_or_else(|| {
        // No outcome is known of the revisions of a record that was lost.
        if record.history.is_empty() { not_found() } else { not_found().hint(format!("give a number; {see_history}")) }
    })?;
    let revision = record.with_manifests_of(number).ok_or_else(not_found)?;
    let Some(manifests) = read_manifests(cluster, app, revision).await? else {
        let secret = revision_part_id(app, revision, 0).name;
        let text = format!("the manifests of revision {number} are gone or damaged, or may not be read");
        return Err(Diagnostic::error(text)
            .note(format!("they are kept in the Secret {secret}, and any that are numbered on from it"))
            .hint(format!("apply that revision's sources, or choose another: {see_history}")));
    };
    let failed = record.pending.as_ref().filter(|_| matches!(target, RollbackTarget::ToLastHealthy));
    let origin = Origin {
        commit: revision.origin.commit.clone(),
        rollback_to: Some(number),
        failed_manifests: failed.map(|failed| failed.manifests.clone()),
        ..Origin::default()
    };
    Ok((manifests, origin))
}
