//! Keeps what has left the manifests out of an app's health. An object that was not pruned stays in the inventory.

use std::collections::HashSet;

use windlass_manifest::{Object, ObjectId};
use windlass_plan::{App, Record};

use super::verdict::{Verdict, lasting_entries};
use crate::cluster::Cluster;
use crate::store::read_manifests;

/// What the last and the pending revision declare. It is read only once an object is in doubt, and then kept.
#[derive(Default)]
pub(super) struct Declared {
    /// The numbers of the revisions that `ids` come from.
    revisions: Vec<u64>,
    /// It is `None` if their manifests are gone or may not be read. Every object counts then.
    ids: Option<HashSet<ObjectId>>,
}

impl Declared {
    /// Marks each verdict that is in doubt and whose object is not declared. They are in the order of the inventory.
    pub async fn excuse_others(&mut self, cluster: &Cluster, app: &App, record: &Record, verdicts: Vec<&mut Verdict>) {
        let mut in_doubt = Vec::new();
        for ((id, entry), verdict) in lasting_entries(record).zip(verdicts) {
            verdict.is_undeclared = false;
            let is_of_canary = verdict.is_temporary && record.pending.is_some();
            if verdict.counts() && verdict.is_in_doubt() && !entry.mirror && !is_of_canary {
                in_doubt.push((id, verdict));
            }
        }
        // Nothing can have left the manifests of an app's only revision.
        if in_doubt.is_empty() || record.kept().count() < 2 {
            return;
        }
        let Some(ids) = self.ids_of(cluster, app, record).await else { return };
        for (id, verdict) in in_doubt {
            verdict.is_undeclared = !ids.contains(id) && !ids.contains(&without_namespace(id));
        }
    }

    async fn ids_of(&mut self, cluster: &Cluster, app: &App, record: &Record) -> Option<&HashSet<ObjectId>> {
        let revisions: Vec<_> = record.revisions().map(|revision| revision.number).collect();
        if revisions != self.revisions {
            let mut ids = Some(HashSet::new());
            for revision in record.revisions() {
                match (read_manifests(cluster, app, revision).await.ok()?, &mut ids) {
                    (Some(manifests), Some(ids)) => ids.extend(manifests.objects.iter().map(|it| id_of(it, cluster))),
                    _ => ids = None,
                }
            }
            *self = Self { revisions, ids };
        }
        self.ids.as_ref()
    }
}

/// The id of a manifest's object. One whose kind was not served yet was stored with a namespace that it may not have.
fn id_of(manifest: &Object, cluster: &Cluster) -> ObjectId {
    let id = manifest.id();
    let is_namespaced = cluster.catalog().kinds.get(&id.group_kind()).is_none_or(|kind| kind.namespaced);
    if is_namespaced { id } else { without_namespace(&id) }
}

fn without_namespace(id: &ObjectId) -> ObjectId {
    ObjectId { namespace: Default::default(), ..id.clone() }
}
