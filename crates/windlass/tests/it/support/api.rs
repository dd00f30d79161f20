//! The API server over plain HTTP requests, for tests that look too often to start kubectl each time.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::Cluster;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone)]
pub struct Api {
    /// The client adds no credentials and unpacks nothing, so that the proxy can pass requests on as they are.
    pub(super) client: kube::Client,
    /// The administrator's token.
    pub token: String,
}

impl Cluster {
    pub fn api(&self) -> Api {
        static KNOWN: LazyLock<Mutex<HashMap<PathBuf, Api>>> = LazyLock::new(Mutex::default);
        let connect = async {
            let file = Kubeconfig::read_from(self.kubeconfig()).unwrap();
            let token = serde_json::to_value(&file).unwrap()["users"][0]["user"]["token"].as_str().unwrap().into();
            let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
            config.auth_info = Default::default();
            config.disable_compression = true;
            config.default_retry = false;
            Api { client: config.try_into().unwrap(), token }
        };
        KNOWN.lock().unwrap().entry(self.kubeconfig().into()).or_insert_with(|| RUNTIME.block_on(connect)).clone()
    }
}

impl Api {
    /// Returns what is at the path, or None if there is no such thing.
    #[track_caller]
    pub fn get(&self, path: &str) -> Option<Value> {
        self.send("GET", path, None)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).unwrap()["items"].as_array().cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn create_namespace(&self, name: &str) {
        self.send("POST", "/api/v1/namespaces", Some(json!({"metadata": {"name": name}})));
    }

    /// Sends a request, and returns its answer, or None for a 404. A PATCH is a merge patch.
    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: Option<Value>) -> Option<Value> {
        let (status, answer) = self.exchange(method, path, body);
        assert!(status.is_success() || status == 404, "{method} {path}: {answer}");
        status.is_success().then(|| serde_json::from_str(&answer).unwrap())
    }

    /// The same for a request that the server may reject, which gives None.
    pub fn try_send(&self, method: &str, path: &str, body: Option<Value>) -> Option<Value> {
        let (status, answer) = self.exchange(method, path, body);
        status.is_success().then(|| serde_json::from_str(&answer).unwrap())
    }

    fn exchange(&self, method: &str, path: &str, body: Option<Value>) -> (http::StatusCode, String) {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-type", content_type)
            .body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default().into());
        RUNTIME.block_on(async {
            let response = self.client.send(request.unwrap()).await.unwrap();
            let status = response.status();
            (status, String::from_utf8_lossy(&response.into_body().collect_bytes().await.unwrap()).into())
        })
    }
}
