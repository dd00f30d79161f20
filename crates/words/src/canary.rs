//! What a plan says of its canary.

use windlass_plan::{App, CanaryDocument, CanaryPlanDocument, PlanDocument};
use windlass_rollout::CanaryPhase;

use crate::{Line, name};

pub fn plan_lines(plan: &PlanDocument) -> Vec<Line> {
    let Some(canary_plan) = &plan.canary else { return Vec::new() };
    let mut lines = vec![Line::quiet(0, "Canary".into())];
    if canary_plan.withdraws_earlier {
        lines.push(Line::new('-', 1, "first, the canary that is under way is withdrawn".into()));
    }
    if let Some(reason) = &canary_plan.withdrawn {
        lines.push(Line::new('!', 1, format!("withdrawn: {reason}")));
    }
    for canary in &canary_plan.deployments {
        canary_lines(canary, &plan.app, &mut lines);
    }
    lines
}

fn canary_lines(canary: &CanaryDocument, app: &App, lines: &mut Vec<Line>) {
    let position = &canary.position;
    let means = canary.route.as_ref().map_or("the ratio of its pods".into(), |route| name(route, app));
    lines.push(Line::new('>', 1, format!("{}  canary, by {means}", name(&position.deployment, app))));
    for (index, step) in position.steps.iter().enumerate() {
        let is_current = position.phase == CanaryPhase::Stepping && index == position.step;
        lines.push(Line::new(' ', 2, format!("{}. {step}{}", index + 1, if is_current { "  (now)" } else { "" })));
    }
    lines.push(Line::new(' ', 2, "then promote: update the originals, and remove the canary".into()));
    if let Some((metrics, start)) = canary.background_analysis.as_ref().zip(canary.background_starting_step) {
        lines.push(Line::new(' ', 2, format!("from step {} on, analyse {metrics}", start + 1)));
    }
    let temporary: Vec<_> = canary.temporary.iter().map(|id| name(id, app)).collect();
    lines.push(Line::quiet(2, format!("while it runs: {}", temporary.join(", "))));
    if let Some(autoscaler) = &canary.autoscaler {
        lines.push(Line::quiet(2, format!("meanwhile {} keeps at least the pods that it has", name(autoscaler, app))));
    }
}

pub fn plan_summary(canary_plan: &CanaryPlanDocument) -> &'static str {
    match canary_plan.deployments.first().map(|canary| canary.position.phase) {
        _ if canary_plan.withdrawn.is_some() => " Its canary was withdrawn; only --retry starts it again.",
        None => " The canary that is under way is withdrawn.",
        Some(CanaryPhase::Opening) => " It goes by canary.",
        Some(_) => " Its canary is under way; an apply goes on with it.",
    }
}
