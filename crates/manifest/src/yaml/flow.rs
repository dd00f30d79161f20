//! Maps and lists in brackets, JSON among them. Indentation means nothing there.

use super::cursor::{Parsed, is_separator};
use super::reader::{Content, Reader};

impl<'a> Reader<'a> {
    /// What may stand both in a block and in brackets. `parent` is the column of the block around it.
    #[inline]
    pub fn inline_content(&mut self, parent: isize) -> Parsed<Content<'a>> {
        match self.cursor.peek() {
            b'"' | b'\'' => self.quoted_scalar().map(Content::Quoted),
            b'[' | b'{' => self.flow_collection(parent),
            b'*' => self.alias(),
            sign @ (b']' | b'}' | b',' | b'|' | b'>' | b'%' | b'@' | b'`') => Err(self.bad_start(sign)),
            sign @ (b'-' | b'?' | b':') if is_separator(self.cursor.ahead(1)) => Err(self.bad_start(sign)),
            sign @ (b'?' | b':') if self.in_flow => Err(self.bad_start(sign)),
            _ => Ok(Content::Plain(self.plain_scalar(parent))),
        }
    }

    #[cold]
    fn bad_start(&self, sign: u8) -> Box<crate::Diagnostic> {
        let hint = match sign {
            b'-' => "start a list on a line of its own, or put the value in quotes",
            _ => "put the value in quotes",
        };
        self.cursor.error(&format!("a value cannot start with `{}` here", sign as char), hint)
    }

    fn flow_collection(&mut self, parent: isize) -> Parsed<Content<'a>> {
        let was_in_flow = std::mem::replace(&mut self.in_flow, true);
        let is_map = self.cursor.peek() == b'{';
        let opened = self.cursor.line;
        self.cursor.offset += 1;
        let collection = if is_map { self.flow_map(parent, opened) } else { self.flow_list(parent, opened) };
        self.in_flow = was_in_flow;
        collection
    }

    fn flow_map(&mut self, parent: isize, opened: u32) -> Parsed<Content<'a>> {
        let mut map = self.open_map()?;
        while !self.closes(b'}', opened)? {
            let line = self.cursor.line;
            let (key, _) = self.flow_key(parent)?;
            let value = self.flow_value(parent)?.unwrap_or(Content::EMPTY);
            self.add_entry(&mut map, key, value, line)?;
            self.comma(b'}', opened)?;
        }
        self.close_map(map)
    }

    fn flow_list(&mut self, parent: isize, opened: u32) -> Parsed<Content<'a>> {
        let list = self.open_list()?;
        while !self.closes(b']', opened)? {
            let line = self.cursor.line;
            let (mut item, is_key) = self.flow_key(parent)?;
            self.cursor.skip_in_flow();
            if is_key || self.cursor.peek() == b':' {
                // `[a: b]` is short for `[{a: b}]`.
                let mut pair = self.open_map()?;
                let value = self.flow_value(parent)?.unwrap_or(Content::EMPTY);
                self.add_entry(&mut pair, item, value, line)?;
                item = self.close_map(pair)?;
            }
            self.add_item(item, line)?;
            self.comma(b']', opened)?;
        }
        Ok(self.close_list(list))
    }

    /// The first node of an entry, and whether a `?` marks it as a key.
    fn flow_key(&mut self, parent: isize) -> Parsed<(Content<'a>, bool)> {
        let explicit = self.cursor.peek() == b'?';
        self.cursor.offset += usize::from(explicit);
        let line = self.cursor.line;
        let node = self.flow_node(parent)?;
        if self.cursor.line != line && self.cursor.peek() == b':' && !explicit && !self.is_json {
            return Err(self.cursor.error_at(line, "this key runs over several lines", "add the missing comma"));
        }
        Ok((node, explicit))
    }

    fn flow_value(&mut self, parent: isize) -> Parsed<Option<Content<'a>>> {
        self.cursor.skip_in_flow();
        if self.cursor.peek() != b':' {
            return Ok(None);
        }
        self.cursor.offset += 1;
        self.flow_node(parent).map(Some)
    }

    fn flow_node(&mut self, parent: isize) -> Parsed<Content<'a>> {
        self.cursor.skip_in_flow();
        let line = self.cursor.line;
        let properties = self.properties()?;
        let is_empty = matches!(self.cursor.peek(), b',' | b']' | b'}' | b':') || self.cursor.at_document_end();
        let content = if is_empty { Content::EMPTY } else { self.inline_content(parent)? };
        self.with_properties(content, properties, line)
    }

    /// Moves to the next entry, or past the closing bracket.
    fn closes(&mut self, bracket: u8, opened: u32) -> Parsed<bool> {
        self.cursor.skip_in_flow();
        if self.cursor.at_document_end() {
            let message = format!("the bracket that opens here has no closing `{}`", bracket as char);
            return Err(self.cursor.error_at(opened, &message, "close it, or put the value in quotes"));
        }
        match self.cursor.peek() {
            next if next == bracket => {
                self.cursor.offset += 1;
                Ok(true)
            }
            next @ (b',' | b':') => Err(self.bad_start(next)),
            _ => Ok(false),
        }
    }

    fn comma(&mut self, bracket: u8, opened: u32) -> Parsed<()> {
        self.cursor.skip_in_flow();
        if self.cursor.peek() == b',' {
            self.cursor.offset += 1;
        } else if self.cursor.peek() != bracket && !self.cursor.at_document_end() {
            let message = format!("expected `,` or the `{}` for the bracket on line {opened}", bracket as char);
            return Err(self.cursor.error(&message, "within brackets, quote a value that holds any of `,:?[]{}`"));
        }
        Ok(())
    }
}
