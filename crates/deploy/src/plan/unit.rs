//! The steps that every unit goes through on the way to its plan, with the checks across apps.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep};
use windlass_manifest::{Diagnostic, ErrorKind, Object};
use windlass_plan::{Goal, Options, Phase, Redactor, Request};
use windlass_project::checks::{self, DeclaredObjects};
use windlass_project::{Input, Location, Prepared, Preparer, Unit};

use super::{AppPlan, PlanInput};
use crate::{Deployer, Problems};

const PAUSE_BETWEEN_PLANS: Duration = Duration::from_secs(1);
/// With fewer units than this, a shared list would spare too few requests to pay for itself.
const SHARE_LISTS_FROM: usize = 6;

/// What the units of each cluster declare, by server. Plans that are made together share one, to gather that once.
#[derive(Default)]
pub(crate) struct NeighbourCache(Mutex<HashMap<String, Arc<OnceCell<DeclaredObjects>>>>);

impl Deployer {
    /// The unit's location, for a render and a plan that have been due `since` then. They read nothing twice, and in a
    /// project of many units they share lists with the others.
    pub(super) fn reusing_reads(&self, index: usize, Location { cluster, app }: &Location, since: Instant) -> Location {
        // An earlier unit may have written through another connection, which this one knows nothing of.
        let since = self.ancestors_changed_at(index).map_or(since, |changed| changed.max(since));
        let has_many = self.project().units.len() >= SHARE_LISTS_FROM;
        let cluster = if has_many { cluster.sharing_lists(since) } else { cluster.reusing_reads(since) };
        Location { cluster, app: app.clone() }
    }

    /// Renders the unit at `index`. `earlier` are the units that will have been applied by then.
    pub(super) async fn prepare_unit(
        &self,
        index: usize,
        location: Location,
        earlier: &[&Prepared],
        given: Options,
        inputs: &mut Vec<Input>,
    ) -> Result<Prepared, Problems> {
        let preparer = Preparer { no_hooks: given.no_hooks, rerender: given.rerender, ..self.preparer() };
        checks::refuse_same_place(preparer, index, &location)?;
        let prepared = self.shared.declarations.prepare(preparer, index, location, earlier, inputs).boxed().await?;
        // A unit that is unchanged or refused has no plan to learn its values from.
        let redactor = Redactor::default().learning_revisions(std::slice::from_ref(&prepared.manifests));
        self.shared.subject.learn(index, &redactor);
        Ok(prepared)
    }

    /// Makes the unit wait for those that bring its CRDs and namespaces. Returns whether any of those waits is new.
    pub(super) async fn find_implied_waits(&self, index: usize, prepared: &Prepared) -> bool {
        let waits = checks::implied_waits(&self.shared.declarations, self.preparer(), index, prepared).await;
        self.add_implied_waits(index, waits)
    }

    /// Plans a unit that has been rendered. `expected` is what earlier units will have written by the time that it runs.
    pub(super) async fn plan_prepared(
        &self,
        index: usize,
        prepared: &Prepared,
        request: Request,
        expected: Vec<Object>,
        neighbours: &NeighbourCache,
    ) -> Result<AppPlan, Problems> {
        let declarations = &self.shared.declarations;
        let clashes = checks::shared_objects(declarations, self.preparer(), index, prepared, &request, &expected);
        let clashes = clashes.boxed().await;
        let mut input = PlanInput::new(index, prepared.location.clone(), request, prepared.manifests.clone());
        input.warnings = prepared.warnings.clone();
        input.manifests.expected = expected;
        let has_dropped_objects = checks::has_dropped_objects(declarations, prepared);
        let planned = self.plan_among_neighbours(input, has_dropped_objects, neighbours).boxed().await;
        if !clashes.is_empty() {
            // What the planner says of those same objects depends on how far the other app has come.
            let mut problems = planned.err().unwrap_or_else(|| prepared.warnings.clone());
            problems.retain(|problem| clashes.iter().all(|clash| clash.position != problem.position));
            return Err([problems, clashes].concat());
        }
        let mut plan = planned?;
        self.shared.subject.note_planned(index);
        // If the unit is planned again, the earlier ones have run, and the cluster itself has what they wrote.
        plan.input.manifests.expected.clear();
        Ok(plan)
    }

