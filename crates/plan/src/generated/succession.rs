//! Compares a rendering with the release before it, and takes over that release's generated values.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use windlass_manifest::{Object, ObjectId};

use super::analysis::Analysis;
use super::certificates;
use super::fields::{as_stored, is_name};
use super::settle::{Keeping, Present, Settler, plain};
use super::{reading, template};
use crate::input::directives::is_lasting;
use crate::input::kinds::is_crd;
use crate::input::manifests::Manifests;
use crate::record::marks::{App, unmark};

/// The labels that Flux adds to what it has Helm store.
const FLUX_LABELS: [&str; 2] = ["helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace"];

/// The release that a rendering follows: a revision of the app, or a release of Helm.
pub struct Predecessor {
    namespace: String,
    /// Its objects by kind and name, each as it was rendered and as it was applied.
    objects: HashMap<ObjectId, Vec<[Object; 2]>>,
    /// Helm keeps hooks and the files of `crds/` apart from the objects of a release.
    is_of_helm: bool,
    /// Which of its rendered values are salted hashes.
    hashes: BTreeSet<String>,
}

fn kind_and_name(object: &Object) -> ObjectId {
    ObjectId { namespace: Default::default(), ..object.id() }
}

impl Predecessor {
    pub fn of_revision(app: &App, stored: &Manifests) -> Self {
        let pairs =
            stored.objects.iter().enumerate().filter_map(|(index, it)| Some([it.clone(), stored.settled(index)?]));
        Self { hashes: stored.charts.hashes.clone(), ..Self::new(app, pairs, false) }
    }

    pub fn of_helm(app: &App, objects: &[Object]) -> Self {
        Self::new(app, objects.iter().map(|object| [Object::default(), object.clone()]), true)
    }

    fn new(app: &App, pairs: impl Iterator<Item = [Object; 2]>, is_of_helm: bool) -> Self {
        let mut objects: HashMap<_, Vec<_>> = HashMap::new();
        for pair in pairs {
            objects.entry(kind_and_name(&pair[1])).or_default().push(pair.each_ref().map(as_stored));
        }
        Self { namespace: app.namespace.clone(), objects, is_of_helm, hashes: BTreeSet::new() }
    }

    /// The predecessor's object for a manifest. A stored object has no namespace if its kind has none.
    fn counterpart(&self, manifest: &Object) -> Option<&[Object; 2]> {
        let namespace = manifest.namespace_or(&self.namespace);
        let namesakes = self.objects.get(&kind_and_name(manifest))?.iter();
        let namesakes = namesakes.filter(|[_, it]| it.namespace().is_empty() || it.namespace() == namespace);
        // A hook may share its name with an ordinary object, or with the hook of another event.
        namesakes.min_by_key(|[_, it]| it.annotation("helm.sh/hook") != manifest.annotation("helm.sh/hook"))
    }

    /// The objects that are neither hooks nor left out.
    pub fn lasting_objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values().flatten().map(|[_, applied]| applied).filter(|object| is_lasting(object))
    }

    /// Gives `manifests` the values that they keep from this release.
    pub fn hand_down(&self, manifests: &mut Manifests, keeping: Keeping, now: Timestamp) {
        if manifests.alternates.is_empty() {
            return;
        }
        manifests.applied.clear();
        manifests.charts.hashes.extend(self.hashes.iter().cloned());
        if keeping == Keeping::All
            && let Some(applied) = self.as_applied(manifests)
        {
            manifests.applied = applied;
            return;
        }
        let names = manifests.earlier_names(self.ids());
        let under_earlier_name = |object: &Object| {
            let mut object = object.clone();
            let name = names.iter().fold(object.name().to_owned(), |name, (new, old)| name.replace(new, old));
            object.set_at(&["metadata", "name"], name);
            object
        };
        let side = |side: usize| -> Present {
            let all = manifests.objects.iter().enumerate();
            all.filter_map(|(index, object)| {
                Some((index, self.counterpart(&under_earlier_name(object))?[side].clone()))
            })
            .collect()
        };
        let [rendered, applied] = [0, 1].map(side);
        let analysis = Analysis::of(manifests);
        let mut settler = Settler::new(&analysis, manifests, &applied, keeping, now);
        for place in &analysis.places {
            let earlier = analysis.read(place, rendered.get(&place.object));
            let same = earlier.found.iter().filter(|(slot, text)| *text == analysis.values[slot.value].first);
            settler.unrendered.extend(same.map(|(slot, _)| slot.value));
        }
        settler.finish().write_to(manifests);
    }

    /// This release's objects for those with generated values, if each was rendered just as it is now.
    fn as_applied(&self, manifests: &Manifests) -> Option<Present> {
        let applied = |(index, object): (usize, &Object)| {
            let [rendered, applied] = self.counterpart(object)?;
            (comparable(rendered) == comparable(object)).then(|| (index, applied.clone()))
        };
        manifests.generating().map(applied).collect()
    }

    /// Whether `manifests`, with the values that were handed down to them, are this very release.
    pub fn is_same_as(&self, manifests: &Manifests) -> bool {
        let counts = |object: &Object| !self.is_of_helm || (is_lasting(object) && !is_crd(&object.id()));
        let settled = (0..manifests.objects.len()).filter_map(|index| manifests.settled(index));
        let mut matched = HashSet::new();
        for object in settled.filter(counts) {
            let namesakes = self.objects.get(&kind_and_name(&object)).map_or(&[][..], Vec::as_slice);
            let wanted = comparable(&object);
            let namespace = object.namespace_or(&self.namespace);
            let is_same =
                |it: &&Object| (it.namespace().is_empty() || it.namespace() == namespace) && comparable(it) == wanted;
            let same: Vec<_> = namesakes.iter().map(|[_, applied]| applied).filter(is_same).collect();
            matched.extend(same.iter().map(|it| std::ptr::from_ref(*it)));
            if same.is_empty() {
                return false;
            }
        }
        matched.len() == self.objects.values().flatten().filter(|[_, applied]| counts(applied)).count()
    }

    pub fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.objects.keys()
    }
}

