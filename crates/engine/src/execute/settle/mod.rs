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

pub(super) use sighting::is_within;
pub(crate) use sighting::sight;
use subject::{Report, Subject};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use windlass_health::{HealthRules, Status};
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{Plan, Settling, Step, Wait, runs_to_completion};
pub(crate) use window::Window;

use super::{Halt, Reporter, Timing, verdict};
use crate::cluster::Cluster;
use crate::event::{Problems, SettlingFor};

/// The longest pause between two looks. It decides only how soon a setback is noticed, since none can be missed.
const CALM_PAUSE: Duration = Duration::from_secs(5);
/// The pause after a look that has found a workload unready, and between looks for workloads that keep arriving.
const SHORT_PAUSE: Duration = Duration::from_secs(1);
/// What was seen healthy longer ago than this is looked at again before the run goes on.
const VERDICT_HOLDS_FOR: Duration = Duration::from_secs(2);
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

/// An object that does not settle, but has to stay healthy while others do.
struct Other<'a> {
    step: &'a Step,
    live: Object,
    seen_at: Instant,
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
    /// The objects without pods that have become healthy.
    others: Vec<Other<'a>>,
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
            others: Vec::new(),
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

    /// Waits until each workload that has had a setback has settled. No wave begins before that.
    pub async fn recover(&mut self, deadline: Instant) -> Result<(), Problems> {
        if self.looked_at.is_some_and(|at| at.elapsed() > SHORT_PAUSE) && !self.unsettled().is_empty() {
            self.look().await;
        }
        self.wait_while(Subject::is_set_back, deadline).await
    }

    /// Waits until all workloads have settled, and returns whether that took any waiting. The first settling moves
    /// `deadline` on. `frees_dependents` holds only if no workload has had a setback.
    pub async fn finish(&mut self, deadline: &mut Instant, frees_dependents: bool) -> Result<bool, Problems> {
        self.look().await;
        let has_to_wait = self.problems.is_empty() && !self.unsettled().is_empty();
        if has_to_wait {
            let now = Instant::now();
            let left = self.subjects.values().map(|subject| subject.first_settling_left(now)).max().unwrap_or_default();
            *deadline = (*deadline).max(now) + left;
            let is_calm = !self.subjects.values().any(Subject::is_set_back);
            let awaits = if frees_dependents && is_calm { SettlingFor::PodsAlone } else { SettlingFor::Pods };
            self.reporter.settling(self.unsettled(), self.timing.settle, awaits);
        }
        self.wait_while(|subject| !subject.has_settled(), *deadline).await?;
        if has_to_wait {
            self.reporter.settled();
        }
        Ok(has_to_wait)
    }

    /// Reads the objects without pods again, as far as their verdicts are old.
    pub async fn read_others(&mut self) -> Result<Vec<(&'a Step, Object)>, Diagnostic> {
        let is_due = |other: &&mut Other| other.seen_at.elapsed() > VERDICT_HOLDS_FOR;
        let due: Vec<_> = self.others.iter_mut().filter(is_due).collect();
        let known: Vec<_> = due.iter().map(|other| &other.live).collect();
        let found = sighting::read_again(&self.cluster, &self.plan.app, &known).await.map_err(|rejection| {
            Diagnostic::error(format!("cannot see whether the app is still healthy: {}", rejection.message))
        })?;
        let mut found: BTreeMap<_, _> = found.into_iter().map(|live| (live.id(), live)).collect();
        let mut objects = Vec::new();
        for other in due {
            let step = other.step;
            let Some(live) = found.remove(&other.live.id()) else {
                self.reporter.failed_later(step);
                let text = format!("{} was deleted during the run, by a hook or by somebody else", step.id);
                return Err(Diagnostic::error(text).at(step.position()));
            };
            other.seen_at = Instant::now();
            objects.push((step, live));
        }
        Ok(objects)
    }

    async fn wait_while(&mut self, is_awaited: fn(&Subject<'a>) -> bool, deadline: Instant) -> Result<(), Problems> {
        let mut is_overdue = false;
        while self.problems.is_empty() && self.subjects.values().any(is_awaited) {
            self.handover.halt.check()?;
            if is_overdue {
                self.time_out(is_awaited).await;
                break;
            }
            sleep_until(self.next_look().unwrap_or(deadline).min(deadline)).await;
            is_overdue = Instant::now() >= deadline;
            self.look().await;
        }
        super::fail_on(self.take_problems())
    }

    fn admit(&mut self, step: &'a Step, live: Object) {
        if self.timing.settle.is_zero() || step.wait != Wait::Health || step.lasting_body().is_none() {
            return;
        }
        if matches!(step.settling, Settling::Always | Settling::IfYoung | Settling::IfRestarted) {
            if let Some(subject) = Subject::new(step, live, self.timing.settle) {
                self.subjects.insert(step.id.clone(), subject);
            }
        } else if !runs_to_completion(&step.id) {
            self.others.push(Other { step, live, seen_at: Instant::now() });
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

    /// Reads the workloads once, and takes in what has become of each. It may be cancelled: that can lose a warning,
    /// but a failure is found again by the next look.
    async fn look(&mut self) {
        while let Ok((step, live)) = self.arrivals.try_recv() {
            self.admit(step, live);
        }
        let is_due = |subject: &&Subject| !subject.has_settled() || subject.seen_at.elapsed() > VERDICT_HOLDS_FOR;
        let due: Vec<_> = self.subjects.values().filter(is_due).collect();
        if due.is_empty() || !self.problems.is_empty() {
            return;
        }
        let ids: Vec<_> = due.iter().map(|subject| subject.step.id.clone()).collect();
        let workloads: Vec<_> = due.iter().map(|subject| &subject.ready).collect();
        let asked_at = Instant::now();
        let answer = sight(&self.cluster, &self.plan.app, &workloads).await;
        self.looked_at = Some(Instant::now());
        self.read_failure = answer.as_ref().err().map(|rejection| rejection.message.clone());
        let Ok(mut sightings) = answer else { return };

        for id in ids {
            let Some(subject) = self.subjects.get_mut(&id) else { continue };
            let report = match sightings.remove(&subject.ready.id()) {
                Some(sighting) => {
                    let health = verdict::assess(&self.rules, subject.step, &sighting.workload).await.health;
                    let obstacle = (health.status > Status::Suspended).then_some(health.message);
                    subject.observe(sighting, obstacle, self.plan, asked_at)
                }
                None => Some(subject.lose()),
            };
            if let Some(report) = report {
                self.report(&id, report).await;
            }
        }
        for subject in self.subjects.values_mut() {
            if self.problems.is_empty()
                && let Some(reason) = subject.new_wait_reason()
            {
                self.reporter.waiting(subject.step, self.plan.redactor.redact_to_line(&reason));
            }
        }
    }

    async fn time_out(&mut self, is_awaited: fn(&Subject<'a>) -> bool) {
        let timeout = humantime::format_duration(self.timing.timeout);
        let mut reports = Vec::new();
        for (id, subject) in self.subjects.iter().filter(|(_, subject)| is_awaited(subject)) {
            let why = match &self.read_failure {
                Some(failure) => format!("it cannot be read: {failure}"),
                None => subject.why_unsettled().into(),
            };
            reports.push((id.clone(), format!("has not settled within the timeout of {timeout}: {why}")));
        }
        for (id, text) in reports {
            self.report(&id, Report::Failure(text)).await;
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
    for sighting in sightings.values() {
        let has_crashed = sighting.may_be_in_crash_loop() || sighting.has_restarted_within(NO_RESTART_FOR);
        if has_crashed || sighting.is_younger_than(settle) {
            return false;
        }
        if verdict::by_rules(&rules, &sighting.workload).await.status > Status::Suspended {
            return false;
        }
    }
    sightings.len() == workloads.len()
}
