//! The app's own admission webhooks. In the sandbox, one behind a Service is always down.

use serde_json::{Value, json};

use crate::agent::rig::Agent;
use crate::fixtures::*;
use crate::support::{Fault, Proxy, TestApp, eventually};

const CONFIGURATION: &str = "validatingwebhookconfiguration/$APP";
const EVERYTHING: [&str; 1] = ["*"];

/// A webhook behind the Service `gate`, for these resources in the app's namespace. Without its scope it would also
/// refuse the cluster-wide objects of all other tests.
fn webhook(policy: &str, resources: &[&str]) -> Value {
    json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "$APP"}, "webhooks": [{"name": "$APP.windlass.test", "sideEffects": "None",
            "admissionReviewVersions": ["v1"], "failurePolicy": policy,
            "clientConfig": {"service": {"name": "gate", "namespace": "$APP"}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "$APP"}},
            "rules": [{"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": resources,
                "scope": "Namespaced"}]}]})
}

/// A webhook that rejects the creation of pods, and the workload behind it.
fn pod_gate(image: &str) -> Vec<Value> {
    let webhook = webhook("Fail", &["pods"]).with("/webhooks/0/rules/0/operations", json!(["CREATE"]));
    vec![webhook, service("gate"), deployment("gate", image).with("/spec/replicas", 2)]
}

impl TestApp {
    fn await_rejection_of(&self, creation: &str) {
        let attempt = || self.kubectl(&format!("{creation} --dry-run=server")).run();
        eventually("the webhook is in force", || attempt().stderr.contains("failed calling webhook").then_some(()));
    }

    /// Deploys a harmless webhook for everything beside `others`, and then makes it fail closed by hand.
    fn lock_out(&self, others: &[Value]) {
        self.deploy(&[others, &[webhook("Ignore", &EVERYTHING)]].concat(), "");
        self.fail_closed();
    }

    fn fail_closed(&self) {
        let patch = r#"[{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Fail"}]"#;
        self.kubectl(&format!("patch {CONFIGURATION} --type json -p")).arg(patch).succeeds();
        self.await_rejection_of("create configmap probe");
    }

    fn exemptions(&self) -> Value {
        self.get(CONFIGURATION)["webhooks"][0]["matchConditions"].clone()
    }
}

#[test]
fn a_webhook_comes_after_its_pods_and_lets_the_next_ones_through() {
    let app = TestApp::shared();
    let mut objects = pod_gate("gate:1");
    objects[2] = objects[2].clone().argo("sync-wave", "1");
    app.deploy(&objects, "").stdout_has("once the pods of Deployment/gate are created");
    app.await_rejection_of("run stranger --image x");

    app.deploy(&pod_gate("gate:2"), "").says("is down").stdout_has("exempt from the webhook");
    assert_eq!(app.exemptions(), Value::Null);
    app.windlass("rollback $APP -n $APP --yes").succeeds();
    app.await_rejection_of("run stranger --image x");
}

#[test]
fn unchanged_manifests_bring_back_the_pods_that_their_webhook_keeps_out() {
    let app = TestApp::shared();
    app.deploy(&pod_gate("gate:1"), "");
    app.await_rejection_of("run stranger --image x");
    app.kubectl("delete pods --all --wait=false").succeeds();
    eventually("the controller has failed", || {
        app.get("deployment/gate")["status"]["conditions"].to_string().contains("failed calling webhook").then_some(())
    });
    app.deploy(&pod_gate("gate:1"), "");
    assert_eq!(app.get("deployment/gate")["status"]["readyReplicas"], 2);
}

#[test]
fn a_change_or_removal_gets_past_a_webhook_that_refuses_the_lock_and_the_record() {
    for fix in [vec![webhook("Ignore", &EVERYTHING)], vec![]] {
        let app = TestApp::shared();
        let hook = job("migrate").argo("hook", "PreSync");
        app.lock_out(&[config_map("settings", "1")]);
        app.objects(&[&fix[..], &[config_map("settings", "2"), hook]].concat());
        let plan = app.planned("--out saved");
        assert_eq!(plan["steps"][0]["kind"], "ValidatingWebhookConfiguration");
        app.apply().args("--plan saved").succeeds();
        app.plan().arg("--exit-code").succeeds();
        assert_eq!(app.try_get(CONFIGURATION).is_some(), !fix.is_empty());
    }
}

