//! Refusals that no dry run gives: by a CRD that the server does not have yet, and for an object's size.

mod oracle;

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::{Proxy, TestApp};

const SPEC: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec";

fn crd_with_keep(schema: Value) -> Value {
    widget_crd().with(&format!("{SPEC}/properties/keep"), schema.with("/type", "string").with("/maxLength", 99))
}

fn with_rule(rule: Value) -> Value {
    crd_with_keep(json!({"x-kubernetes-validations": [rule]}))
}

fn keeping(value: &str) -> Value {
    widget("orders", "small").with("/spec/keep", value)
}

#[test]
fn an_object_that_breaks_a_crd_of_the_same_apply_is_refused_without_its_value() {
    let app = TestApp::shared();
    let rule = json!({"rule": "self.endsWith('d')"});
    let on_spec = json!([{"rule": "self.keep == 'a'", "fieldPath": ".keep", "message": "is not a"}]);
    for (crd, message) in [
        (crd_with_keep(json!({"pattern": "^[0-9]+d$"})), "must match the pattern ^[0-9]+d$"),
        (crd_with_keep(json!({"format": "date"})), "must have the format date"),
        (with_rule(rule.clone()), "breaks the rule self.endsWith('d')"),
        (with_rule(rule.clone().with("/messageExpression", "'give days, not ' + self")), "give days, not ***"),
        (with_rule(rule.with("/messageExpression", "self").with("/message", "give days")), "give days"),
        (crd_with_keep(json!({})).with(&format!("{SPEC}/x-kubernetes-validations"), on_spec), "is not a"),
    ] {
        let object = "apiVersion: $APP.test/v1\nkind: Widget\nmetadata: {name: orders}\nspec:\n  keep: a fortnight\n";
        app.manifests(&format!("{crd}\n---\n{object}"));
        let refusal = app.apply().fails().stderr_has(&format!("Widget/orders: spec.keep: {message}\n"));
        refusal.stderr_has("app.yaml:7").never_says("fortnight");
    }
    let scaled = widget_crd().with(&format!("{SPEC}/properties/replicas/type"), "integer");
    let scale = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    let odd = widget("Odd", "small").with("/spec/replicas", -1).with("/metadata/labels/team", "a b");
    let refusal = app.objects(&[scaled.with("/spec/versions/0/subresources/scale", scale), odd]).apply().fails();
    refusal
        .stderr_has("metadata.name: must")
        .stderr_has("labels.team: must")
        .stderr_has("replicas: must be at least 0");
    assert_eq!(app.record(), None);
}

#[test]
fn an_update_is_judged_by_the_crd_that_is_in_force_when_it_is_written() {
    let app = TestApp::shared();
    app.deploy(&[crd_with_keep(json!({})), keeping("a week")], "");
    let strict = crd_with_keep(json!({"pattern": "^[0-9]+d$"}));
    app.objects(&[strict.clone(), keeping("a month")]).plan().fails().stderr_has("must match the pattern");
    app.plan().args("--only Widget/orders").succeeds();
    app.objects(&[strict, keeping("a week").with("/spec/size", "large")]).plan().succeeds();

    let fixed = with_rule(json!({"rule": "self == oldSelf", "message": "is fixed"}));
    app.objects(&[fixed, keeping("7d")]).plan().fails().stderr_has("spec.keep: is fixed");
    let unknown = with_rule(json!({"rule": "url(self).getScheme() == 'https'"}));
    let plan = app.objects(&[unknown, keeping("7d")]).plan().succeeds();
    plan.stdout_has("unverified: only its new CRD can judge spec.keep");
}

#[test]
fn a_field_that_the_coming_crd_calls_immutable_is_changed_by_a_replacement() {
    let app = TestApp::shared();
    app.deploy(&[crd_with_keep(json!({})), keeping("a week")], "");
    let fixed = with_rule(json!({"rule": "self == oldSelf", "message": "is immutable"}));
    app.objects(&[fixed.clone(), keeping("a week").with("/spec/size", "large")]);
    app.plan().arg("--replace-immutable").succeeds().never_says("spec.keep is immutable");

    app.objects(&[fixed, keeping("7d")]).plan().fails().stderr_has("pass --replace-immutable");
    app.plan().args("--replace-immutable --only Widget/orders").succeeds().never_says("spec.keep is immutable");
    app.apply().args("--replace-immutable --no-wait").succeeds().says("spec.keep is immutable");
}

