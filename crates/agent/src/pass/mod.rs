//! One pass over one unit: the steps of `windlass apply`, with nobody to ask.

mod control;
mod pruning;
mod report;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::time::Duration;

pub(crate) use control::Control;
pub(crate) use report::{Report, Verdict};
use windlass_engine::{Cluster, Event, Outcome, Planned, RecordSummary, RollbackTarget, Summary};
use windlass_manifest::Diagnostic;
use windlass_plan::{App, CanaryPlan, Goal, Manifests, Options, Origin, Request};
use windlass_project::{Clusters, Input, Overrides, Prepared, Preparer, Unit, project_context_of};

use crate::follower::Commit;
use crate::slot::{State, Task};
use crate::{Listener, Notice, Reason};

type Problems = Vec<Diagnostic>;

/// A run that writes nothing only looks at the app's health. It must not keep a repair waiting.
const GLANCE: Duration = Duration::from_secs(5);
/// How old the knowledge of a cluster's kinds may be.
const KINDS_FRESH_FOR: Duration = Duration::from_secs(10);

/// A unit at a commit.
pub(crate) struct Assignment {
    pub commit: Rc<Commit>,
    pub index: usize,
    pub overrides: Overrides,
    pub timeout: Duration,
}

impl Assignment {
    pub fn unit(&self) -> &Unit {
        &self.commit.project.units[self.index]
    }

    fn preparer<'a>(&'a self, clusters: &'a Clusters) -> Preparer<'a> {
        Preparer { project: &self.commit.project, clusters, overrides: &self.overrides }
    }
}

pub(crate) struct Pass<'a> {
    pub assignment: Rc<Assignment>,
    pub clusters: &'a Clusters,
    pub listener: &'a dyn Listener,
    pub control: Rc<Control>,
    /// Otherwise it is another replica's, and is only looked at for the sake of those that come after it.
    pub is_ours: bool,
    /// The unit's state and digest before this pass.
    pub before: (State, Option<u64>),
}

/// All that planning takes.
struct Job {
    cluster: Cluster,
    request: Request,
    manifests: Manifests,
}

