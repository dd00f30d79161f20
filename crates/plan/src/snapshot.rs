//! What the planner is told of the cluster: a snapshot first, then the answers to its dry runs.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use windlass_manifest::{Object, ObjectId, Text};

use crate::{AppKey, Manifests, ManifestsDigest, Record, Rejection, Write};

pub struct Snapshot {
    pub now: Timestamp,
    pub record: Record,
    pub key: AppKey,
    /// A run has begun to write and not ended, or has left stored objects that the record does not name.
    pub is_untidy: bool,
    /// Whatever exists of the desired and the inventoried objects.
    pub live: HashMap<ObjectId, Object>,
    /// Objects of which it is not known whether they exist.
    pub unreadable: HashMap<ObjectId, Rejection>,
    /// Objects marked for another app whose record does not list them.
    pub abandoned: HashSet<ObjectId>,
    pub missing_namespaces: BTreeSet<Text>,
    /// An existing namespace, in which the objects of a missing one are dry-run.
    pub stand_in: Text,
    /// The autoscalers of the namespaces that hold our workloads; None where they cannot be listed.
    pub autoscalers: HashMap<Text, Option<Vec<Object>>>,
    /// Those of the last and the pending revision. Left empty where they equal the manifests.
    pub recorded: Vec<Manifests>,
    /// The Secrets that a chart is most likely to have looked up: those of the app's namespace.
    pub within_reach: Vec<Object>,
    /// Of the desired manifests, under `key`.
    pub manifests: ManifestsDigest,
}

/// A write to try as a dry run.
pub struct DryRun {
    pub id: ObjectId,
    pub version: Text,
    pub write: Write,
    /// The resourceVersion that the planner holds. If the answer has another, the object is read again.
    pub seen_version: Option<String>,
}

pub struct DryRunResult {
    pub result: Result<Object, Rejection>,
    /// The live object, if it has moved since the snapshot.
    pub moved: Option<Object>,
    pub warnings: Vec<String>,
}
