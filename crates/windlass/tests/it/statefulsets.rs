//! StatefulSets: their volumes grow, they are replaced around their pods, and no pod holds up its own fix.

mod growing;
mod replacing;
mod stuck;

use serde_json::{Value, json};

use crate::fixtures::{Edit, claim, deployment, documents, items, text};
use crate::support::TestApp;

pub const SIZE: &str = "/spec/volumeClaimTemplates/0/spec/resources/requests/storage";
pub const PARTITION: &str = "/spec/updateStrategy/rollingUpdate/partition";

/// The StatefulSet `db` with two pods, whose claims are of the class `$APP` and are deleted with it.
pub fn database(image: &str, size: &str) -> Value {
    let template = json!({"metadata": {"name": "data"}, "spec": claim("")["spec"]});
    deployment("db", image)
        .with("/kind", "StatefulSet")
        .with("/spec/replicas", 2)
        .with("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted", "Delete")
        .with("/spec/volumeClaimTemplates", json!([template.with("/spec/storageClassName", "$APP")]))
        .with(SIZE, size)
}

/// Leaves the replica count to others.
pub fn unscaled(mut set: Value) -> Value {
    set["spec"].as_object_mut().unwrap().remove("replicas");
    set
}

pub fn crashing(set: Value) -> Value {
    set.simulating("exit-code", "1").simulating("back-off", "100ms")
}

fn class(may_expand: bool) -> Value {
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "$APP"},
        "provisioner": "example.test/disk", "allowVolumeExpansion": may_expand})
}

/// An app that has `set`, and a StorageClass whose volumes can grow.
pub fn deployed(set: Value) -> TestApp {
    let app = TestApp::shared();
    add_class(&app);
    app.deploy(&[set], "");
    app
}

pub fn add_class(app: &TestApp) {
    app.kubectl_apply(&documents(&[class(true)]));
}

/// The text at `pointer` in each object of a resource of the core group.
pub fn each(app: &TestApp, resource: &str, pointer: &str) -> Vec<String> {
    let objects = app.cluster().api().list(&format!("/api/v1/namespaces/{}/{resource}", app.name));
    objects.iter().map(|object| object.pointer(pointer).map(text).unwrap_or_default().to_owned()).collect()
}

/// The UIDs of the pods and the claims, which differ once any of them has been deleted.
pub fn members(app: &TestApp) -> Vec<String> {
    let of = |resource| [each(app, resource, "/metadata/uid"), each(app, resource, "/metadata/deletionTimestamp")];
    [of("pods"), of("persistentvolumeclaims")].concat().concat()
}

pub fn capacities(app: &TestApp) -> Vec<String> {
    each(app, "persistentvolumeclaims", "/status/capacity/storage")
}

pub fn images(app: &TestApp) -> Vec<String> {
    each(app, "pods", "/spec/containers/0/image")
}

/// The steps of a plan, as in `update data-db-0, replace db`.
fn steps(plan: &Value) -> String {
    let describe = |step: &Value| format!("{} {}", text(&step["action"]), text(&step["name"]));
    items(&plan["steps"]).map(describe).collect::<Vec<_>>().join(", ")
}
