//! `windlass render` on plain manifests, charts and jsonnet.

pub mod bounds;
mod chart_cache;
pub mod chart_server;
mod confined;
mod declared;
mod deployed;
mod helm;
mod jsonnet;
mod kustomize;
mod plain;
pub mod sops;
mod tanka;
mod variables;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Run, TestApp};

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

/// Runs the calling test again with a home of its own, for what the library reads from there or keeps there. Returns
/// whether this is that run.
fn has_own_home() -> bool {
    const INNER: &str = "WINDLASS_TEST_HAS_OWN_HOME";
    if std::env::var_os(INNER).is_some() {
        return true;
    }
    let home = TestApp::offline();
    let again = Run::new(std::env::current_exe().unwrap(), home.dir()).env(INNER, "1").arg("--exact");
    again.arg(std::thread::current().name().unwrap()).succeeds().stdout_has("1 passed");
    false
}

fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}
