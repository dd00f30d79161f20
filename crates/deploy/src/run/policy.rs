//! What a front end decides about a run.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use windlass_engine::{Halt, Timing};
use windlass_manifest::Diagnostic;
use windlass_project::Unit;

use crate::Document;

/// No wait is longer than this, so that a deadline can always be computed.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

pub struct RunPolicy {
    pub approval: Approval,
    pub on_failure: OnFailure,
    /// How long the run of an app may wait in all. It overrules the project's `timeout`.
    pub timeout: Option<Duration>,
    /// The same, for the apps that have no timeout otherwise.
    pub default_timeout: Duration,
    /// How long new pods must stay ready. It overrules the project's `settle`.
    pub settle: Option<Duration>,
    /// The same, for the apps that have no settling time otherwise.
    pub default_settle: Duration,
    /// How long a run that changes no object and completes no revision waits for health, if that is to be less than the app's timeout.
    pub health_check_timeout: Option<Duration>,
    /// Fails the run of a single app from outside. In a project's run the scheduler does that.
    pub halt: Halt,
}

/// Who approves the plan, and what happens if it has changed by the time that the app's lock is held.
pub enum Approval {
    /// Any plan is approved beforehand, as by `--yes`.
    Given,
    /// A person is asked once the plan has been delivered. If it changes they are asked again, or in a project the app
    /// fails.
    Ask(Ask),
    /// The plan is approved as far as this saved one covers it.
    Saved(Document),
    /// The agent's rule. The plan is approved, but yields if somebody else has meanwhile begun a revision, suspended
    /// the app or taken it over.
    Unattended,
    /// The agent's rule for a repair, which yields to any change of the app's record.
    Repair,
}

/// Asks a person whether to go ahead. The error says why not.
pub type Ask = Arc<dyn Fn() -> BoxFuture<'static, Result<(), Diagnostic>> + Send + Sync>;

/// What follows when an app's run fails.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    Stop,
    /// The app returns to its last healthy revision, under the same lock.
    RollBack,
}

impl RunPolicy {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
    pub const DEFAULT_SETTLE: Duration = Duration::from_secs(10);

    pub fn new(approval: Approval) -> Self {
        Self {
            approval,
            on_failure: OnFailure::Stop,
            timeout: None,
            default_timeout: Self::DEFAULT_TIMEOUT,
            settle: None,
            default_settle: Self::DEFAULT_SETTLE,
            health_check_timeout: None,
            halt: Halt::default(),
        }
    }

    /// How long a run of `unit` waits. `resumed` is the settling time of the revision that it resumes, if that has one.
    pub(super) fn timing_for(&self, unit: &Unit, resumed: Option<Duration>) -> Timing {
        Timing {
            timeout: self.timeout.or(unit.timeout).unwrap_or(self.default_timeout).min(LONGEST_TIMEOUT),
            settle: self.settle.or(unit.settle).or(resumed).unwrap_or(self.default_settle).min(LONGEST_TIMEOUT),
        }
    }
}
