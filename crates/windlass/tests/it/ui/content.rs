//! What no page may hold: a secret value, markup from the cluster or from git, and a broken link.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::rig::{Page, Ui, Visitor, attribute};
use super::{MARKUP, SHOP};
use crate::fixtures::*;
use crate::support::TestApp;

const VALUES: [&str; 6] = [
    "k7wq2zmx9hd4tnv8",
    "p3vn8rcj5bx2lfw6",
    "z9dk4hs7mq2wxc5r",
    "f6tb3yn8vj2kq7hs",
    "w2xr7gm4cz9pd5ne",
    "h5jc8qw3nb6vt2ky",
];

/// Every page that links lead to from the fleet, by its link.
fn crawl(visitor: &Visitor) -> BTreeMap<String, Page> {
    let (mut pages, mut links) = (BTreeMap::new(), vec!["/".to_owned()]);
    while let Some(link) = links.pop() {
        if !pages.contains_key(&link) {
            assert!(link.starts_with('/') && !link.starts_with("//") && pages.len() < 200, "{link}");
            let page = visitor.get(&link);
            if page.header("content-type").starts_with("text/html") {
                links.extend(page.links());
            }
            pages.insert(link, page);
        }
    }
    pages
}

fn assert_harmless(page: &Page) {
    for value in VALUES {
        page.is(200).lacks(value).lacks(BASE64_STANDARD.encode(value).trim_end_matches('='));
    }
    if !page.header("content-type").starts_with("text/html") {
        return;
    }
    for tag in page.lacks("<img src=x").lacks("<script>").lacks("<style").tags() {
        let outside_quotes: String = tag.split('"').step_by(2).collect();
        let is_active = |word: &str| word == "style=" || (word.starts_with("on") && word.ends_with('='));
        assert!(!outside_quotes.split(' ').any(is_active), "{tag}\n{page}");
        assert!(!tag.starts_with("script") || attribute(tag, "src").is_some(), "{tag}\n{page}");
    }
}