#[test]
fn one_webhook_may_leave_its_configuration_while_it_is_exempted() {
    let app = TestApp::shared();
    app.lock_out(&[config_map("settings", "1")]);
    let renamed = webhook("Ignore", &EVERYTHING).with("/webhooks/0/name", "other.windlass.test");
    app.deploy(&[config_map("settings", "2"), renamed], "");
    assert_eq!(items(&app.get(CONFIGURATION)["webhooks"]).count(), 1);
}

#[test]
fn an_app_that_is_locked_out_can_be_deleted_or_forgotten() {
    let app = TestApp::shared();
    app.lock_out(&[config_map("settings", "1"), job("farewell").argo("hook", "PreDelete")]);
    app.delete().succeeds();
    assert_eq!((app.try_get(CONFIGURATION), app.names_of("configmaps,secrets,leases")), (None, vec![]));

    let app = TestApp::shared();
    app.lock_out(&[config_map("settings", "1")]);
    app.windlass("forget $APP -n $APP --yes").succeeds();
    assert_eq!((app.exemptions(), app.record()), (Value::Null, None));
}

#[test]
fn a_run_that_is_killed_with_an_exemption_in_place_leaves_none_after_the_next() {
    let app = TestApp::shared();
    app.deploy(&pod_gate("gate:1"), "");
    app.await_rejection_of("run stranger --image x");
    let proxy = Proxy::start(&app, |it| if it.is_write() && it.is_of_lock() { Fault::Stall } else { Fault::None });
    let mut run = app.objects(&pod_gate("gate:2")).apply().through(&proxy).spawn();
    eventually("the exemption is in place", || app.exemptions().as_array().cloned());
    run.kill().unwrap();
    run.wait().unwrap();
    let tenant = app.user_with("tenant", json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["create"]}]));
    let creation = "run gate-mine --image x";
    let attempt = || app.kubectl(&format!("{creation} --dry-run=server")).run();
    eventually("the exemption is in force", || (attempt().code == Some(0)).then_some(()));
    app.await_rejection_of(&format!("{creation} {tenant}"));
    app.await_rejection_of("run stranger --image x");

    app.objects(&pod_gate("gate:1")).plan().arg("--exit-code").run().exits(2);
    app.deploy(&pod_gate("gate:1"), "");
    assert_eq!(app.exemptions(), Value::Null);
}

#[test]
fn what_cannot_mend_a_webhook_still_waits_for_it() {
    let app = TestApp::shared();
    let guard = webhook("Fail", &["configmaps"]).with("/webhooks/0/objectSelector/matchLabels/guarded", "yes");
    let mut objects = vec![guard, service("gate"), deployment("gate", "gate:1")];
    app.deploy(&objects, "");
    objects[2] = deployment("gate", "gate:2");
    objects.push(config_map("guarded", "").with("/metadata/labels/guarded", "yes"));
    app.objects(&objects);
    eventually("the webhook is in force", || app.plan().succeeds().stdout.contains("unverified").then_some(()));
    app.apply().args("--timeout 2s").fails().stderr_has("failed calling webhook");
    assert_eq!(app.try_get("configmap/guarded"), None);
}

#[test]
fn a_release_whose_webhook_begins_to_refuse_the_lock_and_the_record_is_rolled_back() {
    let app = TestApp::shared();
    app.deploy(&[config_map("settings", "1")], "");
    // The pause gives the webhook the time to come into force.
    let slow = deployment("web", "web:1").simulating("ready-after", "3s");
    let late = config_map("late", "").argo("sync-wave", "1");
    app.objects(&[config_map("settings", "2"), slow, webhook("Fail", &["configmaps", "leases"]), late]);
    let run = app.apply().args("--rollback-on-failure --timeout 12s").env("WINDLASS_LOCK_DURATION", "3s").fails();
    run.stderr_has("timed out after 12s").stderr_has("failed calling webhook").says("back to revision 1");
    app.windlass("history $APP -n $APP").succeeds().stdout_has("failed");
    assert_eq!((app.try_get(CONFIGURATION), app.names_of("leases")), (None, vec![]));
}

