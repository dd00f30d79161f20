//! Two runs at once, a run that is paused or killed, and Ctrl-C.

use std::process::Child;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::fixtures::{Edit, config_map, deployment, documents, text};
use crate::support::{Fault, Outcome, Proxy, Request, Run, TestApp, eventually, read_stderr_until};

/// The variable that scales all of the lock's times. Tests leave a slow host some seconds for each renewal.
const LOCK_DURATION: &str = "WINDLASS_LOCK_DURATION";

fn signal(child: &Child, name: &str) {
    crate::support::signal(name, &child.id().to_string());
}

/// Sends a signal that asks the run to stop, and waits until the run has taken it in.
fn ask_to_stop(run: &mut Child, name: &str) {
    signal(run, name);
    read_stderr_until(run, "a second Ctrl-C stops at once");
}

/// Returns manifests whose run writes `first`, waits until [`TestApp::open_gate`] is called, and writes `last`.
fn gated(value: &str) -> [Value; 3] {
    let gate = deployment("gate", "gate:1").simulating("ready-after", "never");
    [config_map("first", value), gate, config_map("last", value).argo("sync-wave", "1")]
}

impl TestApp {
    fn apply_file(&self, name: &str, objects: &[Value]) -> Run {
        self.write(name, &documents(objects));
        self.windlass(&format!("apply {name} --app $APP -n $APP --yes"))
    }

    fn await_gate(&self) {
        let pods = format!("/api/v1/namespaces/{}/pods", self.name);
        eventually("the gate has a pod", || self.cluster().api().list(&pods).pop());
    }

    fn open_gate(&self) {
        self.kubectl("annotate pods --all --overwrite sandbox.windlass.dev/ready-after=1ms").succeeds();
    }

    fn value_of(&self, name: &str) -> Option<String> {
        let config_map = self.cluster().api().get(&format!("/api/v1/namespaces/{}/configmaps/{name}", self.name))?;
        Some(text(&config_map["data"]["key"]).into())
    }
}

/// Returns a proxy that does `fault` to the chosen requests, and a function that waits for the first of them.
fn tripwire(app: &TestApp, fault: Fault, is_chosen: fn(&Request) -> bool) -> (Proxy, impl Fn() + use<>) {
    let (trip, tripped) = mpsc::channel();
    let rule = move |request: &Request| {
        if !is_chosen(request) {
            return Fault::None;
        }
        let _ = trip.send(());
        fault.clone()
    };
    (Proxy::start(app, rule), move || tripped.recv_timeout(Duration::from_secs(90)).unwrap())
}

#[test]
fn runs_at_once_take_turns() {
    let app = TestApp::shared();
    let start = |value: &'static str| {
        let wave = |index: usize| config_map(&format!("c{index}"), value).argo("sync-wave", &index.to_string());
        let objects: Vec<_> = (0..4).map(wave).chain([config_map(&format!("only-{value}"), "")]).collect();
        let proxy =
            Proxy::start(&app, |it| if it.is_write() { Fault::Delay(Duration::from_millis(100)) } else { Fault::None });
        (value, app.apply_file(&format!("{value}.yaml"), &objects).through(&proxy).spawn(), proxy)
    };
    let mut writes = Vec::new();
    let mut waits = 0;
    for (value, run, proxy) in ["a", "b", "c"].map(start) {
        waits += usize::from(Outcome::of(run).exits(0).stderr.contains("Waiting for the app's lock, held by"));
        writes.extend(proxy.take_log().iter().filter(|it| it.is_write() && !it.is_of_lock()).map(|it| (it.at, value)));
    }
    writes.sort();
    writes.dedup_by_key(|(_, value)| *value);
    assert!(writes.len() == 3 && waits > 0, "{writes:?}, {waits} waits");
    let winner = writes[2].1;
    assert!((0..4).all(|index| app.value_of(&format!("c{index}")).unwrap() == winner));
    assert!(["a", "b", "c"].iter().all(|value| app.value_of(&format!("only-{value}")).is_some() == (*value == winner)));
    assert_eq!(app.stored_revisions(), [1, 2, 3]);
}

/// The first run changes the record no more between the second's plan and its lock, but it does change an object.
#[test]
fn a_plan_made_during_another_run_is_made_again() {
    let app = TestApp::shared();
    let old = [config_map("last", "old").argo("sync-wave", "1")];
    app.apply_file("old.yaml", &old).succeeds();
    let (proxy, has_written) = tripwire(&app, Fault::StallAfter, |it| it.is_write() && it.path().ends_with("/last"));
    let first = app.apply_file("new.yaml", &gated("new")).through(&proxy).spawn();
    app.await_gate();
    let (watched, has_planned) = tripwire(&app, Fault::None, Request::is_of_lock);
    let second = app.apply_file("old.yaml", &old).through(&watched).spawn();
    has_planned();
    app.open_gate();
    has_written();
    signal(&first, "TERM");
    Outcome::of(first).exits(1);
    Outcome::of(second).exits(0).stderr_has("planning again");
    assert_eq!(app.value_of("last").unwrap(), "old");
}

#[test]
fn a_lock_that_is_renewed_is_never_taken() {
    let app = TestApp::shared();
    let holder = app.apply_file("a.yaml", &gated("a")).env(LOCK_DURATION, "9s").spawn();
    app.await_gate();
    let refused = app.apply_file("b.yaml", &[config_map("first", "b")]).args("--timeout 10s").fails();
    refused.stderr_has("the app is locked by").stderr_has(&format!("process {}", holder.id()));
    app.open_gate();
    Outcome::of(holder).exits(0);
    assert_eq!(app.value_of("first").unwrap(), "a");
}

