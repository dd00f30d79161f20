//! What `list` and `status` report, and what a source may want to know of an app. Their JSON is a public format.

use std::collections::BTreeSet;

use futures::future::join_all;
use jiff::Timestamp;
use serde::Serialize;
use windlass_health::{self as health, Status};
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{App, Desired, Entry, Management, Record, Redactor, Suspension};
use windlass_rollout::argo::RolloutStatus;

use crate::canary::{CanaryRunStatus, release_status, rollout_statuses};
use crate::cluster::Collection;
use crate::observe::{Found, read_objects};
use crate::store::{
    RECORD_LABEL, assemble_record, existing_record, read_manifests, read_record, read_revision, suspension_of,
};
use crate::{Cluster, evidence, lock};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Deployed,
    /// A revision is being applied, or its run failed or was killed.
    Pending,
    Deleting,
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
    /// The repository of the agent that manages it.
    pub agent: Option<String>,
    #[serde(skip)]
    pub project_contexts: BTreeSet<String>,
}

/// What an agent needs to know of a record. The default is that of an app that has none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecordSummary {
    pub newest_revision: Option<u64>,
    pub is_unfinished: bool,
    pub has_completed_revision: bool,
    /// A canary waits for a person.
    pub is_held: bool,
    pub suspension: Option<Suspension>,
    pub management: Option<Management>,
}

impl RecordSummary {
    pub(crate) fn of(head: &Object, record: &Record) -> Self {
        let open = record.canary.as_ref().map(|run| &run.progress).filter(|progress| progress.is_open());
        Self {
            newest_revision: record.revisions().next_back().map(|revision| revision.number),
            is_unfinished: record.pending.is_some(),
            has_completed_revision: record.last.is_some(),
            is_held: open.is_some_and(|progress| progress.tracks.iter().any(|track| track.hold.is_some())),
            suspension: suspension_of(head),
            management: record.management.clone(),
        }
    }

    /// The repository of the agent that manages the app.
    pub fn agent(&self) -> Option<&str> {
        self.management.as_ref()?.agent.as_deref()
    }
}

pub async fn record_summary(cluster: &Cluster, app: &App) -> Result<RecordSummary, Diagnostic> {
    Ok(read_record(cluster, app).await?.map(|(head, record)| RecordSummary::of(&head, &record)).unwrap_or_default())
}

