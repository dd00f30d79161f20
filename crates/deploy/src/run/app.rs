//! The one lock-and-execute: an app's way from its approved plan to its result.
//!
//! 1. Plan again if the plan has waited long for its turn.
//! 2. Get past the app's own webhooks that are down, and take the lock, unless there is nothing to write.
//! 3. Plan again if another run may have written before that, and have what is new approved.
//! 4. Execute.
//! 5. Roll back after a failure, if the policy or the project says so.
//! 6. Release the lock, and end the exemptions from those webhooks.

pub(super) mod exemptions;

use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;
use windlass_engine::{Exemptions, Lock, Outcome, RecordSummary, RollbackTarget, SettlingFor, Summary, Timing};
use windlass_manifest::{Diagnostic, ObjectId};
use windlass_plan::{Goal, Origin, PlanDocument, Request};

use super::approval::needs_approval;
use super::{AppRun, Approval, Emitter, Ending, OnFailure, RunContext, RunPolicy, interrupted, lock, until_stopped};
use crate::event::masked_summary;
use crate::plan::plan_patiently;
use crate::stages::Turn;
use crate::{AppPlan, Event, Problems, ReplanCause};

/// A plan that is older than this when its turn comes is made again.
const FRESH_FOR: Duration = Duration::from_secs(30);
/// How long the CRDs and webhooks that a dependency has just brought are waited for.
const ARRIVES_WITHIN: Duration = Duration::from_secs(60);

/// Runs one app. The lock is taken when a plan first needs it, and kept for a rollback that follows.
pub(super) struct AppRunner<'a> {
    context: &'a RunContext,
    emitter: Emitter,
    timing: Timing,
    /// The plan that was last approved.
    approved: PlanDocument,
    /// The app's turn, if it is one of a project's.
    turn: Option<Turn>,
    lock: Option<Lock>,
    exemptions: Exemptions,
}

impl<'a> AppRunner<'a> {
    pub fn new(context: &'a RunContext, plan: &AppPlan, turn: Option<Turn>) -> Self {
        let resumed = if plan.begins_revision() { None } else { plan.record().settle };
        Self {
            context,
            emitter: context.emitter_for(plan),
            timing: context.policy.timing_for(context.deployer.unit(plan.input.index), resumed),
            approved: plan.unmasked.clone(),
            turn,
            lock: None,
            exemptions: Exemptions::default(),
        }
    }

    pub async fn run(mut self, plan: AppPlan) -> Ending {
        let cluster = plan.input.location.cluster.clone();
        let ending = match self.lock_and_execute(plan).boxed().await {
            Ok(ending) => ending,
            Err(problems) => self.emitter.refuse(problems),
        };
        if matches!(&ending, Ending::Ran(run) if run.summary.outcome == Outcome::Succeeded) {
            self.exemptions.await_pods(&cluster).boxed().await;
        }
        exemptions::release(self.lock, &self.exemptions, &cluster, &self.emitter).boxed().await;
        ending
    }

    async fn lock_and_execute(&mut self, plan: AppPlan) -> Result<Ending, Problems> {
        let RunContext { stop, policy, .. } = self.context;
        let mut plan = until_stopped(stop, self.refresh(plan).boxed()).await?;
        plan = self.get_past_own_webhooks(plan).boxed().await?;
        self.suspend_agent_for_rollback(&plan).await?;

        if plan.planned.plan.needs_writing() && !plan.input.request.preview {
            self.take_lock(&plan).await?;
            if !self.claim_for_repair(&mut plan).boxed().await {
                match until_stopped(stop, self.recheck(plan).boxed()).await? {
                    Some(current) => plan = current,
                    None => return Ok(Ending::Yielded),
                }
            }
        }
        // A run that writes nothing builds on nothing.
        if self.lock.is_some() {
            plan.planned.halt = self.turn.as_ref().map_or(&policy.halt, |turn| &turn.halt).clone();
        }
        let run = self.execute(&mut plan).boxed().await;
        // The rest of a revision keeps its approval for another attempt.
        if plan.has_gate() && (plan.begins_revision() || run.summary.outcome == Outcome::Succeeded) {
            self.context.deployer.leave_gate(&plan).await;
        }

        if run.summary.outcome == Outcome::Failed
            && self.rolls_back(&plan)
            && let Err(problems) = self.roll_back(&plan, run.summary.revision).boxed().await
        {
            self.emitter.emit(Event::Error { diagnostics: problems });
        }
        Ok(Ending::Ran(Box::new(run)))
    }

