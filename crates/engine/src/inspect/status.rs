//! What `status` reports. Its JSON is a public format.

use futures::future::join_all;
use serde::Serialize;
use windlass_health::{self as health, Status};
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{App, Desired, Entry, NameMask, Redactor, Suspension};
use windlass_rollout::argo::RolloutStatus;

use super::canaries::{CanaryRunStatus, masked_rollout, rollout_statuses};
use super::list::AppSummary;
use crate::cluster::Cluster;
use crate::evidence::{self, StorageClasses};
use crate::lock;
use crate::observe::{LiveObjects, read_objects};
use crate::store::{existing_record, read_secret_revisions};

/// An app and its objects. Secret values may stand in their names, so only [`Self::masked`] is fit to be shown.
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
    /// The app's Argo Rollouts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rollouts: Vec<RolloutStatus>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ObjectStatus {
    #[serde(flatten)]
    pub id: ObjectId,
    pub health: Status,
    pub message: String,
    /// Whether the object's health is part of the app's.
    pub counts: bool,
    pub evidence: Vec<String>,
}

/// Reads an app's objects and judges their health. The handle's mask learns what [`AppStatus::masked`] has to hide.
pub async fn status(cluster: &Cluster, app: &App) -> Result<AppStatus, Diagnostic> {
    let stored = existing_record(cluster, app).await?;
    let record = &stored.record;
    let secret_revisions = read_secret_revisions(cluster, app, record).await?;
    let nothing = Desired::default();
    let (found, locked_by, classes) = futures::join!(
        read_objects(cluster, app, &nothing, record),
        lock::holder(cluster, app),
        StorageClasses::read(cluster)
    );
    let mut redactor = Redactor::default().learning(found.live.values());
    for manifests in &secret_revisions {
        redactor = redactor.knowing(&manifests.secret_values);
    }

    let mut inspections = Vec::new();
    for (id, entry) in &record.inventory {
        if !entry.hook {
            inspections.push(with_evidence(cluster, assess(id, entry, &found, &classes), &found, &redactor));
        }
    }
    let objects = join_all(inspections).await;
    let worst = objects.iter().filter(|object| object.counts).map(|object| object.health).max();
    Ok(AppStatus {
        summary: AppSummary::of(app.clone(), &stored),
        health: worst.unwrap_or(Status::Healthy),
        locked_by,
        objects,
        canary: CanaryRunStatus::of(record, &found.live),
        rollouts: rollout_statuses(record, &found.live),
    })
}

/// Whether an app is broken, and not merely on its way: an object is degraded, or has a pod that fails.
pub async fn is_broken(cluster: &Cluster, app: &App) -> Result<bool, Diagnostic> {
    let record = existing_record(cluster, app).await?.record;
    read_secret_revisions(cluster, app, &record).await?;
    let found = read_objects(cluster, app, &Desired::default(), &record).await;
    for (id, entry) in &record.inventory {
        let Some(live) = found.live.get(id) else { continue };
        if entry.hook || health::is_exempt(live, &|_| true) {
            continue;
        }
        match health::assess(live).status {
            Status::Degraded => return Ok(true),
            Status::Progressing if evidence::has_failing_pod(cluster, live).await => return Ok(true),
            _ => {}
        }
    }
    Ok(false)
}

/// Judges one object of the inventory. The message is not redacted yet.
fn assess(id: &ObjectId, entry: &Entry, found: &LiveObjects, classes: &StorageClasses) -> ObjectStatus {
    let status = |health, message| ObjectStatus { id: id.clone(), health, message, counts: true, evidence: Vec::new() };
    if let Some(live) = found.live.get(id) {
        let health = health::assess(live);
        let counts = !health::is_exempt(live, &|class| classes.may_bind_late(class));
        return ObjectStatus { counts, ..status(health.status, health.message) };
    }
    match found.unreadable.get(id) {
        Some(rejection) if rejection.missing_right().is_some() => {
            ObjectStatus { counts: false, ..status(Status::Unknown, "may not be read".into()) }
        }
        Some(rejection) => status(Status::Unknown, rejection.summary(id, &Redactor::default())),
        None if entry.job.as_ref().is_some_and(|job| job.complete) => {
            status(Status::Healthy, "completed, and since removed".into())
        }
        None => status(Status::Missing, String::new()),
    }
}

/// Redacts the message of `status`, and adds the evidence if the object is unhealthy.
async fn with_evidence(
    cluster: &Cluster,
    mut status: ObjectStatus,
    found: &LiveObjects,
    redactor: &Redactor,
) -> ObjectStatus {
    let live = found.live.get(&status.id);
    // The message about a missing object is our own.
    if live.is_some() || found.unreadable.contains_key(&status.id) {
        status.message = redactor.redact(&status.message);
    }
    if let Some(live) = live
        && status.counts
        && status.health > Status::Suspended
    {
        status.evidence = evidence::gather(cluster, live, redactor).await;
    }
    status
}

// These functions name every field, so that a new field does not compile until somebody has decided on its masking.

impl AppStatus {
    /// Returns this status with the secret values that `mask` knows hidden in every id and text.
    pub fn masked(&self, mask: &NameMask) -> Self {
        let Self { summary, health, locked_by, objects, canary, rollouts } = self;
        Self {
            summary: masked_summary(summary, mask),
            health: *health,
            locked_by: locked_by.as_deref().map(|holder| mask.text(holder)),
            objects: objects.iter().map(|object| object.masked(mask)).collect(),
            canary: canary.as_ref().map(|canary| canary.masked(mask)),
            rollouts: rollouts.iter().map(|rollout| masked_rollout(rollout, mask)).collect(),
        }
    }
}

impl ObjectStatus {
    fn masked(&self, mask: &NameMask) -> Self {
        let Self { id, health, message, counts, evidence } = self;
        Self {
            id: mask.id(id),
            health: *health,
            message: mask.text(message),
            counts: *counts,
            evidence: evidence.iter().map(|line| mask.text(line)).collect(),
        }
    }
}

fn masked_summary(summary: &AppSummary, mask: &NameMask) -> AppSummary {
    let AppSummary {
        app: App { namespace, name },
        state,
        revision,
        pending_revision,
        updated,
        object_count,
        suspended,
        project,
        agent,
        project_contexts,
    } = summary;
    let masked = |text: &Option<String>| text.as_deref().map(|text| mask.text(text));
    AppSummary {
        app: App { namespace: mask.text(namespace), name: mask.text(name) },
        state: *state,
        revision: *revision,
        pending_revision: *pending_revision,
        updated: *updated,
        object_count: *object_count,
        suspended: suspended.as_ref().map(|Suspension { by, reason, since }| Suspension {
            by: mask.text(by),
            reason: masked(reason),
            since: *since,
        }),
        project: masked(project),
        agent: masked(agent),
        project_contexts: project_contexts.iter().map(|context| mask.text(context)).collect(),
    }
}
