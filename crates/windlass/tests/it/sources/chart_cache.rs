//! Charts are fetched once if they are pinned, and side by side.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{env, fs};

use sha2::{Digest, Sha256};
use windlass_render::{HelmOptions, Options, Source};

use super::chart_server::ChartServer;
use super::helm::write_chart;
use super::{config_map, has_own_home, names, objects};
use crate::support::{Run, TestApp};

/// Waits for a second helm with the same subcommand, so that one after the other they would fail.
const MEET: &str =
    "echo $1 >>calls; for _ in $(seq 600); do [ $(grep -c $1 calls) -gt 1 ] && exit; sleep 0.1; done; false";

/// Runs windlass with a helm that first runs `script` in the app's directory.
fn with_helm(app: &TestApp, script: &str, line: &str) -> Run {
    let path = env::var("PATH").unwrap();
    let shim = app.dir().join("bin/helm");
    app.write("bin/helm", &format!("#!/bin/sh\nPATH='{path}'\n(cd; {script}) || exit 1\nexec helm \"$@\"\n"));
    fs::set_permissions(shim, fs::Permissions::from_mode(0o755)).unwrap();
    app.windlass(line).env("PATH", format!("{}/bin:{path}", app.dir().display()))
}

/// Renders, and returns the first object's version and what helm was run for besides rendering.
fn render(app: &TestApp, source: &str) -> (String, String) {
    app.write("calls", "");
    let rendered = objects(with_helm(app, "case $1 in pull | repo) echo $1 >>calls; esac", "render").args(source));
    let calls = fs::read_to_string(app.dir().join("calls")).unwrap();
    (rendered[0]["data"]["version"].as_str().unwrap().into(), calls.trim().into())
}

fn pulled(version: &str) -> (String, String) {
    (version.into(), "pull".into())
}

fn cached(version: &str) -> (String, String) {
    (version.into(), String::new())
}

fn serve_shop(app: &TestApp) -> ChartServer {
    let server = ChartServer::start(app);
    write_chart(app, "source", "shop", "");
    server.publish(app, "source", "shop", "1.0.0");
    server
}

