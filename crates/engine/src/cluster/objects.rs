//! Reading and writing objects of any kind.

use futures::future::BoxFuture;
use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use windlass_manifest::{Diagnostic, GroupKind, Node, Object, ObjectId, Text};
use windlass_merge::{Schema, json_patch, three_way};
use windlass_plan::{FIELD_MANAGER, KIND_NOT_SERVED, Rejection, Write};

use super::transport::{JSON, JSON_PATCH, Reply, SERVER_SIDE_APPLY, escape, local_rejection};
use super::{Call, Cluster};

const PAGE_SIZE: &str = "500";
/// The query parameter that lets the server answer a list from its cache.
pub(super) const FROM_CACHE: (&str, &str) = ("resourceVersion", "0");
/// How often a list is begun again because its pages have expired.
const MOST_RESTARTS: usize = 3;
const MERGE_PATCH: &str = "application/merge-patch+json";
pub(super) const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
pub(super) const METADATA_OF_ONE: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/// The objects of one kind in one namespace, or in all if that is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Collection {
    pub kind: GroupKind,
    pub version: Text,
    pub namespace: Text,
}

impl Collection {
    pub fn new(group: &str, version: &str, kind: &str, namespace: &str) -> Self {
        Self { kind: GroupKind::new(group, kind), version: version.into(), namespace: namespace.into() }
    }

    /// The collection that the object `id` is in.
    pub fn of(id: &ObjectId, version: &str) -> Self {
        Self::new(&id.group, version, &id.kind, &id.namespace)
    }

    pub fn api_version(&self) -> String {
        windlass_manifest::api_version(&self.kind.group, &self.version)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    DryRun,
    Real,
}

/// The objects of a collection, and the version at which the server listed them.
pub struct Listing {
    pub objects: Vec<Object>,
    pub resource_version: String,
}

/// One page of a list.
#[derive(Deserialize)]
struct Page<T> {
    #[serde(default)]
    metadata: Node,
    items: Option<Vec<T>>,
}

impl Cluster {
    pub(crate) fn collection_url(&self, collection: &Collection) -> Result<String, Rejection> {
        let catalog = self.catalog();
        let Collection { kind: GroupKind { group, kind }, version, namespace } = collection;
        let Some(info) = catalog.kinds.get(&collection.kind).filter(|info| info.serves(version)) else {
            let message = format!("the cluster does not serve {kind} in {}", collection.api_version());
            return Err(Rejection { code: 404, reason: KIND_NOT_SERVED.into(), ..local_rejection(message) });
        };
        let root = if group.is_empty() { "/api".into() } else { format!("/apis/{}", escape(group)) };
        let scope = if info.namespaced && !namespace.is_empty() {
            format!("/namespaces/{}", escape(namespace))
        } else {
            String::new()
        };
        Ok(format!("{root}/{}{scope}/{}", escape(version), escape(&info.plural)))
    }

    pub(crate) fn object_url(&self, id: &ObjectId, version: &str) -> Result<String, Rejection> {
        Ok(format!("{}/{}", self.collection_url(&Collection::of(id, version))?, escape(&id.name)))
    }

    /// Reads one object. Returns None if it does not exist, or if its kind is not served.
    pub async fn get(&self, id: &ObjectId, version: &str) -> Result<Option<Object>, Rejection> {
        let read = async { self.fetch(Call::get(self.object_url(id, version)?)).await };
        match read.await {
            Err(rejection) if rejection.is_not_found() => Ok(None),
            found => found,
        }
    }

    /// Reads the metadata of one object of version v1. Returns None if it does not exist.
    pub(crate) async fn get_metadata(&self, id: &ObjectId) -> Result<Option<Object>, Rejection> {
        match self.fetch::<Object>(Call::get(self.object_url(id, "v1")?).accepting(METADATA_OF_ONE)).await {
            Ok(found) => {
                Ok(Some(json!({"apiVersion": "v1", "kind": id.kind, "metadata": found.get("metadata")}).into()))
            }
            Err(rejection) if rejection.is_not_found() => Ok(None),
            Err(rejection) => Err(rejection),
        }
    }

