//! The rule for kinds that have none of their own. It reads the wording of a status, and knows no group or kind.
//!
//! `wording` says what the words mean. `conditions`, `states` and `counts` each read one part of a status, and note
//! what speaks against the object. An object against which nothing speaks is Healthy, since a good release that is
//! held up by a misread status is the worse error.

mod conditions;
mod counts;
mod states;
mod wording;

use windlass_manifest::{Node, Object};

use self::conditions::ConditionSet;
use self::wording::{Phrase, Sense};
use super::AWAITING_CONTROLLER;
use crate::fields::{generation, is_set, observed_generation};
use crate::health::Status::{Degraded, Healthy, Progressing, Suspended};
use crate::health::{Basis, Health, Status};

/// The flags of a spec that tell the controller to leave the object alone.
const PAUSE_FLAGS: [&str; 4] = ["paused", "pause", "suspend", "suspended"];

/// The words by which a field such as `lastReconciledGeneration` says that its controller has read a spec.
const HAS_READ: [&str; 5] = ["observed", "reconciled", "evaluated", "processed", "synced"];

pub fn health(live: &Object) -> Health {
    let verdict = by_status(live);
    if verdict.status == Healthy || verdict.basis == Basis::BuiltIn {
        return verdict;
    }
    // A pause explains why an object does not arrive. Alone it is no fault: a schedule is often shipped switched off.
    match PAUSE_FLAGS.into_iter().find(|flag| is_set(live, flag)) {
        Some(flag) => finding(Suspended, format!("spec.{flag} is true"), &[]),
        None => verdict,
    }
}

/// Whether the status says both that the object is on its way, and that it runs or has something ready meanwhile.
pub fn works_while_it_changes(live: &Object) -> bool {
    let Some(status) = live.get("status") else { return false };
    if by_status(live).status != Progressing {
        return false;
    }
    if let Some(ready) = states::ready_in_share(status) {
        return ready > 0;
    }
    let senses = states::senses_of_whole(status);
    if senses.contains(&Sense::Lacking) {
        return false;
    }
    match counts::ready(status) {
        Some(ready) => ready > 0,
        None => senses.contains(&Sense::Good),
    }
}

fn by_status(live: &Object) -> Health {
    let Some(status) = live.get("status") else { return finding(Healthy, "", &[]) };
    let conditions = ConditionSet::of(live);
    if let Some(behind) = generation_behind(live) {
        // Some controllers note a generation only once it has succeeded, and say in a condition why it has not.
        return conditions.current_shortfall().unwrap_or(behind);
    }
    if is_placeholder(status) {
        return finding(Progressing, "status.conditions is empty", &[AWAITING_CONTROLLER]);
    }
    if let Some(stalled) = conditions.stalled() {
        return stalled;
    }
    let mut findings = conditions.findings();
    findings.extend(conditions::nested_findings(live));
    findings.extend(states::findings(status, &conditions));
    if !conditions.says_ready() {
        findings.extend(counts::findings(live, states::says_it_works(status)));
    }
    // A pause comes before Progressing, because nothing progresses while it lasts.
    for status in [Degraded, Suspended, Progressing] {
        if let Some(first) = findings.iter().find(|finding| finding.status == status) {
            return first.clone();
        }
    }
    finding(Healthy, "", &[])
}

/// A verdict by convention. `fact` names the field that decided, and `details` are the controller's own words.
fn finding(status: Status, fact: impl Into<String>, details: &[&str]) -> Health {
    let mut message = fact.into();
    for detail in details.iter().filter(|detail| !detail.is_empty()) {
        message += ": ";
        message += detail;
    }
    Health { basis: Basis::Convention, ..status.because(message) }
}

/// Whether the status promises conditions, and has nothing at all to say so far.
fn is_placeholder(status: &Node) -> bool {
    let is_blank = |value: &Node| value.is_null() || value.as_i64() == Some(0) || value.as_str() == Some("");
    conditions::has_empty_list(status)
        && status.entries_at(&[]).all(|(key, value)| key == "conditions" || is_blank(value))
}

/// The verdict on an object whose status says that it describes another spec.
fn generation_behind(live: &Object) -> Option<Health> {
    let current = generation(live)?;
    let (field, observed) = match observed_generation(live) {
        Some(observed) => ("observedGeneration", observed),
        None => generation_by_another_name(live.get("status")?)?,
    };
    if observed == current {
        return None;
    }
    Some(finding(Progressing, format!("status.{field} is {observed}, not {current}"), &[AWAITING_CONTROLLER]))
}

fn generation_by_another_name(status: &Node) -> Option<(&str, i64)> {
    for (key, value) in status.entries_at(&[]) {
        let Some(number) = value.as_i64() else { continue };
        // Any other word in the name, as in `workloadObservedGeneration`, may make it another object's generation.
        if let ["last", verb, "generation"] | [verb, "generation"] = Phrase::new(key).words()[..]
            && HAS_READ.contains(&verb)
        {
            return Some((key, number));
        }
    }
    None
}
