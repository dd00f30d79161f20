//! Gathers what explains an unhealthy object: its pod's state, events and last log lines. All of it is optional.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use windlass_health::{self as health, PodTrouble, TroubleKind};
use windlass_manifest::{Node, Object};
use windlass_plan::{Redactor, is_secret, referenced_by};

use crate::cluster::{Call, Cluster, Collection};

/// What the kubelet sends in place of a log that is gone, with the status 200.
const NO_LOG: &str = "unable to retrieve container logs";
const LOG_LINES: &str = "10";
const LOG_BYTES: &str = "1048576";
const LONGEST_LINE: usize = 500;
const MOST_EVENTS: usize = 3;

/// The labels by which a workload selects its pods. If there are none, all pods are selected.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PodSelector(Vec<(String, String)>);

impl PodSelector {
    pub fn of(workload: &Object) -> Self {
        let labels = workload.entries_at(&["spec", "selector", "matchLabels"]);
        Self(labels.filter_map(|(key, value)| Some((key.to_string(), value.as_str()?.into()))).collect())
    }

    pub fn by(label: &str, value: &str) -> Self {
        Self(vec![(label.into(), value.into())])
    }

    pub fn selects_all(&self) -> bool {
        self.0.is_empty()
    }

    pub fn selects(&self, pod: &Object) -> bool {
        self.0.iter().all(|(key, value)| pod.label(key) == Some(value))
    }

    /// The selector as the value of the query parameter `labelSelector`.
    pub fn to_query(&self) -> String {
        let terms: Vec<_> = self.0.iter().map(|(key, value)| format!("{key}={value}")).collect();
        terms.join(",")
    }

    /// A few queries that together select all that `selectors` do, and little else.
    ///
    /// Workloads mostly select by the same label, such as `app`, and one query can name many of its values.
    pub fn to_few_queries(selectors: &[Self]) -> Vec<String> {
        const VALUES_IN_A_QUERY: usize = 100;
        if let [only] = selectors {
            return vec![only.to_query()];
        }
        let mut values_of = BTreeMap::<&str, BTreeSet<&str>>::new();
        for (key, value) in selectors.iter().flat_map(|selector| &selector.0) {
            values_of.entry(key).or_default().insert(value);
        }
        // The label with the most values tells workloads apart best.
        let mut chosen = BTreeMap::<&str, BTreeSet<&str>>::new();
        for selector in selectors {
            let labels = selector.0.iter().filter(|(_, value)| !value.is_empty());
            let Some((key, value)) = labels.max_by_key(|(key, _)| values_of.get(key.as_str()).map(BTreeSet::len))
            else {
                return vec![String::new()];
            };
            chosen.entry(key).or_default().insert(value);
        }
        let mut queries = Vec::new();
        for (key, values) in chosen {
            for some in Vec::from_iter(values).chunks(VALUES_IN_A_QUERY) {
                queries.push(format!("{key} in ({})", some.join(",")));
            }
        }
        queries
    }
}

/// The collections that must be read to find the pods of `workload`. There are none for a kind without pods.
pub(crate) fn pod_collections(workload: &Object) -> Vec<Collection> {
    let pods = Collection::new("", "v1", "Pod", workload.namespace());
    match (workload.group(), workload.kind()) {
        ("apps", "Deployment") | ("argoproj.io", "Rollout") => {
            vec![pods, Collection::new("apps", "v1", "ReplicaSet", workload.namespace())]
        }
        ("apps", "StatefulSet" | "DaemonSet" | "ReplicaSet") | ("batch", "Job") | ("", "Pod") => vec![pods],
        _ => Vec::new(),
    }
}

pub(crate) fn describe(pod: &Object, trouble: &PodTrouble) -> String {
    let container = trouble.container.as_ref().map(|name| format!(", container {name}")).unwrap_or_default();
    format!("{}{container}: {}", pod.id(), trouble.message)
}

/// Returns the lines to print under a report on `object`, with secret values masked.
pub(crate) async fn gather(cluster: &Cluster, object: &Object, redactor: &Redactor) -> Vec<String> {
    let Some((pod, trouble)) = worst_pod(cluster, object).await else {
        let mut notes = replica_failures(object);
        notes.extend(warning_events(cluster, object).await);
        return notes.iter().map(|note| redactor.redact(note)).collect();
    };
    of_pod(cluster, &pod, &trouble, redactor).await
}

/// Returns a line that describes a pod's trouble, and then its events and the end of its log.
pub(crate) async fn of_pod(cluster: &Cluster, pod: &Object, trouble: &PodTrouble, redactor: &Redactor) -> Vec<String> {
    let (events, log, redactor) = futures::join!(
        warning_events(cluster, pod),
        last_log_lines(cluster, pod, trouble),
        knowing_secrets_of(cluster, pod, redactor)
    );
    let mut notes = vec![redactor.redact_to_line(&describe(pod, trouble))];
    // A container that runs and is in no crash loop has got over its back-off.
    let is_past = |event: &str| {
        trouble.kind == TroubleKind::NotReady && trouble.is_running && event.starts_with("event: BackOff:")
    };
    notes.extend(events.iter().filter(|event| !is_past(event)).map(|event| redactor.redact(event)));
    for line in redactor.redact(&log).lines() {
        notes.push(format!("log: {}", line.chars().take(LONGEST_LINE).collect::<String>()));
    }
    notes
}

/// Returns what the controller says of pods that it could not create.
fn replica_failures(workload: &Object) -> Vec<String> {
    let conditions = workload.items_at(&["status", "conditions"]).iter();
    let failures = conditions.filter(|condition| condition.str_at(&["type"]) == Some("ReplicaFailure"));
    failures.filter_map(|condition| condition.str_at(&["message"])).map(String::from).collect()
}

