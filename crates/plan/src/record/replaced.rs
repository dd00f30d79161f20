//! What the record keeps of a StatefulSet while it is replaced.
//! This is a stored format: see `docs/internals/record.md` before changing it.
//!
//! Between the deletion and the creation, nothing in the cluster says whose the pods are or how many there should be.
//! The run that follows a kill makes a stand-in from this, and plans as if the deletion were still under way.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use windlass_manifest::{Node, Object, ObjectId};

use crate::input::directives::{Removal, protection};
use crate::record::marks::App;

pub(crate) const PARTITION: [&str; 4] = ["spec", "updateStrategy", "rollingUpdate", "partition"];
/// The partition of a new StatefulSet that does not have its own pod template yet. It lets no pod be updated.
pub(crate) const HOLDING_PARTITION: i64 = i32::MAX as i64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Replaced {
    uid: String,
    /// The spec without the pod template and the annotations and labels of claims, which may hold secret values.
    spec: Node,
    current_revision: String,
    /// The name of the ControllerRevision that has the pod template.
    pub update_revision: String,
    /// An annotation forbids deleting the StatefulSet, and so its pods.
    pub(crate) is_protected: bool,
}

impl Replaced {
    pub(crate) fn of(set: &Object) -> Self {
        let mut spec = set.get("spec").cloned().unwrap_or_default();
        spec.remove_at(&["template"]);
        // The claims have lost their owner with the deletion, so no policy applies to them.
        spec.remove_at(&["persistentVolumeClaimRetentionPolicy"]);
        if let Some(templates) = spec.get_mut("volumeClaimTemplates").and_then(Node::as_list_mut) {
            for template in templates.make_mut() {
                template.remove_at(&["metadata", "labels"]);
                template.remove_at(&["metadata", "annotations"]);
            }
        }
        let status = |field| set.str_at(&["status", field]).unwrap_or_default().to_owned();
        Self {
            uid: set.metadata("uid").unwrap_or_default().into(),
            spec,
            current_revision: status("currentRevision"),
            update_revision: status("updateRevision"),
            is_protected: protection(set, Removal::Prune).or_else(|| protection(set, Removal::Delete)).is_some(),
        }
    }

    /// Whether a run has deleted the StatefulSet, and has not got as far as giving `live` its pod template.
    pub fn is_interrupted(live: Option<&Object>) -> bool {
        live.is_none_or(|live| live.i64_at(&PARTITION) == Some(HOLDING_PARTITION))
    }

    /// The StatefulSet as it was, as one that is being deleted. `revision` is its [`Self::update_revision`].
    pub fn stand_in(&self, id: &ObjectId, app: &App, live: Option<&Object>, revision: Option<&Object>) -> Object {
        let mut set = live.cloned().unwrap_or_else(|| {
            let metadata = json!({"name": id.name, "namespace": id.namespace, "uid": self.uid});
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata}).into()
        });
        app.mark(&mut set, "");
        set.remove_at(&["metadata", "managedFields"]);
        set.set_at(&["metadata", "deletionTimestamp"], Timestamp::UNIX_EPOCH.to_string());
        set.set_at(&["spec"], self.spec.clone());
        if let Some(template) = revision.and_then(template_in) {
            set.set_at(&["spec", "template"], template);
        }
        let status = json!({"currentRevision": self.current_revision, "updateRevision": self.update_revision});
        set.set_at(&["status"], status);
        set
    }
}

/// The pod template that a ControllerRevision holds.
pub(crate) fn template_in(revision: &Object) -> Option<Node> {
    let mut template = revision.at(&["data", "spec", "template"])?.clone();
    template.remove_at(&["$patch"]);
    Some(template)
}
