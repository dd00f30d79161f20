//! Ranges in the dialect of the Go library Masterminds/semver. The tests compare them with Helm's `semverCompare`.

use std::str::FromStr;

use windlass_manifest::Diagnostic;

use super::{Version, split};

/// Alternatives, in each of which all terms must hold.
#[derive(Clone, Debug)]
pub struct Range(Vec<Vec<Term>>);

/// One comparison, such as `>=1.2`.
#[derive(Clone, Debug)]
struct Term {
    operator: Operator,
    /// The version, with zeros for the numbers that are left open.
    bound: Version,
    /// How many numbers are given. It is 2 for both `1.2` and `1.2.x`.
    given: usize,
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Is,
    IsNot,
    Above,
    Below,
    AtLeast,
    AtMost,
    Tilde,
    Caret,
}

/// Each spelling stands before those that it starts with.
const SPELLINGS: [(&str, Operator); 11] = [
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("!=", Operator::IsNot),
    ("~>", Operator::Tilde),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("=", Operator::Is),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
];

impl Range {
    /// A prerelease fits only an alternative that names a prerelease.
    pub fn admits(&self, version: &Version) -> bool {
        self.0.iter().any(|terms| {
            let is_considered = !version.is_prerelease() || terms.iter().any(|term| term.bound.is_prerelease());
            is_considered && terms.iter().all(|term| term.holds_for(version))
        })
    }

    /// Picks the tag with the highest version in the range. Tags in which `read` finds no version are skipped.
    pub(crate) fn highest<'a>(
        &self,
        tags: impl Iterator<Item = &'a str>,
        read: impl Fn(&str) -> Option<Version>,
    ) -> Result<&'a str, Diagnostic> {
        let mut versions: Vec<_> = tags.filter_map(|tag| Some((read(tag)?, tag))).collect();
        versions.sort();
        if let Some((_, tag)) = versions.iter().rfind(|(version, _)| self.admits(version)) {
            return Ok(tag);
        }
        Err(Diagnostic::error("no tag is in that range").hint(match versions.last() {
            Some((_, tag)) => format!("the highest version is {tag}"),
            None => "no tag is a version, such as 1.2.3".into(),
        }))
    }
}

impl FromStr for Range {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        text.split("||").map(terms).collect::<Option<_>>().map(Self).ok_or_else(|| {
            Diagnostic::error(format!("`{}` is no range of versions", text.escape_debug()))
                .hint("write it as for Helm, such as 1.x or `>=1.2.0 <2`")
        })
    }
}

/// Reads terms that spaces or commas part.
fn terms(text: &str) -> Option<Vec<Term>> {
    let mut terms = Vec::new();
    let mut rest = text.trim();
    loop {
        let spelt = SPELLINGS.iter().find_map(|(spelling, operator)| Some((*operator, rest.strip_prefix(spelling)?)));
        let (operator, after_operator) = spelt.unwrap_or((Operator::Is, rest));
        let (version, after_version) = first_word(after_operator);
        rest = after_version;
        if spelt.is_none()
            && let ("-", after_hyphen) = first_word(rest)
        {
            let (last, after_last) = first_word(after_hyphen);
            terms.extend([Term::new(Operator::AtLeast, version)?, Term::new(Operator::AtMost, last)?]);
            rest = after_last;
        } else {
            terms.push(Term::new(operator, version)?);
        }
        if rest.is_empty() {
            return Some(terms);
        }
        rest = rest.strip_prefix(',').unwrap_or(rest).trim_start();
    }
}

/// Splits off what comes before the next space or comma.
fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    let (word, rest) = text.split_at(text.find(|c: char| c.is_whitespace() || c == ',').unwrap_or(text.len()));
    (word, rest.trim_start())
}

impl Term {
    fn new(operator: Operator, version: &str) -> Option<Self> {
        let (parts, prerelease) = split(version)?;
        let mut numbers = [0; 3];
        let mut given = 0;
        for (index, part) in parts.into_iter().enumerate() {
            if matches!(part, "x" | "X" | "*") {
                continue;
            }
            let number = part.parse().ok()?;
            // A number after an open one has no effect.
            if given == index {
                numbers[index] = number;
                given += 1;
            }
        }
        Some(Self { operator, bound: Version { numbers, prerelease }, given })
    }

    fn holds_for(&self, version: &Version) -> bool {
        let bound = &self.bound;
        let by_first = |count: usize| version.numbers[..count].cmp(&bound.numbers[..count]);
        let is_within = |count: usize| version >= bound && by_first(count).is_eq();
        match (self.operator, self.given) {
            (Operator::Is, 3) => version == bound,
            (Operator::Is, given) => is_within(given),
            (Operator::IsNot, 1) => by_first(1).is_ne(),
            (Operator::IsNot, 2) => by_first(2).is_ne() || version.prerelease != bound.prerelease,
            (Operator::IsNot, _) => version != bound,
            (Operator::Above, given @ (1 | 2)) => by_first(given).is_gt(),
            (Operator::Above, _) => version > bound,
            (Operator::Below, _) => version < bound,
            (Operator::AtLeast, _) => version >= bound,
            (Operator::AtMost, 3) => version <= bound,
            (Operator::AtMost, 1) => by_first(1).is_le(),
            (Operator::AtMost, _) => by_first(2).is_le(),
            (Operator::Tilde, 3) if bound.numbers == [0; 3] => version >= bound,
            (Operator::Tilde, given) => is_within(given.min(2)),
            (Operator::Caret, 0) => is_within(3),
            // The first number that is not zero must stay.
            (Operator::Caret, given) => is_within(bound.numbers.iter().position(|n| *n > 0).map_or(given, |at| at + 1)),
        }
    }
}
