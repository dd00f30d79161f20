//! Chooses what each generated value is to be, given the objects as they are.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use windlass_manifest::{Node, Object};

use super::analysis::{Analysis, Content, Place, Purpose};
use super::certificates;
use super::fields::{as_stored, differences, is_configuration};
use super::hashes::Recipe;
use super::pairing::{is_shuffled, reordered};
use super::reading::Reading;
use super::template::{self, Slot, Spelling, decoded};
use crate::input::charts::Password;
use crate::input::directives::is_lasting;
use crate::input::kinds::references;
use crate::input::manifests::Manifests;
use crate::record::handover::is_only_ours;

/// Which of the present values stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keeping {
    /// All stay, each in its place. The release is the one that is in the cluster.
    All,
    /// Those stay that fit the chart's settings. The release may be the one that another tool has made.
    Fitting,
    /// Passwords stay, and certificates that fit and last. The release is another one.
    Lasting,
}

/// Objects as they are at some time, by the index of their manifest.
pub(super) type Present = BTreeMap<usize, Object>;

impl Manifests {
    /// The manifests that have generated values, each with its index.
    pub fn generating(&self) -> impl Iterator<Item = (usize, &Object)> {
        self.alternates.keys().filter_map(|index| Some((*index, self.objects.get(*index)?)))
    }

    /// Fills [`Self::applied`], given the `live` objects of [`Self::generating`].
    pub fn settle(&mut self, live: &Present, keeping: Keeping, now: Timestamp) {
        let analysis = Analysis::of(self);
        Settler::new(&analysis, self, live, keeping, now).finish().write_to(self);
    }

    /// The manifest at `index`, with its generated values as they were last settled.
    pub fn settled(&self, index: usize) -> Option<Object> {
        let object = self.objects.get(index)?;
        let (Some(alternate), Some(applied)) = (self.alternates.get(&index), self.applied.get(&index)) else {
            return Some(object.clone());
        };
        let mut settled = as_stored(object);
        let applied = as_stored(applied);
        for (path, _) in differences(&settled, &as_stored(alternate)) {
            if let (Some(value), Some(place)) = (path.find(&applied), path.find_mut(&mut settled)) {
                place.value = value.value.clone();
            }
        }
        Some(settled)
    }
}

/// The outcome of settling.
pub(super) struct Settled {
    objects: Present,
    passwords: Vec<Password>,
    hashes: BTreeSet<String>,
    has_pem: bool,
}

impl Settled {
    pub fn write_to(self, manifests: &mut Manifests) {
        manifests.applied = self.objects;
        manifests.charts.passwords = self.passwords;
        manifests.charts.hashes = self.hashes;
        manifests.charts.has_pem = self.has_pem;
    }
}

pub(super) struct Settler<'a> {
    analysis: &'a Analysis,
    manifests: &'a Manifests,
    present: &'a Present,
    keeping: Keeping,
    now: Timestamp,
    /// What the present objects have in each place.
    readings: Vec<Reading>,
    /// Each value as it was last settled, or else as it was rendered.
    stored: Vec<String>,
    /// The values that stay whatever they are for, since their chart has not been rendered again.
    pub unrendered: BTreeSet<usize>,
    chosen: Vec<String>,
    /// The values of which each place keeps its own.
    by_place: BTreeSet<usize>,
}

impl<'a> Settler<'a> {
    pub fn new(
        analysis: &'a Analysis,
        manifests: &'a Manifests,
        present: &'a Present,
        keeping: Keeping,
        now: Timestamp,
    ) -> Self {
        let read_all = |objects: &Present| -> Vec<_> {
            analysis.places.iter().map(|place| analysis.read(place, objects.get(&place.object))).collect()
        };
        let applied = read_all(&manifests.applied);
        let stored_of = |(value, rendered): (usize, &super::tokens::Value)| {
            applied.iter().find_map(|reading| reading.get(plain(value))).unwrap_or(&rendered.first).to_owned()
        };
        let stored: Vec<_> = analysis.values.iter().enumerate().map(stored_of).collect();
        Self {
            analysis,
            manifests,
            present,
            keeping,
            now,
            readings: read_all(present),
            chosen: stored.clone(),
            stored,
            unrendered: BTreeSet::new(),
            by_place: BTreeSet::new(),
        }
    }

