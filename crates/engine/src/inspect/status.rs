//! What `status` reports. Its JSON is a public format.

use futures::FutureExt;
use futures::future::join_all;
use serde::Serialize;
use windlass_health::{Basis, Status, pod_trouble};
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{App, Desired, FailedHook, NameMask, Redactor, Suspension};
use windlass_rollout::argo::RolloutStatus;

use super::canaries::{CanaryRunStatus, masked_rollout, rollout_statuses};
use super::declared::Declared;
use super::list::AppSummary;
use super::pods::{PodOwner, PodStatus, pods_of};
use super::redaction::{AppSecrets, RevisionSecrets};
use super::verdict::{self, Verdict};
use crate::cluster::Cluster;
use crate::evidence;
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
    pub pods: Vec<PodStatus>,
    /// The hooks whose failure has ended the last run.
    pub failed_hooks: Vec<FailedHook>,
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
    read_status(cluster, app).boxed().await
}

async fn read_status(cluster: &Cluster, app: &App) -> Result<AppStatus, Diagnostic> {
    let stored = existing_record(cluster, app).await?;
    let record = &stored.record;
    let secret_revisions = read_secret_revisions(cluster, app, record).await?;
    let nothing = Desired::default();
    let (found, locked_by) = futures::join!(read_objects(cluster, app, &nothing, record), lock::holder(cluster, app));
    let classes = verdict::storage_classes(cluster, &found).await;
    let mut verdicts = verdict::judge_all(record, &found, &classes).await;
    verdict::consult_pods(cluster, verdicts.iter_mut().collect()).await;
    Declared::default().excuse_others(cluster, app, record, verdicts.iter_mut().collect()).await;

    let mut secrets = RevisionSecrets::default();
    secrets.learn_manifests(&secret_revisions);
    let owners: Vec<_> = record.inventory.keys().filter_map(|id| PodOwner::of(id, found.live.get(id))).collect();
    // Credentials that may not list pods still get the rest.
    let pods = pods_of(cluster, &owners).await.unwrap_or_default();
    let troubled: Vec<_> = pods.iter().map(|(_, pod)| pod).filter(|pod| pod_trouble(pod).is_some()).collect();
    if verdicts.iter().any(may_quote_the_cluster) || !troubled.is_empty() {
        secrets.learn(cluster, app, record.kept().collect()).await?;
    }
    let written = found.live.iter().filter_map(|(id, live)| Some((record.inventory.get(id)?, live)));
    let redactor = secrets.redactor.learning(found.live.values()).knowing_written(written);
    let mut secrets = AppSecrets { redactor, is_incomplete: false };
    secrets.learn_those_of(cluster, &troubled).await?;
    let redactor = secrets.redactor;
    let pods = pods.iter().map(|(owner, pod)| PodStatus::of(owner, pod, &redactor, cluster.mask())).collect();
    let mut inspections = Vec::new();
    for ((id, _), verdict) in verdict::lasting_entries(record).zip(&verdicts) {
        inspections.push(describe(cluster, id, verdict, &found, &redactor));
    }
    Ok(AppStatus {
        summary: AppSummary::of(app.clone(), &stored),
        health: verdict::worst(&verdicts),
        locked_by,
        objects: join_all(inspections).await,
        pods,
        failed_hooks: record.failed_hooks.clone(),
        canary: CanaryRunStatus::of(record, &found.live),
        rollouts: rollout_statuses(record, &found.live),
    })
}

/// Whether what is shown of an object may hold a controller's message, an Event or a log.
fn may_quote_the_cluster(verdict: &Verdict) -> bool {
    let health = &verdict.finding.health;
    health.status != Status::Healthy || (health.basis == Basis::UserRule && !health.message.is_empty())
}

/// Redacts the message of `verdict`, and adds the evidence if the object is unhealthy.
async fn describe(
    cluster: &Cluster,
    id: &ObjectId,
    verdict: &Verdict,
    found: &LiveObjects,
    redactor: &Redactor,
) -> ObjectStatus {
    let mut message = verdict.finding.health.message.clone();
    let live = found.live.get(id);
    // The message about a missing object is our own.
    if live.is_some() || found.unreadable.contains_key(id) {
        message = redactor.redact_to_line(&message);
    }
    let mut evidence = Vec::new();
    if let Some(live) = live
        && verdict.counts()
        && verdict.status() > Status::Suspended
    {
        evidence = evidence::gather(cluster, live, redactor).await;
    }
    ObjectStatus { id: id.clone(), health: verdict.status(), message, counts: verdict.counts(), evidence }
}

// These functions name every field, so that a new field does not compile until somebody has decided on its masking.

impl AppStatus {
    /// Returns this status with the secret values that `mask` knows hidden in every id and text.
    pub fn masked(&self, mask: &NameMask) -> Self {
        let Self { summary, health, locked_by, objects, pods, failed_hooks, canary, rollouts } = self;
        Self {
            summary: masked_summary(summary, mask),
            health: *health,
            locked_by: locked_by.as_deref().map(|holder| mask.text(holder)),
            objects: objects.iter().map(|object| object.masked(mask)).collect(),
            // These are masked when they are made.
            pods: pods.clone(),
            failed_hooks: failed_hooks.iter().map(|hook| hook.masked(mask)).collect(),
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

pub(crate) fn masked_summary(summary: &AppSummary, mask: &NameMask) -> AppSummary {
    let AppSummary {
        app: App { namespace, name },
        state,
        revision,
        outcome,
        pending_revision,
        pending_outcome,
        updated,
        object_count,
        suspended,
        project,
        agent,
        project_contexts,
        included: _,
    } = summary;
    let masked = |text: &Option<String>| text.as_deref().map(|text| mask.text(text));
    AppSummary {
        app: App { namespace: mask.text(namespace), name: mask.text(name) },
        state: *state,
        revision: *revision,
        outcome: *outcome,
        pending_revision: *pending_revision,
        pending_outcome: *pending_outcome,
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
        included: None,
    }
}
