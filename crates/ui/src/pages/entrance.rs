//! The answer to a request without credentials. It has no stylesheet, since that is behind the guard too.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, html};

use crate::address::Address;
use crate::guard::KUBERNETES_TOKEN;
use crate::site::Site;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reason {
    NoToken,
    WrongToken,
    /// A browser keeps its cookie back when another site links here. It sends it when this page leads on.
    Link,
}

pub(crate) fn page(site: &Site, here: &Address, reason: Reason) -> Response {
    let takes_page_token = site.visitors.token().is_some();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                @if reason == Reason::Link { meta http-equiv="refresh" content=(format!("0; url={here}")); }
                title { "Sign in · Windlass" }
            }
            body {
                dialog open {
                    h1 { "Windlass" }
                    @if reason == Reason::WrongToken { p role="alert" { strong { "That token was not accepted." } } }
                    @if takes_page_token {
                        p { "Open the address that " code { "windlass ui" } " has printed, or enter the page's token." }
                        form method="get" action=(here.path()) {
                            @for (name, value) in here.query() { input type="hidden" name=(name) value=(value); }
                            label { "Token " input type="password" name="token" required autofocus; }
                            " " button { "Sign in" }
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
    (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")], Html(page.into_string())).into_response()
}