    /// Reads one object in the version that the cluster prefers.
    pub(crate) async fn get_preferred(&self, id: &ObjectId) -> Result<Option<Object>, Diagnostic> {
        let found = self.get(id, &self.preferred_version(&id.group_kind())).await;
        found.map_err(|rejection| Diagnostic::error(format!("cannot read {id:#}: {}", rejection.message)))
    }

    /// Reads an object of version v1 that an app only refers to. The error completes the sentence "it ...".
    pub async fn read(&self, id: &ObjectId) -> Result<Option<Object>, String> {
        self.get(id, "v1").await.map_err(|rejection| match rejection.missing_right() {
            Some(_) => "may not be read with these credentials".into(),
            None => format!("cannot be read: {}", rejection.message),
        })
    }

    /// Lists a collection. `filter` is a query parameter, such as `labelSelector`, and its value.
    pub async fn list(&self, collection: &Collection, filter: Option<(&str, &str)>) -> Result<Listing, Rejection> {
        self.list_as(JSON, collection, filter.as_slice()).await
    }

    pub(crate) async fn list_metadata(
        &self,
        collection: &Collection,
        filter: Option<(&str, &str)>,
    ) -> Result<Vec<Object>, Rejection> {
        Ok(self.list_as(METADATA_ONLY, collection, filter.as_slice()).await?.objects)
    }

    /// Lists whole objects from the server's cache, which may lag.
    pub(crate) async fn list_cached(&self, collection: &Collection, labels: &str) -> Result<Vec<Object>, Rejection> {
        Ok(self.list_as(JSON, collection, &[("labelSelector", labels), FROM_CACHE]).await?.objects)
    }

    /// Lists metadata from the server's cache, which may lag. That spares the server a scan of the collection in etcd.
    pub(crate) async fn list_cached_metadata(
        &self,
        collection: &Collection,
        labels: &str,
    ) -> Result<Vec<Object>, Rejection> {
        Ok(self.list_as(METADATA_ONLY, collection, &[("labelSelector", labels), FROM_CACHE]).await?.objects)
    }

    /// Whether any object of a collection has these labels. It takes one request, however many there are.
    pub(crate) async fn has_any(&self, collection: &Collection, labels: &str) -> Result<bool, Rejection> {
        let call = Call::get(self.collection_url(collection)?).accepting(METADATA_ONLY);
        let page: Node = self.fetch(call.query("labelSelector", labels).query("limit", "1")).await?;
        // A server may end a page before it has found a match. The rest may hold one.
        let has_more = page.str_at(&["metadata", "continue"]).is_some_and(|token| !token.is_empty());
        Ok(has_more || !page.items_at(&["items"]).is_empty())
    }

