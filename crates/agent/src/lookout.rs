//! Knows, by watching, whether objects and records are still as a pass has left them.
//!
//! It compares states and not events, so a watch that starts late or is cut misses nothing. All apps share one watch
//! for each cluster and kind, and only a hash of each object is kept.

use std::collections::{HashMap, HashSet};

use futures::StreamExt;
use futures::stream::{AbortHandle, LocalBoxStream, SelectAll, abortable};
use windlass_engine::{Change, Cluster, RecordSummary, Signature, WatchFilter, WatchScope};
use windlass_manifest::{Diagnostic, GroupKind, ObjectId, Text};

/// What is known of an object.
#[derive(Clone, PartialEq)]
pub(crate) enum Likeness {
    Object(Signature),
    Record(Box<RecordSummary>),
}

/// An object as a pass has left it.
#[derive(Clone)]
pub(crate) struct Expectation {
    pub cluster: Cluster,
    pub id: ObjectId,
    pub filter: WatchFilter,
    /// None if it did not exist.
    pub likeness: Option<Likeness>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Finding {
    /// Or it is too early to tell.
    Holds,
    Differs,
    /// It cannot be watched.
    Blind,
}

pub(crate) enum News {
    Changed(ObjectId),
    /// Anything may have changed.
    Listed,
    Failed(Diagnostic),
}

/// By the cluster's server.
type Key = (String, WatchScope);

struct Watch {
    /// None until the first list.
    seen: Option<HashMap<ObjectId, Likeness>>,
    is_blind: bool,
    abort: AbortHandle,
}

#[derive(Default)]
pub(crate) struct Lookout {
    watches: HashMap<Key, Watch>,
    changes: SelectAll<LocalBoxStream<'static, (Key, Change<Likeness>)>>,
    /// The kinds that may not be watched across namespaces, by server.
    confined: HashSet<(String, GroupKind)>,
}

impl Lookout {
    fn key(&self, Expectation { cluster, id, filter, .. }: &Expectation) -> Key {
        let place = (cluster.server().to_owned(), id.group_kind());
        let is_narrow = matches!(filter, WatchFilter::Named(_)) || self.confined.contains(&place);
        let namespace = if is_narrow { id.namespace.clone() } else { Text::new() };
        (place.0, WatchScope { kind: place.1, namespace, filter: filter.clone() })
    }

    /// Starts the watch that it takes, if there is none.
    pub fn check(&mut self, expectation: &Expectation) -> Finding {
        let key = self.key(expectation);
        let watch = self.watches.entry(key).or_insert_with_key(|key| {
            let (cluster, scope, key) = (&expectation.cluster, &key.1, key.clone());
            let changes = match scope.filter {
                WatchFilter::Records => {
                    cluster.watch_records(scope).map(|it| it.map(|it| Likeness::Record(it.into()))).boxed_local()
                }
                _ => cluster.watch(scope).map(|change| change.map(Likeness::Object)).boxed_local(),
            };
            let (changes, abort) = abortable(changes.map(move |change| (key.clone(), change)));
            self.changes.push(changes.boxed_local());
            Watch { seen: None, is_blind: false, abort }
        });
        match &watch.seen {
            _ if watch.is_blind => Finding::Blind,
            Some(seen) if seen.get(&expectation.id) != expectation.likeness.as_ref() => Finding::Differs,
            _ => Finding::Holds,
        }
    }

    /// Whether the record that `expectation` is about now has a suspension.
    pub fn is_suspended(&self, expectation: &Expectation) -> bool {
        let seen = self.watches.get(&self.key(expectation)).and_then(|watch| watch.seen.as_ref()?.get(&expectation.id));
        matches!(seen, Some(Likeness::Record(record_summary)) if record_summary.suspension.is_some())
    }

    /// Ends the watches that none of these needs.
    pub fn retain<'a>(&mut self, expectations: impl Iterator<Item = &'a Expectation>) {
        let needed: HashSet<_> = expectations.map(|expectation| self.key(expectation)).collect();
        self.watches.extract_if(|key, _| !needed.contains(key)).for_each(|(_, watch)| watch.abort.abort());
    }

    /// Can be cancelled without loss.
    pub async fn next(&mut self) -> News {
        loop {
            let Some((key, change)) = self.changes.next().await else { return std::future::pending().await };
            if let Some(news) = self.note(key, change) {
                return news;
            }
        }
    }

    fn note(&mut self, key: Key, change: Change<Likeness>) -> Option<News> {
        let watch = self.watches.get_mut(&key)?;
        match change {
            Change::Listed(all) => {
                (watch.seen, watch.is_blind) = (Some(all.into_iter().collect()), false);
                Some(News::Listed)
            }
            Change::One(id, likeness) => {
                let seen = watch.seen.as_mut()?;
                let before = match likeness.clone() {
                    Some(likeness) => seen.insert(id.clone(), likeness),
                    None => seen.remove(&id),
                };
                (before != likeness).then_some(News::Changed(id))
            }
            Change::Failed { is_forbidden: true, .. } if self.confined.insert((key.0.clone(), key.1.kind.clone())) => {
                Some(News::Listed)
            }
            Change::Failed { is_forbidden, message } => {
                let is_replaced = is_forbidden && key.1.namespace.is_empty() && watch.seen.is_none();
                let (server, WatchScope { kind, .. }) = &key;
                let warning = Diagnostic::warning(format!("{} cannot be watched at {server}: {message}", kind.kind));
                (!std::mem::replace(&mut watch.is_blind, true) && !is_replaced).then_some(News::Failed(warning))
            }
        }
    }
}
