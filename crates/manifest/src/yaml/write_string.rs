//! Chooses among plain, quoted and literal style for a string, and folds long lines.

use std::fmt::Write;

use super::{Dialect, resolve, timestamp};

/// A line is broken at the first space past this column.
const WIDTH: usize = 80;

pub(super) const NAMED_ESCAPES: [(u8, char); 13] = [
    (b'n', '\n'),
    (b't', '\t'),
    (b'r', '\r'),
    (b'0', '\0'),
    (b'a', '\u{7}'),
    (b'b', '\u{8}'),
    (b'v', '\u{b}'),
    (b'f', '\u{c}'),
    (b'e', '\u{1b}'),
    (b'N', '\u{85}'),
    (b'_', '\u{a0}'),
    (b'L', '\u{2028}'),
    (b'P', '\u{2029}'),
];

/// The column in which a string starts, and the one in which its further lines do.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub column: usize,
    pub indent: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Plain,
    Single,
    Double,
    Literal,
}

pub(super) fn pad(mut columns: usize, out: &mut String) {
    const SPACES: &str = "                                                                ";
    while columns > SPACES.len() {
        out.push_str(SPACES);
        columns -= SPACES.len();
    }
    out.push_str(&SPACES[..columns]);
}

/// Writes `key` on one line, unless it holds a line break.
pub(super) fn simple_key(key: &str, out: &mut String) -> bool {
    let style = style_of(key);
    if style != Style::Plain && key.contains(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']) {
        return false;
    }
    inline(key, style, None, out);
    true
}

/// Writes `text` and ends the line.
pub(super) fn value(text: &str, place: Place, out: &mut String) {
    match style_of(text) {
        Style::Literal => literal(text, place.indent, out),
        style => {
            inline(text, style, Some(place), out);
            out.push('\n');
        }
    }
}

/// kustomize escapes tabs, and everything past U+FFFF. It leaves U+2028 and U+2029 bare, which YAML 1.1 reads
/// as line breaks and YAML 1.2 does not; escaped, they mean the same to all readers.
fn needs_escape(character: char) -> bool {
    match character {
        '\u{2028}' | '\u{2029}' | '\u{feff}' => true,
        '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}' => false,
        _ => true,
    }
}

fn style_of(text: &str) -> Style {
    // One pass without branches tells the common string, which needs no closer look.
    let (mut unusual, mut has_break, mut has_sign) = (false, false, false);
    for byte in text.bytes() {
        has_break |= byte == b'\n';
        unusual |= !(b' '..=b'~').contains(&byte) & (byte != b'\n');
        has_sign |= (byte == b':') | (byte == b'#');
    }
    if unusual && text.contains(needs_escape) {
        Style::Double
    } else if has_break {
        if text.ends_with(' ') || text.contains(" \n") { Style::Double } else { Style::Literal }
    } else if reads_as_another_type(text) {
        Style::Double
    } else if has_awkward_edge(text) || (has_sign && (text.contains(": ") || text.contains(" #"))) {
        Style::Single
    } else {
        Style::Plain
    }
}

fn reads_as_another_type(text: &str) -> bool {
    resolve::non_string(text, Dialect::Kubectl).is_some() || timestamp::parse(text).is_some() || is_base_60(text)
}

/// `12:30` is a number in YAML 1.1.
fn is_base_60(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit()) {
        return false;
    }
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    let is_place = |part: &str| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    whole
        .split_once(':')
        .is_some_and(|(first, places)| is_digits(first) && places.split(':').all(is_place) && is_digits(fraction))
}

fn has_awkward_edge(text: &str) -> bool {
    matches!(
        text.as_bytes(),
        [b' ' | b'#' | b',' | b'[' | b']' | b'{' | b'}' | b'&' | b'*' | b'!' | b'|' | b'>', ..]
            | [b'\'' | b'"' | b'%' | b'@' | b'`', ..]
            | [b'-' | b'?']
            | [b'-' | b'?', b' ', ..]
            | [b'-', b'-', b'-', ..]
            | [b'.', b'.', b'.', ..]
            | [.., b' ' | b':']
    )
}

