//! Leaves word in an app's record of a commit that has not reached it, and takes that back once it has.

use jiff::Timestamp;
use windlass_deploy::{Location, RecordSummary};
use windlass_manifest::Diagnostic;
use windlass_plan::{Explanation, Report, Reported};

use super::{Assignment, Conclusion, Findings, Reconcile};
use crate::schedule::State;

impl Assignment {
    pub fn report(&self, state: Reported, explanation: Explanation) -> Report {
        let commit = Some(self.commit.id.clone()).filter(|id| !id.is_empty());
        Report { state, commit, since: Timestamp::now(), explanation }
    }

    pub fn refusal(&self, problems: &[Diagnostic]) -> Report {
        self.report(Reported::Refused, Explanation::of(problems))
    }
}

impl Reconcile<'_> {
    /// Brings the app's report in line with what a sync has concluded.
    pub(super) async fn update_report(&self, conclusion: &Conclusion, findings: &Findings) {
        let (Some(location), Some(record)) = (&findings.location, &findings.record) else { return };
        let assignment = &self.assignment;
        let report = match conclusion {
            Conclusion::Refused(problems) => Some(assignment.refusal(problems)),
            Conclusion::Held(awaited) => {
                let earlier = &self.deployer().project().units[awaited.index];
                Some(
                    assignment
                        .report(Reported::Waiting, format!("{earlier} is not healthy: {}", awaited.reason).into()),
                )
            }
            Conclusion::HeldByDocument { reason, differs: true, .. } => {
                Some(assignment.report(Reported::Held, reason.clone().into()))
            }
            Conclusion::Unchanged if matches!(self.before.state, State::Refused | State::Suspended) => return,
            Conclusion::StillOwned | Conclusion::HasNewWaits | Conclusion::NeedsEarlierStages | Conclusion::GaveWay => {
                return;
            }
            _ => None,
        };
        self.set_report(location, record, report).await;
    }

    /// Writes the report if it is news, and if the app is this agent's to speak of.
    pub(super) async fn set_report(&self, location: &Location, record: &RecordSummary, report: Option<Report>) {
        let is_known = match (&record.report, &report) {
            (Some(stored), Some(new)) => stored.says_the_same(new),
            (stored, new) => stored.is_none() && new.is_none(),
        };
        let source = record.management.as_ref().and_then(|management| management.agent_source.as_ref());
        let is_anothers = source.is_some_and(|source| !self.environment.others.follows_the_same(source));
        if self.is_ours && !is_known && !is_anothers && record.newest_revision.is_some() {
            // The log and an Event have the same words, so nothing is lost if this fails.
            let _ = self.deployer().set_report(location, report.as_ref()).await;
        }
    }
}
