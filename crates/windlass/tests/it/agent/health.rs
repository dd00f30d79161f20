//! The agent follows health between releases, and starts a stage only behind a healthy one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::event_reasons;
use super::rig::Agent;
use crate::fixtures::*;
use crate::support::{Fault, Proxy, Request, TestApp, eventually};

impl TestApp {
    /// Makes the pods of the Deployment `web` in the test's namespace crash as soon as they start.
    pub fn crash_pods(&self) {
        self.kubectl("annotate pods -l app=web sandbox.windlass.dev/exit-code=1 sandbox.windlass.dev/back-off=100ms")
            .succeeds();
    }

    /// Replaces the crashing pods by ones that work.
    fn mend_pods(&self) {
        self.kubectl("delete pods -l app=web --wait=false").succeeds();
    }

    fn set_widget_ready(&self, status: &str, message: &str) {
        let conditions = json!([{"type": "Ready", "status": status, "message": message}]);
        let path = format!("/apis/{0}.test/v1/namespaces/{0}/widgets/w", self.name);
        self.cluster().api().send("PATCH", &path, Some(json!({"status": {"conditions": conditions}}))).unwrap();
    }
}

impl Agent {
    /// Waits until the metrics give an app this state and this health.
    #[track_caller]
    fn shows(&self, app: &str, state: &str, health: &str) {
        let has = |metrics: &str, name: &str, value: &str| {
            let start = format!("windlass_app_{name}{{app=\"{app}\"");
            metrics.lines().any(|line| line.starts_with(&start) && line.contains(&format!("{name}=\"{value}\"")))
        };
        eventually(&format!("{app} is {state} and {health}"), || {
            let metrics = self.get("/metrics").1;
            (has(&metrics, "state", state) && has(&metrics, "health", health)).then_some(())
        });
    }

    #[track_caller]
    fn shows_outage(&self, app: &str, value: u8) {
        let line = format!("windlass_app_outage{{app=\"{app}\",target=\"\"}} {value}");
        eventually(&line, || self.get("/metrics").1.contains(&line).then_some(()));
    }

    fn count(&self, reason: &str) -> usize {
        self.lines().iter().filter(|line| line["reason"] == reason).count()
    }

    fn syncs(&self) -> Vec<String> {
        let metrics = self.get("/metrics").1;
        metrics.lines().filter(|line| line.starts_with("windlass_syncs_total")).map(String::from).collect()
    }
}

fn is_of_lease(request: &Request) -> bool {
    request.path().contains("/leases")
}

#[test]
fn an_outage_and_its_end_are_reported_without_a_plan_and_ordinary_change_is_not() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "web"})]).source("web", &[deployment("web", "web:1")]).push();
    let proxy = Proxy::plain(&app);
    let agent = Agent::start(&app, app.agent().through(&proxy));
    agent.shows("web", "synced", "Healthy");
    let syncs = agent.syncs();

    app.kubectl("scale deployment/web --replicas 2").succeeds();
    app.kubectl("rollout restart deployment/web").succeeds();
    app.kubectl("rollout status deployment/web").succeeds();
    app.kubectl("delete pods -l app=web").succeeds();
    app.kubectl("wait --for condition=Ready pods -l app=web").succeeds();
    app.wait_for("deployment/web", "/status/availableReplicas", 2);
    agent.shows("web", "synced", "Healthy");
    assert_eq!(agent.count("Unhealthy"), 0);

    proxy.take_log();
    app.crash_pods();
    agent.shows("web", "unhealthy", "Degraded");
    let notice = agent.says("Unhealthy", "Deployment/web is Degraded: Pod/web-");
    assert_eq!(notice["diagnostics"][0]["file"], "web/objects.yaml");
    app.mend_pods();
    agent.shows("web", "synced", "Healthy");
    eventually("both are Events", || event_reasons(&app).contains(&"Recovered".into()).then_some(()));
    assert_eq!([agent.count("Unhealthy"), agent.count("Recovered")], [1, 1]);
    assert_eq!(agent.syncs(), syncs);
    let writes: Vec<_> = proxy.take_log().into_iter().filter(|it| it.is_write() && !is_of_lease(it)).collect();
    assert!(writes.iter().all(|write| write.path().ends_with("/events")), "{writes:?}");

    eventually("a healthy app costs no request", || {
        proxy.take_log();
        agent.fetches(10);
        proxy.take_log().iter().all(|request| request.is_watch() || is_of_lease(request)).then_some(())
    });
}

