//! What the record keeps of a hook that has failed.
//! This is a stored format: see `docs/internals/record.md` before changing it.

use serde::{Deserialize, Serialize};
use windlass_manifest::{Diagnostic, ObjectId};

use crate::input::directives::Phase;
use crate::output::name_mask::NameMask;
use crate::output::step::Step;

/// A hook's failure, as its run has reported it. The hook's delete policy may since have removed all other trace of it.
///
/// Invariant: every text is redacted and masked before it is stored. Its JSON is also a public format, of `status`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedHook {
    #[serde(flatten)]
    pub id: ObjectId,
    pub phase: Phase,
    /// The run's error, which names the hook and its phase.
    pub message: String,
    pub evidence: Vec<String>,
}

impl FailedHook {
    /// The failure of `step` with this `error`, which is redacted already.
    pub fn of(step: &Step, error: &Diagnostic) -> Self {
        Self { id: step.id.clone(), phase: step.phase, message: error.message.clone(), evidence: error.notes.clone() }
    }

    /// This failure with the secret values that `mask` knows hidden in its id and texts.
    pub fn masked(&self, mask: &NameMask) -> Self {
        let Self { id, phase, message, evidence } = self;
        Self {
            id: mask.id(id),
            phase: *phase,
            message: mask.text(message),
            evidence: evidence.iter().map(|line| mask.text(line)).collect(),
        }
    }
}
