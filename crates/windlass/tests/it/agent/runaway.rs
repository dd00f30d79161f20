//! A render that runs away costs its own app, and nothing else.

use std::time::{Duration, Instant};

use serde_json::json;

use super::rig::Agent;
use crate::fixtures::*;
use crate::sources::bounds::{hanging_processes, hanging_sops};
use crate::support::{TestApp, wait_until_ended};

#[test]
fn a_render_that_exhausts_its_memory_fails_one_app_even_if_the_program_is_gone() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "report", "source": "report"}), json!({"name": "shop"})]);
    app.write("report/main.jsonnet", "std.length([x for x in std.range(0, 2000000000)])");
    app.source("shop", &[config_map("settings", "1")]).push();
    let link = tempfile::Builder::new()
        .make_in(env!("CARGO_TARGET_TMPDIR"), |path| std::fs::hard_link(env!("CARGO_BIN_EXE_windlass"), path));
    let link = link.unwrap().into_temp_path();
    let run = app.program(link.to_str().unwrap()).args(&format!("agent -n {} --interval 300ms", app.name));
    let run = run.args("--listen 127.0.0.1:0 -o json --repo").arg(app.remote());
    let agent = Agent::start(&app, run.env("WINDLASS_RENDER_MEMORY", "100Mi").env("TMPDIR", app.dir().join(".tmp")));
    assert_eq!(agent.says("Refused", "jsonnet needs too much memory")["app"], "report");
    app.wait_for("configmap/settings", "/data/key", "1");

    link.close().unwrap();
    app.write("report/main.jsonnet", "{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'report'}}");
    app.push();
    app.wait_for("configmap/report", "/metadata/name", "report");
}

#[test]
fn a_render_that_hangs_gives_way_to_a_commit_and_to_sigterm() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "shop"})]);
    app.source("shop", &[config_map("settings", "1")]);
    let path = hanging_sops(&app, "shop/sealed.yaml");
    app.push();
    let agent = Agent::start(&app, app.agent().args("--timeout 1h").env("PATH", path));
    let hanging = hanging_processes(&app);

    app.write("shop/sealed.yaml", "");
    app.push();
    app.wait_for("configmap/settings", "/data/key", "1");
    wait_until_ended(&hanging);

    hanging_sops(&app, "shop/sealed.yaml");
    app.push();
    let hanging = hanging_processes(&app);
    assert_eq!(agent.stop(), Some(0));
    wait_until_ended(&hanging);
}

#[test]
fn a_render_that_hangs_is_given_up_at_the_timeout_and_holds_up_no_other_app() {
    let app = TestApp::shared();
    app.project(&[json!({"name": "sealed", "source": "sealed", "timeout": "10s"}), json!({"name": "shop"})]);
    let path = hanging_sops(&app, "sealed/a.yaml");
    hanging_sops(&app, "sealed/b.yaml");
    app.write("shop/more.yaml", "");
    app.source("shop", &[config_map("settings", "1")]).push();
    let agent = Agent::start(&app, app.agent().env("PATH", path).env("RAYON_NUM_THREADS", "1"));
    let hanging = hanging_processes(&app);
    assert_eq!(agent.says("Refused", "the app's timeout of 10 s")["app"], "sealed");
    wait_until_ended(&hanging);
    app.wait_for("configmap/settings", "/data/key", "1");
    assert_eq!(agent.stop(), Some(0));
}

#[test]
fn an_app_that_waits_for_the_render_of_another_goes_on_to_the_commit_that_mends_it() {
    // An app learns the objects of an earlier one when it is planned.
    let app = TestApp::shared();
    app.project(&[json!({"name": "sealed", "source": "sealed"}), json!({"name": "shop"})]);
    let path = hanging_sops(&app, "sealed/a.yaml");
    app.source("shop", &[config_map("settings", "1")]).push();
    let agent = Agent::start(&app, app.agent().args("--timeout 1h").env("PATH", path));
    let mut hanging = hanging_processes(&app);

    app.write("sealed/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: mended}}");
    app.source("shop", &[config_map("settings", "2")]).push();
    let pushed = Instant::now();
    app.wait_for("configmap/mended", "/metadata/name", "mended");
    app.wait_for("configmap/settings", "/data/key", "2");
    let later = std::fs::read_to_string(app.dir().join(".pids")).unwrap_or_default();
    hanging.extend(later.split_whitespace().map(String::from));
    wait_until_ended(&hanging);
    assert!(pushed.elapsed() < Duration::from_secs(25), "the app has waited its 30 s for the other");
    assert_eq!(agent.stop(), Some(0));
}