    /// Lists all pages of a collection, in the form that `accept` asks for.
    pub(super) fn list_as<'a>(
        &'a self,
        accept: &'static str,
        collection: &'a Collection,
        query: &'a [(&'a str, &'a str)],
    ) -> BoxFuture<'a, Result<Listing, Rejection>> {
        Box::pin(async move { self.list_trimmed(accept, collection, query, |_| {}).await })
    }

    /// The same, but `trim` takes from each object what is not needed before the next page is read.
    pub(super) async fn list_trimmed(
        &self,
        accept: &'static str,
        collection: &Collection,
        query: &[(&str, &str)],
        trim: impl Fn(&mut Object),
    ) -> Result<Listing, Rejection> {
        let api_version = Text::from(collection.api_version());
        let complete = |mut object: Object| {
            // The items of a built-in kind's list do not say what they are.
            object.set_at(&["apiVersion"], api_version.clone());
            object.set_at(&["kind"], collection.kind.kind.clone());
            trim(&mut object);
            object
        };
        let (objects, resource_version) = self.list_items(accept, collection, query, usize::MAX, complete).await?;
        Ok(Listing { objects, resource_version })
    }

    /// Returns what `convert` makes of each item of a list, and the list's version. It fails past `most_bytes`.
    pub(super) async fn list_items<T: DeserializeOwned, U>(
        &self,
        accept: &'static str,
        collection: &Collection,
        query: &[(&str, &str)],
        mut most_bytes: usize,
        convert: impl Fn(T) -> U,
    ) -> Result<(Vec<U>, String), Rejection> {
        let url = self.collection_url(collection)?;
        let mut objects = Vec::new();
        let mut token = String::new();
        let mut restarts = 0;
        loop {
            let mut call = Call::get(&url).accepting(accept).query("limit", PAGE_SIZE).query("continue", &token);
            for &(key, value) in query {
                // A later page is of the same version as the first, and may not name one.
                if token.is_empty() || (key, value) != FROM_CACHE {
                    call = call.query(key, value);
                }
            }
            let reply = match self.send(call.at_most(most_bytes)).await {
                // The server has dropped the state that the earlier pages were of.
                Err(rejection) if rejection.code == 410 && restarts < MOST_RESTARTS => {
                    objects.clear();
                    token.clear();
                    restarts += 1;
                    continue;
                }
                reply => reply?,
            };
            most_bytes -= reply.body.len();
            let page: Page<T> = reply.parse()?;
            objects.extend(page.items.unwrap_or_default().into_iter().map(&convert));
            token = page.metadata.str_at(&["continue"]).unwrap_or_default().into();
            if token.is_empty() {
                return Ok((objects, page.metadata.str_at(&["resourceVersion"]).unwrap_or_default().into()));
            }
        }
    }

    /// Sends a request that changes the object `id`, so that no earlier answer about it is reused.
    async fn send_write(&self, id: &ObjectId, version: &str, call: Call<'_>) -> Result<Reply, Rejection> {
        let is_deletion = call.is_deletion();
        // The write may happen even if this future is dropped.
        self.note_write(id, version, None);
        let reply = self.send(call).await;
        self.note_write(id, version, reply.as_ref().ok().filter(|_| !is_deletion).map(|reply| &*reply.body));
        reply
    }

    /// Sends a write that is one request.
    pub(crate) async fn write(
        &self,
        id: &ObjectId,
        version: &str,
        write: &Write,
        mode: Mode,
    ) -> Result<Reply, Rejection> {
        let url = self.object_url(id, version)?;
        let mut new_object: Node;
        let patch: Node;
        let call = match write {
            Write::Create(body) => {
                // The server ignores the version when it creates, and no object that exists has this one.
                new_object = body.0.clone();
                new_object.set_at(&["metadata", "resourceVersion"], "1");
                Call::with_body(Method::PATCH, url, SERVER_SIDE_APPLY, &new_object)
            }
            Write::Put(body) => Call::json(Method::PUT, url, body),
            Write::Post(body) | Write::Claim(body) => {
                Call::json(Method::POST, self.collection_url(&Collection::of(id, version))?, body)
            }
            Write::Apply { body, force } => {
                Call::with_body(Method::PATCH, url, SERVER_SIDE_APPLY, body).query("force", &force.to_string())
            }
            Write::Merge(body) => match self.get(id, version).await? {
                Some(live) => {
                    let schema = Schema::builtin(body.api_version(), body.kind());
                    patch = json_patch::between(&live, &three_way(body, body, &live, &schema));
                    Call::with_body(Method::PATCH, url, JSON_PATCH, &patch)
                }
                None => Call::json(Method::POST, self.collection_url(&Collection::of(id, version))?, body),
            },
            Write::Patch(patch) => Call::with_body(Method::PATCH, url, JSON_PATCH, patch),
            Write::Delete { uid } => return self.delete_if(id, version, json!({"uid": uid}), mode).await,
            Write::SettleOwnership { .. }
            | Write::DeleteInForeground { .. }
            | Write::AwaitGone
            | Write::AwaitPods(_)
            | Write::UntieClaims
            | Write::DeleteClaims(_)
            | Write::AwaitClaims(_)
            | Write::StoreAgain { .. }
            | Write::CheckOwner
            | Write::StatefulSet(_)
            | Write::Unclaim { .. } => {
                return Err(local_rejection("not a single request".into()));
            }
        };
        let call = call.query("fieldManager", FIELD_MANAGER).query("fieldValidation", "Strict");
        match mode {
            Mode::DryRun => self.send(call.query("dryRun", "All").without_effect()).await,
            Mode::Real => self.send_write(id, version, call).await,
        }
    }

    /// Sends a JSON merge patch, under another field manager than that of the app's manifests.
    pub(crate) async fn merge_patch(
        &self,
        id: &ObjectId,
        version: &str,
        patch: &Node,
        manager: &str,
    ) -> Result<(), Rejection> {
        let call = Call::with_body(Method::PATCH, self.object_url(id, version)?, MERGE_PATCH, patch);
        self.send_write(id, version, call.query("fieldManager", manager)).await.map(drop)
    }

    /// Deletes an object if it meets `preconditions`, and leaves its dependents to the garbage collector.
    pub(crate) async fn delete_if(
        &self,
        id: &ObjectId,
        version: &str,
        preconditions: serde_json::Value,
        mode: Mode,
    ) -> Result<Reply, Rejection> {
        self.delete_with(id, version, preconditions, "Background", mode).await
    }

    /// Deletes an object if it meets `preconditions`. `propagation` is Kubernetes' policy for its dependents.
    pub(crate) async fn delete_with(
        &self,
        id: &ObjectId,
        version: &str,
        preconditions: serde_json::Value,
        propagation: &str,
        mode: Mode,
    ) -> Result<Reply, Rejection> {
        let dry_run = (mode == Mode::DryRun).then_some(["All"]);
        let options = json!({"propagationPolicy": propagation, "preconditions": preconditions, "dryRun": dry_run});
        let options = options.into();
        let call = Call::json(Method::DELETE, self.object_url(id, version)?, &options);
        match mode {
            Mode::DryRun => self.send(call.without_effect()).await,
            Mode::Real => self.send_write(id, version, call).await,
        }
    }

    /// Creates one of our own bookkeeping objects.
    pub async fn create(&self, object: &Object) -> Result<Object, Rejection> {
        let reply = self.write(&object.id(), object.version(), &Write::Post(object.clone()), Mode::Real).await;
        self.confirm(object, reply).await
    }

    /// Replaces one of our own bookkeeping objects. That fails with a conflict unless the object still has the
    /// resourceVersion that `object` carries.
    pub async fn update(&self, object: &Object) -> Result<Object, Rejection> {
        let url = self.object_url(&object.id(), object.version())?;
        let call = Call::json(Method::PUT, url, object).query("fieldManager", FIELD_MANAGER);
        let reply = self.send_write(&object.id(), object.version(), call).await;
        self.confirm(object, reply).await
    }

    /// Returns the object that a write has made. A repeated write has succeeded if it was refused only for having
    /// happened already.
    async fn confirm(&self, sent: &Object, reply: Result<Reply, Rejection>) -> Result<Object, Rejection> {
        match reply {
            Err(rejection) if rejection.is_repeat && (400..500).contains(&rejection.code) => {
                let is_sent =
                    |live: &Object| ["data", "binaryData", "spec"].iter().all(|it| live.get(it) == sent.get(it));
                self.get(&sent.id(), sent.version()).await?.filter(is_sent).ok_or(rejection)
            }
            reply => reply?.parse(),
        }
    }

    /// Deletes one of our own bookkeeping objects, unless it has changed since it was read.
    pub async fn delete(&self, object: &Object) -> Result<(), Rejection> {
        let preconditions =
            json!({"uid": object.metadata("uid"), "resourceVersion": object.metadata("resourceVersion")});
        let options = json!({"preconditions": preconditions}).into();
        let url = self.object_url(&object.id(), object.version())?;
        match self.send_write(&object.id(), object.version(), Call::json(Method::DELETE, url, &options)).await {
            Err(rejection) if !rejection.is_not_found() => Err(rejection),
            _ => Ok(()),
        }
    }
}
