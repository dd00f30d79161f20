//! The releases of a helmfile, through the real program.

use serde_json::{Value, json};

use super::CHART;
use crate::support::TestApp;

const HELMFILE: &str = r#"=== helmfile.yaml.gotmpl
environments:
  default: {values: [{extra: {enabled: false}, other: {}, size: 1}]}
  prod: {values: [{extra: {enabled: true}, other: {}, size: 3}]}
---
releases:
- name: web
  namespace: shop
  chart: ./chart
  needs: [data/db, extra]
  values: [web.yaml.gotmpl, {b: {c: inline, own: no}}]
  set: [{name: d, value: "x,y"}, {name: list, values: [1, b]}, {name: text, file: text}]
  setString: [{name: e, value: "1"}]
- {name: db, namespace: data, chart: ./chart}
- {name: extra, namespace: shop, chart: ./chart, condition: extra.enabled}
- {name: unset, namespace: shop, chart: ./chart, condition: other.enabled}
- {name: gone, namespace: shop, chart: ./chart, installed: false}
=== web.yaml.gotmpl
size: {{ .Values.size }}
b: {a: file, c: file, bare: no, quoted: 'no', day: 2020-01-01}
=== text
line
"#;

#[test]
fn releases_have_the_values_that_helmfile_gives_them_and_the_order_of_their_needs() {
    let app = TestApp::offline();
    app.files(CHART).files(HELMFILE).including("include: [{helmfile: .}]");
    assert_eq!(app.outline(), ["db", "web<db"]);
    app.including("include: [{helmfile: helmfile.yaml.gotmpl, environment: prod}]");
    assert_eq!(app.outline(), ["db", "extra", "web<db<extra"]);
    assert_eq!(
        app.apps()[2]["from"],
        json!({"kind": "Release", "namespace": "shop", "name": "web", "file": "helmfile.yaml.gotmpl", "line": 6})
    );

    let oracle = app
        .program("helmfile")
        .env("HELMFILE_UPGRADE_NOTICE_DISABLED", "true")
        .args("-e prod -l name=web template --skip-deps --skip-needs");
    let printed = oracle.succeeds().stdout;
    let quoted = printed.lines().find_map(|line| line.strip_prefix("data: {values: ")?.strip_suffix(" }")).unwrap();
    let want: Value = serde_json::from_str(&serde_json::from_str::<String>(quoted).unwrap()).unwrap();
    assert_eq!((&want["size"], &want["b"]["bare"]), (&json!(3), &json!(false)));
    assert_eq!(app.values_of("web"), want);

    app.including("include: [{helmfile: ., environment: qa}]")
        .windlass("apps")
        .fails()
        .stderr_has("the environment qa");
}

#[test]
fn an_encrypted_file_is_decrypted_here_and_never_shown() {
    let app = TestApp::shared();
    let releases = "=== helmfile.yaml\nreleases: [{name: web, namespace: $APP, chart: ./chart, values: [{word: plain}], secrets: [s.yaml]}]\n";
    app.files(CHART)
        .files(releases)
        .files("=== s.yaml\nword: open-sesame\n")
        .including("include: [{helmfile: helmfile.yaml}]");
    app.program("age-keygen").args("-o key").succeeds();
    let recipient = app.program("age-keygen").args("-y key").succeeds().stdout;
    app.program("sops").args(&format!("--encrypt --in-place --age {recipient} s.yaml")).succeeds();
    let with_key = |line: &str| app.windlass(line).env("SOPS_AGE_KEY_FILE", app.dir().join("key"));
    with_key("diff").run().stdout_has("word").never_says("sesame");
    with_key("apply --yes").succeeds().never_says("sesame");
    assert_eq!(app.get("configmap/web")["data"]["values"], r#"{"word":"open-sesame"}"#);
}

#[test]
fn the_files_of_a_directory_go_in_their_order_and_keep_their_own_secrets() {
    let app = TestApp::offline();
    app.files(CHART).including("include: [{helmfile: .}]");
    app.program("age-keygen").args("-o key").succeeds();
    let recipient = app.program("age-keygen").args("-y key").succeeds().stdout;
    for name in ["a", "b", "c"] {
        let release = format!("releases: [{{name: {name}, chart: ../chart, secrets: [../{name}.yaml]}}]");
        app.files(&format!("=== helmfile.d/{name}.yaml\n{release}\n=== {name}.yaml\nword: of-{name}\n"));
        app.program("sops").args(&format!("--encrypt --in-place --age {recipient} {name}.yaml")).succeeds();
    }
    assert_eq!(app.outline(), ["a", "b<a", "c<b"]);
    for name in ["a", "b", "c"] {
        let render = app.windlass(&format!("render --decrypt --app {name}"));
        render.env("SOPS_AGE_KEY_FILE", app.dir().join("key")).succeeds().stdout_has(&format!("of-{name}"));
    }
}

#[test]
fn what_would_give_another_result_is_refused() {
    let app = TestApp::offline();
    let releases = "=== helmfile.yaml\nreleases:\n\
        - {name: hooked, chart: ./chart, hooks: [{events: [presync], command: 'true'}]}\n\
        - {name: vault, chart: ./chart, values: [{a: 'ref+echo://a'}]}\n\
        - {name: far, chart: ./chart, kubeContext: other}\n- {name: fine, chart: ./chart}\n";
    app.files(CHART).files(releases).including("clusters: [{name: eu}]\ninclude: [{helmfile: ., cluster: eu}]");
    for (name, words) in
        [("hooked", "`hooks` is not supported"), ("vault", "`ref+`"), ("far", "its kubeContext is other")]
    {
        app.has_problem(name, words);
    }
    assert_eq!(app.rendered("fine").len(), 1);
    app.files(&format!("{releases}helmDefaults: {{args: [--debug, --kube-context=prod]}}\n"));
    app.has_problem("fine", "has --kube-context");
}