fn inline(text: &str, style: Style, place: Option<Place>, out: &mut String) {
    match style {
        Style::Plain => folded(text, place, out),
        Style::Single => {
            let place = place.map(|place| Place { column: place.column + 1, ..place });
            out.push('\'');
            if text.contains('\'') {
                folded(&text.replace('\'', "''"), place, out)
            } else {
                folded(text, place, out)
            }
            out.push('\'');
        }
        Style::Double | Style::Literal => double_quoted(text, place, out),
    }
}

/// Breaks lines at spaces that stand alone between two words.
fn folded(text: &str, place: Option<Place>, out: &mut String) {
    let Some(Place { mut column, indent }) = place else { return out.push_str(text) };
    let (mut rest, is_ascii) = (text, text.is_ascii());
    while column + rest.len() > WIDTH + 1 {
        let room = (WIDTH + 1).saturating_sub(column);
        let first = if is_ascii { Some(room) } else { rest.char_indices().nth(room).map(|(at, _)| at) };
        let bytes = rest.as_bytes();
        let is_lone_space = |at: &usize| bytes[*at] == b' ' && bytes[at - 1] != b' ' && bytes[at + 1] != b' ';
        let Some(at) = first.and_then(|first| (first.max(1)..bytes.len().saturating_sub(1)).find(is_lone_space)) else {
            break;
        };
        out.push_str(&rest[..at]);
        out.push('\n');
        pad(indent, out);
        (rest, column) = (&rest[at + 1..], indent);
    }
    out.push_str(rest);
}

fn double_quoted(text: &str, place: Option<Place>, out: &mut String) {
    // kustomize escapes every character of a string that opens with a byte order mark.
    let escape_all = text.starts_with('\u{feff}');
    let mut column = place.map_or(0, |place| place.column) + 1;
    let mut after_space = true;
    out.push('"');
    for (at, character) in text.char_indices() {
        let start = out.len();
        if escape_all || matches!(character, '"' | '\\' | '\n') || needs_escape(character) {
            escape(character, out);
            column += out.len() - start;
        } else if let Some(Place { indent, .. }) = place
            && character == ' '
            && column > WIDTH
            && !after_space
            && at + 1 < text.len()
        {
            out.push('\n');
            pad(indent, out);
            column = indent;
            // Indentation would swallow a second space.
            if text[at + 1..].starts_with(' ') {
                out.push('\\');
                column += 1;
            }
        } else {
            out.push(character);
            column += 1;
        }
        after_space = character == ' ' && at > 0;
    }
    out.push('"');
}

fn escape(character: char, out: &mut String) {
    let name = NAMED_ESCAPES.iter().find(|(_, meant)| *meant == character).map(|(name, _)| char::from(*name));
    // Writing to a string cannot fail.
    let _ = match (name, character as u32) {
        (Some(name), _) => write!(out, "\\{name}"),
        _ if matches!(character, '"' | '\\') => write!(out, "\\{character}"),
        (_, code @ ..=0xff) => write!(out, "\\x{code:02X}"),
        (_, code @ ..=0xffff) => write!(out, "\\u{code:04X}"),
        (_, code) => write!(out, "\\U{code:08X}"),
    };
}

fn literal(text: &str, indent: usize, out: &mut String) {
    out.push_str(if text.starts_with([' ', '\n']) { "|2" } else { "|" });
    out.push_str(match text.as_bytes() {
        [b'\n'] | [.., b'\n', b'\n'] => "+\n",
        [.., b'\n'] => "\n",
        _ => "-\n",
    });
    for line in text.split_terminator('\n') {
        if !line.is_empty() {
            pad(indent, out);
            out.push_str(line);
        }
        out.push('\n');
    }
}
