//! Each action is refused if what its page has shown has moved on.

use serde_json::json;

use super::rig::Ui;
use super::{LIVE_FLAGS, LIVE_SHOP, SHOP};
use crate::fixtures::*;
use crate::support::{Fault, Proxy, TestApp};

#[test]
fn an_apply_or_a_rollback_is_held_to_the_plan_that_was_shown() {
    let app = TestApp::with_shop(&["1"]);
    let ui = Ui::start(&app, app.shop("2").ui());
    let visitor = ui.visitor();
    visitor.sees(SHOP, "ConfigMap/flags");
    for path in ["/plan", &format!("{SHOP}/plan")] {
        app.shop("2");
        let plan = visitor.get(path);
        app.shop("3");
        visitor.submit(&plan).ended("Refused").has("the sources have changed");
    }
    let with_password = |value| app.source("shop", &[config_map("flags", "3"), secret("db", value)]);
    with_password("hunter2hunter2");
    let plan = visitor.get("/plan");
    with_password("swordfish99");
    visitor.submit(&plan).ended("Refused").has("the sources have changed");
    let plan = visitor.get("/plan");
    app.patch("configmap/flags", json!({"data": {"key": "edited"}}));
    visitor.submit(&plan).ended("Refused").has("the plan no longer holds");
    assert_eq!(app.flag(), "edited");

    // A second click leads to the first one's run.
    let plan = visitor.get("/plan");
    visitor.submit(&plan).ended("Succeeded");
    let rollback = visitor.get(&format!("{SHOP}/rollback"));
    app.shop("4").windlass("apply --yes").succeeds();
    visitor.submit(&plan).ended("Succeeded");
    visitor.submit(rollback.has("to revision 1")).ended("Refused").has("the plan no longer holds");
    assert_eq!(app.flag(), "4");
}

#[test]
fn an_apply_does_not_delete_what_has_left_the_project_since_its_plan() {
    let app = TestApp::with_shop(&["1"]);
    let both = [json!({"name": "shop"}), json!({"name": "mail"})];
    app.source("mail", &[config_map("mail", "")]).project(&both).windlass("apply --yes").succeeds();
    let ui = Ui::start(&app, app.shop("2").ui());
    let visitor = ui.visitor();
    let plan = visitor.get("/plan");
    let file = app.project(&both[..1]).dir().join("windlass.yaml");
    app.write("windlass.yaml", &format!("{}pruneApps: true\n", std::fs::read_to_string(file).unwrap()));
    visitor.submit(&plan).ended("Refused");
    assert!(app.flag() == "1" && app.try_get("configmap/mail").is_some());
}

/// Starts a server, and a second one that goes on showing the cluster as it is now. Both take the same forms.
fn current_and_lagging(app: &TestApp, path: &str, words: &str) -> ([Ui; 2], Proxy) {
    let proxy = Proxy::start(app, |request| if request.is_watch() { Fault::Stall } else { Fault::None });
    let current = Ui::start(app, app.ui());
    let mut lagging = Ui::start(app, app.ui().through(&proxy).env("WINDLASS_UI_TOKEN", current.token()));
    lagging.address += &format!("?token={}", current.token());
    lagging.visitor().sees(path, words);
    ([current, lagging], proxy)
}

/// Sends the form that `path` has while it shows `words`, once `move_on` has led to a page that shows `later`.
#[track_caller]
fn assert_refused_after(app: &TestApp, path: &str, [words, later]: [&str; 2], move_on: impl FnOnce()) {
    let (servers, _proxy) = current_and_lagging(app, path, words);
    let [current, lagging] = servers.each_ref().map(Ui::visitor);
    let shown = current.sees(path, words);
    move_on();
    current.sees(path, later);
    current.submit(&shown).is(409).has("Nothing was changed");
    lagging.submit(&shown).has("moved on");
}

#[test]
fn a_promotion_is_of_one_step_and_an_abort_of_one_canary() {
    let app = TestApp::shared();
    let steps = json!([{"setWeight": 25}, {"pause": {}}, {"setWeight": 50}, {"pause": {}}]);
    let release = |image| app.shop_with_canary(image, steps.clone(), &[]).windlass("apply --yes").run();
    app.project(&[json!({"name": "shop"})]);
    release("web:1").exits(0);
    release("web:2").exits(3);
    assert_refused_after(&app, &format!("{SHOP}/promote"), ["step 2/4", "step 4/4"], || {
        app.windlass("promote shop").run().exits(3);
    });
    assert_eq!(app.stable_image(), "web:1");
    assert_refused_after(&app, &format!("{SHOP}/abort"), ["step 4/4", "step 2/4"], || {
        release("web:3").exits(3);
    });
    assert_eq!(app.shop_status()["sync"], "Paused");
}

#[test]
fn an_approval_is_of_the_release_that_was_shown() {
    let app = TestApp::with_gated_shop("approval: manual");
    app.shop("second").windlass("apply --yes").run().exits(3);
    assert_refused_after(&app, &format!("{LIVE_SHOP}/promote"), ["second", "third"], || {
        app.shop("third").windlass("apply --yes").run().exits(3);
    });
    app.windlass("apply --yes").run().exits(3);
    assert_eq!(app.get(LIVE_FLAGS)["data"]["key"], "1");
}

#[test]
fn neither_suspend_nor_resume_overrules_a_suspension_that_was_not_shown() {
    let app = TestApp::with_shop(&["1"]);
    let suspend = |reason| drop(app.windlass("suspend shop --reason").arg(reason).succeeds());
    let words = ["Agents leave the app alone", "incident-1"];
    assert_refused_after(&app, &format!("{SHOP}/suspend"), words, || suspend("incident-1"));
    assert_refused_after(&app, &format!("{SHOP}/resume"), ["incident-1", "incident-2"], || suspend("incident-2"));
    app.windlass("status shop").succeeds().stdout_has("incident-2");
}
