//! Answers the common forms of `kubectl get` straight from the API server.
//!
//! Tests look at thousands of objects, and each start of kubectl costs as much CPU as dozens of requests.

use serde_json::{Value, json};

use super::Api;

struct Resource {
    api_version: &'static str,
    plural: &'static str,
    /// The other names that tests use for it.
    aliases: &'static [&'static str],
}

/// All but `namespaces` are namespaced.
const RESOURCES: [Resource; 14] = [
    Resource { api_version: "v1", plural: "configmaps", aliases: &["configmap"] },
    Resource { api_version: "v1", plural: "events", aliases: &[] },
    Resource { api_version: "v1", plural: "namespaces", aliases: &["namespace"] },
    Resource { api_version: "v1", plural: "persistentvolumeclaims", aliases: &["pvc"] },
    Resource { api_version: "v1", plural: "pods", aliases: &["pod"] },
    Resource { api_version: "v1", plural: "secrets", aliases: &["secret"] },
    Resource { api_version: "v1", plural: "serviceaccounts", aliases: &["serviceaccount"] },
    Resource { api_version: "v1", plural: "services", aliases: &["service"] },
    Resource { api_version: "apps/v1", plural: "deployments", aliases: &["deployment"] },
    Resource { api_version: "apps/v1", plural: "replicasets", aliases: &[] },
    Resource { api_version: "autoscaling/v2", plural: "horizontalpodautoscalers", aliases: &["hpa"] },
    Resource { api_version: "batch/v1", plural: "jobs", aliases: &["job"] },
    Resource { api_version: "coordination.k8s.io/v1", plural: "leases", aliases: &["lease"] },
    Resource { api_version: "networking.k8s.io/v1", plural: "ingresses", aliases: &["ingress"] },
];

impl Resource {
    fn named(name: &str) -> Option<&'static Self> {
        RESOURCES.iter().find(|resource| resource.plural == name || resource.aliases.contains(&name))
    }

    fn path(&self, namespace: &str) -> String {
        let Self { api_version, plural, .. } = self;
        if *plural == "namespaces" {
            return "/api/v1/namespaces".into();
        }
        let root = if *api_version == "v1" { "api" } else { "apis" };
        format!("/{root}/{api_version}/namespaces/{namespace}/{plural}")
    }
}

pub(super) enum Query {
    /// The path of one object.
    Object(String),
    /// The paths of the collections whose items make up a List.
    List(Vec<String>),
}

impl Query {
    /// Reads `KIND/NAME` or `KIND,KIND`, then any of `-n NAMESPACE` and `-l SELECTOR`. Returns None for any other
    /// kind or word, which is then left to kubectl.
    pub fn parse(line: &str, default_namespace: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let subject = words.next()?;
        let mut namespace = default_namespace;
        let mut selector = "";
        while let Some(flag) = words.next() {
            match flag {
                "-n" => namespace = words.next()?,
                "-l" => selector = words.next()?,
                _ => return None,
            }
        }
        if let Some((kind, name)) = subject.split_once('/') {
            return Some(Self::Object(format!("{}/{name}", Resource::named(kind)?.path(namespace))));
        }
        let path_of = |kind| Some(format!("{}?labelSelector={selector}", Resource::named(kind)?.path(namespace)));
        subject.split(',').map(path_of).collect::<Option<_>>().map(Self::List)
    }

    /// Returns the object or a List, as kubectl would print it. None means that the one object does not exist.
    #[track_caller]
    pub fn answer(&self, api: &Api) -> Option<Value> {
        let paths = match self {
            Self::Object(path) => return api.get(path),
            Self::List(paths) => paths,
        };
        let mut items = Vec::new();
        for path in paths {
            let mut list = api.get(path).unwrap();
            // The server gives the kind only once, for the whole list.
            let kind = list["kind"].as_str().unwrap().strip_suffix("List").unwrap().to_owned();
            for mut item in std::mem::take(list["items"].as_array_mut().unwrap()) {
                item["apiVersion"] = list["apiVersion"].clone();
                item["kind"] = kind.as_str().into();
                items.push(item);
            }
        }
        Some(json!({"apiVersion": "v1", "kind": "List", "items": items}))
    }
}
