#![cfg(test)]

mod comparing;
mod corpus;
mod custom;
mod fixtures;
mod json_patch;
mod manifests;
mod ownership;
mod properties;
mod repairs;
mod schema;

use windlass_manifest::yaml::Dialect;
use windlass_manifest::{FileName, Node};

/// A tree written as JSON.
macro_rules! node {
    ($($json:tt)+) => { windlass_manifest::Node::from(serde_json::json!($($json)+)) };
}
pub(crate) use node;

fn parse(json: &str) -> Node {
    serde_json::from_str(json).unwrap()
}

fn yaml(text: &str) -> Node {
    windlass_manifest::yaml::parse(text, FileName::new("test.yaml"), Dialect::Kubectl).unwrap().remove(0)
}
