//! The sources of a project's app, through the library.

use std::path::Path;

use serde_json::{Value, json};
use windlass_formats::project::SourceOrPath;
use windlass_manifest::yaml::{self, Dialect};
use windlass_manifest::{FieldPath, FileName, Node, Object};
use windlass_render::{Declared, Destination, Options, Rendered, Variables};

use super::chart_server::ChartServer;
use super::helm::write_chart;
use super::{config_map, has_own_home, names};
use crate::support::TestApp;

fn parse(text: &str) -> Vec<Node> {
    yaml::parse(text, FileName::new("windlass.yaml"), Dialect::Settings).unwrap()
}

/// `text` is a list of sources, and then perhaps the target's `files` and `values`. Errors are a line each.
pub fn declare(base: &Path, text: &str, options: &Options) -> Result<Rendered, String> {
    let documents = parse(text);
    let sources: Vec<SourceOrPath> = windlass_formats::read(&documents[0], FieldPath::default()).unwrap();
    let sources: Vec<_> = sources.iter().map(SourceOrPath::spelt_out).collect();
    let target = documents.get(1).cloned().unwrap_or_default();
    let files: Vec<_> = target.items_at(&["files"]).iter().map(|it| it.as_str().unwrap().to_owned()).collect();
    let declared = Declared { base, sources: &sources, values_files: &files, values: target.get("values") };
    declared.render(options).map_err(|problems| problems.iter().map(|it| format!("{it} {:?}\n", it.notes)).collect())
}

fn as_json(rendered: &Rendered) -> Vec<Value> {
    rendered.objects.iter().map(|object| serde_json::to_value(object).unwrap()).collect()
}

#[track_caller]
fn objects(app: &TestApp, text: &str) -> Vec<Value> {
    as_json(&declare(app.dir(), text, &Options::default()).unwrap())
}

fn values_seen(rendered: &Rendered) -> Value {
    serde_json::from_str(rendered.objects[0].str_at(&["data", "values"]).unwrap()).unwrap()
}

#[track_caller]
fn assert_says(outcome: Result<Rendered, String>, want: &str) {
    let said = outcome.map(|it| it.objects).unwrap_err();
    assert!(said.contains(want), "{said}");
}

pub fn commit(app: &TestApp, directory: &str) {
    for line in ["init --quiet --initial-branch main", "add --all", "commit --quiet --message change"] {
        let git = app.program("git").args("-c user.name=test -c user.email=test@example.test -C").arg(directory);
        git.args(line).succeeds();
    }
}

#[test]
fn values_merge_in_order_and_those_of_a_secret_are_noted() {
    let app = TestApp::offline();
    write_chart(&app, "c", "c", "");
    app.write("c/crds/w.yaml", &config_map("crd"));
    app.write("plain.yaml", &config_map("plain"));
    app.write("own.yaml", "{a: file, b: file, c: file, m: {x: 1}}");
    app.write("target.yaml", "{e: target-file, f: target-file}");
    let settings = parse(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: s}, data: {values.yaml: '{b: map, c: map, m: {z: 2}}'}}
---
{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: other}, data: {key: c2VzYW1l}, stringData: {v: 'g: hush'}}",
    );
    let settings = settings.into_iter().map(Object).collect();
    let destination = Destination { namespace: Some("shop".into()), settings, ..Destination::default() };
    let options = Options { destination, ..Options::default() };
    let text = "
- path: c
  skipCrds: true
  valuesFiles: [own.yaml]
  valuesFrom:
  - {kind: Secret, name: s, namespace: other, valuesKey: key, targetPath: d.password}
  - {kind: ConfigMap, name: s}
  - {kind: Secret, name: s, namespace: other, valuesKey: v}
  - {kind: Secret, name: s, optional: true}
  values: {c: inline, d: {password: inline}, e: inline, big: 12345678, word: 'no'}
  set: [h=set]
- plain.yaml
---
{files: [target.yaml], values: {f: target, h: target}}";
    let rendered = declare(app.dir(), text, &options).unwrap();
    assert_eq!(names(&as_json(&rendered)), "ConfigMap/c ConfigMap/plain");
    let want = json!({"a": "file", "b": "map", "c": "inline", "d": {"password": "sesame"}, "e": "target-file",
        "f": "target", "g": "hush", "h": "set", "m": {"x": 1, "z": 2}, "big": 12345678, "word": "no"});
    assert_eq!(values_seen(&rendered), want);
    assert_eq!(Vec::from_iter(&rendered.secret_values), ["g: hush", "hush", "sesame"]);

    for (text, want) in [
        (&*text.replace(", optional: true", ""), "windlass.yaml:9: there is no Secret/s in shop"),
        (&text.replace("valuesKey: v}", "valuesKey: w}"), "windlass.yaml:8: Secret/s has no key `w`"),
        (&text.replace(", targetPath: d.password", ""), "windlass.yaml:6: values must be a map"),
        ("- plain.yaml\n- path: absent", "windlass.yaml:2: cannot read"),
        ("- path: plain.yaml\n  values: {a: b}", "windlass.yaml:2: `values` is for a Helm chart"),
        ("- plain.yaml\n---\nvalues: {a: b}", "windlass.yaml:3: the target has values"),
    ] {
        assert_says(declare(app.dir(), text, &options), want);
    }
}

