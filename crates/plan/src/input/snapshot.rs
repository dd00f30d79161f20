//! What the planner is told of the cluster before it starts.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use windlass_manifest::{Object, ObjectId, Text};

use crate::dry_run::rejection::Rejection;
use crate::input::lookups::Lookups;
use crate::input::manifests::Manifests;
use crate::input::verdicts::Verdicts;
use crate::record::digest::{AppKey, ManifestsDigest};
use crate::record::stored::Record;

pub struct Snapshot {
    pub now: Timestamp,
    pub record: Record,
    pub key: AppKey,
    /// A run has begun to write and not ended, or has left stored objects that the record does not name.
    pub has_leftovers: bool,
    /// The desired and the inventoried objects, as far as they exist.
    pub live: HashMap<ObjectId, Object>,
    /// Objects of which it is not known whether they exist.
    pub unreadable: HashMap<ObjectId, Rejection>,
    /// Objects marked for another app whose record does not list them.
    pub abandoned: HashSet<ObjectId>,
    pub missing_namespaces: BTreeSet<Text>,
    /// An existing namespace, in which the objects of a missing one are dry-run.
    pub dry_run_namespace: Text,
    /// The autoscalers of the namespaces that hold our workloads; None where they cannot be listed.
    pub autoscalers: HashMap<Text, Option<Vec<Object>>>,
    /// The manifests of the last completed revision and the later ones. They are left out if all equal the desired ones.
    pub recorded: Vec<Manifests>,
    /// The Secrets that a chart is most likely to have looked up: those of the app's namespace.
    pub namespace_secrets: Vec<Object>,
    /// The digest of the desired manifests, under `key`.
    pub manifests: ManifestsDigest,
    /// What users' health rules say, as far as [`crate::wanted_verdicts`] asks for it.
    pub verdicts: Verdicts,
    /// What is read only once the planner has asked for it.
    pub lookups: Lookups,
}

impl Snapshot {
    /// The autoscalers of all namespaces in which they could be listed.
    pub(crate) fn listed_autoscalers(&self) -> impl Iterator<Item = &Object> {
        self.autoscalers.values().flatten().flatten()
    }
}
