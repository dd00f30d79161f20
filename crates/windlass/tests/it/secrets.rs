//! No secret value is printed: old or new, plain or base64, whatever the command and whatever goes wrong.

mod planted;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::sources::sops::Vault;
use crate::support::{Outcome, TestApp};

const OLD: &str = "old-marker-7391";
const NEW: &str = "new-marker-2846";
const FOREIGN: &str = "foreign-marker-5502";

#[track_caller]
fn discreet(outcome: Outcome) -> Outcome {
    let spellings =
        [OLD, NEW, FOREIGN].into_iter().flat_map(|value| [value.into(), STANDARD.encode(value).replace('=', "")]);
    spellings.fold(outcome, |outcome, value: String| outcome.never_says(&value))
}

fn every_preview(app: &TestApp, flags: &str) -> Vec<Outcome> {
    let commands = ["plan", "plan -o json", "plan -o markdown", "diff", "diff -o json"];
    commands
        .map(|command| discreet(app.windlass(&format!("{command} manifests --app $APP -n $APP {flags}")).run()))
        .into()
}

fn using(value: &str) -> Vec<Value> {
    let url = format!("postgres://app:{value}@db/shop");
    vec![
        secret("login", value),
        config_map("url", &url),
        deployment("web", "web:1").in_container("args", json!([STANDARD.encode(value)])),
    ]
}

#[test]
fn changes_are_shown_without_their_values() {
    let app = TestApp::shared();
    // kubectl leaves the values in an annotation.
    app.kubectl_apply(&documents(&using(OLD)));
    app.objects(&using(NEW));
    let previews = every_preview(&app, "");
    assert!(previews[0].stdout.contains("data.key: changed (hidden)"), "{}", previews[0]);
    assert!(previews[3].stdout.contains("+  key: (hidden) (after)"), "{}", previews[3]);
    every_preview(&app, "--client-side");
    app.plan().args("--out saved.plan").succeeds();
    discreet(app.program("cat").arg("saved.plan").succeeds());
    discreet(app.apply().args("-o json").succeeds());
    discreet(app.kubectl("get configmap/windlass.$APP -o yaml").succeeds());

    app.patch("secret/login", json!({"stringData": {"key": OLD}}));
    discreet(app.apply().arg("--fail-on-conflict").fails()).stderr_has("conflict with kubectl-patch");
    app.objects(&[config_map("url", "none"), secret("another", NEW)]);
    every_preview(&app, "");
    discreet(app.delete().succeeds());
}

#[test]
fn errors_do_not_quote_values() {
    let app = TestApp::shared();
    app.deploy(&[secret("frozen", OLD).with("/immutable", true)], "");
    let docker = secret("pull", "")
        .with("/type", "kubernetes.io/dockerconfigjson")
        .with("/stringData", json!({".dockerconfigjson": NEW}));
    let in_yaml = |rest: &str| format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\n{rest}\n");
    for yaml in [
        documents(&[secret("frozen", NEW).with("/immutable", true)]),
        documents(&[docker]),
        documents(&[secret("s", "").with("/data/raw", NEW)]),
        documents(&[secret("s", "").with("/stringData", NEW)]),
        documents(&[secret("s", "").with("/stringData/key", json!([NEW]))]),
        documents(&[secret("s", "").with("/stringDta/key", NEW)]),
        documents(&[secret("s", NEW), service("web").with("/spec/type", NEW)]),
        documents(&[secret("s", OLD), secret("s", NEW)]),
        in_yaml(&format!("stringData:\n  key: \"{NEW}")),
        in_yaml(&format!("stringData:\n  key: {NEW}: x")),
        in_yaml(&format!("stringData:\n  key: *{NEW}")),
        in_yaml(&format!("stringData:\n  key: !!int {NEW}")),
    ] {
        discreet(app.manifests(&yaml).apply().args("-o json").fails());
    }
}

#[test]
fn logs_are_masked_even_for_a_secret_from_outside_the_app() {
    let app = TestApp::shared();
    app.kubectl_apply(&secret("foreign", FOREIGN).to_string());
    let leaky = job("leaky").in_container("envFrom", json!([{"secretRef": {"name": "foreign"}}]));
    let leaky = leaky.simulating("exit-code", "1").simulating("log", &format!("tried {NEW} and {FOREIGN}"));
    discreet(app.objects(&[secret("login", NEW), leaky]).apply().fails()).stderr_has("log: tried *** and ***");
    discreet(app.windlass("status $APP -n $APP -o json").succeeds()).stdout_has("tried ***");
}

#[test]
fn a_variable_from_a_secret_is_masked_in_names_and_keys_and_long_after_it_has_left() {
    const VALUE: &str = "tok3n-of-the-app";
    let app = TestApp::shared();
    app.kubectl_apply(&secret("vars", VALUE).to_string());
    app.project(&[json!({"name": "a", "varsFrom": [{"kind": "Secret", "name": "vars"}], "prune": false})]);
    let keyed = config_map("keyed", "").with("/data/${key}", "x");
    app.source("a", &[config_map("left", "x-${key}"), config_map("x-${key}", ""), config_map("keyed", "")]);
    app.windlass("apply --yes").succeeds().stdout_has("ConfigMap/x-***").never_says(VALUE);
    app.windlass("status a").succeeds().never_says(VALUE);
    for wrong in [config_map("a", "").with("/metadata/namespace", "${key}"), config_map("a", "").with("/${key}", 1)] {
        app.source("a", &[wrong]).windlass("plan").fails().stderr_has("***").never_says(VALUE);
    }
    app.source("a", &[config_map("x-${key}", ""), keyed]);
    for command in ["plan", "plan -o json", "diff"] {
        app.windlass(command).run().stdout_has("keyed").never_says(VALUE);
    }
    app.kubectl("delete configmap").arg(format!("x-{VALUE}")).succeeds();
    app.source("a", &[config_map("keyed", "")]).windlass("apply --yes").succeeds();
    app.project(&[json!({"name": "a"})]).windlass("diff").run().exits(1).stdout_has("name: left").never_says(VALUE);
}

