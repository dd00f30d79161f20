//! Fields that the server keeps through an update without a word, although a new object would not have them so.

use windlass_manifest::{FieldPath, Node, Object, Segment};

use super::Inputs;
use crate::keys::segment_of;
use crate::{FIELD_MANAGER, Repair, RepairKind, is_folded_manager, managers_of};

const CLUSTER_IP: [&str; 2] = ["spec", "clusterIP"];
const CLUSTER_IPS: [&str; 2] = ["spec", "clusterIPs"];

/// The fields whose change only a new object can have. `merged` comes to show that change.
pub fn immutable(inputs: &Inputs, merged: &mut Object) -> Vec<FieldPath> {
    let Inputs { desired, live, .. } = *inputs;
    let is_edited = |path: &[&str]| {
        desired.at(path).is_some_and(|wanted| Some(wanted) != live.at(path))
            && inputs.recorded.iter().any(|recorded| recorded.at(path) != desired.at(path))
    };
    let in_spec = |names: &[&str]| {
        names.iter().filter(|name| is_edited(&["spec", name])).map(|name| FieldPath::of(&["spec", name])).collect()
    };
    if live.is("", "Service") && stops_being_headless(inputs) {
        merged.remove_at(&CLUSTER_IP);
        merged.remove_at(&CLUSTER_IPS);
        vec![FieldPath::of(&CLUSTER_IP)]
    } else if live.is("certificates.k8s.io", "CertificateSigningRequest") {
        in_spec(&["expirationSeconds", "request", "signerName", "usages"])
    } else if live.is("", "Namespace") {
        // The server adds a finalizer of its own to those of the manifest.
        let present = live.items_at(&["spec", "finalizers"]);
        let lacks_one = desired.items_at(&["spec", "finalizers"]).iter().any(|wanted| !present.contains(wanted));
        in_spec(if lacks_one { &["finalizers"] } else { &[] })
    } else {
        Vec::new()
    }
}

fn is_headless(service: &Object) -> bool {
    let addresses = service.at(&CLUSTER_IP).into_iter().chain(service.items_at(&CLUSTER_IPS));
    addresses.filter_map(Node::as_str).any(|address| address == "None")
}

/// Any other address that leaves the manifest is as good as the one that a new Service would be given.
fn stops_being_headless(inputs: &Inputs) -> bool {
    let Inputs { desired, live, .. } = *inputs;
    let asks_for_any_address = desired.str_at(&["spec", "type"]) != Some("ExternalName")
        && [CLUSTER_IP, CLUSTER_IPS]
            .iter()
            .all(|path| desired.at(path).is_none() && !inputs.left_alone.contains(&FieldPath::of(path)));
    // What nobody has asked for is a webhook's doing, which would make a new Service headless too.
    let was_asked_for = || {
        inputs.recorded.iter().any(is_headless)
            || [CLUSTER_IP, CLUSTER_IPS].iter().any(|path| !managers_of(live, &FieldPath::of(path)).is_empty())
    };
    is_headless(live) && asks_for_any_address && was_asked_for()
}

/// Resets what the server has derived from fields that now change, and would not derive again.
pub fn derive_again(inputs: &Inputs, merged: &mut Object) -> Vec<Repair> {
    let mut paths = Vec::new();
    if merged.is("", "Service") {
        paths.extend(reset_family_policy(inputs, merged));
        paths.extend(free_node_ports(inputs, merged));
    } else if merged.is("networking.k8s.io", "NetworkPolicy") {
        paths.extend(reset_policy_types(inputs, merged));
    }
    paths.into_iter().map(|path| Repair { kind: RepairKind::Derived, path }).collect()
}

/// Whether neither the manifest nor a person or a controller has chosen the field's value.
fn is_unclaimed(path: &FieldPath, inputs: &Inputs) -> bool {
    let is_ours = |manager: &String| manager == FIELD_MANAGER || is_folded_manager(manager);
    path.find(inputs.desired).is_none()
        && !inputs.left_alone.contains(path)
        && managers_of(inputs.live, path).iter().all(is_ours)
}

/// The server would fill a removed `ipFamilyPolicy` with the old one.
fn reset_family_policy(inputs: &Inputs, merged: &mut Object) -> Option<FieldPath> {
    const POLICY: [&str; 2] = ["spec", "ipFamilyPolicy"];
    let old = inputs.live.str_at(&POLICY)?;
    if merged.at(&POLICY).is_some() || merged.str_at(&["spec", "type"]) == Some("ExternalName") {
        return None;
    }
    let has_selector = merged.entries_at(&["spec", "selector"]).next().is_some();
    let default = if is_headless(merged) && !has_selector { "RequireDualStack" } else { "SingleStack" };
    merged.set_at(&POLICY, default);
    (old != default).then(|| FieldPath::of(&POLICY))
}

/// A load balancer that is told to do without node ports would keep those that it has.
fn free_node_ports(inputs: &Inputs, merged: &mut Object) -> Vec<FieldPath> {
    let does_without = |service: &Object| {
        service.at(&["spec", "allocateLoadBalancerNodePorts"]).and_then(Node::as_bool) == Some(false)
    };
    if !does_without(merged) || does_without(inputs.live) {
        return Vec::new();
    }
    let schema = inputs.schema.at(&["spec", "ports"]);
    let ports = merged.items_at(&["spec", "ports"]).iter().enumerate();
    let to_port = |(index, port)| FieldPath::of(&["spec", "ports"]).join(segment_of(&schema, port, index));
    let mut paths: Vec<_> = ports.map(to_port).map(|port| port.join(Segment::Field("nodePort".into()))).collect();
    paths.retain(|path| is_unclaimed(path, inputs) && path.remove_from(merged).is_some());
    paths
}

/// Without `policyTypes`, a policy governs egress if it has had rules for that when it was created. Rules that come
/// later would have no effect, and removing the last would shut all egress.
fn reset_policy_types(inputs: &Inputs, merged: &mut Object) -> Option<FieldPath> {
    let has_egress = |policy: &Object| !policy.items_at(&["spec", "egress"]).is_empty();
    let path = FieldPath::of(&["spec", "policyTypes"]);
    if has_egress(merged) == has_egress(inputs.live) || !is_unclaimed(&path, inputs) {
        return None;
    }
    path.remove_from(merged).map(|_| path)
}
