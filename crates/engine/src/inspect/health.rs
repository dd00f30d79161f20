//! An app's present health in one line: asked for once, or followed over time at the cost of what has changed.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use windlass_health::{Concern, HealthRules, Status};
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{App, Desired, Manifests, Record, Redactor, is_secret};

use super::verdict::{self, Verdict};
use crate::cluster::Cluster;
use crate::observe::{LiveObjects, read_objects};
use crate::signature::Version;
use crate::store::{read_record, read_secret_revisions};

/// How old the knowledge of a cluster's kinds may be when it lacks one of an app's.
const KINDS_FRESH_FOR: Duration = Duration::from_secs(10);

/// How an app is doing right now.
#[derive(Clone, Debug, PartialEq)]
pub struct AppHealth {
    pub status: Status,
    pub concern: Concern,
    /// One masked line on the object that needs most attention. It is empty if none needs any.
    pub reason: String,
    /// The object that `reason` is about. It is for looking up, and its name is not masked.
    pub culprit: Option<ObjectId>,
    /// The app is broken, and not merely on its way: an object is degraded, or has a pod that fails.
    pub is_broken: bool,
    /// The health may change while none of the app's objects does, as when it rests on their pods.
    pub may_change_unseen: bool,
}

impl AppHealth {
    /// Whether what comes after the app may start. As in a run, an object that waits for a person holds nothing up.
    pub fn is_healthy(&self) -> bool {
        self.status <= Status::Suspended
    }

    /// The health of an app that could not be looked at. `reason` has to be masked already.
    pub fn unknown(reason: String) -> Self {
        Self { reason, may_change_unseen: true, ..Self::of(Status::Unknown, Concern::Suspect) }
    }

    fn of(status: Status, concern: Concern) -> Self {
        Self { status, concern, reason: String::new(), culprit: None, is_broken: false, may_change_unseen: false }
    }
}

/// What a [`HealthTracker`] takes an object to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// The object has no status, and was not read. It is healthy unless the caller finds it gone.
    Presumed,
    At(Version),
    Absent,
    Unreadable,
}

/// An object whose changes a [`HealthTracker`] has to be told of. Its name is not masked.
pub struct TrackedObject {
    pub id: ObjectId,
    pub is_mirror: bool,
    pub presence: Presence,
}

/// Which objects a look reads from the cluster.
pub enum Reread {
    All,
    /// These, and those with a status that are new to the tracker.
    Changed(HashSet<ObjectId>),
}

/// Follows one app's health. It remembers each object's verdict, and judges the object again only once it has changed.
#[derive(Default)]
pub struct HealthTracker {
    premises: Option<Premises>,
    objects: BTreeMap<ObjectId, Known>,
    /// The last reason. Redacting one takes the app's Secrets, which are not read again for the same text.
    reason: Option<Reason>,
}

/// What all verdicts rest on. None is kept once any of this has changed.
#[derive(PartialEq)]
struct Premises {
    server: String,
    app: App,
    rules: HealthRules,
    is_being_installed: bool,
}

struct Known {
    presence: Presence,
    is_mirror: bool,
    is_served: bool,
    verdict: Verdict,
}

struct Reason {
    plain: String,
    redacted: String,
}

/// Reads an app's objects, and says how it is doing. An app without a record is Missing.
pub async fn health(cluster: &Cluster, app: &App) -> Result<AppHealth, Diagnostic> {
    HealthTracker::default().look(cluster, app, &Reread::All).await
}

impl HealthTracker {
    /// The objects of the last look, as far as their kinds are served.
    pub fn objects(&self) -> impl Iterator<Item = TrackedObject> {
        let served = self.objects.iter().filter(|(_, known)| known.is_served);
        served.map(|(id, known)| TrackedObject { id: id.clone(), is_mirror: known.is_mirror, presence: known.presence })
    }

    /// Reads the app's record and the objects that `reread` names, and says how the app is doing.
    pub async fn look(&mut self, cluster: &Cluster, app: &App, reread: &Reread) -> Result<AppHealth, Diagnostic> {
        let Some(stored) = read_record(cluster, app).await? else {
            *self = Self::default();
            let reason = "it is not deployed".into();
            return Ok(AppHealth { reason, ..AppHealth::of(Status::Missing, Concern::Changing) });
        };
        let is_being_written = stored.has_writer();
        let mut record = stored.record;
        let secret_revisions = read_secret_revisions(cluster, app, &record).await?;
        if record.inventory.keys().any(|id| !cluster.catalog().kinds.contains_key(&id.group_kind())) {
            cluster.refresh(KINDS_FRESH_FOR).await;
        }
        record.settle_scopes(&cluster.catalog());

        let premises = Some(Premises {
            server: cluster.server().into(),
            app: app.clone(),
            rules: record.health_rules(),
            is_being_installed: verdict::is_being_installed(&record),
        });
        if self.premises != premises {
            *self = Self { premises, ..Self::default() };
        }
        self.update_verdicts(cluster, app, &record, reread).await;

        let mut health = self.sum_up();
        // A run waits for what it writes, and reports on that itself. Only the failure of what has worked is an outage.
        let is_outage = health.concern == Concern::Failed && record.last.is_some();
        if is_being_written && health.concern != Concern::None && !is_outage {
            health.concern = Concern::Starting;
            health.may_change_unseen = true;
        }
        if let Some(id) = &health.culprit {
            let redacted = self.redacted_reason(id, cluster, app, &record, &secret_revisions).await;
            health.reason = cluster.mask().text(&redacted);
        }
        Ok(health)
    }

