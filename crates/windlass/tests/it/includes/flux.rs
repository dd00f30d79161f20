//! Kustomizations and HelmReleases.

use serde_json::json;

use super::{CHART, OWN, config_map, document, kustomization, release};
use crate::oci::registry::Registry;
use crate::sources::chart_server::ChartServer;
use crate::support::TestApp;

fn with_entry(app: TestApp, documents: &[String], files: &str) -> TestApp {
    app.including("include: [{flux: sync}]").files(&format!("=== sync/all.yaml\n{}{CHART}{files}", documents.concat()));
    app
}

fn offline(documents: &[String], files: &str) -> TestApp {
    with_entry(TestApp::offline(), documents, files)
}

#[test]
fn each_document_is_an_app_at_its_line_and_in_its_order() {
    let documents = [
        kustomization("shop/web", "web", "dependsOn: [{name: base, namespace: ops}, {name: loose, namespace: ops}]"),
        kustomization("ops/base", "base", "wait: true, targetNamespace: infra"),
        kustomization("ops/loose", "loose", ""),
    ];
    let files = format!(
        "=== web/a.yaml\n{}=== base/a.yaml\n{}=== loose/a.yaml\n{}",
        config_map("a", "x"),
        release("base", ""),
        release("ops/other", "")
    );
    let app = offline(&documents, &files);
    assert_eq!(
        app.outline(),
        ["base", "loose", "base-release<base", "web<base<loose<base-release", "other-release<loose"]
    );
    let listed = &app.apps()[0];
    assert_eq!(
        listed["from"],
        json!({"kind": "Kustomization", "namespace": "ops", "name": "base", "file": "sync/all.yaml", "line": 4})
    );
    assert_eq!((&listed["namespace"], &listed["context"]), (&json!("infra"), &json!(null)));
    assert_eq!(app.rendered("helmrelease/base").len(), 1);
    assert!(app.rendered("kustomization/base").is_empty());
}

#[test]
fn what_cannot_be_honoured_fails_only_its_own_document() {
    let from =
        |kind: &str, name: &str| document("Kustomization", name, &format!("sourceRef: {{kind: {kind}, name: {name}}}"));
    let documents = [
        kustomization("fine", "web", ""),
        kustomization("far", "web", "kubeConfig: {secretRef: {name: a}}"),
        kustomization("missing", "nowhere", ""),
        kustomization("typed", "web", "suspend: 'true'"),
        kustomization("waiting", "web", "dependsOn: [{name: fien}]"),
        kustomization("circle", "web", "dependsOn: [{name: circle}]"),
        kustomization("unset", "web", "postBuild: {substituteFrom: [{kind: Secret, name: a}]}"),
        kustomization("one/twin", "web", "targetNamespace: shop"),
        kustomization("two/twin", "web", "targetNamespace: shop"),
        document("GitRepository", "signed", "url: 'https://git.example.com/a', verify: {secretRef: {name: a}}"),
        from("GitRepository", "signed"),
        document("OCIRepository", "keyless", "url: 'oci://registry.example.com/a', verify: {provider: cosign}"),
        from("OCIRepository", "keyless"),
        from("Bucket", "bucket"),
        from("GitRepository", "undefined"),
        kustomization("small", "web", "").replace("kind: Kustomization", "kind: kustomization"),
    ];
    let app = offline(&documents, &format!("=== web/a.yaml\n{}", config_map("a", "${A:=default}")));
    for (name, words) in [
        ("far", "sync/all.yaml:4: `kubeConfig` is not supported"),
        ("missing", "cannot read"),
        ("typed", "spec.suspend must be true or false"),
        ("waiting", "dependsOn names Kustomization/fien"),
        ("circle", "wait for one another"),
        ("unset", "the cluster cannot be asked"),
        ("twin", "in the same cluster and namespace too"),
        ("signed", "`verify` is not supported"),
        ("keyless", "only with the provider cosign and a key"),
        ("bucket", "buckets are not read"),
        ("undefined", "GitRepository/undefined"),
        ("small", "has no kind `kustomization`"),
    ] {
        app.has_problem(name, words);
    }
    app.windlass("apps").fails().stderr_has("did you mean `fine`?");
    assert_eq!(app.rendered("fine")[0]["data"]["key"], "${A:=default}");
    app.windlass("render --app unset").fails().never_says("key: default");
}

