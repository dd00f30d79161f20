//! The objects that the cluster would hold, for the documents that refer to them.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use windlass_manifest::{Diagnostic, Node, Object, ObjectId};

use crate::{App, Grant, Problems};

/// An object as the rendering of a document has given it.
#[derive(Clone, Default, PartialEq)]
pub struct Given {
    pub object: Object,
    /// The secret values that may have reached it.
    pub secret_values: Arc<BTreeSet<String>>,
    /// Why its content is not known, as where it has a variable that could not be read.
    pub problems: Vec<Diagnostic>,
    /// What the impersonated accounts above it must be allowed, for it to exist under the controller.
    pub grants: Vec<Grant>,
}

impl Given {
    pub fn count_accounts(&self) -> usize {
        HashSet::<_>::from_iter(self.grants.iter().map(|grant| &grant.account)).len()
    }

    /// The secret values of its rendering that have reached it.
    pub fn own_secret_values(&self) -> BTreeSet<String> {
        if self.secret_values.is_empty() {
            return BTreeSet::new();
        }
        let text = self.object.to_json();
        let occurs = |value: &&String| {
            let mut lines = value.lines().map(|line| Node::from(line.trim()).to_json());
            lines.any(|quoted| quoted.len() > 2 && text.contains(&quoted[1..quoted.len() - 1]))
        };
        self.secret_values.iter().filter(occurs).cloned().collect()
    }

    /// Gives the object to an app that refers to it, with its secrets and with what it takes for it to exist.
    pub fn lend_to(&self, app: &mut App) -> Result<Object, Problems> {
        if !self.problems.is_empty() {
            let subject = format!("{:#} is not known", self.object.id());
            return Err(self.problems.iter().map(|it| it.clone().about(&subject)).collect());
        }
        app.secret_values.extend(self.own_secret_values());
        app.grants.extend(self.grants.iter().cloned());
        Ok(self.object.clone())
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Pool(BTreeMap<ObjectId, Given>);

impl Pool {
    /// Of two objects with one identity, the one behind fewer accounts stays, so that no tenant displaces its host's.
    /// Otherwise the later one does.
    pub fn add(&mut self, objects: impl IntoIterator<Item = Given>) {
        for given in objects {
            let id = given.object.id();
            if self.0.get(&id).is_none_or(|known| given.count_accounts() <= known.count_accounts()) {
                self.0.insert(id, given);
            }
        }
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
