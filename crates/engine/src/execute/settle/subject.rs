//! One workload that is settling: what each look at it means, and what the user is told.

use std::time::Duration;

use tokio::time::Instant;
use windlass_health::LONGEST_RUN_IN_A_LOOP;
use windlass_manifest::{Diagnostic, Node, Object};
use windlass_plan::{Plan, Redactor, Settling, Step};

use super::sighting::{Sighting, has_new_status};
use super::window::{Setback, Window};
use crate::cluster::Cluster;
use crate::evidence;
use crate::execute::incidents::Incidents;

/// What a look has to tell the user of a workload. The text follows its name.
pub(super) enum Report {
    Warning(String),
    Failure(String),
}

pub(super) struct Subject<'a> {
    pub step: &'a Step,
    /// The workload as it was when it became ready.
    pub ready: Object,
    latest: Object,
    /// When the workload was last seen.
    pub seen_at: Instant,
    /// The run has not started its pods, and nothing speaks against them. It is looked at only along with others.
    is_excused: bool,
    /// How long the pods must stay up.
    settle: Duration,
    window: Window,
    incidents: Incidents,
    /// When the first settling ends. It is None until the first look.
    first_end: Option<Instant>,
    /// The latest setback.
    setback: Option<Setback>,
    /// A setback has been more than a replacement of the pods.
    has_failed_once: bool,
    /// Why the workload is not ready, if the latest look has found it so.
    obstacle: Option<String>,
    reported_reason: String,
}

impl<'a> Subject<'a> {
    /// Returns None for a workload that has no pods to settle.
    pub fn new(step: &'a Step, live: Object, settle: Duration) -> Option<Self> {
        if !starts_pods(&live) {
            return None;
        }
        // A restart shows in the workload's status, so a calm app costs no request.
        let is_calm = !has_new_status(&live, settle.max(LONGEST_RUN_IN_A_LOOP));
        Some(Self {
            step,
            is_excused: step.settling == Settling::IfRestarted && is_calm,
            ready: live.clone(),
            latest: live,
            seen_at: Instant::now(),
            settle,
            window: Window::default(),
            incidents: Incidents::default(),
            first_end: None,
            setback: None,
            has_failed_once: false,
            obstacle: None,
            reported_reason: String::new(),
        })
    }

    pub fn has_settled(&self) -> bool {
        self.is_excused || self.window.has_lasted(self.settle)
    }

    /// Whether the workload is back to waiting.
    pub fn is_set_back(&self) -> bool {
        self.setback.is_some() && !self.has_settled()
    }

    /// When the workload will have settled. It is None while the workload is not ready.
    pub fn ends_at(&self) -> Option<Instant> {
        if self.obstacle.is_some() { None } else { self.window.ends_at(self.settle) }
    }

    /// How much of the first settling is left.
    pub fn first_settling_left(&self, now: Instant) -> Duration {
        if self.is_excused { Duration::ZERO } else { self.first_end.map_or(self.settle, |end| end - now) }
    }

    /// Whether a workload that this run has not changed needs no settling. One that is only scaling needs none.
    fn is_excused_by(&self, sighting: &Sighting, is_healthy: bool) -> bool {
        let is_old_enough = match self.step.settling {
            _ if self.first_end.is_some() => return false,
            _ if self.is_excused => true,
            Settling::IfRestarted => true,
            Settling::IfYoung => !sighting.is_younger_than(self.settle),
            Settling::Always | Settling::None | Settling::FirstStatus => return false,
        };
        let has_crashed = sighting.may_be_in_crash_loop() || sighting.has_restarted_within(self.settle);
        is_old_enough && !has_crashed && (is_healthy || sighting.has_ready_pod())
    }

    /// Says that the workload is gone.
    pub fn lose(&mut self) -> Report {
        self.is_excused = false;
        self.window = Window::default();
        Report::Failure("was deleted during the run, by a hook or by somebody else".into())
    }

