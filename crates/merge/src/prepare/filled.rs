//! Fields that the server or a controller fills. Sending a placeholder for one would wipe it on every apply.

use windlass_manifest::{FieldPath, Node, Object, Segment};

use super::{Prepared, visit_all};
use crate::schema::is_empty_collection;
use crate::stored::{fill_of, is_zero};
use crate::{Problem, Repair, RepairKind, Schema};

/// Each of these has a controller write the object's `caBundle`.
const CA_INJECTION: [&str; 4] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];

pub fn leave_out(prepared: &mut Prepared, schema: &Schema) {
    let Prepared { object, repairs, warnings, .. } = prepared;
    let mut left_out = |path| repairs.push(Repair { kind: RepairKind::ServerFilled, path });
    if let Some(rules) = take_aggregated_rules(object) {
        let path = FieldPath::of(&["rules"]);
        if !is_blank(&rules) {
            let message = "is ignored: the cluster overwrites the rules of a role that has an aggregationRule";
            let hint = "move them to a ClusterRole that the aggregationRule selects";
            warnings.push(Problem::new(path.clone(), message).hint(hint));
        }
        left_out(path);
    }
    let ca_is_injected = CA_INJECTION.iter().any(|key| object.annotation(key).is_some_and(|value| value != "false"));
    let is_token = object.is("", "Secret") && object.str_at(&["type"]) == Some("kubernetes.io/service-account-token");
    visit_all(object, schema, &mut FieldPath::default(), &mut |node, schema, path| {
        let is_left_out = |name: &str, value: &Node| match name {
            "token" | "ca.crt" | "namespace" if is_token && *path == FieldPath::of(&["data"]) => is_blank(value),
            "caBundle" if is_filled_by_a_controller(schema, name) => ca_is_injected || is_blank_bundle(value),
            _ => is_blank(value) && is_filled(schema, name),
        };
        let names = node
            .entries_at(&[])
            .filter(|(name, value)| is_left_out(name, value) || asks_for_default(schema, name, value));
        for (name, value) in names.map(|(name, value)| (name.clone(), value.clone())).collect::<Vec<_>>() {
            node.remove_at(&[&name]);
            if !value.is_null() && is_left_out(&name, &value) {
                left_out(path.join(Segment::Field(name)));
            }
        }
    });
}

fn take_aggregated_rules(role: &mut Object) -> Option<Node> {
    let is_aggregated = role.is("rbac.authorization.k8s.io", "ClusterRole")
        && role.get("aggregationRule").is_some_and(|rule| !rule.is_null());
    if is_aggregated { role.remove_at(&["rules"]) } else { None }
}

fn is_blank(value: &Node) -> bool {
    value.is_null() || is_zero(value) || is_empty_collection(value)
}

/// Scaffolding writes a line break, plain or in base64, where older servers wanted some value.
fn is_blank_bundle(value: &Node) -> bool {
    is_blank(value) || value.as_str().is_some_and(|text| matches!(text.trim(), "" | "Cg==" | "XG4="))
}

fn is_filled(parent: &Schema, name: &str) -> bool {
    matches!(
        (parent.type_name(), name),
        ("ServiceSpec", "clusterIP" | "clusterIPs" | "ipFamilies" | "healthCheckNodePort")
            | ("ServicePort", "nodePort")
            | ("ServiceAccount", "secrets")
            | ("PersistentVolumeClaimSpec", "volumeName")
            | ("PersistentVolumeSpec", "claimRef")
            | ("PodSpec", "nodeName")
    )
}

/// To a built-in kind, an empty string in a field that has a default is the same as none. So is a null for a
/// claim's class, whereas an empty string there means "no class".
fn asks_for_default(parent: &Schema, name: &str, value: &Node) -> bool {
    match (parent.type_name(), name) {
        ("PersistentVolumeClaimSpec", "storageClassName") => value.is_null(),
        ("PodSpec", "serviceAccount") | ("ServicePort", "targetPort") => false,
        _ => value.as_str() == Some("") && parent.is_native() && fill_of(parent, name).is_some(),
    }
}

/// Whether a controller may keep this field current, so that it stays once that controller owns it.
pub fn is_filled_by_a_controller(parent: &Schema, name: &str) -> bool {
    matches!((parent.type_name(), name), ("WebhookClientConfig" | "APIServiceSpec", "caBundle"))
}

/// The fields of `live` that the cluster would have filled, and that cannot be removed once they are set.
pub fn bound_fields(live: &Node) -> Vec<FieldPath> {
    let fields: &[&str] = match (live.str_at(&["apiVersion"]), live.str_at(&["kind"])) {
        (Some("v1"), Some("PersistentVolumeClaim")) => &["volumeName", "storageClassName"],
        (Some("v1"), Some("Pod")) => &["nodeName"],
        _ => &[],
    };
    fields.iter().map(|field| FieldPath::of(&["spec", field])).collect()
}
