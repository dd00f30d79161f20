//! Carries out a plan. This is the only code that writes an app's objects, and it makes no choice of its own.

mod claims;
mod conversion;
mod deletion;
mod halt;
mod hook_cleanup;
mod incidents;
mod mirrors;
mod pauses;
mod pods;
mod pods_first;
mod postponing;
mod reporter;
mod room;
mod second_look;
mod sequence;
mod settle;
mod statefulset;
mod supervise;
mod verdict;
mod waiter;
mod wave;
mod writer;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
pub use halt::Halt;
use jiff::Timestamp;
use parking_lot::Mutex;
pub(crate) use pods::PodMonitor;
pub(crate) use pods_first::await_pods;
pub(crate) use reporter::{Reporter, ShownSteps};
pub(crate) use settle::{Window, sight};
pub(crate) use supervise::{Ending, supervise};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
pub(crate) use verdict::by_rules;
use waiter::Purpose;
pub(crate) use waiter::first_status::has_status;
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{
    Exemption, Explanation, Failure, Goal, Phase, Plan, RecordUpdate, Request, Step, Wave, WaveId, Write,
};

use crate::cluster::{Cluster, Fence, Mode};
use crate::event::{Emit, Event, Problems, Summary};
use crate::lock::Lock;
use crate::planning::{Planned, Sources};
use crate::signature::Signature;
use crate::store::Store;

/// How long a run waits.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How long the run may wait in all. In a canary it is the limit of each wait on pods or on a router.
    pub timeout: Duration,
    /// How long new pods must stay ready. Zero turns settling off.
    pub settle: Duration,
}

/// Executes a plan at once, as a whole run. See [`Planned::execute`].
pub(crate) async fn execute(
    planned: &Planned,
    cluster: &Cluster,
    lock: Option<&Lock>,
    timing: Timing,
    stop: &CancellationToken,
    emit: Emit<'_>,
) -> Summary {
    let plan = &planned.plan;
    let mut executor = Executor::new(planned, cluster, lock, timing, Reporter::new(plan, emit));
    emit(Event::Started { steps: plan.steps().filter(|step| step.is_change()).count() });
    let work = async { executor.run().await.map(|()| Ending::succeeded()) };
    let Ending { outcome, diagnostics } = supervise(lock, stop, work).await;
    let revision = match plan.goal {
        Goal::Apply => plan.record_update.record().revisions().next_back().map(|revision| revision.number),
        Goal::Delete | Goal::Forget => None,
    };
    Summary {
        outcome,
        revision,
        diagnostics,
        changed: executor.changed(),
        notes: String::new(),
        not_started: executor.not_started(),
        signatures: std::mem::take(&mut executor.signatures.lock()),
    }
}

/// Names a step. The object alone would not, since a hook may be a step of several phases, and an ordinary object may
/// have its name.
type StepKey = (ObjectId, Phase, bool);

fn key(step: &Step) -> StepKey {
    (step.id.clone(), step.phase, step.is_hook)
}

/// Returns an error if there are problems.
fn fail_on(problems: Problems) -> Result<(), Problems> {
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

/// The execution of one plan.
pub(crate) struct Executor<'a> {
    /// A handle that writes only while the lock is held.
    cluster: Cluster,
    plan: &'a Plan,
    request: &'a Request,
    /// What it takes to plan again after hooks.
    sources: Option<&'a Sources>,
    /// The phase and the wave after which the run has last looked for what hooks have changed.
    last_look: Option<(Phase, i64)>,
    /// The last wave with a change that the run has begun.
    wave: Option<WaveId>,
    reporter: Reporter<'a>,
    timing: Timing,
    deadline: Instant,
    halt: Halt,
    /// Where the record is saved, or None in a run that writes nothing.
    store: Option<Store>,
    record_update: RecordUpdate,
    /// The steps whose writes are done, each with the server's last answer until its wave has waited for it.
    written: HashMap<StepKey, Option<Object>>,
    /// The steps of which at least one write has happened.
    touched: Arc<Mutex<HashSet<StepKey>>>,
    /// The UID of each object, as far as this run knows.
    uids: HashMap<ObjectId, String>,
    signatures: Arc<Mutex<HashMap<ObjectId, Signature>>>,
    /// The pods of a pruned object were still stopping at the timeout, so nothing more is deleted.
    has_unfinished_deletion: bool,
}

