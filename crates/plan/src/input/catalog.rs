//! The kinds that a cluster serves, and their schemas.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use windlass_manifest::{GroupKind, Node, Object, Text};
use windlass_merge::Schema;

/// The result of discovery.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub kinds: BTreeMap<GroupKind, KindInfo>,
    /// Aggregated API groups that did not answer: their kinds are unknown, not absent.
    pub unavailable_groups: BTreeSet<Text>,
}

/// The cluster's schemas, by apiVersion and kind.
pub type Schemas = HashMap<(Text, Text), Schema>;

/// How the objects of one kind are addressed.
#[derive(Clone, Debug, Default)]
pub struct KindInfo {
    pub plural: Text,
    pub namespaced: bool,
    /// The versions that are served, the preferred one first.
    pub versions: Vec<Text>,
    pub has_status: bool,
}

impl KindInfo {
    pub fn from_crd(crd: &Object) -> Self {
        let versions = crd.items_at(&["spec", "versions"]);
        let served = versions.iter().filter(|version| is_served(version));
        Self {
            plural: crd.str_at(&["spec", "names", "plural"]).unwrap_or_default().into(),
            namespaced: crd.str_at(&["spec", "scope"]) != Some("Cluster"),
            versions: served.filter_map(|version| version.str_at(&["name"])).map(Text::from).collect(),
            has_status: versions.iter().any(|version| version.at(&["subresources", "status"]).is_some()),
        }
    }

    pub fn serves(&self, version: &str) -> bool {
        self.versions.iter().any(|served| served == version)
    }
}

/// The part of a CRD that decides what an object of `version` may be.
pub(crate) fn definition<'a>(crd: &'a Object, version: &str) -> Option<&'a Node> {
    let mut versions = crd.items_at(&["spec", "versions"]).iter();
    let served = versions.find(|entry| entry.str_at(&["name"]) == Some(version) && is_served(entry))?;
    served.at(&["schema", "openAPIV3Schema"])
}

fn is_served(crd_version: &Node) -> bool {
    crd_version.get("served").and_then(Node::as_bool) == Some(true)
}
