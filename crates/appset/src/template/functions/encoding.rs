//! The functions that read and write JSON, YAML, base64 and digests.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};
use windlass_manifest::{Node, from_json, yaml};

use super::{Arguments, Function, Outcome};
use crate::value::{Entries, Value, parse_yaml};

pub const ALL: &[Function] = &[
    ("toJson", 1..=1, |a| Ok(escape_html(&a.any(0).to_node().to_json()))),
    ("mustToJson", 1..=1, |a| Ok(escape_html(&a.any(0).to_node().to_json()))),
    ("toRawJson", 1..=1, |a| Ok(a.any(0).to_node().to_json().into())),
    ("toPrettyJson", 1..=1, |a| {
        Ok(escape_html(&serde_json::to_string_pretty(&a.any(0).to_node()).unwrap_or_default()))
    }),
    ("fromJson", 1..=1, |a| Ok(read_json(a.text(0)?).unwrap_or_default())),
    ("mustFromJson", 1..=1, |a| read_json(a.text(0)?).ok_or_else(|| "the text is not JSON".into())),
    ("toYaml", 1..=1, to_yaml),
    ("fromYaml", 1..=1, |a| read_yaml(a, Entries::new().into())),
    ("fromYamlArray", 1..=1, |a| read_yaml(a, Value::List([].into()))),
    ("b64enc", 1..=1, |a| Ok(STANDARD.encode(a.text(0)?).into())),
    ("b64dec", 1..=1, decode_base64),
    ("sha256sum", 1..=1, |a| Ok(hex::encode(Sha256::digest(a.text(0)?)).into())),
    ("adler32sum", 1..=1, |a| Ok(adler32(a.text(0)?).to_string().into())),
];

/// Go's JSON writes these three as escapes.
fn escape_html(json: &str) -> Value {
    json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026").into()
}

fn read_json(text: &str) -> Option<Value> {
    from_json::<Node>(text.as_bytes()).ok().as_ref().map(Value::of_node)
}

fn to_yaml(a: Arguments) -> Outcome {
    let mut text = String::new();
    yaml::write(&a.any(0).to_node(), &mut text);
    Ok(text.strip_suffix('\n').unwrap_or(&text).into())
}

/// The text must hold a value of the same kind as `empty`, or nothing.
fn read_yaml(a: Arguments, empty: Value) -> Outcome {
    match Value::of_node(&parse_yaml(a.text(0)?, "its text").map_err(|error| error.to_string())?) {
        Value::Nil => Ok(empty),
        value if value.kind() == empty.kind() => Ok(value),
        value => Err(format!("the text holds {}, not {}", value.type_name(), empty.type_name())),
    }
}

fn decode_base64(a: Arguments) -> Outcome {
    let bytes = STANDARD.decode(a.text(0)?.replace(['\r', '\n'], "")).map_err(|_| "the text is not base64")?;
    Ok(String::from_utf8_lossy(&bytes).as_ref().into())
}

fn adler32(text: &str) -> u32 {
    const MODULUS: u32 = 65521;
    let mut sum = 1;
    let mut sum_of_sums = 0;
    for byte in text.bytes() {
        sum = (sum + u32::from(byte)) % MODULUS;
        sum_of_sums = (sum_of_sums + sum) % MODULUS;
    }
    sum_of_sums << 16 | sum
}
