//! What is shown of one app only when somebody asks: its objects with their pods, one manifest, and its Events.
//!
//! Each reads the app's secret values first, and returns only what is masked. Where they may not be read, manifests and
//! free text are withheld.

use std::collections::{BTreeSet, HashSet};

use futures::future::{join_all, try_join_all};
use jiff::Timestamp;
use windlass_health::Status;
use windlass_manifest::{Diagnostic, Node, Object, ObjectId};
use windlass_plan::{App, OutlinedWave, Record, makes_pods};

use super::state::{AppState, ObjectState};
use crate::cluster::{Cluster, Collection, escape_field};
use crate::evidence;
use crate::inspect::pods::{PodOwner, PodStatus, pods_of};
use crate::inspect::redaction::{AppSecrets, Exposure};
use crate::store::{existing_record, read_record};

/// The evidence of this many objects is gathered. Each takes several requests.
const MOST_EXPLAINED: usize = 3;
const MOST_EVENTS: usize = 100;

/// Which of an app's objects to show.
#[derive(Clone, Default)]
pub struct ObjectQuery {
    /// Only those whose `KIND/NAME` holds this text, in whatever case.
    pub search: String,
    pub skip: usize,
    pub take: usize,
}

pub struct ObjectPage {
    /// The objects that are in trouble come first, and then those that have pods.
    pub rows: Vec<ObjectRow>,
    /// How many objects the search finds.
    pub total: usize,
    /// Why the pods are missing.
    pub problem: Option<Diagnostic>,
    /// The app's Secrets may not be read, so there are no messages.
    pub is_withheld: bool,
}

pub struct ObjectRow {
    pub id: ObjectId,
    /// It is `None` for a hook.
    pub health: Option<Status>,
    pub message: String,
    /// Whether the object's health is part of the app's.
    pub counts: bool,
    pub pods: Vec<PodStatus>,
    pub evidence: Vec<String>,
}

pub struct ObjectDetails {
    /// The object as it is in the cluster. It is `None` if it does not exist.
    pub manifest: Option<Node>,
    /// The app's Secrets may not be read, so there is no manifest.
    pub is_withheld: bool,
    pub pods: Vec<PodStatus>,
    pub events: Result<Vec<AppEvent>, Diagnostic>,
}

pub struct AppEvent {
    pub time: Option<Timestamp>,
    pub is_warning: bool,
    pub reason: String,
    /// The object as `KIND/NAME`.
    pub object: String,
    pub message: String,
    /// The app's Secrets may not be read, so there is no message.
    pub is_withheld: bool,
    pub count: i64,
}

fn objects_of(state: &AppState) -> &[ObjectState] {
    state.deployment.as_ref().ok().and_then(Option::as_ref).map_or(&[], |deployment| &deployment.objects)
}

pub async fn object_page(cluster: &Cluster, state: &AppState, query: &ObjectQuery) -> Result<ObjectPage, Diagnostic> {
    let app = &state.app;
    let record = existing_record(cluster, app).await?.record;
    let mut secrets = AppSecrets::read(cluster, app, &record, Exposure::Messages).await?;
    let mask = cluster.mask();
    // The search is of what is shown, or it would tell what a mask hides.
    let search = query.search.to_lowercase();
    let is_found = |object: &&ObjectState| mask.id(&object.id).to_string().to_lowercase().contains(&search);
    let mut objects: Vec<_> = objects_of(state).iter().filter(is_found).collect();
    let is_troubled = |object: &ObjectState| object.counts && object.health > Some(Status::Suspended);
    objects
        .sort_by_key(|it| (std::cmp::Reverse(it.health.filter(|_| is_troubled(it))), it.is_hook, !makes_pods(&it.id)));
    let total = objects.len();
    let objects: Vec<_> = objects.into_iter().skip(query.skip).take(query.take).collect();

    let owners: Vec<_> = objects.iter().filter_map(|object| object.pods.clone()).collect();
    let (pods, problem) = match pods_of(cluster, &owners).await {
        Ok(pods) => (pods, None),
        Err(why) => (Vec::new(), Some(mask.diagnostic(&why))),
    };
    let troubled = pods.iter().map(|(_, pod)| pod).filter(|pod| windlass_health::pod_trouble(pod).is_some());
    secrets.learn_those_of(cluster, &Vec::from_iter(troubled)).await?;
    let secrets = &secrets;
    let mut explanations = Vec::new();
    for object in objects.iter().filter(|object| is_troubled(object)).take(MOST_EXPLAINED) {
        explanations.push(explain(cluster, &object.id, secrets));
    }
    let mut explanations = join_all(explanations).await.into_iter();

    let mut rows = Vec::new();
    for object in objects {
        let own = pods.iter().filter(|(owner, _)| *owner == object.id);
        rows.push(ObjectRow {
            id: mask.id(&object.id),
            health: object.health,
            message: shown_text(cluster, secrets, &object.message),
            counts: object.counts,
            pods: own.map(|(owner, pod)| shown_pod(cluster, secrets, owner, pod)).collect(),
            evidence: explanations.next().unwrap_or_default(),
        });
    }
    Ok(ObjectPage { rows, total, problem, is_withheld: secrets.is_incomplete })
}

