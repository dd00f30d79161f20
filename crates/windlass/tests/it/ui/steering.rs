//! Each action in a real browser, with its effect in the cluster.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::Notify;

use super::browser::Browser;
use super::rig::Ui;
use super::viewing::PHONE;
use super::{LIVE_FLAGS, MARKUP, SHOP};
use crate::canary::analysis::{serve, template};
use crate::support::{Fault, Proxy, TestApp};

impl Browser {
    /// Waits for a page that shows `words`, and presses the first button of its form.
    #[track_caller]
    fn confirm(&self, words: &str) -> &Self {
        self.presents(words).click_on("form[method=post] button")
    }

    /// Waits until the run on the page has ended so.
    #[track_caller]
    fn ends(&self, outcome: &str) -> &Self {
        let heading = "document.querySelector('h1').textContent";
        self.holds(&format!("location.pathname.startsWith('/runs/') && {heading}.endsWith('{outcome}')"))
            .presents(outcome)
    }
}

#[test]
fn a_release_is_applied_approved_rolled_back_suspended_and_resumed() {
    let app = TestApp::with_gated_shop("approval: manual");
    let live = || app.get(LIVE_FLAGS)["data"]["key"].take();
    let (proxy, go_on) = (Proxy::plain(&app), Arc::new(Notify::new()));
    let ui = Ui::start(&app, app.shop("second").ui().through(&proxy));
    let browser = Browser::start();
    browser.resize(PHONE.0, PHONE.1).open(&ui.address).click("Plan").shows("second");

    // The run is held at its lock until its tab is closed.
    let mut hold = Some(Fault::HoldAnswer(go_on.clone()));
    proxy.set_rule(move |it| hold.take_if(|_| it.is_write() && it.is_of_lock()).unwrap_or(Fault::None));
    browser.confirm("ConfigMap/flags").presents("The run goes on if you close this tab").close_tab();
    assert_eq!(app.flag(), "1");
    go_on.notify_one();
    app.wait_for("configmap/flags", "/data/key", "second");
    browser.open(&ui.url("/runs")).presents("Paused").click("Apply the checkout").ends("Paused");
    assert_eq!(live(), "1");

    browser.click("See the fleet").presents("Needs approval").click("Approve").shows("second");
    browser.confirm("passes the gate of stage 2").ends("Succeeded");
    assert_eq!(live(), "second");

    browser.click("See the app").click("History").presents("approved by admin").click("Roll back to 1");
    browser.shows("to revision 1").confirm("ConfigMap/flags").ends("Succeeded");
    assert_eq!((app.flag(), live()), (json!("second"), json!("1")));

    browser.open(&ui.url(SHOP)).click("Suspend").type_into("[name=reason]", MARKUP);
    browser.confirm("Agents leave the app alone").ends("Succeeded");
    app.windlass("status shop --target trial").succeeds().stdout_has(MARKUP);
    browser.click("See the app").presents(MARKUP).click("Resume").confirm("No agent follows").ends("Succeeded");
    assert_eq!(app.shop_status()["sync"], "Synced");
}

#[test]
fn a_canary_is_charted_promoted_and_aborted() {
    let app = TestApp::shared();
    let url = serve(|_| json!({"rate": 0.97}));
    let metric = json!({"provider": {"web": {"url": url, "jsonPath": "{$.rate}"}}, "successCondition": "result > 0.9"});
    let check = json!({"analysis": {"templates": [{"templateName": "check"}]}});
    let steps = json!([{"setWeight": 25}, check, {"pause": {}}, {"setWeight": 50}, {"pause": {}}]);
    let release = |image| app.shop_with_canary(image, steps.clone(), &[template(metric.clone())]);
    release("web:1").project(&[json!({"name": "shop"})]).windlass("apply --yes").succeeds();
    let ui = Ui::start(&app, app.ui());
    let browser = Browser::start();
    browser.resize(PHONE.0, PHONE.1).open(&ui.address).follow("/shop").click("Release").shows("Revision 1");

    release("web:2").windlass("apply --yes").run().exits(3);
    browser.shows("step 3/5").presents("Canary of Deployment/web");
    let charts = "[...document.querySelectorAll('svg')].filter(it => it.getBBox().width > 0)";
    browser.holds(&format!("{charts}.some(it => it.textContent.includes('25%'))"));
    browser.holds(&format!("{charts}.some(it => it.textContent.includes('0.97'))"));

    browser.shows("Paused").click("Promote").confirm("It goes on to set the weight to 50%").ends("Paused");
    assert_eq!(app.stable_image(), "web:1");
    browser.shows("step 5/5").click("See the app").click("Abort");
    browser.confirm("All traffic returns to the stable version").ends("Succeeded");
    assert_eq!((app.stable_image(), app.try_get("deployment/web-canary")), (json!("web:1"), None));

    release("web:3");
    browser.click("See the app").click("Plan this app").confirm("web:3").ends("Paused");
    browser
        .click("See the app")
        .shows("revision 3 waits for a promotion")
        .click("Promote")
        .click("Skip all remaining steps");
    browser.ends("Succeeded");
    assert_eq!(app.stable_image(), "web:3");
}
