//! Generated manifests go through kubectl and through Windlass, and both must store the same.
//!
//! Windlass updates its objects from one generation to the next. kubectl creates each in a namespace of its own, since
//! its updates garble lists with repeated keys.

use serde_json::{Value, json};

use super::generate::Generator;
use crate::fixtures::{Edit, widget_crd};
use crate::support::{TestApp, eventually, seeds};

const GENERATIONS: usize = 3;

#[test]
fn what_kubectl_stores_is_stored() {
    let definer = TestApp::shared();
    definer.kubectl_apply(&definition().to_string());
    let widgets = format!("/apis/{}.test/v1/widgets", definer.name);
    eventually("the kind is served", || definer.cluster().api().get(&widgets));
    eventually("kubectl knows the kind", || {
        (definer.kubectl("get widgets.$APP.test").run().code == Some(0)).then_some(())
    });
    for seed in seeds(0..2) {
        play(seed, &definer.name);
    }
}

fn definition() -> Value {
    let string = json!({"type": "string"});
    let part = json!({"type": "object", "required": ["name"], "properties": {"name": string, "text": string}});
    let fields = json!({
        "text": string,
        "note": {"type": "string", "nullable": true},
        "ratio": {"type": "number"},
        "options": {"type": "object", "additionalProperties": string},
        "parts": {"type": "array", "items": part, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
        "values": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    });
    widget_crd().with("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties", fields)
}

fn play(seed: u64, group: &str) {
    let app = TestApp::shared();
    let mut generator = Generator(fastrand::Rng::with_seed(seed));
    for generation in 0..GENERATIONS {
        let objects = generator.objects();
        let text = objects.iter().map(|(_, text)| text.replace("$APP", group)).collect::<Vec<_>>().join("---\n");
        let context = format!("seed {seed}, generation {generation}");
        // Only the output of a test that fails is shown.
        println!("{context}\n{text}");
        let theirs = format!("{}-{generation}", app.name);
        let api = app.cluster().api();
        api.create_namespace(&theirs);
        app.manifests(&text).kubectl(&format!("apply -n {theirs} --validate=false -f manifests")).succeeds();
        app.apply().arg("--no-wait").succeeds();
        app.plan().arg("--exit-code").succeeds();
        for (path, _) in objects {
            let (root, plural) = path.rsplit_once('/').unwrap();
            let root = root.replace("$APP", group);
            let stored =
                |namespace: &str| content(api.get(&format!("/{root}/namespaces/{namespace}/{plural}/odd")).unwrap());
            let mut differences = Vec::new();
            compare(plural, &stored(&theirs), &stored(&app.name), &mut differences);
            assert!(differences.is_empty(), "{context}\n{}", differences.join("\n"));
        }
        api.send("DELETE", &format!("/api/v1/namespaces/{theirs}"), None);
    }
}

/// The object without what the server, its controllers and the two tools keep in it for themselves.
fn content(mut object: Value) -> Value {
    let is_mark = |key: &str| {
        ["windlass.dev/", "kubectl.kubernetes.io/", "deployment.kubernetes.io/"].iter().any(|it| key.starts_with(it))
    };
    let [labels, annotations] = ["labels", "annotations"].map(|field| {
        let mut map = object["metadata"][field].as_object().cloned().unwrap_or_default();
        map.retain(|key, _| !is_mark(key));
        map
    });
    object["status"].take();
    object.with("/metadata", json!({"labels": labels, "annotations": annotations}))
}

/// The generator gives such a key to each null in a map of strings.
fn is_null_entry(key: &str) -> bool {
    key.starts_with("blank")
}

fn compare(path: &str, theirs: &Value, ours: &Value, differences: &mut Vec<String>) {
    if let (Some(theirs), Some(ours)) = (theirs.as_array(), ours.as_array())
        && theirs.len() == ours.len()
    {
        return theirs
            .iter()
            .zip(ours)
            .for_each(|(theirs, ours)| compare(&format!("{path}[]"), theirs, ours, differences));
    }
    let (Some(their_map), Some(our_map)) = (theirs.as_object(), ours.as_object()) else {
        differences.extend((theirs != ours).then(|| format!("{path}: kubectl has {theirs}, and Windlass {ours}")));
        return;
    };
    for key in their_map.keys().chain(our_map.keys().filter(|key| !their_map.contains_key(*key))) {
        let path = format!("{path}.{key}");
        match (their_map.get(key), our_map.get(key)) {
            (Some(theirs), Some(ours)) => compare(&path, theirs, ours, differences),
            // `kubectl apply` drops a key whose value is null, where "Nulls and empty maps" in the manual keeps it.
            (None, Some(Value::Null)) if path.contains(".values.") || path.ends_with(".note") => {}
            (None, Some(Value::Object(map))) if !map.is_empty() && map.keys().all(|key| is_null_entry(key)) => {}
            (None, Some(blank)) if blank == "" && is_null_entry(key) => {}
            (theirs, ours) => differences.push(format!("{path}: kubectl has {theirs:?}, and Windlass {ours:?}")),
        }
    }
}
