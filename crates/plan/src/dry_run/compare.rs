//! What a write changes, and whether the manifest or somebody else is the cause.

use windlass_manifest::{FieldPath, Object, Segment, Value};
use windlass_merge::{Change, FIELD_MANAGER};

use crate::output::step::{FieldChange, Payload};
use crate::record::digest::AppKey;
use crate::record::marks::{self, ADOPTED_IN, DIGEST, HOOK_RUN, OWNER};
use crate::steps::webhooks::exemption::Exemption;

pub(crate) const SERVER_METADATA: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// `object` without its status, and without what the server and Windlass keep in it for themselves.
pub(crate) fn comparable(object: &Object) -> Object {
    let mut object = Exemption::removed_from(object);
    object.remove_at(&["status"]);
    for field in SERVER_METADATA {
        object.remove_at(&["metadata", field]);
    }
    for mark in [DIGEST, OWNER, ADOPTED_IN] {
        object.remove_at(&["metadata", "annotations", mark]);
    }
    object
}

/// The same as [`comparable`], and without the app's label and its other marks too.
pub(crate) fn comparable_without_marks(object: &Object) -> Object {
    let mut object = comparable(object);
    marks::unmark(&mut object);
    object
}

/// Compares what a write makes of an object with the object as it is.
pub(crate) struct Comparison<'a> {
    pub payload: &'a Payload,
    pub live: &'a Object,
    /// The manifest that the newest revision had for the object.
    pub recorded: Option<&'a Object>,
    pub adopting: bool,
}

impl Comparison<'_> {
    /// The fields in which `after` differs from the live object.
    ///
    /// `moved` is a later reading of the live object. What others did in between is not our change.
    pub fn changes(&self, after: &Object, moved: Option<&Object>) -> Vec<FieldChange> {
        let after = self.for_diff(after);
        let changes_from = |live| windlass_merge::diff(&self.for_diff(live), &after, &self.payload.schema);
        let latest = moved.unwrap_or(self.live);
        let mut changes = changes_from(latest);
        if moved.is_some() {
            let earlier = changes_from(self.live);
            let is_declared = |path: &FieldPath| path.find(&self.payload.body).is_some();
            changes.retain(|change| is_declared(&change.path) || earlier.iter().any(|other| other.path == change.path));
        }
        changes.into_iter().map(|change| self.attribute(change, latest)).collect()
    }

    /// The comparable object with both maps present, so that the first label shows as a label and not as a map.
    fn for_diff(&self, object: &Object) -> Object {
        let mut object = if self.adopting { comparable_without_marks(object) } else { comparable(object) };
        // Each run puts its own mark on a hook, which is no change to speak of.
        object.remove_at(&["metadata", "annotations", HOOK_RUN]);
        for map in ["labels", "annotations"] {
            if object.at(&["metadata", map]).is_none() {
                object.set_at(&["metadata", map], Value::Map(Default::default()));
            }
        }
        object
    }

    /// Finds out who has set the field, and whether the change only undoes drift.
    fn attribute(&self, change: Change, live: &Object) -> FieldChange {
        let mut changed_by = windlass_merge::managers_of(live, &change.path);
        changed_by.retain(|name| name != FIELD_MANAGER && !(self.adopting && windlass_merge::is_folded_manager(name)));
        let declared = change.path.find(&self.payload.body);
        let is_unedited = live.annotation(DIGEST) == Some(&self.payload.digest)
            || self.recorded.is_some_and(|recorded| change.path.find(recorded) == declared);
        let drift = !self.adopting && is_unedited && (declared.is_some() || !changed_by.is_empty());
        FieldChange { change, drift, changed_by }
    }
}

/// Whether a change goes beyond the marks that another tool left behind.
pub(crate) fn is_material(field: &FieldChange) -> bool {
    let is_kubectl_record = field.change.path.0.last() == Some(&Segment::Field(marks::KUBECTL_LAST_APPLIED.into()));
    !field.change.path.starts_with(&["metadata"]) || (field.change.new.is_some() && !is_kubectl_record)
}

/// A digest that stays the same for as long as neither the manifest nor a field that it declares changes.
///
/// The record stores it, so the text that it covers must keep its form.
pub(crate) fn fingerprint(payload: &Payload, live: &Object, key: &AppKey) -> Option<String> {
    let mut text = format!("{} {} ", live.metadata("uid")?, payload.digest);
    text += &windlass_merge::declared_view(&payload.body, live, &payload.schema).to_json();
    for path in &payload.nulls {
        text += &match path.find(live) {
            Some(value) => format!(" {path}=Some({})", value.to_json()),
            None => format!(" {path}=None"),
        };
    }
    key.digest(&live.id(), &text)
}
