//! Chooses among plain, quoted and literal style for a string, and folds long lines.

use std::fmt::Write;

use super::input::SEPARATORS;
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

#[derive(Clone, Copy)]
pub(super) struct Placement {
    /// Where the string starts.
    pub column: usize,
    /// Where its further lines start, which is `step` past its parent.
    pub indent: usize,
    pub step: usize,
    pub folds: bool,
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
    // Unquoted, this would be read back as a merge.
    let style = if key == "<<" { Style::Double } else { style_of(key) };
    if style != Style::Plain && key.contains(|c| is_break(c) || matches!(c, '\r' | '\u{85}')) {
        return false;
    }
    inline(key, style, None, out);
    true
}

/// Writes `text` and ends the line.
pub(super) fn value(text: &str, placement: Placement, out: &mut String) {
    match style_of(text) {
        Style::Literal => literal(text, placement, out),
        style => {
            inline(text, style, Some(placement), out);
            out.push('\n');
        }
    }
}

/// Tabs and everything past U+FFFF are among these.
pub(super) fn needs_escape(character: char) -> bool {
    character == '\u{feff}' || !matches!(character, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}')
}

pub(super) fn is_break(character: char) -> bool {
    character == '\n' || SEPARATORS.contains(&character)
}

pub(super) fn is_plain(text: &str) -> bool {
    style_of(text) == Style::Plain
}

fn style_of(text: &str) -> Style {
    // One pass without branches tells the common string, which needs no closer look.
    let mut unusual = false;
    let mut has_break = false;
    let mut has_sign = false;
    for byte in text.bytes() {
        has_break |= byte == b'\n';
        unusual |= !(b' '..=b'~').contains(&byte) & (byte != b'\n');
        has_sign |= (byte == b':') | (byte == b'#');
    }
    if unusual && text.contains(needs_escape) {
        Style::Double
    } else if unusual && text.contains(SEPARATORS) {
        style_with_separators(text)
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

fn style_with_separators(text: &str) -> Style {
    let lines = || text.split(is_break);
    let space_before_break = lines().rev().skip(1).any(|line| line.ends_with(' '));
    let (style, loses_space) = match text.contains('\n') {
        true => (Style::Literal, text.ends_with(' ')),
        false => (Style::Single, lines().skip(1).any(|line| line.starts_with(' '))),
    };
    if space_before_break || loses_space { Style::Double } else { style }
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

fn inline(text: &str, style: Style, placement: Option<Placement>, out: &mut String) {
    match style {
        Style::Plain => folded(text, placement, out),
        Style::Single => single_quoted(text, placement, out),
        Style::Double | Style::Literal => double_quoted(text, placement, out),
    }
}

fn single_quoted(text: &str, placement: Option<Placement>, out: &mut String) {
    out.push('\'');
    for (index, line) in text.replace('\'', "''").split_inclusive(SEPARATORS).enumerate() {
        let words = line.trim_end_matches(SEPARATORS);
        let placement =
            placement.map(|at| Placement { column: if index == 0 { at.column + 1 } else { at.indent }, ..at });
        if index > 0 && !words.is_empty() {
            pad(placement.map_or(0, |at| at.indent), out);
        }
        folded(words, placement, out);
        out.push_str(&line[words.len()..]);
    }
    out.push('\'');
}

/// Breaks lines at spaces that stand alone between two words.
fn folded(text: &str, placement: Option<Placement>, out: &mut String) {
    let Some(Placement { mut column, indent, folds: true, .. }) = placement else { return out.push_str(text) };
    let mut rest = text;
    let is_ascii = text.is_ascii();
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
        rest = &rest[at + 1..];
        column = indent;
    }
    out.push_str(rest);
}

fn double_quoted(text: &str, placement: Option<Placement>, out: &mut String) {
    // kustomize escapes every character of a string that opens with a byte order mark.
    let escape_all = text.starts_with('\u{feff}');
    let mut column = placement.map_or(0, |placement| placement.column) + 1;
    let mut after_space = true;
    out.push('"');
    for (at, character) in text.char_indices() {
        let start = out.len();
        if escape_all || matches!(character, '"' | '\\') || is_break(character) || needs_escape(character) {
            escape(character, out);
            column += out.len() - start;
        } else if let Some(Placement { indent, folds: true, .. }) = placement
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
        after_space = character == ' ';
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

fn literal(text: &str, Placement { indent, step, .. }: Placement, out: &mut String) {
    out.push('|');
    if text.starts_with(|c| c == ' ' || is_break(c)) {
        out.extend(char::from_digit(step as u32, 10));
    }
    let unbroken = text.strip_suffix(is_break);
    out.push_str(match unbroken {
        None => "-\n",
        Some(rest) if rest.is_empty() || rest.ends_with(is_break) => "+\n",
        Some(_) => "\n",
    });
    let mut write_line = |line: &str| {
        if !line.starts_with(is_break) {
            pad(indent, out);
        }
        out.push_str(line);
    };
    // Searching for one byte is much the faster.
    if text.is_ascii() {
        for line in text.split_inclusive('\n') {
            write_line(line);
        }
    } else {
        for line in text.split_inclusive(is_break) {
            write_line(line);
        }
    }
    if unbroken.is_none() {
        out.push('\n');
    }
}
