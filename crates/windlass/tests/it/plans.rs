//! What a plan shows, in each format, and when a saved one holds.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::{Run, TestApp};

fn edited_app() -> TestApp {
    let app = TestApp::shared();
    let file = |level| {
        (1..=9).map(|n| if n == 5 { format!("level = {level}\n") } else { format!("line {n}\n") }).collect::<String>()
    };
    let web = |image| deployment("web", image).with("/spec/replicas", 1);
    app.deploy(&[config_map("file", &file("info")), config_map("old", ""), service("web"), web("web:1")], "");
    app.kubectl("scale deployment/web --replicas 2").succeeds();
    app.objects(&[config_map("file", &file("```@all")), secret("new", "value"), service("web"), web("web:2")]);
    app
}

#[test]
fn the_text_shows_fields_lines_drift_and_restarts() {
    let app = edited_app();
    let plan = app.plan().succeeds().stdout;
    let (title, rest) = plan.split_once('\n').unwrap();
    assert!(title.starts_with(&format!("{} -> context", app.name)));
    let wanted = "\
Sync
+ Secret/new      create
    repair: send stringData as data
~ ConfigMap/file  update
    ~ data.key:
          (line 3)
          line 3
          line 4
        - level = info
        + level = ```@all
          line 6
          line 7
~ Deployment/web  update; restarts pods
    ~ spec.replicas: 2 -> 1  (drift: changed by kubectl)
    ~ spec.template.spec.containers[main].image: web:1 -> web:2
Prune
- ConfigMap/old   prune
Plan: 1 create, 2 update, 1 prune, 1 unchanged.
";
    assert_eq!(rest, wanted.replace("    repair", "      repair"));

    let markdown = app.plan().args("-o markdown").succeeds();
    markdown
        .stdout_has("**Plan: 1 create, 2 update, 1 prune, 1 unchanged.**")
        .stdout_has("\n````diff\n")
        .stdout_has("\n+         level = ```@all\n");

    let diff = app.windlass("diff manifests --app $APP -n $APP").run().exits(1);
    diff.stdout_has(&format!("--- live/apps.Deployment.{}.web\n", app.name))
        .stdout_has("\n-      - image: web:1\n+      - image: web:2\n")
        .stdout_has("+++ /dev/null");
    app.windlass("diff absent --app $APP -n $APP").run().exits(2);
    app.windlass("diff --nonsense").run().exits(2);
    app.apply().succeeds();
    assert_eq!(app.windlass("diff manifests --app $APP -n $APP").succeeds().stdout, "");
}

#[test]
fn a_huge_plan_still_fits_a_comment() {
    let app = TestApp::shared();
    let with = |value: &str| {
        [config_map("big", "")
            .with("/data", (0..900).map(|n| (format!("key-{n}"), value.repeat(60))).collect::<Value>())]
    };
    app.deploy(&with("a"), "");
    app.objects(&with("b"));
    for (flags, words) in [("", "data: 900 changed (folded)"), ("--unfold", "do not fit")] {
        let comment = app.plan().args("-o markdown").args(flags).succeeds().stdout_has("ConfigMap/big");
        assert!(comment.stdout_has(words).stdout.len() < 65_536);
    }
}

#[test]
fn a_long_plan_folds_the_schemas_of_crds_first() {
    const FIELDS: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
    let app = TestApp::shared();
    let with = |words: &str| {
        let fields = (0..400).map(|n| (format!("field{n}"), json!({"type": "string", "description": words})));
        [widget_crd().with(FIELDS, fields.collect::<Value>()), config_map("flags", words)]
    };
    app.objects(&with("old")).apply().succeeds();
    app.objects(&with("new"));
    let folded = app.plan().succeeds().stdout_has("schema: 400 changed (folded)").stdout_has("--unfold");
    assert!(folded.stdout_has("data.key: old -> new").stdout.lines().count() < 10);
    app.plan().arg("--unfold").succeeds().stdout_has("field399.description: old -> new").never_says("folded");
    app.plan().arg("--summary").succeeds().stdout_has("ConfigMap/flags").never_says("data.key").never_says("schema");
    assert_eq!(items(&app.planned("--summary")["steps"]).flat_map(|step| items(&step["changes"])).count(), 401);
    app.apply().arg("--summary").succeeds().never_says("data.key");
}

