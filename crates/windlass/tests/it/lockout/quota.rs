//! How many revisions are kept: under a quota on Secrets, and with `--history-max`.

use serde_json::{Value, json};

use crate::fixtures::*;
use crate::support::TestApp;

fn quota(secrets: u32) -> Value {
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "few"},
        "spec": {"hard": {"secrets": secrets.to_string()}}})
}

impl TestApp {
    fn with_room_for(secrets: u32) -> Self {
        let app = Self::shared();
        app.kubectl_apply(&quota(secrets).to_string());
        app.wait_for("resourcequota/few", "/status/used/secrets", "0");
        app
    }

    /// The revisions that the record names, which must be those that are stored.
    #[track_caller]
    fn kept_revisions(&self) -> Vec<u64> {
        let history = self.windlass("history $APP -n $APP -o json").succeeds().json();
        let named: Vec<_> = items(&history["revisions"]).filter_map(|it| it["revision"].as_u64()).collect();
        assert_eq!(named, self.stored_revisions());
        named
    }
}

#[test]
fn old_revisions_make_room_for_new_ones_and_for_the_apps_secrets() {
    let app = TestApp::with_room_for(5);
    for number in 1..=4 {
        app.deploy(&[config_map("settings", &number.to_string())], "");
    }
    app.deploy(&[config_map("settings", "5")], "").says("revision 1 is no longer kept");
    assert_eq!(app.kept_revisions(), [2, 3, 4, 5]);

    app.deploy(&[config_map("settings", "6"), secret("a", "")], "").stdout_has("old revisions will make room");
    assert_eq!(app.kept_revisions(), [4, 5, 6]);
}

#[test]
fn the_last_completed_revision_never_makes_room_and_a_failed_one_does_for_its_fix() {
    let app = TestApp::with_room_for(3);
    app.deploy(&[config_map("settings", "1")], "");
    app.objects(&[config_map("settings", "2"), job("check").simulating("exit-code", "1")]).apply().fails();
    app.objects(&[config_map("settings", "3"), secret("a", "")]).apply().fails().stderr_has("Secret/a");
    assert_eq!(app.kept_revisions(), [1, 2]);
    app.deploy(&[config_map("settings", "3")], "");
    assert_eq!(app.kept_revisions(), [1, 3]);
}

#[test]
fn an_app_can_raise_its_own_quota_when_that_is_full() {
    let app = TestApp::shared();
    app.deploy(&[quota(2)], "");
    app.wait_for("resourcequota/few", "/status/used/secrets", "2");
    app.deploy(&[quota(9)], "");
    assert_eq!(app.kept_revisions(), [1, 2]);
}

#[test]
fn a_canary_can_be_promoted_when_the_quota_is_full() {
    let app = TestApp::with_room_for(4);
    let web = |image, setting| {
        [deployment("web", image).with("/spec/replicas", 2), service("web"), paused_canary(), config_map("a", setting)]
    };
    app.deploy(&web("web:1", "1"), "");
    app.deploy(&web("web:1", "2"), "");
    app.objects(&web("web:2", "2")).apply().run().exits(3);
    app.windlass("promote $APP -n $APP").succeeds();
    assert_eq!(app.stored_revisions(), [2, 3]);
}

#[test]
fn history_max_bounds_the_history() {
    let app = TestApp::shared();
    for (number, limit, want) in [(1, 2, &[1][..]), (2, 2, &[1, 2]), (3, 2, &[2, 3]), (4, 1, &[4])] {
        app.deploy(&[config_map("settings", &number.to_string())], &format!("--history-max {limit}"));
        assert_eq!(app.kept_revisions(), want);
    }
}
