//! Remembers since when each pod has been in trouble, and says when that is past hope.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;
use windlass_health::{self as health, PodTrouble, TroubleKind};
use windlass_manifest::{Object, ObjectId};

use crate::evidence;

/// This many restarts are fatal. A pod may crash once or twice while what it needs is starting, and the kubelet's
/// back-off reaches three in about 40 s.
const FATAL_RESTARTS: i64 = 3;
/// A crash loop of this length is fatal too. That catches a pod that crashes slowly, or is already deep in back-off.
const FATAL_CRASH_LOOP: Duration = Duration::from_secs(70);
/// An image is given up once its registry has denied having it for this long. Until then it may be being pushed.
const FATAL_DENIAL: Duration = Duration::from_secs(90);
/// A pod that has crashed must stay up this long. Without a readiness probe, it counts as ready between two crashes.
const STAYS_UP_FOR: Duration = Duration::from_secs(10);
/// Trouble is reported after this long. What passes sooner is not worth the user's attention.
const REPORTED_AFTER: Duration = Duration::from_secs(5);
/// A pod that is merely unready is reported after this long, since every pod is for a while. A volume that cannot be
/// mounted shows as no more than that, and in the pod's events.
const UNREADY_REPORTED_AFTER: Duration = Duration::from_secs(30);

/// A pod that is in trouble, or was.
struct Incident {
    pod: Object,
    /// The present trouble, or None while the pod is well.
    trouble: Option<PodTrouble>,
    /// The kind of trouble with which the incident began.
    kind: TroubleKind,
    began: Instant,
    restarts_at_start: i64,
    recovered_at: Option<Instant>,
    /// Since when every answer of the registry has been that it lacks the image.
    denied_since: Option<Instant>,
}

impl Incident {
    fn has_crashed_lately(&self, now: Instant) -> bool {
        self.kind == TroubleKind::CrashLoop && self.recovered_at.is_none_or(|at| now - at < STAYS_UP_FOR)
    }

    /// Says why the pod will never be ready, if that is known. `text` describes its trouble.
    fn fatal(&self, trouble: &PodTrouble, text: &str, now: Instant) -> Option<String> {
        if self.denied_since.is_some_and(|since| now - since >= FATAL_DENIAL) {
            return Some(format!("the registry has denied having its image for {}s: {text}", FATAL_DENIAL.as_secs()));
        }
        let has_crashed_often = trouble.restarts >= FATAL_RESTARTS.max(self.restarts_at_start + 1);
        // A container that runs again may only be slow to become ready.
        let has_crashed_long = now - self.began >= FATAL_CRASH_LOOP && !trouble.is_running;
        let keeps_crashing = trouble.kind == TroubleKind::CrashLoop && (has_crashed_often || has_crashed_long);
        (trouble.hopeless || keeps_crashing).then(|| text.into())
    }
}

/// How the pods of one workload are doing.
#[derive(Default)]
pub(crate) struct PodAssessment {
    /// What holds a pod up right now.
    pub current: Option<String>,
    /// Trouble that has lasted long enough to be reported. It is given once for each workload and kind of trouble.
    pub to_report: Option<String>,
    /// Why a pod will never be ready.
    pub fatal: Option<String>,
    pub has_crashed_lately: bool,
}

#[derive(Default)]
pub(super) struct Incidents {
    by_pod: HashMap<ObjectId, Incident>,
    /// Each workload with each kind of trouble that has been reported of it.
    reported: HashSet<(ObjectId, TroubleKind)>,
}

impl Incidents {
    /// Takes in the latest state of a pod.
    pub fn note(&mut self, pod: Object, now: Instant) {
        let id = pod.id();
        let trouble = if pod.is_terminating() { None } else { health::pod_trouble(&pod) };
        let before = self.by_pod.remove(&id).filter(|before| before.pod.metadata("uid") == pod.metadata("uid"));
        let mut incident = match (before, trouble) {
            (None, None) => return,
            (Some(before), None) => {
                Incident { pod, trouble: None, recovered_at: before.recovered_at.or(Some(now)), ..before }
            }
            // Between two crashes a pod may be merely unready; it is still the same crash loop.
            (Some(before), Some(trouble)) if before.kind == trouble.kind || before.kind == TroubleKind::CrashLoop => {
                Incident { pod, trouble: Some(trouble), recovered_at: None, ..before }
            }
            (_, Some(trouble)) => Incident {
                pod,
                kind: trouble.kind,
                began: now,
                restarts_at_start: trouble.restarts,
                recovered_at: None,
                denied_since: None,
                trouble: Some(trouble),
            },
        };
        incident.denied_since = match incident.trouble.as_ref().map_or(Some(false), |trouble| trouble.is_image_absent) {
            Some(true) => incident.denied_since.or(Some(now)),
            Some(false) => None,
            None => incident.denied_since,
        };
        self.by_pod.insert(id, incident);
    }

