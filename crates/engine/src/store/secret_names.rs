//! Teaches a handle's mask the secret values that stand in the names of an app's objects.

use windlass_manifest::{Diagnostic, Object};
use windlass_plan::{App, Manifests, Record, Revision, secrets_in_names};

use super::read_manifests;
use crate::cluster::Cluster;

pub(crate) fn has_secret_values(revision: &Revision) -> bool {
    revision.manifests.secret.is_some()
}

/// Reads those of the last and the pending revision that have secret values, and teaches the mask their names. This
/// has to precede any request for an object of the inventory.
pub(crate) async fn read_secret_revisions(
    cluster: &Cluster,
    app: &App,
    record: &Record,
) -> Result<Vec<Manifests>, Diagnostic> {
    let revisions: Vec<_> = record.revisions().collect();
    let mut all = Vec::new();
    for revision in revisions {
        if has_secret_values(revision) {
            all.extend(read_manifests(cluster, app, revision).await?);
        }
    }
    learn_secret_names(cluster, app, record, &all);
    Ok(all)
}

/// Teaches the mask the secret values that appear in the names of objects. The values come from `manifests`, and the
/// names from `manifests` and the inventory. The inventory counts because an object that was not pruned outlives the
/// revision that named it.
pub(crate) fn learn_secret_names<'a>(
    cluster: &Cluster,
    app: &App,
    record: &Record,
    manifests: impl IntoIterator<Item = &'a Manifests>,
) {
    let manifests = Vec::from_iter(manifests);
    let values = manifests.iter().flat_map(|one| &one.secret_values);
    let declared = manifests.iter().flat_map(|one| &one.objects).map(Object::id);
    let ids = declared.chain(record.inventory.keys().cloned());
    cluster.mask().learn(secrets_in_names(values, ids, app));
}
