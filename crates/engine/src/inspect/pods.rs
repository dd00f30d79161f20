//! Finds the pods of an app's objects, by their owners.

use std::collections::{BTreeMap, HashMap};

use futures::future::{join_all, try_join_all};
use jiff::Timestamp;
use serde::Serialize;
use windlass_health::{self as health, Status};
use windlass_manifest::{Diagnostic, Node, Object, ObjectId};
use windlass_plan::{NameMask, Redactor, images_of, makes_pods};

use crate::cluster::{Cluster, Collection};
use crate::evidence::PodSelector;

/// The kinds through which a CronJob or a custom object comes by its pods.
const GO_BETWEENS: [(&str, &str); 4] =
    [("apps", "Deployment"), ("apps", "StatefulSet"), ("apps", "DaemonSet"), ("batch", "Job")];
/// How many owners are followed upwards from a pod.
const DEEPEST: usize = 4;

/// An object that may have pods.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PodOwner {
    pub id: ObjectId,
    /// The labels of its pods. If they are not known, all pods of the namespace are read.
    selector: PodSelector,
}

/// One pod, as `status` lists it. Its JSON is a public format.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodStatus {
    pub name: String,
    pub namespace: String,
    /// The app's object that the pod belongs to.
    pub owner: ObjectId,
    pub health: Status,
    /// The pod's phase, or `Terminating`.
    pub phase: String,
    pub message: String,
    pub ready_containers: usize,
    pub containers: usize,
    pub restarts: i64,
    pub images: Vec<String>,
    pub node: Option<String>,
    pub created: Option<Timestamp>,
}

fn is_custom(id: &ObjectId) -> bool {
    id.group.contains('.') && !id.group.ends_with(".k8s.io") && !id.namespace.is_empty()
}

impl PodOwner {
    /// It is `None` for a kind that has no pods. `live` is the object, if it has been read.
    pub fn of(id: &ObjectId, live: Option<&Object>) -> Option<Self> {
        let selector = match live {
            _ if id.is("batch", "Job") && live.is_none() => PodSelector::by("job-name", &id.name),
            Some(live) if makes_pods(id) => PodSelector::of(live),
            _ if makes_pods(id) || id.is("", "Pod") || is_custom(id) => PodSelector::default(),
            _ => return None,
        };
        Some(Self { id: id.clone(), selector })
    }

    fn has_go_betweens(&self) -> bool {
        self.id.is("batch", "CronJob") || is_custom(&self.id)
    }
}

/// Returns each pod of `owners` after its owner, sorted by both.
pub(crate) async fn pods_of(cluster: &Cluster, owners: &[PodOwner]) -> Result<Vec<(ObjectId, Object)>, Diagnostic> {
    let mut by_namespace: BTreeMap<&str, Vec<&PodOwner>> = BTreeMap::new();
    for owner in owners {
        by_namespace.entry(&owner.id.namespace).or_default().push(owner);
    }
    let searches: Vec<_> = by_namespace.iter().map(|(namespace, owners)| pods_in(cluster, namespace, owners)).collect();
    let mut pods = try_join_all(searches).await?.concat();
    pods.sort_by_cached_key(|(owner, pod)| (owner.clone(), pod.id()));
    pods.dedup_by(|(_, a), (_, b)| a.id() == b.id());
    Ok(pods)
}

async fn pods_in(
    cluster: &Cluster,
    namespace: &str,
    owners: &[&PodOwner],
) -> Result<Vec<(ObjectId, Object)>, Diagnostic> {
    let selectors: Vec<_> = owners.iter().map(|owner| owner.selector.clone()).collect();
    let queries = PodSelector::to_few_queries(&selectors);
    let collection = Collection::new("", "v1", "Pod", namespace);
    let lists: Vec<_> = queries.iter().map(|query| cluster.list_cached(&collection, query)).collect();
    let needs_go_betweens = owners.iter().any(|owner| owner.has_go_betweens());
    let kinds = GO_BETWEENS.iter().filter(|_| needs_go_betweens);
    let kinds: Vec<_> = kinds.map(|(group, kind)| Collection::new(group, "v1", kind, namespace)).collect();
    let go_betweens: Vec<_> = kinds.iter().map(|kind| cluster.list_cached_metadata(kind, "")).collect();
    let (pods, go_betweens) = futures::join!(try_join_all(lists), join_all(go_betweens));
    let pods =
        pods.map_err(|why| Diagnostic::error(format!("cannot list the pods in {namespace}: {}", why.message)))?;

    let go_betweens: Vec<Object> = go_betweens.into_iter().flatten().flatten().collect();
    let parents: HashMap<_, _> =
        go_betweens.iter().filter_map(|it| Some(((it.kind(), it.name()), controller_of(it)?))).collect();
    let roots: HashMap<_, _> = owners.iter().map(|it| ((it.id.kind.as_str(), it.id.name.as_str()), &it.id)).collect();
    let owned = |pod: Object| Some((root_of(&pod, &roots, &parents)?.clone(), pod));
    Ok(pods.into_iter().flatten().filter_map(owned).collect())
}

