use serde_json::{Value, json};

use super::helm::write_chart;
use super::jsonnet::{evaluate, render_expression};
use super::{config_map, example, names, objects};
use crate::support::TestApp;

fn namespaces(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| object["metadata"]["namespace"].as_str().unwrap_or("")).collect()
}

#[test]
fn the_example_renders_each_environment() {
    let app = TestApp::offline();
    let production = objects(app.windlass("render").arg(example("jsonnet/environments/production")));
    assert_eq!(
        (names(&production), namespaces(&production)),
        ("Deployment/shop Service/shop".into(), vec!["shop-production"; 2])
    );
    assert_eq!(production[0]["spec"]["replicas"], 3);
    let staging = objects(app.windlass("render --tla-str tag=9").arg(example("jsonnet/environments/staging")));
    assert_eq!(staging[0]["spec"]["template"]["spec"]["containers"][0]["image"], "nginx:9");
}

#[test]
fn an_environment_gives_imports_and_defaults() {
    let app = TestApp::offline();
    app.write("jsonnetfile.json", "{}");
    let spec = json!({"kind": "Environment", "spec": {"namespace": "ns", "resourceDefaults": {"labels": {"a": "env", "b": "env"}}}});
    app.write("envs/prod/spec.json", &spec.to_string());
    for file in ["envs/prod/1", "lib/1", "lib/2", "envs/prod/vendor/2", "envs/prod/vendor/3", "vendor/3", "vendor/4"] {
        app.write(&format!("{file}.libsonnet"), "std.thisFile");
    }
    app.write(
        "vendor/x/all.libsonnet",
        "[import '1.libsonnet', import '2.libsonnet', import '3.libsonnet', import '4.libsonnet']",
    );
    let program = "local new(kind, more={}) = {apiVersion: 'v1', kind: kind, metadata: {name: 'n'} + more};
        [new('Probe', {labels: {a: 'own'}}) {spec: import 'x/all.libsonnet', env: (import 'tk').env.metadata.name},
         new('Secret', {namespace: 'own'}), new('Namespace'), new('Wide', {annotations: {'tanka.dev/namespaced': 'false'}})]";
    app.write("envs/prod/main.jsonnet", program);
    let rendered = objects(app.windlass("render envs/prod"));
    assert_eq!(namespaces(&rendered), ["ns", "own", "", ""]);
    assert_eq!(
        rendered[0]["spec"],
        json!(["envs/prod/1", "lib/2", "envs/prod/vendor/3", "vendor/4"].map(|it| it.to_owned() + ".libsonnet"))
    );
    assert_eq!(
        (&rendered[0]["env"], &rendered[0]["metadata"]["labels"]),
        (&json!("envs/prod"), &json!({"a": "own", "b": "env"}))
    );
}

#[test]
fn one_inline_environment_is_chosen() {
    let app = TestApp::offline();
    let program = "function(names) [{apiVersion: 'tanka.dev/v1alpha1', kind: 'Environment', metadata: {name: name},
        spec: {namespace: name}, data: {it: {apiVersion: 'v1', kind: 'Secret', metadata: {name: 's'}}}} for name in names]";
    app.write("main.jsonnet", program);
    assert_eq!(namespaces(&objects(app.windlass("render . --tla-code names=['eu']"))), ["eu"]);
    let several = || app.windlass("render . --tla-code names=['eu','eu-2','us-1']");
    several().fails().stderr_has("there is us-1").stderr_has("--tanka-env");
    several().args("--tanka-env asia").fails().stderr_has("0 inline");
    assert_eq!(namespaces(&objects(several().args("--tanka-env eu"))), ["eu"]);
    assert_eq!(namespaces(&objects(several().args("--tanka-env us"))), ["us-1"]);
}

