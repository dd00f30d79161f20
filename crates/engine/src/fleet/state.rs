//! Where each app of a scope stands, from its record and the health of its objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use serde::Serialize;
use windlass_health::{Concern, Status};
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::mirror::MIRROR_LABEL;
use windlass_plan::{
    APP_LABEL, AgentSource, App, Entry, FailedHook, HIDDEN, OutlinedStep, OutlinedWave, Record, Report, WaitingRelease,
    WaveId, images_of,
};
use windlass_rollout::argo::RolloutStatus;

use super::bookkeeping::{GATES, LOCKS, Pages, RECORDS, Scope, cannot_list};
use super::news::Seen;
use crate::cluster::Cluster;
use crate::inspect::canaries::{masked_rollout, rollout_statuses};
use crate::inspect::health::KINDS_FRESH_FOR;
use crate::inspect::pods::PodOwner;
use crate::inspect::redaction::{AppSecrets, Exposure};
use crate::inspect::status::masked_summary;
use crate::inspect::survey::{Survey, survey};
use crate::inspect::verdict::{self, Verdict};
use crate::inspect::{AppSummary, CanaryRunStatus, Recheck, RevisionSummary};
use crate::lease::{holder_of, is_renewed};
use crate::lock::wave_of;
use crate::observe::LiveObjects;
use crate::signature::{Signature, Version};
use crate::store::{StoredRecord, release_of, report_of};

/// How far this machine's clock may be ahead of that of a lock's holder.
const CLOCK_SKEW: Duration = Duration::from_secs(15);

pub type AppStates = BTreeMap<App, Arc<AppState>>;

/// One app on one cluster. All that is public here is masked.
#[derive(Debug, PartialEq)]
pub struct AppState {
    pub app: App,
    /// It is `None` for an app whose first install waits at its gate, and an error if the record cannot be read.
    pub deployment: Result<Option<Deployment>, String>,
    pub gate: Option<WaitingRelease>,
    /// The objects that this rests on.
    pub(super) basis: Vec<Seen>,
    pub(super) recheck: Recheck,
}

/// An app that has a record.
#[derive(Debug, PartialEq)]
pub struct Deployment {
    pub summary: AppSummary,
    pub health: Status,
    /// One line on the object that needs most attention.
    pub trouble: Option<String>,
    /// The app is broken, and not merely on its way.
    pub is_broken: bool,
    /// The images of its workloads, as they are in the cluster.
    pub images: BTreeSet<String>,
    /// The newest revision that was completed.
    pub last: Option<RevisionSummary>,
    pub pending: Option<RevisionSummary>,
    /// The waves of the newest revision.
    pub outline: Vec<OutlinedWave>,
    /// The target and the stage that the newest revision was applied as.
    pub target: Option<String>,
    pub stage: Option<i64>,
    /// The newest revision has followed the failure of this one.
    pub rolled_back: Option<RevisionSummary>,
    pub failed_hooks: Vec<FailedHook>,
    pub canary: Option<CanaryRunStatus>,
    pub rollouts: Vec<RolloutStatus>,
    pub lock: Option<HeldLock>,
    pub agent: Option<AgentSource>,
    pub report: Option<Report>,
    /// The objects that somebody may have edited, and those that are gone.
    pub edits: Vec<Edit>,
    pub(super) objects: Vec<ObjectState>,
    /// The line of `trouble` before it was redacted. Redacting takes the app's Secrets, which are read once for a text.
    plain_trouble: Option<String>,
}

impl Deployment {
    /// A healthy app without objects, of which only the summary is known.
    pub fn bare(summary: AppSummary) -> Self {
        let (trouble, is_broken, images, last, pending, outline, target, stage, rolled_back) = Default::default();
        let (failed_hooks, canary, rollouts, lock, agent, report, edits, objects, plain_trouble) = Default::default();
        Self {
            summary,
            health: Status::Healthy,
            trouble,
            is_broken,
            images,
            last,
            pending,
            outline,
            target,
            stage,
            rolled_back,
            failed_hooks,
            canary,
            rollouts,
            lock,
            agent,
            report,
            edits,
            objects,
            plain_trouble,
        }
    }
}

/// A run is at work on the app.
#[derive(Clone, Debug, PartialEq)]
pub struct HeldLock {
    /// The holder, unless Leases may not be read.
    pub holder: Option<String>,
    pub wave: Option<WaveId>,
}

