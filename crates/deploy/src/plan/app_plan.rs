//! The plan of one unit, with all that it takes to make it again.

use std::collections::HashMap;

use futures::FutureExt;
use tokio::time::Instant;
use windlass_engine::{Planned, RecordSummary, Signature};
use windlass_manifest::{Diagnostic, ObjectId, Position};
use windlass_plan::{CanaryPlan, Goal, Manifests, Origin, PlanDocument, Request, Step, mirror};
use windlass_project::Location;

use crate::{Deployer, Drift, Problems};

/// All that the engine needs to plan one unit, as often as it has to.
#[derive(Clone)]
pub(crate) struct PlanInput {
    /// The unit's index in the project.
    pub index: usize,
    pub location: Location,
    pub request: Request,
    pub manifests: Manifests,
    /// Where the manifests come from, if they are a stored revision's.
    pub stored_origin: Option<Origin>,
    /// The warnings that are not the planner's, such as those of the render.
    pub warnings: Vec<Diagnostic>,
    /// The manifests have been told what the project's other apps declare.
    pub knows_neighbours: bool,
    /// Who has let the release through the gate of its stage.
    pub approved_by: Option<String>,
}

/// The plan of one unit. It cannot be printed; its [`AppPlan::document`] can.
pub struct AppPlan {
    pub(crate) input: PlanInput,
    pub(crate) planned: Planned,
    /// The plan as it is shown. Its names are masked only when it leaves, since a later unit may bring more secrets.
    pub(crate) unmasked: PlanDocument,
    pub(crate) made_at: Instant,
    pub(crate) deployer: Deployer,
    /// A prune is held back, because another app does not render.
    pub has_held_prunes: bool,
    /// The indexes of the earlier units that changed mirrors are held back for.
    pub mirror_waits: Vec<usize>,
}

/// An object as a plan has found it, or as its run has left it. It is for watching, and its name is not masked.
pub struct AppliedObject {
    pub id: ObjectId,
    pub is_mirror: bool,
    /// The object's signature. It is `None` if the object does not exist.
    pub signature: Option<Signature>,
}

impl PlanInput {
    pub fn new(index: usize, location: Location, request: Request, manifests: Manifests) -> Self {
        let (stored_origin, warnings, knows_neighbours, approved_by) = Default::default();
        Self { index, location, request, manifests, stored_origin, warnings, knows_neighbours, approved_by }
    }

    /// The revision that a rollback returns to.
    pub fn rollback_to(&self) -> Option<u64> {
        self.stored_origin.as_ref()?.rollback_to
    }
}

impl AppPlan {
    /// Asks the engine for the plan of `input`. Other code calls [`Deployer::plan_input`], which guards the prunes too.
    pub(super) async fn of(deployer: &Deployer, mut input: PlanInput) -> Result<Self, Problems> {
        // Only a unit's first plan reuses answers. Its run, and any plan that is made again, ask the cluster.
        let current = input.location.cluster.current();
        let cluster = &std::mem::replace(&mut input.location.cluster, current);
        let (planned, identity) =
            tokio::join!(windlass_engine::plan(cluster, &input.request, &input.manifests).boxed(), cluster.identity());
        let planned = planned.map_err(|problems| [input.warnings.clone(), problems].concat())?;
        deployer.shared.subject.learn(input.index, &planned.plan.redactor);
        let mut unmasked = planned.plan.document(&identity);
        unmasked.warnings.splice(..0, input.warnings.iter().cloned());
        let rule_paths = deployer.shared.overrides.health_rules.iter();
        unmasked.health_rules.paths = rule_paths.map(|path| path.to_string_lossy().into_owned()).collect();
        if deployer.shared.overrides.agent.is_none() {
            unmasked.warnings.extend(warning_about_agent(&planned, &input));
        }
        Ok(Self {
            input,
            planned,
            unmasked,
            made_at: Instant::now(),
            deployer: deployer.clone(),
            has_held_prunes: false,
            mirror_waits: Vec::new(),
        })
    }

    pub fn document(&self) -> PlanDocument {
        self.unmasked.masked(&self.deployer.shared.mask)
    }

    pub fn warnings(&self) -> Vec<Diagnostic> {
        self.deployer.masked_all(&self.unmasked.warnings)
    }

