//! Argo Rollouts' own canaries: how far one is, and the patches with which its kubectl plugin steers it.

use serde::Serialize;
use serde_json::json;
use windlass_manifest::{Node, Object, ObjectId};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutStatus {
    pub rollout: ObjectId,
    /// Counted from 0; the number of steps once all are done.
    pub step: usize,
    pub step_count: usize,
    pub weight: i64,
    pub updated_pods: i64,
    pub available_pods: i64,
    pub is_paused: bool,
    pub is_aborted: bool,
    /// Whether a version other than the stable one is being rolled out.
    pub is_under_way: bool,
}

/// Merge patches, in the order in which they are sent.
#[derive(Debug, Default, PartialEq)]
pub struct Patches {
    pub status: Option<Node>,
    pub spec: Option<Node>,
}

pub fn is_rollout(id: &ObjectId) -> bool {
    id.is("argoproj.io", "Rollout")
}

fn is_true(rollout: &Object, path: &[&str]) -> bool {
    rollout.at(path).and_then(Node::as_bool) == Some(true)
}

fn has_pause_conditions(rollout: &Object) -> bool {
    !rollout.items_at(&["status", "pauseConditions"]).is_empty()
}

pub fn status(rollout: &Object) -> RolloutStatus {
    let steps = rollout.items_at(&["spec", "strategy", "canary", "steps"]);
    let count = |field| rollout.i64_at(&["status", field]).unwrap_or(0);
    let step = usize::try_from(count("currentStepIndex")).unwrap_or(0).min(steps.len());
    let is_aborted = is_true(rollout, &["status", "abort"]);
    let planned = match steps.get(..=step) {
        _ if is_aborted => 0,
        Some(so_far) => so_far.iter().rev().find_map(|step| step.i64_at(&["setWeight"])).unwrap_or(0),
        None => 100,
    };
    RolloutStatus {
        rollout: rollout.id(),
        step,
        step_count: steps.len(),
        weight: rollout.i64_at(&["status", "canary", "weights", "canary", "weight"]).unwrap_or(planned),
        updated_pods: count("updatedReplicas"),
        available_pods: count("availableReplicas"),
        is_paused: has_pause_conditions(rollout) || is_true(rollout, &["spec", "paused"]),
        is_aborted,
        is_under_way: rollout.at(&["status", "currentPodHash"]) != rollout.at(&["status", "stableRS"]),
    }
}

pub fn abort() -> Patches {
    Patches { status: Some(json!({"status": {"abort": true}}).into()), spec: None }
}

pub fn promote(rollout: &Object, is_full: bool) -> Patches {
    let RolloutStatus { step, step_count, is_under_way, .. } = status(rollout);
    let next = (step + 1).min(step_count);
    let is_inconclusive =
        rollout.str_at(&["status", "canary", "currentStepAnalysisRunStatus", "status"]) == Some("Inconclusive");
    let status = match has_pause_conditions(rollout) {
        _ if is_full => is_under_way.then(|| json!({"promoteFull": true})),
        true if is_inconclusive && is_true(rollout, &["status", "controllerPause"]) => {
            Some(json!({"pauseConditions": null, "controllerPause": false, "currentStepIndex": next}))
        }
        true => Some(json!({"pauseConditions": null})),
        false => (step_count > 0).then(|| json!({"pauseConditions": null, "currentStepIndex": next})),
    };
    Patches {
        status: status.map(|status| json!({"status": status}).into()),
        spec: is_true(rollout, &["spec", "paused"]).then(|| json!({"spec": {"paused": false}}).into()),
    }
}
