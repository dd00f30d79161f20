//! The way from manifests to a healthy app: order, health, and what the terminal shows.

use std::process::Stdio;

use serde_json::json;

use crate::fixtures::*;
use crate::support::{Outcome, TestApp, eventually};

#[test]
fn one_config_map_goes_through_the_whole_flow() {
    let app = TestApp::without_namespace(crate::support::Cluster::shared());
    app.objects(&[config_map("settings", "1")]);
    app.plan().arg("--exit-code").run().exits(2).stdout_has("+ ConfigMap/settings").stdout_has("Plan: 1 create.");
    assert_eq!(app.try_get("namespace/$APP"), None, "a plan wrote");
    app.windlass("apply manifests --app $APP -n $APP").fails().stderr_has("pass --yes");
    app.windlass("apply manifests -n $APP --yes").fails().stderr_has("--app");
    assert_eq!(app.try_get("namespace/$APP"), None, "a refused apply wrote");

    app.apply().succeeds().stderr_has("[1/1] ok").stderr_has("Applied revision 1");
    let live = app.get("configmap/settings");
    assert_eq!(live["metadata"]["labels"]["windlass.dev/app"], app.name);
    assert_eq!(
        live["metadata"]["annotations"]["windlass.dev/primary-resource"],
        format!("{0}/{0}:/ConfigMap:{0}/settings", app.name)
    );

    let before = app.versions_of("configmaps,secrets,leases");
    app.windlass("apply manifests --app $APP -n $APP").succeeds().stdout_has("No changes.");
    assert_eq!(app.versions_of("configmaps,secrets,leases"), before, "an unchanged app was written");

    app.deploy(&[config_map("settings", "2")], "").stdout_has(r#"data.key: "1" -> "2""#);
    let listed = app.windlass("list -n $APP -o json").succeeds().json();
    assert_eq!((&listed["apps"][0]["name"], &listed["apps"][0]["revision"]), (&json!(app.name), &json!(2)));
    app.windlass("list -A").succeeds().stdout_has(&app.name);
    app.windlass("status $APP -n $APP").succeeds().stdout_has("Healthy (revision 2").stdout_has("ConfigMap/settings");

    app.delete().succeeds();
    assert_eq!(app.names_of("configmaps,secrets,leases"), [""; 0]);
    assert!(app.try_get("namespace/$APP").is_some());
    app.windlass("status $APP -n $APP").fails().stderr_has("there is no app");
}

#[test]
fn a_wave_starts_when_the_one_before_is_healthy_and_goes_in_reverse() {
    let app = TestApp::shared();
    app.objects(&[
        config_map("last", "").argo("sync-wave", "1"),
        deployment("web", "web:1").simulating("ready-after", "1s"),
        service("web"),
        widget("early", "small").argo("sync-wave", "-1"),
        widget_crd(),
    ]);
    let applied = app.apply().args("-o json").succeeds();
    let mut done = events(&applied, "done");
    done.retain(|object| !object.starts_with("CustomResourceDefinition"));
    assert_eq!(done, ["Widget/early", "Service/web", "Deployment/web", "ConfigMap/last"]);
    assert_eq!(applied.json_lines().last().unwrap()["outcome"], "succeeded");
    let version = |object| text(&app.get(object)["metadata"]["resourceVersion"]).parse::<u64>().unwrap();
    assert!(version("deployment/web") < version("configmap/last"), "the last wave did not wait for the rollout");

    let deleted = events(&app.delete().args("-o json --prune-data").succeeds(), "done");
    let crd = format!("CustomResourceDefinition/widgets.{}.test", app.name);
    assert_eq!(deleted, ["ConfigMap/last", "Deployment/web", "Service/web", "Widget/early", &crd]);
}

#[test]
fn a_crashing_release_fails_with_its_log_and_prunes_nothing_until_it_is_fixed() {
    let app = TestApp::shared();
    app.deploy(&[deployment("web", "web:1"), config_map("old", "")], "");
    let crashing = deployment("web", "web:2").simulating("exit-code", "3").simulating("log", "DATABASE_URL is not set");
    app.objects(&[crashing, config_map("later", "").argo("sync-wave", "1")]);
    (app.apply().args("--timeout 1h").fails())
        .stderr_has("Deployment/web cannot start")
        .stderr_has("manifests/app.yaml:1")
        .stderr_has("exit 3")
        .stderr_has("log: DATABASE_URL is not set")
        .stderr_has("Changed: Deployment/web.")
        .stderr_has("Not done: ConfigMap/later, ConfigMap/old.");
    let status = app.windlass("status $APP -n $APP").succeeds();
    status.stdout_has("revision 2 failed").stdout_has("DATABASE_URL is not set");
    assert!(app.try_get("configmap/old").is_some());

    app.deploy(&[deployment("web", "web:3")], "");
    assert_eq!(app.try_get("configmap/old"), None);
}

#[test]
fn a_pod_that_cannot_start_is_explained() {
    let app = TestApp::shared();
    app.objects(&[
        deployment("pull", "web:1").simulating("image-pull-error", "manifest unknown"),
        deployment("config", "web:1").in_container("envFrom", json!([{"configMapRef": {"name": "absent"}}])),
        deployment("mount", "web:1")
            .with("/spec/template/spec/volumes", json!([{"name": "v", "configMap": {"name": "lost"}}]))
            .in_container("volumeMounts", json!([{"name": "v", "mountPath": "/v"}])),
        deployment("place", "web:1").with("/spec/template/spec/nodeSelector/disk", "none"),
    ]);
    app.apply().arg("--no-wait").succeeds();
    let causes =
        ["manifest unknown", r#"configmap "absent" not found"#, r#"configmap "lost" not found"#, "FailedScheduling"];
    eventually("the node has reported", || {
        let status = app.windlass("status $APP -n $APP").succeeds().stdout;
        causes.iter().all(|cause| status.contains(cause)).then_some(())
    });
    let failed = app.apply().args("--timeout 2s").fails().stderr_has("is not ready after 2s");
    causes.into_iter().fold(failed, Outcome::stderr_has);
}

#[test]
fn what_cannot_become_healthy_by_itself_holds_nothing_up() {
    let app = TestApp::shared();
    let autoscaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
        "spec": {"maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}});
    let ignored = deployment("slow", "web:1").simulating("ready-after", "never").argo("ignore-healthcheck", "true");
    let waiting = claim("data").with("/spec/storageClassName", "on-demand");
    app.deploy(
        &[deployment("web", "web:1"), autoscaler, ignored, waiting, config_map("next", "").argo("sync-wave", "1")],
        "",
    );
    app.deploy(&[job("later").with("/spec/suspend", true)], "").stderr_has("pruned");
}

#[test]
fn objects_that_need_what_comes_with_them_go_on_in_one_apply() {
    let app = TestApp::without_namespace(crate::support::Cluster::shared());
    let pod = |name: &str| {
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
        "spec": {"containers": [{"name": "main", "image": "web:1"}]}})
    };
    let priority = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "$APP"}, "value": 1});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "runner"}});
    let mut objects = vec![pod("first").with("/metadata/namespace", "$APP-b"), namespace("$APP-b"), namespace("$APP")];
    objects.push(account.clone().with("/metadata/name", "default").with("/automountServiceAccountToken", false));
    app.deploy(&objects, "");
    objects.extend([
        pod("second").with("/spec/serviceAccountName", "runner").with("/spec/priorityClassName", "$APP"),
        account,
        priority,
    ]);
    app.deploy(&objects, "").stdout_has("unverified: it depends on");
}