#[test]
fn the_webhook_of_a_stranger_is_never_touched() {
    let app = TestApp::shared();
    app.deploy(&[service("gate"), deployment("gate", "gate:1")], "");
    app.kubectl_apply(&webhook("Fail", &EVERYTHING).to_string());
    app.await_rejection_of("create configmap probe");
    let before = app.get(CONFIGURATION);
    app.objects(&[service("gate"), deployment("gate", "gate:2")]).apply().args("--timeout 2s").fails();
    assert_eq!(app.get(CONFIGURATION), before);
}

#[test]
fn a_canary_starts_after_a_webhook_that_is_down_has_gone() {
    let app = TestApp::shared();
    let web = |image| [deployment("web", image).with("/spec/replicas", 2), service("web"), paused_canary()];
    app.lock_out(&web("web:1"));
    app.objects(&web("web:2")).apply().run().exits(3);
    assert_eq!(app.try_get(CONFIGURATION), None);
}

#[test]
fn commands_get_past_a_webhook_that_has_gone_down_during_a_canary() {
    for (command, image) in [("abort", "gate:1"), ("promote", "gate:2")] {
        let app = TestApp::shared();
        let release = |image| {
            let canary = paused_canary().with("/metadata/name", "gate");
            let gate = deployment("gate", image).with("/spec/replicas", 2);
            [gate, service("gate"), canary, webhook("Ignore", &["configmaps", "secrets", "leases"])]
        };
        app.deploy(&release("gate:1"), "");
        app.objects(&release("gate:2")).apply().run().exits(3);
        app.fail_closed();

        app.windlass("suspend $APP -n $APP").succeeds();
        app.windlass("resume $APP -n $APP").succeeds().stdout_has("is resumed");
        app.await_rejection_of("create configmap windlass.$APP.probe");
        app.windlass(&format!("{command} $APP -n $APP")).succeeds().says("is down");
        assert_eq!(app.get("deployment/gate")["spec"]["template"]["spec"]["containers"][0]["image"], image);
        assert_eq!((app.exemptions(), app.names_of("deployments,leases").len()), (Value::Null, 1));
    }
}

#[test]
fn a_saved_plan_allows_no_exemption_that_it_does_not_show() {
    let app = TestApp::shared();
    let release = |image, seconds| {
        let webhook = webhook("Fail", &["pods"]).with("/webhooks/0/timeoutSeconds", seconds);
        [webhook, service("gate"), deployment("gate", image)]
    };
    app.deploy(&release("gate:1", 5), "");
    app.await_rejection_of("run stranger --image x");
    let mut plan = app.objects(&release("gate:2", 6)).planned("");
    for step in plan["steps"].as_array_mut().unwrap() {
        step.as_object_mut().unwrap().remove("exemptFrom");
    }
    app.write("saved", &plan.to_string());
    app.apply().args("--plan saved").fails().stderr_has("would now be exempt");
}

#[test]
fn the_agent_gets_past_a_webhook_although_the_record_is_lost() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "gate"})]);
    app.source("gate", &[pod_gate("gate:1"), vec![config_map("old", "")]].concat());
    app.windlass("apply --yes").succeeds();
    app.await_rejection_of("run stranger --image x");
    app.kubectl("delete configmap windlass.gate").succeeds();

    app.source("gate", &pod_gate("gate:2")).push();
    let _agent = Agent::start(&app, app.agent());
    eventually("the release has come as far as its prune", || app.try_get("configmap/old").is_none().then_some(()));
    eventually("the exemption has ended", || app.exemptions().is_null().then_some(()));
    app.windlass("plan --exit-code").succeeds();
}