    /// Forgets the pods for which `is_gone` holds.
    pub fn forget(&mut self, is_gone: impl Fn(&Object) -> bool) {
        self.by_pod.retain(|_, incident| !is_gone(&incident.pod));
    }

    /// Sums up the pods of `workload`, which are those for which `is_its_own` holds.
    pub fn assess(&mut self, workload: &ObjectId, is_its_own: impl Fn(&Object) -> bool, now: Instant) -> PodAssessment {
        let mut incidents: Vec<_> = self.by_pod.iter().filter(|(_, incident)| is_its_own(&incident.pod)).collect();
        incidents.sort_by_key(|(id, _)| *id);
        let mut assessment = PodAssessment::default();
        for (_, incident) in incidents {
            assessment.has_crashed_lately |= incident.has_crashed_lately(now);
            let Some(trouble) = &incident.trouble else { continue };
            let text = evidence::describe(&incident.pod, trouble);
            if assessment.fatal.is_none() {
                assessment.fatal = incident.fatal(trouble, &text, now);
            }
            let is_merely_unready = trouble.kind == TroubleKind::NotReady;
            let reported_after = if is_merely_unready { UNREADY_REPORTED_AFTER } else { REPORTED_AFTER };
            if now - incident.began >= reported_after && self.reported.insert((workload.clone(), trouble.kind)) {
                assessment.to_report = Some(text.clone());
            }
            if !is_merely_unready {
                assessment.current.get_or_insert(text);
            }
        }
        assessment
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn waiting(reason: &str, message: &str) -> Value {
        json!({"state": {"waiting": {"reason": reason, "message": message}}})
    }

    fn crashed(state: &str, restarts: i64) -> Value {
        json!({"state": {state: {}}, "lastState": {"terminated": {"exitCode": 1}}, "restartCount": restarts})
    }

    /// Whether the pod is past hope at the second `end`, after its container has had these states from these seconds.
    fn is_fatal(states: &[(u64, Value)], end: u64) -> bool {
        let start = Instant::now();
        let mut incidents = Incidents::default();
        for (second, state) in states {
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"},
                "status": {"phase": "Running", "containerStatuses": [state]}});
            incidents.note(pod.into(), start + Duration::from_secs(*second));
        }
        incidents.assess(&ObjectId::default(), |_| true, start + Duration::from_secs(end)).fatal.is_some()
    }

    #[test]
    fn what_is_past_hope() {
        let absent = || waiting("ErrImagePull", "failed to resolve reference: example.com/web:2: not found");
        let backing_off = || waiting("ImagePullBackOff", "Back-off pulling image \"example.com/web:2\"");
        let away = || waiting("ErrImagePull", "dial tcp 192.0.2.1:443: connect: connection refused");
        let private = || waiting("ErrImagePull", "repository does not exist or may require authorization");
        for (why, states, end, want) in [
            ("an image that may be being pushed", vec![(0, absent()), (1, backing_off())], 89, false),
            ("an image that is absent", vec![(0, absent()), (1, backing_off()), (40, absent())], 90, true),
            ("a login that may yet come", vec![(0, private())], 900, false),
            ("a registry that is away", vec![(0, away()), (1, backing_off())], 900, false),
            ("a registry that was away in between", vec![(0, absent()), (20, away()), (40, absent())], 120, false),
            ("an image that has come", vec![(0, absent()), (20, json!({"state": {"running": {}}}))], 120, false),
            ("a malformed name", vec![(0, waiting("InvalidImageName", "invalid reference format"))], 0, true),
            ("two restarts", vec![(0, crashed("waiting", 0)), (30, crashed("waiting", 2))], 60, false),
            ("three restarts", vec![(0, crashed("waiting", 0)), (40, crashed("waiting", 3))], 40, true),
            ("a deep back-off", vec![(0, crashed("waiting", 7))], 70, true),
            ("a slow start after one crash", vec![(0, crashed("running", 1))], 200, false),
        ] {
            assert_eq!(is_fatal(&states, end), want, "{why}");
        }
    }
}
