//! One object on its way through a build, with the names that it had before.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use windlass_manifest::{Diagnostic, Map, Node, Position, Text, Value};

use super::provenance::Origin;
use super::schema::{Schemas, Scope};
use super::{Build, Result, VERSION, scalar};

/// Stands for the namespace of what has none, so that it differs from `default`.
const NO_NAMESPACE: &str = "_non_namespaceable_";

/// What kustomize and its functions note on an object for themselves, and remove in the end.
const BOOKKEEPING: [&str; 2] = ["config.kubernetes.io/", "internal.config.kubernetes.io/"];
const BOOKKEEPING_NAMES: [&str; 2] = [
    "path index",
    "path index id seqindent annotations-migration-resource-id previousKinds previousNames previousNamespaces \
     prefixes suffixes refBy generatorBehavior needsHashSuffix allowNameChange allowKindChange",
];
const HELM_MARK: &str = "internal.config.kubernetes.io/helm-generated";

/// A group, version and kind. As a filter, an empty part matches any.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Gvk {
    pub group: Text,
    pub version: Text,
    pub kind: Text,
}

impl Gvk {
    pub fn new(api_version: &str, kind: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self { group: group.into(), version: version.into(), kind: kind.into() }
    }

    pub fn selects(&self, other: &Self) -> bool {
        let part = |filter: &Text, value: &Text| filter.is_empty() || filter == value;
        part(&self.kind, &other.kind) && part(&self.group, &other.group) && part(&self.version, &other.version)
    }
}

/// What tells objects apart in kustomize, where the version counts.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Id {
    pub gvk: Gvk,
    /// `default` where a namespaced object names none.
    pub namespace: Text,
    pub name: Text,
}

impl Id {
    pub fn is_cluster_scoped(&self) -> bool {
        self.namespace == NO_NAMESPACE
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.gvk.kind, self.name)?;
        if self.is_cluster_scoped() || self.namespace == "default" {
            return Ok(());
        }
        write!(f, " in {}", self.namespace)
    }
}

/// kustomize keeps all this in annotations, so a patch that clears those clears it too.
#[derive(Clone, Default)]
pub struct History {
    /// Oldest first.
    pub ids: Vec<Id>,
    pub prefixes: Vec<Text>,
    pub suffixes: Vec<Text>,
    pub is_generated: bool,
    pub needs_hash: bool,
    pub is_from_helm: bool,
    pub origin: Option<Arc<Origin>>,
    pub transformations: String,
}

#[derive(Clone)]
pub struct Resource {
    /// Null once a patch has deleted it.
    pub node: Node,
    /// Follows `node` through [`Resource::refresh`].
    pub id: Id,
    pub history: History,
    /// The vars that take their value from this object.
    pub vars: Vec<Text>,
    /// The bytes that the build's limits have counted for this object.
    pub weight: usize,
}

impl Resource {
    pub fn new(node: Node, schemas: &Schemas) -> Self {
        let mut resource = Self { node, id: Id::default(), history: History::default(), vars: Vec::new(), weight: 0 };
        resource.refresh(schemas);
        let noted = |name| resource.node.str_at(&["metadata", "annotations", name]);
        resource.history.needs_hash = noted("internal.config.kubernetes.io/needsHashSuffix") == Some("enabled");
        resource
    }

    /// The objects of a file, with its Lists opened.
    pub fn from_documents(documents: &[Node], schemas: &Schemas) -> Result<Vec<Self>> {
        let mut found = Vec::with_capacity(documents.len());
        // kustomize opens Lists after it has taken the plain objects, and so these come first.
        let mut queue: VecDeque<Node> = documents.iter().cloned().collect();
        if let [only] = documents
            && matches!(only.str_at(&["kind"]), Some("List" | "ResourceList"))
            && let Some(items) = only.get("items").and_then(Node::as_list)
        {
            queue = items.iter().cloned().collect();
        }
        while let Some(document) = queue.pop_front() {
            let is_list = document.str_at(&["kind"]).is_some_and(|kind| kind.ends_with("List"));
            let items = if is_list { document.get("items") } else { None };
            match items {
                Some(items) if items.is_null() => {}
                Some(items) => {
                    let mut items = items.clone();
                    scalar::respell(&mut items);
                    queue.extend(items.as_list().ok_or_else(|| scalar::unexpected("a list", &items))?.iter().cloned());
                }
                None if document.is_null() || document.as_map().is_some_and(Map::is_empty) => {}
                None => found.push(Self::new(document, schemas)),
            }
        }
        found.iter().try_for_each(Self::check)?;
        Ok(found)
    }

