//! Reads what the planner needs to know, in requests that grow with an app's kinds and not with its objects.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use futures::future::{join_all, try_join_all};
use jiff::Timestamp;
use tokio::time::Instant;
use windlass_manifest::{Diagnostic, Object, ObjectId, Text};
use windlass_plan::{
    APP_LABEL, App, Desired, Lookups, Manifests, ManifestsDigest, Record, Rejection, Snapshot, Verdicts,
};

use crate::cluster::{Cluster, Collection, Recalled, Selection};
use crate::store::{Store, has_secret_values, learn_secret_names, read_manifests, read_record};

/// For more objects than this, one list is cheaper than asking for each.
const FEW: usize = 8;

/// What the cluster has of some objects. One that is in neither map does not exist.
#[derive(Default)]
pub(crate) struct LiveObjects {
    pub live: HashMap<ObjectId, Object>,
    pub unreadable: HashMap<ObjectId, Rejection>,
}

/// The label selector of an app's objects.
pub(crate) fn selector(app: &App) -> String {
    format!("{APP_LABEL}={}", app.name)
}

fn namespace_id(name: &str) -> ObjectId {
    ObjectId::new("", "Namespace", "", name)
}

/// Reads all that the planner needs. `desired` was made from `manifests`, unless the app is being removed.
///
/// The `known` objects have just been read for their generated values, and are not read again.
pub(crate) async fn snapshot(
    cluster: &Cluster,
    manifests: &Manifests,
    desired: &Desired,
    store: &Store,
    own_namespace_exists: bool,
    known: &HashMap<ObjectId, Object>,
) -> Result<Snapshot, Diagnostic> {
    let app = &store.app;
    let digest = desired.digest(&store.key);
    let own_autoscalers = autoscalers_in_lists(cluster, desired);
    let is_known = |id: &ObjectId| known.contains_key(id) || own_autoscalers.contains_key(id);
    let (objects_and_revisions, namespace_secrets, autoscalers) = futures::join!(
        read_objects_and_revisions(cluster, manifests, desired, &digest, store, is_known),
        namespace_secrets(cluster, store, desired),
        autoscalers(cluster, desired),
    );
    let autoscalers = autoscalers?;
    let (mut objects, recorded) = objects_and_revisions?;
    objects.live.extend(known.clone());
    add_own_autoscalers(cluster, app, own_autoscalers, &autoscalers, &mut objects).await;
    read_unconverted(cluster, &mut objects).await;
    let (abandoned, missing_namespaces) = futures::join!(
        abandoned(cluster, app, &objects),
        missing_namespaces(cluster, app, desired, own_namespace_exists, &objects)
    );
    let dry_run_namespace = stand_in_namespace(cluster, &missing_namespaces).await;
    Ok(Snapshot {
        now: Timestamp::now(),
        record: store.record.clone(),
        key: store.key.clone(),
        has_leftovers: store.has_leftovers(),
        live: objects.live,
        unreadable: objects.unreadable,
        abandoned,
        missing_namespaces,
        dry_run_namespace,
        autoscalers,
        recorded,
        namespace_secrets,
        manifests: digest,
        verdicts: Verdicts::new(),
        lookups: Lookups::default(),
    })
}

/// Reads the live objects, and the recorded revisions if the planner needs them. Revisions that have secret values are
/// read first, so that the mask knows the names in the inventory before a request holds one.
async fn read_objects_and_revisions(
    cluster: &Cluster,
    manifests: &Manifests,
    desired: &Desired,
    digest: &ManifestsDigest,
    store: &Store,
    is_known: impl Fn(&ObjectId) -> bool,
) -> Result<(LiveObjects, Vec<Manifests>), Diagnostic> {
    let Store { app, record, .. } = store;
    let read_objects = async || {
        let mut versions = versions_of(desired, record);
        versions.retain(|id, _| !is_known(id));
        // The check under the lock looks only at the record, so the objects must be at least as new as that.
        // A repair may go by a watch that lags: it prunes nothing, and the watch then reports what was missed.
        let cluster = store.read_at.map_or_else(|| cluster.clone(), |read_at| cluster.not_older_than(read_at));
        read_in_versions(&cluster, app, versions).await
    };
    if let Some(recovered) = &store.recovered {
        learn_secret_names(cluster, app, record, [recovered, manifests]);
        return Ok((read_objects().await, vec![recovered.clone()]));
    }
    if record.since_last_completed().any(has_secret_values) {
        let recorded = recorded_revisions(cluster, digest, store).await?;
        learn_secret_names(cluster, app, record, recorded.iter().chain([manifests]));
        return Ok((read_objects().await, recorded));
    }
    learn_secret_names(cluster, app, record, [manifests]);
    let (objects, recorded) = futures::join!(read_objects(), recorded_revisions(cluster, digest, store));
    Ok((objects, recorded?))
}