impl<'a> Executor<'a> {
    pub fn new(
        planned: &'a Planned,
        cluster: &Cluster,
        lock: Option<&Lock>,
        timing: Timing,
        reporter: Reporter<'a>,
    ) -> Self {
        let cluster = cluster.fenced(lock.map_or_else(Fence::closed, |lock| lock.fence.clone()));
        Self::fenced(planned, cluster, lock.is_some(), timing, reporter)
    }

    fn fenced(planned: &'a Planned, cluster: Cluster, has_lock: bool, timing: Timing, reporter: Reporter<'a>) -> Self {
        let plan = &planned.plan;
        let mut uids = HashMap::new();
        for step in plan.steps() {
            if let Some(uid) = step.live.as_ref().and_then(|live| live.metadata("uid")) {
                uids.insert(step.id.clone(), uid.into());
            }
        }
        Self {
            cluster,
            plan,
            request: &planned.request,
            sources: planned.sources.as_deref().filter(|_| has_lock),
            last_look: None,
            wave: None,
            reporter,
            timing,
            deadline: Instant::now() + timing.timeout,
            halt: planned.halt.clone(),
            store: has_lock.then(|| planned.claimed.as_deref().unwrap_or(&planned.store).clone()),
            record_update: plan.record_update.clone(),
            written: HashMap::new(),
            touched: Arc::default(),
            uids,
            signatures: Arc::default(),
            has_unfinished_deletion: false,
        }
    }

    /// Runs the waves in order, between a first and a last save of the record.
    pub async fn run(&mut self) -> Result<(), Problems> {
        let plan = self.plan;
        self.halt.check()?;
        self.begin().await?;
        if let Err(problems) = self.prepare_namespaces().await {
            return Err(self.record_failure(problems).await);
        }
        match self.run_waves().await {
            Ok(None) => {}
            Ok(Some(rest)) => return self.hand_over_to(&rest).await,
            Err(problems) => {
                let problems = self.run_failure_hooks(problems).await;
                return Err(self.record_failure(problems).await);
            }
        }
        if plan.leaves_pending
            && let Some(store) = &mut self.store
        {
            return Ok(store.end_run(&self.cluster, self.record_update.record()).await?);
        }
        if let Err(problems) = self.clean_up_hooks(true).await {
            return Err(self.record_failure(problems).await);
        }
        self.complete().await
    }

    /// Executes the plan that takes the place of this one, as part of the same execution.
    fn hand_over_to<'b>(&'b self, rest: &'b Planned) -> BoxFuture<'b, Result<(), Problems>> {
        let mut successor = Executor {
            deadline: self.deadline,
            last_look: self.last_look,
            wave: self.wave,
            touched: self.touched.clone(),
            signatures: self.signatures.clone(),
            ..Executor::fenced(rest, self.cluster.clone(), true, self.timing, self.reporter.for_plan(&rest.plan))
        };
        Box::pin(async move { successor.run().await })
    }

    /// The objects that this execution has written to.
    pub fn changed(&self) -> Vec<ObjectId> {
        let touched = self.touched.lock();
        let steps = self.plan.steps().filter(|step| touched.contains(&key(step)));
        steps.map(|step| step.id.clone()).collect()
    }

    /// The objects that the plan would write to, and this execution has not.
    fn not_started(&self) -> Vec<ObjectId> {
        let touched = self.touched.lock();
        let steps = self.plan.steps().filter(|step| !step.writes.is_empty() && !touched.contains(&key(step)));
        steps.map(|step| step.id.clone()).collect()
    }

    /// Stores the revision and the grown inventory before any object is written.
    async fn begin(&mut self) -> Result<(), Problems> {
        let Some(store) = &mut self.store else { return Ok(()) };
        if self.plan.goal != Goal::Apply && !store.exists() && store.recovered.is_none() {
            return Ok(());
        }
        if let Some(workloads) = self.record_update.workloads_to_confirm.take()
            && settle::have_settled(&self.cluster, self.plan, &workloads, self.timing.settle).await
        {
            self.record_update.confirm_last();
        }
        store.save_key(&self.cluster).await?;
        store.tidy(&self.cluster).await?;
        store.begin_run();
        if self.plan.revision_objects.is_some() {
            // If the run ends before the record names the revision, its name there tells the next run to clear up.
            store.save_writer(&self.cluster).await?;
        }
        let stored = self.store_revision().await;
        let Some(store) = &mut self.store else { return Ok(()) };
        if stored.is_err() {
            // What cannot be cleared up now is left to the next run.
            let _ = store.clear_up(&self.cluster).await;
            return stored;
        }
        store.save(&self.cluster, self.record_update.record()).await?;
        Ok(store.tidy(&self.cluster).await?)
    }