    pub fn finish(mut self) -> Settled {
        let groups = certificates::groups(&self.analysis.values);
        let is_grouped = |value: usize| groups.iter().any(|group| group.members.contains(&value));
        for (value, purpose) in self.analysis.purposes.iter().enumerate() {
            let is_password = *purpose == Purpose::Password || (*purpose == Purpose::Pem && !is_grouped(value));
            match purpose {
                Purpose::Name => self.chosen[value].clone_from(&self.analysis.values[value].first),
                _ if self.stays(value) => self.keep(value, true),
                _ if is_password => self.keep(value, self.keeping == Keeping::Fitting),
                Purpose::Novelty if self.keeping == Keeping::Fitting => self.keep(value, true),
                _ => {}
            }
        }
        for group in &groups {
            self.choose_certificates(group);
        }
        for value in self.open(Purpose::SaltedHash) {
            self.choose_hash(value);
        }
        let objects = self.objects();
        for value in self.open(Purpose::Checksum) {
            if !self.has_stored_choices() && !self.has_covered_changed(value, &objects) {
                self.keep(value, true);
            }
        }
        let all = self.analysis.values.iter().zip(&self.analysis.purposes);
        let hashes = all.filter(|(_, purpose)| **purpose == Purpose::SaltedHash).map(|(value, _)| value.first.clone());
        Settled {
            objects: self.objects(),
            passwords: self.passwords(),
            hashes: hashes.collect(),
            has_pem: self.analysis.purposes.contains(&Purpose::Pem),
        }
    }

    /// Whether the present value stays, whatever it is for.
    fn stays(&self, value: usize) -> bool {
        self.keeping == Keeping::All || self.unrendered.contains(&value)
    }

    /// Whether the stored values were chosen for this release, in view of the one before it.
    fn has_stored_choices(&self) -> bool {
        self.keeping == Keeping::Lasting && !self.manifests.applied.is_empty()
    }

    /// The values of one purpose for which there is a choice.
    fn open(&self, purpose: Purpose) -> Vec<usize> {
        (0..self.chosen.len())
            .filter(|value| self.analysis.purposes[*value] == purpose && !self.stays(*value))
            .collect()
    }

    fn keep(&mut self, value: usize, by_place: bool) {
        if let Some((present, is_foreign)) = self.present_value(value) {
            let stays_whole = is_foreign || self.stays(value) || self.analysis.purposes[value] != Purpose::Password;
            let chosen = if stays_whole { present.into() } else { self.analysis.values[value].with_settings(present) };
            let has_new_settings = chosen != present;
            self.chosen[value] = chosen;
            if has_new_settings {
                return;
            }
        }
        if by_place {
            self.by_place.insert(value);
        }
    }

    /// The value as it is now, and whether somebody else has set it.
    ///
    /// Where its places disagree, a Secret has the last word; then a place that somebody has changed; then the oldest.
    fn present_value(&self, value: usize) -> Option<(&str, bool)> {
        let candidates = self.analysis.places.iter().zip(&self.readings).filter_map(|(place, reading)| {
            let text = reading.get(plain(value))?;
            let object = self.present.get(&place.object)?;
            let is_foreign = self.is_foreign(place);
            let age = object.metadata("creationTimestamp");
            let rank =
                (!self.analysis.is_in_secret(place), !reading.is_exact, text == self.stored[value], !is_foreign, age);
            Some((rank, text, is_foreign))
        });
        candidates.min_by_key(|(rank, ..)| *rank).map(|(_, text, is_foreign)| (text, is_foreign))
    }

