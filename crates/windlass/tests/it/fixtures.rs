//! Small manifests, and ways to look at what a run did, for the tests of plan, apply and delete.

use serde_json::{Value, json};

use crate::support::{Outcome, TestApp};

pub fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}})
}

pub fn secret(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"key": value}})
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn claim(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}})
}

pub fn service(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
        "spec": {"selector": {"app": name}, "ports": [{"name": "http", "port": 80}]}})
}

pub fn deployment(name: &str, image: &str) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": image}]}}}})
}

/// Returns a Canary for the Deployment `web`, which pauses at half of the traffic.
pub fn paused_canary() -> Value {
    json!({"apiVersion": "windlass.dev/v1", "kind": "Canary", "metadata": {"name": "web"},
        "spec": {"steps": [{"setWeight": 50}, {"pause": {}}], "scaleDownDelaySeconds": 0}})
}

pub fn job(name: &str) -> Value {
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"backoffLimit": 0,
        "template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "job:1"}]}}}})
}

/// Defines `Widget` in the group `$APP.test`, with the field `spec.size`.
pub fn widget_crd() -> Value {
    let spec = json!({"type": "object", "properties": {"size": {"type": "string", "enum": ["small", "large"]}}});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.$APP.test"},
        "spec": {"group": "$APP.test", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}}]}})
}

pub fn widget(name: &str, size: &str) -> Value {
    json!({"apiVersion": "$APP.test/v1", "kind": "Widget", "metadata": {"name": name}, "spec": {"size": size}})
}

pub const CONTAINER: &str = "/spec/template/spec/containers/0";

pub trait Edit: Sized {
    /// Sets the value at a JSON pointer, making maps on the way.
    fn with(self, pointer: &str, value: impl Into<Value>) -> Self;

    fn annotated(self, key: &str, value: &str) -> Self {
        self.with(&format!("/metadata/annotations/{}", key.replace('/', "~1")), value)
    }

    /// Sets one of Argo CD's annotations.
    fn argo(self, key: &str, value: &str) -> Self {
        self.annotated(&format!("argocd.argoproj.io/{key}"), value)
    }

    /// Tells the simulated node how the pods of a workload behave.
    fn simulating(self, key: &str, value: &str) -> Self {
        self.with(&format!("/spec/template/metadata/annotations/sandbox.windlass.dev~1{key}"), value)
    }

    fn in_container(self, field: &str, value: Value) -> Self {
        self.with(&format!("{CONTAINER}/{field}"), value)
    }
}

impl Edit for Value {
    fn with(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        let place = pointer.split('/').skip(1).fold(&mut self, |node, key| match key.parse::<usize>() {
            Ok(index) if node.is_array() => &mut node[index],
            _ => &mut node[key.replace("~1", "/")],
        });
        *place = value.into();
        self
    }
}

/// Writes YAML with one object a line, so that the object at index `n` is on line `2n + 1`.
pub fn documents(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("{object}\n")).collect::<Vec<_>>().join("---\n")
}

impl TestApp {
    pub fn objects(&self, objects: &[Value]) -> &Self {
        self.manifests(&documents(objects))
    }

    /// Applies these objects with these flags, and checks that nothing is left to do.
    #[track_caller]
    pub fn deploy(&self, objects: &[Value], flags: &str) -> Outcome {
        let outcome = self.objects(objects).apply().args(flags).succeeds();
        self.plan().args(flags).arg("--exit-code").succeeds();
        outcome
    }

    #[track_caller]
    pub fn planned(&self, flags: &str) -> Value {
        self.plan().args(flags).args("-o json").succeeds().json()
    }

    #[track_caller]
    pub fn patch(&self, object: &str, patch: Value) {
        self.kubectl(&format!("patch {object} -p")).arg(patch.to_string()).succeeds();
    }

    /// Returns the name and resourceVersion of each object of these kinds, so any write to one shows.
    #[track_caller]
    pub fn versions_of(&self, kinds: &str) -> Vec<(Value, Value)> {
        let version = |item: &Value| (item["metadata"]["name"].clone(), item["metadata"]["resourceVersion"].clone());
        items(&self.get(kinds)["items"]).map(version).collect()
    }

    /// Lists the objects of these kinds as `kubectl get -o name` does, without the ConfigMap of every namespace.
    #[track_caller]
    pub fn names_of(&self, kinds: &str) -> Vec<String> {
        let mut names = Vec::new();
        for item in self.get(kinds)["items"].as_array().expect("a list of kinds gives a List") {
            let mut kind = text(&item["kind"]).to_lowercase();
            if let Some((group, _)) = text(&item["apiVersion"]).split_once('/') {
                kind = format!("{kind}.{group}");
            }
            let name = text(&item["metadata"]["name"]);
            if name != "kube-root-ca.crt" {
                names.push(format!("{kind}/{name}"));
            }
        }
        names
    }

    #[track_caller]
    pub fn uid(&self, object: &str) -> Value {
        self.get(object)["metadata"]["uid"].clone()
    }

    /// Makes a user who has these rules in the app's namespace, and returns the flag to act as that user.
    pub fn user_with(&self, name: &str, rules: Value) -> String {
        let rbac = "rbac.authorization.k8s.io";
        let user = format!("{}-{name}", self.name);
        let role =
            json!({"apiVersion": format!("{rbac}/v1"), "kind": "Role", "metadata": {"name": name}, "rules": rules});
        let binding = json!({"apiVersion": format!("{rbac}/v1"), "kind": "RoleBinding", "metadata": {"name": name},
            "roleRef": {"apiGroup": rbac, "kind": "Role", "name": name}, "subjects": [{"kind": "User", "name": user}]});
        self.kubectl_apply(&documents(&[role, binding]));
        format!("--as {user}")
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The steps of a JSON plan, each as `action Kind/name`.
pub fn steps(plan: &Value) -> Vec<String> {
    items(&plan["steps"])
        .map(|step| format!("{} {}/{}", text(&step["action"]), text(&step["kind"]), text(&step["name"])))
        .collect()
}

/// The objects of the events of one sort, in the order in which `-o json` gave them.
pub fn events(outcome: &Outcome, sort: &str) -> Vec<String> {
    let of_sort = outcome.json_lines().into_iter().filter(|event| event["event"] == sort);
    of_sort.map(|event| format!("{}/{}", text(&event["object"]["kind"]), text(&event["object"]["name"]))).collect()
}