#[test]
fn variables_in_values_leave_the_charts_output_alone_and_a_chart_is_fetched_once() {
    if !has_own_home() {
        return;
    }
    let app = TestApp::offline();
    write_chart(&app, "c", "c", "");
    app.write("c/templates/z.yaml", &(config_map("z") + "data: {script: 'echo ${HOME} $$'}"));
    app.write("v.yaml", "quoted: '${N}'");
    let server = ChartServer::start(&app);
    server.publish(&app, "c", "c", "1.3.0");
    let text = format!(
        "- chart: c\n  repo: {}\n  version: 1.${{N}}.0\n  varsIn: values\n  valuesFiles: [v.yaml]\n  values: {{n1: ${{N}}}}
  kustomize: {{nameSuffix: '-v${{N}}'}}",
        server.url()
    );
    let variables = Variables { values: [("N".into(), "3".into())].into(), ..Variables::default() };
    let options = Options { variables: Some(variables), ..Options::default() };
    let rendered = declare(app.dir(), &text, &options).unwrap();
    assert_eq!(values_seen(&rendered), json!({"quoted": "3", "n1": 3}));
    assert_eq!(names(&as_json(&rendered)), "ConfigMap/c-v3 ConfigMap/z-v3");
    assert_eq!(rendered.objects[1].str_at(&["data", "script"]), Some("echo ${HOME} $$"));

    std::fs::remove_dir_all(app.dir().join("served")).unwrap();
    assert_eq!(declare(app.dir(), &text, &options.clone()).unwrap().objects, rendered.objects);
    let none = Options { variables: Some(Variables::default()), ..Options::default() };
    let said = declare(app.dir(), &text, &none).unwrap_err();
    for place in ["windlass.yaml:3", "windlass.yaml:6", "windlass.yaml:7", "v.yaml:1"] {
        assert!(said.contains(&format!("{place}: the variable `N`")), "{said}");
    }
}

#[test]
fn kustomize_fields_edit_a_kustomization_as_flux_does() {
    let app = TestApp::offline();
    let containers = "[{name: a, image: 'a:1', envFrom: [{configMapRef: {name: g}}]}, {name: b, image: 'b:1'}]";
    let spec = format!("{{template: {{spec: {{containers: {containers}}}}}}}");
    app.write("k/d.yaml", &format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: d}}, spec: {spec}}}"));
    app.write("extra/kustomization.yaml", "kind: Component\nconfigMapGenerator: [{name: extra}]");
    let own = "resources: [d.yaml]\nconfigMapGenerator: [{name: g, literals: [a=1]}]\n";
    let added = "namespace: new, namePrefix: new-, components: [../extra], replicas: [{name: d, count: 2}], \
                 patches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: g}, data: {a: x}}'}]";
    let kept = "namespace: old\nnamePrefix: old-\ncommonLabels: {a: b}";
    app.write(
        "k/kustomization.yaml",
        &format!("{own}{kept}\nimages: [{{name: a, newName: z}}, {{name: b, newTag: x}}]"),
    );
    let text = format!("- path: k\n  kustomize: {{{added}, commonLabels: {{c: d}}, images: [{{name: a, newTag: x}}]}}");
    let ours = declare(app.dir(), &text, &Options::default()).unwrap();
    assert_says(declare(app.dir(), &text.replace("namespace:", "namespac:"), &Options::default()), "windlass.yaml:2");

    let both = "commonLabels: {a: b, c: d}, images: [{name: a, newTag: x}, {name: b, newTag: x}]";
    app.write("k/kustomization.yaml", &format!("{{{}{added}, {both}}}", own.replace('\n', ", ")));
    let theirs = app.program("kustomize").args("build k").succeeds().stdout;
    assert_eq!(windlass_render::kustomize::to_yaml(&ours.objects), theirs);
}

