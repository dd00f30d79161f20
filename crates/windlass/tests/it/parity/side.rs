//! One front end's side of the comparison: its copy of the project, its namespaces, and what it has said.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};

use super::rows::Row;
use crate::agent::rig::Agent;
use crate::fixtures::{Edit, documents, items, text};
use crate::released::normalise::{normalised, normalised_text};
use crate::released::stored::unpacked;
use crate::support::{Cluster, Run, TestApp};

/// A refusal or a warning, as `APP[/TARGET] SEVERITY: MESSAGE`, and then its file and line if it has them.
pub type Remark = String;

/// Each kind that the rows have, with the path of its objects. `$NAMESPACE` stands for each namespace of a side.
const KINDS: [(&str, &str); 7] = [
    ("ConfigMap", "/api/v1/namespaces/$NAMESPACE/configmaps"),
    ("Secret", "/api/v1/namespaces/$NAMESPACE/secrets"),
    ("Deployment", "/apis/apps/v1/namespaces/$NAMESPACE/deployments"),
    ("Job", "/apis/batch/v1/namespaces/$NAMESPACE/jobs"),
    ("Widget", "/apis/$APP.test/v1/namespaces/$NAMESPACE/widgets"),
    ("Namespace", "/api/v1/namespaces"),
    ("CustomResourceDefinition", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"),
];

pub struct Side<'a> {
    app: TestApp,
    rows: &'a [Row],
}

impl<'a> Side<'a> {
    /// Writes the project of these rows, and creates what they take as given.
    pub fn new(rows: &'a [Row]) -> Self {
        let side = Self { app: TestApp::without_namespace(Cluster::shared()), rows };
        let api = side.app.cluster().api();
        api.create_namespace(&side.app.name);
        let mut apps = Vec::new();
        for row in rows {
            api.create_namespace(&side.fill(row, "$ROW"));
            for app in &row.apps {
                apps.push(side.fill_value(row, &app.clone().with("/namespace", "$ROW")));
            }
            for object in &row.given {
                let object = side.fill_value(row, object);
                let namespace = text(&object["metadata"]["namespace"]);
                api.create_namespace(namespace);
                api.send("POST", &format!("/api/v1/namespaces/{namespace}/configmaps"), Some(object.clone()));
            }
        }
        side.app.project(&apps);

        let mut kubeconfig: Value =
            serde_json::from_slice(&fs::read(side.app.cluster().kubeconfig()).unwrap()).unwrap();
        let alias = kubeconfig["contexts"][0].clone().with("/name", "alias");
        kubeconfig["contexts"].as_array_mut().unwrap().push(alias);
        side.app.write(".kubeconfig", &kubeconfig.to_string());
        side
    }

    /// Writes and pushes each row's commit of this index. Returns the commit's id.
    pub fn commit(&self, index: usize) -> String {
        for row in self.rows {
            let Some(commit) = row.commits.get(index) else { continue };
            for (name, objects) in &commit.sources {
                self.app.write(&format!("{name}/objects.yaml"), &row.fill(&documents(objects)));
            }
        }
        self.app.push()
    }

    pub fn apply(&self) -> Run {
        self.app.windlass("apply --yes -o json --kubeconfig .kubeconfig")
    }

    pub fn start_agent(&self) -> Agent {
        Agent::start(&self.app, self.app.agent().args("--kubeconfig .kubeconfig"))
    }

    pub fn remarks_of_apply(&self, events: &[Value]) -> BTreeSet<Remark> {
        let mut remarks = BTreeSet::new();
        for event in events {
            if event["event"] == "warning" {
                remarks.insert(self.remark(event, &event["diagnostic"]));
            }
            if event["event"] != "projectPlan" {
                continue;
            }
            for entry in items(&event["plan"]["plans"]) {
                for diagnostic in items(&entry["diagnostics"]).chain(items(&entry["plan"]["warnings"])) {
                    remarks.insert(self.remark(entry, diagnostic));
                }
            }
        }
        remarks
    }

    /// A failure counts too, so that it shows as a difference.
    pub fn remarks_of_agent(&self, agent: &Agent) -> BTreeSet<Remark> {
        let mut remarks = BTreeSet::new();
        for notice in agent.lines() {
            if ["Refused", "Warning", "Failed"].contains(&text(&notice["reason"])) {
                remarks.extend(items(&notice["diagnostics"]).map(|diagnostic| self.remark(&notice, diagnostic)));
            }
        }
        remarks
    }

