//! Joins everything that the planning of one object may consult.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use windlass_manifest::{FieldPath, GroupKind, Node, Object, ObjectId};
use windlass_merge::Schema;

use crate::data::lineage::Lineages;
use crate::input::catalog::{Catalog, definition};
use crate::input::desired::{Desired, Item};
use crate::input::directives::role;
use crate::input::kinds::{REPLICAS, ScaleTarget, defined_by, is_namespace};
use crate::input::manifests::Manifests;
use crate::input::options::Options;
use crate::input::request::Request;
use crate::input::snapshot::Snapshot;
use crate::record::helm_release::is_inherited;
use crate::record::inventory::Entry;
use crate::record::marks::App;

/// The four inputs of a plan, with the indexes that look-ups across them need.
pub(crate) struct Inputs<'a> {
    pub request: &'a Request,
    pub desired: &'a Desired,
    pub snapshot: &'a Snapshot,
    pub catalog: &'a Catalog,
    /// The objects of each revision in [`Snapshot::recorded`]. Hooks may share an id with others.
    recorded: Vec<HashMap<ObjectId, Vec<&'a Object>>>,
    /// The desired items. Hooks may share an id with others.
    items: HashMap<&'a ObjectId, Vec<&'a Item>>,
    /// The CRDs among the manifests and among what is expected, by the kind that each defines.
    crds: HashMap<GroupKind, &'a Object>,
    /// Those of the app's CRDs that keep more than their manifests have, as they are sent.
    pub widened_crds: HashMap<GroupKind, Object>,
    autoscaled: HashSet<ScaleTarget<'a>>,
    pub lineages: Lineages,
}

impl<'a> Inputs<'a> {
    pub fn new(request: &'a Request, desired: &'a Desired, snapshot: &'a Snapshot, catalog: &'a Catalog) -> Self {
        let by_id = |revision: &'a Manifests| grouped(&revision.objects, Object::id);
        let recorded = snapshot.recorded.iter().map(by_id).collect();

        let manifests = || desired.items.iter().map(|item| &item.manifest);
        let foreseen = desired.expected.iter().chain(manifests());
        let crds = foreseen.filter_map(|object| Some((defined_by(object)?, object))).collect();

        // Our own autoscalers count as the manifests have them, not as they are now.
        let is_ours = |live| request.app.has_marked(live) || is_inherited(live, request, &snapshot.record);
        let foreign = snapshot.listed_autoscalers().filter(|it| !is_ours(it));
        let autoscaled = manifests().chain(foreign).filter_map(ScaleTarget::of).collect();
        Self {
            request,
            desired,
            snapshot,
            catalog,
            recorded,
            items: grouped(&desired.items, |item| &item.id),
            crds,
            widened_crds: HashMap::new(),
            autoscaled,
            lineages: Lineages::default(),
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

    /// The desired object with this id that is no hook.
    pub fn ordinary_item(&self, id: &ObjectId) -> Option<&'a Item> {
        self.items.get(id)?.iter().copied().find(|item| item.is_ordinary())
    }

    /// Whether the app owns the object, which takes both an entry in the inventory and the app's mark.
    pub fn owns(&self, id: &ObjectId, live: &Object) -> bool {
        self.entry(id).is_some() && self.request.app.has_marked(live)
    }

    /// Whether the object is one of the Helm release that the app has taken over, and is not adopted yet.
    pub fn inherits(&self, live: &Object) -> bool {
        is_inherited(live, self.request, &self.snapshot.record)
    }

    /// Whether the object is the Namespace that holds the app's record.
    pub fn is_own_namespace(&self, id: &ObjectId) -> bool {
        is_namespace(id) && id.name == self.request.app.namespace.as_str()
    }

    /// The objects that the project's other apps declare on this cluster, as far as the run knows them.
    pub fn declared_by_neighbours(&self) -> impl Iterator<Item = &'a ObjectId> {
        let all = self.desired.project_context.iter().flat_map(|project| project.neighbours.iter());
        all.filter(|(_, app)| **app != self.request.app).map(|(id, _)| id)
    }

