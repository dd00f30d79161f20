//! Spells a patch as the API server spells its objects.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use windlass_manifest::Node;

/// The body of a patch request. The server runs a `test` by comparing JSON text, so `"a && b"` fails against
/// its own `"a \u0026\u0026 b"`: strings and numbers have to be spelt as Go spells them.
pub fn encode(patch: &Node) -> Vec<u8> {
    let mut body = Vec::new();
    // A tree has only string keys, and writing to memory does not fail.
    let _ = patch.serialize(&mut Serializer::with_formatter(&mut body, AsGo));
    body
}

struct AsGo;

impl Formatter for AsGo {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        fragment.chars().try_for_each(|c| match c {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => write!(out, "\\u{:04x}", u32::from(c)),
            _ => out.write_all(c.encode_utf8(&mut [0; 4]).as_bytes()),
        })
    }

    fn write_f64<W: ?Sized + Write>(&mut self, out: &mut W, number: f64) -> io::Result<()> {
        match number.abs() {
            ..1e-6 => write!(out, "{number:e}"),
            1e21.. => out.write_all(format!("{number:e}").replace('e', "e+").as_bytes()),
            _ => write!(out, "{number}"),
        }
    }
}