#[test]
fn values_that_a_dry_run_allocates_are_not_shown() {
    let app = TestApp::shared();
    app.deploy(&[service("web")], "");
    let exposed = [service("web").with("/spec/type", "NodePort")];
    app.objects(&exposed).plan().succeeds().stdout_has(r#"nodePort: "(allocated on apply)""#);
    app.deploy(&exposed, "");
    app.deploy(&[service("web")], "");
}

fn apply_saved(app: &TestApp) -> Run {
    app.windlass("apply manifests --app $APP -n $APP --plan saved.plan")
}

#[test]
fn a_saved_plan_is_applied_only_while_nothing_has_moved() {
    let app = TestApp::shared();
    let manifests = |value, password| {
        [
            config_map("a", value),
            config_map("b", "1"),
            secret("login", password),
            job("migrate").argo("hook", "PreSync"),
        ]
    };
    app.deploy(&manifests("1", "first-password"), "");
    let save = || app.objects(&manifests("2", "second-password")).plan().args("--out saved.plan").succeeds();
    let refused = |why: &str| {
        apply_saved(&app).fails().stderr_has(why);
        assert_eq!(app.get("configmap/a")["data"]["key"], "1");
    };

    save().never_says("does not pin");
    app.objects(&manifests("3", "second-password"));
    refused("the sources have changed");
    app.objects(&manifests("2", "third-password"));
    refused("the sources have changed");

    save();
    app.patch("configmap/a", json!({"data": {"other": "x"}}));
    refused("ConfigMap/a in");
    save();
    app.patch("configmap/b", json!({"data": {"key": "x"}}));
    refused("a step that the plan does not have");

    save();
    let saved: Value = serde_json::from_slice(&std::fs::read(app.dir().join("saved.plan")).unwrap()).unwrap();
    for (edited, why) in [
        (saved.clone().with("/cluster/uid", "elsewhere"), "another cluster"),
        (saved.clone().with("/app/name", "other"), "made for the app other"),
        (saved.clone().with("/formatVersion", 99), "format 99"),
        (json!(["nonsense"]), "not a saved plan"),
    ] {
        app.write("saved.plan", &edited.to_string());
        refused(why);
    }

    app.write("saved.plan", &saved.to_string());
    apply_saved(&app).arg("--prune-data").fails().stderr_has("other flags");
    app.kubectl("create configmap unrelated").succeeds();
    apply_saved(&app).succeeds();
    assert_eq!(app.get("configmap/a")["data"]["key"], "2");
    apply_saved(&app).succeeds().stdout_has("No changes.");
}

#[test]
fn a_restart_is_not_forgotten_when_the_run_stops_after_the_config() {
    let app = TestApp::shared();
    let web = deployment("web", "web:1")
        .in_container("envFrom", json!([{"configMapRef": {"name": "settings"}}]))
        .argo("sync-wave", "2");
    app.kubectl_apply(&documents(&[config_map("settings", "1"), web.clone()]));
    let failing = job("check").argo("hook", "Sync").argo("sync-wave", "1").simulating("exit-code", "1");
    app.objects(&[config_map("settings", "2"), failing, web.clone()]).apply().fails();
    app.deploy(&[config_map("settings", "2"), web], "")
        .stdout_has("restarts pods")
        .stdout_has("ConfigMap/settings has changed");
}

#[test]
fn replicas_are_left_to_an_autoscaler_that_is_not_ours() {
    let app = TestApp::shared();
    let web = |image| [deployment("web", image).with("/spec/replicas", 2)];
    app.deploy(&web("web:1"), "");
    app.kubectl("autoscale deployment/web --min 2 --max 5").succeeds();
    app.deploy(&web("web:2"), "");
    assert_eq!(app.get("deployment/web")["spec"]["replicas"], 2);
    app.kubectl("scale deployment/web --replicas 3").succeeds();
    app.deploy(&web("web:3"), "").stdout_has("spec.replicas is left to the autoscaler");
    assert_eq!(app.get("deployment/web")["spec"]["replicas"], 3);
}

#[test]
fn a_service_stays_pointed_where_argo_rollouts_pointed_it() {
    let app = TestApp::shared();
    app.deploy(&[service("web")], "");
    app.patch("service/web", json!({"spec": {"selector": {"rollouts-pod-template-hash": "abc"}}}));
    app.plan().arg("--exit-code").succeeds();
    app.deploy(&[service("web").with("/spec/ports/0/port", 81)], "");
    assert_eq!(app.get("service/web")["spec"]["selector"]["rollouts-pod-template-hash"], "abc");
}

#[test]
fn the_services_of_a_canary_lose_the_key_of_argo_rollouts() {
    let canary = json!({"apiVersion": "windlass.dev/v1", "kind": "Canary", "metadata": {"name": "web"},
        "spec": {"service": "web", "trafficRouting": {"nginx": {"stableIngress": "web"}}}});
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let ingress = json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "web"},
        "spec": {"rules": [{"http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}}]}});
    let workload = deployment("web", "web:1");
    let labels = workload["spec"]["template"]["metadata"]["labels"].clone();
    let in_front = |name| service(name).with("/spec/selector", labels.clone());
    let client_side = json!({"argocd.argoproj.io/sync-options": "ServerSideApply=false"});
    let second = in_front("second").with("/metadata/annotations", client_side);
    let other = service("other").with("/spec/selector", json!({"app": "other"}));

    let app = TestApp::shared();
    app.deploy(&[in_front("web"), in_front("web-canary"), second.clone(), other.clone()], "");
    let names = ["service/web", "service/web-canary", "service/second", "service/other"];
    for name in names {
        app.patch(name, json!({"spec": {"selector": {"rollouts-pod-template-hash": "abc"}}}));
    }
    app.deploy(&[in_front("web"), second, other, workload, ingress, canary], "--no-wait");
    let wanted = [
        labels.clone(),
        json!({"windlass.dev/canary": "web"}),
        labels,
        json!({"app": "other", "rollouts-pod-template-hash": "abc"}),
    ];
    assert_eq!(names.map(|name| app.get(name)["spec"]["selector"].clone()), wanted);
}

#[test]
fn the_docs_name_every_field_of_the_json_plan() {
    let plan = edited_app().planned("");
    let docs = include_str!("../../../../docs/reference/plan.md");
    let step = items(&plan["steps"]).find(|step| step["kind"] == "Deployment").unwrap();
    for part in [&plan, &plan["cluster"], &plan["options"], step, &step["changes"][0]] {
        for key in part.as_object().unwrap().keys() {
            assert!(docs.contains(&format!("`{key}`")), "{key}");
        }
    }
}

#[test]
fn an_autoscaler_goes_before_the_replica_count_comes_back() {
    let app = TestApp::shared();
    let autoscaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
        "spec": {"minReplicas": 2, "maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}});
    app.deploy(&[deployment("web", "web:1").with("/spec/replicas", 2), autoscaler], "");
    let taken_back = app.deploy(&[deployment("web", "web:1").with("/spec/replicas", 1)], "-o json");
    assert_eq!(events(&taken_back, "done"), ["HorizontalPodAutoscaler/web", "Deployment/web"]);
}

#[test]
fn a_repair_of_items_that_share_a_key_is_shown_once() {
    let app = TestApp::shared();
    let web = deployment("web", "web:1").with("/spec/replicas", 0);
    let twice = json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]);
    app.objects(&[web.clone().in_container("env", twice)]).apply().arg("--no-wait").succeeds();
    let plan = app.objects(&[web]).plan().succeeds().stdout;
    assert_eq!(plan.matches("repair: remove a repeat of").count(), 1, "{plan}");
}
