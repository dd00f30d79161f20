//! The plans that one run is to carry out, and the views of them that a front end may show.

use windlass_manifest::{Node, ObjectId};
use windlass_plan::Action;

use super::AppPlan;
use crate::{Document, Problems, ProjectDocument, Unit};

/// What [`crate::Deployer::run`] carries out.
pub struct Proposal {
    pub(crate) plans: Plans,
}

pub(crate) enum Plans {
    App(Box<AppPlan>),
    /// `units` has an entry for each unit of the project. The document is masked.
    Project {
        units: Vec<UnitPlan>,
        document: Box<ProjectDocument>,
    },
}

/// What planning has made of one unit of a project.
pub(crate) enum UnitPlan {
    Ready(Box<AppPlan>),
    Refused(Problems),
    Unreachable(Problems),
    /// An included app lacks something that it needs. It counts like one whose cluster is away.
    Unknown(Problems),
    /// The unit has nothing to do, or `--only` names none of its objects.
    LeftOut,
}

/// An object before and after its step, for a line diff.
pub struct ObjectDiff<'a> {
    /// The object's unit. It is `None` for a PATH.
    pub unit: Option<&'a Unit>,
    pub id: ObjectId,
    pub action: Action,
    pub before: Option<Node>,
    pub after: Option<Node>,
}

impl From<AppPlan> for Proposal {
    fn from(plan: AppPlan) -> Self {
        Self { plans: Plans::App(Box::new(plan)) }
    }
}

impl Proposal {
    pub fn document(&self) -> Document {
        match &self.plans {
            Plans::App(plan) => Document::App(Box::new(plan.document())),
            Plans::Project { document, .. } => Document::Project(document.clone()),
        }
    }

    pub fn has_changes(&self) -> bool {
        self.ready().into_iter().any(|plan| plan.has_changes() || plan.changes_health_rules())
    }

    /// The revision that the proposal returns to, if it is a rollback.
    pub fn rollback_to(&self) -> Option<u64> {
        self.ready().first()?.input.rollback_to()
    }

    /// The masked versions of the object of each step, in the order of execution.
    pub fn diffs(&self) -> Vec<ObjectDiff<'_>> {
        let mut diffs = Vec::new();
        for ready in self.ready() {
            let mask = &ready.deployer.shared.mask;
            let unit = match self.plans {
                Plans::App(_) => None,
                Plans::Project { .. } => Some(ready.deployer.unit(ready.input.index)),
            };
            for step in ready.planned.plan.steps().filter(|step| step.action != Action::Unchanged) {
                let [before, after] = ready.planned.plan.diff_sides(step).map(|version| Some(mask.node(&version?)));
                diffs.push(ObjectDiff { unit, id: mask.id(&step.id), action: step.action, before, after });
            }
        }
        diffs
    }

    /// The plans of all units that have one.
    pub(crate) fn ready(&self) -> Vec<&AppPlan> {
        let units = match &self.plans {
            Plans::App(plan) => return vec![plan],
            Plans::Project { units, .. } => units,
        };
        let mut plans = Vec::new();
        for unit in units {
            if let UnitPlan::Ready(plan) = unit {
                plans.push(plan.as_ref());
            }
        }
        plans
    }
}