    /// The app's record as the plan found it.
    pub fn record(&self) -> RecordSummary {
        self.planned.record_summary()
    }

    pub fn has_changes(&self) -> bool {
        self.planned.plan.has_changes()
    }

    /// Whether a run would write anything, if only to the record.
    pub fn needs_writing(&self) -> bool {
        self.planned.plan.needs_writing()
    }

    /// Whether a run would change no object and complete no revision. It may still store new health rules.
    pub fn only_awaits_health(&self) -> bool {
        !self.has_changes() && !self.begins_revision() && !self.record().is_unfinished
    }

    pub fn changes_mirrors(&self) -> bool {
        self.planned.plan.changes_mirrors()
    }

    pub fn changes_health_rules(&self) -> bool {
        self.planned.plan.changes_health_rules()
    }

    pub fn begins_revision(&self) -> bool {
        self.planned.plan.begins_revision()
    }

    /// Whether the plan goes on with a canary that an earlier run has begun.
    pub fn resumes_canary(&self) -> bool {
        self.planned.plan.canary.is_some() && !self.begins_revision()
    }

    /// Whether the canary of these very manifests was withdrawn.
    pub fn is_withdrawn(&self) -> bool {
        self.planned.plan.canary.as_ref().is_some_and(CanaryPlan::is_withdrawn)
    }

    /// Whether these very manifests have failed and were rolled back, in an app whose project asks for that.
    pub fn was_rolled_back(&self) -> bool {
        self.deployer.unit(self.input.index).rolls_back_on_failure && self.planned.was_rolled_back()
    }

    /// The fields that somebody has changed in the cluster, and the objects that somebody has deleted.
    pub fn drift(&self) -> Vec<Drift> {
        if self.begins_revision() || self.record().is_unfinished { Vec::new() } else { Drift::of(&self.document()) }
    }

    /// Where the manifest of each object stands. The names are for looking up, and are not masked.
    pub fn positions(&self) -> HashMap<ObjectId, Position> {
        self.planned.plan.steps().filter_map(|step| Some((step.id.clone(), step.position()?))).collect()
    }

    /// The app's objects as the plan found them.
    pub fn objects(&self) -> Vec<AppliedObject> {
        self.objects_after(&HashMap::new())
    }

    /// The app's objects once a run has left the `written` ones with these signatures.
    pub(crate) fn objects_after(&self, written: &HashMap<ObjectId, Signature>) -> Vec<AppliedObject> {
        let mut objects = Vec::new();
        for step in self.planned.plan.steps() {
            if step.lasting_body().is_some() && !is_own_original(step) {
                let signature = written.get(&step.id).copied().or(step.live.as_ref().map(Signature::of));
                objects.push(AppliedObject { id: step.id.clone(), is_mirror: step.is_mirror, signature });
            }
        }
        objects
    }
}

/// Whether the step is a mirror that is its own original. That carries no mark, and is watched as an input.
fn is_own_original(step: &Step) -> bool {
    step.is_mirror && !step.is_change() && !step.live.as_ref().is_some_and(mirror::is_mirror)
}

/// What a person should know before changing an app that an agent manages.
fn warning_about_agent(planned: &Planned, input: &PlanInput) -> Option<Diagnostic> {
    let record = planned.record_summary();
    let Location { cluster, app } = &input.location;
    let managed = format!("the agent of {} manages {}", record.agent()?, app.name);
    let place = cluster.naming(app);
    let (consequence, hint) = match planned.plan.goal {
        Goal::Apply if record.suspension.is_some() => return None,
        Goal::Apply if input.rollback_to().is_some() => {
            ("so the rollback suspends it", format!("once the repository is mended, `windlass resume {place}`"))
        }
        Goal::Apply if !planned.plan.begins_revision() => return None,
        Goal::Apply => {
            ("and will undo what its repository does not have", format!("to stop it, `windlass suspend {place}` first"))
        }
        Goal::Delete | Goal::Forget => {
            ("and applies it again for as long as the project lists it", "remove it from windlass.yaml first".into())
        }
    };
    Some(Diagnostic::warning(format!("{managed}, {consequence}")).hint(hint))
}
