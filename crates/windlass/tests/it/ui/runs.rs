//! Runs that last: they can be stopped, end with their server, and hold up no other action.

use super::rig::Ui;
use super::{LIVE_FLAGS, LIVE_SHOP, SHOP};
use crate::fixtures::*;
use crate::support::TestApp;

#[test]
fn a_run_gives_up_its_lock_when_it_is_stopped_or_its_server_is() {
    let app = TestApp::with_shop(&["1"]);
    let mut ui = Ui::start(&app, app.ui());
    let visitor = ui.visitor();
    let begin = |name: &str| {
        app.source("shop", &[deployment(name, "web:1").simulating("ready-after", "1h")]);
        let plan = visitor.get("/plan");
        let run = visitor.begin(&plan);
        app.wait_for(&format!("deployment/{name}"), "/metadata/name", name);
        (run, plan.last_form().1)
    };
    let (run, key) = begin("first");
    visitor.sees(&format!("{SHOP}/release"), "Running");
    visitor.post(&format!("{run}/stop"), &key).ended("Stopped");
    assert_eq!(app.shop_status()["sync"], "Unfinished");

    begin("second");
    assert_eq!(ui.process.interrupt(), Some(0));
    assert_eq!(app.shop_status()["sync"], "Unfinished");
}

#[test]
fn a_soak_can_be_skipped_while_the_pages_own_apply_waits_for_it() {
    let app = TestApp::with_gated_shop("soak: 1h");
    let ui = Ui::start(&app, app.shop("second").ui());
    let visitor = ui.visitor();
    let apply = visitor.begin(&visitor.get("/plan"));
    let offer = visitor.sees(&format!("{LIVE_SHOP}/promote"), "without waiting for the stage before to soak");
    assert_eq!(app.get(LIVE_FLAGS)["data"]["key"], "1");
    visitor.submit(&offer).ended("Succeeded");
    visitor.get(&apply).ended("Succeeded");
    assert_eq!(app.get(LIVE_FLAGS)["data"]["key"], "second");
}
