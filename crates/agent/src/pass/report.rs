//! What a pass has found and done.

use std::collections::HashMap;

use windlass_engine::{Cluster, Outcome, Planned, RecordSummary, Signature, Summary, WatchFilter};
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{App, Plan, Step, mirror};
use windlass_project::Input;

use crate::lookout::{Expectation, Likeness};
use crate::slot::State;

#[derive(Default)]
pub(crate) enum Verdict {
    /// The manifests are those that the unit's state is about; or there is nothing to repair.
    #[default]
    Same,
    Refused(Vec<Diagnostic>),
    /// It is suspended or another replica's, so nothing was written.
    Looked {
        is_through: bool,
    },
    /// A canary stands where it stood.
    Stands(State),
    Ran {
        summary: Summary,
        has_written: bool,
        is_new_revision: bool,
    },
    Interrupted,
    /// Somebody else has written the app while this pass waited for its lock.
    Overtaken,
}

#[derive(Default)]
pub(crate) struct Report {
    pub verdict: Verdict,
    pub place: Option<(Cluster, App)>,
    pub digest: Option<u64>,
    /// A prune was held back.
    pub has_work_left: bool,
    pub warnings: Vec<Diagnostic>,
    pub inputs: Vec<Input>,
    /// The record as the pass has left it. None if it cannot be read.
    pub record_summary: Option<RecordSummary>,
    /// The objects likewise. None if the pass has not found them as their manifests say.
    pub objects: Option<Vec<Expectation>>,
}

impl Report {
    pub(super) fn nowhere(why: Diagnostic) -> Self {
        Self { verdict: Verdict::Refused(why.into()), ..Self::default() }
    }

    pub(super) fn about(cluster: &Cluster, app: &App) -> Self {
        Self { place: Some((cluster.clone(), app.clone())), ..Self::default() }
    }

    pub(super) fn ran(&mut self, planned: &Planned, summary: Summary, has_written: bool) -> Verdict {
        let (plan, found) = (&planned.plan, planned.record_summary());
        let is_new_revision = plan.revision_objects.is_some() || found.is_unfinished;
        self.record_summary = (!has_written).then_some(found);
        if summary.outcome == Outcome::Succeeded || !has_written {
            self.expect(plan, &summary.signatures);
        }
        // Worked out and not read, so that what others have done since is seen to be theirs.
        if summary.outcome == Outcome::Succeeded && has_written && !plan.leaves_pending {
            let (newest_revision, management) = (summary.revision, plan.record_update.record().management.clone());
            let completed = RecordSummary { has_completed_revision: true, ..RecordSummary::default() };
            self.record_summary = Some(RecordSummary { newest_revision, management, ..completed });
        }
        Verdict::Ran { summary, has_written, is_new_revision }
    }

    pub(super) fn expect(&mut self, plan: &Plan, written: &HashMap<ObjectId, Signature>) {
        let Some((cluster, _)) = &self.place else { return };
        // A mirror that is its own original carries no mark, and is watched as an input.
        let is_marked =
            |step: &&Step| !step.is_mirror || step.is_change() || step.live.as_ref().is_some_and(mirror::is_mirror);
        let expectation = |step: &Step| Expectation {
            cluster: cluster.clone(),
            id: step.id.clone(),
            filter: if step.is_mirror { WatchFilter::Mirrors } else { WatchFilter::AppObjects },
            likeness: written.get(&step.id).copied().or(step.live.as_ref().map(Signature::of)).map(Likeness::Object),
        };
        let lasting = plan.steps().filter(|step| step.lasting_body().is_some());
        self.objects = Some(lasting.filter(is_marked).map(expectation).collect());
    }
}