/// Reads the manifests of the last completed revision and the later ones, unless all are the same as the desired ones.
async fn recorded_revisions(
    cluster: &Cluster,
    desired: &ManifestsDigest,
    store: &Store,
) -> Result<Vec<Manifests>, Diagnostic> {
    if store.record.since_last_completed().all(|revision| revision.manifests.matches(desired)) {
        return Ok(Vec::new());
    }
    let reads = store.record.since_last_completed().map(|revision| read_manifests(cluster, &store.app, revision));
    Ok(try_join_all(reads).await?.into_iter().map(Option::unwrap_or_default).collect())
}

/// Reads the desired objects, and those in the inventory.
pub(crate) async fn read_objects(cluster: &Cluster, app: &App, desired: &Desired, record: &Record) -> LiveObjects {
    read_in_versions(cluster, app, versions_of(desired, record)).await
}

/// Reads those objects of the inventory that `is_wanted` picks.
pub(crate) async fn read_some(
    cluster: &Cluster,
    app: &App,
    record: &Record,
    is_wanted: impl Fn(&ObjectId) -> bool,
) -> LiveObjects {
    let mut part = Record::default();
    for (id, entry) in &record.inventory {
        if is_wanted(id) {
            part.inventory.insert(id.clone(), entry.clone());
        }
    }
    read_objects(cluster, app, &Desired::default(), &part).await
}

fn versions_of<'a>(desired: &'a Desired, record: &'a Record) -> HashMap<&'a ObjectId, &'a str> {
    let mut versions: HashMap<&ObjectId, &str> = record.inventory.keys().map(|id| (id, "")).collect();
    versions.extend(desired.objects().filter(|(id, _)| !id.name.is_empty()));
    versions
}

/// Reads each object in the given version, or in any other if that is not served.
pub(crate) async fn read_in_versions(cluster: &Cluster, app: &App, versions: HashMap<&ObjectId, &str>) -> LiveObjects {
    let catalog = cluster.catalog();
    let mut wanted: BTreeMap<Collection, HashSet<&ObjectId>> = BTreeMap::new();
    for (id, version) in versions {
        let Some(kind) = catalog.kinds.get(&id.group_kind()) else { continue };
        let version = if kind.serves(version) { version } else { kind.versions.first().map_or("", Text::as_str) };
        wanted.entry(Collection::of(id, version)).or_default().insert(id);
    }
    let reads = wanted.into_iter().map(|(collection, ids)| read_collection(cluster, app, collection, ids));
    let mut objects = LiveObjects::default();
    for part in join_all(reads).await {
        objects.live.extend(part.live);
        objects.unreadable.extend(part.unreadable);
    }
    objects
}

/// Reads the objects `unread` of one collection: those with the app's label in one list, and the others one by one.
async fn read_collection(
    cluster: &Cluster,
    app: &App,
    collection: Collection,
    mut unread: HashSet<&ObjectId>,
) -> LiveObjects {
    let mut objects = LiveObjects::default();
    let (version, selection) = (&collection.version, Some(Selection::AppObjects));
    for id in Vec::from_iter(unread.iter().copied().filter(|_| cluster.reuses_others_reads())) {
        if let Some(Recalled { object, .. }) = cluster.recall_if_known(id, version, selection).await {
            unread.remove(id);
            objects.live.extend(object.map(|object| (id.clone(), object)));
        }
    }
    let asked_at = Instant::now();
    // For one object, a list costs the server more and saves no request.
    // Whatever keeps a list from working is met again below, where it is put down to each object.
    if unread.len() > 1
        && let Ok(labelled) = cluster.list(&collection, Some(("labelSelector", &selector(app)))).await
    {
        cluster.note_own_list(&collection, &labelled.objects, asked_at);
        for object in labelled.objects {
            let id = object.id();
            if unread.remove(&id) {
                objects.live.insert(id, object);
            }
        }
        if unread.len() > FEW
            && let Ok(all) = cluster.list_metadata(&collection, None).await
        {
            cluster.count_request(collection.clone(), Selection::Names);
            let existing: HashSet<_> = all.iter().map(Object::id).collect();
            unread.retain(|id| existing.contains(id));
        }
    }
    let unread = Vec::from_iter(unread);
    let answers = join_all(unread.iter().map(|id| cluster.recall(id, version, selection))).await;
    for (id, answer) in unread.into_iter().zip(answers) {
        match answer.map(|recalled| recalled.object) {
            Ok(Some(object)) => {
                objects.live.insert(id.clone(), object);
            }
            Ok(None) => {}
            Err(rejection) => {
                objects.unreadable.insert(id.clone(), rejection);
            }
        }
    }
    objects
}

