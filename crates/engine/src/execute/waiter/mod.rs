//! Waits, by watching, until the objects of a wave are healthy and its hooks have ended.

pub(super) mod first_status;
mod judge;
mod report;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::stream::{BoxStream, SelectAll};
use futures::{FutureExt, StreamExt};
use judge::Readiness;
use tokio::time::{Instant, sleep_until};
use windlass_health::HealthRules;
use windlass_manifest::{Object, ObjectId};
use windlass_plan::{FailedHook, Plan, Step, Wait, Wave, runs_to_completion};

use super::pods::PodMonitor;
use super::settle::Handover;
use super::verdict::Verdict;
use super::{Reporter, Timing, steps_with_failure_hooks};
use crate::cluster::{Cluster, Collection, WatchEvent, WatchOptions};
use crate::event::{Problems, SettlingFor};
use crate::evidence::StorageClasses;
use crate::observe;

/// Pods are watched once the wait has lasted this long, so that a quick rollout costs no request for them.
const PODS_AFTER: Duration = Duration::from_millis(1500);
/// Objects are judged at least this often, since time alone can change their readiness.
const JUDGE_EVERY: Duration = Duration::from_millis(250);

/// An object that is waited for.
struct Awaited<'a> {
    step: &'a Step,
    /// The object as the run's write, or its plan, has found it.
    written: Object,
    latest: Object,
    is_gone: bool,
    /// The verdict on `latest`, and when it was given.
    verdict: Option<(Verdict, Instant)>,
    degraded_since: Option<Instant>,
    was_reported_degraded: bool,
    /// Since when a pause by hand has kept the new pods from starting.
    held_since: Option<Instant>,
    /// The reason for the wait that was last reported. It is empty until there has been one.
    reported_reason: String,
}

impl Awaited<'_> {
    fn is_hook(&self) -> bool {
        self.step.wait == Wait::Outcome
    }

    fn collection(&self) -> Collection {
        Collection::of(&self.latest.id(), self.latest.version())
    }
}

/// Why objects are waited for.
pub(super) enum Purpose<'a> {
    Wave {
        /// Where the objects go to settle once they are ready. A wave that follows settling has none.
        handover: Option<Handover<'a>>,
        /// Whether at most a prune follows, so that an object that was told to pause holds nothing up.
        is_last: bool,
    },
    /// The objects were healthy a while ago, and have been reported as done.
    Review,
}

impl<'a> Purpose<'a> {
    fn handover(&self) -> Option<&Handover<'a>> {
        match self {
            Self::Wave { handover, .. } => handover.as_ref(),
            Self::Review => None,
        }
    }

    fn is_review(&self) -> bool {
        matches!(self, Self::Review)
    }

    fn is_last(&self) -> bool {
        matches!(self, Self::Wave { is_last: true, .. } | Self::Review)
    }
}

pub(super) struct WaitResult<'a> {
    pub passed: Vec<&'a Step>,
    /// Why steps have failed.
    pub problems: Problems,
    pub failed_hooks: Vec<FailedHook>,
}

pub(super) struct Waiter<'a> {
    cluster: Cluster,
    plan: &'a Plan,
    rules: HealthRules,
    reporter: Reporter<'a>,
    timing: Timing,
    purpose: Purpose<'a>,
    awaited: HashMap<ObjectId, Awaited<'a>>,
    watched: HashSet<Collection>,
    events: SelectAll<BoxStream<'static, (Collection, WatchEvent)>>,
    listed_before_writes: HashMap<ObjectId, Object>,
    watch_failures: HashMap<Collection, String>,
    /// The StorageClasses, which are read once a claim is waited for.
    storage_classes: Option<StorageClasses>,
    /// Whether objects of each collection are known to get a status.
    gets_status: HashMap<Collection, bool>,
    /// Since when only first statuses have been waited for. That is a settling, and outside the timeout.
    settling_since: Option<Instant>,
    pods: PodMonitor,
    began: Instant,
    failed_hooks: Vec<FailedHook>,
}

impl<'a> Waiter<'a> {
    pub fn new(
        cluster: &Cluster,
        plan: &'a Plan,
        reporter: Reporter<'a>,
        timing: Timing,
        purpose: Purpose<'a>,
    ) -> Self {
        Self {
            cluster: cluster.clone(),
            plan,
            rules: plan.record_update.record().health_rules(),
            reporter,
            timing,
            purpose,
            awaited: HashMap::new(),
            watched: HashSet::new(),
            events: SelectAll::new(),
            listed_before_writes: HashMap::new(),
            watch_failures: HashMap::new(),
            storage_classes: None,
            gets_status: HashMap::new(),
            settling_since: None,
            pods: PodMonitor::new(cluster),
            began: Instant::now(),
            failed_hooks: Vec::new(),
        }
    }

