//! Says in one word where an app stands, and in one line why. It is pure: time is an argument.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;
use windlass_engine::State;
use windlass_engine::fleet::Deployment;
use windlass_fetch::git::abbreviate;
use windlass_health::Status;
use windlass_plan::{Explanation, Report, Reported, RevisionOutcome, Suspension, WaitingRelease};

use crate::Drift;

const MOST_DRIFT_LINES: usize = 20;

/// Whether an app is as it is meant to be. The variants go from most to least urgent. Their names are a public format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Sync {
    Failed,
    Refused,
    Withdrawn,
    RolledBack,
    /// Its cluster or its record cannot be read.
    Unknown,
    /// A revision is pending, and no run is at work on it.
    Unfinished,
    Paused,
    AwaitingApproval,
    Drifted,
    /// It is left to a person to apply what differs: by an included document, or behind a gate that has opened.
    OutOfSync,
    Suspended,
    Releasing,
    Soaking,
    Waiting,
    Deleting,
    NotDeployed,
    /// Its cluster has not answered yet.
    Loading,
    Synced,
}

/// Where an app stands.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub sync: Sync,
    /// Why, unless it is in sync.
    pub cause: Option<Explanation>,
    /// The commit that has yet to reach the app, or has failed to.
    pub wanted_commit: Option<String>,
}

/// All that the standing of an app follows from.
#[derive(Default)]
pub(super) struct Facts<'a> {
    pub deployment: Option<&'a Deployment>,
    pub gate: Option<&'a WaitingRelease>,
    /// What the app's agent says of it in its Lease.
    pub bulletin: Option<&'a Report>,
    /// The newest commit of its agent, if that cannot be read.
    pub bad_commit: Option<&'a Report>,
    pub drift: &'a [Drift],
}

impl Sync {
    pub fn needs_person(self) -> bool {
        self <= Self::Suspended
    }
}

impl fmt::Display for Sync {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Standing {
    pub(super) fn because(sync: Sync, cause: impl Into<String>) -> Self {
        Self { sync, cause: Some(cause.into().into()), wanted_commit: None }
    }

    pub(super) fn plainly(sync: Sync) -> Self {
        Self { sync, cause: None, wanted_commit: None }
    }

    pub(super) fn of(facts: &Facts, now: Timestamp) -> Self {
        let deployment = facts.deployment;
        let report = deployment.and_then(|it| it.report.as_ref());
        let refusal = report.filter(|report| report.state == Reported::Refused);
        if let Some(deployment) = deployment {
            if deployment.summary.state == State::Deleting {
                let is_at_work = deployment.lock.is_some();
                let unfinished = || Self::because(Sync::Unfinished, "its deletion is unfinished");
                return if is_at_work { Self::plainly(Sync::Deleting) } else { unfinished() };
            }
            // A run that is at work comes first, unless the agent has refused a later commit meanwhile.
            let started = deployment.pending.as_ref().map(|pending| pending.started);
            let is_overtaken = refusal.is_some_and(|refusal| Some(refusal.since) > started);
            if let Some(standing) =
                Self::of_pending(deployment).filter(|it| it.sync == Sync::Releasing && !is_overtaken)
            {
                return standing;
            }
            if let Some(suspension) = &deployment.summary.suspended {
                return Self::because(Sync::Suspended, suspension_in_words(suspension));
            }
        }
        let pending = || deployment.and_then(Self::of_pending);
        None.or_else(|| refusal.or(facts.bad_commit).map(Self::of_report))
            .or_else(|| pending().filter(|it| it.sync == Sync::Paused))
            .unwrap_or_else(|| {
                let bulletin = facts.bulletin.filter(|_| pending().is_none()).map(Self::of_report);
                let coming = bulletin.or_else(|| facts.gate.map(|release| Self::at_gate(release, now)));
                let present = pending()
                    .or_else(|| report.map(Self::of_report))
                    .or_else(|| deployment.map(|deployment| Self::at_rest(deployment, facts.drift)));
                // A release that waits must not hide what is wrong with the one that runs.
                coming.into_iter().chain(present).min_by_key(|it| it.sync).unwrap_or(Self::plainly(Sync::NotDeployed))
            })
    }

    /// What would keep the agent from carrying out the release at the gate, if that were approved.
    pub(super) fn hold_on_gate(facts: &Facts) -> Option<String> {
        let release = facts.gate.filter(|release| release.is_of_agent)?;
        if let Some(suspension) = facts.deployment.and_then(|it| it.summary.suspended.as_ref()) {
            return Some(format!("the app is {}", suspension_in_words(suspension)));
        }
        let reports = [facts.deployment.and_then(|it| it.report.as_ref()), facts.bad_commit, facts.bulletin];
        let later = reports.into_iter().flatten().find(|report| report.since > release.since)?;
        Some(Self::of_report(later).cause?.message)
    }

