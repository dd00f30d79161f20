//! An object that leads to pods, and what can be told of their labels.

use windlass_manifest::{Node, Object, Position, nearest};

/// A label's key and value.
pub type Label<'a> = (&'a str, &'a str);

/// Where kinds keep the template of their pods.
const TEMPLATE_PATHS: [&[&str]; 2] = [&["spec", "template"], &["spec", "jobTemplate", "spec", "template"]];

/// The ends of the keys that controllers add to pods, whose values begin with the name of the workload.
const KEYS_OF_NAMES: [&str; 2] = ["pod-name", "job-name"];

/// The ends of the other keys that controllers add to pods.
const ADDED_KEYS: [&str; 6] = [
    "pod-template-hash",
    "controller-revision-hash",
    "controller-uid",
    "pod-index",
    "job-completion-index",
    "windlass.dev/canary",
];

/// The words in the keys of labels that pods give themselves as they run, to say which of them leads.
const ROLE_WORDS: [&str; 8] = ["role", "leader", "master", "primary", "replica", "active", "standby", "ready"];

/// The ends of the names of custom kinds that only configure something, so that no operator makes pods of them.
const KINDS_WITHOUT_PODS: [&str; 23] = [
    "Binding",
    "Certificate",
    "Class",
    "Config",
    "Definition",
    "Filter",
    "Grant",
    "Ingress",
    "Issuer",
    "Middleware",
    "Monitor",
    "Policy",
    "Role",
    "Route",
    "Rule",
    "Secret",
    "Store",
    "Template",
    "Autoscaler",
    "ScaledObject",
    "VirtualService",
    "Entry",
    "Authentication",
];

pub struct PodSource<'a> {
    pub object: &'a Object,
    /// The labels that its pods may have. A custom object may give one key several values.
    pub labels: Vec<Label<'a>>,
    /// Where the labels are written.
    pub position: Option<Position>,
    /// The object spells its pods out. Otherwise it is a custom object, whose operator labels them as it likes.
    pub has_template: bool,
    /// The app has a Canary, so that there may be pods of a canary too.
    pub has_canary: bool,
}

impl<'a> PodSource<'a> {
    pub fn of(object: &'a Object) -> Option<Self> {
        let template = template_of(object);
        let is_built_in = !object.group().contains('.') || object.group().ends_with(".k8s.io");
        // The Gateway API has a group of Kubernetes' own, but many of its controllers make pods of a Gateway.
        let is_custom = !is_built_in || object.kind() == "Gateway";
        let may_have_operator = is_custom && !KINDS_WITHOUT_PODS.iter().any(|end| object.kind().ends_with(end));
        if template.is_none() && !may_have_operator {
            return None;
        }
        let written = template.unwrap_or(object).at(&["metadata", "labels"]);
        let mut labels = written.map(labels_in).unwrap_or_default();
        if is_custom && let Some(spec) = object.get("spec") {
            collect_labels(spec, &mut labels);
        }
        labels.sort_unstable();
        labels.dedup();
        let position = written.and_then(|labels| labels.position).or(object.position);
        Some(Self { object, labels, position, has_template: template.is_some(), has_canary: false })
    }

    /// An object without a namespace may have its pods in any.
    pub fn may_run_in(&self, namespace: &str) -> bool {
        self.object.namespace_or(namespace) == namespace
    }

    /// Whether its pods match, given the labels that they may get once they exist.
    pub fn may_match(&self, selector: &[Label]) -> bool {
        let is_sure = |label: &Label| self.has(*label) || (self.has_template && self.gets_from_controller(*label));
        // A role alone could be anybody's, so it takes another label to tie the selector to these pods.
        selector.iter().any(is_sure) && selector.iter().all(|label| is_sure(label) || self.may_get_role(*label))
    }

    /// Whether the selector would match but for slips of the pen.
    pub fn is_misspelt_in(&self, selector: &[Label]) -> bool {
        let is_like = |written: &str, meant: &str| nearest(written, [meant]).is_some();
        let has_like =
            |(key, value): &Label| self.labels.iter().any(|own| is_like(key, own.0) && is_like(value, own.1));
        selector.iter().all(has_like)
    }

    /// Whether the selector speaks of this custom object: by its name, its kind or the domain of its group.
    pub fn is_named_in(&self, selector: &[Label]) -> bool {
        let kind = self.object.kind().to_lowercase();
        selector.iter().any(|(key, value)| {
            let is_of_group = key.split_once('/').is_some_and(|(domain, _)| self.object.group().ends_with(domain));
            is_of_group || value.contains(self.object.name()) || key.contains(&kind) || value.contains(&kind)
        })
    }

    /// The pods of a canary have one label with a suffix.
    fn has(&self, (key, value): Label) -> bool {
        let stable_value = value.strip_suffix("-canary").unwrap_or(value);
        self.labels.contains(&(key, value)) || (self.has_canary && self.labels.contains(&(key, stable_value)))
    }

    /// Whether the label is an elected role, and the template leaves it open or starts the pods in another such role.
    fn may_get_role(&self, (key, value): Label) -> bool {
        let written = self.labels.iter().find(|own| own.0 == key);
        is_key_of_role(key) && is_elected(value) && written.is_none_or(|(_, first)| is_elected(first))
    }

    fn gets_from_controller(&self, (key, value): Label) -> bool {
        if KEYS_OF_NAMES.iter().any(|end| key.ends_with(end)) {
            return value.starts_with(self.object.name());
        }
        ADDED_KEYS.iter().any(|end| key.ends_with(end))
    }
}

/// The entries of a map of labels.
pub fn labels_in(map: &Node) -> Vec<Label<'_>> {
    map.entries_at(&[]).filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))).collect()
}

fn template_of(object: &Object) -> Option<&Node> {
    if object.is("", "Pod") {
        return Some(object);
    }
    let mut templates = TEMPLATE_PATHS.into_iter().filter_map(|path| object.at(path));
    templates.find(|template| template.at(&["spec", "containers"]).is_some())
}

/// Collects the labels that a custom object's spec hands out, at any depth.
fn collect_labels<'a>(node: &'a Node, labels: &mut Vec<Label<'a>>) {
    for (key, child) in node.entries_at(&[]) {
        if key == "labels" || (key.ends_with("Labels") && key != "matchLabels") {
            labels.extend(labels_in(child));
        } else {
            collect_labels(child, labels);
        }
    }
    for item in node.items_at(&[]) {
        collect_labels(item, labels);
    }
}

fn is_key_of_role(key: &str) -> bool {
    let name = key.rsplit('/').next().unwrap_or(key).to_lowercase();
    ROLE_WORDS.iter().any(|word| name.contains(word))
}

/// Whether a pod takes this role as it runs. One such as `frontend` is fixed, so only the template can give it.
fn is_elected(role: &str) -> bool {
    role.to_lowercase().split(['-', '_', '.']).any(|word| {
        matches!(
            word,
            "active"
                | "false"
                | "follower"
                | "leader"
                | "master"
                | "no"
                | "passive"
                | "primary"
                | "promoted"
                | "reader"
                | "ready"
                | "replica"
                | "secondary"
                | "slave"
                | "standby"
                | "true"
                | "writer"
                | "yes"
        )
    })
}
