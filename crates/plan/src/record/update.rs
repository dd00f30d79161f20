//! Keeps the record true while a plan is executed. The executor reports what happened, and stores what it is given.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use windlass_health::{self as health, Status};
use windlass_manifest::{Object, ObjectId};

use crate::dry_run::compare::{comparable_without_marks, fingerprint};
use crate::input::directives::Phase;
use crate::input::inputs::Inputs;
use crate::input::kinds::{is_crd, is_secret, rolls_pods};
use crate::input::options::Options;
use crate::input::origin::is_in_crds_folder;
use crate::input::request::Goal;
use crate::output::secrets::Redactor;
use crate::output::step::{Action, Settling, Step};
use crate::record::digest::{AppKey, ManifestsDigest};
use crate::record::edits::owned_fields;
use crate::record::failed_hook::FailedHook;
use crate::record::inventory::JobRun;
use crate::record::opening::workloads_to_confirm;
use crate::record::release::Failure;
use crate::record::stored::{Origin, Record, RevisionOutcome};
use crate::steps::checksum::{Configuration, checksum_of};

/// The record of a run that is under way.
#[derive(Clone)]
pub struct RecordUpdate {
    record: Record,
    key: AppKey,
    /// A redactor that knows just the values that came from SOPS or from a Secret.
    substituted: Redactor,
    manifests: ManifestsDigest,
    is_rollback: bool,
    runs_hooks: bool,
    /// The `configuration` that each entry gets once the revision is complete, and the pods run with it.
    configuration: BTreeMap<ObjectId, String>,
    /// The SyncFail hooks that do not exist. They are listed before it is known whether they ever will.
    unused_failure_hooks: Vec<ObjectId>,
    /// Set if the last revision was not waited for and looks healthy by now: its workloads, for [`Self::confirm_last`].
    pub workloads_to_confirm: Option<Vec<Object>>,
    /// The stored record has to be written, even if no object is.
    pub(crate) is_out_of_date: bool,
}