/// An object without what depends on who has stored it.
fn comparable(object: &Object) -> Object {
    let mut object = as_stored(object);
    unmark(&mut object);
    object.remove_at(&["metadata", "namespace"]);
    for label in FLUX_LABELS {
        object.remove_at(&["metadata", "labels", label]);
    }
    for map in ["labels", "annotations"] {
        if object.entries_at(&["metadata", map]).next().is_none() {
            object.remove_at(&["metadata", map]);
        }
    }
    object
}

impl Manifests {
    /// For each generated part of a name, the text that one of the `earlier` objects has in its place.
    pub fn earlier_names<'a>(&self, earlier: impl Iterator<Item = &'a ObjectId>) -> Vec<(String, String)> {
        if !self.has_generated_names() {
            return Vec::new();
        }
        let analysis = Analysis::of(self);
        let is_rendered = |id: &ObjectId| self.objects.iter().any(|it| it.kind() == id.kind && it.name() == id.name);
        let mut unclaimed: Vec<_> = earlier.filter(|id| !is_rendered(id)).collect();
        unclaimed.sort();
        let mut names = Vec::new();
        for place in analysis.places.iter().filter(|place| is_name(&place.path)) {
            let object = &analysis.objects[&place.object];
            let reading = |id: &ObjectId| reading::read(place.parts(), &id.name, &analysis.values);
            let fits = |id: &&ObjectId| {
                id.kind == object.kind() && id.name.len() == object.name().len() && reading(id).is_exact
            };
            let Some(id) = unclaimed.iter().rposition(fits).map(|index| unclaimed.remove(index)) else { continue };
            names.extend(
                reading(id).found.into_iter().map(|(slot, text)| (analysis.values[slot.value].first.clone(), text)),
            );
        }
        names
    }

    /// The objects whose names are generated, each with its name but for the generated part.
    pub(crate) fn generated_names(&self) -> HashMap<ObjectId, String> {
        if !self.has_generated_names() {
            return HashMap::new();
        }
        let analysis = Analysis::of(self);
        let names = analysis.places.iter().filter(|place| is_name(&place.path));
        names
            .map(|place| {
                (kind_and_name(&analysis.objects[&place.object]), template::fill(place.parts(), &|_| String::new()))
            })
            .collect()
    }

    fn has_generated_names(&self) -> bool {
        self.generating().any(|(index, object)| self.alternates[&index].name() != object.name())
    }

    /// Whether a certificate that a chart has generated for these stored manifests is due for renewal.
    pub fn has_certificate_due(&self, now: Timestamp) -> bool {
        if !self.charts.has_pem {
            return false;
        }
        let analysis = Analysis::of(self);
        let readings =
            Vec::from_iter(analysis.places.iter().map(|place| analysis.read(place, self.applied.get(&place.object))));
        let applied =
            |value: usize| readings.iter().find_map(|it| it.get(plain(value))).unwrap_or(&analysis.values[value].first);
        certificates::groups(&analysis.values).iter().any(|group| group.due_at(true, applied) <= now.as_second())
    }
}
