//! The crate `deploy`, called as a front end other than the command line would call it.

use futures::StreamExt;
use serde_json::{Value, json};
use windlass_deploy::{
    Approval, CancellationToken, Choices, Clusters, Connection, Deployer, Intent, Outcome, Overrides, Project,
    RunPolicy,
};

use crate::support::TestApp;

const SECRET: &str = "k7wq2zmx9hd4tnv8";

/// A deployer for a project whose one object has a Secret's value in its name.
fn deployer(app: &TestApp) -> Deployer {
    app.kubectl(&format!("create secret generic vars --from-literal=HOOK={SECRET}")).succeeds();
    app.manifests("{apiVersion: v1, kind: ConfigMap, metadata: {name: \"hook-${HOOK}\"}}");
    let file = app.write(
        "windlass.yaml",
        "apiVersion: windlass.dev/v1
kind: Project
apps:
- {name: shop, source: manifests, varsFrom: [{kind: Secret, name: vars}], targets: [{name: eu, namespace: $APP}]}",
    );
    let connection = Connection { kubeconfig: Some(app.cluster().kubeconfig().into()), ..Connection::default() };
    let project = Project::read(&file, &file, &app.name).unwrap();
    Deployer::new(project, &Clusters::new(connection, None), Overrides::default())
}

/// Plans and runs an apply on a thread of the runtime, and gives its events as JSON and its outcome.
fn apply_on_another_thread(deployer: Deployer, stop: CancellationToken) -> (Vec<Value>, Outcome) {
    let caller = std::thread::current().id();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let task = runtime.spawn(async move {
        assert_ne!(std::thread::current().id(), caller);
        let Ok(proposal) = deployer.plan(Intent::Apply(Choices::default())).await else { panic!("no plan") };
        let mut run = deployer.run(proposal, RunPolicy::new(Approval::Given), stop);
        let mut events = Vec::new();
        while let Some(envelope) = run.next().await {
            events.push(json!(envelope));
        }
        (events, run.finish().await.outcome())
    });
    runtime.block_on(task).unwrap()
}

#[test]
fn a_run_on_another_thread_gives_masked_events_through_to_its_end() {
    let app = TestApp::shared();
    let (events, outcome) = apply_on_another_thread(deployer(&app), CancellationToken::new());

    assert_eq!(outcome, Outcome::Succeeded);
    app.get(&format!("configmap/hook-{SECRET}"));
    let names: Vec<_> = events.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert_eq!(names, ["projectPlan", "started", "stage", "done", "finished", "projectFinished"]);
    assert!(!json!(events).to_string().contains(SECRET), "{events:?}");
    let finished = &events[4];
    assert_eq!(finished["changed"][0]["name"], "hook-***");
    assert_eq!([&finished["app"], &finished["target"]], ["shop", "eu"]);
    assert!(events.iter().all(|event| event["time"].is_string()));
}

#[test]
fn a_run_whose_token_is_cancelled_writes_nothing() {
    let app = TestApp::shared();
    let stop = CancellationToken::new();
    stop.cancel();
    let (events, outcome) = apply_on_another_thread(deployer(&app), stop);

    assert_eq!(outcome, Outcome::Interrupted);
    assert_eq!(events.last().unwrap()["event"], "error");
    assert!(app.try_get("configmap/windlass.shop").is_none());
}
