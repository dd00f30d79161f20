//! Prepares a text for the reader, which then meets no control character and only one kind of line break.

use std::borrow::Cow;

use crate::{Diagnostic, FileName, Position};

/// YAML 1.1 ends a line at these too, but keeps them in a scalar as they are.
pub(super) const SEPARATORS: [char; 2] = ['\u{2028}', '\u{2029}'];

pub(super) struct Input<'a> {
    pub text: Cow<'a, str>,
    /// kubectl takes a text that opens with a brace for JSON, where any character may stand in a string.
    pub is_json: bool,
    /// The lines of `text` whose `\n` stands for one of the [`SEPARATORS`], in order.
    pub separators: Vec<(u32, char)>,
}

impl<'a> Input<'a> {
    pub fn new(text: &'a str, file: FileName) -> Result<Self, Diagnostic> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let is_json = text.trim_ascii_start().starts_with('{');
        let mut input = Self { text: Cow::Borrowed(text), is_json, separators: Vec::new() };
        if !has_suspects(text) {
            return Ok(input);
        }
        input.replace("\r\n", "\n");
        input.replace("\r", "\n");
        // Joining files with `cat` leaves a byte order mark at the start of a document.
        input.replace("---\n\u{feff}", "---\n");
        input.refuse_control_characters(file)?;
        if !is_json {
            input.replace("\u{85}", "\n");
            input.replace_separators();
        }
        Ok(input)
    }

    fn replace(&mut self, from: &str, to: &str) {
        if self.text.contains(from) {
            self.text = Cow::Owned(self.text.replace(from, to));
        }
    }

    fn replace_separators(&mut self) {
        let breaks = self.text.chars().filter(|c| *c == '\n' || SEPARATORS.contains(c));
        self.separators = (1..).zip(breaks).filter(|(_, character)| *character != '\n').collect();
        if !self.separators.is_empty() {
            self.text = Cow::Owned(self.text.replace(SEPARATORS, "\n"));
        }
    }

    fn refuse_control_characters(&self, file: FileName) -> Result<(), Diagnostic> {
        let is_forbidden = |character: char| match character {
            '\n' | '\t' | '\u{85}' => false,
            '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => !self.is_json,
            _ => character < ' ',
        };
        let Some((offset, character)) = self.text.char_indices().find(|(_, c)| is_forbidden(*c)) else { return Ok(()) };
        let line = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() as u32 + 1;
        let hint = match character {
            '\0' => "save the file as UTF-8: it is binary, or UTF-16 without a byte order mark",
            _ => "remove it, or write it as an escape in a double-quoted string",
        };
        Err(Diagnostic::error(format!("YAML does not allow the control character U+{:04X}", character as u32))
            .at(Position { file, line })
            .hint(hint))
    }
}

/// Whether any character needs a closer look. Blocks are tested without branches, so that the loop compiles to
/// vector instructions; only those with something besides printable ASCII are then read byte by byte.
fn has_suspects(text: &str) -> bool {
    const BLOCK: usize = 64;
    let bytes = text.as_bytes();
    let is_unusual = |byte: u8| !(b' '..=b'~').contains(&byte) & (byte != b'\n') & (byte != b'\t');
    let is_suspect = |at: usize| match bytes[at..] {
        [0xc2, ..0xa0, ..] | [0xe2, 0x80, 0xa8 | 0xa9, ..] | [0xef, 0xbb | 0xbf, 0xbe | 0xbf, ..] => true,
        _ => bytes[at].is_ascii() && is_unusual(bytes[at]),
    };
    bytes.chunks(BLOCK).enumerate().any(|(index, block)| {
        block.iter().fold(false, |found, byte| found | is_unusual(*byte))
            && (index * BLOCK..).take(block.len()).any(is_suspect)
    })
}
