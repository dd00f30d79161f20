//! The writes and waits that only a StatefulSet, its claims and its pods have.

use jiff::SignedDuration;
use windlass_manifest::{Node, Object, ObjectId};

use crate::output::step::{Step, Write};

#[derive(Clone)]
pub enum StatefulSetWrite {
    /// Deletes the StatefulSet with this UID, and leaves its pods and claims without an owner.
    Orphan { uid: String },
    /// Creates the StatefulSet that takes those over.
    Recreate {
        body: Object,
        /// The manifest has no replica count, so the one that the deleted StatefulSet had last counts.
        keeps_replicas: bool,
    },
    /// Waits until the controller has seen the StatefulSet as it is.
    AwaitObserved,
    /// Waits until the claim has a volume, before which it cannot grow.
    AwaitBound,
    /// Waits until the volume of the claim has this size.
    AwaitCapacity(Node),
    /// Deletes the pod, provided that it is not ready, and not of the revision that `set` rolls out by then.
    DeleteIfStuck { set: ObjectId },
    /// Deletes the pod once the pod `after` is ready, and waits until its successor is ready too.
    Restart {
        after: Option<ObjectId>,
        /// A pod counts once it has been ready for this long.
        min_ready: SignedDuration,
    },
}

impl From<StatefulSetWrite> for Write {
    fn from(write: StatefulSetWrite) -> Self {
        Self::StatefulSet(write)
    }
}

impl Step {
    /// Whether the step grows a claim that has no volume yet, and so follows its StatefulSet.
    pub(crate) fn awaits_binding(&self) -> bool {
        matches!(self.writes.first(), Some(Write::StatefulSet(StatefulSetWrite::AwaitBound)))
    }

    /// Whether the step replaces a StatefulSet and leaves its pods running.
    pub(crate) fn orphans_pods(&self) -> bool {
        matches!(self.writes.first(), Some(Write::StatefulSet(StatefulSetWrite::Orphan { .. })))
    }
}
