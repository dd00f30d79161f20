//! Remembers what each unit declares, and renders a unit when a check needs to know.
//!
//! Only identities are kept, so an agent can hold those of a thousand apps.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use windlass_manifest::{Diagnostic, GroupKind, Object, ObjectId, Text};
use windlass_plan::mirror::Mirror;
use windlass_plan::{App, defined_by, is_lasting, is_shareable};

use crate::{Input, Location, Prepared, Preparer, Project, Unit};

/// How many units one check renders at once. More would only queue for the same processors and connections.
const AT_ONCE: usize = 16;
/// How long a declaration is believed. A variable or an unpinned source can change it with no new commit.
const SUCCESS_STANDS_FOR: Duration = Duration::from_secs(300);
/// How long a failure to render is believed, so that the checks which wait for a unit share one attempt.
const FAILURE_STANDS_FOR: Duration = Duration::from_secs(3);
/// How long [`Thoroughness::Quick`] waits for one unit.
const QUICK_WAIT: Duration = Duration::from_secs(30);

/// What one unit declares.
pub(super) struct Declaration {
    pub app: App,
    /// Every object of the manifests, and the app's record. Not every kind is known yet, so each object is listed both
    /// in its namespace and in none.
    pub objects: HashSet<ObjectId>,
    /// The objects that no other app may have. Hooks, Namespaces and CRDs are not among them.
    pub exclusive: HashSet<ObjectId>,
    /// The original of each mirror, by the copy's identity.
    pub mirrors: HashMap<ObjectId, MirrorSource>,
    /// The Namespaces and CRDs among the manifests.
    pub shared: BTreeSet<Prerequisite>,
    is_idle: bool,
    /// The hashes of `exclusive`, sorted.
    exclusive_hashes: Vec<u64>,
}

/// Something that must exist before an object can be created.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Prerequisite {
    Kind(GroupKind),
    Namespace(Text),
}

#[derive(PartialEq)]
pub(super) struct MirrorSource {
    server: String,
    id: ObjectId,
}

impl MirrorSource {
    pub fn of(mirror: &Mirror) -> Self {
        Self { server: mirror.cluster.server.clone(), id: mirror.id.clone() }
    }
}

/// A declaration that the unit's files alone decide. It holds for as long as they do, so no check renders the unit.
#[derive(Clone)]
pub(crate) struct Fixed(Arc<Declaration>);

impl Fixed {
    pub fn new(app: &App, objects: &[Object], is_idle: bool) -> Self {
        Self(Arc::new(Declaration::of_objects(app, objects, is_idle)))
    }
}

impl Declaration {
    fn of_objects(app: &App, objects: &[Object], is_idle: bool) -> Self {
        let mut declaration = Self {
            app: app.clone(),
            objects: HashSet::from([app.record_id()]),
            exclusive: HashSet::new(),
            mirrors: HashMap::new(),
            shared: objects.iter().filter_map(prerequisite_in).collect(),
            is_idle,
            exclusive_hashes: Vec::new(),
        };
        for object in objects {
            for namespace in [object.namespace_or(&app.namespace), ""] {
                let id = ObjectId { namespace: namespace.into(), ..object.id() };
                if is_lasting(object) && !is_shareable(&id) {
                    declaration.exclusive.insert(id.clone());
                }
                declaration.objects.insert(id);
            }
        }
        declaration.exclusive_hashes = declaration.exclusive.iter().map(Self::hash_of).collect();
        declaration.exclusive_hashes.sort_unstable();
        declaration
    }

    pub fn hash_of(id: &ObjectId) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(id)
    }

    /// Whether the unit may keep others from an object with one of these hashes. Each new app asks that of all others,
    /// so it must cost less than hashing the identities each time.
    pub fn may_hold_any(&self, hashes: &[u64]) -> bool {
        !self.mirrors.is_empty() || hashes.iter().any(|hash| self.exclusive_hashes.binary_search(hash).is_ok())
    }

    pub fn of(unit: &Prepared) -> Self {
        let app = &unit.location.app;
        let mut declaration = Self::of_objects(app, &unit.manifests.objects, unit.is_idle);
        for mirror in unit.mirrors() {
            if !is_own_original(mirror, &unit.location) {
                declaration.mirrors.insert(mirror.copy_id(app), MirrorSource::of(mirror));
            }
        }
        declaration
    }

    /// Whether applying the unit creates `prerequisite`. An app's own namespace is created if it is missing.
    pub fn brings(&self, prerequisite: &Prerequisite) -> bool {
        let is_own_namespace = matches!(prerequisite, Prerequisite::Namespace(name) if *name == *self.app.namespace);
        (is_own_namespace && !self.is_idle) || self.shared.contains(prerequisite)
    }
}

