//! Chooses objects by kind, name, namespace, labels and annotations.

use super::Result;
use super::fields::Fields;
use super::label_selector::LabelSelector;
use super::pattern::Pattern;
use super::resource::{Gvk, Id, Resource};
use super::resources::Resources;

pub const FIELDS: &str = "group version kind name namespace labelSelector annotationSelector";

#[derive(Default)]
pub struct Selector {
    gvk: [Pattern; 3],
    name: Pattern,
    namespace: Pattern,
    labels: LabelSelector,
    annotations: LabelSelector,
    /// Whether it says anything about the identity.
    pub has_identity: bool,
}

impl Selector {
    pub fn read(fields: &Fields) -> Result<Self> {
        let pattern = |name| Pattern::whole(&fields.word(name)?);
        let is_given = |name: &&str| fields.text(name).is_ok_and(|text| !text.is_empty());
        Ok(Self {
            gvk: [pattern("group")?, pattern("version")?, pattern("kind")?],
            name: pattern("name")?,
            namespace: pattern("namespace")?,
            labels: LabelSelector::parse(&fields.word("labelSelector")?)?,
            annotations: LabelSelector::parse(&fields.word("annotationSelector")?)?,
            has_identity: ["group", "version", "kind", "name", "namespace"].iter().any(is_given),
        })
    }

    /// The targets of a patch: by their first or their present name and namespace, but none in between.
    pub fn select(&self, resources: &mut Resources) -> Vec<usize> {
        resources.find(self.literal_name(), |resource| {
            let ids = [resource.original_id(), &resource.id];
            self.matches_kind(&resource.id.gvk)
                && ids.iter().any(|id| self.name.matches(&id.name))
                && ids.iter().any(|id| self.namespace.matches(&id.namespace))
                && self.matches_metadata(resource)
        })
    }

    pub fn literal_name(&self) -> Option<&str> {
        self.name.literal()
    }

    pub fn matches_id(&self, id: &Id) -> bool {
        self.matches_kind(&id.gvk) && self.name.matches(&id.name) && self.namespace.matches(&id.namespace)
    }

    fn matches_kind(&self, gvk: &Gvk) -> bool {
        let [group, version, kind] = &self.gvk;
        kind.matches(&gvk.kind) && group.matches(&gvk.group) && version.matches(&gvk.version)
    }

    pub fn has_metadata(&self) -> bool {
        !self.labels.is_empty() || !self.annotations.is_empty()
    }

    pub fn matches_metadata(&self, resource: &Resource) -> bool {
        [(&self.labels, "labels"), (&self.annotations, "annotations")]
            .iter()
            .all(|(selector, field)| selector.is_empty() || selector.matches(resource.node.at(&["metadata", field])))
    }
}

pub fn read_gvk(fields: &Fields) -> Result<Gvk> {
    Ok(Gvk { group: fields.text("group")?, version: fields.text("version")?, kind: fields.text("kind")? })
}