    fn check(&self) -> Result<()> {
        let missing = match &self.id {
            _ if self.node.as_map().is_none() => return Err(scalar::unexpected("a Kubernetes object", &self.node)),
            id if id.gvk.kind.is_empty() => "kind",
            id if id.name.is_empty() && !id.gvk.kind.ends_with("List") => "metadata.name",
            _ => return Ok(()),
        };
        Err(self
            .error(format!("this object has no {missing}"))
            .hint("kustomize needs a kind and a name on every object, and on every patch that merges"))
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.node.position)
    }

    /// Reads the identity again, after an edit.
    pub fn refresh(&mut self, schemas: &Schemas) {
        let [api_version, kind] = ["apiVersion", "kind"].map(|field| scalar::text_or_empty(self.node.get(field)));
        let namespace = match self.namespace() {
            _ if schemas.scope(&api_version, &kind) == Scope::Cluster => NO_NAMESPACE.into(),
            namespace if namespace.is_empty() => "default".into(),
            namespace => namespace,
        };
        self.id = Id { gvk: Gvk::new(&api_version, &kind), namespace, name: self.metadata("name") };
        if let Some(oldest) = self.history.ids.first()
            && (oldest.gvk.group != self.id.gvk.group || oldest.gvk.version != self.id.gvk.version)
        {
            for id in &mut self.history.ids {
                id.gvk = Gvk { kind: id.gvk.kind.clone(), ..self.id.gvk.clone() };
            }
        }
    }

    fn metadata(&self, field: &str) -> Text {
        scalar::text_or_empty(self.node.at(&["metadata", field]))
    }

    /// As it is written, which may be not at all.
    pub fn namespace(&self) -> Text {
        self.metadata("namespace")
    }

    pub fn set_name(&mut self, name: Text, position: Option<Position>) {
        self.node.set_at(&["metadata", "name"], scalar::string(name.clone(), position));
        self.id.name = name;
    }

    pub fn name_position(&self) -> Option<Position> {
        self.node.at(&["metadata", "name"])?.position
    }

    pub fn original_id(&self) -> &Id {
        self.history.ids.first().unwrap_or(&self.id)
    }

    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        self.history.ids.iter().chain([&self.id])
    }

    /// Tests the identities as replacements see them, where a cluster-scoped object is in a namespace too.
    pub fn had_id(&self, test: impl Fn(&Id) -> bool) -> bool {
        let in_a_namespace = || {
            let namespace = Some(self.namespace()).filter(|it| !it.is_empty()).unwrap_or_else(|| "default".into());
            test(&Id { namespace, ..self.id.clone() })
        };
        self.history.ids.iter().any(&test)
            || if self.id.is_cluster_scoped() { in_a_namespace() } else { test(&self.id) }
    }

    /// Lets patches and references find this object under its present identity, whatever it becomes.
    pub fn remember_id(&mut self) {
        if self.history.ids.last() != Some(&self.id) {
            self.history.ids.push(self.id.clone());
        }
        if self.node.at(&["metadata", "annotations"]).is_some_and(Node::is_null) {
            self.stringify("annotations");
        }
    }

    /// Whether kustomize's copy of this object has annotations of kustomize's own.
    pub fn has_history(&self) -> bool {
        let History { ids, is_generated, is_from_helm, origin, .. } = &self.history;
        !ids.is_empty() || *is_generated || *is_from_helm || origin.is_some()
    }

    /// Makes strings of the labels or the annotations, and removes the field if it is empty.
    pub fn stringify(&mut self, field: &str) {
        let path = ["metadata", field];
        let Some(node) = self.node.at(&path) else { return };
        let is_string = |node: &Node| node.as_str().is_some_and(|text| scalar::text(node) == text);
        match node.as_map().filter(|map| !map.is_empty()) {
            Some(map) if map.iter().all(|(_, value)| is_string(value)) => {}
            Some(map) => self.node.set_at(&path, Node::new(Value::Map(scalar::stringified(map)), node.position)),
            None => drop(self.node.remove_at(&path)),
        }
    }

    pub fn is_local(&self) -> bool {
        let mark = self.node.str_at(&["metadata", "annotations", "config.kubernetes.io/local-config"]);
        mark.is_some_and(|value| value != "false")
    }

    /// Makes the object ready for output.
    pub fn finish(&mut self, build: &Build) -> Result<()> {
        self.check()?;
        let keys = self.node.entries_at(&["metadata", "annotations"]).map(|(key, _)| key);
        for key in keys.filter(|key| is_bookkeeping(key)).cloned().collect::<Vec<_>>() {
            self.node.remove_at(&["metadata", "annotations", &key]);
        }
        build.metadata.annotate(self);
        self.stringify("annotations");
        if build.metadata.managed_by || build.options.managed_by_label {
            self.node.set_at(&["metadata", "labels", "app.kubernetes.io/managed-by"], format!("kustomize-{VERSION}"));
        }
        match typed_key(&self.node) {
            Some(value) if !self.is_local() => Err(Diagnostic::error(format!("a key in {} is not a string", self.id))
                .at(value.position)
                .hint("put the key in quotes")),
            _ => Ok(()),
        }
    }
}

fn is_bookkeeping(key: &str) -> bool {
    let is_listed = |(prefix, names): (&&str, &str)| {
        key.strip_prefix(prefix).is_some_and(|name| names.split(' ').any(|listed| listed == name))
    };
    key == "config.k8s.io/id" || key == HELM_MARK || BOOKKEEPING.iter().zip(BOOKKEEPING_NAMES).any(is_listed)
}

fn typed_key(node: &Node) -> Option<&Node> {
    match &node.value {
        _ if node.spelling.has_typed_key() => Some(node),
        Value::Map(map) => map.iter().find_map(|(_, value)| typed_key(value)),
        Value::List(items) => items.iter().find_map(typed_key),
        _ => None,
    }
}
