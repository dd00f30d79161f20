//! What a step does for a kind whose conversion webhook runs in the app.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tokio::time::sleep;
use windlass_manifest::{Diagnostic, ErrorKind, GroupKind, Object};
use windlass_plan::{Step, Write};

use super::Reporter;
use super::writer::WriteError;
use crate::cluster::{Cluster, Collection, Mode};

/// How long the API servers get to take up a CRD's new storage version. They do not say when they have.
const STORAGE_LAG: Duration = Duration::from_secs(2);

/// Writes each object of `kind` without changing it, which stores it in the CRD's storage version.
///
/// A failure is only a warning, since the pods that the run is about to replace may be its cause.
pub(super) async fn store_again(cluster: &Cluster, kind: &GroupKind, version: &str, reporter: Reporter<'_>) {
    sleep(STORAGE_LAG).await;
    let nothing = Write::Patch(json!([]).into());
    let write = async |object: &Object| match cluster.write(&object.id(), version, &nothing, Mode::Real).await {
        Err(rejection) if !rejection.is_missing_object(object.name()) => Some(format!("{:#}", object.id())),
        _ => None,
    };
    let failure = match cluster.list_metadata(&Collection::new(&kind.group, version, &kind.kind, ""), None).await {
        Ok(objects) => join_all(objects.iter().map(write)).await.into_iter().flatten().next(),
        Err(_) => Some(format!("the objects of the kind {}", kind.kind)),
    };
    if let Some(what) = failure {
        let warning = Diagnostic::warning(format!("{what} could not be stored again as {version}"));
        reporter.warn(warning.hint("if an object of that kind cannot be read after this run, apply again"));
    }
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