/// None for one of a record's further parts.
pub(crate) fn app_of_record(config_map: &Object) -> Option<App> {
    let app = App::new(config_map.label(RECORD_LABEL)?, config_map.namespace());
    app.ok().filter(|app| app.record_name() == config_map.name())
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AppStatus {
    #[serde(flatten)]
    pub summary: AppSummary,
    pub health: Status,
    pub locked_by: Option<String>,
    pub objects: Vec<ObjectStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary: Option<CanaryRunStatus>,
    /// Those of Argo Rollouts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rollouts: Vec<RolloutStatus>,
    /// Whoever prints this must mask them.
    #[serde(skip)]
    pub secrets_in_names: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ObjectStatus {
    #[serde(flatten)]
    pub id: ObjectId,
    pub health: Status,
    pub message: String,
    /// Whether its health is part of the app's.
    pub counts: bool,
    pub evidence: Vec<String>,
}

fn summarize(app: App, head: &Object, record: &Record) -> AppSummary {
    let management = record.management.clone();
    let is_deleting =
        record.revisions().next().is_none() || record.hook_run.as_ref().is_some_and(|run| run.revision.is_none());
    AppSummary {
        app,
        state: if is_deleting {
            State::Deleting
        } else if record.pending.is_some() {
            State::Pending
        } else {
            State::Deployed
        },
        revision: record.last.as_ref().map(|revision| revision.number),
        pending_revision: record.pending.as_ref().map(|revision| revision.number),
        updated: record.revisions().next_back().map(|revision| revision.started),
        object_count: record.inventory.values().filter(|entry| !entry.hook).count(),
        suspended: suspension_of(head),
        project: management.as_ref().map(|it| it.project.clone()),
        agent: management.as_ref().and_then(|it| it.agent.clone()),
        project_contexts: management.map(|it| it.contexts).unwrap_or_default(),
    }
}

/// The apps of a namespace, or of all; and a warning for each record that cannot be read.
pub async fn list(
    cluster: &Cluster,
    namespace: Option<&str>,
) -> Result<(Vec<AppSummary>, Vec<Diagnostic>), Diagnostic> {
    let config_maps = Collection::new("", "v1", "ConfigMap", namespace.unwrap_or_default());
    let listing = cluster.list(&config_maps, Some(("labelSelector", RECORD_LABEL))).await;
    let (mut apps, mut warnings) = (Vec::new(), Vec::new());
    for config_map in
        listing.map_err(|why| Diagnostic::error(format!("cannot list the apps: {}", why.message)))?.objects
    {
        let Some(app) = app_of_record(&config_map) else { continue };
        match assemble_record(cluster, &config_map).await {
            Ok(record) => apps.push(summarize(app, &config_map, &record)),
            Err(error) => warnings.push(Diagnostic { hint: error.hint, ..Diagnostic::warning(error.message) }),
        }
    }
    Ok((apps, warnings))
}

pub async fn status(cluster: &Cluster, app: &App) -> Result<AppStatus, Diagnostic> {
    let (head, record) = existing_record(cluster, app).await?;
    let nothing = Desired::default();
    let (found, locked_by, classes) = futures::join!(
        read_objects(cluster, app, &nothing, &record),
        lock::holder(cluster, app),
        evidence::late_binding_classes(cluster)
    );
    let (mut redactor, mut secrets_in_names) = (Redactor::default().learning(found.live.values()), BTreeSet::new());
    for revision in record.revisions().filter(|revision| revision.manifests.secret.is_some()) {
        let manifests = read_manifests(cluster, app, revision).await?.unwrap_or_default();
        redactor = redactor.knowing(&manifests.secret_values);
        secrets_in_names.extend(manifests.secrets_in_names(app));
    }
    let binds_late = |class: &str| classes.as_ref().is_none_or(|classes| classes.iter().any(|it| it == class));
    let describe = async |(id, _): (&ObjectId, &Entry)| {
        let mut status = object_status(id, &found, &binds_late);
        status.message = redactor.redact(&status.message);
        if let Some(live) = found.live.get(id).filter(|_| status.counts && status.health > Status::Suspended) {
            status.evidence = evidence::gather(cluster, live, &redactor).await;
        }
        status
    };
    let objects = join_all(record.inventory.iter().filter(|(_, entry)| !entry.hook).map(describe)).await;
    let objects: Vec<_> = objects.into_iter().map(|status| finished_job(status, &record)).collect();
    let health =
        objects.iter().filter(|object| object.counts).map(|object| object.health).max().unwrap_or(Status::Healthy);
    let (canary, rollouts) = (release_status(&record, &found.live), rollout_statuses(&record, &found.live));
    Ok(AppStatus {
        summary: summarize(app.clone(), &head, &record),
        health,
        locked_by,
        objects,
        canary,
        rollouts,
        secrets_in_names,
    })
}

fn object_status(id: &ObjectId, found: &Found, binds_late: &dyn Fn(&str) -> bool) -> ObjectStatus {
    let (health, message, counts) = match (found.live.get(id), found.unreadable.get(id)) {
        (Some(live), _) => {
            let health = health::assess(live);
            (health.status, health.message, !health::is_exempt(live, binds_late))
        }
        (None, Some(rejection)) if rejection.missing_right().is_some() => {
            (Status::Unknown, "may not be read".into(), false)
        }
        (None, Some(rejection)) => (Status::Unknown, rejection.summary(id, &Redactor::default()), true),
        (None, None) => (Status::Missing, String::new(), true),
    };
    ObjectStatus { id: id.clone(), health, message, counts, evidence: Vec::new() }
}

fn finished_job(status: ObjectStatus, record: &Record) -> ObjectStatus {
    let is_complete =
        record.inventory.get(&status.id).and_then(|entry| entry.job.as_ref()).is_some_and(|job| job.complete);
    if status.health == Status::Missing && is_complete {
        return ObjectStatus { health: Status::Healthy, message: "completed, and since removed".into(), ..status };
    }
    status
}

/// What a source may want to know of an app before it is rendered.
pub struct Deployed {
    /// By us, or by Helm.
    pub is_installed: bool,
    /// Those of the last completed revision, if it has Workloads and may be read.
    pub objects: Vec<Object>,
    pub record_summary: RecordSummary,
}

/// `helm_release` is none if no source is a chart.
pub async fn deployed(cluster: &Cluster, app: &App, helm_release: Option<&str>) -> Result<Deployed, Diagnostic> {
    let Some((head, record)) = read_record(cluster, app).await? else {
        let secrets = Collection::new("", "v1", "Secret", &app.namespace);
        let is_installed = match helm_release {
            Some(name) => {
                cluster.glance(&secrets, &format!("owner=helm,name={name}")).await.is_ok_and(|it| !it.is_empty())
            }
            None => false,
        };
        return Ok(Deployed { is_installed, objects: Vec::new(), record_summary: RecordSummary::default() });
    };
    let objects = match record.last.as_ref().filter(|revision| revision.has_workloads) {
        Some(revision) => read_revision(cluster, app, revision).await?,
        None => None,
    };
    let record_summary = RecordSummary::of(&head, &record);
    Ok(Deployed { is_installed: record.installed, objects: objects.unwrap_or_default(), record_summary })
}