/// Finds the current pod that best explains a failure. A pod with a specific problem is preferred to one that is only
/// not ready. Among equals, the pod with the most restarts is chosen, and then the newest.
async fn worst_pod(cluster: &Cluster, workload: &Object) -> Option<(Object, PodTrouble)> {
    pods_in_trouble(cluster, workload).await.into_iter().max_by_key(|(pod, trouble)| {
        (trouble.kind != TroubleKind::NotReady, trouble.restarts, pod.metadata("creationTimestamp").map(String::from))
    })
}

/// Returns the current pods of `workload` that are not ready or have failed.
async fn pods_in_trouble(cluster: &Cluster, workload: &Object) -> Vec<(Object, PodTrouble)> {
    let selector = PodSelector::of(workload).to_query();
    let filter = Some(("labelSelector", selector.as_str()));
    let collections = pod_collections(workload);
    let listings = join_all(collections.iter().map(|collection| cluster.list(collection, filter))).await;
    let objects = listings.into_iter().filter_map(Result::ok).flat_map(|listing| listing.objects);
    let (pods, replica_sets): (Vec<_>, Vec<_>) = objects.partition(|object| object.kind() == "Pod");
    let current = pods.into_iter().filter(|pod| health::is_current_pod(workload, pod, &replica_sets));
    current.filter_map(|pod| health::pod_trouble(&pod).map(|trouble| (pod, trouble))).collect()
}

/// Returns a line for each of the latest Events that warn of `object`.
async fn warning_events(cluster: &Cluster, object: &Object) -> Vec<String> {
    let selector = format!("involvedObject.uid={},type=Warning", object.metadata("uid").unwrap_or_default());
    let collection = Collection::new("", "v1", "Event", object.namespace());
    let Ok(listing) = cluster.list(&collection, Some(("fieldSelector", &selector))).await else { return Vec::new() };
    let mut events = listing.objects;
    events.sort_by_key(|event| event.str_at(&["lastTimestamp"]).or(event.str_at(&["eventTime"])).map(String::from));
    let mut lines = Vec::new();
    for event in &events {
        let text = |field| event.str_at(&[field]).unwrap_or_default().trim();
        lines.push(format!("event: {}: {}", text("reason"), text("message")));
    }
    lines.dedup();
    lines.split_off(lines.len().saturating_sub(MOST_EVENTS))
}

async fn last_log_lines(cluster: &Cluster, pod: &Object, trouble: &PodTrouble) -> String {
    let Some(container) = &trouble.container else { return String::new() };
    let Ok(url) = cluster.object_url(&pod.id(), "v1") else { return String::new() };
    // Both logs are tried, since the container may have moved on since its state was read.
    for previous in [trouble.log_is_previous, !trouble.log_is_previous] {
        let call = Call::get(format!("{url}/log"))
            .accepting("*/*")
            .query("container", container)
            .query("tailLines", LOG_LINES)
            .query("limitBytes", LOG_BYTES)
            .query("previous", &previous.to_string());
        let Ok(reply) = cluster.send(call).await else { continue };
        let text = String::from_utf8_lossy(&reply.body);
        if !text.trim().is_empty() && !text.starts_with(NO_LOG) {
            return text.into_owned();
        }
    }
    String::new()
}

/// Returns a redactor that also knows the Secrets that `pod` uses. A pod may log one that is no part of the app.
async fn knowing_secrets_of(cluster: &Cluster, pod: &Object, redactor: &Redactor) -> Redactor {
    let referenced = referenced_by(pod.get("spec").unwrap_or(&Node::default()), pod.namespace());
    let ids: BTreeSet<_> = referenced.into_iter().filter(is_secret).collect();
    let answers = join_all(ids.iter().map(|id| cluster.get(id, "v1"))).await;
    redactor.learning(answers.iter().filter_map(|answer| answer.as_ref().ok()?.as_ref()))
}

/// Which StorageClasses leave a claim pending until a pod uses it. The default is for classes that may not be listed,
/// any of which may do so.
#[derive(Default)]
pub(crate) struct StorageClasses {
    late_binding: Option<Vec<String>>,
}

impl StorageClasses {
    pub async fn read(cluster: &Cluster) -> Self {
        let collection = Collection::new("storage.k8s.io", "v1", "StorageClass", "");
        let Ok(listing) = cluster.list(&collection, None).await else { return Self::default() };
        let binds_late = |class: &&Object| class.str_at(&["volumeBindingMode"]) == Some("WaitForFirstConsumer");
        Self {
            late_binding: Some(listing.objects.iter().filter(binds_late).map(|class| class.name().into()).collect()),
        }
    }

    pub fn may_bind_late(&self, class: &str) -> bool {
        self.late_binding.as_ref().is_none_or(|classes| classes.iter().any(|name| name == class))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_selectors_make_few_queries() {
        let selector = |text: &str| {
            let labels = text.split(',').filter_map(|label| label.split_once('='));
            PodSelector(labels.map(|(key, value)| (key.into(), value.into())).collect())
        };
        for (selectors, want) in [
            (&["app=a,tier=web"][..], &["app=a,tier=web"][..]),
            (&["app=a,team=x", "app=b,team=x", "app=c,team=x"], &["app in (a,b,c)"]),
            (&["app=a", "name=b", "app=c"], &["app in (a,c)", "name in (b)"]),
            (&["app=a", ""], &[""]),
        ] {
            let selectors: Vec<_> = selectors.iter().map(|text| selector(text)).collect();
            assert_eq!(PodSelector::to_few_queries(&selectors), want);
        }
    }
}
