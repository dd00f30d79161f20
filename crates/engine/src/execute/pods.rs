//! Watches the pods of slow workloads, so that one that keeps crashing fails the run long before the timeout.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll};
use tokio::time::Instant;
use windlass_health::{self as health, PodTrouble, TroubleKind};
use windlass_manifest::{Object, ObjectId};

use crate::cluster::{Cluster, Collection, WatchEvent, WatchOptions};
use crate::evidence::{self, PodSelector};

/// This many restarts are fatal. A pod may crash once or twice while what it needs is starting, and the kubelet's
/// back-off reaches three in about 40 s.
const FATAL_RESTARTS: i64 = 3;
/// A crash loop of this length is fatal too. That catches a pod that crashes slowly, or is already deep in back-off.
const FATAL_CRASH_LOOP: Duration = Duration::from_secs(70);
/// A pod that has crashed must stay up this long. Without a readiness probe, it counts as ready between two crashes.
const STAYS_UP_FOR: Duration = Duration::from_secs(10);
/// Trouble is reported after this long. What passes sooner is not worth the user's attention.
const REPORTED_AFTER: Duration = Duration::from_secs(5);
/// A pod that is merely unready is reported after this long, since every pod is for a while. A volume that cannot be
/// mounted shows as no more than that, and in the pod's events.
const UNREADY_REPORTED_AFTER: Duration = Duration::from_secs(30);
/// How many workloads of a namespace get a watch of their own.
const SEPARATE_WATCHES: usize = 2;

/// What one watch covers.
#[derive(Clone)]
struct PodWatch {
    collection: Collection,
    selector: PodSelector,
}

/// A pod that is in trouble, or was.
struct PodIncident {
    pod: Object,
    /// The present trouble, or None while the pod is well.
    trouble: Option<PodTrouble>,
    /// The kind of trouble with which the incident began.
    kind: TroubleKind,
    began: Instant,
    restarts_at_start: i64,
    recovered_at: Option<Instant>,
}

impl PodIncident {
    fn has_crashed_lately(&self) -> bool {
        self.kind == TroubleKind::CrashLoop && self.recovered_at.is_none_or(|at| at.elapsed() < STAYS_UP_FOR)
    }

    fn is_fatal(&self, trouble: &PodTrouble) -> bool {
        let keeps_crashing = trouble.restarts >= FATAL_RESTARTS.max(self.restarts_at_start + 1)
            || self.began.elapsed() >= FATAL_CRASH_LOOP;
        trouble.hopeless || (trouble.kind == TroubleKind::CrashLoop && keeps_crashing)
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

/// Keeps track of the pods of some workloads.
pub(crate) struct PodMonitor {
    cluster: Cluster,
    watched: HashMap<Collection, Vec<PodSelector>>,
    events: SelectAll<BoxStream<'static, (PodWatch, WatchEvent)>>,
    replica_sets: Vec<Object>,
    incidents: HashMap<ObjectId, PodIncident>,
    /// Each workload with each kind of trouble that has been reported of it.
    reported: Vec<(ObjectId, TroubleKind)>,
}

impl PodMonitor {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            cluster: cluster.clone(),
            watched: HashMap::new(),
            events: SelectAll::new(),
            replica_sets: Vec::new(),
            incidents: HashMap::new(),
            reported: Vec::new(),
        }
    }

    /// Starts to watch the pods of `workload`, unless a watch covers them already.
    ///
    /// Pods do not carry the app's label. The first workloads get a watch each, by their selectors, since a namespace
    /// may hold a thousand other apps. Any further ones share a watch of the whole namespace.
    pub fn watch_pods_of(&mut self, workload: &Object) {
        let wanted = PodSelector::of(workload);
        for collection in evidence::pod_collections(workload) {
            let selectors = self.watched.entry(collection.clone()).or_default();
            if selectors.iter().any(|selector| selector.selects_all() || *selector == wanted) {
                continue;
            }
            let selector = if selectors.len() < SEPARATE_WATCHES { wanted.clone() } else { PodSelector::default() };
            selectors.push(selector.clone());
            let options = WatchOptions { may_lag: true, ..WatchOptions::labels(selector.to_query()) };
            let stream = self.cluster.watch_collection(collection.clone(), options);
            let watch = PodWatch { collection, selector };
            self.events.push(stream.map(move |event| (watch.clone(), event)).boxed());
        }
    }

