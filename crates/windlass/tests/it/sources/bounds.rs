//! Inputs that would run without end, or fill the memory, are refused with their cause.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use super::config_map;
use crate::support::{Run, TestApp, child_running, eventually, is_alive, signal, wait_until_ended};

const BRANCHING: &str = "local f(n) = if n == 0 then 1 else f(n - 1) + f(n - 1); f(60)";

/// A render with low limits, which are reached at little cost.
fn render(app: &TestApp, source: &str) -> Run {
    app.windlass("render").arg(source).env("WINDLASS_RENDER_CPU", "5s").env("WINDLASS_RENDER_MEMORY", "100Mi")
}

/// A map whose aliases stand for about 50 MiB, which one file may have.
fn aliases() -> String {
    format!("{{a: &a {}, b: [{}]}}", "x".repeat(100_000), "*a, ".repeat(500))
}

fn chart(app: &TestApp, template: &str) {
    app.write("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}");
    app.write("chart/templates/t.yaml", template);
}

/// Writes an encrypted `file`, and a `sops` that hangs in a child of its own. Returns the PATH that finds it.
pub fn hanging_sops(app: &TestApp, file: &str) -> String {
    let sops = "{mac: 'ENC[AES256_GCM,data:a]', version: 3.9.0, lastmodified: '2024-01-01T00:00:00Z'}";
    app.write(file, &format!("{}sops: {sops}\n", config_map("sealed")));
    let script = format!("#!/bin/sh\nsleep 300 &\necho $$ $! >>{}/.pids\nwait\n", app.dir().display());
    fs::set_permissions(app.write(".bin/sops", &script), fs::Permissions::from_mode(0o755)).unwrap();
    format!("{}/.bin:{}", app.dir().display(), std::env::var("PATH").unwrap())
}

/// Waits until the `sops` of [`hanging_sops`] runs, and returns the processes that it has had since the last call.
pub fn hanging_processes(app: &TestApp) -> Vec<String> {
    let file = app.dir().join(".pids");
    let pids = eventually("sops runs", || fs::read_to_string(&file).ok().filter(|text| text.ends_with('\n')));
    fs::remove_file(file).unwrap();
    pids.split_whitespace().map(String::from).collect()
}

#[test]
fn jsonnet_is_held_to_its_time_and_memory() {
    let app = TestApp::offline();
    app.write("p.jsonnet", BRANCHING);
    let outcome = render(&app, "p.jsonnet").env("WINDLASS_RENDER_CPU", "200ms").fails();
    outcome.stderr_has("its limit of 200ms of processor time\n  --> p.jsonnet").stderr_has("WINDLASS_RENDER_CPU");
    for program in [
        "std.length([x for x in std.range(0, 2000000000)])",
        "std.length(std.foldl(function(s, _) s + s, std.range(0, 60), 'x'))",
        "std.length(std.repeat('abcdefgh', 2000000000))",
        "std.length(std.makeArray(2000000000, function(i) i))",
    ] {
        app.write("p.jsonnet", program);
        render(&app, "p.jsonnet").fails().stderr_has("jsonnet needs too much memory").stderr_has("--> p.jsonnet");
    }
    app.write("p.jsonnet", "local s = std.repeat('x', 1000000); {a: [s for _ in std.range(0, 100000)]}");
    app.windlass("render p.jsonnet").fails().stderr_has("beyond the limit of 128 MiB").stderr_has("in the field `a`");
    render(&app, "p.jsonnet").env("WINDLASS_RENDER_MEMORY", "much").fails().stderr_has("MEMORY is not valid");
}

#[test]
fn one_runaway_program_of_many_is_reported_once() {
    let app = TestApp::offline();
    for n in 0..20 {
        app.write(&format!("many/{n}.jsonnet"), BRANCHING);
    }
    app.write(
        "windlass.yaml",
        "{apiVersion: windlass.dev/v1, kind: Project, apps: [{name: a, source: {path: many, directory: {}}}]}",
    );
    let outcome = app.windlass("render").env("WINDLASS_RENDER_CPU", "100ms").fails().stderr_has("processor time");
    assert_eq!(outcome.stderr.matches("error").count(), 1, "{outcome}");
}

