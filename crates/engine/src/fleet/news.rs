//! The watches of a follower, and what they have shown since it last looked. They read metadata alone.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll};
use windlass_manifest::{GroupKind, Object, ObjectId};
use windlass_plan::App;

use super::bookkeeping::{GATES, RECORDS};
use crate::cluster::{Cluster, Collection, WatchEvent, WatchOptions};
use crate::signature::Version;

/// An object as a reading has found it.
#[derive(Debug, PartialEq)]
pub(super) struct Seen {
    pub id: ObjectId,
    /// The label by which it is watched.
    pub label: &'static str,
    /// It is `None` if the object did not exist.
    pub version: Option<Version>,
}

/// What one watch covers.
#[derive(Clone, PartialEq, Eq, Hash)]
struct WatchKey {
    kind: GroupKind,
    label: &'static str,
    /// The namespace, or empty for all.
    namespace: String,
}

#[derive(Default)]
pub(super) struct News {
    streams: SelectAll<BoxStream<'static, (WatchKey, WatchEvent)>>,
    started: HashSet<WatchKey>,
    /// The watches that were refused, and have ended.
    forbidden: HashSet<WatchKey>,
    failing: HashSet<WatchKey>,
    has_new_failure: bool,
    sightings: Sightings,
    /// Why the records cannot be watched, which means that the cluster is away.
    pub outage: Option<String>,
}

#[derive(Default)]
pub(super) struct Sightings {
    /// The version of each object that has changed, or `None` if it is gone.
    versions: HashMap<ObjectId, Option<Version>>,
    /// The watches that have listed anew. An object that such a list lacks is gone.
    listed: Vec<WatchKey>,
    /// The apps whose record or gate has been seen.
    pub apps: BTreeSet<App>,
}

impl Sightings {
    pub fn outdates(&self, Seen { id, label, version }: &Seen) -> bool {
        let covers = |key: &WatchKey| {
            let is_in_namespace = key.namespace.is_empty() || key.namespace == id.namespace.as_str();
            key.label == *label && id.is(&key.kind.group, &key.kind.kind) && is_in_namespace
        };
        match self.versions.get(id) {
            Some(now) => now != version,
            None => version.is_some() && self.listed.iter().any(covers),
        }
    }

    fn note(&mut self, key: &WatchKey, object: &Object, exists: bool) {
        // The objects in these events say that they are of the kind PartialObjectMetadata.
        let id = ObjectId::new(&key.kind.group, &key.kind.kind, object.namespace(), object.name());
        self.versions.insert(id, exists.then(|| Version::of(object)));
        self.apps
            .extend([RECORDS, GATES].iter().filter(|book| book.kind == key.kind.kind).find_map(|it| it.app_of(object)));
    }
}

impl News {
    /// Sees that a kind is watched in these namespaces: across all if they are several, or in each if that is forbidden.
    pub fn watch(&mut self, cluster: &Cluster, kind: &GroupKind, label: &'static str, namespaces: &BTreeSet<&str>) {
        let version = cluster.preferred_version(kind);
        let key = |namespace: &str| WatchKey { kind: kind.clone(), label, namespace: namespace.into() };
        let is_wide = (namespaces.len() > 1 || self.started.contains(&key(""))) && !self.forbidden.contains(&key(""));
        let keys = if is_wide { vec![key("")] } else { namespaces.iter().map(|namespace| key(namespace)).collect() };
        for key in keys {
            if version.is_empty() || !self.started.insert(key.clone()) {
                continue;
            }
            let collection =
                Collection { kind: kind.clone(), version: version.clone(), namespace: (&*key.namespace).into() };
            let options = WatchOptions { is_metadata_only: true, ..WatchOptions::labels(label) };
            let until_forbidden = |is_forbidden: &mut bool, event: WatchEvent| {
                let has_ended = *is_forbidden;
                *is_forbidden = matches!(&event, WatchEvent::Failed(rejection) if rejection.code == 403);
                std::future::ready((!has_ended).then_some(event))
            };
            let events = cluster.watch_collection(collection, options).scan(false, until_forbidden);
            self.streams.push(events.map(move |event| (key.clone(), event)).boxed());
        }
    }

    /// Waits for one event, and takes it in. Cancelling that loses nothing.
    pub async fn take_in(&mut self) {
        let Some((key, event)) = self.streams.next().await else { return std::future::pending().await };
        let is_of_records = key.label == RECORDS.label && key.kind.kind == RECORDS.kind;
        match event {
            WatchEvent::Listed(all) => {
                for object in &all {
                    self.sightings.note(&key, object, true);
                }
                self.failing.remove(&key);
                self.outage.take_if(|_| is_of_records);
                self.sightings.listed.push(key);
            }
            WatchEvent::Changed(object) => self.sightings.note(&key, &object, true),
            WatchEvent::Deleted(object) => self.sightings.note(&key, &object, false),
            WatchEvent::Failed(rejection) if rejection.code == 403 => {
                self.outage.take_if(|_| is_of_records);
                self.has_new_failure |= self.forbidden.insert(key);
            }
            WatchEvent::Failed(rejection) if is_of_records => {
                self.outage = Some(format!("the cluster cannot be read: {}", rejection.message));
            }
            WatchEvent::Failed(_) => self.has_new_failure |= self.failing.insert(key),
        }
    }

    pub fn has_any(&self) -> bool {
        !self.sightings.versions.is_empty() || !self.sightings.listed.is_empty()
    }

    pub fn take_sightings(&mut self) -> Sightings {
        std::mem::take(&mut self.sightings)
    }

    /// Whether a watch has failed since the last call.
    pub fn take_new_failure(&mut self) -> bool {
        std::mem::take(&mut self.has_new_failure)
    }

    /// Whether some changes are shown by no watch. Credentials that may not watch Secrets cannot read them either.
    pub fn is_blind(&self) -> bool {
        let is_replaced = |key: &WatchKey| {
            let is_narrower = |it: &WatchKey| it.kind == key.kind && it.label == key.label && !it.namespace.is_empty();
            key.namespace.is_empty() && self.started.iter().any(is_narrower)
        };
        !self.failing.is_empty() || self.forbidden.iter().any(|key| key.kind.kind != "Secret" && !is_replaced(key))
    }
}
