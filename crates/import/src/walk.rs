//! Follows documents from an entry, by rendering each to find the next.
//!
//! A document may refer to an object that a later one renders. So the walk is repeated with what the last one has found,
//! until that stays the same. Renders are remembered, and so a repetition costs little.

use std::collections::{BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use rayon::prelude::*;
use windlass_manifest::{Diagnostic, Object, ObjectId};

use crate::nodes::hash_spellings;
use crate::pool::{Given, Pool};
use crate::reader::{Reader, Sight};
use crate::{App, Document, Hold, Problems};

/// With variables in their names, or through a chart, documents can give new ones without end.
const DEEPEST: usize = 20;
const MOST_DOCUMENTS: usize = 20_000;
const MOST_WALKS: usize = 20;

/// What a controller makes of its documents.
pub trait Controller: Sync {
    /// What a document tells its children of itself.
    type Heritage: Clone + Default + Send + Sync;
    /// What is worked out from the pool once for many documents.
    type Setup: Sync;

    fn setup(&self, pool: &Pool) -> Self::Setup;

    /// Renders what the include names.
    fn enter(&self) -> Visit<Self::Heritage>;

    /// The app for a document, with only its name and its place. It is all that a document with problems gets.
    fn app_of(&self, child: &Child<Self::Heritage>, setup: &Self::Setup) -> App;

    /// Fills in the rest of the app, and finds its children.
    fn visit(
        &self,
        child: &Child<Self::Heritage>,
        around: Around<Self::Setup>,
        visit: &mut Visit<Self::Heritage>,
    ) -> Result<(), Problems>;

    /// Whether this document of the entry has the controller sync the entry itself.
    fn syncs_entry(&self, document: &Object, pool: &Pool) -> bool;
}

/// What a document may refer to.
pub struct Around<'a, S> {
    pub pool: &'a Pool,
    pub setup: &'a S,
}

/// A document that deploys something, as its parent has given it.
#[derive(Clone, Default)]
pub struct Child<H> {
    pub given: Given,
    /// The cluster that the document would lie in, if that is not the controller's own.
    pub elsewhere: Option<String>,
    pub heritage: H,
}

#[derive(Default)]
pub struct Visit<H> {
    pub app: App,
    pub children: Vec<Child<H>>,
    /// Its objects that other documents may refer to.
    pub referable: Vec<Given>,
    /// The objects that it deploys itself, as far as they have been rendered.
    pub own: Vec<Object>,
}

impl<H> Visit<H> {
    /// Notes which objects a parent deploys itself, so that an edit of a child can be told from one of those.
    pub fn note_own_objects(&mut self, sight: &Sight) {
        if !sight.is_partial && !self.children.is_empty() {
            let mut hasher = DefaultHasher::new();
            for object in &self.own {
                object.to_json().hash(&mut hasher);
                hash_spellings(object, &mut hasher);
            }
            self.app.own_objects = Some(hasher.finish());
        }
    }
}

/// A document that has been visited. The first of a tree is the entry, whose document is empty.
pub struct Branch<H> {
    pub child: Child<H>,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    pub app: App,
    pub own: Vec<Object>,
}

pub struct Tree<H> {
    /// A parent stands before its children.
    pub branches: Vec<Branch<H>>,
    pub pool: Pool,
    /// The documents that the include's `skip` has left out.
    pub skipped: BTreeSet<ObjectId>,
    /// The documents of the entry that another document gives as well. The controller would apply that version.
    declared: BTreeSet<Key>,
}

type Key = (Option<String>, ObjectId);

impl<H> Child<H> {
    pub fn document(&self) -> &Object {
        &self.given.object
    }

    fn key(&self) -> Key {
        (self.elsewhere.clone(), self.document().id())
    }
}

pub fn walk<C: Controller>(controller: &C, reader: &Reader) -> Tree<C::Heritage> {
    let mut tree = Tree::new(BTreeSet::new());
    for _ in 0..MOST_WALKS {
        let next = Walk::new(controller, reader, &tree).run();
        let is_settled = !tree.branches.is_empty() && next.pool == tree.pool && next.declared == tree.declared;
        tree = next;
        if is_settled && !reader.start_asking() {
            return tree;
        }
    }
    for branch in &mut tree.branches {
        let problem = Diagnostic::error("the documents give other variables or sources each time that they are read");
        branch.app.problems.push(problem.hint("look for a ConfigMap whose values are made of its own variables"));
    }
    tree
}