#[test]
fn the_interpreter_ends_with_a_parent_that_is_killed() {
    let app = TestApp::offline();
    app.write("p.jsonnet", BRANCHING);
    let mut parent = app.windlass("render p.jsonnet").env("WINDLASS_RENDER_CPU", "1h").spawn();
    let pid = parent.id().to_string();
    let child = eventually("the interpreter runs", || child_running(&pid, "--as-jsonnet-interpreter"));
    parent.kill().unwrap();
    parent.wait().unwrap();
    wait_until_ended(&[child]);
}

#[test]
fn a_template_is_held_to_its_time_and_memory() {
    let app = TestApp::offline();
    chart(&app, "{{ $l := until 9999 }}{{ range $l }}{{ range $l }}{{ range $l }}{{ end }}{{ end }}{{ end }}");
    let outcome = app.windlass("render chart").env("WINDLASS_RENDER_CPU", "400ms").fails();
    outcome.stderr_has("helm has run too long").stderr_has("--> chart");
    chart(&app, r#"{{ $s := "x" }}{{ range until 60 }}{{ $s = print $s $s }}{{ end }}"#);
    render(&app, "chart").fails().stderr_has("helm needs too much memory: more than its limit of 100 MiB");
}

#[test]
fn bases_and_components_that_multiply_are_refused() {
    let app = TestApp::offline();
    for level in 0..40 {
        let next = level + 1;
        app.write(&format!("b{level}/kustomization.yaml"), &format!("resources: [../b{next}, ../b{next}]"));
        let component = format!("kind: Component\ncomponents: [../c{next}, ../c{next}]");
        app.write(&format!("c{level}/kustomization.yaml"), &component);
    }
    app.write("b40/kustomization.yaml", "resources: []");
    app.write("c40/kustomization.yaml", "kind: Component\nresources: []");
    app.write("top/kustomization.yaml", "components: [../c0]");
    for top in ["b0", "top"] {
        let outcome = app.windlass("build").arg(top).fails();
        outcome.stderr_has("included too many times: the limit is 50000").stderr_has("/kustomization.yaml:");
    }
    app.write("top/kustomization.yaml", "components: [../c30]");
    let outcome = app.windlass("render top").fails();
    outcome.stderr_has("c40 is applied too many times").stderr_has("c39/kustomization.yaml:2");
    app.windlass("build b32").succeeds();
}

#[test]
fn components_that_multiply_under_the_counts_are_refused_for_their_work() {
    let app = TestApp::offline();
    for level in 0..9 {
        let component = format!("kind: Component\ncomponents: [../c{0}, ../c{0}]", level + 1);
        app.write(&format!("c{level}/kustomization.yaml"), &component);
    }
    let patch = "{target: {kind: ConfigMap}, patch: '{kind: ConfigMap, metadata: {name: any}, data: {a: b}}'}";
    app.write("c9/kustomization.yaml", &format!("kind: Component\npatches: [{patch}]"));
    // Long texts count for many steps, and cost the test little.
    let object = |n| format!("---\n{}spec: {}\n", config_map(&format!("m{n}")), "x".repeat(10_000));
    app.write("top/objects.yaml", &(0..100).map(object).collect::<String>());
    app.write("top/kustomization.yaml", "{resources: [objects.yaml], components: [../c0]}");
    app.windlass("build top").fails().stderr_has("go over their objects too many times").stderr_has("c9/kustomization");
    app.write("top/kustomization.yaml", "{resources: [objects.yaml], components: [../c5]}");
    app.windlass("build top").succeeds();
}

#[test]
fn copies_that_multiply_are_refused() {
    let app = TestApp::offline();
    let text = "x".repeat(1_000_000);
    let pod = format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: p}}, spec: {{text: {text}, containers: [{{args: ['{}']}}]}}}}",
        "$(V)".repeat(200)
    );
    app.write("k/pod.yaml", &pod);
    let copies: String = (0..12).map(|n| format!("- {{op: copy, from: /spec, path: /spec/copy{n}}}\n")).collect();
    app.write("k/copies.yaml", &copies);
    let doubling = "{source: {fieldPath: spec.text}, targets: [{select: {}, fieldPaths: [spec.text], options: {delimiter: /, index: -1}}]},";
    for (fields, place) in [
        ("patches: [{path: copies.yaml, target: {kind: Pod}}]".to_owned(), "copies.yaml:8"),
        (format!("replacements: [{}]", doubling.repeat(60)), "kustomization.yaml:2"),
        (
            "vars: [{name: V, objref: {apiVersion: v1, kind: Pod, name: p}, fieldref: {fieldPath: spec.text}}]".into(),
            "pod.yaml:1",
        ),
    ] {
        app.write("k/kustomization.yaml", &format!("resources: [pod.yaml]\n{fields}"));
        app.windlass("build k").fails().stderr_has("beyond the limit of 128 MiB").stderr_has(place);
    }
}

