//! What admission rejects now, and may accept after an earlier write of the same plan.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::{TestApp, eventually};

/// Denies each Service that the ConfigMap `listed` does not name, unless its namespace has the label `free`.
/// Returns the policy and its binding.
fn deny_unlisted_services(app: &TestApp) -> [Value; 2] {
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "$APP"}, "spec": spec});
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["services"]});
    let policy = json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "object.metadata.name == params.data.key", "message": "not listed"}]});
    let binding = json!({"policyName": "$APP", "validationActions": ["Deny"],
        "paramRef": {"name": "listed", "namespace": "$APP", "parameterNotFoundAction": "Deny"},
        "matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "$APP"},
            "matchExpressions": [{"key": "free", "operator": "DoesNotExist"}]}}});
    let objects = [object("ValidatingAdmissionPolicy", policy), object("ValidatingAdmissionPolicyBinding", binding)];
    app.kubectl_apply(&documents(&objects));
    let attempt = || app.kubectl("create service clusterip probe --tcp 80 --dry-run=server").run();
    eventually("the policy is in force", || attempt().stderr.contains("not listed").then_some(()));
    objects
}

#[test]
fn a_policy_refuses_the_plan_unless_an_earlier_write_is_one_that_it_reads() {
    let app = TestApp::shared();
    app.deploy(&[config_map("listed", "none")], "");
    deny_unlisted_services(&app);

    let late = |object: Value| object.argo("sync-wave", "1");
    for objects in [
        [config_map("listed", "none"), config_map("unrelated", ""), late(service("web"))],
        [late(config_map("listed", "web")), config_map("unrelated", ""), service("web")],
    ] {
        app.objects(&objects).apply().fails().stderr_has("not listed");
        assert_eq!(app.try_get("configmap/unrelated"), None);
    }
    app.deploy(&[config_map("listed", "web"), service("web")], "").stdout_has("may accept it after ConfigMap/listed");
    let free = namespace("$APP").with("/metadata/labels/free", "yes");
    app.deploy(&[free, config_map("listed", "web"), service("other")], "").stdout_has("after Namespace/");
}

#[test]
fn a_change_of_the_binding_may_cure_its_denial() {
    let app = TestApp::shared();
    app.deploy(&[config_map("listed", "none")], "");
    let [_, binding] = deny_unlisted_services(&app);
    let relaxed = binding.with("/spec/validationActions", json!(["Warn"]));
    app.deploy(&[config_map("listed", "none"), relaxed, service("web")], "").stdout_has("it depends on Validating");
}

#[test]
fn a_policy_that_leaves_the_app_does_not_keep_out_the_release_that_removes_it() {
    let app = TestApp::shared();
    app.deploy(&[config_map("listed", "none")], "");
    let [policy, binding] = deny_unlisted_services(&app);
    app.deploy(&[config_map("listed", "none"), policy, binding], "");
    app.deploy(&[config_map("listed", "none"), service("web")], "").stdout_has("goes first");
}

#[test]
fn a_pod_waits_for_the_defaults_and_the_class_that_come_with_it() {
    let app = TestApp::shared();
    app.kubectl("create quota cpu --hard limits.cpu=4").succeeds();
    app.wait_for("resourcequota/cpu", "/status/used/limits.cpu", "0");
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"},
        "spec": {"containers": [{"name": "main", "image": "one:1"}]}});
    app.objects(&[config_map("early", ""), pod.clone().argo("sync-wave", "1")]);
    app.apply().fails().stderr_has("must specify limits.cpu");
    assert_eq!(app.record(), None);

    let defaults = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "defaults"},
        "spec": {"limits": [{"type": "Container", "default": {"cpu": "1"}}]}});
    app.deploy(&[defaults.clone(), pod.clone()], "").stdout_has("it depends on LimitRange/defaults");
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "$APP"},
        "value": 1});
    let second = pod.with("/metadata/name", "two").with("/spec/priorityClassName", "$APP");
    app.deploy(&[defaults, class, second], "").stdout_has("it depends on PriorityClass/");
}

#[test]
fn a_policy_that_denies_the_record_is_got_past_only_if_it_is_the_apps_own() {
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "$APP"}, "spec": spec});
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]});
    let policy = |expression: &str| {
        let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
        object("ValidatingAdmissionPolicy", spec)
    };
    let binding = json!({"policyName": "$APP", "validationActions": ["Deny"],
        "matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "$APP"}}}});
    let binding = object("ValidatingAdmissionPolicyBinding", binding);
    let await_denial = |app: &TestApp| {
        let attempt = || app.kubectl("annotate configmap windlass.$APP a=b --dry-run=server").run();
        eventually("the policy is in force", || attempt().stderr.contains("denied request").then_some(()));
    };

    let app = TestApp::shared();
    app.deploy(&[policy("false")], "");
    app.kubectl_apply(&binding.to_string());
    await_denial(&app);
    app.windlass("suspend $APP -n $APP").succeeds();
    await_denial(&app);
    app.objects(&[policy("false"), config_map("a", "")]).apply().fails().stderr_has("denied request");
    app.deploy(&[policy("1 > 2")], "").says("refuses the app's record");
    assert_eq!(app.get("validatingadmissionpolicy/$APP")["spec"]["matchConditions"], Value::Null);
    app.plan().arg("--exit-code").succeeds();

    app.kubectl("annotate validatingadmissionpolicy/$APP windlass.dev/primary-resource-").succeeds();
    await_denial(&app);
    app.windlass("resume $APP -n $APP").fails().stderr_has("has denied it");
}
