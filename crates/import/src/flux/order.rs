//! Which of Flux's documents go first: a parent before its children, and whatever `dependsOn` names.

use std::collections::HashMap;

use windlass_formats::Written;
use windlass_formats::project::HealthEntry;
use windlass_manifest::{Diagnostic, FieldPath, Node, Object, ObjectId};

use super::source::Reference;
use super::{BOOTSTRAP, HELM, OPERATOR};
use crate::nodes;
use crate::walk::{Branch, Tree, with_descendants};

pub fn link(tree: &mut Tree<()>) {
    let ids = tree.branches.iter().map(|branch| branch.child.document().id());
    let indexes: HashMap<ObjectId, usize> = ids.zip(0..).collect();
    for index in 0..tree.branches.len() {
        let mut after = Vec::from_iter(tree.branches[index].parent);
        let mut problems = Vec::new();
        let document = tree.branches[index].child.document();
        let written = document.at(&["spec", "dependsOn"]).filter(|_| document.group() != OPERATOR);
        if let Some(written) = written.filter(|it| !it.is_null() && it.as_list().is_none()) {
            problems
                .push(Diagnostic::error("dependsOn must be a list").at(written.position).hint("write [{name: NAME}]"));
        }
        for entry in written.iter().flat_map(|list| list.items_at(&[])) {
            match dependency(tree, index, entry, &indexes) {
                Ok(found) => after.extend(with_descendants(&tree.branches, Vec::from_iter(found), waits_for)),
                Err(problem) => problems.push(problem),
            }
        }
        mind_checks(&mut tree.branches, index);
        let branch = &mut tree.branches[index];
        branch.app.after = after;
        // A name may still have its variables in a document that could not be read.
        if branch.child.given.problems.is_empty() {
            branch.app.problems.extend(problems);
        }
        // Flux applies the children along with the other objects, which may get healthy only through them.
        branch.app.behaviour.no_wait |= !branch.children.is_empty();
    }
}

/// A Kustomization's rules of health hold for what its releases make, too. A check that nothing will meet gets a warning.
fn mind_checks(branches: &mut [Branch<()>], index: usize) {
    let branch = &branches[index];
    let is_release = |child: &usize| branches[*child].child.document().group() == HELM;
    let releases: Vec<_> = branch.children.iter().copied().filter(is_release).collect();
    let children = || branch.children.iter().map(|child| branches[*child].child.document());
    // A name that has a variable is not known yet.
    let is_met = |check: &&Node| {
        !releases.is_empty()
            || branch.own.iter().chain(children()).any(|it| names(check, it) || it.name().contains("${"))
    };
    let checks = branch.child.document().items_at(&["spec", "healthChecks"]).iter();
    let unmet = checks.filter(|check| branch.app.problems.is_empty() && !is_met(check));
    let text = "this health check is for an object that the Kustomization does not deploy, and is not waited for";
    let warn = |check: &Node| Diagnostic::warning(text).at(check.position).hint("use dependsOn for what deploys it");
    let warnings: Vec<_> = unmet.map(warn).collect();
    let rules = branch.app.health.clone();
    branches[index].app.warnings.extend(warnings);
    for release in releases {
        let health = &mut branches[release].app.health;
        let is_new =
            |rule: &&Written<HealthEntry>| health.iter().all(|own| own.node.get("kind") != rule.node.get("kind"));
        health.extend(Vec::from_iter(rules.iter().filter(is_new).cloned()));
    }
}

fn names(check: &Node, object: &Object) -> bool {
    check.str_at(&["kind"]) == Some(object.kind()) && check.str_at(&["name"]) == Some(object.name())
}

/// The branch that an entry of `dependsOn` names. There is none for a document that the include skips.
fn dependency(
    tree: &Tree<()>,
    index: usize,
    entry: &Node,
    indexes: &HashMap<ObjectId, usize>,
) -> Result<Option<usize>, Diagnostic> {
    let document = tree.branches[index].child.document();
    let reference: Written<Reference> = windlass_formats::read_known(entry, FieldPath::of(&["spec", "dependsOn"]))?;
    nodes::refuse(entry, "readyExpr", "it asks about Flux's own objects, which are not in the cluster")?;
    let id = ObjectId { kind: document.kind().into(), ..reference.id(document.group(), document) };
    if indexes.contains_key(&id) || tree.skipped.contains(&id) {
        return Ok(indexes.get(&id).copied());
    }
    if id.group != HELM && id.name == BOOTSTRAP {
        // The Flux Operator makes it, for the entry.
        return Ok(Some(0));
    }
    let others = indexes.keys().filter(|it| it.kind == id.kind && it.name != id.name && it.name != document.name());
    let names = others.map(|it| it.name.as_str());
    let problem = reference.error(format!("dependsOn names {id:#}, which is not among the documents that were read"));
    Err(problem.hint("Flux would wait for it for ever; add it, or remove the dependency").suggest(&id.name, names))
}

/// Whether the child must be ready for its parent to be.
fn waits_for(parent: &Branch<()>, child: &Branch<()>) -> bool {
    let (document, child) = (parent.child.document(), child.child.document());
    // A check of an object that the Kustomization does not hold can only be meant for what its releases make.
    let is_for_a_release = |check: &Node| {
        !check.str_at(&["apiVersion"]).unwrap_or_default().contains(".fluxcd.io/")
            && !matches!(check.str_at(&["kind"]), Some("HelmRelease" | "Kustomization"))
            && !parent.own.iter().any(|own| names(check, own))
    };
    let mut checks = document.items_at(&["spec", "healthChecks"]).iter();
    document.group() == HELM
        || document.at(&["spec", "wait"]).and_then(Node::as_bool) == Some(true)
        || checks.any(|check| names(check, child) || (child.group() == HELM && is_for_a_release(check)))
}
