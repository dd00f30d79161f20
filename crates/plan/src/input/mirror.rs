//! Copies of another cluster's Secrets, ConfigMaps and Services, which several apps may claim.
//!
//! A mirror is no part of a revision: it follows its original, so rotating that runs no hook, and a rollback does not
//! bring an old password back.

use windlass_manifest::{FieldPath, Node, Object, ObjectId, Position, Segment, Text};
use windlass_merge::FIELD_MANAGER;

use crate::input::kinds::{is_headless, ports_mut};
use crate::record::claims::{self, REMOTE_VERSION};
pub use crate::record::claims::{MIRROR_LABEL, is_mirror, unclaimed};
use crate::record::cluster_identity::ClusterIdentity;
use crate::record::marks::{App, KUBECTL_LAST_APPLIED};
use crate::record::{digest, handover};

/// Stands for the original's resourceVersion where another app of the run is yet to write the original.
const COMING_VERSION: &str = "(known on apply)";
/// Keys under these prefixes would make a deployment tool take the copy for its own.
const TOOLS: [&str; 4] = ["windlass.dev/", "argocd.argoproj.io/", "helm.sh/", "toolkit.fluxcd.io/"];
/// The fields that hold what a Secret, a ConfigMap or a Service is mirrored for.
const CONTENT: [&str; 3] = ["data", "binaryData", "spec"];
/// The fields of a Service's spec that each cluster chooses for itself.
const ALLOCATED: [&str; 5] = ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "healthCheckNodePort"];

/// An object that an app wants a copy of in its own namespace.
#[derive(Clone)]
pub struct Mirror {
    /// The id of the original.
    pub id: ObjectId,
    /// The cluster of the original.
    pub cluster: ClusterIdentity,
    /// The original as it was read, or why it cannot be read.
    pub original: Result<Object, String>,
    /// Where the project asks for the mirror.
    pub position: Option<Position>,
}

impl Mirror {
    pub fn copy_id(&self, app: &App) -> ObjectId {
        ObjectId { namespace: app.namespace.as_str().into(), ..self.id.clone() }
    }

    /// Whether `live_copy` already has the content of the original as it was read: its data or spec, its labels and
    /// its annotations. Claims and the marks of a mirror do not count. True if the original could not be read.
    pub fn is_copied_in(&self, live_copy: &Object) -> bool {
        let Ok(original) = &self.original else { return true };
        if original.metadata("uid").is_some_and(|uid| live_copy.metadata("uid") == Some(uid)) {
            return true;
        }
        let next = refreshed(live_copy, &self.copy(original, live_copy.namespace()));
        CONTENT.iter().all(|field| next.get(field) == live_copy.get(field))
            && ["labels", "annotations"].iter().all(|map| copied_entries(&next, map).eq(copied_entries(live_copy, map)))
    }

    /// Where the original is, as a message says it.
    pub(crate) fn source(&self) -> String {
        format!("{}/{} in the context {}", self.id.namespace, self.id.name, self.cluster.context)
    }

    /// The value of the app's claim on the `live` copy. A claim stays as it is while the original cannot be read.
    pub(crate) fn claim(&self, app: &App, live: Option<&Object>) -> String {
        if self.original.is_err()
            && let Some(earlier) = live.and_then(|live| claims::claim_of(&app.name, live))
        {
            return earlier.into();
        }
        claims::claim_on(&self.id, &self.cluster)
    }

    /// The copy of `original` for `namespace`, without what belongs to the other cluster, and without a claim.
    pub(crate) fn copy(&self, original: &Object, namespace: &str) -> Object {
        let mut copy = original.clone();
        copy.remove_at(&["status"]);
        copy.set_at(&["metadata"], serde_json::json!({"name": self.id.name, "namespace": namespace}));
        for map in ["labels", "annotations"] {
            for (key, value) in copied_entries(original, map) {
                copy.set_at(&["metadata", map, key], value.clone());
            }
        }
        for field in ALLOCATED {
            copy.remove_at(&["spec", field]);
        }
        if is_headless(original) {
            copy.set_at(&["spec", "clusterIP"], "None");
        }
        for port in ports_mut(&mut copy) {
            port.remove_at(&["nodePort"]);
        }
        copy.set_at(&["metadata", "labels", MIRROR_LABEL], "true");
        let version = original.metadata("resourceVersion").unwrap_or(COMING_VERSION);
        copy.set_at(&["metadata", "annotations", REMOTE_VERSION], version);
        copy
    }
}

/// The labels or the annotations of `object`, without the marks of deployment tools.
fn copied_entries<'a>(object: &'a Object, map: &str) -> impl Iterator<Item = (&'a Text, &'a Node)> + use<'a> {
    let is_mark = |key: &str| key == KUBECTL_LAST_APPLIED || TOOLS.iter().any(|tool| key.contains(tool));
    object.entries_at(&["metadata", map]).filter(move |(key, _)| !is_mark(key))
}

