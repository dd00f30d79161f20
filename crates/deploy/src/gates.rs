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
use windlass_engine::{Signature, Soaked, StoredGate};
use windlass_manifest::Diagnostic;
use windlass_plan::{Action, PlanDocument, StepDocument, WaitingRelease};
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
    /// What keeps the soak from running: one masked line on an earlier unit that is not healthy.
    pub trouble: Option<String>,
    /// The gate's ConfigMap as it is now. An approval changes that.
    pub signature: Signature,
}

/// Since when an earlier unit has been healthy, or what is wrong with it.
type Look = Shared<BoxFuture<'static, Result<Soaked, String>>>;

/// The latest look at each earlier unit, by its name. A thousand releases may wait for the same ones.
#[derive(Default)]
pub(crate) struct Soaks(Mutex<HashMap<String, (Instant, Look)>>);

impl AppPlan {
    pub fn has_gate(&self) -> bool {
        self.gate().is_some()
    }

    /// The gate that this plan has to pass. A repair, or another attempt at a revision that has begun, has none.
    pub(crate) fn gate(&self) -> Option<StageGate> {
        let is_release = self.begins_revision() && self.has_changes() && self.input.stored_origin.is_none();
        self.deployer.project().gate_of(self.deployer.unit(self.input.index)).filter(|_| is_release)
    }

    /// The number of the revision that this plan takes through a gate.
    pub(crate) fn gated_revision(&self) -> Option<u64> {
        self.gate().map(|_| self.planned.next_revision())
    }

    /// Refuses a plan that was made again, if it is another release than the revision that has `passed` the gate.
    pub(crate) fn check_passage(&self, passed: Option<u64>) -> Result<(), Diagnostic> {
        if self.gated_revision().is_none_or(|revision| Some(revision) == passed) {
            return Ok(());
        }
        Err(Diagnostic::error("another release has come since this one passed the gate of its stage")
            .hint("apply again"))
    }
}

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
        let revision = plan.planned.next_revision();
        let same = stored.as_ref().and_then(|stored| same_release(stored, revision, document));
        if arrived.is_some() && same.as_ref().map(|release| release.since) != arrived {
            return self.after_leaving(plan).boxed().await.map(Some);
        }
        let mut release = same.clone().unwrap_or_else(|| WaitingRelease {
            revision,
            target: unit.target.clone(),
            stage: unit.stage,
            commit: commit.clone(),
            since: Timestamp::now(),
            is_of_agent: false,
            needs_approval: false,
            soaks_until: None,
            approval: None,
        });
        release.needs_approval = gate.needs_approval;
        release.is_of_agent |= self.shared.overrides.agent.is_some();

        let mut trouble = None;
        if gate.soak.is_zero() {
            release.soaks_until = None;
        } else if !release.skips_soak() {
            let healthy_since = self.healthy_since(plan.input.index, release.since).await;
            // The cluster may no longer show an outage that was seen while the release waited.
            let since =
                healthy_since.inspect_err(|why| trouble = Some(why.clone())).unwrap_or_else(|_| Timestamp::now());
            release.soaks_until = release.soaks_until.max(since.checked_add(gate.soak).ok());
        }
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
        Ok(stored.map(|stored| Passage::Closed(Box::new(AtGate { release, trouble, signature: stored.signature() }))))
    }

    /// Since when all units that the one at `index` soaks behind have been healthy.
    async fn healthy_since(&self, index: usize, arrived: Timestamp) -> Result<Timestamp, String> {
        let project = self.project();
        let earlier = project.soaking_for(self.unit(index));
        let looks: Vec<_> = earlier.iter().map(|unit| self.look_at(unit)).collect();
        let mut since = Timestamp::UNIX_EPOCH;
        let mut looks = stream::iter(looks).buffered(LOOKS_AT_ONCE);
        for unit in &earlier {
            let Some(soaked) = looks.next().await.transpose()? else { break };
            // What soaks there from then on is another release, and this one is likely the reason.
            if unit.app == self.unit(index).app && soaked.rolled_back > Some(arrived) {
                return Err(format!("{unit} was rolled back while this release waited"));
            }
            since = since.max(soaked.since);
        }
        // An agent may bring a commit here before it has begun with a unit that this one does not wait for.
        let ancestors: Vec<_> = project.ancestors(index).into_iter().map(|at| self.unit(at)).collect();
        let is_awaited = |unit: &&Unit| ancestors.iter().any(|ancestor| std::ptr::eq(*ancestor, *unit));
        let may_be_behind = self.shared.overrides.agent.is_some() && !earlier.iter().all(is_awaited);
        Ok(if may_be_behind { since.max(arrived) } else { since })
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

    /// Removes a release from the unit's gate that this plan has shown to be no longer wanted, or that has begun.
    pub(crate) async fn clear_gate(&self, plan: &AppPlan) {
        let Location { cluster, app } = &plan.input.location;
        // A run of some objects alone says nothing of the whole release.
        let is_whole = plan.planned.plan.only.is_empty() && plan.input.stored_origin.is_none();
        let may_have_gate = self.project().gate_of(self.unit(plan.input.index)).is_some();
        if is_whole
            && may_have_gate
            && let Ok(Some(gate)) = StoredGate::read(cluster, app).await
        {
            gate.remove(cluster).await;
        }
    }
}

/// The stored release, if it is the one of `document`.
fn same_release(stored: &StoredGate, revision: u64, document: &PlanDocument) -> Option<WaitingRelease> {
    let (release, shown) = (stored.release()?, stored.plan()?);
    let has_sources = release.revision == revision && shown.has_sources_of(document) && shown.only == document.only;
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
