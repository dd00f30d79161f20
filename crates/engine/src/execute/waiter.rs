//! Waits, by watching, until the objects of a stage are healthy and its hooks have ended.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::stream::{BoxStream, SelectAll};
use futures::{FutureExt, StreamExt};
use tokio::time::{Instant, timeout_at};
use windlass_health::{self as health, Status};
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{Action, Plan, Step, Wait, Wave, runs_to_completion};

use super::Problems;
use super::crashes::Crashes;
use crate::cluster::{Collection, Filter, Sighting};
use crate::{Cluster, Emit, Event, evidence, observe};

/// A controller may call an object degraded while it is still reading the change that cures it.
const DEGRADED_FOR: Duration = Duration::from_secs(3);
/// A new custom object has no status, and so looks healthy. Its controller gets this long to say otherwise.
const FIRST_STATUS_WITHIN: Duration = Duration::from_secs(2);
/// A rollout that takes no longer than this costs no look at its pods.
const PODS_AFTER: Duration = Duration::from_millis(1500);
const TICK: Duration = Duration::from_millis(250);

struct Awaited<'a> {
    step: &'a Step,
    latest: Object,
    is_gone: bool,
    degraded_since: Option<Instant>,
    reason: String,
}

enum Verdict {
    Passed,
    Waiting(String),
    Failed(String),
}

pub(super) struct Waiter<'a> {
    cluster: Cluster,
    plan: &'a Plan,
    emit: Emit<'a>,
    /// At most a prune follows, so an object that was told to pause holds nothing up.
    is_last: bool,
    awaited: HashMap<ObjectId, Awaited<'a>>,
    followed: HashSet<Collection>,
    sightings: SelectAll<BoxStream<'static, (Collection, Sighting)>>,
    listed_before_writes: HashMap<ObjectId, Object>,
    watch_failures: HashMap<Collection, String>,
    late_binding_classes: Option<Option<Vec<String>>>,
    crashes: Crashes,
    began: Instant,
}

impl<'a> Waiter<'a> {
    pub fn new(cluster: &Cluster, plan: &'a Plan, emit: Emit<'a>, is_last: bool) -> Self {
        Self {
            cluster: cluster.clone(),
            plan,
            emit,
            is_last,
            awaited: HashMap::new(),
            followed: HashSet::new(),
            sightings: SelectAll::new(),
            listed_before_writes: HashMap::new(),
            watch_failures: HashMap::new(),
            late_binding_classes: None,
            crashes: Crashes::new(cluster),
            began: Instant::now(),
        }
    }

    /// A Job's TTL may remove it the moment it ends. A watch that starts before it does cannot miss the outcome.
    pub async fn watch_short_lived(&mut self, wave: &Wave) {
        for step in
            wave.steps().filter(|step| step.wait != Wait::Nothing && step.is_change() && runs_to_completion(&step.id))
        {
            let collection = Collection::of(&step.id, &step.version);
            if !self.followed.contains(&collection) {
                let mut stream = self.watch(&collection);
                if let Some(Sighting::Listed(objects)) = stream.next().await {
                    self.listed_before_writes.extend(objects.into_iter().map(|object| (object.id(), object)));
                    self.follow(collection, stream);
                }
            }
        }
    }

