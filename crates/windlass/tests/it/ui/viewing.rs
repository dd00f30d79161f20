//! Each view in a real browser, and how a page follows the cluster and its server.

use serde_json::json;

use super::browser::{Browser, key};
use super::rig::Ui;
use super::{MARKUP, SHOP};
use crate::fixtures::*;
use crate::support::TestApp;

pub const PHONE: (u64, u64) = (375, 700);

impl Browser {
    /// Waits for `words`, and asserts that the page is no wider than its window and has taken no text for markup.
    #[track_caller]
    pub fn presents(&self, words: &str) -> &Self {
        let faults = self.shows(words).script(
            "const root = document.documentElement;
             return [
                 root.scrollWidth > root.clientWidth && `it is ${root.scrollWidth} pixels wide`,
                 (document.title === 'ran' || document.querySelector('[onerror], body script')) && 'it has markup',
             ].filter(Boolean)",
        );
        if faults != json!([]) {
            let picture = format!("{}/page-{}.png", env!("CARGO_TARGET_TMPDIR"), fastrand::u32(..));
            panic!("{faults} at {}; see {picture}", self.screenshot(&picture).address());
        }
        self
    }

    /// Follows the link whose address ends so.
    #[track_caller]
    pub fn follow(&self, end: &str) -> &Self {
        self.click_on(&format!("a[href$='{end}']"))
    }
}

#[test]
fn every_view_is_reached_by_links_and_fits_a_phone() {
    let app = TestApp::shared();
    let long = "long".repeat(40);
    let release = |version: &str| {
        let web = deployment("web", &format!("example.com/{long}/web:{version}"));
        let web = web.simulating("log", &format!("started {version} {MARKUP} {long}"));
        let hook = job("migrate").argo("hook", "PreSync");
        app.source("shop", &[web, hook, config_map("page", &format!("{version}{MARKUP}")), config_map(&long, "")])
    };
    app.source("mail", &[config_map("mail", "")]).project(&[json!({"name": "mail"}), json!({"name": "shop"})]);
    release("one").windlass("apply --yes").succeeds();
    release("two").windlass("apply --yes").succeeds();
    app.windlass("suspend mail --reason").arg(format!("{MARKUP} {}", &long[..80])).succeeds();
    let ui = Ui::start(&app, app.ui());
    let browser = Browser::start();
    browser.resize(PHONE.0, PHONE.1).open(&ui.address).shows("Healthy").presents(MARKUP);
    assert_eq!(browser.address(), ui.url("/"));
    assert_eq!(browser.script("return document.cookie"), "");

    browser.press(&[key::TAB]).press(&[key::ENTER]).holds("document.activeElement.tagName === 'MAIN'");
    browser.press(&['/']).holds("document.activeElement.type === 'search'");
    for letter in "sho".chars() {
        browser.press(&[letter]);
    }
    browser.holds("location.search === '?q=sho'").lacks("mail").holds("document.activeElement.value === 'sho'");
    browser.follow("state=healthy").holds("location.search === '?q=sho&state=healthy'");
    browser.open(&browser.address()).shows("shop").lacks("mail");
    browser.type_into("[type=search]", &format!("x{}", key::ENTER)).presents("No app matches");
    browser.click("Clear the search").follow("state=attention").presents("mail").lacks("shop");

    browser.click("Fleet").follow("/shop").presents("Deployment/web").shows("1/1 ready");
    browser.click_on("a[href*='kind=Pod'][href*='name=web-']").presents("kind: Pod");
    browser.click("Objects").click("ConfigMap/page").presents("onerror=");
    browser.click("Events").presents("ScalingReplicaSet");
    browser.click("Release").presents("Job/migrate").shows("Revision 2");
    browser.click("History").presents("web:two").click("Changes").presents("From revision 1 to 2").shows("onerror=");
    browser.click_on("[name=from] [value='2']").click("Compare").presents("No difference");

    browser.click("Logs").presents(&format!("started two {MARKUP}"));
    release("three").windlass("apply --yes").succeeds();
    browser.presents("started three");

    release("four");
    browser.click("Plan").presents("ConfigMap/page").shows("onerror=");
    browser.click("Runs").presents("No runs yet");
    browser.open(&ui.url("/apps/$APP/absent")).presents("No such app");
}

#[test]
fn a_page_follows_the_cluster_and_says_when_it_is_stale() {
    let app = TestApp::with_shop(&["1"]);
    let token = "a-token-of-the-operator";
    // The port stays bound between the servers, so that no other test is given it.
    let port = tokio::net::TcpSocket::new_v4().unwrap();
    port.set_reuseaddr(true).unwrap();
    port.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let listen = if cfg!(target_os = "linux") { port.local_addr() } else { { port }.local_addr() }.unwrap();
    let start = |token| Ui::start(&app, app.windlass(&format!("ui --listen {listen}")).env("WINDLASS_UI_TOKEN", token));
    let ui = start(token);
    let browser = Browser::start_dark();
    browser.open(&ui.url(SHOP)).type_into("[type=password]", &format!("wrong{}", key::ENTER)).shows("not accepted");
    browser.type_into("[type=password]", &format!("{token}{}", key::ENTER)).shows("ConfigMap/flags");

    browser.click("Fleet").shows("Need a person").shows("Live").script("window.isSamePage = true");
    app.patch("configmap/flags", json!({"data": {"key": "edited"}}));
    browser.shows("data.key was changed by kubectl-patch");
    app.source("mail", &[config_map("mail", "")]).project(&[json!({"name": "shop"}), json!({"name": "mail"})]);
    browser.shows("Not deployed");

    drop(ui);
    browser.shows("This page is stale").shows("Drifted");
    app.windlass("apply --yes").succeeds();
    let ui = start(token);
    browser.lacks("This page is stale").shows("Healthy").lacks("Drifted").holds("window.isSamePage");

    drop(ui);
    let _ui = start("the-token-that-replaces-it");
    browser.shows("You are signed out");
}