impl RecordUpdate {
    /// Starts from `record`, which gains an entry for all that the steps may create.
    pub(crate) fn open<'a>(
        record: Record,
        steps: impl Iterator<Item = &'a Step>,
        configuration: &Configuration,
        inputs: &Inputs,
    ) -> Self {
        let mut update = Self {
            workloads_to_confirm: workloads_to_confirm(inputs),
            record,
            key: inputs.snapshot.key.clone(),
            substituted: Redactor::default().knowing(&inputs.desired.secret_values),
            manifests: inputs.snapshot.manifests.clone(),
            is_rollback: inputs.request.is_rollback(),
            runs_hooks: !inputs.request.skips_hooks(),
            configuration: BTreeMap::new(),
            unused_failure_hooks: Vec::new(),
            is_out_of_date: false,
        };
        let mut begins_with_objects = inputs.request.goal == Goal::Apply;
        for step in steps {
            update.add_entry(step, configuration);
            begins_with_objects &= !(step.phase == Phase::PreSync && step.is_change());
        }
        if begins_with_objects {
            // The first save of the run can say so too.
            update.begin_objects();
        }
        update.is_out_of_date = is_out_of_date(&update.record, inputs);
        update
    }

    fn add_entry(&mut self, step: &Step, configuration: &Configuration) {
        let Some(payload) = &step.payload else { return };
        if step.phase == Phase::SyncFail && step.live.is_none() && !self.record.inventory.contains_key(&step.id) {
            self.unused_failure_hooks.push(step.id.clone());
        }
        let revision = self.record.newest().map(|newest| newest.number);
        let entry = self.record.inventory.entry(step.id.clone()).or_default();
        if step.has_namesake {
            // The entry is that of the lasting object.
            return;
        }
        match step.action {
            Action::Adopt => entry.adopted_in = entry.adopted_in.or(revision),
            Action::Create if entry.replaced.is_none() => entry.adopted_in = None,
            _ => {}
        }
        entry.unsettled |= matches!(step.settling, Settling::Always | Settling::FirstStatus);
        entry.hook = step.is_hook;
        entry.mirror = step.is_mirror;
        entry.among_crds = !is_crd(&step.id) && is_in_crds_folder(&payload.body);
        if let Some(digests) = configuration.digests_of(&step.id) {
            entry.configuration = Some(digests.in_use.clone());
            self.configuration.insert(step.id.clone(), digests.desired.clone());
        } else if rolls_pods(&step.id) {
            if entry.configuration.is_none() {
                entry.configuration = step.live.as_ref().map(|live| checksum_of(live).into());
            }
            self.configuration.insert(step.id.clone(), checksum_of(&payload.body).into());
        }
        if step.action == Action::Unchanged
            && step.unverified.is_none()
            && let Some(live) = &step.live
        {
            self.written(step, live);
        }
    }

    /// See [`Record::note_secrets_in_names`].
    pub(crate) fn note_secrets_in_names(
        &mut self,
        secrets: &BTreeSet<String>,
        declared: impl Iterator<Item = ObjectId>,
        planned: impl Iterator<Item = ObjectId>,
    ) {
        if !secrets.is_empty() || self.record.inventory.values().any(|entry| !entry.secret_ranges.is_empty()) {
            self.record.note_secrets_in_names(secrets, &declared.collect(), &planned.collect());
        }
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    /// Notes that the PreSync hooks are through, and that the ordinary objects are next. Returns whether that must be
    /// stored at once, since other manifests are an upgrade from here on.
    pub fn begin_objects(&mut self) -> bool {
        self.runs_hooks && self.record.note_objects_written()
    }

    /// Whether the hook of `step` has succeeded, in this run or in an attempt that it resumes.
    pub fn has_succeeded(&self, step: &Step) -> bool {
        self.record.hook_run.as_ref().is_some_and(|run| run.succeeded.contains(&step.hook_key()))
    }

    /// Notes that a step has written its object. `live` is the server's answer to the last write.
    pub fn written(&mut self, step: &Step, live: &Object) {
        if step.is_hook {
            return;
        }
        let Some(payload) = &step.payload else { return };
        let Some(entry) = self.record.inventory.get_mut(&step.id) else { return };
        if step.is_change() || !step.has_recorded_fingerprint || entry.fingerprint.is_none() {
            entry.fingerprint = fingerprint(payload, live, &self.key);
        }
        // A run that finds nothing to do stores no record, and need not pay for this.
        // A mirror's fields change with the claims of other apps, so they tell of no edit.
        if !entry.mirror && (step.is_change() || self.record.pending.is_some()) {
            entry.owned_fields = Some(owned_fields(live));
        }
        if !is_secret(&step.id) {
            entry.secret_fields = if self.substituted.knows_nothing() {
                Vec::new()
            } else {
                self.substituted.places_in(&comparable_without_marks(live))
            };
        }
        if step.id.is("batch", "Job") {
            let complete = health::assess(live).status == Status::Healthy;
            entry.job = Some(JobRun { manifest: payload.digest.clone(), complete });
        }
    }

    /// Notes that a hook or a Job has run to its end. Returns whether that must be stored at once, so that it does
    /// not run again.
    pub fn succeeded(&mut self, step: &Step) -> bool {
        if step.is_hook {
            self.record.failed_hooks.retain(|hook| hook.phase != step.phase);
            let Some(run) = &mut self.record.hook_run else { return false };
            if let Some(install) = &mut self.record.unfinished_install {
                install.succeeded.insert(step.hook_key());
            }
            return step.phase != Phase::SyncFail && run.succeeded.insert(step.hook_key());
        }
        if let Some(entry) = self.record.inventory.get_mut(&step.id) {
            entry.replaced = None;
        }
        let Some(job) = self.record.inventory.get_mut(&step.id).and_then(|entry| entry.job.as_mut()) else {
            return false;
        };
        let was_complete = job.complete;
        job.complete = true;
        !was_complete
    }

    /// Notes the hooks of a wave that have failed, in place of those of an earlier attempt at their phase.
    pub fn hooks_failed(&mut self, hooks: Vec<FailedHook>) {
        self.record.failed_hooks.retain(|earlier| hooks.iter().all(|hook| hook.phase != earlier.phase));
        self.record.failed_hooks.extend(hooks);
    }

    /// Notes that the object of a step has settled.
    pub fn settled(&mut self, step: &Step) {
        if let Some(entry) = self.record.inventory.get_mut(&step.id)
            && step.settling != Settling::None
        {
            entry.unsettled = false;
        }
    }

    /// Notes that the last revision, which was not waited for, has been seen healthy.
    pub fn confirm_last(&mut self) {
        if let Some(last) = &mut self.record.last {
            last.outcome = RevisionOutcome::Healthy;
        }
    }

    /// Notes that an object is gone, or released.
    pub fn removed(&mut self, id: &ObjectId) {
        self.record.inventory.remove(id);
    }

    /// Says where the pending revision comes from.
    pub fn set_origin(&mut self, origin: Origin) {
        if let Some(pending) = &mut self.record.pending {
            pending.origin = origin;
        }
    }

    /// Notes why the pending revision has failed.
    pub fn explain(&mut self, failure: Failure) {
        if let Some(pending) = &mut self.record.pending {
            pending.failure = Some(failure);
        }
    }

    /// Notes when the pending revision is completed. It comes right before [`Self::complete`].
    pub fn set_completion_time(&mut self, now: Timestamp) {
        if let Some(pending) = &mut self.record.pending {
            pending.completed = Some(now);
        }
    }

    /// Marks the pending revision as failed.
    pub fn fail(&mut self) {
        if let Some(pending) = &mut self.record.pending {
            pending.outcome = RevisionOutcome::Failed;
        }
    }

    /// Notes that every step is done, which makes the pending revision the last.
    pub fn complete(&mut self, options: Options) {
        let record = &mut self.record;
        for id in self.unused_failure_hooks.drain(..) {
            record.inventory.remove(&id);
        }
        for (id, configuration) in std::mem::take(&mut self.configuration) {
            if let Some(entry) = record.inventory.get_mut(&id) {
                entry.configuration = Some(configuration);
                entry.replaced = None;
            }
        }
        for entry in record.inventory.values_mut() {
            entry.unsettled = false;
            if entry.adopted_in.is_some() || entry.fingerprint.is_some() {
                entry.helm_release = None;
            }
        }
        record.complete(if options.no_wait { RevisionOutcome::Applied } else { RevisionOutcome::Healthy });
        if options.history_max.is_some() {
            record.trim_history(options.history_max);
        }
        if options.no_hooks {
            record.owes_install_hooks |= !record.is_installed();
        } else {
            record.hooks_completed = Some(self.manifests.clone());
            record.owes_install_hooks &= self.is_rollback;
            record.unfinished_install.take_if(|_| !self.is_rollback);
        }
        record.hook_run = None;
        record.installed = true;
    }
}

/// Whether `record` differs from the stored one by enough to be worth a write of its own.
pub(crate) fn is_out_of_date(record: &Record, inputs: &Inputs) -> bool {
    let stored = &inputs.snapshot.record;
    let is_unfinished = record.pending.is_some() || stored.hook_run.is_some();
    let has_new_management =
        record.management.as_ref().is_some_and(|management| management.needs_storing(stored.management.as_ref()));
    let has_new_mirror = record.inventory.iter().any(|(id, entry)| entry.mirror && !stored.inventory.contains_key(id));
    (is_unfinished && !inputs.request.is_partial())
        || inputs.snapshot.has_leftovers
        || has_new_management
        || has_new_mirror
        || record.failed_manifests() != stored.failed_manifests()
        || record.newest().map(|it| it.edition) != stored.newest().map(|it| it.edition)
        || record.health_rules() != stored.health_rules()
}