/// Whether the mirror would be a copy of itself, and so is never written.
pub(super) fn is_own_original(mirror: &Mirror, Location { cluster, app }: &Location) -> bool {
    mirror.copy_id(app) == mirror.id && mirror.cluster.server == cluster.server()
}

pub(super) fn prerequisite_in(object: &Object) -> Option<Prerequisite> {
    if object.is("", "Namespace") {
        return Some(Prerequisite::Namespace(object.name().into()));
    }
    defined_by(object).map(Prerequisite::Kind)
}

/// How far a check goes to learn what a unit declares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Thoroughness {
    /// The check waits for every render, and tries again those that have failed or that began before `since`. A prune
    /// takes this.
    Complete { since: Option<Instant> },
    /// The check does without a unit that is slow or has failed, so that one app's trouble does not hold up the others.
    Quick,
}

/// A unit that a check has asked for.
pub(super) struct Neighbour<'a> {
    pub index: usize,
    pub unit: &'a Unit,
    /// What the unit declares. It is `None` if the unit does not render.
    pub declaration: Option<Arc<Declaration>>,
}

/// The declarations of one project's units. The indexes of those that are left out follow the indexes of the others.
pub struct Declarations {
    entries: Vec<Entry>,
}

#[derive(Default)]
struct Entry {
    /// The unit's API server. It is `None` if the kubeconfig lacks the context.
    server: OnceLock<Option<String>>,
    last: Mutex<Option<Attempt>>,
    /// Held while the unit is rendered, so that a check waits for that and starts no second render.
    rendering: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
struct Attempt {
    declaration: Option<Arc<Declaration>>,
    began: Instant,
    ended: Instant,
    /// When the first render began that gave these very objects.
    same_since: Instant,
    is_fixed: bool,
}

impl Entry {
    fn server(&self, preparer: Preparer<'_>, unit: &Unit) -> Option<&str> {
        self.server.get_or_init(|| preparer.clusters.endpoint(unit).map(|endpoint| endpoint.server)).as_deref()
    }

    /// The last attempt, unless it is time for another.
    fn believed(&self, thoroughness: Thoroughness) -> Option<Attempt> {
        let last = self.last.lock().clone()?;
        let stands_for = match thoroughness {
            _ if last.is_fixed => Duration::MAX,
            Thoroughness::Complete { since: Some(since) } if last.began < since => return None,
            Thoroughness::Complete { .. } if last.declaration.is_none() => FAILURE_STANDS_FOR,
            _ => SUCCESS_STANDS_FOR,
        };
        (last.ended.elapsed() < stands_for).then_some(last)
    }

    fn store(&self, began: Instant, prepared: Option<&Prepared>) -> Option<Arc<Declaration>> {
        let declaration = prepared.map(|prepared| Arc::new(Declaration::of(prepared)));
        let mut last = self.last.lock();
        let same_since = match (&*last, &declaration) {
            (Some(Attempt { declaration: Some(old), same_since, .. }), Some(new)) if old.objects == new.objects => {
                *same_since
            }
            _ => began,
        };
        *last = Some(Attempt {
            declaration: declaration.clone(),
            began,
            ended: Instant::now(),
            same_since,
            is_fixed: false,
        });
        declaration
    }

    /// Renders the unit, unless somebody else has done so while this call waited.
    async fn render(
        &self,
        preparer: Preparer<'_>,
        unit: &Unit,
        thoroughness: Thoroughness,
    ) -> Option<Arc<Declaration>> {
        let _rendering = self.rendering.lock().await;
        if let Some(attempt) = self.believed(thoroughness) {
            return attempt.declaration;
        }
        let began = Instant::now();
        let Ok(location) = preparer.clusters.locate(unit).await else { return self.store(began, None) };
        let prepared = Box::pin(preparer.prepare(unit, location, &[], &mut Vec::new())).await;
        self.store(began, prepared.as_ref().ok())
    }

    async fn learn<'a>(
        &self,
        preparer: Preparer<'_>,
        mut neighbour: Neighbour<'a>,
        thoroughness: Thoroughness,
    ) -> Neighbour<'a> {
        let rendering = self.render(preparer, neighbour.unit, thoroughness);
        neighbour.declaration = match thoroughness {
            Thoroughness::Complete { .. } => rendering.await,
            Thoroughness::Quick => {
                timeout(QUICK_WAIT, rendering).await.unwrap_or_else(|_| self.store(Instant::now(), None))
            }
        };
        neighbour
    }
}

