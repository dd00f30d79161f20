//! The objects that the cluster would hold, for the documents that refer to them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use windlass_manifest::{Diagnostic, Object, ObjectId};

/// An object as the rendering of a document has given it.
#[derive(Clone, Default, PartialEq)]
pub struct Given {
    pub object: Object,
    /// The secret values that may have reached it.
    pub secret_values: Arc<BTreeSet<String>>,
    /// Why its content is not known, as where it has a variable that could not be read.
    pub problems: Vec<Diagnostic>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Pool(BTreeMap<ObjectId, Given>);

impl Pool {
    /// Of two objects with one identity, the one that is added later stays.
    pub fn add(&mut self, objects: impl IntoIterator<Item = Given>) {
        self.0.extend(objects.into_iter().map(|given| (given.object.id(), given)));
    }

    pub fn get(&self, id: &ObjectId) -> Option<&Given> {
        self.0.get(id)
    }

    pub fn of_kind<'a>(&'a self, group: &'a str, kind: &'a str) -> impl Iterator<Item = &'a Given> {
        let from_first = self.0.range(ObjectId::new(group, kind, "", "")..);
        from_first.take_while(move |(id, _)| id.is(group, kind)).map(|(_, given)| given)
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.0.values().map(|given| &given.object)
    }
}
