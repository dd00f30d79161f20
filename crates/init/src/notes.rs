//! What the user is told besides the apps.

use windlass_manifest::{Diagnostic, Position};

#[derive(Clone, Default)]
pub struct Notes {
    pub not_carried_over: Vec<Diagnostic>,
    pub assumptions: Vec<Diagnostic>,
}

pub fn note(subject: &str, position: Option<Position>, text: &str) -> Diagnostic {
    Diagnostic::warning(format!("{subject}: {text}")).at(position)
}

impl Notes {
    pub fn absorb(&mut self, other: Self) {
        self.not_carried_over.extend(other.not_carried_over);
        self.assumptions.extend(other.assumptions);
    }
}
