//! The main container, and that of the init Job.

use std::collections::BTreeMap;

use windlass_formats::container::{Port, Probe, Protocol};
use windlass_formats::values::Quantity;
use windlass_formats::workload::{BalancerType, Init};
use windlass_formats::{MapOr, Written};
use windlass_manifest::Node;

use super::build::{ToNode, layered, map, map_of, merge, or};
use super::{Context, storage};

pub const CHECKS: [&str; 4] = ["httpGet", "tcpSocket", "grpc", "exec"];
const PROBES: [&str; 3] = ["readinessProbe", "livenessProbe", "startupProbe"];

pub fn port_name(port: &Port) -> String {
    port.name.as_ref().map_or_else(|| format!("port-{}", port.port.0), |name| name.0.clone())
}

pub fn protocol(port: &Written<Port>) -> Node {
    or(&port.node.get("protocol"), "TCP")
}

pub fn main(context: &Context) -> Node {
    let spec = context.spec;
    let port = |port: &Written<Port>| {
        map! {"name": port_name(port), "containerPort": port.port, "protocol": protocol(port)}.because_of(port)
    };
    let drain = Some(drain_seconds(context)).filter(|seconds| *seconds > 0);
    let mut container = layered([
        common(context, storage::mounts(context, true)),
        probes(context),
        map! {
            "image": spec.image,
            "command": spec.command,
            "args": spec.args,
            "ports": spec.ports.iter().map(port).collect::<Vec<_>>(),
            "lifecycle": drain.map(|seconds| map! {"preStop": sleep(context, seconds)}),
        },
    ]);
    if let Some(own) = &spec.container {
        merge(&mut container, &own.node);
    }
    if context.annotations.disables_liveness_probe {
        container.remove_at(&["livenessProbe"]);
    }
    container
}

/// The sleep action needs nothing of the image, but Kubernetes has it only since 1.30. Before that the image's `sleep`
/// is run, and a container without one stops at once.
fn sleep(context: &Context, seconds: i64) -> Node {
    match context.destination.cluster.as_ref().is_some_and(|cluster| cluster.is_before(30)) {
        true => map! {"exec": map! {"command": vec!["sleep".to_owned(), seconds.to_string()]}},
        false => map! {"sleep": map! {"seconds": seconds}},
    }
}

pub fn for_init(context: &Context, init: &Written<Init>) -> Node {
    let mut container = common(context, storage::mounts(context, false));
    if let Some(own) = &context.spec.container {
        merge(&mut container, &own.node);
    }
    for field in PROBES.iter().chain(&["ports", "lifecycle", "command", "args"]) {
        container.remove_at(&[field]);
    }
    layered([
        container,
        map! {"image": or(&init.image, &context.spec.image), "command": init.command, "args": init.args},
    ])
}

fn common(context: &Context, mounts: Vec<Node>) -> Node {
    map! {
        "name": context.name,
        "env": env(context),
        "envFrom": context.spec.env_from,
        "resources": resources(context),
        "volumeMounts": mounts,
        "securityContext": map! {"allowPrivilegeEscalation": false},
    }
}

/// Long enough for proxies and load balancers to stop sending requests to a pod.
pub fn drain_seconds(context: &Context) -> i64 {
    let is_aws = |kind| !matches!(kind, BalancerType::Gateway | BalancerType::Nginx);
    match &context.spec.shutdown.drain_seconds {
        Some(given) => given.0,
        None if context.spec.ports.is_empty() => 0,
        None if context.spec.load_balancers.iter().any(|balancer| is_aws(*balancer.kind)) => 15,
        None => 5,
    }
}

fn resources(context: &Context) -> Node {
    let Some(given) = &context.spec.resources else {
        return map! {"requests": map! {"cpu": "100m", "memory": "128Mi"}};
    };
    let as_text = |amounts: &BTreeMap<String, Written<Quantity>>| -> BTreeMap<String, Node> {
        amounts.iter().map(|(name, amount)| (name.clone(), amount.0.because_of(amount))).collect()
    };
    map! {"requests": as_text(&given.requests), "limits": as_text(&given.limits)}.because_of(given)
}

/// The variables of `spec.env`, as Kubernetes lists them.
pub fn given_env(context: &Context) -> Vec<Node> {
    match &context.spec.env {
        None => Vec::new(),
        Some(MapOr::Other(list)) => list.iter().map(ToNode::to_node).collect(),
        Some(MapOr::Map(map)) => {
            // Sources come first, so that the strings can refer to them.
            let (sources, strings): (Vec<_>, Vec<_>) =
                map.iter().partition(|(_, it)| matches!(it.value, MapOr::Map(_)));
            let sources = sources.into_iter().map(|(name, it)| map! {"name": name, "valueFrom": it}.because_of(it));
            let strings = strings.into_iter().map(|(name, it)| map! {"name": name, "value": it}.because_of(it));
            sources.chain(strings).collect()
        }
    }
}

/// A variable can refer only to those before it.
fn env(context: &Context) -> Vec<Node> {
    let annotated = &context.annotations.variables;
    let mut given = given_env(context);
    let mut env = Vec::new();
    for (name, field) in [("POD_NAME", "metadata.name"), ("NODE_NAME", "spec.nodeName")] {
        let reference = format!("$({name})");
        if annotated.iter().any(|(_, value)| value.as_str().is_some_and(|text| text.contains(&reference))) {
            env.push(match given.iter().position(|variable| variable.str_at(&["name"]) == Some(name)) {
                Some(own) => given.remove(own),
                None => map! {"name": name, "valueFrom": map! {"fieldRef": map! {"fieldPath": field}}},
            });
        }
    }
    env.extend(annotated.iter().map(|(name, value)| map! {"name": name, "value": value}));
    env.extend(given);
    env
}

fn probes(context: &Context) -> Node {
    let given = &context.spec.probes;
    let connects = context.main_port().filter(|port| port.protocol == Protocol::Tcp);
    let default = |timing: Node| connects.map(|port| layered([timing, map! {"tcpSocket": map! {"port": port.port}}]));
    let completed = |probe: &Option<Written<Probe>>| probe.as_ref().map(|probe| complete(context, probe));
    let liveness = completed(&given.liveness).or_else(|| default(map! {"timeoutSeconds": 3, "failureThreshold": 6}));
    // The default startup probe keeps the liveness probe from killing a slow starter. It is as deadly, so it goes when
    // the liveness probe does.
    let default_startup = match &liveness {
        Some(liveness) if !context.annotations.disables_liveness_probe => {
            let fields = CHECKS.iter().chain(&["timeoutSeconds"]);
            let check = map_of(fields.map(|field| (*field, liveness.get(field).to_node())));
            Some(layered([check, map! {"periodSeconds": 2, "failureThreshold": 150}]))
        }
        _ => None,
    };
    map! {
        "readinessProbe": readiness(context).or_else(|| default(map! {"periodSeconds": 5, "timeoutSeconds": 3})),
        "livenessProbe": liveness,
        "startupProbe": completed(&given.startup).or(default_startup),
    }
}

pub fn readiness(context: &Context) -> Option<Node> {
    context.spec.probes.readiness.as_ref().map(|probe| complete(context, probe))
}

fn complete(context: &Context, probe: &Written<Probe>) -> Node {
    let mut node = probe.to_node();
    let check = probe.given(&CHECKS).first().copied().unwrap_or("tcpSocket");
    if let Some(port) = context.main_port()
        && check != "exec"
        && node.at(&[check, "port"]).is_none()
    {
        node.set_at(&[check, "port"], port.port.to_node());
    }
    node
}
