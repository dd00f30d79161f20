use serde_json::{Value, json};

use super::{names, objects};
use crate::support::{Run, TestApp};

/// A `windlass render` of a program whose one object has `expression` as its `spec`.
pub fn render_expression(app: &TestApp, expression: &str) -> Run {
    app.write(
        "probe.jsonnet",
        &format!("{{apiVersion: 'v1', kind: 'Probe', metadata: {{name: 'p'}}, spec: {expression}}}"),
    );
    app.windlass("render probe.jsonnet")
}

#[track_caller]
pub fn evaluate(app: &TestApp, expression: &str) -> Value {
    objects(render_expression(app, expression))[0]["spec"].clone()
}

/// What the reference implementation gives. `settings` are the keyword arguments of its `evaluate_file`.
#[track_caller]
fn reference(app: &TestApp, file: &str, settings: Value) -> Value {
    let script = "import _jsonnet, json, sys; print(_jsonnet.evaluate_file(sys.argv[1], **json.loads(sys.argv[2])))";
    app.program("jsonnet-python").arg("-c").arg(script).arg(file).arg(settings.to_string()).succeeds().json()
}

#[test]
fn the_language_means_what_it_means_to_the_reference() {
    let app = TestApp::offline();
    app.write("language.jsonnet", include_str!("language.jsonnet"));
    let ours = evaluate(&app, "import 'language.jsonnet'");
    let theirs = reference(&app, "language.jsonnet", json!({}));
    for (field, cases) in theirs.as_object().unwrap() {
        assert_eq!(&ours[field], cases, "{field}");
    }
}

#[test]
fn imports_and_arguments_give_what_the_reference_gives() {
    let app = TestApp::offline();
    let program =
        "function(name, sizes, unset='default') {apiVersion: 'v1', kind: 'Probe', metadata: {name: name}, spec: [
        sizes, unset, std.extVar('text'), std.extVar('code'), std.extVar('FROM_ENV'), std.thisFile,
        import 'near.libsonnet', import 'shared.libsonnet', import 'weak.libsonnet', import 'far.libsonnet',
        import 'data.json', importstr 'data.json', importbin 'data.json']}";
    app.write("app/main.jsonnet", program);
    app.write("app/data.json", "{\"a\": 1}\n");
    for file in ["app/near", "j1/near", "j1/shared", "j2/shared", "j1/weak", "p1/weak", "p1/far", "p2/far"] {
        app.write(&format!("{file}.libsonnet"), "std.thisFile");
    }
    let render = app.windlass(
        "render app -J j1 -J j2 --ext-str text=old --ext-str text=a=b --ext-code code=[1+1] --ext-str FROM_ENV",
    );
    let render =
        render.args("--tla-str name=n --tla-code sizes={a:0.5}").env("FROM_ENV", "e").env("JSONNET_PATH", "p1:p2");
    let settings = json!({
        "jpathdir": ["p2", "p1", "j1", "j2"],
        "ext_vars": {"text": "a=b", "FROM_ENV": "e"},
        "ext_codes": {"code": "[1+1]"},
        "tla_vars": {"name": "n"},
        "tla_codes": {"sizes": "{a:0.5}"},
    });
    assert_eq!(objects(render), [reference(&app, "app/main.jsonnet", settings)]);
}

#[test]
fn parse_yaml_follows_merge_keys() {
    let yaml = r"std.parseYaml('a: &a {b: 1, c: 1}\nd: {c: 2, <<: *a}').d";
    assert_eq!(evaluate(&TestApp::offline(), yaml), json!({"b": 1, "c": 2}));
}

#[test]
fn objects_are_collected_from_any_nesting() {
    let app = TestApp::offline();
    let program = "\u{feff}local cm(name) = {apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: name}};\r
        {b: [[cm('b1')], null, {x: cm('b2'), y: {}}], a: cm('a'), hidden:: cm('no'), kind: {of: cm('k')},\r
         list: {apiVersion: 'v1', kind: 'List', items: [cm('l')]}}";
    app.write("all.JSONNET", program);
    let rendered = objects(app.windlass("render all.JSONNET"));
    assert_eq!(names(&rendered), "ConfigMap/a ConfigMap/b1 ConfigMap/b2 ConfigMap/k ConfigMap/l");
}

