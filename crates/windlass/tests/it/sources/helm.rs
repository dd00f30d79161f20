use std::fs;

use serde_json::{Value, json};

use super::chart_server::ChartServer;
use super::{config_map, example, names, objects};
use crate::support::TestApp;

const CRD: &str =
    "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: ws.x.example}\n";

/// A chart with one ConfigMap, which shows what its template saw.
pub fn write_chart(app: &TestApp, directory: &str, name: &str, dependencies: &str) {
    let chart = format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\ndependencies: [{dependencies}]\n");
    app.write(&format!("{directory}/Chart.yaml"), &chart);
    let seen = "data:
  version: {{ .Chart.Version }}
  values: {{ omit .Values `global` | toJson | quote }}
  release: {{ .Release.Name }} {{ .Release.Namespace }} {{ .Release.IsUpgrade }}
  cluster: {{ .Capabilities.KubeVersion }} {{ .Capabilities.APIVersions.Has `x.example/v1` }}\n";
    app.write(&format!("{directory}/templates/seen.yaml"), &(config_map("{{ .Chart.Name }}") + seen));
}

/// What `helm template` prints, as kubectl reads it.
fn helm_template(app: &TestApp, line: &str) -> Vec<Value> {
    let text = app.program("helm").args("template --include-crds --skip-tests").args(line).succeeds().stdout;
    let json =
        app.program("kubectl").args("patch --local --type=merge -p {} -o json -f -").stdin(text).succeeds().stdout;
    serde_json::Deserializer::from_str(&json).into_iter().map(Result::unwrap).collect()
}

fn versions(objects: &[Value]) -> Vec<String> {
    let version = |it: &Value| format!("{} {}", it["metadata"]["name"], it["data"]["version"]).replace('"', "");
    let mut versions: Vec<String> = objects.iter().map(version).collect();
    versions.sort();
    versions
}

#[test]
fn the_example_keeps_its_hook_and_loses_its_test() {
    let app = TestApp::offline();
    let render = app.windlass("render --app g --values").arg(example("helm/production.yaml"));
    let rendered = objects(render.arg(example("helm/guestbook")));
    assert_eq!(names(&rendered), "Secret/g Deployment/g Job/g-migrate");
    assert_eq!(rendered[1]["spec"]["replicas"], 3);
    assert_eq!(rendered[2]["metadata"]["annotations"]["helm.sh/hook"], "pre-install,pre-upgrade");
}

#[test]
fn every_flag_gives_what_helm_gives() {
    let app = TestApp::offline();
    write_chart(&app, "c", "shop", "");
    write_chart(&app, "c/charts/sub", "sub", "");
    app.write("c/crds/w.yaml", &format!("---\n{CRD}"));
    app.write("one.yaml", "a: 1\nb: {c: yes}\nsub: {d: 0644}");
    app.write("two.yaml", "a: 2");
    let flags = "--values one.yaml --values two.yaml --set e=3,f={x,y} --set-string g=4 -n ns \
                 --kube-version 1.30.1 --api-versions y.example/v1,x.example/v1";
    let ours = objects(app.windlass("render c --app unused --release-name r").args(flags));
    assert_eq!(ours, helm_template(&app, &format!("r c {flags}")));
    assert_eq!(names(&ours), "CustomResourceDefinition/ws.x.example ConfigMap/sub ConfigMap/shop");
    assert_eq!(
        (&ours[2]["data"]["release"], &ours[2]["data"]["cluster"]),
        (&json!("r ns false"), &json!("v1.30.1 true"))
    );
}

