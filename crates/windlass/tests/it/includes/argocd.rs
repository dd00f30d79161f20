//! Applications, apps of apps, and the settings of Argo CD.

use serde_json::json;

use super::{CHART, URL, application, application_spec, config_map, set};
use crate::sources::chart_server::ChartServer;
use crate::support::TestApp;

fn offline(documents: &[String], files: &str) -> TestApp {
    let app = TestApp::offline();
    let web = format!("=== web/a.yaml\n{}", config_map("a", "x"));
    app.including("include: [{argocd: argo}]")
        .files(&format!("=== argo/all.yaml\n{}{CHART}{web}{files}", documents.concat()));
    app
}

#[test]
fn waves_order_applications_with_all_that_they_lead_to() {
    let children = [application("late@1", "path: web", ""), application("early@-1", "path: nested", "")].concat();
    let files = format!("=== root/a.yaml\n{children}=== nested/a.yaml\n{}", application("inner", "path: web", ""));
    let app = offline(&[application("root", "path: root", "")], &files);
    assert_eq!(app.outline(), ["root", "early<root", "inner<early", "late<root<early<inner"]);
}

#[test]
fn the_version_that_a_parent_gives_wins_over_the_file_in_the_entry() {
    let patch = r#"kustomize: {patches: [{target: {name: shop}, patch: '- {op: add, path: /spec/source/helm, value: {values: "by: root"}}'}]}"#;
    let documents = [application("root", &format!("path: argo, {patch}"), ""), application("shop", "path: chart", "")];
    let app = offline(&documents, "=== argo/kustomization.yaml\nresources: [all.yaml]\n");
    assert_eq!(app.outline(), ["root", "shop<root"]);
    assert_eq!(app.values_of("shop"), json!({"by": "root"}));
}

#[test]
fn applications_that_give_one_another_are_all_apps() {
    let own = application("own", "path: argo", "");
    let files = format!("=== apps/a.yaml\n{own}{}", application("shop", "path: web", ""));
    let app = offline(
        &[application("root", "path: apps", ""), own.replace("path: argo", "path: argo, directory: {}")],
        &files,
    );
    assert_eq!(app.outline(), ["root", "own<root", "shop<root"]);
}

#[test]
fn a_branch_that_a_document_names_stands_for_no_other() {
    let app = TestApp::offline();
    app.write("origin/web/a.yaml", &config_map("a", "released"));
    let url = app.commit_in("origin");
    let git = |line: &str| app.program("git").args(line).succeeds();
    git("clone -q origin work");
    git("-C work checkout -q -b dev");
    let at = |branch: &str| application(branch, &format!("repoURL: '{url}', targetRevision: {branch}, path: web"), "");
    let project = "apiVersion: windlass.dev/v1\nkind: Project\ninclude: [{argocd: argo}]";
    app.files(&format!("=== work/windlass.yaml\n{project}\n=== work/argo/a.yaml\n{}", at("main")));
    app.write("work/web/a.yaml", &config_map("a", "proposed"));
    app.windlass("render --project work --app main").succeeds().stdout_has("proposed");
    app.write("work/argo/b.yaml", &at("dev"));
    app.windlass("render --project work --app main").succeeds().stdout_has("released");
    app.windlass("render --project work --app dev").succeeds().stdout_has("proposed");
}

#[test]
fn an_application_that_does_not_prune_names_what_stays_and_prunes_when_asked() {
    let app = TestApp::shared();
    let document = application("web", "path: web", "syncPolicy: {}");
    app.including("include: [{argocd: argo}]").write("argo/a.yaml", &document);
    app.write("web/a.yaml", &(config_map("a", "x") + &config_map("b", "x")));
    app.windlass("apply --yes").succeeds();
    app.write("web/a.yaml", &config_map("a", "x"));
    app.windlass("apply --yes").succeeds().stderr_has("ConfigMap/b").stderr_has("--confirm-prune");
    app.get("configmap/b");
    app.windlass("apply --yes --confirm-prune").succeeds();
    assert!(app.try_get("configmap/b").is_none());
}

#[test]
fn an_app_of_apps_may_be_a_chart_in_a_repository() {
    let app = offline(
        &[],
        "=== apps/Chart.yaml\n{apiVersion: v2, name: apps, version: 1.0.0}\n=== apps/templates/a.yaml\n{{ toYaml .Values.a }}\n",
    );
    let server = ChartServer::start(&app);
    server.publish(&app, "apps", "apps", "1.0.0");
    let child = application("child", "path: web", "").replace("---\n", "");
    let source = format!(
        "repoURL: '{}', chart: apps, targetRevision: 1.x, helm: {{valuesObject: {{a: {child}}}}}",
        server.url()
    );
    app.write("argo/all.yaml", &application("root", &source, ""));
    assert_eq!(app.outline(), ["root", "child<root"]);
}

