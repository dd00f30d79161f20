//! What is remembered of an app between runs. This is a stored format: see `docs/record.md` before changing it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use windlass_manifest::ObjectId;

use crate::ManifestsDigest;

pub const RECORD_FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// Grows before an object is created, and shrinks after it is gone.
    #[serde(with = "as_list")]
    pub inventory: BTreeMap<ObjectId, Entry>,
    /// The newest revision that was completed.
    pub last: Option<Revision>,
    /// Set from before a revision's first write until after its PostSync hooks and prune.
    pub pending: Option<Revision>,
    /// The manifests whose hooks last completed. Hooks run for any others.
    pub hooks_completed: Option<ManifestsDigest>,
    /// Whether Helm's upgrade hooks run, rather than its install hooks.
    pub installed: bool,
    pub hook_run: Option<HookRun>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub number: u64,
    pub manifests: ManifestsDigest,
    pub started: Timestamp,
}

/// An unfinished pass through the hooks, which the same command resumes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookRun {
    /// The revision that is being applied; none for a deletion.
    pub revision: Option<u64>,
    pub started: Timestamp,
    /// As `PHASE GROUP/KIND NAMESPACE/NAME`.
    pub succeeded: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hook: bool,
    /// Covers the manifest, the UID and the live values of the declared fields, as our last write left them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// For a ConfigMap or Secret, a digest of the data that its consumers run with. For a workload, the
    /// checksum on its pod template that goes with that, empty if it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub configuration: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobRun>,
}

/// Outlives a Job that its TTL removes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRun {
    pub manifest: String,
    pub complete: bool,
}

impl Record {
    pub fn revisions(&self) -> impl DoubleEndedIterator<Item = &Revision> {
        self.last.iter().chain(&self.pending)
    }
}

mod as_list {
    use serde::{Deserializer, Serializer};

    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Row<I, E> {
        #[serde(flatten)]
        id: I,
        #[serde(flatten)]
        entry: E,
    }

    pub fn serialize<S: Serializer>(inventory: &BTreeMap<ObjectId, Entry>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(inventory.iter().map(|(id, entry)| Row { id, entry }))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<ObjectId, Entry>, D::Error> {
        let rows = Vec::<Row<ObjectId, Entry>>::deserialize(deserializer)?;
        Ok(rows.into_iter().map(|row| (row.id, row.entry)).collect())
    }
}
