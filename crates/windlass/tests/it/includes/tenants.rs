//! The settings that restrict a tenant: an account to impersonate, Flux's lockdown, and an AppProject.

use super::{URL, application, config_map, kustomization};
use crate::support::TestApp;

const OUTSIDE: &str = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: $APP, namespace: kube-public}}\n";

fn with_tenant() -> TestApp {
    let app = TestApp::shared();
    app.kubectl("create serviceaccount tenant").succeeds();
    app.kubectl("create rolebinding tenant --clusterrole=cluster-admin --serviceaccount=$APP:tenant").succeeds();
    app.wait_until_allowed("create configmaps --as system:serviceaccount:$APP:tenant");
    app
}

#[test]
fn an_account_is_impersonated_for_its_objects_and_for_the_documents_that_it_gives() {
    let app = with_tenant();
    app.including("include: [{flux: sync}]")
        .write("sync/a.yaml", &kustomization("team", "team", "serviceAccountName: tenant"));
    app.write("team/a.yaml", &config_map("own", "x"));
    app.windlass("apply --yes").succeeds();
    app.windlass("history team -o json").succeeds().stdout_has(":tenant");

    app.write("team/b.yaml", OUTSIDE);
    app.windlass("apply --yes").fails().says(":tenant");

    // Flux would not let the tenant create a Kustomization in another namespace, where it has no account to act as.
    app.write("team/b.yaml", &kustomization("kube-public/escape", "escape", "targetNamespace: $APP"));
    app.write("escape/a.yaml", &config_map("escaped", "x"));
    app.windlass("apply --yes").fails().stderr_has("may not create it");
    assert!(app.try_get("configmap/escaped").is_none() && app.try_get("configmap/$APP -n kube-public").is_none());
}

#[test]
fn what_a_tenant_could_not_create_reaches_no_other_app() {
    let app = with_tenant();
    let settings = |value: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: $APP, namespace: kube-public}}, data: {{V: {value}}}}}\n"
        )
    };
    let more = "targetNamespace: $APP, postBuild: {substituteFrom: [{kind: ConfigMap, name: $APP}]}";
    let documents =
        kustomization("team", "team", "serviceAccountName: tenant") + &kustomization("kube-public/host", "host", more);
    app.including("include: [{flux: sync}]").files(&format!(
        "=== sync/a.yaml\n{documents}=== team/a.yaml\n{}=== host/a.yaml\n{}",
        settings("tenant"),
        config_map("host", "${V}")
    ));
    app.windlass("apply --yes --app host").fails().stderr_has("may not create it");
    app.write("sync/b.yaml", &settings("host"));
    app.windlass("apply --yes --app host").succeeds();
    assert_eq!(app.get("configmap/host")["data"]["key"], "host");

    let url = format!("url: '{URL}', ref: {{name: HEAD}}");
    app.write("team/a.yaml", &super::document("GitRepository", "flux-system/flux-system", &url));
    app.windlass("apply --yes --app host").fails().stderr_has("create gitrepositories");
}

#[test]
fn a_project_that_may_lie_in_a_broken_source_does_not_count_as_absent() {
    let app = TestApp::offline();
    let project = "{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: teams}, spec: {}}";
    let documents = application("projects", "path: projects", "") + &application("web", "path: web", "project: team");
    app.including("include: [{argocd: argo}]").files(&format!(
        "=== argo/a.yaml\n{documents}=== web/a.yaml\n{}=== projects/a.yaml\n{project}",
        config_map("a", "x")
    ));
    app.windlass("apps").succeeds().stderr_has("has no AppProject team").stderr_has("did you mean `teams`?");
    app.write("projects/a.yaml", &project[1..]);
    app.has_problem("web", "its AppProject team is not known");
}

#[test]
fn the_flags_that_lock_flux_down_hold() {
    let app = with_tenant();
    let controller = |flags: &str| {
        format!(
            "---\n{{apiVersion: apps/v1, kind: Deployment, spec: {{template: {{spec: {{containers: [{{args: [{flags}]}}]}}}}}}, metadata: \
             {{name: kustomize-controller, labels: {{app.kubernetes.io/part-of: flux, app.kubernetes.io/instance: a}}}}}}\n"
        )
    };
    let with_flags = |flags: &str| app.write("sync/a.yaml", &(kustomization("team", "team", "") + &controller(flags)));
    app.including("include: [{flux: sync}]").write("team/a.yaml", OUTSIDE);
    with_flags("--default-service-account=tenant");
    app.write("team/lift.yaml", &controller("--no-remote-bases").replace("metadata: {", "metadata: {namespace: a, "));
    app.windlass("apply --yes").fails().says(":tenant");
    with_flags("--no-cross-namespace-refs=true");
    app.has_problem("team", "--no-cross-namespace-refs");
    with_flags("--no-remote-bases=true");
    app.write("team/kustomization.yaml", "resources: ['https://git.invalid/a//b']");
    app.has_problem("team", "--no-remote-bases");
}

#[test]
fn an_app_project_limits_sources_destinations_and_objects_wherever_it_is_written() {
    let app = TestApp::shared();
    let project = format!(
        "{{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {{name: team, namespace: argocd}}, spec: {{sourceRepos: ['{URL}'], \
         destinations: [{{server: '*', namespace: $APP}}], namespaceResourceBlacklist: [{{group: policy, kind: '*'}}, {{group: networking.k8s.io, kind: '*'}}]}}}}"
    );
    let documents = [
        application("fine", "path: fine", "project: team"),
        application("source", "repoURL: 'https://git.invalid/other', path: a", "project: team"),
        application("place", "path: fine", "project: team, destination: {name: in-cluster, namespace: kube-public}"),
        application("object", "path: object", "project: team"),
        application("parent", "path: parent", "project: team"),
        application("custom", "path: custom", "project: team"),
    ];
    app.including("include: [{argocd: argo}]").files(&format!(
        "=== argo/a.yaml\n{}=== by-hand/project.yaml\n{project}\n=== fine/a.yaml\n{}=== object/a.yaml\n{OUTSIDE}=== parent/a.yaml\n{}\
         === custom/a.yaml\n{{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {{name: a}}, spec: {{podSelector: {{}}}}}}\n",
        documents.concat(),
        config_map("fine", "x"),
        application("escape", "path: object", "project: default"),
    ));
    for (name, words) in [
        ("source", "does not allow the source https://git.invalid/other"),
        ("place", "does not allow the namespace `kube-public`"),
        ("object", "in kube-public"),
        ("parent", "does not allow Application/escape in argocd"),
    ] {
        app.has_problem(name, words);
    }
    app.windlass("apply --yes").fails().stderr_has("does not allow NetworkPolicy/a");
    assert!(app.try_get("configmap/fine").is_some() && app.try_get("networkpolicy/a").is_none());
    assert!(app.try_get("configmap/$APP -n kube-public").is_none());
}
