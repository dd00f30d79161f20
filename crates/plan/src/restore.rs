//! Repairs drift while a revision is pending, which may be for days: its canary is paused or withdrawn, or it has failed.
//!
//! The manifests are those of the last completed revision. Whatever the pending one or its canary has written stays,
//! and so does the record.

use windlass_manifest::{Object, ObjectId};

use crate::candidate::Candidate;
use crate::context::{Context, REPLICAS};
use crate::ignore::copy_field;
use crate::marks::DIGEST;
use crate::{Action, Step, Wait};

/// A canary sets the replica count of its stable Deployment, or the floor of that one's autoscaler.
pub(crate) fn keep_canary_counts(id: &ObjectId, body: &mut Object, context: &Context) {
    let under_way = context.snapshot.record.canary.iter().filter(|run| !run.progress.is_over());
    let Some(live) = context.live(id).filter(|_| context.request.is_repair()) else { return };
    for track in under_way.flat_map(|run| &run.progress.tracks) {
        let field = if track.autoscaler_id() == Some(id) { ["spec", "minReplicas"] } else { REPLICAS };
        if (track.deployment == *id || track.autoscaler_id() == Some(id)) && body.at(&field).is_some() {
            copy_field(&windlass_manifest::FieldPath::of(&field), live, body);
        }
    }
}

/// Leaves an object alone unless its last write was of this very manifest, or it is gone and still wanted.
pub(crate) fn narrow(mut candidate: Candidate, context: &Context) -> Candidate {
    let step = &mut candidate.step;
    step.wait = Wait::Nothing;
    let is_due = match (&step.live, &step.subject) {
        _ if step.is_mirror => true,
        (Some(live), Some(subject)) => live.annotation(DIGEST) == Some(&subject.digest),
        (None, _) => context.entry(&step.id).is_some() && context.is_in_newest_revision(&step.id),
        (Some(_), None) => false,
    };
    if is_due {
        return candidate;
    }
    let unverified = Some("it is left to the pending revision".into());
    Candidate::from(Step {
        action: Action::Unchanged,
        writes: Vec::new(),
        needs: Vec::new(),
        unverified,
        ..candidate.step
    })
}
