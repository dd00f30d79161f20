//! Bounds on what transformers build. A copy of an object into itself doubles it, and a path can have any length.

use windlass_manifest::{Diagnostic, Node, yaml};

use super::Result;
use super::fields::Word;

const MAX_VALUES: usize = 2_000_000;

pub fn check_size(object: &Node) -> Result<()> {
    let mut budget = MAX_VALUES;
    if fits(object, yaml::MAX_DEPTH, &mut budget) {
        return Ok(());
    }
    Err(Diagnostic::error("the result is too large or too deeply nested"))
}

fn fits(node: &Node, levels: usize, budget: &mut usize) -> bool {
    *budget = budget.saturating_sub(1);
    let mut children = node.items_at(&[]).iter().chain(node.entries_at(&[]).map(|(_, child)| child));
    *budget > 0 && children.all(|child| levels > 0 && fits(child, levels - 1, budget))
}

pub fn check_path(path: &Word, separator: char) -> Result<()> {
    if path.matches(separator).count() < yaml::MAX_DEPTH {
        return Ok(());
    }
    Err(path.error(format!("this path has more than {} parts", yaml::MAX_DEPTH)))
}
