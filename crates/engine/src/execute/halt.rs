//! Lets a caller fail a run from outside.

use std::sync::{Arc, OnceLock};

use windlass_manifest::Diagnostic;

/// Fails a run because what it builds on has failed. Unlike a stop, that lets running hooks end, runs the SyncFail
/// hooks, withdraws a canary, and marks the revision as failed.
#[derive(Clone, Default)]
pub struct Halt(Arc<OnceLock<String>>);

impl Halt {
    /// Halts the run, since `dependency` has failed. Only the first call counts.
    pub fn because_of(&self, dependency: impl std::fmt::Display) {
        let _ = self.0.set(format!("{dependency}, which it waits for, has failed"));
    }

    /// Why the run has been halted, if it has.
    pub fn reason(&self) -> Option<&str> {
        self.0.get().map(String::as_str)
    }

    /// Returns an error if the run has been halted.
    pub(crate) fn check(&self) -> Result<(), Diagnostic> {
        match self.reason() {
            Some(reason) => Err(Diagnostic::error(format!("the run was stopped: {reason}"))),
            None => Ok(()),
        }
    }
}
