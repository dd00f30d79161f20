//! The label and annotations that make an object a mirror, and say which apps claim it.
//!
//! Invariant: claims change only by a write that is guarded by the resourceVersion, since their apps share no lock.

use windlass_manifest::{FieldPath, Node, Object, ObjectId};

use crate::record::cluster_identity::ClusterIdentity;

pub const MIRROR_LABEL: &str = "windlass.dev/mirror";
/// The annotation that holds the resourceVersion of the original.
pub(crate) const REMOTE_VERSION: &str = "windlass.dev/remote-resource-version";
/// The prefix of a claim's annotation. The app's name follows it.
const CLAIM: &str = "claims.windlass.dev/";

/// One app's claim on a mirror.
#[derive(Debug, PartialEq)]
pub(crate) struct Claim<'a> {
    pub app: &'a str,
    /// The original that the app has named, as [`claim_on`] writes it.
    pub original: &'a str,
}

/// The value of a claim: `NAMESPACE/NAME@CLUSTER` of the original, as far as that is known.
pub(crate) fn claim_on(original: &ObjectId, cluster: &ClusterIdentity) -> String {
    match &cluster.uid {
        Some(uid) => format!("{}/{}@{uid}", original.namespace, original.name),
        None => format!("{}/{}", original.namespace, original.name),
    }
}

/// Whether two claims name the same original. Credentials that may not read a cluster's UID leave it out.
pub(crate) fn is_same_original(ours: &str, theirs: &str) -> bool {
    ours.split('@').zip(theirs.split('@')).all(|(ours, theirs)| ours == theirs)
}

pub(crate) fn is_claim(annotation: &str) -> bool {
    annotation.starts_with(CLAIM)
}

fn annotation_of(app: &str) -> String {
    format!("{CLAIM}{app}")
}

pub(crate) fn claims(live: &Object) -> impl Iterator<Item = Claim<'_>> {
    let annotations = live.entries_at(&["metadata", "annotations"]);
    annotations.filter_map(|(key, value)| Some(Claim { app: key.strip_prefix(CLAIM)?, original: value.as_str()? }))
}

/// The original that `app` has named in its claim on `live`.
pub(crate) fn claim_of<'a>(app: &str, live: &'a Object) -> Option<&'a str> {
    live.annotation(&annotation_of(app))
}

pub(crate) fn set_claim(copy: &mut Object, app: &str, original: &str) {
    copy.set_at(&["metadata", "annotations", &annotation_of(app)], original);
}

pub(crate) fn remove_claims(copy: &mut Object) {
    if let Some(annotations) = copy.at_mut(&["metadata", "annotations"]).and_then(Node::as_map_mut) {
        annotations.retain(|key, _| !is_claim(key));
    }
}

pub fn is_mirror(live: &Object) -> bool {
    claims(live).next().is_some()
}

/// The fields that mark `live` as a mirror.
pub(crate) fn mirror_marks(live: &Object) -> Vec<FieldPath> {
    let annotation = |key: &str| FieldPath::of(&["metadata", "annotations", key]);
    let mut marks: Vec<_> = claims(live).map(|claim| annotation(&annotation_of(claim.app))).collect();
    marks.push(annotation(REMOTE_VERSION));
    marks.push(FieldPath::of(&["metadata", "labels", MIRROR_LABEL]));
    marks
}

/// `live` without the claim of `app`; and without any mark of a mirror if that was the last.
pub fn unclaimed(live: &Object, app: &str) -> Object {
    let mut next = live.clone();
    let had_claim = next.remove_at(&["metadata", "annotations", &annotation_of(app)]).is_some();
    if had_claim && !is_mirror(&next) {
        for path in mirror_marks(live) {
            path.remove_from(&mut next);
        }
    }
    next
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_marks_go_with_the_last_claim_and_no_sooner() {
        let annotations = json!({format!("{CLAIM}a"): "n/x", format!("{CLAIM}b"): "n/x", REMOTE_VERSION: "7"});
        let live: Object = json!({"metadata": {"labels": {MIRROR_LABEL: "true"}, "annotations": annotations}}).into();
        assert_eq!(unclaimed(&live, "c"), live);
        let shared = unclaimed(&live, "a");
        assert_eq!(claims(&shared).collect::<Vec<_>>(), [Claim { app: "b", original: "n/x" }]);
        assert_eq!(shared.annotation(REMOTE_VERSION), Some("7"));
        assert_eq!(unclaimed(&shared, "b"), json!({"metadata": {"labels": {}, "annotations": {}}}).into());
    }
}
