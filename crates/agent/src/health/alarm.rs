//! Decides when an app's health is worth somebody's attention, and when that has ended. Time is an argument.

use std::time::Duration;

use tokio::time::Instant;
use windlass_deploy::AppHealth;
use windlass_health::{Concern, Status};

/// How long a failure has to last.
const FAILED_FOR: Duration = Duration::from_secs(1);
/// How long trouble has to last that ordinary operation also shows for a moment.
const SUSPECT_FOR: Duration = Duration::from_secs(5);
/// How long the app's cluster has to be out of sight. An API server that restarts must not page for all of its apps.
const UNSEEN_FOR: Duration = Duration::from_secs(30);
/// How long a change has to make no progress.
const STUCK_FOR: Duration = Duration::from_secs(5 * 60);
/// How long an app that is still changing has to work before its outage is over.
const WORKING_FOR: Duration = Duration::from_secs(5);
/// How soon a lasting outage is reported again. Kubernetes keeps an Event for an hour.
const REPEATED_AFTER: Duration = Duration::from_secs(30 * 60);

/// What has to be said.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Unhealthy,
    Recovered,
}

#[derive(Default)]
pub(crate) struct Alarm {
    /// The last report of the present outage, if there is one.
    reported: Option<Report>,
    troubled_since: Option<Instant>,
    well_since: Option<Instant>,
    /// How far a change has come, and since when it has been there.
    progress: Option<(String, Instant)>,
    /// An earlier process has reported an outage, and not its end.
    has_inherited_outage: bool,
}

#[derive(Clone, Copy)]
struct Report {
    at: Instant,
    /// Whether any report of this outage has said that the app is Degraded.
    is_degraded: bool,
}

impl Alarm {
    pub fn is_raised(&self) -> bool {
        self.reported.is_some()
    }

    /// Has the next recovery reported, though this alarm has not reported the outage.
    pub fn inherit_outage(&mut self) {
        self.has_inherited_outage = true;
    }

    /// Takes in how the app is doing `now`. `has_lasted` says that a run has waited for it in vain already.
    pub fn update(&mut self, health: &AppHealth, has_lasted: bool, now: Instant) -> Option<Signal> {
        let is_stuck = self.is_stuck(health, now);
        if health.concern >= Concern::Unseen || is_stuck {
            self.well_since = None;
            let since = *self.troubled_since.get_or_insert(now);
            let is_due = has_lasted || is_stuck || now - since >= grace(health);
            return if is_due { self.raise(health.status, now) } else { None };
        }
        self.troubled_since = None;
        // Pods that are starting are no outage, and not yet the end of one.
        if health.concern == Concern::Starting {
            self.well_since = None;
            return None;
        }
        let since = *self.well_since.get_or_insert(now);
        if health.concern != Concern::None && now - since < WORKING_FOR {
            return None;
        }
        let was_reported = self.reported.take().is_some();
        let was_inherited = std::mem::take(&mut self.has_inherited_outage);
        (was_reported || was_inherited).then_some(Signal::Recovered)
    }

    /// Whether the app has been Progressing for long, with nothing to show for it.
    ///
    /// A Job may run as long as it likes, and a run has a timeout of its own.
    fn is_stuck(&mut self, health: &AppHealth, now: Instant) -> bool {
        let is_job =
            health.culprit.as_ref().is_some_and(|id| id.is("batch", "Job") || id.is("argoproj.io", "Workflow"));
        if health.concern != Concern::Changing
            || health.status != Status::Progressing
            || is_job
            || health.is_being_written
        {
            self.progress = None;
            return false;
        }
        match &self.progress {
            Some((reason, since)) if *reason == health.reason => now - *since >= STUCK_FOR,
            _ => {
                self.progress = Some((health.reason.clone(), now));
                false
            }
        }
    }

    fn raise(&mut self, status: Status, now: Instant) -> Option<Signal> {
        let mut is_degraded = status == Status::Degraded;
        if let Some(earlier) = self.reported {
            let has_worsened = is_degraded && !earlier.is_degraded;
            if !has_worsened && now - earlier.at < REPEATED_AFTER {
                return None;
            }
            is_degraded |= earlier.is_degraded;
        }
        self.reported = Some(Report { at: now, is_degraded });
        Some(Signal::Unhealthy)
    }
}

/// How long this trouble has to last before it is reported.
fn grace(health: &AppHealth) -> Duration {
    match health.concern {
        Concern::Failed => FAILED_FOR,
        Concern::Unseen => UNSEEN_FOR,
        _ => SUSPECT_FOR,
    }
}

#[cfg(test)]
mod tests {
    use windlass_manifest::ObjectId;

    use super::*;

    /// Plays spans such as `failed:3`, in seconds, and returns each signal with its second.
    fn signals(spans: &str) -> String {
        let start = Instant::now();
        let mut alarm = Alarm::default();
        let mut second = 0;
        let mut signals = Vec::new();
        for span in spans.split_whitespace() {
            if span == "inherited" {
                alarm.inherit_outage();
                continue;
            }
            let (word, length) = span.split_once(':').unwrap();
            let (status, concern) = match word {
                "healthy" => (Status::Healthy, Concern::None),
                "changing" | "written" => (Status::Progressing, Concern::Changing),
                "starting" => (Status::Progressing, Concern::Starting),
                "suspect" => (Status::Progressing, Concern::Suspect),
                "unseen" => (Status::Unknown, Concern::Unseen),
                _ => (Status::Degraded, Concern::Failed),
            };
            let culprit = Some(ObjectId::new("apps", "Deployment", "shop", "web"));
            let is_being_written = word == "written";
            let health = AppHealth { status, concern, culprit, is_being_written, ..AppHealth::unknown(span.into()) };
            for _ in 0..length.parse().unwrap() {
                if let Some(signal) = alarm.update(&health, false, start + Duration::from_secs(second)) {
                    signals.push(format!("{signal:?}@{second}"));
                }
                second += 1;
            }
        }
        signals.join(" ")
    }

    #[test]
    fn an_outage_and_its_end_are_told_once_and_ordinary_change_never() {
        for (spans, want) in [
            ("healthy:5 failed:60 healthy:5", "Unhealthy@6 Recovered@65"),
            ("changing:200 changing:201 starting:50 suspect:4 unseen:20 healthy:1", ""),
            ("suspect:10 failed:10 suspect:10 failed:10", "Unhealthy@5 Unhealthy@10"),
            ("failed:5 starting:30 changing:10", "Unhealthy@1 Recovered@40"),
            ("unseen:40 healthy:1", "Unhealthy@30 Recovered@40"),
            ("changing:400 healthy:1", "Unhealthy@300 Recovered@400"),
            ("written:400 suspect:10 written:10", "Unhealthy@405 Recovered@415"),
            ("inherited healthy:5", "Recovered@0"),
            ("inherited failed:5 healthy:5", "Unhealthy@1 Recovered@5"),
            ("failed:4000", "Unhealthy@1 Unhealthy@1801 Unhealthy@3601"),
        ] {
            assert_eq!(signals(spans), want, "{spans}");
        }
    }

    #[test]
    fn the_end_of_each_outage_is_told_at_once_however_many_there_are() {
        let told = signals(&"failed:5 healthy:5 ".repeat(20));
        assert!(told.ends_with("Unhealthy@181 Recovered@185 Unhealthy@191 Recovered@195"), "{told}");
    }
}