#[test]
fn values_stay_data() {
    let app = TestApp::offline();
    write_chart(&app, "-c", "shop", "");
    app.write("--debug,x.yaml", "\u{feff}a: 1\r\n");
    let render = app.windlass("render ./-c --values=--debug,x.yaml --values - --set=--output-dir=x");
    let seen = &objects(render.stdin("b: $(id)"))[0]["data"]["values"];
    assert_eq!(seen, r#"{"--output-dir":"x","a":1,"b":"$(id)"}"#);
    app.windlass("render ./-c --release-name=--help").fails().stderr_has("invalid release name");
}

#[test]
fn charts_come_from_archives_repositories_and_registries() {
    let app = TestApp::offline();
    let server = ChartServer::start(&app);
    write_chart(&app, "source", "shop", "");
    for version in ["1.0.0", "2.0.0"] {
        server.publish(&app, "source", "shop", version);
    }
    let (url, host) = (server.url(), &server.host);
    app.program("helm").args("repo add own").arg(&url).succeeds();
    for (source, want) in [
        ("served/shop-1.0.0.tgz".to_owned(), "shop 1.0.0"),
        (format!("shop --repo {url}"), "shop 2.0.0"),
        (format!("shop --repo {url} --version ^1"), "shop 1.0.0"),
        (format!("{url}/shop-2.0.0.tgz"), "shop 2.0.0"),
        ("own/shop --version 1.0.0".into(), "shop 1.0.0"),
        (format!("oci://{host}/charts/shop --version 2.0.0 --plain-http"), "shop 2.0.0"),
    ] {
        assert_eq!(versions(&objects(app.windlass("render").args(&source))), [want], "{source}");
    }
    app.windlass(&format!("render shop --repo {url} --version 1.x")).succeeds().never_says("warning");
    for (login, query) in [("user:SECRET@", ""), ("user:SECRET/SECRET@", ""), ("", "?token=SECRET")] {
        let absent = app.windlass("render absent --repo").arg(format!("http://{login}{host}/absent{query}"));
        absent.fails().stderr_has("helm cannot fetch the chart absent").never_says("SECRET");
        let absent = app.windlass("render").arg(format!("http://{login}{host}/absent.tgz{query}"));
        absent.fails().never_says("SECRET");
    }
    app.windlass("render overlays/prod").fails().stderr_has("cannot read overlays/prod");
}

#[test]
fn missing_dependencies_are_fetched_as_locked_and_nothing_is_written() {
    let app = TestApp::offline();
    let server = ChartServer::start(&app);
    write_chart(&app, "db", "db", "");
    write_chart(&app, "cache", "cache", "");
    server.publish(&app, "db", "db", "1.1.0");
    server.publish(&app, "db", "db", "1.2.0");
    server.publish(&app, "cache", "cache", "3.0.0");
    write_chart(
        &app,
        "lib",
        "lib",
        &format!("{{name: cache, version: 3.0.0, repository: 'oci://{}/charts'}}", server.host),
    );
    let db = format!("{{name: db, alias: store, version: 1.x, repository: '{}'}}", server.url());
    write_chart(&app, "c", "shop", &format!("{db}, {{name: lib, version: 1.0.0, repository: 'file://../lib'}}"));
    let render = || app.windlass("render c --plain-http");
    assert_eq!(versions(&objects(render())), ["cache 3.0.0", "lib 1.0.0", "shop 1.0.0", "store 1.2.0"]);
    assert_eq!(fs::read_dir(app.dir().join("c")).unwrap().count(), 2);

    app.write("c/Chart.lock", "dependencies: [{name: db, version: 1.1.0}]");
    assert_eq!(versions(&objects(render()))[3], "store 1.1.0");
    write_chart(&app, "c", "shop", &db.replace("1.x", "^1.2"));
    render().fails().stderr_has("Chart.lock is out of date").stderr_has("c/Chart.yaml:4");
    write_chart(&app, "c", "shop", "{name: shop, version: 1.0.0, repository: 'file://.'}");
    render().fails().stderr_has("depends on itself");
}

#[test]
fn errors_name_their_cause_and_no_value() {
    let app = TestApp::offline();
    write_chart(&app, "c", "shop", "");
    app.write("values.yaml", "token: SECRET");
    app.write("broken.yaml", "a: 1\n\tb: SECRET");
    app.write("c/templates/bad.yaml", "{{ with .Values.token }}{{ fail (print `bad token ` .) }}{{ end }}");
    app.write("c/templates/nameless.yaml", "{{ if .Values.nameless }}{apiVersion: v1, kind: Secret}{{ end }}");
    for (line, want) in [
        ("c --values values.yaml", "templates/bad.yaml:1"),
        ("c --set token=SECRET", "bad token (hidden)"),
        ("c --set password=a,SECRET", "has no value"),
        ("c --values broken.yaml", "broken.yaml:2"),
        ("c --set nameless=1", "--> c/templates/nameless.yaml\n"),
        ("c -f values.yaml", "--values"),
        ("c --version 1", "this one is local"),
        ("c - --values -", "only once"),
        ("manifests --set a=1", "no source is one"),
    ] {
        app.windlass("render").args(line).fails().stderr_has(want).never_says("SECRET");
    }
    app.windlass("render c").env("PATH", app.dir()).fails().stderr_has("install Helm");
}
