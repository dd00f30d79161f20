//! Gives a value other letters and digits, and keeps the shape that a template may check or parse.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use windlass_manifest::decode_data;

use crate::patterns::replace_each;

/// A value in disguise. A template may parse a block of PEM, or decode base64 once more, so those stay valid.
pub fn disguise(bytes: &[u8]) -> Vec<u8> {
    match str::from_utf8(bytes) {
        Ok(text) if text.starts_with("-----BEGIN ") => [bytes, b"\n"].concat(),
        Ok(text) if let Some(inner) = encoded_text(text) => STANDARD.encode(disguise(&inner)).into(),
        _ => bytes.iter().copied().map(shifted).collect(),
    }
}

/// A value in disguise, for a place in a file. Escapes, numbers, hexadecimal digits and PEM's frame stay valid.
pub fn disguise_in_text(text: &str) -> String {
    if let Some(inner) = encoded_text(text) {
        return STANDARD.encode(disguise_in_text(&String::from_utf8_lossy(&inner)));
    }
    if text.starts_with("-----BEGIN ") && text.trim().contains('\n') {
        let lines = text.split_inclusive('\n');
        return lines
            .map(|line| if line.starts_with("-----") { line.into() } else { disguise_in_text(line) })
            .collect();
    }
    let is_hex = text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let mut disguised = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => {
                let length = if characters.as_str().starts_with('u') { 5 } else { 1 };
                disguised.extend([character].into_iter().chain(characters.by_ref().take(length)));
            }
            '9' => disguised.push('1'),
            'f' if is_hex => disguised.push('a'),
            'F' if is_hex => disguised.push('A'),
            _ if character.is_ascii() => disguised.push(shifted(character as u8).into()),
            'é' => disguised.push('è'),
            _ => disguised.push('é'),
        }
    }
    // A value of nothing but punctuation must differ too.
    if disguised == text && !text.trim().is_empty() { "x".repeat(text.len()) } else { disguised }
}

/// `text` with what stands at each of the places in disguise.
pub fn disguise_places(text: &str, places: Vec<Range<usize>>) -> String {
    replace_each(text, places, disguise_in_text)
}

fn encoded_text(text: &str) -> Option<Vec<u8>> {
    let is_text =
        |bytes: &Vec<u8>| bytes.len() >= 8 && bytes.iter().all(|c| c.is_ascii_graphic() || c.is_ascii_whitespace());
    decode_data(text).filter(is_text)
}

/// The next letter or digit.
pub fn shifted(byte: u8) -> u8 {
    match byte {
        b'z' | b'Z' => byte - 25,
        b'9' => b'0',
        _ if byte.is_ascii_alphanumeric() => byte + 1,
        _ => byte,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disguise_differs_and_stays_valid() {
        for (text, want) in [
            ("Zz9-a", "Aa1-b"),
            ("905", "116"),
            ("0f-9F", "1a-1A"),
            ("-----BEGIN A-----\nxy\n-----END A-----", "-----BEGIN A-----\nyz\n-----END A-----"),
            (r"a\nb\u0026c", r"b\nc\u0026d"),
            ("!?#", "xxx"),
            ("жé", "éè"),
        ] {
            assert_eq!(disguise_in_text(text), want);
        }
    }
}
