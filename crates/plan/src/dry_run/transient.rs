//! Tells a rejection that an earlier step of the same plan will cure from one that will stay.

use std::collections::HashMap;
use std::time::Duration;

use windlass_manifest::{GroupKind, Object, ObjectId, Text};

use crate::dry_run::allocations::allocations;
use crate::dry_run::policies::PolicyInputs;
use crate::dry_run::rejection::Rejection;
use crate::input::catalog::{KindInfo, definition};
use crate::input::directives::{Phase, SKIP_DRY_RUN, has_option};
use crate::input::kinds::{defined_by, is_mutator, is_namespace, rolls_pods, runs_to_completion, serves_group};
use crate::input::lookups::Lookups;
use crate::output::step::{Action, Step};
use crate::steps::webhooks::Webhook;

/// How long the server's caches may take to follow a write. A rejection that outlasts this is real.
const CACHE_LAG: Duration = Duration::from_secs(20);
/// How long the old pods of a webhook may go on answering while new ones take their place.
const WEBHOOK_ROLLOUT: Duration = Duration::from_secs(120);

/// A rejection that is expected to pass.
pub struct TransientRejection {
    pub reason: String,
    /// How long to retry; None is until the run's timeout.
    pub retry_limit: Option<Duration>,
}

/// What a plan and the app's dependencies write, as far as that may cure a rejection.
#[derive(Default)]
pub(crate) struct PendingWrites {
    writes: Vec<PendingWrite>,
    /// The app's Services, any of which may be behind a webhook.
    services: Vec<ObjectId>,
    /// The names of the app's webhooks, each with the objects that decide what it answers.
    webhooks: HashMap<String, Vec<ObjectId>>,
    /// What the policies that have rejected a dry run read, by the names of their bindings.
    policies: HashMap<String, PolicyInputs>,
    /// The kinds that the app's CRDs define, and whose conversion webhooks are therefore its own.
    kinds: Vec<GroupKind>,
}

struct PendingWrite {
    id: ObjectId,
    phase: Phase,
    wave: i64,
    /// The write creates the object.
    is_new: bool,
    /// The write changes the object's labels or annotations.
    relabels: bool,
    /// For a CRD, what the write defines anew.
    redefines: Option<Redefinition>,
    /// For a Service, the node ports and addresses that it gives up.
    frees: Vec<String>,
}

/// The kind of a CRD, and the versions whose definitions a write changes.
struct Redefinition {
    kind: GroupKind,
    versions: Vec<Text>,
}

