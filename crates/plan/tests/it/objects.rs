//! A notation that describes an object in one line, and the kinds that the test cluster serves.

use serde_json::{Value, json};
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{FileName, GroupKind, Object, api_version};
use windlass_plan::{Catalog, KindInfo, Manifests};

struct Kind {
    group: &'static str,
    name: &'static str,
    namespaced: bool,
}

const KINDS: &[Kind] = &[
    Kind { group: "", name: "Namespace", namespaced: false },
    Kind { group: "", name: "ConfigMap", namespaced: true },
    Kind { group: "", name: "Secret", namespaced: true },
    Kind { group: "", name: "Service", namespaced: true },
    Kind { group: "", name: "ServiceAccount", namespaced: true },
    Kind { group: "", name: "PersistentVolumeClaim", namespaced: true },
    Kind { group: "apps", name: "Deployment", namespaced: true },
    Kind { group: "apps", name: "StatefulSet", namespaced: true },
    Kind { group: "apps", name: "DaemonSet", namespaced: true },
    Kind { group: "apps", name: "ReplicaSet", namespaced: true },
    Kind { group: "", name: "Pod", namespaced: true },
    Kind { group: "batch", name: "CronJob", namespaced: true },
    Kind { group: "batch", name: "Job", namespaced: true },
    Kind { group: "rbac.authorization.k8s.io", name: "Role", namespaced: true },
    Kind { group: "rbac.authorization.k8s.io", name: "RoleBinding", namespaced: true },
    Kind { group: "example.com", name: "Tenant", namespaced: false },
    Kind { group: "networking.k8s.io", name: "Ingress", namespaced: true },
    Kind { group: "argoproj.io", name: "Rollout", namespaced: true },
    Kind { group: "example.com", name: "Widget", namespaced: true },
    Kind { group: "admissionregistration.k8s.io", name: "ValidatingWebhookConfiguration", namespaced: false },
    Kind { group: "admissionregistration.k8s.io", name: "ValidatingAdmissionPolicy", namespaced: false },
    Kind { group: "admissionregistration.k8s.io", name: "ValidatingAdmissionPolicyBinding", namespaced: false },
    Kind { group: "", name: "ResourceQuota", namespaced: true },
    Kind { group: "apiextensions.k8s.io", name: "CustomResourceDefinition", namespaced: false },
];

pub fn catalog() -> Catalog {
    let mut catalog = Catalog::default();
    for kind in KINDS {
        let info = KindInfo {
            plural: format!("{}s", kind.name.to_lowercase()).as_str().into(),
            namespaced: kind.namespaced,
            versions: vec!["v1".into()],
            has_status: false,
        };
        catalog.kinds.insert(GroupKind::new(kind.group, kind.name), info);
    }
    catalog
}

/// Renders the objects as the file `app.yaml`, in which the object at index `n` is on line `2n + 1`.
pub fn manifests(objects: &[&str]) -> Manifests {
    let documents: Vec<_> = objects.iter().map(|text| format!("{}\n", describe(text))).collect();
    let nodes = yaml::parse(&documents.join("---\n"), FileName::new("app.yaml"), Dialect::Kubectl).unwrap();
    Manifests { objects: nodes.into_iter().map(Object).collect(), ..Manifests::default() }
}

/// Builds an object from `Kind/name` and any of the words below. A CustomResourceDefinition defines Widget.
///
/// | word | sets |
/// |---|---|
/// | `ns=other` | the namespace |
/// | `hook=PreSync` | an annotation of Argo CD |
/// | `helm.sh/hook=test` | any other annotation |
/// | `/data/key=text` | the string at a JSON pointer |
/// | `/spec/replicas:=2` | the JSON value at a JSON pointer |
pub fn object(text: &str) -> Object {
    describe(text).into()
}

fn describe(text: &str) -> Value {
    let mut words = text.split_whitespace();
    let (kind, name) = words.next().unwrap().split_once('/').unwrap();
    let group = KINDS.iter().find(|known| known.name == kind).unwrap().group;
    let mut object = json!({"apiVersion": api_version(group, "v1"), "kind": kind, "metadata": {"name": name}});
    if kind == "CustomResourceDefinition" {
        object["spec"] = widget_definition();
    }
    for word in words {
        let (key, value) = word.split_once('=').unwrap();
        if let Some(pointer) = key.strip_suffix(':') {
            *place(&mut object, pointer) = serde_json::from_str(value).unwrap();
        } else if key.starts_with('/') {
            *place(&mut object, key) = value.into();
        } else if key == "ns" {
            object["metadata"]["namespace"] = value.into();
        } else if key.contains('/') {
            object["metadata"]["annotations"][key] = value.into();
        } else {
            object["metadata"]["annotations"][format!("argocd.argoproj.io/{key}")] = value.into();
        }
    }
    object
}

/// Finds the value at a JSON pointer, and makes the maps on the way.
fn place<'a>(object: &'a mut Value, pointer: &str) -> &'a mut Value {
    pointer.split('/').skip(1).fold(object, |parent, key| &mut parent[key.replace("~1", "/")])
}

/// A Widget has the one field `spec.size`, which is `small` or `large`.
fn widget_definition() -> Value {
    let spec = json!({"type": "object", "properties": {"size": {"type": "string", "enum": ["small", "large"]}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    json!({
        "group": "example.com",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "schema": schema}],
    })
}
