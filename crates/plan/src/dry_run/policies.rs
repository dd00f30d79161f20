//! What a ValidatingAdmissionPolicy reads beside the object, and so which writes could change its verdict.

use windlass_manifest::{GroupKind, Object, ObjectId};

use crate::dry_run::rejection::Rejection;
use crate::input::lookups::{Lookups, Query};

/// What a policy consults under one binding.
pub(super) struct PolicyInputs {
    params: Option<Params>,
    asks_authorizer: bool,
}

/// The objects that are a policy's parameters.
struct Params {
    kind: GroupKind,
    /// None if they are chosen by their labels.
    name: Option<String>,
    /// None stands for the namespace of the object that is judged.
    namespace: Option<String>,
}

impl PolicyInputs {
    /// Reads the policy and the binding that have denied a request. Returns None if they cannot be read.
    pub fn of(rejection: &Rejection, lookups: &Lookups) -> Option<Self> {
        let (policy, binding) = rejection.denying_policy()?;
        let find = |kind, name| {
            let id = ObjectId::new("admissionregistration.k8s.io", kind, "", name);
            lookups.find(Query::one(&id)).ok()?.first()
        };
        let (policy, binding) =
            (find("ValidatingAdmissionPolicy", policy), find("ValidatingAdmissionPolicyBinding", binding));
        let (policy, binding) = (policy?, binding?);
        let asks_authorizer = policy.get("spec").is_some_and(|spec| spec.to_json().contains("authorizer"));
        Some(Self { params: Params::of(policy, binding), asks_authorizer })
    }

    /// Whether the verdict on the object `judged` may depend on the object `other`.
    pub fn include(&self, other: &ObjectId, judged: &ObjectId) -> bool {
        let is_param = self.params.as_ref().is_some_and(|params| {
            let namespace = params.namespace.as_deref().unwrap_or(&judged.namespace);
            other.group_kind() == params.kind
                && params.name.as_ref().is_none_or(|name| other.name == name.as_str())
                && (other.namespace.is_empty() || other.namespace == namespace)
        });
        is_param || (self.asks_authorizer && other.group == "rbac.authorization.k8s.io")
    }

    /// Whether the verdict depends on any object that a hook could change.
    pub fn has_any(&self) -> bool {
        self.params.is_some() || self.asks_authorizer
    }
}

impl Params {
    fn of(policy: &Object, binding: &Object) -> Option<Self> {
        let api_version = policy.str_at(&["spec", "paramKind", "apiVersion"])?;
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let reference = |field| binding.str_at(&["spec", "paramRef", field]).map(String::from);
        Some(Self {
            kind: GroupKind::new(group, policy.str_at(&["spec", "paramKind", "kind"])?),
            name: reference("name"),
            namespace: reference("namespace"),
        })
    }
}
