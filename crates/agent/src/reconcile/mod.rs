//! One reconcile of one unit: it asks `windlass_deploy` for a plan, decides whether that is to run, and follows the run.

mod control;
mod gate;
mod overtaking;
mod ownership;
mod report;
mod reporting;

use std::rc::Rc;
use std::time::Duration;

pub(crate) use control::{Assignment, Commit, Control};
use futures::{FutureExt, StreamExt};
pub(crate) use gate::UnhealthyUnit;
use overtaking::{Step, race};
pub(crate) use report::{Conclusion, Findings};
use tokio::sync::mpsc;
use tokio::time::sleep;
use windlass_deploy::{
    AppPlan, AppRun, Approval, Clusters, Deployer, EarlierUnits, Ending, Event, Hold, Input, Location, Outcome,
    Passage, PriorTrouble, RunPolicy,
};
use windlass_manifest::{Diagnostic, ErrorKind};
use windlass_plan::{Action, AgentSource};

use crate::drift::Watched;
use crate::health::OpenOutages;
use crate::replicas::OtherAgents;
use crate::schedule::{State, Task};
use crate::{Notice, Reason, Settings};

type Problems = Vec<Diagnostic>;

/// How long a run that changes no object waits for the app's health. It must not keep a repair waiting.
const HEALTH_CHECK_TIMEOUT: Duration = Duration::from_secs(5);

/// The least time between two looks at other manifests, so that an input which keeps changing costs little.
const BETWEEN_OFFERS: Duration = Duration::from_secs(1);

/// How often a run that is to give way looks whether the units before its successor are healthy.
const BETWEEN_LOOKS: Duration = Duration::from_secs(5);

/// What all reconciles share.
pub(crate) struct Environment {
    pub settings: Settings,
    pub clusters: Clusters,
    pub others: OtherAgents,
    pub outages: OpenOutages,
}

/// A notice that a reconcile sends while it is under way.
pub(crate) struct Update {
    pub notice: Notice,
    pub location: Option<Location>,
}

/// What the controller knew of the unit when it started the reconcile.
pub(crate) struct Before {
    pub state: State,
    /// The digest of the manifests that the state is about.
    pub digest: Option<u64>,
    /// The unit has waited for the earlier ones before this reconcile, or has no earlier stage and no dependency.
    pub has_had_its_turn: bool,
    /// The other agent that the app was last found to belong to.
    pub owner: Option<AgentSource>,
    /// What is known of the mirrors of the earlier units.
    pub earlier_mirrors: EarlierUnits,
    /// The inputs as the earlier units have last rendered them.
    pub earlier_inputs: Vec<Watched>,
}

pub(crate) struct Reconcile<'a> {
    pub environment: &'a Environment,
    pub assignment: Assignment,
    pub control: Rc<Control>,
    pub updates: mpsc::UnboundedSender<Update>,
    /// The unit is this replica's. Another replica's is only looked at, for the sake of the units that come after it.
    pub is_ours: bool,
    pub before: Before,
}