    /// Whether somebody else has set the field.
    fn is_foreign(&self, place: &Place) -> bool {
        let is_foreign = |object: &Object| {
            !windlass_merge::managers_of(object, &place.path).is_empty() && !is_only_ours(object, &place.path)
        };
        self.present.get(&place.object).is_some_and(is_foreign)
    }

    fn choose_certificates(&mut self, group: &certificates::Group) {
        if group.members.iter().all(|member| self.stays(*member)) {
            return;
        }
        let present = |member: usize| self.present_value(member).map_or(self.stored[member].as_str(), |(text, _)| text);
        let is_foreign = group.members.iter().any(|member| self.present_value(*member).is_some_and(|(_, it)| it));
        let due_at = group.due_at(self.keeping == Keeping::Fitting, present);
        let lasts = due_at > self.now.as_second()
            || (self.has_stored_choices() && due_at >= group.due_at(false, |member| &self.stored[member]));
        if lasts && group.fits(&self.analysis.values, is_foreign, present) {
            for member in &group.members {
                self.keep(*member, self.keeping == Keeping::Fitting);
            }
        }
    }

    fn choose_hash(&mut self, value: usize) {
        let present = self.present_value(value);
        let stored = self.stored[value].as_str();
        let is_as_stored = |other: usize| {
            self.analysis.purposes[other] != Purpose::Password || self.chosen[other] == self.stored[other]
        };
        if present.is_none_or(|(text, _)| text == stored) && (0..self.chosen.len()).all(is_as_stored) {
            return;
        }
        let rendered = &self.analysis.values[value].first;
        let hash = match self.recipe_of(rendered) {
            Some(recipe) => {
                let mut hashes = present.map(|(text, _)| text).into_iter().chain([stored]);
                hashes.find(|hash| recipe.gives(hash)).map(String::from).or_else(|| recipe.make(rendered))
            }
            None => {
                let is_kept = |(_, is_foreign): &(&str, bool)| {
                    self.keeping == Keeping::Fitting || (*is_foreign && self.manifests.charts.is_stored)
                };
                present.filter(is_kept).map(|(text, _)| text.into())
            }
        };
        if let Some(hash) = hash {
            self.chosen[value] = hash;
        }
    }

    /// How a rendered hash was made, with the generated values that were chosen in the place of the rendered ones.
    fn recipe_of(&self, rendered: &str) -> Option<Recipe> {
        let passwords = self.passwords();
        let secrets = self.manifests.objects.iter().filter(|object| object.is("", "Secret")).map(as_stored);
        let values_of =
            |secret: Object| Vec::from_iter(secret.entries_at(&["data"]).filter_map(|(_, it)| decoded(it.as_str()?)));
        let in_secrets = Vec::from_iter(secrets.flat_map(values_of));
        let generated = Vec::from_iter(passwords.iter().map(|it| it.rendered.as_str()));
        let mut tried = BTreeSet::from_iter(generated.iter().copied());
        let given = self.manifests.charts.renderings.iter().flat_map(|it| &it.passwords).chain(&in_secrets);
        let given = Vec::from_iter(given.map(String::as_str).filter(|text| !text.contains('\n') && tried.insert(text)));
        let with_chosen =
            |text| passwords.iter().fold(text, |text: String, it| text.replace(&it.rendered, &it.settled));
        Some(Recipe::of(rendered, &generated, &given)?.with(with_chosen))
    }

    /// Whether the data changes that a checksum may cover: what its workload refers to, and all ConfigMaps and
    /// Secrets if none of those has a generated value.
    fn has_covered_changed(&self, value: usize, settled: &Present) -> bool {
        let named: Vec<_> =
            self.analysis.places_of(value).flat_map(|place| references(&settled[&place.object])).collect();
        let all = self.manifests.objects.iter().enumerate().filter(|(_, object)| is_configuration(object));
        let is_named = |object: &Object| named.iter().any(|id| id.kind == object.kind() && id.name == object.name());
        let names_generated = all.clone().any(|(index, object)| is_named(object) && settled.contains_key(&index));
        let mut covered = all.filter(|(_, object)| is_named(object) || !names_generated);
        covered.any(|(index, object)| match (self.present.get(&index), settled.get(&index)) {
            (Some(present), settled) => {
                let wanted = as_stored(settled.unwrap_or(object));
                // Others may have added keys to a live object.
                let is_live = present.metadata("uid").is_some();
                wanted.entries_at(&["data"]).any(|(key, value)| present.at(&["data", key]) != Some(value))
                    || (!is_live && present.entries_at(&["data"]).count() != wanted.entries_at(&["data"]).count())
            }
            (None, settled) => settled.is_some() && is_lasting(object),
        })
    }

