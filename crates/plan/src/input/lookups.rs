//! What the planner reads of the cluster only when a plan turns out to need it, such as the claims of a StatefulSet
//! that is to be deleted.
//!
//! The planner does no I/O. So a query that has no answer yet is noted, and finds nothing. The caller then throws that
//! planner away, answers the open queries, and starts another. Asking before the dry runs spares repeating them.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;
use windlass_manifest::{GroupKind, Object, ObjectId, Text};

use crate::dry_run::rejection::Rejection;

/// A question for the objects of one kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    pub kind: GroupKind,
    /// The API version to read in, without its group. None is the one that the cluster prefers.
    pub version: Option<Text>,
    /// An empty namespace stands for all of them.
    pub namespace: Text,
    pub selection: Selection,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Selection {
    All,
    /// All objects, with nothing but their metadata.
    Metadata,
    /// The objects that match a label selector.
    Labels(String),
    Name(Text),
}

impl Query {
    pub fn all(group: &str, kind: &str, namespace: &str) -> Self {
        let kind = GroupKind::new(group, kind);
        Self { kind, version: None, namespace: namespace.into(), selection: Selection::All }
    }

    /// Makes a query for all objects ask for their metadata alone.
    pub fn metadata_only(self) -> Self {
        Self { selection: Selection::Metadata, ..self }
    }

    pub fn one(id: &ObjectId) -> Self {
        Self { selection: Selection::Name(id.name.clone()), ..Self::all(&id.group, &id.kind, &id.namespace) }
    }
}

/// The objects that a query has found, or why they could not be read. A kind that is not served has none.
pub type Answer = Result<Vec<Object>, Rejection>;

#[derive(Default)]
pub struct Lookups {
    answers: HashMap<Query, Answer>,
    open: Mutex<BTreeSet<Query>>,
}

impl Lookups {
    /// The answer to `query`. One that has none yet becomes open.
    pub fn find(&self, query: Query) -> Result<&[Object], &Rejection> {
        if let Some(answer) = self.answers.get(&query) {
            return answer.as_deref();
        }
        self.open.lock().insert(query);
        Ok(&[])
    }

    /// Whether the planner has had to guess, which makes its plan worthless.
    pub fn has_open_queries(&self) -> bool {
        !self.open.lock().is_empty()
    }

    /// The queries that the caller has to [answer](Self::answer) before it plans again.
    pub fn take_open_queries(&mut self) -> Vec<Query> {
        std::mem::take(self.open.get_mut()).into_iter().collect()
    }

    pub fn answer(&mut self, query: Query, answer: Answer) {
        self.answers.insert(query, answer);
    }
}
