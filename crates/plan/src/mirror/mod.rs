//! Copies of another cluster's Secrets, ConfigMaps and Services, which several apps may claim.
//!
//! A mirror is no part of a revision: it follows its original, so rotating that runs no hook, and a rollback does not
//! bring an old password back.
//!
//! Invariant: claims change only by a write that is guarded by the resourceVersion, since their apps share no lock.

mod steps;

pub(crate) use steps::{is_known_to_be_dropped, plan, release, warnings};
use windlass_manifest::{FieldPath, Node, Object, ObjectId, Position, Segment};

use crate::marks::KUBECTL_RECORD;
use crate::{App, ClusterIdentity, FIELD_MANAGER, digest};

pub const MIRROR_LABEL: &str = "windlass.dev/mirror";
const REMOTE_VERSION: &str = "windlass.dev/remote-resource-version";
/// In the place of that version, where another app of the run is yet to write the original.
const COMING: &str = "(known on apply)";
/// Followed by an app's name. The value is `NAMESPACE/NAME@CLUSTER` of the original, as far as that is known.
const CLAIM: &str = "claims.windlass.dev/";
/// Keys under these would make a deployment tool take the copy for its own.
const TOOLS: [&str; 4] = ["windlass.dev/", "argocd.argoproj.io/", "helm.sh/", "toolkit.fluxcd.io/"];
/// The fields that hold what a Secret, a ConfigMap or a Service is mirrored for.
const CONTENT: [&str; 3] = ["data", "binaryData", "spec"];
/// What each cluster chooses for itself.
const ALLOCATED: [&str; 5] = ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "healthCheckNodePort"];

#[derive(Clone)]
pub struct Mirror {
    /// Of the original.
    pub id: ObjectId,
    pub cluster: ClusterIdentity,
    /// Or why it cannot be read.
    pub original: Result<Object, String>,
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
        let has_same_entries = |map| {
            let [ours, theirs] = [&next, live_copy].map(|object| {
                object.entries_at(&["metadata", map]).filter(|(key, _)| !is_mark_of_a_tool(key)).collect::<Vec<_>>()
            });
            ours == theirs
        };
        CONTENT.iter().all(|field| next.get(field) == live_copy.get(field))
            && has_same_entries("labels")
            && has_same_entries("annotations")
    }

    fn source(&self) -> String {
        format!("{}/{}", self.id.namespace, self.id.name)
    }

    /// A claim stays as it is while the original cannot be read.
    fn claim(&self, app: &App, live: Option<&Object>) -> String {
        let earlier = live.and_then(|live| claim_of(&app.name, live)).filter(|_| self.original.is_err());
        let cluster = self.cluster.uid.as_ref().map(|uid| format!("@{uid}")).unwrap_or_default();
        earlier.map_or_else(|| self.source() + &cluster, String::from)
    }

    fn copy(&self, original: &Object, namespace: &str) -> Object {
        let mut copy = original.clone();
        copy.remove_at(&["status"]);
        copy.set_at(&["metadata"], serde_json::json!({"name": self.id.name, "namespace": namespace}));
        for map in ["labels", "annotations"] {
            for (key, value) in original.entries_at(&["metadata", map]).filter(|(key, _)| !is_mark_of_a_tool(key)) {
                copy.set_at(&["metadata", map, key], value.clone());
            }
        }
        for field in ALLOCATED {
            copy.remove_at(&["spec", field]);
        }
        if original.str_at(&["spec", "clusterIP"]) == Some("None") {
            copy.set_at(&["spec", "clusterIP"], "None");
        }
        for port in ports(&mut copy) {
            port.remove_at(&["nodePort"]);
        }
        copy.set_at(&["metadata", "labels", MIRROR_LABEL], "true");
        let version = original.metadata("resourceVersion").unwrap_or(COMING);
        copy.set_at(&["metadata", "annotations", REMOTE_VERSION], version);
        copy
    }
}

fn is_mark_of_a_tool(key: &str) -> bool {
    key == KUBECTL_RECORD || TOOLS.iter().any(|tool| key.contains(tool))
}

fn ports(service: &mut Object) -> impl Iterator<Item = &mut Node> {
    service.at_mut(&["spec", "ports"]).and_then(Node::as_list_mut).into_iter().flat_map(|ports| ports.make_mut())
}

/// The names of the apps that claim `live`, each with the original that it named.
pub(crate) fn claims(live: &Object) -> impl Iterator<Item = (&str, &str)> {
    let annotations = live.entries_at(&["metadata", "annotations"]);
    annotations.filter_map(|(key, source)| Some((key.strip_prefix(CLAIM)?, source.as_str()?)))
}