impl Pass<'_> {
    pub async fn run(&self, task: Task) -> Report {
        let unit = self.assignment.unit();
        let cluster = self.clusters.get(unit.context.as_deref()).await;
        let place = cluster.and_then(|it| Ok((unit.app_on(&it, self.clusters.namespace.as_deref())?, it)));
        let (app, cluster) = match place {
            Ok(place) => place,
            Err(why) => return Report::nowhere(why),
        };
        let mut report = Report::about(&cluster, &app);
        cluster.refresh(KINDS_FRESH_FOR).await;
        let verdict = match task {
            Task::Repair => self.repair(&cluster, &app, &mut report).await,
            _ => self.sync(task, &cluster, &mut report).await,
        };
        report.verdict = verdict.unwrap_or_else(Verdict::Refused);
        if report.record_summary.is_none() {
            report.record_summary = windlass_engine::record_summary(&cluster, &app).await.ok();
        }
        report
    }

    async fn prepare(
        &self,
        assignment: &Assignment,
        cluster: &Cluster,
        inputs: &mut Vec<Input>,
    ) -> Result<(Job, u64, RecordSummary, Problems), Problems> {
        let (unit, preparer) = (assignment.unit(), assignment.preparer(self.clusters));
        let Prepared { cluster, app, manifests, warnings, record_summary } =
            preparer.prepare(unit, cluster, &[], inputs).await?;
        self.listener.conceal(manifests.secrets_in_names(&app));
        let job = Job { cluster, request: Request::new(app, Goal::Apply, unit.options(Options::default())), manifests };
        let digest = job.digest();
        Ok((job, digest, record_summary, warnings))
    }

    async fn sync(&self, task: Task, cluster: &Cluster, report: &mut Report) -> Result<Verdict, Problems> {
        let (mut job, digest, record_summary, warnings) =
            self.prepare(&self.assignment, cluster, &mut report.inputs).await?;
        if task == Task::Compare && self.before.1 == Some(digest) {
            report.record_summary = Some(record_summary);
            return Ok(Verdict::Same);
        }
        (report.digest, report.warnings) = (Some(digest), warnings);
        self.refuse_anothers(&record_summary)?;
        job.request.preview = !self.is_ours || record_summary.suspension.is_some();
        let planned = self.plan_among_neighbours(&mut job, report).await?;
        report.warnings.extend(planned.plan.warnings.iter().cloned());
        let (record_summary, release) = (planned.record_summary(), planned.plan.canary.as_ref());
        let is_resumed = release.is_some() && planned.plan.revision_objects.is_none();
        if job.request.preview || record_summary.suspension.is_some() {
            let is_applied = !planned.plan.has_changes() && !record_summary.is_unfinished;
            report.record_summary = Some(record_summary);
            let is_through = is_applied && self.execute(&job, &planned, None).await.outcome == Outcome::Succeeded;
            return Ok(Verdict::Looked { is_through });
        }
        // Taking the lock only to find the canary where it was would be a write for nothing.
        if release.is_some_and(CanaryPlan::is_withdrawn) {
            return Ok(Verdict::Stands(State::Withdrawn));
        }
        if is_resumed && record_summary.is_held && self.before.0 == State::Paused {
            return Ok(Verdict::Stands(State::Paused));
        }
        self.carry_out(&job, planned, report, |record_summary| record_summary.suspension.is_none()).await
    }

    /// Two agents that disagree would undo each other for ever.
    fn refuse_anothers(&self, record_summary: &RecordSummary) -> Result<(), Diagnostic> {
        let Assignment { commit, overrides, .. } = &*self.assignment;
        let is_of_project = record_summary.management.as_ref().is_some_and(|it| it.project == commit.project.name);
        match record_summary.agent().filter(|agent| Some(*agent) != overrides.agent.as_deref() && !is_of_project) {
            Some(other) => Err(Diagnostic::error(format!("the app is managed by the agent of {other}"))
                .at(self.assignment.unit().position)
                .hint("remove it there; then `windlass apply` from this project hands it to this agent")),
            None => Ok(()),
        }
    }

    /// It takes nothing from the commit, which may not have reached the unit.
    async fn repair(&self, cluster: &Cluster, app: &App, report: &mut Report) -> Result<Verdict, Problems> {
        let record_summary = windlass_engine::record_summary(cluster, app).await?;
        report.record_summary = Some(record_summary.clone());
        let is_ours = self.is_ours && record_summary.agent() == self.assignment.overrides.agent.as_deref();
        let is_open = is_ours && record_summary.suspension.is_none() && record_summary.has_completed_revision;
        let Some(management) = record_summary.management.clone().filter(|_| is_open) else { return Ok(Verdict::Same) };
        let (mut manifests, _) = windlass_engine::load_revision(cluster, app, RollbackTarget::ToLastCompleted).await?;
        manifests.project_context = Some(project_context_of(management, self.clusters, &[], &mut report.inputs).await);
        let options = Options { no_hooks: true, no_prune: true, no_wait: true, ..Options::default() };
        let request = Request {
            scope: if record_summary.is_unfinished {
                windlass_plan::Scope::Repair
            } else {
                windlass_plan::Scope::Whole
            },
            ..Request::new(app.clone(), Goal::Apply, options)
        };
        let job = Job { cluster: cluster.clone(), request, manifests };
        let planned = job.plan(self.listener).await?;
        if planned.record_summary() != record_summary || planned.plan.revision_objects.is_some() {
            return Ok(Verdict::Same);
        }
        if !planned.plan.has_changes() {
            report.expect(&planned.plan, &Default::default());
            return Ok(Verdict::Same);
        }
        self.carry_out(&job, planned, report, |now| *now == record_summary).await
    }

    /// `still_wanted` is asked under the lock, if the record has changed since the plan was made.
    async fn carry_out(
        &self,
        job: &Job,
        mut planned: Planned,
        report: &mut Report,
        still_wanted: impl Fn(&RecordSummary) -> bool,
    ) -> Result<Verdict, Problems> {
        if !planned.plan.needs_writing() {
            let summary = self.execute(job, &planned, None).await;
            return Ok(report.ran(&planned, summary, false));
        }
        let doings = &self.control.doings;
        let emit = |event| doings.note(event);
        let lock = tokio::select! {
            lock = async {
                planned.prepare_to_lock(&job.cluster).await?;
                windlass_engine::Lock::acquire(&job.cluster, &job.request.app, self.assignment.timeout, &emit).await
            } => lock?,
            () = self.control.stopped() => return Ok(Verdict::Interrupted),
        };
        let under_lock = async {
            if planned.is_stale(&job.cluster).await? {
                let before = planned.record_summary().newest_revision;
                planned = job.plan(self.listener).await?;
                // Whoever held the lock may have applied a newer commit than this.
                let is_overtaken =
                    planned.record_summary().newest_revision != before && planned.plan.revision_objects.is_some();
                if is_overtaken || !still_wanted(&planned.record_summary()) {
                    return Ok(Verdict::Overtaken);
                }
            }
            let origin = Origin { commit: Some(self.assignment.commit.id.clone()), ..Origin::default() };
            planned.set_origin(&job.cluster, async { origin }).await;
            let summary = self.execute(job, &planned, Some((&lock, report.digest))).await;
            if summary.changed.iter().any(|id| ["CustomResourceDefinition", "APIService"].contains(&id.kind.as_str())) {
                job.cluster.refresh(Duration::ZERO).await;
            }
            Ok(report.ran(&planned, summary, true))
        };
        let verdict = under_lock.await;
        lock.release().await;
        verdict
    }

    /// With the lock comes the digest of what is being applied.
    async fn execute(
        &self,
        job: &Job,
        planned: &Planned,
        lock: Option<(&windlass_engine::Lock, Option<u64>)>,
    ) -> Summary {
        let (doings, unit) = (&self.control.doings, self.assignment.unit());
        let timeout = if lock.is_some() { self.assignment.timeout } else { GLANCE };
        let interrupt = async {
            let mut moves = doings.moves();
            let tell = async {
                while let Some(position) = moves.recv().await {
                    let text =
                        format!("the canary of {} is at {position}, weight {}%", position.deployment, position.weight);
                    self.listener.hear(&Notice::new(Reason::CanaryMoved, text).about(unit));
                }
                std::future::pending().await
            };
            let digest = lock.and_then(|(_, digest)| digest);
            tokio::select! { () = self.control.stopped() => {}, () = self.superseded(digest) => {}, () = tell => {} }
        };
        let emit = |event: Event| doings.note(event);
        let stop = tokio_util::sync::CancellationToken::new();
        let mut run = std::pin::pin!(planned.execute(&job.cluster, lock.map(|(lock, _)| lock), timeout, &stop, &emit));
        let cancel = async {
            interrupt.await;
            stop.cancel();
        };
        tokio::select! {
            biased;
            summary = &mut run => summary,
            () = cancel => run.await,
        }
    }

    /// Completes once a later commit has other manifests for the unit that can be applied. A fix must not have to wait
    /// for the timeout of the release that it mends.
    async fn superseded(&self, digest: Option<u64>) {
        let mut offers = self.control.newer.subscribe();
        offers.mark_changed();
        while offers.changed().await.is_ok() {
            let Some(newer) = offers.borrow_and_update().clone() else { continue };
            let Ok(cluster) = self.clusters.get(newer.unit().context.as_deref()).await else { continue };
            let Ok((job, other, ..)) = self.prepare(&newer, &cluster, &mut Vec::new()).await else { continue };
            let is_new = |planned: Planned| digest.is_none() || planned.plan.revision_objects.is_some();
            if Some(other) != digest && job.plan(self.listener).await.is_ok_and(is_new) {
                self.control.doings.between_hooks().await;
                return;
            }
        }
        std::future::pending().await
    }
}

impl Job {
    async fn plan(&self, listener: &dyn Listener) -> Result<Planned, Problems> {
        let planned = windlass_engine::plan(&self.cluster, &self.request, &self.manifests).await?;
        listener.conceal(planned.plan.secrets_in_names.clone());
        Ok(planned)
    }

    /// Covers all that a commit decides, and leaves out where in its files that stands. It is never stored or shown.
    fn digest(&self) -> u64 {
        let (Request { app, options, .. }, mut hasher) = (&self.request, DefaultHasher::new());
        (self.cluster.server(), serde_json::json!([app, options]).to_string()).hash(&mut hasher);
        self.manifests.objects.iter().for_each(|object| object.to_json().hash(&mut hasher));
        if let Some(project_context) = &self.manifests.project_context {
            serde_json::json!(project_context.management).to_string().hash(&mut hasher);
            for mirror in &project_context.mirrors {
                let version = mirror.original.as_ref().ok().and_then(|original| original.metadata("resourceVersion"));
                (&mirror.id, &mirror.cluster.server, version).hash(&mut hasher);
            }
        }
        hasher.finish()
    }
}
