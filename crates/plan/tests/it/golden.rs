//! Whole plans, compared with the files in `tests/golden`. Set WINDLASS_UPDATE_PLANS=1 to write those anew.
//!
//! A case is `NAME.yaml`, and its plan is `NAME.plan.yaml`: the JSON plan and any errors, without empty fields.

use std::path::Path;
use std::{env, fs};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{FileName, Node, Object};
use windlass_plan::{ClusterIdentity, Goal, Manifests, Options};

use crate::Cluster;

/// Plans a case. Every field of its file is optional:
///
/// | field | holds |
/// |---|---|
/// | `foreign` | objects that another tool has created |
/// | `applied` | the manifests of an earlier apply |
/// | `manifests` | the manifests to plan |
/// | `goal`, `options` | as in the JSON plan |
fn plan(case: &Node) -> Value {
    let manifests = |field| Manifests { objects: objects(case, field), ..Manifests::default() };
    let mut cluster = Cluster::default();
    for object in objects(case, "foreign") {
        cluster.add(object);
    }
    if case.get("applied").is_some() {
        let (earlier, errors) = cluster.try_plan(&manifests("applied"), Goal::Apply, Options::default());
        assert_eq!(errors, []);
        cluster.execute(&earlier);
    }
    let goal = setting(case, "goal").unwrap_or(Goal::Apply);
    let (plan, errors) = cluster.try_plan(&manifests("manifests"), goal, setting(case, "options").unwrap_or_default());
    if errors.is_empty() { json!(plan.document(&ClusterIdentity::default())) } else { json!({"errors": errors}) }
}

fn objects(case: &Node, field: &str) -> Vec<Object> {
    case.items_at(&[field]).iter().cloned().map(Object).collect()
}

fn setting<T: DeserializeOwned>(case: &Node, field: &str) -> Option<T> {
    Some(serde_json::from_str(&case.get(field)?.to_json()).unwrap())
}

fn remove_empty_fields(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                remove_empty_fields(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                remove_empty_fields(field);
            }
            fields.retain(|_, field| ![json!(null), json!(false), json!(""), json!([]), json!({})].contains(field));
        }
        _ => {}
    }
}

#[test]
fn plans_match_their_golden_files() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden");
    let mut compared = 0;
    for entry in fs::read_dir(&directory).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if name.ends_with(".plan.yaml") {
            continue;
        }
        let path = directory.join(&name);
        let case = yaml::parse(&fs::read_to_string(&path).unwrap(), FileName::new(&name), Dialect::Kubectl).unwrap();
        let mut plan = plan(&case[0]);
        remove_empty_fields(&mut plan);
        let found = yaml::write_wide(&plan.into());
        let golden = path.with_extension("plan.yaml");
        if env::var_os("WINDLASS_UPDATE_PLANS").is_some() {
            fs::write(&golden, &found).unwrap();
        }
        let is_same = fs::read_to_string(&golden).is_ok_and(|wanted| wanted == found);
        assert!(is_same, "the plan of {name} has changed; WINDLASS_UPDATE_PLANS=1 accepts it:\n{found}");
        compared += 1;
    }
    assert!(compared > 0);
}
