//! The answer to a request without credentials. The stylesheet is behind the guard too, so it has a style of its own.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, html};
use sha2::{Digest, Sha256};

use super::frame;
use crate::address::Address;
use crate::guard::{KUBERNETES_TOKEN, POLICY};
use crate::site::Site;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reason {
    NoToken,
    WrongToken,
    /// A browser keeps its cookie back when another site links here. It sends it when this page leads on.
    Link,
    /// A Kubernetes token would cross the network unencrypted.
    NoHttps,
}

/// It has no character that is escaped, so its hash in the policy is that of the page's text.
const STYLE: &str = "body{font:15px/1.6 system-ui,sans-serif;display:grid;place-items:center;min-height:80vh}\
    main{max-width:26rem;padding:1rem}\
    input,button{font:inherit;padding:.35rem .8rem;border:1px solid gray;border-radius:6px}\
    button{background:#1d5fd1;border-color:#1d5fd1;color:#fff}";

pub(crate) fn page(site: &Site, here: &Address, reason: Reason) -> Response {
    let takes_page_token = site.visitors.token().is_some();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                (frame::head("Sign in"))
                @if reason == Reason::Link { meta http-equiv="refresh" content=(format!("0; url={here}")); }
                style { (STYLE) }
            }
            body {
                main {
                    h1 { "Windlass" }
                    @if reason == Reason::WrongToken { p role="alert" { strong { "That token was not accepted." } } }
                    @if takes_page_token {
                        p { "Open the address that " code { "windlass ui" } " has printed, or enter the page's token." }
                        form method="get" action=(here.path()) {
                            @for (name, value) in here.query() { input type="hidden" name=(name) value=(value); }
                            label { "Token " input type="password" name="token" required autofocus; }
                            " " button { "Sign in" }
                        }
                    } @else if reason == Reason::NoHttps {
                        p {
                            "Signing in takes HTTPS. A proxy that provides it has to set " code {
                                "X-Forwarded-Proto"
                            } "."
                        }
                    } @else {
                        p { "Sign in with a Kubernetes token of your own. You will see and do what it allows." }
                        form method="post" action=(here) {
                            label { "Token " input type="password" name=(KUBERNETES_TOKEN) required autofocus; }
                            " " button { "Sign in" }
                        }
                    }
                }
            }
        }
    };
    let policy = format!("{POLICY}; style-src 'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(STYLE)));
    (
        StatusCode::UNAUTHORIZED,
        [("www-authenticate", "Bearer"), ("content-security-policy", &policy)],
        Html(page.into_string()),
    )
        .into_response()
}
