//! Knows, by watching, whether objects and records are still as a reconcile has left them.
//!
//! It compares states and not events, so a watch that starts late or is cut misses nothing. All apps share one watch
//! for each cluster and kind, and only two hashes of each object are kept.

use std::collections::{HashMap, HashSet};

use futures::StreamExt;
use futures::stream::{AbortHandle, BoxStream, SelectAll, abortable};
use windlass_deploy::{AppliedObject, Input, Location, TrackedObject};
use windlass_engine::{Change, Cluster, RecordSummary, Seen, Signature, Version, WatchFilter, WatchScope, gate_id};
use windlass_manifest::{Diagnostic, GroupKind, ObjectId, Text};

/// What is remembered of an object, to tell later whether it has changed.
#[derive(Clone, PartialEq)]
enum LastSeen {
    Object(Signature),
    Record(Box<RecordSummary>),
}

/// What a watch has of an object.
#[derive(Clone)]
struct Entry {
    last_seen: LastSeen,
    /// The version of an object that is no record.
    version: Option<Version>,
}

/// An object as a reconcile has left it.
#[derive(Clone)]
pub(crate) struct Watched {
    pub id: ObjectId,
    cluster: Cluster,
    filter: WatchFilter,
    /// What the object was like. It is `None` if the object did not exist.
    last_seen: Option<LastSeen>,
}

impl Watched {
    pub fn object(location: &Location, AppliedObject { id, is_mirror, signature }: AppliedObject) -> Self {
        let filter = if is_mirror { WatchFilter::Mirrors } else { WatchFilter::AppObjects };
        Self { id, cluster: location.cluster.clone(), filter, last_seen: signature.map(LastSeen::Object) }
    }

    /// An object whose health is followed. It is for [`DriftWatcher::sighting`], which needs only to find its watch.
    pub fn for_health(location: &Location, TrackedObject { id, is_mirror, .. }: &TrackedObject) -> Self {
        Self::object(location, AppliedObject { id: id.clone(), is_mirror: *is_mirror, signature: None })
    }

    pub fn input(Input { cluster, id, signature }: &Input) -> Self {
        let filter = WatchFilter::Named(id.name.clone());
        Self { id: id.clone(), cluster: cluster.clone(), filter, last_seen: signature.map(LastSeen::Object) }
    }

    /// The ConfigMap of a release that waits at its gate. An approval changes it.
    pub fn gate(Location { cluster, app }: &Location, signature: Signature) -> Self {
        let last_seen = Some(LastSeen::Object(signature));
        Self { id: gate_id(app), cluster: cluster.clone(), filter: WatchFilter::Gates, last_seen }
    }

    /// Whether `input` is this same object, as it was read at another time and with other content.
    pub fn is_outdated_by(&self, input: &Input) -> bool {
        let is_same_object = self.id == input.id && self.cluster.server() == input.cluster.server();
        is_same_object && self.last_seen != input.signature.map(LastSeen::Object)
    }

    pub fn record(Location { cluster, app }: &Location, record: RecordSummary) -> Self {
        let exists = record != RecordSummary::default();
        let last_seen = exists.then(|| LastSeen::Record(Box::new(record.essence())));
        Self { id: app.record_id(), cluster: cluster.clone(), filter: WatchFilter::Records, last_seen }
    }
}

/// Whether a watched object has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Comparison {
    /// The object is as it was, or its watch has not listed yet.
    Same,
    Differs,
    Unwatchable,
}

/// What a watch shows of an object right now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sighting {
    NotListedYet,
    Unwatchable,
    Absent,
    At(Version),
}

pub(crate) enum ClusterNews {
    Changed(ObjectId),
    /// The object was written, but not edited. Its status may have changed, or a record's health rules.
    Touched(ObjectId),
    /// A watch has listed anew, so anything may have changed.
    Listed,
    WatchFailed(Diagnostic),
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct WatchKey {
    server: String,
    /// One account may not see what another may.
    account: Option<String>,
    scope: WatchScope,
}

struct Watch {
    /// All objects in the watch's scope. It is `None` until the first list.
    objects: Option<HashMap<ObjectId, Entry>>,
    has_failed: bool,
    abort: AbortHandle,
}

impl Watch {
    fn last_seen(&self, id: &ObjectId) -> Option<&LastSeen> {
        Some(&self.objects.as_ref()?.get(id)?.last_seen)
    }
}

#[derive(Default)]
pub(crate) struct DriftWatcher {
    watches: HashMap<WatchKey, Watch>,
    changes: SelectAll<BoxStream<'static, (WatchKey, Change<Entry>)>>,
    /// The kinds that may not be watched across namespaces, each with its server.
    watched_by_namespace: HashSet<(String, GroupKind)>,
}

impl DriftWatcher {
    fn key(&self, Watched { cluster, id, filter, .. }: &Watched) -> WatchKey {
        let server = cluster.server().to_owned();
        let is_narrow = matches!(filter, WatchFilter::Named(_))
            || self.watched_by_namespace.contains(&(server.clone(), id.group_kind()));
        let namespace = if is_narrow { id.namespace.clone() } else { Text::new() };
        WatchKey {
            server,
            account: cluster.account().map(Into::into),
            scope: WatchScope { kind: id.group_kind(), namespace, filter: filter.clone() },
        }
    }

