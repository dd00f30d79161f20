//! Three real control planes.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::results;
use crate::fixtures::*;
use crate::support::{Cluster, Pool, Run, TestApp};

struct Fleet {
    app: TestApp,
    /// The clusters of the contexts hub, eu and us.
    clusters: HashMap<&'static str, Arc<Cluster>>,
}

impl Fleet {
    /// Writes a kubeconfig with the contexts hub, eu and us, and with away, for which nothing answers.
    fn start() -> Self {
        let app = TestApp::shared();
        let clusters = HashMap::from([
            ("hub", app.cluster().clone()),
            ("eu", Cluster::pooled(Pool::FixedNames)),
            ("us", Cluster::pooled(Pool::StandInCrds)),
        ]);
        let mut all = json!({"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []});
        for name in ["hub", "eu", "us", "away"] {
            let cluster = clusters.get(name).unwrap_or(app.cluster());
            let mut own: Value = serde_json::from_slice(&std::fs::read(cluster.kubeconfig()).unwrap()).unwrap();
            if name == "away" {
                let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
                own["clusters"][0]["cluster"]["server"] = format!("https://{closed}").into();
            }
            let mut add = |list: &str, entry| all[list].as_array_mut().unwrap().push(entry);
            add("clusters", json!({"name": name, "cluster": own["clusters"][0]["cluster"]}));
            add("users", json!({"name": name, "user": own["users"][0]["user"]}));
            add("contexts", json!({"name": name, "context": {"cluster": name, "user": name}}));
        }
        app.write("kubeconfig", &all.to_string());
        Self { app, clusters }
    }

    fn windlass(&self, line: &str) -> Run {
        self.app.windlass(line).args("--kubeconfig kubeconfig")
    }

    fn get(&self, context: &str, object: &str) -> Option<Value> {
        let observer = TestApp::without_namespace(self.clusters[context].clone());
        observer.try_get(&format!("{object} -n {}-shop", self.app.name))
    }

    fn project(&self, original_in: &str, more_targets: &[Value]) {
        let target =
            |name: &str, stage| json!({"name": name, "context": name, "stage": stage, "vars": {"PLACE": name}});
        let targets = [&[target("hub", 1), target("eu", 2), target("us", 2)], more_targets].concat();
        let mirror = json!([{"context": original_in, "kind": "Secret", "namespace": "$APP", "name": "tls"}]);
        self.app.project(&[json!({"name": "shop", "namespace": "$APP-shop", "targets": targets, "mirror": mirror})]);
    }
}

#[test]
fn a_staged_release_with_a_mirrored_secret() {
    const ALL: [&str; 3] = ["hub", "eu", "us"];
    let fleet = Fleet::start();
    let web = |image: &str| deployment("web", image).in_container("envFrom", json!([{"secretRef": {"name": "tls"}}]));
    let hook = job("migrate").argo("hook", "PreSync");
    let source = |web: Value| fleet.app.source("shop", &[web, hook.clone(), config_map("place", "${PLACE}")]);
    let outcomes =
        |ends: [&str; 3]| ALL.iter().zip(ends).map(|(at, end)| format!("shop/{at} {end}")).collect::<Vec<_>>();
    let everywhere = |object, pointer| ALL.map(|at| fleet.get(at, object).unwrap().pointer(pointer).cloned().unwrap());
    fleet.app.kubectl_apply(&secret("tls", "first-key").to_string());
    source(web("web:1"));
    fleet.project("hub", &[]);

    fleet.windlass("plan").succeeds().stdout_has("shop/us -> context us").stdout_has("Stage 2").never_says("first-key");
    assert_eq!(results(fleet.windlass("apply"), 0), outcomes(["succeeded"; 3]));
    assert_eq!(everywhere("configmap/place", "/data/key"), ALL);
    let original = fleet.app.get("secret/tls");
    assert_eq!(everywhere("secret/tls", "/data"), [(); 3].map(|()| original["data"].clone()));
    let version = "/metadata/annotations/windlass.dev~1remote-resource-version";
    assert_eq!(everywhere("secret/tls", version)[2], original["metadata"]["resourceVersion"]);

    let checksum = "/spec/template/metadata/annotations";
    let hooks = everywhere("job/migrate", "/metadata/uid");
    let before = everywhere("deployment/web", checksum);
    fleet.app.kubectl_apply(&secret("tls", "second-key").to_string());
    fleet
        .windlass("apply --yes")
        .succeeds()
        .stdout_has("restarts pods")
        .never_says("second-key")
        .never_says("c2Vjb25k");
    assert_eq!(everywhere("secret/tls", "/data/key"), ["c2Vjb25kLWtleQ=="; 3]);
    assert!(everywhere("deployment/web", checksum).iter().zip(&before).all(|(now, then)| now != then));
    assert_eq!(everywhere("job/migrate", "/metadata/uid"), hooks);

    let later = || {
        let of =
            |at| (fleet.get(at, "deployment/web").unwrap()["spec"].clone(), fleet.get(at, "configmap/windlass.shop"));
        ["eu", "us"].map(of)
    };
    let untouched = later();
    fleet.app.source("shop", &[web("web:2"), hook.clone().simulating("exit-code", "1")]);
    assert_eq!(results(fleet.windlass("apply"), 1), outcomes(["failed", "notStarted", "notStarted"]));
    assert_eq!(later(), untouched);

    source(web("web:3"));
    fleet.project("away", &[json!({"name": "away", "context": "away", "stage": 2, "vars": {"PLACE": ""}})]);
    let plan = fleet.windlass("plan --target us,away").fails().stderr_has("the context away cannot reach");
    plan.stdout_has("web:1 -> web:3").stderr_has("Secret/tls is left as it is").never_says("shop/eu");
    let want = [outcomes(["succeeded"; 3]), vec!["shop/away unreachable".into()]].concat();
    assert_eq!(results(fleet.windlass("apply"), 1), want);
    assert_eq!(everywhere("deployment/web", "/spec/template/spec/containers/0/image"), ["web:3"; 3]);
    assert_eq!(everywhere("secret/tls", "/data/key"), ["c2Vjb25kLWtleQ=="; 3]);

    // The same namespace and name in another cluster is another original.
    fleet.app.source("rival", &[config_map("rival", "")]);
    for line in ["create namespace $APP", "create secret generic tls"] {
        fleet.app.kubectl(line).args("--kubeconfig kubeconfig --context us").succeeds();
    }
    let mirror = json!([{"context": "us", "kind": "Secret", "namespace": "$APP", "name": "tls"}]);
    fleet.app.project(&[json!({"name": "rival", "context": "eu", "namespace": "$APP-shop", "mirror": mirror})]);
    let plan = fleet.windlass("plan").fails().stderr_has("mirror of another original");
    plan.stderr_has("-shop of the context us is no longer in the project");

    fleet.project("hub", &[]);
    fleet.windlass("delete shop --target eu --context us --yes").fails().stderr_has("--context does not apply");
    fleet.windlass("delete shop --target eu --yes").succeeds();
    assert_eq!(ALL.map(|at| fleet.get(at, "secret/tls").is_some()), [true, false, true]);
}
