//! Which apps each kind of edit chooses.

use super::fleet::Edit::{self, *};
use super::fleet::{Fleet, INCLUDING, OWN};
use crate::includes::{CHART, config_map};
use crate::support::TestApp;

/// Edits, and the apps that they choose together. Those of one row choose different apps, so a miss shows.
type Row = (&'static [Edit<'static>], &'static str);

pub const OF_OWN_APPS: &[Row] = &[
    (
        &[
            Bump("README.md"),
            Bump("plain/README.md"),
            Write("plain/NOTES.txt", ""),
            Add("base/unlisted.yaml"),
            Add("odd dir/other.yaml"),
            Bump("releases/green/a.yaml"),
            Replace("base/map.yaml", "v0", "v0"),
            Replace(OWN, "apps:\n", "# Every line moves.\n\napps:\n"),
        ],
        "",
    ),
    (
        &[Bump("odd dir/a \"ü\".yaml"), Bump("base/map.yaml"), Bump("values.yaml"), Bump("tanka/environment/text")],
        "chart file one tanka two",
    ),
    (
        &[Bump("plain/deep/b.yaml"), Bump("component/kustomization.yaml"), Bump("patch.yaml"), Bump("sealed.yaml")],
        "one patched plain sealed",
    ),
    (
        &[
            Add("plain/new.yaml"),
            Bump("overlays/one/patch.yaml"),
            Bump("overlays/two/settings.env"),
            Bump("taker.yaml"),
        ],
        "last one plain taker two",
    ),
    (
        &[Add("plain/ignored.yaml"), Bump("library/templates/map.yaml"), Bump("rules/rules.yaml"), Bump("giver.yaml")],
        "chart giver last plain taker two",
    ),
    (
        &[Remove("plain/deep"), Link("current", "releases/green"), Write("tanka/lib/word.libsonnet", "'nearer'")],
        "linked plain tanka",
    ),
    (
        &[Rename("plain/a.yaml", "plain/c.yaml"), Bump("releases/blue/a.yaml"), Bump("tanka/environment/spec.json")],
        "linked plain tanka",
    ),
    (
        &[Write("plain/Kustomization", "resources: [a.yaml]"), Bump("nested/charts/inner/templates/map.yaml")],
        "nested plain",
    ),
    (
        &[Write("chart/.helmignore", "map.yaml"), Write("tanka/environment/tkrc.yaml", ""), Remove("waiter.yaml")],
        "chart tanka waiter",
    ),
    (
        &[Add("plain/staged.yaml"), Git("add -A"), Write("base/map.yaml", "{"), Add("chart/templates/new.yaml")],
        "chart one plain two",
    ),
    (
        &[
            Replace(OWN, "shop:v0", "shop:v1"),
            Replace(OWN, "TIER: gold", "TIER: silver"),
            Replace(OWN, "{name: one,", "{name: one, prune: false,"),
            Replace(OWN, "{name: sealed,", "{name: renamed,"),
            Replace(OWN, "{name: file,", "{name: file, targets: [{name: eu, stage: 2}],"),
        ],
        "file one plain renamed waiter",
    ),
    (
        &[Replace(OWN, "apps:\n", "vars: {ALL: x}\napps:\n")],
        "chart file giver last linked nested one patched plain sealed taker tanka two waiter",
    ),
];

pub const OF_INCLUDED_APPS: &[Row] = &[
    (&[Bump("README.md"), Replace("argo/a.yaml", "---\n", "\n\n---\n")], ""),
    (&[Bump("shop/a.yaml"), Bump("library/templates/map.yaml"), Add("services/c/c.yaml")], "c shop web-release"),
    (&[Bump("sync/a.yaml"), Bump("services/a/a.yaml"), Remove("services/b")], "a parent shop"),
    (
        &[
            Replace("sync/a.yaml", "first", "second"),
            Write("by-argo/.argocd-source.yaml", "directory: {recurse: true}"),
        ],
        "by-argo parent web-release",
    ),
    (&[Write(".sourceignore", "shop/a.yaml"), Bump("children/web.yaml")], "shop web-release"),
];

fn check(project: &str, rows: &[Row]) {
    let fleet = Fleet::new();
    for (edits, want) in rows {
        edits.iter().for_each(|edit| fleet.edit(edit));
        assert_eq!(fleet.chosen(project, "--since main").join(" "), *want, "{edits:?}");
        fleet.edit(&Git("reset -q --hard"));
        fleet.edit(&Git("clean -qfdx"));
    }
}

#[test]
fn an_edit_chooses_the_apps_that_read_it() {
    check(OWN, OF_OWN_APPS);
}

#[test]
fn an_edit_chooses_the_included_apps_that_it_reaches() {
    check(INCLUDING, OF_INCLUDED_APPS);
}

fn commit_first(app: &TestApp) {
    for line in ["init -q -b main", "add -A", "commit -q -m first"] {
        app.git(line);
    }
}

fn project(app: &TestApp, apps: &str) {
    app.write("windlass.yaml", &format!("{{apiVersion: windlass.dev/v1, kind: Project, apps: [{apps}]}}"));
}

