//! What a reconcile has found and done.

use std::collections::{BTreeMap, HashMap};

use windlass_deploy::{AppliedObject, AtGate, Drift, Input, Location, Provenance, RecordSummary, Summary};
use windlass_manifest::{Diagnostic, ObjectId, Position};
use windlass_plan::AgentSource;

use super::UnhealthyUnit;
use crate::schedule::State;

/// How a reconcile has ended.
#[derive(Default)]
pub(crate) enum Conclusion {
    /// The manifests are those that the unit's state is about, or there is nothing to repair.
    #[default]
    Unchanged,
    Refused(Vec<Diagnostic>),
    /// The agent that the app was found to belong to is still there.
    StillOwned,
    /// The unit is suspended or another replica's, so it was only looked at.
    Observed {
        is_complete: bool,
    },
    /// The unit's canary is where it was, in this state.
    CanaryUnmoved(State),
    /// The manifests have failed in an earlier run, which was rolled back. They are not tried again.
    RolledBack,
    Ran {
        summary: Summary,
        is_new_revision: bool,
    },
    /// The run had no object to change, and has waited for the app's health in vain.
    FoundUnhealthy(Summary),
    /// The manifests show that the unit has to wait for another, which the scheduler now knows.
    HasNewWaits,
    /// The manifests have changed with no new commit, and the earlier stages are to have that change first.
    NeedsEarlierStages,
    /// The release has not begun, since a unit that it comes after is not healthy.
    Held(UnhealthyUnit),
    /// The release waits at the gate of its stage.
    AtGate(Box<AtGate>),
    /// An included document keeps the agent from deploying the unit. `is_complete` lets its dependents go on.
    HeldByDocument {
        reason: String,
        is_complete: bool,
        /// The manifests differ from what runs.
        differs: bool,
    },
    /// The app was no longer declared, and is gone.
    Deleted,
    /// The run was stopped, or has yielded to somebody else's.
    GaveWay,
}

#[derive(Default)]
pub(crate) struct Findings {
    /// The app and its cluster. It is `None` if the cluster was not reached.
    pub location: Option<Location>,
    /// The digest of the manifests that were planned.
    pub digest: Option<u64>,
    /// The plan's warnings, as far as they have not been reported yet.
    pub warnings: Vec<Diagnostic>,
    pub inputs: Vec<Input>,
    /// What the manifests were rendered from.
    pub provenance: Option<Provenance>,
    /// The record as the reconcile has left it. It is `None` if it cannot be read.
    pub record: Option<RecordSummary>,
    /// The objects as the reconcile has left them. It is `None` if they may not be as their manifests say.
    pub objects: Option<Vec<AppliedObject>>,
    /// Where the manifest of each object stands, if the manifests were planned.
    pub positions: Option<HashMap<ObjectId, Position>>,
    /// The other agent that the app belongs to.
    pub owner: Option<AgentSource>,
    pub has_held_prunes: bool,
    /// The indexes of the earlier units that changed mirrors are held back for.
    pub mirror_waits: Vec<usize>,
    /// What the run has put back.
    pub drift: Vec<Drift>,
    /// What the run has deleted, and what it has left running without the app's marks.
    pub pruned: Vec<ObjectId>,
    pub released: Vec<ObjectId>,
    /// The step that each canary has come to.
    pub canary_steps: BTreeMap<ObjectId, usize>,
    pub has_changed_mirrors: bool,
    pub has_changed_rules: bool,
    /// The run has given up on one of the app's objects.
    pub has_failed_object: bool,
    /// The run has failed, so its later events are those of a rollback.
    pub has_run_failed: bool,
}
