//! A place in the text, and the white space and comments between tokens.

use super::input::Input;
use crate::{Diagnostic, FileName, Position};

/// Boxed so that the happy path moves small values.
pub(super) type Parsed<T> = Result<T, Box<Diagnostic>>;

/// What [`Cursor::peek`] gives past the end. [`Input`] refuses it in the text.
pub(super) const END: u8 = 0;

pub(super) fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

pub(super) fn is_separator(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | END)
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    separators: &'a [(u32, char)],
    file: FileName,
    pub offset: usize,
    pub line: u32,
    line_start: usize,
    /// Where the spaces that open this line end.
    indent_end: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(input: &'a Input<'_>, file: FileName) -> Self {
        let text = &*input.text;
        let separators = &*input.separators;
        let mut cursor = Self { text, separators, file, offset: 0, line: 1, line_start: 0, indent_end: 0 };
        cursor.skip_indent();
        cursor
    }

    #[inline]
    pub fn peek(&self) -> u8 {
        self.ahead(0)
    }

    #[inline]
    pub fn ahead(&self, distance: usize) -> u8 {
        self.text.as_bytes().get(self.offset + distance).copied().unwrap_or(END)
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.offset..).unwrap_or_default()
    }

    #[inline]
    pub fn slice(&self, start: usize, end: usize) -> &'a str {
        self.text.get(start..end).unwrap_or_default()
    }

    #[inline]
    pub fn since(&self, start: usize) -> &'a str {
        self.slice(start, self.offset)
    }

    #[inline]
    pub fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        let rest = self.rest();
        self.offset += rest.iter().position(|byte| !wanted(*byte)).unwrap_or(rest.len());
    }

    pub fn column(&self) -> isize {
        (self.offset - self.line_start) as isize
    }

    pub fn opens_line(&self) -> bool {
        self.offset == self.indent_end
    }

    /// Whether `indicator` is next, with white space after it.
    #[inline]
    pub fn at_indicator(&self, indicator: u8) -> bool {
        self.peek() == indicator && is_separator(self.ahead(1))
    }

    /// Whether the text ends here, or `---` or `...` ends the document.
    #[inline]
    pub fn at_document_end(&self) -> bool {
        match self.peek() {
            END => true,
            mark @ (b'-' | b'.') if self.offset == self.line_start => {
                self.ahead(1) == mark && self.ahead(2) == mark && is_separator(self.ahead(3))
            }
            _ => false,
        }
    }

    #[inline]
    fn skip_indent(&mut self) {
        self.skip_while(|byte| byte == b' ');
        self.indent_end = self.offset;
    }

    /// Steps over a line break and the spaces after it.
    #[inline]
    pub fn next_line(&mut self) {
        self.offset = self.text.len().min(self.offset + 1);
        self.line = self.line.saturating_add(1);
        self.line_start = self.offset;
        self.skip_indent();
    }

    pub fn skip_to_line_end(&mut self) {
        let rest = self.text.get(self.offset..).unwrap_or_default();
        self.offset += rest.find('\n').unwrap_or(rest.len());
    }

    /// The rest of the line, with the spaces that stand past column `indent`.
    pub fn take_line_from(&mut self, indent: usize) -> &'a str {
        self.skip_to_line_end();
        self.since(self.line_start + indent)
    }

    /// Skips white space and comments where indentation means nothing.
    pub fn skip_in_flow(&mut self) {
        loop {
            match self.peek() {
                b' ' | b'\t' => self.offset += 1,
                b'\n' => self.next_line(),
                b'#' => self.skip_to_line_end(),
                _ => return,
            }
        }
    }

    /// Skips white space and comments, and refuses a token that is indented by a tab.
    #[inline]
    pub fn skip_in_block(&mut self) -> Parsed<()> {
        loop {
            match self.peek() {
                b' ' => self.offset += 1,
                b'\n' => self.next_line(),
                b'#' => self.skip_to_line_end(),
                b'\t' => self.skip_tabs()?,
                _ => return Ok(()),
            }
        }
    }

    fn skip_tabs(&mut self) -> Parsed<()> {
        let indents = self.opens_line();
        self.skip_while(is_blank);
        if indents && !matches!(self.peek(), b'\n' | b'#' | END) {
            return Err(self.tab_error());
        }
        Ok(())
    }

    /// The last `count` line breaks before the cursor, as they were written.
    pub fn last_breaks(&self, count: u32) -> impl Iterator<Item = char> {
        (self.line - count..self.line).map(|line| {
            self.separators.binary_search_by_key(&line, |(line, _)| *line).map_or('\n', |at| self.separators[at].1)
        })
    }

    #[inline]
    pub fn position(&self, line: u32) -> Option<Position> {
        // Editors do not count the lines that a separator ends.
        let line = line - self.separators.partition_point(|(ended, _)| *ended < line) as u32;
        Some(Position { file: self.file, line })
    }

    #[cold]
    pub fn tab_error(&self) -> Box<Diagnostic> {
        self.error("this line is indented with a tab", "indent with spaces: YAML does not allow tabs there")
    }

    #[cold]
    pub fn error(&self, message: &str, hint: &str) -> Box<Diagnostic> {
        self.error_at(self.line, message, hint)
    }

    /// Where the line shows a likelier cause, that takes the place of `hint`.
    #[cold]
    pub fn error_at(&self, line: u32, message: &str, hint: &str) -> Box<Diagnostic> {
        let text = |line: u32| self.text.lines().nth((line as usize).saturating_sub(1)).unwrap_or_default();
        let hint = likely_cause(text(line), text(line.saturating_sub(1)), text(1)).unwrap_or(hint);
        Box::new(Diagnostic::error(message).at(self.position(line)).hint(hint))
    }
}

fn likely_cause(line: &str, line_above: &str, first_line: &str) -> Option<&'static str> {
    Some(if line.contains("{{") {
        "`{{ }}` looks like a template that was not rendered: name the chart's directory, or quote the value"
    } else if line.contains('\u{a0}') || line_above.contains('\u{a0}') {
        "this line or the one above has a no-break space (U+00A0), which YAML reads as text: type a space instead"
    } else if line.starts_with("```") {
        "remove the Markdown fence around the text"
    } else if [line, line_above, first_line].iter().any(|line| line.trim_start().starts_with("//")) {
        "neither YAML nor JSON has `//` comments: remove it, or write `#`"
    } else if line.starts_with("<<<<<<<") {
        "resolve the merge conflict"
    } else {
        return None;
    })
}
