//! Tells a rejection that an earlier step of the same plan will cure from one that will stay.

use std::time::Duration;

use windlass_manifest::{GroupKind, Node, Object, ObjectId, Text};

use crate::compare::allocations;
use crate::constraints::definition;
use crate::directives::has_option;
use crate::kinds::{defined_by, is_namespace};
use crate::{Action, KindInfo, Phase, Rejection, Step};

/// The server's caches follow a write within moments; a rejection that outlasts this is real.
const CACHE_LAG: Option<Duration> = Some(Duration::from_secs(20));

pub struct TransientRejection {
    pub reason: String,
    /// How long to retry; None is until the run's timeout.
    pub patience: Option<Duration>,
}

struct Arrival {
    id: ObjectId,
    when: (Phase, i64),
    is_new: bool,
    /// For a CRD: its kind, and the versions whose definitions this plan changes.
    defines: Option<(GroupKind, Vec<Text>)>,
    /// For a Service: the node ports and addresses that it gives up.
    frees: Vec<String>,
}

fn redefined(crd: &Object, live: Option<&Object>) -> Option<(GroupKind, Vec<Text>)> {
    let kind = defined_by(crd)?;
    let mut versions = KindInfo::from_crd(crd).versions;
    versions.retain(|version| live.is_none_or(|live| definition(live, version) != definition(crd, version)));
    Some((kind, versions))
}

fn freed(step: &Step) -> Vec<String> {
    let Some((live, after)) = step.live.as_ref().zip(step.after.as_ref()).filter(|_| step.id.is("", "Service")) else {
        return Vec::new();
    };
    allocations(live).filter(|held| !allocations(after).any(|kept| kept == *held)).collect()
}

#[derive(Default)]
pub(crate) struct PendingWrites {
    written: Vec<Arrival>,
    services: Vec<ObjectId>,
    webhooks: Vec<String>,
}

impl PendingWrites {
    /// `expected` is what other apps write before the first step.
    pub fn of<'a>(steps: impl Iterator<Item = &'a Step>, expected: &[Object]) -> Self {
        let arrival = |object: &Object| {
            let (when, defines) = ((Phase::Mirror, i64::MIN), redefined(object, None));
            Arrival { id: object.id(), when, is_new: true, defines, frees: Vec::new() }
        };
        let mut pending_writes = Self { written: expected.iter().map(arrival).collect(), ..Self::default() };
        for step in steps {
            let (id, body) = (&step.id, step.subject.as_ref().map(|subject| &subject.body));
            if id.is("", "Service") {
                pending_writes.services.push(id.clone());
            }
            let webhooks = body.or(step.live.as_ref()).map(|object| object.items_at(&["webhooks"])).unwrap_or_default();
            let names = webhooks.iter().filter_map(|webhook: &Node| webhook.str_at(&["name"]));
            pending_writes.webhooks.extend(names.map(String::from));
            if let Some(body) = body.filter(|_| step.is_change()) {
                let is_new = step.live.is_none() || step.action == Action::Replace;
                let when = (step.phase, step.wave);
                pending_writes.written.push(Arrival {
                    id: id.clone(),
                    when,
                    is_new,
                    defines: redefined(body, step.live.as_ref()),
                    frees: freed(step),
                });
            }
        }
        pending_writes
    }

    pub fn transient_rejection(&self, step: &Step, rejection: &Rejection) -> Option<TransientRejection> {
        let is_ours = self.services.iter().any(|service| rejection.names_url_of(service))
            || self.webhooks.iter().any(|name| rejection.names_webhook(name));
        if rejection.is_failed_webhook_call() && is_ours {
            return Some(TransientRejection {
                reason: "its webhook comes with this app and is not ready".into(),
                patience: None,
            });
        }
        let kind_is_missing = rejection.is_kind_missing();
        let earlier = |arrival: &&Arrival| arrival.when <= (step.phase, step.wave) && arrival.id != step.id;
        let from_arrival = self.written.iter().filter(earlier).find_map(|arrival| {
            let provides_api = arrival.defines.as_ref().is_some_and(|(kind, versions)| {
                step.id.is(&kind.group, &kind.kind) && (kind_is_missing || versions.contains(&step.version))
            }) || (arrival.id.kind == "APIService" && serves_group(&arrival.id, &step.id.group));
            let patience = if provides_api && kind_is_missing { None } else { CACHE_LAG };
            let cured = (provides_api && !rejection.is_forbidden()) || cures(arrival, step, rejection);
            cured.then(|| TransientRejection {
                reason: format!("it depends on {}, which this plan writes", arrival.id),
                patience,
            })
        });
        let may_lack_kind = step.subject.as_ref().is_some_and(|it| has_option(&it.body, SKIP_DRY_RUN));
        from_arrival.or_else(|| {
            (kind_is_missing && may_lack_kind)
                .then(|| TransientRejection { reason: "its kind is not served yet".into(), patience: None })
        })
    }
}

pub(crate) const SKIP_DRY_RUN: &str = "SkipDryRunOnMissingResource=true";

/// An APIService is named `VERSION.GROUP`.
pub(crate) fn serves_group(api_service: &ObjectId, group: &str) -> bool {
    api_service.name.split_once('.').is_some_and(|(_, served)| served == group)
}

fn cures(arrival: &Arrival, step: &Step, rejection: &Rejection) -> bool {
    let id = &arrival.id;
    let says_missing = rejection.is_about_missing_reference();
    let in_reach = id.namespace.is_empty() || id.namespace == step.id.namespace;
    match id.kind.as_str() {
        // A controller gives a new namespace its default ServiceAccount.
        _ if is_namespace(id) && id.name == step.id.namespace => {
            rejection.is_about_pod_security() || (arrival.is_new && says_missing)
        }
        "Service" if rejection.is_only_about(&arrival.frees) => true,
        "ResourceQuota" => in_reach && rejection.is_about_quota(),
        "LimitRange" => in_reach && rejection.is_about_limit_range(),
        "StorageClass" if rejection.is_about_volume_expansion() => true,
        "ValidatingAdmissionPolicy" | "ValidatingAdmissionPolicyBinding" => {
            !arrival.is_new && rejection.names_object(id)
        }
        _ => arrival.is_new && in_reach && says_missing && rejection.names_object(id),
    }
}