    /// Renders and plans one unit, against the cluster as it is.
    pub(crate) async fn plan_alone(&self, index: usize, given: Options) -> Result<AppPlan, Problems> {
        let prepared = self.prepare_unit(index, self.locate(index).await?, &[], given, &mut Vec::new()).await?;
        let request = Request::new(prepared.location.app.clone(), Goal::Apply, self.unit(index).options(given));
        self.plan_prepared(index, &prepared, request, Vec::new(), &NeighbourCache::default()).await
    }

    /// Plans `input`, and prunes nothing that has moved to another app of the project.
    pub(crate) async fn plan_input(&self, input: PlanInput) -> Result<AppPlan, Problems> {
        self.plan_among_neighbours(input, false, &NeighbourCache::default()).boxed().await
    }

    /// Learns what the other apps declare only if an object may have moved, since that can take a render of each.
    async fn plan_among_neighbours(
        &self,
        mut input: PlanInput,
        has_dropped_objects: bool,
        neighbours: &NeighbourCache,
    ) -> Result<AppPlan, Problems> {
        if input.knows_neighbours || input.manifests.project_context.is_none() {
            return AppPlan::of(self, input).boxed().await;
        }
        if !has_dropped_objects {
            let plan = AppPlan::of(self, input).boxed().await?;
            if count_prunes(&plan) == 0 {
                return Ok(plan);
            }
            input = plan.input;
        }

        let cluster = &input.location.cluster;
        let known = neighbours.0.lock().entry(cluster.server().into()).or_default().clone();
        let gather = || checks::declared_objects(&self.shared.declarations, self.preparer(), input.index, cluster);
        let DeclaredObjects { objects, unrendered } = known.get_or_init(gather).await.clone();
        input.manifests.set_neighbours(objects);
        input.knows_neighbours = true;
        let plan = AppPlan::of(self, input).boxed().await?;

        // The app's own other targets do not count: whoever deploys to staging may well lack the keys of production.
        let other_app = unrendered.iter().find(|unit| unit.app != plan.input.location.app.name);
        let Some(other_app) = other_app else { return Ok(plan) };
        if self.unit(plan.input.index).is_departed {
            let text =
                format!("it is not deleted while {other_app} does not render, since an object may have moved there");
            return Err(Diagnostic::error(text).into());
        }
        let mut without_prunes = plan.input.clone();
        without_prunes.request.options.no_prune = true;
        let text = format!("nothing is pruned while {other_app} does not render, since an object may have moved there");
        without_prunes.warnings.push(Diagnostic::warning(text));
        if count_prunes(&plan) > 0 {
            let held = AppPlan::of(self, without_prunes).boxed().await?;
            if count_prunes(&held) < count_prunes(&plan) {
                return Ok(AppPlan { has_held_prunes: true, ..held });
            }
        }
        Ok(plan)
    }
}

pub(super) fn goal_of(unit: &Unit) -> Goal {
    if unit.is_departed { Goal::Delete } else { Goal::Apply }
}

fn count_prunes(plan: &AppPlan) -> usize {
    plan.planned.plan.steps().filter(|step| step.phase == Phase::Prune).count()
}

/// Calls `plan` until it no longer fails for what a dependency has only just brought, or until `deadline`.
///
/// A new CRD takes a moment to be served, and a new webhook to be reached and trusted.
pub(crate) async fn plan_patiently<F>(
    location: &Location,
    deadline: Instant,
    plan: impl Fn() -> F,
) -> Result<AppPlan, Problems>
where
    F: Future<Output = Result<AppPlan, Problems>>,
{
    let is_early = |it: &Diagnostic| matches!(it.kind, ErrorKind::KindNotServed | ErrorKind::WebhookUnavailable);
    loop {
        match plan().await {
            Err(problems) if problems.iter().any(is_early) && Instant::now() < deadline => {}
            result => return result,
        }
        sleep(PAUSE_BETWEEN_PLANS).await;
        location.cluster.refresh(Duration::ZERO).await;
    }
}
