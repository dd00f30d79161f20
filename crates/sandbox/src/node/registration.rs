//! Keeps the Node object present and ready.

use serde_json::{Value, json};

use super::NAME;
use super::api::{Api, Change, Result, items};

pub const ADDRESS: &str = "127.0.0.1";
pub const PORT: u16 = 10250;
/// Admission puts this on every new node. The controller that would lift it does not run.
const NOT_READY: &str = "node.kubernetes.io/not-ready";

pub async fn keep(api: &Api) {
    let repair = async |change| match change {
        Change::Listed(nodes) if nodes.iter().any(is_schedulable) => Ok(()),
        Change::Written(node) if is_schedulable(&node) => Ok(()),
        _ => register(api).await,
    };
    api.follow("/api/v1/nodes", &format!("metadata.name={NAME}"), repair).await;
}

/// A cordon or a taint that the user set is theirs to lift, and does not count.
pub fn is_schedulable(node: &Value) -> bool {
    items(&node["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
        && !items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == NOT_READY)
}

async fn register(api: &Api) -> Result<()> {
    let path = format!("/api/v1/nodes/{NAME}");
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let labels = json!({
        "kubernetes.io/hostname": NAME,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": architecture,
        "topology.kubernetes.io/region": NAME,
        "topology.kubernetes.io/zone": NAME,
    });
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NAME, "labels": labels}});
    let node = api.apply(&path, &node).await?;
    let version = api.get("/version").await?;
    api.patch(&format!("{path}/status"), &json!({"status": status(architecture, &version["gitVersion"])})).await?;
    let taints: Vec<_> = items(&node["spec"]["taints"]).iter().filter(|taint| taint["key"] != NOT_READY).collect();
    api.patch(&path, &json!({"spec": {"taints": taints}})).await
}

fn status(architecture: &str, version: &Value) -> Value {
    let room = json!({"pods": "20000", "cpu": "20000", "memory": "100Ti", "ephemeral-storage": "1Pi"});
    let now = format!("{:.0}", jiff::Timestamp::now());
    json!({
        "capacity": room,
        "allocatable": room,
        "addresses": [{"type": "InternalIP", "address": ADDRESS}, {"type": "Hostname", "address": NAME}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": PORT}},
        "nodeInfo": {"operatingSystem": "linux", "architecture": architecture, "kubeletVersion": version},
        "conditions": [{
            "type": "Ready", "status": "True", "reason": "KubeletReady", "message": "the node is simulated",
            "lastHeartbeatTime": now, "lastTransitionTime": now,
        }],
    })
}
