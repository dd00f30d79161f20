//! What the released program has stored in a cluster, or saved in a file, is still read.
//!
//! The fixtures are its own output, with made-up secret values. Their digests cover the names of their namespaces, so
//! those names are fixed.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::golden::Transcript;
use crate::agent::rig::Agent;
use crate::charts::{EVERYTHING, state, without_helm, write_chart};
use crate::fixtures::*;
use crate::support::{Cluster, TestApp, eventually};

/// Returns the record, the key and the revisions of the app `name`, decoded as docs/internals/record.md describes.
pub fn stored(app: &TestApp, namespace: &str, name: &str) -> Value {
    let list = |kinds| {
        let path = format!("/api/v1/namespaces/{namespace}/{kinds}?labelSelector=windlass.dev/record%3D{name}");
        app.cluster().api().list(&path)
    };
    let mut head = list("configmaps").remove(0);
    let mut secrets = json!({});
    for secret in list("secrets") {
        let mut entry = json!({"type": secret["type"], "labels": secret["metadata"]["labels"]});
        for (key, value) in secret["data"].as_object().unwrap() {
            entry[key] = match key.as_str() {
                "manifests" => unpacked(value),
                "key" => format!("{} bytes", decoded(value).len()).into(),
                _ => String::from_utf8_lossy(&decoded(value)).into(),
            };
        }
        secrets[text(&secret["metadata"]["name"])] = entry;
    }
    let record = unpacked(&head["binaryData"]["record"]);
    json!({"name": head["metadata"]["name"], "data": head["data"].take(), "record": record, "secrets": secrets})
}

fn decoded(base64: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(text(base64)).unwrap()
}

/// Reads gzipped JSON from the base64 that the API server gives.
pub fn unpacked(base64: &Value) -> Value {
    let mut json = String::new();
    flate2::read::GzDecoder::new(decoded(base64).as_slice()).read_to_string(&mut json).unwrap();
    serde_json::from_str(&json).unwrap()
}

/// Returns the labels and annotations that Windlass has put on an object.
pub fn marks(object: &Value) -> Value {
    let mut marks = json!({"labels": object["metadata"]["labels"], "annotations": object["metadata"]["annotations"]});
    for map in marks.as_object_mut().unwrap().values_mut() {
        map.as_object_mut().unwrap().retain(|key, _| key.contains("windlass.dev/"));
    }
    marks
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/released/fixtures").join(name)
}

/// Fills the namespace with the objects of a fixture, which has one a line. Returns a test directory on that cluster.
fn restore(namespace: &str, name: &str) -> TestApp {
    let app = TestApp::without_namespace(Cluster::shared());
    let api = app.cluster().api();
    let collection = |kind: &str| {
        let root = if kind == "Deployment" { "/apis/apps/v1" } else { "/api/v1" };
        format!("{root}/namespaces/{namespace}/{}s", kind.to_lowercase())
    };
    if api.get(&format!("/api/v1/namespaces/{namespace}")).is_none() {
        api.create_namespace(namespace);
    }
    // A sandbox that is kept between runs still has what the last one left.
    for kind in ["ConfigMap", "Secret", "Service", "Deployment"] {
        api.send("DELETE", &collection(kind), None);
    }
    for line in fs::read_to_string(fixture(name)).unwrap().lines() {
        let object: Value = serde_json::from_str(line).unwrap();
        api.send("POST", &collection(text(&object["kind"])), Some(object)).unwrap();
    }
    app
}

#[test]
fn three_revisions_a_paused_canary_and_a_suspension_open_whole() {
    let app = restore("stored-v1", "till.jsonl");
    let image = || app.get("deployment/till -n stored-v1").pointer(CONTAINER).unwrap()["image"].clone();
    for name in ["till", "till-canary"] {
        let object = format!("deployment/{name} -n stored-v1");
        let replicas = app.get(&object)["spec"]["replicas"].take();
        app.wait_for(&object, "/status/availableReplicas", replicas);
    }
    let mut transcript = Transcript::of(&app);
    transcript.run("status till -n stored-v1", 0);
    transcript.run("history till -n stored-v1", 0);
    transcript.matches("stored");

    app.windlass("promote till -n stored-v1").succeeds();
    assert_eq!(image(), "till:3");
    assert_eq!(app.try_get("configmap/only-in-2 -n stored-v1"), None);
    assert_eq!(app.try_get("deployment/till-canary -n stored-v1"), None);
    app.windlass("rollback till 1 -n stored-v1 --yes").succeeds();
    assert_eq!(image(), "till:1");
    assert_eq!(decoded(&app.get("secret/till -n stored-v1")["data"]["pin"]), b"made-up-pin-1");
    app.windlass("delete till -n stored-v1 --yes").succeeds();
    assert_eq!(app.names_of("deployments,services,secrets -n stored-v1"), [""; 0]);
}