    /// Takes in what the watches bring, for as long as it is polled.
    pub async fn listen(&mut self) -> Infallible {
        while let Some((watch, event)) = self.events.next().await {
            match event {
                WatchEvent::Listed(objects) => self.note_list(&watch, objects),
                WatchEvent::Changed(object) => self.note(object),
                WatchEvent::Deleted(object) => {
                    self.incidents.remove(&object.id());
                }
                // Without pods the wait still works; it only says less.
                WatchEvent::Failed(_) => {}
            }
        }
        std::future::pending().await
    }

    /// Takes in a whole list, and forgets the pods that it would have if they still existed.
    fn note_list(&mut self, watch: &PodWatch, objects: Vec<Object>) {
        let listed: HashSet<_> = objects.iter().map(Object::id).collect();
        self.incidents.retain(|id, incident| {
            let is_covered = Collection::of(id, "v1") == watch.collection && watch.selector.selects(&incident.pod);
            !is_covered || listed.contains(id)
        });
        for object in objects {
            self.note(object);
        }
    }

    fn note(&mut self, object: Object) {
        if object.kind() == "Pod" {
            self.note_pod(object);
        } else {
            self.replica_sets.retain(|known| known.metadata("uid") != object.metadata("uid"));
            self.replica_sets.push(object);
        }
    }

    fn note_pod(&mut self, pod: Object) {
        let id = pod.id();
        let now = Instant::now();
        let trouble = if pod.is_terminating() { None } else { health::pod_trouble(&pod) };
        let before = self.incidents.remove(&id).filter(|before| before.pod.metadata("uid") == pod.metadata("uid"));
        let incident = match (before, trouble) {
            (None, None) => return,
            (Some(before), None) => {
                PodIncident { pod, trouble: None, recovered_at: before.recovered_at.or(Some(now)), ..before }
            }
            // Between two crashes a pod may be merely unready; it is still the same crash loop.
            (Some(before), Some(trouble)) if before.kind == trouble.kind || before.kind == TroubleKind::CrashLoop => {
                PodIncident { pod, trouble: Some(trouble), recovered_at: None, ..before }
            }
            (_, Some(trouble)) => PodIncident {
                pod,
                kind: trouble.kind,
                began: now,
                restarts_at_start: trouble.restarts,
                recovered_at: None,
                trouble: Some(trouble),
            },
        };
        self.incidents.insert(id, incident);
    }

    pub fn assess(&mut self, workload: &Object) -> PodAssessment {
        let mut incidents: Vec<_> = self.incidents.iter().collect();
        incidents.retain(|(_, incident)| health::is_current_pod(workload, &incident.pod, &self.replica_sets));
        incidents.sort_by_key(|(id, _)| *id);
        let mut assessment = PodAssessment::default();
        for (_, incident) in incidents {
            assessment.has_crashed_lately |= incident.has_crashed_lately();
            let Some(trouble) = &incident.trouble else { continue };
            let text = evidence::describe(&incident.pod, trouble);
            if incident.is_fatal(trouble) {
                assessment.fatal.get_or_insert_with(|| text.clone());
            }
            let is_merely_unready = trouble.kind == TroubleKind::NotReady;
            let reported_after = if is_merely_unready { UNREADY_REPORTED_AFTER } else { REPORTED_AFTER };
            let report = (workload.id(), trouble.kind);
            if incident.began.elapsed() >= reported_after && !self.reported.contains(&report) {
                self.reported.push(report);
                assessment.to_report = Some(text.clone());
            }
            if !is_merely_unready {
                assessment.current.get_or_insert(text);
            }
        }
        assessment
    }
}
