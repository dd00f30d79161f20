//! Settling: sees that the pods of a release stay up for a while, once they are ready.
//!
//! A wave hands each workload over as it becomes ready, and goes on. [`Settler::follow`] runs beside the later waves,
//! and [`Settler::finish`] comes before whatever has to wait for settling.

mod sighting;
mod subject;
mod window;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use sighting::Sighting;
pub(super) use sighting::is_within;
pub(crate) use sighting::sight;
use subject::{Report, Subject};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use windlass_health::{HealthRules, Status};
use windlass_manifest::{Object, ObjectId};
use windlass_plan::{Plan, Step};
pub(crate) use window::Window;

use super::{Halt, Reporter, Timing};
use crate::cluster::Cluster;
use crate::event::Problems;

/// The longest pause between two looks. It decides only how soon a setback is noticed, since none can be missed.
const CALM_PAUSE: Duration = Duration::from_secs(5);
/// The pause after a look that has found a workload unready, and between looks for workloads that keep arriving.
const SHORT_PAUSE: Duration = Duration::from_secs(1);
/// A revision that nobody has waited for counts as healthy only if no container has restarted for this long.
const NO_RESTART_FOR: Duration = Duration::from_secs(60);

/// The end of a [`Settler`] that a wave has.
#[derive(Clone)]
pub(super) struct Handover<'a> {
    arrivals: mpsc::UnboundedSender<(&'a Step, Object)>,
    failure: CancellationToken,
    halt: Halt,
}

impl<'a> Handover<'a> {
    /// Hands over an object that has become ready.
    pub fn send(&self, step: &'a Step, live: Object) {
        // The settler outlives every wave.
        let _ = self.arrivals.send((step, live));
    }

    /// Whether a workload has failed while it was settling, or the run has been halted.
    pub fn has_failed(&self) -> bool {
        self.failure.is_cancelled() || self.halt.reason().is_some()
    }
}

pub(super) struct Settler<'a> {
    cluster: Cluster,
    plan: &'a Plan,
    rules: HealthRules,
    reporter: Reporter<'a>,
    timing: Timing,
    handover: Handover<'a>,
    arrivals: mpsc::UnboundedReceiver<(&'a Step, Object)>,
    subjects: BTreeMap<ObjectId, Subject<'a>>,
    /// When the latest look was answered.
    looked_at: Option<Instant>,
    /// Why the latest look has failed.
    read_failure: Option<String>,
    problems: Problems,
}

impl<'a> Settler<'a> {
    pub fn new(cluster: &Cluster, plan: &'a Plan, reporter: Reporter<'a>, timing: Timing, halt: Halt) -> Self {
        let (sender, arrivals) = mpsc::unbounded_channel();
        Self {
            cluster: cluster.clone(),
            plan,
            rules: plan.record_update.record().health_rules(),
            reporter,
            timing,
            handover: Handover { arrivals: sender, failure: CancellationToken::new(), halt },
            arrivals,
            subjects: BTreeMap::new(),
            looked_at: None,
            read_failure: None,
            problems: Vec::new(),
        }
    }

