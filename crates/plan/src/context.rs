//! Everything that the planning of one object may consult.

use std::collections::{HashMap, HashSet};

use windlass_manifest::{FieldPath, GroupKind, Node, Object, ObjectId};

use crate::constraints::definition;
use crate::desired::Item;
use crate::ignore::Ignored;
use crate::kinds::defined_by;
use crate::{App, Catalog, Desired, Entry, Goal, Manifests, Options, Snapshot, Step};

/// What a plan is made for.
#[derive(Clone)]
pub struct Request {
    pub app: App,
    pub goal: Goal,
    pub options: Options,
    /// The plan will only be shown. So a missing permission leaves a step unverified, instead of refusing it.
    pub preview: bool,
    pub scope: Scope,
}

/// How much of the app a plan may touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    Whole,
    /// These objects alone are applied, each named as `KIND/NAME`.
    Only(Vec<String>),
    /// Drift is repaired: the manifests are those of the last completed revision, and a pending one is left as it is.
    Repair,
}

impl Scope {
    /// The scope that `--only` asks for, which is the whole app if it names nothing.
    pub fn of_only(names: Vec<String>) -> Self {
        if names.is_empty() { Self::Whole } else { Self::Only(names) }
    }

    /// The objects that `--only` names.
    pub fn only(&self) -> &[String] {
        match self {
            Self::Only(names) => names,
            Self::Whole | Self::Repair => &[],
        }
    }
}

impl Request {
    pub fn new(app: App, goal: Goal, options: Options) -> Self {
        Self { app, goal, options, preview: false, scope: Scope::Whole }
    }

    pub(crate) fn is_partial(&self) -> bool {
        self.scope != Scope::Whole
    }

    pub(crate) fn is_repair(&self) -> bool {
        self.scope == Scope::Repair
    }

    pub(crate) fn includes(&self, id: &ObjectId) -> bool {
        match &self.scope {
            Scope::Only(names) => names.iter().any(|text| crate::names_object(text, id)),
            Scope::Whole | Scope::Repair => true,
        }
    }
}

pub(crate) struct Context<'a> {
    pub request: &'a Request,
    pub desired: &'a Desired,
    pub snapshot: &'a Snapshot,
    pub catalog: &'a Catalog,
    recorded: Vec<HashMap<ObjectId, &'a Object>>,
    crds: HashMap<GroupKind, &'a Object>,
    /// Workloads under an autoscaler, as namespace, kind and name.
    autoscaled: HashSet<(&'a str, &'a str, &'a str)>,
}

impl<'a> Context<'a> {
    pub fn new(request: &'a Request, desired: &'a Desired, snapshot: &'a Snapshot, catalog: &'a Catalog) -> Self {
        let by_id = |revision: &'a Manifests| revision.objects.iter().map(|object| (object.id(), object)).collect();
        // Our own autoscalers count as the manifests have them, not as they are now.
        let listed = snapshot.autoscalers.values().flatten().flatten();
        let foreign = listed.filter(|autoscaler| !request.app.has_marked(autoscaler));
        Self {
            request,
            desired,
            snapshot,
            catalog,
            crds: (desired.expected.iter().chain(desired.items.iter().map(|item| &item.manifest)))
                .filter_map(|object| Some((defined_by(object)?, object)))
                .collect(),
            recorded: snapshot.recorded.iter().map(by_id).collect(),
            autoscaled: desired
                .items
                .iter()
                .map(|item| &item.manifest)
                .chain(foreign)
                .filter_map(scale_target)
                .collect(),
        }
    }

    pub fn options(&self) -> Options {
        self.request.options
    }

