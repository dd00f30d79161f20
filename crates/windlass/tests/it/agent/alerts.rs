//! The Alerts and Providers of an included Flux repository.

use serde_json::json;

use super::receiver::{OK, Receiver};
use super::rig::Agent;
use crate::fixtures::*;
use crate::includes::{URL, document, kustomization};
use crate::support::TestApp;

/// An Alert in four lines, with a Provider of the same name.
fn alert(name: &str, provider: &str, more: &str) -> String {
    let head =
        format!("apiVersion: notification.toolkit.fluxcd.io/v1beta3, metadata: {{name: {name}, namespace: $APP}}");
    let alert = format!("{{{head}, kind: Alert, spec: {{providerRef: {{name: {name}}}, {more}}}}}");
    format!("---\n{{{head}, kind: Provider, spec: {{{provider}}}}}\n---\n{alert}\n")
}

fn include(app: &TestApp, documents: &[String]) {
    let head = format!("apiVersion: windlass.dev/v1\nkind: Project\nworkingTree: [{{url: '{URL}'}}]");
    app.write("windlass.yaml", &format!("{head}\ninclude: [{{flux: sync}}]\n"));
    app.write("sync/all.yaml", &documents.concat());
}

#[test]
fn each_alert_hears_of_its_own_sources_in_the_form_of_its_provider() {
    let (app, receiver) = (TestApp::shared(), Receiver::start(|_| OK));
    let (url, other) = (&receiver.url, TestApp::offline());
    other.source("far", &[config_map("far", "1")]).push();
    let data = json!({"address": format!("{url}/signed"), "token": "the-key", "headers": "X-Team: shop"});
    app.kubectl_apply(&secret("signed", "").with("/stringData", data).to_string());
    app.kubectl_apply(&secret("git", "").with("/stringData", json!({"password": "t0ken"})).to_string());
    let at = |service: &str, path: &str| format!("type: {service}, address: '{url}/{path}'");
    let all = "eventSources: [{kind: Kustomization, name: '*'}]";
    let of_shop = "eventSources: [{kind: Kustomization, name: shop, matchLabels: {only: withStar}}]";
    let of_shop_and_far =
        "eventSources: [{kind: Kustomization, name: shop}, {kind: Kustomization, name: far, namespace: far}]";
    let of_fetches = "eventSources: [{kind: GitRepository, name: '*', namespace: flux-system}]";
    let documents = [
        alert("fetches", &at("generic", "fetches"), of_fetches),
        kustomization("shop", "shop", "targetNamespace: $APP"),
        kustomization("broken", "broken", "targetNamespace: $APP"),
        document(
            "GitRepository",
            "far/far",
            &format!("url: 'file://{}', ref: {{branch: main}}", other.remote().display()),
        ),
        document(
            "Kustomization",
            "far/far",
            "sourceRef: {kind: GitRepository, name: far}, path: far, targetNamespace: $APP",
        ),
        alert(
            "signed",
            "type: generic-hmac, secretRef: {name: signed}",
            &format!("{of_shop}, eventMetadata: {{env: prod}}"),
        ),
        alert("errors", &at("generic", "errors"), &format!("{all}, eventSeverity: error")),
        alert("picky", &at("generic", "picky"), &format!("{all}, exclusionList: ['typo\\.yaml']")),
        alert("quiet", &at("generic", "quiet"), &format!("{all}, suspend: true")),
        alert(
            "labelled",
            &at("generic", "quiet"),
            "eventSources: [{kind: Kustomization, name: '*', matchLabels: {a: b}}]",
        ),
        alert("slack", &format!("{}, channel: ops, username: flux", at("slack", "slack")), of_shop),
        alert("teams", &at("msteams", "teams"), &format!("{of_shop}, summary: the shop")),
        alert("status", &format!("{}, secretRef: {{name: git}}", at("github", "org/shop")), of_shop_and_far),
        alert("tenant", &at("generic", "quiet"), "eventSources: [{kind: GitRepository, name: far, namespace: far}]"),
    ];
    include(&app, &documents);
    app.source("shop", &[config_map("shop", "1")]).write("broken/typo.yaml", "kind: [");
    let commit = app.push();
    let agent = Agent::start(&app, app.agent().args("--ref main"));

    let signed = receiver.gets("/signed", &[]);
    let object = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
        "namespace": app.name, "name": "shop"});
    assert_eq!(signed.json["involvedObject"], object);
    assert_eq!([&signed.json["severity"], &signed.json["reason"]], ["info", "ReconciliationSucceeded"]);
    assert_eq!(signed.json["metadata"], json!({"env": "prod", "revision": format!("main@sha1:{commit}")}));
    assert_eq!(signed.headers["x-signature"], format!("sha256={}", app.hmac("the-key", &signed.body)));
    assert_eq!([&signed.headers["x-team"], &signed.headers["gotk-component"]], ["shop", "kustomize-controller"]);
    assert!(!signed.headers.contains_key("authorization"));
    receiver.gets("/errors", &["ReconciliationFailed", r#""name":"broken""#, r#""severity":"error""#]);
    receiver.gets("/picky", &[r#""name":"shop""#]);
    receiver.gets("/slack", &["Applied shop", r#""channel":"ops""#, r#""username":"flux""#]);
    receiver.gets("/teams", &["Applied shop", "summary: the shop"]);
    let status = receiver.gets("/api/v3/repos/org/shop/statuses/", &[&commit, "success"]);
    assert_eq!([text(&status.json["context"]), &status.headers["authorization"]], ["windlass/status", "Bearer t0ken"]);
    assert_eq!(status.json["description"], "1 app is in sync", "the other is from another repository");
    agent.says("Applied", "ConfigMap/far");
    app.write("windlass.yaml", "apps: [");
    receiver.gets("/fetches", &["BadCommit", r#""kind":"GitRepository""#, &app.push()]);
    agent.stop();
    let counts = ["/signed", "/errors", "/picky", "/slack", "/teams", "/quiet"].map(|path| receiver.posts(path).len());
    assert_eq!(counts, [1, 1, 1, 1, 1, 0]);
}

#[test]
fn an_alert_that_cannot_be_honoured_is_only_a_warning_at_its_line() {
    let app = TestApp::offline();
    let documents = [
        alert("pager", "type: pagerduty", ""),
        alert("pattern", "type: generic", "exclusionList: ['(']"),
        alert("proxied", "type: generic, proxySecretRef: {name: a}", ""),
        alert("lonely", "type: generic", "").replacen("name: lonely", "name: other", 1),
        kustomization("shop", "shop", ""),
    ];
    include(&app, &documents);
    let mut outcome = app.source("shop", &[config_map("shop", "1")]).windlass("apps").succeeds().stdout_has("shop");
    for (line, words) in [
        (2, "a Provider of the type `pagerduty` is not supported"),
        (8, "this is no regular expression"),
        (10, "proxySecretRef"),
        (16, "is not among the rendered objects"),
    ] {
        outcome = outcome.stderr_has(&format!("sync/all.yaml:{line}")).stderr_has(words);
    }
}
