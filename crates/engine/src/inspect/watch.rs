//! Watches for whoever must notice, without asking, that an object or a record has changed.

use std::future::ready;

use futures::StreamExt;
use futures::stream::BoxStream;
use windlass_manifest::{GroupKind, Object, ObjectId, Text};
use windlass_plan::mirror::MIRROR_LABEL;
use windlass_plan::{APP_LABEL, Rejection};

use crate::cluster::{Cluster, Collection, WatchEvent, WatchOptions};
use crate::signature::{Signature, Version};
use crate::store::{GATE_LABEL, RECORD_LABEL, RecordSummary, StoredRecord, app_of_record};

/// What one watch covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WatchScope {
    pub kind: GroupKind,
    /// The namespace to watch, or empty for all.
    pub namespace: Text,
    pub filter: WatchFilter,
}

/// Which objects of a kind are watched.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WatchFilter {
    AppObjects,
    Mirrors,
    Records,
    Gates,
    Named(Text),
}

/// What a watch of metadata has seen of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seen {
    pub signature: Signature,
    pub version: Version,
}

impl Seen {
    fn of(object: &Object) -> Self {
        Self { signature: Signature::of(object), version: Version::of(object) }
    }
}

/// What a watch reports. `T` is what is known of an object.
pub enum Change<T> {
    /// The scope was listed, and these are all the objects that it has now.
    Listed(Vec<(ObjectId, T)>),
    /// One object has changed, or is gone if nothing is known of it.
    One(ObjectId, Option<T>),
    /// A request has failed. The watch goes on, and tries again.
    Failed { is_forbidden: bool, message: String },
}

impl<T> Change<T> {
    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Change<U> {
        match self {
            Self::Listed(all) => Change::Listed(all.into_iter().map(|(id, known)| (id, convert(known))).collect()),
            Self::One(id, known) => Change::One(id, known.map(convert)),
            Self::Failed { is_forbidden, message } => Change::Failed { is_forbidden, message },
        }
    }

    fn failed(rejection: Rejection) -> Self {
        Self::Failed { is_forbidden: rejection.code == 403, message: rejection.message }
    }
}

impl Cluster {
    /// Watches the signatures and versions of objects. It reads metadata alone, so no Secret's data is ever held.
    pub fn watch(&self, scope: &WatchScope) -> BoxStream<'static, Change<Seen>> {
        let kind = scope.kind.clone();
        self.watch_scope(scope).map(move |event| signature_change(&kind, event)).boxed()
    }

    /// Watches records, each of which is named by its ConfigMap. A record that cannot be read counts as gone.
    pub fn watch_records(&self, scope: &WatchScope) -> BoxStream<'static, Change<RecordSummary>> {
        let cluster = self.clone();
        self.watch_scope(scope).then(move |event| record_change(cluster.clone(), event)).boxed()
    }

    /// Streams the metadata of each object with these labels as it is written. It ends if that is forbidden.
    pub fn watch_changes(&self, collection: Collection, labels: String) -> BoxStream<'static, Object> {
        let options = WatchOptions { is_metadata_only: true, ..WatchOptions::labels(labels) };
        let is_allowed = |event: &WatchEvent| ready(!matches!(event, WatchEvent::Failed(why) if why.code == 403));
        let changed = |event| ready(if let WatchEvent::Changed(object) = event { Some(object) } else { None });
        self.watch_collection(collection, options).take_while(is_allowed).filter_map(changed).boxed()
    }

    fn watch_scope(&self, scope: &WatchScope) -> BoxStream<'static, WatchEvent> {
        let version = self.preferred_version(&scope.kind);
        let collection = Collection { kind: scope.kind.clone(), version, namespace: scope.namespace.clone() };
        let mut options = match &scope.filter {
            WatchFilter::AppObjects => WatchOptions::labels(APP_LABEL),
            WatchFilter::Mirrors => WatchOptions::labels(MIRROR_LABEL),
            WatchFilter::Records => WatchOptions::labels(RECORD_LABEL),
            WatchFilter::Gates => WatchOptions::labels(GATE_LABEL),
            WatchFilter::Named(name) => WatchOptions::named(name),
        };
        options.is_metadata_only = scope.filter != WatchFilter::Records;
        options.confirms_copies = matches!(scope.filter, WatchFilter::AppObjects | WatchFilter::Records);
        self.watch_collection(collection, options)
    }
}

fn signature_change(kind: &GroupKind, event: WatchEvent) -> Change<Seen> {
    // The objects in these events say that they are of the kind PartialObjectMetadata.
    let id = |object: &Object| ObjectId::new(&kind.group, &kind.kind, object.namespace(), object.name());
    match event {
        WatchEvent::Listed(all) => Change::Listed(all.iter().map(|it| (id(it), Seen::of(it))).collect()),
        WatchEvent::Changed(object) => Change::One(id(&object), Some(Seen::of(&object))),
        WatchEvent::Deleted(object) => Change::One(id(&object), None),
        WatchEvent::Failed(rejection) => Change::failed(rejection),
    }
}

async fn record_change(cluster: Cluster, event: WatchEvent) -> Change<RecordSummary> {
    match event {
        WatchEvent::Listed(heads) => {
            let mut all = Vec::new();
            for head in &heads {
                if let Some(summary) = summarize(&cluster, head).await {
                    all.push((head.id(), summary));
                }
            }
            Change::Listed(all)
        }
        WatchEvent::Changed(head) => Change::One(head.id(), summarize(&cluster, &head).await),
        WatchEvent::Deleted(head) => Change::One(head.id(), None),
        WatchEvent::Failed(rejection) => Change::failed(rejection),
    }
}

/// Returns None if `head` is only a further part of a record, or if the record cannot be read.
async fn summarize(cluster: &Cluster, head: &Object) -> Option<RecordSummary> {
    app_of_record(head)?;
    let stored = StoredRecord::assemble(cluster, head).await.ok()?;
    Some(stored.summary())
}
