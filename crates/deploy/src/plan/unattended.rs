//! Plans one unit at a time, for the agent. It decides between the steps whether the unit is due.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use tokio::time::Instant;
use windlass_engine::{RecordSummary, RollbackTarget};
use windlass_manifest::{Diagnostic, ErrorKind};
use windlass_plan::{AgentSource, Management, Options, ProjectContext, Request, Scope};
use windlass_project::{Input, Location, Prepared, checks, read_mirrors};

use super::unit::{NeighbourCache, goal_of};
use super::{AppPlan, EarlierUnits, PlanInput, Provenance, plan_patiently};
use crate::{Deployer, Problems};

/// How old the knowledge of a cluster's kinds may be.
const KINDS_FRESH_FOR: Duration = Duration::from_secs(10);
/// How long after a dependency's run its CRDs and webhooks are waited for. The agent tries again later in any case.
const ARRIVES_WITHIN: Duration = Duration::from_secs(10);
/// A repair begins this soon after its drift, so it need not read again what a look at health has read meanwhile.
const DRIFT_NOTICED_WITHIN: Duration = Duration::from_millis(500);

/// A unit that has been rendered, and not yet planned.
pub struct RenderedUnit {
    index: usize,
    prepared: Prepared,
    options: Options,
    /// What else decides how the agent treats the unit.
    rules: String,
}

impl RenderedUnit {
    /// The app's record as it was before the render.
    pub fn record(&self) -> &RecordSummary {
        &self.prepared.record
    }

    /// Whether there is nothing to do, and no record to make for that.
    pub fn is_idle(&self) -> bool {
        self.prepared.is_idle
    }

    /// A hash of all that a commit decides for the unit, apart from where in its files that stands.
    ///
    /// It covers secret values, so it must never be stored or shown.
    pub fn digest(&self) -> u64 {
        let Prepared { location, manifests, .. } = &self.prepared;
        let mut hasher = DefaultHasher::new();
        location.cluster.server().hash(&mut hasher);
        let management = manifests.project_context.as_ref().map(|context| &context.management);
        serde_json::json!([location.app, self.options, management, self.rules]).to_string().hash(&mut hasher);
        manifests.health_rules.hash_meaning(&mut hasher);
        for object in &manifests.objects {
            object.to_json().hash(&mut hasher);
        }
        for mirror in self.prepared.mirrors() {
            let version = mirror.original.as_ref().ok().and_then(|original| original.metadata("resourceVersion"));
            (&mirror.id, &mirror.cluster.server, version).hash(&mut hasher);
        }
        hasher.finish()
    }

    /// Leaves the record naming `source` for the app's agent, in place of the one that has rendered it.
    pub fn keep_agent_source(&mut self, source: AgentSource) {
        if let Some(context) = &mut self.prepared.manifests.project_context {
            context.management.agent_source = Some(source);
        }
    }
}

impl Deployer {
    /// Renders the unit at `index`. `inputs` gains the objects that were read, even if the result is an error.
    pub async fn render_unit(
        &self,
        index: usize,
        location: &Location,
        inputs: &mut Vec<Input>,
    ) -> Result<RenderedUnit, Problems> {
        location.cluster.refresh(KINDS_FRESH_FOR).await;
        location.cluster.keep_copies();
        // A unit's first render at a commit is due since that commit. A later one has a newer cause of its own.
        let location = if self.shared.rendered.lock().insert(index) {
            self.reusing_reads(index, location, self.shared.made_at)
        } else {
            Location { cluster: location.cluster.reusing_reads(Instant::now()), app: location.app.clone() }
        };
        match self.prepare_unit(index, location, &[], Options::default(), inputs).await {
            Ok(prepared) => {
                let unit = self.unit(index);
                let rules =
                    format!("{:?}", (unit.hold(), unit.leaves_drift(), unit.is_departed, self.project().gate_of(unit)));
                Ok(RenderedUnit { index, prepared, options: unit.options(Options::default()), rules })
            }
            Err(problems) => Err(self.masked_all(&problems)),
        }
    }

    /// What the unit was rendered from, for [`Deployer::untouched`] at a later commit. Ask once for each render.
    pub async fn provenance(&self, rendered: &RenderedUnit) -> Option<Provenance> {
        self.provenance_of(rendered.index, &rendered.prepared).await
    }

    /// Tells the scheduler of the units that bring this one's CRDs and namespaces. Returns whether it has new waits.
    pub async fn schedule_unit(&self, rendered: &RenderedUnit) -> bool {
        self.find_implied_waits(rendered.index, &rendered.prepared).await
    }

    /// Tells the scheduler of the units that still have objects of this one, if that is what its plan was refused for.
    ///
    /// Returns whether it has new waits. A person passes `--take-over` instead, and needs none.
    pub async fn schedule_after_owners(&self, rendered: &RenderedUnit, refusal: &[Diagnostic]) -> bool {
        if !refusal.iter().any(|problem| problem.kind == ErrorKind::OwnedByAnother) {
            return false;
        }
        self.add_implied_waits(rendered.index, checks::present_owners(self.preparer(), &rendered.prepared).await)
    }

