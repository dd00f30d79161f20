//! The time through which one workload's pods have stayed up.
//!
//! A pod's status counts its restarts and dates its readiness. So two sightings tell all that has happened in between,
//! and no watch has to stay open, or can miss a crash.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use windlass_health::{self as health, PodTrouble, TroubleKind};
use windlass_manifest::Object;

use super::sighting::Sighting;
use crate::evidence;

/// Why a window has ended before its time.
#[derive(Clone)]
pub(crate) struct Setback {
    pub text: String,
    /// The pod that is to blame, if one is.
    pub culprit: Option<(Object, PodTrouble)>,
    /// The pods have only been replaced, as by a restart. That is no fault, but the new ones have to settle.
    pub is_replacement: bool,
}

impl Setback {
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), culprit: None, is_replacement: false }
    }
}

#[derive(Clone, Copy)]
struct PodState {
    restarts: i64,
    ready_since: Option<Timestamp>,
    /// The pod was there when the window was opened.
    is_original: bool,
}

#[derive(Default)]
pub(crate) struct Window {
    /// When the window was opened. It is None until the workload is ready, and again after each setback.
    opened_at: Option<Instant>,
    /// When the latest sighting was asked for, if that found the workload ready.
    confirmed_at: Option<Instant>,
    /// The pods of the window, by their UIDs.
    pods: HashMap<String, PodState>,
    /// The least that the window lasts, so that each pod outlives the run that ended in its last crash.
    shortest: Duration,
    /// How many pods were ready when the window was opened.
    ready_at_opening: usize,
    /// The workload's resourceVersion when the window was opened.
    version: Option<String>,
}

impl Window {
    /// Takes in a sighting that was asked for at `asked_at`, and answered at `now`. Returns what has ended the window,
    /// if anything has. A new one opens as soon as the workload is ready.
    pub fn observe(&mut self, sighting: &Sighting, is_ready: bool, asked_at: Instant, now: Instant) -> Option<Setback> {
        let pods = sighting.pods.as_deref().unwrap_or_default();
        let setback = if self.opened_at.is_some() { self.setback(sighting, is_ready) } else { None };
        if setback.is_some() {
            self.opened_at = None;
        }
        let ready_pods = pods.iter().filter(|pod| self.is_original(pod) && health::ready_since(pod).is_some()).count();
        // A pod that an autoscaler adds may find no room. That says nothing against those which have stayed up.
        let has_only_grown = self.opened_at.is_some() && ready_pods >= self.ready_at_opening.max(1);
        // A workload's own status lags behind its pods'.
        let is_ready = (is_ready || has_only_grown) && !sighting.has_crashing_pod();
        let opens = self.opened_at.is_none() && is_ready;
        if opens {
            self.opened_at = Some(now);
            self.version = sighting.workload.metadata("resourceVersion").map(String::from);
            self.ready_at_opening = pods.iter().filter_map(health::ready_since).count();
            self.shortest = sighting.time_to_outlive_crashes();
            self.pods.clear();
        }
        for pod in pods {
            let is_original = opens || self.is_original(pod);
            let state =
                PodState { restarts: health::restarts(pod), ready_since: health::ready_since(pod), is_original };
            self.pods.insert(uid(pod).into(), state);
        }
        self.confirmed_at = is_ready.then_some(asked_at);
        setback
    }

    /// Whether the latest sighting has found the workload ready.
    pub fn is_ready(&self) -> bool {
        self.confirmed_at.is_some()
    }

    /// How long the window has to last: `period`, or longer after a crash.
    pub fn length(&self, period: Duration) -> Duration {
        if self.opened_at.is_some() { period.max(self.shortest) } else { period }
    }

    /// When the window will have lasted for `period`, if it is open.
    pub fn ends_at(&self, period: Duration) -> Option<Instant> {
        Some(self.opened_at? + self.length(period))
    }

    /// Whether the workload has been seen to stay up for `period`.
    pub fn has_lasted(&self, period: Duration) -> bool {
        self.ends_at(period).zip(self.confirmed_at).is_some_and(|(end, confirmed_at)| confirmed_at >= end)
    }

    /// Pods that are added or removed are no setback, since an autoscaler does that.
    fn setback(&self, sighting: &Sighting, is_ready: bool) -> Option<Setback> {
        let Some(pods) = &sighting.pods else {
            if sighting.workload.metadata("resourceVersion") == self.version.as_deref() {
                return None;
            }
            return Some(Setback::new("its status has changed, and its pods may not be listed"));
        };
        for pod in pods {
            let before = self.pods.get(uid(pod));
            let has_restarted = health::restarts(pod) > before.map_or(0, |before| before.restarts);
            let was_ready_since = before.and_then(|before| before.ready_since);
            if !has_restarted && was_ready_since.is_none_or(|since| health::ready_since(pod) == Some(since)) {
                continue;
            }
            let mut trouble = health::pod_trouble(pod).filter(|trouble| trouble.kind != TroubleKind::NotReady);
            if trouble.is_none() && has_restarted {
                trouble = health::last_crash(pod);
            }
            let trouble = trouble.unwrap_or_else(|| PodTrouble::new(TroubleKind::NotReady, "lost its readiness"));
            let text = evidence::describe(pod, &trouble);
            return Some(Setback { culprit: Some((pod.clone(), trouble)), ..Setback::new(&text) });
        }
        if is_ready && !pods.is_empty() && !pods.iter().any(|pod| self.is_original(pod)) {
            return Some(Setback { is_replacement: true, ..Setback::new("its pods have been replaced") });
        }
        None
    }

