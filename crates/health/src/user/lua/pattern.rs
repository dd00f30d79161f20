//! Matches Lua's patterns, and spends each comparison from the run's budget.

use std::ops::Range;

use mlua::{Error, Result};

use crate::user::limits;

const MOST_CAPTURES: usize = 32;
/// Each repetition is a level of recursion.
const MOST_REPETITIONS: usize = 200;

pub(super) struct Pattern {
    items: Vec<Item>,
    /// The pattern matches only where the search starts.
    pub is_anchored: bool,
    /// For each capture, whether it is `()`, which gives a position.
    is_position: Vec<bool>,
}

enum Item {
    One(ByteSet),
    Repeated(Repetition),
    Open(usize),
    Close(usize),
    /// `%1`: the text of an earlier capture again.
    Again(usize),
    /// `%b()`: from the first byte to the second that balances it.
    Balanced(u8, u8),
    /// `%f[set]`: between a byte that is not in the set and one that is.
    Frontier(ByteSet),
    End,
}

struct Repetition {
    set: ByteSet,
    fewest: usize,
    most: usize,
    is_lazy: bool,
}

#[derive(Clone, Copy, Default)]
struct ByteSet([u128; 2]);

pub(super) struct Match {
    pub range: Range<usize>,
    pub captures: Vec<Capture>,
}

pub(super) enum Capture {
    Text(Range<usize>),
    Position(usize),
}

pub(super) fn spend(steps: usize) -> Result<()> {
    limits::spend(steps).map_err(Error::runtime)
}

impl Pattern {
    /// Parses a pattern. Unless `may_anchor`, a `^` at its start stands for itself, as it does for `gmatch`.
    pub fn parse(text: &[u8], may_anchor: bool) -> Result<Self> {
        let is_anchored = may_anchor && text.starts_with(b"^");
        let mut pattern = Self { items: Vec::new(), is_anchored, is_position: Vec::new() };
        let mut rest = &text[usize::from(is_anchored)..];
        let mut open = Vec::new();
        while !rest.is_empty() {
            spend(size_of::<Item>())?;
            let item = pattern.take_item(&mut rest, &mut open)?;
            pattern.items.push(item);
        }
        if !open.is_empty() {
            return Err(Error::runtime("unfinished capture"));
        }
        if pattern.items.iter().filter(|item| matches!(item, Item::Repeated(_))).count() > MOST_REPETITIONS {
            return Err(Error::runtime("pattern too complex"));
        }
        Ok(pattern)
    }

    /// Takes one item off the start of `rest`. `open` holds the captures that have begun and not ended.
    fn take_item(&mut self, rest: &mut &[u8], open: &mut Vec<usize>) -> Result<Item> {
        let (item, after): (Item, &[u8]) = match *rest {
            [b'(', after @ ..] => {
                let index = self.is_position.len();
                if index == MOST_CAPTURES {
                    return Err(Error::runtime("too many captures"));
                }
                self.is_position.push(after.starts_with(b")"));
                open.push(index);
                (Item::Open(index), after)
            }
            [b')', after @ ..] => (Item::Close(open.pop().ok_or_else(|| malformed("a `)` closes nothing"))?), after),
            [b'$'] => (Item::End, &[]),
            [b'%', b'b', first, last, after @ ..] => (Item::Balanced(*first, *last), after),
            [b'%', b'b', ..] => return Err(malformed("`%b` needs two characters")),
            [b'%', b'f', b'[', after @ ..] => {
                let (set, after) = bracketed_set(after)?;
                (Item::Frontier(set), after)
            }
            [b'%', b'f', ..] => return Err(malformed("`%f` needs a set in brackets")),
            [b'%', digit @ b'0'..=b'9', after @ ..] => {
                let index = usize::from(digit.wrapping_sub(b'1'));
                if index >= self.is_position.len() || open.contains(&index) {
                    return Err(malformed("it refers to a capture that has not ended"));
                }
                (Item::Again(index), after)
            }
            text => {
                let (set, after) = single(text)?;
                let repeated = |fewest, most, is_lazy| Item::Repeated(Repetition { set, fewest, most, is_lazy });
                match after {
                    [b'*', after @ ..] => (repeated(0, usize::MAX, false), after),
                    [b'+', after @ ..] => (repeated(1, usize::MAX, false), after),
                    [b'-', after @ ..] => (repeated(0, usize::MAX, true), after),
                    [b'?', after @ ..] => (repeated(0, 1, false), after),
                    _ => (Item::One(set), after),
                }
            }
        };
        *rest = after;
        Ok(item)
    }

