//! Gathers keys and values into maps and lists: merge keys, duplicates, and keys that are not strings.

use ecow::{EcoVec, eco_format};

use super::Dialect;
use super::cursor::Parsed;
use super::reader::{Content, Reader};
use super::{Spelling, resolve, timestamp};
use crate::{Diagnostic, Map, Node, Number, Text, Value};

pub(super) struct OpenMap {
    start: usize,
    /// What `<<` brought in and the map's own keys may override, strongest first.
    defaults: Vec<Map>,
}

pub(super) struct OpenList {
    start: usize,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn node(&self, content: Content<'a>, line: u32) -> Parsed<Node> {
        let keeps_spelling = self.dialect == Dialect::Kustomize;
        let (spelling, value) = match content {
            Content::Plain(text) => {
                let value = self.plain_value(&text);
                let spelling = if keeps_spelling { Spelling::of_plain(&text, &value) } else { Spelling::default() };
                (Some(spelling.bare(text.as_bytes().contains(&b'$'))), value)
            }
            Content::Quoted(text) => (keeps_spelling.then_some(Spelling::QUOTED), Value::String(Text::from(&*text))),
            Content::Resolved(value) => (None, value),
        };
        if matches!(value, Value::Number(Number::Float(n)) if !n.is_finite()) {
            let message = "a Kubernetes object cannot hold infinity or NaN";
            return Err(self.cursor.error_at(line, message, "put the value in quotes if it is meant as text"));
        }
        Ok(Node { value, position: self.cursor.position(line), spelling: spelling.unwrap_or_default() })
    }

    #[inline]
    pub fn plain_value(&self, text: &str) -> Value {
        // kustomize writes what it read and reads it again. Within brackets it quotes what is empty or has a colon.
        if self.dialect == Dialect::Kustomize && self.in_flow && (text.is_empty() || text.contains(':')) {
            return Value::String(text.into());
        }
        if let Some(value) = resolve::non_string(text, self.dialect) {
            return value;
        }
        if self.dialect == Dialect::Kustomize
            && let Some(time) = timestamp::parse(text)
        {
            return Value::String(time.to_rfc3339());
        }
        Value::String(text.into())
    }

    pub fn open_list(&mut self) -> Parsed<OpenList> {
        self.descend()?;
        Ok(OpenList { start: self.items.len() })
    }

    #[inline]
    pub fn add_item(&mut self, item: Content<'a>, line: u32) -> Parsed<()> {
        let item = self.node(item, line)?;
        self.items.push(item);
        Ok(())
    }

    pub fn close_list(&mut self, list: OpenList) -> Content<'a> {
        self.depth -= 1;
        Content::Resolved(Value::List(self.items.drain(list.start..).collect()))
    }

    pub fn open_map(&mut self) -> Parsed<OpenMap> {
        self.descend()?;
        Ok(OpenMap { start: self.entries.len(), defaults: Vec::new() })
    }

    #[inline]
    pub fn add_entry(&mut self, map: &mut OpenMap, key: Content<'a>, value: Content<'a>, line: u32) -> Parsed<()> {
        let mut value = self.node(value, line)?;
        let key = match key {
            Content::Plain(text) if text == "<<" => return self.merge(map, &value, line),
            Content::Plain(text) if self.dialect != Dialect::Kustomize => {
                match resolve::non_string(&text, self.dialect) {
                    Some(value) => self.key_text(value, line)?,
                    None => Text::from(&*text),
                }
            }
            Content::Plain(text) if resolve::non_string(&text, self.dialect).is_some() => {
                value.spelling = value.spelling.under_typed_key();
                Text::from(&*text)
            }
            Content::Plain(text) | Content::Quoted(text) => Text::from(&*text),
            Content::Resolved(value) => self.key_text(value, line)?,
        };
        self.entries.push((key, value));
        Ok(())
    }

    fn key_text(&self, key: Value, line: u32) -> Parsed<Text> {
        match key {
            Value::String(text) => Ok(text),
            Value::Bool(flag) => Ok(eco_format!("{flag}")),
            Value::Number(Number::Int(n)) => Ok(eco_format!("{n}")),
            Value::Number(Number::Unsigned(n)) => Ok(eco_format!("{n}")),
            // kubectl keeps only single precision in a key.
            Value::Number(Number::Float(n)) => Ok(resolve::float_text(n as f32).into()),
            other => {
                let key = Node::from(other);
                let hint = if key.is_null() {
                    "put the key in quotes"
                } else {
                    "use a string as the key; text that starts with a bracket needs quotes"
                };
                Err(self.cursor.error_at(line, &format!("a key cannot be {}", key.type_name()), hint))
            }
        }
    }

    fn merge(&mut self, map: &mut OpenMap, value: &Node, line: u32) -> Parsed<()> {
        let sources = value.as_list().unwrap_or(std::slice::from_ref(value));
        let Some(sources) = sources.iter().map(|source| source.as_map().cloned()).collect::<Option<Vec<Map>>>() else {
            return Err(self.cursor.error_at(line, "`<<` takes a map or a list of maps", "write it as `<<: *anchor`"));
        };
        match self.dialect {
            Dialect::Kubectl | Dialect::Settings => self.entries.extend(sources.iter().rev().flat_map(owned_entries)),
            Dialect::Kustomize | Dialect::Jsonnet => map.defaults.extend(sources),
        }
        Ok(())
    }

    pub fn close_map(&mut self, map: OpenMap) -> Parsed<Content<'a>> {
        self.depth -= 1;
        let entries = &mut self.entries[map.start..];
        entries.sort_by(|a, b| a.0.as_bytes().cmp(b.0.as_bytes()));
        let repeated = entries.windows(2).find(|pair| pair[0].0 == pair[1].0);
        let lines = repeated.map(|pair| [&pair[0], &pair[1]].map(|(_, node)| node.position));
        if let Some([first, second]) = lines
            && self.dialect == Dialect::Kustomize
        {
            let message = format!("this key is already in the map, on line {}", first.map_or(0, |at| at.line));
            let problem = Diagnostic::error(message).at(second).hint("remove one of the two, or add a missing `---`");
            return Err(Box::new(problem));
        }
        let own = self.entries.drain(map.start..);
        let map = if lines.is_none() && map.defaults.is_empty() {
            Map::from_sorted(own.collect::<EcoVec<_>>())
        } else {
            map.defaults.iter().rev().flat_map(owned_entries).chain(own).collect()
        };
        Ok(Content::Resolved(Value::Map(map)))
    }
}

fn owned_entries(map: &Map) -> impl Iterator<Item = (Text, Node)> {
    map.iter().map(|(key, value)| (key.clone(), value.clone()))
}