#[test]
fn a_custom_object_is_followed_after_a_restart_while_suspended_and_without_a_watch() {
    const PASSWORD: &str = "s3cr3t-value";
    let app = TestApp::shared();
    let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let crd = widget_crd().with("/spec/versions/0/schema/openAPIV3Schema/properties/status", status);
    app.project(&[json!({"name": "db"})]).source("db", &[crd, widget("w", "small"), secret("login", PASSWORD)]).push();
    let first = Agent::start(&app, app.agent());
    first.shows("db", "synced", "Healthy");
    app.windlass("suspend db").succeeds();
    first.stop();

    let is_away = Arc::new(AtomicBool::new(false));
    let away = is_away.clone();
    let proxy = Proxy::start(&app, move |request| match request.path().rsplit('/').next() {
        Some("widgets") => Fault::Status(403),
        Some("w") if away.load(Ordering::SeqCst) => Fault::Status(400),
        _ => Fault::None,
    });
    let agent = Agent::start(&app, app.agent().through(&proxy));
    agent.shows("db", "suspended", "Healthy");
    app.set_widget_ready("False", &format!("{PASSWORD} is refused"));
    agent.says("Unhealthy", "*** is refused");
    agent.shows_outage("db", 1);
    assert!(!agent.log().contains(PASSWORD));
    eventually("it is an Event", || event_reasons(&app).contains(&"Unhealthy".into()).then_some(()));
    agent.stop();

    app.set_widget_ready("True", "");
    let agent = Agent::start(&app, app.agent().through(&proxy));
    agent.says("Recovered", "db");
    agent.shows_outage("db", 0);
    is_away.store(true, Ordering::SeqCst);
    agent.shows("db", "suspended", "Unknown");
}

#[test]
fn a_release_that_has_timed_out_completes_once_the_app_is_healthy() {
    let app = TestApp::shared();
    let slow = deployment("web", "web:1").simulating("ready-after", "never");
    app.project(&[json!({"name": "web"})]).source("web", &[slow]).push();
    let agent = Agent::start(&app, app.agent().args("--timeout 1s"));
    agent.shows("web", "failed", "Progressing");
    app.kubectl("annotate pods -l app=web sandbox.windlass.dev/ready-after-").succeeds();
    agent.shows("web", "synced", "Healthy");
}

#[test]
fn an_outage_and_its_end_are_reported_while_a_run_waits() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "web"})]).source("web", &[deployment("web", "web:1")]).push();
    let agent = Agent::start(&app, app.agent());
    agent.shows("web", "synced", "Healthy");
    let old_pod = format!("pod/{}", text(&app.get("pods")["items"][0]["metadata"]["name"]));

    app.source("web", &[deployment("web", "web:2").simulating("ready-after", "never")]).push();
    agent.shows("web", "waiting", "Progressing");
    // A pod's times are whole seconds, so its loss of readiness has to come a second after its start.
    agent.fetches(4);
    app.kubectl(&format!("annotate {old_pod} sandbox.windlass.dev/ready-after=never")).succeeds();
    agent.shows("web", "unhealthy", "Progressing");
    app.kubectl(&format!("annotate {old_pod} sandbox.windlass.dev/ready-after-")).succeeds();
    agent.says("Recovered", "web");
    assert_eq!(agent.count("Failed"), 0);
}

#[test]
fn new_rules_are_followed_at_once_and_again_as_time_passes() {
    let app = TestApp::shared();
    app.source("db", &[config_map("settings", "one")]).source("web", &[config_map("web", "one")]);
    let commit = |rule: Value| {
        let web = json!({"name": "web", "dependsOn": ["db"]});
        app.project(&[json!({"name": "db", "health": [rule]}), web]).push()
    };
    commit(json!({"kind": "ConfigMap", "current": "true"}));
    let agent = Agent::start(&app, app.agent());
    agent.says("Applied", "web");

    commit(json!({"kind": "ConfigMap", "current": "false"}));
    agent.says("Warning", "the app does not meet them");
    agent.shows("db", "unhealthy", "Progressing");

    let then = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 9;
    let script = format!("return {{status = os.time() >= {then} and 'Healthy' or 'Progressing'}}");
    app.source("web", &[config_map("web", "two")]);
    commit(json!({"kind": "ConfigMap", "lua": script}));
    app.wait_for("configmap/web", "/data/key", "two");
    agent.shows("db", "synced", "Healthy");
    assert_eq!(agent.count("Failed"), 0);
}

