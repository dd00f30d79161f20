//! `windlass render` on plain manifests, charts and jsonnet.

mod chart_server;
mod deployed;
mod helm;
mod jsonnet;
mod kustomize;
mod plain;
mod tanka;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::Run;

fn example(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(path)
}

/// The objects that a `windlass render` gives.
#[track_caller]
fn objects(render: Run) -> Vec<Value> {
    let list = render.args("-o json").succeeds().json();
    assert_eq!((list["apiVersion"].as_str(), list["kind"].as_str()), (Some("v1"), Some("List")));
    list["items"].as_array().unwrap().clone()
}

/// `Kind/name` of each, with spaces between.
fn names(objects: &[Value]) -> String {
    let name =
        |it: &Value| format!("{}/{}", it["kind"].as_str().unwrap(), it["metadata"]["name"].as_str().unwrap_or(""));
    objects.iter().map(name).collect::<Vec<_>>().join(" ")
}

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}
