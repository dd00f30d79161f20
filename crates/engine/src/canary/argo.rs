//! Passes an order on to the app's Argo Rollouts.

use http::Method;
use windlass_manifest::{Diagnostic, Node, Object, ObjectId};
use windlass_plan::Record;
use windlass_rollout::argo::{self, Patches};

use super::CanaryCommand;
use super::sight::read;
use crate::Cluster;
use crate::cluster::Call;

/// Returns those that were under way, and have been patched.
pub(super) async fn send_command(
    cluster: &Cluster,
    record: &Record,
    order: CanaryCommand,
) -> Result<Vec<ObjectId>, Diagnostic> {
    let mut steered = Vec::new();
    for id in record.inventory.keys().filter(|id| argo::is_rollout(id)) {
        let Some(live) = read(cluster, id).await? else { continue };
        let status = argo::status(&live);
        let Patches { status: of_status, spec } = match order {
            CanaryCommand::Abort | CanaryCommand::Supersede if status.is_under_way => argo::abort(),
            CanaryCommand::Promote | CanaryCommand::PromoteFully if status.is_under_way || status.is_paused => {
                argo::promote(&live, order == CanaryCommand::PromoteFully)
            }
            _ => continue,
        };
        for (subresource, patch) in [("/status", of_status), ("", spec)] {
            if let Some(patch) = patch {
                send(cluster, &live, subresource, &patch).await?;
            }
        }
        steered.push(id.clone());
    }
    Ok(steered)
}

async fn send(cluster: &Cluster, rollout: &Object, subresource: &str, patch: &Node) -> Result<(), Diagnostic> {
    let id = rollout.id();
    let sent = async {
        let url = cluster.object_url(&id, rollout.version())? + subresource;
        cluster.send(Call::with_body(Method::PATCH, url, "application/merge-patch+json", patch)).await
    };
    sent.await.map(drop).map_err(|rejection| Diagnostic::error(format!("cannot patch {id:#}: {}", rejection.message)))
}
