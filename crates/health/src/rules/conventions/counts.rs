//! Compares the number of ready replicas, instances or members with the number that is wanted.

use windlass_manifest::{Node, Object};

use super::finding;
use super::wording::Phrase;
use crate::fields::count;
use crate::health::Health;
use crate::health::Status::Progressing;

/// What is counted: as a field's whole name, and as the end of one.
const NOUNS: [(&str, &str); 4] =
    [("replicas", "Replicas"), ("instances", "Instances"), ("members", "Members"), ("nodes", "Nodes")];

/// All that the counts in the status say against the object. `is_said_to_work` is the word of its state.
pub fn findings(live: &Object, is_said_to_work: bool) -> Vec<Health> {
    let mut findings = Vec::new();
    let Some(status) = live.get("status") else { return findings };
    for (noun, suffix) in NOUNS {
        // Some operators copy the fields of a Deployment into their status, and never fill them in.
        let is_filled_in = |word: &str| count(live, &format!("{word}{suffix}")) > 0;
        let counts_ready_ones = status.get(&format!("ready{suffix}")).is_some();
        if is_said_to_work
            && !counts_ready_ones
            && !["available", "unavailable", "updated"].into_iter().any(is_filled_in)
        {
            continue;
        }
        findings.extend(compare(status, "status", (noun, suffix), live.i64_at(&["spec", noun])));
    }
    // These are the names that a DaemonSet uses.
    if let Some(ready) = status.i64_at(&["numberReady"]) {
        findings.extend(shortfall("status.numberReady", ready, count(live, "desiredNumberScheduled")));
    }
    if !is_said_to_work {
        for (path, part) in parts(status) {
            findings.extend(NOUNS.into_iter().filter_map(|noun| compare(part, &path, noun, None)));
        }
    }
    findings
}

/// How many are ready, if the status counts them: as a whole, or else in the part that has fewest.
pub fn ready(status: &Node) -> Option<i64> {
    let ready_in = |holder: &Node| {
        let counted = NOUNS.into_iter().find_map(|(_, suffix)| ready_count(holder, suffix));
        counted.map(|(_, ready)| ready).or(holder.i64_at(&["numberReady"]))
    };
    ready_in(status).or_else(|| parts(status).into_iter().filter_map(|(_, part)| ready_in(part)).min())
}

/// The maps in a status that may have counts of their own, with their paths: `proxy`, `racks.a` and `pools[0]`.
fn parts(status: &Node) -> Vec<(String, &Node)> {
    let mut parts = Vec::new();
    for (key, holder) in status.entries_at(&[]) {
        if Phrase::new(key).is_aside() {
            continue;
        }
        parts.push((format!("status.{key}"), holder));
        for (name, part) in holder.entries_at(&[]) {
            parts.push((format!("status.{key}.{name}"), part));
        }
        for (index, part) in holder.items_at(&[]).iter().enumerate() {
            parts.push((format!("status.{key}[{index}]"), part));
        }
    }
    parts.retain(|(_, part)| part.as_map().is_some());
    parts
}

/// Compares the counts of one noun in `holder`, which stands at `path`.
fn compare(holder: &Node, path: &str, (noun, suffix): (&str, &str), in_spec: Option<i64>) -> Option<Health> {
    let counted = |word: &str| holder.i64_at(&[&format!("{word}{suffix}")]);
    let wanted = counted("desired").or(counted("expected")).or(in_spec).or(holder.i64_at(&[noun]))?;
    let (word, ready) = ready_count(holder, suffix)?;
    // In a pool, those that have been handed out no longer count as ready.
    let in_use = counted("allocated").unwrap_or(0).saturating_add(counted("reserved").unwrap_or(0));
    shortfall(&format!("{path}.{word}{suffix}"), ready, wanted.saturating_sub(in_use))
}

/// The first word of the field that counts the ready ones, and its value.
fn ready_count(holder: &Node, suffix: &str) -> Option<(&'static str, i64)> {
    let counted = |word: &str| holder.i64_at(&[&format!("{word}{suffix}")]);
    match (counted("ready"), counted("available")) {
        (Some(ready), _) => Some(("ready", ready)),
        (None, Some(available)) => Some(("available", available)),
        // A count of zero is often left out. But many kinds never count the ready ones, so it takes a sign that this does.
        _ if ["unavailable", "updated", "expected"].into_iter().any(|word| counted(word) > Some(0)) => {
            Some(("ready", 0))
        }
        _ => None,
    }
}

fn shortfall(field: &str, ready: i64, wanted: i64) -> Option<Health> {
    (ready < wanted).then(|| finding(Progressing, format!("{field} is {ready} of {wanted}"), &[]))
}
