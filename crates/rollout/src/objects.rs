//! The objects that a canary adds to an app.

use serde_json::json;
use windlass_manifest::{Node, Object, ObjectId};

use crate::{Canary, Track};

/// On the canary's pods, and all that its Deployment and Service select by. Its value names the stable Deployment.
pub(crate) const CANARY_LABEL: &str = "windlass.dev/canary";
/// On what exists only while a canary runs.
const TEMPORARY: &str = "windlass.dev/temporary";
const WAVE: &str = "argocd.argoproj.io/sync-wave";

pub fn canary_name(stable: &str) -> String {
    format!("{stable}-canary")
}

pub fn is_temporary(object: &Object) -> bool {
    object.annotation(TEMPORARY).is_some()
}

/// An empty object beside `original`. Its annotations stay behind: they ask for protection, DNS names and the like.
pub(crate) fn sibling(original: &Object, name: &str) -> Object {
    let metadata = json!({"name": name, "namespace": original.namespace()});
    let mut object =
        Object::from(json!({"apiVersion": original.api_version(), "kind": original.kind(), "metadata": metadata}));
    for path in [&["metadata", "labels"][..], &["metadata", "annotations", WAVE]] {
        if let Some(value) = original.at(path) {
            object.set_at(path, value.clone());
        }
    }
    object.position = original.position;
    object
}

pub(crate) fn temporary(mut object: Object) -> Object {
    object.set_at(&["metadata", "annotations", TEMPORARY], "canary");
    object
}

impl Canary {
    /// The Service of the canary's pods, if there is a router. `stable` is the last revision's Service, whose ports
    /// the route goes on naming until the promotion.
    pub fn service(&self, stable: Option<&Object>) -> Option<Object> {
        let (Some(service), Some(_)) = (&self.service, &self.router) else { return None };
        let mut ports = service.items_at(&["spec", "ports"]).to_vec();
        for old in stable.iter().flat_map(|stable| stable.items_at(&["spec", "ports"])) {
            if ports.iter().all(|port| port.get("port") != old.get("port")) {
                let mut kept = ports.iter().find(|port| port.get("name") == old.get("name")).unwrap_or(old).clone();
                let target = kept.get("targetPort").or(kept.get("port")).cloned().unwrap_or_default();
                kept.set_at(&["targetPort"], target);
                kept.set_at(&["port"], old.get("port").cloned().unwrap_or_default());
                kept.remove_at(&["name"]);
                ports.push(kept);
            }
        }
        let needs_names = ports.len() > 1;
        for port in &mut ports {
            port.remove_at(&["nodePort"]);
            if needs_names && port.get("name").is_none() {
                port.set_at(&["name"], format!("port-{}", port.i64_at(&["port"]).unwrap_or(0)));
            }
        }
        let mut canary = sibling(service, &canary_name(service.name()));
        canary.set_at(&["spec", "ports"], ports);
        canary.set_at(&["spec", "selector", CANARY_LABEL], self.deployment.name());
        // An ALB whose targets are instances reaches a Service through its node ports.
        if matches!(service.str_at(&["spec", "type"]), Some("NodePort" | "LoadBalancer")) {
            canary.set_at(&["spec", "type"], "NodePort");
        }
        for (key, value) in service.entries_at(&["metadata", "annotations"]).filter(|(key, _)| key.contains("ingress."))
        {
            canary.set_at(&["metadata", "annotations", key], value.clone());
        }
        Some(canary)
    }

    /// The canary's Deployment, and its copies of the configuration among `objects` that has changed.
    pub fn workload(&self, track: &Track, objects: &[Object]) -> Vec<Object> {
        let mut deployment = temporary(sibling(&self.deployment, &canary_name(self.deployment.name())));
        deployment.set_at(&["metadata", "annotations", "windlass.dev/restart-on-config-change"], "false");
        for field in ["template", "minReadySeconds", "progressDeadlineSeconds"] {
            if let Some(value) = self.deployment.at(&["spec", field]) {
                deployment.set_at(&["spec", field], value.clone());
            }
        }
        deployment.set_at(&["spec", "replicas"], track.pods);
        deployment.set_at(&["spec", "selector", "matchLabels", CANARY_LABEL], self.deployment.name());
        deployment.set_at(&["spec", "template", "metadata", "labels"], self.pod_labels.clone());
        let mut made = Vec::new();
        for original in objects.iter().filter(|object| track.copied.contains(&object.id())) {
            let mut copy = temporary(sibling(original, &track.copy_of(&original.id()).name));
            for field in ["type", "data", "stringData", "binaryData"] {
                if let Some(value) = original.get(field) {
                    copy.set_at(&[field], value.clone());
                }
            }
            if let Some(pod) = deployment.at_mut(&["spec", "template", "spec"]) {
                redirect(pod, &original.id(), copy.name());
            }
            made.push(copy);
        }
        made.push(deployment);
        made
    }
}

/// Makes a pod's spec name `copy` wherever it names the ConfigMap or Secret `original`.
fn redirect(node: &mut Node, original: &ObjectId, copy: &str) {
    let holders: &[&str] = match original.kind.as_str() {
        "Secret" => &["secret", "secretRef", "secretKeyRef"],
        _ => &["configMap", "configMapRef", "configMapKeyRef"],
    };
    if let Some(list) = node.as_list_mut() {
        for item in list.make_mut() {
            redirect(item, original, copy);
        }
    }
    for (key, child) in node.as_map_mut().into_iter().flat_map(|map| map.iter_mut()) {
        if !holders.contains(&key.as_str()) {
            redirect(child, original, copy);
            continue;
        }
        for field in ["name", "secretName"] {
            if child.str_at(&[field]) == Some(&original.name) {
                child.set_at(&[field], copy);
            }
        }
    }
}
