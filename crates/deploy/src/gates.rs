//! The gates between stages: a release waits for its soak and for its approval. `apply` and the agent ask alike.
//!
//! Invariant: a gate keeps nothing in memory that a decision rests on. The approval is in the cluster, and the soak is
//! read from there, so a restart or another replica goes on where this process has stopped.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;
use windlass_engine::fleet::read_agents;
use windlass_engine::{Signature, Soaked, StoredGate};
use windlass_manifest::Diagnostic;
use windlass_plan::{Action, PlanDocument, SoakTrouble, StepDocument, WaitingRelease};
use windlass_project::{Clusters, Location, StageGate, Unit};

use crate::{AppPlan, Deployer};

/// How long the releases at a gate share one look at an earlier unit.
const LOOK_LASTS: Duration = Duration::from_secs(1);
const LOOKS_AT_ONCE: usize = 16;

/// What a release finds at the gate of its stage.
pub enum Passage {
    /// It may go on. It has the name of whoever has approved it.
    Open(Option<String>),
    Closed(Box<AtGate>),
}

/// A release that waits.
#[derive(Clone)]
pub struct AtGate {
    pub release: WaitingRelease,
    /// The command that approves this very release, with or without the project at hand.
    pub command: String,
    /// The gate's ConfigMap as it is now. An approval changes that.
    pub signature: Signature,
}

/// Since when an earlier unit has been healthy, or what is wrong with it.
type Look = Shared<BoxFuture<'static, Result<Soaked, String>>>;

/// The latest look at each earlier unit, by its name. A thousand releases may wait for the same ones.
#[derive(Default)]
pub(crate) struct Soaks(Mutex<HashMap<String, (Instant, Look)>>);

impl Deployer {
    /// Says whether the plan may run. If not, it is left at the app's gate for people to see and to approve.
    pub async fn pass_gate(&self, plan: &mut AppPlan) -> Result<Passage, Diagnostic> {
        self.pass_gate_since(plan, None).await
    }

    /// Like [`Self::pass_gate`], for a run that has left this plan at the gate at the time `arrived`.
    pub(crate) async fn pass_gate_since(
        &self,
        plan: &mut AppPlan,
        arrived: Option<Timestamp>,
    ) -> Result<Passage, Diagnostic> {
        let Some(gate) = plan.gate() else {
            self.clear_gate(plan).await;
            return Ok(Passage::Open(None));
        };
        let (commit, _) = self.commit().await;
        let document = plan.document();
        loop {
            let attempt = self.try_gate(plan, gate, &document, &commit, arrived).boxed();
            if let Some(passage) = attempt.await.map_err(|why| self.masked(&why))? {
                if let Passage::Open(approver) = &passage {
                    plan.input.approved_by.clone_from(approver);
                }
                return Ok(passage);
            }
        }
    }

    /// Decides on a plan that has left its gate while its run waited. Putting it back could undo a later release.
    async fn after_leaving(&self, plan: &AppPlan) -> Result<Passage, Diagnostic> {
        // A `promote` may have carried out this very release, which leaves nothing to guard.
        if self.plan_input(plan.input.clone()).await.is_ok_and(|current| !current.has_gate()) {
            return Ok(Passage::Open(None));
        }
        let problem = Diagnostic::error("the release was dropped at its gate, or another one has taken its place");
        Err(problem.about("nothing was changed").hint("`windlass status` shows what runs and what waits"))
    }