impl<H> Tree<H> {
    fn new(declared: BTreeSet<Key>) -> Self {
        Self { branches: Vec::new(), pool: Pool::default(), skipped: BTreeSet::new(), declared }
    }

    /// The controller's documents that have been met.
    pub fn documents(&self) -> Vec<Object> {
        let deploying = self.branches.iter().skip(1).map(|branch| branch.child.document());
        deploying.chain(self.pool.objects().filter(|it| crate::Tool::of(it).is_some())).cloned().collect()
    }

    pub fn skipped_documents(&self) -> Vec<Document> {
        let document = |id: &ObjectId| Document {
            kind: id.kind.to_string(),
            namespace: id.namespace.to_string(),
            name: id.name.to_string(),
            position: None,
        };
        self.skipped.iter().map(document).collect()
    }

    /// A branch and those above it.
    fn upwards(&self, branch: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(branch), |at| self.branches[*at].parent)
    }
}

/// One walk from the entry.
struct Walk<'a, C: Controller> {
    controller: &'a C,
    reader: &'a Reader<'a>,
    /// What the last walk has found, with what this one has found so far on top.
    known: Pool,
    seen: HashMap<Key, usize>,
    tree: Tree<C::Heritage>,
}

impl<'a, C: Controller> Walk<'a, C> {
    fn new(controller: &'a C, reader: &'a Reader<'a>, last: &Tree<C::Heritage>) -> Self {
        Self {
            controller,
            reader,
            known: last.pool.clone(),
            seen: HashMap::new(),
            tree: Tree::new(last.declared.clone()),
        }
    }

    fn run(mut self) -> Tree<C::Heritage> {
        let mut level = self.add_entry();
        for depth in 1.. {
            let wanted = self.admit(level);
            if wanted.is_empty() {
                break;
            }
            let is_too_much = depth > DEEPEST || self.seen.len() > MOST_DOCUMENTS;
            let setup = self.controller.setup(&self.known);
            let visits: Vec<_> = wanted.par_iter().map(|index| self.visit(*index, &setup, is_too_much)).collect();
            level = Vec::new();
            for (index, visit) in wanted.into_iter().zip(visits) {
                level.extend(self.record(index, visit));
            }
        }
        self.tree
    }

    /// Where a document syncs the entry itself, its patches, variables and revision hold for all the others.
    fn add_entry(&mut self) -> Vec<(usize, Child<C::Heritage>)> {
        let mut entry = self.controller.enter();
        let mut with_own = Pool::default();
        with_own.add(entry.referable.clone());
        let syncs_entry = |child: &Child<_>| self.controller.syncs_entry(child.document(), &with_own);
        if entry.children.iter().any(|child| syncs_entry(child) && !self.is_skipped(child)) {
            entry.children.retain(syncs_entry);
            entry.app.is_empty = true;
            // The last walk has the entry's objects as that document gives them.
            entry.referable =
                entry.referable.iter().map(|it| self.known.get(&it.object.id()).unwrap_or(it).clone()).collect();
        }
        entry.children.retain(|child| !self.tree.declared.contains(&child.key()));
        self.push(Child::default(), None);
        self.record(0, entry)
    }

    fn is_skipped(&self, child: &Child<C::Heritage>) -> bool {
        self.reader.include.skip.iter().any(|selector| selector.matches(&child.document().id()))
    }

    fn push(&mut self, child: Child<C::Heritage>, parent: Option<usize>) -> usize {
        self.tree.branches.push(Branch { child, parent, children: Vec::new(), app: App::default(), own: Vec::new() });
        self.tree.branches.len() - 1
    }