fn shown_text(cluster: &Cluster, secrets: &AppSecrets, text: &str) -> String {
    if secrets.is_incomplete { String::new() } else { cluster.mask().text(&secrets.redactor.redact_to_line(text)) }
}

fn shown_pod(cluster: &Cluster, secrets: &AppSecrets, owner: &ObjectId, pod: &Object) -> PodStatus {
    let status = PodStatus::of(owner, pod, &secrets.redactor, cluster.mask());
    if secrets.is_incomplete { PodStatus { message: String::new(), ..status } } else { status }
}

async fn explain(cluster: &Cluster, id: &ObjectId, secrets: &AppSecrets) -> Vec<String> {
    if secrets.is_incomplete {
        return Vec::new();
    }
    let Ok(Some(live)) = cluster.get_preferred(id).await else { return Vec::new() };
    let lines = evidence::gather(cluster, &live, &secrets.redactor).await;
    lines.iter().map(|line| cluster.mask().text(line)).collect()
}

/// Reads one of the app's objects, or one of their pods. `shown` is its id as it is masked.
///
/// The result is `None` for any other object, so that this is no way to read the rest of the cluster.
pub async fn object_details(
    cluster: &Cluster,
    state: &AppState,
    shown: &ObjectId,
) -> Result<Option<ObjectDetails>, Diagnostic> {
    let app = &state.app;
    let record = existing_record(cluster, app).await?.record;
    let mut secrets = AppSecrets::read(cluster, app, &record, Exposure::Contents).await?;
    let mask = cluster.mask();
    let (id, live, pods) = match objects_of(state).iter().find(|object| mask.id(&object.id) == *shown) {
        Some(object) => {
            let (live, pods) =
                futures::join!(cluster.get_preferred(&object.id), pods_of(cluster, object.pods.as_slice()));
            (object.id.clone(), live?, pods.unwrap_or_default())
        }
        None if shown.is("", "Pod") => {
            let pods = pods_of(cluster, &owners_in(state)).await?;
            let Some((_, pod)) = pods.into_iter().find(|(_, pod)| mask.id(&pod.id()) == *shown) else {
                return Ok(None);
            };
            (pod.id(), Some(pod), Vec::new())
        }
        None => return Ok(None),
    };
    secrets.redactor = secrets.redactor.learning(&live);
    let selector = format!("involvedObject.kind={},involvedObject.name={}", id.kind, escape_field(&id.name));
    let users = Vec::from_iter(&live);
    let (learnt, events) =
        futures::join!(secrets.learn_those_of(cluster, &users), list_events(cluster, &id.namespace, &selector));
    learnt?;
    let pods = pods.iter().filter(|(_, pod)| pod.id() != id);
    Ok(Some(ObjectDetails {
        manifest: live.as_ref().filter(|_| !secrets.is_incomplete).map(|live| mask.node(&secrets.redactor.show(live))),
        pods: pods.map(|(owner, pod)| shown_pod(cluster, &secrets, owner, pod)).collect(),
        is_withheld: secrets.is_incomplete,
        events: events.map(|events| shown_events(cluster, events, &secrets)),
    }))
}

fn owners_in(state: &AppState) -> Vec<PodOwner> {
    objects_of(state).iter().filter_map(|object| object.pods.clone()).collect()
}

