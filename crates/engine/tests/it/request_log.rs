//! The log of requests, and the mask that keeps secret values in names out of it.

use std::time::Duration;

use serde_json::json;
use tokio_util::sync::CancellationToken;
use windlass_engine::{CanaryCommand, Cluster, Lock, Outcome, Timing};
use windlass_plan::{App, Goal, Manifests, NameMask, Options, Request};

use crate::log;
use crate::server::{NAMESPACE, Server};

const SECRET: &str = "hunter2hunter2";
const TIMING: Timing = Timing { timeout: Duration::from_secs(60), settle: Duration::ZERO };

/// Returns what was logged since the last call, after checking that it shows the masked name and not the secret.
#[track_caller]
fn masked_log() -> String {
    let text = log::take();
    assert!(text.contains("/configmaps/db-*** "), "{text}");
    assert!(!text.contains(SECRET) && !text.contains('?'), "{text}");
    text
}

fn one_object(kind: &str, name: &str, secret_values: &[&str]) -> Manifests {
    let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
    let secret_values = secret_values.iter().map(|value| (*value).to_owned()).collect();
    Manifests { objects: vec![object.into()], secret_values, ..Manifests::default() }
}

async fn apply(cluster: &Cluster, request: &Request, manifests: &Manifests) {
    let planned = windlass_engine::plan(cluster, request, manifests).await.unwrap();
    let lock = Lock::acquire(cluster, &request.app, TIMING.timeout, &drop).await.unwrap();
    let summary = planned.execute(cluster, Some(&lock), TIMING, &CancellationToken::new(), &drop).await;
    lock.release().await;
    assert_eq!(summary.outcome, Outcome::Succeeded, "{summary:?}");
}

#[tokio::test]
async fn the_mask_knows_a_secret_name_before_the_first_request_for_it() {
    let server = Server::start().await;
    let cluster = server.connection.open().await.unwrap();
    // Each operation starts with a mask that knows nothing, as in a process of its own.
    let fresh = || cluster.masking(&NameMask::default());
    let app = App::new("web", NAMESPACE).unwrap();
    let request = |goal| Request::new(app.clone(), goal, Options::default());
    let manifests = one_object("ConfigMap", &format!("db-{SECRET}"), &[SECRET]);

    apply(&fresh(), &request(Goal::Apply), &manifests).await;
    let text = masked_log();
    assert!(text.contains("verb=GET path=/api/v1/namespaces/shop/configmaps/db-*** status=404 ms="), "{text}");
    assert!(text.contains("verb=PATCH path=/api/v1/namespaces/shop/configmaps/db-*** status=200 ms="), "{text}");

    let revision = format!("{}.v1.0", app.record_name());
    windlass_engine::plan(&fresh(), &request(Goal::Apply), &manifests).await.unwrap();
    assert!(!masked_log().contains(&revision), "an unchanged app needs no revision");

    let mask = NameMask::default();
    let status = windlass_engine::status(&cluster.masking(&mask), &app).await.unwrap();
    assert!(masked_log().contains(&revision));
    assert_eq!(status.masked(&mask).objects[0].id.name, "db-***");

    // The other object is of another kind, so that the ConfigMap is asked for by name and not in a list.
    let without_secret_value = one_object("Secret", "other", &[]);
    for goal in [Goal::Apply, Goal::Delete, Goal::Forget] {
        windlass_engine::plan(&fresh(), &request(goal), &without_secret_value).await.unwrap();
        assert!(masked_log().contains(&revision), "{goal:?}");
    }

    // An object that is not pruned outlives the revision that named it.
    let keeping = Request::new(app.clone(), Goal::Apply, Options { no_prune: true, ..Options::default() });
    apply(&fresh(), &keeping, &one_object("Secret", "other", &[SECRET])).await;
    masked_log();
    let status = windlass_engine::status(&fresh(), &app).await.unwrap();
    assert_eq!(status.objects.len(), 2);
    masked_log();
}

#[tokio::test]
async fn a_command_gets_through_with_names_masked_when_the_revision_cannot_be_read() {
    let server = Server::start().await;
    let cluster = server.connection.open().await.unwrap();
    let app = App::new("web", NAMESPACE).unwrap();
    let name = format!("web-{SECRET}");
    let rollout = json!({"apiVersion": "argoproj.io/v1", "kind": "Rollout", "metadata": {"name": name}, "spec": {"paused": true}});
    let manifests = Manifests { objects: vec![rollout.into()], ..one_object("ConfigMap", "unused", &[SECRET]) };
    let request = Request::new(app.clone(), Goal::Apply, Options { no_wait: true, ..Options::default() });
    apply(&cluster, &request, &manifests).await;

    for code in [500, 403] {
        server.fail(&format!("/api/v1/namespaces/shop/secrets/{}.v1.0", app.record_name()), code);
        log::take();
        let mask = NameMask::default();
        let sent =
            windlass_engine::send_command(&cluster.masking(&mask), &app, CanaryCommand::Promote, None).await.unwrap();
        let result = sent.finish(None, TIMING, &CancellationToken::new(), &drop).await.unwrap();
        assert_eq!(mask.id(&result.rollouts[0]).name, "***");
        let text = log::take();
        assert!(
            text.contains("verb=PATCH path=/apis/argoproj.io/v1/namespaces/shop/rollouts/*** status=200"),
            "{text}"
        );
        assert!(!text.contains(SECRET), "{text}");
    }
}
