//! Says what this replica's Lease tells others, and gives each target its commit status from what all replicas tell.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use windlass_deploy::{Gate, Obstacle, Unit};
use windlass_notify::{CommitState, CommitStatus};
use windlass_plan::{AppReport, Bulletin, Report, Reported};

use super::Controller;
use super::tracked::Tracked;
use crate::reconcile::Commit;
use crate::schedule::State;

// A Lease is written every few seconds, and has to stay small.
const MOST_REFUSALS: usize = 10;
const MOST_BLOCKED: usize = 100;
const MOST_DETAILS: usize = 3;
const MOST_NAMED: usize = 10;

/// How far one replica has come with a commit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    commit: String,
    /// The replicas among which it has shared the apps out. Only tallies that agree on these add up.
    replicas: BTreeSet<String>,
    /// By forge, and by the name of the status.
    tallies: BTreeMap<String, BTreeMap<String, Tally>>,
}

/// The apps of one target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tally {
    apps: usize,
    is_at_work: bool,
    /// The first few that have failed, and the first few that wait.
    failed: BTreeSet<String>,
    waiting: BTreeSet<String>,
}

impl Tally {
    fn add(&mut self, other: &Self) {
        self.apps += other.apps;
        self.is_at_work |= other.is_at_work;
        for (own, others) in [(&mut self.failed, &other.failed), (&mut self.waiting, &other.waiting)] {
            *own = own.union(others).take(MOST_NAMED).cloned().collect();
        }
    }

    fn of(app: &str, unit: &Tracked, gate: Gate) -> Self {
        let mut tally = Self { apps: 1, ..Self::default() };
        let schedule = &unit.schedule;
        match schedule.state {
            _ if schedule.is_behind && (unit.hold.is_some() || matches!(gate, Gate::Blocked(_))) => {
                tally.waiting.extend([app.into()])
            }
            _ if schedule.is_behind => tally.is_at_work = true,
            State::Refused | State::Failed | State::Withdrawn => tally.failed.extend([app.into()]),
            _ if schedule.is_complete => {}
            _ => tally.waiting.extend([app.into()]),
        }
        tally
    }

    fn status(&self, commit: &str) -> CommitStatus {
        let list = |apps: &BTreeSet<String>| Vec::from_iter(apps.iter().map(String::as_str)).join(", ");
        let (state, description) = match self {
            Self { is_at_work: true, .. } => (CommitState::AtWork, "deploying".into()),
            Self { failed, .. } if !failed.is_empty() => (CommitState::Failure, format!("failed: {}", list(failed))),
            Self { waiting, .. } if !waiting.is_empty() => {
                (CommitState::Waiting, format!("waiting: {}", list(waiting)))
            }
            Self { apps: 1, .. } => (CommitState::Success, "1 app is in sync".into()),
            Self { apps, .. } => (CommitState::Success, format!("{apps} apps are in sync")),
        };
        CommitStatus { commit: commit.into(), state, description }
    }
}

