//! A rollback in an incident: by hand, after a failure, and under the agent.

use serde_json::{Value, json};

use crate::agent::rig::Agent;
use crate::fixtures::*;
use crate::support::{Fault, Proxy, TestApp, eventually};

fn image(app: &TestApp) -> String {
    text(app.get("deployment/web").pointer(&format!("{CONTAINER}/image")).unwrap()).into()
}

fn rollback(app: &TestApp) -> crate::support::Run {
    app.windlass("rollback $APP -n $APP --yes")
}

/// A release whose PostSync hook ends with `exit_code`.
fn checked_release(image: &str, exit_code: &str) -> [Value; 2] {
    [deployment("web", image), job("check").argo("hook", "PostSync").simulating("exit-code", exit_code)]
}

#[test]
fn a_rollback_runs_no_upgrade_hook_and_restores_a_hook_that_is_configuration() {
    let app = TestApp::shared();
    let release = |tag: &str, exit_code| {
        [
            config_map("database", tag).annotated("helm.sh/hook", "pre-install,pre-upgrade"),
            job("migrate").annotated("helm.sh/hook", "pre-upgrade").simulating("exit-code", exit_code),
            job("undo").annotated("helm.sh/hook", "pre-rollback"),
            deployment("web", &format!("web:{tag}")),
        ]
    };
    // The first release's migration would fail on the schema of the second.
    app.deploy(&release("1", "1"), "");
    app.deploy(&release("2", "0"), "");
    let outcome = rollback(&app).args("-o json").succeeds();
    assert_eq!(events(&outcome, "done"), ["ConfigMap/database", "Job/undo", "Deployment/web"]);
    assert_eq!(app.get("configmap/database")["data"]["key"], "1");
    app.objects(&release("1", "1")).plan().arg("--exit-code").succeeds();
}

#[test]
fn a_full_rollback_skips_the_steps_of_a_canary_also_of_one_under_way() {
    let app = TestApp::shared();
    let release = |image| [deployment("web", image).with("/spec/replicas", 2), paused_canary()];
    app.deploy(&release("web:1"), "");
    for is_begun in [false, true] {
        app.objects(&release("web:2")).apply().run().exits(3);
        app.windlass("promote $APP -n $APP").succeeds();
        if is_begun {
            rollback(&app).run().exits(3);
        }
        rollback(&app).arg("--full").succeeds();
        assert_eq!((image(&app), app.names_of("deployments")), ("web:1".into(), vec!["deployment.apps/web".into()]));
        app.objects(&release("web:1")).plan().arg("--exit-code").succeeds();
    }
}

#[test]
fn a_rollback_after_a_failure_waits_at_no_canary() {
    let app = TestApp::shared();
    app.deploy(&[&checked_release("web:1", "0")[..], &[paused_canary()]].concat(), "");
    app.objects(&checked_release("web:2", "1")).apply().arg("--rollback-on-failure").fails();
    assert_eq!(image(&app), "web:1");
}

#[test]
fn a_rollback_leaves_a_claim_that_would_have_to_be_replaced() {
    let app = TestApp::shared();
    let release = |tag: &str, mode| [claim("data").with("/spec/accessModes/0", mode), config_map("settings", tag)];
    app.deploy(&release("1", "ReadWriteOnce"), "");
    app.deploy(&release("2", "ReadWriteMany"), "--replace-immutable --prune-data");
    let uid = app.uid("pvc/data");
    rollback(&app).succeeds().stderr_has("cannot go back, and stays as it is");
    assert_eq!((app.uid("pvc/data"), &app.get("configmap/settings")["data"]["key"]), (uid, &json!("1")));
    let again = app.windlass("rollback $APP 1 -n $APP --yes").succeeds();
    again.stdout_has("No changes. 1 object matches the cluster, and 1 stays as noted.");
}

#[test]
fn an_object_that_the_server_rejects_does_not_keep_the_others_from_going_back() {
    let app = TestApp::shared();
    let sealed = config_map("sealed", "2").with("/immutable", true);
    let listening = |name| service(name).with("/spec/type", "NodePort");
    app.deploy(&[listening("old"), config_map("sealed", "1"), config_map("settings", "1")], "");
    let port = app.get("service/old")["spec"]["ports"][0]["nodePort"].clone();
    let on_port = |name| listening(name).with("/spec/ports/0/nodePort", port.clone());
    app.deploy(&[on_port("old"), config_map("sealed", "1"), config_map("settings", "2")], "");
    app.deploy(&[config_map("sealed", "1"), config_map("settings", "3")], "");
    app.kubectl(&format!("create service nodeport theirs --tcp 80 --node-port {port}")).succeeds();
    rollback(&app).succeeds().stderr_has("cannot go back").stderr_has("already allocated");
    assert_eq!(app.get("configmap/settings")["data"]["key"], "2");

    // Nobody is there to pass --replace-immutable.
    let failing = job("check").argo("hook", "PostSync").simulating("exit-code", "1");
    app.objects(&[sealed, config_map("settings", "4"), failing]);
    app.apply().arg("--rollback-on-failure").fails().stderr_has("ConfigMap/sealed in").stderr_has("Rolled");
    assert_eq!(app.get("configmap/settings")["data"]["key"], "2");
}

