//! Follows owner references upwards, as far as they go, to learn what the garbage collector deletes with an object.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use windlass_manifest::{GroupKind, Node, Object, Text};

use crate::data::claims::all_claims;
use crate::input::inputs::Inputs;
use crate::input::lookups::Query;

/// The cluster-scoped kinds that are data, by group. Only a cluster-scoped object can own one.
const CLUSTER_DATA: [(&str, &str); 3] =
    [("", "PersistentVolume"), ("", "Namespace"), ("apiextensions.k8s.io", "CustomResourceDefinition")];

pub(crate) fn owners(object: &Object) -> &[Node] {
    object.items_at(&["metadata", "ownerReferences"])
}

pub(crate) fn uid(object: &Object) -> &str {
    object.metadata("uid").unwrap_or_default()
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    /// Claims, volumes, Namespaces and CRDs.
    Data,
    Pods,
    /// The objects that the app has or declares.
    App,
}

/// An object, with all that it descends from.
pub(crate) struct Descendant {
    pub object: Object,
    /// The UIDs of its owners, of theirs and so on, the nearest first.
    pub ancestors: Vec<String>,
}

/// The objects of one [`Subject`] in one namespace, or in all.
#[derive(Default)]
pub(crate) struct Lineage {
    pub members: Vec<Descendant>,
    /// The indexes of the members that descend from each UID.
    by_ancestor: HashMap<String, Vec<usize>>,
    /// A kind of members or of owners that could not be listed. There may then be more descendants than are known.
    pub unlisted: Option<Text>,
}

/// The lineages that one planner has traced. A plan may remove thousands of objects, and each asks for one.
#[derive(Default)]
pub(crate) struct Lineages(Mutex<HashMap<(Subject, Text), Arc<Lineage>>>);

impl Lineage {
    /// An empty `namespace` stands for the whole cluster.
    pub fn of(subject: Subject, namespace: &str, inputs: &Inputs) -> Arc<Self> {
        let mut traced = inputs.lineages.0.lock();
        let lineage = traced.entry((subject, namespace.into()));
        lineage.or_insert_with(|| Arc::new(Tracer::new(namespace, inputs).trace(subject))).clone()
    }

    pub fn descendants_of(&self, owner: &Object) -> impl Iterator<Item = &Object> {
        let indexes = self.by_ancestor.get(uid(owner)).into_iter().flatten();
        indexes.filter_map(|index| self.members.get(*index)).map(|member| &member.object)
    }
}

struct Tracer<'a> {
    inputs: &'a Inputs<'a>,
    namespace: &'a str,
    /// The objects that may be owners, by their UIDs: the app's own, and those of `listed_kinds`.
    known: HashMap<&'a str, &'a Object>,
    listed_kinds: Vec<GroupKind>,
    lineage: Lineage,
}

impl<'a> Tracer<'a> {
    fn new(namespace: &'a str, inputs: &'a Inputs<'a>) -> Self {
        let known = inputs.snapshot.live.values().map(|object| (uid(object), object)).collect();
        Self { inputs, namespace, known, listed_kinds: Vec::new(), lineage: Lineage::default() }
    }

    fn trace(mut self, subject: Subject) -> Lineage {
        for object in self.members(subject) {
            let ancestors = self.ancestors_of(object);
            for ancestor in &ancestors {
                self.lineage.by_ancestor.entry(ancestor.clone()).or_default().push(self.lineage.members.len());
            }
            self.lineage.members.push(Descendant { object: object.clone(), ancestors });
        }
        self.lineage
    }

    fn members(&mut self, subject: Subject) -> Vec<&'a Object> {
        let queries = match subject {
            Subject::App => {
                let is_in_reach = |object: &Object| self.namespace.is_empty() || object.namespace() == self.namespace;
                let live = self.inputs.snapshot.live.values();
                return live.filter(|object| is_in_reach(object) && !owners(object).is_empty()).collect();
            }
            Subject::Pods => vec![Query::all("", "Pod", self.namespace)],
            Subject::Data if !self.namespace.is_empty() => vec![all_claims(self.namespace)],
            Subject::Data => {
                let others = CLUSTER_DATA.map(|(group, kind)| Query::all(group, kind, ""));
                [all_claims("")].into_iter().chain(others).map(Query::metadata_only).collect()
            }
        };
        queries.into_iter().flat_map(|query| self.list(query)).collect()
    }

    fn list(&mut self, query: Query) -> &'a [Object] {
        let kind = query.kind.kind.clone();
        self.inputs.snapshot.lookups.find(query).unwrap_or_else(|_| {
            self.lineage.unlisted.get_or_insert(kind);
            &[]
        })
    }

    fn ancestors_of(&mut self, object: &'a Object) -> Vec<String> {
        let mut ancestors: Vec<String> = Vec::new();
        let mut references: Vec<&Node> = owners(object).iter().collect();
        let mut next = 0;
        while let Some(reference) = references.get(next).copied() {
            next += 1;
            // Owners may form a circle.
            let Some(uid) = reference.str_at(&["uid"]).filter(|uid| ancestors.iter().all(|seen| seen != uid)) else {
                continue;
            };
            ancestors.push(uid.into());
            if !self.known.contains_key(uid) {
                self.learn_kind_of(reference);
            }
            references.extend(self.known.get(uid).copied().map(owners).unwrap_or_default());
        }
        ancestors
    }

    /// Lists the kind that `reference` names, which is cheaper than reading each owner.
    fn learn_kind_of(&mut self, reference: &Node) {
        let api_version = reference.str_at(&["apiVersion"]).unwrap_or_default();
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let kind = GroupKind::new(group, reference.str_at(&["kind"]).unwrap_or_default());
        let Some(info) = self.inputs.catalog.kinds.get(&kind) else { return };
        // No object of a namespace is above a cluster-scoped one.
        let is_beyond_namespace = !info.namespaced && !self.namespace.is_empty();
        if is_beyond_namespace || self.listed_kinds.contains(&kind) {
            return;
        }
        let objects = self.list(Query::all(group, &kind.kind, self.namespace).metadata_only());
        self.known.extend(objects.iter().map(|object| (uid(object), object)));
        self.listed_kinds.push(kind);
    }
}
