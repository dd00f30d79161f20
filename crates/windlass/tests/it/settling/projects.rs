//! What waits for an app that is settling, under `apply` and under the agent.

use serde_json::json;

use super::{crash, run_until};
use crate::fixtures::*;
use crate::support::{Outcome, TestApp, eventually};

/// `db` settles without end. `web` depends on it and never becomes ready, and `late` is in a later stage.
pub(crate) fn chain() -> TestApp {
    let app = TestApp::shared();
    app.source("db", &[deployment("db", "db:1")]);
    app.source("web", &[deployment("web", "web:1").simulating("ready-after", "never")]);
    app.source("late", &[config_map("late", "1")]);
    app.project(&[
        json!({"name": "db", "settle": "1h"}),
        json!({"name": "web", "dependsOn": ["db"]}),
        json!({"name": "late", "dependsOn": ["db"], "targets": [{"name": "prod", "stage": 2}]}),
    ]);
    app
}

#[test]
fn a_dependent_starts_at_once_and_a_failure_stops_it_but_a_later_stage_waits() {
    let app = chain();
    let run = run_until(app.windlass("apply --yes").without_env("WINDLASS_SETTLE"), "Seeing that Deployment/db");
    eventually("the dependent has started", || app.try_get("deployment/web"));
    crash(&app, "db");
    Outcome::of(run).exits(1).stderr_has("the run was stopped: db, which it waits for, has failed");
    assert_eq!(app.try_get("configmap/late"), None);
}
