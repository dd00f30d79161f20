//! Gives LoadBalancer Services and Ingresses an address.

use std::cell::Cell;

use serde_json::{Value, json};

use super::PREFIX;
use super::api::{Api, Result, items, path_of};

pub async fn run(api: &Api) {
    let given = Cell::new(0u32);
    let give = async |group: &str, plural: &str, object: &Value| -> Result<()> {
        let withheld = object["metadata"]["annotations"][format!("{PREFIX}address")] == "never";
        if withheld || !items(&object["status"]["loadBalancer"]["ingress"]).is_empty() {
            return Ok(());
        }
        // This range is reserved for documentation, so the address leads nowhere.
        let address = format!("192.0.2.{}", given.replace(given.get().wrapping_add(1)) % 254 + 1);
        let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": address}]}}});
        api.patch(&format!("{}/status", path_of(group, plural, object)), &status).await
    };
    tokio::join!(
        api.for_each("/api/v1/services", async |service| {
            if service["spec"]["type"] == "LoadBalancer" { give("/api/v1", "services", service).await } else { Ok(()) }
        }),
        api.for_each("/apis/networking.k8s.io/v1/ingresses", async |ingress| {
            give("/apis/networking.k8s.io/v1", "ingresses", ingress).await
        }),
    );
}