    /// Plans a rendered unit, with the checks of [`Deployer::plan`]. A `preview` is only looked at, and never written.
    ///
    /// A changed mirror waits for the earlier stages, with what `earlier` says of them.
    pub async fn plan_unit(
        &self,
        rendered: &RenderedUnit,
        preview: bool,
        earlier: &EarlierUnits,
    ) -> Result<AppPlan, Problems> {
        let RenderedUnit { index, options, .. } = *rendered;
        let mut prepared = rendered.prepared.clone();
        let mirror_waits = self.hold_mirrors(index, &prepared.location, &mut prepared.manifests, earlier).await;
        let request =
            Request { preview, ..Request::new(prepared.location.app.clone(), goal_of(self.unit(index)), options) };
        let deadline = self.ancestors_changed_at(index).map_or_else(Instant::now, |changed| changed + ARRIVES_WITHIN);
        let neighbours = NeighbourCache::default();
        let plan = || self.plan_prepared(index, &prepared, request.clone(), Vec::new(), &neighbours);
        match plan_patiently(&prepared.location, deadline, plan).await {
            Ok(plan) => Ok(AppPlan { mirror_waits, ..plan }),
            Err(problems) => Err(self.masked_all(&problems)),
        }
    }

    /// Plans the repair of drift: the last completed revision again, with fresh mirrors, no hooks and no prune.
    ///
    /// It takes nothing from the project's files, since their commit may not have reached the unit.
    pub async fn plan_repair(
        &self,
        index: usize,
        location: &Location,
        record: &RecordSummary,
        earlier: &EarlierUnits,
        inputs: &mut Vec<Input>,
    ) -> Result<AppPlan, Problems> {
        let plan_at = async |location: &Location, inputs: &mut Vec<Input>| {
            let mut input = self.repair_input(index, location, record, inputs).await?;
            let current = Location { cluster: location.cluster.current(), app: location.app.clone() };
            let mirror_waits = self.hold_mirrors(index, &current, &mut input.manifests, earlier).await;
            match self.plan_input(input).await {
                Ok(plan) => Ok(AppPlan { mirror_waits, ..plan }),
                Err(problems) => Err(self.masked_all(&problems)),
            }
        };
        // The copy of the revision or the key may be of an earlier app with the same name. A plan from such a copy would
        // begin a revision, but only if none is pending.
        if !record.is_unfinished {
            let known = inputs.len();
            match plan_at(&self.trusting_watches(location), inputs).await {
                Ok(plan) if !plan.begins_revision() => return Ok(plan),
                _ => inputs.truncate(known),
            }
        }
        plan_at(location, inputs).await
    }

    /// The app's record as the agent's watches have it. It is read only if they have seen it change.
    pub async fn watched_record(&self, location: &Location) -> Result<RecordSummary, Diagnostic> {
        self.record(&self.trusting_watches(location)).await
    }

    fn trusting_watches(&self, Location { cluster, app }: &Location) -> Location {
        let now = Instant::now();
        let cluster = cluster.trusting_watches().reusing_reads(now.checked_sub(DRIFT_NOTICED_WITHIN).unwrap_or(now));
        Location { cluster, app: app.clone() }
    }

    /// Plans the repair of the one unit, only to look at it.
    pub(crate) async fn preview_repair(&self, location: &Location) -> Result<AppPlan, Problems> {
        let record = self.record(location).await?;
        let mut input = self.repair_input(0, location, &record, &mut Vec::new()).await?;
        input.request.preview = true;
        self.plan_input(input).await
    }

    async fn repair_input(
        &self,
        index: usize,
        location: &Location,
        record: &RecordSummary,
        inputs: &mut Vec<Input>,
    ) -> Result<PlanInput, Diagnostic> {
        location.cluster.refresh(KINDS_FRESH_FOR).await;
        let options = Options { no_hooks: true, no_prune: true, no_wait: true, ..Options::default() };
        let stored = PlanInput::of_revision(index, location.clone(), RollbackTarget::ToLastCompleted, options).await;
        let stored = stored.map_err(|why| self.masked(&why))?;
        // A repair is no rollback, and prunes nothing that could have moved.
        let mut input = PlanInput { stored_origin: None, knows_neighbours: true, ..stored };
        input.request.is_unreviewed = true;
        if record.is_unfinished {
            input.request.scope = Scope::Repair;
        }
        if let Some(management) = record.management.clone() {
            input.manifests.project_context = Some(self.project_context_of(management, inputs).await);
        }
        Ok(input)
    }

    /// Plans the rest of the rollback that has followed a failure of the manifests of `failed`, and was cut short.
    pub async fn plan_rest_of_rollback(&self, failed: &AppPlan) -> Result<AppPlan, Problems> {
        let input = failed.rollback_input(RollbackTarget::ToPrevious).await;
        let input = input.map_err(|why| self.masked(&why))?;
        self.plan_input(input).await.map_err(|problems| self.masked_all(&problems))
    }

    async fn project_context_of(&self, management: Management, inputs: &mut Vec<Input>) -> ProjectContext {
        let mirrors = read_mirrors(&management.originals, &self.shared.clusters, &[], inputs).await;
        ProjectContext::new(management, mirrors)
    }
}
