//! Finds the line of a file on which a string of its YAML starts. A node knows only the line of its key.

use windlass_health::Code;
use windlass_manifest::{FileName, Node, Position};

/// The text that some nodes were parsed from.
#[derive(Clone, Copy)]
pub(super) struct FileText<'a> {
    text: &'a str,
    /// Where the text itself starts, if it is a string within a file.
    within: Option<&'a Code>,
}

impl<'a> FileText<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, within: None }
    }

    pub fn of_string(outer: &'a Code) -> Self {
        Self { text: &outer.text, within: Some(outer) }
    }

    /// The string that `node` holds, with its place in the file.
    pub fn code(&self, node: &Node) -> Code {
        let text = node.as_str().unwrap_or_default();
        let key = node.position.unwrap_or_else(|| Position::whole_file(FileName::new("")));
        let block_start = self.literal_block_start(text, key.line);
        let position = self.in_file(Position { line: block_start.unwrap_or(key.line), ..key });
        let is_folded = block_start.is_none() || self.within.is_some_and(|outer| outer.is_folded);
        Code { text: text.into(), file: (*position.file.text()).into(), line: position.line, is_folded }
    }

    /// The position in the file of one in the text.
    pub fn in_file(&self, position: Position) -> Position {
        match self.within {
            None => position,
            Some(outer) if outer.is_folded => Position { line: outer.line, ..position },
            Some(outer) => Position { line: outer.line + position.line.saturating_sub(1), ..position },
        }
    }

    /// The line after the key's, if `string` stands there line for line, as it does after `|`.
    fn literal_block_start(&self, string: &str, key_line: u32) -> Option<u32> {
        let mut following = self.text.lines().skip(key_line as usize);
        for line in string.trim_end().lines() {
            if following.next()?.trim() != line.trim() {
                return None;
            }
        }
        Some(key_line + 1)
    }
}