    async fn save(&mut self) -> Result<(), Diagnostic> {
        match &mut self.store {
            Some(store) => store.save(&self.cluster, self.record_update.record()).await,
            None => Ok(()),
        }
    }

    /// Completes the revision, or removes the record of an app that is deleted or forgotten.
    async fn complete(&mut self) -> Result<(), Problems> {
        let Some(store) = &mut self.store else { return Ok(()) };
        if self.plan.goal != Goal::Apply {
            return Ok(store.remove(&self.cluster).await?);
        }
        let mut completed = self.record_update.clone();
        completed.set_completion_time(Timestamp::now());
        completed.complete(self.plan.options);
        let Err(problem) = store.end_run(&self.cluster, completed.record()).await else { return Ok(()) };
        // A release fails if it leaves the app's own webhook or policy rejecting the record.
        if store.record.pending.is_some() && store.record.inventory.keys().any(Exemption::is_possible_on) {
            return Err(self.record_failure(problem.into()).await);
        }
        Err(problem.into())
    }

    /// Creates the new namespaces, and repeats the dry runs of the objects in them. While those namespaces did not
    /// exist, the plan had to dry-run the objects in another one.
    async fn prepare_namespaces(&mut self) -> Result<(), Problems> {
        let plan = self.plan;
        let is_new_namespace =
            |step: &&Step| step.id.is("", "Namespace") && plan.new_namespaces.contains(&step.id.name);
        let namespaces = plan.steps().filter(is_new_namespace).collect();
        self.write_batches(vec![namespaces]).await?;
        let rechecks: Vec<_> = plan.steps().filter(|step| step.recheck).map(|step| self.recheck(step)).collect();
        fail_on(join_all(rechecks).await.concat())
    }

    /// Dry-runs a step in its real namespace, and returns what is wrong with it.
    async fn recheck(&self, step: &Step) -> Problems {
        let Some(write) = step.writes.last() else { return Vec::new() };
        let Err(rejection) = self.cluster.write(&step.id, &step.version, write, Mode::DryRun).await else {
            return Vec::new();
        };
        let is_shared_mirror = rejection.is_already_exists() && matches!(write, Write::Claim(_));
        if is_shared_mirror || self.plan.transient_rejection(step, &rejection).is_some() {
            return Vec::new();
        }
        rejection.diagnose(step, &self.plan.redactor)
    }

    /// Runs the SyncFail hooks with a timeout of their own, and returns `problems` with any that this adds.
    async fn run_failure_hooks(&mut self, mut problems: Problems) -> Problems {
        if let Some(wave) = &self.plan.on_failure {
            self.deadline = Instant::now() + self.timing.timeout;
            if let Err(more) = self.run_wave(wave, Purpose::Wave { handover: None, is_last: true }).await {
                problems.extend(more);
            }
        }
        if let Err(more) = self.clean_up_hooks(false).await {
            problems.extend(more);
        }
        problems
    }

    /// Marks the revision as failed, and keeps what has been learnt for the next attempt.
    async fn record_failure(&mut self, mut problems: Problems) -> Problems {
        self.record_update.fail();
        let masked: Problems = problems.iter().map(|problem| self.cluster.mask().diagnostic(problem)).collect();
        self.record_update.explain(Failure { explanation: Explanation::of(&masked), at: self.wave });
        let Some(store) = self.store.as_mut().filter(|store| store.exists()) else { return problems };
        store.has_run_failed = true;
        if let Err(problem) = store.end_run(&self.cluster, self.record_update.record()).await
            && !problems.contains(&problem)
        {
            problems.push(problem);
        }
        // A webhook that rejects the writes of controllers shows only as a rollout that stands still.
        if let Some(name) = &store.got_past
            && !problems.iter().any(|problem| problem.message.contains(name))
        {
            let error = Diagnostic::error(format!("the app's own webhook or policy {name} rejects its record"));
            problems.push(error.note("it may be rejecting the writes of controllers too"));
        }
        problems
    }
}

/// All steps that a run may reach, including the SyncFail hooks.
fn steps_with_failure_hooks(plan: &Plan) -> impl Iterator<Item = &Step> {
    plan.waves.iter().chain(&plan.on_failure).flat_map(Wave::steps)
}
