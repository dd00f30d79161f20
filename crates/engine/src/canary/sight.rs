//! Reads what the state machine needs to see of one canary.

use windlass_health::{self as health, Status};
use windlass_manifest::{Diagnostic, Node, Object, ObjectId};
use windlass_rollout::{Canary, Pods, Sight, Track, canary_name};

use crate::Cluster;
use crate::cluster::Collection;

pub(super) struct Seen {
    pub sight: Sight,
    pub canary: Option<Object>,
    /// What holds one of its pods up.
    pub trouble: Option<String>,
    /// Whatever the router has made of it. None where there is no router.
    written_weight: Option<Option<i64>>,
}

impl Seen {
    /// Whether the cluster has been told all that `track` asks of it.
    pub fn has(&self, track: &Track) -> bool {
        track.is_scaled(&self.sight) && self.written_weight.is_none_or(|weight| weight == Some(track.weight))
    }
}

/// Reads an object in the version that the cluster prefers.
pub(super) async fn read(cluster: &Cluster, id: &ObjectId) -> Result<Option<Object>, Diagnostic> {
    let version = cluster.catalog().kinds.get(&id.group_kind()).and_then(|kind| kind.versions.first().cloned());
    let found = cluster.get(id, &version.unwrap_or_default()).await;
    found.map_err(|rejection| Diagnostic::error(format!("cannot read {id:#}: {}", rejection.message)))
}

pub(super) fn pods_of(deployment: Option<&Object>) -> Pods {
    let Some(live) = deployment.filter(|live| !live.is_terminating()) else { return Pods::default() };
    let count = |path: &[&str]| live.i64_at(path).unwrap_or(0);
    let replicas = count(&["spec", "replicas"]);
    // The controller notes a generation before its ReplicaSet has let go of the pods that are too many.
    let is_counted = count(&["status", "updatedReplicas"]) <= replicas;
    Pods {
        replicas,
        available: count(&["status", "availableReplicas"]),
        is_current: is_counted && count(&["status", "observedGeneration"]) >= count(&["metadata", "generation"]),
    }
}

pub(super) async fn look(cluster: &Cluster, canary: &Canary, track: &Track) -> Result<Seen, Diagnostic> {
    let read_any = async |id: Option<ObjectId>| match id {
        Some(id) => read(cluster, &id).await,
        None => Ok(None),
    };
    let (stable, deployment, route, autoscaler) = futures::try_join!(
        read_any(Some(canary.id())),
        read_any(Some(track.canary_id())),
        read_any(canary.weighted_id()),
        read_any(track.autoscaler_id().cloned()),
    )?;
    let mut pods = pods_of(deployment.as_ref());
    // Pods that are to get traffic count once their Service has them, since that is where a router looks.
    if let Some(service) = canary.service_id().filter(|_| route.is_some() && pods.available > 0) {
        let ready = ready_endpoints(cluster, &service.namespace, &canary_name(&service.name)).await;
        pods.available = ready.map_or(pods.available, |ready| ready.min(pods.available));
    }
    let weight = route.as_ref().and_then(|route| canary.weight_in(route));
    let sight = Sight {
        stable: pods_of(stable.as_ref()),
        canary: pods,
        weight: weight.filter(|weight| route.as_ref().is_some_and(|route| is_taken_up(route, *weight))),
        floor: autoscaler.map(|live| live.i64_at(&["spec", "minReplicas"]).unwrap_or(1)),
        hopeless: None,
    };
    Ok(Seen { sight, canary: deployment, trouble: None, written_weight: canary.weighted_id().map(|_| weight) })
}

/// Only a Gateway says which generation of a route it has. One that has never spoken is not waited for.
fn is_taken_up(route: &Object, weight: i64) -> bool {
    route.items_at(&["status", "parents"]).is_empty()
        || health::is_exempt(route, &|_| false)
        || match health::assess(route).status {
            Status::Healthy => true,
            // Some Gateways find fault with a Service that has no pods, even at weight 0.
            Status::Degraded => weight == 0,
            _ => false,
        }
}

/// None if they may not be listed.
async fn ready_endpoints(cluster: &Cluster, namespace: &str, service: &str) -> Option<i64> {
    let slices = Collection::new("discovery.k8s.io", "v1", "EndpointSlice", namespace);
    let selector = format!("kubernetes.io/service-name={service}");
    let slices = cluster.list(&slices, Some(("labelSelector", &selector))).await.ok()?.objects;
    let with_ports = slices.iter().filter(|slice| !slice.items_at(&["ports"]).is_empty());
    let endpoints = with_ports.flat_map(|slice| slice.items_at(&["endpoints"]));
    endpoints
        .filter(|it| it.at(&["conditions", "ready"]).and_then(Node::as_bool) != Some(false))
        .count()
        .try_into()
        .ok()
}
