//! Finds the Services whose selectors match no pod that the manifests describe.
//!
//! The server accepts such a Service, and it counts as healthy, but it sends its traffic nowhere.

mod pod_source;

use windlass_manifest::{Diagnostic, FieldPath, Node, Object, Text};
use windlass_rollout::is_canary;

use self::pod_source::{Label, PodSource, labels_in};
use crate::input::desired::{Desired, Item};
use crate::input::request::{Goal, Request};
use crate::output::plan::Plan;
use crate::output::step::Action;

/// A Service that has no pods, unless the cluster has some that the manifests do not know of.
pub struct UnmatchedService {
    pub namespace: Text,
    /// The selector as a query of the API takes it. It may hold secret values.
    pub label_selector: String,
    /// What to say if the cluster has no pod for it either.
    pub warning: Diagnostic,
    /// The labels of the matching pods that the plan replaces or deletes.
    outgoing: Vec<Vec<(String, String)>>,
}

impl UnmatchedService {
    /// Whether some of the pods that match today will be gone after the run.
    pub fn loses_pods(&self) -> bool {
        !self.outgoing.is_empty()
    }

    /// Whether this pod, which matches today, will still be there after the run.
    pub fn keeps(&self, pod: &Object) -> bool {
        let has_all = |labels: &Vec<(String, String)>| labels.iter().all(|(key, value)| pod.label(key) == Some(value));
        !self.outgoing.iter().any(has_all)
    }
}

/// The Services of `plan` that select no pod of the app, nor of what the apps before it are about to write.
pub fn unmatched_services(request: &Request, desired: &Desired, plan: &Plan) -> Vec<UnmatchedService> {
    // A repair and the steps of a canary only carry out a revision, whose own plan has had the warning.
    if request.goal != Goal::Apply || request.is_repair() || desired.additions.canary_step.is_some() {
        return Vec::new();
    }
    let objects = desired.items.iter().map(|item| &item.manifest).chain(&desired.expected);
    let has_canary = desired.set_aside.iter().any(is_canary);
    let sources: Vec<_> = objects.filter_map(PodSource::of).map(|source| PodSource { has_canary, ..source }).collect();
    let mut unmatched = Vec::new();
    for item in &desired.items {
        if item.id.is("", "Service")
            && request.includes(&item.id)
            && let Some(service) = Service::of(item)
        {
            unmatched.extend(service.check(&sources, plan));
        }
    }
    unmatched
}

/// A Service that selects pods.
struct Service<'a> {
    item: &'a Item,
    selector_node: &'a Node,
    selector: Vec<Label<'a>>,
}

impl<'a> Service<'a> {
    fn of(item: &'a Item) -> Option<Self> {
        let selector_node = item.manifest.at(&["spec", "selector"])?;
        let selector = labels_in(selector_node);
        if selector.is_empty() || item.manifest.str_at(&["spec", "type"]) == Some("ExternalName") {
            return None;
        }
        Some(Self { item, selector_node, selector })
    }

    fn check(&self, sources: &[PodSource], plan: &Plan) -> Option<UnmatchedService> {
        let namespace = &self.item.id.namespace;
        if sources.iter().any(|source| source.may_match(&self.selector) && source.may_run_in(namespace)) {
            return None;
        }
        let (nearby, elsewhere): (Vec<_>, Vec<_>) = sources.iter().partition(|source| source.may_run_in(namespace));
        let (workloads, custom): (Vec<_>, Vec<_>) = nearby.into_iter().partition(|source| source.has_template);
        let misspelt = workloads.iter().copied().find(|source| source.is_misspelt_in(&self.selector));
        if misspelt.is_none() && custom.iter().any(|source| source.is_named_in(&self.selector)) {
            return None;
        }

        let text = format!("{:#} selects no pod: none has {}", self.item.id, self.show(&self.selector, plan));
        let mut warning = Diagnostic::warning(text)
            .at(self.selector_node.position.or(self.item.manifest.position))
            .hint("make the selector and the labels of the pod template agree");
        if let Some(nearest) = misspelt.or_else(|| self.nearest(&workloads)) {
            warning = warning.note(self.near_miss(nearest, plan));
        }
        if let Some(other) = elsewhere.iter().find(|source| source.has_template && source.may_match(&self.selector)) {
            warning = warning.note(format!("the pods of {:#} match, but are in another namespace", other.object.id()));
        }
        if misspelt.is_none()
            && let Some(custom) = custom.first()
        {
            warning = warning.note(format!("all is well if the operator of {} creates such pods", custom.object.id()));
        }

        let mut outgoing = Vec::new();
        for source in self.outgoing(plan) {
            warning = warning.note(format!("the present pods of {} match, but will be gone", source.object.id()));
            outgoing.push(source.labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect());
        }
        let terms: Vec<String> = self.selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
        Some(UnmatchedService { namespace: namespace.clone(), label_selector: terms.join(","), warning, outgoing })
    }

    /// The live workloads whose pods match, and which the plan changes or deletes.
    fn outgoing<'p>(&self, plan: &'p Plan) -> Vec<PodSource<'p>> {
        let mut outgoing = Vec::new();
        for step in plan.steps().filter(|step| step.id.namespace == self.item.id.namespace) {
            if matches!(step.action, Action::Update | Action::Adopt | Action::Replace | Action::Delete)
                && let Some(source) = step.live.as_ref().and_then(PodSource::of)
                && source.has_template
                && self.selector.iter().all(|label| source.labels.contains(label))
            {
                outgoing.push(source);
            }
        }
        outgoing
    }

    /// The workload that the Service is most likely meant for: by the labels that they share, and then by its name.
    fn nearest<'s>(&self, workloads: &[&'s PodSource<'s>]) -> Option<&'s PodSource<'s>> {
        let likeness = |source: &PodSource| {
            let shared = self.selector.iter().filter(|label| source.labels.contains(label)).count();
            (shared, source.object.name() == self.item.id.name)
        };
        let nearest = workloads.iter().copied().max_by_key(|source| likeness(source))?;
        (workloads.len() == 1 || likeness(nearest) != (0, false)).then_some(nearest)
    }

    /// Says in what the labels of `source` differ from the selector.
    fn near_miss(&self, source: &PodSource, plan: &Plan) -> String {
        let mut differing = Vec::new();
        for wanted in self.selector.iter().filter(|label| !source.labels.contains(label)) {
            match source.labels.iter().find(|(key, _)| *key == wanted.0) {
                Some(label) => differing.push(*label),
                None => {
                    differing.clone_from(&source.labels);
                    break;
                }
            }
        }
        let labels = if differing.is_empty() { "no labels".into() } else { self.show(&differing, plan) };
        let place = source.position.map(|position| format!(" ({position})")).unwrap_or_default();
        format!("the pods of {} have {labels}{place}", source.object.id())
    }

    /// Labels as they may be shown.
    fn show(&self, labels: &[Label], plan: &Plan) -> String {
        let mask = |text: &str| {
            let masked = plan.redactor.mask(&self.item.id, &FieldPath::default(), &text.into());
            masked.as_str().unwrap_or_default().to_owned()
        };
        let terms: Vec<String> = labels.iter().map(|(key, value)| format!("{}={}", mask(key), mask(value))).collect();
        terms.join(", ")
    }
}