/// This is also the one test that waits out a Lease of the default 15 s, as the run after a killed one does.
#[test]
fn a_paused_run_that_has_lost_the_lock_writes_no_more() {
    let app = TestApp::shared();
    let proxy = Proxy::plain(&app);
    let paused = app.apply_file("a.yaml", &gated("a")).arg("--rollback-on-failure").through(&proxy).spawn();
    app.await_gate();
    signal(&paused, "STOP");
    app.open_gate();
    let began = Instant::now();
    let successor = app.apply_file("b.yaml", &gated("b")[..2]).args("--timeout 10s").run();
    proxy.take_log();
    signal(&paused, "CONT");
    successor.exits(0).stderr_has("Waiting for the app's lock");
    assert!(began.elapsed() >= Duration::from_secs(15));

    Outcome::of(paused).exits(1).stderr_has("has lost the app's lock").stderr_has("nothing was rolled back");
    let writes: Vec<_> = proxy.take_log().into_iter().filter(|it| it.is_write() && !it.is_of_lock()).collect();
    assert!(writes.is_empty(), "{writes:?}");
    assert_eq!((app.value_of("first"), app.value_of("last"), app.lease()), (Some("b".into()), None, None));
}

#[test]
fn a_paused_run_goes_on_if_nobody_has_taken_the_lock() {
    let app = TestApp::shared();
    let paused = app.apply_file("a.yaml", &gated("a")).env(LOCK_DURATION, "6s").spawn();
    app.await_gate();
    signal(&paused, "STOP");
    app.open_gate();
    // The run trusts its lock for two thirds of the duration.
    std::thread::sleep(Duration::from_secs(5));
    signal(&paused, "CONT");
    Outcome::of(paused).exits(0);
    assert_eq!(app.value_of("last").unwrap(), "a");
}

#[test]
fn a_run_that_only_waits_notices_that_its_lock_was_taken() {
    let app = TestApp::shared();
    let run = app.apply_file("a.yaml", &gated("a")).spawn();
    app.await_gate();
    app.cluster().api().send("PATCH", &app.lease_path(), Some(json!({"spec": {"holderIdentity": "another"}})));
    Outcome::of(run).exits(1).stderr_has("another run has taken it");
    assert_eq!(app.lease().unwrap()["spec"]["holderIdentity"], "another");
}

#[test]
fn a_signal_stops_the_run_releases_the_lock_and_says_what_is_left() {
    for sort in ["INT", "TERM"] {
        let app = TestApp::shared();
        let answer = Arc::new(Notify::new());
        let (proxy, is_writing) =
            tripwire(&app, Fault::HoldAnswer(answer.clone()), |it| it.is_write() && it.path().ends_with("/first"));
        let mut run = app.apply_file("a.yaml", &gated("a")).arg("--rollback-on-failure").through(&proxy).spawn();
        is_writing();
        eventually("the server has acted", || app.value_of("first"));
        ask_to_stop(&mut run, sort);
        answer.notify_one();
        let stopped = Outcome::of(run).exits(1).stderr_has("interrupted").never_says("rolled back");
        stopped.stderr_has("Changed: ConfigMap/first.").stderr_has("Not done: Deployment/gate, ConfigMap/last.");
        assert_eq!(
            (app.value_of("first"), app.try_get("deployment/gate"), app.lease()),
            (Some("a".into()), None, None)
        );
    }
}

#[test]
fn a_signal_during_the_wait_for_a_deletion_reports_the_object_as_changed() {
    let app = TestApp::shared();
    let mut held = config_map("held", "");
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    app.apply_file("a.yaml", &[config_map("first", "a"), held]).succeeds();
    let mut run = app.apply_file("a.yaml", &[config_map("first", "a")]).spawn();
    eventually("the deletion has begun", || app.get("configmap/held")["metadata"].get("deletionTimestamp").cloned());
    ask_to_stop(&mut run, "INT");
    Outcome::of(run).exits(1).stderr_has("Changed: ConfigMap/held.").never_says("Not done");
}

#[test]
fn a_signal_while_the_lock_is_being_taken_leaves_none() {
    let app = TestApp::shared();
    let answer = Arc::new(Notify::new());
    let (proxy, is_locking) =
        tripwire(&app, Fault::HoldAnswer(answer.clone()), |it| it.is_of_lock() && it.method == "POST" && it.is_write());
    let mut run = app.apply_file("a.yaml", &gated("a")).through(&proxy).spawn();
    is_locking();
    assert!(proxy.take_log().iter().any(|it| it.is_of_lock() && it.is_write() && it.status == Some(201)));
    ask_to_stop(&mut run, "INT");
    answer.notify_one();
    Outcome::of(run).exits(1).stderr_has("interrupted before anything was changed");
    assert_eq!((app.lease(), app.value_of("first")), (None, None));
}

#[test]
fn a_second_ctrl_c_stops_at_once() {
    let app = TestApp::shared();
    let (proxy, is_stuck) = tripwire(&app, Fault::Stall, |it| it.is_write() && it.path().ends_with("/first"));
    let mut run = app.apply_file("a.yaml", &gated("a")).through(&proxy).spawn();
    is_stuck();
    // Two signals that are pending together would count as one.
    ask_to_stop(&mut run, "INT");
    signal(&run, "INT");
    Outcome::of(run).exits(1).stderr_has("Stopped at once").never_says("Not done");
    assert!(app.lease().is_some());
}