    pub fn live(&self, id: &ObjectId) -> Option<&'a Object> {
        self.snapshot.live.get(id)
    }

    pub fn entry(&self, id: &ObjectId) -> Option<&'a Entry> {
        self.snapshot.record.inventory.get(id)
    }

    /// What a canary makes or moves is for nobody else to set.
    pub fn ignored(&self, item: &Item, manifest: &Object) -> Ignored {
        if windlass_rollout::is_temporary(&item.manifest) {
            return Ignored::default();
        }
        let given = self.desired.project_context.as_ref().map(|it| &it.management);
        let rules = given.or(self.snapshot.record.management.as_ref()).map_or(&[][..], |it| &it.ignore_differences);
        let ignored = Ignored::of(rules, manifest, self.live(&item.id), &item.schema);
        if self.desired.additions.moving.contains(&item.id) { ignored.without_weights() } else { ignored }
    }

    /// What the project's other apps declare on this cluster, as far as the run knows them.
    pub fn of_neighbours(&self) -> impl Iterator<Item = (&'a ObjectId, &'a App)> {
        let all = self.desired.project_context.iter().flat_map(|it| it.neighbours.iter());
        all.filter(|(_, app)| **app != self.request.app)
    }

    pub fn neighbour_with(&self, id: &ObjectId) -> Option<&'a App> {
        self.desired.project_context.as_ref()?.neighbours.get(id).filter(|app| **app != self.request.app)
    }

    /// The CRD among the manifests, or among what is expected, that defines the kind of `id`.
    pub fn desired_crd(&self, id: &ObjectId) -> Option<&'a Object> {
        self.crds.get(&id.group_kind()).copied()
    }

    /// The schema that this plan gives the step's kind and version, if the cluster has another or none.
    pub fn coming_definition(&self, step: &Step) -> Option<&'a Node> {
        let crd = self.desired_crd(&step.id)?;
        let present = self.live(&crd.id()).and_then(|live| definition(live, &step.version));
        definition(crd, &step.version).filter(|coming| Some(*coming) != present)
    }

    /// Ownership takes both the inventory and the mark.
    pub fn owns(&self, id: &ObjectId, live: &Object) -> bool {
        self.entry(id).is_some() && self.request.app.has_marked(live)
    }

    /// The manifests that earlier revisions had for `item`, the newest last.
    pub fn recorded(&self, item: &Item) -> Vec<Object> {
        if self.recorded.is_empty() {
            return self.entry(&item.id).map(|_| item.prepared.object.clone()).into_iter().collect();
        }
        let manifests = self.recorded.iter().filter_map(|revision| revision.get(&item.id));
        manifests.filter_map(|manifest| Some(windlass_merge::prepare(manifest, &item.schema).ok()?.object)).collect()
    }

    /// Of those that the record names. A revision that is not among `recorded` equals the manifests.
    pub fn is_in_newest_revision(&self, id: &ObjectId) -> bool {
        self.recorded.last().is_none_or(|newest| newest.contains_key(id))
    }

    pub fn is_autoscaled(&self, id: &ObjectId) -> bool {
        if self.autoscaled.contains(&(&id.namespace, &id.kind, &id.name)) {
            return true;
        }
        // Without the right to list autoscalers, one can still be told by its hand on the field.
        let is_unlisted = self.snapshot.autoscalers.get(&id.namespace).is_some_and(Option::is_none);
        let managers = |live: &Object| windlass_merge::managers_of(live, &FieldPath::of(&REPLICAS));
        is_unlisted && self.live(id).is_some_and(|live| managers(live).iter().any(|it| it == "kube-controller-manager"))
    }
}

pub(crate) const REPLICAS: [&str; 2] = ["spec", "replicas"];

pub(crate) fn scale_target(autoscaler: &Object) -> Option<(&str, &str, &str)> {
    if !autoscaler.is("autoscaling", "HorizontalPodAutoscaler") && !autoscaler.is("keda.sh", "ScaledObject") {
        return None;
    }
    let target = |field| autoscaler.str_at(&["spec", "scaleTargetRef", field]);
    Some((autoscaler.namespace(), target("kind").unwrap_or("Deployment"), target("name")?))
}
