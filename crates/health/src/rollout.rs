//! The rule for an Argo Rollout.

use windlass_manifest::{Node, Object};

use super::Status::{Degraded, Healthy, Progressing, Suspended, Unknown};
use super::extensions::phase_means;
use super::workloads::{old_replicas, share};
use super::{Conditions, Health, UNSEEN, count, generation, observed_generation, status_text};

/// Whether the status describes an earlier spec of the Rollout, or of the Deployment that lends it a template.
pub fn is_stale(live: &Object) -> bool {
    let is_behind = generation(live).zip(observed_generation(live)).is_some_and(|(wanted, seen)| seen < wanted);
    // Controllers before 1.1 report no generation of the borrowed template at all.
    let template_is_behind = live.at(&["spec", "workloadRef"]).is_some()
        && live.annotation("rollout.argoproj.io/workload-generation")
            != live.str_at(&["status", "workloadObservedGeneration"]);
    live.entries_at(&["status"]).next().is_none() || is_behind || template_is_behind
}

pub fn health(live: &Object) -> Health {
    if is_stale(live) {
        return Progressing.because(UNSEEN);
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
    share(count(live, "availableReplicas"), count(live, "updatedReplicas"), "replicas available")
}

/// For controllers before 1.0.
fn without_phase(live: &Object) -> Health {
    let conditions = Conditions::of(live);
    let given_up = conditions.with_reason("Progressing", &["RolloutAborted", "ProgressDeadlineExceeded"]);
    if let Some(fault) = conditions.get("InvalidSpec").or(given_up) {
        return fault.means(Degraded);
    }
    if !live.items_at(&["status", "pauseConditions"]).is_empty()
        || live.at(&["spec", "paused"]).and_then(Node::as_bool) == Some(true)
    {
        return Suspended.because("paused");
    }
    let current = status_text(live, "currentPodHash");
    let (wanted, updated) = (live.i64_at(&["spec", "replicas"]).unwrap_or(1), count(live, "updatedReplicas"));
    if current.is_empty() {
        return Progressing.because(UNSEEN);
    } else if updated < wanted {
        return Progressing.because(share(updated, wanted, "replicas updated"));
    } else if count(live, "availableReplicas") < updated {
        return Progressing.because(availability(live));
    }
    let stable = live.str_at(&["status", "stableRS"]).or(live.str_at(&["status", "canary", "stableRS"]));
    let is_promoted = if live.at(&["spec", "strategy", "blueGreen"]).is_some() {
        live.str_at(&["status", "blueGreen", "activeSelector"]) == Some(current)
            && stable.is_none_or(|stable| stable.is_empty() || stable == current)
    } else if count(live, "replicas") > updated {
        return old_replicas(count(live, "replicas").saturating_sub(updated));
    } else {
        stable == Some(current)
    };
    if is_promoted { Healthy.because(availability(live)) } else { Progressing.because("not yet promoted") }
}
