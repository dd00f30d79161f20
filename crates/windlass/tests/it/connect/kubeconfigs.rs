//! Which kubeconfig, context and namespace count.

use std::fs;

use serde_json::json;

use super::{Client, as_is, kubeconfig};
use crate::support::{TestApp, WINDLASS};

#[test]
fn the_namespace_is_the_flags_else_the_contexts() {
    let (client, second, third) = (Client::new(), TestApp::shared(), TestApp::shared());
    let mut config = kubeconfig(&client.cluster, &client.admin);
    let context = json!({"cluster": "cluster", "user": "user", "namespace": second.name});
    config["contexts"].as_array_mut().unwrap().push(json!({"name": "second", "context": context}));
    client.app.write(".kube/config", &config.to_string());

    let overridden = format!("--context second -n {}", third.name);
    for (flags, target) in [("", &client.app), ("--context second", &second), (&overridden, &third)] {
        assert_eq!(target.try_get("configmap/flags"), None);
        client.windlass("apply manifests --app $APP --yes").args(flags).succeeds();
        assert_eq!(target.get("configmap/flags")["data"]["a"], "b");
    }
    client.both_fail(|run| run.args("--context secnod")).stderr_has("secnod");
}

#[test]
fn the_flag_beats_the_variable_which_beats_the_home_directory() {
    let client = Client::new();
    client.app.write("good", &kubeconfig(&client.cluster, &client.admin).to_string());
    client.app.write("bad", &kubeconfig(&client.cluster, &json!({"token": "wrong"})).to_string());

    client.configure(&client.cluster, &client.admin);
    client.both_connect(as_is);
    client.both_connect(|run| run.env("KUBECONFIG", ""));
    client.both_fail(|run| run.env("KUBECONFIG", "bad"));
    client.both_connect(|run| run.env("KUBECONFIG", "bad").args("--kubeconfig good"));
    client.both_fail(|run| run.env("KUBECONFIG", "good").args("--kubeconfig absent")).stderr_has("absent");
}

#[test]
fn several_files_are_merged_and_the_first_to_define_a_name_wins() {
    let client = Client::new();
    let whole = kubeconfig(&client.cluster, &client.admin);
    for part in ["clusters", "users", "contexts", "current-context"] {
        client.app.write(part, &json!({"apiVersion": "v1", "kind": "Config", part: whole[part]}).to_string());
    }
    client.app.write("stranger", &json!({"users": [{"name": "user", "user": {"token": "wrong"}}]}).to_string());
    client.app.write("empty", "");
    client.app.write("unset", "{current-context: '', contexts: [{name: unused, context: {cluster: '', user: ''}}]}");

    client.both_connect(|run| {
        run.env("KUBECONFIG", "absent::empty:unset:current-context:contexts:users:stranger:clusters:")
    });
    client.both_fail(|run| run.env("KUBECONFIG", "current-context:contexts:stranger:users:clusters"));
}

#[test]
fn paths_are_relative_to_the_file_that_names_them() {
    let client = Client::new();
    let authority = fs::read_to_string(client.app.cluster().sandbox().dir().join("pki/ca.crt")).unwrap();
    let cluster = client.cluster_with(json!({"certificate-authority-data": null, "certificate-authority": "ca.crt"}));
    let mut config = kubeconfig(&cluster, &json!({"tokenFile": "token"}));
    client.app.write("two/config", &json!({"users": config["users"].take()}).to_string());
    client.app.write("two/token", client.admin["token"].as_str().unwrap());
    client.app.write("one/config", &config.to_string());
    client.app.write("one/ca.crt", &authority);
    client.both_connect(|run| run.env("KUBECONFIG", "one/config:two/config"));
}

#[test]
fn a_kubeconfig_saved_on_windows_is_read() {
    let client = Client::new();
    client.configure(&client.cluster, &client.admin);
    let yaml = client.app.program("kubectl").without_env("KUBECONFIG").args("config view --raw").succeeds().stdout;
    let text = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        fs::write(client.app.dir().join(".kube/config"), bytes).unwrap();
        client.both_connect(as_is);
    }
}

#[test]
fn the_servers_certificate_is_checked_unless_the_kubeconfig_says_not_to() {
    let client = Client::new();
    let with = |changes| client.configure(&client.cluster_with(changes), &client.admin);
    with(json!({"certificate-authority-data": null}));
    client.both_fail(as_is).stderr_has("certificate");
    with(json!({"tls-server-name": "other.example"}));
    client.both_fail(as_is).stderr_has("certificate");
    with(json!({"certificate-authority-data": null, "insecure-skip-tls-verify": true}));
    client.both_connect(as_is);
}

#[test]
fn the_servers_url_may_end_in_a_slash_and_empty_fields_are_unset() {
    let client = Client::new();
    let server = format!("{}/", client.app.cluster().sandbox().server());
    let cluster = client.cluster_with(json!({"server": server, "proxy-url": "", "tls-server-name": ""}));
    client.configure(&cluster, &json!({"token": client.admin["token"], "tokenFile": "", "as": ""}));
    client.both_connect(as_is);
}

#[test]
fn a_kubeconfig_may_come_from_a_pipe() {
    let client = Client::new();
    client.app.write("config", &kubeconfig(&client.cluster, &client.admin).to_string());
    let script = r#"cat config | "$0" plan manifests --app piped --kubeconfig /dev/stdin"#;
    client.app.program("sh").arg("-c").arg(script).arg(WINDLASS).succeeds().stdout_has("ConfigMap/flags");
}
