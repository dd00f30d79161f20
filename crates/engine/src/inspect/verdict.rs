//! The one judgement of an app's present health. `status`, `list`, the agent and the gates of stages all use it.
//!
//! [`judge`] gives each object a verdict by itself, [`consult_pods`] adds what only pods tell, and [`worst`] finds the
//! one that stands for the app.

use std::borrow::Cow;
use std::collections::BTreeMap;

use futures::future::join_all;
use jiff::Timestamp;
use windlass_health::{self as health, Basis, Concern, Finding, Health, HealthRules, Status, TroubleKind};
use windlass_manifest::{Object, ObjectId};
use windlass_plan::{App, Entry, Record, Redactor, RevisionOutcome};

use crate::cluster::{Cluster, Collection};
use crate::evidence::{PodSelector, StorageClasses};
use crate::observe::LiveObjects;
use crate::store::read_manifests;

/// The pods of this many workloads of a namespace are listed by their selectors. For more, the namespace is listed once.
const FEW_WORKLOADS: usize = 4;

/// How one object of an inventory is doing. Its message is not redacted.
pub(super) struct Verdict {
    pub finding: Finding,
    /// Whether the object's health is part of the app's.
    pub counts: bool,
    /// Set for as long as the object's pods have a say.
    workload: Option<Box<Workload>>,
}

/// A workload, and its health without its pods.
struct Workload {
    live: Object,
    health: Health,
    is_being_installed: bool,
}

impl Verdict {
    /// The verdict on an object that no rule has seen.
    pub fn unseen(status: Status, message: impl Into<String>) -> Self {
        let health = Health { status, message: message.into(), basis: Basis::BuiltIn };
        let concern = if status == Status::Healthy { Concern::None } else { Concern::Suspect };
        Self { finding: Finding { health, concern, has_failing_pod: false }, counts: true, workload: None }
    }

    pub fn status(&self) -> Status {
        self.finding.health.status
    }

    /// Whether the verdict may change while the object itself does not.
    pub fn rests_on_pods(&self) -> bool {
        self.workload.is_some()
    }
}

/// The objects of a record that have a health. Hooks have none: they are no lasting part of the app.
pub(super) fn lasting_entries(record: &Record) -> impl Iterator<Item = (&ObjectId, &Entry)> {
    record.inventory.iter().filter(|(_, entry)| !entry.hook)
}

/// Whether objects of this built-in kind have no status, so that they are healthy if they exist.
pub(super) fn has_no_status(id: &ObjectId) -> bool {
    match id.group.as_str() {
        "" => matches!(id.kind.as_str(), "ConfigMap" | "Secret" | "ServiceAccount"),
        group => group == "rbac.authorization.k8s.io",
    }
}

/// Whether it is enough to know that the object exists: it has no status, and none of the user's rules covers it.
pub(super) fn is_plain(id: &ObjectId, rules: &HealthRules) -> bool {
    if !has_no_status(id) {
        return false;
    }
    let api_version = windlass_manifest::api_version(&id.group, "v1");
    !rules.has_rule(&serde_json::json!({"apiVersion": api_version, "kind": id.kind}).into())
}

/// Reads the StorageClasses, if a claim among `found` makes them matter.
pub(super) async fn storage_classes(cluster: &Cluster, found: &LiveObjects) -> StorageClasses {
    let is_pending = |live: &Object| live.str_at(&["status", "phase"]) == Some("Pending");
    if found.live.values().any(|live| live.is("", "PersistentVolumeClaim") && is_pending(live)) {
        StorageClasses::read(cluster).await
    } else {
        StorageClasses::default()
    }
}

/// Judges one object of `record`'s inventory by itself.
pub(super) async fn judge(id: &ObjectId, record: &Record, found: &LiveObjects, classes: &StorageClasses) -> Verdict {
    let Some(live) = found.live.get(id) else { return judge_absent(id, record, found) };
    let health = assess(record.health_rules(), live).await;
    let counts = !health::is_exempt(live, &|class| classes.may_bind_late(class));
    let now = Timestamp::now();
    let mut workload = None;
    if counts && health::depends_on_pods(live, &health, now) {
        workload = Some(Box::new(Workload {
            live: live.clone(),
            health: health.clone(),
            is_being_installed: is_being_installed(record),
        }));
    }
    Verdict { finding: health::finding(live, health, &[], now), counts, workload }
}

/// Applies the rules. A user's rule may take a second, so it runs on a thread where it delays nothing else.
async fn assess(rules: HealthRules, live: &Object) -> Health {
    if rules.is_empty() {
        return rules.assess(live);
    }
    let live = live.clone();
    let assessed = tokio::task::spawn_blocking(move || rules.assess(&live)).await;
    assessed.unwrap_or_else(|_| Health {
        status: Status::Unknown,
        message: "its rule gave no verdict".into(),
        basis: Basis::FailedRule,
    })
}