    fn passwords(&self) -> Vec<Password> {
        let all = (0..self.chosen.len()).filter(|value| self.analysis.purposes[*value] == Purpose::Password);
        let describe = |value: usize| {
            let is_secret = self.analysis.places_of(value).any(|place| self.analysis.is_in_secret(place));
            Password {
                rendered: self.analysis.values[value].first.clone(),
                settled: self.chosen[value].clone(),
                is_secret,
            }
        };
        all.map(describe).collect()
    }

    fn objects(&self) -> Present {
        let mut objects = self.analysis.objects.clone();
        for (place, reading) in self.analysis.places.iter().zip(&self.readings) {
            let field = objects.get_mut(&place.object).and_then(|object| place.path.find_mut(object));
            if let Some(field) = field
                && let Some(value) = self.content_of(place, reading, field)
            {
                field.value = value.value;
            }
        }
        objects
    }

    fn content_of(&self, place: &Place, reading: &Reading, rendered: &Node) -> Option<Node> {
        let at = |objects: &Present| self.analysis.find(place, objects.get(&place.object)).cloned();
        let present = at(self.present);
        let parts = match &place.content {
            Content::Text(parts) => parts,
            // Another release may have moved values between the items.
            Content::Shuffled if self.keeping == Keeping::Lasting => return at(&self.manifests.applied),
            Content::Shuffled => return present.filter(|present| is_shuffled(present, rendered)),
            Content::Opaque => return present.or_else(|| at(&self.manifests.applied)),
        };
        let slots = template::slots(parts);
        let is_kept = |slot: &Slot| self.by_place.contains(&slot.value);
        let is_password =
            |slot: &Slot| self.analysis.purposes[slot.value] == Purpose::Password && slot.spelling == Spelling::Plain;
        // Somebody may have put in a value that is no text, or lacks the chart's base64 or prefix.
        let is_rotated = slots.len() == 1 && self.analysis.is_in_secret(place) && self.is_foreign(place);
        let is_unlike = (template::is_bare(parts)
            || present.as_ref().and_then(Node::as_str).is_some_and(|text| template::fits_but_for_edges(parts, text))
            || (is_rotated && template::is_one_line(parts)))
            && reading.found.is_empty()
            && !reading.has_blank
            && slots.iter().all(|slot| is_kept(slot) || is_password(slot));
        if present.is_some() && (is_unlike || (reading.is_exact && slots.iter().all(is_kept))) {
            return present;
        }
        let text_of = |slot: Slot| match reading.get(slot).filter(|_| is_kept(&slot)) {
            Some(own) => own.into(),
            None => slot.spelling.of(&self.chosen[slot.value]),
        };
        let text = template::fill(parts, &text_of);
        let filled =
            text.parse::<i64>().ok().filter(|_| rendered.as_i64().is_some()).map_or_else(|| text.into(), Node::from);
        // The release that is live may have the same lines in another order.
        let plain = |node: &Node| node.as_str().map(|text| decoded(text).unwrap_or_else(|| text.into()));
        let is_reordered = |present: &Node| {
            plain(&filled).zip(plain(present)).is_some_and(|(own, other)| reordered(&own, &other) == Some(own))
        };
        present.filter(|present| self.keeping != Keeping::Lasting && is_reordered(present)).or(Some(filled))
    }
}

pub(super) fn plain(value: usize) -> Slot {
    Slot { value, spelling: Spelling::Plain }
}
