//! Revisions, the ways back to them, and a record that is large, damaged or too new.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::fixtures::{Edit, config_map, deployment, items, job, secret, text};
use crate::support::{Run, TestApp};

impl TestApp {
    fn history(&self) -> Vec<Value> {
        items(&self.windlass("history $APP -n $APP -o json").succeeds().json()["revisions"]).cloned().collect()
    }

    /// Each revision as `number outcome`.
    fn outcomes(&self) -> Vec<String> {
        self.history().iter().map(|it| format!("{} {}", it["revision"], text(&it["outcome"]))).collect()
    }

    fn rollback(&self) -> Run {
        self.windlass("rollback $APP -n $APP --yes")
    }

    fn setting(&self) -> Value {
        self.get("configmap/settings")["data"]["key"].clone()
    }
}

fn release(name: &str, works: bool) -> Vec<Value> {
    let web = deployment("web", &format!("web:{name}"));
    let web = if works { web } else { web.simulating("exit-code", "1").simulating("back-off", "100ms") };
    vec![config_map("settings", name), config_map(&format!("only-in-{name}"), ""), web]
}

/// Text that gzip shrinks by a quarter only.
fn noise(bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(bytes as u64);
    std::iter::repeat_with(|| random.alphanumeric()).take(bytes).collect()
}

#[test]
fn history_gives_time_user_commit_and_outcome() {
    let app = TestApp::shared();
    let git =
        |line: &str| app.program("git").args("-c user.name=test -c user.email=test@example.test").args(line).succeeds();
    app.objects(&[config_map("settings", "1")]).apply().succeeds();
    app.objects(&[config_map("settings", "2")]);
    for line in ["init -q", "add manifests", "commit -qm two"] {
        git(line);
    }
    let commit = git("rev-parse HEAD").stdout.trim().to_owned();
    app.apply().args("--as robin --as-group system:masters --no-wait").succeeds();
    assert_eq!(app.outcomes(), ["1 healthy", "2 applied"]);
    app.objects(&[config_map("settings", "3"), job("check").simulating("exit-code", "1")]).apply().fails();

    let history = app.history();
    let column = |field: &str| json!(history.iter().map(|it| &it[field]).collect::<Vec<_>>());
    assert_eq!(column("user"), json!(["admin", "robin", "admin"]));
    assert_eq!(column("commit"), json!([null, commit, format!("{commit}-dirty")]));
    assert_eq!(column("outcome"), json!(["healthy", "healthy", "failed"]), "the third run saw the second healthy");
    assert_eq!(column("current"), json!([false, true, false]));
    let started = humantime::parse_rfc3339(text(&history[0]["started"])).unwrap();
    assert!(started.elapsed().unwrap().as_secs() < 600);
    app.windlass("history $APP -n $APP").succeeds().stdout_has(&format!("{}-dirty   failed", &commit[..10]));
    app.windlass("history other -n $APP").fails().stderr_has("there is no app other");
}

#[test]
fn ten_revisions_are_kept() {
    let app = TestApp::shared();
    for value in 1..=11 {
        app.objects(&[config_map("settings", &value.to_string())]).apply().succeeds();
    }
    assert_eq!(app.history().len(), 10);
    assert_eq!(app.stored_revisions(), Vec::from_iter(2..=11));
    app.rollback().arg("1").fails().stderr_has("has no revision 1, or no longer keeps it");
    for _ in 0..2 {
        app.rollback().arg("2").succeeds();
        assert_eq!((app.setting(), app.stored_revisions()), (json!("2"), Vec::from_iter(3..=12)));
    }
}

#[test]
fn a_rollback_needs_no_sources_and_can_be_repeated() {
    let app = TestApp::shared();
    app.objects(&release("a", true)).apply().succeeds();
    app.rollback().fails().stderr_has("has no earlier revision");
    app.objects(&release("b", true)).apply().succeeds();
    std::fs::remove_dir_all(app.dir().join("manifests")).unwrap();

    app.windlass("rollback $APP -n $APP").fails().stdout_has("web:b -> web:a").stderr_has("pass --yes");
    assert_eq!(app.setting(), "b");
    app.rollback().succeeds().stderr_has("back to revision 1");
    assert_eq!(app.names_of("configmaps")[..2], ["configmap/only-in-a", "configmap/settings"]);
    app.rollback().succeeds().stdout_has("No changes");
    app.objects(&release("a", true)).plan().arg("--exit-code").succeeds();
    assert_eq!(app.history()[2]["rollbackTo"], 1);

    app.rollback().arg("2").succeeds();
    assert_eq!(app.setting(), "b");
    app.kubectl("delete secret windlass.$APP.v1.0").succeeds();
    app.rollback().arg("1").fails().stderr_has("the manifests of revision 1 are gone or damaged");
}

#[test]
fn a_failed_run_returns_to_the_last_healthy_revision_and_still_fails() {
    let app = TestApp::shared();
    app.objects(&release("a", true)).apply().arg("--rollback-on-failure").succeeds();
    app.objects(&release("b", false)).apply().arg("--no-wait").succeeds();
    let failed = app.objects(&release("c", false)).apply().arg("--rollback-on-failure").fails();
    failed.stderr_has("Deployment/web cannot start").stderr_has("back to revision 1");
    assert_eq!(app.outcomes(), ["1 healthy", "2 applied", "3 failed", "4 healthy"]);
    app.objects(&release("a", true)).plan().arg("--exit-code").succeeds();
    assert!(app.try_get("configmap/only-in-c").is_none() && app.lease().is_none());
}

#[test]
fn a_failed_install_has_nothing_to_return_to() {
    let app = TestApp::shared();
    app.objects(&[config_map("settings", "a"), job("check").simulating("exit-code", "1")]);
    app.apply().arg("--rollback-on-failure").fails().stderr_has("nothing was rolled back");
    assert_eq!(app.setting(), "a");
}

