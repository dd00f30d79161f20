//! The forms in which a program writes a value.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use windlass_manifest::Node;

const IN_A_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const IN_A_PATH: &AsciiSet = &IN_A_QUERY.remove(b'/');
const IN_A_FORM: &AsciiSet = &IN_A_QUERY.remove(b'*').add(b'~');

/// The spellings of a value: as it is, encoded, and quoted by the server or by a template.
pub fn spellings(plain: &str) -> Vec<String> {
    let trimmed = plain.trim();
    let mut spellings = vec![trimmed.to_owned(), STANDARD.encode(plain), STANDARD.encode(trimmed)];
    if !trimmed.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        spellings.extend(quoted(trimmed));
        for escapes in [IN_A_QUERY, IN_A_FORM, IN_A_PATH] {
            let in_url = utf8_percent_encode(trimmed, escapes).to_string();
            spellings.extend([in_url.replace("%20", "+"), with_small_hex_digits(&in_url), in_url]);
        }
    }
    spellings.extend(as_a_number(trimmed));
    spellings.sort();
    spellings.dedup();
    spellings
}

fn quoted(text: &str) -> [String; 10] {
    let in_json = |text: &str| {
        let json = Node::from(text).to_json();
        json[1..json.len() - 1].to_owned()
    };
    let json = in_json(text);
    let in_html = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    [
        // A server's message may quote JSON.
        in_json(&json),
        // Go escapes these three in JSON too.
        json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e"),
        // PHP escapes a slash, and Python all that is no ASCII.
        in_ascii(&json).replace('/', r"\/"),
        in_ascii(&json),
        json,
        text.replace('\\', r"\\").replace('\'', r"\'"),
        // YAML and SQL double a single quote, and a shell leaves the quotes for it.
        text.replace('\'', "''"),
        text.replace('\'', r"'\''"),
        in_html.replace('"', "&#34;").replace('\'', "&#39;"),
        in_html.replace('"', "&quot;").replace('\'', "&#x27;"),
    ]
}

fn in_ascii(json: &str) -> String {
    let escaped = |unit: u16| {
        u8::try_from(unit)
            .ok()
            .filter(u8::is_ascii)
            .map_or_else(|| format!("\\u{unit:04x}"), |byte| char::from(byte).into())
    };
    if json.is_ascii() { json.into() } else { json.encode_utf16().map(escaped).collect() }
}

fn with_small_hex_digits(encoded: &str) -> String {
    let mut spelling = encoded.to_owned();
    for (at, _) in encoded.match_indices('%') {
        spelling.get_mut(at..at + 3).into_iter().for_each(str::make_ascii_lowercase);
    }
    spelling
}

/// Helm reads every number as a float, and gives a large one an exponent. Its validator of schemas prints the digits
/// in groups of three, or before a power of ten.
fn as_a_number(text: &str) -> Vec<String> {
    let Some(number) = text.parse::<u64>().ok().filter(|number| *number >= 1000) else { return Vec::new() };
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    let mut spellings = vec![groups.join(",")];
    if number >= 1_000_000
        && let Some((mantissa, exponent)) = format!("{:e}", number as f64).split_once('e')
    {
        spellings.extend([format!("{mantissa}e+{exponent:0>2}"), mantissa.into()]);
    }
    spellings
}
