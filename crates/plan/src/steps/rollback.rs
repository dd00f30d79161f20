//! What sets a rollback apart from an apply of the same manifests.

use crate::input::inputs::Inputs;
use crate::record::inventory::Entry;

/// The revision that has adopted the object, if this run abandons it: by going back behind it, or by replacing it
/// before it was ever completed.
pub(crate) fn abandoned_adoption(entry: &Entry, inputs: &Inputs) -> Option<u64> {
    let last_completed = inputs.snapshot.record.last.as_ref().map_or(0, |last| last.number);
    let last_that_counts = match inputs.request.rollback {
        Some(rollback) => rollback.to.min(last_completed),
        None => last_completed,
    };
    entry.adopted_in.filter(|revision| *revision > last_that_counts)
}
