//! Takes the measurements that are due, each in a task of its own, so that a slow server holds up nothing else.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde_json::json;
use tokio::task::{AbortHandle, JoinSet};
use windlass_health::{self as health, Status, TroubleKind};
use windlass_manifest::{Object, ObjectId};
use windlass_plan::Redactor;
use windlass_rollout::analysis::{Analysis, Late, LateValues, Measurement, Metric, Probe, Verdict};
use windlass_rollout::{Canary, Progress, Slot, Step, Track};

use super::http;
use super::sight::read;
use crate::cluster::Collection;
use crate::{Cluster, Emit, Event, evidence};

const LOOK_AT_JOBS_EVERY: Duration = Duration::from_millis(500);

/// Names one measurement.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    track: usize,
    slot: Slot,
    started: Timestamp,
    metric: usize,
    number: i64,
}

struct Due<'a> {
    key: Key,
    track: &'a Track,
    analysis: &'a Analysis,
    metric: &'a Metric,
}

pub(super) struct Measurer {
    cluster: Cluster,
    /// The candidate's, whose Secrets may be newer than the cluster's.
    objects: Vec<Object>,
    pub redactor: Redactor,
    tasks: JoinSet<(Key, Measurement)>,
    running: HashMap<Key, AbortHandle>,
    /// Each is made once, since a Job cannot be changed.
    jobs: HashMap<Key, Result<Object, String>>,
}

fn due<'a>(progress: &'a Progress, canaries: &'a [Canary]) -> Vec<Due<'a>> {
    let (mut all, now) = (Vec::new(), Timestamp::now());
    for (index, (track, canary)) in progress.tracks.iter().zip(canaries).enumerate().filter(|_| progress.is_analysing())
    {
        for (slot, analysis, run) in track.runs(canary) {
            let metrics = run
                .due(analysis, now)
                .into_iter()
                .filter_map(|at| Some((at, analysis.metrics.get(at)?, run.metrics.get(at)?)));
            all.extend(metrics.map(|(at, metric, tally)| {
                let key = Key { track: index, slot, started: run.started, metric: at, number: tally.taken };
                Due { key, track, analysis, metric }
            }));
        }
    }
    all
}

fn job_id(deployment: &ObjectId, distinction: &str) -> ObjectId {
    use sha2::{Digest, Sha256};
    let stem: String = deployment.name.chars().take(40).collect();
    let hash: String = hex::encode(Sha256::digest(format!("{deployment} {distinction}"))).chars().take(10).collect();
    ObjectId::new("batch", "Job", &deployment.namespace, &format!("{}-analysis-{hash}", stem.trim_end_matches('.')))
}

/// A Job for each of the canary's metrics that runs one, to be dry-run.
pub(super) fn sample_jobs(canary: &Canary) -> Vec<Object> {
    let of_steps = canary.steps.iter().filter_map(|step| if let Step::Analysis(it) = step { Some(it) } else { None });
    let analyses = of_steps.chain(canary.background.as_ref().map(|(_, analysis)| analysis));
    let metrics = analyses.flat_map(|analysis| analysis.metrics.iter().map(move |metric| (analysis, metric)));
    let sample = |(index, (analysis, metric)): (usize, (&Analysis, &Metric))| {
        let late = analysis.late.keys().map(|name| (name.clone(), "sample".into())).collect();
        metric.job(&job_id(&canary.id(), &index.to_string()), &late)
    };
    metrics.enumerate().filter_map(sample).collect()
}

impl Measurer {
    pub fn new(cluster: &Cluster, objects: Vec<Object>, redactor: Redactor) -> Self {
        let (tasks, running, jobs) = Default::default();
        Self { cluster: cluster.clone(), objects, redactor, tasks, running, jobs }
    }

    /// Enters the measurements that have arrived.
    pub fn collect(&mut self, progress: &mut Progress, canaries: &[Canary], emit: Emit<'_>) {
        while let Some(ended) = self.tasks.try_join_next() {
            let Ok((key, measurement)) = ended else { continue };
            self.running.remove(&key);
            let Some(analysis) =
                due(progress, canaries).iter().find(|due| due.key == key).map(|due| due.analysis.clone())
            else {
                continue;
            };
            let Some(track) = progress.tracks.get_mut(key.track) else { continue };
            emit(Event::Measured { object: track.deployment.clone(), measurement: measurement.clone() });
            track.run_mut(key.slot).into_iter().for_each(|run| run.record(&analysis, key.metric, measurement.clone()));
        }
    }

    /// The Jobs that have to exist now.
    pub async fn jobs(&mut self, progress: &Progress, canaries: &[Canary]) -> Vec<Object> {
        let (mut earlier, mut wanted) = (std::mem::take(&mut self.jobs), Vec::new());
        for due in due(progress, canaries).into_iter().filter(|due| due.metric.is_job()) {
            let Key { slot, started, metric, number, .. } = due.key;
            let id = job_id(&due.track.deployment, &format!("{slot:?} {started} {metric} {number}"));
            let job = match earlier.remove(&due.key) {
                Some(job) => job,
                None => self.late_values(&due).await.map(|late| due.metric.job(&id, &late).unwrap_or_default()),
            };
            wanted.extend(job.iter().cloned());
            self.jobs.insert(due.key, job);
        }
        wanted
    }

