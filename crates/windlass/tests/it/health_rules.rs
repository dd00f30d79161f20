//! Users' health rules: where they come from, `windlass health`, and what a run does with them.

use serde_json::{Value, json};

use crate::agent::rig::Agent;
use crate::fixtures::*;
use crate::support::{Proxy, Run, TestApp, eventually};

const PROJECT: &str = "apiVersion: windlass.dev/v1\nkind: Project\n";
const DATABASE: &str = "{apiVersion: db.test/v1, kind: Database, metadata: {name: main}, status: {phase: Up}}";

/// A script that tells itself from others by its message.
fn saying(message: &str) -> String {
    format!("return {{status = 'Suspended', message = '{message}'}}")
}

/// What `windlass health` says of [`DATABASE`], as `MESSAGE by RULE`.
#[track_caller]
fn verdict(health: Run) -> String {
    let verdicts = health.args("- -o json").stdin(DATABASE).succeeds().json();
    format!("{} by {}", text(&verdicts[0]["message"]), text(&verdicts[0]["rule"]))
}

#[test]
fn objects_are_judged_in_their_order_and_only_a_failed_rule_fails_the_command() {
    let app = TestApp::offline();
    let lost = DATABASE.replace("Up", "Lost");
    app.write(
        "objects/a.yaml",
        &format!("{DATABASE}\n---\n{{apiVersion: v1, kind: List, items: [{lost}, {DATABASE}]}}"),
    );
    app.write("objects/b.json", r#"{"apiVersion": "db.test/v1", "kind": "Database", "metadata": {"name": "new"}}"#);
    let rule =
        "- {apiVersion: db.test/v2, kind: Database, current: status.phase == 'Up', failed: status.phase == 'Lost'}";
    app.write("rules.yaml", rule);
    let judge = |flags: &str| {
        app.windlass("health objects - --health-rules rules.yaml").args(flags).stdin(service("web").to_string())
    };

    let verdicts = judge("-o json").succeeds().json();
    let show = |it: &Value| format!("{}/{} {}", text(&it["kind"]), text(&it["name"]), text(&it["status"]));
    assert_eq!(
        items(&verdicts).map(show).collect::<Vec<_>>(),
        [
            "Database/main Healthy",
            "Database/main Degraded",
            "Database/main Healthy",
            "Database/new Progressing",
            "Service/web Healthy"
        ]
    );
    judge("").succeeds().stdout_has("rules.yaml:1").stdout_has("no such key: status").stdout_has("built-in");

    app.write("rules.yaml", "- group: db.test\n  lua: |\n    print('noise')\n    return obj.spec.size\n");
    let verdicts = judge("-o json").run().exits(1).json();
    assert_eq!((&verdicts[0]["status"], &verdicts[4]["status"]), (&json!("Unknown"), &json!("Healthy")));
    assert!(text(&verdicts[0]["message"]).starts_with("the rule failed at rules.yaml:4: attempt to index"));
}

#[test]
fn rules_are_read_in_the_forms_of_argo_cd_and_flux() {
    let app = TestApp::offline();
    let script = saying("mine");
    let other = saying("other");
    let config_map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: argocd-cm}\ndata:\n  url: https://argo.test\n";
    let key = "resource.customizations.health.db.test_Database";
    let nested = format!("  resource.customizations: |\n    '*.test/*':\n      health.lua: |\n        {other}\n");
    for (text, want) in [
        (format!("{config_map}  {key}: |\n    {script}\n{nested}"), "mine by rules.yaml:7"),
        (format!("{config_map}{nested}    db.test/Database:\n      health.lua: {script:?}\n"), "mine by rules.yaml:11"),
        (format!("{config_map}{nested}"), "other by rules.yaml:9"),
        (format!("- op: add\n  path: /data/{key}\n  value: |\n    {script}\n"), "mine by rules.yaml:4"),
        (config_map.into(), " by convention"),
        (format!("configs:\n  cm:\n    {key}: |\n      {script}\n"), "mine by rules.yaml:4"),
        (
            format!("{DATABASE}\n---\nhealth:\n- {{group: '*', kind: Database, lua: {script:?}}}"),
            "mine by rules.yaml:4",
        ),
        (
            "kind: Kustomization\nspec:\n  healthCheckExprs:\n  - {apiVersion: db.test/v1, current: 'true'}".into(),
            " by rules.yaml:4",
        ),
    ] {
        app.write("rules.yaml", &text);
        assert_eq!(verdict(app.windlass("health --health-rules rules.yaml")), want, "{text}");
    }

    app.write("argo/_.test/_/health.lua", &other);
    assert_eq!(verdict(app.windlass("health --health-rules argo")), "other by argo/_.test/_/health.lua:1");
    app.write("argo/db.test/Database/health.lua", &script);
    assert_eq!(verdict(app.windlass("health --health-rules argo")), "mine by argo/db.test/Database/health.lua:1");
    app.windlass("health - --health-rules argo/db.test").stdin(DATABASE).fails().says("the core group has no Database");

    app.write("files/other.yaml", DATABASE);
    app.windlass("health - --health-rules files").stdin(DATABASE).fails().says("holds no health rules");
    app.write("files/db.yml", "- source: ../argo");
    assert!(verdict(app.windlass("health --health-rules files")).starts_with("mine by "));
    app.write("files/own.yaml", "- {group: db.test, current: 'true'}");
    assert_eq!(verdict(app.windlass("health --health-rules files")), " by files/own.yaml:1");
}