    fn watch(&self, collection: &Collection) -> BoxStream<'static, Sighting> {
        let steps = self.plan.steps().chain(self.plan.on_failure.iter().flat_map(Wave::steps));
        let mut members = steps.filter(|step| step.id.group_kind() == collection.kind);
        let filter = match (members.next(), members.next()) {
            (Some(only), None) => Filter::named(&only.id.name),
            _ => Filter::labels(observe::selector(&self.plan.app)),
        };
        self.cluster.follow(collection.clone(), filter)
    }

    fn follow(&mut self, collection: Collection, stream: BoxStream<'static, Sighting>) {
        self.followed.insert(collection.clone());
        self.sightings.push(stream.map(move |sighting| (collection.clone(), sighting)).boxed());
    }

    pub fn add(&mut self, step: &'a Step, written: Option<Object>) {
        let latest = written.or_else(|| self.listed_before_writes.remove(&step.id)).or_else(|| step.live.clone());
        let awaited =
            latest.map(|latest| Awaited { step, latest, is_gone: false, degraded_since: None, reason: String::new() });
        self.awaited.extend(awaited.map(|awaited| (awaited.latest.id(), awaited)));
    }

    /// Returns the steps that passed, and why the others did not.
    pub async fn wait(mut self, deadline: Instant, timeout: Duration) -> (Vec<&'a Step>, Problems) {
        let (mut passed, mut problems) = (Vec::new(), Vec::new());
        self.began = Instant::now();
        loop {
            self.learn_storage_classes().await;
            let mut ids: Vec<_> = self.awaited.keys().cloned().collect();
            ids.sort();
            let is_late = Instant::now() >= deadline;
            for id in ids {
                let Some(mut awaited) = self.awaited.remove(&id) else { continue };
                let (step, was_waited_for) = (awaited.step, !awaited.reason.is_empty());
                match self.judge(&mut awaited).await {
                    Verdict::Passed => {
                        passed.push(step);
                        if step.is_change() || was_waited_for {
                            (self.emit)(Event::Done { object: step.id.clone(), action: step.action });
                        }
                    }
                    Verdict::Failed(why) => problems.push(self.failure(&awaited, &why).await),
                    Verdict::Waiting(reason) if is_late => {
                        let why = format!("is not ready after {}: {reason}", humantime::format_duration(timeout));
                        let failure = self.failure(&awaited, &why).await;
                        let is_only_slow =
                            failure.notes.is_empty() && self.crashes.assess(&awaited.latest).current.is_none();
                        problems.push(if is_only_slow {
                            failure.hint("if it is only slow, allow more time with --timeout")
                        } else {
                            failure
                        });
                    }
                    Verdict::Waiting(reason) => self.keep_waiting(awaited, reason),
                }
            }
            if !problems.is_empty() {
                // A hook that is still running is not cut short by its neighbour's failure.
                self.awaited.retain(|_, awaited| awaited.step.wait == Wait::Outcome);
            }
            if self.awaited.is_empty() {
                return (passed, problems);
            }
            self.listen(deadline.min(Instant::now() + TICK)).await;
        }
    }

    fn keep_waiting(&mut self, mut awaited: Awaited<'a>, reason: String) {
        let reason = self.plan.redactor.redact(if reason.is_empty() { "not ready" } else { &reason });
        if reason != awaited.reason {
            (self.emit)(Event::Waiting { object: awaited.step.id.clone(), reason: reason.clone() });
            awaited.reason = reason;
        }
        let id = awaited.latest.id();
        let collection = Collection::of(&id, awaited.latest.version());
        if !self.followed.contains(&collection) {
            let stream = self.watch(&collection);
            self.follow(collection, stream);
        }
        if self.began.elapsed() > PODS_AFTER {
            self.crashes.watch_pods_of(&awaited.latest);
        }
        self.awaited.insert(id, awaited);
    }

    async fn listen(&mut self, until: Instant) {
        let (sightings, crashes) = (&mut self.sightings, &mut self.crashes);
        let next = async {
            tokio::select! { sighting = sightings.next() => sighting, never = crashes.listen() => never }
        };
        let mut sighting = timeout_at(until, next).await.ok().flatten();
        // Taking all that has arrived keeps the judging from growing with the square of the objects.
        while let Some((collection, seen)) = sighting {
            self.note(collection, seen);
            sighting = self.sightings.next().now_or_never().flatten();
        }
    }

    fn note(&mut self, collection: Collection, sighting: Sighting) {
        self.watch_failures.remove(&collection);
        match sighting {
            Sighting::Changed(object) => self.update(object, false),
            Sighting::Deleted(object) => self.update(object, true),
            Sighting::Listed(objects) => {
                let of_collection =
                    self.awaited.iter_mut().filter(|(id, it)| Collection::of(id, it.latest.version()) == collection);
                of_collection.for_each(|(_, awaited)| awaited.is_gone = true);
                objects.into_iter().for_each(|object| self.update(object, false));
            }
            Sighting::Failed(rejection) => drop(self.watch_failures.insert(collection, rejection.message)),
        }
    }

    fn update(&mut self, object: Object, is_gone: bool) {
        let Some(awaited) = self.awaited.get_mut(&object.id()) else { return };
        let generation = |object: &Object| object.i64_at(&["metadata", "generation"]);
        if object.metadata("uid") == awaited.latest.metadata("uid")
            && generation(&object) >= generation(&awaited.latest)
        {
            (awaited.latest, awaited.is_gone) = (object, is_gone);
        }
    }

    async fn learn_storage_classes(&mut self) {
        if self.late_binding_classes.is_none() && self.awaited.keys().any(|id| id.is("", "PersistentVolumeClaim")) {
            self.late_binding_classes = Some(evidence::late_binding_classes(&self.cluster).await);
        }
    }

    async fn judge(&mut self, awaited: &mut Awaited<'a>) -> Verdict {
        let (step, is_hook) = (awaited.step, awaited.step.wait == Wait::Outcome);
        if runs_to_completion(&step.id) {
            // Its outcome stands, even while its TTL removes it.
            awaited.latest.remove_at(&["metadata", "deletionTimestamp"]);
        }
        let live = &awaited.latest;
        let classes = self.late_binding_classes.as_ref().and_then(Option::as_ref);
        let binds_late = |class: &str| classes.is_none_or(|classes| classes.iter().any(|it| it == class));
        if health::is_exempt(live, &binds_late) && !(is_hook && runs_to_completion(&step.id)) {
            return Verdict::Passed;
        }
        let health = health::assess(live);
        let pods = self.crashes.assess(live);
        if let Some(trouble) =
            pods.to_report.as_ref().filter(|_| pods.fatal.is_none() && health.status != Status::Degraded)
        {
            let warning =
                Diagnostic::warning(format!("{} is held up: {}", step.id, self.plan.redactor.redact(trouble)));
            let notes = evidence::gather(&self.cluster, live, &self.plan.redactor).await;
            (self.emit)(Event::Warning { diagnostic: Diagnostic { notes, ..warning.at(step.position()) } });
        }
        awaited.degraded_since =
            (health.status == Status::Degraded).then(|| awaited.degraded_since.unwrap_or_else(Instant::now));
        let is_final = runs_to_completion(&step.id) && !step.id.is("", "Pod") || is_hook;
        match health.status {
            Status::Healthy if runs_to_completion(&step.id) && (is_final || !awaited.is_gone) => Verdict::Passed,
            Status::Degraded
                if is_final || awaited.degraded_since.is_some_and(|since| since.elapsed() >= DEGRADED_FOR) =>
            {
                Verdict::Failed(format!("has failed: {}", health.message))
            }
            Status::Unknown if is_hook => Verdict::Failed(format!("ended in an unknown state: {}", health.message)),
            _ if awaited.is_gone => Verdict::Failed("was deleted by somebody else before it was ready".into()),
            _ if pods.fatal.is_some() => Verdict::Failed(format!("cannot start: {}", pods.fatal.unwrap_or_default())),
            Status::Healthy if pods.crashed_lately => {
                Verdict::Waiting("a pod has just crashed; seeing that it stays up".into())
            }
            Status::Healthy if self.may_yet_get_status(awaited) => Verdict::Waiting("no status yet".into()),
            Status::Healthy => Verdict::Passed,
            Status::Suspended if self.is_last && !is_hook && !self.old_pods_may_need_the_pruned(step) => {
                Verdict::Passed
            }
            _ => Verdict::Waiting(pods.current.unwrap_or(health.message)),
        }
    }

    fn old_pods_may_need_the_pruned(&self, paused: &Step) -> bool {
        paused.restarts_pods() && self.plan.steps().any(|step| step.action == Action::Delete)
    }

    fn may_yet_get_status(&self, awaited: &Awaited) -> bool {
        let (step, live) = (awaited.step, &awaited.latest);
        matches!(step.action, Action::Create | Action::Replace)
            && self.began.elapsed() < FIRST_STATUS_WITHIN
            && live.get("status").is_none()
            && !health::has_rule(live)
            && self.cluster.catalog().kinds.get(&step.id.group_kind()).is_some_and(|kind| kind.has_status)
    }

    async fn failure(&mut self, awaited: &Awaited<'a>, why: &str) -> Diagnostic {
        let (step, live) = (awaited.step, &awaited.latest);
        (self.emit)(Event::Failed { object: step.id.clone(), action: step.action });
        let what = if step.wait == Wait::Outcome {
            format!("the {} hook {}", step.phase, step.id)
        } else {
            step.id.to_string()
        };
        let mut notes = evidence::gather(&self.cluster, live, &self.plan.redactor).await;
        notes.retain(|note| !why.ends_with(note.as_str()));
        let watch_failure = self.watch_failures.get(&Collection::of(&live.id(), live.version()));
        notes.extend(watch_failure.map(|failure| format!("it could not be watched: {failure}")));
        let error =
            Diagnostic::error(format!("{what} {}", self.plan.redactor.redact(why).trim_end_matches([':', ' '])));
        let hint = (step.wait == Wait::Health && step.id.is("batch", "Job"))
            .then(|| "a Job does not run again by itself: delete it first".into());
        Diagnostic { notes, hint, ..error.at(step.position()) }
    }
}
