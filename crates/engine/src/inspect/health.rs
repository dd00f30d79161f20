//! An app's present health in one line: asked for once, or followed over time at the cost of what has changed.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use windlass_health::{Concern, Finding, HealthRules, Status};
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{App, Manifests, Record, is_secret};

use super::declared::Declared;
use super::redaction::{RECENT_REVISIONS, RevisionSecrets};
use super::verdict::{self, Recheck, Verdict};
use super::writer::WriterWatch;
use crate::cluster::Cluster;
use crate::lock::lease_id;
use crate::observe::read_some;
use crate::signature::Version;
use crate::store::{read_record, read_secret_revisions};

/// How old the knowledge of a cluster's kinds may be when it lacks one of an app's.
pub(crate) const KINDS_FRESH_FOR: Duration = Duration::from_secs(10);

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
    /// A container has restarted, and has yet to show that it stays up.
    pub may_crash_again: bool,
    /// A run is at work on the app.
    pub is_being_written: bool,
    /// The app's newest revision.
    pub revision: Option<u64>,
    /// Whether the health may change while none of the app's objects does, as when it rests on their pods.
    pub recheck: Recheck,
}

impl AppHealth {
    /// Whether the app works. As in a run, an object that waits for a person does not speak against that.
    pub fn is_healthy(&self) -> bool {
        self.status <= Status::Suspended
    }

    /// Whether what comes after the app may start.
    pub fn is_steady(&self) -> bool {
        self.is_healthy() && !self.may_crash_again
    }

    /// The health of an app that could not be looked at. `reason` has to be masked already.
    pub fn unknown(reason: String) -> Self {
        Self { reason, recheck: Recheck::Always, ..Self::of(Status::Unknown, Concern::Unseen) }
    }

    /// The health of an app that deploys no object.
    pub fn of_nothing() -> Self {
        Self::of(Status::Healthy, Concern::None)
    }

    fn of(status: Status, concern: Concern) -> Self {
        Self {
            status,
            concern,
            reason: String::new(),
            culprit: None,
            is_broken: false,
            may_crash_again: false,
            is_being_written: false,
            revision: None,
            recheck: Recheck::Never,
        }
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

/// Follows one app's health. It remembers each object's verdict, and judges the object again only once it has changed,
/// or if time alone may change the verdict.
#[derive(Default)]
pub struct HealthTracker {
    premises: Option<Premises>,
    objects: BTreeMap<ObjectId, Known>,
    /// The last reason. Redacting one takes the app's Secrets, which are not read again for the same text.
    reason: Option<Reason>,
    /// These two are kept only while something is in doubt.
    declared: Declared,
    revision_secrets: RevisionSecrets,
    writer: WriterWatch,
}

/// What all verdicts rest on. None is kept once any of this has changed.
#[derive(PartialEq)]
struct Premises {
    server: String,
    app: App,
    rules: HealthRules,
    is_being_installed: bool,
    unproven: Vec<ObjectId>,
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
        let has_writer = stored.has_writer();
        let mut record = stored.record;
        // What is to be masked is never taken from a copy.
        let current = &cluster.current();
        let secret_revisions = read_secret_revisions(current, app, &record).await?;
        if record.inventory.keys().any(|id| !cluster.catalog().kinds.contains_key(&id.group_kind())) {
            cluster.refresh(KINDS_FRESH_FOR).await;
        }
        record.settle_scopes(&cluster.catalog());

        let premises = Some(Premises {
            server: cluster.server().into(),
            app: app.clone(),
            rules: record.health_rules(),
            is_being_installed: verdict::is_being_installed(&record),
            unproven: record.inventory.keys().filter(|id| verdict::is_left_unproven(&record, id)).cloned().collect(),
        });
        if self.premises != premises {
            *self = Self { premises, ..Self::default() };
        }
        self.update_verdicts(cluster, app, &record, reread).await;

        let mut is_being_written = false;
        if has_writer {
            let lease = cluster.get(&lease_id(app), "v1").await;
            is_being_written = self.writer.is_alive(lease, Instant::now(), Timestamp::now());
        } else {
            self.writer = WriterWatch::default();
        }
        let mut health = self.sum_up(&record, is_being_written);
        if let Some(id) = &health.culprit {
            let redacted = self.redacted_reason(id, current, app, &record, &secret_revisions).await;
            health.reason = cluster.mask().text(&redacted);
        } else {
            self.revision_secrets = RevisionSecrets::default();
        }
        if !self.objects.values().any(|known| known.verdict.is_in_doubt()) {
            self.declared = Declared::default();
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
                Presence::At(_) | Presence::Presumed if before.is_some() && !wanted.contains(id) => continue,
                Presence::Presumed => Verdict::without_rule(Status::Healthy, Concern::None, ""),
                _ => verdict::judge(id, record, &found, &classes).await,
            };
            let is_served = catalog.kinds.contains_key(&id.group_kind());
            self.objects.insert(id.clone(), Known { presence, is_mirror: entry.mirror, is_served, verdict });
        }
        verdict::consult_pods(cluster, self.objects.values_mut().map(|known| &mut known.verdict).collect()).await;
        let verdicts = self.objects.values_mut().map(|known| &mut known.verdict).collect();
        self.declared.excuse_others(&cluster.current(), app, record, verdicts).await;
    }

