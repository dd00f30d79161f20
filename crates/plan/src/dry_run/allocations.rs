//! The node ports and cluster IPs that the server hands out to Services. A dry run reserves none of them.

use windlass_manifest::{Node, Object};

use crate::input::kinds::ports_mut;

const ALLOCATED_ON_APPLY: &str = "(allocated on apply)";

/// The node ports and cluster IPs that a Service holds or asks for.
pub(crate) fn allocations(service: &Object) -> Vec<String> {
    let addresses = service.items_at(&["spec", "clusterIPs"]).iter().chain(service.at(&["spec", "clusterIP"]));
    let addresses = addresses.filter_map(Node::as_str).filter(|address| !["", "None"].contains(address));
    node_ports(service).map(|port| port.to_string()).chain(addresses.map(String::from)).collect()
}

fn node_ports(service: &Object) -> impl Iterator<Item = i64> {
    let of_ports = service.items_at(&["spec", "ports"]).iter().filter_map(|port| port.i64_at(&["nodePort"]));
    of_ports.chain(service.i64_at(&["spec", "healthCheckNodePort"])).filter(|port| *port != 0)
}

/// Hides the addresses and ports that a dry run has handed out in `after`, since the real write will get others.
pub(crate) fn hide_allocations(after: &mut Object, live: &Object, body: &Object) {
    if !after.is("", "Service") {
        return;
    }
    for field in ["clusterIP", "clusterIPs", "healthCheckNodePort"] {
        let path = ["spec", field];
        let is_given = body.at(&path).is_some() || (field == "clusterIPs" && body.at(&["spec", "clusterIP"]).is_some());
        if !is_given
            && let Some(value) = after.at_mut(&path)
            && live.at(&path) != Some(value)
        {
            *value = ALLOCATED_ON_APPLY.into();
        }
    }
    let known: Vec<_> = node_ports(live).chain(node_ports(body)).collect();
    for port in ports_mut(after) {
        if port.i64_at(&["nodePort"]).is_some_and(|number| !known.contains(&number)) {
            port.set_at(&["nodePort"], ALLOCATED_ON_APPLY);
        }
    }
}
