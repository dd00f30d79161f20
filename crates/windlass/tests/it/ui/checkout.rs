//! The page beside a checkout that is edited, broken, or ahead of the cluster.

use serde_json::json;

use super::SHOP;
use super::rig::Ui;
use crate::fixtures::*;
use crate::support::TestApp;

#[test]
fn a_failed_release_can_be_tried_again_and_a_plan_shows_what_it_creates() {
    let app = TestApp::with_shop(&["1"]);
    let crashing = deployment("web", "web:7").simulating("exit-code", "1").simulating("back-off", "100ms");
    let ui = Ui::start(&app, app.source("shop", &[config_map("flags", "1"), crashing]).ui());
    let visitor = ui.visitor();
    let plan = visitor.get("/plan");
    let whole = plan.lacks("web:7").links().into_iter().find(|link| link.ends_with("diff=on")).unwrap();
    visitor.get(&whole).has("image: web:7");

    visitor.submit(&plan).ended("Failed");
    for path in ["/plan", &format!("{SHOP}/plan")] {
        assert_eq!(visitor.get(path).has("Revision 2 has failed; an apply tries it again").forms().len(), 1);
    }
}

#[test]
fn a_broken_checkout_does_not_block_a_rollback() {
    let app = TestApp::with_shop(&["1", "2"]);
    let ui = Ui::start(&app, app.ui());
    let visitor = ui.visitor();
    visitor.sees(SHOP, "ConfigMap/flags");
    app.write("windlass.yaml", "apps: [");
    visitor.sees("/", "windlass.yaml:");
    visitor.submit(&visitor.get(&format!("{SHOP}/rollback"))).ended("Succeeded");
    assert_eq!(app.flag(), "1");
}

#[test]
fn an_app_that_is_added_without_a_newer_project_file_appears_with_the_next_plan() {
    let app = TestApp::with_shop(&["1"]);
    let ui = Ui::start(&app, app.ui());
    let visitor = ui.visitor();
    visitor.sees(SHOP, "ConfigMap/flags");
    // The file keeps its time, as it does when only a document that it includes has changed.
    let file = std::fs::File::open(app.dir().join("windlass.yaml")).unwrap();
    let time = file.metadata().unwrap().modified().unwrap();
    app.source("mail", &[config_map("mail", "")]).project(&[json!({"name": "shop"}), json!({"name": "mail"})]);
    file.set_modified(time).unwrap();

    visitor.submit(&visitor.get("/plan")).ended("Succeeded");
    visitor.sees("/apps/$APP/mail", "ConfigMap/mail");
}