    async fn update_verdicts(&mut self, cluster: &Cluster, app: &App, record: &Record, reread: &Reread) {
        self.objects.retain(|id, _| record.inventory.get(id).is_some_and(|entry| !entry.hook));
        let rules = record.health_rules();
        let wanted: HashSet<_> = verdict::lasting_entries(record)
            .map(|(id, _)| id)
            .filter(|id| self.must_read(id, reread, &rules))
            .collect();
        let found = read_some(cluster, app, record, |id| wanted.contains(id)).await;
        let classes = verdict::storage_classes(cluster, &found).await;
        let catalog = cluster.catalog();

        for (id, entry) in verdict::lasting_entries(record) {
            let before = self.objects.get(id).map(|known| known.presence);
            let presence = match found.live.get(id) {
                Some(live) => Presence::At(Version::of(live)),
                None if found.unreadable.contains_key(id) => Presence::Unreadable,
                None if wanted.contains(id) => Presence::Absent,
                None => before.unwrap_or(Presence::Presumed),
            };
            let verdict = match presence {
                Presence::At(_) | Presence::Presumed if before == Some(presence) => continue,
                Presence::Presumed => Verdict::unseen(Status::Healthy, ""),
                _ => verdict::judge(id, record, &found, &classes).await,
            };
            let is_served = catalog.kinds.contains_key(&id.group_kind());
            self.objects.insert(id.clone(), Known { presence, is_mirror: entry.mirror, is_served, verdict });
        }
        let verdicts = self.objects.iter_mut().map(|(id, known)| (id, &mut known.verdict)).collect();
        verdict::excuse_undeclared(cluster, app, record, verdicts).await;
        verdict::consult_pods(cluster, self.objects.values_mut().map(|known| &mut known.verdict).collect()).await;
    }

    fn must_read(&self, id: &ObjectId, reread: &Reread, rules: &HealthRules) -> bool {
        let Reread::Changed(changed) = reread else { return true };
        match self.objects.get(id).map(|known| known.presence) {
            _ if changed.contains(id) => true,
            Some(Presence::At(_) | Presence::Presumed) => false,
            // What the lack of an object means depends on the record, which may have changed.
            Some(Presence::Absent | Presence::Unreadable) => true,
            None => !verdict::is_plain(id, rules),
        }
    }

    /// The app's health, without its reason.
    fn sum_up(&self) -> AppHealth {
        let status = verdict::worst(self.objects.values().map(|known| &known.verdict));
        let mut health = AppHealth::of(status, Concern::None);
        let mut gravest = (Concern::None, Status::Suspended);
        for (id, Known { verdict, presence, is_served, .. }) in &self.objects {
            if !verdict.counts {
                continue;
            }
            let finding = &verdict.finding;
            if (finding.concern, verdict.status()) > gravest {
                gravest = (finding.concern, verdict.status());
                health.concern = finding.concern;
                health.culprit = Some(id.clone());
            }
            let is_failing = verdict.status() == Status::Progressing && finding.has_failing_pod;
            health.is_broken |= is_failing || verdict.status() == Status::Degraded;
            health.may_change_unseen |= verdict.rests_on_pods() || !is_served || *presence == Presence::Unreadable;
        }
        health
    }

    async fn redacted_reason(
        &mut self,
        id: &ObjectId,
        cluster: &Cluster,
        app: &App,
        record: &Record,
        secret_revisions: &[Manifests],
    ) -> String {
        let Some(known) = self.objects.get(id) else { return String::new() };
        let health = &known.verdict.finding.health;
        let subject = format!("{id} is {}", health.status);
        if health.message.is_empty() {
            return subject;
        }
        let reason = match self.reason.take() {
            Some(reason) if reason.plain == health.message => reason,
            _ => {
                let secrets = read_some(cluster, app, record, is_secret).await;
                // Without a Secret that could not be read just now, its values would go unmasked.
                if secrets.unreadable.values().any(|rejection| rejection.missing_right().is_none()) {
                    return subject;
                }
                let redacted = redactor(&secrets, secret_revisions).redact_to_line(&health.message);
                Reason { plain: health.message.clone(), redacted }
            }
        };
        format!("{subject}: {}", self.reason.insert(reason).redacted)
    }
}

/// Reads those objects of the inventory that `is_wanted` picks.
async fn read_some(
    cluster: &Cluster,
    app: &App,
    record: &Record,
    is_wanted: impl Fn(&ObjectId) -> bool,
) -> LiveObjects {
    let mut part = Record::default();
    for (id, entry) in &record.inventory {
        if is_wanted(id) {
            part.inventory.insert(id.clone(), entry.clone());
        }
    }
    read_objects(cluster, app, &Desired::default(), &part).await
}

/// A redactor that knows the Secrets among `found`, and the secret values of these revisions.
pub(super) fn redactor(found: &LiveObjects, secret_revisions: &[Manifests]) -> Redactor {
    let mut redactor = Redactor::default().learning(found.live.values());
    for manifests in secret_revisions {
        redactor = redactor.knowing(&manifests.secret_values);
    }
    redactor
}
