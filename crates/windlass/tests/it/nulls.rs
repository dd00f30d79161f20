//! What a null or an empty map in a manifest does to the fields of others.

use serde_json::{Value, json};

use crate::fixtures::{Edit, config_map, deployment, secret};
use crate::support::TestApp;

#[test]
fn a_null_or_an_empty_map_leaves_the_keys_of_others() {
    let app = TestApp::shared();
    let release = |number: usize, data: &Value| {
        let with_data = |name| {
            secret(name, "")
                .with("/stringData", Value::Null)
                .with("/data", data.clone())
                .with("/metadata/labels/n", number.to_string())
        };
        let workload = deployment("web", "web:1").with("/spec/template/spec/nodeSelector", json!({}));
        app.deploy(&[with_data("patched"), with_data("applied"), workload], "--no-wait");
    };
    release(0, &json!({}));
    app.patch("secret/patched", json!({"stringData": {"key": "x"}}));
    let theirs =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "applied"}, "stringData": {"key": "x"}});
    app.kubectl("apply --server-side --field-manager server -f -").stdin(theirs.to_string()).succeeds();
    app.patch("deployment/web", json!({"spec": {"template": {"spec": {"nodeSelector": {"zone": "a"}}}}}));

    let ours = json!({"ours": "eQ=="});
    for (number, data) in (1..).zip([json!({}), json!(null), ours.clone(), json!({}), ours, json!(null)]) {
        release(number, &data);
        for name in ["secret/patched", "secret/applied"] {
            let live = &app.get(name)["data"];
            assert_eq!((&live["key"], &live["ours"]), (&json!("eA=="), &data["ours"]), "{name} at release {number}");
        }
    }
    assert_eq!(app.get("deployment/web")["spec"]["template"]["spec"]["nodeSelector"], json!({"zone": "a"}));
}

#[test]
fn a_null_in_a_map_of_strings_is_empty_except_on_the_client_side() {
    for (flags, want) in [("", json!({"blank": "", "kept": "x"})), ("--client-side", json!({"kept": "x"}))] {
        let app = TestApp::shared();
        let settings = |blank: Value| config_map("settings", "").with("/data", json!({"blank": blank, "kept": "x"}));
        app.deploy(&[settings("x".into())], flags);
        app.deploy(&[settings(Value::Null)], flags);
        assert_eq!(app.get("configmap/settings")["data"], want);
    }
}