#[test]
fn aliases_and_variables_count_over_all_files() {
    let app = TestApp::offline();
    for n in 0..4 {
        app.write(&format!("aliases/{n}.yaml"), &format!("{}spec: {}", config_map(&format!("m{n}")), aliases()));
    }
    app.windlass("render aliases").fails().stderr_has("beyond the limit of 128 MiB");

    app.write("uses/m.yaml", &format!("{}spec: [{}]", config_map("m"), "'${#V}', ".repeat(2000)));
    let project = "{apiVersion: windlass.dev/v1, kind: Project, apps: [{name: a, source: uses, vars: {V: VALUE}}]}";
    app.write("windlass.yaml", &project.replace("VALUE", &"v".repeat(100_000)));
    app.windlass("render").fails().stderr_has("the values of variables make it grow").stderr_has("m.yaml:5");
}

#[test]
fn ctrl_c_ends_a_render_that_hangs_and_all_its_processes() {
    let app = TestApp::shared();
    let path = hanging_sops(&app, "manifests/sealed.yaml");
    let mut apply = app.apply().env("PATH", path).spawn();
    let hanging = hanging_processes(&app);
    signal("INT", &apply.id().to_string());
    assert!(!apply.wait().unwrap().success());
    wait_until_ended(&hanging);
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_leaves_no_helm_and_no_directory_behind() {
    let app = TestApp::shared();
    chart(&app, "{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}");
    app.write("chart/values.yaml", "{}");
    app.write("kustomization.yaml", "{helmGlobals: {chartHome: .}, helmCharts: [{name: chart}]}");
    let temporary = app.dir().join(".temporary");
    fs::create_dir(&temporary).unwrap();
    for (command, name, number) in [
        ("render chart", "TERM", 15),
        ("build --enable-helm .", "HUP", 1),
        ("plan chart --app chart", "INT", 2),
        ("apply chart --app chart --yes", "HUP", 1),
    ] {
        // The tests may have been started with signals ignored, which a child would inherit.
        let run = app.program("env").arg("--default-signal").arg(env!("CARGO_BIN_EXE_windlass")).args(command);
        let mut parent = run.env("TMPDIR", &temporary).spawn();
        let pid = parent.id().to_string();
        let runs = || ["template", "install", "upgrade"].iter().find_map(|word| child_running(&pid, word));
        let helm = eventually("helm runs", runs);
        signal(name, &pid);
        assert_eq!(parent.wait().unwrap().signal(), Some(number), "{command}");
        assert!(!is_alive(&helm), "{command}");
        assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0, "{command}");
    }
}

#[test]
fn a_hangup_stays_ignored_under_nohup() {
    let app = TestApp::offline();
    let path = hanging_sops(&app, "sealed.yaml");
    let run = app.program("nohup").arg(env!("CARGO_BIN_EXE_windlass")).args("render sealed.yaml --decrypt");
    let mut parent = run.env("PATH", path).spawn();
    let hanging = hanging_processes(&app);
    signal("HUP", &parent.id().to_string());
    signal("TERM", &parent.id().to_string());
    assert_eq!(parent.wait().unwrap().signal(), Some(15));
    wait_until_ended(&hanging);
}
