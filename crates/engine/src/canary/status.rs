//! What `status` shows of canaries. Its JSON is a public format.

use std::collections::HashMap;

use serde::Serialize;
use windlass_manifest::{Object, ObjectId};
use windlass_plan::Record;
use windlass_rollout::analysis::Measurement;
use windlass_rollout::argo::{self, RolloutStatus};
use windlass_rollout::{CanaryPosition, Track};

use super::sight::pods_of;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CanaryRunStatus {
    /// Why it was withdrawn.
    pub withdrawn: Option<String>,
    pub deployments: Vec<CanaryStatus>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CanaryStatus {
    #[serde(flatten)]
    pub position: CanaryPosition,
    pub available_pods: i64,
    pub stable_pods: i64,
    pub available_stable_pods: i64,
    /// The latest of each metric, the oldest first.
    pub measurements: Vec<Measurement>,
}

pub(crate) fn release_status(record: &Record, live: &HashMap<ObjectId, Object>) -> Option<CanaryRunStatus> {
    let progress = &record.canary.as_ref()?.progress;
    let describe = |(track, position): (&Track, CanaryPosition)| {
        let (canary, stable) = (pods_of(live.get(&track.canary_id())), pods_of(live.get(&track.deployment)));
        let runs = track.analysis.iter().map(|(_, run)| run).chain(&track.background);
        let mut measurements: Vec<_> = runs.flat_map(|run| &run.metrics).flat_map(|it| it.recent.clone()).collect();
        measurements.sort_by_key(|measurement| measurement.at);
        CanaryStatus {
            position,
            available_pods: canary.available,
            stable_pods: stable.replicas,
            available_stable_pods: stable.available,
            measurements,
        }
    };
    Some(CanaryRunStatus {
        withdrawn: progress.withdrawal.as_ref().map(|withdrawal| withdrawal.reason.clone()),
        deployments: progress.tracks.iter().zip(progress.positions()).map(describe).collect(),
    })
}

pub(crate) fn rollout_statuses(record: &Record, live: &HashMap<ObjectId, Object>) -> Vec<RolloutStatus> {
    record.inventory.keys().filter(|id| argo::is_rollout(id)).filter_map(|id| live.get(id)).map(argo::status).collect()
}
