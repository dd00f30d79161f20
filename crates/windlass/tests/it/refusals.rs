//! What is refused before the first write, and what turns a refusal into a step of the plan.
//!
//! The refusals that need no answer from a server are tested as tables, in the crate `plan`.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::{Cluster, TestApp};

const WRITABLE: &str = "configmaps,secrets,leases,services";

#[test]
fn bad_input_changes_nothing_on_a_first_install() {
    let app = TestApp::without_namespace(Cluster::shared());
    let good = documents(&[config_map("good", "1")]) + "---\n";
    let with = |objects: &[Value]| good.clone() + &documents(objects);
    let misspelt = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  replica: 2\n";
    for (yaml, wanted) in [
        (good.clone() + "kind: ConfigMap\ndata: [\n", vec!["app.yaml:"]),
        (
            with(&[config_map("x", "").with("/kind", "ConfgMap")]),
            vec!["unknown kind `ConfgMap`", "app.yaml:3", "did you mean `ConfigMap`"],
        ),
        (good.clone() + misspelt, vec!["spec.replica: unknown field", "app.yaml:7", "did you mean `replicas`"]),
        (with(&[config_map("x", "").with("/metadata/lables/a", "b")]), vec!["metadata.lables: unknown field"]),
        (with(&[config_map("x", "").with("/data/key", 1)]), vec!["data.key", "app.yaml:3"]),
        (with(&[service("x").with("/spec/ports/0/port", 99999)]), vec!["spec.ports[0].port", "app.yaml:3"]),
        (
            with(&[secret("x", "ENC[AES256_GCM,data:x]").with("/sops", json!({"mac": "ENC[x]", "version": "3.9.0"}))]),
            vec!["SOPS"],
        ),
        ("# nothing\n---\n".into(), vec!["no object to apply"]),
        (with(&[config_map("x", "").with("/metadata/namespace", "$APP-b")]), vec!["-b does not exist", "app.yaml:3"]),
        (
            with(&[job("x").argo("hook", "PostSync").with("/spec/backofLimit", 1)]),
            vec!["spec.backofLimit: unknown field"],
        ),
    ] {
        let mut refused = app.manifests(&yaml).apply().fails();
        for phrase in wanted {
            refused = refused.stderr_has(phrase);
        }
    }
    app.manifests(&good).apply().args("--as nobody").fails().stderr_has("missing permission");
    assert_eq!(app.try_get("namespace/$APP"), None);
}

