//! Plans every unit of a project before anything is written.
//!
//! A unit is planned against the cluster as the units that it waits for will leave it: their ConfigMaps give its
//! variables, and their CRDs and namespaces are expected.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::join_all;
use tokio::time::Instant;
use windlass_manifest::{Diagnostic, ErrorKind, Object, Severity};
use windlass_plan::{Options, PLAN_FORMAT, Request, Scope, Step, names_object};
use windlass_project::{Prepared, checks};

use super::unit::{NeighbourCache, goal_of};
use super::{Choices, Plans, Proposal, UnitPlan};
use crate::stages::{FailureScope, Progress, Scheduler, Turn};
use crate::{Deployer, GateDocument, HeldEntry, Problems, ProjectDocument, ProjectEntry, Unit};

/// How many units are rendered or planned at once. More would only queue for the same processors and connections.
pub(super) const AT_ONCE: usize = 16;

/// It is `None` for a unit that has nothing to do.
pub(super) type Rendering = Result<Option<Arc<Prepared>>, Problems>;

impl Deployer {
    pub(super) async fn plan_project(&self, choices: &Choices) -> Result<Proposal, Problems> {
        checks::refuse_unused_flags(&self.shared.clusters, self.project())?;
        let (renderings, is_chosen) = match &choices.since {
            Some(baseline) => self.render_changed(baseline, choices.options).boxed().await?,
            None => (self.render_all(choices.options).await, Vec::new()),
        };
        self.find_all_implied_waits(&renderings).await;
        let mut units = self.plan_all(&renderings, choices).await;

        if self.project().is_standalone {
            match units.pop() {
                Some(UnitPlan::Ready(plan)) => return Ok(Proposal::from(*plan)),
                Some(UnitPlan::Refused(problems) | UnitPlan::Unknown(problems)) => return Err(problems),
                Some(UnitPlan::Unreachable(why)) => {
                    // What is wrong with the sources can be told even so.
                    return Err([self.preparer().problems_offline(self.unit(0)).await, why].concat());
                }
                Some(UnitPlan::LeftOut) | None => {}
            }
        }
        refuse_unmatched(choices, &units)?;
        let mut document = self.project_document(&units, choices).await;
        if let Some(baseline) = &choices.since {
            self.limit(&mut document, baseline, &is_chosen);
        }
        Ok(Proposal { plans: Plans::Project { units, document: Box::new(document) } })
    }

    /// Renders each unit once those that it waits for are rendered.
    async fn render_all(&self, given: Options) -> Vec<Rendering> {
        let scheduler = self.scheduler();
        let began = Instant::now();
        let start = |Turn { index, .. }, _, renderings: &[Option<Rendering>]| {
            let ancestors = scheduler.ancestors(index).into_iter();
            let earlier = ancestors.filter_map(|at| renderings[at].as_ref()?.as_ref().ok()?.clone()).collect();
            self.render_after(index, earlier, given, began).boxed()
        };
        scheduler.run_all(FailureScope::Dependents, AT_ONCE, |_| Progress::Complete, start).await
    }

    pub(super) async fn render_after(
        &self,
        index: usize,
        earlier: Vec<Arc<Prepared>>,
        given: Options,
        began: Instant,
    ) -> Rendering {
        let unit = self.unit(index);
        if !unit.problems().is_empty() {
            return Err(unit.problems().to_vec());
        }
        if unit.is_suspended() {
            return Ok(None);
        }
        let location = self.reusing_reads(index, &self.locate(index).await?, began);
        let earlier: Vec<&Prepared> = earlier.iter().map(Arc::as_ref).collect();
        let mut prepared = self.prepare_unit(index, location, &earlier, given, &mut Vec::new()).await?;
        if let Some(overruled) = checks::overruled_flag(&self.shared.clusters, unit) {
            prepared.warnings.push(Diagnostic { severity: Severity::Warning, ..overruled });
        }
        Ok((!prepared.is_idle).then(|| Arc::new(prepared)))
    }

