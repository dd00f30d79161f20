//! The forms in which a program writes a value.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use windlass_manifest::Node;

const IN_A_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const IN_A_FORM: &AsciiSet = &IN_A_QUERY.remove(b'*').add(b'~');

/// The spellings of a value: as it is, encoded, and quoted by the server or by a template.
pub fn spellings(plain: &str) -> Vec<String> {
    let trimmed = plain.trim();
    let mut spellings = vec![trimmed.to_owned(), STANDARD.encode(plain)];
    if !trimmed.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        spellings.extend(quoted(trimmed));
        for escapes in [IN_A_QUERY, IN_A_FORM] {
            let in_url = utf8_percent_encode(trimmed, escapes).to_string();
            spellings.extend([in_url.replace("%20", "+"), in_url]);
        }
    }
    spellings.extend(as_a_number(trimmed));
    spellings.sort();
    spellings.dedup();
    spellings
}

fn quoted(text: &str) -> [String; 6] {
    let in_json = |text: &str| {
        let json = Node::from(text).to_json();
        json[1..json.len() - 1].to_owned()
    };
    let json = in_json(text);
    [
        // A server's message may quote JSON.
        in_json(&json),
        // Go escapes these three in JSON too.
        json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e"),
        json,
        // YAML and SQL double a single quote, and a shell leaves the quotes for it.
        text.replace('\'', "''"),
        text.replace('\'', r"'\''"),
        text.replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('"', "&#34;")
            .replace('\'', "&#39;"),
    ]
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
