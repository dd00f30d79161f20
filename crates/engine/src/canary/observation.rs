//! Reads what the state machine needs to know of one Deployment's canary.

use windlass_health::{self as health, Status};
use windlass_manifest::{Diagnostic, Node, Object, ObjectId};
use windlass_rollout::{Canary, Observed, Pods, Track, canary_name};

use crate::cluster::{Cluster, Collection};

/// One reading of a canary: what the state machine is given, and what only the driver needs.
pub(super) struct Observation {
    pub observed: Observed,
    /// The canary's Deployment, if it exists.
    pub deployment: Option<Object>,
    /// The stable Deployment, if it exists.
    pub stable: Option<Object>,
    /// What holds one of the canary's pods up.
    pub trouble: Option<String>,
    pub has_router: bool,
    /// The weight that stands in the route, whatever the router has made of it.
    written_weight: Option<i64>,
}

impl Observation {
    /// Whether the cluster has been told all that `track` asks of it.
    pub fn reflects(&self, track: &Track) -> bool {
        track.is_scaled(&self.observed) && (!self.has_router || self.written_weight == Some(track.weight))
    }
}

pub(super) async fn observe(cluster: &Cluster, canary: &Canary, track: &Track) -> Result<Observation, Diagnostic> {
    let (stable, deployment, route, autoscaler) = futures::try_join!(
        read(cluster, Some(canary.id())),
        read(cluster, Some(track.canary_id())),
        read(cluster, canary.weighted_id()),
        read(cluster, track.autoscaler_id().cloned()),
    )?;
    let mut observed = Observed {
        stable: Pods::of(stable.as_ref()),
        canary: Pods::of(deployment.as_ref()),
        is_stable_gone: stable.as_ref().is_none_or(|live| live.is_terminating()),
        weight: None,
        floor: autoscaler.map(|live| live.i64_at(&["spec", "minReplicas"]).unwrap_or(1)),
        ..Observed::default()
    };
    let mut written_weight = None;
    if let Some(route) = &route {
        written_weight = canary.weight_in(route);
        observed.weight = written_weight.filter(|weight| is_taken_up(route, *weight));
        // Pods that are to get traffic count once their Service has them, since that is where a router looks.
        if observed.canary.available > 0
            && let Some(service) = canary.service_id()
            && let Some(ready) = ready_endpoints(cluster, &service.namespace, &canary_name(&service.name)).await
        {
            observed.canary.available = observed.canary.available.min(ready);
        }
    }
    Ok(Observation {
        observed,
        deployment,
        stable,
        trouble: None,
        has_router: canary.weighted_id().is_some(),
        written_weight,
    })
}

async fn read(cluster: &Cluster, id: Option<ObjectId>) -> Result<Option<Object>, Diagnostic> {
    match id {
        Some(id) => cluster.get_preferred(&id).await,
        None => Ok(None),
    }
}

/// Whether the router has the route as it stands. Only a Gateway says which generation of a route it has, and one that
/// has never said so is not waited for.
fn is_taken_up(route: &Object, weight: i64) -> bool {
    if route.items_at(&["status", "parents"]).is_empty() || health::is_exempt(route, &|_| false) {
        return true;
    }
    match health::assess(route).status {
        Status::Healthy => true,
        // Some Gateways find fault with a Service that has no pods, even at weight 0.
        Status::Degraded => weight == 0,
        _ => false,
    }
}

/// Counts the ready endpoints of a Service. Returns None if they may not be listed.
async fn ready_endpoints(cluster: &Cluster, namespace: &str, service: &str) -> Option<i64> {
    let collection = Collection::new("discovery.k8s.io", "v1", "EndpointSlice", namespace);
    let selector = format!("kubernetes.io/service-name={service}");
    let slices = cluster.list(&collection, Some(("labelSelector", &selector))).await.ok()?.objects;
    let with_ports = slices.iter().filter(|slice| !slice.items_at(&["ports"]).is_empty());
    let endpoints = with_ports.flat_map(|slice| slice.items_at(&["endpoints"]));
    let is_ready = |endpoint: &&Node| endpoint.at(&["conditions", "ready"]).and_then(Node::as_bool) != Some(false);
    endpoints.filter(is_ready).count().try_into().ok()
}