fn judge_absent(id: &ObjectId, record: &Record, found: &LiveObjects) -> Verdict {
    if let Some(rejection) = found.unreadable.get(id) {
        if rejection.missing_right().is_none() {
            return Verdict::unseen(Status::Unknown, rejection.summary(id, &Redactor::default()));
        }
        // The role `view` reads no Secrets, and can tell an app's health all the same.
        return Verdict { counts: !has_no_status(id), ..Verdict::unseen(Status::Unknown, "may not be read") };
    }
    let entry = record.inventory.get(id);
    if entry.and_then(|entry| entry.job.as_ref()).is_some_and(|job| job.complete) {
        return Verdict::unseen(Status::Healthy, "completed, and since removed");
    }
    let mut verdict = Verdict::unseen(Status::Missing, "");
    // An object that the pending revision has not come to write has never been there, so its lack is no outage.
    if record.pending.is_some() && entry.is_some_and(|entry| entry.fingerprint.is_none()) {
        verdict.finding.concern = Concern::Changing;
    }
    verdict
}

/// Stops counting each missing object that has left the manifests. One that was not pruned stays in the inventory
/// until the next release, though somebody may have deleted it by hand.
pub(super) async fn excuse_undeclared(
    cluster: &Cluster,
    app: &App,
    record: &Record,
    verdicts: Vec<(&ObjectId, &mut Verdict)>,
) {
    let mut missing = verdicts;
    missing.retain(|(id, verdict)| {
        verdict.status() == Status::Missing && record.inventory.get(id).is_some_and(|entry| !entry.mirror)
    });
    if missing.is_empty() || record.pending.is_some() {
        return;
    }
    let Some(last) = &record.last else { return };
    let Ok(Some(manifests)) = read_manifests(cluster, app, last).await else { return };
    for (id, verdict) in missing {
        // A manifest may leave its namespace to the app.
        let is_its_manifest = |object: &Object| object.is(&id.group, &id.kind) && object.name() == id.name;
        verdict.counts = manifests.objects.iter().any(is_its_manifest);
    }
}

/// Reads the pods of the workloads among `verdicts`, and judges those again. Pods that may not be listed say nothing.
pub(super) async fn consult_pods(cluster: &Cluster, verdicts: Vec<&mut Verdict>) {
    let mut by_namespace: BTreeMap<String, Vec<&mut Verdict>> = BTreeMap::new();
    for verdict in verdicts {
        if let Some(workload) = &verdict.workload {
            by_namespace.entry(workload.live.namespace().into()).or_default().push(verdict);
        }
    }
    let mut consultations = Vec::new();
    for (namespace, verdicts) in by_namespace {
        if verdicts.len() > FEW_WORKLOADS {
            consultations.push(consult(cluster, namespace, PodSelector::default(), verdicts));
            continue;
        }
        for verdict in verdicts {
            let selector = verdict.workload.as_ref().map(|it| PodSelector::of(&it.live)).unwrap_or_default();
            consultations.push(consult(cluster, namespace.clone(), selector, vec![verdict]));
        }
    }
    join_all(consultations).await;
}

async fn consult(cluster: &Cluster, namespace: String, selector: PodSelector, verdicts: Vec<&mut Verdict>) {
    let collection = Collection::new("", "v1", "Pod", &namespace);
    let pods = cluster.list_cached(&collection, &selector.to_query()).await.unwrap_or_default();
    for verdict in verdicts {
        let Some(workload) = &verdict.workload else { continue };
        let mut pods = Cow::from(&pods);
        // Nothing has gone down in an app that was never up, and its images may still be on their way to the registry.
        if workload.is_being_installed {
            pods.to_mut().retain(|pod| !awaits_its_image(pod));
        }
        verdict.finding = health::finding(&workload.live, workload.health.clone(), &pods, Timestamp::now());
        // From here on, a pod that fails changes the workload's status.
        if verdict.finding.concern == Concern::None {
            verdict.workload = None;
        }
    }
}

fn awaits_its_image(pod: &Object) -> bool {
    health::pod_trouble(pod).is_some_and(|trouble| trouble.kind == TroubleKind::ImagePull && !trouble.hopeless)
}

/// Whether the app's first release has been begun, and has neither been completed nor failed.
pub(super) fn is_being_installed(record: &Record) -> bool {
    record.last.is_none() && record.pending.as_ref().is_some_and(|it| it.outcome == RevisionOutcome::Unfinished)
}

/// The health of an app whose objects have these verdicts.
pub(super) fn worst<'a>(verdicts: impl IntoIterator<Item = &'a Verdict>) -> Status {
    verdicts.into_iter().filter(|verdict| verdict.counts).map(Verdict::status).max().unwrap_or(Status::Healthy)
}

/// Judges all objects of a record by themselves, in the order of [`lasting_entries`].
pub(super) async fn judge_all(
    cluster: &Cluster,
    app: &App,
    record: &Record,
    found: &LiveObjects,
    classes: &StorageClasses,
) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    for (id, _) in lasting_entries(record) {
        verdicts.push(judge(id, record, found, classes).await);
    }
    let ids = lasting_entries(record).map(|(id, _)| id);
    excuse_undeclared(cluster, app, record, ids.zip(&mut verdicts).collect()).await;
    verdicts
}