impl Reconcile<'_> {
    pub async fn run(&self, task: Task) -> (Conclusion, Findings) {
        tokio::select! {
            biased;
            ending = self.conclude(task) => ending,
            () = self.control.stopped_early() => (Conclusion::GaveWay, Findings::default()),
        }
    }

    async fn conclude(&self, task: Task) -> (Conclusion, Findings) {
        let mut findings = Findings::default();
        let unit = self.assignment.unit();
        if let Some(Hold::Suspended(reason)) = unit.hold() {
            let held = Conclusion::HeldByDocument { reason: reason.clone(), is_complete: true, differs: false };
            return (if task == Task::Repair { Conclusion::Unchanged } else { held }, findings);
        }
        let location = match self.deployer().locate(self.assignment.index).await {
            Ok(location) => location,
            Err(_) if !unit.problems().is_empty() && task == Task::Repair => return (Conclusion::Unchanged, findings),
            Err(_) if !unit.problems().is_empty() => return (Conclusion::Refused(unit.problems().to_vec()), findings),
            Err(why) => return (Conclusion::Refused(why.into()), findings),
        };
        findings.location = Some(location.clone());
        if let Some(owner) = &self.before.owner
            && task == Task::Sync
            && self.may_be_alive(owner, &location).await
        {
            return (Conclusion::StillOwned, findings);
        }
        let conclusion = match task {
            Task::Repair => self.repair(&location, &mut findings).await,
            Task::Sync | Task::Compare => self.sync(task, &location, &mut findings).await,
        };
        if findings.record.is_none() {
            findings.record = self.deployer().record(&location).await.ok();
        }
        let conclusion = conclusion.unwrap_or_else(Conclusion::Refused);
        if task != Task::Repair {
            self.update_report(&conclusion, &findings).await;
        }
        (conclusion, findings)
    }

    fn deployer(&self) -> &Deployer {
        &self.assignment.commit.deployer
    }

    async fn sync(&self, task: Task, location: &Location, findings: &mut Findings) -> Result<Conclusion, Problems> {
        let deployer = self.deployer();
        let rendering = deployer.render_unit(self.assignment.index, location, &mut findings.inputs);
        let Some(rendered) = self.unless_overtaken(Step::Render, rendering).await else {
            return Ok(Conclusion::GaveWay);
        };
        let mut rendered = rendered?;
        findings.provenance = deployer.provenance(&rendered).await;
        let digest = rendered.digest();
        let is_changed = self.before.digest != Some(digest);
        if task == Task::Compare && !is_changed {
            findings.record = Some(rendered.record().clone());
            return Ok(Conclusion::Unchanged);
        }
        if is_changed && !self.have_earlier_stages_had(&findings.inputs) {
            return Ok(Conclusion::NeedsEarlierStages);
        }
        match self.unless_overtaken(Step::Schedule, deployer.schedule_unit(&rendered)).await {
            None => return Ok(Conclusion::GaveWay),
            Some(true) => return Ok(Conclusion::HasNewWaits),
            Some(false) => {}
        }
        findings.digest = Some(digest);
        if rendered.is_idle() {
            findings.record = Some(rendered.record().clone());
            return Ok(Conclusion::Observed { is_complete: true });
        }
        self.claim(&mut rendered, location, findings).await?;

        let unit = self.assignment.unit();
        let is_observed = !self.is_ours || rendered.record().suspension.is_some() || unit.hold().is_some();
        let planning = deployer.plan_unit(&rendered, is_observed, &self.before.earlier_mirrors);
        let Some(planned) = self.unless_overtaken(Step::Plan, planning).await else {
            findings.digest = None;
            return Ok(Conclusion::GaveWay);
        };
        let mut plan = match planned {
            Ok(plan) => plan,
            Err(refusal) if deployer.schedule_after_owners(&rendered, &refusal).await => {
                return Ok(Conclusion::HasNewWaits);
            }
            Err(refusal) => return Err(refusal),
        };
        drop(rendered);
        findings.warnings = plan.warnings();
        findings.has_held_prunes = plan.has_held_prunes;
        findings.mirror_waits = plan.mirror_waits.clone();
        findings.positions = Some(plan.positions());
        let record = plan.record();
        let has_only_drift =
            !unit.is_departed && plan.has_changes() && !plan.begins_revision() && !record.is_unfinished;
        let leaves_drift = has_only_drift && unit.leaves_drift();
        if is_observed || leaves_drift {
            let is_complete = (!plan.has_changes() || leaves_drift) && !record.is_unfinished;
            findings.record = Some(record);
            return Ok(match unit.hold().filter(|_| plan.has_changes()) {
                Some(hold) => {
                    let reason = format!("{}; `windlass apply --app {}` deploys what differs", hold.reason(), unit.app);
                    Conclusion::HeldByDocument { reason, is_complete, differs: true }
                }
                None => Conclusion::Observed { is_complete },
            });
        }
        if record.suspension.is_some() {
            return Ok(Conclusion::GaveWay);
        }
        if plan.was_rolled_back() {
            return self.finish_rollback(plan, findings).await;
        }
        // Taking the lock only to find the canary where it was would be a write for nothing.
        if plan.is_withdrawn() {
            return Ok(Conclusion::CanaryUnmoved(State::Withdrawn));
        }
        let is_paused = plan.resumes_canary() && record.is_held && self.before.state == State::Paused;
        if is_paused && !plan.changes_health_rules() {
            return Ok(Conclusion::CanaryUnmoved(State::Paused));
        }
        if gate::is_release(&plan)
            && let Some(awaited) = gate::unhealthy_earlier_unit(&self.assignment, &self.environment.outages).await
        {
            findings.record = Some(record);
            return Ok(Conclusion::Held(awaited));
        }
        if let Passage::Closed(waiting) = deployer.pass_gate(&mut plan).await? {
            findings.record = Some(record);
            return Ok(Conclusion::AtGate(waiting));
        }
        Ok(match self.apply(plan, Approval::Unattended, findings).await {
            Conclusion::Ran { summary, .. } if unit.is_departed && summary.outcome == Outcome::Succeeded => {
                (findings.record, findings.objects) = (None, None);
                Conclusion::Deleted
            }
            conclusion => conclusion,
        })
    }

    /// Sees that the rollback from the manifests of `failed` is complete.
    async fn finish_rollback(&self, failed: AppPlan, findings: &mut Findings) -> Result<Conclusion, Problems> {
        findings.warnings.clear();
        if !failed.record().is_unfinished {
            findings.record = Some(failed.record());
            return Ok(Conclusion::RolledBack);
        }
        let planning = self.deployer().plan_rest_of_rollback(&failed);
        let Some(rollback) = self.unless_overtaken(Step::Plan, planning).await.transpose()? else {
            findings.digest = None;
            return Ok(Conclusion::GaveWay);
        };
        findings.warnings = rollback.warnings();
        Ok(match self.apply(rollback, Approval::Unattended, findings).await {
            Conclusion::Ran { summary, .. } if summary.outcome == Outcome::Succeeded => {
                findings.objects = None;
                Conclusion::RolledBack
            }
            conclusion => conclusion,
        })
    }

    /// Whether the earlier stages have come through with what this unit has just rendered.
    ///
    /// An input may have changed again while they were being rolled out.
    fn have_earlier_stages_had(&self, inputs: &[Input]) -> bool {
        let is_newer = |input: &Input| self.before.earlier_inputs.iter().any(|earlier| earlier.is_outdated_by(input));
        self.before.has_had_its_turn && !inputs.iter().any(is_newer)
    }

    async fn repair(&self, location: &Location, findings: &mut Findings) -> Result<Conclusion, Problems> {
        let deployer = self.deployer();
        let unit = self.assignment.unit();
        // What a document that cannot be read would allow is not known.
        if unit.leaves_drift() || unit.deploys_nothing() || (unit.included.is_some() && !unit.problems().is_empty()) {
            return Ok(Conclusion::Unchanged);
        }
        let record = deployer.watched_record(location).await?;
        findings.record = Some(record.clone());
        let may_repair = self.is_ours && record.suspension.is_none() && record.has_completed_revision;
        if !may_repair || !self.manages(&record, location).await {
            return Ok(Conclusion::Unchanged);
        }
        let index = self.assignment.index;
        let plan =
            deployer.plan_repair(index, location, &record, &self.before.earlier_mirrors, &mut findings.inputs).await?;
        if plan.record().essence() != record.essence() || plan.begins_revision() {
            return Ok(Conclusion::Unchanged);
        }
        findings.warnings = plan.warnings();
        if plan.mirror_waits.is_empty() {
            // The sync has reported the others. That a controller has marked an object again may be news.
            findings.warnings.retain(|warning| warning.kind == ErrorKind::OwnedByAnother);
        } else {
            findings.mirror_waits = plan.mirror_waits.clone();
        }
        if !plan.has_changes() {
            findings.objects = Some(plan.objects());
            return Ok(Conclusion::Unchanged);
        }
        Ok(self.apply(plan, Approval::Repair, findings).await)
    }

    async fn apply(&self, plan: AppPlan, approval: Approval, findings: &mut Findings) -> Conclusion {
        if plan.changes_mirrors() {
            let is_under_way = matches!(self.before.state, State::Waiting | State::Synced);
            let is_stuck = !is_under_way || plan.resumes_canary() || matches!(approval, Approval::Repair);
            let was_unhealthy = matches!(self.before.state, State::Failed | State::Unhealthy);
            let mut blameless = self.control.blameless.borrow().clone();
            self.deployer().assign_blame(&plan, PriorTrouble { was_unhealthy, is_stuck }, &mut blameless).await;
            self.control.blameless.replace(blameless);
            findings.has_changed_mirrors = true;
        }
        let applying = if plan.needs_writing() { findings.digest } else { None };
        let only_awaits_health = plan.only_awaits_health();
        findings.drift = plan.drift();
        findings.has_changed_rules = plan.changes_health_rules();
        match self.follow_run(plan, approval, applying, findings).await {
            Ending::Ran(run) => {
                let AppRun { summary, has_written, is_new_revision, record, objects } = *run;
                findings.record = record;
                findings.objects = objects;
                if summary.outcome == Outcome::Interrupted {
                    return Conclusion::GaveWay;
                }
                // A run that stores rules may also fail because it cannot write the record.
                let has_waited_in_vain = only_awaits_health && (!has_written || findings.has_failed_object);
                if summary.outcome == Outcome::Failed && has_waited_in_vain {
                    return Conclusion::FoundUnhealthy(summary);
                }
                Conclusion::Ran { summary, is_new_revision }
            }
            Ending::Refused(problems) => Conclusion::Refused(problems),
            _ => Conclusion::GaveWay,
        }
    }

    /// Runs the plan until it ends, is stopped, or other manifests replace it.
    ///
    /// `applying` is the digest of the manifests that it writes. It is `None` for a repair and for a check of health.
    async fn follow_run(
        &self,
        plan: AppPlan,
        approval: Approval,
        applying: Option<u64>,
        findings: &mut Findings,
    ) -> Ending {
        self.control.has_begun_run.set(true);
        if applying.is_some() {
            self.control.watch_inputs(&findings.inputs);
        }
        let policy = RunPolicy {
            default_timeout: self.environment.settings.timeout,
            default_settle: self.environment.settings.settle,
            health_check_timeout: Some(HEALTH_CHECK_TIMEOUT),
            halt: self.control.halt.clone(),
            ..RunPolicy::new(approval)
        };
        let mut run = self.deployer().run(plan.into(), policy, self.control.stop.clone());
        let mut superseded = Box::pin(self.superseded(applying).fuse());
        loop {
            tokio::select! {
                envelope = run.next() => match envelope {
                    Some(envelope) => self.on_event(envelope.event, findings),
                    None => break,
                },
                () = &mut superseded => self.control.stop.cancel(),
            }
        }
        run.finish().await.endings.pop().unwrap_or(Ending::Interrupted)
    }

    fn on_event(&self, event: Event, findings: &mut Findings) {
        self.control.activity.on_event(&event);
        match event {
            // The plan's warnings wait until now, when the app's namespace exists to take their Events.
            Event::Started { .. } => {
                for warning in std::mem::take(&mut findings.warnings) {
                    self.send(Notice::of_plan_warning(warning), findings);
                }
            }
            Event::Done { object, action: Action::Delete } => findings.pruned.push(object),
            Event::Done { object, action: Action::Release } => findings.released.push(object),
            Event::Failed { .. } => findings.has_failed_object = true,
            Event::Warning { diagnostic } => {
                self.send(Notice::new(Reason::Warning, "the run is in trouble").because(diagnostic), findings);
            }
            // The failure that has led here is reported when the run has ended.
            Event::Error { diagnostics } if findings.has_run_failed => {
                self.send(Notice::new(Reason::Warning, "the rollback was refused").because(diagnostics), findings);
            }
            Event::Finished(summary) => findings.has_run_failed |= summary.outcome == Outcome::Failed,
            Event::Plan { plan } if findings.has_run_failed => findings.warnings = plan.warnings,
            Event::Canary(position) => {
                findings.canary_steps.insert(position.deployment.clone(), position.step);
                let text =
                    format!("the canary of {} is at {position}, weight {}%", position.deployment, position.weight);
                self.send(Notice::new(Reason::CanaryMoved, text), findings);
            }
            Event::Measured { object, measurement } => {
                self.send(
                    Notice::new(Reason::CanaryMeasured, format!("the canary of {object}: {measurement}")),
                    findings,
                );
            }
            _ => {}
        }
    }

    fn send(&self, notice: Notice, findings: &Findings) {
        if self.is_ours {
            let mut notice = notice.about(self.assignment.unit());
            // A canary's moves name no commit, since the canary may have been begun from another.
            if !notice.reason.is_progress() {
                notice = notice.at(&self.assignment.commit.id);
            }
            // The controller outlives its reconciles.
            let _ = self.updates.send(Update { notice, location: findings.location.clone() });
        }
    }

    /// Does `work`, unless the unit comes through the same `step` at a later commit first.
    fn unless_overtaken<T>(&self, step: Step, work: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
        let mut rivals = self.control.rival.subscribe();
        rivals.mark_changed();
        race(step, work, rivals)
    }

    /// Completes once a later commit, or a changed input, gives the unit other manifests that can be applied.
    ///
    /// A fix must not have to wait for the timeout of the release that it mends.
    async fn superseded(&self, applying: Option<u64>) {
        let mut offers = self.control.newer.subscribe();
        offers.mark_changed();
        while offers.changed().await.is_ok() {
            let Some(newer) = offers.borrow_and_update().clone() else { continue };
            let mut inputs = Vec::new();
            let looking = self.is_replaced_by(&newer, applying, &mut inputs);
            let Some(is_replaced) = race(Step::Plan, looking, offers.clone()).await else { continue };
            if is_replaced {
                return self.control.activity.between_hooks().await;
            }
            sleep(BETWEEN_OFFERS).await;
            self.control.watch_inputs(&inputs);
        }
        std::future::pending().await
    }

    /// Whether `newer` can be applied, and would replace the manifests with the digest `applying`.
    async fn is_replaced_by(&self, newer: &Assignment, applying: Option<u64>, inputs: &mut Vec<Input>) -> bool {
        let deployer = &newer.commit.deployer;
        let Ok(location) = deployer.locate(newer.index).await else { return false };
        let rendered = match deployer.render_unit(newer.index, &location, inputs).await {
            Ok(rendered) => rendered,
            Err(problems) => {
                // Whoever has pushed the commit must not have to wait for this run to learn of its fault.
                if let Ok(record) = deployer.record(&location).await {
                    self.set_report(&location, &record, Some(newer.refusal(&problems))).await;
                }
                let notice = Notice::refused(problems).about(newer.unit()).at(&newer.commit.id);
                let _ = self.updates.send(Update { notice, location: Some(location) });
                return false;
            }
        };
        self.set_report(&location, rendered.record(), None).await;
        if applying == Some(rendered.digest()) {
            return false;
        }
        let Ok(plan) = deployer.plan_unit(&rendered, false, &EarlierUnits::new()).await else { return false };
        let begins_revision = plan.begins_revision();
        let is_replaced =
            applying.is_none() || begins_revision || plan.changes_mirrors() || plan.changes_health_rules();
        // A release that is under way is not left half done for one that still has to wait at its gate.
        if applying.is_some() && plan.has_gate() && self.before.state != State::Failed {
            return false;
        }
        drop((rendered, plan));
        // A run that gave way to a release which may not start would be left half done.
        while applying.is_some()
            && begins_revision
            && gate::unhealthy_earlier_unit(newer, &self.environment.outages).await.is_some()
        {
            sleep(BETWEEN_LOOKS).await;
        }
        is_replaced
    }
}
