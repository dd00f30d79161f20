//! Salted hashes, as `htpasswd` and `bcrypt` make them.

use sha2::{Digest, Sha256};

/// Each try at the usual cost takes some 60 ms.
pub(super) const MOST_TRIES: usize = 32;
/// Each step of the cost doubles the time. Charts hash at 10.
const HIGHEST_COST: u32 = 12;

fn cost(hash: &str) -> Option<u32> {
    hash.split('$').nth(2)?.parse().ok().filter(|cost| *cost <= HIGHEST_COST)
}

pub(super) fn covers(hash: &str, password: &str) -> bool {
    cost(hash).is_some() && bcrypt::verify(password, hash).unwrap_or(false)
}

/// A hash like `rendered`, of another password. Its salt is drawn from `rendered`, so each plan makes the same.
pub(super) fn rehashed(rendered: &str, password: &str) -> Option<String> {
    let salt = *Sha256::digest(rendered).first_chunk()?;
    let hash = bcrypt::hash_with_salt(password, cost(rendered)?, salt).ok()?;
    Some(hash.format_for_version(bcrypt::Version::TwoA))
}
