//! The planner as a table: manifests and a cluster in, steps out. Every dry run is accepted.
#![cfg(test)]

mod order;
mod prune;

use serde_json::json;
use windlass_manifest::{GroupKind, Object};
use windlass_plan::{
    App, AppKey, Catalog, Desired, DryRunResult, Goal, KindInfo, Manifests, Options, Plan, Planner, Record, Request,
    Snapshot, Write,
};

const KINDS: [(&str, &str, bool); 10] = [
    ("", "Namespace", false),
    ("", "ConfigMap", true),
    ("", "Service", true),
    ("", "PersistentVolumeClaim", true),
    ("apps", "Deployment", true),
    ("batch", "Job", true),
    ("networking.k8s.io", "Ingress", true),
    ("argoproj.io", "Rollout", true),
    ("example.com", "Widget", true),
    ("apiextensions.k8s.io", "CustomResourceDefinition", false),
];

/// `Kind/name`, then any of `ns=NAME` and Argo CD's annotations, as in `Job/migrate hook=PreSync sync-wave=1`.
/// A CustomResourceDefinition defines Widget.
fn object(text: &str) -> Object {
    let mut words = text.split_whitespace();
    let (kind, name) = words.next().unwrap().split_once('/').unwrap();
    let (group, ..) = KINDS.iter().find(|(_, known, _)| *known == kind).unwrap();
    let api_version = format!("{group}/v1");
    let mut object = Object::from(
        json!({"apiVersion": api_version.trim_start_matches('/'), "kind": kind, "metadata": {"name": name}}),
    );
    for (key, value) in words.map(|word| word.split_once('=').unwrap()) {
        match key {
            "ns" => object.set_at(&["metadata", "namespace"], value),
            _ => object.set_at(&["metadata", "annotations", &format!("argocd.argoproj.io/{key}")], value),
        }
    }
    if kind == "CustomResourceDefinition" {
        let versions = json!([{"name": "v1", "served": true}]);
        object.set_at(
            &["spec"],
            json!({"group": "example.com", "names": {"kind": "Widget", "plural": "widgets"}, "versions": versions}),
        );
    }
    object
}

#[derive(Default)]
struct Cluster {
    record: Record,
    live: Vec<Object>,
}

impl Cluster {
    /// A cluster on which these objects have been applied.
    fn with(objects: &[&str]) -> Self {
        let plan = Self::default().plan(objects, Goal::Apply, Options::default());
        let (mut record_update, mut live) = (plan.record_update.clone(), Vec::new());
        for step in plan.steps() {
            let Some(Write::Create(created) | Write::Post(created)) = step.writes.last() else {
                panic!("{} is not created", step.id)
            };
            let mut created = created.clone();
            created.set_at(&["metadata", "uid"], step.id.to_string());
            record_update.written(step, &created);
            live.push(created);
        }
        record_update.complete(Options::default());
        Self { record: record_update.record().clone(), live }
    }

    fn plan(&self, objects: &[&str], goal: Goal, options: Options) -> Plan {
        let info = |namespaced| KindInfo {
            plural: "things".into(),
            namespaced,
            versions: vec!["v1".into()],
            has_status: false,
        };
        let kinds = KINDS.iter().map(|(group, kind, namespaced)| (GroupKind::new(group, kind), info(*namespaced)));
        let catalog = Catalog { kinds: kinds.collect(), ..Catalog::default() };
        let request = Request::new(App::new("app", "shop").unwrap(), goal, options);
        let manifests = Manifests { objects: objects.iter().copied().map(object).collect(), ..Manifests::default() };
        let desired = Desired::new(&manifests, &request.app, &catalog, &Default::default());
        let snapshot = Snapshot {
            now: jiff::Timestamp::UNIX_EPOCH,
            record: self.record.clone(),
            key: AppKey::Stored([0; 32]),
            live: self.live.iter().map(|object| (object.id(), object.clone())).collect(),
            is_untidy: false,
            unreadable: Default::default(),
            abandoned: Default::default(),
            missing_namespaces: Default::default(),
            stand_in: "default".into(),
            autoscalers: Default::default(),
            recorded: Vec::new(),
            within_reach: Vec::new(),
            manifests: desired.digest(&AppKey::Stored([0; 32])),
        };
        let mut planner = Planner::new(&request, &desired, &snapshot, &catalog);
        while let dry_runs @ [_, ..] = planner.dry_runs().as_slice() {
            planner.accept(
                dry_runs
                    .iter()
                    .map(|_| DryRunResult { result: Ok(Object::default()), moved: None, warnings: Vec::new() })
                    .collect(),
            );
        }
        let (plan, errors) = planner.finish();
        assert_eq!(errors, []);
        plan
    }
}
