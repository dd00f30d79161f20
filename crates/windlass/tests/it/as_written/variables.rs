//! The type that a variable gets from its field.

use serde_json::{Value, json};

use crate::fixtures::{CONTAINER, widget, widget_crd};
use crate::support::TestApp;

const FLAGS: &str = r#"--var N=3 --var TAG=1.10 --var ON=true --var JSON={"a":1}"#;

fn rendered(app: &TestApp, source: &str, kind: &str) -> Value {
    let text = app.windlass(&format!("render {source} {FLAGS}")).succeeds().stdout;
    let file = windlass_manifest::FileName::new("output");
    let objects = windlass_manifest::yaml::parse(&text, file, windlass_manifest::yaml::Dialect::Kubectl).unwrap();
    serde_json::to_value(objects.iter().find(|object| object.str_at(&["kind"]) == Some(kind))).unwrap()
}

#[test]
fn quotes_keep_a_spelling_in_every_kind_of_source() {
    let app = TestApp::offline();
    let release =
        "apiVersion: x.test/v1\nkind: X\nmetadata:\n  name: ${N}\nspec:\n  a: '${TAG}'\n  b: '${N}'\n  c: ${TAG}\n";
    app.write("plain/x.yaml", release);
    app.write("chart/Chart.yaml", "{apiVersion: v2, name: x, version: 1.0.0}");
    app.write("chart/templates/x.yaml", release);
    app.write("k/x.yaml", &release.replace("'${TAG}'", "latest"));
    let merge = r#"{apiVersion: x.test/v1, kind: X, metadata: {name: x}, spec: {a: "${TAG}"}}"#;
    let patches = json!([{"target": {"kind": "X"}, "patch": merge},
        {"target": {"kind": "X"}, "patch": "- {op: test, path: /kind, value: X}"}]);
    app.write("k/kustomization.yaml", &json!({"resources": ["x.yaml"], "patches": patches}).to_string());
    app.write(
        "x.jsonnet",
        "{apiVersion: 'x.test/v1', kind: 'X', metadata: {name: '${N}'}, spec: {a: '${TAG}', b: '${N}', c: 1.1}}",
    );
    for source in ["plain", "chart", "k", "x.jsonnet"] {
        let object = rendered(&app, source, "X");
        assert_eq!(object["metadata"]["name"], "3", "{source}");
        assert_eq!(object["spec"], json!({"a": "1.10", "b": 3, "c": 1.1}), "{source}");
    }
}

#[test]
fn a_workload_keeps_its_strings() {
    let app = TestApp::offline();
    app.manifests(
        "apiVersion: windlass.dev/v1\nkind: Workload\nmetadata: {name: web, labels: {n1: ${N}}}\nspec:
  image: web:1
  replicas: '${N}'
  env: {A: ${TAG}, B: ${JSON}, C: '${NONE:=}'}
  container: {args: [${ON}], tty: ${ON}}
  patches: [{kind: Deployment, merge: {metadata: {annotations: {a: ${TAG}}}}}]",
    );
    let object = rendered(&app, "manifests", "Deployment");
    let container = object.pointer(CONTAINER).unwrap();
    assert_eq!([0, 1, 2].map(|index| &container["env"][index]["value"]), ["1.10", r#"{"a":1}"#, ""]);
    assert_eq!((&container["args"], &container["tty"]), (&json!(["true"]), &json!(true)));
    assert_eq!(
        (&object["metadata"]["labels"]["n1"], &object["metadata"]["annotations"]["a"]),
        (&json!("3"), &json!("1.10"))
    );
    assert_eq!(object["spec"]["replicas"], 3);
}

#[test]
fn a_custom_resource_goes_by_its_definition_wherever_that_is() {
    let definer = TestApp::shared();
    let mut definition = widget_crd();
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["size"] =
        json!({"type": "string"});
    definer.deploy(&[definition, widget("first", "${N}")], FLAGS);
    assert_eq!(rendered(&definer, "manifests", "Widget")["spec"]["size"], "3");

    let app = TestApp::shared();
    let mut second = widget("second", "${ON}");
    second["apiVersion"] = format!("{}.test/v1", definer.name).into();
    app.deploy(&[second], FLAGS);
    assert_eq!(app.get(&format!("widgets.{}.test/second", definer.name))["spec"]["size"], "true");
}