    /// Plans again if the plan is old, or if a unit that it waits for has changed the cluster since it was made.
    async fn refresh(&mut self, plan: AppPlan) -> Result<AppPlan, Problems> {
        let deployer = &self.context.deployer;
        let index = plan.input.index;
        let has_moved = deployer.ancestors_changed_at(index).is_some_and(|changed| changed > plan.made_at);
        if self.is_unattended() || (plan.made_at.elapsed() <= FRESH_FOR && !has_moved) {
            return Ok(plan);
        }
        let passed = plan.cargo();
        let mut input = plan.input;
        if let Some(context) = &mut input.manifests.project_context {
            context.mirrors = deployer.preparer().mirrors(deployer.unit(index), &[], &mut Vec::new()).await;
        }
        input.location.cluster.refresh(Duration::ZERO).await;
        let longest_wait = if has_moved { ARRIVES_WITHIN } else { Duration::ZERO };
        let current =
            plan_patiently(&input.location, Instant::now() + longest_wait, || deployer.plan_input(input.clone()));
        let current = current.await?;
        current.check_passage(passed)?;
        self.approve_again(&current, ReplanCause::ClusterChanged).await?;
        Ok(current)
    }

    async fn take_lock(&mut self, plan: &AppPlan) -> Result<(), Problems> {
        let stop = &self.context.stop;
        let location = &plan.input.location;
        until_stopped(stop, async { Ok(plan.planned.prepare_to_lock(&location.cluster).await?) }).await?;
        self.lock = lock::acquire(location, self.timing.timeout, &self.emitter, stop.cancelled()).await?;
        if stop.is_cancelled() { Err(interrupted().into()) } else { Ok(()) }
    }

    /// Lets a repair's first write of the record prove that nobody has written the app. Returns whether it has.
    async fn claim_for_repair(&self, plan: &mut AppPlan) -> bool {
        match (&self.context.policy.approval, &self.lock) {
            (Approval::Repair, Some(lock)) => plan.planned.claim(&plan.input.location.cluster, lock).await,
            _ => false,
        }
    }

    /// Under the lock, plans again if another run may have written. The result is `None` if this run yields to that.
    async fn recheck(&mut self, plan: AppPlan) -> Result<Option<AppPlan>, Problems> {
        if !plan.planned.is_stale(&plan.input.location.cluster).await? {
            return Ok(Some(plan));
        }
        let (before, passed) = (plan.record(), plan.cargo());
        let current = self.context.deployer.plan_input(plan.input).await?;
        if must_yield(&self.context.policy.approval, &before, &current.record(), current.begins_revision()) {
            return Ok(None);
        }
        current.check_passage(passed)?;
        self.approve_again(&current, ReplanCause::AnotherRun).await?;
        Ok(Some(self.get_past_own_webhooks(current).boxed().await?))
    }

    /// Shows a plan that has changed since it was approved, and returns if it may be carried out.
    async fn approve_again(&mut self, current: &AppPlan, cause: ReplanCause) -> Result<(), Problems> {
        let objections = self.approved.objections_to(&current.unmasked);
        let has_fewer_steps = current.unmasked.steps.len() < self.approved.steps.len();
        let is_worth_showing = !objections.is_empty() || (has_fewer_steps && cause == ReplanCause::AnotherRun);
        if is_worth_showing {
            self.emitter.emit(Event::PlanningAgain { cause });
            self.emitter.deliver(Event::Plan { plan: Box::new(current.unmasked.clone()) }).await;
        }
        if objections.is_empty() {
            return Ok(());
        }
        match &self.context.policy.approval {
            Approval::Given | Approval::Unattended | Approval::Repair => {}
            // A question can be asked again only where no other app's run is printing.
            Approval::Ask(ask) if self.turn.is_none() => {
                if needs_approval(current) {
                    ask().await?;
                }
            }
            Approval::Ask(_) | Approval::Saved(_) => return Err(objections),
        }
        self.approved = current.unmasked.clone();
        Ok(())
    }