    async fn find_all_implied_waits(&self, renderings: &[Rendering]) {
        let mut searches = Vec::new();
        for (index, rendering) in renderings.iter().enumerate() {
            if let Ok(Some(prepared)) = rendering {
                let waits = checks::implied_waits(&self.shared.declarations, self.preparer(), index, prepared);
                searches.push(waits.map(move |waits| (index, waits)));
            }
        }
        // The waits are added in the project's order, since of two that would make a cycle the first one wins.
        for (index, waits) in join_all(searches).await {
            self.add_implied_waits(index, waits);
        }
    }

    /// Plans each unit once those that it waits for are planned.
    async fn plan_all(&self, renderings: &[Rendering], choices: &Choices) -> Vec<UnitPlan> {
        let scheduler = self.scheduler();
        let neighbours = NeighbourCache::default();
        let start = |Turn { index, .. }, _, plans: &[Option<UnitPlan>]| {
            let prepared = match &renderings[index] {
                Ok(Some(prepared)) => prepared,
                Ok(None) => return std::future::ready(UnitPlan::LeftOut).boxed(),
                Err(problems) => return std::future::ready(unrendered(self.unit(index), problems)).boxed(),
            };
            let Some(request) = self.request(&scheduler, index, prepared, choices) else {
                return std::future::ready(UnitPlan::LeftOut).boxed();
            };
            let mut expected = Vec::new();
            let mut is_behind_unknown = false;
            for at in scheduler.ancestors(index) {
                is_behind_unknown |= matches!(plans[at], Some(UnitPlan::Unknown(_)));
                if let (Ok(Some(other)), Some(plan)) = (&renderings[at], &plans[at])
                    && other.location.cluster.server() == prepared.location.cluster.server()
                {
                    expected.extend(written_by(other, plan));
                }
            }
            let planning = self.plan_prepared(index, prepared, request, expected, &neighbours);
            let judge = move |result| match result {
                Ok(plan) => UnitPlan::Ready(Box::new(plan)),
                Err(problems) => refused(self.unit(index), problems, is_behind_unknown),
            };
            planning.map(judge).boxed()
        };
        let left_out = super::since::without_a_turn(&scheduler, renderings);
        scheduler.run_rest(left_out, FailureScope::Dependents, AT_ONCE, |_| Progress::Complete, start).await
    }

    /// What to ask of the planner for one unit. The result is `None` if `--only` names none of its objects.
    fn request(&self, scheduler: &Scheduler, index: usize, prepared: &Prepared, choices: &Choices) -> Option<Request> {
        let mut only = choices.only.clone();
        // For a PATH the planner itself refuses a name that matches nothing, and suggests the right one.
        if !only.is_empty() && !self.project().is_standalone {
            let originals = prepared.mirrors().iter().map(|mirror| mirror.id.clone());
            let ids: Vec<_> = prepared.manifests.objects.iter().map(Object::id).chain(originals).collect();
            only.retain(|text| ids.iter().any(|id| names_object(text, id)));
            if only.is_empty() {
                return None;
            }
        }
        let scope = Scope::of_only(only);
        let no_wait = choices.options.no_wait && !scheduler.is_awaited(index);
        let options = self.unit(index).options(Options { no_wait, ..choices.options });
        let request = Request::new(prepared.location.app.clone(), goal_of(self.unit(index)), options);
        Some(Request { scope, preview: choices.preview, ..request })
    }