/// The fixtures were made from these very sources: `kiosk` by an agent, and `stall` from its path.
#[test]
fn unchanged_apps_stay_unchanged_and_saved_plans_still_hold() {
    const REPOSITORY: &str = "file:///repositories/kiosk.git";
    const STALL: &str = "stall --app stall -n saved-v1";
    let app = restore("saved-v1", "kiosk-and-stall.jsonl");
    let sources = |name: &str, more: &[Value]| {
        app.source(name, &[&[config_map(name, "1"), secret(name, "made-up-pin-1")], more].concat());
    };
    let kiosk = json!({"name": "kiosk", "namespace": "saved-v1", "source": "kiosk"});
    let project =
        json!({"apiVersion": "windlass.dev/v1", "kind": "Project", "metadata": {"name": "fair"}, "apps": [kiosk]});
    app.write("windlass.yaml", &project.to_string());
    sources("kiosk", &[]);
    sources("stall", &[]);
    app.push();
    app.windlass(&format!("plan {STALL} --exit-code")).succeeds();

    let alias = app.write(".gitconfig", &format!("[url \"{}\"]\ninsteadOf = {REPOSITORY}\n", app.remote().display()));
    let run = app.windlass(&format!("agent -n saved-v1 --listen 127.0.0.1:0 -o json --repo {REPOSITORY}"));
    let agent = Agent::start(&app, run.env("GIT_CONFIG_GLOBAL", alias).env("TMPDIR", app.dir().join(".tmp")));
    eventually("the agent has synced the app", || (agent.apps("synced") == ["kiosk"]).then_some(()));
    assert!(!agent.log().contains("Refused"));
    agent.stop();
    let history = app.windlass("history kiosk -o json").succeeds().json();
    assert_eq!(items(&history["revisions"]).count(), 1);

    // A saved plan is for one cluster, which it knows by the UID of kube-system.
    let cluster = app.cluster().api().get("/api/v1/namespaces/kube-system").unwrap()["metadata"]["uid"].take();
    for (name, subject) in [("stall", STALL), ("kiosk", "")] {
        let saved = fs::read_to_string(fixture(&format!("{name}.plan"))).unwrap();
        app.write("saved", &saved.replace("$CLUSTER", text(&cluster)));
        let apply = || app.windlass(&format!("apply {subject} --plan saved"));
        let added = |value| secret(&format!("{name}-added"), value);
        sources(name, &[added("another-pin")]);
        apply().fails().stderr_has("the sources have changed");
        sources(name, &[added("made-up-pin-2")]);
        apply().succeeds();
        assert_eq!(decoded(&app.get(&format!("secret/{name}-added -n saved-v1"))["data"]["key"]), b"made-up-pin-2");
    }
}

/// The fixture is a first install of this very chart. Its certificate lasts, and it has no key.
#[test]
fn a_revision_without_renderings_gains_them_and_nothing_else_changes() {
    let mut app = restore("chart-v1", "chart.jsonl");
    app.name = "chart-v1".into();
    write_chart(&app, &EVERYTHING.replace(" 365", " 36500").replace("  tls.key: {{ $cert.Key | quote }}\n", ""));
    let apply = || app.windlass("apply manifests --app chart -n chart-v1 --yes");
    let released = state(&app);
    apply().succeeds().stdout_has("No changes.");
    without_helm(&app, apply()).succeeds().stdout_has("No changes.");
    assert_eq!((state(&app), app.stored_revisions()), (released.clone(), vec![1]));

    apply().args("--set tag=2").succeeds();
    assert_eq!(state(&app)[..2], released[..2]);
    app.windlass("rollback chart 1 -n chart-v1 --yes").succeeds();
    assert_eq!(state(&app), released);
}
