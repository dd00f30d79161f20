//! Searches a text for many patterns at once.
//!
//! The patterns are kept sorted, and each place of the text is looked up among them. An automaton would take many times
//! their memory, and would have to be built anew for each value that is learnt.

use std::collections::BTreeSet;
use std::ops::{Bound, Range};

use crate::SHORTEST;

/// A longer pattern is kept in pieces of this length. That bounds each comparison, and finds a value that was cut off.
const PIECE: usize = 256;
const FILTER_WORDS: usize = 1024;

/// Texts of at least [`SHORTEST`] bytes, to be found as they are.
#[derive(Clone, Default)]
pub struct Patterns {
    sorted: BTreeSet<Box<[u8]>>,
    /// A bit for each hash of a pattern's first bytes. It spares most places the lookup.
    filter: Vec<u64>,
}

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.sorted.is_empty()
    }

    pub fn add(&mut self, pattern: &[u8]) {
        if pattern.len() < SHORTEST {
            return;
        }
        let last = &pattern[pattern.len().saturating_sub(PIECE)..];
        self.filter.resize(FILTER_WORDS, 0);
        for piece in pattern.chunks_exact(PIECE).chain([last]) {
            let (word, bit) = place_in_filter(piece);
            self.filter[word] |= bit;
            self.sorted.insert(piece.into());
        }
    }

    /// The longest pattern at each place of `text`, in order.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        self.find_where(text, Some)
    }

    /// For each place of `text`, what `accept` makes of the longest pattern there that it accepts.
    pub(crate) fn find_where(
        &self,
        text: &[u8],
        accept: impl Fn(Range<usize>) -> Option<Range<usize>>,
    ) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        if self.is_empty() {
            return found;
        }
        for start in 0..text.len().saturating_sub(SHORTEST - 1) {
            let (word, bit) = place_in_filter(&text[start..]);
            if self.filter[word] & bit == 0 {
                continue;
            }
            let mut end = text.len().min(start + PIECE);
            // What ends within the last match adds nothing to it.
            while let Some(length) = self.longest_prefix(&text[start..end])
                && found.last().is_none_or(|last| start + length > last.end)
            {
                if let Some(range) = accept(start..start + length) {
                    found.push(range);
                    break;
                }
                end = start + length - 1;
            }
        }
        found
    }

    /// The length of the longest pattern that `text` starts with.
    fn longest_prefix(&self, mut text: &[u8]) -> Option<usize> {
        while text.len() >= SHORTEST {
            let before = self.sorted.range::<[u8], _>((Bound::Unbounded, Bound::Included(text))).next_back()?;
            if text.starts_with(before) {
                return Some(before.len());
            }
            // Any pattern that fits is a start of this neighbour too.
            text = &text[..before.iter().zip(text).take_while(|(ours, theirs)| ours == theirs).count()];
        }
        None
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Patterns {
    fn from_iter<I: IntoIterator<Item = T>>(patterns: I) -> Self {
        let mut all = Self::default();
        patterns.into_iter().for_each(|pattern| all.add(pattern.as_ref()));
        all
    }
}

/// The word and the bit for the first bytes of `text`, of which there are at least [`SHORTEST`].
fn place_in_filter(text: &[u8]) -> (usize, u64) {
    let hash = u32::from_le_bytes([text[0], text[1], text[2], 0]).wrapping_mul(0x9E37_79B1) >> 16;
    (hash as usize / 64, 1 << (hash % 64))
}

/// The ranges in order and at the bounds of characters. Those that overlap or touch are joined.
pub(crate) fn joined(text: &str, mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    let mut joined: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        let range = text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end);
        match joined.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => joined.push(range),
        }
    }
    joined
}

/// `text` with `mask` in the place of each range. Ranges that overlap or touch get one mask.
pub fn replace_ranges(text: &str, ranges: Vec<Range<usize>>, mask: &str) -> String {
    replace_each(text, ranges, |_| mask.into())
}

pub(crate) fn replace_each(text: &str, ranges: Vec<Range<usize>>, replace: impl Fn(&str) -> String) -> String {
    let mut masked = String::new();
    let mut done = 0;
    for range in joined(text, ranges) {
        masked.push_str(&text[done..range.start]);
        masked.push_str(&replace(&text[range.clone()]));
        done = range.end;
    }
    masked + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_covers_what_trying_every_pattern_at_every_place_covers() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut text_of =
                |lengths: Range<usize>| String::from_iter((0..random.usize(lengths)).map(|_| random.char('a'..='c')));
            let patterns = Vec::from_iter((0..12).map(|_| text_of(3..8)));
            let text = text_of(0..80);
            let mut want = Vec::new();
            for start in 0..text.len() {
                let fitting = patterns.iter().filter(|pattern| text[start..].starts_with(*pattern));
                want.extend(fitting.map(|pattern| start..start + pattern.len()));
            }
            let found = Patterns::from_iter(&patterns).find(text.as_bytes());
            assert_eq!(joined(&text, found), joined(&text, want), "seed {seed}");
        }
    }
}
