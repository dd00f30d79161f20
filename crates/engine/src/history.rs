//! An app's revisions, and the way back to one of them.

use jiff::Timestamp;
use serde::Serialize;
use windlass_manifest::Diagnostic;
use windlass_plan::{App, Manifests, Origin, Revision, RevisionOutcome};

use crate::store::{existing_record, read_manifests};
use crate::{Cluster, Planned};

/// Its JSON is a public format.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RevisionSummary {
    pub revision: u64,
    pub started: Timestamp,
    pub user: Option<String>,
    pub commit: Option<String>,
    pub rollback_to: Option<u64>,
    pub outcome: RevisionOutcome,
    /// Whether it is the newest that was completed.
    pub current: bool,
}

/// The oldest first.
pub async fn history(cluster: &Cluster, app: &App) -> Result<Vec<RevisionSummary>, Diagnostic> {
    let (_, record) = existing_record(cluster, app).await?;
    let summarize = |revision: &Revision| {
        let Origin { user, commit, rollback_to } = revision.origin.clone();
        let (current, Revision { number, started, outcome, .. }) = (record.last.as_ref() == Some(revision), revision);
        RevisionSummary { revision: *number, started: *started, user, commit, rollback_to, outcome: *outcome, current }
    };
    Ok(record.kept().map(summarize).collect())
}

/// Where a rollback goes.
#[derive(Clone, Copy)]
pub enum RollbackTarget {
    To(u64),
    /// See [`windlass_plan::Record::previous`].
    ToPrevious,
    /// See [`windlass_plan::Record::last_healthy`].
    ToLastHealthy,
    ToLastCompleted,
}

/// The stored manifests of a revision, and the origin of a revision that applies them again.
pub async fn load_revision(
    cluster: &Cluster,
    app: &App,
    back: RollbackTarget,
) -> Result<(Manifests, Origin), Diagnostic> {
    let (_, record) = existing_record(cluster, app).await?;
    let see_history = format!("`windlass history {}` lists its revisions", cluster.naming(app));
    let (number, lack) = match back {
        RollbackTarget::To(number) => (Some(number), format!("has no revision {number}, or no longer keeps it")),
        RollbackTarget::ToPrevious => (record.previous(), "has no earlier revision that was completed".into()),
        RollbackTarget::ToLastCompleted => {
            (record.last.as_ref().map(|it| it.number), "has no completed revision".into())
        }
        RollbackTarget::ToLastHealthy => {
            (record.last_healthy().map(|it| it.number), "has no healthy revision to return to".into())
        }
    };
    let Some((number, revision)) = number.and_then(|number| Some((number, record.holding(number)?))) else {
        return Err(Diagnostic::error(format!("the app {} {lack}", app.name)).hint(see_history));
    };
    let manifests = read_manifests(cluster, app, revision).await?.ok_or_else(|| {
        let secret = format!("{}.v{}.0", app.record_name(), revision.number);
        Diagnostic::error(format!("the manifests of revision {number} are gone or damaged, or may not be read"))
            .note(format!("they are kept in the Secret {secret}, and any that are numbered on from it"))
            .hint(format!("apply that revision's sources, or choose another: {see_history}"))
    })?;
    Ok((manifests, Origin { user: None, commit: revision.origin.commit.clone(), rollback_to: Some(number) }))
}

impl Planned {
    /// Says where the revision that this plan begins comes from. `origin` is not awaited if it begins none.
    pub async fn set_origin(&mut self, cluster: &Cluster, origin: impl Future<Output = Origin>) {
        if self.plan.revision_objects.is_some() && self.plan.needs_writing() {
            let (origin, user) = futures::join!(origin, cluster.author());
            self.plan.record_update.set_origin(Origin { user, ..origin });
        }
    }
}