#[test]
fn an_object_is_retried_until_the_webhook_that_comes_with_it_answers() {
    let app = TestApp::shared();
    let webhook = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "$APP"}, "webhooks": [{"name": "$APP.windlass.test", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"service": {"name": "hook", "namespace": "$APP"}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "$APP"}},
            "objectSelector": {"matchLabels": {"guarded": "yes"}},
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}]}]});
    let guarded = config_map("guarded", "").with("/metadata/labels/guarded", "yes").argo("sync-wave", "1");
    let slow = deployment("hook", "hook:1").simulating("ready-after", "2s");
    app.objects(&[webhook, service("hook"), slow, guarded]);
    app.apply().args("--timeout 8s").fails().stderr_has("will be tried again").stderr_has("failed calling webhook");

    // The webhook is there now and refuses the dry run too. That defers the object, and does not refuse the plan.
    let mut run = app.apply().args("-o json").spawn();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(run.stdout.take().unwrap()));
    assert!(lines.any(|line| line.unwrap().contains("will be tried again")));
    let relax = r#"[{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Ignore"}]"#;
    app.kubectl("patch validatingwebhookconfiguration/$APP --type json -p").arg(relax).succeeds();
    assert!(lines.last().unwrap().unwrap().contains("succeeded"));
    assert!(run.wait().unwrap().success());
    assert!(app.try_get("configmap/guarded").is_some());
}