impl PendingWrites {
    /// Collects the writes of `steps`. `expected` is what other apps write before the first of them.
    pub fn of<'a>(steps: impl Iterator<Item = &'a Step>, expected: &[Object], webhooks: &[Webhook]) -> Self {
        let mut pending = Self { writes: expected.iter().map(PendingWrite::of_other_app).collect(), ..Self::default() };
        for step in steps {
            if step.id.is("", "Service") {
                pending.services.push(step.id.clone());
            }
            pending.kinds.extend(step.body().and_then(defined_by));
            if !step.writes.is_empty() && (step.body().is_some() || step.action == Action::Delete) {
                pending.writes.push(PendingWrite::of_step(step));
            }
        }
        for webhook in webhooks {
            let parts = pending.webhooks.entry(webhook.name().into()).or_default();
            parts.extend(webhook.parts.iter().chain([&webhook.configuration]).cloned());
        }
        pending
    }

    /// Looks up the policies behind `rejections`, to know which of the writes matter to them.
    pub fn study_policies<'a>(&mut self, rejections: impl Iterator<Item = &'a Rejection>, lookups: &Lookups) {
        for rejection in rejections {
            if let Some((_, binding)) = rejection.denying_policy()
                && let Some(inputs) = PolicyInputs::of(rejection, lookups)
            {
                self.policies.insert(binding.into(), inputs);
            }
        }
    }

    /// Why a rejection of `step` will pass, if one of these writes explains it.
    pub fn transient_rejection(&self, step: &Step, rejection: &Rejection) -> Option<TransientRejection> {
        let is_own_conversion = rejection.is_failed_conversion() && self.kinds.contains(&step.id.group_kind());
        if is_own_conversion || (rejection.is_failed_webhook_call() && self.is_about_own_webhook(rejection)) {
            let reason = "its webhook comes with this app and is not ready".into();
            return Some(TransientRejection { reason, retry_limit: None });
        }
        let kind_is_missing = rejection.is_kind_missing();
        let is_from_new_crd = self.is_from_new_crd(step, rejection);
        for write in self.writes.iter().filter(|write| write.precedes(step)) {
            let is_answered_by_it = write.redefines.is_some() && is_from_new_crd;
            let provides_api = write.provides_api_of(step, kind_is_missing) && !is_answered_by_it;
            let reason = || format!("it depends on {}, which this plan writes", write.id);
            if self.changes_denying_webhook(write, rejection) {
                return Some(TransientRejection { reason: reason(), retry_limit: Some(WEBHOOK_ROLLOUT) });
            }
            if (provides_api && !rejection.is_forbidden()) || write.cures(step, rejection) {
                let retry_limit = if provides_api && kind_is_missing { None } else { Some(CACHE_LAG) };
                return Some(TransientRejection { reason: reason(), retry_limit });
            }
        }
        if let Some(write) = self.writes.iter().find(|write| self.may_sway_admission(write, step, rejection)) {
            let reason = format!("admission refuses it now, and may accept it after {}", write.id);
            return Some(TransientRejection { reason, retry_limit: Some(CACHE_LAG) });
        }
        if kind_is_missing && step.body().is_some_and(|body| has_option(body, SKIP_DRY_RUN)) {
            return Some(TransientRejection { reason: "its kind is not served yet".into(), retry_limit: None });
        }
        None
    }

    /// Whether the CRD that `step` was dry-run under cannot have given this rejection, so that waiting for the server to
    /// take up the new one is of no use.
    fn is_from_new_crd(&self, step: &Step, rejection: &Rejection) -> bool {
        let may_yet_be_mended = self.writes.iter().any(|write| is_mutator(&write.id) && write.precedes(step));
        let is_news = match &step.rejection {
            Some(earlier) => earlier.rules_out(rejection),
            // Only a dry run that was accepted gives a size.
            None => step.stored_size.is_some() && rejection.is_about_values(),
        };
        rejection.is_too_large() || (is_news && !may_yet_be_mended)
    }

    fn is_about_own_webhook(&self, rejection: &Rejection) -> bool {
        self.services.iter().any(|service| rejection.names_url_of(service))
            || self.webhooks.keys().any(|name| rejection.names_webhook(name))
    }

    fn changes_denying_webhook(&self, write: &PendingWrite, rejection: &Rejection) -> bool {
        self.webhooks.iter().any(|(name, parts)| rejection.is_denial_by(name) && parts.contains(&write.id))
    }

    /// Whether admission may judge `step` otherwise after `write`.
    fn may_sway_admission(&self, write: &PendingWrite, step: &Step, rejection: &Rejection) -> bool {
        if !write.precedes(step) {
            return false;
        }
        let id = &write.id;
        if is_namespace(id) && (write.is_new || id.name == step.id.namespace) {
            // Its labels choose the policies and webhooks that apply within it.
            return write.relabels && (rejection.is_from_policy() || rejection.is_failed_admission_call());
        }
        let is_in_earlier_wave = (write.phase, write.wave) < (step.phase, step.wave);
        let mutates = is_mutator(id);
        if !rejection.is_from_policy() {
            let is_about_values = rejection.is_about_quota() || rejection.is_about_limit_range();
            return is_in_earlier_wave
                && ((mutates && (is_about_values || rejection.is_about_pod_security()))
                    || (rejection.is_about_quota() && write.may_free_quota_for(step)));
        }
        match rejection.denying_policy().and_then(|(_, binding)| self.policies.get(binding)) {
            Some(inputs) => {
                let may_write_inputs = runs_to_completion(id) && inputs.has_any();
                inputs.include(id, &step.id) || (is_in_earlier_wave && (mutates || may_write_inputs))
            }
            // A webhook may read anything.
            None => is_in_earlier_wave || rejection.names_object(id),
        }
    }
}