#[test]
fn variables_come_from_wherever_the_project_renders_them() {
    let reading = "postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}], substitute: {B: inline}}";
    let documents = [kustomization("apps", "apps", reading), kustomization("first", "first", "")];
    let files = format!(
        "=== apps/a.yaml\n{}=== first/a.yaml\n{}=== second/a.yaml\n{}",
        release("${key}", "values: {a: '${key}', b: '${B}'}"),
        kustomization("second", "second", ""),
        config_map("settings", "late"),
    );
    let app = offline(&documents, &files);
    assert_eq!(app.values_of("late"), json!({"a": "late", "b": "inline"}));
    app.windlass("render --app late --var B=given").succeeds().stdout_has("given");
}

#[test]
fn an_image_keeps_what_it_leaves_out_of_the_kustomizations_own_entry() {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: 'web:1'}]}}";
    for (own, given, want) in [
        ("", "newTag: '2'", "web:2"),
        ("", "newName: mirror", "mirror:1"),
        ("images: [{name: web, newTag: '3'}]", "newName: mirror", "mirror:3"),
        ("images: [{name: web, newName: mirror, digest: 'sha256:aa'}]", "newTag: '2'", "mirror:2"),
        ("images: [{name: web, newTag: '3'}]", "digest: 'sha256:aa'", "web@sha256:aa"),
    ] {
        let files = format!("=== web/a.yaml\n{pod}\n=== web/kustomization.yaml\nresources: [a.yaml]\n{own}\n");
        let app = offline(&[kustomization("web", "web", &format!("images: [{{name: web, {given}}}]"))], &files);
        assert_eq!(app.rendered("web")[0]["spec"]["containers"][0]["image"], want, "{given} over {own}");
    }
}

#[test]
fn variables_are_replaced_by_the_rules_of_flux() {
    let spec = "postBuild: {substitute: {V: '1.10'}}, commonMetadata: {annotations: {word: '${V}'}}";
    let thing = "{apiVersion: example.com/v1, kind: Thing, spec: {a: '${V}'}, \
        metadata: {name: a, labels: {kustomize.toolkit.fluxcd.io/substitute: Disabled}}}";
    let files = format!("=== web/a.yaml\n{thing}\n=== web/B.YAML\n{}", config_map("b", "x"));
    let rendered = offline(&[kustomization("web", "web", spec)], &files).rendered("web");
    assert_eq!(rendered.len(), 1);
    assert_eq!(rendered[0]["spec"], json!({"a": 1.1}));
    assert_eq!(rendered[0]["metadata"]["annotations"], json!({"word": "${V}"}));
}

#[test]
fn files_are_left_out_as_flux_leaves_them_out() {
    let source =
        document("GitRepository", "own", &format!("url: '{}', ref: {{name: HEAD}}, ignore: '/web/b.yaml'", super::URL));
    let documents =
        [source, document("Kustomization", "web", "sourceRef: {kind: GitRepository, name: own}, path: web")];
    let names = ["a", "b", "old/c", "old/keep", ".hidden/d", ".github/e"];
    let files = names.map(|name| format!("=== web/{name}.yaml\n{}", config_map(name.rsplit('/').next().unwrap(), "x")));
    let app =
        offline(&documents, &(files.concat() + "=== .sourceignore\nold/\n=== web/old/.sourceignore\n!keep.yaml\n"));
    let rendered: Vec<_> = app.rendered("web").iter().map(|object| object["metadata"]["name"].clone()).collect();
    assert_eq!(rendered, ["a", "d", "keep"]);
}

#[test]
fn files_of_values_take_the_place_of_the_charts_own() {
    let app = TestApp::offline();
    let server = ChartServer::start(&app);
    let with = |name: &str, spec: &str| document("HelmRelease", name, &format!("chart: {{spec: {{{spec}}}}}"));
    let packed = "chart: chart, sourceRef: {kind: HelmRepository, name: charts}";
    let documents = [
        document("HelmRepository", "charts", &format!("url: '{}'", server.url())),
        with("git", &format!("chart: chart, {OWN}, valuesFiles: [chart/prod.yaml]")),
        with(
            "packed",
            &format!("{packed}, valuesFiles: [values.yaml, prod.yaml, no.yaml], ignoreMissingValuesFiles: true"),
        ),
        with("lacking", &format!("{packed}, valuesFiles: [no.yaml]")),
    ];
    let app = with_entry(app, &documents, "=== chart/values.yaml\n{a: 1, b: 1}\n=== chart/prod.yaml\nb: 2\n");
    server.publish(&app, "chart", "chart", "1.0.0");
    assert_eq!(app.values_of("git"), json!({"b": 2}));
    assert_eq!(app.values_of("packed"), json!({"a": 1, "b": 2}));
    app.windlass("render --app lacking").fails().stderr_has("cannot read chart/no.yaml");
}