    /// Starts the measurements that are due, and stops those that no longer are. The Jobs must exist.
    pub async fn launch(&mut self, progress: &Progress, canaries: &[Canary]) {
        let all = due(progress, canaries);
        self.running.extract_if(|key, _| all.iter().all(|due| due.key != *key)).for_each(|(_, task)| task.abort());
        for due in all {
            if self.running.contains_key(&due.key) {
                continue;
            }
            let (key, metric, cluster) = (due.key, due.metric.clone(), self.cluster.clone());
            let task = if metric.is_job() {
                let (Some(job), redactor) = (self.jobs.get(&key).cloned(), self.redactor.clone()) else { continue };
                self.tasks.spawn(async move { (key, by_job(&cluster, &metric, job, &redactor).await) })
            } else {
                let (late, redactor) = (self.late_values(&due).await, self.redactor.clone());
                let namespace = due.track.deployment.namespace.clone();
                self.tasks.spawn(async move { (key, by_http(&cluster, &namespace, &metric, late, &redactor).await) })
            };
            self.running.insert(key, task);
        }
    }

    async fn late_values(&mut self, due: &Due<'_>) -> Result<LateValues, String> {
        let mut values = LateValues::new();
        for (name, late) in &due.analysis.late {
            let value = match late {
                Late::Secret { name, key } => self.secret(&due.track.deployment.namespace, name, key).await,
                Late::StableHash => template_hash(&self.cluster, &due.track.deployment).await,
                Late::CanaryHash => template_hash(&self.cluster, &due.track.canary_id()).await,
            };
            values.insert(name.clone(), value.map_err(|why| format!("the argument `{name}` has no value: {why}"))?);
        }
        Ok(values)
    }

    async fn secret(&mut self, namespace: &str, name: &str, key: &str) -> Result<String, String> {
        let id = ObjectId::new("", "Secret", namespace, name);
        let secret = match self.objects.iter().find(|object| object.id() == id) {
            Some(secret) => secret.clone(),
            None => read(&self.cluster, &id).await.map_err(|why| why.message)?.ok_or(format!("there is no {id}"))?,
        };
        let decoded = || String::from_utf8(STANDARD.decode(secret.str_at(&["data", key])?).ok()?).ok();
        let value = secret.str_at(&["stringData", key]).map(String::from).or_else(decoded);
        let value = value.ok_or(format!("{id} has no text under the key {key}"))?;
        // A server may echo it as it stood in the URL.
        let in_query = form_urlencoded::byte_serialize(value.as_bytes()).collect::<String>();
        let spellings =
            json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"plain": value, "query": in_query}});
        self.redactor = self.redactor.learning([&secret, &spellings.into()]);
        Ok(value)
    }
}

async fn template_hash(cluster: &Cluster, deployment: &ObjectId) -> Result<String, String> {
    let sets = Collection::new("apps", "v1", "ReplicaSet", &deployment.namespace);
    let sets = cluster.list_metadata(&sets, None).await.map_err(|rejection| rejection.message)?;
    let is_its = |set: &&Object| {
        set.items_at(&["metadata", "ownerReferences"]).iter().any(|it| it.str_at(&["name"]) == Some(&deployment.name))
    };
    let revision = |set: &&Object| set.annotation("deployment.kubernetes.io/revision")?.parse::<u64>().ok();
    let hash = sets.iter().filter(is_its).max_by_key(revision).and_then(|set| set.label("pod-template-hash"));
    hash.map(String::from).ok_or(format!("{deployment} has no ReplicaSet"))
}

async fn by_http(
    cluster: &Cluster,
    namespace: &str,
    metric: &Metric,
    late: Result<LateValues, String>,
    redactor: &Redactor,
) -> Measurement {
    let error = |why: &str| metric.measurement(Verdict::Error, None, Some(redactor.redact(why)), Timestamp::now());
    match late.and_then(|late| Ok((metric.probe(&late, Timestamp::now())?, late))) {
        Ok((Probe::Http(probe), late)) => {
            let answer = http::ask(cluster, namespace, &probe).await;
            metric.measure(&probe, answer, &late, &|text| redactor.redact(text), Timestamp::now())
        }
        Ok((Probe::Job, _)) => error("it is no HTTP request"),
        Err(why) => error(&why),
    }
}

async fn by_job(cluster: &Cluster, metric: &Metric, job: Result<Object, String>, redactor: &Redactor) -> Measurement {
    let outcome = async {
        let id = job?.id();
        loop {
            let live = read(cluster, &id).await.map_err(|why| why.message)?.ok_or(format!("{id} was deleted"))?;
            let health = health::assess(&live);
            let verdict = match health.status {
                Status::Healthy => return Ok((Verdict::Successful, format!("{id} completed"), None)),
                Status::Degraded => Some((Verdict::Failed, format!("{id} failed: {}", health.message))),
                _ => lacks_image(cluster, &id)
                    .await
                    .then(|| (Verdict::Inconclusive, format!("{id} cannot pull its image"))),
            };
            if let Some((verdict, value)) = verdict {
                let notes = evidence::gather(cluster, &live, redactor).await;
                return Ok::<_, String>((
                    verdict,
                    value,
                    notes.iter().map(|note| note.trim()).map(String::from).reduce(|a, b| a + " " + &b),
                ));
            }
            tokio::time::sleep(LOOK_AT_JOBS_EVERY).await;
        }
    };
    match outcome.await {
        Ok((verdict, value, remark)) => {
            metric.measurement(verdict, Some(redactor.redact(&value)), remark, Timestamp::now())
        }
        Err(why) => metric.measurement(Verdict::Error, None, Some(redactor.redact(&why)), Timestamp::now()),
    }
}

async fn lacks_image(cluster: &Cluster, job: &ObjectId) -> bool {
    let (pods, selector) = (Collection::new("", "v1", "Pod", &job.namespace), format!("job-name={}", job.name));
    let pods = cluster.list(&pods, Some(("labelSelector", &selector))).await.map(|it| it.objects).unwrap_or_default();
    pods.iter().filter_map(health::pod_trouble).any(|trouble| trouble.kind == TroubleKind::ImagePull)
}
