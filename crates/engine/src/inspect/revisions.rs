//! What stored revisions hold, as it may be shown.

use std::collections::BTreeMap;

use windlass_manifest::{Diagnostic, Node, Object, ObjectId};
use windlass_plan::{App, Manifests, Redactor};

use super::history::{RollbackTarget, load_revision};
use super::redaction::{AppSecrets, Exposure};
use crate::cluster::Cluster;
use crate::store::record_or_revisions;

/// An object that differs between two revisions, masked. It is `None` on the side that lacks it.
pub struct RevisedObject {
    pub id: ObjectId,
    pub before: Option<Node>,
    pub after: Option<Node>,
}

/// The objects of a revision, masked.
pub async fn revision_objects(cluster: &Cluster, app: &App, number: u64) -> Result<Vec<Object>, Diagnostic> {
    let ([manifests], redactor) = load(cluster, app, [number]).await?;
    Ok(settled(&manifests).map(|object| Object(cluster.mask().node(&redactor.show(&object)))).collect())
}

/// The objects that differ between two revisions.
pub async fn revision_diff(cluster: &Cluster, app: &App, numbers: [u64; 2]) -> Result<Vec<RevisedObject>, Diagnostic> {
    let (manifests, redactor) = load(cluster, app, numbers).await?;
    let mut versions: BTreeMap<(ObjectId, usize), [Option<Object>; 2]> = BTreeMap::new();
    for (side, manifests) in manifests.iter().enumerate() {
        let mut seen: BTreeMap<ObjectId, usize> = BTreeMap::new();
        for object in settled(manifests) {
            let mut id = object.id();
            if id.name.is_empty() {
                id.name = object.metadata("generateName").unwrap_or_default().into();
            }
            // Hooks for different events may share one name.
            let namesakes = seen.entry(id.clone()).or_default();
            *namesakes += 1;
            versions.entry((id, *namesakes)).or_default()[side] = Some(object);
        }
    }
    let mask = cluster.mask();
    let mut revised = Vec::new();
    for ((id, _), sides) in versions {
        let sides = match &sides {
            [before, after] if before == after => continue,
            [Some(before), Some(after)] => redactor.show_both(before, after).map(Some),
            [before, after] => [before, after].map(|side| side.as_ref().map(|object| redactor.show(object))),
        };
        let [before, after] = sides.map(|side| side.map(|node| mask.node(&node)));
        revised.push(RevisedObject { id: mask.id(&id), before, after });
    }
    Ok(revised)
}

/// The objects with the generated values that were applied.
fn settled(manifests: &Manifests) -> impl Iterator<Item = Object> {
    (0..manifests.objects.len()).filter_map(|index| manifests.settled(index))
}

async fn load<const N: usize>(
    cluster: &Cluster,
    app: &App,
    numbers: [u64; N],
) -> Result<([Manifests; N], Redactor), Diagnostic> {
    let mut all = std::array::from_fn(|_| Manifests::default());
    for (manifests, number) in all.iter_mut().zip(numbers) {
        (*manifests, _) = load_revision(cluster, app, RollbackTarget::To(number)).await?;
    }
    let secrets = AppSecrets::read(cluster, app, &record_or_revisions(cluster, app).await?, Exposure::Contents).await?;
    let redactor = secrets.redactor.learning_revisions(&all);
    Ok((all, redactor))
}
