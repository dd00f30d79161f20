//! Fields of which only one may be set, and fields that only one value of another field allows.

use windlass_manifest::{Map, Node, Segment, Text};

use super::Siblings;
use crate::keys::{Keyed, id_of, segment_of};
use crate::{Repair, RepairKind, Schema};

/// Unions that no schema states, known by the fields that a type has, so that they are also found in the
/// custom resources that embed these types: the fields that mark the type, and the members.
const UNIONS: [(&[&str], &[&str]); 8] = [
    (&["name", "value", "valueFrom"], &["value", "valueFrom"]),
    (
        &["configMapKeyRef", "secretKeyRef"],
        &["configMapKeyRef", "secretKeyRef", "fieldRef", "resourceFieldRef", "fileKeyRef"],
    ),
    (&["exec", "httpGet", "tcpSocket"], &["exec", "httpGet", "tcpSocket", "grpc", "sleep"]),
    (&["mountPath", "subPath", "subPathExpr"], &["subPath", "subPathExpr"]),
    (&["minAvailable", "maxUnavailable"], &["minAvailable", "maxUnavailable"]),
    (&["caBundle", "service", "url"], &["service", "url"]),
    (&["resourceClaimName", "resourceClaimTemplateName"], &["resourceClaimName", "resourceClaimTemplateName"]),
    (&["blueGreen", "canary"], &["blueGreen", "canary"]),
];

/// Fields whose value, by Kubernetes' convention, names the one member in use: `RollingUpdate`, `rollingUpdate`.
const DISCRIMINATORS: [&str; 2] = ["type", "strategy"];

pub fn repair(fields: &mut Siblings) -> Vec<Repair> {
    let mut ruled_out: Vec<Text> = rivals(fields.schema, fields.desired, fields.live).into_iter().cloned().collect();
    let mut repairs = Vec::new();
    if fields.schema.type_name() == "ServiceSpec" {
        ruled_out.extend(service_fields(fields.live, fields.merged).map(Text::from));
        repairs = node_ports(fields);
    } else {
        ruled_out.extend(DISCRIMINATORS.iter().filter_map(|name| at_odds_with(name, fields)));
    }
    repairs.extend(ruled_out.iter().filter_map(|name| fields.remove_undeclared(RepairKind::Union, name)));
    repairs
}

/// The fields of `live` that cannot stand beside one that `desired` would add. Two that it already has
/// evidently can.
pub fn rivals<'a>(schema: &Schema, desired: &Map, live: &'a Map) -> Vec<&'a Text> {
    let added = || desired.keys().filter(|name| !live.contains_key(name));
    let undeclared = live.keys().filter(|name| schema.has_field(name) && !desired.contains_key(name));
    undeclared.filter(|name| added().any(|declared| exclude_each_other(schema, name, declared))).collect()
}

fn exclude_each_other(schema: &Schema, a: &str, b: &str) -> bool {
    let has = |marks: &[&str]| marks.iter().all(|mark| schema.has_field(mark));
    let states = |group: &Vec<Text>| [a, b].iter().all(|name| group.iter().any(|member| member == name));
    UNIONS.iter().any(|(marks, members)| members.contains(&a) && members.contains(&b) && has(marks))
        || schema.exclusive_groups().iter().any(states)
        || schema.type_name() == "IngressBackend"
        || (a != "name"
            && b != "name"
            && has(&["emptyDir", "name", "hostPath", "persistentVolumeClaim", "downwardAPI"]))
}

/// The member that the discriminator has left, or the discriminator itself if the manifest leaves it to its
/// default and declares a member that its live value rules out.
fn at_odds_with(discriminator: &str, fields: &Siblings) -> Option<Text> {
    let before = fields.live.get(discriminator)?.as_str()?;
    if fields.merged.get(discriminator).and_then(Node::as_str) != Some(before) {
        return member_for(fields.schema, before).map(Text::from);
    }
    let wants_rolling = fields.desired.contains_key("rollingUpdate") && fields.schema.is_native();
    (wants_rolling && before != "RollingUpdate").then(|| discriminator.into())
}

fn member_for<'a>(schema: &'a Schema, choice: &str) -> Option<&'a str> {
    match (choice, schema.field_names().find(|name| name.eq_ignore_ascii_case(choice))) {
        ("Localhost", _) if schema.has_field("localhostProfile") => Some("localhostProfile"),
        ("Queue", _) if schema.has_field("queuing") => Some("queuing"),
        (_, member) => member.filter(|member| schema.field(member).is_map()),
    }
}

/// What a Service's type and policies allow.
struct Service<'a>(&'a Map);

impl Service<'_> {
    fn is(&self, field: &str, value: &str) -> bool {
        self.0.get(field).and_then(Node::as_str) == Some(value)
    }

    fn has_node_ports(&self) -> bool {
        self.is("type", "NodePort") || self.is("type", "LoadBalancer")
    }

    fn allows(&self, field: &str) -> bool {
        let has_address = !self.is("type", "ExternalName");
        match field {
            "externalName" => !has_address,
            "clusterIP" | "clusterIPs" | "ipFamilies" | "ipFamilyPolicy" | "internalTrafficPolicy" => has_address,
            "externalTrafficPolicy" => self.has_node_ports() || (has_address && self.0.contains_key("externalIPs")),
            "allocateLoadBalancerNodePorts" | "loadBalancerClass" | "loadBalancerSourceRanges" => {
                self.is("type", "LoadBalancer")
            }
            "healthCheckNodePort" => self.is("type", "LoadBalancer") && self.is("externalTrafficPolicy", "Local"),
            "sessionAffinityConfig" => self.is("sessionAffinity", "ClientIP"),
            _ => true,
        }
    }
}

fn service_fields<'a>(live: &'a Map, merged: &'a Map) -> impl Iterator<Item = &'a str> {
    merged.keys().map(Text::as_str).filter(|field| Service(live).allows(field) && !Service(merged).allows(field))
}

fn node_ports(service: &mut Siblings) -> Vec<Repair> {
    if Service(service.merged).has_node_ports() || !Service(service.live).has_node_ports() {
        return Vec::new();
    }
    let schema = service.schema.field("ports");
    let declared = Keyed::new(&schema, service.desired.get("ports").map_or(&[], |ports| ports.items_at(&[])));
    let mut removed = Vec::new();
    let ports = service.merged.get_mut("ports").and_then(Node::as_list_mut);
    for (index, port) in ports.into_iter().flat_map(|ports| ports.make_mut()).enumerate() {
        let is_declared = declared.get(&id_of(&schema, port)).is_some_and(|port| port.get("nodePort").is_some());
        if !is_declared && port.remove_at(&["nodePort"]).is_some() {
            removed.push([
                Segment::Field("ports".into()),
                segment_of(&schema, port, index),
                Segment::Field("nodePort".into()),
            ]);
        }
    }
    removed.into_iter().map(|steps| service.repair(RepairKind::Union, steps)).collect()
}
