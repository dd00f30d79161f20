//! Gathers what explains an unhealthy object: its pod's state, events and last log lines. All of it is optional.

use futures::future::join_all;
use windlass_health::{self as health, PodTrouble, TroubleKind};
use windlass_manifest::{Node, Object};
use windlass_plan::{Redactor, is_secret, referenced_by};

use crate::Cluster;
use crate::cluster::{Call, Collection};

const LOG_LINES: &str = "10";
const LONGEST_LINE: usize = 500;
const EVENTS: usize = 3;

/// What must be read to find the pods of `workload`; nothing for a kind that has none.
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

/// Lines to print under a report on `object`, with secret values masked.
pub(crate) async fn gather(cluster: &Cluster, object: &Object, redactor: &Redactor) -> Vec<String> {
    let Some((pod, trouble)) = worst_pod(cluster, object).await else {
        let blocked = object
            .items_at(&["status", "conditions"])
            .iter()
            .filter(|it| it.str_at(&["type"]) == Some("ReplicaFailure"));
        let mut notes: Vec<String> =
            blocked.filter_map(|condition| condition.str_at(&["message"])).map(String::from).collect();
        notes.extend(events(cluster, object).await);
        return notes.iter().map(|note| redactor.redact(note)).collect();
    };
    let (events, log, redactor) = futures::join!(
        events(cluster, &pod),
        log(cluster, &pod, &trouble),
        knowing_secrets_of(cluster, &pod, redactor)
    );
    let mut notes: Vec<_> =
        [describe(&pod, &trouble)].into_iter().chain(events).map(|note| redactor.redact(&note)).collect();
    let log = redactor.redact(&log);
    notes.extend(log.lines().map(|line| format!("log: {}", line.chars().take(LONGEST_LINE).collect::<String>())));
    notes
}

async fn worst_pod(cluster: &Cluster, workload: &Object) -> Option<(Object, PodTrouble)> {
    let labels = workload.entries_at(&["spec", "selector", "matchLabels"]);
    let selector =
        labels.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?))).collect::<Vec<_>>().join(",");
    let list = async |collection: Collection| cluster.list(&collection, Some(("labelSelector", &selector))).await.ok();
    let listed = join_all(pod_collections(workload).into_iter().map(list)).await;
    let (pods, replica_sets): (Vec<_>, Vec<_>) =
        listed.into_iter().flatten().flat_map(|it| it.objects).partition(|it| it.kind() == "Pod");
    let current = pods.into_iter().filter(|pod| health::is_current_pod(workload, pod, &replica_sets));
    let troubled = current.filter_map(|pod| health::pod_trouble(&pod).map(|trouble| (pod, trouble)));
    troubled.max_by_key(|(pod, trouble)| {
        (trouble.kind != TroubleKind::NotReady, trouble.restarts, pod.metadata("creationTimestamp").map(String::from))
    })
}

async fn events(cluster: &Cluster, object: &Object) -> Vec<String> {
    let selector = format!("involvedObject.uid={},type=Warning", object.metadata("uid").unwrap_or_default());
    let collection = Collection::new("", "v1", "Event", object.namespace());
    let mut events =
        cluster.list(&collection, Some(("fieldSelector", &selector))).await.map(|it| it.objects).unwrap_or_default();
    events.sort_by_key(|event| event.str_at(&["lastTimestamp"]).or(event.str_at(&["eventTime"])).map(String::from));
    let text = |event: &Object, field| event.str_at(&[field]).unwrap_or_default().trim().to_owned();
    let mut lines: Vec<_> =
        events.iter().map(|event| format!("event: {}: {}", text(event, "reason"), text(event, "message"))).collect();
    lines.dedup();
    lines.split_off(lines.len().saturating_sub(EVENTS))
}

async fn log(cluster: &Cluster, pod: &Object, trouble: &PodTrouble) -> String {
    let (Some(container), Ok(url)) = (&trouble.container, cluster.object_url(&pod.id(), "v1")) else {
        return String::new();
    };
    // The container may have moved on since its state was read.
    for previous in [trouble.log_is_previous, !trouble.log_is_previous] {
        let call = Call::get(format!("{url}/log"))
            .accepting("*/*")
            .query("container", container)
            .query("tailLines", LOG_LINES);
        let reply = cluster.send(call.query("limitBytes", "1048576").query("previous", &previous.to_string())).await;
        let text = reply.map(|reply| String::from_utf8_lossy(&reply.body).into_owned()).unwrap_or_default();
        if !text.trim().is_empty() && !text.starts_with("unable to retrieve container logs") {
            return text;
        }
    }
    String::new()
}

/// A pod may log a Secret that is no part of the app.
async fn knowing_secrets_of(cluster: &Cluster, pod: &Object, redactor: &Redactor) -> Redactor {
    let used = referenced_by(pod.get("spec").unwrap_or(&Node::default()), pod.namespace());
    let secrets = join_all(used.iter().filter(|id| is_secret(id)).map(|id| cluster.get(id, "v1"))).await;
    redactor.learning(secrets.iter().flatten().flatten())
}

/// The StorageClasses whose claims stay pending until a pod uses them; None if they may not be listed.
pub(crate) async fn late_binding_classes(cluster: &Cluster) -> Option<Vec<String>> {
    let classes = cluster.list(&Collection::new("storage.k8s.io", "v1", "StorageClass", ""), None).await.ok()?.objects;
    let late = classes.iter().filter(|class| class.str_at(&["volumeBindingMode"]) == Some("WaitForFirstConsumer"));
    Some(late.map(|class| class.name().into()).collect())
}