fn cached_files(app: &TestApp) -> Vec<PathBuf> {
    let cache = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    let entries = fs::read_dir(app.dir().join(cache).join("windlass/charts")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_pinned_chart_needs_neither_helm_pull_nor_its_server_again() {
    let app = TestApp::offline();
    let server = serve_shop(&app);
    let (url, host) = (server.url(), &server.host);
    app.program("helm").args("repo add own").arg(&url).succeeds();
    write_chart(&app, "locked", "top", &format!("{{name: shop, version: 1.x, repository: '{url}'}}"));
    app.write("locked/Chart.lock", "dependencies: [{name: shop, version: 1.0.0}]");
    app.write("k/kustomization.yaml", &format!("helmCharts: [{{name: shop, version: v1.0.0, repo: '{url}'}}]"));
    let manifest = fs::read(app.dir().join("served/v2/charts/shop/manifests/1.0.0")).unwrap();
    let sources = [
        "own/shop --version 1.0.0".to_owned(),
        format!("shop --repo http://me:SECRET@{host} --version =1.0.0"),
        format!("{url}/shop-1.0.0.tgz"),
        format!("oci://{host}/charts/shop --version 1.0.0 --plain-http"),
        format!("oci://{host}/charts/shop@sha256:{} --plain-http", hex::encode(Sha256::digest(manifest))),
        "locked".into(),
        "k --enable-helm".into(),
    ];
    for source in &sources {
        assert_eq!(render(&app, source), pulled("1.0.0"), "{source}");
    }
    fs::remove_dir_all(app.dir().join("served")).unwrap();
    for source in &sources {
        assert_eq!(render(&app, source), cached("1.0.0"), "{source}");
    }
    let files = cached_files(&app);
    assert_eq!(files.len(), sources.len() + 1, "one archive serves all names");
    for file in files {
        let content = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        assert!(!format!("{} {content}", file.display()).contains("SECRET"));
    }
}

#[test]
fn a_range_and_a_repositorys_name_are_resolved_at_each_run() {
    let app = TestApp::offline();
    let server = serve_shop(&app);
    let sources = ["", "--version 1", "--version ^1.0.0"].map(|range| format!("shop --repo {} {range}", server.url()));
    for newest in ["1.0.0", "1.1.0"] {
        server.publish(&app, "source", "shop", newest);
        for source in &sources {
            assert_eq!(render(&app, source), pulled(newest), "{source}");
        }
    }
    for repository in [server, ChartServer::start(&app)] {
        app.program("helm").args("repo add --force-update own").arg(repository.url()).succeeds();
        assert_eq!(render(&app, "own/shop --version 1.0.0"), pulled("1.0.0"));
    }
}

#[test]
fn added_repositories_are_found_where_helm_keeps_them() {
    let app = TestApp::offline();
    let server = serve_shop(&app);
    let variables = ["XDG_CONFIG_HOME", "HELM_CONFIG_HOME", "HELM_REPOSITORY_CONFIG"];
    for count in 1..=variables.len() {
        let set = |run: Run| variables[..count].iter().fold(run, |run, name| run.env(name, app.dir().join(name)));
        let render = || set(app.windlass(&format!("render own{count}/shop --version 1.0.0")));
        render().fails().stderr_has("no source is one");
        set(app.program("helm")).args(&format!("repo add own{count} {}", server.url())).succeeds();
        render().succeeds();
    }
}

#[test]
fn a_bad_download_a_damaged_cache_and_an_unwritable_one_do_no_lasting_harm() {
    let app = TestApp::offline();
    let source = format!("shop --repo {} --version 1.0.0", serve_shop(&app).url());
    let served = app.dir().join("served/shop-1.0.0.tgz");
    let archive = fs::read(&served).unwrap();
    fs::write(&served, "<html>Please log in</html>").unwrap();
    app.windlass("render").args(&source).fails();
    fs::write(&served, archive).unwrap();
    assert_eq!(render(&app, &source), pulled("1.0.0"));

    let kept = cached_files(&app).into_iter().find(|file| file.extension().unwrap() == "tgz").unwrap();
    fs::write(&kept, "damaged").unwrap();
    assert_eq!(render(&app, &source), pulled("1.0.0"));
    assert_eq!(render(&app, &source), cached("1.0.0"));

    let directory = kept.parent().unwrap();
    fs::remove_dir_all(directory).unwrap();
    fs::write(directory, "no directory").unwrap();
    app.windlass("render").args(&source).succeeds().never_says("warning");
}

#[test]
fn a_version_that_is_published_again_is_fetched_on_request() {
    if !has_own_home() {
        return;
    }
    let app = TestApp::offline();
    let server = serve_shop(&app);
    let count = |rerender| {
        let helm = HelmOptions { repo: Some(server.url()), version: Some("1.0.0".into()), ..HelmOptions::default() };
        let options = Options { helm, rerender, ..Options::default() };
        windlass_render::render(&[Source::Path("shop".into())], &options).unwrap().objects.len()
    };
    assert_eq!(count(false), 1);
    app.write("source/templates/more.yaml", &config_map("more"));
    server.publish(&app, "source", "shop", "1.0.0");
    assert_eq!([count(false), count(true), count(false)], [1, 2, 2]);
}

#[test]
fn charts_are_fetched_and_rendered_side_by_side() {
    let app = TestApp::offline();
    let server = ChartServer::start(&app);
    for name in ["b", "a"] {
        write_chart(&app, name, name, "");
        server.publish(&app, name, name, "1.0.0");
    }
    let both =
        |entry: &str| ["b", "a"].map(|name| entry.replace("NAME", name).replace("URL", &server.url())).join(", ");
    write_chart(&app, "top", "top", &both("{name: NAME, version: 1.x, repository: 'URL'}"));
    app.write(
        "k/kustomization.yaml",
        &format!("sortOptions: {{order: fifo}}\nhelmCharts: [{}]", both("{name: NAME, repo: 'URL'}")),
    );
    let meeting = |script: &str, line| {
        app.write("calls", "");
        with_helm(&app, script, line).env("RAYON_NUM_THREADS", "2")
    };
    assert_eq!(names(&objects(meeting(MEET, "render k --enable-helm"))), "ConfigMap/b ConfigMap/a");
    assert_eq!(objects(meeting(&format!("[ $1 = pull ] || exit 0; {MEET}"), "render top")).len(), 3);
}

#[test]
fn the_apps_of_a_project_render_side_by_side() {
    let app = TestApp::shared();
    write_chart(&app, "a", "a", "");
    write_chart(&app, "b", "b", "");
    let entry = |name| format!("{{name: {name}, namespace: {}, source: {name}}}", app.name);
    let apps = format!("apps: [{}, {}]", entry("a"), entry("b"));
    app.write("windlass.yaml", &format!("apiVersion: windlass.dev/v1\nkind: Project\n{apps}"));
    let script = format!("[ $1 = version ] && exit; {MEET}");
    with_helm(&app, &script, "plan").succeeds().stdout_has("ConfigMap");
}