/// An object that may no longer be as its manifest says. Its JSON is a public format.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Edit {
    pub object: ObjectId,
    pub is_deleted: bool,
    /// The field managers that have written it since the app did.
    pub by: BTreeSet<String>,
    /// The app has a rule under `ignoreDifferences` that may cover the edit.
    #[serde(skip)]
    pub may_be_ignored: bool,
    /// Changes whenever the object's spec or data may have.
    #[serde(skip)]
    pub signature: Option<Signature>,
}

/// One object of an app. Neither its name nor its message is masked.
#[derive(Debug, PartialEq)]
pub(super) struct ObjectState {
    pub id: ObjectId,
    pub is_hook: bool,
    /// It is `None` for a hook.
    pub health: Option<Status>,
    pub message: String,
    pub counts: bool,
    pub pods: Option<PodOwner>,
}

/// Reads the apps of a scope. `earlier` spares some requests for those that are as they were.
pub async fn read_states(cluster: &Cluster, scope: &Scope, earlier: &AppStates) -> Result<AppStates, Diagnostic> {
    let (heads, gates, locks) =
        futures::join!(RECORDS.read(cluster, scope), GATES.read(cluster, scope), LOCKS.read(cluster, scope));
    let (heads, gates) = (heads.map_err(cannot_list)?, gates.map_err(cannot_list)?);
    let mut unreadable = BTreeMap::new();
    let mut records = Vec::new();
    for (app, head) in &heads {
        let stored = match head {
            Ok(head) => StoredRecord::assemble(cluster, head).await.map_err(|why| why.message),
            Err(rejection) => Err(rejection.message.clone()),
        };
        match stored {
            Ok(stored) => records.push((app, stored)),
            Err(why) => drop(unreadable.insert(app, why)),
        }
    }
    settle_scopes(cluster, &mut records).await;

    let apps: Vec<_> = records.iter().map(|(app, stored)| (*app, &stored.record)).collect();
    let Survey { found, verdicts } = survey(cluster, &apps).await;
    let reading = Reading { cluster, found: &found, heads: &heads, gates: &gates, locks: locks.as_ref().ok(), earlier };
    let mut describing = Vec::new();
    for ((app, stored), verdicts) in records.iter().zip(&verdicts) {
        describing.push(Box::pin(reading.describe(app, stored, verdicts)));
    }
    let mut states: Vec<_> = join_all(describing).await;
    states.extend(unreadable.into_iter().map(|(app, why)| reading.without_record(app, Err(why))));
    states.extend(gates.keys().filter(|app| !heads.contains_key(app)).map(|app| reading.without_record(app, Ok(None))));
    Ok(states.into_iter().map(|state| (state.app.clone(), Arc::new(state))).collect())
}

async fn settle_scopes(cluster: &Cluster, records: &mut [(&App, StoredRecord)]) {
    let catalog = cluster.catalog();
    let is_new = |id: &ObjectId| !catalog.kinds.contains_key(&id.group_kind());
    if records.iter().any(|(_, stored)| stored.record.inventory.keys().any(is_new)) {
        cluster.refresh(KINDS_FRESH_FOR).await;
    }
    let catalog = cluster.catalog();
    for (_, stored) in records {
        stored.record.settle_scopes(&catalog);
    }
}

/// What one reading has found of all apps.
struct Reading<'a> {
    cluster: &'a Cluster,
    found: &'a LiveObjects,
    heads: &'a Pages,
    gates: &'a Pages,
    /// It is `None` if Leases may not be listed.
    locks: Option<&'a Pages>,
    earlier: &'a AppStates,
}

fn page<'a>(pages: &'a Pages, app: &App) -> Option<&'a Object> {
    pages.get(app)?.as_ref().ok()
}

