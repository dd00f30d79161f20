//! Judges the object of a step, and tells a Deployment that its manifest pauses from one that was paused by hand.

use windlass_health::{Basis, Health, HealthRules, Status};
use windlass_manifest::{Node, Object};
use windlass_plan::Step;

const PAUSED: [&str; 2] = ["spec", "paused"];

#[derive(Clone)]
pub(super) struct Verdict {
    pub health: Health,
    /// A pause that the manifest does not ask for keeps the new pods from starting.
    pub is_held_by_hand: bool,
}

/// Judges the object of `step`. A pause by hand excuses nothing: the Deployment is judged as if it had none.
pub(super) async fn assess(rules: &HealthRules, step: &Step, live: &Object) -> Verdict {
    let is_paused = |object: &Object| object.at(&PAUSED).and_then(Node::as_bool) == Some(true);
    if !step.id.is("apps", "Deployment") || !is_paused(live) || step.lasting_body().is_none_or(is_paused) {
        return Verdict { health: by_rules(rules, live).await, is_held_by_hand: false };
    }
    let mut resumed = live.clone();
    resumed.remove_at(&PAUSED);
    let health = by_rules(rules, &resumed).await;
    let count = |field| live.i64_at(&["status", field]).unwrap_or(0);
    let is_rolled_out = count("updatedReplicas") >= count("replicas").max(1);
    Verdict { is_held_by_hand: health.status != Status::Healthy && !is_rolled_out, health }
}

/// Assesses an object. A user's rule may take a second, so it runs where it holds up no other app.
pub(crate) async fn by_rules(rules: &HealthRules, live: &Object) -> Health {
    if rules.is_empty() {
        return rules.assess(live);
    }
    let assess = {
        let rules = rules.clone();
        let live = live.clone();
        move || rules.assess(&live)
    };
    tokio::task::spawn_blocking(assess).await.unwrap_or_else(|_| Health {
        status: Status::Unknown,
        message: "its rule gave no verdict".into(),
        basis: Basis::FailedRule,
    })
}
