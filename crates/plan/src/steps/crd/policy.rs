//! Decides how much of a live CRD an update has to keep.

use std::cmp::Ordering;

use windlass_manifest::Object;
use windlass_merge::maturity;

use super::schema::{self, Status, Usage};
use super::versions;
use crate::input::desired::Item;
use crate::input::inputs::Inputs;
use crate::input::origin::is_in_crds_folder;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Policy {
    /// The stored versions stay, and the fields that objects have set.
    InUse,
    /// Only the stored versions stay, which the server would not let go.
    PruneData,
    /// All versions and fields stay, since the app goes back, or has gone back, to an earlier revision.
    Rollback,
    /// All versions and fields stay, since nobody sees the plan.
    Repair,
    /// All versions and fields stay, since the manifest is an older copy from a chart's `crds` folder. Helm never
    /// updates those, so charts ship copies of CRDs that somebody else keeps up to date.
    OlderChart,
}

impl Policy {
    pub fn of(item: &Item, live: &Object, inputs: &Inputs) -> Self {
        if inputs.request.is_rollback() {
            Self::Rollback
        } else if inputs.request.is_unreviewed {
            Self::Repair
        } else if inputs.options().prune_data {
            Self::PruneData
        } else if stays_at_rollback(inputs) {
            Self::Rollback
        } else if is_in_crds_folder(&item.manifest) && is_older(&item.prepared.object, live) {
            Self::OlderChart
        } else {
            Self::InUse
        }
    }

    pub fn reason_to_keep_all(self) -> Option<&'static str> {
        match self {
            Self::InUse | Self::PruneData => None,
            Self::Rollback => Some("a rollback does not narrow a CRD"),
            Self::Repair => Some("a repair of drift does not narrow a CRD"),
            Self::OlderChart => Some("the chart's copy in crds/ is older than the cluster's"),
        }
    }
}

/// Whether the manifests are those that the app was last rolled back to. Their plan must be as empty as the rollback
/// left it.
fn stays_at_rollback(inputs: &Inputs) -> bool {
    let record = &inputs.snapshot.record;
    record.is_newest(&inputs.snapshot.manifests)
        && record.newest().is_some_and(|newest| newest.origin.rollback_to.is_some())
}

/// Whether `crd` is behind `live` in its versions, or has the same ones and no field that is new.
fn is_older(crd: &Object, live: &Object) -> bool {
    let age = |crd| (versions::names(crd).map(maturity).max(), versions::storage(crd).map(maturity));
    let is_known = |version: &str| {
        let (Some(ours), Some(theirs)) = (versions::schema(crd, version), versions::schema(live, version)) else {
            return false;
        };
        schema::widen(&mut theirs.clone(), ours, &Usage::Unknown, Status::Kept).is_empty()
    };
    let retires = |version: &str| versions::is_served(live, version) && !versions::is_served(crd, version);
    match age(crd).cmp(&age(live)) {
        Ordering::Less => true,
        Ordering::Greater => false,
        Ordering::Equal => versions::names(crd).all(is_known) && !versions::names(live).any(retires),
    }
}