#[test]
fn no_page_has_a_secret_value_or_foreign_markup_and_looking_changes_nothing() {
    let [first, second, third, variable, by_kubectl, of_cart] = VALUES;
    let app = TestApp::shared();
    app.kubectl_apply(&secret("vars", variable).to_string());
    let shop = json!({"name": "shop", "varsFrom": [{"kind": "Secret", "name": "vars"}]});
    app.project(std::slice::from_ref(&shop));
    let release = |password: &str| {
        let env = json!([{"name": "URL", "value": format!("db://shop:{password}@db")}]);
        let web = deployment("web", "web:1").in_container("env", env);
        let web = web.simulating("log", &format!("login {password} {MARKUP}"));
        let named = deployment("hook-${key}", "hook:1").simulating("log", "key ${key}");
        let page = config_map("page", password).with("/data/markup", format!("{}{MARKUP}", &password[..1]));
        app.source("shop", &[web, named, secret("db", password), page])
    };
    release(first).push();
    app.windlass("apply --yes").succeeds();
    release(second)
        .program("git")
        .args("-c user.name=t -c user.email=t@example.com commit -qam")
        .arg(MARKUP)
        .succeeds();
    app.windlass("apply --yes").succeeds();
    app.kubectl_apply(&secret("db", second).with("/stringData/other", by_kubectl).to_string());
    assert!(app.get("secret/db")["metadata"]["annotations"].to_string().contains(by_kubectl));
    app.windlass("suspend shop --reason").arg(MARKUP).succeeds();
    let failing = job("migrate").simulating("exit-code", "1");
    let failing = failing.simulating("log", &format!("no login with {of_cart} {MARKUP}"));
    release(third).source("cart", &[failing, secret("login", of_cart)]).project(&[shop, json!({"name": "cart"})]);
    app.windlass("apply --yes --app cart").fails();

    let kinds = "configmaps,secrets,leases";
    let state = || (app.versions_of(kinds), app.get("deployment/web")["metadata"]["generation"].take());
    let before = state();
    let in_checkout = Ui::start(&app, app.ui());
    for (ui, has_checkout) in [(&in_checkout, true), (&Ui::start(&app, app.ui().arg("-n").arg(&app.name)), false)] {
        let visitor = ui.visitor();
        visitor.sees(SHOP, "Deployment/web");
        let mut pages = crawl(&visitor);
        let query = "%22%27%3E%3Cimg+src%3Dx%3E";
        for path in ["/?q=", "/?target=", "/?state=", "/apps/$APP/shop/logs?pod=", "/apps/$APP/shop/object?name="] {
            pages.insert(path.into(), visitor.get(&format!("{path}{query}")));
        }
        pages.values().for_each(assert_harmless);

        // The crawl has come to each place where a value or markup would have been.
        let page = |end: &str| pages.iter().find(|(link, _)| link.ends_with(end)).expect(end).1;
        page("/shop").has("Deployment/hook-***").has(MARKUP);
        page("name=web").has("db://shop:***@db");
        page("name=db").has("(hidden)");
        page("name=page").has("onerror=");
        page("name=hook-***").has("image: hook:1");
        page("/shop/history").has(MARKUP);
        page("/shop/resume").has(MARKUP);
        page("/shop/logs").has(&format!("login *** {MARKUP}")).has("key ***");
        assert!(page("/shop/logs/live").html.contains("***"));
        page("/cart/release").has(&format!("no login with *** {MARKUP}"));
        page("/shop/events").has("hook-***");
        page("from=1&to=2").has("Secret/db").has("onerror=");
        page("/shop/rollback").has("Secret/db");
        if has_checkout {
            page("/shop/plan").has("Secret/db").has("onerror=");
        }
    }
    assert_eq!(state(), before);

    let visitor = in_checkout.visitor();
    app.kubectl(&format!("delete job/migrate deployment/hook-{variable}")).succeeds();
    assert_harmless(visitor.submit(&visitor.get("/plan")).ended("Failed").has("no login with ***").has("hook-***"));
}

#[test]
fn the_shipped_role_is_enough_for_a_shared_page_which_leaves_out_what_it_cannot_mask() {
    let app = TestApp::shared();
    let base = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/ui");
    let rendered = app.windlass("render").arg(base).succeeds().stdout;
    app.kubectl_apply(&rendered.replace("namespace: windlass\n", "namespace: $APP\n").replace("windlass-ui", "$APP"));
    app.wait_until_allowed("watch deployments --as system:serviceaccount:$APP:$APP");

    let password = VALUES[0];
    let web = deployment("web", "web:1").in_container("args", json!([format!("-p{password}")]));
    let stuck = deployment("stuck", "stuck:1").simulating("image-pull-error", &format!("denied {password}"));
    app.source("shop", &[web, stuck, secret("db", password), config_map("copy", password)]);
    app.source("plain", &[config_map("motto", "nothing to hide")]);
    app.project(&[json!({"name": "shop"}), json!({"name": "plain"})]).windlass("apply --yes --no-wait").succeeds();
    Ui::start(&app, app.ui()).visitor().sees("/apps/$APP/shop/events", "denied ***");

    let shared = "ui --listen 127.0.0.1:0 -n $APP --host fleet.example --as system:serviceaccount:$APP:$APP";
    let ui = Ui::start(&app, app.windlass(shared));
    let visitor = ui.visitor();
    visitor.sees(SHOP, "1/1 ready").has("may not read the app's Secrets");
    let pages = crawl(&visitor);
    pages.values().for_each(assert_harmless);
    let page = |end: &str| pages.iter().find(|(link, _)| link.ends_with(end)).expect(end).1;
    page("name=copy").has("not shown");
    page("name=motto").has("nothing to hide");
    page("/shop/events").has("Failed");
}
