//! One line of a plan in words, and the name that an object has in it.

use windlass_manifest::ObjectId;
use windlass_plan::App;

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    /// The sign before the text: `+`, `-`, `~`, `!`, `>`, `?` or a space.
    pub sign: char,
    /// A wave has the depth 0, a step 1, a field 2, and a line of a field's value 3.
    pub depth: usize,
    pub text: String,
    /// The line is an aside.
    pub is_quiet: bool,
}

impl Line {
    pub fn new(sign: char, depth: usize, text: String) -> Self {
        Self { sign, depth, text, is_quiet: false }
    }

    pub fn quiet(depth: usize, text: String) -> Self {
        Self { is_quiet: true, ..Self::new(' ', depth, text) }
    }
}

/// The name of an object. Its namespace is given only where it is not the app's.
pub fn name(id: &ObjectId, app: &App) -> String {
    if id.namespace == app.namespace.as_str() { id.to_string() } else { format!("{id:#}") }
}
