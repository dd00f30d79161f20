//! Lets a caller hold or fail a run from outside, on account of the apps that it has started behind.

use std::sync::Arc;

use tokio::sync::watch;
use windlass_manifest::Diagnostic;

/// Fails a run because what it builds on has failed. Unlike a stop, that lets running hooks end, runs the SyncFail
/// hooks, withdraws a canary, and marks the revision as failed.
#[derive(Clone, Default)]
pub struct Halt(Arc<watch::Sender<State>>);

#[derive(Default)]
struct State {
    reason: Option<String>,
    is_held: bool,
}

impl Halt {
    /// Halts the run, since `dependency` has failed. Only the first call counts.
    pub fn because_of(&self, dependency: impl std::fmt::Display) {
        self.0.send_modify(|state| {
            state.reason.get_or_insert_with(|| format!("{dependency}, which it waits for, has failed"));
        });
    }

    /// Says whether a dependency is in trouble that may yet pass. While one is, the run begins no wave and does not end.
    pub fn hold(&self, is_held: bool) {
        self.0.send_if_modified(|state| std::mem::replace(&mut state.is_held, is_held) != is_held);
    }

    pub(crate) fn is_held(&self) -> bool {
        self.0.borrow().is_held
    }

    /// The warning with which a run says that it is held.
    pub(crate) fn warning() -> Diagnostic {
        Diagnostic::warning("the run waits, since an app that it depends on has not stayed up")
    }

    /// Why the run has been halted, if it has.
    pub fn reason(&self) -> Option<String> {
        self.0.borrow().reason.clone()
    }

    /// Returns an error if the run has been halted.
    pub(crate) fn check(&self) -> Result<(), Diagnostic> {
        match self.reason() {
            Some(reason) => Err(Diagnostic::error(format!("the run was stopped: {reason}"))),
            None => Ok(()),
        }
    }

    /// Waits while the run is held, and returns an error if it has been halted.
    pub(super) async fn passage(&self) -> Result<(), Diagnostic> {
        // The sender is ours, so the wait cannot fail.
        let _ = self.0.subscribe().wait_for(|state| !state.is_held || state.reason.is_some()).await;
        self.check()
    }
}