impl Controller<'_> {
    /// Brings the Lease and the commit statuses up to date. `gates` are those of the followed commit's units.
    pub(super) fn publish(&mut self, gates: &[Gate]) {
        let commit = self.commit.clone().filter(|commit| !commit.id.is_empty());
        let mut bulletin = Bulletin {
            bad_commit: self.bad_commit.clone(),
            fetch_failure: self.fetch_failure.clone(),
            ..Bulletin::default()
        };
        let mut progress = None;
        if let Some(commit) = &commit {
            bulletin.project.clone_from(&commit.deployer.project().name);
            bulletin.commit = Some(commit.id.clone());
            bulletin.apps = self.app_reports(commit, gates);
            progress = self.progress(commit, gates);
        }
        if !self.notifier.is_speaker {
            // What this replica could not post while it spoke may be out of date by now.
            for forge in self.notifier.notifications.forges() {
                self.notifier.notifications.set_statuses(&forge.id, BTreeMap::new());
            }
        } else if let Some(own) = &progress {
            self.set_statuses(own);
        }
        self.replicas.tell(bulletin, progress);
    }

    fn app_reports(&mut self, commit: &Commit, gates: &[Gate]) -> Vec<AppReport> {
        let units = &commit.deployer.project().units;
        let (mut refused, mut blocked) = (Vec::new(), Vec::new());
        for key in &self.order {
            let Some(tracked) = self.units.get_mut(key).filter(|unit| unit.is_ours) else { continue };
            let unit = &units[tracked.index];
            let entry = |report: Report, namespace: Option<String>| AppReport {
                app: unit.app.clone(),
                target: unit.target.clone(),
                namespace: namespace.or_else(|| unit.namespace.clone()),
                is_at_home: unit.context.is_none(),
                stage: unit.stage,
                report,
            };
            let Gate::Blocked(Obstacle::Unit(earlier)) = gates[tracked.index] else {
                tracked.blocked_since = None;
                if let Some((report, namespace)) = tracked.refusal.as_ref().filter(|_| refused.len() < MOST_REFUSALS) {
                    let mut report = report.clone();
                    report.explanation.details.truncate(MOST_DETAILS);
                    refused.push(entry(report, namespace.clone()));
                }
                continue;
            };
            if tracked.schedule.is_behind && blocked.len() < MOST_BLOCKED {
                let since = *tracked.blocked_since.get_or_insert_with(Timestamp::now);
                let explanation = format!("{} is not through", units[earlier]).into();
                blocked.push(entry(
                    Report { state: Reported::Waiting, commit: Some(commit.id.clone()), since, explanation },
                    None,
                ));
            }
        }
        [refused, blocked].concat()
    }

    /// The tallies of this replica's apps. There are none if no forge takes statuses.
    fn progress(&self, commit: &Commit, gates: &[Gate]) -> Option<Progress> {
        let units = &commit.deployer.project().units;
        let (agent, mut tallies) = (self.environment.settings.status_name(), BTreeMap::new());
        for forge in self.notifier.notifications.forges() {
            let of_forge: &mut BTreeMap<String, Tally> = tallies.entry(forge.id.clone()).or_default();
            for tracked in self.units.values().filter(|unit| unit.is_ours) {
                let unit: &Unit = &units[tracked.index];
                if forge.is_about(Some(unit)) && !unit.is_departed {
                    let tally = of_forge.entry(forge.status_name(&agent, unit.target.as_deref())).or_default();
                    tally.add(&Tally::of(&unit.app, tracked, gates[tracked.index]));
                }
            }
        }
        (!tallies.is_empty()).then(|| Progress { commit: commit.id.clone(), replicas: self.living.clone(), tallies })
    }

    fn set_statuses(&self, own: &Progress) {
        let view = self.replicas.view.borrow();
        let others = view.notes.iter().filter(|(name, _)| **name != self.replicas.lease.name);
        let agrees = |other: &&Progress| (&other.commit, &other.replicas) == (&own.commit, &own.replicas);
        // Until every replica has come to this commit, nobody knows how it has fared.
        let Some(others) = others.map(|(_, note)| note.progress.as_ref().filter(agrees)).collect::<Option<Vec<_>>>()
        else {
            return;
        };
        for (forge, tallies) in &own.tallies {
            let mut tallies = tallies.clone();
            for (name, tally) in others.iter().filter_map(|other| other.tallies.get(forge)).flatten() {
                tallies.entry(name.clone()).or_default().add(tally);
            }
            let status = |tally: &Tally| match self.bad_commit.as_ref().and_then(|report| report.commit.as_ref()) {
                Some(commit) => {
                    let description = "the project cannot be read".into();
                    CommitStatus { commit: commit.clone(), state: CommitState::Failure, description }
                }
                None => tally.status(&own.commit),
            };
            let statuses = tallies.iter().map(|(name, tally)| (name.clone(), status(tally))).collect();
            self.notifier.notifications.set_statuses(forge, statuses);
        }
    }
}