#[test]
fn all_problems_are_reported_together() {
    let app = TestApp::shared();
    app.write("other.yaml", &documents(&[config_map("theirs", "")]));
    app.windlass("apply other.yaml --app other -n $APP --yes").succeeds();
    app.deploy(&[config_map("fine", "1"), deployment("web", "web:1")], "");
    let everything_else = json!(["configmaps", "secrets", "leases", "deployments", "horizontalpodautoscalers"]);
    let user = app.user_with(
        "deployer",
        json!([
            {"apiGroups": ["*"], "resources": everything_else, "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["services"], "verbs": ["get", "list", "watch"]},
        ]),
    );
    let before = app.versions_of(WRITABLE);
    let selector = json!({"app": "web", "tier": "front"});
    app.objects(&[
        config_map("fine", "2"),
        deployment("web", "web:1")
            .with("/spec/selector/matchLabels", selector.clone())
            .with("/spec/template/metadata/labels", selector),
        config_map("theirs", ""),
        config_map("typo", "").with("/dta", json!({})),
        service("web"),
    ]);
    let refused = app.apply().args(&format!("{user} -o json")).fails().json();
    let found: Vec<_> =
        items(&refused["diagnostics"]).map(|it| (it["line"].as_u64().unwrap(), text(&it["message"]))).collect();
    for (line, phrase) in
        [(3, "immutable"), (5, "belongs to the app other"), (7, "unknown field"), (9, "missing permission")]
    {
        assert!(found.iter().any(|(at, message)| *at == line && message.contains(phrase)), "{phrase}: {found:?}");
    }
    assert_eq!(found.len(), 4, "{found:?}");
    assert_eq!(app.versions_of(WRITABLE), before);
}

#[test]
fn the_rights_that_the_docs_give_are_enough_and_needed() {
    let app = TestApp::shared();
    let rules = |lease_verbs: Value| {
        json!([
            {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "list", "watch", "create", "patch", "delete"]},
            {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "create", "update", "delete"]},
            {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list", "create", "delete"]},
            {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": lease_verbs},
        ])
    };
    let partial = app.user_with("partial", rules(json!(["get"])));
    let full = app.user_with("full", rules(json!(["get", "create", "update", "delete"])));
    app.objects(&[deployment("web", "web:1")])
        .apply()
        .args(&partial)
        .fails()
        .stderr_has("missing permission to lock the app");
    assert_eq!(app.names_of("deployments,configmaps,secrets"), [""; 0]);
    app.deploy(&[deployment("web", "web:1")], &full);
    app.deploy(&[deployment("api", "api:1")], &full);
    app.delete().args(&full).succeeds();
}

#[test]
fn read_only_credentials_give_a_plan_that_says_what_it_could_not_verify() {
    let app = TestApp::shared();
    let web = |image| deployment("web", image).in_container("envFrom", json!([{"secretRef": {"name": "login"}}]));
    app.deploy(&[config_map("settings", "1"), secret("login", "one"), web("web:1"), deployment("api", "api:1")], "");
    app.kubectl("create rolebinding viewer --clusterrole view --user $APP-viewer").succeeds();
    let viewer = format!("--as {}-viewer", app.name);
    app.plan().args(&viewer).arg("--exit-code").succeeds();
    assert_eq!(steps(&app.planned(&viewer)), ["unknown Secret/login", "unknown Deployment/web"]);

    app.objects(&[config_map("settings", "2"), secret("login", "two"), web("web:1"), service("web")]);
    let plan = app.planned(&format!("{viewer} --out saved.plan"));
    let wanted = [
        "unknown Secret/login",
        "update ConfigMap/settings",
        "create Service/web",
        "unknown Deployment/web",
        "delete Deployment/api",
    ];
    assert_eq!(steps(&plan), wanted);
    assert!(items(&plan["steps"]).all(|step| step["unverified"].is_string()), "{plan}");
    assert_eq!(plan["steps"][1]["changes"][0]["new"], "2");

    app.apply().args(&viewer).fails().stderr_has("missing permission");
    app.windlass("apply manifests --app $APP -n $APP --plan saved.plan")
        .succeeds()
        .stderr_has("does not pin the values of Secrets");
}

#[test]
fn an_immutable_change_is_a_replacement_only_when_asked_for() {
    let app = TestApp::shared();
    let frozen = |value| config_map("frozen", value).with("/immutable", true);
    let headless = service("web").with("/spec/clusterIP", "None");
    app.deploy(&[frozen("1"), service("web"), job("once"), claim("data")], "");
    let uids = || ["configmap/frozen", "service/web", "job/once", "pvc/data"].map(|object| app.uid(object));
    let before = uids();

    let changed = [frozen("2"), headless, job("once").in_container("image", json!("job:2")), claim("data")];
    app.objects(&changed).apply().fails().stderr_has("--replace-immutable");
    app.deploy(&changed, "--replace-immutable").stdout_has("Plan: 3 replace, 1 unchanged.");
    assert_eq!(
        uids().iter().zip(&before).map(|(now, then)| now == then).collect::<Vec<_>>(),
        [false, false, false, true]
    );

    let shared = [claim("data").with("/spec/accessModes/0", "ReadWriteMany")];
    app.objects(&shared).apply().arg("--replace-immutable").fails().stderr_has("--prune-data");
    app.deploy(&shared, "--replace-immutable --prune-data");
    assert_ne!(app.uid("pvc/data"), before[3]);
}

#[test]
fn an_immutable_change_is_named_and_nothing_is_dumped() {
    let app = TestApp::shared();
    let template = deployment("web", "web:1")["spec"]["template"].clone();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}, "spec": template["spec"]});
    let set = deployment("db", "db:1").with("/kind", "StatefulSet").with("/spec/serviceName", "a");
    let binding = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "b"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "a"}});
    let objects = [job("once"), deployment("web", "web:1"), pod, set, binding, claim("data")];
    app.objects(&objects).apply().arg("--no-wait").succeeds();

    let [job, web, pod, set, binding, claim] = objects;
    let changed = [
        (job.in_container("image", json!("job:2")), "spec.template.spec.containers[main].image"),
        (web.with("/spec/selector/matchLabels/app", "other"), "spec.selector.matchLabels.app"),
        (pod.with("/spec/hostname", "a").with("/spec/containers/0/image", "web:2"), "spec.hostname"),
        (set.with("/spec/serviceName", "b").with("/spec/replicas", 2), "spec.serviceName"),
        (binding.with("/roleRef/name", "b"), "roleRef.name"),
        (claim.with("/spec/accessModes/0", "ReadWriteMany"), "spec.accessModes"),
    ];
    let mut refusal = app.objects(&changed.clone().map(|(object, _)| object)).plan().fails();
    for (_, field) in changed {
        refusal = refusal.stderr_has(&format!("  the manifest changes {field}\nhint: undo the change"));
    }
    refusal.stderr_has("Job/once: spec.template: field is immutable\n").never_says("{").never_says("@@");
}

