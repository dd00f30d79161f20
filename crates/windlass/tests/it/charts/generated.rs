//! What is generated together stays together.

use serde_json::json;

use super::{EVERYTHING, chart, secret_value, state, without_helm};

#[test]
fn an_upgrade_keeps_what_lasts_and_renews_what_is_meant_to_be_new() {
    let app = chart(EVERYTHING);
    app.apply().succeeds();
    let installed = state(&app);
    app.apply().args("--set tag=2").succeeds();
    let upgraded = state(&app);
    assert_eq!(upgraded[..2], installed[..2]);
    let [before, after] = [&installed, &upgraded].map(|state| &state[3]["metadata"]["annotations"]);
    assert!(after["checksum"] == before["checksum"] && after["roll"] != before["roll"]);
    assert!(upgraded[2]["at"] != installed[2]["at"] && upgraded[4] != installed[4] && upgraded.len() == 5);

    let users = secret_value(&app, "db", "users");
    app.apply().args("--set host=two,password=other").succeeds();
    assert_eq!(secret_value(&app, "db", "url"), format!("db://app:{}@two/shop", secret_value(&app, "db", "token")));
    assert_eq!(state(&app)[0]["token"], installed[0]["token"]);
    assert_ne!(secret_value(&app, "db", "users"), users);
    app.plan().args("--set host=two,password=other --exit-code").succeeds();
}

#[test]
fn a_rotated_value_outlasts_a_repair_and_a_rollback_and_a_deleted_one_is_restored() {
    let app = chart(EVERYTHING);
    for flags in ["", "--set tag=2", "--set tag=3"] {
        app.apply().args(flags).succeeds();
    }
    let stored = state(&app);
    app.kubectl("delete secret db").succeeds();
    without_helm(&app, app.apply().args("--set tag=3")).succeeds();
    assert_eq!(state(&app), stored);

    app.patch("secret/db", json!({"stringData": {"kept": "rotated-1", "token": "rotated-2"}}));
    app.plan().args("--set tag=3 --exit-code").succeeds();
    without_helm(&app, app.windlass("rollback $APP -n $APP --yes")).succeeds();
    let values = ["kept", "token", "url"].map(|key| secret_value(&app, "db", key));
    assert_eq!(values, ["rotated-1", "rotated-2", "db://app:rotated-2@one/shop"]);
    without_helm(&app, app.plan().args("--set tag=2 --exit-code")).succeeds();
}

#[test]
fn a_secret_that_is_given_only_while_there_is_none_outlasts_an_upgrade() {
    let app = chart(
        r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {tag: "{{ .Values.tag }}"}}
{{- if not (lookup "v1" "Secret" .Release.Namespace "db") }}
---
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: x{{ randAlphaNum 20 }}}}
{{- end }}"#,
    );
    app.apply().args("--set tag=1").succeeds();
    let password = secret_value(&app, "db", "password");
    app.apply().args("--set tag=2").succeeds();
    app.kubectl("delete secret --selector windlass.dev/revision").succeeds();
    app.apply().args("--set tag=2").succeeds();
    assert_eq!(secret_value(&app, "db", "password"), password);
}

#[test]
fn the_notes_follow_a_release_with_its_secrets_masked() {
    let app = chart(
        r#"{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {url: "db://{{ include "password" . }}@db"}}"#,
    );
    let helper =
        r#"{{ define "password" }}{{ $_ := merge .Values (dict "p" (randAlpha 20)) }}{{ .Values.p }}{{ end }}"#;
    app.write("manifests/templates/_helpers.tpl", helper);
    app.write("manifests/templates/NOTES.txt", "Log in with {{ include \"password\" . }}.\n\x1b[2J");
    app.apply().succeeds().stderr_has("Log in with ***.").never_says("\x1b[2J");
    app.apply().succeeds().never_says("Log in");
}

#[test]
fn a_password_that_is_looked_up_under_a_condition_may_be_rotated_and_its_hash_follows_a_setting() {
    let app = chart(
        r#"{{ $live := lookup "v1" "Secret" .Release.Namespace "db" }}{{ $password := randAlpha 20 }}
{{- if eq (dig "metadata" "annotations" "epoch" "" $live) "one" }}{{ $password = b64dec $live.data.password }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: db, annotations: {epoch: one}}
stringData: {password: {{ quote $password }}, hash: {{ print .Values.user "/" $password | sha256sum | quote }}}"#,
    );
    app.apply().args("--set user=first").succeeds();
    let hash = secret_value(&app, "db", "hash");
    app.apply().args("--set user=second").succeeds();
    assert_ne!(secret_value(&app, "db", "hash"), hash);
    app.patch("secret/db", json!({"stringData": {"password": "rotated"}}));
    app.plan().args("--set user=second --exit-code").succeeds();
}
