//! Semantic versions, and ranges of them as Helm, Flux and Argo CD read them.

mod range;

use std::cmp::Ordering;

pub use range::Range;

/// A version without its build metadata, which has no bearing on the order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    numbers: [u64; 3],
    prerelease: Vec<Identifier>,
}

/// A part of a prerelease. Numbers come before words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Identifier {
    Number(u64),
    Word(String),
}

impl Version {
    /// Reads a version of one to three numbers, perhaps with a leading `v`.
    pub fn parse(text: &str) -> Option<Self> {
        let (parts, prerelease) = split(text)?;
        let mut numbers = [0; 3];
        for (number, part) in numbers.iter_mut().zip(parts) {
            *number = part.parse().ok()?;
        }
        Some(Self { numbers, prerelease })
    }

    /// Reads a tag as Flux does, to which `1.2` is no version.
    pub fn with_three_numbers(text: &str) -> Option<Self> {
        if split(text)?.0.len() == 3 { Self::parse(text) } else { None }
    }

    fn is_prerelease(&self) -> bool {
        !self.prerelease.is_empty()
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        // A release comes after its prereleases.
        let own = (self.numbers, !self.is_prerelease(), &self.prerelease);
        own.cmp(&(other.numbers, !other.is_prerelease(), &other.prerelease))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Splits a version into the texts of its one to three numbers, and its prerelease.
fn split(text: &str) -> Option<(Vec<&str>, Vec<Identifier>)> {
    let mut rest = text.strip_prefix('v').unwrap_or(text);
    if let Some((start, metadata)) = rest.split_once('+') {
        identifiers(metadata)?;
        rest = start;
    }
    let mut prerelease = Vec::new();
    if let Some((start, end)) = rest.split_once('-') {
        prerelease = identifiers(end)?;
        rest = start;
    }
    let parts: Vec<_> = rest.split('.').collect();
    (parts.len() <= 3).then_some((parts, prerelease))
}

fn identifiers(text: &str) -> Option<Vec<Identifier>> {
    let identifier = |part: &str| {
        let is_valid = !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_valid.then(|| part.parse().map_or_else(|_| Identifier::Word(part.into()), Identifier::Number))
    };
    text.split('.').map(identifier).collect()
}
