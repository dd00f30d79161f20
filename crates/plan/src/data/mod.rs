//! What Kubernetes deletes or breaks in consequence of a step, so that the plan can say it or prevent it.
//!
//! Invariant: [`at_stake`] alone decides what is data. Nothing here reads the cluster unless something is to be removed.
//!
//! | module | its job |
//! |---|---|
//! | `stake` | the data that goes if an object is deleted |
//! | `lineage` | which claims and pods descend from which owners |
//! | `claims` | the claims of a StatefulSet |
//! | `deletion` | the writes that delete an object, keep or take its claims, and wait for its pods |
//! | `scaling` | the claims that go when a StatefulSet is scaled down |
//! | `in_use` | the ConfigMaps and Secrets that stay, since pods use them |
//! | `outliving` | the order that lets configuration and RBAC outlive the pods that use them |
//! | `pods` | what a pod uses, and whether a rollout replaces it |

pub(crate) mod claims;
pub(crate) mod deletion;
pub(crate) mod in_use;
pub(crate) mod lineage;
pub(crate) mod outliving;
pub(crate) mod pods;
pub(crate) mod scaling;
mod stake;

pub(crate) use stake::{Stake, at_stake, at_stake_in_replacement, is_data_kind, may_be_scratch};
use windlass_manifest::ObjectId;

/// How many objects a note names. The JSON plan has them all.
const MOST_NAMED: usize = 50;

/// Names objects for a note on `subject`. Those of another namespace than its own are given with theirs.
pub(crate) fn names(ids: &[ObjectId], subject: &ObjectId) -> String {
    let name = |id: &ObjectId| if id.namespace == subject.namespace { id.to_string() } else { format!("{id:#}") };
    let named = ids.iter().take(MOST_NAMED).map(name).collect::<Vec<_>>().join(", ");
    match ids.len().saturating_sub(MOST_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
