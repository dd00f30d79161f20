//! An app's revisions, and the way back to one of them.

use std::collections::BTreeSet;

use futures::future::join_all;
use jiff::Timestamp;
use serde::Serialize;
use windlass_manifest::Diagnostic;
use windlass_plan::{App, Failure, Manifests, Origin, Record, Revision, RevisionOutcome};

use crate::cluster::Cluster;
use crate::store::{read_manifests, record_or_revisions, revision_part_id};

/// One line of `history`. Its JSON is a public format.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RevisionSummary {
    pub revision: u64,
    pub started: Timestamp,
    pub user: Option<String>,
    pub commit: Option<String>,
    /// The commit's author.
    pub author: Option<String>,
    /// The first line of the commit's message.
    pub subject: Option<String>,
    pub approved_by: Option<String>,
    pub rollback_to: Option<u64>,
    pub outcome: RevisionOutcome,
    pub failure: Option<Failure>,
    /// Whether this is the newest revision that was completed.
    pub current: bool,
    /// The images of its manifests, unless they are not known.
    pub images: Option<BTreeSet<String>>,
    /// How those differ from the images of the revision before. Only `history` works that out.
    pub changed_images: Vec<ImageChange>,
}

/// An image that has come, gone, or taken another tag or digest.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ImageChange {
    pub old: Option<String>,
    pub new: Option<String>,
}

impl RevisionSummary {
    pub(crate) fn of(revision: &Revision, record: &Record) -> Self {
        let Origin { user, commit, commit_note, approved_by, rollback_to, .. } = revision.origin.clone();
        let (author, subject) = commit_note.map(|note| (note.author, note.subject)).unzip();
        Self {
            revision: revision.number,
            started: revision.started,
            user,
            commit,
            author,
            subject,
            approved_by,
            rollback_to,
            outcome: revision.outcome,
            failure: revision.failure.clone(),
            current: record.last.as_ref().is_some_and(|last| last.number == revision.number),
            images: revision.images.clone(),
            changed_images: Vec::new(),
        }
    }
}

/// Returns the revisions that the record keeps, the oldest first.
pub async fn history(cluster: &Cluster, app: &App) -> Result<Vec<RevisionSummary>, Diagnostic> {
    let record = record_or_revisions(cluster, app).await?;
    let summarize = async |revision: &Revision| {
        let mut summary = RevisionSummary::of(revision, &record);
        if summary.images.is_none() {
            summary.images = read_manifests(cluster, app, revision).await.ok().flatten().map(|it| it.images());
        }
        summary
    };
    let mut summaries = Vec::new();
    for revision in record.kept() {
        summaries.push(summarize(revision));
    }
    let mut summaries = join_all(summaries).await;
    // Before the first revision there was no image. Before any other that is the oldest, they are not known.
    let mut before = summaries.first().filter(|first| first.revision == 1).map(|_| BTreeSet::new());
    for summary in &mut summaries {
        if let (Some(old), Some(new)) = (&before, &summary.images) {
            summary.changed_images = image_changes(old, new);
        }
        before.clone_from(&summary.images);
    }
    Ok(summaries)
}

/// An image without its tag and digest.
pub fn repository_of(image: &str) -> &str {
    let named = image.split('@').next().unwrap_or(image);
    named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(named, |(repository, _)| repository)
}

fn image_changes(old: &BTreeSet<String>, new: &BTreeSet<String>) -> Vec<ImageChange> {
    let mut gone: Vec<&String> = old.difference(new).collect();
    let mut changes = Vec::new();
    for image in new.difference(old) {
        let replaced = gone.iter().position(|other| repository_of(other) == repository_of(image));
        changes.push(ImageChange { old: replaced.map(|index| gone.remove(index).clone()), new: Some(image.clone()) });
    }
    changes.extend(gone.into_iter().map(|image| ImageChange { old: Some(image.clone()), new: None }));
    changes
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
        if !crate::store::may_read_revisions(cluster, app).await {
            let problem = Diagnostic::error(format!("the manifests of revision {number} may not be read"));
            return Err(
                problem.hint(format!("it takes `get` on the Secret {secret}, and any that are numbered on from it"))
            );
        }
        let text = format!("the manifests of revision {number} are gone or damaged");
        return Err(Diagnostic::error(text)
            .note(format!("they are kept in the Secret {secret}, and any that are numbered on from it"))
            .hint(format!("apply that revision's sources, or choose another: {see_history}")));
    };
    let failed = record.pending.as_ref().filter(|_| matches!(target, RollbackTarget::ToLastHealthy));
    let origin = Origin {
        commit: revision.origin.commit.clone(),
        commit_note: revision.origin.commit_note.clone(),
        target: revision.origin.target.clone(),
        stage: revision.origin.stage,
        rollback_to: Some(number),
        failed_manifests: failed.map(|failed| failed.manifests.clone()),
        ..Origin::default()
    };
    Ok((manifests, origin))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_pair_up_by_their_repository() {
        let set = |images: &str| images.split_whitespace().map(String::from).collect();
        for (old, new, want) in [
            ("web:1 db:9", "web:2 db:9", "web:1>web:2"),
            ("host:5000/web", "host:5000/web@sha256:ab", "host:5000/web>host:5000/web@sha256:ab"),
            ("host:5000/web:1", "host:5000/api:1", ">host:5000/api:1 host:5000/web:1>"),
            ("web:1 web:2", "web:2", "web:1>"),
            ("web:1", "web:1", ""),
        ] {
            let word = |it: ImageChange| format!("{}>{}", it.old.unwrap_or_default(), it.new.unwrap_or_default());
            assert_eq!(Vec::from_iter(image_changes(&set(old), &set(new)).into_iter().map(word)).join(" "), want);
        }
    }
}
