//! Keeps a render from running away, in time or in memory.
//!
//! What is computed in this process is counted, by a [`Tally`] of its size and by the limits of each kind of source.
//! What cannot be counted, which is jsonnet and Helm's templates, runs in a [`Supervised`] child process. The first
//! limit that is passed ends the whole render through its [`Guard`], and so does the caller's [`Stop`].

mod allowance;
mod size;
mod stop;
mod supervised;
mod usage;

use std::sync::{Arc, OnceLock};

pub(crate) use allowance::Program;
pub(crate) use size::{MAX_BYTES, Tally, too_large, value_weight, weight};
pub(crate) use stop::AtWork;
pub use stop::{Stop, stop_all_renders};
pub(crate) use supervised::{Failure, Supervised};
use windlass_manifest::{Diagnostic, ErrorKind};

/// Tells all threads of one render when to give up. Clones share their state.
#[derive(Clone, Default)]
pub(crate) struct Guard {
    stop: Stop,
    /// The first limit that was passed.
    cause: Arc<OnceLock<Diagnostic>>,
}

impl Guard {
    pub fn new(stop: Stop) -> Self {
        Self { stop, cause: Arc::default() }
    }

    /// A guard for a run that the render can do without. A limit that it passes ends only that run.
    pub fn apart(&self) -> Self {
        Self::new(self.stop.clone())
    }

    /// Fails, with the kind [`ErrorKind::Interrupted`], once the render is to end.
    pub fn check(&self) -> Result<(), Diagnostic> {
        if self.cause.get().is_some() || self.stop.is_requested() { Err(given_up()) } else { Ok(()) }
    }

    /// Ends the render because a limit is passed, and returns the error to pass on.
    pub fn refuse(&self, problem: Diagnostic) -> Diagnostic {
        if self.cause.set(problem.clone()).is_ok() { problem } else { given_up() }
    }

    /// Leaves out the errors of the threads that have only given up, and makes sure that the cause is told.
    pub fn conclude<T>(&self, outcome: Result<T, Vec<Diagnostic>>) -> Result<T, Vec<Diagnostic>> {
        let Some(cause) = self.cause.get() else {
            // Some steps do without what fails, so the result of a stopped render may lack something.
            return self.check().map_err(Vec::from).and(outcome);
        };
        let mut problems = outcome.err().unwrap_or_default();
        problems.retain(|problem| problem.kind != ErrorKind::Interrupted);
        if !problems.iter().any(|problem| problem.message.contains(&cause.message)) {
            problems.insert(0, cause.clone());
        }
        Err(problems)
    }
}

fn given_up() -> Diagnostic {
    Diagnostic::error("the render was given up").of_kind(ErrorKind::Interrupted)
}
