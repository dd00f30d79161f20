//! The objects that a run has to get past a webhook, and whether the webhook may be asked about them.

use serde_json::json;
use windlass_manifest::{Node, Object, ObjectId};

use super::pods::lacks_pods;
use super::webhook::{Webhook, pod_template};
use crate::input::directives::Phase;
use crate::input::inputs::Inputs;
use crate::input::kinds::meets_expression;
use crate::output::step::Step;
use crate::record::marks::{App, RECORD_LABEL};

/// What controllers make for a workload, each under a name that starts with the workload's.
const MADE_FOR_WORKLOADS: [(&str, &str); 3] = [("", "pods"), ("apps", "replicasets"), ("apps", "controllerrevisions")];
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// One object, or all of a kind whose names start alike.
#[derive(Clone)]
pub(super) struct Subject {
    group: String,
    resource: String,
    namespace: String,
    /// The start of the names. A whole name is followed by `/`.
    name: String,
    /// The labels that the object has, or will have.
    labels: Vec<Node>,
}

impl Subject {
    /// The text that the key of each such object starts with. A key is `GROUP/RESOURCE/NAMESPACE/NAME/`.
    pub fn key(&self) -> String {
        format!("{}/{}/{}/{}", self.group, self.resource, self.namespace, self.name)
    }

    fn sibling(&self, (group, resource): (&str, &str), name: String) -> Self {
        Self { group: group.into(), resource: resource.into(), name, ..self.clone() }
    }

    pub fn of_lock(app: &App) -> Self {
        Self {
            group: "coordination.k8s.io".into(),
            resource: "leases".into(),
            namespace: app.namespace.clone(),
            name: format!("{}/", app.record_name()),
            labels: vec![json!({RECORD_LABEL: app.name}).into()],
        }
    }

    /// The app's record, revisions, key and lock.
    pub fn of_record(app: &App) -> Vec<Self> {
        let lock = Self::of_lock(app);
        let attached = format!("{}.", app.record_name());
        vec![
            lock.sibling(("", "configmaps"), lock.name.clone()),
            lock.sibling(("", "configmaps"), attached.clone()),
            lock.sibling(("", "secrets"), attached),
            lock,
        ]
    }

    /// What leads from a Service to its pods. A controller has to write it whenever those change.
    pub fn of_endpoints(service: &ObjectId, labels: Vec<Node>) -> [Self; 2] {
        let endpoints = Self {
            group: String::new(),
            resource: "endpoints".into(),
            namespace: service.namespace.to_string(),
            name: format!("{}/", service.name),
            labels,
        };
        [endpoints.sibling(("discovery.k8s.io", "endpointslices"), format!("{}-", service.name)), endpoints]
    }

    /// What controllers make for the object of a step, and last the object itself.
    pub fn of_step(step: &Step, inputs: &Inputs) -> Vec<Self> {
        let id = &step.id;
        let versions: Vec<&Object> = step.body().into_iter().chain(&step.live).collect();
        let planned_plural = step.payload.as_ref().map(|payload| &payload.plural);
        let served_plural = inputs.catalog.kinds.get(&id.group_kind()).map(|kind| &kind.plural);
        let generated = step.body().and_then(|body| body.metadata("generateName")).filter(|_| step.is_hook);
        let stem = generated.map_or_else(|| format!("{}-", id.name), String::from);
        let object = Self {
            group: id.group.to_string(),
            resource: planned_plural.or(served_plural).map(ToString::to_string).unwrap_or_default(),
            namespace: id.namespace.to_string(),
            name: generated.map_or_else(|| format!("{}/", id.name), String::from),
            labels: versions.iter().map(|object| labels_of(object)).collect(),
        };

        let mut subjects = Vec::new();
        let templates: Vec<_> = versions.iter().filter_map(|object| pod_template(object)).collect();
        if !templates.is_empty() && !id.is("", "Pod") {
            let made = Self { labels: templates.into_iter().map(labels_of).collect(), ..object.clone() };
            subjects.extend(MADE_FOR_WORKLOADS.map(|kind| made.sibling(kind, stem.clone())));
        }
        for claim in step.body().map_or(&[][..], |body| body.items_at(&["spec", "volumeClaimTemplates"])) {
            let start = format!("{}-{stem}", claim.str_at(&["metadata", "name"]).unwrap_or_default());
            subjects.push(object.sibling(("", "persistentvolumeclaims"), start));
        }
        if id.is("apps", "Deployment") && !inputs.desired.canaries().is_empty() {
            subjects.push(object.sibling(("apps", "deployments"), format!("{stem}canary/")));
        }
        if id.is("", "Service") {
            subjects.extend(Self::of_endpoints(id, object.labels.clone()));
        }
        if id.is("", "Service") && step.live.is_none() {
            // The server stores the address that it gives to a new Service.
            let address = object.sibling(("networking.k8s.io", "ipaddresses"), String::new());
            subjects.push(Self { namespace: String::new(), ..address });
        }
        if id.is("", "Namespace") {
            // A request about a Namespace counts as one within it.
            subjects.push(Self { namespace: id.name.to_string(), ..object.clone() });
        }
        subjects.push(object);
        subjects
    }
}