    fn of_report(report: &Report) -> Self {
        let commit = report.commit.as_deref().map_or("a commit".into(), |it| format!("commit {}", abbreviate(it)));
        let Explanation { message, details } = report.explanation.clone();
        let (sync, message) = match report.state {
            Reported::Refused => (Sync::Refused, format!("the agent has refused {commit}: {message}")),
            Reported::Waiting => (Sync::Waiting, format!("{commit} waits: {message}")),
            Reported::Held => (Sync::OutOfSync, format!("{commit} differs: {message}")),
        };
        Self { sync, cause: Some(Explanation { message, details }), wanted_commit: report.commit.clone() }
    }

    pub(super) fn at_gate(release: &WaitingRelease, now: Timestamp) -> Self {
        let WaitingRelease { id, revision, stage, .. } = release;
        let trouble = release.soak_trouble().map(|trouble| format!("cannot soak: {}", trouble.message));
        let (sync, words) = match (trouble, release.soak_left(now)) {
            (trouble, _) if release.awaits_approval() => {
                let trouble = trouble.map(|trouble| format!(", and {trouble}")).unwrap_or_default();
                (Sync::AwaitingApproval, format!("needs an approval for stage {stage}{trouble}"))
            }
            (Some(trouble), _) => (Sync::Soaking, trouble),
            (None, Some(until)) => (Sync::Soaking, format!("soaks until {until:.0}")),
            (None, None) if release.is_of_agent => (Sync::Waiting, "waits for the agent".into()),
            (None, None) => (Sync::OutOfSync, "may go on with the next apply".into()),
        };
        let part = if release.is_remainder { "the rest of " } else { "" };
        let approval = release.approval.as_ref().map(|it| format!(", approved by {}", it.by)).unwrap_or_default();
        let cause = format!("{part}revision {revision} {words} (release {id}{approval})");
        Self { wanted_commit: release.commit.clone(), ..Self::because(sync, cause) }
    }

    fn of_pending(deployment: &Deployment) -> Option<Self> {
        let Some(pending) = &deployment.pending else {
            let rollout = deployment.rollouts.iter().find(|rollout| rollout.is_paused && !rollout.is_aborted)?;
            return Some(Self::because(Sync::Paused, format!("{} is paused at {}%", rollout.rollout, rollout.weight)));
        };
        let number = pending.revision;
        let canary = deployment.canary.as_ref();
        let held = canary.and_then(|canary| canary.deployments.iter().find(|it| it.position.hold.is_some()));
        let standing = if let Some(why) = canary.and_then(|canary| canary.withdrawn.as_ref()) {
            Self::because(Sync::Withdrawn, format!("the canary of revision {number} was withdrawn: {why}"))
        } else if let Some(held) = held {
            let weight = held.position.weight;
            Self::because(Sync::Paused, format!("the canary of revision {number} waits for a promotion at {weight}%"))
        } else if pending.outcome == RevisionOutcome::Failed {
            let mut cause = pending.failure.as_ref().map(|failure| failure.explanation.clone()).unwrap_or_default();
            let colon = if cause.message.is_empty() { "" } else { ": " };
            cause.message = format!("revision {number} has failed{colon}{}", cause.message);
            Self { cause: Some(cause), ..Self::plainly(Sync::Failed) }
        } else if deployment.lock.is_some() {
            let step = canary.and_then(|canary| canary.deployments.first()).map(|it| format!(": {}", it.position));
            Self::because(Sync::Releasing, format!("revision {number} is being applied{}", step.unwrap_or_default()))
        } else {
            Self::because(Sync::Unfinished, format!("revision {number} is unfinished, and no run is at work on it"))
        };
        Some(Self { wanted_commit: pending.commit.clone(), ..standing })
    }

    fn at_rest(deployment: &Deployment, drift: &[Drift]) -> Self {
        if let Some(failed) = &deployment.rolled_back {
            let why = failed.failure.as_ref().map(|it| format!(": {}", it.explanation.message)).unwrap_or_default();
            let cause = format!("revision {} has failed, and was rolled back{why}", failed.revision);
            return Self { wanted_commit: failed.commit.clone(), ..Self::because(Sync::RolledBack, cause) };
        }
        let mut lines = drift.iter().map(ToString::to_string);
        match lines.next() {
            Some(message) => {
                let details = lines.take(MOST_DRIFT_LINES).collect();
                Self { cause: Some(Explanation { message, details }), ..Self::plainly(Sync::Drifted) }
            }
            None => Self::plainly(Sync::Synced),
        }
    }
}

/// Says it as in `suspended by admin since 2026-03-02T11:40:51Z: incident 12`.
pub fn suspension_in_words(Suspension { by, reason, since }: &Suspension) -> String {
    let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("suspended by {by} since {since:.0}{reason}")
}

/// Whether the health alone calls for a person. A run reports the trouble of what it is writing itself.
pub(super) fn is_ailing(deployment: &Deployment) -> bool {
    let is_being_written = deployment.lock.is_some() && deployment.pending.is_some();
    match deployment.health {
        Status::Healthy | Status::Suspended => false,
        Status::Degraded => true,
        Status::Progressing | Status::Missing | Status::Unknown => deployment.is_broken && !is_being_written,
    }
}

#[cfg(test)]
mod tests;
