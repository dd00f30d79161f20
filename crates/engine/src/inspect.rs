//! What `list` and `status` report, and what a source may want to know of an app. Their JSON is a public format.

use futures::future::join_all;
use jiff::Timestamp;
use serde::Serialize;
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::health::{self, Status};
use windlass_plan::{App, Desired, Entry, Record, Redactor};
use windlass_rollout::argo::RolloutStatus;

use crate::canary::{ReleaseStatus, release_status, rollout_statuses};
use crate::cluster::Collection;
use crate::observe::{Found, read_objects};
use crate::planning::no_such_app;
use crate::store::{RECORD_LABEL, assemble_record, read_record, read_revision};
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
    pub canary: Option<ReleaseStatus>,
    /// Those of Argo Rollouts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rollouts: Vec<RolloutStatus>,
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

fn summarize(app: App, record: &Record) -> AppSummary {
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
        let app = App::new(config_map.label(RECORD_LABEL).unwrap_or_default(), config_map.namespace());
        let Some(app) = app.ok().filter(|app| app.record_name() == config_map.name()) else { continue };
        match assemble_record(cluster, &config_map).await {
            Ok(record) => apps.push(summarize(app, &record)),
            Err(error) => warnings.push(Diagnostic { hint: error.hint, ..Diagnostic::warning(error.message) }),
        }
    }
    Ok((apps, warnings))
}

pub async fn status(cluster: &Cluster, app: &App) -> Result<AppStatus, Diagnostic> {
    let (_, record) = read_record(cluster, app).await?.ok_or_else(|| no_such_app(app))?;
    let nothing = Desired::default();
    let (found, locked_by, classes) = futures::join!(
        read_objects(cluster, app, &nothing, &record),
        lock::holder(cluster, app),
        evidence::late_binding_classes(cluster)
    );
    let redactor = Redactor::default().learning(found.live.values());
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
    Ok(AppStatus { summary: summarize(app.clone(), &record), health, locked_by, objects, canary, rollouts })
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
}

pub async fn deployed(cluster: &Cluster, app: &App, helm_release: &str) -> Result<Deployed, Diagnostic> {
    let Some((_, record)) = read_record(cluster, app).await? else {
        let secrets = Collection::new("", "v1", "Secret", &app.namespace);
        let releases =
            cluster.list_metadata(&secrets, Some(("labelSelector", &format!("owner=helm,name={helm_release}")))).await;
        return Ok(Deployed { is_installed: releases.is_ok_and(|releases| !releases.is_empty()), objects: Vec::new() });
    };
    let objects = match record.last.as_ref().filter(|revision| revision.has_workloads) {
        Some(revision) => read_revision(cluster, app, revision).await?,
        None => None,
    };
    Ok(Deployed { is_installed: record.installed, objects: objects.unwrap_or_default() })
}