#[test]
fn kustomize_fields_work_on_a_chart_and_keep_its_hooks() {
    let app = TestApp::offline();
    app.write("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
    let hook = |name: &str, event: &str| {
        format!(
            "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{{name}, annotations: {{helm.sh/hook: {event}}}}}}}\n"
        )
    };
    let hooks =
        hook("name: j", "pre-install") + &hook("name: j", "post-upgrade") + &hook("generateName: g-", "pre-upgrade");
    app.write("c/templates/all.yaml", &(config_map("c") + "data: {a: '1', b: 'yes'}\n" + &hooks));
    let text = "- path: c
  kustomize:
    namespace: shop
    nameSuffix: -x
    patches:
    - patch: |
        {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {c: '2'}}\n";
    let built = objects(&app, text);
    assert_eq!(names(&built), "ConfigMap/c-x Job/j-x Job/j-x Job/");
    assert_eq!(built[0]["data"], json!({"a": "1", "b": "yes", "c": "2"}));
    let want = json!({"generateName": "g-", "namespace": "shop", "annotations": {"helm.sh/hook": "pre-upgrade"}});
    assert_eq!(built[3]["metadata"], want);
    assert_says(declare(app.dir(), &text.replace("name: c", "name: d"), &Options::default()), "windlass.yaml:7");
}

#[test]
fn a_directory_is_read_as_argo_cd_or_flux_reads_it() {
    let app = TestApp::offline();
    for name in ["a.yaml", "b.yml", "sub/c.yaml", "k/d.yaml", "k/unlisted.yaml"] {
        app.write(&format!("m/{name}"), &config_map(name.split(['/', '.']).nth_back(1).unwrap()));
    }
    app.write("m/k/kustomization.yaml", "{resources: [d.yaml, ../../outer.yaml], namePrefix: k-}");
    app.write("outer.yaml", &config_map("outer"));
    app.write("m/j.jsonnet", "{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'j'}}");
    app.write("m/settings.json", r#"{"a": 1}"#);
    app.write("m/.sops.yaml", "creation_rules: []");
    for (fields, want) in [
        ("directory: {recurse: false}", "a b j"),
        ("directory: {exclude: '{k/*,*.jsonnet}'}", "a b c"),
        ("directory: {include: '*.yaml', exclude: '*/kustomization.yaml'}", "a d unlisted c"),
        ("skip: [{name: d}], directory: {include: 'k/[du]*'}", "unlisted"),
        ("directory: {flux: true}", "a b c k-d k-outer"),
        (
            "directory: {flux: true}, kustomize: {nameSuffix: -x}, skip: [{kind: '*', name: b-x}]",
            "a-x c-x k-d-x k-outer-x",
        ),
    ] {
        assert_eq!(names(&objects(&app, &format!("- {{path: m, {fields}}}"))).replace("ConfigMap/", ""), want);
    }
    let malformed = "- path: m\n  directory: {include: '{a'}";
    assert_says(declare(app.dir(), malformed, &Options::default()), "windlass.yaml:2: `include`");
}

#[test]
fn of_several_sources_the_last_wins_and_images_are_judged_over_all() {
    let app = TestApp::offline();
    app.write("a.yaml", &(config_map("same") + "---\n" + &config_map("rival")));
    app.write("b.yaml", &(config_map("same") + "---\n" + &config_map("rival") + "  namespace: shop"));
    app.write("pod.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{image: api}]}}");
    let destination = Destination { namespace: Some("shop".into()), ..Destination::default() };
    let options = Options { destination, images: [("api".into(), "api:2".into())].into(), ..Options::default() };
    let rendered = declare(app.dir(), "[a.yaml, b.yaml, pod.yaml]", &options).unwrap();
    let objects = as_json(&rendered);
    assert_eq!(names(&objects), "ConfigMap/same ConfigMap/rival Pod/p");
    assert_eq!(objects[1]["metadata"]["namespace"], "shop");
    assert_eq!(objects[2]["spec"]["containers"][0]["image"], "api:2");
    let warnings: Vec<_> = rendered.warnings.iter().map(|it| &it.message).collect();
    assert_eq!(warnings, ["two sources define ConfigMap/rival in shop, and the later one wins"]);
}

#[test]
fn a_source_in_another_repository_is_fetched_once_and_stays_within_it() {
    if !has_own_home() {
        return;
    }
    let app = TestApp::offline();
    write_chart(&app, "repo/c", "c", "");
    app.write("repo/c/both.yaml", "a: chart");
    app.write("repo/c/only.yaml", "b: chart");
    app.write("both.yaml", "a: project");
    app.write("repo/shared.yaml", &config_map("shared"));
    app.write("repo/k/kustomization.yaml", "resources: [../shared.yaml]");
    std::os::unix::fs::symlink(app.write("private.yaml", &config_map("private")), app.dir().join("repo/link.yaml"))
        .unwrap();
    commit(&app, "repo");
    let options = Options::default();
    let chart = "- {git: {url: repo, ref: main}, path: c, valuesFiles: [both.yaml, only.yaml]}";
    assert_eq!(values_seen(&declare(app.dir(), chart, &options).unwrap()), json!({"a": "project", "b": "chart"}));

    std::fs::remove_dir_all(app.dir().join("repo")).unwrap();
    let source = |fields: &str| declare(app.dir(), &format!("- {{git: {{url: repo, ref: main}}, {fields}}}"), &options);
    let position = source("path: k, directory: {flux: true}").unwrap().objects[0].position.unwrap();
    assert_eq!(position.to_string(), format!("{}/repo//shared.yaml:1", app.dir().display()));
    assert_says(source("path: link.yaml"), "leads out of the repository");
    assert_says(source("path: ../.."), "leads out of the repository");
    assert_says(declare(app.dir(), chart, &Options::default()), "windlass.yaml:1: cannot fetch `main`");
}
