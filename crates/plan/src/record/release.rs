//! What the record keeps of a release for those who look on. This is a stored format: see `docs/internals/record.md`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use windlass_manifest::{Diagnostic, Object, ObjectId, Severity};

use crate::data::pods::pod_spec;
use crate::input::directives::Phase;
use crate::input::manifests::Manifests;
use crate::output::name_mask::NameMask;
use crate::output::plan::Plan;
use crate::output::secrets::Redactor;
use crate::output::step::{Action, Step};

// The record must stay small, however large the app is.
const MOST_WAVES: usize = 40;
const MOST_STEPS_OF_A_WAVE: usize = 12;
const MOST_IMAGES: usize = 50;
const MOST_LINES: usize = 20;
const LONGEST_LINE: usize = 500;

/// Names a wave of a run. Waves compare in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WaveId {
    pub phase: Phase,
    pub wave: i64,
}

/// One wave of the plan that has begun a revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutlinedWave {
    #[serde(flatten)]
    pub id: WaveId,
    /// How many objects the wave changes.
    pub count: usize,
    /// The first few of those changes.
    pub steps: Vec<OutlinedStep>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OutlinedStep {
    #[serde(flatten)]
    pub id: ObjectId,
    pub action: Action,
}

/// An error as it is stored. Every text is redacted and masked before that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    pub message: String,
    /// The error's notes and its hint, and the messages of further errors.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
}

/// Why the last run of a revision has failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    #[serde(flatten)]
    pub explanation: Explanation,
    /// The wave that the run had come to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<WaveId>,
}

impl Plan {
    /// The waves that change something. The objects that are waited for come first in each.
    pub fn outline(&self) -> Vec<OutlinedWave> {
        let changes: Vec<&Step> = self.steps().filter(|step| step.is_change()).collect();
        let mut outline = Vec::new();
        for wave in changes.chunk_by(|a, b| (a.phase, a.wave) == (b.phase, b.wave)).take(MOST_WAVES) {
            let mut steps = wave.to_vec();
            steps.sort_by_key(|step| !step.is_hook && step.body().and_then(pod_spec).is_none());
            let outlined = |step: &&Step| OutlinedStep { id: step.id.clone(), action: step.action };
            outline.push(OutlinedWave {
                id: WaveId { phase: wave[0].phase, wave: wave[0].wave },
                count: wave.len(),
                steps: steps.iter().take(MOST_STEPS_OF_A_WAVE).map(outlined).collect(),
            });
        }
        outline
    }
}

impl Explanation {
    /// Keeps the errors among `problems`, which have to be redacted and masked already.
    pub fn of(problems: &[Diagnostic]) -> Self {
        let mut lines = Vec::new();
        for error in problems.iter().filter(|problem| problem.severity == Severity::Error) {
            lines.extend(error.to_string().lines().map(String::from));
            lines.extend(error.notes.iter().flat_map(|note| note.lines()).map(String::from));
            lines.extend(error.hint.iter().map(|hint| format!("hint: {hint}")));
        }
        let left_out = lines.len().saturating_sub(MOST_LINES);
        lines.truncate(MOST_LINES);
        lines.extend((left_out > 0).then(|| format!("({left_out} more lines)")));
        let mut lines = lines.iter().map(|line| line.chars().take(LONGEST_LINE).collect::<String>());
        Self { message: lines.next().unwrap_or_default(), details: lines.collect() }
    }

    pub fn masked(&self, mask: &NameMask) -> Self {
        let Self { message, details } = self;
        Self { message: mask.text(message), details: details.iter().map(|line| mask.text(line)).collect() }
    }
}

impl From<String> for Explanation {
    fn from(message: String) -> Self {
        Self { message, details: Vec::new() }
    }
}

/// The images of a pod, or of the pods that a workload makes.
pub fn images_of(object: &Object) -> impl Iterator<Item = &str> {
    let spec = pod_spec(object).into_iter();
    let containers =
        spec.flat_map(|spec| spec.items_at(&["containers"]).iter().chain(spec.items_at(&["initContainers"])));
    containers.filter_map(|container| container.str_at(&["image"]))
}

/// The images of `objects`, with these secret values masked.
pub(crate) fn masked_images<'a>(
    objects: impl Iterator<Item = &'a Object>,
    secret_values: &BTreeSet<String>,
) -> BTreeSet<String> {
    let redactor = Redactor::default().knowing(secret_values);
    let images: BTreeSet<&str> = objects.flat_map(images_of).collect();
    images.into_iter().take(MOST_IMAGES).map(|image| redactor.redact(image)).collect()
}

impl Manifests {
    /// The images that the objects name, with secret values masked.
    pub fn images(&self) -> BTreeSet<String> {
        masked_images(self.objects.iter(), &self.secret_values)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_explanation_keeps_the_errors_within_its_bounds() {
        let long = Diagnostic::error("é".repeat(600)).note("line\n".repeat(30));
        let explanation = Explanation::of(&[Diagnostic::warning("aside"), long]);
        assert_eq!(explanation.message, "é".repeat(500));
        assert_eq!(explanation.details.len(), 20);
        assert_eq!(explanation.details[19], "(11 more lines)");
        let short = Explanation::of(&[Diagnostic::error("one").hint("do this"), Diagnostic::error("two")]);
        assert_eq!((short.message.as_str(), short.details), ("one", vec!["hint: do this".into(), "two".into()]));
    }

    #[test]
    fn a_secret_value_in_an_image_is_masked() {
        let containers =
            json!({"containers": [{"image": "k7wq2zmx.example.com/web:1"}], "initContainers": [{"image": "init:2"}]});
        let manifests = Manifests {
            objects: vec![json!({"kind": "Deployment", "spec": {"template": {"spec": containers}}}).into()],
            secret_values: ["k7wq2zmx".to_owned()].into(),
            ..Manifests::default()
        };
        assert_eq!(Vec::from_iter(manifests.images()), ["***.example.com/web:1", "init:2"]);
    }
}
