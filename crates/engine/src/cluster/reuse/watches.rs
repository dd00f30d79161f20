//! The version at which the open watches have last seen each object. That tells whether a copy is still current.

use std::collections::{BTreeMap, HashMap};

use futures::StreamExt;
use tokio::time::Instant;
use windlass_manifest::{GroupKind, Object, ObjectId, Text};
use windlass_plan::{APP_LABEL, RECORD_LABEL};

use super::copies::Copied;
use crate::cluster::{Cluster, Collection, Listing, WatchEvent, WatchOptions};

/// A kind, a namespace or none for all, and a label or none for all objects.
type Scope = (GroupKind, Text, Text);

/// What one watch has seen.
struct Seen {
    /// Tells this watch from another of the same scope.
    owner: u64,
    /// When the watch last asked for a list.
    listed_at: Instant,
    /// The watch has reported every change up to this resourceVersion.
    position: u64,
    /// The resourceVersion of each object, by namespace and name.
    versions: BTreeMap<(Text, Text), u64>,
}

/// The watches that have listed, and have not failed since.
#[derive(Default)]
pub(super) struct Watches {
    by_scope: HashMap<Scope, Seen>,
    last_owner: u64,
}

impl Watches {
    fn covering(&self, kind: &GroupKind, namespace: &Text, label: &str) -> Option<&Seen> {
        let in_namespace = |namespace: Text| self.by_scope.get(&(kind.clone(), namespace, label.into()));
        in_namespace(Text::new()).or_else(|| in_namespace(namespace.clone()))
    }

    /// Whether `copy` is the object's latest state, as far as the watches have come. It is `None` if none can tell.
    pub fn confirm(&self, id: &ObjectId, copy: &Copied) -> Option<bool> {
        let key = (id.namespace.clone(), id.name.clone());
        let watch_of = |label| self.covering(&id.group_kind(), &id.namespace, label);
        if copy.is_absence() {
            // An object that no watch shows may exist without its label.
            let mut watches = [APP_LABEL, RECORD_LABEL].into_iter().filter_map(watch_of);
            return watches.any(|seen| seen.versions.contains_key(&key)).then_some(false);
        }
        match (copy.label.and_then(watch_of), copy.resource_version) {
            (Some(seen), Some(version)) => {
                // A copy from before the list is ahead of it only if versions have gone back, as after a restore of etcd.
                let is_ahead = version > seen.position && copy.span.read_at >= seen.listed_at;
                Some(is_ahead || seen.versions.get(&key) == Some(&version))
            }
            _ => None,
        }
    }

    /// Whether a watch of all objects of the kind shows that the collection is empty.
    pub fn shows_none(&self, Collection { kind, namespace, .. }: &Collection) -> bool {
        let Some(seen) = self.covering(kind, namespace, "") else { return false };
        let mut from_namespace = seen.versions.range((namespace.clone(), Text::new())..);
        from_namespace.next().is_none_or(|((found, _), _)| found != namespace)
    }
}

/// Passes on what one watch sees. What it has passed on is withdrawn when it is dropped.
pub(in crate::cluster) struct WatchReporter {
    cluster: Cluster,
    scope: Scope,
    owner: u64,
}

fn entry_of(object: &Object) -> Option<((Text, Text), u64)> {
    Some(((object.namespace().into(), object.name().into()), object.metadata("resourceVersion")?.parse().ok()?))
}

impl WatchReporter {
    /// Begins with a list of the objects that have `label`. The result is `None` if its versions are not numbers, as an
    /// aggregated API's need not be.
    pub fn begin(
        cluster: &Cluster,
        collection: &Collection,
        label: &str,
        Listing { objects, resource_version }: &Listing,
        listed_at: Instant,
    ) -> Option<Self> {
        let position = resource_version.parse().ok()?;
        let versions = objects.iter().map(entry_of).collect::<Option<_>>()?;
        let scope = (collection.kind.clone(), collection.namespace.clone(), label.into());
        let mut watches = cluster.answers().watches.lock();
        watches.last_owner += 1;
        let owner = watches.last_owner;
        watches.by_scope.insert(scope.clone(), Seen { owner, listed_at, position, versions });
        Some(Self { cluster: cluster.clone(), scope, owner })
    }

    pub fn on_event(&self, event: &WatchEvent) {
        let (WatchEvent::Changed(object) | WatchEvent::Deleted(object)) = event else { return };
        let mut watches = self.cluster.answers().watches.lock();
        let Some(seen) = watches.by_scope.get_mut(&self.scope).filter(|seen| seen.owner == self.owner) else { return };
        let Some((key, version)) = entry_of(object) else {
            watches.by_scope.remove(&self.scope);
            return;
        };
        seen.position = seen.position.max(version);
        match event {
            WatchEvent::Deleted(_) => seen.versions.remove(&key),
            _ => seen.versions.insert(key, version),
        };
    }
}

