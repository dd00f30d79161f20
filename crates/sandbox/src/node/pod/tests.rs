//! Pods' lives in simulated time.

use std::net::Ipv4Addr;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::config::{Config, Kind, Source};
use super::simulation::{Evaluation, Simulation};
use crate::node::api::{items, text};

/// `containers` is like `init:setup sidecar:proxy main`; `settings` like `exit-code=1 run-time=2s`.
fn pod(policy: &str, containers: &str, settings: &str) -> Value {
    let mut inits = Vec::new();
    let mut mains = Vec::new();
    for word in containers.split_whitespace() {
        match word.split_once(':') {
            Some(("init", name)) => inits.push(json!({"name": name})),
            Some((_, name)) => inits.push(json!({"name": name, "restartPolicy": "Always"})),
            None => mains.push(json!({"name": word})),
        }
    }
    let settings = settings.split_whitespace().map(|setting| setting.split_once('=').unwrap());
    let annotations: Value = settings.map(|(key, value)| (format!("sandbox.windlass.dev/{key}"), value)).collect();
    json!({
        "metadata": {"name": "p", "namespace": "ns", "annotations": annotations},
        "spec": {"restartPolicy": policy, "initContainers": inits, "containers": mains},
    })
}

/// The status after each of the first steps, as `MILLISECONDS PHASE STATE...`. `+` marks a ready pod.
fn life(mut pod: Value, deleted_at_step: Option<usize>) -> String {
    let start = Timestamp::UNIX_EPOCH;
    let config = Config::default();
    let mut simulation = Simulation::new(&pod, Ipv4Addr::LOCALHOST, start);
    let mut now = start;
    let mut lines = Vec::new();
    for index in 0..5 {
        if deleted_at_step == Some(index) {
            pod["metadata"]["deletionTimestamp"] = json!("any");
            pod["metadata"]["deletionGracePeriodSeconds"] = json!(30);
        }
        let mut evaluation = Evaluation::new(&pod, &config, now);
        let status = simulation.advance(&mut evaluation);
        lines.push(format!("{} {}", now.as_millisecond(), summary(&status)));
        match evaluation.wake {
            _ if deleted_at_step == Some(index + 1) => now += SignedDuration::from_millis(1),
            Some(wake) => now = wake,
            None => break,
        }
    }
    lines.join("; ")
}

fn summary(status: &Value) -> String {
    let is_ready = items(&status["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True");
    let mut words = vec![format!("{}{}", text(&status["phase"]), if is_ready { "+" } else { "" })];
    for container in items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"])) {
        let state = &container["state"];
        let word = match (state["waiting"]["reason"].as_str(), state["terminated"]["exitCode"].as_i64()) {
            (Some(reason), _) => reason.to_owned(),
            (_, Some(code)) => format!("exit={code}"),
            _ => "runs".to_owned(),
        };
        words.push(if container["restartCount"] == 0 { word } else { format!("{word}#{}", container["restartCount"]) });
    }
    words.join(" ")
}

#[test]
fn pods_follow_their_annotations() {
    for (policy, containers, settings, want) in [
        ("Always", "a b", "", "0 Running+ runs runs"),
        ("Always", "a", "ready-after=2s", "0 Running runs; 2000 Running+ runs"),
        ("Always", "a b", "ready-after.b=never", "0 Running runs runs"),
        ("Never", "a", "", "0 Running+ runs; 100 Succeeded exit=0"),
        ("OnFailure", "a", "run-time=1m", "0 Running+ runs; 60000 Succeeded exit=0"),
        ("Never", "a b", "exit-code.b=3", "0 Running runs runs; 100 Failed exit=0 exit=3"),
        ("Never", "sidecar:s a", "", "0 Running+ runs runs; 100 Succeeded exit=0 exit=0"),
        ("Always", "init:i a", "ready-after=never", "0 Pending runs PodInitializing; 100 Running exit=0 runs"),
        ("Never", "init:i a", "exit-code.i=1", "0 Pending runs PodInitializing; 100 Failed exit=1 PodInitializing"),
        ("Always", "a", "image-pull-error=no", "0 Pending ErrImagePull; 1000 Pending ImagePullBackOff"),
        (
            "Always",
            "a",
            "exit-code=1",
            "0 Running runs; 100 Running CrashLoopBackOff; 1100 Running runs#1; 1200 Running CrashLoopBackOff#1; \
             3200 Running runs#2",
        ),
        (
            "Always",
            "a",
            "exit-code=1 run-time=5s back-off=4m",
            "0 Running+ runs; 5000 Running CrashLoopBackOff; 245000 Running+ runs#1; \
             250000 Running CrashLoopBackOff#1; 550000 Running+ runs#2",
        ),
    ] {
        assert_eq!(life(pod(policy, containers, settings), None), want, "{policy}, {containers}, {settings}");
    }
}

