//! Gives the planner a stand-in for each StatefulSet that a killed run has deleted and not finished creating again.

use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{Goal, Replaced, Request, Snapshot};

use crate::cluster::Cluster;

pub(crate) async fn add(cluster: &Cluster, request: &Request, snapshot: &mut Snapshot) -> Result<(), Diagnostic> {
    if request.goal == Goal::Forget {
        return Ok(());
    }
    for (id, entry) in &snapshot.record.inventory {
        let Some(replaced) = &entry.replaced else { continue };
        let live = snapshot.live.get(id);
        if snapshot.unreadable.contains_key(id) || !Replaced::is_interrupted(live) {
            continue;
        }
        let revision_id = ObjectId::new("apps", "ControllerRevision", &id.namespace, &replaced.update_revision);
        // Without the revision, the pod template is the manifest's alone.
        let revision = match cluster.get(&revision_id, "v1").await {
            Ok(revision) => revision,
            Err(rejection) if rejection.missing_right().is_some() => None,
            Err(rejection) => {
                return Err(Diagnostic::error(format!("cannot read {revision_id:#}: {}", rejection.message)));
            }
        };
        let stand_in = replaced.stand_in(id, &request.app, live, revision.as_ref());
        snapshot.live.insert(id.clone(), stand_in);
    }
    Ok(())
}