/// Reads the objects that a failing conversion webhook has kept from being read. Each can still be had in the version
/// that it is stored in.
async fn read_unconverted(cluster: &Cluster, objects: &mut LiveObjects) {
    let catalog = cluster.catalog();
    let read_in_any_version = async |id: &ObjectId| {
        for version in &catalog.kinds.get(&id.group_kind())?.versions {
            if let Ok(Some(object)) = cluster.get(id, version).await {
                return Some(object);
            }
        }
        None
    };
    let unconverted = objects.unreadable.iter().filter(|(_, rejection)| rejection.is_failed_conversion());
    let reads: Vec<_> = unconverted.map(|(id, _)| read_in_any_version(id)).collect();
    for object in join_all(reads).await.into_iter().flatten() {
        objects.unreadable.remove(&object.id());
        objects.live.insert(object.id(), object);
    }
}

/// Enters the app's own namespace into the inventory of an app without a record, if it has the app's mark. The mark
/// alone counts, since the namespace has to be made before the record that would list it.
///
/// Returns whether the namespace is known to exist.
pub(crate) async fn claim_own_namespace(cluster: &Cluster, store: &mut Store) -> bool {
    if store.exists() {
        return true;
    }
    let id = namespace_id(&store.app.namespace);
    let Ok(Recalled { object: Some(namespace), .. }) = cluster.recall(&id, "v1", None).await else { return false };
    if App::marked_on(&namespace).as_ref() == Some(&store.app) {
        store.record.inventory.insert(id, Default::default());
    }
    true
}

/// Lists the Secrets whose values a chart may have looked up. What the credentials may not list, a chart could hardly
/// look up.
async fn namespace_secrets(cluster: &Cluster, store: &Store, desired: &Desired) -> Vec<Object> {
    // A rendering names the values that it has taken from Secrets. Only of objects without one is that unknown.
    let has_renderings =
        desired.has_renderings() && store.record.last.as_ref().is_some_and(|last| last.charts.is_some());
    if !desired.may_have_looked_up || has_renderings {
        return Vec::new();
    }
    secrets_of_namespace(cluster, &store.app.namespace).await
}

/// The Secrets of a namespace, as far as they may be listed, without those that Helm and Windlass keep for themselves.
pub(crate) async fn secrets_of_namespace(cluster: &Cluster, namespace: &str) -> Vec<Object> {
    const NO_BOOKKEEPING: &str = "type!=helm.sh/release.v1,type!=windlass.dev/revision,type!=windlass.dev/key";
    let secrets = Collection::new("", "v1", "Secret", namespace);
    let listing = cluster.list(&secrets, Some(("fieldSelector", NO_BOOKKEEPING))).await;
    listing.map(|listing| listing.objects).unwrap_or_default()
}

/// Lists the autoscalers of each namespace in which the app has something to scale.
async fn autoscalers(cluster: &Cluster, desired: &Desired) -> Result<HashMap<Text, Option<Vec<Object>>>, Diagnostic> {
    let namespaces = Vec::from_iter(desired.scalable_namespaces());
    let lists = try_join_all(namespaces.iter().map(|namespace| autoscalers_in(cluster, namespace))).await?;
    Ok(namespaces.into_iter().zip(lists).collect())
}

