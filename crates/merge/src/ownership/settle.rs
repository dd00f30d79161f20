//! Rewrites managedFields between a repair's patch and the apply that follows it.

use serde_json::json;
use windlass_manifest::{FieldPath, Node};

use super::{Entry, FIELD_MANAGER, entries, managers_of};
use crate::prepare::bound_fields;

/// The managedFields to write after the patch and before the apply; `None` if they can stay.
///
/// The patch has removed all that had to go. So the entries that are folded into ours, and our own, are not
/// united but dropped: the apply then owns exactly what it declares, and has nothing to remove. Owning the
/// defaults that those entries hold would make it remove them, and the server would derive some of them anew.
pub fn settle_ownership(live: &Node, left_alone: &[FieldPath], adopting: bool) -> Option<Node> {
    let api_version = live.str_at(&["apiVersion"]).unwrap_or_default();
    let is_dropped = |entry: &Entry| entry.is_ours() || (adopting && entry.is_folded());
    let is_settled = |entry: Entry| entry.is_ours() && entry.is_apply() && entry.text("apiVersion") == api_version;
    let is_ours = |path: &FieldPath| managers_of(live, path).iter().any(|manager| manager == FIELD_MANAGER);
    if entries(live).next().is_some()
        && entries(live).filter(is_dropped).all(is_settled)
        && !entries(live).any(|entry| entry.is_outdated(live))
        && !left_alone.iter().chain(&bound_fields(live)).any(is_ours)
    {
        return None;
    }
    // With no entry at all, the server would hand every field to a manager named `before-first-apply`.
    let placeholder = json!({
        "manager": FIELD_MANAGER,
        "operation": "Apply",
        "apiVersion": api_version,
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:metadata": {"f:name": {}}},
    });
    let kept = entries(live).filter(|entry| !is_dropped(entry)).map(|entry| {
        let mut kept = entry.0.clone();
        if entry.is_outdated(live) {
            kept.set_at(&["apiVersion"], api_version);
        }
        kept
    });
    Some(std::iter::once(placeholder.into()).chain(kept).collect::<Vec<Node>>().into())
}
