//! Asks the cluster for the pods of the Services that the manifests give none.

use futures::future::join_all;
use windlass_manifest::Diagnostic;
use windlass_plan::{Rejection, UnmatchedService};

use crate::cluster::{Cluster, Collection};

/// The warnings for those of `services` that have no pod in the cluster either.
///
/// Where pods cannot be listed there is no warning, since nothing is known of them.
pub(crate) async fn warnings(cluster: &Cluster, services: Vec<UnmatchedService>) -> Vec<Diagnostic> {
    let answers = join_all(services.iter().map(|service| will_have_pods(cluster, service))).await;
    let mut warnings = Vec::new();
    for (service, answer) in services.into_iter().zip(answers) {
        if matches!(answer, Ok(false)) {
            warnings.push(service.warning);
        }
    }
    warnings
}

async fn will_have_pods(cluster: &Cluster, service: &UnmatchedService) -> Result<bool, Rejection> {
    let pods = Collection::new("", "v1", "Pod", &service.namespace);
    if !service.loses_pods() {
        return cluster.has_any(&pods, &service.label_selector).await;
    }
    let matching = cluster.list_cached_metadata(&pods, &service.label_selector).await?;
    Ok(matching.iter().any(|pod| service.keeps(pod)))
}
