//! Knows, by watching, whether objects and records are still as a reconcile has left them.
//!
//! It compares states and not events, so a watch that starts late or is cut misses nothing. All apps share one watch
//! for each cluster and kind, and only a hash of each object is kept.

use std::collections::{HashMap, HashSet};

use futures::StreamExt;
use futures::stream::{AbortHandle, BoxStream, SelectAll, abortable};
use windlass_deploy::{AppliedObject, Input, Location};
use windlass_engine::{Change, Cluster, RecordSummary, Signature, WatchFilter, WatchScope};
use windlass_manifest::{Diagnostic, GroupKind, ObjectId, Text};

/// What is remembered of an object, to tell later whether it has changed.
#[derive(Clone, PartialEq)]
enum LastSeen {
    Object(Signature),
    Record(Box<RecordSummary>),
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

    pub fn input(Input { cluster, id, signature }: &Input) -> Self {
        let filter = WatchFilter::Named(id.name.clone());
        Self { id: id.clone(), cluster: cluster.clone(), filter, last_seen: signature.map(LastSeen::Object) }
    }

    /// Whether `input` is this same object, as it was read at another time and with other content.
    pub fn is_outdated_by(&self, input: &Input) -> bool {
        let is_same_object = self.id == input.id && self.cluster.server() == input.cluster.server();
        is_same_object && self.last_seen != input.signature.map(LastSeen::Object)
    }

    pub fn record(Location { cluster, app }: &Location, record: RecordSummary) -> Self {
        let exists = record != RecordSummary::default();
        let last_seen = exists.then(|| LastSeen::Record(Box::new(record)));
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

pub(crate) enum ClusterNews {
    Changed(ObjectId),
    /// A watch has listed anew, so anything may have changed.
    Listed,
    WatchFailed(Diagnostic),
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct WatchKey {
    server: String,
    scope: WatchScope,
}

struct Watch {
    /// All objects in the watch's scope. It is `None` until the first list.
    objects: Option<HashMap<ObjectId, LastSeen>>,
    has_failed: bool,
    abort: AbortHandle,
}

#[derive(Default)]
pub(crate) struct DriftWatcher {
    watches: HashMap<WatchKey, Watch>,
    changes: SelectAll<BoxStream<'static, (WatchKey, Change<LastSeen>)>>,
    /// The kinds that may not be watched across namespaces, each with its server.
    watched_by_namespace: HashSet<(String, GroupKind)>,
}

impl DriftWatcher {
    fn key(&self, Watched { cluster, id, filter, .. }: &Watched) -> WatchKey {
        let server = cluster.server().to_owned();
        let is_narrow = matches!(filter, WatchFilter::Named(_))
            || self.watched_by_namespace.contains(&(server.clone(), id.group_kind()));
        let namespace = if is_narrow { id.namespace.clone() } else { Text::new() };
        WatchKey { server, scope: WatchScope { kind: id.group_kind(), namespace, filter: filter.clone() } }
    }

    /// Compares an object with what its watch has seen. The watch is started if there is none.
    pub fn compare(&mut self, watched: &Watched) -> Comparison {
        let key = self.key(watched);
        let watch = self.watches.entry(key).or_insert_with_key(|key| {
            let (changes, abort) = abortable(changes_of(&watched.cluster, key.clone()));
            self.changes.push(changes.boxed());
            Watch { objects: None, has_failed: false, abort }
        });
        match &watch.objects {
            _ if watch.has_failed => Comparison::Unwatchable,
            Some(objects) if objects.get(&watched.id) != watched.last_seen.as_ref() => Comparison::Differs,
            _ => Comparison::Same,
        }
    }

    /// Whether a record that had no suspension has one now.
    pub fn is_newly_suspended(&mut self, record: &Watched) -> bool {
        if self.compare(record) != Comparison::Differs || is_suspended(record.last_seen.as_ref()) {
            return false;
        }
        is_suspended(self.watches.get(&self.key(record)).and_then(|watch| watch.objects.as_ref()?.get(&record.id)))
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

    fn on_change(&mut self, key: WatchKey, change: Change<LastSeen>) -> Option<ClusterNews> {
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
                if before == now { None } else { Some(ClusterNews::Changed(id)) }
            }
            Change::Failed { is_forbidden, message } => {
                let WatchKey { server, scope } = key;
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

fn changes_of(cluster: &Cluster, key: WatchKey) -> BoxStream<'static, (WatchKey, Change<LastSeen>)> {
    let changes = if key.scope.filter == WatchFilter::Records {
        cluster.watch_records(&key.scope).map(|change| change.map(|record| LastSeen::Record(record.into()))).boxed()
    } else {
        cluster.watch(&key.scope).map(|change| change.map(|seen| LastSeen::Object(seen.signature))).boxed()
    };
    changes.map(move |change| (key.clone(), change)).boxed()
}

fn is_suspended(record: Option<&LastSeen>) -> bool {
    matches!(record, Some(LastSeen::Record(record)) if record.suspension.is_some())
}
