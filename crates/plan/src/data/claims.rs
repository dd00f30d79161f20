//! The claims of a StatefulSet, which its controller names `TEMPLATE-SET-ORDINAL`.

use std::ops::Range;

use windlass_manifest::{Node, Object, ObjectId};

use crate::data::lineage::owners;
use crate::dry_run::rejection::Rejection;
use crate::input::inputs::Inputs;
use crate::input::kinds::REPLICAS;
use crate::input::lookups::Query;

const CLAIM: &str = "PersistentVolumeClaim";
pub(crate) const RETENTION_POLICY: [&str; 2] = ["spec", "persistentVolumeClaimRetentionPolicy"];
pub(crate) const WHEN_DELETED: [&str; 3] = [RETENTION_POLICY[0], RETENTION_POLICY[1], "whenDeleted"];
pub(crate) const WHEN_SCALED: [&str; 3] = [RETENTION_POLICY[0], RETENTION_POLICY[1], "whenScaled"];
pub(crate) const FIRST_ORDINAL: [&str; 3] = ["spec", "ordinals", "start"];

pub(crate) fn is_claim(id: &ObjectId) -> bool {
    id.is("", CLAIM)
}

pub(crate) fn is_stateful_set(object: &Object) -> bool {
    object.is("apps", "StatefulSet")
}

/// Whether the controller has seen the set as it is.
pub fn is_observed(set: &Object) -> bool {
    set.i64_at(&["status", "observedGeneration"]) >= set.i64_at(&["metadata", "generation"])
}

/// The names of the claim templates of a StatefulSet. Any other object has none.
pub(crate) fn template_names(set: &Object) -> impl Iterator<Item = &str> {
    let templates = if is_stateful_set(set) { set.items_at(&["spec", "volumeClaimTemplates"]) } else { &[] };
    templates.iter().filter_map(|template| template.str_at(&["metadata", "name"]))
}

/// The claim that `template` gives the pod of this ordinal.
pub(crate) fn claim_id(set: &Object, template: &str, ordinal: i64) -> ObjectId {
    ObjectId::new("", CLAIM, set.namespace(), &format!("{template}-{}-{ordinal}", set.name()))
}

/// The template and the ordinal of the set's claim that has this name. None if it is no name of its claims.
pub(crate) fn template_and_ordinal<'a>(set: &'a Object, claim_name: &str) -> Option<(&'a str, i64)> {
    template_names(set).find_map(|template| {
        let pod_name = claim_name.strip_prefix(template)?.strip_prefix('-')?;
        Some((template, ordinal_of(set, pod_name)?))
    })
}

/// The ordinal of the set's pod that has this name. The pod `db-1-0` is of the set `db-1`, and not of `db`.
pub(crate) fn ordinal_of(set: &Object, pod_name: &str) -> Option<i64> {
    let digits = pod_name.strip_prefix(set.name())?.strip_prefix('-')?;
    let ordinal: u32 = digits.parse().ok()?;
    (ordinal.to_string() == digits).then_some(ordinal.into())
}

/// The ordinals of the pods that the set asks for.
pub(crate) fn ordinals(set: &Object) -> Range<i64> {
    let first = set.i64_at(&FIRST_ORDINAL).unwrap_or(0);
    first..first.saturating_add(set.i64_at(&REPLICAS).unwrap_or(1))
}

/// Whether the set has claims, and its retention policy deletes them at `when`.
pub(crate) fn deletes_claims(set: &Object, when: &[&str]) -> bool {
    set.str_at(when) == Some("Delete") && template_names(set).next().is_some()
}

/// The query for all claims of a namespace.
pub(crate) fn all_claims(namespace: &str) -> Query {
    Query::all("", CLAIM, namespace)
}

/// The claims of the set that exist and are not being deleted, also those of ordinals that it no longer has.
pub(crate) fn of_set<'a>(set: &Object, inputs: &Inputs<'a>) -> Result<Vec<&'a Object>, &'a Rejection> {
    if template_names(set).next().is_none() {
        return Ok(Vec::new());
    }
    let all = inputs.snapshot.lookups.find(all_claims(set.namespace()))?;
    let is_its_own = |claim: &&Object| !claim.is_terminating() && template_and_ordinal(set, claim.name()).is_some();
    Ok(all.iter().filter(is_its_own).collect())
}

/// Whether an owner reference names the set, or a pod of it. That is how the retention policy deletes a claim.
pub fn is_tie_to(set: &Object, owner: &Node) -> bool {
    let is_its_pod = owner.str_at(&["kind"]) == Some("Pod")
        && owner.str_at(&["name"]).is_some_and(|name| ordinal_of(set, name).is_some());
    is_its_pod || owner.str_at(&["uid"]).is_some_and(|uid| set.metadata("uid") == Some(uid))
}

/// Whether this is a claim of the set, which the garbage collector would delete with the set or with its pod.
pub fn is_tied_to(set: &Object, claim: &Object) -> bool {
    template_and_ordinal(set, claim.name()).is_some() && owners(claim).iter().any(|owner| is_tie_to(set, owner))
}

/// The set with a retention policy that keeps its claims. One that deletes none is returned as it is.
pub fn retaining(set: &Object) -> Object {
    let mut retaining = set.clone();
    for when in [WHEN_DELETED, WHEN_SCALED] {
        if deletes_claims(set, &when) {
            retaining.set_at(&when, "Retain");
        }
    }
    retaining
}
