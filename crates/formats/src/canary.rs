//! The Canary document.

use schemars::JsonSchema;
use serde::Deserialize;
use windlass_manifest::{Diagnostic, FieldPath, Object};

use super::analysis::Analysis;
use super::values::{GoDuration, LONGEST_STICKINESS, ObjectName, PortNumber, ServiceName, Whole};
use super::{ApiVersion, Metadata, Strings, Written, read};

/// Makes the Deployment of the same name roll out by canary.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Canary {
    pub api_version: ApiVersion,
    pub kind: CanaryKind,
    pub metadata: Metadata,
    pub spec: Written<CanarySpec>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub enum CanaryKind {
    Canary,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct CanarySpec {
    /// The Service that the route names. Needed with `trafficRouting`.
    pub service: Option<ServiceName>,
    /// Without it, the ratio of the pods is the weight.
    pub traffic_routing: Option<Written<TrafficRouting>>,
    #[serde(default)]
    pub steps: Vec<Written<Step>>,
    pub analysis: Option<Written<Analysis>>,
    /// How long pods stay after their traffic has left, on promotion and on abort. Default: 30.
    pub scale_down_delay_seconds: Option<Whole<0>>,
}

/// Exactly one of these.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TrafficRouting {
    pub gateway: Option<GatewayRouting>,
    pub alb: Option<AlbRouting>,
    pub nginx: Option<NginxRouting>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GatewayRouting {
    pub http_route: ObjectName,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AlbRouting {
    pub ingress: ObjectName,
    pub service_port: PortNumber,
    pub stickiness_config: Option<Written<StickinessConfig>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct StickinessConfig {
    pub enabled: bool,
    pub duration_seconds: Option<Whole<0, LONGEST_STICKINESS>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NginxRouting {
    pub stable_ingress: ObjectName,
    /// For the canary's Ingress, without the prefix `nginx.ingress.kubernetes.io/`.
    #[serde(default)]
    pub additional_ingress_annotations: Strings,
}

/// Exactly one of these.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Step {
    /// The canary's share of the traffic, in percent.
    pub set_weight: Option<Whole<0, 100>>,
    pub pause: Option<Pause>,
    pub analysis: Option<Written<Analysis>>,
    pub set_canary_scale: Option<Written<CanaryScale>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pause {
    /// Without it, the pause lasts until a promotion.
    pub duration: Option<GoDuration>,
}

/// Exactly one of these.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct CanaryScale {
    pub replicas: Option<Whole<0>>,
    pub weight: Option<Whole<0, 100>>,
    pub match_traffic_weight: Option<bool>,
}

impl Canary {
    pub fn read(document: &Object) -> Result<Self, Vec<Diagnostic>> {
        let canary: Self = read(document, FieldPath::default())?;
        let problems = canary.spec.problems();
        if problems.is_empty() { Ok(canary) } else { Err(problems) }
    }
}

impl CanarySpec {
    fn problems(&self) -> Vec<Diagnostic> {
        let mut problems = Vec::new();
        if let Some(routing) = &self.traffic_routing {
            problems.extend(routing.exactly_one("trafficRouting", &["gateway", "alb", "nginx"]).err());
            if self.service.is_none() {
                problems.push(routing.error("trafficRouting needs spec.service, the Service that the route names"));
            }
            let stickiness = routing.alb.as_ref().and_then(|alb| alb.stickiness_config.as_ref());
            if let Some(config) = stickiness.filter(|it| it.enabled && it.duration_seconds.is_none_or(|n| n.0 == 0)) {
                problems.push(config.error(format!("stickiness needs durationSeconds from 1 to {LONGEST_STICKINESS}")));
            }
        }
        for step in &self.steps {
            problems.extend(step.exactly_one("a step", &["setWeight", "pause", "analysis", "setCanaryScale"]).err());
            if let Some(scale) = &step.set_canary_scale {
                problems
                    .extend(scale.exactly_one("setCanaryScale", &["replicas", "weight", "matchTrafficWeight"]).err());
                if self.traffic_routing.is_none() {
                    problems
                        .push(scale.error("setCanaryScale needs trafficRouting: without it the pods set the weight"));
                }
            }
            if let Some(start) = step.analysis.as_ref().and_then(|analysis| analysis.starting_step.as_ref()) {
                problems.push(start.error("startingStep is for spec.analysis, not for an analysis that is a step"));
            }
        }
        let analyses = self.steps.iter().filter_map(|step| step.analysis.as_ref()).chain(&self.analysis);
        let unnamed = analyses.filter(|analysis| analysis.templates.is_empty());
        problems.extend(unnamed.map(|analysis| analysis.error("an analysis needs `templates`")));
        problems
    }
}