#[test]
fn a_kind_that_may_be_missing_is_waited_for() {
    let app = TestApp::shared();
    app.objects(&[widget("late", "small").argo("sync-options", "SkipDryRunOnMissingResource=true")]);
    // Its scope is not known until then, and the inventory must not end up with it twice.
    let crd = widget_crd().with("/spec/scope", "Cluster");
    let run = app.apply().spawn();
    eventually("the run has begun", || app.try_get("configmap/windlass.$APP"));
    app.kubectl_apply(&crd.to_string());
    Outcome::of(run).exits(0).stdout_has("its kind is not served yet");
    app.plan().arg("--exit-code").succeeds();
}

#[test]
fn a_create_conflicts_with_an_object_made_since_the_plan() {
    let app = TestApp::shared();
    let gate = deployment("gate", "web:1").in_container("envFrom", json!([{"configMapRef": {"name": "contested"}}]));
    app.objects(&[gate, config_map("contested", "ours").argo("sync-wave", "1")]);
    let run = app.apply().spawn();
    eventually("the first wave is written", || app.try_get("deployment/gate"));
    app.kubectl("create configmap contested --from-literal key=ours").succeeds();
    Outcome::of(run).exits(1).stderr_has("was created by somebody else");
    assert_eq!(app.get("configmap/contested")["metadata"].get("labels"), None);
}

#[test]
fn a_finished_job_that_its_ttl_removed_runs_again_only_when_it_changes() {
    let app = TestApp::shared();
    let once = job("once").with("/spec/ttlSecondsAfterFinished", 0);
    app.objects(std::slice::from_ref(&once)).apply().succeeds();
    eventually("the Job is removed", || app.try_get("job/once").is_none().then_some(()));
    app.plan().arg("--exit-code").succeeds();
    app.windlass("status $APP -n $APP").succeeds().stdout_has(": Healthy");

    app.objects(&[once.in_container("image", json!("job:2"))])
        .apply()
        .arg("--no-wait")
        .succeeds()
        .stdout_has("+ Job/once");
    eventually("the Job is removed", || app.try_get("job/once").is_none().then_some(()));
    app.plan().succeeds().stderr_has("no run saw how it ended").stdout_has("+ Job/once");
}

#[test]
fn unknown_fields_are_dropped_only_where_validation_is_off() {
    let app = TestApp::shared();
    let lenient = service("web").with("/spec/sessionAfinity", "None").argo("sync-options", "Validate=false");
    app.deploy(&[lenient], "").stderr_has("spec.sessionAfinity: unknown field");
}

#[test]
fn colour_is_for_those_who_want_it_and_a_closed_pipe_is_no_error() {
    let app = TestApp::shared();
    app.objects(&[config_map("settings", "1")]);
    app.plan().succeeds().never_says("\x1b");
    app.plan().env("CLICOLOR_FORCE", "1").succeeds().stdout_has("\x1b[32m");
    app.plan().env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1").succeeds().never_says("\x1b");

    for run in [app.plan(), app.apply().args("-o json"), app.windlass("status $APP -n $APP")] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status =
            run.into_command().stdout(writer.try_clone().unwrap()).stderr(writer).stdin(Stdio::null()).status();
        assert!(status.unwrap().success());
    }
    assert!(app.try_get("configmap/settings").is_some());
}
