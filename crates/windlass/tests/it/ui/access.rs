//! Who may see and do what: the token, the host, the origin, read-only pages and visitors who sign in.

use serde_json::{Value, json};
use windlass_ui::PATHS;

use super::SHOP;
use super::rig::{FORM, Ui};
use crate::fixtures::*;
use crate::support::{TestApp, eventually};

const RECORDS: &str = "configmaps,secrets,leases";

/// Every path, for the app `shop`, and one that does not exist.
fn paths() -> impl Iterator<Item = String> {
    let fill = |path: &&str| {
        let path = path.replace("{namespace}", "$APP").replace("{name}", "shop");
        path.replace("{file}", "page.js").replace("{id}", "0")
    };
    PATHS.iter().chain(&["/no/such/page"]).map(fill)
}

#[test]
fn every_path_needs_the_token_its_own_host_and_its_own_origin() {
    let app = TestApp::with_shop(&["1"]);
    let ui = Ui::start(&app, app.ui());
    let welcome = ui.send("GET", &format!("/?q=a&token={}", ui.token()), &[], "");
    assert_eq!(welcome.lacks(ui.token()).header("location"), "/?q=a");
    assert!(welcome.header("set-cookie").ends_with("; HttpOnly; SameSite=Strict"));
    let visitor = ui.welcomed(&welcome);
    let confirmation = visitor.sees(&format!("{SHOP}/suspend"), "Agents leave the app alone");
    let (suspend, fields) = confirmation.forms().remove(0);
    let before = app.versions_of(RECORDS);

    let (cookie, own) = (("cookie", visitor.cookie.as_str()), ("origin", ui.origin.as_str()));
    let wrong_cookie = format!("{}0", visitor.cookie);
    let (token, bearer) = (format!("?token={}", ui.token()), format!("Bearer {}", ui.token()));
    let rebound = ui.origin.replace("http://127.0.0.1", "example.com");
    let mut refused = vec![
        (401, "", vec![]),
        (401, "", vec![own]),
        (401, "?token=0123456789abcdef", vec![own]),
        (401, "", vec![own, ("authorization", "Bearer 0123456789abcdef")]),
        (401, "", vec![own, ("cookie", &wrong_cookie)]),
    ];
    for foreign in [
        ("host", rebound.as_str()),
        ("host", "localhost:1"),
        ("origin", "https://example.com"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
    ] {
        refused.extend([(403, "", vec![foreign]), (403, "", vec![foreign, cookie]), (403, &token, vec![foreign])]);
        refused.push((403, "", vec![foreign, ("authorization", &bearer)]));
    }
    let send = |method, path: &str, headers: &[_], body: &str| {
        let page = ui.send(method, path, headers, body);
        assert!(page.header("content-security-policy").starts_with("default-src 'self';"), "{page}");
        assert_eq!(page.lacks("unsafe-").lacks("access-control-allow").header("x-content-type-options"), "nosniff");
        page
    };
    for path in paths() {
        for ((status, query, headers), method) in refused.iter().flat_map(|it| [(it, "GET"), (it, "POST")]) {
            let mut page = send(method, &format!("{path}{query}"), &[&headers[..], &[FORM]].concat(), &fields);
            // The form that asks for the token leads back to the address that was asked for.
            page.html = page.html.replace(&path.replace("$APP", &app.name), "");
            page.is(*status).lacks("shop").lacks(&app.name).lacks("set-cookie").lacks(ui.token());
        }
        let without_key = fields.replace("key=", "other=");
        send("POST", &path, &[cookie, own, FORM], &without_key).is(403);
        send("POST", &path, &[cookie, own, FORM], &format!("key=0&{without_key}")).is(403);
        send("POST", &path, &[cookie, FORM], &fields).is(403);
        for kind in ["text/plain", "application/json", "multipart/form-data; boundary=x"] {
            send("POST", &path, &[cookie, own, ("content-type", kind)], &fields).is(403);
        }
        let admitted = send("GET", &path, &[cookie], "");
        assert!([200, 303, 404, 405].contains(&admitted.status), "{admitted}");
    }
    send("POST", &suspend, &[cookie, own, FORM], &format!("{fields}&reason={}", "a".repeat(65 << 10))).is(413);
    assert_eq!(app.versions_of(RECORDS), before);

    // The form that was refused each time is a good one.
    visitor.post(&suspend, &fields).ended("Succeeded");
    assert_eq!(app.shop_status()["sync"], "Suspended");
}

#[test]
fn a_read_only_or_shared_page_offers_no_action_and_takes_none() {
    let app = TestApp::with_shop(&["1", "2"]);
    app.shop("3");
    // Servers with one token take the same forms.
    let token = "a-token-of-the-operator";
    let start = |flags| Ui::start(&app, app.ui().args(flags).env("WINDLASS_UI_TOKEN", token));
    let enter = format!("/?token={token}");
    let open = start("");
    let visitor = open.welcomed(&open.send("GET", &enter, &[], ""));
    let (_, fields) = visitor.sees(&format!("{SHOP}/suspend"), "Agents leave the app alone").forms().remove(0);
    let before = app.versions_of(RECORDS);

    for (flags, status_of_host) in [("--read-only", 403), ("--host fleet.example.com", 303)] {
        let ui = start(flags);
        assert_eq!(ui.greeting.contains("read-only, since others can reach it"), status_of_host == 303);
        ui.send("GET", &enter, &[("host", "fleet.example.com")], "").is(status_of_host);
        let visitor = ui.welcomed(&ui.send("GET", &enter, &[], ""));
        visitor.sees(SHOP, "ConfigMap/flags").has("Read-only");
        for path in paths() {
            let page = visitor.get(&path);
            assert_eq!(page.forms(), [], "{page}");
            for action in ["/promote", "/abort", "/suspend", "/resume", "/rollback"] {
                assert!(page.links().iter().all(|link| !link.contains(action)), "{page}");
            }
            if path != "/sign-out" {
                let answer = visitor.post(&path, &fields);
                assert!([403, 404, 405].contains(&answer.status), "{answer}");
            }
        }
        visitor.post(&format!("{SHOP}/suspend"), &fields).is(403).has("read-only");
        let plan = ui.send("GET", "/plan", &[("cookie", &visitor.cookie)], "").header("location").to_owned();
        visitor.get(&plan).has("ConfigMap/flags");
        visitor.post(&plan, &fields).is(403).has("read-only");
    }
    assert_eq!(app.versions_of(RECORDS), before);
}

#[test]
fn a_page_under_a_base_path_stays_there_and_a_given_token_is_not_printed() {
    let app = TestApp::with_shop(&["1"]);
    app.ui().env("WINDLASS_UI_TOKEN", "short").fails().stderr_has("fewer than 16 characters");
    app.ui().args("--base-path /a/{b}").fails().stderr_has("use only letters");

    let token = "a-token-of-the-operator";
    let ui = Ui::start(&app, app.ui().args("--base-path ops/windlass/").env("WINDLASS_UI_TOKEN", format!("{token}\n")));
    assert!(ui.address == ui.url("/ops/windlass/") && !ui.greeting.contains(token), "{}", ui.greeting);
    ui.send("GET", "/ops/windlass/", &[], "").is(401);
    let welcome = ui.send("GET", &format!("/ops/windlass?token={token}"), &[("x-forwarded-proto", "https")], "");
    assert!(welcome.header("set-cookie").ends_with("; Path=/ops/windlass; HttpOnly; SameSite=Strict; Secure"));
    let visitor = ui.welcomed(&welcome);
    visitor.sees("/ops/windlass", "Healthy");
    visitor.get(SHOP).is(404);
    for path in paths() {
        let page = visitor.get(&format!("/ops/windlass{path}"));
        let targets = page.links().into_iter().chain(page.forms().into_iter().map(|(path, _)| path));
        assert_eq!(Vec::from_iter(targets.filter(|it| !it.starts_with("/ops/windlass/"))), [""; 0], "{page}");
    }
    visitor.submit(&visitor.get(&format!("/ops/windlass{SHOP}/suspend"))).ended("Succeeded");
}

/// Returns the token of a new service account that has these rules in the app's namespace.
fn token_with(app: &TestApp, name: &str, rules: Value) -> String {
    let (api, rbac) = (app.cluster().api(), "rbac.authorization.k8s.io");
    let create = |group: &str, kind: &str, object: Value| {
        let path = format!("{group}/v1/namespaces/{}/{kind}", app.name);
        api.send("POST", &path, Some(object.with("/metadata/name", name))).unwrap()
    };
    let subjects = json!([{"kind": "ServiceAccount", "name": name, "namespace": app.name}]);
    let binding = json!({"roleRef": {"apiGroup": rbac, "kind": "Role", "name": name}, "subjects": subjects});
    create("/api", "serviceaccounts", json!({}));
    create(&format!("/apis/{rbac}"), "roles", json!({"rules": rules}));
    create(&format!("/apis/{rbac}"), "rolebindings", binding);
    app.wait_until_allowed(&format!("get configmaps --as system:serviceaccount:$APP:{name}"));
    text(&create("/api", &format!("serviceaccounts/{name}/token"), json!({"spec": {}}))["status"]["token"]).into()
}

fn rules(resources: &[&str], verbs: &[&str]) -> Value {
    json!([{"apiGroups": ["*"], "resources": resources, "verbs": verbs}])
}

#[test]
fn a_visitor_who_signs_in_sees_and_acts_with_their_own_rights() {
    let (app, other) = (TestApp::with_shop(&["1", "2"]), TestApp::with_shop(&["1"]));
    let ui = Ui::start(&app, app.ui().args("--sign-in --host fleet.example"));
    let by_proxy = |scheme| ui.send("GET", "/", &[("host", "fleet.example"), ("x-forwarded-proto", scheme)], "");
    by_proxy("http").is(401).has("takes HTTPS").lacks("kubernetes-token");
    assert!(by_proxy("https").is(401).html.contains("kubernetes-token"));
    let enter = |token: &str| ui.welcomed(&ui.sign_in(token));
    // The server's own credentials are the administrator's, and must not stand in for a bad token.
    for token in ["no-token", "", "%20", "a%0Ab", "%C3%A9"] {
        ui.sign_in(token).is(401).lacks("set-cookie");
    }
    let reader = token_with(&app, "reader", rules(&["*"], &["get", "list", "watch"]));
    ui.send("GET", &format!("/?token={reader}"), &[], "").is(401);
    ui.send("POST", "/", &[FORM], &format!("kubernetes-token={reader}")).is(401);
    let (reader, admin) = (enter(&reader), enter(&app.cluster().api().token));

    let (forbidden, absent) = (format!("/apps/{}/shop", other.name), "/apps/$APP/absent");
    admin.sees(&forbidden, "ConfigMap/flags");
    reader.sees("/", &format!("{} Healthy", app.name)).lacks(&other.name);
    reader.sees(SHOP, "ConfigMap/flags").lacks(&other.name).lacks("Roll back");
    admin.sees(SHOP, "Roll back");
    let (_, key) = reader.get("/").forms().remove(0);
    for view in PATHS.iter().filter_map(|path| path.strip_prefix("/apps/{namespace}/{name}")) {
        let [forbidden, absent] = [&forbidden, absent].map(|path| format!("{path}{view}"));
        assert_eq!(reader.get(&forbidden).is(404).html, reader.get(&absent).is(404).html);
        assert_eq!(reader.post(&forbidden, &key).html, reader.post(&absent, &key).html);
    }

    let before = app.versions_of(RECORDS);
    reader.submit(&reader.get(&format!("{SHOP}/suspend"))).ended("Refused").has("missing permission");
    let plan_of = |cookie: &str| {
        ui.send("GET", &format!("{SHOP}/rollback"), &[("cookie", cookie)], "").header("location").to_owned()
    };
    let (own_plan, admins_plan) = (plan_of(&reader.cookie), plan_of(&admin.cookie));
    reader.get(&own_plan);
    assert!(!reader.post(&own_plan, &key).heading().contains("Succeeded"));
    admin.get(&admins_plan).has("ConfigMap/flags");
    reader.get(&admins_plan).is(404);
    reader.post(&admins_plan, &key).is(404);
    reader.get("/plan").has("no checkout");
    assert_eq!(app.versions_of(RECORDS), before);

    // The server may read all of this, and the visitor who may only get ConfigMaps none of it.
    let narrow = enter(&token_with(&app, "narrow", rules(&["configmaps"], &["get"])));
    app.objects(&[deployment("web", "web:1").simulating("log", "a customer has paid")]).apply().succeeds();
    for (path, words) in [
        ("/apps/$APP/shop/diff?from=1&to=2", "From revision 1 to 2"),
        ("/apps/$APP/$APP", "1/1 ready"),
        ("/apps/$APP/$APP/object?group=apps&kind=Deployment&namespace=$APP&name=web", "a customer has paid"),
        ("/apps/$APP/$APP/events", "ScalingReplicaSet"),
        ("/apps/$APP/$APP/logs", "a customer has paid"),
    ] {
        reader.sees(path, words);
        narrow.get(path).is(200).lacks(words);
    }

    let writer = enter(&token_with(&app, "writer", rules(&["*"], &["*"])));
    writer.submit(&writer.get(&format!("{SHOP}/suspend"))).ended("Succeeded");
    app.windlass("status shop").succeeds().stdout_has(&format!("system:serviceaccount:{}:writer", app.name));
    writer.submit(&writer.get(&format!("{SHOP}/rollback"))).ended("Succeeded");
    assert_eq!(app.flag(), "1");
    admin.get("/runs").has("No runs yet");

    reader.post("/sign-out", &key).is(401);
    reader.get(SHOP).is(401);
    writer.get(SHOP).is(200);
}

#[test]
fn an_unreachable_cluster_spoils_only_its_own_rows() {
    let app = TestApp::with_shop(&["1"]);
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(app.cluster().kubeconfig()).unwrap()).unwrap();
    // A socket that is bound and does not listen refuses every connection.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let away = |list: &str| kubeconfig[list][0].clone().with("/name", "away");
    let cluster = away("clusters").with("/cluster/server", format!("https://{}", closed.local_addr().unwrap()));
    let context = away("contexts").with("/context/cluster", "away");
    kubeconfig["clusters"].as_array_mut().unwrap().push(cluster);
    kubeconfig["contexts"].as_array_mut().unwrap().push(context);
    app.write("kubeconfig", &kubeconfig.to_string());
    app.project(&[json!({"name": "shop"}), json!({"name": "far", "context": "away", "source": "shop"})]);
    let ui = Ui::start(&app, app.ui().args("--kubeconfig kubeconfig"));
    let visitor = ui.visitor();

    let is_in = |state: &str, name: &str| visitor.get(&format!("/?state={state}")).html.contains(&format!("/{name}"));
    eventually("both are judged", || (is_in("unknown", "far") && is_in("healthy", "shop")).then_some(()));
    for view in ["", "/history", "/events", "/logs", "/suspend"] {
        let page = visitor.get(&format!("/apps/$APP/far{view}?context=away"));
        assert_eq!(page.is(200).has("Unknown").forms(), []);
    }
    app.shop("2");
    visitor.submit(&visitor.get(&format!("{SHOP}/plan"))).ended("Succeeded");
    assert_eq!(app.flag(), "2");
}
