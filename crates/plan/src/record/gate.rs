//! A release that waits at the gate of its stage. This is a stored format: see `docs/record.md` before changing it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Its JSON is also a public format, of `status`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WaitingRelease {
    /// The number that the revision will have. Once any revision has it, this is void, and so is its approval.
    pub revision: u64,
    pub target: Option<String>,
    pub stage: i64,
    pub commit: Option<String>,
    /// When the release came to the gate. That tells it from any other.
    pub since: Timestamp,
    /// An agent has brought the release, and goes on with it unasked.
    pub is_of_agent: bool,
    pub needs_approval: bool,
    /// When the stage before will have been healthy for long enough, if it stays so.
    pub soaks_until: Option<Timestamp>,
    pub approval: Option<Promotion>,
}

/// A person's `promote`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Promotion {
    pub by: String,
    pub at: Timestamp,
    pub skips_soak: bool,
}

impl WaitingRelease {
    pub fn awaits_approval(&self) -> bool {
        self.needs_approval && self.approval.is_none()
    }

    pub fn skips_soak(&self) -> bool {
        self.approval.as_ref().is_some_and(|approval| approval.skips_soak)
    }

    /// The end of the soak, if that is still to come.
    pub fn soak_left(&self, now: Timestamp) -> Option<Timestamp> {
        self.soaks_until.filter(|until| *until > now && !self.skips_soak())
    }
}
