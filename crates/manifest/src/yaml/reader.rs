//! The reader's state, and the documents of a stream.

use std::borrow::Cow;
use std::collections::HashMap;

use super::cursor::{Cursor, END, Parsed};
use super::input::Input;
use super::{Dialect, MAX_DEPTH};
use crate::{Diagnostic, FileName, Node, Text, Value};

pub(super) struct Reader<'a> {
    pub cursor: Cursor<'a>,
    pub dialect: Dialect,
    pub is_json: bool,
    pub depth: usize,
    pub in_flow: bool,
    pub anchors: HashMap<&'a str, Content<'a>>,
    /// Roughly how many bytes the aliases so far stand for.
    pub expansion: usize,
    /// The entries and items of all open collections, so that each is allocated once, at its final size.
    pub entries: Vec<(Text, Node)>,
    pub items: Vec<Node>,
}

/// What was read, before it is known to be a key or a value.
#[derive(Clone)]
pub(super) enum Content<'a> {
    Plain(Cow<'a, str>),
    /// A quoted or block scalar.
    Quoted(Cow<'a, str>),
    Resolved(Value),
}

impl Content<'_> {
    pub const EMPTY: Self = Self::Plain(Cow::Borrowed(""));
}

impl<'a> Reader<'a> {
    pub fn new(input: &'a Input<'_>, file: FileName, dialect: Dialect) -> Self {
        Self {
            cursor: Cursor::new(input, file),
            dialect,
            is_json: input.is_json,
            depth: 0,
            in_flow: false,
            anchors: HashMap::new(),
            expansion: 0,
            entries: Vec::with_capacity(32),
            items: Vec::new(),
        }
    }

    pub fn documents(mut self) -> Parsed<Vec<Node>> {
        let mut documents = Vec::new();
        while self.start_document()? {
            self.anchors.clear();
            self.cursor.skip_in_block()?;
            let line = self.cursor.line;
            let content = self.block_node(-1, super::block::After::DocumentStart)?;
            let document = self.node(content, line)?;
            if !document.is_null() || self.dialect == Dialect::Jsonnet {
                documents.push(document);
            }
            self.end_document()?;
        }
        Ok(documents)
    }

    /// Steps over directives, and the marker that opens a document. False at the end of the text.
    fn start_document(&mut self) -> Parsed<bool> {
        loop {
            if self.is_json {
                self.cursor.skip_in_flow();
            }
            self.cursor.skip_in_block()?;
            match self.cursor.peek() {
                END => return Ok(false),
                b'%' if self.at_directive() => self.cursor.skip_to_line_end(),
                mark if self.cursor.at_document_end() => {
                    self.cursor.offset += 3;
                    if mark == b'-' {
                        return Ok(true);
                    }
                }
                _ => return Ok(true),
            }
        }
    }

    fn at_directive(&self) -> bool {
        let rest = self.cursor.rest();
        self.cursor.column() == 0 && (rest.starts_with(b"%YAML ") || rest.starts_with(b"%TAG "))
    }

    fn end_document(&mut self) -> Parsed<()> {
        if self.is_json {
            self.cursor.skip_in_flow();
        }
        self.cursor.skip_in_block()?;
        if self.cursor.at_document_end() || (self.is_json && self.cursor.peek() == b'{') {
            return Ok(());
        }
        Err(self.cursor.error(
            "this does not belong to the document above it",
            "check the indentation, or start a new document with a line `---`",
        ))
    }

    pub fn descend(&mut self) -> Parsed<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(self.too_deep()) } else { Ok(()) }
    }

    pub fn too_deep(&self) -> Box<Diagnostic> {
        self.cursor.error(&format!("the document is nested more than {MAX_DEPTH} levels deep"), "flatten it")
    }
}
