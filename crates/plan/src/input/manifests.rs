//! The result of a render.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use windlass_health::HealthRules;
use windlass_manifest::Object;

use crate::input::charts::Charts;
use crate::input::project_context::{Neighbours, ProjectContext};
use crate::output::secrets;
use crate::record::helm_release::HelmRelease;
use crate::record::marks::App;

/// The rendered objects of an app. This is also the stored format of a revision.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifests {
    pub objects: Vec<Object>,
    /// A second rendering of each object that came out differently, by its index in `objects`.
    pub alternates: BTreeMap<usize, Object>,
    /// Those same objects with the generated values that were settled on, not those rendered.
    pub applied: BTreeMap<usize, Object>,
    /// The values that came from SOPS or from a Secret, in whatever object they have landed.
    #[serde(default, rename = "secretValues", skip_serializing_if = "BTreeSet::is_empty")]
    pub secret_values: BTreeSet<String>,
    /// A chart may have read Secrets of the cluster, and put their values anywhere.
    #[serde(default, rename = "mayHaveLookedUp", skip_serializing_if = "std::ops::Not::not")]
    pub may_have_looked_up: bool,
    /// Fields that their kind does not have are left out with a warning.
    #[serde(default, rename = "noValidate", skip_serializing_if = "std::ops::Not::not")]
    pub no_validate: bool,
    /// A chart's `crds` folder was left out, so what has come from there is not pruned.
    #[serde(default, rename = "skipsCrds", skip_serializing_if = "std::ops::Not::not")]
    pub skips_crds: bool,
    /// The sources are meant to give nothing if they do, so the last object is pruned like any other.
    #[serde(default, rename = "mayBeEmpty", skip_serializing_if = "std::ops::Not::not")]
    pub may_be_empty: bool,
    #[serde(default, skip_serializing_if = "Charts::is_empty")]
    pub charts: Charts,
    #[serde(skip)]
    pub project_context: Option<ProjectContext>,
    /// The user's rules for the kinds of `objects`. They are stored in the record, with the revision.
    #[serde(skip)]
    pub health_rules: HealthRules,
    /// The objects that this app's dependencies will have written by the time that its plan is executed.
    #[serde(skip)]
    pub expected: Vec<Object>,
    /// The release of Helm that the app is taking over.
    #[serde(skip)]
    pub helm_release: Option<Arc<HelmRelease>>,
}

impl Manifests {
    pub fn set_neighbours(&mut self, neighbours: Neighbours) {
        if let Some(project_context) = &mut self.project_context {
            project_context.neighbours = neighbours;
        }
    }

    /// The secret values that stand in the names of objects. Whoever prints those names must mask these.
    pub fn secrets_in_names(&self, app: &App) -> BTreeSet<String> {
        secrets::in_names(self.secret_values.iter(), self.objects.iter().map(Object::id), app)
    }
}