impl Drop for WatchReporter {
    fn drop(&mut self) {
        let mut watches = self.cluster.answers().watches.lock();
        if watches.by_scope.get(&self.scope).is_some_and(|seen| seen.owner == self.owner) {
            watches.by_scope.remove(&self.scope);
        }
    }
}

pub(super) fn autoscalers(namespace: &str) -> Collection {
    Collection::new("autoscaling", "v2", "HorizontalPodAutoscaler", namespace)
}

/// Watches which namespaces have autoscalers, since every plan of a workload asks. It ends if that is not allowed.
pub(super) async fn watch_autoscalers(cluster: Cluster) {
    let options = WatchOptions { is_metadata_only: true, confirms_copies: true, ..WatchOptions::labels("") };
    let mut events = cluster.watch_collection(autoscalers(""), options);
    while let Some(event) = events.next().await {
        if matches!(event, WatchEvent::Failed(rejection) if matches!(rejection.code, 403 | 404)) {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::cluster::reuse::{Copies, Span};

    /// A watch of the namespace `shop` that has come to version 20, and has last seen ConfigMap/flags at version 10.
    fn watches(label: &str) -> Watches {
        let seen = Seen {
            owner: 1,
            listed_at: Instant::now(),
            position: 20,
            versions: [(("shop".into(), "flags".into()), 10)].into(),
        };
        let scope = (GroupKind::new("", "ConfigMap"), "shop".into(), label.into());
        Watches { by_scope: [(scope, seen)].into(), last_owner: 1 }
    }

    #[test]
    fn a_watch_confirms_only_a_copy_that_it_has_not_seen_change() {
        for (case, place, copy, want) in [
            ("the version that the watch has", "shop/flags", Some(("10", APP_LABEL)), Some(true)),
            ("an older version", "shop/flags", Some(("9", APP_LABEL)), Some(false)),
            ("a write that the watch has yet to report", "shop/flags", Some(("21", APP_LABEL)), Some(true)),
            ("a new object that the watch has yet to report", "shop/new", Some(("21", APP_LABEL)), Some(true)),
            ("an object that is gone, or has lost its label", "shop/gone", Some(("15", APP_LABEL)), Some(false)),
            ("an object that the watch does not select", "shop/other", Some(("21", "team")), None),
            ("a namespace without a watch", "till/flags", Some(("10", APP_LABEL)), None),
            ("a version that is no number", "shop/flags", Some(("x", APP_LABEL)), None),
            ("the absence of an object that the watch has", "shop/flags", None, Some(false)),
            ("the absence of an object that may only lack the label", "shop/gone", None, None),
        ] {
            let (namespace, name) = place.split_once('/').unwrap();
            let json = copy.map(|(version, label)| {
                json!({"metadata": {"name": name, "resourceVersion": version, "labels": {label: "x"}}}).to_string()
            });
            let watches = watches(APP_LABEL);
            let copy = Copied::new("v1", json.as_ref().map(String::as_bytes), Span::since(Instant::now()));
            let id = ObjectId::new("", "ConfigMap", namespace, name);
            assert_eq!(watches.confirm(&id, &copy), want, "{case}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_copy_from_before_versions_went_back_is_neither_confirmed_nor_kept() {
        let id = ObjectId::new("", "ConfigMap", "shop", "flags");
        let read = |version: &str| {
            let json = json!({"metadata": {"resourceVersion": version, "labels": {APP_LABEL: "x"}}}).to_string();
            Copied::new("v1", Some(json.as_bytes()), Span::since(Instant::now()))
        };
        let mut copies = Copies::default();
        copies.insert(&id, read("900"));
        tokio::time::advance(Duration::from_secs(1)).await;
        let restored = watches(APP_LABEL);
        assert_eq!(restored.confirm(&id, &copies.get(&id, "v1").unwrap()), Some(false));
        copies.insert(&id, read("10"));
        assert_eq!(restored.confirm(&id, &copies.get(&id, "v1").unwrap()), Some(true));
    }

    #[test]
    fn only_a_watch_of_all_objects_shows_that_there_are_none() {
        let collection = |namespace| Collection::new("", "v1", "ConfigMap", namespace);
        let mut everywhere = watches("");
        let ((kind, _, label), seen) = everywhere.by_scope.drain().next().unwrap();
        everywhere.by_scope.insert((kind, Text::new(), label), seen);
        assert!(everywhere.shows_none(&collection("sho")) && everywhere.shows_none(&collection("till")));
        assert!(!everywhere.shows_none(&collection("shop")));
        assert!(!watches("").shows_none(&collection("till")));
        assert!(!watches(APP_LABEL).shows_none(&collection("shop")));
    }
}