    /// The other app of the project that declares the object.
    pub fn neighbour_with(&self, id: &ObjectId) -> Option<&'a App> {
        self.desired.project_context.as_ref()?.neighbours.get(id).filter(|app| **app != self.request.app)
    }

    /// The CRD among the manifests, or among what is expected, that defines the kind of `id`.
    pub fn desired_crd(&self, id: &ObjectId) -> Option<&'a Object> {
        self.crds.get(&id.group_kind()).copied()
    }

    /// The schema that this plan gives the object's kind in `version`, if the cluster has another or none.
    pub fn coming_definition(&self, id: &ObjectId, version: &str) -> Option<&Node> {
        let crd = self.widened_crds.get(&id.group_kind()).or(self.desired_crd(id))?;
        let present = self.live(&crd.id()).and_then(|live| definition(live, version));
        definition(crd, version).filter(|coming| Some(*coming) != present)
    }

    /// Whether an agent makes this plan.
    pub fn is_of_agent(&self) -> bool {
        self.desired.project_context.as_ref().is_some_and(|project| project.management.agent_source.is_some())
    }

    /// The schema of `item`, with the fields that its CRD keeps.
    pub fn schema_of(&self, item: &Item) -> Schema {
        let widened = self.widened_crds.get(&item.id.group_kind());
        widened.and_then(|crd| Schema::from_crd(crd, item.manifest.version())).unwrap_or_else(|| item.schema.clone())
    }

    /// The manifests that earlier revisions had for `item`, the newest last. Those of its namesakes are among them,
    /// since any may have left fields in the live object.
    pub fn recorded(&self, item: &Item) -> Vec<Object> {
        if self.recorded.is_empty() {
            // The revisions equal the desired manifests.
            if self.entry(&item.id).is_none() {
                return Vec::new();
            }
            let namesakes = self.items.get(&item.id).into_iter().flatten().filter(|other| other.role != item.role);
            return namesakes.copied().chain([item]).map(|item| item.prepared.object.clone()).collect();
        }
        let manifests = self.recorded.iter().filter_map(|revision| revision.get(&item.id)).flat_map(|namesakes| {
            let mut namesakes = namesakes.clone();
            namesakes.sort_by_key(|manifest| role(manifest) == item.role);
            namesakes
        });
        let prepared = manifests.filter_map(|manifest| windlass_merge::prepare(manifest, &item.schema).ok());
        prepared.map(|prepared| prepared.object).collect()
    }

    /// Whether the newest revision that the record names has this desired object. A revision that is not among
    /// `recorded` equals the manifests.
    pub fn is_in_newest_revision(&self, id: &ObjectId) -> bool {
        self.recorded.last().is_none_or(|newest| newest.contains_key(id))
    }

    pub fn is_autoscaled(&self, id: &ObjectId) -> bool {
        if self.autoscaled.contains(&ScaleTarget::from(id)) {
            return true;
        }
        // Without the right to list autoscalers, one can still be told by its being a manager of the field.
        let is_unlisted = self.snapshot.autoscalers.get(&id.namespace).is_some_and(Option::is_none);
        if is_unlisted && let Some(live) = self.live(id) {
            let managers = windlass_merge::managers_of(live, &FieldPath::of(&REPLICAS));
            return managers.iter().any(|manager| manager == "kube-controller-manager");
        }
        false
    }
}

fn grouped<'a, T, K: Eq + Hash>(all: &'a [T], key: impl Fn(&'a T) -> K) -> HashMap<K, Vec<&'a T>> {
    let mut groups: HashMap<K, Vec<&T>> = HashMap::new();
    for one in all {
        groups.entry(key(one)).or_default().push(one);
    }
    groups
}