#[test]
fn a_rollback_rotates_no_password_that_a_chart_made() {
    let app = TestApp::shared();
    app.write("manifests/Chart.yaml", "apiVersion: v2\nname: db\nversion: 1.0.0\n");
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {key: v{{ .Values.v }}}\n---\n\
        {{ if ne (int .Values.v) 4 }}\napiVersion: v1\nkind: Secret\nmetadata: {name: db}\n\
        stringData: {key: x{{ randAlphaNum 20 }}}\n{{ end }}\n";
    app.write("manifests/templates/all.yaml", &template.replace("}}}", "}} }"));
    let apply = |version: u8| app.apply().args(&format!("--set v={version}")).succeeds();
    let password = || app.get("secret/db")["data"]["key"].clone();
    apply(1);
    let first = password();
    apply(2);
    apply(3);
    app.rollback().succeeds();
    assert_eq!((app.setting(), password()), (json!("v2"), first.clone()));
    app.plan().args("--set v=2 --exit-code").succeeds();

    apply(4);
    assert!(app.try_get("secret/db").is_none());
    app.rollback().succeeds();
    assert_eq!(password(), first, "a pruned Secret comes back with the value that it had");

    app.patch("secret/db", json!({"stringData": {"key": "rotated"}}));
    app.rollback().arg("1").succeeds();
    assert_eq!(password(), BASE64_STANDARD.encode("rotated"));
}

#[test]
fn a_revision_past_a_mebibyte_is_split() {
    let app = TestApp::shared();
    let large = [secret("one", &noise(500_000)), config_map("settings", &noise(950_000))];
    app.objects(&large).apply().succeeds();
    assert_eq!(app.stored_revisions(), [1, 1]);
    app.objects(&[config_map("settings", "small")]).apply().succeeds();
    app.rollback().succeeds();
    assert!(app.setting() == large[1]["data"]["key"]);
    app.delete().succeeds();
    assert_eq!(app.names_of("secrets,configmaps"), [""; 0]);
}

#[test]
fn a_record_past_a_mebibyte_is_split() {
    let app = TestApp::shared();
    app.objects(&[config_map("settings", "1")]).apply().succeeds();
    // It would take some 30,000 objects, so the record is padded instead, and stored as the documentation says.
    let (api, (head, record)) = (app.cluster().api(), app.record().unwrap());
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(record.with("/last/commit", noise(1_500_000)).to_string().as_bytes()).unwrap();
    let packed = packer.finish().unwrap();
    let (first, second) = packed.split_at(packed.len() / 2);
    let labels = json!({"windlass.dev/record": app.name, "windlass.dev/part": "padded"});
    let metadata = json!({"name": format!("windlass.{}.padded.1", app.name), "labels": labels});
    let config_maps = format!("/api/v1/namespaces/{}/configmaps", app.name);
    api.send(
        "POST",
        &config_maps,
        Some(json!({"metadata": metadata, "binaryData": {"record": BASE64_STANDARD.encode(second)}})),
    );
    let head = head
        .with("/data/parts", "2")
        .with("/data/set", "padded")
        .with("/binaryData/record", BASE64_STANDARD.encode(first));
    api.send("PUT", &app.record_path(), Some(head));

    app.objects(&[config_map("other", "2")]).apply().succeeds().says("pruned");
    let (head, record) = app.record().unwrap();
    assert_eq!((text(&record["history"][0]["commit"]).len(), &record["last"]["number"]), (1_500_000, &json!(2)));
    let part = format!("configmap/windlass.{}.{}.1", app.name, text(&head["data"]["set"]));
    assert_eq!(app.names_of("configmaps"), ["configmap/other", &format!("configmap/windlass.{}", app.name), &part]);
    app.windlass("list -n $APP").succeeds().stdout_has("Healthy");

    app.kubectl(&format!("delete {part}")).succeeds();
    app.plan().fails().stderr_has("is damaged").stderr_has("is missing");
}

#[test]
fn a_record_that_is_damaged_or_too_new_is_refused_with_a_way_out() {
    let app = TestApp::shared();
    app.objects(&[config_map("settings", "1")]).apply().succeeds();
    let (api, (head, _), uid) = (app.cluster().api(), app.record().unwrap(), app.uid("configmap/settings"));
    let mut flipped = BASE64_STANDARD.decode(text(&head["binaryData"]["record"])).unwrap();
    flipped[40] ^= 1;
    app.objects(&[config_map("settings", "2")]);
    for (field, value, complaint) in [
        ("/data/format", json!("2"), "upgrade Windlass"),
        ("/data/format", Value::Null, "is damaged"),
        ("/binaryData", Value::Null, "is damaged"),
        ("/binaryData/record", json!(BASE64_STANDARD.encode(&flipped[..30])), "is damaged"),
        ("/binaryData/record", json!(BASE64_STANDARD.encode(&flipped)), "kubectl delete configmap"),
    ] {
        api.send(
            "PUT",
            &app.record_path(),
            Some(head.clone().with("/metadata/resourceVersion", "").with(field, value)),
        );
        app.apply().fails().stderr_has(complaint);
        app.delete().fails().stderr_has(complaint);
    }
    app.rollback().fails().stderr_has("is damaged");
    app.windlass("list -n $APP").succeeds().stderr_has("is damaged");
    assert_eq!(app.setting(), "1");

    app.kubectl("delete configmap windlass.$APP").succeeds();
    app.apply().succeeds().says("is rebuilt from the marks");
    assert_eq!((app.setting(), app.uid("configmap/settings")), (json!("2"), uid));
}
