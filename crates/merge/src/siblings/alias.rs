//! A pod template's `serviceAccountName` and its old alias `serviceAccount`. The server copies each into the
//! other, so the copy outlives the removal of the declared one, and a stale name overrides a new alias.

use windlass_manifest::{Map, Node, Segment};

use super::Siblings;
use crate::{Repair, RepairKind};

const NAME: &str = "serviceAccountName";
const ALIAS: &str = "serviceAccount";

pub fn repair(pod: &mut Siblings) -> Option<Repair> {
    // A Pod's own account is filled by admission, and immutable.
    if pod.schema.type_name() != "PodSpec" || pod.path.0.len() < 2 {
        return None;
    }
    let either = |map: &Map| account(map, NAME).or_else(|| account(map, ALIAS));
    let was_removed = |field| account(pod.live, field).is_some() && account(pod.merged, field).is_none();
    let wanted = match either(pod.desired) {
        None if was_removed(NAME) || was_removed(ALIAS) => None,
        None => return None,
        declared => declared,
    };
    let stale = if account(pod.merged, NAME).is_some() { NAME } else { ALIAS };
    let server_would_differ = either(pod.merged) != wanted;
    for field in [NAME, ALIAS] {
        match &wanted {
            Some(account) => pod.merged.insert(field, account.clone()),
            None => drop(pod.merged.remove(field)),
        }
    }
    if !server_would_differ {
        return None;
    }
    Some(pod.repair(RepairKind::Mirror, [Segment::Field(stale.into())]))
}

fn account(pod: &Map, field: &str) -> Option<Node> {
    pod.get(field).filter(|name| name.as_str() != Some("")).cloned()
}