    async fn project_document(&self, units: &[UnitPlan], choices: &Choices) -> ProjectDocument {
        let project = self.project();
        let mut plans = Vec::new();
        for (unit, unit_plan) in project.units.iter().zip(units) {
            let (plan, diagnostics) = match unit_plan {
                UnitPlan::Ready(plan) => (Some(plan.unmasked.clone()), Vec::new()),
                UnitPlan::Refused(problems) | UnitPlan::Unreachable(problems) | UnitPlan::Unknown(problems) => {
                    (None, problems.clone())
                }
                UnitPlan::LeftOut => continue,
            };
            plans.push(ProjectEntry {
                app: unit.app.clone(),
                target: unit.target.clone(),
                stage: unit.stage,
                plan,
                gate: match unit_plan {
                    UnitPlan::Ready(plan) => plan.gate().map(|gate| GateDocument {
                        soak_seconds: gate.soak.as_secs(),
                        needs_approval: gate.needs_approval,
                    }),
                    _ => None,
                },
                unreachable: matches!(unit_plan, UnitPlan::Unreachable(_) | UnitPlan::Unknown(_)),
                unknown: matches!(unit_plan, UnitPlan::Unknown(_)),
                diagnostics,
            });
        }
        let seeks_orphans = choices.since.as_ref().is_none_or(|baseline| baseline.may_have_lost_apps());
        let orphans = if seeks_orphans { self.orphans().await } else { Vec::new() };
        let document = ProjectDocument {
            format_version: PLAN_FORMAT,
            project: project.name.clone(),
            narrowed: project.is_narrowed(),
            options: choices.options,
            only: choices.only.clone(),
            plans,
            held: project.units.iter().filter_map(held).collect(),
            warnings: [project.warnings.clone(), orphans].concat(),
            since: None,
        };
        document.masked(&self.shared.mask)
    }
}

pub(super) fn held(unit: &Unit) -> Option<HeldEntry> {
    let reason = unit.hold().filter(|_| unit.is_suspended())?.reason().into();
    Some(HeldEntry { app: unit.app.clone(), target: unit.target.clone(), reason })
}

/// Under their controllers, included documents fail one by one. So one that does not render stops no other.
fn unrendered(unit: &Unit, problems: &Problems) -> UnitPlan {
    if unit.problems().is_empty() && problems.iter().any(|problem| problem.kind == ErrorKind::Unreachable) {
        UnitPlan::Unreachable(problems.clone())
    } else if unit.included.is_some() || !unit.problems().is_empty() {
        UnitPlan::Unknown(problems.clone())
    } else {
        UnitPlan::Refused(problems.clone())
    }
}

/// A refusal stops the whole run, unless it may be only for want of what has yet to come.
fn refused(unit: &Unit, problems: Problems, is_behind_unknown: bool) -> UnitPlan {
    let is_early = |it: &Diagnostic| {
        matches!(it.kind, ErrorKind::KindNotServed | ErrorKind::WebhookUnavailable | ErrorKind::NamespaceMissing)
    };
    if is_behind_unknown || unit.is_departed || (unit.included.is_some() && problems.iter().any(is_early)) {
        UnitPlan::Unknown(problems)
    } else {
        UnitPlan::Refused(problems)
    }
}

/// The objects that a unit's run will write.
fn written_by(prepared: &Prepared, plan: &UnitPlan) -> Vec<Object> {
    match plan {
        UnitPlan::Ready(ready) => {
            let plan = &ready.planned.plan;
            let changes = plan.steps().filter(|step| step.is_change()).filter_map(Step::lasting_body).cloned();
            changes.chain(plan.own_new_namespace()).collect()
        }
        // A refused unit counts with all that it renders, so that its faults are not told again as those of others.
        UnitPlan::Refused(_) | UnitPlan::Unknown(_) => prepared.manifests.objects.clone(),
        UnitPlan::Unreachable(_) | UnitPlan::LeftOut => Vec::new(),
    }
}

/// Refuses a name under `--only` that no unit has. A unit without a plan may have any.
fn refuse_unmatched(Choices { only, since, .. }: &Choices, units: &[UnitPlan]) -> Result<(), Problems> {
    let hint = match since {
        Some(_) => "write KIND/NAME, as the plan does; if its app has not changed, leave out --since",
        None => "write KIND/NAME, as the plan does",
    };
    let mut problems = Vec::new();
    for text in only {
        let may_match = |unit: &UnitPlan| match unit {
            UnitPlan::Ready(ready) => ready.planned.plan.only.contains(text),
            UnitPlan::Refused(_) | UnitPlan::Unreachable(_) | UnitPlan::Unknown(_) => true,
            UnitPlan::LeftOut => false,
        };
        if !units.iter().any(may_match) {
            let problem = Diagnostic::error(format!("--only names {text}, which no app of this run has"));
            problems.push(problem.hint(hint));
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}
