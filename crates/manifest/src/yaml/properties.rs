//! Anchors, aliases and tags.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::cursor::{Parsed, is_blank, is_separator};
use super::reader::{Content, Reader};
use super::{Dialect, MAX_DEPTH, resolve, timestamp};
use crate::{Node, Number, Value};

/// What all aliases of a file may stand for. They share their anchor's tree, but each is written out in the end.
const MAX_EXPANSION_MIB: usize = 64;
/// What a node counts for, besides its text.
const NODE_BYTES: usize = 16;

#[derive(Clone, Copy, Default)]
pub(super) struct Properties<'a> {
    anchor: Option<&'a str>,
    tag: Option<&'a str>,
}

impl Properties<'_> {
    pub fn is_empty(&self) -> bool {
        self.anchor.is_none() && self.tag.is_none()
    }
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn properties(&mut self) -> Parsed<Properties<'a>> {
        let mut properties = Properties::default();
        loop {
            let next = match self.cursor.peek() {
                b'&' => Properties { anchor: Some(self.anchor_name()?), tag: None },
                b'!' => Properties { anchor: None, tag: Some(self.tag()?) },
                _ => return Ok(properties),
            };
            properties = self.combine(properties, next)?;
            if self.in_flow {
                self.cursor.skip_in_flow();
            }
            self.cursor.skip_while(is_blank);
        }
    }

    #[inline]
    pub fn combine(&self, a: Properties<'a>, b: Properties<'a>) -> Parsed<Properties<'a>> {
        if a.anchor.and(b.anchor).or(a.tag.and(b.tag)).is_some() {
            return Err(self.cursor.error("a value has two anchors or two tags", "quote it if it is meant as text"));
        }
        Ok(Properties { anchor: a.anchor.or(b.anchor), tag: a.tag.or(b.tag) })
    }

    fn anchor_name(&mut self) -> Parsed<&'a str> {
        self.cursor.offset += 1;
        let start = self.cursor.offset;
        self.cursor.skip_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
        let name = self.cursor.since(start);
        let next = self.cursor.peek();
        if name.is_empty() || !(is_separator(next) || b"?:,]}%@`".contains(&next)) {
            return Err(self.cursor.error(
                "the name of an anchor or alias takes only letters, digits, `-` and `_`",
                "quote a value that starts with `*` or `&`",
            ));
        }
        Ok(name)
    }

    fn tag(&mut self) -> Parsed<&'a str> {
        let start = self.cursor.offset;
        let verbatim = self.cursor.ahead(1) == b'<';
        self.cursor.offset += 1 + usize::from(verbatim);
        self.cursor.skip_while(|byte| byte.is_ascii_alphanumeric() || b"_-;/?:@&=+$,.!~*'()[]%".contains(&byte));
        let closed = verbatim && self.cursor.peek() == b'>';
        self.cursor.offset += usize::from(closed);
        if verbatim != closed || !is_separator(self.cursor.peek()) {
            return Err(self.cursor.error("this is not a valid tag", "quote a value that starts with `!`"));
        }
        Ok(self.cursor.since(start))
    }

    pub fn alias(&mut self) -> Parsed<Content<'a>> {
        let name = self.anchor_name()?;
        let Some(content) = self.anchors.get(name).cloned() else {
            return Err(self.cursor.error(
                "this alias names no anchor that is complete earlier in the same document",
                "define the anchor above, or quote a value that starts with `*`",
            ));
        };
        // Measuring takes as long as the size that it charges, so the limit bounds the time too.
        let height = match &content {
            Content::Resolved(value) => measure(value, &mut self.expansion),
            Content::Plain(text) | Content::Quoted(text) => {
                self.expansion += NODE_BYTES + text.len();
                0
            }
        };
        if self.expansion > MAX_EXPANSION_MIB << 20 {
            let message = format!("the aliases of this file expand to more than {MAX_EXPANSION_MIB} MiB");
            return Err(self.cursor.error(&message, "look for aliases of anchors that hold aliases themselves"));
        }
        if self.depth + height > MAX_DEPTH { Err(self.too_deep()) } else { Ok(content) }
    }

    #[inline]
    pub fn with_properties(&mut self, content: Content<'a>, with: Properties<'a>, line: u32) -> Parsed<Content<'a>> {
        if with.is_empty() { Ok(content) } else { self.apply_properties(content, with, line) }
    }

    fn apply_properties(&mut self, mut content: Content<'a>, with: Properties<'a>, line: u32) -> Parsed<Content<'a>> {
        if let (Some(tag), Content::Plain(text) | Content::Quoted(text)) = (with.tag, &content)
            && !(tag == "!" && self.dialect == Dialect::Kustomize)
        {
            let name = standard_name(tag);
            let Some(value) = self.tagged(name, text) else {
                let message = format!("the value does not fit its tag `!!{name}`");
                return Err(self.cursor.error_at(line, &message, "correct the value, or remove the tag"));
            };
            if name != "merge" {
                content = Content::Resolved(value);
            }
        }
        if let Some(anchor) = with.anchor {
            self.anchors.insert(anchor, content.clone());
        }
        Ok(content)
    }

    fn tagged(&self, name: &str, text: &str) -> Option<Value> {
        match (name, resolve::non_string(text, self.dialect)) {
            ("null", value @ Some(Value::Null))
            | ("bool", value @ Some(Value::Bool(_)))
            | ("int", value @ Some(Value::Number(Number::Int(_) | Number::Unsigned(_)))) => value,
            ("float", Some(Value::Number(n))) => Some(Value::Number(Number::Float(n.as_f64()))),
            ("null" | "bool" | "int" | "float", _) => None,
            ("timestamp", _) => timestamp::parse(text).map(|time| match self.dialect {
                Dialect::Kubectl | Dialect::Settings | Dialect::Jsonnet => Value::String(text.into()),
                Dialect::Kustomize => Value::String(time.to_rfc3339()),
            }),
            ("binary", _) => {
                let bytes = STANDARD.decode(text.replace('\n', "")).ok()?;
                Some(Value::String(String::from_utf8_lossy(&bytes).as_ref().into()))
            }
            _ => Some(Value::String(text.into())),
        }
    }
}

/// `int` for either spelling of that tag; nothing for a tag that is not YAML's own.
fn standard_name(tag: &str) -> &str {
    let verbatim = || tag.strip_prefix("!<tag:yaml.org,2002:")?.strip_suffix('>');
    tag.strip_prefix("!!").or_else(verbatim).unwrap_or_default()
}

/// Adds the size of `value` to `bytes`, and returns how many levels it has.
fn measure(value: &Value, bytes: &mut usize) -> usize {
    *bytes += NODE_BYTES;
    let mut child = |key: &str, node: &Node| {
        *bytes += key.len();
        measure(&node.value, bytes)
    };
    match value {
        Value::List(items) => 1 + items.iter().map(|item| child("", item)).max().unwrap_or(0),
        Value::Map(map) => 1 + map.iter().map(|(key, node)| child(key, node)).max().unwrap_or(0),
        Value::String(text) => {
            *bytes += text.len();
            0
        }
        _ => 0,
    }
}