    /// The watch that covers an object. It is started if there is none.
    fn watch_of(&mut self, watched: &Watched) -> &Watch {
        let key = self.key(watched);
        self.watches.entry(key).or_insert_with_key(|key| {
            let (changes, abort) = abortable(changes_of(&watched.cluster, key.clone()));
            self.changes.push(changes.boxed());
            Watch { objects: None, has_failed: false, abort }
        })
    }

    /// What an object's watch shows of it.
    pub fn sighting(&mut self, watched: &Watched) -> Sighting {
        let watch = self.watch_of(watched);
        match &watch.objects {
            _ if watch.has_failed => Sighting::Unwatchable,
            Some(objects) => objects.get(&watched.id).and_then(|it| it.version).map_or(Sighting::Absent, Sighting::At),
            None => Sighting::NotListedYet,
        }
    }

    /// Compares an object with what its watch has seen.
    pub fn compare(&mut self, watched: &Watched) -> Comparison {
        let watch = self.watch_of(watched);
        match &watch.objects {
            _ if watch.has_failed => Comparison::Unwatchable,
            Some(_) if watch.last_seen(&watched.id) != watched.last_seen.as_ref() => Comparison::Differs,
            _ => Comparison::Same,
        }
    }

    /// Whether a record that had no suspension has one now.
    pub fn is_newly_suspended(&mut self, record: &Watched) -> bool {
        if self.compare(record) != Comparison::Differs || is_suspended(record.last_seen.as_ref()) {
            return false;
        }
        is_suspended(self.watches.get(&self.key(record)).and_then(|watch| watch.last_seen(&record.id)))
    }

    /// Ends the watches that none of these objects needs.
    pub fn retain<'a>(&mut self, watched: impl Iterator<Item = &'a Watched>) {
        let needed: HashSet<_> = watched.map(|watched| self.key(watched)).collect();
        for (_, watch) in self.watches.extract_if(|key, _| !needed.contains(key)) {
            watch.abort.abort();
        }
    }

    /// Waits for the next news. Cancelling it loses nothing.
    pub async fn next(&mut self) -> ClusterNews {
        loop {
            let Some((key, change)) = self.changes.next().await else { return std::future::pending().await };
            if let Some(news) = self.on_change(key, change) {
                return news;
            }
        }
    }

    fn on_change(&mut self, key: WatchKey, change: Change<Entry>) -> Option<ClusterNews> {
        let watch = self.watches.get_mut(&key)?;
        match change {
            Change::Listed(all) => {
                watch.objects = Some(all.into_iter().collect());
                watch.has_failed = false;
                Some(ClusterNews::Listed)
            }
            Change::One(id, now) => {
                let objects = watch.objects.as_mut()?;
                let before = match now.clone() {
                    Some(now) => objects.insert(id.clone(), now),
                    None => objects.remove(&id),
                };
                match (before, now) {
                    (None, None) => None,
                    (Some(before), Some(now)) if before.last_seen == now.last_seen => {
                        let is_record = now.version.is_none();
                        (is_record || before.version != now.version).then_some(ClusterNews::Touched(id))
                    }
                    _ => Some(ClusterNews::Changed(id)),
                }
            }
            Change::Failed { is_forbidden, message } => {
                let WatchKey { server, scope, .. } = key;
                if is_forbidden && self.watched_by_namespace.insert((server.clone(), scope.kind.clone())) {
                    // The next comparisons start a watch in each namespace.
                    return Some(ClusterNews::Listed);
                }
                let is_replaced = is_forbidden && scope.namespace.is_empty() && watch.objects.is_none();
                let was_reported = std::mem::replace(&mut watch.has_failed, true);
                if was_reported || is_replaced {
                    return None;
                }
                let text = format!("{} cannot be watched at {server}: {message}", scope.kind.kind);
                Some(ClusterNews::WatchFailed(Diagnostic::warning(text)))
            }
        }
    }
}

fn changes_of(cluster: &Cluster, key: WatchKey) -> BoxStream<'static, (WatchKey, Change<Entry>)> {
    let changes = if key.scope.filter == WatchFilter::Records {
        let entry =
            |record: RecordSummary| Entry { last_seen: LastSeen::Record(record.essence().into()), version: None };
        cluster.watch_records(&key.scope).map(move |change| change.map(entry)).boxed()
    } else {
        let entry = |seen: Seen| Entry { last_seen: LastSeen::Object(seen.signature), version: Some(seen.version) };
        cluster.watch(&key.scope).map(move |change| change.map(entry)).boxed()
    };
    changes.map(move |change| (key.clone(), change)).boxed()
}

fn is_suspended(record: Option<&LastSeen>) -> bool {
    matches!(record, Some(LastSeen::Record(record)) if record.suspension.is_some())
}