/// The kind and the name of an object, within one namespace.
type Name<'a> = (&'a str, &'a str);

fn controller_of(object: &Object) -> Option<Name<'_>> {
    let owners = object.items_at(&["metadata", "ownerReferences"]);
    let is_controller = |owner: &&Node| owner.get("controller").and_then(Node::as_bool) == Some(true);
    let owner = owners.iter().find(is_controller).or(owners.first())?;
    owner.str_at(&["kind"]).zip(owner.str_at(&["name"]))
}

/// The first of `roots` that is the pod itself, or one of its owners.
fn root_of<'a>(
    pod: &Object,
    roots: &HashMap<Name, &'a ObjectId>,
    parents: &HashMap<Name, Name>,
) -> Option<&'a ObjectId> {
    let mut chain = vec![("Pod", pod.name())];
    chain.extend(controller_of(pod));
    // A ReplicaSet is named after its owner and the hash that its pods have, so it need not be read.
    for (label, kind) in [("pod-template-hash", "Deployment"), ("rollouts-pod-template-hash", "Rollout")] {
        if let (Some(("ReplicaSet", name)), Some(hash)) = (controller_of(pod), pod.label(label)) {
            chain.extend(name.strip_suffix(hash).and_then(|it| it.strip_suffix('-')).map(|name| (kind, name)));
        }
    }
    for _ in 0..DEEPEST {
        chain.extend(chain.last().and_then(|name| parents.get(name)).copied());
    }
    chain.iter().find_map(|name| roots.get(name).copied())
}

impl PodStatus {
    pub(crate) fn of(owner: &ObjectId, pod: &Object, redactor: &Redactor, mask: &NameMask) -> Self {
        let verdict = health::finding(pod, health::assess(pod), &[], Timestamp::now()).health;
        let statuses = pod.items_at(&["status", "containerStatuses"]);
        let phase = if pod.is_terminating() { Some("Terminating") } else { pod.str_at(&["status", "phase"]) };
        let trouble = health::pod_trouble(pod).map(|trouble| trouble.message).filter(|message| !message.is_empty());
        Self {
            name: mask.text(pod.name()),
            namespace: mask.text(pod.namespace()),
            owner: mask.id(owner),
            health: verdict.status,
            phase: phase.unwrap_or("Unknown").into(),
            message: mask.text(&redactor.redact_to_line(&trouble.unwrap_or(verdict.message))),
            ready_containers: statuses
                .iter()
                .filter(|it| it.get("ready").and_then(Node::as_bool) == Some(true))
                .count(),
            containers: pod.items_at(&["spec", "containers"]).len(),
            restarts: health::restarts(pod),
            images: images_of(pod).map(|image| mask.text(&redactor.redact(image))).collect(),
            node: pod.str_at(&["spec", "nodeName"]).map(String::from),
            created: pod.metadata("creationTimestamp").and_then(|time| time.parse().ok()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_belongs_to_the_nearest_of_its_owners_that_is_the_apps() {
        let ids = [("Deployment", "web"), ("CronJob", "report"), ("Database", "db"), ("Pod", "probe")]
            .map(|(kind, name)| ObjectId::new("", kind, "shop", name));
        let roots = ids.iter().map(|id| ((id.kind.as_str(), id.name.as_str()), id)).collect();
        let parents = HashMap::from([
            (("Job", "report-1"), ("CronJob", "report")),
            (("Deployment", "db-pool"), ("Database", "db")),
            (("Job", "loop"), ("Job", "loop")),
        ]);
        for (name, kind, owner, want) in [
            ("a", "ReplicaSet", "web-5d4", Some("web")),
            ("a", "ReplicaSet", "web-admin-5d4", None),
            ("a", "StatefulSet", "web", None),
            ("a", "Job", "report-1", Some("report")),
            ("a", "ReplicaSet", "db-pool-5d4", Some("db")),
            ("a", "Job", "loop", None),
            ("probe", "Node", "n1", Some("probe")),
        ] {
            let owners = json!([{"kind": kind, "name": owner, "controller": true}]);
            let metadata = json!({"name": name, "labels": {"pod-template-hash": "5d4"}, "ownerReferences": owners});
            let root = root_of(&json!({"metadata": metadata}).into(), &roots, &parents);
            assert_eq!(root.map(|id| id.name.as_str()), want, "{kind}/{owner}");
        }
    }
}
