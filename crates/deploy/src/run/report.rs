//! How a run has ended.

use windlass_engine::{Outcome, RecordSummary, Summary};
use windlass_manifest::{Diagnostic, ErrorKind};

use crate::AppliedObject;
use crate::stages::Obstacle;

/// The result of a whole run.
#[derive(Default)]
pub struct Report {
    /// An ending for each unit that had a turn; or a single one, if the run was refused as a whole.
    pub endings: Vec<Ending>,
}

/// How one unit's part of a run has ended.
pub enum Ending {
    Ran(Box<AppRun>),
    /// The executor has not begun, for these reasons.
    Refused(Vec<Diagnostic>),
    /// The run was stopped before the executor began.
    Interrupted,
    /// Somebody else has written the app while an unattended run waited for its lock.
    Yielded,
    /// A `promote` or an `abort` is carried out by another process, or by Argo Rollouts.
    HandedOver,
    /// The release with this id waits at the gate of its stage, for a person.
    AwaitsApproval(String),
    Unreachable,
    /// An included app could not be planned.
    Unknown,
    NotStarted(Obstacle),
    /// The unit has nothing to do, or `--only` names none of its objects.
    LeftOut,
}

/// What the executor has done with one app.
pub struct AppRun {
    pub summary: Summary,
    /// The run has held the lock. Otherwise it has only waited for health.
    pub has_written: bool,
    /// The run has begun a revision, or gone on with an unfinished one.
    pub is_new_revision: bool,
    /// The record as the run has left it, if that is known without reading it.
    pub record: Option<RecordSummary>,
    /// The objects as the run has left them. It is `None` if they may not be as their manifests say.
    pub objects: Option<Vec<AppliedObject>>,
}

impl Report {
    /// The gravest outcome of any unit.
    pub fn outcome(&self) -> Outcome {
        let has = |outcome: &Outcome| self.endings.iter().any(|ending| ending.outcome() == Some(*outcome));
        let by_gravity = [Outcome::Failed, Outcome::Interrupted, Outcome::Withdrawn, Outcome::Paused];
        by_gravity.into_iter().find(has).unwrap_or(Outcome::Succeeded)
    }
}

impl Ending {
    pub(super) fn of_problems(problems: Vec<Diagnostic>) -> Self {
        if problems.iter().any(|problem| problem.kind == ErrorKind::Interrupted) {
            Self::Interrupted
        } else {
            Self::Refused(problems)
        }
    }

    /// The unit's outcome. It is `None` for one that was not to run.
    pub fn outcome(&self) -> Option<Outcome> {
        match self {
            Self::Ran(run) => Some(run.summary.outcome),
            Self::Refused(_) | Self::Unreachable | Self::Unknown => Some(Outcome::Failed),
            Self::Interrupted | Self::Yielded => Some(Outcome::Interrupted),
            Self::AwaitsApproval(_) => Some(Outcome::Paused),
            Self::HandedOver => Some(Outcome::Succeeded),
            Self::NotStarted(_) | Self::LeftOut => None,
        }
    }
}
