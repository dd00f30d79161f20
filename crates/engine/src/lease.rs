//! Leases, of which the app's lock is one, and the times by which they are held.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use windlass_manifest::{Object, ObjectId};

/// How long a Lease lasts after its last renewal, unless [`LockTimings`] say otherwise.
pub const DURATION: Duration = Duration::from_secs(15);

/// The times by which an app's lock is held and waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LockTimings {
    /// How long the Lease lasts after a renewal, in whole seconds. It is written into the Lease, where waiters read it.
    pub duration: Duration,
    /// The holder stops writing this long after its last renewal, well before a waiter takes over.
    pub trusted_for: Duration,
    pub renew_every: Duration,
    /// How long a renewal, the release, or the last writes of an interrupted run are waited for.
    pub answer_within: Duration,
    /// How often a waiter reads the Lease, and how soon a failed renewal is tried again.
    pub poll_every: Duration,
}

impl Default for LockTimings {
    fn default() -> Self {
        Self::lasting(DURATION)
    }
}

impl LockTimings {
    /// Scales all times from the Lease's duration, which is rounded down to whole seconds and is at least 2 s.
    pub fn lasting(duration: Duration) -> Self {
        // A Lease holds its seconds in a signed 32-bit field.
        let seconds = duration.as_secs().clamp(2, i32::MAX.unsigned_abs().into());
        let duration = Duration::from_secs(seconds);
        Self {
            duration,
            trusted_for: duration * 2 / 3,
            renew_every: duration / 5,
            answer_within: duration / 3,
            poll_every: duration / 60,
        }
    }
}

/// Returns a Lease that has one label and no holder yet.
pub fn new_lease(id: &ObjectId, (label, value): (&str, &str)) -> Object {
    let metadata = json!({"name": id.name, "namespace": id.namespace, "labels": {label: value}});
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}).into()
}

/// Returns `lease` as held by `holder` from now on, for [`DURATION`].
pub fn renewed(lease: Object, holder: &str) -> Object {
    renewed_for(lease, holder, DURATION)
}

pub(crate) fn renewed_for(mut lease: Object, holder: &str, duration: Duration) -> Object {
    let now = format!("{:.6}", Timestamp::now());
    let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": duration.as_secs(), "renewTime": now});
    lease.set_at(&["spec"], spec);
    lease
}

pub(crate) fn holder_of(lease: &Object) -> Option<&str> {
    lease.str_at(&["spec", "holderIdentity"]).filter(|holder| !holder.is_empty())
}

/// The duration that the holder has written into the Lease.
pub(crate) fn duration_of(lease: &Object) -> Duration {
    let seconds = lease.i64_at(&["spec", "leaseDurationSeconds"]).and_then(|seconds| seconds.try_into().ok());
    seconds.map_or(DURATION, Duration::from_secs)
}

/// Whether the Lease has been renewed within its duration, by a clock that may be up to `skew` behind ours.
pub(crate) fn is_renewed(lease: &Object, now: Timestamp, skew: Duration) -> bool {
    let renewed = lease.str_at(&["spec", "renewTime"]).and_then(|time| time.parse::<Timestamp>().ok());
    let age = renewed.map(|renewed| Duration::try_from(now.duration_since(renewed)).unwrap_or_default());
    age.is_some_and(|age| age <= duration_of(lease).saturating_add(skew))
}

/// Names a run. Each call gives another name, since containers share host names and process numbers.
pub(crate) fn new_identity() -> String {
    let user = std::env::var("USER").unwrap_or_else(|_| "windlass".into());
    let host = gethostname::gethostname();
    let run = getrandom::u32().unwrap_or_default();
    format!("{user}@{} (process {}, run {run:08x})", host.to_string_lossy(), std::process::id())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_times_scale_with_a_duration_of_whole_seconds() {
        let millis = |it: LockTimings| {
            [it.duration, it.trusted_for, it.renew_every, it.answer_within, it.poll_every].map(|time| time.as_millis())
        };
        assert_eq!(millis(LockTimings::default()), [15_000, 10_000, 3000, 5000, 250]);
        assert_eq!(millis(LockTimings::lasting(Duration::from_millis(3900))), [3000, 2000, 600, 1000, 50]);
        assert_eq!(LockTimings::lasting(Duration::ZERO).duration, Duration::from_secs(2));
        assert_eq!(LockTimings::lasting(Duration::MAX).duration.as_secs(), 2_147_483_647);
    }
}