/// The latest Events of the app, of its objects and of their pods, the newest first.
pub async fn app_events(cluster: &Cluster, state: &AppState) -> Result<Vec<AppEvent>, Diagnostic> {
    let app: &App = &state.app;
    let record: Record = read_record(cluster, app).await?.map(|stored| stored.record).unwrap_or_default();
    let mut secrets = AppSecrets::read(cluster, app, &record, Exposure::Messages).await?;
    let namespaces = record.inventory.keys().map(|id| id.namespace.as_str()).filter(|it| !it.is_empty());
    let namespaces: BTreeSet<&str> = namespaces.chain([app.namespace.as_str()]).collect();
    let lists: Vec<_> = namespaces.iter().map(|namespace| list_events(cluster, namespace, "")).collect();
    let owners = owners_in(state);
    let (events, pods) = futures::join!(try_join_all(lists), pods_of(cluster, &owners));
    let pods: Vec<Object> = pods.unwrap_or_default().into_iter().map(|(_, pod)| pod).collect();
    secrets.learn_those_of(cluster, &Vec::from_iter(&pods)).await?;

    let ids = record.inventory.keys().cloned().chain(pods.iter().map(Object::id)).chain([app.record_id()]);
    let own: HashSet<_> = ids.map(|id| ObjectId { group: Default::default(), ..id }).collect();
    let is_own = |event: &Object| {
        let field = |name| event.str_at(&["involvedObject", name]).unwrap_or_default();
        own.contains(&ObjectId::new("", field("kind"), field("namespace"), field("name")))
    };
    Ok(shown_events(cluster, events?.into_iter().flatten().filter(is_own).collect(), &secrets))
}

/// The waves of the newest revision, with the names that the state of an app at rest leaves out.
pub async fn named_outline(cluster: &Cluster, state: &AppState) -> Result<Vec<OutlinedWave>, Diagnostic> {
    let record = read_record(cluster, &state.app).await?.map(|stored| stored.record).unwrap_or_default();
    AppSecrets::read(cluster, &state.app, &record, Exposure::Names).await?;
    let mut outline = record.newest().map(|newest| newest.origin.outline.clone()).unwrap_or_default();
    for step in outline.iter_mut().flat_map(|wave| &mut wave.steps) {
        step.id = cluster.mask().id(&step.id);
    }
    Ok(outline)
}

async fn list_events(cluster: &Cluster, namespace: &str, fields: &str) -> Result<Vec<Object>, Diagnostic> {
    // The Events of an object without a namespace are kept in `default`.
    let collection = Collection::new("", "v1", "Event", if namespace.is_empty() { "default" } else { namespace });
    let listing = cluster.list(&collection, Some(("fieldSelector", fields))).await;
    let problem =
        |why: windlass_plan::Rejection| format!("cannot list the Events: {}", cluster.mask().text(&why.message));
    Ok(listing.map_err(problem).map_err(Diagnostic::error)?.objects)
}

fn shown_events(cluster: &Cluster, mut events: Vec<Object>, secrets: &AppSecrets) -> Vec<AppEvent> {
    let time = |event: &Object| {
        let places = [
            &["series", "lastObservedTime"][..],
            &["lastTimestamp"],
            &["eventTime"],
            &["metadata", "creationTimestamp"],
        ];
        places.iter().find_map(|place| event.str_at(place)?.parse::<Timestamp>().ok())
    };
    events.sort_by_cached_key(|event| std::cmp::Reverse((time(event), event.name().to_owned())));
    let describe = |event: &Object| {
        let [kind, name] = ["kind", "name"].map(|field| event.str_at(&["involvedObject", field]).unwrap_or_default());
        AppEvent {
            time: time(event),
            is_warning: event.str_at(&["type"]) == Some("Warning"),
            reason: cluster
                .mask()
                .text(&secrets.redactor.redact_to_line(event.str_at(&["reason"]).unwrap_or_default())),
            object: cluster.mask().text(&format!("{kind}/{name}")),
            message: shown_text(cluster, secrets, event.str_at(&["message"]).unwrap_or_default()),
            is_withheld: secrets.is_incomplete,
            count: event.i64_at(&["count"]).or(event.i64_at(&["series", "count"])).unwrap_or(1),
        }
    };
    events.iter().take(MOST_EVENTS).map(describe).collect()
}
