//! Tokens, passwords, redirects and pages, as public registries have them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::mpsc;

use serde_json::json;

use super::front::{Reply, serve};
use super::registry::Registry;
use super::{config_map, publish, render};
use crate::support::TestApp;

/// `me:hunter2`
const PASSWORD: &str = "bWU6aHVudGVyMg==";

fn log_in(app: &TestApp, host: &str, auth: &str) {
    app.write(".docker/config.json", &json!({"auths": {host: {"auth": auth}}}).to_string());
}

#[test]
fn a_token_is_fetched_with_dockers_credentials_and_stays_with_the_registry() {
    let (app, registry) = (TestApp::offline(), Registry::start());
    let (sender, seen_by_storage) = mpsc::channel();
    let (real, behind_storage) = (registry.host.clone(), registry.host.clone());
    let storage = serve(move |request| {
        sender.send(request.authorization.clone()).unwrap();
        request.pass_to(&behind_storage)
    });
    let tokens = serve(|request| {
        let asked = format!("{} {}", request.path, String::from_utf8_lossy(&request.body));
        let is_known =
            request.authorization == format!("Basic {PASSWORD}") || asked.contains("refresh_token=s3%26cret");
        match (is_known && asked.contains("service=a%2Cb"), asked.contains("repository%3Ashop%3Apull%2Cpush")) {
            (false, _) => Reply::new(401, "", &asked),
            (true, true) => Reply::new(200, "", r#"{"token": "t0ken-push"}"#),
            (true, false) => Reply::new(200, "", r#"{"access_token": "t0ken-pull"}"#),
        }
    });
    let host = serve(move |request| {
        let is_read = matches!(request.method.as_str(), "GET" | "HEAD");
        if request.authorization != "Bearer t0ken-push" && !(is_read && request.authorization == "Bearer t0ken-pull") {
            return Reply::new(
                401,
                &format!(r#"WWW-Authenticate: Bearer service="a,b",realm="http://{tokens}/t""#),
                "",
            );
        }
        if request.path.contains("/blobs/") && request.method != "POST" {
            return Reply::new(307, &format!("Location: http://{storage}{}", request.path), "");
        }
        request.pass_to(&real)
    });
    let url = format!("oci://{host}/shop");
    app.write("out/map.yaml", &config_map("private"));
    let push = || app.windlass(&format!("push out {url}:latest --plain-http -v"));
    push().fails().stderr_has("401").stderr_has(&format!("docker login {host}"));
    log_in(&app, &host, PASSWORD);
    push().succeeds().never_says("t0ken").never_says(PASSWORD);
    render(&app, &url, "").args("-v").succeeds().stdout_has("is-private-here").never_says("t0ken");
    assert_eq!(seen_by_storage.try_iter().collect::<Vec<_>>(), [""; 5]);

    app.write(".docker/config.json", &json!({"credHelpers": {&host: "test"}}).to_string());
    let path = format!("{}/bin:{}", app.dir().display(), std::env::var("PATH").unwrap());
    for (secret, end, code) in [("s3&cret", "", 0), ("s3-wrong", "", 1), ("s3&cret", "exit 1", 1)] {
        let answer = json!({"Username": "<token>", "Secret": secret});
        let helper = app.write("bin/docker-credential-test", &format!("#!/bin/sh\ncat >asked\necho '{answer}'\n{end}"));
        fs::set_permissions(helper, fs::Permissions::from_mode(0o755)).unwrap();
        render(&app, &url, "").env("PATH", &path).run().exits(code).never_says(secret);
        assert_eq!(fs::read_to_string(app.dir().join("asked")).unwrap(), host);
    }
}

#[test]
fn pages_are_followed_and_no_other_host_is_trusted_or_believed() {
    let (app, registry) = (TestApp::offline(), Registry::start());
    for repository in ["shop", "forged", "nosy"] {
        publish(&app, &registry.url(repository), "1.1.0", repository);
    }
    let real = registry.host.clone();
    let (sender, seen_by_storage) = mpsc::channel();
    let storage = serve(move |request| {
        sender.send(format!("{} {}", &request.path[..9], request.authorization)).unwrap();
        let challenge = format!(r#"WWW-Authenticate: Bearer realm="http://{}/tokens-here""#, request.host);
        if request.path.contains("forged") { Reply::new(200, "", "other") } else { Reply::new(401, &challenge, "") }
    });
    let host = serve(move |request| match request.path.as_str() {
        _ if request.authorization != format!("Basic {PASSWORD}") => {
            Reply::new(401, "WWW-Authenticate: Basic realm=r", "")
        }
        "/v2/shop/tags/list" => {
            Reply::new(200, r#"Link: </v2/shop/tags/list?last=1>; rel="next""#, r#"{"tags": ["1.0.0"]}"#)
        }
        "/v2/shop/tags/list?last=1" => Reply::new(200, "", r#"{"tags": ["1.1.0"]}"#),
        path if path.starts_with("/v2/loop/") => Reply::new(302, &format!("Location: {path}"), ""),
        path if path.contains("/blobs/") && !path.contains("shop") => {
            Reply::new(302, &format!("Location: //{storage}{path}"), "")
        }
        _ => request.pass_to(&real),
    });
    log_in(&app, &host, PASSWORD);
    let render = |repository: &str| render(&app, &format!("oci://{host}/{repository}"), "semver: 1.x");
    render("shop").succeeds().stdout_has("is-shop-here");
    render("loop").fails().stderr_has("redirected more than 10 times");
    render("forged").fails().stderr_has("does not have the digest");
    render("nosy").fails().stderr_has("401");
    assert_eq!(seen_by_storage.try_iter().collect::<Vec<_>>(), ["/v2/forge ", "/v2/nosy/ "]);
}
