//! Writes to mirrors. Their apps share no lock, so each write is made from a fresh reading, and guarded by it.

use windlass_manifest::{Diagnostic, Object};
use windlass_plan::{Step, mirror};

use super::writer::WriteError;
use crate::cluster::Cluster;

/// How often a write is tried. Each conflict is another app's success, so the limit is reached only if something else
/// keeps writing.
const ATTEMPTS: usize = 100;

/// Makes the live mirror, whatever it is by now, into `copy` with the app's claim on it.
pub(super) async fn claim(cluster: &Cluster, step: &Step, copy: &Object) -> Result<Object, WriteError> {
    let planned_uid = step.live.as_ref().and_then(|live| live.metadata("uid"));
    for _ in 0..ATTEMPTS {
        let written = match cluster.get(&step.id, "v1").await? {
            None => cluster.create(copy).await,
            Some(live) if mirror::is_mirror(&live) || live.metadata("uid") == planned_uid => {
                let next = mirror::refreshed(&live, copy);
                if next == live { Ok(live) } else { cluster.update(&next).await }
            }
            Some(_) => return Err(WriteError::concurrent_change(step, "created")),
        };
        match written {
            Err(rejection) if matches!(rejection.code, 404 | 409) => {}
            result => return Ok(result?),
        }
    }
    Err(keeps_changing(step))
}

/// Takes the claim of `app` off a mirror. If that was its last claim and `may_delete`, the mirror is deleted.
pub(super) async fn unclaim(cluster: &Cluster, step: &Step, app: &str, may_delete: bool) -> Result<(), WriteError> {
    for _ in 0..ATTEMPTS {
        let Some(live) = cluster.get(&step.id, "v1").await? else { return Ok(()) };
        let next = mirror::unclaimed(&live, app);
        if next == live {
            return Ok(());
        }
        let written = if may_delete && !mirror::is_mirror(&next) {
            cluster.delete(&live).await
        } else {
            cluster.update(&next).await.map(drop)
        };
        match written {
            Err(rejection) if matches!(rejection.code, 404 | 409) => {}
            result => return Ok(result?),
        }
    }
    Err(keeps_changing(step))
}

fn keeps_changing(step: &Step) -> WriteError {
    let text = format!("{:#} keeps being changed by somebody else", step.id);
    WriteError::Failed(Diagnostic::error(text).at(step.position()))
}
