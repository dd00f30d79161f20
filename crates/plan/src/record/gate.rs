//! A release that waits at the gate of its stage.
//! This is a stored format: see `docs/internals/record.md` before changing it.

use std::hash::{BuildHasher, RandomState};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Its JSON is also a public format, of `status`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WaitingRelease {
    /// What `promote --release` knows it by. It is random, and lasts for as long as this release waits.
    #[serde(default)]
    pub id: String,
    /// The number that the revision will have, or has.
    pub revision: u64,
    /// The revision has begun, and what waits is a part of it that has not passed the gate.
    #[serde(default)]
    pub is_remainder: bool,
    pub target: Option<String>,
    pub stage: i64,
    pub commit: Option<String>,
    /// When the release came to the gate. That tells it from any other.
    pub since: Timestamp,
    /// An agent has brought the release, and goes on with it unasked.
    pub is_of_agent: bool,
    pub needs_approval: bool,
    /// Since when the stage before has been healthy, as far as anybody has seen.
    pub healthy_since: Option<Timestamp>,
    /// What kept the soak from running at the last look.
    pub trouble: Option<SoakTrouble>,
    /// When the stage before will have been healthy for long enough, if it stays so.
    pub soaks_until: Option<Timestamp>,
    pub approval: Option<Promotion>,
}

/// Why the stage before does not soak.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SoakTrouble {
    /// One masked line.
    pub message: String,
    /// The app was rolled back there, which no waiting mends.
    pub is_rollback: bool,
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
    pub fn new_id() -> String {
        format!("{:08x}", RandomState::new().hash_one(Timestamp::now()) >> 32)
    }

    /// The number of the app's next revision. Once any revision has it, this is void, and so is its approval.
    pub fn next_number(&self) -> u64 {
        self.revision.saturating_add(self.is_remainder.into())
    }

    /// What keeps the soak from running, unless that is skipped.
    pub fn soak_trouble(&self) -> Option<&SoakTrouble> {
        self.trouble.as_ref().filter(|_| !self.skips_soak())
    }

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