impl PendingWrite {
    fn of_other_app(object: &Object) -> Self {
        Self {
            id: object.id(),
            phase: Phase::Mirror,
            wave: i64::MIN,
            is_new: true,
            // It is not known what the object was like before, so any but a bare one may have new labels.
            relabels: object.at(&["metadata", "labels"]).is_some(),
            redefines: Redefinition::of(object, None),
            frees: Vec::new(),
        }
    }

    fn of_step(step: &Step) -> Self {
        Self {
            id: step.id.clone(),
            phase: step.phase,
            wave: step.wave,
            is_new: step.live.is_none() || step.action == Action::Replace,
            relabels: step.changes_field(&["metadata"]),
            redefines: step.body().and_then(|body| Redefinition::of(body, step.live.as_ref())),
            frees: freed_by(step),
        }
    }

    /// Whether this is the write of another object, in the wave of `step` or before it.
    fn precedes(&self, step: &Step) -> bool {
        (self.phase, self.wave) <= (step.phase, step.wave) && self.id != step.id
    }

    /// Whether this changes or removes an object that counts against the same quota as that of `step`.
    fn may_free_quota_for(&self, step: &Step) -> bool {
        let uses_the_same = self.id.kind == step.id.kind || (step.id.is("", "Pod") && rolls_pods(&self.id));
        // A ConfigMap or Secret counts as one, whatever it holds.
        let is_only_counted = matches!(self.id.kind.as_str(), "ConfigMap" | "Secret");
        !self.is_new && self.id.namespace == step.id.namespace && uses_the_same && !is_only_counted
    }

    /// Whether this is a CRD or an APIService that brings or changes the API that `step` writes to.
    fn provides_api_of(&self, step: &Step, kind_is_missing: bool) -> bool {
        match &self.redefines {
            Some(Redefinition { kind, versions }) => {
                step.id.is(&kind.group, &kind.kind) && (kind_is_missing || versions.contains(&step.version))
            }
            None => self.id.kind == "APIService" && serves_group(&self.id, &step.id.group),
        }
    }

    /// Whether the rejection of `step` is about this object being missing, or as it is now.
    fn cures(&self, step: &Step, rejection: &Rejection) -> bool {
        let id = &self.id;
        let was_missing = self.is_new && rejection.is_about_missing_reference();
        if is_namespace(id) && id.name == step.id.namespace {
            // A controller gives a new namespace its default ServiceAccount.
            return was_missing || rejection.is_about_pod_security();
        }
        let in_reach = id.namespace.is_empty() || id.namespace == step.id.namespace;
        match id.kind.as_str() {
            "Service" if rejection.is_only_about(&self.frees) => true,
            "ResourceQuota" => in_reach && rejection.is_about_quota(),
            "LimitRange" => in_reach && (rejection.is_about_limit_range() || rejection.is_about_unstated_resources()),
            "PriorityClass" => rejection.is_forbidden() && rejection.names_object(id),
            "StorageClass" if rejection.is_about_volume_expansion() => true,
            "ValidatingAdmissionPolicy" => !self.is_new && rejection.names_object(id),
            "ValidatingAdmissionPolicyBinding" => {
                !self.is_new && rejection.denying_policy().is_some_and(|(_, binding)| id.name == binding)
            }
            _ => in_reach && was_missing && rejection.names_object(id),
        }
    }
}

impl Redefinition {
    fn of(crd: &Object, live: Option<&Object>) -> Option<Self> {
        let kind = defined_by(crd)?;
        let mut versions = KindInfo::from_crd(crd).versions;
        if let Some(live) = live {
            versions.retain(|version| definition(live, version) != definition(crd, version));
        }
        Some(Self { kind, versions })
    }
}

fn freed_by(step: &Step) -> Vec<String> {
    if !step.id.is("", "Service") {
        return Vec::new();
    }
    let (Some(live), Some(after)) = (&step.live, &step.after) else { return Vec::new() };
    let kept = allocations(after);
    allocations(live).into_iter().filter(|held| !kept.contains(held)).collect()
}
