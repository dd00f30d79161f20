//! What `list` reports. Its JSON is a public format.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;
use windlass_manifest::Diagnostic;
use windlass_plan::{App, Record, Suspension};

use crate::cluster::{Cluster, Collection};
use crate::store::{RECORD_LABEL, StoredRecord, app_of_record, suspension_of};

/// Where an app stands, by its record alone.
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

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AppSummary {
    #[serde(flatten)]
    pub app: App,
    pub state: State,
    /// The newest revision that was completed.
    pub revision: Option<u64>,
    pub pending_revision: Option<u64>,
    pub updated: Option<Timestamp>,
    pub object_count: usize,
    pub suspended: Option<Suspension>,
    pub project: Option<String>,
    /// The repository of the agent that manages the app.
    pub agent: Option<String>,
    #[serde(skip)]
    pub project_contexts: BTreeSet<String>,
}

impl AppSummary {
    pub(super) fn of(app: App, stored: &StoredRecord) -> Self {
        let record = &stored.record;
        let management = record.management.as_ref();
        Self {
            app,
            state: State::of(record),
            revision: record.last.as_ref().map(|revision| revision.number),
            pending_revision: record.pending.as_ref().map(|revision| revision.number),
            updated: record.revisions().next_back().map(|revision| revision.started),
            object_count: record.inventory.values().filter(|entry| !entry.hook).count(),
            suspended: suspension_of(&stored.head),
            project: management.map(|it| it.project.clone()),
            agent: management.and_then(|it| it.agent.clone()),
            project_contexts: management.map(|it| it.contexts.clone()).unwrap_or_default(),
        }
    }
}

/// Returns the apps of one namespace or of all, and a warning for each record that cannot be read.
pub async fn list(
    cluster: &Cluster,
    namespace: Option<&str>,
) -> Result<(Vec<AppSummary>, Vec<Diagnostic>), Diagnostic> {
    let config_maps = Collection::new("", "v1", "ConfigMap", namespace.unwrap_or_default());
    let listing = cluster.list(&config_maps, Some(("labelSelector", RECORD_LABEL))).await;
    let listing = listing.map_err(|why| Diagnostic::error(format!("cannot list the apps: {}", why.message)))?;
    let mut apps = Vec::new();
    let mut warnings = Vec::new();
    for config_map in listing.objects {
        let Some(app) = app_of_record(&config_map) else { continue };
        match StoredRecord::assemble(cluster, &config_map).await {
            Ok(stored) => apps.push(AppSummary::of(app, &stored)),
            Err(error) => warnings.push(Diagnostic { hint: error.hint, ..Diagnostic::warning(error.message) }),
        }
    }
    Ok((apps, warnings))
}
