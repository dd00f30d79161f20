//! What somebody has changed in the cluster, field by field. Its JSON is a public format.

use std::fmt;

use futures::FutureExt;
use serde::Serialize;
use windlass_engine::fleet::Edit;
use windlass_manifest::ObjectId;
use windlass_plan::{Action, PlanDocument, StepDocument};
use windlass_project::{Clusters, Location, Overrides, Project};

use crate::Deployer;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    pub object: ObjectId,
    /// The field. It is `None` if the object was deleted, or if the credentials cannot read enough to tell.
    pub path: Option<String>,
    pub is_deleted: bool,
    /// The field managers that have set it, such as `kubectl-edit`. None is known of a field that was removed.
    pub changed_by: Vec<String>,
}

impl Drift {
    /// The drift that a plan repairs. The plan has to be of the revision that the app has completed.
    pub(crate) fn of(plan: &PlanDocument) -> Vec<Self> {
        let mut all = Vec::new();
        for StepDocument { action, id, changes, .. } in plan.steps.iter().filter(|step| !step.mirror) {
            let drift =
                |path, changed_by| Self { object: id.clone(), is_deleted: *action == Action::Create, path, changed_by };
            if *action == Action::Create {
                all.push(drift(None, Vec::new()));
            }
            all.extend(
                changes.iter().filter(|it| it.drift).map(|it| drift(Some(it.path.clone()), it.changed_by.clone())),
            );
        }
        all
    }

    /// What is known of `edits` without a plan.
    pub(crate) fn of_edits(edits: &[Edit]) -> Vec<Self> {
        let drift = |edit: &Edit| Self {
            object: edit.object.clone(),
            path: None,
            is_deleted: edit.is_deleted,
            changed_by: edit.by.iter().cloned().collect(),
        };
        edits.iter().filter(|edit| !edit.may_be_ignored).map(drift).collect()
    }

    /// Plans the app's own revision, to tell what has become of `edits`. That writes nothing.
    pub(crate) async fn confirm(clusters: &Clusters, location: &Location, edits: &[Edit]) -> Vec<Self> {
        let deployer = Deployer::new(Project::of_app(&location.app.name), clusters, Overrides::default());
        let location = Location { cluster: location.cluster.masking(&deployer.shared.mask), ..location.clone() };
        match deployer.preview_repair(&location).boxed().await {
            Ok(plan) => plan.drift(),
            Err(_) => Self::of_edits(edits),
        }
    }
}

/// Says it as in `Deployment/web: spec.replicas was changed by kubectl`.
impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            _ if self.is_deleted => write!(f, "{} was deleted", self.object),
            Some(path) => write!(f, "{}: {path} was changed", self.object),
            None => write!(f, "{} was edited", self.object),
        }?;
        if self.changed_by.is_empty() { Ok(()) } else { write!(f, " by {}", self.changed_by.join(", ")) }
    }
}
