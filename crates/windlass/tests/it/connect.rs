//! Windlass connects as kubectl does. Where kubectl has an answer, it runs beside Windlass as the oracle.

mod certificates;
mod credentials;
mod failures;
mod front;
mod generated;
mod kubeconfigs;
mod mount_namespace;
mod oidc;
mod proxies;

use std::fs;

use base64::Engine;
use serde_json::{Value, json};

use crate::support::{Outcome, Run, TestApp};

const CONFIG_MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: flags}, data: {a: b}}";

/// An application whose commands know of no cluster but what a test tells them.
struct Client {
    app: TestApp,
    /// The administrator's entries in a kubeconfig.
    cluster: Value,
    admin: Value,
}

impl Client {
    fn new() -> Self {
        let app = TestApp::shared();
        app.manifests(CONFIG_MAP);
        let config: Value = serde_json::from_slice(&fs::read(app.cluster().kubeconfig()).unwrap()).unwrap();
        Self { app, cluster: config["clusters"][0]["cluster"].clone(), admin: config["users"][0]["user"].clone() }
    }

    /// Gives every right to `subject`, such as `--user alice`, and waits until it has them.
    fn authorize(&self, subject: &str) {
        self.app.kubectl(&format!("create clusterrolebinding $APP --clusterrole cluster-admin {subject}")).succeeds();
        let impersonation = match subject.split_once(' ').unwrap() {
            ("--user", user) => format!("--as {user}"),
            (_, group) => format!("--as anyone --as-group {group}"),
        };
        self.app.wait_until_allowed(&format!("create secrets {impersonation}"));
    }

    /// The token of a service account with every right.
    fn account_token(&self) -> String {
        self.authorize("--user system:serviceaccount:$APP:default");
        self.app.kubectl("create token default").succeeds().stdout.trim().to_owned()
    }

    /// The cluster's entry, with these fields changed. A null removes one.
    fn cluster_with(&self, changes: Value) -> Value {
        let mut fields = self.cluster.as_object().unwrap().clone();
        fields.extend(changes.as_object().unwrap().clone());
        fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
    }

    /// Writes the default kubeconfig.
    fn configure(&self, cluster: &Value, user: &Value) {
        self.app.write(".kube/config", &kubeconfig(cluster, user).to_string());
    }

    fn windlass(&self, line: &str) -> Run {
        self.app.windlass(line).without_env("KUBECONFIG")
    }

    fn plan(&self) -> Run {
        self.windlass("plan manifests --app $APP")
    }

    /// The cheapest command that needs the user's rights.
    fn list(&self) -> Run {
        self.windlass("list")
    }

    fn kubectl(&self) -> Run {
        self.app.program("kubectl").without_env("KUBECONFIG").args("get --raw /api/v1/configmaps?limit=1")
    }

    #[track_caller]
    fn both_connect(&self, with: impl Fn(Run) -> Run) -> Outcome {
        with(self.kubectl()).succeeds();
        with(self.plan()).succeeds().stdout_has("ConfigMap/flags")
    }

    #[track_caller]
    fn both_list(&self, with: impl Fn(Run) -> Run) {
        with(self.kubectl()).succeeds();
        with(self.list()).succeeds();
    }

    /// Returns what Windlass said.
    #[track_caller]
    fn both_fail(&self, with: impl Fn(Run) -> Run) -> Outcome {
        with(self.kubectl()).fails();
        with(self.plan()).fails().never_says(self.admin["token"].as_str().unwrap())
    }
}

fn kubeconfig(cluster: &Value, user: &Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "cluster", "cluster": cluster}],
        "users": [{"name": "user", "user": user}],
        "contexts": [{"name": "main", "context": {"cluster": "cluster", "user": "user", "namespace": "$APP"}}],
        "current-context": "main",
    })
}

fn base64(text: &str) -> String {
    base64::prelude::BASE64_STANDARD.encode(text)
}

fn as_is(run: Run) -> Run {
    run
}