impl Declarations {
    pub fn new(project: &Project) -> Self {
        Self { entries: project.units.iter().chain(&project.left_out).map(|_| Entry::default()).collect() }
    }

    /// Whether the project has no second unit, so that no check has anything to find.
    pub(super) fn is_alone(&self) -> bool {
        self.entries.len() < 2
    }

    /// Takes what the unit at `index` declares as known, unless it has been rendered meanwhile.
    pub(crate) fn fix(&self, index: usize, Fixed(declaration): Fixed) {
        let now = Instant::now();
        let attempt =
            Attempt { declaration: Some(declaration), began: now, ended: now, same_since: now, is_fixed: true };
        self.entries[index].last.lock().get_or_insert(attempt);
    }

    /// What the unit at `index` has last declared, for a caller who knows that its files alone decide that.
    pub(crate) fn as_fixed(&self, index: usize) -> Option<Fixed> {
        self.entries[index].last.lock().as_ref()?.declaration.clone().map(Fixed)
    }

    /// Renders the unit at `index` as [`Preparer::prepare`] does, and remembers what it declares.
    pub async fn prepare(
        &self,
        preparer: Preparer<'_>,
        index: usize,
        location: Location,
        earlier: &[&Prepared],
        inputs: &mut Vec<Input>,
    ) -> Result<Prepared, Vec<Diagnostic>> {
        let entry = &self.entries[index];
        let _rendering = entry.rendering.lock().await;
        let began = Instant::now();
        let prepared = preparer.prepare(&preparer.project.units[index], location, earlier, inputs).await;
        if !self.is_alone() {
            entry.store(began, prepared.as_ref().ok());
        }
        prepared
    }

    /// Asks for declarations that are as new as the last change to what the unit at `index` declares.
    ///
    /// Under an agent, a variable can move an object with no new commit. Only a render from after the object has left
    /// or joined this unit shows where else it is. A person's run renders each unit once.
    pub(super) fn as_new_as(&self, preparer: Preparer<'_>, index: usize) -> Thoroughness {
        let since = match &*self.entries[index].last.lock() {
            Some(last) if preparer.overrides.agent.is_some() => Some(last.same_since),
            _ => None,
        };
        Thoroughness::Complete { since }
    }

    /// Makes the declaration of `neighbour` as new as that of the unit at `index`.
    ///
    /// If the neighbour is slow or fails, what is known of it stands, here and for later checks.
    pub(super) async fn refresh(&self, preparer: Preparer<'_>, neighbour: &mut Neighbour<'_>, index: usize) {
        let entry = &self.entries[neighbour.index];
        let known = entry.last.lock().clone();
        let rendering = entry.render(preparer, neighbour.unit, self.as_new_as(preparer, index));
        match timeout(QUICK_WAIT, rendering).await {
            Ok(Some(declaration)) => neighbour.declaration = Some(declaration),
            Ok(None) => *entry.last.lock() = known,
            Err(_) => {}
        }
    }

    /// The units whose contexts the kubeconfig lacks, so that it does not say where they go.
    pub(super) fn of_unknown_contexts<'a>(&self, preparer: Preparer<'a>) -> Vec<&'a Unit> {
        let units = preparer.project.units.iter().chain(&preparer.project.left_out);
        units
            .zip(&self.entries)
            .filter(|(unit, entry)| entry.server(preparer, unit).is_none())
            .map(|(unit, _)| unit)
            .collect()
    }

    /// The units that go to `server` and whose indexes are `wanted`, in order. Those that are not known are rendered.
    pub(super) async fn on_server<'a>(
        &self,
        preparer: Preparer<'a>,
        server: &str,
        wanted: impl Fn(usize) -> bool,
        thoroughness: Thoroughness,
    ) -> Vec<Neighbour<'a>> {
        let units = preparer.project.units.iter().chain(&preparer.project.left_out);
        let mut neighbours = Vec::new();
        let mut renders = Vec::new();
        for (index, (unit, entry)) in units.zip(&self.entries).enumerate() {
            if !wanted(index) || entry.server(preparer, unit) != Some(server) {
                continue;
            }
            match entry.believed(thoroughness) {
                Some(Attempt { declaration, .. }) => neighbours.push(Neighbour { index, unit, declaration }),
                None => {
                    let unknown = Neighbour { index, unit, declaration: None };
                    renders.push(Box::pin(entry.learn(preparer, unknown, thoroughness)));
                }
            }
        }
        neighbours.extend(stream::iter(renders).buffer_unordered(AT_ONCE).collect::<Vec<_>>().await);
        neighbours.sort_by_key(|neighbour| neighbour.index);
        neighbours
    }
}
