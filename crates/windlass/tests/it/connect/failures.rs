//! When there is no cluster to be had. kubectl is left out, since without a configuration it tries localhost:8080.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::thread;

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::{CONFIG_MAP, kubeconfig};
use crate::support::{Outcome, TestApp};

fn apply_with(config: Option<&str>) -> Outcome {
    let app = TestApp::offline();
    app.manifests(CONFIG_MAP);
    if let Some(config) = config {
        app.write(".kube/config", config);
    }
    app.apply().fails().stderr_has("hint:").never_says("top-secret")
}

/// A port that is ours, and on which nothing listens.
fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

fn config(cluster: Value) -> Value {
    kubeconfig(&cluster, &json!({"token": "top-secret"}))
}

#[test]
fn an_unreachable_cluster_is_named() {
    let (_socket, address) = closed_port();
    let config = config(json!({"server": format!("https://{address}"), "insecure-skip-tls-verify": true}));
    apply_with(Some(&config.to_string())).stderr_has(&address).stderr_has("refused");
}

#[test]
fn an_unreachable_proxy_is_named_without_its_password() {
    let ((_server, server), (_proxy, proxy)) = (closed_port(), closed_port());
    let config = config(json!({
        "server": format!("https://{server}"),
        "insecure-skip-tls-verify": true,
        "proxy-url": format!("http://me:top-secret@{proxy}"),
    }));
    apply_with(Some(&config.to_string())).stderr_has(&proxy);
}

#[test]
fn no_kubeconfig_at_all_points_to_the_ways_to_get_one() {
    apply_with(None).stderr_has("KUBECONFIG").stderr_has("sandbox up");
}

#[test]
fn a_kubeconfig_without_a_current_context_asks_for_one() {
    let (_socket, address) = closed_port();
    let mut config = config(json!({"server": format!("https://{address}")}));
    config["current-context"] = json!("");
    apply_with(Some(&config.to_string())).stderr_has("--context");
}

#[test]
fn a_broken_kubeconfig_is_named_but_not_quoted() {
    let (_socket, address) = closed_port();
    let mistyped = kubeconfig(&json!({"server": address}), &json!("top-secret")).to_string();
    for broken in ["users:\n- name: a\n  user: {token: top-secret\n", "top-secret", &mistyped] {
        apply_with(Some(broken)).stderr_has(".kube/config");
    }
}

#[test]
fn no_credential_is_sent_without_tls() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = config(json!({"server": format!("http://{}", listener.local_addr().unwrap())}));
    let server = thread::spawn(move || {
        let lines = BufReader::new(listener.accept().unwrap().0).lines().map(Result::unwrap);
        lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
    });
    apply_with(Some(&config.to_string())).stderr_has("cannot reach");
    let request = server.join().unwrap();
    assert!(request.starts_with("GET /") && !request.contains("top-secret"), "{request}");
}
