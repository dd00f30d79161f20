//! Passes a command on to the app's Argo Rollouts.

use http::Method;
use windlass_manifest::{Diagnostic, Node, Object, ObjectId};
use windlass_plan::Record;
use windlass_rollout::argo::{self, Patches};

use super::stored_command::CanaryCommand;
use crate::cluster::{Call, Cluster};

/// Patches the Rollouts that are under way, and returns their ids.
pub(super) async fn send_command(
    cluster: &Cluster,
    record: &Record,
    command: CanaryCommand,
) -> Result<Vec<ObjectId>, Diagnostic> {
    let mut patched = Vec::new();
    for id in record.inventory.keys() {
        if !argo::is_rollout(id) {
            continue;
        }
        let Some(live) = cluster.get_preferred(id).await? else { continue };
        let Some(patches) = patches_for(command, &live) else { continue };
        if let Some(patch) = &patches.status {
            send_patch(cluster, &live, "/status", patch).await?;
        }
        if let Some(patch) = &patches.spec {
            send_patch(cluster, &live, "", patch).await?;
        }
        patched.push(id.clone());
    }
    Ok(patched)
}

/// Returns None if the command means nothing to the Rollout as it stands.
fn patches_for(command: CanaryCommand, rollout: &Object) -> Option<Patches> {
    let status = argo::status(rollout);
    match command {
        CanaryCommand::Abort | CanaryCommand::Supersede if status.is_under_way => Some(argo::abort()),
        CanaryCommand::Promote | CanaryCommand::PromoteFully if status.is_under_way || status.is_paused => {
            Some(argo::promote(rollout, command == CanaryCommand::PromoteFully))
        }
        _ => None,
    }
}

async fn send_patch(cluster: &Cluster, rollout: &Object, subresource: &str, patch: &Node) -> Result<(), Diagnostic> {
    let id = rollout.id();
    let send = async {
        let url = cluster.object_url(&id, rollout.version())? + subresource;
        cluster.send(Call::with_body(Method::PATCH, url, "application/merge-patch+json", patch)).await
    };
    send.await.map_err(|rejection| Diagnostic::error(format!("cannot patch {id:#}: {}", rejection.message)))?;
    Ok(())
}