#[test]
fn a_chart_in_git_may_give_further_documents() {
    let umbrella = document(
        "HelmRelease",
        "umbrella",
        &format!("chart: {{spec: {{chart: umbrella, {OWN}}}}}, values: {{size: 3}}"),
    );
    let files = format!(
        "=== umbrella/Chart.yaml\n{{apiVersion: v2, name: umbrella, version: 1.0.0}}\n=== umbrella/templates/a.yaml\n{}",
        release("inner", "values: {size: '{{ .Values.size }}'}")
            .replace("}}}", "} } }")
            .replace("}},", "} },")
            .replace("'}}", "'} }"),
    );
    let app = offline(&[umbrella], &files);
    assert_eq!(app.outline(), ["umbrella-release", "inner-release<umbrella-release"]);
    assert_eq!(app.values_of("inner"), json!({"size": "3"}));
}

#[test]
fn an_artifact_is_read_only_with_the_signature_that_its_source_asks_for() {
    let (app, registry) = (TestApp::offline(), Registry::start());
    app.write("out/prod/a.yaml", &config_map("a", "signed"));
    let url = registry.url("shop");
    let digest = app.windlass(&format!("push out {url}:1.2.0 -o json")).succeeds().json()["digest"].clone();
    let cosign = |line: &str| app.program("cosign").env("COSIGN_PASSWORD", "").args(line).succeeds();
    cosign("generate-key-pair");
    let key = json!(std::fs::read_to_string(app.dir().join("cosign.pub")).unwrap());
    let spec = format!("url: '{url}', insecure: true, ref: {{semver: 1.x}}, verify: {{secretRef: {{name: keys}}}}");
    let documents = [
        document("OCIRepository", "shop", &spec),
        document("Kustomization", "shop", "sourceRef: {kind: OCIRepository, name: shop}, path: prod"),
        format!(
            "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: keys, namespace: $APP}}, stringData: {{a.pub: {key}}}}}\n"
        ),
    ];
    app.including("include: [{flux: sync}]").write("sync/all.yaml", &documents.concat());
    app.has_problem("shop", "has no signature");
    let offline = "--key cosign.key --use-signing-config=false --tlog-upload=false --yes";
    cosign(&format!("sign {offline} {}/shop@{}", registry.host, digest.as_str().unwrap()));
    assert_eq!(app.rendered("shop")[0]["data"]["key"], "signed");
}

