//! Carries out a plan. It is the only code that writes an app's objects, and it decides nothing.

mod claims;
mod crashes;
mod waiter;
mod wave;
mod writer;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

pub(crate) use crashes::Crashes;
use futures::FutureExt;
use futures::future::join_all;
use tokio::time::Instant;
use windlass_manifest::{Diagnostic, Object, ObjectId};
use windlass_plan::{Goal, Phase, Plan, RecordUpdate, Step, Wave, Write};

use crate::cluster::Mode;
use crate::store::Store;
use crate::{Cluster, Emit, Event, Lock, Outcome, Planned, Signature, Summary};

type Problems = Vec<Diagnostic>;

impl Planned {
    /// Takes the app's lock, first creating the namespace that it lives in.
    pub async fn lock(&self, cluster: &Cluster, patience: Duration, emit: Emit<'_>) -> Result<Lock, Diagnostic> {
        let plan = &self.plan;
        if let Some(bare) = plan.own_new_namespace() {
            let (id, post) = (bare.id(), Write::Post(bare));
            let declared = plan.steps().find(|step| step.id == id).and_then(|step| step.writes.last());
            match cluster.write(&id, "v1", declared.unwrap_or(&post), Mode::Real).await {
                Err(rejection) if rejection.code != 409 => {
                    return Err(Diagnostic::error(format!(
                        "cannot create {id}: {}",
                        rejection.summary(&id, &plan.redactor)
                    )));
                }
                _ => {}
            }
        }
        self.make_way(cluster).await?;
        Lock::acquire(cluster, &plan.app, patience, emit).await
    }

    /// Runs the plan until it is done, has failed, or `interrupt` completes. Without a lock nothing is written:
    /// that is for a plan that needs no writing, whose run only waits for health.
    pub async fn execute(
        &self,
        cluster: &Cluster,
        lock: Option<&Lock>,
        timeout: Duration,
        interrupt: impl Future<Output = ()>,
        emit: Emit<'_>,
    ) -> Summary {
        match lock.filter(|_| self.plan.canary.is_some()) {
            Some(lock) => self.execute_by_canary(cluster, lock, timeout, interrupt, emit).await,
            None => self.execute_at_once(cluster, lock, timeout, interrupt, emit).await,
        }
    }

    pub(crate) async fn execute_at_once(
        &self,
        cluster: &Cluster,
        lock: Option<&Lock>,
        timeout: Duration,
        interrupt: impl Future<Output = ()>,
        emit: Emit<'_>,
    ) -> Summary {
        let plan = &self.plan;
        let fence = lock.map_or_else(Lock::closed_fence, |lock| lock.fence.clone());
        let mut run = Run {
            cluster: cluster.fenced(fence.clone()),
            plan,
            emit,
            timeout,
            deadline: Instant::now() + timeout,
            store: lock.map(|_| self.store.clone()),
            record_update: plan.record_update.clone(),
            written: HashMap::new(),
            uids: plan
                .steps()
                .filter_map(|step| Some((step.id.clone(), step.live.as_ref()?.metadata("uid")?.into())))
                .collect(),
            touched: HashSet::new(),
            signatures: HashMap::new(),
        };
        emit(Event::Started { steps: plan.steps().filter(|step| step.is_change()).count() });
        let lost = async {
            match lock {
                Some(lock) => lock.lost().await,
                None => std::future::pending().await,
            }
        };
        let (outcome, diagnostics) = tokio::select! {
            biased;
            why = lost => (Outcome::Failed, vec![why]),
            result = run.run() => result.map_or_else(|problems| (Outcome::Failed, problems), |()| (Outcome::Succeeded, Vec::new())),
            () = interrupt.then(|()| fence.drain()) => (Outcome::Interrupted, Vec::new()),
        };
        let diagnostics = match lock.filter(|_| outcome == Outcome::Failed) {
            Some(lock) => lock.cause_of(diagnostics).await,
            None => diagnostics,
        };
        let changes = plan.steps().filter(|step| !step.writes.is_empty());
        let (changed, not_started): (Vec<_>, Vec<_>) = changes.partition(|step| run.touched.contains(&key(step)));
        let ids = |steps: Vec<&Step>| steps.into_iter().map(|step| step.id.clone()).collect();
        let revision = plan
            .record_update
            .record()
            .revisions()
            .next_back()
            .filter(|_| plan.goal == Goal::Apply)
            .map(|it| it.number);
        let (changed, not_started) = (ids(changed), ids(not_started));
        Summary { outcome, revision, diagnostics, changed, not_started, signatures: run.signatures }
    }
}

/// A hook may be a step of several phases.
type StepKey = (ObjectId, Phase);

fn key(step: &Step) -> StepKey {
    (step.id.clone(), step.phase)
}

struct Run<'a> {
    cluster: Cluster,
    plan: &'a Plan,
    emit: Emit<'a>,
    timeout: Duration,
    deadline: Instant,
    /// None in a run that writes nothing.
    store: Option<Store>,
    record_update: RecordUpdate,
    /// The steps whose writes are done, with the server's last answer until the stage has waited for it.
    written: HashMap<StepKey, Option<Object>>,
    uids: HashMap<ObjectId, String>,
    /// The steps of which at least one write has happened.
    touched: HashSet<StepKey>,
    signatures: HashMap<ObjectId, Signature>,
}

