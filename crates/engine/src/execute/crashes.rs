//! Watches the pods of slow workloads, so that one that keeps crashing fails the run long before the timeout.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll};
use tokio::time::Instant;
use windlass_health::{self as health, PodTrouble, TroubleKind};
use windlass_manifest::{Object, ObjectId};

use crate::cluster::{Collection, Filter, Sighting};
use crate::{Cluster, evidence};

/// A pod may crash once or twice while what it needs is starting. The kubelet's back-off reaches this in about 40 s.
const RESTARTS: i64 = 3;
/// For a pod that crashes slowly, or is already deep in back-off.
const CRASHING_FOR: Duration = Duration::from_secs(70);
/// Without a readiness probe, a pod counts as ready between two crashes.
const STAYS_UP_FOR: Duration = Duration::from_secs(10);
/// Trouble that passes sooner is not worth the user's attention.
const REPORTED_AFTER: Duration = Duration::from_secs(5);
/// Every pod is unready for a while. A volume that cannot be mounted shows as no more than that, and in its events.
const UNREADY_REPORTED_AFTER: Duration = Duration::from_secs(30);

const WATCHED_APART: usize = 2;

type Labels = Vec<(String, String)>;

struct Troubled {
    pod: Object,
    /// None while it is over.
    trouble: Option<PodTrouble>,
    kind: TroubleKind,
    since: Instant,
    first_restarts: i64,
    ended: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Assessment {
    /// What holds a pod up right now.
    pub current: Option<String>,
    /// The same, once for each workload and kind of trouble.
    pub to_report: Option<String>,
    pub fatal: Option<String>,
    pub crashed_lately: bool,
}

pub(crate) struct Crashes {
    cluster: Cluster,
    followed: HashMap<Collection, Vec<Labels>>,
    sightings: SelectAll<BoxStream<'static, (Collection, Labels, Sighting)>>,
    replica_sets: Vec<Object>,
    troubled: HashMap<ObjectId, Troubled>,
    reported: Vec<(ObjectId, TroubleKind)>,
}

impl Crashes {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            cluster: cluster.clone(),
            followed: HashMap::new(),
            sightings: SelectAll::new(),
            replica_sets: Vec::new(),
            troubled: HashMap::new(),
            reported: Vec::new(),
        }
    }

    /// Pods do not carry the app's label. The first workloads get a watch each, by their selectors, since a namespace
    /// may hold a thousand other apps; any further ones share a watch of the whole namespace.
    pub fn watch_pods_of(&mut self, workload: &Object) {
        let labels = workload.entries_at(&["spec", "selector", "matchLabels"]);
        let labels: Labels =
            labels.filter_map(|(key, value)| Some((key.to_string(), value.as_str()?.into()))).collect();
        for collection in evidence::pod_collections(workload) {
            let watches = self.followed.entry(collection.clone()).or_default();
            if !watches.iter().any(|watched| watched.is_empty() || *watched == labels) {
                let labels = if watches.len() < WATCHED_APART { labels.clone() } else { Labels::new() };
                watches.push(labels.clone());
                let selector = labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",");
                let stream =
                    self.cluster.follow(collection.clone(), Filter { may_lag: true, ..Filter::labels(selector) });
                self.sightings.push(stream.map(move |sighting| (collection.clone(), labels.clone(), sighting)).boxed());
            }
        }
    }

    /// Takes in what the watches bring, for as long as it is polled.
    pub async fn listen<Never>(&mut self) -> Never {
        while let Some((collection, labels, sighting)) = self.sightings.next().await {
            match sighting {
                Sighting::Listed(objects) => {
                    let present: HashSet<_> = objects.iter().map(Object::id).collect();
                    let is_selected = |pod: &Object| labels.iter().all(|(key, value)| pod.label(key) == Some(value));
                    let is_covered =
                        |id: &ObjectId, pod: &Object| Collection::of(id, "v1") == collection && is_selected(pod);
                    self.troubled.retain(|id, it| !is_covered(id, &it.pod) || present.contains(id));
                    objects.into_iter().for_each(|object| self.note(object));
                }
                Sighting::Changed(object) => self.note(object),
                Sighting::Deleted(object) => drop(self.troubled.remove(&object.id())),
                // Without pods the wait still works; it only says less.
                Sighting::Failed(_) => {}
            }
        }
        std::future::pending().await
    }

    fn note(&mut self, object: Object) {
        if object.kind() != "Pod" {
            self.replica_sets.retain(|known| known.metadata("uid") != object.metadata("uid"));
            return self.replica_sets.push(object);
        }
        let (id, now) = (object.id(), Instant::now());
        let trouble = health::pod_trouble(&object).filter(|_| !object.is_terminating());
        let before = self.troubled.remove(&id).filter(|before| before.pod.metadata("uid") == object.metadata("uid"));
        let troubled = match (before, trouble) {
            (None, None) => return,
            (Some(before), None) => {
                Troubled { pod: object, trouble: None, ended: before.ended.or(Some(now)), ..before }
            }
            // Between two crashes a pod may be merely unready; it is still the same crash loop.
            (Some(before), Some(trouble)) if before.kind == trouble.kind || before.kind == TroubleKind::CrashLoop => {
                Troubled { pod: object, trouble: Some(trouble), ended: None, ..before }
            }
            (_, Some(trouble)) => {
                let (kind, first_restarts) = (trouble.kind, trouble.restarts);
                Troubled { pod: object, trouble: Some(trouble), kind, since: now, first_restarts, ended: None }
            }
        };
        self.troubled.insert(id, troubled);
    }

    pub fn assess(&mut self, workload: &Object) -> Assessment {
        let mut assessment = Assessment::default();
        let mut pods: Vec<_> = self
            .troubled
            .iter()
            .filter(|(_, it)| health::is_current_pod(workload, &it.pod, &self.replica_sets))
            .collect();
        pods.sort_by_key(|(id, _)| *id);
        for (_, troubled) in pods {
            let is_crash = troubled.kind == TroubleKind::CrashLoop;
            assessment.crashed_lately |= is_crash && troubled.ended.is_none_or(|ended| ended.elapsed() < STAYS_UP_FOR);
            let Some(trouble) = troubled.trouble.as_ref() else {
                continue;
            };
            let text = evidence::describe(&troubled.pod, trouble);
            let keeps_crashing = trouble.restarts >= RESTARTS.max(troubled.first_restarts + 1)
                || troubled.since.elapsed() >= CRASHING_FOR;
            if trouble.hopeless || (trouble.kind == TroubleKind::CrashLoop && keeps_crashing) {
                assessment.fatal.get_or_insert_with(|| text.clone());
            }
            let news = (workload.id(), trouble.kind);
            let is_merely_unready = trouble.kind == TroubleKind::NotReady;
            let patience = if is_merely_unready { UNREADY_REPORTED_AFTER } else { REPORTED_AFTER };
            if troubled.since.elapsed() >= patience && !self.reported.contains(&news) {
                self.reported.push(news);
                assessment.to_report = Some(text.clone());
            }
            if !is_merely_unready {
                assessment.current.get_or_insert(text);
            }
        }
        assessment
    }
}