#[test]
fn the_flag_wins_over_the_app_the_project_and_its_sources() {
    let app = TestApp::offline();
    app.write("rules/resource_customizations/db.test/Database/health.lua", &saying("git"));
    app.push();
    let source = format!("- source: {{git: {{url: {}, ref: main}}, path: rules}}", app.remote().display());
    let rule = |message| format!("{{group: db.test, lua: {:?}}}", saying(message));
    app.write("flag.yaml", &format!("- {}", rule("flag")));
    let apps = format!(
        "apps:\n- {{name: a, source: ., health: [{}]}}\n- {{name: b, source: ., health: [{{group: db.test, disabled: true}}]}}",
        rule("app")
    );
    let says = |flags: &str| verdict(app.windlass("health").args(flags));

    app.write("windlass.yaml", &format!("{PROJECT}health:\n{source}\n{apps}"));
    assert!(says("").ends_with("//rules/resource_customizations/db.test/Database/health.lua:1"));
    app.write("windlass.yaml", &format!("{PROJECT}health:\n{source}\n- {}\n{apps}", rule("project")));
    assert_eq!(says(""), "project by windlass.yaml:5");
    assert_eq!(says("--app a"), "app by windlass.yaml:7");
    assert_eq!(says("--app b"), " by convention");
    assert_eq!(says("--app a --health-rules flag.yaml"), "flag by flag.yaml:1");
}

#[test]
fn the_expressions_of_an_included_kustomization_hold() {
    let app = TestApp::offline();
    app.source("shop", &[config_map("settings", "one")]);
    let rule = json!({"apiVersion": "db.test/v1", "kind": "Database", "current": "status.phase == 'Ready'"});
    let kustomization = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
        "metadata": {"name": "shop", "namespace": "flux-system"},
        "spec": {"path": "./shop", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}, "wait": true,
            "healthCheckExprs": [rule]}});
    app.source("clusters/one", &[kustomization]);
    app.windlass("init").succeeds();
    assert!(verdict(app.windlass("health --app shop")).contains("is not true yet: status.phase == 'Ready'"));
}

