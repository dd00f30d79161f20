//! A stand-in for an API server on loopback, which stores ConfigMaps, Secrets, Leases and Rollouts as they are sent.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use windlass_engine::Connection;

pub const NAMESPACE: &str = "shop";

/// The stored objects, by their paths.
type Objects = Arc<Mutex<BTreeMap<String, Value>>>;

pub struct Server {
    pub connection: Connection,
    objects: Objects,
    _kubeconfig: NamedTempFile,
}

impl Server {
    pub async fn start() -> Self {
        crate::log::start();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
        let objects = Objects::default();
        objects.lock().insert(format!("/api/v1/namespaces/{NAMESPACE}"), namespace);
        let router = axum::Router::new().fallback(answer).with_state(objects.clone());
        tokio::spawn(async { axum::serve(listener, router).await });
        let kubeconfig = kubeconfig(&url, json!({}));
        let connection = Connection { kubeconfig: Some(kubeconfig.path().into()), ..Connection::default() };
        Self { connection, objects, _kubeconfig: kubeconfig }
    }

    /// Makes each further request for `path` fail with `code`.
    pub fn fail(&self, path: &str, code: u16) {
        self.objects.lock().insert(path.into(), json!({"kind": "Status", "code": code, "message": "it has failed"}));
    }
}

pub fn kubeconfig(server: &str, user: Value) -> NamedTempFile {
    let content = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": NAMESPACE}}],
        "clusters": [{"name": "test", "cluster": {"server": server}}],
        "users": [{"name": "test", "user": user}],
    });
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content.to_string()).unwrap();
    file
}

fn group(name: &str, kinds: &[(&str, &str)]) -> Value {
    let mut resources = Vec::new();
    for (kind, scope) in kinds {
        let plural = kind.to_lowercase() + "s";
        resources.push(json!({"resource": plural, "responseKind": {"kind": kind}, "scope": scope}));
    }
    json!({"metadata": {"name": name}, "versions": [{"version": "v1", "resources": resources}]})
}

fn discovery(groups: &[Value]) -> Value {
    json!({"kind": "APIGroupDiscoveryList", "items": groups})
}

async fn answer(State(objects): State<Objects>, method: Method, uri: Uri, body: String) -> (StatusCode, String) {
    match handle(&mut objects.lock(), &method, &uri, &body) {
        Some(answer) if answer["kind"] == "Status" => (answer["code"].to_string().parse().unwrap(), answer.to_string()),
        Some(answer) => (StatusCode::OK, answer.to_string()),
        None => (StatusCode::NOT_FOUND, json!({"message": "not found"}).to_string()),
    }
}

/// Returns None for what does not exist.
fn handle(objects: &mut BTreeMap<String, Value>, method: &Method, uri: &Uri, body: &str) -> Option<Value> {
    let path = uri.path();
    let is_collection = ["/configmaps", "/secrets", "/leases", "/rollouts"].iter().any(|plural| path.ends_with(plural));
    match (method.as_str(), path) {
        ("GET", "/api") => Some(discovery(&[group(
            "",
            &[("ConfigMap", "Namespaced"), ("Secret", "Namespaced"), ("Namespace", "Cluster")],
        )])),
        ("GET", "/apis") => Some(discovery(&[
            group("coordination.k8s.io", &[("Lease", "Namespaced")]),
            group("argoproj.io", &[("Rollout", "Namespaced")]),
        ])),
        ("GET", _) if is_collection => {
            let items: Vec<_> = objects.iter().filter(|(at, _)| at.starts_with(path)).map(|(_, it)| it).collect();
            Some(json!({"items": items}))
        }
        ("GET", _) => objects.get(path).cloned(),
        ("DELETE", _) if body.contains(r#""dryRun":["All"]"#) => objects.get(path).cloned(),
        ("DELETE", _) => objects.remove(path),
        // A JSON patch or a merge patch is accepted, and changes nothing.
        ("PATCH", _) if body.starts_with('[') || !body.contains("metadata") => objects.get(path).cloned(),
        _ => {
            let mut object: Value = serde_json::from_str(body).ok()?;
            let name = object["metadata"]["name"].as_str()?;
            let path = if is_collection { format!("{path}/{name}") } else { path.to_owned() };
            object["metadata"]["uid"] = json!("1");
            object["metadata"]["resourceVersion"] = json!("1");
            if !uri.query().unwrap_or_default().contains("dryRun") {
                objects.insert(path, object.clone());
            }
            Some(object)
        }
    }
}
