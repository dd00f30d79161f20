//! An app in three versions, with hooks, prune and a release, and all that it has in the cluster.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::fixtures::{Edit, config_map, deployment, documents, items, job, namespace, secret, text};
use crate::support::{Api, Cluster, Proxy, Run, TestApp};

/// The objects of a namespace by kind and name: what each object declares, and which of the app's marks it has.
pub type State = BTreeMap<String, Value>;

/// The hook that stays. Where it is wanted as null, it may be that of any run, or gone.
pub const HOOK: &str = "jobs/migrate";

const COLLECTIONS: [(&str, &str); 4] =
    [("/api/v1", "configmaps"), ("/api/v1", "secrets"), ("/apis/apps/v1", "deployments"), ("/apis/batch/v1", "jobs")];

fn objects(version: usize) -> Vec<Value> {
    let value = format!("v{version}");
    let web = deployment("web", "web:1").in_container("envFrom", json!([{"configMapRef": {"name": "settings"}}]));
    let hook = |hook: Value, phase| hook.annotated("version", &value).argo("hook", phase);
    let mut objects = vec![
        config_map("settings", &value),
        secret(&format!("only-in-{value}"), "password"),
        // The change of strategy takes a repair, which is three writes.
        if version == 2 { web.with("/spec/strategy/type", "Recreate") } else { web },
        hook(job("migrate"), "PreSync"),
        hook(config_map("smoke", &value), "PostSync").argo("hook-delete-policy", "HookSucceeded"),
        hook(config_map("farewell", &value), "PreDelete").argo("hook-delete-policy", "HookSucceeded"),
    ];
    if version == 1 {
        // The namespace is made before the record is, and is released rather than deleted.
        objects.push(namespace("$APP"));
    }
    objects
}

/// What a first install of a version leaves, with no fault.
pub fn state_of(version: usize) -> &'static State {
    static STATES: LazyLock<[State; 3]> = LazyLock::new(|| {
        [1, 2, 3].map(|version| {
            let shop = Shop::new();
            shop.apply(version).succeeds();
            let state = shop.state();
            assert_eq!(state["configmaps/settings"]["data"]["key"], format!("v{version}"));
            assert_eq!(state.len(), if version == 1 { 7 } else { 6 }, "{state:#?}");
            state
        })
    });
    &STATES[version - 1]
}

fn new_app() -> TestApp {
    let app = TestApp::without_namespace(Cluster::shared());
    for version in 1..=3 {
        app.write(&format!("v{version}.yaml"), &documents(&objects(version)));
    }
    app
}

/// An instance of the app, all of whose commands go through its proxy.
pub struct Shop {
    pub app: TestApp,
    pub proxy: Proxy,
    api: Api,
    cache: tempfile::TempDir,
}

impl Shop {
    pub fn new() -> Self {
        let app = new_app();
        Self { proxy: Proxy::plain(&app), api: app.cluster().api(), cache: tempfile::tempdir().unwrap(), app }
    }

    /// Makes a new app in a new namespace, which need not download the schemas again.
    pub fn successor(self) -> Self {
        Self { app: new_app(), ..self }
    }

    pub fn windlass(&self, line: &str) -> Run {
        self.app
            .windlass(line)
            .args(&format!("-n {}", self.app.name))
            .env("XDG_CACHE_HOME", self.cache.path())
            .through(&self.proxy)
    }

    pub fn apply(&self, version: usize) -> Run {
        self.windlass(&format!("apply v{version}.yaml --app $APP --yes"))
    }

    pub fn rollback(&self) -> Run {
        self.windlass("rollback $APP --yes")
    }

    pub fn delete(&self) -> Run {
        self.windlass("delete $APP --yes")
    }

    /// Shortens a dead holder's Lease to 1 s. The next run still has to wait it out and take it over.
    pub fn shorten_lease(&self) {
        self.api.try_send("PATCH", &self.app.lease_path(), Some(json!({"spec": {"leaseDurationSeconds": 1}})));
    }

    /// Every object in the namespace, marked or not, but for what Kubernetes puts there and the stored revisions.
    pub fn state(&self) -> State {
        let name = &self.app.name;
        let mut state = State::new();
        for (root, resource) in COLLECTIONS {
            for object in self.api.list(&format!("{root}/namespaces/{name}/{resource}")) {
                let own_name = text(&object["metadata"]["name"]).replace(name, "APP");
                if own_name.starts_with("windlass.APP.v") || own_name == "kube-root-ca.crt" {
                    continue;
                }
                let content = if own_name.starts_with("windlass.") { Value::Null } else { essence(&object) };
                state.insert(format!("{resource}/{own_name}"), content);
            }
        }
        let namespace = self.api.get(&format!("/api/v1/namespaces/{name}"));
        state.extend(namespace.map(|it| ("namespace".into(), essence(&it))).filter(|(_, it)| it["marks"] != json!([])));
        state
    }

    /// Asserts that the objects are as wanted, and that the record lists them all, is at rest, and names what is stored.
    #[track_caller]
    pub fn assert_settled(&self, want: &State, case: &str) {
        let mut state = self.state();
        if want.get(HOOK) == Some(&Value::Null) {
            state.insert(HOOK.into(), Value::Null);
        }
        assert!(state == *want, "{case}\nfound {}\nwanted {}", json!(state), json!(want));
        let stored = self.app.stored_revisions();
        let Some((head, record)) = self.app.record() else { return assert_eq!(stored, [0; 0], "{case}") };
        let named = items(&record["history"]).chain([&record["last"]]).map(|it| it["number"].as_u64().unwrap());
        assert_eq!(stored, named.collect::<Vec<_>>(), "{case}");
        let is_at_rest = record["pending"].is_null() && record["hookRun"].is_null() && head["data"]["writer"].is_null();
        assert!(is_at_rest, "{case}\n{record}");
        let mut listed = Vec::new();
        for entry in items(&record["inventory"]).filter(|entry| entry["hook"] != true) {
            match text(&entry["kind"]) {
                "Namespace" => listed.push("namespace".to_owned()),
                kind => listed.push(format!("{}s/{}", kind.to_lowercase(), text(&entry["name"]))),
            }
        }
        listed.sort();
        let ordinary = want.keys().filter(|key| !key.contains("/windlass.") && *key != HOOK);
        assert_eq!(listed, ordinary.cloned().collect::<Vec<_>>(), "{case}");
    }
}

fn essence(object: &Value) -> Value {
    let metadata = &object["metadata"];
    let keys =
        ["labels", "annotations"].into_iter().flat_map(|map| metadata[map].as_object()).flat_map(|map| map.keys());
    // A rollback adopts the namespace that a first install creates.
    let marks: Vec<_> = keys.filter(|key| key.contains("windlass.dev/") && !key.ends_with("/adopted-in")).collect();
    let spec = &object["spec"];
    let status = &object["status"];
    if spec["backoffLimit"].is_number() {
        // A Job's spec holds its UID.
        return json!({"marks": marks, "version": metadata["annotations"]["version"], "succeeded": status["succeeded"]});
    }
    json!({"marks": marks, "data": object["data"], "spec": spec, "updated": status["updatedReplicas"]})
}