impl Reading<'_> {
    fn without_record(&self, app: &App, deployment: Result<Option<Deployment>, String>) -> AppState {
        let version = |pages: Option<&Pages>| page(pages?, app).map(Version::of);
        let books = [(RECORDS, Some(self.heads)), (GATES, Some(self.gates)), (LOCKS, self.locks)];
        AppState {
            app: app.clone(),
            gate: page(self.gates, app).and_then(release_of).filter(|release| release.next_number() == 1),
            basis: Vec::from(books.map(|(book, pages)| Seen {
                id: (book.id_of)(app),
                label: book.label,
                version: version(pages),
            })),
            // A writer may have replaced the parts of a record while they were read.
            recheck: if deployment.is_err() { Recheck::WhileRecent } else { Recheck::Never },
            deployment,
        }
    }

    async fn describe(&self, app: &App, stored: &StoredRecord, verdicts: &[Verdict]) -> AppState {
        let record = &stored.record;
        let judged: Vec<_> = verdict::lasting_entries(record).zip(verdicts).collect();
        let counting = || judged.iter().filter(|(_, verdict)| verdict.counts());
        let culprit = counting()
            .filter(|(_, verdict)| verdict.status() > Status::Healthy)
            .max_by_key(|(_, verdict)| (verdict.status(), verdict.finding.concern));
        let culprit = culprit.map(|((id, _), verdict)| (*id, *verdict));
        let plain_trouble = culprit.map(|(id, verdict)| format!("{id} {:?}", verdict.finding.health));
        let is_broken = counting().any(|(_, it)| it.finding.has_failing_pod || it.finding.concern >= Concern::Suspect);
        let edits: Vec<_> = judged.iter().filter_map(|((id, entry), it)| self.edit_of(record, id, entry, it)).collect();

        let earlier = self.earlier.get(app).and_then(|state| state.deployment.as_ref().ok()?.as_ref());
        let trouble = match (culprit, earlier) {
            (Some(_), Some(earlier)) if earlier.plain_trouble == plain_trouble => earlier.trouble.clone(),
            (Some((id, verdict)), _) => Some(self.redacted_trouble(app, record, id, verdict).await),
            (None, _) => None,
        };
        let names_objects = !edits.is_empty() || record.pending.is_some();
        // If the names that hold a secret value cannot be told, none is shown.
        let may_name = !names_objects || AppSecrets::read(self.cluster, app, record, Exposure::Names).await.is_ok();

        let mask = self.cluster.mask();
        mask.learn(record.secrets_in_names());
        let newest = record.newest().map(|newest| &newest.origin);
        let summarize = |revision| RevisionSummary::of(revision, record);
        let lock = self.lock_of(app, stored);
        let deployment = Deployment {
            summary: masked_summary(&AppSummary::of(app.clone(), stored), mask),
            health: verdict::worst(verdicts),
            trouble,
            is_broken,
            images: judged.iter().flat_map(|((id, entry), _)| self.images_of(id, entry)).collect(),
            last: record.last.as_ref().map(summarize),
            pending: record.pending.as_ref().map(summarize),
            outline: newest
                .map(|origin| self.outline_of(&origin.outline, names_objects && may_name))
                .unwrap_or_default(),
            target: newest.and_then(|origin| origin.target.clone()),
            stage: newest.and_then(|origin| origin.stage),
            rolled_back: record.rolled_back().map(summarize),
            failed_hooks: record.failed_hooks.clone(),
            canary: CanaryRunStatus::of(record, &self.found.live).filter(|_| may_name).map(|it| it.masked(mask)),
            rollouts: self.rollouts_of(app, record).await,
            agent: record.management.as_ref().and_then(|management| management.agent_source.clone()),
            report: report_of(&stored.head).map(|report| report.masked(mask)),
            edits: edits
                .into_iter()
                .filter(|_| may_name)
                .map(|it| Edit { object: mask.id(&it.object), ..it })
                .collect(),
            objects: self.objects_of(record, verdicts),
            lock: lock.clone(),
            plain_trouble,
        };

        let mut state = self.without_record(app, Ok(Some(deployment)));
        state.gate = page(self.gates, app).and_then(release_of).filter(|it| it.next_number() == record.next_number());
        for (id, entry) in verdict::lasting_entries(record) {
            let label = if entry.mirror { MIRROR_LABEL } else { APP_LABEL };
            state.basis.push(Seen { id: id.clone(), label, version: self.found.live.get(id).map(Version::of) });
        }
        state.recheck = counting().map(|(_, verdict)| verdict.recheck()).max().unwrap_or(Recheck::Never);
        if lock.is_some() || !may_name {
            // No watch shows that the holder has died.
            state.recheck = Recheck::Always;
        }
        state
    }

    async fn redacted_trouble(&self, app: &App, record: &Record, id: &ObjectId, verdict: &Verdict) -> String {
        let health = &verdict.finding.health;
        let reading = async {
            let mut secrets = AppSecrets::read(self.cluster, app, record, Exposure::Messages).await?;
            secrets.learn_those_of(self.cluster, &Vec::from_iter(self.found.live.get(id))).await?;
            Ok::<_, Diagnostic>(secrets)
        };
        let Ok(secrets) = reading.await else { return format!("a {} is {}", id.kind, health.status) };
        if secrets.is_incomplete {
            return self.cluster.mask().text(&format!("{id} is {}", health.status));
        }
        let reason = if health.message.is_empty() { "" } else { ": " };
        let message = secrets.redactor.redact_to_line(&health.message);
        self.cluster.mask().text(&format!("{id} is {}{reason}{message}", health.status))
    }

    fn edit_of(&self, record: &Record, id: &ObjectId, entry: &Entry, verdict: &Verdict) -> Option<Edit> {
        // While a revision is pending, the objects are those of neither.
        if record.pending.is_some() || verdict.is_undeclared {
            return None;
        }
        let live = self.found.live.get(id);
        let by = match live {
            Some(_) if entry.mirror => return None,
            Some(live) => entry.editors(live)?,
            None if verdict.status() == Status::Missing => BTreeSet::new(),
            None => return None,
        };
        let mut rules = record.management.iter().flat_map(|management| &management.ignore_differences);
        Some(Edit {
            object: id.clone(),
            is_deleted: live.is_none(),
            by,
            may_be_ignored: live.is_some() && rules.any(|rule| rule.kind.as_deref().is_none_or(|kind| kind == id.kind)),
            signature: live.map(Signature::of),
        })
    }

    fn images_of(&self, id: &ObjectId, entry: &Entry) -> Vec<String> {
        let has_secret = entry.secret_fields.iter().any(|place| place.last().is_some_and(|field| field == "image"));
        let images = self.found.live.get(id).into_iter().flat_map(images_of);
        images.map(|image| if has_secret { HIDDEN } else { image }.to_owned()).collect()
    }

    /// The outline, with the names of its objects only if the mask has been taught the secret values in those.
    fn outline_of(&self, outline: &[OutlinedWave], has_names: bool) -> Vec<OutlinedWave> {
        let masked = |step: &OutlinedStep| OutlinedStep { id: self.cluster.mask().id(&step.id), action: step.action };
        let steps = |wave: &OutlinedWave| wave.steps.iter().filter(|_| has_names).map(masked).collect();
        outline.iter().map(|wave| OutlinedWave { id: wave.id, count: wave.count, steps: steps(wave) }).collect()
    }

    async fn rollouts_of(&self, app: &App, record: &Record) -> Vec<RolloutStatus> {
        let mut rollouts = rollout_statuses(record, &self.found.live);
        rollouts.retain(|rollout| rollout.is_under_way);
        if rollouts.is_empty() || AppSecrets::read(self.cluster, app, record, Exposure::Names).await.is_err() {
            return Vec::new();
        }
        rollouts.iter().map(|rollout| masked_rollout(rollout, self.cluster.mask())).collect()
    }

    fn lock_of(&self, app: &App, stored: &StoredRecord) -> Option<HeldLock> {
        let lease = match self.locks.map(|locks| locks.get(app)) {
            Some(None) => return None,
            Some(Some(Ok(lease))) => lease,
            None | Some(Some(Err(_))) => return stored.has_writer().then_some(HeldLock { holder: None, wave: None }),
        };
        let holder = holder_of(lease).filter(|_| is_renewed(lease, Timestamp::now(), CLOCK_SKEW))?;
        Some(HeldLock { holder: Some(holder.into()), wave: wave_of(lease) })
    }

    fn objects_of(&self, record: &Record, verdicts: &[Verdict]) -> Vec<ObjectState> {
        let mut verdicts = verdicts.iter();
        let mut objects = Vec::new();
        for (id, entry) in &record.inventory {
            let verdict = if entry.hook { None } else { verdicts.next() };
            objects.push(ObjectState {
                id: id.clone(),
                is_hook: entry.hook,
                health: verdict.map(Verdict::status),
                message: verdict.map(|verdict| verdict.finding.health.message.clone()).unwrap_or_default(),
                counts: verdict.is_some_and(Verdict::counts),
                pods: PodOwner::of(id, self.found.live.get(id)),
            });
        }
        objects
    }
}
