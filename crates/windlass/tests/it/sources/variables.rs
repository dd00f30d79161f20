//! `--var` and `--image`.

use serde_json::json;

use super::{config_map, objects};
use crate::support::TestApp;

const DEPLOYMENT: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: api-${STAGE}}
spec:
  replicas: ${N}
  template:
    spec:
      initContainers: [{name: wait, image: 'registry.test:5000/shop/api@sha256:abc'}]
      containers: [{name: api, image: 'registry.test:5000/shop/api:${TAG:=1}'}, {name: proxy, image: proxy}]
";

#[test]
fn variables_are_replaced_after_the_build_and_only_when_given() {
    let app = TestApp::offline();
    app.write("k/d.yaml", DEPLOYMENT);
    app.write("k/kustomization.yaml", "resources: [d.yaml]\nconfigMapGenerator: [{name: c, literals: ['a=x${N}']}]");
    let untouched = objects(app.windlass("render k"));
    assert_eq!(untouched[1]["spec"]["replicas"], "${N}");
    let replaced = objects(app.windlass("render k --var N=2 --var STAGE=dev --var N=3"));
    assert_eq!((&replaced[1]["metadata"]["name"], &replaced[1]["spec"]["replicas"]), (&json!("api-dev"), &json!(3)));
    assert_eq!((&replaced[0]["data"]["a"], &replaced[0]["metadata"]), (&json!("x3"), &untouched[0]["metadata"]));

    app.write("other.yaml", &config_map("${NAME}"));
    let outcome = app.windlass("render k other.yaml --var STAGES=x").fails().stderr_has("did you mean `STAGES`?");
    outcome.stderr_has("k/d.yaml:3").stderr_has("k/d.yaml:5").stderr_has("other.yaml:4").stderr_has("`NAME` is not");
    app.windlass("render other.yaml --var NAME=").fails().stderr_has("has no metadata.name");
    app.windlass("render other.yaml --var A-B=SECRET").fails().stderr_has("NAME=VALUE").never_says("SECRET");
}

#[test]
fn an_image_is_set_wherever_it_stands() {
    let app = TestApp::offline();
    app.write("m/a.yaml", DEPLOYMENT);
    let pod = "{template: {spec: {containers: [{name: a, image: 'registry.test:5000/shop/api:0'}]}}}";
    app.write("m/b.yaml", &format!("{{apiVersion: x.test/v1, kind: X, metadata: {{name: x}}, spec: {{job: {pod}}}}}"));
    let spec = "{image: registry.test:5000/shop/api, replicas: ${N}, init: {image: 'registry.test:5000/shop/api:2'}}";
    let workload = format!("{{apiVersion: windlass.dev/v1, kind: Workload, metadata: {{name: w}}, spec: {spec}}}");
    app.write("m/c.yaml", &workload);
    let flags = "--var N=1 --var STAGE=dev --image registry.test:5000/shop/api=new/api:9 --image proxi=x";
    let outcome = app.windlass("render m").args(flags).succeeds().never_says("registry.test");
    assert_eq!(outcome.stdout.matches("image: new/api:9\n").count(), 5);
    outcome.stdout_has("image: proxy\n").stderr_has("no container has the image `proxi`").stderr_has("mean `proxy`");
}
