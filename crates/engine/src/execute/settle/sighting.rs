//! Reads workloads together with their pods.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use windlass_health::{self as health, TroubleKind};
use windlass_manifest::{Object, ObjectId};
use windlass_plan::{App, Rejection};

use crate::cluster::{Cluster, Collection};
use crate::evidence::{PodSelector, pod_collections};
use crate::observe;

/// Up to this many objects of a kind are read one by one, since a namespace may hold a thousand other apps. For more, one list
/// serves them all.
const SEPARATE_READS: usize = 2;

/// A workload at one moment.
pub(crate) struct Sighting {
    pub workload: Object,
    /// The pods of its present revision, or None if they may not be listed.
    pub pods: Option<Vec<Object>>,
}

impl Sighting {
    pub fn has_crashing_pod(&self) -> bool {
        self.pods.iter().flatten().filter_map(health::pod_trouble).any(|trouble| trouble.kind == TroubleKind::CrashLoop)
    }

    /// How much longer the pods have to stay up until each has outlived the run that ended in its last crash.
    pub fn time_to_outlive_crashes(&self) -> Duration {
        let now = Timestamp::now();
        self.pods.iter().flatten().map(|pod| health::time_to_outlive_crash(pod, now)).max().unwrap_or_default()
    }

    /// Whether a pod is down after a crash, or may be between two.
    pub fn may_be_in_crash_loop(&self) -> bool {
        self.has_crashing_pod() || !self.time_to_outlive_crashes().is_zero()
    }

    pub fn has_ready_pod(&self) -> bool {
        self.pods.iter().flatten().any(|pod| health::ready_since(pod).is_some())
    }

    /// Whether a pod has a container that was restarted within the last `period`.
    pub fn has_restarted_within(&self, period: Duration) -> bool {
        self.pods.iter().flatten().filter_map(health::restarted_at).any(|at| is_within(period, at))
    }

    /// Whether a pod has become ready within the last `period`. Without pods, any change of the status counts.
    pub fn is_younger_than(&self, period: Duration) -> bool {
        match &self.pods {
            Some(pods) => pods.iter().filter_map(health::ready_since).any(|since| is_within(period, since)),
            None => has_new_status(&self.workload, period),
        }
    }
}

/// Whether the object's controller has written its status within the last `period`.
pub(super) fn has_new_status(workload: &Object, period: Duration) -> bool {
    health::status_written_at(workload).is_some_and(|at| is_within(period, at))
}

/// Whether `time` is less than `period` ago, or in the future by this machine's clock.
pub(in crate::execute) fn is_within(period: Duration, time: Timestamp) -> bool {
    Timestamp::now().duration_since(time).as_secs_f64() < period.as_secs_f64()
}

/// Reads the present state of the app's `workloads`. One that is gone is left out.
pub(crate) async fn sight(
    cluster: &Cluster,
    app: &App,
    workloads: &[&Object],
) -> Result<HashMap<ObjectId, Sighting>, Rejection> {
    let (current, members) = futures::try_join!(read_again(cluster, app, workloads), read_members(cluster, workloads))?;
    let mut sightings = HashMap::new();
    for workload in current {
        let pods = match &members {
            _ if workload.is("", "Pod") => Some(vec![workload.clone()]),
            Some(members) => Some(members.current_pods_of(&workload)),
            None => None,
        };
        sightings.insert(workload.id(), Sighting { workload, pods });
    }
    Ok(sightings)
}

/// Reads the present state of some of the app's objects. One that is gone is left out.
pub(super) async fn read_again(cluster: &Cluster, app: &App, objects: &[&Object]) -> Result<Vec<Object>, Rejection> {
    let mut by_collection = BTreeMap::<Collection, BTreeSet<ObjectId>>::new();
    for object in objects {
        let id = object.id();
        by_collection.entry(Collection::of(&id, object.version())).or_default().insert(id);
    }
    let selector = &observe::selector(app);
    let reads = by_collection.into_iter().map(|(collection, mut ids)| async move {
        let mut found = Vec::new();
        if ids.len() > SEPARATE_READS {
            found = cluster.list(&collection, Some(("labelSelector", selector))).await?.objects;
            found.retain(|object| ids.remove(&object.id()));
        }
        // An object that the list lacks may only have lost its label.
        let rest = try_join_all(ids.iter().map(|id| cluster.get(id, &collection.version))).await?;
        found.extend(rest.into_iter().flatten());
        Ok::<_, Rejection>(found)
    });
    Ok(try_join_all(reads).await?.concat())
}

/// The pods and ReplicaSets that some workloads may have.
#[derive(Default)]
struct Members {
    pods: BTreeMap<ObjectId, Object>,
    replica_sets: Vec<Object>,
}

impl Members {
    fn current_pods_of(&self, workload: &Object) -> Vec<Object> {
        let selector = PodSelector::of(workload);
        let replica_sets: Vec<_> = self.replica_sets.iter().filter(|set| selector.selects(set)).cloned().collect();
        let selected = self.pods.values().filter(|pod| selector.selects(pod));
        selected.filter(|pod| health::is_current_pod(workload, pod, &replica_sets)).cloned().collect()
    }
}

/// Returns None if pods or ReplicaSets may not be listed.
async fn read_members(cluster: &Cluster, workloads: &[&Object]) -> Result<Option<Members>, Rejection> {
    let mut selectors = BTreeMap::<Collection, Vec<PodSelector>>::new();
    for workload in workloads.iter().filter(|workload| !workload.is("", "Pod")) {
        for collection in pod_collections(workload) {
            selectors.entry(collection).or_default().push(PodSelector::of(workload));
        }
    }
    let mut lists = Vec::new();
    for (collection, selectors) in &selectors {
        for query in PodSelector::to_few_queries(selectors) {
            lists.push(async move { cluster.list(collection, Some(("labelSelector", &query))).await });
        }
    }
    let listings = match try_join_all(lists).await {
        Err(rejection) if rejection.code == 403 => return Ok(None),
        listings => listings?,
    };
    let mut members = Members::default();
    for object in listings.into_iter().flat_map(|listing| listing.objects) {
        if object.kind() == "Pod" {
            members.pods.insert(object.id(), object);
        } else {
            members.replica_sets.push(object);
        }
    }
    Ok(Some(members))
}