/// The app's autoscalers that the lists of [`autoscalers`] will have, so that they need no request of their own.
fn autoscalers_in_lists<'a>(cluster: &Cluster, desired: &'a Desired) -> HashMap<&'a ObjectId, &'a str> {
    // A list that other apps share may be older than this app's record.
    let namespaces = if cluster.reuses_others_reads() { BTreeSet::new() } else { desired.scalable_namespaces() };
    let is_listed = |(id, version): &(&ObjectId, &str)| {
        id.is("autoscaling", "HorizontalPodAutoscaler")
            && *version == "v2"
            && !id.name.is_empty()
            && namespaces.contains(&id.namespace)
    };
    desired.objects().filter(is_listed).collect()
}

/// Takes the app's `own` autoscalers from the `lists`, and reads those whose namespaces could not be listed.
async fn add_own_autoscalers(
    cluster: &Cluster,
    app: &App,
    mut own: HashMap<&ObjectId, &str>,
    lists: &HashMap<Text, Option<Vec<Object>>>,
    objects: &mut LiveObjects,
) {
    let listed = lists.values().flatten().flatten().map(|object| (object.id(), object.clone()));
    objects.live.extend(listed.filter(|(id, _)| own.contains_key(id)));
    own.retain(|id, _| lists.get(&id.namespace).is_none_or(Option::is_none));
    let unlisted = read_in_versions(cluster, app, own).await;
    objects.live.extend(unlisted.live);
    objects.unreadable.extend(unlisted.unreadable);
}

/// Returns None if autoscalers may not be listed, or are not served.
async fn autoscalers_in(cluster: &Cluster, namespace: &Text) -> Result<Option<Vec<Object>>, Diagnostic> {
    match cluster.recall_autoscalers(namespace).await {
        Ok(autoscalers) => Ok(Some(autoscalers)),
        Err(rejection) if matches!(rejection.code, 403 | 404) => Ok(None),
        Err(rejection) => {
            Err(Diagnostic::error(format!("cannot list the autoscalers in {namespace}: {}", rejection.message)))
        }
    }
}

/// Returns the objects that have another app's mark, but are not in that app's inventory. Where its record cannot be
/// read, the mark is believed.
async fn abandoned(cluster: &Cluster, app: &App, objects: &LiveObjects) -> HashSet<ObjectId> {
    let mut marked_by: BTreeMap<App, Vec<&ObjectId>> = BTreeMap::new();
    for (id, live) in &objects.live {
        if let Some(other) = App::marked_on(live)
            && other != *app
        {
            marked_by.entry(other).or_default().push(id);
        }
    }
    // A record that is older than the object would not list it yet.
    let cluster = &cluster.current();
    let records = join_all(marked_by.keys().map(|other| read_record(cluster, other))).await;
    let mut abandoned = HashSet::new();
    for (ids, stored) in marked_by.into_values().zip(records) {
        let Ok(stored) = stored else { continue };
        let inventory = stored.map(|stored| stored.record.inventory).unwrap_or_default();
        abandoned.extend(ids.into_iter().filter(|id| !inventory.contains_key(id)).cloned());
    }
    abandoned
}

/// Returns the namespaces that the app needs and that do not exist.
async fn missing_namespaces(
    cluster: &Cluster,
    app: &App,
    desired: &Desired,
    own_namespace_exists: bool,
    objects: &LiveObjects,
) -> BTreeSet<Text> {
    let mut in_doubt: BTreeSet<Text> = desired.objects().map(|(id, _)| id.namespace.clone()).collect();
    if own_namespace_exists {
        in_doubt.remove(app.namespace.as_str());
    } else {
        in_doubt.insert(app.namespace.as_str().into());
    }
    in_doubt.remove("");
    for id in objects.live.keys() {
        in_doubt.remove(id.namespace.as_str());
    }
    let answers = join_all(in_doubt.iter().map(|name| is_namespace_missing(cluster, name))).await;
    in_doubt.into_iter().zip(answers).filter(|(_, is_missing)| *is_missing).map(|(name, _)| name).collect()
}

/// Chooses a namespace that exists, in which the objects of the missing ones can be dry-run.
async fn stand_in_namespace(cluster: &Cluster, missing: &BTreeSet<Text>) -> Text {
    let preferred = cluster.default_namespace();
    if !missing.is_empty() && is_namespace_missing(cluster, preferred).await {
        return "default".into();
    }
    preferred.into()
}

/// Returns whether a namespace is known not to exist. One that may not be read is taken to exist.
async fn is_namespace_missing(cluster: &Cluster, name: &str) -> bool {
    cluster.has_namespace(name).await == Some(false)
}
