//! The health of many apps at once, in requests that grow with their kinds and not with their number.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::future::join_all;
use windlass_manifest::{GroupKind, Object, ObjectId};
use windlass_plan::mirror::MIRROR_LABEL;
use windlass_plan::{APP_LABEL, App, Record, Rejection};

use super::declared::Declared;
use super::verdict::{self, Verdict};
use crate::cluster::{Cluster, Collection};
use crate::observe::LiveObjects;
use crate::store::read_secret_revisions;

/// Up to this many objects of a kind that may not be listed are asked for one by one.
const FEW: usize = 8;
const NAMES_IN_A_SELECTOR: usize = 60;

/// The objects of one kind that the apps have.
#[derive(Default)]
struct Wanted<'a> {
    ids: HashSet<&'a ObjectId>,
    /// The label selectors that find them.
    labels: BTreeSet<&'a str>,
    /// Whether a rule needs more of them than their metadata.
    needs_content: bool,
}

/// What the cluster has of some apps.
pub(crate) struct Survey {
    /// Their objects. Of those that have no status, it has only the metadata.
    pub found: LiveObjects,
    /// For each app, the verdict on each of its lasting entries.
    pub verdicts: Vec<Vec<Verdict>>,
}

/// The label selector of the objects whose `label` names one of `apps`. For many apps it selects those of all.
pub(crate) fn selector_of<'a>(label: &str, apps: impl Iterator<Item = &'a App>) -> String {
    let names = Vec::from_iter(BTreeSet::from_iter(apps.map(|app| app.name.as_str())));
    if names.len() > NAMES_IN_A_SELECTOR { label.into() } else { format!("{label} in ({})", names.join(",")) }
}

/// Reads the objects of the apps, and judges them.
pub(crate) async fn survey(cluster: &Cluster, apps: &[(&App, &Record)]) -> Survey {
    let of_apps = selector_of(APP_LABEL, apps.iter().map(|(app, _)| *app));
    let mut by_kind: BTreeMap<GroupKind, Wanted> = BTreeMap::new();
    for (_, record) in apps {
        let rules = record.health_rules();
        for (id, entry) in verdict::lasting_entries(record) {
            let wanted = by_kind.entry(id.group_kind()).or_default();
            wanted.ids.insert(id);
            wanted.labels.insert(if entry.mirror { MIRROR_LABEL } else { &of_apps });
            wanted.needs_content |= !verdict::is_plain(id, &rules);
        }
    }
    let mut found = LiveObjects::default();
    let lists: Vec<_> = by_kind.iter().map(|(kind, wanted)| list_kind(cluster, kind, wanted)).collect();
    for part in join_all(lists).await {
        found.live.extend(part.live);
        found.unreadable.extend(part.unreadable);
    }
    read_unlisted(cluster, apps, &mut found).await;

    let classes = verdict::storage_classes(cluster, &found).await;
    let judgements: Vec<_> = apps.iter().map(|(_, record)| verdict::judge_all(record, &found, &classes)).collect();
    let mut verdicts = join_all(judgements).await;
    verdict::consult_pods(cluster, verdicts.iter_mut().flatten().collect()).await;
    let mut excuses = Vec::new();
    for ((app, record), verdicts) in apps.iter().zip(&mut verdicts) {
        excuses.push(async move {
            Declared::default().excuse_others(cluster, app, record, verdicts.iter_mut().collect()).await
        });
    }
    join_all(excuses).await;
    Survey { found, verdicts }
}

/// Lists one kind across namespaces, or in each if that is forbidden.
async fn list_kind(cluster: &Cluster, kind: &GroupKind, wanted: &Wanted<'_>) -> LiveObjects {
    let mut found = LiveObjects::default();
    let namespaces: BTreeSet<&str> = wanted.ids.iter().map(|id| id.namespace.as_str()).collect();
    let mut listed = Vec::new();
    if namespaces.len() > 1
        && let Ok(all) = list_in(cluster, kind, "", wanted).await
    {
        listed = all;
    } else {
        let lists: Vec<_> = namespaces.iter().map(|namespace| list_in(cluster, kind, namespace, wanted)).collect();
        for (namespace, answer) in namespaces.iter().zip(join_all(lists).await) {
            match answer {
                Ok(objects) => listed.extend(objects),
                Err(rejection) if wanted.ids.len() > FEW && !rejection.is_not_found() => {
                    for id in wanted.ids.iter().filter(|id| id.namespace == *namespace) {
                        found.unreadable.insert((*id).clone(), rejection.clone());
                    }
                }
                Err(_) => {}
            }
        }
    }
    for object in listed {
        let id = object.id();
        if wanted.ids.contains(&id) {
            found.live.insert(id, object);
        }
    }
    found
}

async fn list_in(
    cluster: &Cluster,
    kind: &GroupKind,
    namespace: &str,
    wanted: &Wanted<'_>,
) -> Result<Vec<Object>, Rejection> {
    let version = cluster.preferred_version(kind);
    let collection = Collection { kind: kind.clone(), version, namespace: namespace.into() };
    let mut objects = Vec::new();
    for label in &wanted.labels {
        let filter = Some(("labelSelector", *label));
        if wanted.needs_content {
            objects.extend(cluster.list(&collection, filter).await?.objects);
        } else {
            objects.extend(cluster.list_metadata(&collection, filter).await?);
        }
    }
    Ok(objects)
}

/// Asks for each object that no list has had. It may be gone, or only have lost its label.
async fn read_unlisted(cluster: &Cluster, apps: &[(&App, &Record)], found: &mut LiveObjects) {
    let mut unlisted = BTreeSet::new();
    for (app, record) in apps {
        let mut own = Vec::new();
        for (id, entry) in verdict::lasting_entries(record) {
            let is_finished_job = entry.job.as_ref().is_some_and(|job| job.complete);
            if !is_finished_job && !found.live.contains_key(id) && !found.unreadable.contains_key(id) {
                own.push(id);
            }
        }
        if own.is_empty() {
            continue;
        }
        // The log of requests must know the secret values in these names before it shows one.
        cluster.mask().learn(record.secrets_in_names());
        if read_secret_revisions(cluster, app, record).await.is_ok() {
            unlisted.extend(own);
        }
    }
    let read = async |id: &ObjectId| cluster.get(id, &cluster.preferred_version(&id.group_kind())).await;
    let mut reads = Vec::new();
    for id in &unlisted {
        reads.push(read(id));
    }
    for (id, answer) in unlisted.iter().zip(join_all(reads).await) {
        match answer {
            Ok(Some(object)) => {
                found.live.insert((*id).clone(), object);
            }
            Ok(None) => {}
            Err(rejection) => {
                found.unreadable.insert((*id).clone(), rejection);
            }
        }
    }
}
