//! Plays the external provisioner and resizer of every StorageClass. The real controller manager does the binding.

use serde_json::{Value, json};

use super::PREFIX;
use super::api::{Api, Result, path_of, text};

const DRIVER: &str = "sandbox.windlass.dev";
const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";
const VOLUMES: &str = "/api/v1/persistentvolumes";

pub async fn create_classes(api: &Api) {
    for (name, mode, default) in [("standard", "Immediate", "true"), ("on-demand", "WaitForFirstConsumer", "false")] {
        let class = json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": name, "annotations": {"storageclass.kubernetes.io/is-default-class": default}},
            "provisioner": DRIVER,
            "volumeBindingMode": mode,
        });
        while let Err(error) = api.apply(&format!("{CLASSES}/{name}"), &class).await {
            api.pause_after(CLASSES, &error).await;
        }
    }
}

pub async fn run(api: &Api) {
    tokio::join!(
        api.for_each("/api/v1/persistentvolumeclaims", async |claim| {
            provision(api, claim).await?;
            resize(api, claim).await
        }),
        api.for_each(VOLUMES, async |volume| reclaim(api, volume).await),
    );
}

async fn provision(api: &Api, claim: &Value) -> Result<()> {
    let metadata = &claim["metadata"];
    let spec = &claim["spec"];
    // The controller manager sets this once a volume is due, which may be when the first consumer is scheduled.
    let provisioner = &metadata["annotations"]["volume.kubernetes.io/storage-provisioner"];
    if provisioner.is_null() || !spec["volumeName"].is_null() || !metadata["deletionTimestamp"].is_null() {
        return Ok(());
    }
    let classes = api.list(CLASSES, "").await?.items;
    let Some(class) = classes.iter().find(|class| class["metadata"]["name"] == spec["storageClassName"]) else {
        return Ok(());
    };
    let name = format!("pvc-{}", text(&metadata["uid"]));
    let volume = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": provisioner}},
        "spec": {
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "storageClassName": spec["storageClassName"],
            "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
            "claimRef": {
                "apiVersion": "v1", "kind": "PersistentVolumeClaim",
                "namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"],
            },
            "csi": {"driver": DRIVER, "volumeHandle": name},
        },
    });
    api.apply(&format!("{VOLUMES}/{name}"), &volume).await.map(drop)
}

/// Gives a bound claim the size that it asks for. The API server has refused any size that its class cannot give.
async fn resize(api: &Api, claim: &Value) -> Result<()> {
    let size = &claim["spec"]["resources"]["requests"]["storage"];
    let status = &claim["status"];
    let is_held = claim["metadata"]["annotations"][format!("{PREFIX}resize")] == "never";
    if status["phase"] != "Bound" || status["capacity"]["storage"] == *size || is_held {
        return Ok(());
    }
    let volume = format!("{VOLUMES}/{}", text(&claim["spec"]["volumeName"]));
    // A volume that somebody else has made may well be larger than its claim.
    let spec = &api.get(&volume).await?["spec"];
    if spec["csi"]["driver"] != DRIVER || spec["capacity"]["storage"] == *size {
        return Ok(());
    }
    let path = format!("{}/status", path_of("/api/v1", "persistentvolumeclaims", claim));
    api.patch(&path, &json!({"status": {"capacity": {"storage": size}}})).await?;
    api.patch(&volume, &json!({"spec": {"capacity": {"storage": size}}})).await
}

async fn reclaim(api: &Api, volume: &Value) -> Result<()> {
    let metadata = &volume["metadata"];
    let spec = &volume["spec"];
    let is_due = volume["status"]["phase"] == "Released" && spec["persistentVolumeReclaimPolicy"] == "Delete";
    if is_due && spec["csi"]["driver"] == DRIVER && metadata["deletionTimestamp"].is_null() {
        api.delete(&format!("{VOLUMES}/{}", text(&metadata["name"])), text(&metadata["uid"])).await?;
    }
    Ok(())
}