impl<'a> Run<'a> {
    async fn run(&mut self) -> Result<(), Problems> {
        self.begin().await?;
        if let Err(problems) = self.prepare_namespaces().await {
            return Err(self.end_in_failure(problems).await);
        }
        let plan = self.plan;
        for (index, wave) in plan.waves.iter().enumerate() {
            let is_last = !plan.waves[index + 1..]
                .iter()
                .flat_map(Wave::steps)
                .any(|step| step.is_change() && step.phase != Phase::Prune);
            if let Err(problems) = self.run_wave(wave, is_last).await {
                return Err(self.fail(problems).await);
            }
        }
        if let Some(store) = self.store.as_mut().filter(|_| plan.leaves_pending) {
            return Ok(store.end_run(&self.cluster, self.record_update.record()).await?);
        }
        if let Err(problems) = self.clean_up_hooks(true).await {
            return Err(self.end_in_failure(problems).await);
        }
        let Some(store) = &mut self.store else { return Ok(()) };
        if plan.goal != Goal::Apply {
            return Ok(store.remove(&self.cluster).await?);
        }
        self.record_update.complete(plan.options);
        Ok(store.end_run(&self.cluster, self.record_update.record()).await?)
    }

    /// Stores the revision and the grown inventory before any object is written.
    async fn begin(&mut self) -> Result<(), Diagnostic> {
        let Some(store) = &mut self.store else { return Ok(()) };
        let record = self.record_update.record();
        if self.plan.goal != Goal::Apply && !store.exists() {
            return Ok(());
        }
        store.save_key(&self.cluster).await?;
        store.tidy(&self.cluster).await?;
        if let Some((revision, objects)) = record.pending.as_ref().zip(self.plan.revision_objects.as_ref()) {
            store.save_revision(&self.cluster, revision, objects).await?;
        }
        store.begin_run();
        store.save(&self.cluster, record).await
    }

    async fn save(&mut self) -> Result<(), Diagnostic> {
        match &mut self.store {
            Some(store) => store.save(&self.cluster, self.record_update.record()).await,
            None => Ok(()),
        }
    }

    /// Creates the new namespaces, and dry-runs there what the plan could only try in a stand-in.
    async fn prepare_namespaces(&mut self) -> Result<(), Problems> {
        let plan = self.plan;
        let is_new_namespace =
            |step: &&Step| step.id.is("", "Namespace") && plan.new_namespaces.contains(&step.id.name);
        self.write_batches(vec![plan.steps().filter(is_new_namespace).collect()]).await?;
        let recheck = async |step: &'a Step| {
            let rejection =
                self.cluster.write(&step.id, &step.version, step.writes.last()?, Mode::DryRun).await.err()?;
            let is_shared = rejection.is_already_exists() && matches!(step.writes.last(), Some(Write::Claim(_)));
            (!is_shared && plan.transient_rejection(step, &rejection).is_none())
                .then(|| rejection.diagnose(step, &plan.redactor))
        };
        let problems: Problems = join_all(plan.steps().filter(|step| step.recheck).map(recheck))
            .await
            .into_iter()
            .flatten()
            .flatten()
            .collect();
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }

    /// Runs the SyncFail hooks, and keeps what has been learnt for the next attempt.
    async fn fail(&mut self, mut problems: Problems) -> Problems {
        if let Some(wave) = &self.plan.on_failure {
            self.deadline = Instant::now() + self.timeout;
            problems.extend(self.run_wave(wave, true).await.err().into_iter().flatten());
        }
        problems.extend(self.clean_up_hooks(false).await.err().into_iter().flatten());
        self.end_in_failure(problems).await
    }

    async fn end_in_failure(&mut self, mut problems: Problems) -> Problems {
        self.record_update.fail();
        if let Some(store) = self.store.as_mut().filter(|store| store.exists()) {
            problems.extend(store.end_run(&self.cluster, self.record_update.record()).await.err());
        }
        problems
    }

    async fn clean_up_hooks(&mut self, success: bool) -> Result<(), Problems> {
        let plan = self.plan;
        let steps = plan.steps().chain(plan.on_failure.iter().flat_map(Wave::steps));
        let reached = |step: &&Step| self.written.contains_key(&key(step));
        let doomed: HashMap<_, _> =
            steps.filter(|step| step.is_deleted_after(success)).filter(reached).map(|it| (&it.id, it)).collect();
        let delete = async |step: &'a Step| {
            let delete = Write::Delete { uid: Some(self.uids.get(&step.id)?.clone()) };
            let rejection = self.cluster.write(&step.id, &step.version, &delete, Mode::Real).await.err()?;
            (!matches!(rejection.code, 404 | 409)).then(|| rejection.diagnose(step, &plan.redactor))
        };
        let problems: Problems =
            join_all(doomed.into_values().map(delete)).await.into_iter().flatten().flatten().collect();
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }
}