    /// The first match that starts at or after `from`, and does not end at `taken_end`, where the one before did.
    pub fn search(&self, subject: &[u8], from: usize, taken_end: Option<usize>) -> Result<Option<Match>> {
        spend(self.items.len())?;
        let mut attempt = Attempt { pattern: self, subject, spans: vec![0..0; self.is_position.len()] };
        let leading = self.leading_repetition();
        let mut start = from;
        while start <= subject.len() {
            match (attempt.match_from(0, start)?, leading) {
                (Some(end), _) if Some(end) != taken_end => return Ok(Some(attempt.into_match(start..end))),
                _ if self.is_anchored => break,
                (None, Some(repetition)) => start += attempt.run_length(repetition, start)? + 1,
                _ => start += 1,
            }
        }
        Ok(None)
    }

    /// The unbounded repetition with which the pattern starts, as `.*error` does.
    ///
    /// If such a pattern fails at one place, it has tried all that a later start within the same run would. Skipping
    /// those keeps a search of a long message from taking the square of its length.
    fn leading_repetition(&self) -> Option<&Repetition> {
        if self.items.iter().any(|item| matches!(item, Item::Again(_))) {
            return None;
        }
        match self.items.iter().find(|item| !matches!(item, Item::Open(_) | Item::Close(_)))? {
            Item::Repeated(repetition) if repetition.most == usize::MAX => Some(repetition),
            _ => None,
        }
    }
}

/// The state of one search.
struct Attempt<'a> {
    pattern: &'a Pattern,
    subject: &'a [u8],
    /// What each capture holds on the path that is being tried.
    spans: Vec<Range<usize>>,
}

