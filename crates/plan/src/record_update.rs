//! Keeps the record true while a plan is executed. The executor reports what happened, and stores what it is given.

use std::collections::BTreeMap;

use windlass_manifest::{Object, ObjectId};

use crate::checksum::{Configuration, stamp_of};
use crate::compare::{comparable, fingerprint};
use crate::hooks::progress_key;
use crate::kinds::{is_secret, rolls_pods};
use crate::{Action, AppKey, JobRun, ManifestsDigest, Options, Origin, Phase, Record, Redactor, RevisionOutcome, Step};
use windlass_health::{self as health, Status};

#[derive(Clone)]
pub struct RecordUpdate {
    record: Record,
    key: AppKey,
    /// Knows the values that came from SOPS or from a Secret.
    substituted: Redactor,
    manifests: ManifestsDigest,
    /// What the pods run with once the revision is complete.
    configuration: BTreeMap<ObjectId, String>,
    /// SyncFail hooks are listed before it is known whether they will ever exist.
    unborn: Vec<ObjectId>,
    pub(crate) is_out_of_date: bool,
}

impl RecordUpdate {
    /// Opens the books: `record` gains an entry for all that the steps may create.
    pub(crate) fn open<'a>(
        record: Record,
        steps: impl Iterator<Item = &'a Step>,
        configuration: &Configuration,
        manifests: ManifestsDigest,
        (key, substituted): (AppKey, Redactor),
    ) -> Self {
        let is_out_of_date = record.pending.is_some();
        let mut record_update = Self {
            record,
            key,
            substituted,
            manifests,
            configuration: BTreeMap::new(),
            unborn: Vec::new(),
            is_out_of_date,
        };
        for step in steps {
            let Some(subject) = &step.subject else { continue };
            if step.phase == Phase::SyncFail
                && step.live.is_none()
                && !record_update.record.inventory.contains_key(&step.id)
            {
                record_update.unborn.push(step.id.clone());
            }
            let entry = record_update.record.inventory.entry(step.id.clone()).or_default();
            (entry.hook, entry.mirror) = (step.is_hook, step.is_mirror);
            if let Some(Some(versions)) = configuration.0.get(&step.id) {
                entry.configuration = Some(versions.in_use.clone());
                record_update.configuration.insert(step.id.clone(), versions.desired.clone());
            } else if rolls_pods(&step.id) {
                let current = step.live.as_ref().map(|live| stamp_of(live).into());
                entry.configuration = entry.configuration.take().or(current);
                record_update.configuration.insert(step.id.clone(), stamp_of(&subject.body).into());
            }
            if let Some(live) =
                step.live.as_ref().filter(|_| step.action == Action::Unchanged && step.unverified.is_none())
            {
                record_update.written(step, live);
            }
        }
        record_update
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    /// `live` is the server's answer to the step's last write.
    pub fn written(&mut self, step: &Step, live: &Object) {
        let Some(subject) = step.subject.as_ref().filter(|_| !step.is_hook) else { return };
        let Some(entry) = self.record.inventory.get_mut(&step.id) else { return };
        entry.fingerprint = fingerprint(subject, live, &self.key);
        if !is_secret(&step.id) {
            entry.secret_fields = match self.substituted.knows_nothing() {
                true => Vec::new(),
                false => self.substituted.places_in(&comparable(live, true), &[]),
            };
        }
        if step.id.is("batch", "Job") {
            let complete = health::assess(live).status == Status::Healthy;
            entry.job = Some(JobRun { manifest: subject.digest.clone(), complete });
        }
    }

    /// Notes that a hook or a Job has run to its end. Returns whether that must be stored at once, so that it does
    /// not run again.
    pub fn succeeded(&mut self, step: &Step) -> bool {
        if step.is_hook {
            let run = self.record.hook_run.as_mut().filter(|_| step.phase != Phase::SyncFail);
            return run.is_some_and(|run| run.succeeded.insert(progress_key(step)));
        }
        let job = self.record.inventory.get_mut(&step.id).and_then(|entry| entry.job.as_mut());
        job.is_some_and(|job| !std::mem::replace(&mut job.complete, true))
    }

    /// The object is gone, or released.
    pub fn removed(&mut self, id: &ObjectId) {
        self.record.inventory.remove(id);
    }

    /// Says where the pending revision comes from.
    pub fn set_origin(&mut self, origin: Origin) {
        if let Some(pending) = &mut self.record.pending {
            pending.origin = origin;
        }
    }

    pub fn fail(&mut self) {
        if let Some(pending) = &mut self.record.pending {
            pending.outcome = RevisionOutcome::Failed;
        }
    }

    pub fn complete(&mut self, options: Options) {
        let record = &mut self.record;
        for id in self.unborn.drain(..) {
            record.inventory.remove(&id);
        }
        for (id, configuration) in std::mem::take(&mut self.configuration) {
            if let Some(entry) = record.inventory.get_mut(&id) {
                entry.configuration = Some(configuration);
            }
        }
        record.complete(if options.no_wait { RevisionOutcome::Applied } else { RevisionOutcome::Healthy });
        if !options.no_hooks {
            record.hooks_completed = Some(self.manifests.clone());
        }
        record.hook_run = None;
        record.installed = true;
    }
}