#[test]
fn what_git_does_not_watch_is_chosen_and_a_submodule_is_looked_into() {
    let app = TestApp::offline();
    let outside = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(outside.path(), config_map("outside", "x")).unwrap();
    for name in ["module/a", "module/b", "assumed"] {
        app.write(&format!("{name}.yaml"), &config_map(name, "x"));
    }
    for line in ["init -q", "add -A", "commit -q -m first"] {
        app.git(&format!("-C module {line}"));
    }
    commit_first(&app);
    let apps = "{name: a, source: module/a.yaml}, {name: b, source: module/b.yaml}, {name: c, source: assumed.yaml}";
    project(&app, &format!("{apps}, {{name: d, source: {}}}", outside.path().display()));
    assert_eq!(app.chosen("--since main"), ["a", "b", "c", "d"], "the project is new");
    app.git("add -A");
    app.git("commit -q -m second");
    assert_eq!(app.chosen("--since main"), ["d"]);

    app.write("module/a.yaml", &config_map("a", "z"));
    app.git("-C module commit -qam second");
    app.git("update-index --assume-unchanged assumed.yaml");
    app.write("assumed.yaml", &config_map("assumed", "z"));
    assert_eq!(app.chosen("--since main"), ["a", "c", "d"]);
    assert_eq!(app.chosen("--since main --app a,b"), ["a"]);
}

#[test]
fn a_chart_that_asks_the_cluster_is_chosen_behind_another_app_that_has_changed() {
    let app = TestApp::offline();
    app.files(CHART).files(&CHART.replace("=== chart", "=== asking").replace(".Values", ".Capabilities.APIVersions"));
    app.write("first.yaml", &config_map("first", "x"));
    app.write("values.yaml", "a: one");
    let targets = "[{name: a, namespace: a, valuesFiles: [values.yaml]}, {name: b, namespace: b, stage: 2}]";
    let asking = format!("{{name: asking, source: asking, dependsOn: [first], targets: {targets}}}");
    project(
        &app,
        &format!("{{name: first, source: first.yaml}}, {{name: mute, source: chart, dependsOn: [first]}}, {asking}"),
    );
    commit_first(&app);
    app.write("values.yaml", "a: two");
    assert_eq!(app.chosen("--since main"), ["asking"]);
    app.write("first.yaml", &config_map("first", "z"));
    assert_eq!(app.chosen("--since main"), ["asking", "asking", "first"]);
}

#[test]
fn attributes_and_the_file_that_a_schema_refers_to_are_inputs_and_the_log_says_why() {
    let app = TestApp::offline();
    app.files(CHART);
    let schema = app.write("shared.json", "{}");
    app.write("chart/values.schema.json", &format!(r#"{{"$ref": "file://{}"}}"#, schema.display()));
    app.write("a/map.yaml", &config_map("a", "x"));
    app.write("b/map.yaml", &config_map("b", "x"));
    project(&app, "{name: a, source: a}, {name: b, source: b/map.yaml}, {name: c, source: chart}");
    commit_first(&app);
    assert_eq!(app.chosen("--since main"), ["c"]);
    app.write("b/.gitattributes", "*.yaml eol=crlf");
    app.git("add -A");
    assert_eq!(app.chosen("--since main"), ["b", "c"]);
    app.windlass("plan --since main -v").run().stderr_has("b is chosen, since b/map.yaml differs");
}

#[test]
fn a_helmfile_is_read_at_both_commits() {
    let app = TestApp::offline();
    app.files(CHART).files(
        "=== fleet/windlass.yaml\n{apiVersion: windlass.dev/v1, kind: Project, include: [{helmfile: .}]}\n\
         === fleet/helmfile.yaml\nreleases: [{name: a, chart: ../chart, values: [a.yaml]}, {name: b, chart: ../chart}]\n\
         === fleet/a.yaml\nword: one\n",
    );
    commit_first(&app);
    app.write("fleet/a.yaml", "word: two");
    assert_eq!(app.chosen("fleet --since main"), ["a"]);
}

#[test]
fn a_path_is_left_out_only_if_all_its_files_are_the_same_and_needs_no_helm_for_that() {
    let app = TestApp::offline();
    app.files(CHART).files("=== values.yaml\na: b\n=== text\none\n");
    let plan = |flags: &str| app.windlass(&format!("plan chart --app a --values values.yaml --since {flags}"));
    plan("main").fails().stderr_has("is in no working tree of git");
    commit_first(&app);
    plan("nowhere").fails().stderr_has("git knows no commit `nowhere`");
    app.windlass("plan chart --app a --since=--output=x").fails().stderr_has("git knows no commit `--output=x`");
    app.git("clone -q --depth 1 --no-local . shallow");
    app.windlass("plan shallow/chart --app a --since HEAD~").fails().stderr_has("this clone is shallow");

    plan("main --set-file b=text -v --exit-code")
        .succeeds()
        .stdout_has("No app of this run has changed")
        .never_says("helm");
    app.write("text", "two");
    assert_eq!(plan("main -o json").succeeds().json()["plans"], serde_json::json!([]));
    for flags in ["main --set-file b=text", "main --values -"] {
        plan(flags).fails().stderr_has("kubeconfig");
    }
}
