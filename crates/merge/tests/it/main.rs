#![cfg(test)]

mod corpus;
mod json_patch;
mod schema;

use windlass_manifest::Node;

/// A tree written as JSON.
macro_rules! node {
    ($($json:tt)+) => { windlass_manifest::Node::from(serde_json::json!($($json)+)) };
}
pub(crate) use node;

fn parse(json: &str) -> Node {
    serde_json::from_str(json).unwrap()
}
