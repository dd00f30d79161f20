//! The bounds on one set, so that no set can take much time or memory.

use std::cell::Cell;

use windlass_manifest::Diagnostic;

/// How many Applications a set, and how many maps of parameters a generator, may give.
const MAX_COUNT: usize = 10_000;
/// The bytes of one rendered string, and of one value that a function makes.
pub const MAX_SIZE: usize = 1 << 20;
/// How deeply values, and the blocks and calls of a template, may lie within each other.
pub const MAX_DEPTH: usize = 100;
/// What one node or one step of a template counts for, in bytes.
pub const STEP: usize = 64;
const MAX_WORK: usize = 256 << 20;

pub fn check_count(count: usize) -> Result<(), Diagnostic> {
    if count > MAX_COUNT {
        let message = format!("an ApplicationSet may generate at most {MAX_COUNT} Applications");
        return Err(Diagnostic::error(message).hint("narrow its generators, or split it into several sets"));
    }
    Ok(())
}

pub fn check_size(bytes: usize) -> Result<(), String> {
    if bytes > MAX_SIZE { Err("a template may make at most 1 MiB of text".into()) } else { Ok(()) }
}

/// Counts the work done for one set, as the bytes that it has handled.
#[derive(Default)]
pub struct Budget(Cell<usize>);

impl Budget {
    pub fn spend(&self, bytes: usize) -> Result<(), String> {
        self.0.set(self.0.get().saturating_add(bytes));
        if self.0.get() > MAX_WORK {
            return Err("an ApplicationSet may take at most 4 million steps, or handle 256 MiB of text".into());
        }
        Ok(())
    }
}
