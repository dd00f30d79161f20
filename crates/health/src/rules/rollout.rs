//! The rule for an Argo Rollout.

use windlass_manifest::Object;

use super::AWAITING_CONTROLLER;
use super::extensions::phase_means;
use super::workloads::{old_replicas, progress};
use crate::condition::Conditions;
use crate::fields::{count, is_known_to_be_stale, is_set, status_text};
use crate::health::Health;
use crate::health::Status::{Degraded, Healthy, Progressing, Suspended, Unknown};

/// Whether the status describes an earlier spec of the Rollout, or of the Deployment that lends it a template.
pub fn is_stale(live: &Object) -> bool {
    // Controllers before 1.1 report no generation of the borrowed template at all.
    let template_is_behind = live.at(&["spec", "workloadRef"]).is_some()
        && live.annotation("rollout.argoproj.io/workload-generation")
            != live.str_at(&["status", "workloadObservedGeneration"]);
    live.entries_at(&["status"]).next().is_none() || is_known_to_be_stale(live) || template_is_behind
}

pub fn health(live: &Object) -> Health {
    if is_stale(live) {
        return Progressing.because(AWAITING_CONTROLLER);
    }
    let status = match status_text(live, "phase") {
        "" => return without_phase(live),
        "Healthy" => return Healthy.because(availability(live)),
        "Paused" => Suspended,
        "Progressing" => Progressing,
        "Degraded" => Degraded,
        _ => Unknown,
    };
    phase_means(live, status)
}

fn availability(live: &Object) -> String {
    progress(count(live, "availableReplicas"), count(live, "updatedReplicas"), "replicas available")
}

/// The rule for controllers before 1.0, which report no phase.
fn without_phase(live: &Object) -> Health {
    let conditions = Conditions::of(live);
    let given_up = conditions.with_reason("Progressing", &["RolloutAborted", "ProgressDeadlineExceeded"]);
    if let Some(fault) = conditions.get("InvalidSpec").or(given_up) {
        return fault.means(Degraded);
    }
    if !live.items_at(&["status", "pauseConditions"]).is_empty() || is_set(live, "paused") {
        return Suspended.because("paused");
    }
    let current = status_text(live, "currentPodHash");
    if current.is_empty() {
        return Progressing.because(AWAITING_CONTROLLER);
    }
    let wanted = live.i64_at(&["spec", "replicas"]).unwrap_or(1);
    let updated = count(live, "updatedReplicas");
    if updated < wanted {
        return Progressing.because(progress(updated, wanted, "replicas updated"));
    }
    if count(live, "availableReplicas") < updated {
        return Progressing.because(availability(live));
    }
    let is_blue_green = live.at(&["spec", "strategy", "blueGreen"]).is_some();
    let old = count(live, "replicas").saturating_sub(updated);
    if !is_blue_green && old > 0 {
        return old_replicas(old);
    }
    let stable = live.str_at(&["status", "stableRS"]).or(live.str_at(&["status", "canary", "stableRS"]));
    let is_promoted = if is_blue_green {
        live.str_at(&["status", "blueGreen", "activeSelector"]) == Some(current)
            && stable.is_none_or(|stable| stable.is_empty() || stable == current)
    } else {
        stable == Some(current)
    };
    if is_promoted { Healthy.because(availability(live)) } else { Progressing.because("not yet promoted") }
}
