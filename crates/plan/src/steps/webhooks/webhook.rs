//! The app's admission webhooks, and the objects that serve each.

use std::collections::BTreeSet;

use windlass_manifest::{Node, Object, ObjectId};

use crate::input::inputs::Inputs;
use crate::input::kinds::{keeps_pods_running, references};
use crate::output::step::Step;

/// The kinds that a workload may depend on without naming the object.
const SUPPORTING_KINDS: [&str; 10] = [
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "ClusterRole",
    "ClusterRoleBinding",
    "NetworkPolicy",
    "PersistentVolumeClaim",
    "PriorityClass",
    "ResourceQuota",
    "LimitRange",
];

/// One entry of a webhook configuration, as it is registered or as the manifests have it.
pub(crate) struct Webhook<'a> {
    pub configuration: ObjectId,
    pub entry: &'a Node,
    /// The entry is read from the cluster, and not from the manifests.
    pub is_registered: bool,
    /// The app's workloads whose pods its Service selects.
    pub workloads: BTreeSet<ObjectId>,
    /// Its Service, those workloads, and the ConfigMaps and Secrets that they read.
    pub parts: BTreeSet<ObjectId>,
    /// Its Service is the app's, but selects pods that no workload of the app has. An operator may make them.
    pub(super) has_unknown_pods: bool,
}

pub(crate) fn is_configuration(id: &ObjectId) -> bool {
    id.group == "admissionregistration.k8s.io" && id.kind.ends_with("WebhookConfiguration")
}

pub(super) fn is_policy(id: &ObjectId) -> bool {
    id.is("admissionregistration.k8s.io", "ValidatingAdmissionPolicy")
}

/// The ValidatingAdmissionPolicies that the app owns, as they are in the cluster.
pub(crate) fn own_policies<'a>(inputs: &Inputs<'a>) -> Vec<&'a Object> {
    let ids = inputs.snapshot.record.inventory.keys().filter(|id| is_policy(id));
    ids.filter_map(|id| inputs.live(id).filter(|live| inputs.owns(id, live))).collect()
}

/// The webhooks of the manifests, and the registered ones of each configuration that the app owns or declares.
pub(crate) fn own_webhooks<'a>(inputs: &Inputs<'a>) -> Vec<Webhook<'a>> {
    let declared = || inputs.desired.items.iter().map(|item| &item.id);
    if !declared().chain(inputs.snapshot.record.inventory.keys()).any(is_configuration) {
        return Vec::new();
    }
    let mut objects: Vec<_> = inputs.desired.items.iter().map(|item| (&item.id, &item.manifest, false)).collect();
    let ids: BTreeSet<_> = declared().chain(inputs.snapshot.record.inventory.keys()).collect();
    for id in ids {
        if let Some(live) = inputs.live(id)
            && (inputs.owns(id, live) || declared().any(|declared| declared == id))
        {
            objects.push((id, live, true));
        }
    }
    let all: Vec<_> = objects.iter().map(|(id, object, _)| (*id, *object)).collect();

    let mut webhooks = Vec::new();
    for (id, object, is_registered) in objects.into_iter().filter(|(id, ..)| is_configuration(id)) {
        for entry in object.items_at(&["webhooks"]) {
            webhooks.push(Webhook::new(id, entry, is_registered, &all));
        }
    }
    webhooks
}

impl<'a> Webhook<'a> {
    /// `objects` are the app's, each both as it is declared and as it is live.
    fn new(configuration: &ObjectId, entry: &'a Node, is_registered: bool, objects: &[(&ObjectId, &Object)]) -> Self {
        let mut webhook = Self {
            configuration: configuration.clone(),
            entry,
            is_registered,
            workloads: BTreeSet::new(),
            parts: BTreeSet::new(),
            has_unknown_pods: false,
        };
        let Some(service) = webhook.service() else { return webhook };
        let versions = objects.iter().filter(|(id, _)| **id == service);
        let selectors: Vec<_> = versions.filter_map(|(_, object)| object.at(&["spec", "selector"])).collect();
        for (id, object) in objects {
            let is_workload = id.namespace == service.namespace && keeps_pods_running(object);
            if is_workload && selectors.iter().any(|selector| selects(selector, object)) {
                webhook.workloads.insert((*id).clone());
                webhook.parts.insert((*id).clone());
                webhook.parts.extend(references(object));
            }
        }
        webhook.has_unknown_pods = !selectors.is_empty() && webhook.workloads.is_empty();
        webhook.parts.insert(service);
        webhook
    }

    pub fn name(&self) -> &'a str {
        self.entry.str_at(&["name"]).unwrap_or_default()
    }

    /// Whether a request is rejected if the webhook does not answer, which is the default.
    pub fn fails_closed(&self) -> bool {
        self.entry.str_at(&["failurePolicy"]) != Some("Ignore")
    }

    pub(super) fn service(&self) -> Option<ObjectId> {
        let field = |name| self.entry.str_at(&["clientConfig", "service", name]);
        Some(ObjectId::new("", "Service", field("namespace")?, field("name")?))
    }

    /// Whether one server answers for both, so that they are down together.
    pub fn has_server_of(&self, other: &Self) -> bool {
        self.service() == other.service() && self.host() == other.host()
    }

    fn host(&self) -> Option<&str> {
        self.entry.str_at(&["clientConfig", "url"])?.split('/').nth(2)
    }

    /// Whether a write to the object of `step` could bring the webhook up.
    pub fn may_depend_on(&self, step: &Step) -> bool {
        let is_supporting = !self.workloads.is_empty() && SUPPORTING_KINDS.contains(&step.id.kind.as_str());
        self.parts.contains(&step.id) || is_supporting
    }
}

/// The pod template of a workload, or a Pod itself.
pub(super) fn pod_template(workload: &Object) -> Option<&Node> {
    if workload.is("", "Pod") { Some(workload) } else { workload.at(&["spec", "template"]) }
}

fn selects(selector: &Node, workload: &Object) -> bool {
    let Some(template) = pod_template(workload) else { return false };
    let mut wanted = selector.entries_at(&[]).peekable();
    wanted.peek().is_some() && wanted.all(|(key, value)| template.at(&["metadata", "labels", key]) == Some(value))
}
