//! The rules for built-in kinds that run no pods.

use windlass_manifest::{Node, Object};

use super::AWAITING_CONTROLLER;
use crate::condition::Conditions;
use crate::fields::status_text;
use crate::health::Health;
use crate::health::Status::{Degraded, Healthy, Progressing, Unknown};

pub fn service(live: &Object) -> Health {
    if live.str_at(&["spec", "type"]) == Some("LoadBalancer") { load_balancer(live) } else { Healthy.because("") }
}

/// The rule for an Ingress, and for a Service of the type LoadBalancer.
pub fn load_balancer(live: &Object) -> Health {
    match live.items_at(&["status", "loadBalancer", "ingress"]).first() {
        Some(entry) => Healthy.because(entry.str_at(&["hostname"]).or(entry.str_at(&["ip"])).unwrap_or_default()),
        None => Progressing.because("waiting for an address"),
    }
}

pub fn volume_claim(live: &Object) -> Health {
    match status_text(live, "phase") {
        "Bound" => Healthy.because("bound"),
        "Pending" => Progressing.because("waiting for a volume"),
        "Lost" => Degraded.because("its volume is gone"),
        _ => Unknown.because("no known phase"),
    }
}

/// The reasons that an autoscaler gives when it cannot read its metrics.
const NO_METRICS: [&str; 6] = [
    "FailedGetResourceMetric",
    "FailedGetContainerResourceMetric",
    "FailedGetObjectMetric",
    "FailedGetPodsMetric",
    "FailedGetExternalMetric",
    "FailedComputeMetricsReplicas",
];

/// The list of an autoscaler's conditions. Version 1 has no field for it, and keeps it in an annotation.
pub fn autoscaler_conditions(live: &Object) -> Node {
    match live.annotation("autoscaling.alpha.kubernetes.io/conditions") {
        Some(json) if live.version() == "v1" => serde_json::from_str(json).unwrap_or_default(),
        _ => live.at(&["status", "conditions"]).cloned().unwrap_or_default(),
    }
}

pub fn autoscaler(live: &Object) -> Health {
    let list = autoscaler_conditions(live);
    let conditions = Conditions(list.items_at(&[]));
    let fault = conditions
        .with_reason("AbleToScale", &["FailedGetScale", "FailedUpdateScale"])
        .or(conditions.with_reason("ScalingActive", &NO_METRICS))
        .or(conditions.with_reason("ScalingActive", &["InvalidSelector"]));
    match fault {
        Some(fault) => fault.means(Degraded),
        None if conditions.is_true("AbleToScale") || conditions.is_true("ScalingLimited") => Healthy.because(""),
        None => Progressing.because(AWAITING_CONTROLLER),
    }
}

pub fn api_service(live: &Object) -> Health {
    match Conditions::of(live).get("Available") {
        Some(available) if available.is_true() => Healthy.because("available"),
        Some(unavailable) => unavailable.means(Progressing),
        None => Progressing.because(AWAITING_CONTROLLER),
    }
}

pub fn crd(live: &Object) -> Health {
    let conditions = Conditions::of(live);
    if conditions.is_empty() {
        return Progressing.because(AWAITING_CONTROLLER);
    }
    for condition in conditions.iter() {
        match condition.kind {
            "Terminating" if condition.is_true() => return Progressing.because("being deleted"),
            "NamesAccepted" if condition.is_false() => return condition.means(Degraded),
            "NonStructuralSchema" if condition.is_true() => return condition.means(Degraded),
            "Established" if !condition.is_true() && condition.reason == "Installing" => {
                return Progressing.because("installing");
            }
            _ => {}
        }
    }
    match conditions.get("Established") {
        Some(established) if established.is_true() => Healthy.because("established"),
        Some(refused) => refused.means(Degraded),
        // Several controllers write here, and the one that approves `k8s.io` groups often comes first.
        None => Progressing.because("installing"),
    }
}

pub fn disruption_budget(live: &Object) -> Health {
    let conditions = Conditions::of(live);
    match conditions.iter().find(|condition| condition.is_false() && condition.reason != "InsufficientPods") {
        Some(fault) => fault.means(Degraded),
        None if conditions.is_empty() => Progressing.because(AWAITING_CONTROLLER),
        None => Healthy.because(""),
    }
}
