//! Single objects as the server last gave them. They are kept as JSON, which takes a fifth of the memory of a tree.

use std::collections::HashMap;
use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::unsync::Cache;
use serde::Deserialize;
use serde::de::IgnoredAny;
use windlass_manifest::{Object, ObjectId, Text, api_version};
use windlass_plan::{APP_LABEL, RECORD_LABEL};

use super::{Recalled, Span};

/// The most bytes of one cluster's objects that are kept. That is all of about 1,500 small apps.
const MOST_BYTES: u64 = 16 << 20;
/// What a copy takes beside its JSON.
const OVERHEAD: usize = 256;

/// One answer about one object.
#[derive(Clone)]
pub(super) struct Copied {
    /// The version of the API that the object was read in.
    version: Text,
    /// It is `None` if the object did not exist.
    json: Option<Arc<[u8]>>,
    pub resource_version: Option<u64>,
    /// The label by which a watch would select the object.
    pub label: Option<&'static str>,
    pub span: Span,
    /// The copy may be older than its span says, so only a watch can vouch for it.
    pub needs_confirming: bool,
}

/// The little that is read of an object's JSON before the object is needed.
#[derive(Default, Deserialize)]
pub(super) struct Header {
    pub metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub name: Text,
    resource_version: Text,
    labels: HashMap<Text, IgnoredAny>,
}

/// The label by which a watch would select an object, given a test for the object's labels.
pub(super) fn watched_label(has_label: impl Fn(&str) -> bool) -> Option<&'static str> {
    [APP_LABEL, RECORD_LABEL].into_iter().find(|label| has_label(label))
}

impl Copied {
    pub fn new(version: &str, json: Option<&[u8]>, span: Span) -> Self {
        let header = json.and_then(|json| serde_json::from_slice::<Header>(json).ok()).unwrap_or_default();
        let Metadata { resource_version, labels, .. } = header.metadata;
        Self {
            version: version.into(),
            json: json.map(Arc::from),
            resource_version: resource_version.parse().ok(),
            label: watched_label(|label| labels.contains_key(label)),
            span,
            needs_confirming: false,
        }
    }

    pub fn only_if_confirmed(self) -> Self {
        Self { needs_confirming: true, ..self }
    }

    pub fn is_absence(&self) -> bool {
        self.json.is_none()
    }

    /// Whether this is an app's key, or a part of one of its revisions.
    pub fn is_attachment(&self, id: &ObjectId) -> bool {
        id.is("", "Secret") && self.label == Some(RECORD_LABEL)
    }

    /// The result is `None` if the JSON cannot be read.
    pub fn recalled(&self, id: &ObjectId) -> Option<Recalled> {
        let read_at = self.span.read_at;
        let Some(json) = &self.json else { return Some(Recalled { object: None, read_at }) };
        let mut object: Object = windlass_manifest::from_json(json).ok()?;
        // The items of a built-in kind's list do not say what they are.
        object.set_at(&["apiVersion"], api_version(&id.group, &self.version));
        object.set_at(&["kind"], id.kind.clone());
        Some(Recalled { object: Some(object), read_at })
    }
}

#[derive(Clone)]
struct Size;

impl Weighter<ObjectId, Copied> for Size {
    fn weight(&self, _: &ObjectId, copy: &Copied) -> u64 {
        (OVERHEAD + copy.json.as_ref().map_or(0, |json| json.len())) as u64
    }
}

/// The copies that were used most. An object that has been pushed out is simply read again.
pub(super) struct Copies(Cache<ObjectId, Copied, Size>);

impl Default for Copies {
    fn default() -> Self {
        Self(Cache::with_weighter(MOST_BYTES, Size))
    }
}

impl Copies {
    pub fn get(&self, id: &ObjectId, version: &str) -> Option<Copied> {
        self.0.get(id).filter(|copy| copy.version == version).cloned()
    }

    /// Keeps `copy`, unless it may be older than the one that is kept.
    pub fn insert(&mut self, id: &ObjectId, copy: Copied) {
        let replaces = |kept: &Copied| {
            let is_asked_later = !copy.needs_confirming && copy.span.asked_at >= kept.span.read_at;
            is_asked_later || copy.resource_version >= kept.resource_version
        };
        if self.0.peek(id).is_none_or(replaces) {
            self.0.insert(id.clone(), copy);
        }
    }

    pub fn remove(&mut self, id: &ObjectId) {
        self.0.remove(id);
    }
}
