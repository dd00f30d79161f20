//! Recorded manifests of another apiVersion than the live object.
//!
//! Most kinds keep their field names from one version to the next. The autoscaler does not, and the server's
//! apply loses track of its metrics on the way.

use windlass_manifest::{Node, Object};

const METRICS: &[&str] = &["spec", "metrics"];
const CPU_TARGET: &[&str] = &["spec", "targetCPUUtilizationPercentage"];

/// Where `autoscaling/v2` keeps something, and where `autoscaling/v1` does.
const AUTOSCALER_FIELDS: [(&[&str], &[&str]); 3] = [
    (METRICS, CPU_TARGET),
    (METRICS, &["metadata", "annotations", "autoscaling.alpha.kubernetes.io/metrics"]),
    (&["spec", "behavior"], &["metadata", "annotations", "autoscaling.alpha.kubernetes.io/behavior"]),
];

/// `manifest`, with its fields also under the names that `api_version` has for them. Their values are not
/// converted: of a recorded field, only its presence counts.
pub fn in_version(manifest: &Object, api_version: &str) -> Node {
    let mut converted = manifest.0.clone();
    if manifest.is("autoscaling", "HorizontalPodAutoscaler") && manifest.api_version() != api_version {
        for (v2, v1) in AUTOSCALER_FIELDS {
            let (from, to) = if api_version == "autoscaling/v1" { (v2, v1) } else { (v1, v2) };
            if let Some(value) = manifest.at(from) {
                converted.set_at(to, value.clone());
            }
        }
    }
    converted
}
