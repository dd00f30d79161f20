//! Judges live objects: whether each has arrived, and why a pod has not.
//!
//! Invariant: a verdict depends on the objects alone. How long to bear one is the caller's choice.

mod builtin;
mod condition;
mod exempt;
mod extensions;
mod pod;
mod revision;
mod rollout;
#[cfg(test)]
mod tests;
mod workloads;

use std::fmt;

use serde::Serialize;
use windlass_manifest::Object;

use condition::Conditions;
pub use exempt::is_exempt;
pub use pod::{PodTrouble, TroubleKind, pod_trouble};
pub use revision::is_current_pod;

/// Ordered from best to worst, so the status of several objects is their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Status {
    Healthy,
    Suspended,
    Progressing,
    /// Never the verdict on a live object: it is for the caller, when there is none.
    Missing,
    Degraded,
    Unknown,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Health {
    pub status: Status,
    /// One short line, empty where there is nothing to say.
    pub message: String,
}

impl Status {
    fn because(self, message: impl AsRef<str>) -> Health {
        Health { status: self, message: one_line(message.as_ref()) }
    }
}

/// Controllers write paragraphs, and whatever they write ends up on a terminal.
fn one_line(text: &str) -> String {
    const LONGEST: usize = 300;
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let line = words.collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

pub fn assess(live: &Object) -> Health {
    // A hook's finalizer keeps it past its TTL precisely so that its outcome can be read.
    let is_held_hook = (live.items_at(&["metadata", "finalizers"]).iter())
        .any(|finalizer| finalizer.as_str().is_some_and(|name| name.ends_with("/hook-finalizer")));
    if live.is_terminating() && !is_held_hook {
        return Status::Progressing.because("being deleted");
    }
    rule(live).unwrap_or(by_convention)(live)
}

/// False where the kstatus fallback answers.
pub fn has_rule(live: &Object) -> bool {
    rule(live).is_some()
}

fn rule(live: &Object) -> Option<fn(&Object) -> Health> {
    Some(match (live.group(), live.kind()) {
        ("apps" | "extensions", "Deployment") => workloads::deployment,
        ("apps", "StatefulSet") => workloads::stateful_set,
        ("apps" | "extensions", "DaemonSet") => workloads::daemon_set,
        ("apps" | "extensions", "ReplicaSet") => workloads::replica_set,
        ("batch", "Job") => workloads::job,
        ("batch", "CronJob") => workloads::cron_job,
        ("", "Pod") => pod::health,
        ("", "Service") => builtin::service,
        ("networking.k8s.io" | "extensions", "Ingress") => builtin::load_balancer,
        ("", "PersistentVolumeClaim") => builtin::claim,
        ("autoscaling", "HorizontalPodAutoscaler") => builtin::autoscaler,
        ("apiregistration.k8s.io", "APIService") => builtin::api_service,
        ("apiextensions.k8s.io", "CustomResourceDefinition") => builtin::definition,
        ("policy", "PodDisruptionBudget") => builtin::disruption_budget,
        ("argoproj.io", "Rollout") => rollout::health,
        ("argoproj.io", "AnalysisRun") => extensions::analysis_run,
        ("argoproj.io", "Workflow") => extensions::workflow,
        ("cert-manager.io", "Certificate") => extensions::certificate,
        ("cert-manager.io", "Issuer" | "ClusterIssuer") | ("external-secrets.io", "ExternalSecret") => {
            extensions::ready
        }
        ("bitnami.com", "SealedSecret") => extensions::sealed_secret,
        ("keda.sh", "ScaledObject") => extensions::scaled_object,
        ("gateway.networking.k8s.io", "Gateway") => extensions::gateway,
        ("gateway.networking.k8s.io", "HTTPRoute") => extensions::route,
        _ => return None,
    })
}

const UNSEEN: &str = "waiting for its controller";

fn generation(live: &Object) -> Option<i64> {
    live.i64_at(&["metadata", "generation"])
}

/// Some controllers write the number as a string. Others write a hash, which tells nothing.
fn observed_generation(live: &Object) -> Option<i64> {
    let observed = live.at(&["status", "observedGeneration"])?;
    observed.as_i64().or_else(|| observed.as_str()?.parse().ok())
}

/// Whether the status describes an earlier spec.
fn is_stale(live: &Object) -> bool {
    generation(live).unwrap_or(0) > observed_generation(live).unwrap_or(0)
}

fn count(live: &Object, counter: &str) -> i64 {
    live.i64_at(&["status", counter]).unwrap_or(0)
}

fn status_text<'a>(live: &'a Object, field: &str) -> &'a str {
    live.str_at(&["status", field]).unwrap_or_default()
}

/// The conventions of kstatus, which most operators follow.
fn by_convention(live: &Object) -> Health {
    if generation(live).zip(observed_generation(live)).is_some_and(|(wanted, seen)| wanted != seen) {
        return Status::Progressing.because(UNSEEN);
    }
    let conditions = Conditions::of(live);
    for condition in conditions.iter().filter(|condition| condition.is_true()) {
        match condition.kind {
            "Reconciling" => return condition.means(Status::Progressing),
            "Stalled" => return condition.means(Status::Degraded),
            _ => {}
        }
    }
    match conditions.get("Ready") {
        Some(ready) if ready.is_false() || ready.status == "Unknown" => ready.means(Status::Progressing),
        _ => Status::Healthy.because(""),
    }
}