#[test]
fn a_broken_rule_is_an_error_at_its_line() {
    let app = TestApp::offline();
    for (text, place, words) in [
        ("- group: a.test\n  lua: |\n    hs = {}\n\n    if then\n", "rules.yaml:5", "unexpected symbol"),
        ("- group: a.test\n  lua: \"hs = {}\\nif then\"\n", "rules.yaml:2", "in its line 2"),
        ("- group: a.test\n  current: |\n    true &&\n    )\n", "rules.yaml:4", "no valid CEL"),
        ("- {group: a.test, current: 'true'}\n- {group: b.test, failed: 'true'}", "rules.yaml:2", "needs `current`"),
        ("- group: a.test\n  curent: 'true'\n", "rules.yaml:2", "did you mean `current`?"),
        ("- {kind: Database, current: 'true'}", "rules.yaml:1", "needs `apiVersion` or `group`"),
        ("- {group: a.test/v1, current: 'true'}", "rules.yaml:1", "without its version"),
        ("- {group: a.test, current: 'true', lua: return}", "rules.yaml:1", "not both"),
        (
            "- {group: a.test, current: 'true'}\n- {group: a.test, current: 'false'}",
            "rules.yaml:2",
            "a second health rule",
        ),
        (
            "data:\n  resource.customizations: |\n    a.test/B:\n      health.lua: |\n\n        if then\n",
            "rules.yaml:6",
            "then",
        ),
        ("\n- source: nowhere", "rules.yaml:2", "cannot read nowhere"),
        ("- source: rules.yaml", "rules.yaml:1", "no file names itself"),
        (DATABASE, "rules.yaml", "holds no health rules"),
    ] {
        app.write("rules.yaml", text);
        app.windlass("health - --health-rules rules.yaml").stdin(DATABASE).fails().says(place).says(words);
    }
}

#[test]
fn a_run_waits_by_the_rules_of_its_revision() {
    let app = TestApp::shared();
    let wanting = |value: &str| {
        app.write("rules.yaml", &format!("- {{kind: ConfigMap, current: \"data.key == '{value}'\"}}"));
    };
    let apply = || app.apply().args("--health-rules rules.yaml");
    let health = || app.windlass("status $APP -n $APP -o json").succeeds().json()["health"].clone();
    app.objects(&[config_map("settings", "one")]);

    app.write("rules.yaml", "- {kind: ConfigMap, current: data.key ==}");
    apply().fails().says("rules.yaml:1");
    assert!(app.record().is_none());

    wanting("other");
    apply().args("--timeout 1s").fails().says("data.key == 'other'");
    assert_eq!(health(), "Progressing");
    wanting("one");
    app.plan().args("--health-rules rules.yaml --out saved.json").succeeds();
    apply().args("--plan saved.json").succeeds();
    assert_eq!((health(), app.stored_revisions()), (json!("Healthy"), vec![1]));

    let proxy = Proxy::plain(&app);
    app.write("rules.yaml", "\n\n- {kind: Pod, current: 'false'}\n- {kind: ConfigMap, current: \"data.key == 'one'\"}");
    apply().through(&proxy).succeeds();
    assert!(proxy.take_log().iter().all(|request| !request.is_write()));

    app.objects(&[config_map("settings", "two")]);
    wanting("two");
    apply().succeeds();
    app.windlass("rollback $APP -n $APP --yes --timeout 20s").succeeds();
    let stored = &app.record().unwrap().1["last"]["healthRules"][0];
    assert_eq!(stored["check"]["cel"]["current"]["text"], "data.key == 'one'");
}

#[test]
fn a_saved_plan_brings_its_rules_and_pins_them() {
    let app = TestApp::shared();
    app.objects(&[config_map("settings", "one")]);
    app.write("rules.yaml", "- {kind: ConfigMap, current: data.key == 'other'}");
    app.write("lax.yaml", "- {kind: ConfigMap, current: 'true'}");
    app.plan().args("--health-rules rules.yaml --out saved.json").succeeds();
    app.plan().args("--out bare.json").succeeds();

    app.apply().args("--plan saved.json --health-rules lax.yaml").fails().says("other health rules");
    app.apply().args("--plan bare.json --health-rules lax.yaml").fails().says("other health rules");
    assert!(app.record().is_none());
    app.apply().args("--plan saved.json --timeout 1s").fails().says("data.key == 'other'");
    app.apply().args("--plan bare.json").fails().says("stored health rule for ConfigMap has changed");
}

