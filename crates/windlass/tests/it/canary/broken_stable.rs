//! A canary whose stable pods are broken is mended by applying a fix.

use serde_json::json;

use super::{by_alb, by_ratio, deployments, half_then_pause, shop, web, weight};
use crate::fixtures::{Edit, config_map, documents};
use crate::support::TestApp;

/// An app at `web:1`, none of whose pods can start any more.
fn broken(canary: &[serde_json::Value]) -> TestApp {
    let app = TestApp::shared();
    app.kubectl_apply(&documents(&[config_map("outside", "")]));
    let first = web("web:1").in_container("envFrom", json!([{"configMapRef": {"name": "outside"}}]));
    app.objects(&shop(first, "old", canary)).apply().succeeds();
    app.kubectl("delete configmap outside").succeeds();
    app.kubectl("delete pods --all").succeeds();
    app.wait_for("deployment/web", "/status/unavailableReplicas", 2);
    app
}

#[test]
fn a_second_fix_takes_over_the_pods_of_the_first() {
    let canary = [by_ratio("web", half_then_pause())];
    let app = broken(&canary);
    app.objects(&shop(web("web:2"), "old", &canary)).apply().run().exits(3);
    let serving = app.uid("deployment/web-canary");
    app.objects(&shop(web("web:3"), "old", &canary)).apply().run().exits(3);
    assert_eq!(deployments(&app), ["web web:1 x1", "web-canary web:3 x1"]);
    assert_eq!(app.uid("deployment/web-canary"), serving);
    app.windlass("promote $APP -n $APP").succeeds();
    assert_eq!(deployments(&app), ["web web:3 x2"]);
}

#[test]
fn a_canary_that_has_all_the_traffic_keeps_it_until_a_fix_is_promoted() {
    let canary = [by_alb(json!([{"setWeight": 100}, {"pause": {}}]))];
    let app = broken(&canary);
    app.objects(&shop(web("web:2"), "old", &canary)).apply().run().exits(3);
    let gentler = [by_alb(half_then_pause())];
    app.objects(&shop(web("web:3"), "new", &gentler)).apply().run().exits(3);
    assert_eq!(deployments(&app), ["web web:1 x2", "web-canary web:3 x2"]);
    assert_eq!(weight(&app), 100);
    app.windlass("promote $APP -n $APP").succeeds();
    assert_eq!((deployments(&app), weight(&app)), (vec!["web web:3 x2".into()], json!(0)));
}

#[test]
fn neither_a_fix_that_fails_nor_a_rollback_takes_the_traffic_from_the_only_pods_that_serve() {
    let canary = [by_alb(half_then_pause())];
    let app = broken(&canary);
    app.objects(&shop(web("web:2"), "old", &canary)).apply().run().exits(3);
    let crashing = web("web:3").simulating("exit-code", "1").simulating("back-off", "100ms");
    app.objects(&shop(crashing, "old", &canary)).apply().run().exits(4).stderr_has("keep their traffic");
    for _ in 0..2 {
        app.windlass("rollback $APP -n $APP --yes --timeout 2s").fails();
        assert_eq!(weight(&app), 50);
        assert_eq!(app.get("deployment/web-canary")["status"]["availableReplicas"], 1);
    }

    let gentler = [by_alb(json!([{"setWeight": 10}, {"pause": {}}]))];
    app.objects(&shop(web("web:4"), "old", &gentler)).apply().run().exits(3);
    assert_eq!(
        (deployments(&app), weight(&app)),
        (vec!["web web:1 x2".into(), "web-canary web:4 x1".into()], json!(50))
    );
}

#[test]
fn a_fix_without_a_canary_removes_the_earlier_one() {
    let canary = [by_ratio("web", half_then_pause())];
    let app = broken(&canary);
    app.objects(&shop(web("web:2"), "old", &canary)).apply().run().exits(3);
    app.deploy(&shop(web("web:3"), "old", &[]), "");
    assert_eq!(deployments(&app), ["web web:3 x2"]);
}

#[test]
fn a_stable_deployment_that_was_deleted_comes_back_with_any_way_out_of_the_canary() {
    let ways_out = [
        ("apply manifests --app $APP --yes", "web web:3 x2"),
        ("promote $APP", "web web:2 x2"),
        ("rollback $APP --yes", "web web:1 x2"),
    ];
    for canary in [by_ratio("web", half_then_pause()), by_alb(half_then_pause())].map(|canary| [canary]) {
        for (command, want) in ways_out {
            let app = super::deployed(&canary);
            app.objects(&shop(web("web:2"), "old", &canary)).apply().run().exits(3);
            app.kubectl("delete deployment web").succeeds();
            app.objects(&shop(web("web:3"), "old", &canary));
            app.windlass(&format!("{command} -n $APP --timeout 30s")).succeeds();
            assert_eq!(deployments(&app), [want], "{command}");
        }
    }
}
