//! Whether a plan that somebody approved still covers the plan that holds now.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use windlass_manifest::{Diagnostic, ObjectId, from_json};

use crate::{Action, PLAN_FORMAT, Phase, PlanDocument, StepDocument};

/// Reads the saved plan of `what`: an app, or a project.
pub fn parse_saved<T: DeserializeOwned>(json: &str, what: &str) -> Result<T, Diagnostic> {
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Header {
        format_version: u32,
    }
    // serde's own message would quote from the file, and a file given by mistake may be anything.
    let damaged = |why: serde_json::Error| {
        Diagnostic::error(format!("this is not a saved plan of {what}, or it is damaged at line {}", why.line()))
            .hint("make one with `windlass plan --out FILE`")
    };
    match from_json::<Header>(json.as_bytes()).map_err(damaged)?.format_version {
        PLAN_FORMAT => from_json(json.as_bytes()).map_err(damaged),
        other => Err(Diagnostic::error(format!("the plan has format {other}, and this version reads {PLAN_FORMAT}"))
            .hint("plan and apply with the same version of Windlass")),
    }
}

impl PlanDocument {
    pub fn parse(json: &str) -> Result<Self, Diagnostic> {
        parse_saved(json, "an app")
    }

    /// What has moved since this plan was made. `current` may have fewer steps: an earlier run has done the others.
    pub fn objections_to(&self, current: &Self) -> Vec<Diagnostic> {
        let moved = if !self.cluster.is_same(&current.cluster) {
            let (then, now) = (&self.cluster, &current.cluster);
            vec![format!(
                "it was made for another cluster: {} ({}), not {} ({})",
                then.context, then.server, now.context, now.server
            )]
        } else if (&self.app, self.goal) != (&current.app, current.goal) {
            vec![format!("it was made for the app {} in {}", self.app.name, self.app.namespace)]
        } else if !self.manifests.matches(&current.manifests) {
            vec!["the sources have changed since it was made".into()]
        } else if withdraws_a_canary(current) && !withdraws_a_canary(self) {
            vec!["a canary has started since it was made, and would be withdrawn".into()]
        } else {
            let approved: HashMap<_, _> = self.steps.iter().map(|step| (key(step), step)).collect();
            current.steps.iter().filter_map(|step| objection(approved.get(&key(step)).copied(), step)).collect()
        };
        let refuse = |why| {
            Diagnostic::error(format!("the plan no longer holds: {why}")).hint("plan again, and review the result")
        };
        moved.into_iter().map(refuse).collect()
    }
}

fn withdraws_a_canary(plan: &PlanDocument) -> bool {
    plan.canary.as_ref().is_some_and(|canary| canary.withdraws_earlier)
}

/// Hooks are told apart by phase. Other objects are not, as hoisting moves them when hooks have run.
fn key(step: &StepDocument) -> (ObjectId, Option<Phase>) {
    let name = step.generate_name.as_deref().map_or_else(|| step.id.name.clone(), Into::into);
    (ObjectId { name, ..step.id.clone() }, (step.action == Action::Hook).then_some(step.phase))
}

fn objection(approved: Option<&StepDocument>, current: &StepDocument) -> Option<String> {
    let id = &current.id;
    let Some(approved) = approved else {
        return Some(format!("{id:#} has changed in the cluster, and now needs a step that the plan does not have"));
    };
    if approved.original.as_ref().zip(current.original.as_ref()).is_some_and(|(then, now)| then != now) {
        return Some(format!("the original of {id:#} has changed since it was made"));
    }
    let holds = match (approved.action, current.action) {
        (Action::Hook, Action::Hook) => true,
        // Another app that claims it may have been there first.
        (_, action) if approved.mirror && current.mirror && ![Action::Adopt, Action::Replace].contains(&action) => {
            approved.phase == current.phase
        }
        // Another app that lives in it has had to create it.
        (Action::Create, Action::Adopt) if id.is("", "Namespace") => true,
        // What could not be read was approved unseen; but not its deletion, unless it was listed under the prunes.
        (Action::Unknown, action) => {
            action != Action::Replace && (current.phase == Phase::Prune) == (approved.phase == Phase::Prune)
        }
        // An interrupted run has done the first half.
        (Action::Replace, Action::Create) => true,
        (then, now) => then == now && (approved.base == current.base || now == Action::Create),
    };
    (!holds).then(|| format!("{id:#} has changed in the cluster since it was made"))
}
