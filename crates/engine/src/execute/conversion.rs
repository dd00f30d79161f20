//! What a step does for a kind whose conversion webhook runs in the app.

use std::time::Duration;

use futures::future::try_join_all;
use serde_json::json;
use tokio::time::sleep;
use windlass_manifest::{Diagnostic, ErrorKind, GroupKind, Object, ObjectId};
use windlass_plan::{Redactor, Step, Write};

use super::writer::WriteError;
use crate::cluster::{Cluster, Collection, Mode};

/// How long the API servers get to take up a CRD's new storage version. They do not say when they have.
const STORAGE_LAG: Duration = Duration::from_secs(2);

/// Writes each object of `kind` without changing it, which moves it from the version `from` to the storage version `to`.
///
/// A failure stops the run while the CRD and the pods can still read `from`.
pub(super) async fn store_again(
    cluster: &Cluster,
    kind: &GroupKind,
    from: &str,
    to: &str,
    redactor: &Redactor,
) -> Result<(), WriteError> {
    sleep(STORAGE_LAG).await;
    let failure = |what: String, why: String| {
        let error = Diagnostic::error(format!("{what} could not be stored again as {to}: {why}"));
        let error = error.note(format!("the CRD goes on serving {from}, without which objects may not be readable"));
        WriteError::Failed(error.hint(format!("mend that and repeat the command, or keep {from} in the manifests")))
    };
    let objects = cluster.list_metadata(&Collection::new(&kind.group, to, &kind.kind, ""), None).await;
    let objects = objects.map_err(|rejection| {
        let why = rejection.summary(&ObjectId::new(&kind.group, &kind.kind, "", ""), redactor);
        failure(format!("the objects of the kind {}", kind.kind), why)
    })?;
    let nothing = Write::Patch(json!([]).into());
    let write = async |object: &Object| {
        let id = object.id();
        let Err(rejection) = cluster.write(&id, to, &nothing, Mode::Real).await else { return Ok(()) };
        if rejection.is_missing_object(&id.name) || is_stored_as(cluster, &id, to, from).await {
            return Ok(());
        }
        Err(failure(format!("{id:#}"), rejection.summary(&id, redactor)))
    };
    try_join_all(objects.iter().map(write)).await.map(drop)
}

/// Whether the object is known to be stored as `version`. That shows only while the webhook is down, since the object
/// can then be read in no `other` one. Pods that are down may refuse every write too, and must not block their own fix.
async fn is_stored_as(cluster: &Cluster, id: &ObjectId, version: &str, other: &str) -> bool {
    cluster.get(id, version).await.is_ok()
        && cluster.get(id, other).await.is_err_and(|rejection| rejection.is_failed_conversion())
}

/// Fails if the object of `step`, which the plan could not read, turns out to be somebody else's.
pub(super) async fn check_owner(cluster: &Cluster, step: &Step) -> Result<(), WriteError> {
    if cluster.get(&step.id, &step.version).await?.is_some_and(|live| step.is_deployed_by_another(&live)) {
        let error = Diagnostic::error(format!("{:#} belongs to another app or tool", step.id)).at(step.position());
        let error = error.hint("run `windlass plan`, which names it").of_kind(ErrorKind::OwnedByAnother);
        return Err(WriteError::Failed(error));
    }
    Ok(())
}
