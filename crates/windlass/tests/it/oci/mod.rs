//! Manifests in OCI artifacts, with a real registry, and the real `flux`, `helm` and `cosign`.

mod front;
mod logins;
mod pushing;
mod ranges;
pub mod registry;
mod signatures;

use std::fs;

use registry::Registry;

use crate::support::{Run, TestApp};

fn config_map(value: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: shop}}\ndata: {{key: is-{value}-here}}\n")
}

/// Writes a project whose one app has this source.
fn project(app: &TestApp, source: &str) {
    let head = "apiVersion: windlass.dev/v1\nkind: Project\napps:\n- name: shop\n  namespace: $APP";
    app.write("windlass.yaml", &format!("{head}\n  source: {source}\n"));
}

/// Prepares the render of an artifact. `fields` are those of `oci` beside its `url`.
fn render(app: &TestApp, url: &str, fields: &str) -> Run {
    project(app, &format!("{{oci: {{url: '{url}', {fields}}}, plainHttp: true}}"));
    app.windlass("render")
}

/// Pushes a ConfigMap with this value, and returns the digest.
fn publish(app: &TestApp, url: &str, tag: &str, value: &str) -> String {
    app.write("out/map.yaml", &config_map(value));
    app.windlass(&format!("push out {url}:{tag} -o json")).succeeds().json()["digest"].as_str().unwrap().into()
}

#[test]
fn what_flux_has_pushed_is_read_by_tag_digest_and_range() {
    let (app, registry) = (TestApp::offline(), Registry::start());
    let url = registry.url("team/shop");
    app.write("files/prod/map.yaml", &config_map("flux"));
    app.write("files/other.yaml", "no manifest");
    app.program("flux").args(&format!("push artifact {url}:latest --path files --source s --revision r")).succeeds();
    project(&app, &format!("{{oci: {{url: '{url}'}}, path: prod, plainHttp: true}}"));
    app.windlass("render").succeeds().stdout_has("is-flux-here");
    render(&app, &url, "").fails().stderr_has(&format!("{url}//other.yaml"));

    let digests = ["1.2.0", "v1.10.0", "1.11", "2.0.0-rc.1", "2.0.0-beta.1"].map(|tag| publish(&app, &url, tag, tag));
    let by_digest = format!("digest: '{}'", digests[0]);
    for (fields, want) in [
        ("tag: '1.11'", "1.11"),
        (&by_digest, "1.2.0"),
        ("semver: '*'", "v1.10.0"),
        ("semver: '~1.2'", "1.2.0"),
        ("semver: '>=1.0.0-0'", "2.0.0-rc.1"),
        ("semver: '>=1.0.0-0', semverFilter: beta", "2.0.0-beta.1"),
    ] {
        render(&app, &url, fields).succeeds().stdout_has(&format!("is-{want}-here"));
    }
    for (fields, want) in [
        ("tag: gone", "the registry has no such tag"),
        ("semver: '3.x'", "the highest version is 2.0.0-rc.1"),
        ("semver: 'new'", "`new` is no range"),
        ("digest: 'sha256:../x'", "is no digest"),
        ("layer: text/plain", "it has application/vnd.cncf.flux.content.v1.tar+gzip"),
        ("tag: a, semver: '*'", "at most one of"),
    ] {
        render(&app, &url, fields).fails().stderr_has(want).stderr_has("windlass.yaml:6");
    }
    project(&app, &format!("{{oci: {{url: '{url}'}}}}"));
    app.windlass("render").fails().stderr_has("plainHttp: true");

    drop(registry);
    render(&app, &url, &by_digest).succeeds().stdout_has("is-1.2.0-here");
    render(&app, &url, "tag: '1.2.0'").fails().stderr_has("no answer from 127.0.0.1");
}

#[test]
fn a_chart_is_the_root_of_its_artifact() {
    let (app, registry) = (TestApp::offline(), Registry::start());
    app.write("shop/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0+5\n");
    app.write("shop/prod.yaml", "size: large\n");
    app.write("shop/templates/map.yaml", &config_map("SIZE").replace("is-SIZE-here", "'{{ .Values.size }}'"));
    app.program("helm").args("package shop").succeeds();
    app.program("helm").args("push shop-1.0.0+5.tgz --plain-http").arg(registry.url("charts")).succeeds();
    for version in ["tag: 1.0.0+5", "semver: 1.x, layer: application/vnd.cncf.helm.chart.content.v1.tar+gzip"] {
        let oci = format!("{{url: '{}', {version}}}", registry.url("charts/shop"));
        project(&app, &format!("{{oci: {oci}, plainHttp: true, valuesFiles: [prod.yaml]}}"));
        app.windlass("render").succeeds().stdout_has("key: large");
    }
}

#[test]
fn every_bare_file_is_read_and_no_link_leads_out() {
    let (app, registry) = (TestApp::offline(), Registry::start());
    let other = config_map("b").replace("shop", "other");
    registry.put_files("shop", "files", &[("a.yaml", config_map("a").as_bytes()), ("b.yaml", other.as_bytes())]);
    render(&app, &registry.url("shop"), "tag: files").succeeds().stdout_has("is-a-here").stdout_has("is-b-here");
    registry.put_files("shop", "up", &[("../a.yaml", b"a")]);
    render(&app, &registry.url("shop"), "tag: up").fails().stderr_has("leads out of the artifact");

    std::os::unix::fs::symlink(app.write("private.yaml", &config_map("private")), app.dir().join("link.yaml")).unwrap();
    app.program("tar").args("-cf link.tar link.yaml").succeeds();
    registry.put_files("shop", "link", &[("link.tar", &fs::read(app.dir().join("link.tar")).unwrap())]);
    render(&app, &registry.url("shop"), "tag: link").fails().stderr_has("leads out").never_says("is-private-here");
}

#[test]
fn a_saved_plan_is_refused_once_its_tag_has_moved() {
    let (app, registry) = (TestApp::shared(), Registry::start());
    let url = registry.url("shop");
    publish(&app, &url, "prod", "planned");
    project(&app, &format!("{{oci: {{url: '{url}', tag: prod}}, plainHttp: true}}"));
    app.windlass("plan --out saved.plan").succeeds();
    publish(&app, &url, "prod", "later");
    app.windlass("apply --plan saved.plan").fails();
    assert_eq!(app.try_get("configmap/shop"), None);
    publish(&app, &url, "prod", "planned");
    app.windlass("apply --plan saved.plan").succeeds();
    assert_eq!(app.get("configmap/shop")["data"]["key"], "is-planned-here");
}