#[test]
fn an_error_carries_its_stack() {
    let app = TestApp::offline();
    app.write("lib.libsonnet", "{\n  check(n):: '%d'\n % n +\n    error 'too small',\n}");
    app.write(
        "main.jsonnet",
        "local lib = import 'lib.libsonnet';\n{\n  a: { b: std.trace('on the way', 1) +\n lib.check(1) },\n}",
    );
    let stderr = app.windlass("render .").fails().stderr;
    let want =
        "error: too small\n  --> ./lib.libsonnet:4\n  in a call, at ./main.jsonnet:4\n  in $.a.b of the result\n";
    assert_eq!(stderr, want);
    render_expression(&app, "\nstd.trace('on the way', 1)").succeeds().stderr_has("on the way\n  --> probe.jsonnet:2");
}

#[test]
fn errors_name_their_cause_and_no_value() {
    let app = TestApp::offline();
    app.write("loop.jsonnet", "import 'loop.jsonnet'");
    for (program, want) in [
        ("{a: 'SECRET' b}", "syntax error: expected"),
        ("\n'SECRET", "unfinished string\n  --> p.jsonnet:2"),
        ("\n\nabsent", "no variable `absent`\n  --> p.jsonnet:3"),
        ("import 'absent.libsonnet'", "jb install"),
        ("std.extVar('absent')", "--ext-str"),
        ("function(absent) {}", "--tla-str"),
        ("error 'bad: ' + std.extVar('token')", "bad: (hidden)"),
        ("std.assertEqual('SECRET2', 1)", "assert equal failed"),
        ("std.parseInt('SECRET2')", "p.jsonnet:1"),
        ("std.parseYaml('a: [SECRET2')", "std.parseYaml: the bracket"),
        ("{config: {password: 'SECRET2'}}", "$.config.password is a string"),
        ("{a: [{kind: 'Secret'}]}", "$.a[0] of the result"),
        ("{a: {f(x): x}}", "in the field `f`"),
        ("local f(n) = f(n + 1); f(0)", "recursion is too deep"),
        ("local f(n) = f(n + 1) tailstrict; f(0)", "recursion is too deep"),
        ("{a: {b: $.a}}", "recursion is too deep"),
        ("{a: self.a}", "depends on itself"),
        ("import 'loop.jsonnet'", "depends on itself"),
        ("std.foldl(function(a, _) [a], std.range(0, 50000), [])", "200 levels"),
    ] {
        app.write("p.jsonnet", program);
        let outcome =
            app.windlass("render p.jsonnet --ext-str token=SECRET").fails().stderr_has(want).never_says("SECRET");
        assert!(outcome.stderr.lines().count() < 30, "{outcome}");
    }
    app.windlass("render manifests --ext-str a=1").fails().stderr_has("no source is jsonnet");
    app.windlass("render p.jsonnet --ext-str UNSET").fails().stderr_has("UNSET is not set");
}

#[test]
fn syntax_is_read_to_its_limit_and_refused_past_it() {
    let app = TestApp::offline();
    for (open, close, deepest) in [
        ("(", ")", 4990),
        ("[", "][0]", 2490),
        ("{a:", "}.a", 1660),
        ("local a=1,b=2;", "", 4990),
        ("1+", "", 4990),
        ("std.abs(", ")", 2490),
        ("if true then ", "", 1660),
    ] {
        let nested = |levels| format!("{}1{}", open.repeat(levels), close.repeat(levels));
        assert!(evaluate(&app, &nested(deepest)).is_number(), "{open}");
        render_expression(&app, &nested(20_000)).fails().stderr_has("5000 levels");
    }
}
