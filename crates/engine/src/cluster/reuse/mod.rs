//! Lets a plan or a look at health use answers that the server has given already.
//!
//! A handle reuses nothing unless it was made to, and [`Cluster::get`] and [`Cluster::list`] always ask the server.
//! So the lock, the check under the lock and all writes see the cluster as it is. An answer is reused if:
//!
//! - it was asked for after the handle's work became due, and at most [`RECENT`] ago; or
//! - the handle trusts watches, and a watch shows that the object has not changed since.
//!
//! No answer is reused once this process has written the object, or once a watch has seen the object change.

mod copies;
mod lists;
mod watches;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use copies::{Copied, Copies};
use futures::future::BoxFuture;
pub(crate) use lists::Selection;
use lists::SharedLists;
use parking_lot::Mutex;
use tokio::time::Instant;
pub(super) use watches::WatchReporter;
use watches::Watches;
use windlass_manifest::{Object, ObjectId, Text};
use windlass_plan::Rejection;

use super::{Call, Cluster, Collection};

/// How long an answer that no watch confirms may be reused.
const RECENT: Duration = Duration::from_secs(10);

/// Which answers a handle may reuse. By default it reuses none.
#[derive(Clone, Copy, Default)]
pub(super) struct Reuse {
    /// Answers that were asked for at this time or later.
    since: Option<Instant>,
    shares_lists: bool,
    trusts_watches: bool,
}

/// What all handles on one cluster have been told by the server.
#[derive(Default)]
pub(super) struct Answers {
    copies: Mutex<Copies>,
    lists: SharedLists,
    watches: Mutex<Watches>,
    writes: Mutex<Writes>,
    /// Whether every object that passes is copied, for a watch to confirm later.
    keeps_copies: AtomicBool,
}

/// When this process last wrote each object, for as long as that can outdate a recent answer.
#[derive(Default)]
struct Writes {
    times: HashMap<ObjectId, Instant>,
    pruned_at: Option<Instant>,
}

/// An object, or its absence, and when the server's answer arrived.
pub(crate) struct Recalled {
    pub object: Option<Object>,
    pub read_at: Instant,
}

/// When a request was made, and when its answer arrived. The server has read its state between the two.
#[derive(Clone, Copy)]
struct Span {
    asked_at: Instant,
    read_at: Instant,
}

impl Span {
    fn since(asked_at: Instant) -> Self {
        Self { asked_at, read_at: Instant::now() }
    }
}

impl Reuse {
    fn is_recent(self, asked_at: Instant) -> bool {
        self.since.is_some_and(|since| asked_at >= since) && asked_at.elapsed() < RECENT
    }
}

impl Cluster {
    /// Returns a handle that does not ask again for what was asked for at `since` or later.
    pub fn reusing_reads(&self, since: Instant) -> Self {
        Self { reuse: Reuse { since: Some(since), ..self.reuse }, ..self.clone() }
    }

    /// Returns a handle that also lists a namespace once, where many apps would each read their own objects in it.
    pub fn sharing_lists(&self, since: Instant) -> Self {
        Self { reuse: Reuse { since: Some(since), shares_lists: true, ..self.reuse }, ..self.clone() }
    }

    /// From now on, keeps a copy of the apps' objects that any handle reads or writes. That is for a process which lasts
    /// and watches them.
    pub fn keep_copies(&self) {
        if !self.answers().keeps_copies.swap(true, Ordering::Relaxed) {
            tokio::spawn(watches::watch_autoscalers(self.current()));
        }
    }

    /// Returns a handle that does not read an object again while a watch of [`Self::watch`] shows it unchanged.
    pub fn trusting_watches(&self) -> Self {
        Self { reuse: Reuse { trusts_watches: true, ..self.reuse }, ..self.clone() }
    }

    /// Returns a handle that reuses nothing.
    pub fn current(&self) -> Self {
        Self { reuse: Reuse::default(), ..self.clone() }
    }

    /// Returns a handle that reuses no answer from before `time`, unless it trusts a watch that confirms that answer.
    pub(crate) fn not_older_than(&self, time: Instant) -> Self {
        let since = self.reuse.since.map(|since| since.max(time));
        Self { reuse: Reuse { since, ..self.reuse }, ..self.clone() }
    }

    pub(crate) fn trusts_watches(&self) -> bool {
        self.reuse.trusts_watches
    }

    pub(crate) fn shares_lists(&self) -> bool {
        self.reuse.shares_lists
    }

    /// Whether answers may come from a shared list or from the copies that watches confirm.
    pub(crate) fn reuses_others_reads(&self) -> bool {
        self.reuse.shares_lists || self.reuse.trusts_watches
    }

    fn answers(&self) -> &Answers {
        &self.shared.answers
    }

    fn keeps_copies(&self) -> bool {
        self.answers().keeps_copies.load(Ordering::Relaxed)
    }

