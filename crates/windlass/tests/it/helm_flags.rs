//! The flags that users of Helm reach for.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::TestApp;

fn chart(app: &TestApp, template: &str) {
    app.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    app.write("chart/templates/all.yaml", template);
}

/// The values that the chart has printed between two `@`.
fn seen(output: &str) -> Value {
    use base64::prelude::*;
    serde_json::from_slice(&BASE64_STANDARD.decode(output.split('@').nth(1).unwrap()).unwrap()).unwrap()
}

#[test]
fn single_values_are_set_as_by_helm() {
    let app = TestApp::offline();
    let shown = "@{{ list .Values (kindOf .Values.n) | toJson | b64enc }}@";
    chart(&app, &documents(&[config_map("seen", shown)]));
    app.write("text", "\u{feff}one, \"two\"\r\n\t\u{1b}é\u{85}\u{2028} \n\n");
    app.write("a,b", "0644");
    app.write("values.yaml", "{a: {x: 1}, l: [1, 2, 3]}");
    for flags in [
        r"--set-file a.b=text,c\.d=a\,b --set-file l[1]=text,m={text,a\,b},e=",
        r#"--set-json a.y={"k":[1,null,"x,y"]},n=1000000,l= --set-json {"a":{"z":"no"}}"#,
        r#"--set-file a.y=text --set-json a={"z":1} --set n=1000000,a.y=weaker,m={1,2} --set-string a.y=1"#,
        r"--set-literal a.y=x,\y={ --set-file a.y=text,b=text --set b=1",
        r#"--set n=1 --set-json n=2,s="json" --set-string s=3 --set-file l[0]=text --set l[1]=x"#,
    ] {
        let flags = format!("{flags} --values values.yaml");
        let theirs = app.program("helm").args("template r chart").args(&flags).succeeds();
        let ours = app.windlass("render chart --app r").args(&flags).succeeds();
        assert_eq!(seen(&ours.stdout), seen(&theirs.stdout), "{flags}");
    }
    let piped = app.windlass("render chart --set-file a=-").stdin("piped").succeeds();
    assert_eq!(seen(&piped.stdout)[0]["a"], "piped");
}

#[test]
fn no_error_repeats_a_value() {
    let app = TestApp::offline();
    chart(&app, "{{ fail (print `bad ` .Values.a) }}");
    app.write("key", "s3cr3t\n");
    for (flags, error) in [
        ("--set-file a=key", "bad (hidden)"),
        (r#"--set-json a={"b":["s3cr3t"]}"#, "(hidden)"),
        ("--set-literal a=s3cr3t", "bad (hidden)"),
        ("--set-json a=s3cr3t", "--set-json takes KEY=JSON"),
        ("--set-literal s3cr3t", "--set-literal takes KEY=VALUE"),
        ("--set-file a=missing", "missing"),
        ("--set-file a[0]=key --set a={s3cr3t}", "`a` is set as a whole"),
        ("--set-file a=- --values -", "only once"),
    ] {
        app.windlass("render chart").args(flags).stdin("").fails().stderr_has(error).never_says("s3cr3t");
    }
}

#[test]
fn skipping_crds_never_prunes_them() {
    let app = TestApp::shared();
    chart(&app, &documents(&[config_map("flags", "1")]));
    app.write("chart/crds/all.yaml", &documents(&[widget_crd(), config_map("among-crds", "")]));
    let plan = |flags| steps(&app.windlass("plan chart --app $APP -n $APP -o json").args(flags).succeeds().json());
    assert_eq!(plan("--skip-crds"), ["create ConfigMap/flags"]);
    app.windlass("apply chart --app $APP -n $APP --yes").succeeds();
    app.windlass("apply chart --app $APP -n $APP --yes --skip-crds --prune-data").succeeds();
    app.get("configmap/among-crds");
    app.kubectl("delete crd widgets.$APP.test").succeeds();
}

#[test]
fn leaving_unknown_fields_out_holds_in_a_saved_plan_a_canary_and_a_rollback() {
    let app = TestApp::shared();
    let objects = |image| [deployment("web", image).with("/spec/colour", "red"), service("web"), paused_canary()];
    let image = || app.get("deployment/web").pointer(&format!("{CONTAINER}/image")).unwrap().clone();
    app.objects(&objects("web:1")).apply().fails().stderr_has("--validate=false");
    app.plan().args("--validate=false --out plan.json").succeeds().stderr_has("spec.colour: unknown field");
    app.apply().args("--plan plan.json").succeeds();

    app.objects(&objects("web:2")).apply().arg("--validate=false").run().exits(3);
    app.windlass("promote $APP -n $APP").succeeds();
    assert_eq!(image(), "web:2");
    app.windlass("rollback $APP 1 -n $APP --yes --full").succeeds();
    assert_eq!(image(), "web:1");
}

#[test]
fn a_project_can_leave_an_apps_unknown_fields_out() {
    let app = TestApp::shared();
    app.write("flags.yaml", &documents(&[config_map("flags", "1").with("/colour", "red")]));
    let project = json!({"apiVersion": "windlass.dev/v1", "kind": "Project", 
        "apps": [{"name": "$APP", "namespace": "$APP", "source": "flags.yaml", "validate": false}]});
    app.write("windlass.yaml", &project.to_string());
    app.windlass("apply --yes").succeeds().says("colour: unknown field");
    app.windlass("plan --exit-code").succeeds();
}

#[test]
fn helms_other_flags_get_advice_and_stay_out_of_the_help() {
    let app = TestApp::offline();
    for (line, advice) in [
        ("apply chart --atomic", "--rollback-on-failure"),
        ("apply --create-namespace chart", "always created"),
        ("apply chart -i", "installs or upgrades"),
        ("rollback shop --wait", "--no-wait"),
        ("apply chart --dry-run=server", "windlass plan"),
        ("plan chart --kube-context prod", "use --context"),
        ("apply chart --password=s3cr3t", "helm repo add"),
    ] {
        app.windlass(line).run().exits(1).stderr_has(advice).never_says("s3cr3t");
    }
    app.windlass("diff chart --reuse-values").run().exits(2).stderr_has("helm get values");
    app.windlass("apply --help").succeeds().never_says("--atomic");
}
