//! What a release has to wait for before it goes to a stage.

use schemars::JsonSchema;
use serde::Deserialize;
use windlass_manifest::Diagnostic;

use crate::Written;
use crate::values::{Duration, Whole};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    pub stage: Whole<0>,
    /// How long the stage before must have been healthy.
    pub soak: Option<Duration>,
    /// With `manual`, each release waits for `windlass promote`. Default: automatic.
    pub approval: Option<Approval>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Approval {
    Automatic,
    Manual,
}

pub(super) fn problems(stages: &[Written<Stage>]) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    for (index, entry) in stages.iter().enumerate() {
        if stages[..index].iter().any(|earlier| earlier.stage.0 == entry.stage.0) {
            problems.push(
                entry.error(format!("stage {} is listed twice", entry.stage.0)).hint("make one entry of the two"),
            );
        }
    }
    problems
}
