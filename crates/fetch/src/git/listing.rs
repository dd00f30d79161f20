//! Reads what `git ls-remote` has listed.

use std::collections::HashMap;

use windlass_manifest::Diagnostic;

use super::transfer::is_commit;
use crate::Revision;
use crate::versions::{Range, Version};

/// Finds the commit that `wanted` stands for. The revision has none if the listing lacks the name.
pub(super) fn revision_in(listing: &str, wanted: &str) -> Revision {
    let commits: HashMap<_, _> = references(listing).collect();
    // These are in git's own order of preference. For a tag, the suffix `^{}` gives what it points to.
    for prefix in ["", "refs/", "refs/tags/", "refs/heads/"] {
        for suffix in ["^{}", ""] {
            if let Some(commit) = commits.get(format!("{prefix}{wanted}{suffix}").as_str()) {
                return Revision { name: wanted.into(), id: commit.to_string() };
            }
        }
    }
    Revision { name: wanted.into(), id: String::new() }
}

pub(super) fn highest_tag(listing: &str, range: &Range) -> Result<Revision, Diagnostic> {
    let tags = references(listing).filter_map(|(name, _)| name.strip_prefix("refs/tags/"));
    let tag = range.highest(tags, Version::with_three_numbers)?;
    Ok(revision_in(listing, &format!("refs/tags/{tag}")))
}

/// The name and the commit of each line.
fn references(listing: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = listing.lines().filter_map(|line| line.split_once('\t'));
    lines.filter(|(commit, _)| is_commit(commit)).map(|(commit, name)| (name, commit))
}