    /// Executes the plan. Without the lock that writes nothing, and only waits for health.
    async fn execute(&self, plan: &mut AppPlan) -> AppRun {
        let RunContext { deployer, policy, stop, .. } = self.context;
        let cluster = &plan.input.location.cluster;
        let settle_seconds = (self.timing.settle > RunPolicy::DEFAULT_SETTLE).then_some(self.timing.settle.as_secs());
        let mut passage = Origin::default();
        plan.note_passage(&mut passage);
        let origin = async {
            match &plan.input.stored_origin {
                Some(origin) => Origin { settle_seconds, ..origin.clone() },
                None => {
                    let (commit, commit_note) = deployer.commit().await;
                    let unit = deployer.unit(plan.input.index);
                    let stage = (!deployer.project().is_standalone).then_some(unit.stage);
                    let (target, approved_by) = (unit.target.clone(), plan.input.approved_by.clone());
                    Origin { commit, commit_note, target, stage, approved_by, settle_seconds, ..passage }
                }
            }
        };
        plan.planned.set_origin(cluster, origin).await;

        let timing = match policy.health_check_timeout {
            Some(timeout) if self.lock.is_none() || plan.only_awaits_health() => {
                Timing { timeout, settle: Duration::ZERO }
            }
            _ => self.timing,
        };
        let emit = |event: windlass_engine::Event| self.emit(event.into(), plan);
        let summary = plan.planned.execute(cluster, self.lock.as_ref(), timing, stop, &emit).boxed().await;
        self.emit(Event::Finished(summary.clone()), plan);

        if !summary.changed.is_empty() {
            deployer.note_change(plan.input.index);
        }
        // A run that a person has started learns the new kinds when a later unit is planned again.
        if summary.changed.iter().any(brings_kinds) && self.is_unattended() {
            cluster.refresh(Duration::ZERO).await;
        }
        self.describe(plan, &summary)
    }

    /// Emits an event of the executor, and lets the scheduler know what it means for other apps.
    fn emit(&self, mut event: Event, plan: &AppPlan) {
        if let Event::Settling { awaits, .. } = &mut event {
            let mut changes = plan.planned.plan.steps().filter(|step| step.is_change()).peekable();
            if changes.peek().is_some() {
                self.context.deployer.note_change(plan.input.index);
            }
            // The agent learns of new kinds only when the run has ended.
            if *awaits == SettlingFor::PodsAlone && self.is_unattended() && changes.any(|step| brings_kinds(&step.id)) {
                *awaits = SettlingFor::Pods;
            }
        }
        if let Some(turn) = &self.turn {
            turn.note(&event);
        }
        self.emitter.emit(event);
    }

    fn describe(&self, plan: &AppPlan, summary: &Summary) -> AppRun {
        let found = plan.record();
        let has_written = self.lock.is_some();
        let has_succeeded = summary.outcome == Outcome::Succeeded;
        let is_new_revision = plan.begins_revision() || found.is_unfinished;
        let record = if !has_written {
            Some(found)
        } else if has_succeeded && !plan.planned.plan.leaves_pending {
            // The record is worked out and not read, so that what others have done since is seen to be theirs.
            Some(RecordSummary {
                newest_revision: summary.revision,
                has_completed_revision: true,
                management: plan.planned.plan.record_update.record().management.clone(),
                report: found.report,
                ..RecordSummary::default()
            })
        } else {
            None
        };
        let objects = (has_succeeded || !has_written).then(|| plan.objects_after(&summary.signatures));
        let summary = masked_summary(summary, &self.context.deployer.shared.mask);
        AppRun { summary, has_written, is_new_revision, record, objects }
    }

