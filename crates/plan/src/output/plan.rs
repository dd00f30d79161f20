//! A plan: every write of a run, in order, and what to wait for between them.
//!
//! A plan holds secret values, so it cannot be printed. [`crate::PlanDocument`] is the view that can.

use std::collections::{BTreeSet, HashMap, HashSet};

use windlass_manifest::{Diagnostic, Object, ObjectId, Text};

use crate::dry_run::rejection::Rejection;
use crate::dry_run::transient::{PendingWrites, TransientRejection};
use crate::input::directives::Phase;
use crate::input::manifests::Manifests;
use crate::input::options::Options;
use crate::input::request::Goal;
use crate::output::canary::CanaryPlan;
use crate::output::health_rules::HealthRulesDocument;
use crate::output::secrets::Redactor;
use crate::output::step::{Step, Wait, Wave};
use crate::record::digest::{AppKey, ManifestsDigest};
use crate::record::marks::App;
use crate::record::update::RecordUpdate;
use crate::steps::webhooks::exemption::Exemption;

pub struct Plan {
    pub app: App,
    pub goal: Goal,
    pub options: Options,
    /// The objects that `--only` names.
    pub only: Vec<String>,
    pub waves: Vec<Wave>,
    /// The SyncFail hooks.
    pub on_failure: Option<Wave>,
    /// What gets the run past the app's own webhooks that are down.
    pub exemptions: Vec<Exemption>,
    pub warnings: Vec<Diagnostic>,
    pub record_update: RecordUpdate,
    pub redactor: Redactor,
    /// See [`Manifests::secrets_in_names`].
    pub secrets_in_names: BTreeSet<String>,
    pub(crate) begins_revision: bool,
    /// The objects to store, if this run begins a revision or stores the newest one again.
    pub revision_objects: Option<Manifests>,
    pub health_rules: HealthRulesDocument,
    pub key: AppKey,
    /// Namespaces that do not exist yet.
    pub new_namespaces: Vec<Text>,
    /// Set if the plan must not be executed at once, but by canary.
    pub canary: Option<CanaryPlan>,
    /// The run leaves the revision pending: it is a step of a canary, repairs drift, or applies some objects alone.
    pub leaves_pending: bool,
    /// The plan is a step of a canary that leaves settling to the step which replaces the stable pods.
    pub defers_settling: bool,
    /// In a canary step, the objects that are written for the canary's sake, and not for the revision's.
    pub canary_objects: HashSet<ObjectId>,
    /// What the charts tell their user after a release, masked.
    pub notes: String,
    pub(crate) manifests: ManifestsDigest,
    /// A keyed digest of the charts and their values.
    pub(crate) chart_inputs: Option<String>,
    /// The objects whose names are generated, without their namespaces, each with the part of its name that stays.
    pub(crate) generated_names: HashMap<ObjectId, String>,
    /// Values from SOPS or from a Secret stand in the manifests.
    pub(crate) has_secret_values: bool,
    pub(crate) pending_writes: PendingWrites,
}

impl Plan {
    /// The steps in their order, without the SyncFail hooks.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.waves.iter().flat_map(Wave::steps)
    }

    /// The steps in their order, and then the SyncFail hooks.
    pub(crate) fn steps_and_failure_hooks(&self) -> impl Iterator<Item = &Step> {
        self.waves.iter().chain(&self.on_failure).flat_map(Wave::steps)
    }

    /// Whether the run begins a revision, as opposed to resuming one or repairing drift.
    pub fn begins_revision(&self) -> bool {
        self.begins_revision
    }

    /// Whether a hook does work that may change objects whose turn is yet to come, which are then read again.
    pub fn looks_again(&self) -> bool {
        (0..self.waves.len()).any(|index| self.looks_again_after(index))
    }

    /// Whether that is done after the wave at `index`: the last one of PreSync, or one of Sync that is not the last. A
    /// hook with the name of an ordinary object always calls for it, in PostSync too.
    pub fn looks_again_after(&self, index: usize) -> bool {
        let does_work = |wave: &Wave| wave.steps().any(|step| step.is_hook && step.wait == Wait::Outcome);
        let Some(wave) = self.waves.get(index) else { return false };
        let is_last_of_phase = self.ends_phase(index);
        match wave.phase {
            _ if is_last_of_phase && self.namesakes_after(wave.phase).next().is_some() => true,
            Phase::PreSync => is_last_of_phase && self.waves.iter().any(|it| it.phase == wave.phase && does_work(it)),
            // A canary holds the later waves back, so they are not in its plan.
            Phase::Sync => (!is_last_of_phase || self.leaves_pending) && does_work(wave),
            _ => false,
        }
    }

    /// Whether the wave at `index` is the last one of its phase.
    pub fn ends_phase(&self, index: usize) -> bool {
        let phase_at = |index: usize| self.waves.get(index).map(|wave| wave.phase);
        phase_at(index) != phase_at(index + 1)
    }

    /// The ordinary objects that have to be planned again after `phase`, since its hooks write under their names.
    pub fn namesakes_after(&self, phase: Phase) -> impl Iterator<Item = &ObjectId> {
        let hooks = self.steps().filter(move |step| step.phase == phase && phase.is_of_release());
        hooks.filter(|step| step.has_namesake && (step.is_change() || step.goes_after_phase)).map(|step| &step.id)
    }

    /// The digest by which the record knows the plan's manifests.
    pub fn manifests(&self) -> &ManifestsDigest {
        &self.manifests
    }

    pub fn changes_mirrors(&self) -> bool {
        self.steps().any(|step| step.is_mirror && step.is_change() && step.phase != Phase::Prune)
    }

    /// Whether there is anything to approve. Of manifests whose canary was withdrawn, only the mirrors are written.
    pub fn needs_approval(&self) -> bool {
        if self.canary.as_ref().is_some_and(CanaryPlan::is_withdrawn) {
            self.changes_mirrors()
        } else {
            self.has_changes() || self.changes_health_rules()
        }
    }

    /// Whether some kind of the app is to be judged by another rule than the record has for it.
    pub fn changes_health_rules(&self) -> bool {
        !self.health_rules.changes.is_empty()
    }

    pub fn has_changes(&self) -> bool {
        self.steps().any(Step::is_change)
    }

    /// The namespace that the record is to live in, if that has to be created.
    pub fn own_new_namespace(&self) -> Option<Object> {
        let name = self.new_namespaces.iter().find(|name| **name == self.app.namespace.as_str())?;
        Some(serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}).into())
    }

    /// Why a rejection of `step` will pass, if the plan has an explanation for it.
    pub fn transient_rejection(&self, step: &Step, rejection: &Rejection) -> Option<TransientRejection> {
        self.pending_writes.transient_rejection(step, rejection)
    }

    /// Whether the run writes anything. The run of an unchanged app does not, and takes no lock.
    pub fn needs_writing(&self) -> bool {
        self.goal != Goal::Apply || self.has_changes() || self.record_update.is_out_of_date
    }
}
