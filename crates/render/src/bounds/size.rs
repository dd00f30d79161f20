//! Measures what a render produces. Trees share their parts, so a small one in memory may be huge once it is written.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use windlass_manifest::{Diagnostic, Node, Position, Value};

use super::Guard;

const MAX_MIB: usize = 128;
pub(crate) const MAX_BYTES: usize = MAX_MIB << 20;

/// What a value at this depth counts for besides its text: 16 bytes, and its indentation.
pub(crate) fn value_weight(depth: usize) -> usize {
    16 + 2 * depth
}

/// The bytes that a tree counts for.
pub(crate) fn weight(node: &Node) -> usize {
    weight_at(node, 0)
}

fn weight_at(node: &Node, depth: usize) -> usize {
    value_weight(depth)
        + match &node.value {
            // Each line of a block is indented too. The lines are counted only where that can matter.
            Value::String(text) if text.len() > 256 => text.len() + 2 * depth * text.matches('\n').count(),
            Value::String(text) => text.len(),
            Value::List(items) => items.iter().map(|item| weight_at(item, depth + 1)).sum(),
            Value::Map(map) => map.iter().map(|(key, value)| key.len() + weight_at(value, depth + 1)).sum(),
            _ => 0,
        }
}

pub(crate) fn too_large() -> Diagnostic {
    Diagnostic::error(format!("the result is too large: it grows beyond the limit of {MAX_MIB} MiB"))
        .hint("look for something that is copied or repeated many times over, or else split the app")
}

/// Adds up the size of what one step of a render has made, from any number of threads.
pub(crate) struct Tally {
    guard: Guard,
    bytes: AtomicUsize,
}

impl Tally {
    pub fn new(guard: &Guard) -> Self {
        Self { guard: guard.clone(), bytes: AtomicUsize::new(0) }
    }

    /// Counts bytes, and ends the render at `position` if they are too many. It also fails if the render is to end.
    pub fn add(&self, bytes: usize, position: Option<Position>) -> Result<(), Diagnostic> {
        self.guard.check()?;
        let bytes = bytes.min(MAX_BYTES + 1);
        if self.bytes.fetch_add(bytes, Relaxed) + bytes > MAX_BYTES {
            return Err(self.guard.refuse(too_large().at(position)));
        }
        Ok(())
    }

    pub fn add_trees<'a>(&self, trees: impl IntoIterator<Item = &'a Node>) -> Result<(), Diagnostic> {
        trees.into_iter().try_for_each(|tree| self.add(weight(tree), tree.position))
    }
}
