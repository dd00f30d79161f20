//! The APIs that a chart sees, and the documents of discovery that tell helm of them.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use windlass_manifest::{Object, api_version};
use windlass_plan::{Catalog, KindInfo, defined_by};

/// The kinds of each `group/version`.
#[derive(Clone, Default)]
pub(super) struct Apis(BTreeMap<String, BTreeMap<String, Resource>>);

#[derive(Clone)]
pub(super) struct Resource {
    plural: String,
    pub namespaced: bool,
}

impl Apis {
    pub fn of(catalog: &Catalog) -> Self {
        let mut apis = Self::default();
        for (kind, info) in &catalog.kinds {
            apis.add(&kind.group, &kind.kind, info);
        }
        apis
    }

    /// Adds the kinds that the CRDs among `objects` define.
    pub fn with_crds<'a>(mut self, objects: impl IntoIterator<Item = &'a Object>) -> Self {
        for object in objects {
            if let Some(kind) = defined_by(object) {
                self.add(&kind.group, &kind.kind, &KindInfo::from_crd(object));
            }
        }
        self
    }

    /// Adds names of the form `group/version` or `group/version/Kind`.
    pub fn with_names(mut self, names: &[String]) -> Self {
        for name in names {
            let (version, kind) = split(name);
            let kinds = self.0.entry(version.into()).or_default();
            if let Some(kind) = kind {
                kinds.entry(kind.into()).or_insert(Resource { plural: kind.to_lowercase(), namespaced: true });
            }
        }
        self
    }

    fn add(&mut self, group: &str, kind: &str, info: &KindInfo) {
        for version in &info.versions {
            let resource = Resource { plural: info.plural.to_string(), namespaced: info.namespaced };
            self.0.entry(api_version(group, version)).or_default().insert(kind.into(), resource);
        }
    }

    /// What `.Capabilities.APIVersions.Has` says of a name.
    pub fn has(&self, name: &str) -> bool {
        let (version, kind) = split(name);
        self.0.get(version).is_some_and(|kinds| kind.is_none_or(|kind| kinds.contains_key(kind)))
    }

    pub fn kind_of(&self, api_version: &str, plural: &str) -> Option<(&str, &Resource)> {
        let mut kinds = self.0.get(api_version)?.iter();
        kinds.find(|(_, resource)| resource.plural == plural).map(|(kind, resource)| (kind.as_str(), resource))
    }

    pub fn groups(&self) -> Value {
        let mut groups: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
        for name in self.0.keys() {
            if let Some((group, version)) = name.split_once('/') {
                groups.entry(group).or_default().push(json!({"groupVersion": name, "version": version}));
            }
        }
        let groups =
            groups.iter().map(|(name, all)| json!({"name": name, "versions": all, "preferredVersion": all.first()}));
        json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": Vec::from_iter(groups)})
    }

    pub fn resources(&self, api_version: &str) -> Option<Value> {
        let resources = self.0.get(api_version)?.iter().map(|(kind, Resource { plural, namespaced })| {
            json!({"name": plural, "kind": kind, "namespaced": namespaced, "verbs": ["get", "list"]})
        });
        let resources = Vec::from_iter(resources);
        Some(
            json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources}),
        )
    }
}

/// A name's `group/version`, and its kind if it has one.
fn split(name: &str) -> (&str, Option<&str>) {
    match name.rsplit_once('/') {
        Some((version, kind)) if kind.starts_with(char::is_uppercase) => (version, Some(kind)),
        _ => (name, None),
    }
}

pub(super) fn group_of(name: &str) -> &str {
    split(name).0.split_once('/').map_or("", |(group, _)| group)
}
