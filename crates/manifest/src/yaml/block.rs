//! Maps and lists whose structure is their indentation.

use super::cursor::{END, Parsed, is_blank};
use super::properties::Properties;
use super::reader::{Content, Reader};
use crate::Diagnostic;

/// What comes before a node, which decides where a collection may start.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum After {
    DocumentStart,
    /// `key:`. A collection must start on a new line; a list may stand in the key's column.
    Key,
    /// `-`. A collection may start on the same line.
    Dash,
    /// The `?` or `:` of an explicit entry, which allows both.
    Explicit,
}

impl<'a> Reader<'a> {
    /// Reads a node within the collection in column `parent`.
    pub fn block_node(&mut self, parent: isize, after: After) -> Parsed<Content<'a>> {
        // Properties on a line of their own belong to the whole node; those before a key, to the key.
        let mut outer = Properties::default();
        loop {
            self.cursor.skip_in_block()?;
            let column = self.cursor.column();
            let line = self.cursor.line;
            let opens_line = self.cursor.opens_line();
            if self.cursor.at_document_end() || (opens_line && column <= parent && !self.may_hang(parent, after)) {
                return self.with_properties(Content::EMPTY, outer, line);
            }
            let may_nest = opens_line || matches!(after, After::Dash | After::Explicit);
            if may_nest && self.cursor.at_indicator(b'-') {
                let list = self.block_list(column, column == parent)?;
                return self.with_properties(list, outer, line);
            }
            if may_nest && self.cursor.at_indicator(b'?') {
                let map = self.block_map(column, None)?;
                return self.with_properties(map, outer, line);
            }
            let own = self.properties()?;
            if !own.is_empty() && matches!(self.cursor.peek(), b'\n' | b'#' | END) {
                outer = self.combine(outer, own)?;
                continue;
            }
            let content = self.leaf(parent, own)?;
            if !self.at_colon_of_key(line) {
                let properties = self.combine(outer, own)?;
                return self.with_properties(content, properties, line);
            }
            if !may_nest {
                return Err(self.stray_colon());
            }
            let key = self.with_properties(content, own, line)?;
            let map = self.block_map(column, Some(key))?;
            return self.with_properties(map, outer, line);
        }
    }

    /// Whether the next token starts a node although it stands in its parent's column.
    fn may_hang(&self, parent: isize, after: After) -> bool {
        self.cursor.column() == parent
            && ((after != After::Dash && self.cursor.at_indicator(b'-')) || matches!(self.cursor.peek(), b'|' | b'>'))
    }

    /// Anything but a block collection.
    #[inline]
    fn leaf(&mut self, parent: isize, properties: Properties<'a>) -> Parsed<Content<'a>> {
        match self.cursor.peek() {
            b'|' | b'>' => self.block_scalar(parent).map(|text| Content::Quoted(text.into())),
            b':' if !properties.is_empty() && self.cursor.at_indicator(b':') => Ok(Content::EMPTY),
            _ => self.inline_content(parent),
        }
    }

    #[inline]
    fn at_colon_of_key(&mut self, key_line: u32) -> bool {
        if self.cursor.line != key_line {
            return false;
        }
        self.cursor.skip_while(is_blank);
        self.cursor.at_indicator(b':')
    }

    /// Reads a block map. If `first_key` is given, the cursor is at that key's colon.
    fn block_map(&mut self, column: isize, mut first_key: Option<Content<'a>>) -> Parsed<Content<'a>> {
        let mut map = self.open_map()?;
        loop {
            let line = self.cursor.line;
            let (key, value) = if first_key.is_none() && self.cursor.at_indicator(b'?') {
                self.explicit_entry(column)?
            } else {
                let key = match first_key.take() {
                    Some(key) => key,
                    None => self.implicit_key(column)?,
                };
                self.cursor.offset += 1;
                (key, self.block_node(column, After::Key)?)
            };
            self.add_entry(&mut map, key, value, line)?;
            if !self.continues_in(column)? {
                return self.close_map(map);
            }
        }
    }

    #[inline]
    fn implicit_key(&mut self, column: isize) -> Parsed<Content<'a>> {
        let line = self.cursor.line;
        if self.cursor.at_indicator(b'-') {
            let hint = "indent it under the key that it belongs to, or remove the dash";
            return Err(self.cursor.error("a list item stands among the keys of a map", hint));
        }
        let properties = self.properties()?;
        let key = self.leaf(column, properties)?;
        if !self.at_colon_of_key(line) {
            let hint = "write a colon and a space after the key; indent the line if it continues the value above";
            return Err(self.cursor.error_at(line, "expected `key: value`", hint));
        }
        self.with_properties(key, properties, line)
    }

    fn explicit_entry(&mut self, column: isize) -> Parsed<(Content<'a>, Content<'a>)> {
        self.cursor.offset += 1;
        let key = self.block_node(column, After::Explicit)?;
        if !(self.continues_in(column)? && self.cursor.at_indicator(b':')) {
            return Ok((key, Content::EMPTY));
        }
        self.cursor.offset += 1;
        Ok((key, self.block_node(column, After::Explicit)?))
    }

    /// A `hanging` list stands in its parent's column, where the parent's next key ends it.
    fn block_list(&mut self, column: isize, hanging: bool) -> Parsed<Content<'a>> {
        let list = self.open_list()?;
        loop {
            let line = self.cursor.line;
            self.cursor.offset += 1;
            let item = self.block_node(column, After::Dash)?;
            self.add_item(item, line)?;
            if !self.continues_in(column)? || (hanging && !self.cursor.at_indicator(b'-')) {
                return Ok(self.close_list(list));
            }
            if !self.cursor.at_indicator(b'-') {
                let hint = "start it with `- `, or check its indentation";
                return Err(self.cursor.error("this line stands among the items of a list, but is not one", hint));
            }
        }
    }

    /// Moves to the next token, and says whether it is part of the collection in `column`.
    #[inline]
    fn continues_in(&mut self, column: isize) -> Parsed<bool> {
        self.cursor.skip_in_block()?;
        if self.cursor.at_document_end() {
            return Ok(false);
        }
        if self.cursor.opens_line() && self.cursor.column() <= column {
            return Ok(self.cursor.column() == column);
        }
        Err(self.misplaced())
    }

    #[cold]
    fn misplaced(&self) -> Box<Diagnostic> {
        if self.cursor.opens_line() {
            self.cursor.error("this line's indentation matches no map or list above it", "line it up with its siblings")
        } else if self.cursor.at_indicator(b':') {
            self.stray_colon()
        } else {
            self.cursor.error("more text follows a complete value", "put the whole value in quotes")
        }
    }

    #[cold]
    fn stray_colon(&self) -> Box<Diagnostic> {
        self.cursor.error(
            "a key cannot start here, within a value",
            "check the indentation of this line and the one above; quote a value that holds `: `",
        )
    }
}
