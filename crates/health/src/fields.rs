//! Reads the fields that many kinds have in common.

use jiff::Timestamp;
use windlass_manifest::{Node, Object};

pub fn generation(live: &Object) -> Option<i64> {
    live.i64_at(&["metadata", "generation"])
}

/// The generation that the status describes. Some controllers write the number as a string. Others write a hash, which
/// tells nothing.
pub fn observed_generation(live: &Object) -> Option<i64> {
    let observed = live.at(&["status", "observedGeneration"])?;
    observed.as_i64().or_else(|| observed.as_str()?.parse().ok())
}

/// Whether the status describes an earlier spec, or none yet. This is for kinds that always report a generation.
pub fn is_stale(live: &Object) -> bool {
    generation(live).unwrap_or(0) > observed_generation(live).unwrap_or(0)
}

/// Whether the status says that it describes an earlier spec. This is for kinds that may report no generation.
pub fn is_known_to_be_stale(live: &Object) -> bool {
    match (observed_generation(live), generation(live)) {
        (Some(observed), Some(current)) => observed < current,
        _ => false,
    }
}

/// A number in the status; zero if it is absent.
pub fn count(live: &Object, counter: &str) -> i64 {
    live.i64_at(&["status", counter]).unwrap_or(0)
}

/// A string in the status; empty if it is absent.
pub fn status_text<'a>(live: &'a Object, field: &str) -> &'a str {
    live.str_at(&["status", field]).unwrap_or_default()
}

/// Whether a flag in the spec is true.
pub fn is_set(live: &Object, flag: &str) -> bool {
    live.at(&["spec", flag]).and_then(Node::as_bool) == Some(true)
}

pub fn restart_policy(pod: &Object) -> &str {
    pod.str_at(&["spec", "restartPolicy"]).unwrap_or("Always")
}

/// When the object's status was last changed, as the API server has noted it.
pub fn status_written_at(live: &Object) -> Option<Timestamp> {
    let managers = live.items_at(&["metadata", "managedFields"]).iter();
    let of_status = managers.filter(|manager| manager.str_at(&["subresource"]) == Some("status"));
    of_status.filter_map(|manager| manager.str_at(&["time"])?.parse().ok()).max()
}
