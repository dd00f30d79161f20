//! Waits, by watching, until the objects of a wave are healthy and its hooks have ended.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::stream::{BoxStream, SelectAll};
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, sleep_until};
use windlass_health::{self as health, Health, Status};
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{Action, FailedHook, Plan, Step, Wait, Wave, runs_to_completion};

use super::pods::{PodAssessment, PodMonitor};
use super::{Reporter, steps_with_failure_hooks};
use crate::cluster::{Cluster, Collection, WatchEvent, WatchOptions};
use crate::event::Problems;
use crate::evidence::{self, StorageClasses};
use crate::observe;

/// An object has failed once it has been degraded this long. A controller may call it degraded while it is still
/// reading the change that cures it.
const DEGRADED_FOR: Duration = Duration::from_secs(3);
/// A new custom object has no status, and so looks healthy. Its controller gets this long to say otherwise.
const FIRST_STATUS_WITHIN: Duration = Duration::from_secs(2);
/// Pods are watched once the wait has lasted this long, so that a quick rollout costs no request for them.
const PODS_AFTER: Duration = Duration::from_millis(1500);
/// Objects are judged at least this often, since time alone can change their readiness.
const JUDGE_EVERY: Duration = Duration::from_millis(250);

/// An object that is waited for.
struct Awaited<'a> {
    step: &'a Step,
    latest: Object,
    is_gone: bool,
    degraded_since: Option<Instant>,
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

enum Readiness {
    Ready,
    Waiting(String),
    Failed(String),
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
    reporter: Reporter<'a>,
    /// Whether at most a prune follows, so that an object that was told to pause holds nothing up.
    is_last: bool,
    awaited: HashMap<ObjectId, Awaited<'a>>,
    watched: HashSet<Collection>,
    events: SelectAll<BoxStream<'static, (Collection, WatchEvent)>>,
    listed_before_writes: HashMap<ObjectId, Object>,
    watch_failures: HashMap<Collection, String>,
    /// The StorageClasses, which are read once a claim is waited for.
    storage_classes: Option<StorageClasses>,
    pods: PodMonitor,
    began: Instant,
    failed_hooks: Vec<FailedHook>,
}

impl<'a> Waiter<'a> {
    pub fn new(cluster: &Cluster, plan: &'a Plan, reporter: Reporter<'a>, is_last: bool) -> Self {
        Self {
            cluster: cluster.clone(),
            plan,
            reporter,
            is_last,
            awaited: HashMap::new(),
            watched: HashSet::new(),
            events: SelectAll::new(),
            listed_before_writes: HashMap::new(),
            watch_failures: HashMap::new(),
            storage_classes: None,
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
            let mut stream = self.open_watch(&collection);
            if let Some(WatchEvent::Listed(objects)) = stream.next().await {
                self.listed_before_writes.extend(objects.into_iter().map(|object| (object.id(), object)));
                self.add_watch(collection, stream);
            }
        }
    }

    /// Watches the app's objects in `collection`: by name if the plan has only one of that kind, or else by label.
    fn open_watch(&self, collection: &Collection) -> BoxStream<'static, WatchEvent> {
        let mut of_kind = steps_with_failure_hooks(self.plan).filter(|step| step.id.group_kind() == collection.kind);
        let options = match (of_kind.next(), of_kind.next()) {
            (Some(only), None) => WatchOptions::named(&only.id.name),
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
        let awaited = Awaited { step, latest, is_gone: false, degraded_since: None, reported_reason: String::new() };
        self.awaited.insert(awaited.latest.id(), awaited);
    }