#[test]
fn a_charts_values_come_from_all_their_places_in_argo_cds_order() {
    let app = offline(
        &[],
        "=== other/live/b.yaml\n{b: other, c: other}\n=== chart/a.yaml\n{a: file, b: file}\n=== top.yaml\ntop: 1\n=== chart/text\nline\n",
    );
    let other = app.commit_in("other");
    let helm = "helm: {valueFiles: [a.yaml, $other/live/*.yaml, /top.yaml], valuesObject: {c: object, d: object}, \
        parameters: [{name: d, value: '$ARGOCD_APP_NAME,$NO'}, {name: e, value: '1', forceString: true}], \
        fileParameters: [{name: f, path: text}]}";
    let sources = format!("sources: [{{repoURL: '{URL}', path: chart, {helm}}}, {{repoURL: '{other}', ref: other}}]");
    app.write("argo/all.yaml", &application("shop", "path: unused", &sources));
    let want = json!({"a": "file", "b": "other", "c": "object", "d": "shop,", "e": "1", "f": "line\n", "top": 1});
    assert_eq!(app.values_of("shop"), want);
    app.write("chart/.argocd-source-shop.yaml", "helm: {parameters: [{name: d, value: updated}]}");
    assert_eq!(app.values_of("shop")["d"], "updated");
}

#[test]
fn images_are_set_as_by_kustomize_edit() {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: 'web:1'}]}}";
    let files = format!("=== pod/a.yaml\n{pod}\n=== pod/kustomization.yaml\nresources: [a.yaml]\n");
    for (images, want) in [("'web=*:5'", "web:5"), ("web=far, 'web=*:5'", "web:5"), ("'web=far:4', 'far:8'", "far:4")] {
        let app = offline(&[application("pod", &format!("path: pod, kustomize: {{images: [{images}]}}"), "")], &files);
        assert_eq!(app.rendered("pod")[0]["spec"]["containers"][0]["image"], want, "{images}");
    }
}

#[test]
fn a_file_of_values_keeps_the_place_of_the_first_pattern_that_matches_it() {
    let documents = [application("shop", "path: chart, helm: {valueFiles: ['env/**/*.yaml', 'env/*.yaml']}", "")];
    let app = offline(&documents, "=== chart/env/2.yaml\nlast: two\n=== chart/env/deep/z.yaml\nlast: z\n");
    assert_eq!(app.values_of("shop"), json!({"last": "z"}));
}

#[test]
fn what_argo_cd_lets_pass_gives_its_result() {
    let documents = [
        application("twice", "path: web", ""),
        application("text", r#"path: chart, helm: {values: "a: |\n  one"}"#, ""),
        application("elsewhere", "path: place, helm: {namespace: other}", ""),
    ];
    let place = "=== place/Chart.yaml\n{apiVersion: v2, name: place, version: 1.0.0}\n=== place/templates/a.yaml\n";
    let files =
        format!("=== web/z.yaml\n{}{place}{}", config_map("a", "z"), config_map("a", "in-{{ .Release.Namespace }}"));
    let app = offline(&documents, &files);
    assert_eq!(Vec::from_iter(app.rendered("twice").iter().map(|it| &it["data"]["key"])), ["z"]);
    assert_eq!(app.values_of("text"), json!({"a": "one\n"}));
    assert_eq!(app.rendered("elsewhere")[0]["data"]["key"], "in-other");
}

#[test]
fn what_cannot_be_honoured_fails_only_its_own_application() {
    let documents = [
        application("fine", "path: web", ""),
        application("plugin", "path: web, plugin: {name: cue}", ""),
        application("lost", "path: web", "destination: {server: 'https://me:secret@far.example.com', namespace: a}"),
        application("fields", "path: web", "ignoreDifferences: [{kind: A, jqPathExpressions: ['.a | keys']}]"),
        application("outside", "path: chart, helm: {valueFiles: [../../a.yaml]}", ""),
        set("{pullRequest: {github: {owner: a, repo: b}}}", "{name: a}", &application_spec("path: web", ""), ""),
    ];
    let app = offline(&documents, "");
    for (name, words) in [
        ("plugin", "rendered by a plugin cue"),
        ("lost", "https://far.example.com is none of the project's clusters"),
        ("fields", "no plain jq path"),
        ("outside", "leads out of the repository"),
        ("all", "pullRequest"),
    ] {
        app.has_problem(name, words);
    }
    app.windlass("apps").fails().never_says("secret");
    assert_eq!(app.rendered("fine").len(), 1);
}

#[test]
fn the_health_scripts_of_the_repository_hold_below_the_projects_rules() {
    let settings = "=== install/cm.yaml\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: argocd-cm}\ndata:\n  \
        resource.customizations.health.db.test_Database: 'return {status = \"Degraded\", message = \"by script\"}'\n\
        === live.yaml\n{apiVersion: db.test/v1, kind: Database, metadata: {name: a}}\n";
    let app = offline(&[application("shop", "path: web", "")], settings);
    app.windlass("health live.yaml --app shop").succeeds().stdout_has("by script").stdout_has("install/cm.yaml:5");
    app.including("include: [{argocd: argo}]\nhealth: [{group: db.test, current: 'true'}]");
    app.windlass("health live.yaml --app shop").succeeds().stdout_has("Healthy");
}

#[test]
fn a_namespace_gets_the_metadata_that_its_application_manages() {
    let policy = "syncPolicy: {syncOptions: [CreateNamespace=true], managedNamespaceMetadata: {labels: {tier: gold}}}";
    let app = offline(&[application("shop", "path: web", policy)], "");
    assert_eq!(app.rendered("shop")[1]["metadata"]["labels"], json!({"tier": "gold"}));
}