    /// The result is `None` if somebody has written the gate meanwhile.
    async fn try_gate(
        &self,
        plan: &AppPlan,
        gate: StageGate,
        document: &PlanDocument,
        commit: &Option<String>,
        arrived: Option<Timestamp>,
    ) -> Result<Option<Passage>, Diagnostic> {
        let Location { cluster, app } = &plan.input.location;
        let unit = self.unit(plan.input.index);
        let stored = match arrived {
            None => StoredGate::read(cluster, app).await?,
            // The plan is as old as the wait, and another revision may have taken its number since.
            Some(_) => StoredGate::read_current(cluster, app).await?.map(|(stored, _)| stored),
        };
        let next = plan.planned.next_revision();
        let same = stored.as_ref().and_then(|stored| same_release(stored, next, document));
        if arrived.is_some() && same.as_ref().map(|release| release.since) != arrived {
            return self.after_leaving(plan).boxed().await.map(Some);
        }
        let of_agent = match stored.as_ref() {
            Some(stored) => self.release_of_living_agent(plan, stored).boxed().await,
            None => None,
        };
        if let Some(WaitingRelease { id, .. }) = of_agent.as_ref().filter(|_| same.is_none()) {
            let place = cluster.naming(app);
            let way = if next == 1 { "stop the agent and run `windlass delete" } else { "run `windlass suspend" };
            let problem = Diagnostic::error(format!("the agent's release {id} waits at this gate, and is another one"));
            let hint = format!("commit your change, or {way} {place}` and apply again");
            return Err(problem.about("nothing was changed").hint(hint));
        }
        let is_remainder = !plan.begins_revision();
        let mut release = same.clone().unwrap_or_else(|| WaitingRelease {
            id: WaitingRelease::new_id(),
            revision: next.saturating_sub(is_remainder.into()),
            is_remainder,
            target: unit.target.clone(),
            stage: unit.stage,
            commit: commit.clone(),
            since: Timestamp::now(),
            is_of_agent: false,
            needs_approval: false,
            healthy_since: None,
            trouble: None,
            soaks_until: None,
            approval: None,
        });
        release.needs_approval = gate.needs_approval;
        release.is_of_agent = self.shared.overrides.agent.is_some() || of_agent.is_some();

        if gate.soak.is_zero() {
            (release.healthy_since, release.trouble) = (None, None);
        } else if !release.skips_soak() {
            let found = self.healthy_since(plan.input.index, release.since).await;
            release.trouble = found.as_ref().err().cloned();
            // The cluster may no longer show an outage that was seen while the release waited.
            release.healthy_since = release.healthy_since.max(Some(found.unwrap_or_else(|_| Timestamp::now())));
        }
        release.soaks_until = release.healthy_since.and_then(|since| since.checked_add(gate.soak).ok());
        if !release.awaits_approval() && release.soak_left(Timestamp::now()).is_none() {
            return Ok(Some(Passage::Open(release.approval.map(|approval| approval.by))));
        }

        let stored = match (stored, same) {
            (Some(stored), Some(same)) if same == release => Some(stored),
            (Some(stored), Some(_)) => stored.save(cluster, &release).await?,
            (earlier, _) => {
                plan.planned.create_namespace(cluster).await?;
                StoredGate::write(cluster, app, earlier, &release, document).await?
            }
        };
        let command = format!("windlass promote {} --release {}", cluster.naming(app), release.id);
        Ok(stored.map(|stored| Passage::Closed(Box::new(AtGate { release, command, signature: stored.signature() }))))
    }

    /// The stored release, if this is a person's run and an agent is at work on that. One that cannot be seen may be.
    async fn release_of_living_agent(&self, plan: &AppPlan, stored: &StoredGate) -> Option<WaitingRelease> {
        let release =
            stored.release().filter(|it| it.is_of_agent && it.next_number() == plan.planned.next_revision())?;
        let record = plan.record();
        if self.shared.overrides.agent.is_some() || record.suspension.is_some() {
            return None;
        }
        let cluster = &plan.input.location.cluster;
        if let Some(agent) = record.management.and_then(|management| management.agent_source)
            && cluster.identity().await.is_same(&agent.cluster)
        {
            let leases = read_agents(cluster, &[agent.namespace.clone()].into()).await;
            if leases.bulletins_of(&agent).is_some_and(|replicas| replicas.is_empty()) {
                return None;
            }
        }
        Some(release)
    }

    /// Since when all units that the one at `index` soaks behind have been healthy.
    async fn healthy_since(&self, index: usize, arrived: Timestamp) -> Result<Timestamp, SoakTrouble> {
        let project = self.project();
        let earlier = project.soaking_for(self.unit(index));
        let looks: Vec<_> = earlier.iter().map(|unit| self.look_at(unit)).collect();
        let mut since = Timestamp::UNIX_EPOCH;
        let mut looks = stream::iter(looks).buffered(LOOKS_AT_ONCE);
        for unit in &earlier {
            let Some(look) = looks.next().await else { break };
            let soaked = look.map_err(|message| SoakTrouble { message, is_rollback: false })?;
            // What soaks there from then on is another release, and this one is likely the reason.
            if unit.app == self.unit(index).app && soaked.rolled_back > Some(arrived) {
                let message = format!("{unit} was rolled back while this release waited");
                return Err(SoakTrouble { message, is_rollback: true });
            }
            since = since.max(soaked.since);
        }
        // An agent may bring a commit here before it has begun with a unit that this one does not wait for.
        let ancestors: Vec<_> = project.ancestors(index).into_iter().map(|at| self.unit(at)).collect();
        let is_awaited = |unit: &&Unit| ancestors.iter().any(|ancestor| std::ptr::eq(*ancestor, *unit));
        let may_be_behind = self.shared.overrides.agent.is_some() && !earlier.iter().all(is_awaited);
        Ok(if may_be_behind || project.soaks_from_arrival(self.unit(index)) { since.max(arrived) } else { since })
    }

