//! The forms in which a secret value turns up.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use windlass_manifest::Node;

use super::SHORTEST_INSIDE_WORDS;

/// The spellings of a value: as it is, encoded, quoted by the server or by a template, and line by line in a log.
pub(super) fn spellings(plain: &str) -> Vec<String> {
    let trimmed = plain.trim();
    let mut spellings = vec![plain.to_owned(), trimmed.to_owned(), STANDARD.encode(plain)];

    let json = Node::from(plain).to_json();
    let in_json = &json[1..json.len() - 1];
    spellings.push(in_json.to_owned());
    // Go escapes these three in JSON too.
    spellings.push(in_json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e"));

    spellings.push(html_escaped(plain));
    // YAML doubles a single quote within single quotes.
    spellings.push(plain.replace('\'', "''"));
    let in_url = percent_encoded(trimmed);
    spellings.push(in_url.replace("%20", "+"));
    spellings.push(in_url);
    spellings.extend(as_helm_prints(plain));

    // Within a longer text's base64, such as that of `user:password`, a value has one of three alignments.
    for bytes in (0..3).filter_map(|skipped| trimmed.as_bytes().get(skipped..)) {
        let encoded = STANDARD.encode(&bytes[..bytes.len() / 3 * 3]);
        if encoded.len() >= SHORTEST_INSIDE_WORDS {
            spellings.push(encoded);
        }
    }
    spellings.extend(plain.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_INSIDE_WORDS).map(String::from));
    spellings
}

fn html_escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&#34;").replace('\'', "&#39;")
}

fn percent_encoded(text: &str) -> String {
    let mut encoded = String::new();
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) {
            encoded.push(char::from(byte));
        } else {
            encoded.push_str(&format!("%{byte:02X}"));
        }
    }
    encoded
}

/// A large number as Helm prints it. Helm reads every number as a float, and gives a large one an exponent.
fn as_helm_prints(text: &str) -> Option<String> {
    let number = text.parse::<u64>().ok().filter(|number| *number >= 1_000_000)?;
    let scientific = format!("{:e}", number as f64);
    scientific.split_once('e').map(|(digits, exponent)| format!("{digits}e+{exponent:0>2}"))
}

/// Where the words of `value` stand in `text` with any white space between them, as they do once YAML has folded them.
pub(super) fn folded_in(text: &str, value: &str) -> Vec<Range<usize>> {
    let Some(first_word) = value.split_whitespace().next() else { return Vec::new() };
    let match_from = |start: usize| {
        let mut rest = &text[start + first_word.len()..];
        for word in value.split_whitespace().skip(1) {
            rest = rest.strip_prefix(char::is_whitespace)?.trim_start().strip_prefix(word)?;
        }
        Some(start..text.len() - rest.len())
    };
    text.match_indices(first_word).filter_map(|(start, _)| match_from(start)).collect()
}