    /// Starts to watch the wave's Jobs and the like before they are written. A Job's TTL may remove it the moment it
    /// ends, and a watch that starts before the Job does cannot miss the outcome.
    pub async fn watch_short_lived(&mut self, wave: &Wave) {
        let is_short_lived =
            |step: &&Step| step.wait != Wait::Nothing && step.is_change() && runs_to_completion(&step.id);
        let steps: Vec<_> = wave.steps().filter(is_short_lived).collect();
        for step in steps {
            let collection = Collection::of(&step.id, &step.version);
            if self.watched.contains(&collection) {
                continue;
            }
            let mut stream = self.open_watch(&collection, None);
            if let Some(WatchEvent::Listed(objects)) = stream.next().await {
                self.listed_before_writes.extend(objects.into_iter().map(|object| (object.id(), object)));
                self.add_watch(collection, stream);
            }
        }
    }

    /// Watches the app's objects in `collection`: by name if the plan has only one of that kind, or else by label.
    ///
    /// `written` is an object as this run has just left it. If it is the only one, the watch needs no list first.
    fn open_watch(&self, collection: &Collection, written: Option<&Object>) -> BoxStream<'static, WatchEvent> {
        let mut of_kind = steps_with_failure_hooks(self.plan).filter(|step| step.id.group_kind() == collection.kind);
        let options = match (of_kind.next(), of_kind.next()) {
            (Some(only), None) => WatchOptions {
                from_version: written.and_then(|object| object.metadata("resourceVersion")).map(String::from),
                ..WatchOptions::named(&only.id.name)
            },
            _ => WatchOptions::labels(observe::selector(&self.plan.app)),
        };
        self.cluster.watch_collection(collection.clone(), options)
    }

    fn add_watch(&mut self, collection: Collection, stream: BoxStream<'static, WatchEvent>) {
        self.watched.insert(collection.clone());
        self.events.push(stream.map(move |event| (collection.clone(), event)).boxed());
    }

    /// Adds a step to wait for. `written` is the server's answer to its last write, if it had any.
    pub fn add(&mut self, step: &'a Step, written: Option<Object>) {
        let latest = written.or_else(|| self.listed_before_writes.remove(&step.id)).or_else(|| step.live.clone());
        let Some(latest) = latest else { return };
        let awaited = Awaited {
            step,
            written: latest.clone(),
            latest,
            is_gone: false,
            verdict: None,
            degraded_since: None,
            was_reported_degraded: false,
            held_since: None,
            reported_reason: String::new(),
        };
        self.awaited.insert(awaited.latest.id(), awaited);
    }

    /// Waits until all steps have passed, one has failed, a settling workload has, or it is `deadline`.
    pub async fn wait(mut self, deadline: &mut Instant) -> WaitResult<'a> {
        let mut passed = Vec::new();
        let mut problems = Vec::new();
        self.began = Instant::now();
        loop {
            self.learn_storage_classes().await;
            let mut ids: Vec<_> = self.awaited.keys().cloned().collect();
            ids.sort();
            let is_overdue = self.settling_since.is_none() && Instant::now() >= *deadline;
            let mut without_status = Vec::new();
            for id in ids {
                let Some(mut awaited) = self.awaited.remove(&id) else { continue };
                match self.judge(&mut awaited).await {
                    Readiness::Ready => {
                        if let Some(handover) = self.purpose.handover() {
                            handover.send(awaited.step, awaited.latest.clone());
                        }
                        passed.push(self.pass(&awaited));
                    }
                    Readiness::Exempt => passed.push(self.pass(&awaited)),
                    Readiness::AwaitsFirstStatus => {
                        without_status.push(id);
                        self.keep_waiting(awaited, "no status yet");
                    }
                    Readiness::Failed(why) => problems.push(self.fail(&awaited, &why).await),
                    Readiness::Waiting(reason) if is_overdue => problems.push(self.time_out(&awaited, &reason).await),
                    Readiness::Waiting(reason) => self.keep_waiting(awaited, &reason),
                }
            }
            if !problems.is_empty() || self.purpose.handover().is_some_and(Handover::has_failed) {
                // A hook that is still running is not cut short by its neighbour's failure.
                self.awaited.retain(|_, awaited| awaited.is_hook());
            }
            self.track_settling(without_status, deadline);
            if self.awaited.is_empty() {
                return WaitResult { passed, problems, failed_hooks: self.failed_hooks };
            }
            self.listen(Instant::now() + JUDGE_EVERY).await;
        }
    }

    fn pass(&self, awaited: &Awaited<'a>) -> &'a Step {
        let was_waited_for = !awaited.reported_reason.is_empty();
        if self.purpose.is_review() {
            if was_waited_for {
                self.reporter.done_again(awaited.step);
            }
        } else if awaited.step.is_change() || was_waited_for {
            self.reporter.done(awaited.step);
        }
        awaited.step
    }

    /// Notes whether nothing is waited for but the first statuses of these objects, and adds such time to `deadline`.
    fn track_settling(&mut self, without_status: Vec<ObjectId>, deadline: &mut Instant) {
        let is_settling = !self.awaited.is_empty() && without_status.len() == self.awaited.len();
        match self.settling_since {
            None if is_settling => {
                self.settling_since = Some(Instant::now());
                self.reporter.settling(without_status, self.grace(), SettlingFor::FirstStatus);
            }
            Some(since) if !is_settling => {
                self.settling_since = None;
                *deadline += since.elapsed();
                self.reporter.settled();
            }
            _ => {}
        }
    }

    /// Reports the reason for the wait if it is new, and sees that the object is watched.
    fn keep_waiting(&mut self, mut awaited: Awaited<'a>, reason: &str) {
        let reason = self.plan.redactor.redact_to_line(if reason.is_empty() { "not ready" } else { reason });
        if reason != awaited.reported_reason {
            self.reporter.waiting(awaited.step, reason.clone());
            awaited.reported_reason = reason;
        }
        let collection = awaited.collection();
        if !self.watched.contains(&collection) {
            let is_just_written = awaited.step.is_change() && !self.purpose.is_review();
            let stream = self.open_watch(&collection, is_just_written.then_some(&awaited.latest));
            self.add_watch(collection, stream);
        }
        // A Deployment has no pods before its controller has given it a status.
        let is_untouched =
            awaited.latest.is("apps", "Deployment") && awaited.latest.at(&["status", "observedGeneration"]).is_none();
        if self.began.elapsed() > PODS_AFTER && !is_untouched {
            self.pods.watch_pods_of(&awaited.latest);
        }
        self.awaited.insert(awaited.latest.id(), awaited);
    }

    /// Takes in what the watches bring, until an awaited collection has an event or it is `until`.
    async fn listen(&mut self, until: Instant) {
        let mut next = tokio::select! {
            next = self.events.next() => next,
            never = self.pods.listen() => match never {},
            () = sleep_until(until) => self.events.next().now_or_never().flatten(),
        };
        // Taking all that has arrived keeps the judging from growing with the square of the objects.
        while let Some((collection, event)) = next {
            self.note(collection, event);
            next = self.events.next().now_or_never().flatten();
        }
    }

    fn note(&mut self, collection: Collection, event: WatchEvent) {
        self.watch_failures.remove(&collection);
        match event {
            WatchEvent::Changed(object) => self.update(object, false),
            WatchEvent::Deleted(object) => self.update(object, true),
            WatchEvent::Listed(objects) => {
                // An object is gone unless the list has it.
                for awaited in self.awaited.values_mut() {
                    if awaited.collection() == collection {
                        awaited.is_gone = true;
                    }
                }
                for object in objects {
                    self.update(object, false);
                }
            }
            WatchEvent::Failed(rejection) => {
                self.watch_failures.insert(collection, rejection.message);
            }
        }
    }

    /// Takes in a state of an object, unless it is of another object with that name or from before our write.
    fn update(&mut self, object: Object, is_gone: bool) {
        let Some(awaited) = self.awaited.get_mut(&object.id()) else { return };
        let generation = |object: &Object| object.i64_at(&["metadata", "generation"]);
        let is_same_object = object.metadata("uid") == awaited.latest.metadata("uid");
        if is_same_object && generation(&object) >= generation(&awaited.latest) {
            awaited.latest = object;
            awaited.verdict = None;
            awaited.is_gone = is_gone;
        }
    }

    async fn learn_storage_classes(&mut self) {
        if self.storage_classes.is_none() && self.awaited.keys().any(|id| id.is("", "PersistentVolumeClaim")) {
            self.storage_classes = Some(StorageClasses::read(&self.cluster).await);
        }
    }
}