    /// Waits until all steps have passed, one has failed, or it is `deadline`. `timeout` is only for the message.
    pub async fn wait(mut self, deadline: Instant, timeout: Duration) -> WaitResult<'a> {
        let mut passed = Vec::new();
        let mut problems = Vec::new();
        self.began = Instant::now();
        loop {
            self.learn_storage_classes().await;
            let mut ids: Vec<_> = self.awaited.keys().cloned().collect();
            ids.sort();
            let is_overdue = Instant::now() >= deadline;
            for id in ids {
                let Some(mut awaited) = self.awaited.remove(&id) else { continue };
                match self.judge(&mut awaited).await {
                    Readiness::Ready => {
                        passed.push(awaited.step);
                        if awaited.step.is_change() || !awaited.reported_reason.is_empty() {
                            self.reporter.done(awaited.step);
                        }
                    }
                    Readiness::Failed(why) => problems.push(self.fail(&awaited, &why).await),
                    Readiness::Waiting(reason) if is_overdue => {
                        problems.push(self.time_out(&awaited, &reason, timeout).await);
                    }
                    Readiness::Waiting(reason) => self.keep_waiting(awaited, &reason),
                }
            }
            if !problems.is_empty() {
                // A hook that is still running is not cut short by its neighbour's failure.
                self.awaited.retain(|_, awaited| awaited.is_hook());
            }
            if self.awaited.is_empty() {
                return WaitResult { passed, problems, failed_hooks: self.failed_hooks };
            }
            self.listen(deadline.min(Instant::now() + JUDGE_EVERY)).await;
        }
    }

    /// Reports the reason for the wait if it is new, and sees that the object is watched.
    fn keep_waiting(&mut self, mut awaited: Awaited<'a>, reason: &str) {
        let reason = self.plan.redactor.redact(if reason.is_empty() { "not ready" } else { reason });
        if reason != awaited.reported_reason {
            self.reporter.waiting(awaited.step, reason.clone());
            awaited.reported_reason = reason;
        }
        let collection = awaited.collection();
        if !self.watched.contains(&collection) {
            let stream = self.open_watch(&collection);
            self.add_watch(collection, stream);
        }
        if self.began.elapsed() > PODS_AFTER {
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
            awaited.is_gone = is_gone;
        }
    }

    async fn learn_storage_classes(&mut self) {
        if self.storage_classes.is_none() && self.awaited.keys().any(|id| id.is("", "PersistentVolumeClaim")) {
            self.storage_classes = Some(StorageClasses::read(&self.cluster).await);
        }
    }

    /// Judges an object by its latest state, and warns of trouble with its pods that may still pass.
    async fn judge(&mut self, awaited: &mut Awaited<'a>) -> Readiness {
        if runs_to_completion(&awaited.step.id) {
            // Its outcome stands, even while its TTL removes it.
            awaited.latest.remove_at(&["metadata", "deletionTimestamp"]);
        }
        if self.is_exempt(awaited) {
            return Readiness::Ready;
        }
        let health = health::assess(&awaited.latest);
        let pods = self.pods.assess(&awaited.latest);
        if let Some(trouble) = &pods.to_report
            && pods.fatal.is_none()
            && health.status != Status::Degraded
        {
            self.warn_of_delay(awaited, trouble).await;
        }
        if health.status == Status::Degraded {
            awaited.degraded_since.get_or_insert_with(Instant::now);
        } else {
            awaited.degraded_since = None;
        }
        self.readiness(awaited, health, pods)
    }

    /// Whether the object's health does not count. The outcome of a hook that runs to completion always does.
    fn is_exempt(&self, awaited: &Awaited) -> bool {
        if awaited.is_hook() && runs_to_completion(&awaited.step.id) {
            return false;
        }
        let may_bind_late = |class: &str| self.storage_classes.as_ref().is_none_or(|all| all.may_bind_late(class));
        health::is_exempt(&awaited.latest, &may_bind_late)
    }

    fn readiness(&self, awaited: &Awaited, health: Health, pods: PodAssessment) -> Readiness {
        let step = awaited.step;
        let completes = runs_to_completion(&step.id);
        // The outcome of a Job or a hook is final. An ordinary Pod may recover, and is meant to stay.
        let is_final = awaited.is_hook() || (completes && !step.id.is("", "Pod"));
        let stays_degraded = awaited.degraded_since.is_some_and(|since| since.elapsed() >= DEGRADED_FOR);
        match health.status {
            Status::Healthy if completes && (is_final || !awaited.is_gone) => return Readiness::Ready,
            Status::Degraded if is_final || stays_degraded => {
                return Readiness::Failed(format!("has failed: {}", health.message));
            }
            Status::Unknown if awaited.is_hook() => {
                return Readiness::Failed(format!("ended in an unknown state: {}", health.message));
            }
            _ => {}
        }
        if awaited.is_gone {
            return Readiness::Failed("was deleted by somebody else before it was ready".into());
        }
        if let Some(fatal) = pods.fatal {
            return Readiness::Failed(format!("cannot start: {fatal}"));
        }
        match health.status {
            Status::Healthy if pods.has_crashed_lately => {
                Readiness::Waiting("a pod has just crashed; seeing that it stays up".into())
            }
            Status::Healthy if self.may_yet_get_status(awaited) => Readiness::Waiting("no status yet".into()),
            Status::Healthy => Readiness::Ready,
            Status::Suspended if self.is_last && !awaited.is_hook() && !self.is_unsafe_to_prune_while_paused(step) => {
                Readiness::Ready
            }
            _ => Readiness::Waiting(pods.current.unwrap_or(health.message)),
        }
    }

    /// Whether a paused workload still runs its old pods, which may use an object that the plan deletes.
    fn is_unsafe_to_prune_while_paused(&self, paused: &Step) -> bool {
        paused.restarts_pods() && self.plan.steps().any(|step| step.action == Action::Delete)
    }

    /// Whether the object is new, and looks healthy only because its controller has not written a status yet.
    fn may_yet_get_status(&self, awaited: &Awaited) -> bool {
        let Awaited { step, latest, .. } = awaited;
        matches!(step.action, Action::Create | Action::Replace)
            && self.began.elapsed() < FIRST_STATUS_WITHIN
            && latest.get("status").is_none()
            && !health::has_rule(latest)
            && self.cluster.catalog().kinds.get(&step.id.group_kind()).is_some_and(|kind| kind.has_status)
    }

    async fn warn_of_delay(&mut self, awaited: &Awaited<'a>, trouble: &str) {
        let step = awaited.step;
        let redactor = &self.plan.redactor;
        let warning = Diagnostic::warning(format!("{} is held up: {}", step.id, redactor.redact(trouble)));
        let notes = evidence::gather(&self.cluster, &awaited.latest, redactor).await;
        self.reporter.warn(Diagnostic { notes, ..warning.at(step.position()) });
    }

    /// Fails a step that is still waiting for `reason` at the deadline.
    async fn time_out(&mut self, awaited: &Awaited<'a>, reason: &str, timeout: Duration) -> Diagnostic {
        let why = format!("is not ready after {}: {reason}", humantime::format_duration(timeout));
        let error = self.fail(awaited, &why).await;
        let is_only_slow = error.notes.is_empty() && self.pods.assess(&awaited.latest).current.is_none();
        if is_only_slow { error.hint("if it is only slow, allow more time with --timeout") } else { error }
    }

    /// Reports that a step has failed, and returns the error with its evidence. `why` follows the object's name.
    async fn fail(&mut self, awaited: &Awaited<'a>, why: &str) -> Diagnostic {
        let step = awaited.step;
        let redactor = &self.plan.redactor;
        self.reporter.failed(step);
        let subject =
            if awaited.is_hook() { format!("the {} hook {}", step.phase, step.id) } else { step.id.to_string() };
        let text = format!("{subject} {}", redactor.redact(why).trim_end_matches([':', ' ']));
        let mut error = Diagnostic::error(text).at(step.position());
        error.notes = evidence::gather(&self.cluster, &awaited.latest, redactor).await;
        error.notes.retain(|note| !why.ends_with(note.as_str()));
        if let Some(failure) = self.watch_failures.get(&awaited.collection()) {
            error = error.note(format!("it could not be watched: {failure}"));
        }
        if awaited.is_hook() {
            self.failed_hooks.push(FailedHook::of(step, &error).masked(self.cluster.mask()));
        }
        if step.wait == Wait::Health && step.id.is("batch", "Job") {
            error = error.hint("a Job does not run again by itself: delete it first");
        }
        error
    }
}