#[test]
fn an_invalid_object_is_not_mistaken_for_an_immutable_one() {
    let app = TestApp::shared();
    app.deploy(&[service("web").argo("sync-options", "Force=true")], "");
    let uid = app.uid("service/web");
    app.objects(&[service("web").argo("sync-options", "Force=true").with("/spec/ports/0/port", 99999)]);
    app.apply().arg("--replace-immutable").fails().stderr_has("spec.ports[0].port");
    assert_eq!(app.uid("service/web"), uid);
}

#[test]
fn argo_cds_force_and_replace_are_steps_of_the_plan() {
    let app = TestApp::shared();
    let manifests = |value| {
        [
            config_map("force", value).with("/immutable", true).argo("sync-options", "Force=true"),
            config_map("force-unneeded", value).argo("sync-options", "Force=true"),
            config_map("replace", value).argo("sync-options", "Replace=true"),
            config_map("both", value).argo("sync-options", "Force=true,Replace=true"),
        ]
    };
    app.deploy(&manifests("1"), "");
    app.patch("configmap/replace", json!({"data": {"foreign": "x"}}));
    let plan = app.objects(&manifests("2")).planned("");
    assert_eq!(
        steps(&plan),
        [
            "replace ConfigMap/both",
            "replace ConfigMap/force",
            "update ConfigMap/force-unneeded",
            "update ConfigMap/replace"
        ]
    );
    assert_eq!(plan["steps"][3]["changes"][0]["path"], "data.foreign");
    app.deploy(&manifests("2"), "");
    assert_eq!(app.get("configmap/replace")["data"], json!({"key": "2"}));
}

#[test]
fn fail_on_conflict_names_the_field_both_values_and_the_manager() {
    let app = TestApp::shared();
    app.deploy(&[deployment("web", "web:1")], "--fail-on-conflict");
    app.kubectl("annotate deployment/web team=payments").succeeds();
    app.deploy(&[deployment("web", "web:2")], "--fail-on-conflict");
    app.kubectl("set image deployment/web main=web:hotfix").succeeds();
    for flags in ["--fail-on-conflict", "--fail-on-conflict --client-side"] {
        let refused = app.apply().args(flags).fails();
        refused
            .stderr_has("containers[main].image: conflict with kubectl-set")
            .stderr_has("web:hotfix")
            .stderr_has("web:2");
    }
    app.deploy(&[deployment("web", "web:2")], "").stdout_has("web:hotfix -> web:2  (drift: changed by kubectl-set)");
}

#[test]
fn a_crd_excuses_its_objects_only_where_its_schema_changes() {
    let app = TestApp::shared();
    let forced = |size| widget("w", size).argo("sync-options", "Force=true");
    app.deploy(&[widget_crd(), forced("small")], "");
    app.objects(&[widget_crd().annotated("version", "2"), widget("w", "medium")])
        .plan()
        .fails()
        .stderr_has("spec.size");

    let uid = app.uid("widgets.$APP.test/w");
    let wider =
        widget_crd().with("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/size/enum/1", "medium");
    app.deploy(&[wider, forced("medium")], "");
    assert_eq!(app.uid("widgets.$APP.test/w"), uid);
}

#[test]
fn what_is_protected_is_not_replaced() {
    let app = TestApp::shared();
    let manifests = |value| {
        let kept = config_map("kept", value).with("/immutable", true).annotated("helm.sh/resource-policy", "keep");
        [kept.argo("sync-options", "Force=true")]
    };
    app.deploy(&manifests("1"), "");
    app.objects(&manifests("2")).plan().arg("--replace-immutable").fails().stderr_has("resource-policy: keep");
}

#[test]
fn a_key_added_to_anothers_atomic_map_is_a_conflict_up_front() {
    let app = TestApp::shared();
    app.deploy(&[service("web")], "");
    app.kubectl("apply --server-side --validate=false --field-manager other -f manifests").succeeds();
    app.objects(&[service("web").with("/spec/selector/tier", "front")]);
    app.plan().arg("--fail-on-conflict").fails().stderr_has("spec.selector.tier: conflict with other");
}

#[test]
fn a_node_port_may_move_between_two_services() {
    let app = TestApp::shared();
    let on = |name, port: u16| service(name).with("/spec/type", "NodePort").with("/spec/ports/0/nodePort", port);
    app.deploy(&[on("b", 30011)], "");
    app.deploy(&[on("a", 30011), on("b", 30012)], "");
    let taking = [on("a", 30012).argo("sync-options", "Force=true")];
    app.objects(&taking).plan().fails().stderr_has("already allocated");
}