#[test]
fn a_number_that_the_server_would_cut_down_to_32_bits_is_refused() {
    let app = TestApp::shared();
    let lasting = job("load").with("/spec/activeDeadlineSeconds", 4_294_967_297_i64);
    app.objects(&[lasting.clone().with("/spec/backoffLimit", i32::MAX)]).plan().succeeds();
    let refusal = app.objects(&[lasting.with("/spec/backoffLimit", 4_294_967_297_i64)]).plan().fails();
    refusal.stderr_has("spec.backoffLimit: must be between -2147483648 and 2147483647");
}

#[test]
fn what_a_mutating_webhook_may_mend_is_not_refused() {
    let app = TestApp::shared();
    let rule = json!({"apiGroups": ["$APP.test"], "apiVersions": ["*"], "operations": ["*"], "resources": ["widgets"]});
    let webhook = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "$APP"}, "webhooks": [{"name": "mend.example.com", "rules": [rule], "sideEffects": "None",
            "admissionReviewVersions": ["v1"], "clientConfig": {"service": {"name": "mend", "namespace": "$APP"}}}]});
    app.kubectl_apply(&documents(&[webhook]));
    let crd = crd_with_keep(json!({"pattern": "d$"})).with(&format!("{SPEC}/required"), json!(["keep"]));
    let plan = app.objects(&[crd, keeping("a week"), widget("bare", "small")]).plan().succeeds();
    plan.says("warning: Widget/orders: spec.keep: must match").never_says("is required");
}

#[test]
fn a_rejection_by_the_new_crd_is_not_tried_again() {
    let app = TestApp::shared();
    let crd = with_rule(json!({"rule": "url(self).getScheme() == 'https'", "message": "must be secure"}));
    let proxy = Proxy::plain(&app);
    app.objects(&[crd, keeping("http://a.test")]).apply().through(&proxy).fails().stderr_has("must be secure");
    let writes = proxy.take_log().into_iter().filter(|it| it.is_write() && it.path().ends_with("/widgets/orders"));
    assert_eq!(writes.filter(|request| !request.is_dry_run()).count(), 1);
}

/// The largest object that etcd takes has 1536 KiB.
#[test]
fn an_object_that_is_too_large_to_store_is_refused_and_one_that_just_fits_is_not() {
    let app = TestApp::shared();
    let heavy =
        |kib: usize| job("load").with("/spec/suspend", true).in_container("args", json!(["x".repeat(kib << 10)]));
    let free_form = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let crd = widget_crd().with(SPEC, free_form);
    // Each key is stored twice, and each `<` as six bytes.
    let keys = |count: usize| (0..count).map(|index| (format!("{index:01000}"), json!(1))).collect::<Value>();
    let wide = |count| widget("wide", &"<".repeat(100 << 10)).with("/spec/keys", keys(count));
    let noted = widget("noted", "").annotated("note", &"x".repeat(256 << 10));

    app.objects(&[crd.clone(), heavy(1537).argo("hook", "PostSync"), wide(481), noted]);
    let refusal = app.apply().fails().stderr_has("Job/load is too large to store").stderr_has("limit is 1536 KiB");
    refusal.stderr_has("Widget/wide is too large to store").stderr_has("Widget/noted: metadata.annotations");
    assert_eq!(app.record(), None);

    app.objects(&[crd.clone(), heavy(1532), wide(473)]).apply().arg("--no-wait").succeeds();
    let refusal = app.objects(&[crd, wide(481)]).plan().fails();
    refusal.stderr_has("Widget/wide is too large to store").stderr_has("pass --client-side");
    let outcome = app.apply().arg("--validate=false").fails().says("warning: Widget/wide is too large");
    outcome.stderr_has("etcdserver: request is too large");
    app.apply().args("--client-side --no-wait").succeeds();
}
