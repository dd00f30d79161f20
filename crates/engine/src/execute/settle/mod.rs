//! Settling: sees that the pods of a release stay up for a while, once they are ready.
//!
//! A wave hands each workload over as it becomes ready, and goes on. [`Settler::follow`] runs beside the later waves,
//! and [`Settler::finish`] comes before whatever has to wait for settling.

mod sighting;
mod window;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

pub(crate) use sighting::{Sighting, sight};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use windlass_health::{HealthRules, Status};
use windlass_manifest::{Diagnostic, Node, Object, ObjectId};
use windlass_plan::{App, Plan, Settling, Step};
use window::Setback;
pub(crate) use window::Window;

use super::incidents::Incidents;
use super::{Halt, Reporter, Timing, pause};
use crate::cluster::Cluster;
use crate::event::Problems;
use crate::evidence;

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

/// A workload that is settling.
struct Subject<'a> {
    step: &'a Step,
    latest: Object,
    window: Window,
    incidents: Incidents,
    /// When the first settling ends. It is None until the first look.
    first_end: Option<Instant>,
    /// The latest setback.
    setback: Option<Setback>,
    /// Why the workload is not ready, if the latest look has found it so.
    obstacle: Option<String>,
    reported_reason: String,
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
    /// `deadline` on. `frees_dependents` goes into the event.
    pub async fn finish(&mut self, deadline: &mut Instant, frees_dependents: bool) -> Result<bool, Problems> {
        self.look().await;
        let has_to_wait = self.problems.is_empty() && !self.unsettled().is_empty();
        if has_to_wait {
            let now = Instant::now();
            let first_ends = self.subjects.values().map(|it| it.first_end.unwrap_or(now + self.timing.settle));
            let left = first_ends.max().map_or(Duration::ZERO, |end| end - now);
            *deadline = (*deadline).max(now) + left;
            self.reporter.settling(self.unsettled(), self.timing.settle, frees_dependents);
        }
        while self.problems.is_empty() && !self.unsettled().is_empty() {
            self.handover.halt.check()?;
            if self.looked_at.is_some_and(|at| at >= *deadline) {
                self.time_out().await;
                break;
            }
            sleep_until(self.next_look().unwrap_or(*deadline).min(*deadline)).await;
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
        let is_wanted = match step.settling {
            Settling::Always | Settling::IfYoung => true,
            // A restart shows in the workload's status, so a calm app costs no request.
            Settling::IfRestarted => sighting::has_new_status(&live, self.timing.settle),
            Settling::None | Settling::FirstStatus => false,
        };
        if !is_wanted || !wants_pods(&live) || self.timing.settle.is_zero() {
            return;
        }
        let subject = Subject {
            step,
            latest: live,
            window: Window::default(),
            incidents: Incidents::default(),
            first_end: None,
            setback: None,
            obstacle: None,
            reported_reason: String::new(),
        };
        self.subjects.insert(step.id.clone(), subject);
    }

    fn unsettled(&self) -> Vec<ObjectId> {
        let unsettled = self.subjects.iter().filter(|(_, it)| !it.window.has_lasted(self.timing.settle));
        unsettled.map(|(id, _)| id.clone()).collect()
    }

    /// When the next look is due, if any workload is still settling.
    fn next_look(&self) -> Option<Instant> {
        let mut unsettled = self.subjects.values().filter(|it| !it.window.has_lasted(self.timing.settle)).peekable();
        unsettled.peek()?;
        let Some(looked_at) = self.looked_at else { return Some(Instant::now()) };
        let mut last_end = looked_at;
        for subject in unsettled {
            match subject.window.ends_at(self.timing.settle) {
                Some(end) if subject.obstacle.is_none() && self.read_failure.is_none() => last_end = last_end.max(end),
                _ => return Some(looked_at + SHORT_PAUSE),
            }
        }
        Some(last_end.min(looked_at + CALM_PAUSE))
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
        self.looked_at = Some(asked_at);
        self.read_failure = answer.as_ref().err().map(|rejection| rejection.message.clone());
        let Ok(mut sightings) = answer else { return };

        let mut reports = Vec::new();
        for (id, mut subject) in std::mem::take(&mut self.subjects) {
            let sighting = sightings.remove(&id);
            if subject.first_end.is_none() && sighting.as_ref().is_some_and(|it| self.is_proven(subject.step, it)) {
                continue;
            }
            reports.extend(self.observe(&mut subject, sighting, asked_at).map(|report| (id.clone(), report)));
            self.subjects.insert(id, subject);
        }
        // A look may be cancelled from here on. That loses a report, but a failure is found again by the next look.
        for (id, report) in reports {
            let Some(subject) = self.subjects.get(&id) else { continue };
            match report {
                Report::Warning(why) => self.reporter.warn(self.explain(subject, Diagnostic::warning, &why).await),
                Report::Failure(why) => self.fail(&id, &why).await,
            }
        }
    }

    /// Whether the pods of a workload that this run has not changed show that it needs no settling.
    fn is_proven(&self, step: &Step, sighting: &Sighting) -> bool {
        let settle = self.timing.settle;
        let is_calm = self.obstacle(step, sighting).is_none() && !sighting.has_restarted_within(settle);
        match step.settling {
            Settling::IfRestarted => is_calm,
            Settling::IfYoung => is_calm && !sighting.is_younger_than(settle),
            _ => false,
        }
    }

    /// Says why a workload is not ready, if it is not.
    fn obstacle(&self, step: &Step, sighting: &Sighting) -> Option<String> {
        let health = pause::assess(&self.rules, step, &sighting.workload).health;
        (health.status > Status::Suspended).then_some(health.message)
    }

    /// Takes in one workload's sighting, which is None if it is gone.
    fn observe(&self, subject: &mut Subject, sighting: Option<Sighting>, asked_at: Instant) -> Option<Report> {
        let now = Instant::now();
        let settle = self.timing.settle;
        let is_first_look = subject.first_end.is_none();
        subject.first_end.get_or_insert(now + settle);
        let Some(sighting) = sighting else {
            subject.window = Window::default();
            return Some(Report::Failure("was deleted by somebody else before it had settled".into()));
        };
        subject.latest = sighting.workload.clone();

        let pods = sighting.pods.as_deref().unwrap_or_default();
        subject.incidents.forget(|known| pods.iter().all(|pod| pod.name() != known.name()));
        for pod in pods {
            subject.incidents.note(pod.clone(), now);
        }
        let assessment = subject.incidents.assess(&subject.step.id, |_| true, now);
        let obstacle = self.obstacle(subject.step, &sighting);
        let mut setback = subject.window.observe(&sighting, obstacle.is_none(), asked_at, now);
        subject.obstacle = match subject.window.ends_at(settle) {
            Some(_) if obstacle.is_none() => None,
            _ => assessment.current.clone().or(obstacle),
        };
        // A pod that exits at once may be down again before the first look.
        if is_first_look
            && subject.obstacle.is_some()
            && let Some(text) = assessment.current
        {
            setback = Some(Setback { text, culprit: None });
        }
        if let Some(fatal) = assessment.fatal {
            return Some(Report::Failure(format!("does not stay up: {fatal}")));
        }

        let mut report = None;
        if let Some(setback) = setback {
            if subject.setback.is_none() {
                report = Some(Report::Warning(format!("has not stayed up: {}", setback.text)));
            }
            subject.setback = Some(setback);
        }
        self.report_wait(subject);
        report
    }

    /// Says what a workload that is not simply settling waits for, if that is new.
    fn report_wait(&self, subject: &mut Subject) {
        let reason = match (&subject.obstacle, &subject.setback) {
            (Some(obstacle), _) => self.plan.redactor.redact(obstacle),
            (None, None) if subject.reported_reason.is_empty() => return,
            (None, _) => "ready again; seeing that it stays up".into(),
        };
        if reason != subject.reported_reason {
            self.reporter.waiting(subject.step, reason.clone());
            subject.reported_reason = reason;
        }
    }

    async fn time_out(&mut self) {
        let timeout = humantime::format_duration(self.timing.timeout);
        for id in self.unsettled() {
            let Some(subject) = self.subjects.get(&id) else { continue };
            let why = match (&self.read_failure, &subject.obstacle, &subject.setback) {
                (Some(failure), _, _) => format!("it cannot be read: {failure}"),
                (None, Some(obstacle), None) => obstacle.clone(),
                (None, _, Some(setback)) => setback.text.clone(),
                // Only a first look that came late leaves a workload so.
                (None, None, None) => "its pods were not seen for long enough".into(),
            };
            self.fail(&id, &format!("has not settled after {timeout}: {why}")).await;
        }
    }

    async fn fail(&mut self, id: &ObjectId, why: &str) {
        let Some(subject) = self.subjects.get(id) else { return };
        let error = self.explain(subject, Diagnostic::error, why).await;
        self.reporter.failed_later(subject.step);
        self.problems.push(error);
        self.handover.failure.cancel();
    }

    /// Makes a diagnostic about a workload, with its evidence. `why` follows the workload's name.
    async fn explain(&self, subject: &Subject<'_>, make: fn(String) -> Diagnostic, why: &str) -> Diagnostic {
        let redactor = &self.plan.redactor;
        let mut notes = match subject.setback.as_ref().and_then(|setback| setback.culprit.as_ref()) {
            // A pod that is up between two crashes would not be found otherwise.
            Some((pod, trouble)) => evidence::of_pod(&self.cluster, pod, trouble, redactor).await.split_off(1),
            None => evidence::gather(&self.cluster, &subject.latest, redactor).await,
        };
        let why = redactor.redact(why);
        notes.retain(|note| !why.ends_with(note.as_str()));
        Diagnostic { notes, ..make(format!("{} {why}", subject.step.id)).at(subject.step.position()) }
    }
}

/// What a look has to tell the user of one workload. The text follows its name.
enum Report {
    Warning(String),
    Failure(String),
}

fn wants_pods(workload: &Object) -> bool {
    let wanted = workload.i64_at(&["spec", "replicas"]).or(workload.i64_at(&["status", "desiredNumberScheduled"]));
    let is_paused = workload.at(&["spec", "paused"]).and_then(Node::as_bool) == Some(true);
    wanted != Some(0) && !is_paused
}

/// Whether the pods of the app's `workloads` have all been up for `settle`, as far as their own dates tell.
pub(super) async fn have_settled(cluster: &Cluster, app: &App, workloads: &[Object], settle: Duration) -> bool {
    if settle.is_zero() {
        return true;
    }
    let Ok(sightings) = sight(cluster, app, &Vec::from_iter(workloads)).await else { return false };
    !sightings.values().any(|it| it.is_younger_than(settle) || it.has_restarted_within(NO_RESTART_FOR))
}