impl Attempt<'_> {
    /// Matches the items from `first` on at the position `at`, and returns where they end.
    fn match_from(&mut self, first: usize, mut at: usize) -> Result<Option<usize>> {
        let Self { pattern, subject, .. } = *self;
        for index in first..pattern.items.len() {
            spend(1)?;
            let length = match &pattern.items[index] {
                Item::Repeated(repetition) => return self.repeat(repetition, index + 1, at),
                Item::One(set) => (at < subject.len() && set.has(subject[at])).then_some(1),
                Item::End => (at == subject.len()).then_some(0),
                Item::Open(capture) => {
                    self.spans[*capture] = at..at;
                    Some(0)
                }
                Item::Close(capture) => {
                    self.spans[*capture].end = at;
                    Some(0)
                }
                Item::Again(capture) => {
                    let text = subject.get(self.spans[*capture].clone()).unwrap_or_default();
                    spend(text.len())?;
                    (!pattern.is_position[*capture] && subject[at..].starts_with(text)).then_some(text.len())
                }
                Item::Balanced(first, last) => balanced_length(&subject[at..], *first, *last)?,
                Item::Frontier(set) => {
                    let before = subject[..at].last().copied().unwrap_or(0);
                    let after = subject.get(at).copied().unwrap_or(0);
                    (!set.has(before) && set.has(after)).then_some(0)
                }
            };
            let Some(length) = length else { return Ok(None) };
            at += length;
        }
        Ok(Some(at))
    }

    /// Tries the items from `next` on after each length that the repetition can have at `at`.
    fn repeat(&mut self, repetition: &Repetition, next: usize, at: usize) -> Result<Option<usize>> {
        if repetition.is_lazy {
            for end in at..=self.subject.len() {
                if let Some(found) = self.match_from(next, end)? {
                    return Ok(Some(found));
                }
                if end == self.subject.len() || !repetition.set.has(self.subject[end]) {
                    break;
                }
            }
            return Ok(None);
        }
        for length in (repetition.fewest..=self.run_length(repetition, at)?).rev() {
            if let Some(found) = self.match_from(next, at + length)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn run_length(&self, repetition: &Repetition, at: usize) -> Result<usize> {
        let candidates = self.subject[at..].iter().take(repetition.most);
        let length = candidates.take_while(|byte| repetition.set.has(**byte)).count();
        spend(length)?;
        Ok(length)
    }

    fn into_match(self, range: Range<usize>) -> Match {
        let mut captures = Vec::new();
        for (span, is_position) in self.spans.into_iter().zip(&self.pattern.is_position) {
            captures.push(if *is_position { Capture::Position(span.start) } else { Capture::Text(span) });
        }
        Match { range, captures }
    }
}

fn balanced_length(text: &[u8], first: u8, last: u8) -> Result<Option<usize>> {
    if text.first() != Some(&first) {
        return Ok(None);
    }
    let mut depth = 1;
    for (index, byte) in text.iter().enumerate().skip(1) {
        spend(1)?;
        if *byte == last {
            depth -= 1;
        } else if *byte == first {
            depth += 1;
        }
        if depth == 0 {
            return Ok(Some(index + 1));
        }
    }
    Ok(None)
}

/// Parses what stands for one byte at the start of `text`, and returns it with the rest.
fn single(text: &[u8]) -> Result<(ByteSet, &[u8])> {
    match text {
        [b'.', rest @ ..] => Ok((ByteSet::default().inverted(), rest)),
        [b'[', rest @ ..] => bracketed_set(rest),
        [b'%', escaped, rest @ ..] => Ok((ByteSet::of_escape(*escaped), rest)),
        [b'%'] | [] => Err(malformed("it ends with `%`")),
        [byte, rest @ ..] => Ok((ByteSet::of_range(*byte, *byte), rest)),
    }
}

/// Parses a set from after its `[`, and returns it with what follows its `]`.
fn bracketed_set(text: &[u8]) -> Result<(ByteSet, &[u8])> {
    let is_inverted = text.starts_with(b"^");
    let text = &text[usize::from(is_inverted)..];
    // A `]` that comes first or after a `%` is a member.
    let mut end = 0;
    while end == 0 || text.get(end) != Some(&b']') {
        end += if *text.get(end).ok_or_else(|| malformed("a `]` is missing"))? == b'%' { 2 } else { 1 };
    }

    let mut set = ByteSet::default();
    let mut members = &text[..end];
    loop {
        spend(8)?;
        let (part, rest) = match members {
            [] => break,
            [b'%', escaped, rest @ ..] => (ByteSet::of_escape(*escaped), rest),
            [low, b'-', high, rest @ ..] => (ByteSet::of_range(*low, *high), rest),
            [byte, rest @ ..] => (ByteSet::of_range(*byte, *byte), rest),
        };
        set = set.with(part);
        members = rest;
    }
    Ok((if is_inverted { set.inverted() } else { set }, &text[end + 1..]))
}

fn malformed(why: &str) -> Error {
    Error::runtime(format!("malformed pattern: {why}"))
}

impl ByteSet {
    fn of_range(low: u8, high: u8) -> Self {
        let mut set = Self::default();
        for byte in low..=high {
            set.0[usize::from(byte / 128)] |= 1 << (byte % 128);
        }
        set
    }

    /// What `%` and this byte stand for: a class such as `%d`, its opposite `%D`, or the byte itself.
    fn of_escape(escaped: u8) -> Self {
        let ranges: &[u8] = match escaped.to_ascii_lowercase() {
            b'a' => b"azAZ",
            b'c' => b"\x00\x1f\x7f\x7f",
            b'd' => b"09",
            b'g' => b"!~",
            b'l' => b"az",
            b'p' => b"!/:@[`{~",
            b's' => b"\t\r  ",
            b'u' => b"AZ",
            b'w' => b"azAZ09",
            b'x' => b"afAF09",
            b'z' => b"\0\0",
            _ => return Self::of_range(escaped, escaped),
        };
        let mut set = Self::default();
        for range in ranges.chunks_exact(2) {
            set = set.with(Self::of_range(range[0], range[1]));
        }
        if escaped.is_ascii_uppercase() { set.inverted() } else { set }
    }

    fn with(self, other: Self) -> Self {
        Self([self.0[0] | other.0[0], self.0[1] | other.0[1]])
    }

    fn inverted(self) -> Self {
        Self([!self.0[0], !self.0[1]])
    }

    fn has(&self, byte: u8) -> bool {
        self.0[byte as usize / 128] >> (byte % 128) & 1 == 1
    }
}
