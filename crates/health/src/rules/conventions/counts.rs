//! Compares the number of ready replicas, instances or members with the number that is wanted.

use windlass_manifest::Object;

use super::finding;
use crate::fields::count;
use crate::health::Health;
use crate::health::Status::Progressing;

/// What is counted: as a field's whole name, and as the end of one.
const NOUNS: [(&str, &str); 4] =
    [("replicas", "Replicas"), ("instances", "Instances"), ("members", "Members"), ("nodes", "Nodes")];

/// All that the counts in the status say against the object.
pub fn findings(live: &Object) -> Vec<Health> {
    let mut findings = Vec::new();
    for (noun, suffix) in NOUNS {
        let wanted = live
            .i64_at(&["status", &format!("desired{suffix}")])
            .or(live.i64_at(&["status", &format!("expected{suffix}")]))
            .or(live.i64_at(&["spec", noun]))
            .or(live.i64_at(&["status", noun]));
        if let Some(wanted) = wanted
            && let Some((field, ready)) = ready_count(live, suffix)
        {
            // In a pool, those that have been handed out no longer count as ready.
            let in_use =
                count(live, &format!("allocated{suffix}")).saturating_add(count(live, &format!("reserved{suffix}")));
            findings.extend(shortfall(&field, ready, wanted.saturating_sub(in_use)));
        }
    }
    // These are the names that a DaemonSet uses.
    if let Some(ready) = live.i64_at(&["status", "numberReady"]) {
        findings.extend(shortfall("numberReady", ready, count(live, "desiredNumberScheduled")));
    }
    findings
}

/// The field that counts the ready ones, and its value.
fn ready_count(live: &Object, suffix: &str) -> Option<(String, i64)> {
    for field in [format!("ready{suffix}"), format!("available{suffix}")] {
        if let Some(ready) = live.i64_at(&["status", &field]) {
            return Some((field, ready));
        }
    }
    // A count of zero is often left out. But many kinds never count the ready ones, so it takes a sign that this does.
    let counts_ready_ones =
        ["unavailable", "updated", "expected"].iter().any(|word| count(live, &format!("{word}{suffix}")) > 0);
    counts_ready_ones.then(|| (format!("ready{suffix}"), 0))
}

fn shortfall(field: &str, ready: i64, wanted: i64) -> Option<Health> {
    (ready < wanted).then(|| finding(Progressing, format!("status.{field} is {ready} of {wanted}"), &[]))
}