fn claim_of<'a>(app: &str, live: &'a Object) -> Option<&'a str> {
    live.annotation(&format!("{CLAIM}{app}"))
}

/// Credentials that may not read a cluster's UID leave it out.
fn is_same_original(a: &str, b: &str) -> bool {
    a.split('@').zip(b.split('@')).all(|(a, b)| a == b)
}

pub(crate) fn marks(live: &Object) -> Vec<FieldPath> {
    let annotations = claims(live).map(|(app, _)| format!("{CLAIM}{app}")).chain([REMOTE_VERSION.into()]);
    let annotations = annotations.map(|key| FieldPath::of(&["metadata", "annotations", &key]));
    annotations.chain([FieldPath::of(&["metadata", "labels", MIRROR_LABEL])]).collect()
}

/// Stands for what `copy` has from its original. A Secret's values may go into no plain digest.
pub(crate) fn pin(copy: &Object) -> Option<String> {
    let version = copy.annotation(REMOTE_VERSION).filter(|version| *version != COMING)?;
    let content = CONTENT.map(|field| copy.get(field).map(Node::to_json).unwrap_or_default());
    Some(digest::plain(&if copy.is("", "Secret") { version.into() } else { content.concat() }))
}

pub fn is_mirror(live: &Object) -> bool {
    claims(live).next().is_some()
}

/// `live` with the content of `copy`, keeping what is its own: allocations, claims, and what controllers have added.
pub fn refreshed(live: &Object, copy: &Object) -> Object {
    let mut next = copy.clone();
    next.set_at(&["metadata"], live.get("metadata").cloned().unwrap_or_default());
    for map in ["labels", "annotations"] {
        for (key, _) in live.entries_at(&["metadata", map]).filter(|(key, _)| !key.starts_with(CLAIM)) {
            let path = FieldPath::of(&["metadata", map]).join(Segment::Field(key.clone()));
            if windlass_merge::managers_of(live, &path) == [FIELD_MANAGER] {
                path.remove_from(&mut next);
            }
        }
        for (key, value) in copy.entries_at(&["metadata", map]) {
            next.set_at(&["metadata", map, key], value.clone());
        }
    }
    if !is_mirror(live) {
        crate::handover::old_marks(live, copy).iter().for_each(|path| drop(path.remove_from(&mut next)));
    }
    let same_type = live.at(&["spec", "type"]) == copy.at(&["spec", "type"]);
    for field in ALLOCATED.into_iter().filter(|field| same_type && copy.at(&["spec", field]).is_none()) {
        live.at(&["spec", field]).into_iter().for_each(|own| next.set_at(&["spec", field], own.clone()));
    }
    for port in ports(&mut next).filter(|_| same_type) {
        let own = live.items_at(&["spec", "ports"]).iter().find(|own| own.get("name") == port.get("name"));
        own.and_then(|own| own.get("nodePort")).into_iter().for_each(|own| port.set_at(&["nodePort"], own.clone()));
    }
    live.get("status").into_iter().for_each(|status| next.set_at(&["status"], status.clone()));
    next
}

/// `live` without the claim of `app`; and without any mark of a mirror if that was the last.
pub fn unclaimed(live: &Object, app: &str) -> Object {
    let mut next = live.clone();
    if next.remove_at(&["metadata", "annotations", &format!("{CLAIM}{app}")]).is_some() && !is_mirror(&next) {
        marks(live).iter().for_each(|path| drop(path.remove_from(&mut next)));
    }
    next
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
            "annotations": {"argocd.argoproj.io/hook": "Sync", "meta.helm.sh/release-name": "x", KUBECTL_RECORD: "{}"}});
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

    #[test]
    fn the_marks_go_with_the_last_claim_and_no_sooner() {
        let annotations = json!({format!("{CLAIM}a"): "n/x", format!("{CLAIM}b"): "n/x", REMOTE_VERSION: "7"});
        let live: Object = json!({"metadata": {"labels": {MIRROR_LABEL: "true"}, "annotations": annotations}}).into();
        assert_eq!(unclaimed(&live, "c"), live);
        let shared = unclaimed(&live, "a");
        assert_eq!(claims(&shared).collect::<Vec<_>>(), [("b", "n/x")]);
        assert_eq!(shared.annotation(REMOTE_VERSION), Some("7"));
        assert_eq!(unclaimed(&shared, "b"), json!({"metadata": {"labels": {}, "annotations": {}}}).into());
    }
}
