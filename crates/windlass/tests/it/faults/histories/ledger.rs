//! Keeps account of all that no run may take: claims, a stranger's objects, and the fields that a stranger has stored.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::{TestApp, eventually};

#[derive(Default)]
pub struct Ledger {
    /// For each object, the values that it must keep, by their JSON pointers.
    held: BTreeMap<String, BTreeMap<&'static str, Value>>,
}

const WIDGET: &str = "widget/theirs";

impl Ledger {
    /// Gives the namespace its stranger's objects, one of which has the app's label.
    pub fn open(app: &TestApp) -> Self {
        let lookalike = config_map("lookalike", "theirs").with("/metadata/labels/windlass.dev~1app", app.name.as_str());
        for (resource, object) in [("secrets", secret("signing", "theirs")), ("configmaps", lookalike)] {
            app.cluster().api().send("POST", &format!("/api/v1/namespaces/{}/{resource}", app.name), Some(object));
        }
        let mut ledger = Self::default();
        ledger.hold(app, "secret/signing", "/data/key");
        ledger.hold(app, "configmap/lookalike", "/data/key");
        ledger
    }

    /// Lets a stranger store what the cluster now has room for, and enters that and all new claims.
    pub fn add_entries(&mut self, app: &TestApp) {
        let api = app.cluster().api();
        for claim in items(&app.get("persistentvolumeclaims")["items"]) {
            self.hold(app, &format!("pvc/{}", text(&claim["metadata"]["name"])), "/metadata/name");
        }
        self.hold(app, "secret/state", "/data/key");

        // A webhook that is down rejects these writes, and a CRD without the field drops it.
        let flags = format!("/api/v1/namespaces/{}/configmaps/flags", app.name);
        api.try_send("PATCH", &flags, Some(json!({"data": {"theirs": "set"}})));
        self.hold(app, "configmap/flags", "/data/theirs");
        if let Some((api_version, path)) = widgets(app) {
            api.try_send("POST", &path, Some(widget("theirs", "large").with("/apiVersion", api_version)));
            api.try_send("PATCH", &format!("{path}/theirs"), Some(json!({"spec": {"colour": "red"}})));
        }
        self.hold(app, WIDGET, "/spec/size");
        self.hold(app, WIDGET, "/spec/colour");
    }

    /// Enters the object's UID and its value at `pointer`, if it has one.
    fn hold(&mut self, app: &TestApp, object: &str, pointer: &'static str) {
        let Some(live) = read(app, object) else { return };
        for pointer in ["/metadata/uid", pointer] {
            if let Some(value) = live.pointer(pointer) {
                self.held.entry(object.into()).or_default().entry(pointer).or_insert_with(|| value.clone());
            }
        }
    }

    /// Returns what has been lost.
    pub fn losses(&self, app: &TestApp) -> Vec<String> {
        let mut losses = Vec::new();
        for (object, values) in &self.held {
            let live = read(app, object).filter(|live| live["metadata"]["deletionTimestamp"].is_null());
            for (pointer, value) in values {
                if live.as_ref().and_then(|live| live.pointer(pointer)) != Some(value) {
                    losses.push(format!("{object} has lost {pointer}"));
                }
            }
        }
        losses
    }
}

fn read(app: &TestApp, object: &str) -> Option<Value> {
    if object != WIDGET {
        return app.try_get(object);
    }
    let (_, path) = widgets(app)?;
    // A version is served a moment after its CRD has it.
    let list = eventually("the widgets can be listed", || app.cluster().api().try_send("GET", &path, None));
    items(&list["items"]).find(|widget| widget["metadata"]["name"] == "theirs").cloned()
}

/// The API version in which widgets are stored, and their path; or None if there is no CRD.
fn widgets(app: &TestApp) -> Option<(String, String)> {
    let name = &app.name;
    let crd = app.cluster().api().get(&format!("{CRDS}/widgets.{name}.test"))?;
    let stored = items(&crd["spec"]["versions"]).find(|version| version["storage"] == true)?;
    let api_version = format!("{name}.test/{}", text(&stored["name"]));
    let path = format!("/apis/{api_version}/namespaces/{name}/widgets");
    Some((api_version, path))
}

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