#[test]
fn a_new_cluster_comes_up_in_a_few_runs_and_no_secret_shows() {
    let documents = [
        kustomization("apps", "apps", "postBuild: {substituteFrom: [{kind: Secret, name: made-later}]}"),
        kustomization("behind", "behind", "dependsOn: [{name: apps}]"),
        kustomization("other", "other", ""),
    ];
    let files = format!(
        "=== apps/a.yaml\n{}=== behind/a.yaml\n{}=== other/a.yaml\n{}",
        release("shop", "values: {word: '${WORD}'}"),
        config_map("behind", "x"),
        config_map("other", "x"),
    );
    let app = with_entry(TestApp::shared(), &documents, &files);
    app.windlass("apply --yes").fails().stderr_has("Secret/made-later").says("not started: it waits for apps");
    assert!(app.try_get("configmap/other").is_some() && app.try_get("configmap/behind").is_none());

    app.kubectl("create secret generic made-later --from-literal=WORD=open-sesame").succeeds();
    app.windlass("render").succeeds().never_says("sesame").stdout_has("hidden");
    app.windlass("diff").run().stdout_has("word").never_says("sesame");
    app.windlass("apply --yes").succeeds().never_says("sesame");
    assert_eq!(app.get("configmap/shop")["data"]["values"], r#"{"word":"open-sesame"}"#);
    app.windlass("plan --exit-code").succeeds();
    assert!(app.try_get("configmap/windlass.apps").is_none(), "a document that holds only documents has no record");
    app.windlass("status shop").succeeds().says("ConfigMap/shop");
}

#[test]
fn a_secret_stays_one_when_a_parent_passes_it_on_and_a_seed_yields_to_the_cluster() {
    let seed = "---\n{apiVersion: v1, kind: Secret, stringData: {WORD: change-me}, \
        metadata: {name: seed, namespace: $APP, annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}}}\n";
    let documents =
        [kustomization("apps", "apps", "postBuild: {substituteFrom: [{kind: Secret, name: seed}]}"), seed.into()];
    let child = kustomization("web", "web", "postBuild: {substitute: {PASSED: '${WORD}'}}");
    let files = format!("=== apps/a.yaml\n{child}=== web/a.yaml\n{}", config_map("web", "${PASSED^^}"));
    let app = with_entry(TestApp::shared(), &documents, &files);
    app.kubectl("create secret generic seed --from-literal=WORD=open-sesame").succeeds();
    app.windlass("diff").run().stdout_has("key: '***'").never_says("SESAME");
    app.windlass("apply --yes").succeeds().never_says("SESAME");
    assert_eq!(app.get("configmap/web")["data"]["key"], "OPEN-SESAME");
}

#[test]
fn the_health_rules_of_a_kustomization_hold_for_its_releases() {
    let checks = "healthChecks: [{apiVersion: v1, kind: ConfigMap, name: shop}], \
        healthCheckExprs: [{apiVersion: v1, kind: ConfigMap, current: 'false', failed: 'true'}]";
    let documents = [
        kustomization("apps", "apps", checks),
        kustomization("behind", "behind", "dependsOn: [{name: apps}], healthChecks: [{kind: Deployment, name: far}]"),
    ];
    let files =
        format!("=== apps/a.yaml\n{}=== behind/a.yaml\n{}", release("shop", "timeout: 1s"), config_map("behind", "x"));
    let app = with_entry(TestApp::shared(), &documents, &files);
    app.windlass("apply --yes").fails().stderr_has("that the Kustomization does not deploy");
    assert!(app.try_get("configmap/shop").is_some() && app.try_get("configmap/behind").is_none());
}

#[test]
fn a_suspended_kustomization_holds_the_apps_of_its_sources() {
    let far = document("Kustomization", "far", "sourceRef: {kind: GitRepository, name: other}");
    let source = document("GitRepository", "other", &format!("url: '{}', ref: {{name: HEAD}}", super::URL));
    let documents =
        [kustomization("sources", "sources", "suspend: true"), far.replace("sourceRef", "path: web, sourceRef")];
    let app = offline(&documents, &format!("=== sources/a.yaml\n{source}=== web/a.yaml\n{}", config_map("a", "x")));
    assert_eq!(app.outline(), ["far held", "sources held"]);
}

#[test]
fn only_flux_itself_is_left_out_and_no_file_beyond_the_repository_is_read() {
    let labels = "labels: {app.kubernetes.io/part-of: flux, app.kubernetes.io/instance: flux-system}";
    let role = |name: &str| {
        format!(
            "---\n{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: {name}, {labels}}}}}\n"
        )
    };
    let outside = TestApp::offline();
    outside.write("text", "private");
    let generator = format!("configMapGenerator: [{{name: a, files: ['{}']}}]", outside.dir().join("text").display());
    let documents = [kustomization("web", "web", "dependsOn: [{name: flux-system}]"), kustomization("spy", "spy", "")];
    let files =
        format!("=== web/a.yaml\n{}{}=== spy/kustomization.yaml\n{generator}\n", role("flux-view"), role("mine"));
    let app = offline(&documents, &files);
    assert_eq!(Vec::from_iter(app.rendered("web").iter().map(|it| &it["metadata"]["name"])), ["mine"]);
    app.has_problem("spy", "leads out of the repository");
}

#[test]
fn a_release_may_skip_the_schema_of_its_chart() {
    let documents = [release("lax", "upgrade: {disableSchemaValidation: true}"), release("strict", "")];
    let app = offline(&documents, "=== chart/values.schema.json\n{\"required\": [\"absent\"]}");
    assert_eq!(app.values_of("lax"), json!({}));
    app.windlass("render --app strict").fails().stderr_has("absent");
}

#[test]
fn a_kustomization_that_loses_its_last_object_prunes_it() {
    let app = with_entry(TestApp::shared(), &[kustomization("web", "web", "")], "");
    app.write("web/a.yaml", &(release("shop", "") + &config_map("beside", "x")));
    app.windlass("apply --yes").succeeds();
    app.get("configmap/beside");
    app.write("web/a.yaml", &release("shop", ""));
    app.windlass("apply --yes").succeeds();
    assert!(app.try_get("configmap/beside").is_none() && app.try_get("configmap/shop").is_some());
    app.windlass("plan --exit-code").succeeds();
}
