//! Watches for whoever must notice, without asking, that an object or a record has changed.

use std::hash::{DefaultHasher, Hash, Hasher};

use futures::StreamExt;
use futures::stream::LocalBoxStream;
use windlass_manifest::{GroupKind, Object, ObjectId, Text};
use windlass_plan::APP_LABEL;
use windlass_plan::mirror::MIRROR_LABEL;

use crate::Cluster;
use crate::cluster::{Collection, Filter, Sighting};
use crate::inspect::{RecordSummary, app_of_record};
use crate::store::{RECORD_LABEL, assemble_record};

/// Changes when somebody edits the object, and as seldom as can be otherwise. It holds within one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature(u64);

impl Signature {
    pub fn of(live: &Object) -> Self {
        let mut hasher = DefaultHasher::new();
        // A kind with a generation moves it for all but its status and metadata.
        let generation = live.i64_at(&["metadata", "generation"]);
        let version = live.metadata("resourceVersion").filter(|_| generation.is_none());
        (live.metadata("uid"), generation, version, live.is_terminating()).hash(&mut hasher);
        for (key, value) in ["labels", "annotations"].iter().flat_map(|map| live.entries_at(&["metadata", map])) {
            if key != "deployment.kubernetes.io/revision" {
                (key, value.as_str()).hash(&mut hasher);
            }
        }
        Self(hasher.finish())
    }
}

/// What one watch covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WatchScope {
    pub kind: GroupKind,
    /// Empty for all.
    pub namespace: Text,
    pub filter: WatchFilter,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WatchFilter {
    AppObjects,
    Mirrors,
    Records,
    Named(Text),
}

/// `T` is what is known of an object.
pub enum Change<T> {
    /// All that there is now.
    Listed(Vec<(ObjectId, T)>),
    /// None if it is gone.
    One(ObjectId, Option<T>),
    /// The watch goes on, and tries again.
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
}

impl Cluster {
    fn follow_scope(&self, scope: &WatchScope) -> impl futures::Stream<Item = Sighting> + use<> {
        let catalog = self.catalog();
        let version = catalog.kinds.get(&scope.kind).and_then(|kind| kind.versions.first()).cloned();
        let (kind, namespace) = (scope.kind.clone(), scope.namespace.clone());
        let filter = match &scope.filter {
            WatchFilter::AppObjects => Filter::labels(APP_LABEL),
            WatchFilter::Mirrors => Filter::labels(MIRROR_LABEL),
            WatchFilter::Records => Filter::labels(RECORD_LABEL),
            WatchFilter::Named(name) => Filter::named(name),
        };
        let filter = Filter { is_metadata_only: scope.filter != WatchFilter::Records, ..filter };
        self.follow(Collection { kind, version: version.unwrap_or_default(), namespace }, filter)
    }

    /// Reads metadata alone, so no Secret's data is ever held.
    pub fn watch(&self, scope: &WatchScope) -> LocalBoxStream<'static, Change<Signature>> {
        let kind = scope.kind.clone();
        // Such events say that they are of the kind PartialObjectMetadata.
        let id = move |object: &Object| ObjectId::new(&kind.group, &kind.kind, object.namespace(), object.name());
        let change = move |sighting| match sighting {
            Sighting::Listed(all) => Change::Listed(all.iter().map(|it| (id(it), Signature::of(it))).collect()),
            Sighting::Changed(object) => Change::One(id(&object), Some(Signature::of(&object))),
            Sighting::Deleted(object) => Change::One(id(&object), None),
            Sighting::Failed(why) => Change::Failed { is_forbidden: why.code == 403, message: why.message },
        };
        self.follow_scope(scope).map(change).boxed_local()
    }

    /// Each app is named by its record's ConfigMap. A record that cannot be read counts as gone.
    pub fn watch_records(&self, scope: &WatchScope) -> LocalBoxStream<'static, Change<RecordSummary>> {
        let cluster = self.clone();
        let change = move |sighting| {
            let cluster = cluster.clone();
            async move {
                let record_summary = async |head: &Object| {
                    app_of_record(head)?;
                    Some(RecordSummary::of(head, &assemble_record(&cluster, head).await.ok()?))
                };
                match sighting {
                    Sighting::Listed(heads) => {
                        let mut all = Vec::new();
                        for head in &heads {
                            all.extend(record_summary(head).await.map(|record_summary| (head.id(), record_summary)));
                        }
                        Change::Listed(all)
                    }
                    Sighting::Changed(head) => Change::One(head.id(), record_summary(&head).await),
                    Sighting::Deleted(head) => Change::One(head.id(), None),
                    Sighting::Failed(why) => Change::Failed { is_forbidden: why.code == 403, message: why.message },
                }
            }
        };
        self.follow_scope(scope).then(change).boxed_local()
    }
}
