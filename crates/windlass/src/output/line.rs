//! One line of a plan in words, and the name that an object has in it.

use anstyle::Style;
use windlass_manifest::ObjectId;
use windlass_plan::App;

use super::terminal::{BAD, GOOD, NOTABLE, QUIET};

pub struct Line {
    /// The sign before the text: `+`, `-`, `~`, `!`, `>`, `?` or a space.
    pub sign: char,
    pub depth: usize,
    pub text: String,
    pub style: Style,
}

impl Line {
    pub fn new(sign: char, depth: usize, text: String) -> Self {
        let style = match sign {
            '+' => GOOD,
            '-' => BAD,
            '~' | '!' => NOTABLE,
            _ => Style::new(),
        };
        Self { sign, depth, text, style }
    }

    pub fn quiet(depth: usize, text: String) -> Self {
        Self { style: QUIET, ..Self::new(' ', depth, text) }
    }
}

/// The name of an object. Its namespace is given only where it is not the app's.
pub fn name(id: &ObjectId, app: &App) -> String {
    if id.namespace == app.namespace.as_str() { id.to_string() } else { format!("{id:#}") }
}
