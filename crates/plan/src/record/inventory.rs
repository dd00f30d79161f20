//! The record's list of the app's objects. This is a stored format: see `docs/internals/record.md` before changing it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::record::replaced::Replaced;

/// What the record knows of one object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hook: bool,
    /// The app has a claim on the object, and does not own it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub mirror: bool,
    /// An unfinished run has started the object's pods, or created it, and has not seen it settle.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unsettled: bool,
    /// The revision that has adopted the object, if the app has not created it.
    #[serde(rename = "adoptedIn", skip_serializing_if = "Option::is_none")]
    pub adopted_in: Option<u64>,
    /// The Helm release that the app has inherited the object from, until a completed revision has adopted it.
    #[serde(rename = "helmRelease", skip_serializing_if = "Option::is_none")]
    pub helm_release: Option<String>,
    /// The object is no CRD, and yet comes from a chart's `crds` folder.
    #[serde(rename = "amongCrds", skip_serializing_if = "std::ops::Not::not")]
    pub among_crds: bool,
    /// A digest of the manifest, the UID and the live values of the declared fields, as our last write left them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// A digest of which fields Windlass managed after that write.
    #[serde(rename = "ownedFields", skip_serializing_if = "Option::is_none")]
    pub owned_fields: Option<String>,
    /// For a ConfigMap or Secret, a digest of the data that its consumers run with. For a workload, the
    /// checksum on its pod template that goes with that, empty if it has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub configuration: Option<String>,
    /// Where the last write put values from SOPS or a Secret, each as keys and indexes. The revision that knows the
    /// values may be long gone when a plan shows the object.
    #[serde(rename = "secretFields", skip_serializing_if = "Vec::is_empty")]
    pub secret_fields: Vec<Vec<String>>,
    /// Where such values stand in `NAMESPACE/NAME`, each as its first byte and the one after its last.
    #[serde(rename = "secretRanges", skip_serializing_if = "BTreeSet::is_empty")]
    pub secret_ranges: BTreeSet<[usize; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobRun>,
    /// For a StatefulSet, what it was: from before it is deleted to be created again, until the new one is healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<Replaced>,
}

/// What is known of a Job's run. This outlives a Job that its TTL removes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRun {
    /// The digest of the manifest that was run.
    pub manifest: String,
    pub complete: bool,
}

/// Stores the inventory as a list of rows, since a key in JSON cannot be an id with its four fields.
pub(super) mod as_list {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use windlass_manifest::ObjectId;

    use super::Entry;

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
