//! The plan is what happens: random edits to manifests and to live objects, on the real API server.
//!
//! WINDLASS_EXACTNESS_SEEDS sets how many histories are played.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::TestApp;

const ROUNDS: usize = 8;
const KINDS: &str = "configmaps,secrets,services,deployments";

/// Some of `all`, in any order.
fn some<T>(rng: &mut Rng, all: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut chosen: Vec<_> = all.into_iter().filter(|_| rng.u8(..3) > 0).collect();
    rng.shuffle(&mut chosen);
    chosen
}

fn pick<T: Clone>(rng: &mut Rng, all: &[T]) -> T {
    all[rng.usize(..all.len())].clone()
}

fn keys(rng: &mut Rng) -> Value {
    some(rng, ["a", "b", "c"]).into_iter().map(|key| (key, pick(rng, &["x", "y"]))).collect()
}

/// One field of one object each, and a way to draw a value for it. Null leaves the field out.
type Knob = (usize, &'static str, fn(&mut Rng) -> Value);

const KNOBS: [Knob; 14] = [
    (0, "/data", keys),
    (0, "/metadata/labels", keys),
    (1, "/stringData", keys),
    (2, "/spec/ports", |rng| {
        let ports = [("dns", 53, "UDP"), ("dns-tcp", 53, "TCP"), ("web", pick(rng, &[80, 81]), "TCP")];
        let mut ports = some(rng, ports);
        ports.push(("admin", 9000, "TCP"));
        ports
            .into_iter()
            .map(|(name, port, protocol)| json!({"name": name, "port": port, "protocol": protocol}))
            .collect()
    }),
    (2, "/spec/sessionAffinity", |rng| pick(rng, &[json!(null), json!("ClientIP")])),
    (3, "/metadata/annotations", keys),
    (3, "/spec/replicas", |rng| pick(rng, &[json!(null), json!(0), json!(1)])),
    (3, "/spec/strategy", |rng| {
        pick(rng, &[json!(null), json!({"type": "Recreate"}), json!({"rollingUpdate": {"maxSurge": 2}})])
    }),
    (3, "/spec/template/spec/serviceAccountName", |rng| pick(rng, &[json!(null), json!("default")])),
    (3, "/spec/template/spec/volumes", |rng| {
        let sources = [
            json!({"emptyDir": {}}),
            json!({"configMap": {"name": "settings"}}),
            json!({"secret": {"secretName": "login"}}),
        ];
        some(rng, ["one", "two"]).into_iter().map(|name| pick(rng, &sources).with("/name", name)).collect()
    }),
    (3, "/spec/template/spec/containers/0/env", |rng| {
        let sources = [
            json!({"value": "1"}),
            json!({"value": "2"}),
            json!({"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
        ];
        some(rng, ["A", "B", "C"]).into_iter().map(|name| pick(rng, &sources).with("/name", name)).collect()
    }),
    (3, "/spec/template/spec/containers/0/args", |rng| some(rng, ["-a", "-b", "-c"]).into()),
    (3, "/spec/template/spec/containers/0/resources", |rng| {
        pick(
            rng,
            &[json!(null), json!({"limits": {"memory": "1024Mi"}}), json!({"limits": {"memory": "1Gi", "cpu": 0.5}})],
        )
    }),
    (3, "/spec/template/spec/containers/0/readinessProbe", |rng| {
        pick(rng, &[json!(null), json!({"tcpSocket": {"port": 80}}), json!({"httpGet": {"port": 80}})])
    }),
];

fn manifests(values: &[Value], dropped: Option<usize>) -> Vec<Value> {
    let bare = |object: Value, field| object.with(field, json!({}));
    let mut objects = vec![
        bare(config_map("settings", ""), "/data"),
        bare(secret("login", ""), "/stringData"),
        service("web"),
        deployment("web", "web:1"),
    ];
    for ((object, pointer, _), value) in KNOBS.iter().zip(values).filter(|(_, value)| !value.is_null()) {
        objects[*object] = objects[*object].take().with(pointer, value.clone());
    }
    objects.into_iter().enumerate().filter(|(index, _)| Some(*index) != dropped).map(|(_, object)| object).collect()
}

/// Plays somebody else. An edit that the server refuses is simply no edit.
fn meddle(app: &TestApp, rng: &mut Rng) {
    let (index, pointer, draw) = pick(rng, &KNOBS);
    let object = ["configmap/settings", "secret/login", "service/web", "deployment/web"][index];
    let Some(mut live) = app.try_get(object) else { return };
    live["metadata"].as_object_mut().unwrap().remove("resourceVersion");
    match rng.u8(..6) {
        0 => drop(app.kubectl(&format!("delete {object}")).succeeds()),
        1 => {
            // As from a backup: the same marks, another UID.
            app.kubectl(&format!("delete {object}")).succeeds();
            live["metadata"].as_object_mut().unwrap().remove("uid");
            app.kubectl("create --validate=false -f -").stdin(live.to_string()).run();
        }
        kind => {
            let reversed =
                live.pointer(pointer).and_then(Value::as_array).map(|list| list.iter().rev().cloned().collect());
            let value = reversed.filter(|_| kind < 4).unwrap_or_else(|| draw(rng));
            let value = if pointer == "/metadata/labels" || pointer == "/metadata/annotations" {
                let (theirs, ours) = (value.as_object().unwrap(), live.pointer(pointer).and_then(Value::as_object));
                ours.into_iter().flatten().chain(theirs).map(|(key, value)| (key.clone(), value.clone())).collect()
            } else {
                value
            };
            live["metadata"].as_object_mut().unwrap().remove("managedFields");
            app.kubectl("replace --validate=false -f -").stdin(live.with(pointer, value).to_string()).run();
        }
    }
}

/// Every leaf by its path as a plan spells it, and the order of every keyed list. Written apart from the product's diff.
fn flatten(path: String, value: &Value, leaves: &mut BTreeMap<String, Value>) {
    let key = |item: &Value| match item.get("port") {
        Some(port) => format!("{port}/{}", text(&item["protocol"])),
        None => text(&item["name"]).to_owned(),
    };
    match value {
        Value::Object(map) => {
            for (name, child) in map {
                let step = if name.contains(['.', '/']) { format!("[{name:?}]") } else { format!(".{name}") };
                flatten(format!("{path}{step}").trim_start_matches('.').into(), child, leaves);
            }
            // An empty map, such as emptyDir's, means something; an empty set of labels does not.
            if map.is_empty() && !path.ends_with("labels") && !path.ends_with("annotations") {
                leaves.insert(path, json!({}));
            }
        }
        Value::Array(list) if list.iter().all(|item| item.get("name").is_some()) => {
            list.iter().for_each(|item| flatten(format!("{path}[{}]", key(item)), item, leaves));
            leaves.insert(format!("{path}#order"), list.iter().map(key).collect());
        }
        _ => drop(leaves.insert(path, value.clone())),
    }
}

fn state(app: &TestApp) -> BTreeMap<String, BTreeMap<String, Value>> {
    const NOT_CONTENT: [&str; 9] = [
        "status",
        "metadata.uid",
        "metadata.resourceVersion",
        "metadata.generation",
        "metadata.creationTimestamp",
        "metadata.managedFields",
        r#"metadata.annotations["windlass.dev/last-applied"]"#,
        r#"metadata.annotations["deployment.kubernetes.io/revision"]"#,
        "metadata.deletion",
    ];
    let listed = app.get(&format!("{KINDS} -l windlass.dev/app"));
    let of = |object: &Value| {
        let mut leaves = BTreeMap::new();
        flatten(String::new(), object, &mut leaves);
        leaves.retain(|path, _| !NOT_CONTENT.iter().any(|prefix| path.starts_with(prefix)));
        (format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"])), leaves)
    };
    items(&listed["items"]).map(of).collect()
}

fn is_within(leaf: &str, path: &str) -> bool {
    leaf.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[', '#']))
}

/// What `before` must have become if the plan's changes, and no others, have happened.
fn predict(before: &BTreeMap<String, Value>, after: &BTreeMap<String, Value>, step: &Value) -> BTreeMap<String, Value> {
    let mut predicted = before.clone();
    for change in items(&step["changes"]) {
        let path = text(&change["path"]);
        let order = format!("{path}#order");
        if before.contains_key(&order) && change["new"][0].is_string() {
            assert_eq!((&before[&order], &after[&order]), (&change["old"], &change["new"]), "{path}");
            predicted.insert(order, change["new"].clone());
            continue;
        }
        let within = |leaves: &BTreeMap<String, Value>| {
            leaves
                .iter()
                .filter(|(leaf, _)| is_within(leaf, path))
                .map(|(leaf, value)| (leaf.clone(), value.clone()))
                .collect::<Vec<_>>()
        };
        assert_ne!(within(before), within(after), "the plan showed a change of {path} that did not happen");
        predicted.retain(|leaf, _| !is_within(leaf, path));
        change.get("new").into_iter().for_each(|new| flatten(path.into(), new, &mut predicted));
    }
    for (path, value) in &mut predicted {
        match after.get(path) {
            Some(actual) if value == "(hidden)" => *value = actual.clone(),
            // Items that come and go show as such; the others must have kept their order.
            Some(actual) if path.ends_with("#order") => {
                let shared = |list: &Value, other: &Value| {
                    items(list).filter(|key| items(other).any(|it| it == *key)).cloned().collect::<Vec<_>>()
                };
                assert_eq!(shared(value, actual), shared(actual, value), "{path} changed unannounced");
                *value = actual.clone();
            }
            _ => {}
        }
    }
    predicted
}

/// Whether a map is left empty or has gained a first key shows in its leaves.
fn without_empty_maps(mut leaves: BTreeMap<String, Value>) -> BTreeMap<String, Value> {
    leaves.retain(|path, value| *value != json!({}) || path.ends_with("emptyDir"));
    leaves
}

fn play(seed: u64) {
    let (app, rng) = (TestApp::shared(), &mut Rng::with_seed(seed));
    let flags = if seed % 3 == 2 { "--no-wait --client-side" } else { "--no-wait" };
    let mut values: Vec<_> = KNOBS.iter().map(|(_, _, draw)| draw(rng)).collect();
    for round in 0..ROUNDS {
        for _ in 0..rng.u8(..5) {
            let knob = rng.usize(..KNOBS.len());
            values[knob] = KNOBS[knob].2(rng);
        }
        (0..rng.u8(..4)).for_each(|_| meddle(&app, rng));
        app.objects(&manifests(&values, Some(rng.usize(..20))));
        let before = state(&app);
        let plan = app.apply().args(flags).args("-o json").succeeds().json_lines().remove(0)["plan"].take();
        let after = state(&app);
        for name in before.keys().chain(after.keys()) {
            let step = items(&plan["steps"])
                .find(|step| format!("{}/{}", text(&step["kind"]), text(&step["name"])) == *name)
                .unwrap_or(&Value::Null);
            let context = format!("seed {seed}, round {round}, {name}: {step:#}");
            match (before.get(name), after.get(name)) {
                (None, _) => assert_eq!(step["action"], "create", "{context}"),
                (_, None) => assert_eq!(step["action"], "delete", "{context}"),
                (Some(before), Some(after)) => {
                    assert_eq!(
                        without_empty_maps(predict(before, after, step)),
                        without_empty_maps(after.clone()),
                        "{context}"
                    );
                }
            }
        }
        assert_eq!(steps(&app.planned(flags)), [""; 0], "seed {seed}, round {round}: the next plan is not empty");
        honours_the_manifests(&app, &after, &format!("seed {seed}, round {round}"));
    }
}

/// An exact plan that does too little would pass all the above.
fn honours_the_manifests(app: &TestApp, live: &BTreeMap<String, BTreeMap<String, Value>>, context: &str) {
    let manifests = std::fs::read_to_string(app.dir().join("manifests/app.yaml")).unwrap();
    for object in manifests.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        let (name, mut declared) =
            (format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"])), BTreeMap::new());
        flatten(String::new(), &object, &mut declared);
        let is_respelt = |path: &str| path.starts_with("stringData") || path.contains("resources.");
        for (path, value) in
            without_empty_maps(declared).into_iter().filter(|(path, value)| !is_respelt(path) && *value != json!([]))
        {
            let mut actual = live[&name].get(&path).cloned().unwrap_or_default();
            if let Some(order) = actual.as_array_mut().filter(|_| path.ends_with("#order")) {
                order.retain(|key| items(&value).any(|ours| ours == key));
            }
            assert_eq!(actual, value, "{context}: {name} {path}");
        }
    }
}

#[test]
fn what_the_plan_showed_is_what_changed_and_the_next_plan_is_empty() {
    let seeds = std::env::var("WINDLASS_EXACTNESS_SEEDS").map_or(3, |seeds| seeds.parse().unwrap());
    (0..seeds).for_each(play);
}
