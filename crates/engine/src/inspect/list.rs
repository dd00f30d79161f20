//! What `list` reports. Its JSON is a public format.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;
use windlass_health::Status;
use windlass_manifest::Diagnostic;
use windlass_plan::{App, Record, RevisionOutcome, Suspension};

use super::{survey, verdict};
use crate::cluster::{Cluster, Collection};
use crate::store::{RECORD_LABEL, StoredRecord, app_of_record, suspension_of};

/// Where an app stands, by its record alone. That says nothing of its health.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Deployed,
    /// A revision is being applied, or its run failed or was killed.
    Pending,
    Deleting,
}

impl State {
    fn of(record: &Record) -> Self {
        let runs_delete_hooks = record.hook_run.as_ref().is_some_and(|run| run.revision.is_none());
        if record.revisions().next().is_none() || runs_delete_hooks {
            Self::Deleting
        } else if record.pending.is_some() {
            Self::Pending
        } else {
            Self::Deployed
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AppSummary {
    #[serde(flatten)]
    pub app: App,
    pub state: State,
    /// The newest revision that was completed.
    pub revision: Option<u64>,
    pub outcome: Option<RevisionOutcome>,
    pub pending_revision: Option<u64>,
    pub pending_outcome: Option<RevisionOutcome>,
    pub updated: Option<Timestamp>,
    pub object_count: usize,
    pub suspended: Option<Suspension>,
    pub project: Option<String>,
    /// The repository of the agent that manages the app.
    pub agent: Option<String>,
    #[serde(skip)]
    pub project_contexts: BTreeSet<String>,
    #[serde(skip)]
    pub included: Option<windlass_plan::Included>,
}

impl AppSummary {
    pub(crate) fn of(app: App, stored: &StoredRecord) -> Self {
        let record = &stored.record;
        let management = record.management.as_ref();
        Self {
            app,
            state: State::of(record),
            revision: record.last.as_ref().map(|revision| revision.number),
            outcome: record.last.as_ref().map(|revision| revision.outcome),
            pending_revision: record.pending.as_ref().map(|revision| revision.number),
            pending_outcome: record.pending.as_ref().map(|revision| revision.outcome),
            updated: record.revisions().next_back().map(|revision| revision.started),
            object_count: record.inventory.values().filter(|entry| !entry.hook).count(),
            suspended: suspension_of(&stored.head),
            project: management.map(|it| it.project.clone()),
            agent: management.and_then(|it| it.agent.clone()),
            project_contexts: management.map(|it| it.contexts.clone()).unwrap_or_default(),
            included: management.and_then(|it| it.included.clone()),
        }
    }
}

/// One line of `list`.
#[derive(Clone, Debug, Serialize)]
pub struct ListedApp {
    #[serde(flatten)]
    pub summary: AppSummary,
    pub health: Status,
}

/// Returns the apps of one namespace or of all, and a warning for each record that cannot be read.
pub async fn list(
    cluster: &Cluster,
    namespace: Option<&str>,
) -> Result<(Vec<AppSummary>, Vec<Diagnostic>), Diagnostic> {
    let (records, warnings) = read_records(cluster, namespace).await?;
    Ok((records.into_iter().map(|(app, stored)| AppSummary::of(app, &stored)).collect(), warnings))
}

/// Like [`list`], with the present health of each app.
pub async fn list_with_health(
    cluster: &Cluster,
    namespace: Option<&str>,
) -> Result<(Vec<ListedApp>, Vec<Diagnostic>), Diagnostic> {
    let (records, warnings) = read_records(cluster, namespace).await?;
    let apps: Vec<_> = records.iter().map(|(app, stored)| (app, &stored.record)).collect();
    let healths: Vec<_> = survey::survey(cluster, &apps).await.verdicts.iter().map(verdict::worst).collect();
    let mut listed = Vec::new();
    for ((app, stored), health) in records.into_iter().zip(healths) {
        listed.push(ListedApp { summary: AppSummary::of(app, &stored), health });
    }
    Ok((listed, warnings))
}

async fn read_records(
    cluster: &Cluster,
    namespace: Option<&str>,
) -> Result<(Vec<(App, StoredRecord)>, Vec<Diagnostic>), Diagnostic> {
    let config_maps = Collection::new("", "v1", "ConfigMap", namespace.unwrap_or_default());
    let listing = cluster.list(&config_maps, Some(("labelSelector", RECORD_LABEL))).await;
    let listing = listing.map_err(|why| Diagnostic::error(format!("cannot list the apps: {}", why.message)))?;
    let mut apps = Vec::new();
    let mut warnings = Vec::new();
    for config_map in listing.objects {
        let Some(app) = app_of_record(&config_map) else { continue };
        match StoredRecord::assemble(cluster, &config_map).await {
            Ok(stored) => apps.push((app, stored)),
            Err(error) => warnings.push(Diagnostic { hint: error.hint, ..Diagnostic::warning(error.message) }),
        }
    }
    Ok((apps, warnings))
}