    fn look_at(&self, unit: &Unit) -> Look {
        let mut looks = self.shared.soaks.0.lock();
        if let Some((began, look)) = looks.get(&unit.to_string())
            && (look.peek().is_none() || began.elapsed() < LOOK_LASTS)
        {
            return look.clone();
        }
        let look = look_at(self.shared.clusters.clone(), unit.clone()).boxed().shared();
        looks.insert(unit.to_string(), (Instant::now(), look.clone()));
        look
    }

    /// Removes a release from the unit's gate that this plan, which needs no gate, has shown to be no longer wanted.
    async fn clear_gate(&self, plan: &AppPlan) {
        let Location { cluster, app } = &plan.input.location;
        // A run of some objects alone says nothing of the whole release.
        let is_whole = plan.planned.plan.only.is_empty() && plan.input.stored_origin.is_none();
        let is_gated = self.project().gate_of(self.unit(plan.input.index)).is_some();
        let may_have_gate = is_gated || (plan.planned.had_gate() && !self.project().is_standalone);
        if is_whole
            && may_have_gate
            && let Ok(Some(gate)) = StoredGate::read(cluster, app).await
            && self.release_of_living_agent(plan, &gate).boxed().await.is_none()
        {
            gate.remove(cluster).await;
        }
    }

    /// Removes the release that this plan has carried through the gate. One that has come since stays.
    pub(crate) async fn leave_gate(&self, plan: &AppPlan) {
        let Location { cluster, app } = &plan.input.location;
        let next = plan.planned.next_revision();
        if let Ok(Some(gate)) = StoredGate::read(cluster, app).await
            && if plan.begins_revision() {
                gate.release().is_none_or(|release| release.next_number() <= next)
            } else {
                same_release(&gate, next, &plan.document()).is_some()
            }
        {
            gate.remove(cluster).await;
        }
    }
}

/// The stored release, if it is the one of `document`.
fn same_release(stored: &StoredGate, next: u64, document: &PlanDocument) -> Option<WaitingRelease> {
    let (release, shown) = (stored.release()?, stored.plan()?);
    let has_sources = release.next_number() == next && shown.has_sources_of(document) && shown.only == document.only;
    // An approval covers no deletion that its plan has not shown, whatever flags a later run is given.
    let is_grave = |step: &&StepDocument| matches!(step.action, Action::Delete | Action::Replace | Action::Adopt);
    let was_shown = |step: &StepDocument| shown.steps.iter().any(|it| (&it.id, it.action) == (&step.id, step.action));
    let is_own_namespace =
        |step: &StepDocument| step.id.is("", "Namespace") && step.id.name == document.app.namespace.as_str();
    let mut grave = document.steps.iter().filter(is_grave);
    (has_sources && grave.all(|step| was_shown(step) || (step.action == Action::Adopt && is_own_namespace(step))))
        .then_some(release)
}

async fn look_at(clusters: Clusters, unit: Unit) -> Result<Soaked, String> {
    let look = async {
        let Location { cluster, app } = clusters.locate(&unit).await?;
        let (health, since) =
            tokio::try_join!(windlass_engine::health(&cluster, &app), windlass_engine::healthy_since(&cluster, &app))?;
        Ok::<_, Diagnostic>(match since {
            _ if !health.is_healthy() => Err(format!("{unit} is {}: {}", health.status, health.reason)),
            None => Err(format!("{unit} has not completed its release")),
            Some(since) => Ok(since),
        })
    };
    let look = look.await.map_err(|why| clusters.masked(&why).message);
    look.unwrap_or_else(|why| Err(format!("the health of {unit} cannot be told: {why}")))
}
