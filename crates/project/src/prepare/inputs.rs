//! Reads the objects outside an app that its manifests and mirrors are made from.

use futures::future::join_all;
use windlass_engine::{Cluster, Signature};
use windlass_manifest::{FieldPath, Map, Node, Object, ObjectId};
use windlass_plan::mirror::Mirror;
use windlass_plan::{ClusterIdentity, Original};

use super::{Prepared, settings};
use crate::{Clusters, Location};

/// An object outside the app that its manifests or mirrors were made from.
#[derive(Clone)]
pub struct Input {
    pub cluster: Cluster,
    pub id: ObjectId,
    /// The object's signature as it was read. It is `None` if the object did not exist.
    pub signature: Option<Signature>,
}

impl Input {
    pub(super) fn of(cluster: &Cluster, id: &ObjectId, object: Option<&Object>) -> Self {
        Self { cluster: cluster.clone(), id: id.clone(), signature: object.map(Signature::of) }
    }
}

/// Reads each original, and gives one mirror for each, in the same order.
pub async fn read_mirrors(
    originals: &[Original],
    clusters: &Clusters,
    earlier: &[&Prepared],
    inputs: &mut Vec<Input>,
) -> Vec<Mirror> {
    let reads: Vec<_> = originals.iter().map(|original| read_mirror(original, clusters, earlier)).collect();
    let mut mirrors = Vec::new();
    for (mirror, input) in join_all(reads).await {
        mirrors.push(mirror);
        inputs.extend(input);
    }
    mirrors
}

async fn read_mirror(original: &Original, clusters: &Clusters, earlier: &[&Prepared]) -> (Mirror, Option<Input>) {
    let Original { context, kind, namespace, name } = original;
    let id_in = |default: &str| ObjectId::new("", kind, namespace.as_deref().unwrap_or(default), name);
    let cluster = match clusters.get(context.as_deref()).await {
        Ok(cluster) => cluster,
        Err(unreachable) => {
            let cluster = ClusterIdentity { context: context.clone().unwrap_or_default(), ..Default::default() };
            let original = Err(format!("cannot be read: {}", unreachable.message));
            return (Mirror { id: id_in("default"), cluster, original, position: None }, None);
        }
    };
    let id = id_in(cluster.default_namespace());
    let (found, identity) = tokio::join!(read(&cluster, &id, earlier), cluster.identity());
    let original = found.and_then(|found| found.ok_or_else(|| "does not exist".into()));
    let input = Input::of(&cluster, &id, original.as_ref().ok());
    (Mirror { id, cluster: identity, original, position: None }, Some(input))
}

/// The `units` that go to `cluster`.
pub(super) fn earlier_on<'a>(cluster: &Cluster, units: &[&'a Prepared]) -> Vec<&'a Prepared> {
    units.iter().copied().filter(|other| other.location.cluster.server() == cluster.server()).collect()
}

/// Reads an object as it will be once the `earlier` units have been applied.
pub(super) async fn read(cluster: &Cluster, id: &ObjectId, earlier: &[&Prepared]) -> Result<Option<Object>, String> {
    match cluster.read(id).await {
        Ok(live) => Ok(once_applied(cluster, id, live, earlier).await),
        Err(why) => once_applied(cluster, id, None, earlier).await.map(Some).ok_or(why),
    }
}

/// The object `id`, which is `live` now, once the `earlier` units have been applied. Of one that exists, only the data
/// of a ConfigMap or Secret is foreseen.
pub(super) async fn once_applied(
    cluster: &Cluster,
    id: &ObjectId,
    live: Option<Object>,
    earlier: &[&Prepared],
) -> Option<Object> {
    for unit in earlier_on(cluster, earlier).into_iter().rev() {
        if let Some(coming) = Coming::from(unit, id).await {
            return Some(live.map_or_else(|| coming.object.clone(), |live| coming.applied_to(&live)));
        }
    }
    live
}

/// An object that an earlier unit is about to write.
struct Coming {
    object: Object,
}

impl Coming {
    async fn from(unit: &Prepared, id: &ObjectId) -> Option<Self> {
        let Location { cluster, app } = &unit.location;
        let mirror = unit.mirrors().iter().find(|mirror| mirror.copy_id(app) == *id);
        if let Some(Mirror { original: Ok(original), .. }) = mirror {
            let mut copy = original.clone();
            copy.set_at(&["metadata"], Node::from(Map::from_iter([("name", id.name.clone().into())])));
            return Some(Self { object: settings::among([&copy], &app.namespace, id)? });
        }
        let manifests = &unit.manifests;
        let mut object = settings::among(&manifests.objects, &app.namespace, id)?;
        if settings::among(manifests.alternates.values(), &app.namespace, id).is_some() {
            let keeping = manifests.charts.keeping_after(unit.record.newest_revision, unit.record.is_unfinished);
            let settled = windlass_engine::settle_generated(cluster, app, manifests, keeping).await.ok()?;
            object = settings::among(settled.applied.values(), &app.namespace, id)?;
        }
        Some(Self { object })
    }

    /// The data of `live` as an apply of this object will leave it.
    fn applied_to(&self, live: &Object) -> Object {
        let mut merged = live.clone();
        for (key, value) in self.object.entries_at(&["data"]) {
            merged.set_at(&["data", key], value.clone());
        }
        for (key, _) in live.entries_at(&["data"]) {
            let is_dropped = self.object.at(&["data", key]).is_none();
            if is_dropped && windlass_plan::is_only_ours(live, &FieldPath::of(&["data", key])) {
                merged.remove_at(&["data", key]);
            }
        }
        if merged != *live {
            merged.remove_at(&["metadata", "resourceVersion"]);
        }
        merged
    }
}
