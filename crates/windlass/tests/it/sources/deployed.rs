//! Each kind of source, all the way to a cluster.

use super::chart_server::ChartServer;
use super::example;
use crate::support::TestApp;

#[test]
fn a_chart_keeps_its_random_password_from_install_to_delete() {
    let app = TestApp::shared();
    let server = ChartServer::start(&app);
    let run = |command: &str, flags: &str| {
        app.windlass(&format!("{command} guestbook --repo {} --app $APP -n $APP {flags}", server.url()))
    };
    let mut passwords = Vec::new();
    for (version, replicas) in [("0.1.0", 1), ("0.2.0", 2)] {
        server.publish(&app, example("helm/guestbook"), "guestbook", version);
        let flags = format!("--version {version} --set replicas={replicas}");
        run("apply --yes", &flags).succeeds();
        run("plan --exit-code", &flags).succeeds();
        assert_eq!(app.get("deployment/$APP")["status"]["readyReplicas"], replicas);
        passwords.push(app.get("secret/$APP")["data"]["password"].as_str().unwrap().to_owned());
    }
    assert_eq!(passwords[0], passwords[1]);
    app.delete().succeeds();
    assert_eq!(app.try_get("secret/$APP"), None);
}

#[test]
fn the_plain_example_becomes_healthy() {
    let app = TestApp::shared();
    app.windlass("apply --yes --app $APP -n $APP").arg(example("plain")).succeeds();
    assert_eq!(app.get("deployment/hello")["status"]["readyReplicas"], 2);
    app.delete().succeeds();
}

#[test]
fn the_jsonnet_example_goes_to_its_environments_namespace() {
    let app = TestApp::without_namespace(crate::support::Cluster::shared());
    let run = |command: &str| {
        app.windlass(command).args("-n shop-staging --app").arg(&app.name).arg(example("jsonnet/environments/staging"))
    };
    run("apply --yes").succeeds();
    run("plan --exit-code").succeeds();
    app.kubectl("get -n shop-staging deployment/shop").succeeds().stdout_has("1/1");
    app.windlass("delete $APP -n shop-staging --yes").succeeds();
}

#[test]
fn a_chart_within_a_kustomization_keeps_its_random_password() {
    let app = TestApp::shared();
    app.write("manifests/kustomization.yaml", "helmCharts: [{name: c, releaseName: r}]");
    app.write("manifests/charts/c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
    app.write("manifests/charts/c/values.yaml", "{}");
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {password: x{{ randAlpha 20 }} }";
    app.write("manifests/charts/c/templates/secret.yaml", secret);
    app.apply().args("--enable-helm").succeeds();
    app.plan().args("--enable-helm --exit-code").succeeds();
}

#[test]
fn an_object_at_the_limit_of_nesting_is_applied() {
    let app = TestApp::shared();
    let data = "{a: ".repeat(199) + "1" + &"}".repeat(199);
    app.manifests(&format!(
        "apiVersion: apps/v1\nkind: ControllerRevision\nmetadata: {{name: deep}}\nrevision: 1\ndata: {data}"
    ));
    app.apply().succeeds();
    app.plan().args("--exit-code").succeeds();
    app.delete().succeeds();
}