#[test]
fn native_functions() {
    let cases = [
        ("parseJson", r#"'{"a": [1]}'"#, json!({"a": [1]})),
        ("parseYaml", "'a: 1'", json!([{"a": 1}])),
        (
            "manifestJsonFromJson",
            r#"'{"b":[1.0, {}],"a" : "[\\",\\\\"}', 1"#,
            json!("{\n \"b\": [\n  1.0,\n  {}\n ],\n \"a\": \"[\\\",\\\\\"\n}\n"),
        ),
        (
            "manifestYamlFromJson",
            "std.toString({a: {b: [{c: {d: 'no'}}]}})",
            json!("a:\n    b:\n        - c:\n            d: \"no\"\n"),
        ),
        ("escapeStringRegex", "'a.b-[c]'", json!(r"a\.b-\[c\]")),
        ("regexMatch", "'^a+', 'aab'", json!(true)),
        ("regexSubst", "'(a+)', 'aab a', '<${1}>'", json!("<aa>b <a>")),
        ("sha256", "''", json!("e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855")),
    ];
    let app = TestApp::offline();
    let calls = cases.each_ref().map(|(name, arguments, _)| format!("std.native('{name}')({arguments})"));
    assert_eq!(evaluate(&app, &format!("[{}]", calls.join(","))), json!(cases.map(|(.., want)| want)));
    render_expression(&app, "std.native('regexMatch')('(', 1)")
        .fails()
        .stderr_has("regexMatch: the regular expression");
}

#[test]
fn helm_template_renders_a_chart_beside_its_caller() {
    let app = TestApp::offline();
    write_chart(&app, "lib/charts/c", "shop", "");
    app.write("lib/charts/c/templates/random.yaml", &(config_map("random") + "data: {a: x{{ randAlpha 20 }} }"));
    let options = "calledFrom: std.thisFile, namespace: 'ns', values: {a: [1, 'yes']}, kubeVersion: 'v1.29.0', apiVersions: ['x.example/v1']";
    app.write(
        "lib/shop.libsonnet",
        &format!("function() std.native('helmTemplate')('r', './charts/c', {{{options}}})"),
    );
    app.write("main.jsonnet", "local shop = import 'lib/shop.libsonnet'; [shop() {config_map_shop+: {data+: {more: 'x'}}}, shop().config_map_random]");
    let want = json!({"version": "1.0.0", "values": r#"{"a":[1,"yes"]}"#, "release": "r ns false", "cluster": "v1.29.0 true", "more": "x"});
    let rendered = objects(app.windlass("render ."));
    assert_eq!((names(&rendered), &rendered[1]["data"]), ("ConfigMap/random ConfigMap/shop".into(), &want));
}

/// The default keys are our own work; with a `nameFormat` they come from helm's `snakecase`.
#[test]
fn helm_template_names_objects_as_tanka_does() {
    let app = TestApp::offline();
    let pieces = ["a", "web", "2", "10", "-", ".", ":", "s3", "k8s"];
    let kinds =
        ["ConfigMap", "HTTPRoute", "APIService", "EC2NodeClass", "S3Bucket", "Ipv4Pool", "IPv6", "K8sThing", "VPC"];
    let object = |n: usize| {
        let name = [n, n / 9, n / 81].map(|digit| pieces[digit % 9]).concat();
        format!("---\n{{apiVersion: v1, kind: {}, metadata: {{name: 'n-{n}-x{name}'}}}}\n", kinds[n % 11 % 9])
    };
    write_chart(&app, "c", "shop", "");
    app.write("c/templates/many.yaml", &(0..729).map(object).collect::<String>());
    let keys = |format: &str| {
        format!(
            "std.objectFields(std.native('helmTemplate')('r', 'c', {{calledFrom: std.thisFile, nameFormat: '{format}'}}))"
        )
    };
    let (ours, helms) = (keys(""), keys(r#"{{ print .kind "_" .metadata.name | snakecase }}"#));
    let differences =
        format!("local a = {ours}, b = {helms}; [std.length(a), std.setDiff(a, b)[:9], std.setDiff(b, a)[:9]]");
    assert_eq!(evaluate(&app, &differences), json!([730, [], []]));
    render_expression(&app, &keys("same")).fails().stderr_has("two objects get the key `same`");
}

#[test]
fn kustomize_build_renders_a_kustomization_beside_its_caller() {
    let app = TestApp::offline();
    app.write("k/kustomization.yaml", "namePrefix: new-\nresources: [a.yaml]");
    app.write("k/a.yaml", &config_map("a"));
    let built = evaluate(&app, "std.native('kustomizeBuild')('k', {calledFrom: std.thisFile})");
    assert_eq!(built["config_map_new_a"]["metadata"]["name"], "new-a");
}
