//! The one judgement of an app's present health. `status`, `list`, the agent and the gates of stages all use it.
//!
//! [`judge`] gives each object a verdict by itself, [`consult_pods`] adds what only pods tell, the module `declared`
//! excuses what has left the manifests, and [`worst`] finds the verdict that stands for the app.

use std::borrow::Cow;
use std::collections::BTreeMap;

use futures::future::join_all;
use jiff::Timestamp;
use windlass_health::{self as health, Basis, Concern, Finding, Health, HealthRules, Status, TroubleKind};
use windlass_manifest::{Object, ObjectId};
use windlass_plan::{Entry, Record, Redactor, Rejection, RevisionOutcome};

use crate::cluster::{Cluster, Collection};
use crate::evidence::{PodSelector, StorageClasses};
use crate::execute::by_rules;
use crate::execute::has_status;
use crate::observe::LiveObjects;

/// The pods of this many workloads of a namespace are listed by their selectors. For more, the namespace is listed once.
const FEW_WORKLOADS: usize = 4;
/// For more namespaces than this, the pods are listed across all.
const FEW_NAMESPACES: usize = 8;

/// How one object of an inventory is doing. Its message is not redacted.
pub(crate) struct Verdict {
    pub finding: Finding,
    /// The object never holds an app up, as a CronJob does not.
    is_exempt: bool,
    /// The object has left the manifests, and was not pruned.
    pub is_undeclared: bool,
    /// A canary has made the object, so no manifest declares it.
    pub is_temporary: bool,
    /// Whether the same object has to be judged again, as when its rule reads the clock.
    pub expiry: Recheck,
    /// Set for as long as the object's pods have a say.
    workload: Option<Box<Workload>>,
}

/// Whether a verdict has to be checked again while the object that it is about does not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Recheck {
    Never,
    /// It is likely to change soon after the object has, and less so with time.
    WhileRecent,
    /// It may change at any time.
    Always,
}

/// A workload, and its health without its pods.
struct Workload {
    live: Object,
    health: Health,
    is_being_installed: bool,
}

impl Verdict {
    fn new(finding: Finding) -> Self {
        Self {
            finding,
            is_exempt: false,
            is_undeclared: false,
            is_temporary: false,
            expiry: Recheck::Never,
            workload: None,
        }
    }

    /// The verdict on an object that no rule has seen.
    pub fn without_rule(status: Status, concern: Concern, message: impl Into<String>) -> Self {
        Self::new(Finding::new(Health { status, message: message.into(), basis: Basis::BuiltIn }, concern))
    }

    pub fn status(&self) -> Status {
        self.finding.health.status
    }

    /// Whether the object's health is part of the app's.
    pub fn counts(&self) -> bool {
        !self.is_exempt && !self.is_undeclared
    }

    /// Whether anything speaks against the object.
    pub fn is_in_doubt(&self) -> bool {
        self.finding.concern != Concern::None || self.finding.may_crash_again
    }

    pub fn recheck(&self) -> Recheck {
        if self.finding.concern == Concern::Unseen {
            Recheck::Always
        } else if self.workload.is_some() {
            self.expiry.max(Recheck::WhileRecent)
        } else {
            self.expiry
        }
    }
}

/// The objects of a record that have a health. Hooks have none: they are no lasting part of the app.
pub(crate) fn lasting_entries(record: &Record) -> impl Iterator<Item = (&ObjectId, &Entry)> {
    record.inventory.iter().filter(|(_, entry)| !entry.hook)
}

/// Whether objects of this built-in kind have no status, so that they are healthy if they exist.
pub(crate) fn has_no_status(id: &ObjectId) -> bool {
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
    let rules = record.health_rules();
    let health = by_rules(&rules, live).await;
    let now = Timestamp::now();
    let mut verdict = Verdict::new(health::finding(live, health.clone(), &[], now));
    if is_left_unproven(record, id) && !has_status(live) && !rules.has_rule(live) && !live.is_terminating() {
        verdict = Verdict::without_rule(Status::Progressing, Concern::Changing, "no status yet");
    }
    verdict.is_exempt = health::is_exempt(live, &|class| classes.may_bind_late(class));
    verdict.is_temporary = windlass_rollout::is_temporary(live);
    if verdict.is_exempt {
        return verdict;
    }
    if rules.may_read_clock(live) {
        verdict.expiry = Recheck::Always;
    } else if health.basis == Basis::FailedRule || (live.is("", "Pod") && verdict.is_in_doubt()) {
        // A rule may have been stopped only because the machine was busy, and a Pod is judged by its age.
        verdict.expiry = Recheck::WhileRecent;
    }
    if health::depends_on_pods(live, &health, now) {
        let is_being_installed = is_being_installed(record);
        verdict.workload = Some(Box::new(Workload { live: live.clone(), health, is_being_installed }));
    }
    verdict
}

/// Whether the run that has created the object has failed, and has not seen it work.
///
/// While that run is at work, it decides for itself how long an object may go without a status.
pub(super) fn is_left_unproven(record: &Record, id: &ObjectId) -> bool {
    let has_failed = record.pending.as_ref().is_some_and(|pending| pending.outcome == RevisionOutcome::Failed);
    has_failed && record.inventory.get(id).is_some_and(|entry| entry.unsettled)
}

