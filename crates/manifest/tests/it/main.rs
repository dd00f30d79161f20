#![cfg(test)]

mod corpus;
mod differential;
mod generate;
mod mutation;
mod read;
mod write;

use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{Diagnostic, FileName, Node};

fn parse(text: &str, dialect: Dialect) -> Result<Vec<Node>, Diagnostic> {
    yaml::parse(text, FileName::new("test.yaml"), dialect)
}

/// How many cases a seeded test runs: `usual`, times WINDLASS_FUZZ_SCALE.
fn cases(usual: u64) -> std::ops::Range<u64> {
    0..usual * std::env::var("WINDLASS_FUZZ_SCALE").map_or(1, |scale| scale.parse().unwrap())
}