    pub fn handover(&self) -> Handover<'a> {
        self.handover.clone()
    }

    /// Takes out the errors of the workloads that have failed.
    pub fn take_problems(&mut self) -> Problems {
        std::mem::take(&mut self.problems)
    }

    /// Looks at the workloads from time to time, for as long as it is polled.
    pub async fn follow(&mut self) -> Infallible {
        while self.problems.is_empty() {
            let next_look = self.next_look();
            tokio::select! {
                Some((step, live)) = self.arrivals.recv() => self.admit(step, live),
                () = sleep_until(next_look.unwrap_or_else(Instant::now)), if next_look.is_some() => self.look().await,
            }
        }
        std::future::pending().await
    }

    /// Waits until all workloads have settled, and returns whether that took any waiting. The first settling moves
    /// `deadline` on. `frees_dependents` holds only if every workload is still up.
    pub async fn finish(&mut self, deadline: &mut Instant, frees_dependents: bool) -> Result<bool, Problems> {
        self.look().await;
        let has_to_wait = self.problems.is_empty() && !self.unsettled().is_empty();
        if has_to_wait {
            let now = Instant::now();
            let left = self.subjects.values().map(|subject| subject.first_settling_left(now)).max().unwrap_or_default();
            *deadline = (*deadline).max(now) + left;
            let is_up = self.subjects.values().all(|subject| subject.ends_at().is_some());
            self.reporter.settling(self.unsettled(), self.timing.settle, frees_dependents && is_up);
        }
        let mut is_overdue = false;
        while self.problems.is_empty() && !self.unsettled().is_empty() {
            self.handover.halt.check()?;
            if is_overdue {
                self.time_out().await;
                break;
            }
            sleep_until(self.next_look().unwrap_or(*deadline).min(*deadline)).await;
            is_overdue = Instant::now() >= *deadline;
            self.look().await;
        }
        if !self.problems.is_empty() {
            return Err(self.take_problems());
        }
        self.handover.halt.check()?;
        if has_to_wait {
            self.reporter.settled();
        }
        self.subjects.clear();
        Ok(has_to_wait)
    }

    fn admit(&mut self, step: &'a Step, live: Object) {
        if let Some(subject) = Subject::new(step, live, self.timing.settle) {
            self.subjects.insert(step.id.clone(), subject);
        }
    }

    fn unsettled(&self) -> Vec<ObjectId> {
        self.subjects.iter().filter(|(_, subject)| !subject.has_settled()).map(|(id, _)| id.clone()).collect()
    }

    /// When the next look is due, if any workload is still settling.
    fn next_look(&self) -> Option<Instant> {
        let mut unsettled = self.subjects.values().filter(|subject| !subject.has_settled()).peekable();
        unsettled.peek()?;
        let Some(looked_at) = self.looked_at else { return Some(Instant::now()) };
        let mut last_end = looked_at;
        for subject in unsettled {
            match subject.ends_at() {
                Some(end) if self.read_failure.is_none() => last_end = last_end.max(end),
                _ => return Some(looked_at + SHORT_PAUSE),
            }
        }
        // One look is saved if the end is only a little further away than the pause.
        Some(if last_end < looked_at + CALM_PAUSE + SHORT_PAUSE { last_end } else { looked_at + CALM_PAUSE })
    }

    /// Reads all workloads once, and takes in what has become of each.
    async fn look(&mut self) {
        while let Ok((step, live)) = self.arrivals.try_recv() {
            self.admit(step, live);
        }
        if self.subjects.is_empty() || !self.problems.is_empty() {
            return;
        }
        let asked_at = Instant::now();
        let workloads: Vec<_> = self.subjects.values().map(|subject| &subject.latest).collect();
        let answer = sight(&self.cluster, &self.plan.app, &workloads).await;
        self.looked_at = Some(Instant::now());
        self.read_failure = answer.as_ref().err().map(|rejection| rejection.message.clone());
        let Ok(mut sightings) = answer else { return };

        self.subjects.retain(|id, subject| !sightings.get(id).is_some_and(|it| subject.is_excused_by(it, &self.rules)));
        let mut reports = Vec::new();
        for (id, subject) in &mut self.subjects {
            if let Some(report) = subject.observe(sightings.remove(id), &self.rules, asked_at) {
                reports.push((id.clone(), report));
            }
        }
        // A look may be cancelled from here on. That loses a warning, but a failure is found again by the next look.
        for (id, report) in reports {
            self.report(&id, report).await;
        }
        for subject in self.subjects.values_mut() {
            if self.problems.is_empty()
                && let Some(reason) = subject.new_wait_reason()
            {
                self.reporter.waiting(subject.step, self.plan.redactor.redact_to_line(&reason));
            }
        }
    }

    async fn time_out(&mut self) {
        let timeout = humantime::format_duration(self.timing.timeout);
        for id in self.unsettled() {
            let why = match (&self.read_failure, self.subjects.get(&id)) {
                (Some(failure), _) => format!("it cannot be read: {failure}"),
                (None, subject) => subject.map(Subject::why_unsettled).unwrap_or_default().into(),
            };
            self.report(&id, Report::Failure(format!("has not settled after {timeout}: {why}"))).await;
        }
    }

    async fn report(&mut self, id: &ObjectId, report: Report) {
        let Some(subject) = self.subjects.get(id) else { return };
        let diagnostic = subject.explain(&report, &self.cluster, &self.plan.redactor).await;
        match report {
            Report::Warning(_) => self.reporter.warn(diagnostic),
            Report::Failure(_) => {
                self.reporter.failed_later(subject.step);
                self.problems.push(diagnostic);
                self.handover.failure.cancel();
            }
        }
    }
}

/// Whether the app's `workloads` are healthy, and their pods have been up for `settle` as far as their own dates tell.
pub(super) async fn have_settled(cluster: &Cluster, plan: &Plan, workloads: &[Object], settle: Duration) -> bool {
    if settle.is_zero() {
        return true;
    }
    let Ok(sightings) = sight(cluster, &plan.app, &Vec::from_iter(workloads)).await else { return false };
    let record = plan.record_update.record();
    let rules = record.last.as_ref().map(|last| last.health_rules.clone()).unwrap_or_default();
    let has_settled = |sighting: &Sighting| {
        rules.assess(&sighting.workload).status <= Status::Suspended
            && !sighting.has_crashing_pod()
            && !sighting.is_younger_than(settle)
            && !sighting.has_restarted_within(NO_RESTART_FOR)
    };
    sightings.len() == workloads.len() && sightings.values().all(has_settled)
}
