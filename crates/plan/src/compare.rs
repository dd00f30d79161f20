//! What a write changes, and whether the manifest or somebody else is the cause.

use windlass_manifest::{FieldPath, Node, Object, Segment, Value};

use crate::marks::{self, DIGEST, OWNER};
use crate::plan::{FieldChange, Subject};
use crate::{AppKey, FIELD_MANAGER};

const SERVER_METADATA: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// `object` without status and bookkeeping.
pub(crate) fn comparable(object: &Object, adopting: bool) -> Object {
    let mut object = object.clone();
    object.remove_at(&["status"]);
    for field in SERVER_METADATA {
        object.remove_at(&["metadata", field]);
    }
    object.remove_at(&["metadata", "annotations", DIGEST]);
    object.remove_at(&["metadata", "annotations", OWNER]);
    if adopting {
        marks::unmark(&mut object);
    }
    object
}

/// As [`comparable`], and with both maps present, so that the first label shows as a label and not as a map.
fn for_diff(object: &Object, adopting: bool) -> Object {
    let mut object = comparable(object, adopting);
    for map in ["labels", "annotations"] {
        if object.at(&["metadata", map]).is_none() {
            object.set_at(&["metadata", map], Value::Map(Default::default()));
        }
    }
    object
}

pub(crate) struct Comparison<'a> {
    pub subject: &'a Subject,
    pub live: &'a Object,
    pub recorded: Option<&'a Object>,
    pub adopting: bool,
}

impl Comparison<'_> {
    /// `moved` is a later reading of the live object. What others did in between is not our change.
    pub fn changes(&self, after: &Object, moved: Option<&Object>) -> Vec<FieldChange> {
        let after = for_diff(after, self.adopting);
        let against = |live| windlass_merge::diff(&for_diff(live, self.adopting), &after, &self.subject.schema);
        let mut changes = against(moved.unwrap_or(self.live));
        if moved.is_some() {
            let earlier = against(self.live);
            let is_declared = |path: &FieldPath| path.find(&self.subject.body).is_some();
            changes.retain(|change| is_declared(&change.path) || earlier.iter().any(|other| other.path == change.path));
        }
        changes.into_iter().map(|change| self.attribute(change, moved.unwrap_or(self.live))).collect()
    }

    fn attribute(&self, change: windlass_merge::Change, live: &Object) -> FieldChange {
        let mut changed_by = windlass_merge::managers_of(live, &change.path);
        changed_by.retain(|name| name != FIELD_MANAGER && !(self.adopting && windlass_merge::is_folded_manager(name)));
        let declared = change.path.find(&self.subject.body);
        let is_unedited = live.annotation(DIGEST) == Some(&self.subject.digest)
            || self.recorded.is_some_and(|recorded| change.path.find(recorded) == declared);
        let drift = !self.adopting && is_unedited && (declared.is_some() || !changed_by.is_empty());
        FieldChange { change, drift, changed_by }
    }
}

/// Whether a change goes beyond the marks that another tool left behind.
pub(crate) fn is_material(field: &FieldChange) -> bool {
    let is_kubectl_record = field.change.path.0.last() == Some(&Segment::Field(marks::KUBECTL_RECORD.into()));
    !field.change.path.starts_with(&["metadata"]) || (field.change.new.is_some() && !is_kubectl_record)
}

/// A dry run reserves nothing, so the addresses and ports that it hands out are not those of the real write.
pub(crate) fn hide_allocations(after: &mut Object, live: &Object, body: &Object) {
    if !after.is("", "Service") {
        return;
    }
    let hide = |value: &mut Node| *value = "(allocated on apply)".into();
    for field in ["clusterIP", "clusterIPs", "healthCheckNodePort"] {
        let path = ["spec", field];
        let is_given = body.at(&path).is_some() || (field == "clusterIPs" && body.at(&["spec", "clusterIP"]).is_some());
        after.at_mut(&path).filter(|value| !is_given && live.at(&path) != Some(value)).map(hide);
    }
    let known: Vec<_> = [live, body].into_iter().flat_map(node_ports).collect();
    for port in
        after.at_mut(&["spec", "ports"]).and_then(Node::as_list_mut).into_iter().flat_map(|ports| ports.make_mut())
    {
        port.get_mut("nodePort").filter(|number| number.as_i64().is_some_and(|it| !known.contains(&it))).map(hide);
    }
}

/// The node ports and cluster IPs that a Service holds or asks for.
pub(crate) fn allocations(service: &Object) -> impl Iterator<Item = String> {
    let addresses = service.items_at(&["spec", "clusterIPs"]).iter().chain(service.at(&["spec", "clusterIP"]));
    let addresses = addresses.filter_map(Node::as_str).filter(|address| !["", "None"].contains(address));
    node_ports(service).map(|port| port.to_string()).chain(addresses.map(String::from))
}

fn node_ports(service: &Object) -> impl Iterator<Item = i64> {
    let of_ports = service.items_at(&["spec", "ports"]).iter().filter_map(|port| port.i64_at(&["nodePort"]));
    of_ports.chain(service.i64_at(&["spec", "healthCheckNodePort"])).filter(|port| *port != 0)
}

/// Equal to the recorded one as long as neither the manifest nor a field that it declares has changed.
pub(crate) fn fingerprint(subject: &Subject, live: &Object, key: &AppKey) -> Option<String> {
    let mut text = format!("{} {} ", live.metadata("uid")?, subject.digest);
    text += &windlass_merge::declared_view(&subject.body, live, &subject.schema).to_json();
    for path in &subject.nulls {
        text += &format!(" {path}={:?}", path.find(live));
    }
    key.digest(&live.id(), &text)
}
