//! The text of scalars: plain, quoted, literal and folded.

use std::borrow::Cow;

use super::cursor::{END, Parsed, is_blank, is_separator};
use super::reader::Reader;
use super::{Dialect, refold};

/// The bytes at which a plain scalar may end, as a table because this is the reader's hottest loop.
const fn stops(bytes: &[u8]) -> [bool; 256] {
    let mut table = [false; 256];
    let mut index = 0;
    while index < bytes.len() {
        table[bytes[index] as usize] = true;
        index += 1;
    }
    table
}

static BLOCK_STOPS: [bool; 256] = stops(b"\n:#");
static FLOW_STOPS: [bool; 256] = stops(b"\n:#,?[]{}");

impl<'a> Reader<'a> {
    /// One line break reads as a space; of several, the first is dropped.
    fn fold(&self, text: &mut String, breaks: u32) {
        match self.cursor.last_breaks(breaks).next() {
            Some('\n') if breaks == 1 => text.push(' '),
            Some('\n') => text.extend(self.cursor.last_breaks(breaks - 1)),
            _ => text.extend(self.cursor.last_breaks(breaks)),
        }
    }

    #[inline]
    pub fn plain_scalar(&mut self, parent: isize) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(self.plain_line());
        while self.cursor.peek() == b'\n' {
            let Some(breaks) = self.plain_continuation(parent) else { break };
            let line = self.plain_line();
            if line.is_empty() {
                break;
            }
            let text = text.to_mut();
            self.fold(text, breaks);
            text.push_str(line);
        }
        text
    }

    #[inline]
    fn plain_line(&mut self) -> &'a str {
        let stops = if self.in_flow { &FLOW_STOPS } else { &BLOCK_STOPS };
        let start = self.cursor.offset;
        loop {
            self.cursor.skip_while(|byte| !stops[usize::from(byte)]);
            let is_text = match self.cursor.peek() {
                b':' => !is_separator(self.cursor.ahead(1)),
                b'#' => !self.cursor.since(start).ends_with([' ', '\t']),
                b'{' => self.cursor.since(start).ends_with('$') && self.skip_variable(),
                _ => false,
            };
            if !is_text {
                return self.cursor.since(start).trim_ascii_end();
            }
            self.cursor.offset += 1;
        }
    }

    /// Moves to the brace that closes a `${` on this line. YAML allows no such variable within brackets, and so nothing
    /// else can be meant.
    #[cold]
    fn skip_variable(&mut self) -> bool {
        let start = self.cursor.offset;
        let mut depth = 0_usize;
        loop {
            match self.cursor.peek() {
                b'{' => depth += 1,
                b'}' if depth == 1 => return true,
                b'}' => depth -= 1,
                b'\n' | 0 => break,
                _ => {}
            }
            self.cursor.offset += 1;
        }
        self.cursor.offset = start;
        false
    }

    /// Moves to the next line with text. If that continues the scalar, returns the line breaks before it.
    #[inline]
    fn plain_continuation(&mut self, parent: isize) -> Option<u32> {
        let mut breaks = 0;
        loop {
            self.cursor.next_line();
            breaks += 1;
            let is_within = self.in_flow || self.cursor.column() > parent;
            if is_within {
                self.cursor.skip_while(is_blank);
            }
            match self.cursor.peek() {
                b'\n' => {}
                b'#' => return None,
                _ => return (is_within && !self.cursor.at_document_end()).then_some(breaks),
            }
        }
    }

    pub fn quoted_scalar(&mut self) -> Parsed<Cow<'a, str>> {
        let quote = self.cursor.peek();
        let opened = self.cursor.line;
        let escape = if quote == b'"' { b'\\' } else { quote };
        self.cursor.offset += 1;
        let mut text = String::new();
        loop {
            let start = self.cursor.offset;
            self.cursor.skip_while(|byte| byte != quote && byte != escape && byte != b'\n');
            let run = self.cursor.since(start);
            match self.cursor.peek() {
                b'\'' if self.cursor.ahead(1) == b'\'' => {
                    text.extend([run, "'"]);
                    self.cursor.offset += 2;
                }
                b'\'' | b'"' => {
                    self.cursor.offset += 1;
                    return Ok(if text.is_empty() { Cow::Borrowed(run) } else { Cow::Owned(text + run) });
                }
                b'\\' if self.cursor.ahead(1) == b'\n' => {
                    self.cursor.offset += 1;
                    text.push_str(run);
                    let breaks = self.quoted_breaks(opened)?;
                    text.extend(self.cursor.last_breaks(breaks - 1));
                }
                b'\\' => {
                    text.push_str(run);
                    text.push(self.escape()?);
                }
                _ => {
                    text.push_str(run.trim_ascii_end());
                    let breaks = self.quoted_breaks(opened)?;
                    self.fold(&mut text, breaks);
                }
            }
        }
    }

    fn quoted_breaks(&mut self, opened: u32) -> Parsed<u32> {
        let mut breaks = 0;
        while self.cursor.peek() == b'\n' {
            self.cursor.next_line();
            self.cursor.skip_while(is_blank);
            breaks += 1;
        }
        if self.cursor.at_document_end() {
            let hint = "close it; a quote within it is written `\\\"` in double quotes and `''` in single ones";
            return Err(self.cursor.error_at(opened, "the quote that opens here is never closed", hint));
        }
        Ok(breaks)
    }

    fn escape(&mut self) -> Parsed<char> {
        let letter = self.cursor.ahead(1);
        self.cursor.offset += 2;
        let character = match letter {
            b'x' => self.hex(2).and_then(char::from_u32),
            b'u' => self.hex(4).and_then(|unit| self.utf16(unit)),
            b'U' => self.hex(8).and_then(char::from_u32),
            b' ' | b'\t' | b'"' | b'\'' | b'/' | b'\\' => Some(letter as char),
            _ => super::write_string::NAMED_ESCAPES.iter().find(|(name, _)| *name == letter).map(|(_, meant)| *meant),
        };
        character.ok_or_else(|| {
            let hint = "write a backslash as `\\\\`, or use single quotes";
            self.cursor.error("a double-quoted string has an unknown escape", hint)
        })
    }

    fn hex(&mut self, length: usize) -> Option<u32> {
        let digits = self.cursor.rest().get(..length)?;
        let code = digits.iter().try_fold(0, |code, digit| Some(code << 4 | char::from(*digit).to_digit(16)?))?;
        self.cursor.offset += length;
        Some(code)
    }

    /// JSON spells wide characters as surrogate pairs, and kubectl reads a lone half as U+FFFD.
    fn utf16(&mut self, unit: u32) -> Option<char> {
        if let Some(character) = char::from_u32(unit) {
            return Some(character);
        }
        let before = self.cursor;
        if self.cursor.rest().starts_with(b"\\u") {
            self.cursor.offset += 2;
            if let Some(Ok(wide)) = self.hex(4).and_then(|low| char::decode_utf16([unit as u16, low as u16]).next()) {
                return Some(wide);
            }
        }
        self.cursor = before;
        self.is_json.then_some(char::REPLACEMENT_CHARACTER)
    }

    pub fn block_scalar(&mut self, parent: isize) -> Parsed<String> {
        let folded = self.cursor.peek() == b'>';
        let (chomping, stated) = self.block_header()?;
        let indent = stated.map_or_else(|| self.detect_indent(parent), |stated| parent.max(0) + stated);
        let mut text = String::new();
        let mut breaks = 0;
        let mut previous_folds = false;
        // The header's own line break is not part of the text.
        let mut counted = 0;
        while self.cursor.peek() == b'\n' {
            self.cursor.next_line();
            breaks += std::mem::replace(&mut counted, 1);
            if self.cursor.column() < indent && !matches!(self.cursor.peek(), b'\n' | END) {
                break;
            }
            let line = self.cursor.take_line_from(indent as usize);
            if line.is_empty() {
                continue;
            }
            let folds = folded && !line.starts_with([' ', '\t']);
            if folds && previous_folds {
                self.fold(&mut text, breaks)
            } else {
                text.extend(self.cursor.last_breaks(breaks))
            }
            text.push_str(line);
            breaks = 0;
            previous_folds = folds;
        }
        // kubectl reads line by line, and ends the last line if the file does not.
        if self.dialect == Dialect::Kubectl && counted > 0 && self.cursor.peek() == END && self.cursor.column() > 0 {
            self.cursor.next_line();
            breaks += 1;
        }
        match chomping {
            Some(b'+') => text.extend(self.cursor.last_breaks(breaks)),
            None if !text.is_empty() => text.extend(self.cursor.last_breaks(breaks).next()),
            _ => {}
        }
        Ok(if folded && self.dialect == Dialect::Kustomize { refold::as_kustomize(text) } else { text })
    }

    /// The chomping sign and the stated indentation. Leaves the cursor at the end of the line.
    fn block_header(&mut self) -> Parsed<(Option<u8>, Option<isize>)> {
        let mut chomping = None;
        let mut indent = None;
        loop {
            self.cursor.offset += 1;
            match self.cursor.peek() {
                sign @ (b'+' | b'-') if chomping.is_none() => chomping = Some(sign),
                digit @ b'1'..=b'9' if indent.is_none() => indent = Some(isize::from(digit - b'0')),
                _ => break,
            }
        }
        self.cursor.skip_while(is_blank);
        if !matches!(self.cursor.peek(), b'#' | b'\n' | END) {
            let hint = "start the text on the next line, or quote a value that starts with `|` or `>`";
            return Err(self.cursor.error("text follows the `|` or `>` that opens a block", hint));
        }
        self.cursor.skip_to_line_end();
        Ok((chomping, indent))
    }

    /// The deepest indentation up to the first line with text.
    fn detect_indent(&self, parent: isize) -> isize {
        let mut ahead = self.cursor;
        let mut indent = (parent + 1).max(1);
        while ahead.peek() == b'\n' {
            ahead.next_line();
            indent = indent.max(ahead.column());
        }
        indent
    }
}