/// A digest of what `copy` has from its original. For a Secret it covers the version, since the values may go into no
/// plain digest.
pub(crate) fn digest_of_original(copy: &Object) -> Option<String> {
    let version = copy.annotation(REMOTE_VERSION).filter(|version| *version != COMING_VERSION)?;
    if copy.is("", "Secret") {
        return Some(digest::plain(version));
    }
    let content = CONTENT.map(|field| copy.get(field).map(Node::to_json).unwrap_or_default());
    Some(digest::plain(&content.concat()))
}

/// `live` with the content of `copy`, keeping what is its own: allocations, claims, and what controllers have added.
pub fn refreshed(live: &Object, copy: &Object) -> Object {
    let mut next = copy.clone();
    next.set_at(&["metadata"], live.get("metadata").cloned().unwrap_or_default());
    for map in ["labels", "annotations"] {
        for (key, _) in live.entries_at(&["metadata", map]) {
            let path = FieldPath::of(&["metadata", map]).join(Segment::Field(key.clone()));
            if !claims::is_claim(key) && windlass_merge::managers_of(live, &path) == [FIELD_MANAGER] {
                path.remove_from(&mut next);
            }
        }
        for (key, value) in copy.entries_at(&["metadata", map]) {
            next.set_at(&["metadata", map, key], value.clone());
        }
    }
    if !is_mirror(live) {
        for path in handover::old_marks(live, copy) {
            path.remove_from(&mut next);
        }
    }
    if live.at(&["spec", "type"]) == copy.at(&["spec", "type"]) {
        keep_allocations(live, &mut next);
    }
    if let Some(status) = live.get("status") {
        next.set_at(&["status"], status.clone());
    }
    next
}

/// Gives `next` the addresses and node ports that this cluster has chosen for the `live` Service.
fn keep_allocations(live: &Object, next: &mut Object) {
    for field in ALLOCATED {
        if next.at(&["spec", field]).is_none()
            && let Some(allocated) = live.at(&["spec", field])
        {
            next.set_at(&["spec", field], allocated.clone());
        }
    }
    for port in ports_mut(next) {
        let live_port = live.items_at(&["spec", "ports"]).iter().find(|other| other.get("name") == port.get("name"));
        if let Some(node_port) = live_port.and_then(|live_port| live_port.get("nodePort")) {
            port.set_at(&["nodePort"], node_port.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn copy_of(original: serde_json::Value) -> Object {
        let original = Object::from(original);
        let mirror =
            Mirror { id: original.id(), cluster: Default::default(), original: Err(String::new()), position: None };
        mirror.copy(&original, "there")
    }

    #[test]
    fn a_copy_has_nothing_that_belongs_to_the_other_cluster() {
        let metadata = json!({"name": "db", "namespace": "here", "uid": "u", "resourceVersion": "7", "finalizers": ["f"],
            "ownerReferences": [{}], "labels": {"team": "a", "windlass.dev/app": "x", "helm.toolkit.fluxcd.io/name": "x"},
            "annotations": {"argocd.argoproj.io/hook": "Sync", "meta.helm.sh/release-name": "x", KUBECTL_LAST_APPLIED: "{}"}});
        let spec =
            json!({"clusterIP": "10.0.0.1", "clusterIPs": ["10.0.0.1"], "ports": [{"port": 1, "nodePort": 30001}]});
        let copy = copy_of(json!({"kind": "Service", "metadata": metadata, "spec": spec, "status": {}}));
        let want = json!({"kind": "Service", "spec": {"ports": [{"port": 1}]}, "metadata": {"name": "db",
            "namespace": "there", "labels": {"team": "a", MIRROR_LABEL: "true"}, "annotations": {REMOTE_VERSION: "7"}}});
        assert_eq!(copy, want.into());
        let headless = copy_of(json!({"kind": "Service", "spec": {"clusterIP": "None"}}));
        assert_eq!(headless.str_at(&["spec", "clusterIP"]), Some("None"));
    }

    #[test]
    fn a_copy_is_current_by_its_content_alone() {
        let original = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "1"},
            "metadata": {"name": "db", "namespace": "here", "uid": "u", "resourceVersion": "7", "labels": {"team": "a"}}});
        let copy = copy_of(original.clone());
        let original = Object::from(original);
        let mirror = Mirror { id: original.id(), cluster: Default::default(), original: Ok(original), position: None };
        let unread = Mirror { original: Err("cannot be read".into()), ..mirror.clone() };
        for (path, want) in [
            (&["metadata", "annotations", REMOTE_VERSION][..], true),
            (&["metadata", "annotations", "claims.windlass.dev/other"], true),
            (&["metadata", "labels", "added-by-a-controller"], true),
            (&["metadata", "labels", "team"], false),
            (&["data", "a"], false),
            (&["data", "b"], false),
        ] {
            let mut live = copy.clone();
            live.set_at(path, "other");
            assert_eq!(mirror.is_copied_in(&live), want, "{path:?}");
            assert!(unread.is_copied_in(&live));
        }
    }
}
