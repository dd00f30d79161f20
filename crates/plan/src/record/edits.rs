//! Tells from an object's metadata alone whether somebody may have changed a field that the app has set.
//!
//! Whoever changes or removes a field takes it out of Windlass's entry in `managedFields`. Only a plan can tell whether
//! the value still differs, or is one that the app ignores.

use std::collections::BTreeSet;

use windlass_manifest::{Map, Node, Object};
use windlass_merge::FIELD_MANAGER;

use crate::record::digest;
use crate::record::inventory::Entry;

/// The manager as which the HorizontalPodAutoscaler scales.
const AUTOSCALER: &str = "kube-controller-manager";
const REPLICAS: [&str; 3] = ["fieldsV1", "f:spec", "f:replicas"];
const DIGITS: usize = 12;

fn manager(entry: &Node) -> &str {
    entry.str_at(&["manager"]).unwrap_or_default()
}

fn entries(live: &Object) -> impl Iterator<Item = &Node> {
    live.items_at(&["metadata", "managedFields"]).iter().filter(|it| it.str_at(&["subresource"]) != Some("status"))
}

fn own_entries(live: &Object) -> impl Iterator<Item = &Node> {
    entries(live).filter(|entry| manager(entry) == FIELD_MANAGER)
}

fn digest_of<'a>(entries: impl Iterator<Item = &'a Node>) -> String {
    let fields: String = entries.filter_map(|entry| entry.get("fieldsV1")).map(Node::to_json).collect();
    digest::plain(&fields)[..DIGITS].into()
}

/// A digest of which fields Windlass manages. It covers no value.
pub(crate) fn owned_fields(live: &Object) -> String {
    digest_of(own_entries(live))
}

impl Entry {
    /// The managers that may have edited the object. It is `None` if none has, and empty if a field was only removed.
    pub fn editors(&self, live: &Object) -> Option<BTreeSet<String>> {
        let written_at = own_entries(live).filter_map(|entry| entry.str_at(&["time"])).max();
        let others = entries(live).filter(|entry| ![FIELD_MANAGER, AUTOSCALER].contains(&manager(entry)));
        // A write to the subresource `scale` has no time.
        let later = others.filter(|entry| entry.str_at(&["time"]).is_none_or(|time| Some(time) >= written_at));
        let editors: BTreeSet<_> = later.map(|entry| manager(entry).to_owned()).collect();
        let is_edited = match &self.owned_fields {
            Some(then) => *then != owned_fields(live) && Some(then) != owned_with_autoscaled_replicas(live).as_ref(),
            None => self.fingerprint.is_some() && !editors.is_empty(),
        };
        is_edited.then_some(editors)
    }
}

/// What [`owned_fields`] would be if an autoscaler had not taken `replicas`.
fn owned_with_autoscaled_replicas(live: &Object) -> Option<String> {
    entries(live).find(|entry| manager(entry) == AUTOSCALER && entry.at(&REPLICAS).is_some())?;
    let mut own: Vec<Node> = own_entries(live).cloned().collect();
    own.first_mut()?.set_at(&REPLICAS, Map::default());
    Some(digest_of(own.iter()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each manager is `NAME@MINUTE:FIELD,FIELD`.
    fn managed_by(managers: &str) -> Object {
        let entry = |text: &str| {
            let (name, rest) = text.split_once('@').unwrap();
            let (minute, fields) = rest.split_once(':').unwrap();
            let fields: serde_json::Map<_, _> = fields.split(',').map(|it| (format!("f:{it}"), json!({}))).collect();
            json!({"manager": name, "time": format!("2026-01-01T00:0{minute}:00Z"), "fieldsV1": {"f:spec": fields}})
        };
        json!({"metadata": {"managedFields": Vec::from_iter(managers.split(' ').map(entry))}}).into()
    }

    #[test]
    fn only_the_loss_of_a_field_to_a_person_is_an_edit() {
        let written = managed_by("windlass@2:replicas,template");
        let entry = Entry { owned_fields: Some(owned_fields(&written)), ..Entry::default() };
        let without_digest = Entry { fingerprint: Some(String::new()), ..Entry::default() };
        for (managers, want, want_without_digest) in [
            ("windlass@2:replicas,template", None, None),
            ("helm@1:paused windlass@2:replicas,template", None, None),
            ("windlass@2:replicas,template operator@3:paused", None, Some("operator")),
            ("windlass@2:template kubectl@3:replicas", Some("kubectl"), Some("kubectl")),
            ("windlass@2:template", Some(""), None),
            ("windlass@2:template kube-controller-manager@3:replicas", None, None),
            ("windlass@2:other kube-controller-manager@3:replicas vi@4:template", Some("vi"), Some("vi")),
        ] {
            let editors = |entry: &Entry| entry.editors(&managed_by(managers)).map(String::from_iter);
            assert_eq!(editors(&entry).as_deref(), want, "{managers}");
            assert_eq!(editors(&without_digest).as_deref(), want_without_digest, "{managers}");
        }
    }
}
