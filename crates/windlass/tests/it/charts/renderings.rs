//! A chart is rendered once for each input.

use serde_json::json;

use super::{EVERYTHING, chart, state, without_helm, write_chart};
use crate::fixtures::*;
use crate::support::{Cluster, TestApp};

#[test]
fn an_unchanged_chart_runs_no_helm_and_changes_nothing() {
    let app = chart(EVERYTHING);
    app.apply().succeeds();
    let installed = state(&app);
    app.write("manifests/README.md", "No template reads this.");
    without_helm(&app, app.apply()).succeeds().stdout_has("No changes.");
    without_helm(&app, app.plan().arg("--rerender")).fails().stderr_has("helm has run");
    assert_eq!((state(&app), app.stored_revisions()), (installed, vec![1]));

    app.plan().args("--rerender --out saved.plan").succeeds();
    app.apply().args("--plan saved.plan").succeeds();
    assert_eq!(app.get("configmap/release")["data"]["state"], "2 true");
}

#[test]
fn an_input_that_makes_no_difference_is_stored_without_a_revision() {
    let app = chart("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: x{{ randAlpha 20 }}}}");
    app.apply().succeeds();
    app.apply().args("--set unused=1").succeeds().stdout_has("No changes.");
    without_helm(&app, app.plan().args("--set unused=1 --exit-code")).succeeds();
    assert_eq!(app.stored_revisions(), [1]);

    app.kubectl("delete configmap windlass.$APP").succeeds();
    without_helm(&app, app.windlass("history $APP -n $APP")).succeeds();
    app.apply().args("--set unused=1").succeeds().stdout_has("No changes.");
}

#[test]
fn what_lookup_finds_of_others_is_an_input_but_for_its_status() {
    let app = chart(
        r#"{{ $found := lookup "v1" "ConfigMap" .Release.Namespace "theirs" }}{{ lookup "v1" "Secret" .Release.Namespace "" | and "" }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: ours}, data: {seen: "{{ dig "data" "key" "none" $found }} {{ .Release.Revision }}"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: own}}"#,
    );
    let seen = || app.get("configmap/ours")["data"]["seen"].take();
    app.apply().succeeds();
    without_helm(&app, app.plan().arg("--exit-code")).succeeds();
    app.kubectl("create configmap theirs --from-literal key=one").succeeds();
    app.apply().succeeds();
    assert_eq!(seen(), "one 2");

    app.patch("configmap/theirs", json!({"data": {"unread": "x"}}));
    app.apply().succeeds().stdout_has("No changes.");
    without_helm(&app, app.plan().arg("--exit-code")).succeeds();
    assert_eq!(seen(), "one 2");
}

#[test]
fn a_saved_plan_pins_the_inputs_and_not_the_generated_values() {
    let app = chart(EVERYTHING);
    for flags in ["", "--set tag=2"] {
        app.plan().args(flags).args("--out saved.plan").succeeds();
        app.apply().args(flags).args("--plan saved.plan").succeeds();
    }
    app.plan().args("--set password=approved --out saved.plan").succeeds();
    app.apply().args("--set password=another --plan saved.plan").fails().stderr_has("the sources have changed");
}

#[test]
fn credentials_that_read_no_secret_see_no_change() {
    let app = chart(EVERYTHING);
    app.kubectl("create rolebinding viewer --clusterrole view --user $APP-viewer").succeeds();
    app.wait_until_allowed("get configmaps --as $APP-viewer");
    let viewer = format!("--as {}-viewer", app.name);
    for flags in ["", "--set tag=2"] {
        app.apply().args(flags).succeeds();
        assert_eq!(steps(&app.planned(&format!("{viewer} {flags}"))), ["unknown Secret/db"], "{flags}");
    }
    app.plan().args(&viewer).args("--set tag=3 --out saved.plan").succeeds().stdout_has("web:3");
    app.apply().args("--set tag=3 --plan saved.plan").succeeds();
}

#[test]
fn a_release_of_helm_is_taken_over_as_it_is_and_counted_on() {
    let app = chart(EVERYTHING);
    for _ in 0..2 {
        app.program("helm").args(&format!("upgrade --install {0} manifests -n {0}", app.name)).succeeds();
    }
    let released = state(&app);
    app.apply().succeeds();
    without_helm(&app, app.plan().arg("--exit-code")).succeeds();
    assert_eq!(state(&app), released);

    app.apply().args("--set tag=2").succeeds();
    assert_eq!(state(&app)[..2], released[..2]);
    assert_eq!(app.get("configmap/release")["data"]["state"], "3 true");
}

#[test]
fn a_chart_finds_what_its_dependency_is_about_to_write() {
    let app = chart(
        r#"{apiVersion: v1, kind: Secret, metadata: {name: copy}, data: {{ (lookup "v1" "Secret" .Release.Namespace "db").data | toJson }}}"#,
    );
    app.write("db/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}");
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: x{{ randAlpha 20 }}}}";
    app.write("db/templates/secret.yaml", secret);
    let apps =
        "[{name: db, namespace: $APP, source: db}, {name: web, namespace: $APP, source: manifests, dependsOn: [db]}]";
    app.write(
        "windlass.yaml",
        &format!("{{apiVersion: windlass.dev/v1, kind: Project, metadata: {{name: p}}, apps: {apps}}}"),
    );
    app.windlass("apply --yes").succeeds();
    without_helm(&app, app.windlass("plan --exit-code")).succeeds();
    app.windlass("apply --yes --rerender").succeeds();
    assert_eq!(app.get("secret/copy")["data"], app.get("secret/db")["data"]);
}

#[test]
fn a_chart_that_refuses_an_upgrade_without_its_password_is_planned_by_those_who_cannot_read_it() {
    let app = chart(
        r#"{{ $live := lookup "v1" "Secret" .Release.Namespace "db" }}{{ if and .Release.IsUpgrade (not $live) }}{{ fail "no password" }}{{ end }}
{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {password: {{ dig "data" "password" (randAlpha 20 | b64enc) $live }}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {tag: "{{ .Values.tag }}"}}"#,
    );
    app.kubectl("create rolebinding viewer --clusterrole view --user $APP-viewer").succeeds();
    app.wait_until_allowed("get configmaps --as $APP-viewer");
    app.apply().args("--set tag=1").succeeds();
    app.apply().args("--set tag=2").succeeds();
    let planned = |tag| steps(&app.planned(&format!("--as {}-viewer --set tag={tag}", app.name)));
    assert_eq!(planned(2), ["unknown Secret/db"]);
    assert_eq!(planned(3), ["unknown Secret/db", "update ConfigMap/settings"]);
}

#[test]
fn the_namespace_that_the_install_has_made_is_an_input_from_then_on() {
    let app = TestApp::without_namespace(Cluster::shared());
    let team = r#"lookup "v1" "Namespace" "" .Release.Namespace | dig "metadata" "labels" "team" "none""#;
    write_chart(
        &app,
        &format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, data: {{team: {{{{ {team} }}}}}}}}"),
    );
    app.apply().succeeds();
    without_helm(&app, app.plan().arg("--exit-code")).succeeds();
    app.kubectl("label namespace $APP team=harbour").succeeds();
    app.plan().succeeds().stdout_has("harbour");
}
