//! What the agent reports, to its log and as Kubernetes Events. Its JSON is a public format.

use jiff::Timestamp;
use serde::Serialize;
use windlass_manifest::Diagnostic;
use windlass_project::Unit;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Reason {
    Replicas,
    LeaseNotRenewed,
    NewCommit,
    BadCommit,
    FetchFailed,
    FetchRecovered,
    Orphaned,
    WatchFailed,
    Applied,
    DriftRepaired,
    InSync,
    Warning,
    Refused,
    Failed,
    Unhealthy,
    Suspended,
    CanaryMoved,
    CanaryPaused,
    CanaryWithdrawn,
}

impl Reason {
    pub fn is_warning(self) -> bool {
        use Reason::*;
        ![Replicas, NewCommit, FetchRecovered, Applied, DriftRepaired, InSync, Suspended, CanaryMoved, CanaryPaused]
            .contains(&self)
    }

    /// The others would be writes of an agent that has nothing to do.
    pub(crate) fn is_worth_an_event(self) -> bool {
        ![Self::Replicas, Self::NewCommit, Self::InSync, Self::LeaseNotRenewed, Self::CanaryMoved].contains(&self)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Notice {
    pub time: Timestamp,
    pub reason: Reason,
    pub app: Option<String>,
    pub target: Option<String>,
    pub commit: Option<String>,
    pub message: String,
    pub diagnostics: Vec<Diagnostic>,
}

impl Notice {
    pub(crate) fn new(reason: Reason, message: impl Into<String>) -> Self {
        let (time, message) = (Timestamp::now(), message.into());
        Self { time, reason, app: None, target: None, commit: None, message, diagnostics: Vec::new() }
    }

    pub(crate) fn about(self, unit: &Unit) -> Self {
        Self { app: Some(unit.app.clone()), target: unit.target.clone(), ..self }
    }

    pub(crate) fn at(self, commit: &str) -> Self {
        Self { commit: (!commit.is_empty()).then(|| commit.into()), ..self }
    }

    pub(crate) fn because(self, diagnostics: impl Into<Vec<Diagnostic>>) -> Self {
        Self { diagnostics: diagnostics.into(), ..self }
    }

    /// All of it, for an Event.
    pub(crate) fn in_one_line(&self) -> String {
        let commit = self.commit.iter().map(|commit| format!(" (commit {})", windlass_fetch::git::abbreviate(commit)));
        let why =
            |it: &Diagnostic| it.notes.iter().take(1).fold(format!("; {it}"), |text, note| format!("{text}: {note}"));
        [self.message.clone()].into_iter().chain(commit).chain(self.diagnostics.iter().map(why)).collect()
    }
}
