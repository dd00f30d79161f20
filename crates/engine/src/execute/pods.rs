//! Watches the pods of slow workloads, so that one that keeps crashing fails the run long before the timeout.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;

use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll};
use tokio::time::Instant;
use windlass_health as health;
use windlass_manifest::Object;

use super::incidents::{Incidents, PodAssessment};
use crate::cluster::{Cluster, Collection, WatchEvent, WatchOptions};
use crate::evidence::{self, PodSelector};

/// How many workloads of a namespace get a watch of their own.
const SEPARATE_WATCHES: usize = 2;

/// What one watch covers.
#[derive(Clone)]
struct PodWatch {
    collection: Collection,
    selector: PodSelector,
}

/// Keeps track of the pods of some workloads.
pub(crate) struct PodMonitor {
    cluster: Cluster,
    watched: HashMap<Collection, Vec<PodSelector>>,
    events: SelectAll<BoxStream<'static, (PodWatch, WatchEvent)>>,
    replica_sets: Vec<Object>,
    incidents: Incidents,
}

impl PodMonitor {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            cluster: cluster.clone(),
            watched: HashMap::new(),
            events: SelectAll::new(),
            replica_sets: Vec::new(),
            incidents: Incidents::default(),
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
            // A watch from version 0 begins with what there is, and so spares a list.
            let options = WatchOptions {
                may_lag: true,
                from_version: Some("0".into()),
                ..WatchOptions::labels(selector.to_query())
            };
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
                WatchEvent::Deleted(object) => self.incidents.forget(|pod| pod.id() == object.id()),
                // Without pods the wait still works; it only says less.
                WatchEvent::Failed(_) => {}
            }
        }
        std::future::pending().await
    }

    /// Takes in a whole list, and forgets the pods that it would have if they still existed.
    fn note_list(&mut self, watch: &PodWatch, objects: Vec<Object>) {
        let listed: HashSet<_> = objects.iter().map(Object::id).collect();
        self.incidents.forget(|pod| {
            let id = pod.id();
            Collection::of(&id, "v1") == watch.collection && watch.selector.selects(pod) && !listed.contains(&id)
        });
        for object in objects {
            self.note(object);
        }
    }

    fn note(&mut self, object: Object) {
        if object.kind() == "Pod" {
            self.incidents.note(object, Instant::now());
        } else {
            self.replica_sets.retain(|known| known.metadata("uid") != object.metadata("uid"));
            self.replica_sets.push(object);
        }
    }

    pub fn assess(&mut self, workload: &Object) -> PodAssessment {
        let is_current = |pod: &Object| health::is_current_pod(workload, pod, &self.replica_sets);
        self.incidents.assess(&workload.id(), is_current, Instant::now())
    }
}
