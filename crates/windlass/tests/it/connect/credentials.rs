//! Who Windlass is to the cluster.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::mpsc;

use rustls::version::TLS13;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::front::{make, serve_tls};
use super::{CONFIG_MAP, Client, as_is, base64};

#[test]
fn a_client_certificate_is_taken_from_files_or_from_the_kubeconfig() {
    let client = Client::new();
    client.authorize("--group $APP");
    let use_certificate_of = |group: &str| {
        let identity = client.app.cluster().sandbox().client_certificate("alice", group).unwrap();
        client.app.write(".kube/alice.crt", &identity.certificate);
        client.app.write(".kube/alice.key", &identity.key);
        client.configure(&client.cluster, &json!({"client-certificate": "alice.crt", "client-key": "alice.key"}));
    };
    use_certificate_of("strangers");
    client.both_fail(as_is).stderr_has("alice");
    use_certificate_of(&client.app.name);
    client.both_connect(as_is);

    let flatten = client.app.program("kubectl").without_env("KUBECONFIG").args("config view --raw --flatten");
    client.app.write(".kube/config", &flatten.succeeds().stdout_has("client-key-data").stdout);
    fs::remove_file(client.app.dir().join(".kube/alice.key")).unwrap();
    client.both_connect(as_is);
}

#[test]
fn a_token_is_taken_from_the_kubeconfig_or_from_a_file() {
    let client = Client::new();
    let token = client.account_token();
    client.configure(&client.cluster, &json!({"token": token}));
    client.both_connect(as_is);

    client.configure(&client.cluster, &json!({"tokenFile": "token"}));
    client.both_fail(as_is).stderr_has(".kube/token");
    for line_end in ["", "\n", "\r\n"] {
        client.app.write(".kube/token", &format!("{token}{line_end}"));
        client.both_connect(as_is);
    }
}

#[test]
fn a_bad_token_is_explained_and_not_shown() {
    let client = Client::new();
    for (token, cause) in [("expired-secret", "refuses the credentials"), ("expired-secret\nwrapped", "line break")] {
        client.configure(&client.cluster, &json!({"token": token}));
        client.both_fail(as_is).stderr_has(cause).stderr_has("hint:").never_says("expired-secret");
    }
}

/// Configures a plugin, beside the kubeconfig, that runs `script` and then prints a credential with this status.
fn use_plugin(client: &Client, script: &str, status: Value) {
    let api_version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": api_version, "kind": "ExecCredential", "status": status});
    let plugin = client.app.write(".kube/plugin", &format!("#!/bin/sh\n{script}\ncat <<'END'\n{credential}\nEND\n"));
    fs::set_permissions(plugin, fs::Permissions::from_mode(0o755)).unwrap();
    let exec = json!({
        "apiVersion": api_version, "command": "./plugin", "args": ["get token"], "interactiveMode": "IfAvailable",
        "env": [{"name": "PROFILE", "value": "prod"}], "provideClusterInfo": true,
        "installHint": "get it from the platform team",
    });
    client.configure(&client.cluster, &json!({"exec": exec}));
}

#[test]
fn a_plugin_gets_its_arguments_and_environment_and_runs_once() {
    let client = Client::new();
    let script = r#"echo "$1, $PROFILE" >>calls; echo "$KUBERNETES_EXEC_INFO" >info"#;
    for expiry in [Value::Null, json!("2999-01-01T00:00:00Z")] {
        use_plugin(&client, script, json!({"token": client.admin["token"], "expirationTimestamp": expiry}));
        let calls = client.app.write("calls", "");
        client.both_connect(as_is);
        assert_eq!(fs::read_to_string(calls).unwrap(), "get token, prod\n".repeat(2), "once for each program");
    }
    let info: Value = serde_json::from_slice(&fs::read(client.app.dir().join("info")).unwrap()).unwrap();
    assert_eq!(info["spec"]["cluster"]["server"], client.cluster["server"]);
    assert_eq!(info["spec"]["interactive"], false, "there is no terminal");
}

#[test]
fn a_plugin_may_give_a_client_certificate() {
    let client = Client::new();
    let identity = client.app.cluster().sandbox().client_certificate("bob", "system:masters").unwrap();
    use_plugin(
        &client,
        "echo >>calls",
        json!({"clientCertificateData": identity.certificate, "clientKeyData": identity.key}),
    );
    client.both_connect(as_is);
    assert_eq!(fs::read_to_string(client.app.dir().join("calls")).unwrap().len(), 2, "once for each program");
}