#[test]
fn what_a_chart_looks_up_in_a_secret_is_masked() {
    let app = TestApp::shared();
    app.kubectl_apply(&secret("theirs", "looked-up-value").to_string());
    app.write("manifests/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
    let template = r#"{{ (lookup "v1" "Secret" .Release.Namespace "theirs").data.key | b64dec }}"#;
    app.write(
        "manifests/templates/c.yaml",
        &format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c\ndata:\n  a: x-{template}"),
    );
    app.windlass("diff manifests --app $APP -n $APP").run().exits(1).stdout_has("a: x-***");
}

#[test]
fn a_value_that_becomes_secret_begins_no_revision_and_stays_masked_once_it_has_left() {
    let app = TestApp::shared();
    app.kubectl_apply(&secret("vars", OLD).to_string());
    app.source("a", &[config_map("a", "x-${key}"), job("migrate").argo("hook", "PreSync")]);
    app.project(&[json!({"name": "a", "vars": {"key": OLD}})]).deploy_project();
    let job = app.uid("job/migrate");

    app.project(&[json!({"name": "a", "varsFrom": [{"kind": "Secret", "name": "vars"}]})]);
    app.windlass("plan --exit-code").succeeds();
    app.deploy_project().never_says("revision 2");
    assert_eq!(app.uid("job/migrate"), job);

    app.source("a", &[config_map("a", "plain")]).project(&[json!({"name": "a"})]);
    discreet(app.windlass("plan").succeeds()).stdout_has("x-***");
}

#[test]
fn a_chart_fails_without_what_it_has_made_of_a_secret() {
    let app = TestApp::shared();
    app.kubectl_apply(&secret("theirs", "looked-up-value").to_string());
    app.write("manifests/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
    let value = r#"(lookup "v1" "Secret" .Release.Namespace "theirs").data.key | b64dec | upper"#;
    app.write("manifests/templates/c.yaml", &format!(r#"{{{{ fail (print "cannot use " ({value}) " here") }}}}"#));
    app.plan().fails().stderr_has("cannot use (hidden) here");
}

#[test]
fn a_piece_that_a_replacement_cuts_from_a_secret_is_masked() {
    let app = TestApp::shared();
    app.objects(&[secret("login", "lemontree/melonfield"), config_map("piece", "x")]);
    let source = json!({"kind": "Secret", "fieldPath": "stringData.key", "options": {"delimiter": "/", "index": 1}});
    let target = json!({"select": {"kind": "ConfigMap"}, "fieldPaths": ["data.key"]});
    let kustomization = json!({"resources": ["app.yaml"], "replacements": [{"source": source, "targets": [target]}]});
    app.write("manifests/kustomization.yaml", &kustomization.to_string());
    app.windlass("diff manifests --app $APP -n $APP").run().exits(1).stdout_has("key: '***'").never_says("melon");
}

#[test]
fn a_secret_in_the_key_of_a_list_is_masked_in_paths() {
    let app = TestApp::shared();
    app.kubectl_apply(&secret("vars", OLD).with("/stringData/pin", "48151").to_string());
    app.project(&[json!({"name": "a", "varsFrom": [{"kind": "Secret", "name": "vars"}]})]);
    let with_port =
        |name: &str, port: &str| [service("web").with("/spec/ports", json!([{"name": name, "port": port}]))];
    app.source("a", &with_port("a", "${pin}")).deploy_project();
    app.source("a", &with_port("b", "${pin}")).windlass("plan").succeeds().stdout_has("spec.ports[***/TCP].name");
    discreet(app.source("a", &with_port("b", "${key}")).windlass("plan").fails()).stderr_has("spec.ports[***");
}

#[test]
fn values_that_are_encrypted_after_their_release_are_followed_too() {
    let vault = Vault::new(TestApp::shared());
    let app = &vault.app;
    app.write("manifests/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
    app.write("manifests/templates/c.yaml", &config_map("c", "{{ upper .Values.license }}").to_string());
    let run = |command: &str| vault.windlass(&format!("{command} manifests --app $APP -n $APP --values v.yaml"));
    app.write("v.yaml", &format!("license: {OLD}"));
    run("apply --yes").succeeds();
    vault.encrypt("v.yaml", &format!("license: {OLD}"), "");
    run("apply --yes").succeeds().never_says("revision 2");
    app.patch("configmap/c", json!({"data": {"key": "x"}}));
    let plan = run("plan").env("WINDLASS_LOG", "debug").succeeds().stdout_has("data.key: changed (hidden)");
    plan.never_says(&OLD.to_uppercase()).stderr_has("sops subcommand").never_says("helm subcommand");
}