    fn is_original(&self, pod: &Object) -> bool {
        self.pods.get(uid(pod)).is_some_and(|state| state.is_original)
    }
}

fn uid(pod: &Object) -> &str {
    pod.metadata("uid").unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Reads a pod such as `a0@5`: its name, its restarts, and the second since which it is ready, or `-`.
    fn pod(text: &str) -> Object {
        let (name, rest) = text.split_at(1);
        let (restarts, since) = rest.split_once('@').unwrap();
        let restarts: i64 = restarts.parse().unwrap();
        let ready = match since.parse() {
            Ok(second) => {
                json!({"type": "Ready", "status": "True", "lastTransitionTime": Timestamp::from_second(second).unwrap()})
            }
            Err(_) => json!({"type": "Ready", "status": "False"}),
        };
        let last = if restarts > 0 { json!({"terminated": {"exitCode": 1}}) } else { json!({}) };
        let container = json!({"name": "main", "restartCount": restarts, "ready": since != "-",
            "state": {"running": {}}, "lastState": last});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "uid": name},
            "status": {"phase": "Running", "conditions": [ready], "containerStatuses": [container]}})
        .into()
    }

    /// Plays one sighting each five seconds, and says of each whether it is a setback, settled, or neither.
    fn play(sightings: &[&str]) -> String {
        let start = Instant::now();
        let mut window = Window::default();
        let mut verdicts = Vec::new();
        for (index, text) in (0..).zip(sightings) {
            let version = text.strip_prefix("version ");
            let pods = version.is_none().then(|| text.split(' ').map(pod).collect());
            let workload = json!({"metadata": {"resourceVersion": version}}).into();
            let now = start + Duration::from_secs(5 * index);
            let setback = window.observe(&Sighting { workload, pods }, !text.contains('-'), now, now);
            verdicts.push(match setback {
                Some(_) => "setback",
                None if window.has_lasted(Duration::from_secs(10)) => "settled",
                None => "wait",
            });
        }
        verdicts.join(" ")
    }

    #[test]
    fn a_window_is_as_long_as_a_pod_needs_to_outlive_its_crash() {
        let now = Timestamp::now();
        let ahead = |seconds| now + Duration::from_secs(seconds);
        let mut pod = pod("a1@0");
        let last = json!({"terminated": {"startedAt": ahead(100), "finishedAt": ahead(135)}});
        let container = json!({"state": {"running": {"startedAt": ahead(140)}}, "lastState": last, "ready": true});
        pod.set_at(&["status", "containerStatuses"], json!([container]));
        let mut window = Window::default();
        window.observe(
            &Sighting { workload: Object::default(), pods: Some(vec![pod]) },
            true,
            Instant::now(),
            Instant::now(),
        );
        assert_eq!(window.length(Duration::from_secs(10)).as_secs(), 39);
        assert_eq!(window.length(Duration::from_secs(60)).as_secs(), 60);
    }

    #[test]
    fn a_window_lasts_only_while_every_pod_stays_up() {
        for (why, sightings, want) in [
            ("nothing happens", &["a0@0", "a0@0", "a0@0"][..], "wait wait settled"),
            ("a restart from before", &["a1@0", "a1@0", "a1@0"], "wait wait settled"),
            ("a restart between sightings", &["a0@0", "a1@0", "a1@0", "a1@0"], "wait setback wait settled"),
            ("a probe that failed between them", &["a0@0", "a0@0", "a0@9"], "wait wait setback"),
            ("one pod of two", &["a0@0 b0@0", "a0@0 b0@-", "a0@0 b0@9", "a0@0 b0@9"], "wait setback wait wait"),
            ("a crash after settling", &["a0@0", "a0@0", "a0@0", "a1@14"], "wait wait settled setback"),
            ("scaling up", &["a0@0", "a0@0 b0@-", "a0@0 b0@-"], "wait wait settled"),
            ("a replacement that does not start", &["a0@0 b0@0", "a0@0 c0@-", "a0@0 c0@-"], "wait wait wait"),
            ("scaling down", &["a0@0 b0@0", "a0@0", "a0@0"], "wait wait settled"),
            ("an added pod that crashes", &["a0@0", "a0@0", "a0@0 b1@9"], "wait wait setback"),
            ("the only pod is replaced", &["a0@0", "b0@-", "b0@9", "b0@9"], "wait wait setback wait"),
            ("not ready at first", &["a0@-", "a0@4", "a0@4", "a0@4"], "wait wait wait settled"),
            ("no pods to be seen", &["version 1", "version 1", "version 1"], "wait wait settled"),
            ("no pods, and a change", &["version 1", "version 1", "version 2"], "wait wait setback"),
        ] {
            assert_eq!(play(sightings), want, "{why}");
        }
    }
}