    /// Whether a failure of the plan's run is followed by a rollback.
    fn rolls_back(&self, plan: &AppPlan) -> bool {
        let Request { goal, rollback, is_unreviewed, .. } = plan.input.request;
        let record = plan.record();
        let is_release = goal == Goal::Apply
            && rollback.is_none()
            && !is_unreviewed
            && (plan.begins_revision() || record.is_unfinished);
        let is_asked_by_project = self.context.deployer.unit(plan.input.index).rolls_back_on_failure;
        self.context.policy.on_failure == OnFailure::RollBack
            || (is_asked_by_project && is_release && record.has_completed_revision)
    }

    async fn roll_back(&mut self, failed: &AppPlan, failed_revision: Option<u64>) -> Result<(), Problems> {
        const NOT_DONE: &str = "nothing was rolled back";
        let not_done = |why: &str| Diagnostic::error(why).about(NOT_DONE);
        if self.lock.as_ref().is_some_and(Lock::is_lost) {
            return Err(not_done("the app may be in another run's hands").into());
        }
        let input = failed.rollback_input(RollbackTarget::ToLastHealthy).await;
        let input = input.map_err(|why| Diagnostic { hint: None, ..why.about(NOT_DONE) })?;
        let revision = match input.rollback_to() {
            Some(revision) if Some(revision) != failed_revision => revision,
            _ => return Err(not_done("the revision that has failed is the last healthy one").into()),
        };

        self.emitter.emit(Event::RollingBack { revision });
        let stop = &self.context.stop;
        let mut plan = until_stopped(stop, self.context.deployer.plan_input(input)).await?;
        self.emitter.deliver(Event::Plan { plan: Box::new(plan.unmasked.clone()) }).await;
        self.approved = plan.unmasked.clone();
        plan = self.get_past_own_webhooks(plan).boxed().await?;
        self.suspend_agent_for_rollback(&plan).await?;
        // A run that had nothing to write has failed without the lock.
        if plan.planned.plan.needs_writing() && self.lock.is_none() {
            self.take_lock(&plan).await?;
            plan = until_stopped(stop, self.context.deployer.plan_input(plan.input)).await?;
        }
        self.execute(&mut plan).boxed().await;
        Ok(())
    }

    /// Suspends the app's agent before a person's rollback, which the agent would undo and whose lock it may hold.
    async fn suspend_agent_for_rollback(&self, plan: &AppPlan) -> Result<(), Diagnostic> {
        let Some(revision) = plan.input.rollback_to() else { return Ok(()) };
        let record = plan.record();
        if record.agent().is_some() && record.suspension.is_none() && !self.is_unattended() {
            let location = &plan.input.location;
            let reason = format!("rollback to revision {revision}");
            windlass_engine::suspend(&location.cluster, &location.app, Some(&reason)).await?;
        }
        Ok(())
    }

    fn is_unattended(&self) -> bool {
        matches!(self.context.policy.approval, Approval::Unattended | Approval::Repair)
    }
}

fn brings_kinds(id: &ObjectId) -> bool {
    id.is("apiextensions.k8s.io", "CustomResourceDefinition") || id.is("apiregistration.k8s.io", "APIService")
}

/// Whether an unattended run leaves the app to whoever has changed its record from `before` to `now`.
fn must_yield(approval: &Approval, before: &RecordSummary, now: &RecordSummary, begins_revision: bool) -> bool {
    // Whoever held the lock may have applied a newer commit than this run's.
    let is_overtaken = now.newest_revision != before.newest_revision && begins_revision;
    match approval {
        Approval::Unattended => is_overtaken || now.suspension.is_some() || now.management != before.management,
        Approval::Repair => now.clone().essence() != before.clone().essence(),
        Approval::Given | Approval::Ask(_) | Approval::Saved(_) => false,
    }
}