fn judge_absent(id: &ObjectId, record: &Record, found: &LiveObjects) -> Verdict {
    if let Some(rejection) = found.unreadable.get(id) {
        if rejection.missing_right().is_none() {
            return Verdict::without_rule(
                Status::Unknown,
                Concern::Unseen,
                rejection.summary(id, &Redactor::default()),
            );
        }
        // The role `view` reads no Secrets, and can tell an app's health all the same.
        let verdict = Verdict::without_rule(Status::Unknown, Concern::Suspect, "may not be read");
        return Verdict { is_exempt: has_no_status(id), ..verdict };
    }
    let entry = record.inventory.get(id);
    if entry.and_then(|entry| entry.job.as_ref()).is_some_and(|job| job.complete) {
        return Verdict::without_rule(Status::Healthy, Concern::None, "completed, and since removed");
    }
    // An object that the pending revision has not come to write has never been there, so its lack is no outage.
    let is_yet_to_come = record.pending.is_some() && entry.is_some_and(|entry| entry.fingerprint.is_none());
    let verdict =
        Verdict::without_rule(Status::Missing, if is_yet_to_come { Concern::Changing } else { Concern::Suspect }, "");
    // Nothing tells whether a canary had made an object that is gone.
    Verdict { is_temporary: record.canary.is_some(), ..verdict }
}

/// Reads the pods of the workloads among `verdicts`, and judges those again. Pods that may not be listed say nothing.
pub(super) async fn consult_pods(cluster: &Cluster, verdicts: Vec<&mut Verdict>) {
    let mut by_namespace: BTreeMap<String, Vec<&mut Verdict>> = BTreeMap::new();
    for verdict in verdicts {
        if let Some(workload) = &verdict.workload {
            by_namespace.entry(workload.live.namespace().into()).or_default().push(verdict);
        }
    }
    let workloads = by_namespace.values().flatten().filter_map(|verdict| verdict.workload.as_ref());
    let selectors: Vec<_> = workloads.map(|workload| PodSelector::of(&workload.live)).collect();
    if by_namespace.len() > FEW_NAMESPACES
        && let Some(pods) = list_across_namespaces(cluster, &selectors).await
    {
        for (namespace, verdicts) in by_namespace {
            judge_again(verdicts, Ok(pods.get(&namespace).map_or(&[], Vec::as_slice)));
        }
        return;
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
    judge_again(verdicts, cluster.list_cached(&collection, &selector.to_query()).await.as_deref());
}

/// Lists the pods of all these workloads in a few requests, by namespace. It is `None` if that is not allowed.
async fn list_across_namespaces(cluster: &Cluster, selectors: &[PodSelector]) -> Option<BTreeMap<String, Vec<Object>>> {
    let collection = Collection::new("", "v1", "Pod", "");
    let mut by_id = BTreeMap::new();
    for query in PodSelector::to_few_queries(selectors) {
        by_id.extend(cluster.list_cached(&collection, &query).await.ok()?.into_iter().map(|pod| (pod.id(), pod)));
    }
    let mut by_namespace: BTreeMap<String, Vec<Object>> = BTreeMap::new();
    for (id, pod) in by_id {
        by_namespace.entry(id.namespace.into()).or_default().push(pod);
    }
    Some(by_namespace)
}

fn judge_again(verdicts: Vec<&mut Verdict>, listed: Result<&[Object], &Rejection>) {
    for verdict in verdicts {
        let Some(workload) = &verdict.workload else { continue };
        verdict.finding = workload.finding(listed, Timestamp::now());
        // From here on, a pod that fails changes the workload's status.
        if !verdict.is_in_doubt() {
            verdict.workload = None;
        }
    }
}

impl Workload {
    fn finding(&self, listed: Result<&[Object], &Rejection>, now: Timestamp) -> Finding {
        let mut pods = Cow::from(listed.unwrap_or_default());
        // Nothing has gone down in an app that was never up, and its images may still be on their way to the registry.
        if self.is_being_installed {
            pods.to_mut().retain(|pod| !awaits_its_image(pod));
        }
        let finding = health::finding(&self.live, self.health.clone(), &pods, now);
        let Err(rejection) = listed else { return finding };
        if rejection.code == 403 || self.health.status == Status::Degraded {
            // Only the pods could tell that they are not being replaced.
            return Finding { is_down: false, ..finding };
        }
        let message = format!("its pods cannot be listed: {}", rejection.message);
        Finding::new(Health { status: Status::Unknown, message, basis: Basis::BuiltIn }, Concern::Unseen)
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
pub(crate) fn worst<'a>(verdicts: impl IntoIterator<Item = &'a Verdict>) -> Status {
    verdicts.into_iter().filter(|verdict| verdict.counts()).map(Verdict::status).max().unwrap_or(Status::Healthy)
}

/// Judges all objects of a record by themselves, in the order of [`lasting_entries`].
pub(super) async fn judge_all(record: &Record, found: &LiveObjects, classes: &StorageClasses) -> Vec<Verdict> {
    let mut verdicts = Vec::new();
    for (id, _) in lasting_entries(record) {
        verdicts.push(judge(id, record, found, classes).await);
    }
    verdicts
}