#[test]
fn deletion_ends_every_container() {
    for (policy, settings, want) in [
        ("Always", "", "1 Succeeded exit=0"),
        ("Always", "stop-time=2s", "1 Running+ runs; 2001 Succeeded exit=0"),
        ("Always", "stop-time=1h", "1 Running+ runs; 30001 Failed exit=137"),
        ("Never", "run-time=1h", "1 Failed exit=143"),
        ("Always", "image-pull-error=no", "1 Failed exit=137"),
    ] {
        let life = life(pod(policy, "a", settings), Some(1));
        assert_eq!(life.split_once("; ").unwrap().1, want, "{policy}, {settings}");
    }
}

#[test]
fn a_wrong_annotation_holds_the_container_and_is_named() {
    for setting in
        ["exit-code=256", "exit-code=x", "run-time=5", "run-time=-1s", "back-off=99999h", "exit=1", "log.b=x"]
    {
        let pod = pod("Always", "a", setting);
        let config = Config::default();
        let now = Timestamp::UNIX_EPOCH;
        let status = Simulation::new(&pod, Ipv4Addr::LOCALHOST, now).advance(&mut Evaluation::new(&pod, &config, now));
        let waiting = &status["containerStatuses"][0]["state"]["waiting"];
        assert_eq!(waiting["reason"], "CreateContainerConfigError", "{setting}");
        assert!(text(&waiting["message"]).contains(setting.split('=').next().unwrap()), "{setting}: {waiting}");
    }
}

#[test]
fn a_readiness_gate_holds_until_its_condition_is_true() {
    let mut pod = pod("Always", "a", "");
    pod["spec"]["readinessGates"] = json!([{"conditionType": "example.com/registered"}]);
    assert_eq!(life(pod.clone(), None), "0 Running runs");
    pod["status"] = json!({"conditions": [{"type": "example.com/registered", "status": "True"}]});
    assert_eq!(life(pod, None), "0 Running+ runs");
}

fn config() -> Config {
    let present = |kind| (Source { kind, name: "here".into() }, ["key".to_owned()].into());
    Config([present(Kind::ConfigMap), present(Kind::Secret)].into())
}

#[test]
fn the_environment_needs_what_is_not_optional() {
    let from = |source| json!({"env": [{"name": "X", "valueFrom": source}]});
    for (container, want) in [
        (json!({"envFrom": [{"configMapRef": {"name": "here"}}]}), None),
        (json!({"envFrom": [{"secretRef": {"name": "gone"}}]}), None),
        (json!({"envFrom": [{"configMapRef": {"name": "gone", "optional": true}}]}), None),
        (from(json!({"secretKeyRef": {"name": "here", "key": "key"}})), None),
        (from(json!({"secretKeyRef": {"name": "here", "key": "x"}})), Some("couldn't find key x in Secret ns/here")),
        (from(json!({"configMapKeyRef": {"name": "gone", "key": "x"}})), Some(r#"configmap "gone" not found"#)),
    ] {
        assert_eq!(config().environment_problem(&pod("Always", "a", ""), &container).as_deref(), want, "{container}");
    }
}

#[test]
fn a_volume_needs_its_sources_only_if_it_is_mounted() {
    for (mut volume, want) in [
        (json!({"configMap": {"name": "here", "items": [{"key": "key"}]}}), None),
        (
            json!({"secret": {"secretName": "here", "items": [{"key": "x"}]}}),
            Some("references non-existent secret key: x"),
        ),
        (json!({"projected": {"sources": [{"configMap": {"name": "gone"}}]}}), Some(r#"configmap "gone" not found"#)),
        (json!({"configMap": {"name": "gone", "optional": true}}), None),
    ] {
        let mut pod = pod("Always", "a", "");
        volume["name"] = json!("v");
        pod["spec"]["volumes"] = json!([volume]);
        assert_eq!(config().mount_problem(&pod), None);
        pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "v"}]);
        let want = want.map(|why| format!(r#"MountVolume.SetUp failed for volume "v" : {why}"#));
        assert_eq!(config().mount_problem(&pod), want);
    }
}