pub(super) fn labels_of(object: &Node) -> Node {
    object.at(&["metadata", "labels"]).cloned().unwrap_or_default()
}

/// Whether something has yet to be written for the step, by the run or by its workload's controller.
pub(super) fn is_outstanding(step: &Step) -> bool {
    step.phase != Phase::SyncFail && (step.is_change() || step.live.as_ref().is_some_and(lacks_pods))
}

/// What must be admitted before the last of `needed` can have its effect: those steps, and all of earlier waves.
pub(super) fn on_the_way_to<'s>(needed: &[&'s Step], steps: &'s [Step]) -> Vec<&'s Step> {
    let Some(last) = needed.iter().map(|step| (step.phase, step.wave)).max() else { return Vec::new() };
    let earlier = steps.iter().filter(|step| (step.phase, step.wave) < last && is_outstanding(step));
    earlier.chain(needed.iter().copied()).collect()
}

impl Webhook<'_> {
    /// Whether the webhook may be asked about `subject`. Conditions, and labels of a namespace other than its name,
    /// are taken to match.
    pub(super) fn may_intercept(&self, subject: &Subject) -> bool {
        let covers = |rule: &Node| {
            let mut resources = strings(rule, "resources").filter_map(|resource| resource.split('/').next());
            let is_cluster_wide = subject.namespace.is_empty() || subject.resource == "namespaces";
            rule.str_at(&["scope"]) != Some(if is_cluster_wide { "Namespaced" } else { "Cluster" })
                && strings(rule, "apiGroups").any(|group| group == "*" || group == subject.group)
                && resources.any(|resource| resource == "*" || resource == subject.resource)
        };
        let namespace: Node = json!({NAMESPACE_NAME: subject.namespace}).into();
        let is_known = |key: &str| key == NAMESPACE_NAME && !subject.namespace.is_empty();
        self.entry.items_at(&["rules"]).iter().any(covers)
            && may_match(self.entry.get("namespaceSelector"), &namespace, is_known)
            && subject.labels.iter().any(|labels| may_match(self.entry.get("objectSelector"), labels, |_| true))
    }
}

fn strings<'a>(node: &'a Node, field: &str) -> impl Iterator<Item = &'a str> {
    node.items_at(&[field]).iter().filter_map(Node::as_str)
}

/// Whether `labels` meet those requirements of a label selector whose keys are known.
fn may_match(selector: Option<&Node>, labels: &Node, is_known: impl Fn(&str) -> bool) -> bool {
    let Some(selector) = selector else { return true };
    let holds = |expression: &Node| {
        let key = expression.str_at(&["key"]).unwrap_or_default();
        !is_known(key) || meets_expression(labels.str_at(&[key]), expression)
    };
    selector.entries_at(&["matchLabels"]).all(|(key, value)| !is_known(key) || labels.get(key) == Some(value))
        && selector.items_at(&["matchExpressions"]).iter().all(holds)
}
