//! The rule for kinds that have none of their own: the conventions of kstatus, which most operators follow.

use windlass_manifest::Object;

use super::AWAITING_CONTROLLER;
use crate::condition::Conditions;
use crate::fields::{generation, observed_generation};
use crate::health::Health;
use crate::health::Status::{Degraded, Healthy, Progressing};

pub fn health(live: &Object) -> Health {
    if let (Some(current), Some(observed)) = (generation(live), observed_generation(live))
        && current != observed
    {
        return Progressing.because(AWAITING_CONTROLLER);
    }
    let conditions = Conditions::of(live);
    for condition in conditions.iter().filter(|condition| condition.is_true()) {
        match condition.kind {
            "Reconciling" => return condition.means(Progressing),
            "Stalled" => return condition.means(Degraded),
            _ => {}
        }
    }
    match conditions.get("Ready") {
        Some(ready) if ready.is_false() || ready.status == "Unknown" => ready.means(Progressing),
        _ => Healthy.because(""),
    }
}
