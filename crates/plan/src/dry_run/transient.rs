//! Tells a rejection that an earlier step of the same plan will cure from one that will stay.

use std::time::Duration;

use windlass_manifest::{GroupKind, Object, ObjectId, Text};

use crate::dry_run::allocations::allocations;
use crate::dry_run::rejection::Rejection;
use crate::input::catalog::{KindInfo, definition};
use crate::input::directives::{Phase, SKIP_DRY_RUN, has_option};
use crate::input::kinds::{defined_by, is_namespace, serves_group};
use crate::output::step::{Action, Step};

/// How long the server's caches may take to follow a write. A rejection that outlasts this is real.
const CACHE_LAG: Duration = Duration::from_secs(20);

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
    /// The names of the app's webhooks.
    webhooks: Vec<String>,
    /// The kinds that the app's CRDs define, and whose conversion webhooks are therefore its own.
    kinds: Vec<GroupKind>,
}

struct PendingWrite {
    id: ObjectId,
    phase: Phase,
    wave: i64,
    /// The write creates the object.
    is_new: bool,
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
    pub fn of<'a>(steps: impl Iterator<Item = &'a Step>, expected: &[Object]) -> Self {
        let mut pending = Self { writes: expected.iter().map(PendingWrite::of_other_app).collect(), ..Self::default() };
        for step in steps {
            if step.id.is("", "Service") {
                pending.services.push(step.id.clone());
            }
            pending.kinds.extend(step.body().and_then(defined_by));
            if let Some(object) = step.body().or(step.live.as_ref()) {
                let names = object.items_at(&["webhooks"]).iter().filter_map(|webhook| webhook.str_at(&["name"]));
                pending.webhooks.extend(names.map(String::from));
            }
            if step.is_change()
                && let Some(body) = step.body()
            {
                pending.writes.push(PendingWrite::of_step(step, body));
            }
        }
        pending
    }

    /// Why a rejection of `step` will pass, if one of these writes explains it.
    pub fn transient_rejection(&self, step: &Step, rejection: &Rejection) -> Option<TransientRejection> {
        let is_own_conversion = rejection.is_failed_conversion() && self.kinds.contains(&step.id.group_kind());
        if is_own_conversion || (rejection.is_failed_webhook_call() && self.is_about_own_webhook(rejection)) {
            let reason = "its webhook comes with this app and is not ready".into();
            return Some(TransientRejection { reason, retry_limit: None });
        }
        let kind_is_missing = rejection.is_kind_missing();
        for write in self.writes.iter().filter(|write| write.precedes(step)) {
            let provides_api = write.provides_api_of(step, kind_is_missing);
            if (provides_api && !rejection.is_forbidden()) || write.cures(step, rejection) {
                let reason = format!("it depends on {}, which this plan writes", write.id);
                let retry_limit = if provides_api && kind_is_missing { None } else { Some(CACHE_LAG) };
                return Some(TransientRejection { reason, retry_limit });
            }
        }
        if kind_is_missing && step.body().is_some_and(|body| has_option(body, SKIP_DRY_RUN)) {
            return Some(TransientRejection { reason: "its kind is not served yet".into(), retry_limit: None });
        }
        None
    }

    fn is_about_own_webhook(&self, rejection: &Rejection) -> bool {
        self.services.iter().any(|service| rejection.names_url_of(service))
            || self.webhooks.iter().any(|name| rejection.names_webhook(name))
    }
}

impl PendingWrite {
    fn of_other_app(object: &Object) -> Self {
        Self {
            id: object.id(),
            phase: Phase::Mirror,
            wave: i64::MIN,
            is_new: true,
            redefines: Redefinition::of(object, None),
            frees: Vec::new(),
        }
    }

    fn of_step(step: &Step, body: &Object) -> Self {
        Self {
            id: step.id.clone(),
            phase: step.phase,
            wave: step.wave,
            is_new: step.live.is_none() || step.action == Action::Replace,
            redefines: Redefinition::of(body, step.live.as_ref()),
            frees: freed_by(step),
        }
    }

    /// Whether this is the write of another object, in the wave of `step` or before it.
    fn precedes(&self, step: &Step) -> bool {
        (self.phase, self.wave) <= (step.phase, step.wave) && self.id != step.id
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
            "LimitRange" => in_reach && rejection.is_about_limit_range(),
            "StorageClass" if rejection.is_about_volume_expansion() => true,
            "ValidatingAdmissionPolicy" | "ValidatingAdmissionPolicyBinding" => {
                !self.is_new && rejection.names_object(id)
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
