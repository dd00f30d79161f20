//! The object that runs the pods, with its autoscaler and disruption budget.

use windlass_formats::workload::Controller;
use windlass_manifest::{Diagnostic, Node, Object};

use super::build::{ToNode, layered, map, map_of, or};
use super::{Context, pod, storage, strategy};
use crate::options::{CHANGEOVER_LABEL, STRATEGY_LABEL};

fn api_version_and_kind(context: &Context) -> (&'static str, &'static str) {
    match context.controller() {
        Controller::Windlass | Controller::Deployment => ("apps/v1", "Deployment"),
        Controller::StatefulSet => ("apps/v1", "StatefulSet"),
        Controller::Argo => ("argoproj.io/v1alpha1", "Rollout"),
    }
}

pub fn object(context: &Context) -> Result<Object, Vec<Diagnostic>> {
    let spec = context.spec;
    let common = map! {
        // With an autoscaler, a number here would undo its work on each apply.
        "replicas": spec.hpa.is_none().then(|| or(&spec.replicas, 1)),
        "selector": map! {"matchLabels": context.selector()},
        "template": pod::template(context),
    };
    let particular = match context.controller() {
        Controller::Windlass | Controller::Deployment => map! {"strategy": strategy::of_deployment(context)},
        Controller::Argo => map! {"strategy": strategy::of_rollout(context)?},
        Controller::StatefulSet => map! {
            "serviceName": context.suffixed("headless"),
            // In order, a pod that never becomes ready would also block the release that fixes it.
            "podManagementPolicy": "Parallel",
            "updateStrategy": map! {
                "type": if context.annotations.updates_on_delete { "OnDelete" } else { "RollingUpdate" },
            },
            "volumeClaimTemplates": storage::claim_templates(context),
        },
    };
    let labels = map_of([
        (STRATEGY_LABEL, or(&spec.strategy, "rollingUpdate")),
        (CHANGEOVER_LABEL, strategy::changeover(context).to_node()),
    ]);
    let body = map! {"metadata": map! {"labels": labels}, "spec": layered([common, particular])};
    let (api_version, kind) = api_version_and_kind(context);
    let mut object = context.object(api_version, kind, context.name, "controller", body);
    object.position = context.document.position;
    Ok(object)
}

/// The resources that the autoscaler watches, with their targets.
pub fn scaling_targets(context: &Context) -> Vec<(&'static str, Node)> {
    let Some(hpa) = &context.spec.hpa else { return Vec::new() };
    let given = [("cpu", &hpa.cpu), ("memory", &hpa.memory)].into_iter();
    let targets: Vec<_> = given.filter_map(|(name, it)| it.as_ref().map(|it| (name, it.0.because_of(it)))).collect();
    if targets.is_empty() { vec![("cpu", 70.into())] } else { targets }
}

pub fn autoscaler(context: &Context) -> Option<Object> {
    let hpa = context.spec.hpa.as_ref()?;
    let (api_version, kind) = api_version_and_kind(context);
    let metric = |(name, percent): (&str, Node)| {
        let target = map! {"type": "Utilization", "averageUtilization": percent};
        map! {"type": "Resource", "resource": map! {"name": name, "target": target}}
    };
    let spec = map! {
        "scaleTargetRef": map! {"apiVersion": api_version, "kind": kind, "name": context.name},
        "minReplicas": or(&hpa.min_replicas, 1),
        "maxReplicas": hpa.max_replicas,
        "metrics": scaling_targets(context).into_iter().map(metric).collect::<Vec<_>>(),
    };
    Some(context.object("autoscaling/v2", "HorizontalPodAutoscaler", context.name, "hpa", map! {"spec": spec}))
}

/// The PodDisruptionBudget. It never blocks a drain for good: one pod may always go, and so may any that is not ready.
pub fn disruption_budget(context: &Context) -> Object {
    let spec = map! {
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": map! {"matchLabels": context.selector()},
    };
    context.object("policy/v1", "PodDisruptionBudget", context.name, "replicas", map! {"spec": spec})
}
