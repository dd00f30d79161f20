//! Why the agent speaks. The names are a public format: they stand in its log, its Events and a project's `notify`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The reason of one of the agent's notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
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
    Deleted,
    DriftRepaired,
    InSync,
    Warning,
    Refused,
    Failed,
    RolledBack,
    Unhealthy,
    Recovered,
    Waiting,
    AwaitingApproval,
    Suspended,
    CanaryMoved,
    CanaryMeasured,
    CanaryPaused,
    CanaryWithdrawn,
}

impl Reason {
    /// Whether the reason means trouble.
    pub fn is_warning(self) -> bool {
        use Reason::*;
        let is_normal = matches!(
            self,
            Replicas | NewCommit | FetchRecovered | Applied | Deleted | DriftRepaired | InSync | Suspended
        );
        !is_normal && !self.is_progress() && !matches!(self, CanaryPaused | Recovered | Waiting | AwaitingApproval)
    }

    /// Whether the reason tells how a run is going, and so says nothing of how it has ended.
    pub fn is_progress(self) -> bool {
        matches!(self, Self::CanaryMoved | Self::CanaryMeasured)
    }

    /// Whether the reason makes a Kubernetes Event. Routine notices make none, so that an idle agent writes nothing.
    pub fn makes_event(self) -> bool {
        !self.is_progress() && !matches!(self, Self::Replicas | Self::NewCommit | Self::InSync | Self::LeaseNotRenewed)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