#[test]
fn a_plugin_that_fails_is_heard_but_its_output_is_not_shown() {
    let client = Client::new();
    use_plugin(&client, "echo half-a-secret; echo 'please log in again' >&2; exit 1", json!({}));
    client.both_fail(as_is).stderr_has("plugin").stderr_has("please log in again").never_says("half-a-secret");
    use_plugin(&client, r#"echo '{"status": "half-a-secret"}'; exit"#, json!({}));
    client.both_fail(as_is).stderr_has("plugin").never_says("half-a-secret");
    fs::remove_file(client.app.dir().join(".kube/plugin")).unwrap();
    client.both_fail(as_is).stderr_has("plugin").stderr_has("get it from the platform team");
}

#[test]
fn a_user_and_groups_are_impersonated() {
    let client = Client::new();
    client.authorize("--group $APP");
    client.configure(&client.cluster, &client.admin);
    client.both_fail(|run| run.args("--as carol")).stderr_has("carol");
    client.both_connect(|run| run.args("--as carol --as-group other --as-group").arg(&client.app.name));
    client.both_fail(|run| run.args("--as-group").arg(&client.app.name)).stderr_has("--as");

    client.configure(&client.cluster, &json!({"token": client.admin["token"], "as": "dave"}));
    client.both_fail(as_is).stderr_has("dave");
    client.configure(&client.cluster, &json!({"token": client.admin["token"], "as": "dave", "as-groups": ["$APP"]}));
    client.both_connect(as_is);
    client.both_connect(|run| run.args("--as erin"));
}

#[test]
fn an_expiring_credential_is_renewed_during_a_run() {
    let client = Client::new();
    client.app.manifests(
        "{apiVersion: v1, kind: Pod, spec: {containers: [{name: main, image: any}]},
          metadata: {name: slow, annotations: {sandbox.windlass.dev/ready-after: 2s}}}",
    );
    let identity = client.app.cluster().sandbox().client_certificate("bob", "system:masters").unwrap();
    let renewed = json!({"status": {"clientCertificateData": identity.certificate, "clientKeyData": identity.key}});
    client.app.write("renewed", &renewed.to_string());
    let script = "echo >>calls; if [ $(wc -l <calls) -gt 1 ]; then exec cat renewed; fi";
    use_plugin(&client, script, json!({"token": client.admin["token"], "expirationTimestamp": "2000-01-01T00:00:00Z"}));
    client.windlass("apply manifests --app $APP --yes").succeeds();
    assert_eq!(fs::read_to_string(client.app.dir().join("calls")).unwrap().len(), 2);
}

#[test]
fn a_plugin_does_not_eat_the_manifests_on_standard_input() {
    let client = Client::new();
    use_plugin(&client, "cat >/dev/null", json!({"token": client.admin["token"]}));
    client.windlass("plan - --app $APP").stdin(CONFIG_MAP).succeeds().stdout_has("ConfigMap/flags");
}

#[test]
fn a_token_file_beats_a_token_which_beats_a_plugin() {
    let client = Client::new();
    client.app.write(".kube/token", client.admin["token"].as_str().unwrap());
    client.configure(&client.cluster, &json!({"token": "stale", "tokenFile": "token"}));
    client.both_connect(as_is);
    client.configure(&client.cluster, &json!({"token": client.admin["token"], "tokenFile": "absent"}));
    client.both_list(as_is);
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "false", "interactiveMode": ""});
    client.configure(&client.cluster, &json!({"token": client.admin["token"], "exec": exec}));
    client.both_connect(as_is);
}

#[test]
fn a_password_is_taken_from_the_user_or_from_the_servers_url() {
    let client = Client::new();
    let own = make("proxy", None, &[]);
    let (sender, sent) = mpsc::channel();
    let server = serve_tls(&own.pair, &TLS13, move |stream| {
        let sender = sender.clone();
        async move {
            let mut lines = BufReader::new(stream).lines();
            while let Some(line) = lines.next_line().await.ok().flatten().filter(|line| !line.is_empty()) {
                sender.send(line).unwrap();
            }
        }
    });
    for (server, user) in [
        (server.clone(), json!({"username": "me", "password": "top@secret"})),
        (server.replace("//", "//me:top%40secret@"), json!({})),
    ] {
        client.configure(&json!({"server": server, "certificate-authority-data": base64(&own.pem())}), &user);
        client.list().arg("-v").fails().never_says("secret");
        let lines: Vec<_> = sent.try_iter().collect();
        assert!(lines.contains(&format!("authorization: Basic {}", base64("me:top@secret"))), "{lines:?}");
    }
}