#[test]
fn a_workload_that_a_policy_denies_refuses_the_rollback() {
    let app = TestApp::shared();
    for tag in ["1", "2"] {
        app.deploy(&[deployment("web", &format!("web:{tag}")), config_map("settings", tag)], "");
    }
    app.kubectl_apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $APP}, spec: {
            matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}]},
            validations: [{expression: \"object.spec.template.spec.containers[0].image != 'web:1'\", message: withdrawn}]}}\n---
         {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $APP}, spec: {
            policyName: $APP, validationActions: [Deny],
            matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $APP}}}}}",
    );
    let attempt = || app.kubectl("set image deployment/web main=web:1 --dry-run=server").run();
    eventually("the policy is in force", || attempt().stderr.contains("withdrawn").then_some(()));
    rollback(&app).fails().stderr_has("withdrawn");
    assert_eq!(app.get("configmap/settings")["data"]["key"], "2");
}

#[test]
fn a_project_has_a_failed_promotion_rolled_back() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "web", "rollbackOnFailure": true})]);
    app.source("web", &checked_release("web:1", "0")).windlass("apply --yes").succeeds();
    let release = [&checked_release("web:2", "1")[..], &[paused_canary()]].concat();
    app.source("web", &release).windlass("apply --yes").run().exits(3);
    app.windlass("promote web").fails().stderr_has("Rolled web back to revision 1");
    assert_eq!(image(&app), "web:1");
}

#[test]
fn the_agent_tries_manifests_again_that_were_reverted_and_have_returned() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "web", "rollbackOnFailure": true})]);
    let good = [config_map("settings", "1")];
    let bad = [config_map("settings", "2"), job("check").argo("hook", "PostSync").simulating("exit-code", "1")];
    app.source("web", &good).push();
    let agent = Agent::start(&app, app.agent());
    agent.says("Applied", "revision 1");
    app.source("web", &bad).push();
    agent.says("RolledBack", "not tried again");
    app.source("web", &good).push();
    eventually("the revert is taken", || (agent.apps("synced") == ["web"]).then_some(()));
    app.source("web", &bad).push();
    agent.says("Failed", "revision 4 has failed");
}

#[test]
fn a_project_can_ask_for_the_rollback() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "web", "rollbackOnFailure": true})]);
    app.source("web", &checked_release("web:1", "0")).windlass("apply --yes").succeeds();
    app.source("web", &checked_release("web:2", "1")).windlass("apply --yes").fails().stderr_has("Rolling back");
    assert_eq!(image(&app), "web:1");
}

#[test]
fn the_agent_rolls_back_even_if_it_is_killed_and_does_not_try_that_commit_again() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "web", "rollbackOnFailure": true})]);
    app.source("web", &checked_release("web:1", "0")).push();
    let revisions = || items(&app.windlass("history web -o json").succeeds().json()["revisions"]).count();

    // The third write to the Deployment is that of the rollback.
    let mut writes = 0;
    let proxy = Proxy::start(&app, move |request| {
        writes += usize::from(request.is_write() && request.path().ends_with("/deployments/web"));
        if writes >= 3 && request.is_write() { Fault::Stall } else { Fault::None }
    });
    let killed = Agent::start(&app, app.agent().through(&proxy).env("WINDLASS_LOCK_DURATION", "5s"));
    killed.says("Applied", "revision 1");
    app.source("web", &checked_release("web:2", "1")).push();
    eventually("the rollback has begun", || (revisions() == 3).then_some(()));
    drop(killed);
    app.kubectl("delete leases --all").succeeds();

    let agent = Agent::start(&app, app.agent());
    agent.says("RolledBack", "not tried again");
    assert_eq!(image(&app), "web:1");
    eventually("the metrics have the app as failed", || (agent.apps("failed") == ["web"]).then_some(()));

    app.kubectl("set image deployment/web main=edited:1").succeeds();
    agent.says("DriftRepaired", "Deployment/web");
    app.write("README", "A commit that changes no manifest.");
    app.push();
    agent.fetches(6);
    assert_eq!((image(&app), revisions()), ("web:1".into(), 3));

    app.source("web", &checked_release("web:3", "0")).push();
    agent.says("Applied", "revision 4");
    app.source("web", &checked_release("web:4", "1")).push();
    agent.says("Failed", "revision 5 has failed");
    assert_eq!(image(&app), "web:3");
}