    fn must_read(&self, id: &ObjectId, reread: &Reread, rules: &HealthRules) -> bool {
        let Reread::Changed(changed) = reread else { return true };
        let Some(known) = self.objects.get(id) else { return changed.contains(id) || !verdict::is_plain(id, rules) };
        // What the lack of an object means depends on the record, which may have changed.
        let is_lacking = matches!(known.presence, Presence::Absent | Presence::Unreadable);
        changed.contains(id) || is_lacking || known.verdict.expiry != Recheck::Never
    }

    /// The app's health, without its reason.
    fn sum_up(&self, record: &Record, is_being_written: bool) -> AppHealth {
        let status = verdict::worst(self.objects.values().map(|known| &known.verdict));
        let revision = record.newest().map(|newest| newest.number);
        let mut health = AppHealth { is_being_written, revision, ..AppHealth::of(status, Concern::None) };
        let mut gravest = (Concern::None, Status::Suspended, false);
        for (id, Known { verdict, presence, is_served, .. }) in &self.objects {
            if !verdict.counts() {
                continue;
            }
            let finding = &verdict.finding;
            let concern = concern_for_app(id, finding, record, is_being_written);
            let gravity = (concern, verdict.status().max(Status::Suspended), finding.may_crash_again);
            if gravity > gravest {
                gravest = gravity;
                health.concern = concern;
                health.culprit = Some(id.clone());
            }
            let is_failing = verdict.status() == Status::Progressing && finding.has_failing_pod;
            health.is_broken |= is_failing || verdict.status() == Status::Degraded;
            health.may_crash_again |= finding.may_crash_again;
            health.recheck = health.recheck.max(verdict.recheck());
            if !is_served || *presence == Presence::Unreadable {
                health.recheck = health.recheck.max(Recheck::WhileRecent);
            }
        }
        // No watch shows that a writer has died.
        if is_being_written && health.concern != Concern::None {
            health.recheck = Recheck::Always;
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
        let subject = match health.status {
            Status::Healthy | Status::Suspended => format!("{id} may crash again"),
            status => format!("{id} is {status}"),
        };
        if health.message.is_empty() {
            return subject;
        }
        let reason = match self.reason.take() {
            Some(reason) if reason.plain == health.message => reason,
            _ => {
                let secrets = read_some(cluster, app, record, is_secret).await;
                let mut revisions = Vec::new();
                if record.inventory.keys().any(is_secret) || !secret_revisions.is_empty() {
                    revisions.extend(record.kept().rev().take(RECENT_REVISIONS).chain(&record.last));
                    revisions.sort_by_key(|revision| revision.number);
                    revisions.dedup_by_key(|revision| revision.number);
                }
                let learnt = self.revision_secrets.learn(cluster, app, revisions).await;
                // Without a Secret that could not be read just now, its values would go unmasked.
                if learnt.is_err() || secrets.unreadable.values().any(|rejection| rejection.missing_right().is_none()) {
                    return subject;
                }
                let redacted =
                    self.revision_secrets.redactor.learning(secrets.live.values()).redact_to_line(&health.message);
                Reason { plain: health.message.clone(), redacted }
            }
        };
        format!("{subject}: {}", self.reason.insert(reason).redacted)
    }
}

/// How much attention an object needs, in view of the release that its app is in.
fn concern_for_app(id: &ObjectId, finding: &Finding, record: &Record, is_being_written: bool) -> Concern {
    // A release that has not been completed has not recovered just because its pods are up between two crashes.
    if finding.may_crash_again && record.pending.is_some() && finding.concern < Concern::Starting {
        return Concern::Starting;
    }
    if !is_being_written {
        return finding.concern;
    }
    // A run waits for what it writes, and reports on that itself. Only the failure of what has worked is an outage.
    let is_new = record.inventory.get(id).is_none_or(|entry| entry.fingerprint.is_none());
    let has_failed = finding.concern == Concern::Failed || (finding.is_down && !is_new);
    if has_failed && record.last.is_some() { finding.concern } else { finding.concern.min(Concern::Starting) }
}

#[cfg(test)]
mod tests {
    use windlass_plan::{Entry, Revision};

    use super::*;

    #[test]
    fn a_run_mutes_all_but_the_failure_of_what_has_worked() {
        use Concern::{Changing, Failed, Starting, Suspect};
        for (facts, concern, want) in [
            ("", Suspect, Suspect),
            ("written", Suspect, Starting),
            ("written", Changing, Changing),
            ("written", Failed, Failed),
            ("written first", Failed, Starting),
            ("written down", Suspect, Suspect),
            ("written down new", Suspect, Starting),
            ("written down first", Suspect, Starting),
            ("restarted", Concern::None, Starting),
            ("restarted completed", Concern::None, Concern::None),
        ] {
            let mut finding = Verdict::without_rule(Status::Progressing, concern, "").finding;
            finding.is_down = facts.contains("down");
            finding.may_crash_again = facts.contains("restarted");
            let id = ObjectId::new("apps", "Deployment", "shop", "web");
            let entry = Entry { fingerprint: (!facts.contains("new")).then(String::new), ..Entry::default() };
            let record = Record {
                last: (!facts.contains("first")).then(Revision::default),
                pending: (!facts.contains("completed")).then(Revision::default),
                inventory: [(id.clone(), entry)].into(),
                ..Record::default()
            };
            assert_eq!(concern_for_app(&id, &finding, &record, facts.contains("written")), want, "{facts} {concern:?}");
        }
    }
}
