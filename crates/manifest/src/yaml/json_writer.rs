//! Writes JSON for a reader that takes it for YAML, as the API server does with the body of an apply.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::{Node, Value};

/// YAML looks no further than 1024 characters for the colon after a key, unless a `?` has announced that key.
const LONGEST_PLAIN_KEY: usize = 1000;

/// One line that means `node` in YAML 1.1. It is JSON too, unless a key is very long.
pub fn write_as_json(node: &Node) -> Vec<u8> {
    let mut out = Vec::new();
    write_node(node, &mut out);
    out
}

fn write_node(node: &Node, out: &mut Vec<u8>) {
    match &node.value {
        Value::List(items) => {
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                write_node(item, out);
            }
            out.push(b']');
        }
        Value::Map(map) => {
            out.push(b'{');
            for (index, (key, value)) in map.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                let start = out.len();
                write_scalar(key.as_str(), out);
                if out.len() - start > LONGEST_PLAIN_KEY {
                    out.splice(start..start, *b"? ");
                }
                out.push(b':');
                write_node(value, out);
            }
            out.push(b'}');
        }
        _ => write_scalar(node, out),
    }
}

fn write_scalar(scalar: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
    // Writing to memory does not fail.
    let _ = scalar.serialize(&mut Serializer::with_formatter(out, ForYaml));
}

/// Also escapes what JSON allows in a string, and YAML refuses or takes for a line break.
struct ForYaml;

impl Formatter for ForYaml {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        let needs_escape =
            |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
        let mut written = 0;
        for (at, character) in fragment.char_indices().filter(|(_, character)| needs_escape(*character)) {
            write!(out, "{}\\u{:04x}", &fragment[written..at], u32::from(character))?;
            written = at + character.len_utf8();
        }
        out.write_all(&fragment.as_bytes()[written..])
    }
}
