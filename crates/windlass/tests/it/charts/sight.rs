//! A chart sees the release and the cluster as it would under Helm.

use super::{chart, without_helm};
use crate::fixtures::*;
use crate::support::TestApp;

const SEEN: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: seen}
data:
  apis: '{{ range list "$APP.test/v1/Widget" "policy/v1beta1" "apps/v1" }}{{ $.Capabilities.APIVersions.Has . }} {{ end }}'
  release: '{{ .Release.Revision }} {{ .Release.IsInstall }} {{ .Values.tag }}'
  found: '{{ lookup "v1" "Namespace" "" "default" | empty | not }}'
"#;

fn seen(app: &TestApp, key: &str) -> String {
    text(&app.get("configmap/seen")["data"][key]).trim().into()
}

#[test]
fn the_revision_counts_releases_and_rollbacks() {
    let app = chart(SEEN);
    app.apply().args("--set tag=a").env("HELM_KUBECONTEXT", "none").env("HELM_KUBEASUSER", "nobody").succeeds();
    assert_eq!(["release", "apis", "found"].map(|key| seen(&app, key)), ["1 true a", "false false true", "true"]);
    app.apply().args("--set tag=b").succeeds();
    app.windlass("rollback $APP -n $APP --yes").succeeds();
    app.apply().args("--set tag=c").succeeds();
    assert_eq!(seen(&app, "release"), "4 false c");
}

#[test]
fn the_crds_that_the_run_brings_are_seen_at_once() {
    for (file, flags) in [("manifests/charts/sub/crds/w.yaml", "--set sub.on=true"), ("beside/w.yaml", "beside")] {
        let app = chart(SEEN);
        let dependency = "dependencies: [{name: sub, version: 1.0.0, condition: sub.on}]";
        app.write("manifests/Chart.yaml", &format!("{{apiVersion: v2, name: shop, version: 1.0.0, {dependency}}}"));
        app.write("manifests/values.yaml", "sub: {'on': false}");
        app.write("manifests/charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}");
        app.write(file, &documents(&[widget_crd()]));
        assert_eq!(steps(&app.planned("")), ["create ConfigMap/seen"]);
        app.apply().args(flags).succeeds();
        assert_eq!(seen(&app, "apis"), "true false true", "{file}");
        without_helm(&app, app.plan().args(flags).arg("--exit-code")).succeeds();
    }
}

#[test]
fn a_chart_under_kustomize_sees_the_apis_and_no_release() {
    let app = TestApp::shared();
    app.write("manifests/kustomization.yaml", "helmCharts: [{name: c, releaseName: r}]");
    app.write("manifests/charts/c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
    app.write("manifests/charts/c/values.yaml", "tag: a");
    app.write("manifests/charts/c/templates/seen.yaml", SEEN);
    app.apply().arg("--enable-helm").succeeds();
    without_helm(&app, app.plan().args("--enable-helm --exit-code")).succeeds();
    app.kubectl_apply(&documents(&[widget_crd()]));
    app.kubectl("wait --for condition=Established crd/widgets.$APP.test").succeeds();
    app.apply().arg("--enable-helm").succeeds();
    assert_eq!(["release", "apis", "found"].map(|key| seen(&app, key)), ["1 true a", "true false true", "false"]);
}

#[test]
fn what_lookup_finds_in_a_secret_is_masked_wherever_that_is() {
    let other = TestApp::shared();
    other.kubectl("create secret generic shared --from-literal token=walnut-harbour").succeeds();
    let token = format!(r#"(lookup "v1" "Secret" "{}" "shared").data.token | b64dec"#, other.name);
    let app = chart(&format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, data: {{a: '{{{{ .Values.tag }}}} {{{{ {token} }}}}'}}}}"
    ));
    app.apply().args("--set tag=1").succeeds();
    app.windlass("diff manifests --app $APP -n $APP --set tag=2").run().stdout_has("2 ***").never_says("walnut");
    app.write("manifests/templates/all.yaml", &format!("{{{{ fail (print \"bad:\" ({token})) }}}}"));
    app.plan().fails().stderr_has("bad:(hidden)").never_says("walnut");
}