    /// Takes in a sighting that was asked for at `asked_at`. `obstacle` says why it is not healthy, if it is not.
    pub fn observe(
        &mut self,
        sighting: Sighting,
        obstacle: Option<String>,
        plan: &Plan,
        asked_at: Instant,
    ) -> Option<Report> {
        let now = Instant::now();
        self.seen_at = now;
        self.is_excused = self.is_excused_by(&sighting, obstacle.is_none());
        if self.is_excused {
            return None;
        }
        let is_first_look = self.first_end.is_none();
        self.latest = sighting.workload.clone();
        if let Some(how) = plan.overruling(self.step, &self.ready, &self.latest) {
            self.window = Window::default();
            return Some(Report::Failure(how.into()));
        }
        if self.has_failed_once && !starts_pods(&self.latest) {
            self.window = Window::default();
            return Some(Report::Failure("has not stayed up, and was then stopped by somebody else".into()));
        }

        let pods = sighting.pods.as_deref().unwrap_or_default();
        self.incidents.forget(|known| pods.iter().all(|pod| pod.name() != known.name()));
        for pod in pods {
            self.incidents.note(pod.clone(), now);
        }
        let assessment = self.incidents.assess(&self.step.id, |_| true, now);
        let mut setback = self.window.observe(&sighting, obstacle.is_none(), asked_at, now);
        self.first_end.get_or_insert(now + self.window.length(self.settle));
        self.obstacle = if self.window.is_ready() { None } else { assessment.current.clone().or(obstacle) };
        // A pod that exits at once may be down again before the first look.
        if is_first_look
            && self.obstacle.is_some()
            && let Some(text) = assessment.current
        {
            setback = Some(Setback::new(&text));
        }

        if let Some(fatal) = assessment.fatal {
            // The pod is down now, and its present state says more than the one at the setback.
            self.setback = None;
            return Some(Report::Failure(format!("does not stay up: {fatal}")));
        }
        let setback = setback?;
        let text = format!("has not stayed up: {}", setback.text);
        let is_first_failure = !setback.is_replacement && !self.has_failed_once;
        self.has_failed_once |= is_first_failure;
        self.setback = Some(setback);
        is_first_failure.then_some(Report::Warning(text))
    }

    /// Says what the workload waits for, if that is new and more than its first settling.
    pub fn new_wait_reason(&mut self) -> Option<String> {
        let reason = match &self.obstacle {
            Some(obstacle) => obstacle.clone(),
            None if self.window.length(self.settle) > self.settle => {
                "a pod has crashed before; seeing that it stays up for longer than it did then".into()
            }
            None if self.setback.is_none() && self.reported_reason.is_empty() => return None,
            None => "ready again; seeing that it stays up".into(),
        };
        if reason == self.reported_reason {
            return None;
        }
        self.reported_reason = reason.clone();
        Some(reason)
    }

    /// Says why the workload has not settled by the deadline.
    pub fn why_unsettled(&self) -> &str {
        match (&self.setback, &self.obstacle) {
            (Some(setback), _) => &setback.text,
            (None, Some(obstacle)) => obstacle,
            // Only a first look that came late leaves a workload so.
            (None, None) => "its pods were not seen for long enough",
        }
    }

    /// Turns a report into a diagnostic, with its evidence.
    pub async fn explain(&self, report: &Report, cluster: &Cluster, redactor: &Redactor) -> Diagnostic {
        let mut notes = match self.setback.as_ref().and_then(|setback| setback.culprit.as_ref()) {
            // A pod that is up between two crashes would not be found otherwise.
            Some((pod, trouble)) => evidence::of_pod(cluster, pod, trouble, redactor).await,
            None => evidence::gather(cluster, &self.latest, redactor).await,
        };
        let text = |why: &str| format!("{} {}", self.step.id, redactor.redact_to_line(why));
        let diagnostic = match report {
            Report::Warning(why) => Diagnostic::warning(text(why)),
            Report::Failure(why) => Diagnostic::error(text(why)),
        };
        notes.retain(|note| !diagnostic.message.ends_with(note.as_str()));
        Diagnostic { notes, ..diagnostic.at(self.step.position()) }
    }
}

/// Whether a workload is to have pods, and may start them.
fn starts_pods(workload: &Object) -> bool {
    let wanted = workload.i64_at(&["spec", "replicas"]).or(workload.i64_at(&["status", "desiredNumberScheduled"]));
    let is_paused = workload.at(&["spec", "paused"]).and_then(Node::as_bool) == Some(true);
    wanted != Some(0) && !is_paused
}