    /// Gives each document that is new a branch, and returns their indexes.
    fn admit(&mut self, level: Vec<(usize, Child<C::Heritage>)>) -> Vec<usize> {
        let mut admitted = Vec::new();
        for (parent, child) in level {
            if self.is_skipped(&child) {
                self.tree.skipped.insert(child.document().id());
            } else if let Some(&first) = self.seen.get(&child.key()) {
                self.meet_again(first, parent, &child);
            } else {
                self.seen.insert(child.key(), self.tree.branches.len());
                let index = self.push(child, Some(parent));
                self.tree.branches[parent].children.push(index);
                admitted.push(index);
            }
        }
        admitted
    }

    fn meet_again(&mut self, first: usize, parent: usize, again: &Child<C::Heritage>) {
        if self.tree.upwards(parent).any(|at| at == first) {
            return;
        }
        let other = self.tree.branches[parent].app.from.clone();
        let is_given_by_declared = self.tree.upwards(parent).any(|at| {
            let branch = &self.tree.branches[at];
            branch.parent == Some(0) && self.tree.declared.contains(&branch.child.key())
        });
        let branch = &mut self.tree.branches[first];
        if branch.parent == Some(0) && parent != 0 {
            // Of documents that give one another, one must stay in the entry.
            if !is_given_by_declared {
                self.tree.declared.insert(again.key());
            }
        } else if branch.child.document().get("spec") != again.document().get("spec") {
            let problem = Diagnostic::error(format!("{other} gives this document too, with another spec"))
                .hint("the controller would change between the two; remove or rename one");
            let problem = match again.document().position {
                Some(position) => problem.note(format!("the other is at {position}")),
                None => problem,
            };
            // It counts whether or not the first has been visited yet.
            branch.child.given.problems.push(problem.clone());
            branch.app.problems.push(problem);
        }
    }

    fn visit(&self, index: usize, setup: &C::Setup, is_too_much: bool) -> Visit<C::Heritage> {
        let Branch { child, parent, .. } = &self.tree.branches[index];
        let mut visit = Visit { app: self.controller.app_of(child, setup), ..Visit::default() };
        visit.app.secret_values = child.given.own_secret_values();
        visit.app.grants = child.given.grants.clone();
        visit.app.problems = child.given.problems.clone();
        if let Some(parent) = parent.filter(|parent| *parent > 0).map(|parent| &self.tree.branches[parent].app) {
            inherit(&mut visit.app, parent);
        }
        if is_too_much {
            let text = format!("no more than {MOST_DOCUMENTS} documents are followed, {DEEPEST} deep");
            visit.app.problems.push(Diagnostic::error(text).hint("look for a document that gives ever new ones"));
        }
        if visit.app.problems.is_empty()
            && let Err(problems) = self.controller.visit(child, Around { pool: &self.known, setup }, &mut visit)
        {
            visit.app.problems.extend(problems);
        }
        visit
    }

    fn record(&mut self, index: usize, visit: Visit<C::Heritage>) -> Vec<(usize, Child<C::Heritage>)> {
        let Visit { app, children, mut referable, own } = visit;
        if app.is_suspended() {
            // What git says of these is held back, so the cluster's version counts.
            referable.retain(|given| !given.object.group().is_empty());
        }
        self.known.add(referable.clone());
        self.tree.pool.add(referable);
        let branch = &mut self.tree.branches[index];
        (branch.app, branch.own) = (app, own);
        children.into_iter().map(|child| (index, child)).collect()
    }
}

/// The branches of `found`, and those below them that are reached where `follows` holds for a parent and its child.
pub fn with_descendants<H>(
    branches: &[Branch<H>],
    mut found: Vec<usize>,
    follows: impl Fn(&Branch<H>, &Branch<H>) -> bool,
) -> Vec<usize> {
    let mut next = 0;
    while let Some(branch) = found.get(next).map(|index| &branches[*index]) {
        found.extend(branch.children.iter().filter(|child| follows(branch, &branches[**child])));
        next += 1;
    }
    found
}

fn inherit(app: &mut App, parent: &App) {
    app.ancestors = parent.lineage().collect();
    if parent.is_suspended() {
        app.hold = Some(Hold::Suspended(format!("it comes from {}, which is held", parent.from)));
    }
    // A parent that does not prune leaves a removed document in place. One that is synced by hand leaves that to a person.
    app.outlives_its_document |= parent.behaviour.no_prune && !parent.as_ancestor().is_by_hand;
}