    /// Reads one object like [`Self::get`], unless the handle may reuse an answer. A list of `selection` would have it.
    pub(crate) fn recall<'a>(
        &'a self,
        id: &'a ObjectId,
        version: &'a str,
        selection: Option<Selection>,
    ) -> BoxFuture<'a, Result<Recalled, Rejection>> {
        Box::pin(async move {
            if let Some(known) = self.recall_if_known(id, version, selection).await {
                return Ok(known);
            }
            let asked_at = Instant::now();
            let read = async { self.send(Call::get(self.object_url(id, version)?)).await };
            let reply = match read.await {
                Ok(reply) => Some(reply),
                Err(rejection) if rejection.is_not_found() => None,
                Err(rejection) => return Err(rejection),
            };
            let span = Span::since(asked_at);
            let object = reply.as_ref().map(|reply| reply.parse()).transpose()?;
            if let Some(selection) = selection {
                self.count_request(
                    Collection::of(id, version),
                    if object.is_some() { selection } else { Selection::Names },
                );
            }
            if self.reuse.since.is_some() || self.keeps_copies() {
                self.keep(id, Copied::new(version, reply.as_ref().map(|reply| &*reply.body), span));
            }
            Ok(Recalled { object, read_at: span.read_at })
        })
    }

    /// Whether a namespace exists. It is `None` if the cluster does not say.
    pub async fn has_namespace(&self, name: &str) -> Option<bool> {
        let found = self.recall(&ObjectId::new("", "Namespace", "", name), "v1", None).await.ok()?;
        Some(found.object.is_some())
    }

    /// Returns an answer that the handle may reuse, and makes no request for this object alone.
    pub(crate) async fn recall_if_known(
        &self,
        id: &ObjectId,
        version: &str,
        selection: Option<Selection>,
    ) -> Option<Recalled> {
        if self.reuse.since.is_none() && !self.reuse.trusts_watches {
            return None;
        }
        let copy = self.answers().copies.lock().get(id, version);
        if let Some(copy) = copy.filter(|copy| self.may_reuse(id, copy)) {
            return copy.recalled(id);
        }
        let listed =
            Box::pin(self.find_in_lists(id, version, selection?)).await.filter(|copy| self.may_reuse(id, copy))?;
        if self.keeps_copies() && !listed.is_absence() {
            self.keep(id, listed.clone());
        }
        listed.recalled(id)
    }

    fn may_reuse(&self, id: &ObjectId, copy: &Copied) -> bool {
        if self.was_written_since(id, copy.span.asked_at) {
            return false;
        }
        let is_recent = !copy.needs_confirming && self.reuse.is_recent(copy.span.asked_at);
        match self.answers().watches.lock().confirm(id, copy) {
            Some(is_confirmed) => is_confirmed && (is_recent || self.reuse.trusts_watches),
            // No run changes a key or a stored revision, and the record has a digest that tells a wrong one.
            None => is_recent || (self.reuse.trusts_watches && copy.is_attachment(id)),
        }
    }

    fn was_written_since(&self, id: &ObjectId, time: Instant) -> bool {
        self.answers().writes.lock().times.get(id).is_some_and(|written_at| *written_at > time)
    }

    fn keep(&self, id: &ObjectId, copy: Copied) {
        // The log of writes cannot vouch for an older answer.
        if copy.span.asked_at.elapsed() < RECENT && !self.was_written_since(id, copy.span.asked_at) {
            self.answers().copies.lock().insert(id, copy);
        }
    }

    /// Notes a list of one app's objects, which a list for all apps would have spared.
    pub(crate) fn note_own_list(&self, collection: &Collection, objects: &[Object], asked_at: Instant) {
        if !objects.is_empty() {
            self.count_request(collection.clone(), Selection::AppObjects);
        }
        for object in objects {
            self.note_object(object, asked_at);
        }
    }

    /// Keeps a copy of a whole object that has come in a list or a watch, if a watch may confirm that later.
    pub(super) fn note_object(&self, object: &Object, asked_at: Instant) {
        if self.keeps_copies() && copies::watched_label(|label| object.label(label).is_some()).is_some() {
            // Nothing says how far a watch lags, so the copy must never count as recent.
            let copy = Copied::new(object.version(), Some(object.to_json().as_bytes()), Span::since(asked_at));
            self.keep(&object.id(), copy.only_if_confirmed());
        }
    }

    /// Outdates all answers about an object that is being written. `made` is the object as the write has left it.
    pub(super) fn note_write(&self, id: &ObjectId, version: &str, made: Option<&[u8]>) {
        let now = Instant::now();
        let mut writes = self.answers().writes.lock();
        if writes.pruned_at.is_none_or(|at| now - at > RECENT) {
            writes.times.retain(|_, written_at| now - *written_at < RECENT);
            writes.pruned_at = Some(now);
        }
        writes.times.insert(id.clone(), now);
        drop(writes);
        self.answers().copies.lock().remove(id);
        self.answers().lists.outdate(id);
        if made.is_some() && self.keeps_copies() && !matches!(id.kind.as_str(), "Lease" | "Event") {
            self.keep(id, Copied::new(version, made, Span { asked_at: now, read_at: now }));
        }
    }

    /// Lists the autoscalers of a namespace, unless the handle may reuse a list or a watch shows that there are none.
    pub(crate) async fn recall_autoscalers(&self, namespace: &Text) -> Result<Vec<Object>, Rejection> {
        let collection = watches::autoscalers(namespace);
        if self.reuse.trusts_watches && self.answers().watches.lock().shows_none(&collection) {
            return Ok(Vec::new());
        }
        match self.shared_autoscalers(&collection).await {
            Some(objects) => Ok(objects),
            None => Ok(self.list(&collection, None).await?.objects),
        }
    }
}
