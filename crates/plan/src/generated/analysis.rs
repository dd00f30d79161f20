//! Finds an app's generated values, the places that have each, and what each is for.

use std::collections::BTreeMap;

use windlass_manifest::{FieldPath, Node, Object};

use super::fields::{self, as_stored};
use super::hashes::Recipe;
use super::pairing::{counterpart, is_shuffled};
use super::reading::{self, Reading};
use super::template::{self, Part, decoded};
use super::tokens::{self, ENCODED_PEM, Form, Value, are_times};
use crate::input::manifests::Manifests;

/// Smaller numbers may be equal by chance, and so are not taken for one value.
const SMALLEST_DISTINCT: i64 = 1000;

/// What a generated value is for, which decides what becomes of it in an upgrade.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Password,
    /// A certificate or a key.
    Pem,
    /// A hash with a salt, or a ciphertext.
    SaltedHash,
    Checksum,
    /// A part of an object's name.
    Name,
    /// A time stamp, or a pod annotation that is merely random.
    Novelty,
}

/// A field that two renderings give differently.
pub(super) struct Place {
    /// The index of the object.
    pub object: usize,
    pub path: FieldPath,
    pub content: Content,
}

pub(super) enum Content {
    Text(Vec<Part>),
    /// The same items in any order.
    Shuffled,
    /// A small number, or a boolean.
    Opaque,
}

impl Place {
    pub fn parts(&self) -> &[Part] {
        if let Content::Text(parts) = &self.content { parts } else { &[] }
    }

    pub fn has(&self, value: usize) -> bool {
        template::slots(self.parts()).iter().any(|slot| slot.value == value)
    }
}

pub(super) struct Analysis {
    /// The objects that have places, as rendered, by their index.
    pub objects: BTreeMap<usize, Object>,
    pub places: Vec<Place>,
    pub values: Vec<Value>,
    pub purposes: Vec<Purpose>,
}

impl Analysis {
    pub fn of(manifests: &Manifests) -> Self {
        let mut objects = BTreeMap::new();
        let mut differences = Vec::new();
        for (index, second) in &manifests.alternates {
            let Some(first) = manifests.objects.get(*index).map(as_stored) else { continue };
            let second = as_stored(second);
            for (path, pair) in fields::differences(&first, &second) {
                let is_encoded = first.is("", "Secret") && path.starts_with(&["data"]);
                differences.push((*index, path, pair, is_encoded));
            }
            objects.insert(*index, first);
        }
        // A value is found where it stands most plainly, and is then recognised within longer texts and in its checksum.
        differences.sort_by_cached_key(|(_, path, [first, _], is_encoded)| {
            let text = first.as_str().unwrap_or_default();
            let text = if *is_encoded { decoded(text).unwrap_or_default() } else { text.into() };
            let may_be_checksum = text.len() >= 32 && text.bytes().all(|c| c.is_ascii_hexdigit());
            let has_pem = text.contains("-----BEGIN ") || text.starts_with(ENCODED_PEM);
            (may_be_checksum, fields::metadata_key(path).is_some(), !has_pem, text.len())
        });

        let mut values = Vec::new();
        let place =
            |(object, path, pair, is_encoded)| Place { object, path, content: content(&pair, is_encoded, &mut values) };
        let places = differences.into_iter().map(place).collect();
        let mut analysis = Self { objects, places, values, purposes: Vec::new() };
        analysis.purposes = (0..analysis.values.len()).map(|value| analysis.purpose_of(value)).collect();
        analysis.find_hashes(manifests);
        analysis
    }

    pub fn places_of(&self, value: usize) -> impl Iterator<Item = &Place> {
        self.places.iter().filter(move |place| place.has(value))
    }

    pub fn is_in_secret(&self, place: &Place) -> bool {
        self.objects[&place.object].is("", "Secret")
    }

    /// What `object`, which is the place's object at another time, has in the slots.
    pub fn read(&self, place: &Place, object: Option<&Object>) -> Reading {
        let found = self.find(place, object);
        let text = found.and_then(|node| node.as_str().map(String::from).or_else(|| Some(node.as_i64()?.to_string())));
        text.map(|text| reading::read(place.parts(), &text, &self.values)).unwrap_or_default()
    }

    pub fn find<'a>(&self, place: &Place, object: Option<&'a Object>) -> Option<&'a Node> {
        counterpart(&place.path, &self.objects[&place.object], object?)
    }

    /// Finds the hashes and ciphertexts among what looks like passwords. A stored revision names them.
    fn find_hashes(&mut self, manifests: &Manifests) {
        let passwords =
            Vec::from_iter((0..self.values.len()).filter(|value| self.purposes[*value] == Purpose::Password));
        let generated = Vec::from_iter(passwords.iter().map(|value| self.values[*value].first.as_str()));
        let given = Vec::from_iter(manifests.charts.renderings.iter().flat_map(|it| &it.passwords).map(String::as_str));
        for value in passwords {
            let text = &self.values[value].first;
            if manifests.charts.hashes.contains(text) || Recipe::of(text, &generated, &given).is_some() {
                self.purposes[value] = Purpose::SaltedHash;
            }
        }
    }

    fn purpose_of(&self, value: usize) -> Purpose {
        let Value { first, second, form } = &self.values[value];
        let paths = || self.places_of(value).map(|place| &place.path);
        let is_checksum = |path: &FieldPath| {
            let Some(key) = fields::metadata_key(path).map(str::to_lowercase) else { return false };
            let is_named_so = key.contains("sum") || key.contains("hash");
            [first, second].iter().all(|text| text.bytes().all(|c| c.is_ascii_hexdigit()))
                && (is_named_so || first.len() >= 32)
                && self.objects.values().any(fields::is_configuration)
        };
        match form {
            _ if paths().any(fields::is_name) => Purpose::Name,
            Form::Pem => Purpose::Pem,
            Form::Bcrypt => Purpose::SaltedHash,
            Form::Time => Purpose::Novelty,
            Form::Token if are_times(first, second) => Purpose::Novelty,
            Form::Token if paths().all(is_checksum) => Purpose::Checksum,
            Form::Token if paths().all(fields::is_pod_annotation) => Purpose::Novelty,
            Form::Token => Purpose::Password,
        }
    }
}

fn content([first, second]: &[Node; 2], is_encoded: bool, values: &mut Vec<Value>) -> Content {
    if let (Some(ours @ SMALLEST_DISTINCT..), Some(theirs)) = (first.as_i64(), second.as_i64()) {
        return Content::Text(vec![bare(&ours.to_string(), &theirs.to_string(), values)]);
    }
    let (Some(ours), Some(theirs)) = (first.as_str(), second.as_str()) else {
        return if is_shuffled(first, second) { Content::Shuffled } else { Content::Opaque };
    };
    if !is_encoded {
        return if is_shuffled(first, second) {
            Content::Shuffled
        } else {
            Content::Text(tokens::split(ours, theirs, values))
        };
    }
    if let (Some(ours), Some(theirs)) = (decoded(ours), decoded(theirs)) {
        return Content::Text(vec![Part::Encoded(tokens::split(&ours, &theirs, values))]);
    }
    // Random bytes are one value, in their base64.
    Content::Text(vec![bare(ours, theirs, values)])
}

fn bare(first: &str, second: &str, values: &mut Vec<Value>) -> Part {
    tokens::slot(first, second, Form::Token, values)
}