#[test]
fn a_broken_commit_is_reported_while_a_run_waits() {
    let app = TestApp::shared();
    let slow = deployment("web", "web:1").simulating("ready-after", "never");
    app.project(&[json!({"name": "web"})]).source("web", &[slow]).push();
    let agent = Agent::start(&app, app.agent());
    eventually("the run has begun", || app.try_get("deployment/web"));
    app.write("web/objects.yaml", "{");
    let commit = app.push();
    assert_eq!(agent.says("Refused", "objects.yaml")["commit"], commit);
}

#[test]
fn a_stage_waits_while_the_one_before_is_unhealthy_and_then_goes_on() {
    let app = TestApp::shared();
    let promote = |image: &str| {
        let second = json!({"name": "second", "namespace": "$APP-2", "stage": 2, "images": {"web": image}});
        app.project(&[json!({"name": "web", "targets": [{"name": "first"}, second]})]).push();
    };
    let (second, image) = ("deployment/web -n $APP-2", format!("{CONTAINER}/image"));
    app.source("web", &[deployment("web", "web:2")]);
    promote("web:1");
    let agent = Agent::start(&app, app.agent());
    agent.says("Applied", "second");

    app.crash_pods();
    app.wait_for("deployment/web", "/status/unavailableReplicas", 1);
    promote("web:2");
    let notice = agent.says("Waiting", "until web/first is healthy");
    assert!(text(&notice["diagnostics"][0]["message"]).contains("exit 1"), "{notice}");

    // The stage that waits still has its drift repaired, with the revision that it has.
    app.kubectl("set image deployment/web -n $APP-2 main=edited:1").succeeds();
    agent.says("DriftRepaired", "second");
    assert_eq!(app.get(second).pointer(&image), Some(&Value::from("web:1")));

    app.mend_pods();
    app.wait_for(second, &image, "web:2");
    assert_eq!(agent.count("Waiting"), 1);
}

#[test]
fn a_dependent_waits_for_the_health_of_an_app_that_another_replica_has() {
    let app = TestApp::shared();
    let dependent = |name| json!({"name": name, "source": "small", "vars": {"NAME": name}, "dependsOn": ["web"]});
    app.project(&[json!({"name": "web"})]);
    app.source("web", &[deployment("web", "web:1")]).source("small", &[config_map("${NAME}", "old")]).push();
    let agents = [(); 2].map(|()| Agent::start(&app, app.agent()));
    let count = |state| agents.iter().map(|agent| agent.apps(state).len()).sum::<usize>();
    for agent in &agents {
        agent.says("Replicas", "2 alive");
    }
    // Apps are hashed among replicas whose names are random, so dependents are added until one is apart from `web`.
    let has_only_dependents = |apps: Vec<String>| !apps.is_empty() && !apps.contains(&"web".into());
    let mut names = Vec::new();
    while !agents.iter().any(|agent| has_only_dependents(agent.apps("synced"))) {
        names.extend((names.len()..names.len() + 3).map(|n| format!("a{n}")));
        app.project(&names.iter().cloned().map(dependent).chain([json!({"name": "web"})]).collect::<Vec<_>>()).push();
        eventually("each app is synced by one replica", || (count("synced") == names.len() + 1).then_some(()));
    }

    app.crash_pods();
    eventually("the outage shows", || (count("unhealthy") == 1).then_some(()));
    app.source("small", &[config_map("${NAME}", "new")]).push();
    let waits = || agents.iter().map(|agent| agent.count("Waiting")).sum::<usize>();
    eventually("each dependent waits", || (waits() == names.len()).then_some(()));
    let released = || items(&app.get("configmaps")["items"]).filter(|it| it["data"]["key"] == "new").count();
    assert_eq!(released(), 0);

    app.mend_pods();
    eventually("each dependent goes on", || (released() == names.len()).then_some(()));
}