#[test]
fn a_change_of_rules_is_shown_and_asked_about() {
    let app = TestApp::shared();
    app.objects(&[config_map("settings", "one")]);
    app.write("a.yaml", "- {kind: ConfigMap, current: 'true'}");
    app.write("b.yaml", "- {kind: ConfigMap, current: has(data.key)}");
    app.apply().succeeds();
    for (flags, action, words) in [
        ("--health-rules a.yaml", "add", "added"),
        ("--health-rules b.yaml", "change", "changed"),
        ("", "remove", "removed"),
    ] {
        let plan = || app.plan().args("--exit-code").args(flags);
        plan().run().exits(2).stdout_has(&format!("the health rule for ConfigMap is {words}"));
        let changes = &plan().args("-o json").run().json()["healthRules"]["changes"];
        assert_eq!(*changes, json!([{"action": action, "group": "", "kind": "ConfigMap"}]));
        app.windlass("apply manifests --app $APP -n $APP").args(flags).fails().says("--yes");
        app.apply().args(flags).succeeds();
        plan().succeeds().stdout_has("No changes.");
    }
    assert_eq!(app.stored_revisions(), [1]);

    app.write("a.yaml", "- {group: '', kind: configmap, current: 'true'}");
    app.plan().args("--health-rules a.yaml").succeeds().says("configmap does not apply to ConfigMap").says("a.yaml:1");
}

#[test]
fn a_revision_that_was_not_waited_for_is_confirmed_by_its_own_rules() {
    let app = TestApp::shared();
    app.write("rules.yaml", "- {kind: ConfigMap, current: data.key != 'bad'}");
    for value in ["good", "bad", "last"] {
        app.objects(&[config_map("settings", value)]);
        app.apply().args("--no-wait --health-rules rules.yaml").succeeds();
    }
    let history = app.windlass("history $APP -n $APP -o json").succeeds().json();
    let outcomes: Vec<_> = items(&history["revisions"]).map(|revision| text(&revision["outcome"])).collect();
    assert_eq!(outcomes, ["healthy", "applied", "applied"]);
}

#[test]
fn a_hook_is_run_again_only_if_its_rule_says_that_it_has_failed() {
    let app = TestApp::shared();
    let mut hook = config_map("check", "one");
    hook["metadata"]["annotations"] = json!({"argocd.argoproj.io/hook": "PreSync"});
    app.objects(&[hook, config_map("settings", "one")]);
    let uid_after_attempt = |status: &str| {
        app.write("rules.yaml", &format!("- kind: ConfigMap\n  lua: return {{status='{status}'}}"));
        app.apply().args("--health-rules rules.yaml --timeout 1s").fails();
        app.get("configmap/check")["metadata"]["uid"].clone()
    };
    let first = uid_after_attempt("Progressing");
    assert_eq!(uid_after_attempt("Progressing"), first);
    assert_ne!(uid_after_attempt("Degraded"), first);
}

#[test]
fn a_long_secret_value_in_a_verdict_is_neither_shown_nor_stored() {
    let app = TestApp::shared();
    let token = "t0ken".repeat(72);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"a": token}});
    let mut hook = config_map("check", &token);
    hook["metadata"]["annotations"] = json!({"argocd.argoproj.io/hook": "Sync"});
    app.objects(&[secret, config_map("settings", &token), hook]);
    app.write("rules.yaml", "- kind: ConfigMap\n  lua: return {status='Degraded', message='bad\\n' .. obj.data.key}");

    let apply = app.apply().args("--health-rules rules.yaml --timeout 1s").fails().says("bad ***");
    let status = app.windlass("status $APP -n $APP").run().says("bad ***");
    let failed_hooks = app.record().unwrap().1.to_string();
    assert!(failed_hooks.contains("bad ***"));
    for shown in [apply.stdout, apply.stderr, status.stdout, failed_hooks] {
        assert!(!shown.contains("t0ken"), "{shown}");
    }
}

#[test]
fn the_agent_takes_a_mended_rule_and_reads_none_outside_its_checkout() {
    let app = TestApp::shared();
    app.source("shop", &[config_map("settings", "one")]);
    let commit = |entry: Value| app.project(&[json!({"name": "$APP", "source": "shop", "health": [entry]})]).push();
    let outside = app.write(".outside/rules.yaml", "[]");
    commit(json!({"source": outside}));
    let agent = Agent::start(&app, app.agent());
    eventually("the source is refused", || agent.log().contains("leads out of the repository").then_some(()));

    commit(json!({"kind": "ConfigMap", "current": "false"}));
    eventually("the revision is begun", || app.try_get("configmap/settings"));
    commit(json!({"kind": "ConfigMap", "current": "true"}));
    let last = eventually("the revision is complete", || Some(app.record()?.1["last"].as_object()?.clone()));
    assert_eq!((&last["number"], &last["outcome"]), (&json!(1), &json!("healthy")));
}
