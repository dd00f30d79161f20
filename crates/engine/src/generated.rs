//! Settles the values that charts generate, in view of the live objects.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{App, Keeping, Manifests};

use crate::cluster::Cluster;
use crate::observe::read_in_versions;

/// Returns the manifests with the generated values that a plan would apply now.
pub async fn settle_generated(
    cluster: &Cluster,
    app: &App,
    manifests: &Manifests,
    keeping: Keeping,
) -> Result<Manifests, Diagnostic> {
    Ok(read_and_settle(cluster, app, manifests, keeping).await?.0)
}

/// The same, with the live objects that were read for it.
pub(crate) async fn read_and_settle(
    cluster: &Cluster,
    app: &App,
    manifests: &Manifests,
    keeping: Keeping,
) -> Result<(Manifests, HashMap<ObjectId, Object>), Diagnostic> {
    let mut settled = manifests.clone();
    if manifests.alternates.is_empty() {
        return Ok((settled, HashMap::new()));
    }
    cluster.mask().learn(manifests.secrets_in_names(app));
    let catalog = cluster.catalog();
    let id_of = |object: &Object| {
        let is_namespaced = catalog.kinds.get(&object.group_kind()).is_none_or(|kind| kind.namespaced);
        let namespace = if is_namespaced { object.namespace_or(&app.namespace) } else { "" };
        ObjectId { namespace: namespace.into(), ..object.id() }
    };
    let named = manifests.generating().filter(|(_, object)| !object.name().is_empty());
    let wanted: Vec<_> = named.map(|(index, object)| (index, id_of(object), object.version())).collect();
    let versions: HashMap<_, _> = wanted.iter().map(|(_, id, version)| (id, *version)).collect();
    // Somebody may have rotated a value a moment ago, and an older answer would bring the old value back.
    let found = read_in_versions(&cluster.current(), app, versions).await;
    let live: BTreeMap<_, _> =
        wanted.iter().filter_map(|(index, id, _)| Some((*index, found.live.get(id)?.clone()))).collect();
    // What cannot be read cannot be shown to need renewing.
    let is_blind = !found.unreadable.is_empty() && manifests.applied.is_empty();
    let keeping = if is_blind { Keeping::All } else { keeping };
    // Checking a salted hash takes long enough to hold up other apps.
    let settling = tokio::task::spawn_blocking(move || {
        settled.settle(&live, keeping, Timestamp::now());
        (settled, found.live)
    });
    settling
        .await
        .map_err(|why| Diagnostic::error(format!("the choice of generated values has ended abnormally: {why}")))
}