    fn remark(&self, about: &Value, diagnostic: &Value) -> Remark {
        let mut remark = text(&about["app"]).to_owned();
        if let Some(target) = about["target"].as_str() {
            remark += &format!("/{target}");
        }
        remark += &format!(" {}: {}", text(&diagnostic["severity"]), text(&diagnostic["message"]));
        if let Some(file) = diagnostic["file"].as_str() {
            remark += &format!(" ({file}:{})", diagnostic["line"]);
        }
        normalised_text(&self.app, &remark)
    }

    /// Returns all that Windlass has written, by `NAMESPACE/Kind/NAME`, without what differs from run to run.
    pub fn cluster(&self) -> BTreeMap<String, Value> {
        let api = self.app.cluster().api();
        let name_of = |object: &Value| text(&object["metadata"]["name"]).to_owned();
        let mut namespaces: Vec<_> = api.list("/api/v1/namespaces").iter().map(name_of).collect();
        namespaces.retain(|namespace| namespace.starts_with(&self.app.name));
        let mut cluster = BTreeMap::new();
        for (kind, path) in KINDS {
            let path = path.replace("$APP", &self.app.name);
            let paths: BTreeSet<_> = namespaces.iter().map(|name| path.replace("$NAMESPACE", name)).collect();
            for list in paths.iter().filter_map(|path| api.get(path)) {
                for object in items(&list["items"]).filter(|object| self.has_written(object)) {
                    let name = format!("{}/{kind}/{}", text(&object["metadata"]["namespace"]), name_of(object));
                    cluster.insert(normalised_text(&self.app, &name), normalised(&self.app, &content(object.clone())));
                }
            }
        }
        cluster
    }

    fn has_written(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        let is_ours = ["namespace", "name"].iter().any(|field| text(&metadata[field]).contains(&self.app.name));
        is_ours && items(&metadata["managedFields"]).any(|entry| text(&entry["manager"]).starts_with("windlass"))
    }

    /// Returns each object of the apps as `NAMESPACE/Kind/NAME by OWNERS`. A mirror's owners are those that claim it.
    pub fn owners(&self) -> BTreeSet<String> {
        let mut lines = BTreeSet::new();
        for (name, object) in self.cluster() {
            if object["labels"]["windlass.dev/record"].is_string() {
                continue;
            }
            let annotations = object["annotations"].as_object().into_iter().flatten();
            let mut owners: Vec<_> =
                annotations.filter_map(|(key, _)| key.strip_prefix("claims.windlass.dev/")).collect();
            if owners.is_empty() {
                owners.push(object["labels"]["windlass.dev/app"].as_str().unwrap_or("nobody"));
            }
            lines.insert(format!("{name} by {}", owners.join(" ")));
        }
        lines
    }

    pub fn apps_with_a_record(&self) -> BTreeSet<String> {
        let app_of = |object: Value| object["labels"]["windlass.dev/record"].as_str().map(String::from);
        self.cluster().into_values().filter_map(app_of).collect()
    }

    /// The sandbox has one etcd, whose resource versions count the writes.
    #[track_caller]
    pub fn assert_order_of_writes(&self) {
        for row in self.rows {
            let version = |place: &&str| {
                let path = format!("/api/v1/namespaces/{}", self.fill(row, &place.replace('/', "/configmaps/")));
                let object = self.app.cluster().api().get(&path).unwrap();
                text(&object["metadata"]["resourceVersion"]).parse::<u64>().unwrap()
            };
            let versions: Vec<_> = row.order.iter().map(version).collect();
            assert!(versions.is_sorted(), "{:?} were written at {versions:?}", row.order);
        }
    }

    fn fill(&self, row: &Row, text: &str) -> String {
        row.fill(text).replace("$APP", &self.app.name)
    }

    fn fill_value(&self, row: &Row, value: &Value) -> Value {
        serde_json::from_str(&self.fill(row, &value.to_string())).unwrap()
    }
}

/// Returns the part of an object that must not depend on the front end.
fn content(mut object: Value) -> Value {
    let labels = object["metadata"]["labels"].take();
    let mut annotations = object["metadata"]["annotations"].take();
    for key in ["windlass.dev/hook-run", "windlass.dev/remote-resource-version"] {
        if let Some(value) = annotations.get_mut(key) {
            *value = "<varies>".into();
        }
    }
    if labels["windlass.dev/record"].is_null() {
        return json!({"labels": labels, "annotations": annotations, "data": object["data"], "spec": object["spec"]});
    }
    let Some(packed) = object["binaryData"].get("record") else {
        // The key is random, and the revisions hold the manifests that are compared anyway.
        return json!({"labels": labels});
    };
    let mut record = unpacked(packed);
    // The stewardship is where the record says which front end has written it.
    record["stewardship"].take();
    json!({"labels": labels, "record": record})
}
