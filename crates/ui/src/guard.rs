//! The checks that every request passes before it is routed: host, origin and credentials.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, COOKIE, HOST, ORIGIN, SET_COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::address::Address;
use crate::pages::entrance;
use crate::site::Site;
use crate::visit::{Fields, Visit};
use crate::visitors::{Visitor, is_same_secret, user_of};

const LARGEST_FORM: usize = 64 << 10;
const FORM: &str = "application/x-www-form-urlencoded";
/// The field of a form that proves that it comes from this page.
pub(crate) const FORM_KEY: &str = "key";
/// The field of the sign-in form.
pub(crate) const KUBERNETES_TOKEN: &str = "kubernetes-token";

pub(crate) const POLICY: &str =
    "default-src 'self'; base-uri 'none'; object-src 'none'; form-action 'self'; frame-ancestors 'none'";
const HEADERS: [(&str, &str); 8] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
    ("x-accel-buffering", "no"),
];

pub(crate) async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let mut response = match admit(site, request).await {
        Ok(request) => next.run(request).await,
        Err(answer) => *answer,
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Gives the request its `Visit`, or else answers it.
async fn admit(site: Arc<Site>, request: Request) -> Result<Request, Box<Response>> {
    let refuse = |status: StatusCode, why: &str| Box::new((status, format!("{why}\n")).into_response());
    let (mut head, body) = request.into_parts();
    let host = text(&head.headers, HOST.as_str()).unwrap_or_default();
    if !is_own_host(host, site.address, &site.settings.hosts) {
        return Err(refuse(StatusCode::FORBIDDEN, "This page is not served under that host. --host adds one."));
    }
    let is_reading = [Method::GET, Method::HEAD].contains(&head.method);
    let source = source_of(&head.headers, host);
    if source == Source::Foreign || (source == Source::Link && !is_reading) {
        return Err(refuse(StatusCode::FORBIDDEN, "This request comes from another site."));
    }

    let query = Fields::parse(head.uri.query().unwrap_or_default().as_bytes());
    let here = Address::of_request(head.uri.path(), &query).without("token");
    let bearer = text(&head.headers, AUTHORIZATION.as_str()).and_then(|it| it.strip_prefix("Bearer "));
    let by_token = query.get("token").or(bearer).and_then(|token| site.visitors.with_token(token.trim()));
    let has_token = by_token.is_some();
    let visitor = match by_token {
        Some(visitor) if is_reading && query.get("token").is_some() => {
            return Err(welcome(&site, &head, &visitor, &here));
        }
        Some(visitor) => Some(visitor),
        None => by_cookie(&site, &head.headers).await,
    };
    let wants_account = visitor.is_none() && site.visitors.token().is_none();
    if wants_account && !is_https(&head.headers) && !is_loopback(split_host(host).0) {
        return Err(Box::new(entrance::page(&site, &here, entrance::Reason::NoHttps)));
    }
    let is_signing_in = wants_account && !is_reading && source == Source::Own;
    // A cluster that is away can vouch for no token, which says nothing against the visitor's.
    if wants_account && (is_signing_in || head.headers.contains_key(COOKIE)) && user_of(&site.clusters).await.is_none()
    {
        return Err(refuse(
            StatusCode::SERVICE_UNAVAILABLE,
            "The cluster does not answer, so no token can be checked.",
        ));
    }
    if visitor.is_none() && !is_signing_in {
        let reason = match source {
            Source::Link => entrance::Reason::Link,
            _ if query.get("token").is_some() => entrance::Reason::WrongToken,
            _ => entrance::Reason::NoToken,
        };
        return Err(Box::new(entrance::page(&site, &here, reason)));
    }

    let mut form = Fields::default();
    if !is_reading {
        if !(has_token || source == Source::Own) {
            return Err(refuse(StatusCode::FORBIDDEN, "This request does not say that it comes from this page."));
        }
        if !text(&head.headers, CONTENT_TYPE.as_str()).is_some_and(|it| it.starts_with(FORM)) {
            return Err(refuse(StatusCode::FORBIDDEN, "Only the page's forms may be sent."));
        }
        let too_large = |_| refuse(StatusCode::PAYLOAD_TOO_LARGE, "The form is larger than 64 KiB.");
        form = Fields::parse(&to_bytes(body, LARGEST_FORM).await.map_err(too_large)?);
    }
    let Some(visitor) = visitor else {
        let Some(token) = form.get(KUBERNETES_TOKEN) else {
            return Err(Box::new(entrance::page(&site, &Address::new(&site, "/"), entrance::Reason::NoToken)));
        };
        return Err(match site.visitors.sign_in(&site.clusters, token.trim()).await {
            Some(visitor) => welcome(&site, &head, &visitor, &here),
            None => Box::new(entrance::page(&site, &here, entrance::Reason::WrongToken)),
        });
    };
    if !is_reading && !has_token && !is_same_secret(form.get(FORM_KEY).unwrap_or_default(), &visitor.form_key) {
        return Err(refuse(StatusCode::FORBIDDEN, "This form is not from this page. Load the page again."));
    }
    let has_script =
        text(&head.headers, "sec-fetch-mode") == Some("navigate") || head.headers.contains_key("windlass-script");
    head.extensions.insert(Visit { site, visitor, here, query, form, has_script });
    Ok(Request::from_parts(head, Body::empty()))
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?"))
}

/// Cookies ignore ports, so each server on a machine needs a name of its own.
fn cookie_name(site: &Site) -> String {
    format!("windlass-{}", site.address.port())
}

async fn by_cookie(site: &Site, headers: &HeaderMap) -> Option<Arc<Visitor>> {
    let start = format!("{}=", cookie_name(site));
    let all: Vec<_> = headers.get_all(COOKIE).iter().map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
    let value = all.iter().flat_map(|it| it.split(';')).find_map(|cookie| cookie.trim().strip_prefix(&start))?;
    site.visitors.with_cookie(value).await
}

/// Trades a token for a cookie, and leads to the address without it.
fn welcome(site: &Site, head: &Parts, visitor: &Visitor, to: &Address) -> Box<Response> {
    let (name, path, secure) =
        (cookie_name(site), &site.settings.base_path, if is_https(&head.headers) { "; Secure" } else { "" });
    let path = if path.is_empty() { "/" } else { path };
    let cookie = format!("{name}={}; Path={path}; HttpOnly; SameSite=Strict{secure}", visitor.cookie);
    Box::new(([(SET_COOKIE, cookie)], to.redirect()).into_response())
}

fn is_https(headers: &HeaderMap) -> bool {
    ["x-forwarded-proto", ORIGIN.as_str()]
        .iter()
        .any(|name| text(headers, name).is_some_and(|it| it.starts_with("https")))
}

fn split_host(host: &str) -> (&str, Option<u16>) {
    match host.rsplit_once(':') {
        Some((name, port)) if !host.ends_with(']') => (name, port.parse().ok()),
        _ => (host, Some(80)),
    }
}

fn is_loopback(name: &str) -> bool {
    ["localhost", "127.0.0.1", "[::1]"].iter().any(|it| it.eq_ignore_ascii_case(name))
}

/// A page that has rebound its DNS name to this server sends no foreign origin, so only this check stops it.
fn is_own_host(host: &str, listening: SocketAddr, given: &[String]) -> bool {
    let (name, port) = split_host(host);
    let is_given = |it: &String| it.eq_ignore_ascii_case(host) || (port.is_some() && it.eq_ignore_ascii_case(name));
    let is_listened_at = host == listening.to_string() && !listening.ip().is_unspecified();
    (is_loopback(name) && port == Some(listening.port())) || is_listened_at || given.iter().any(is_given)
}

/// Where a request comes from, as the browser says.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Own,
    /// A link on another site opens the page in a tab.
    Link,
    Foreign,
    /// The address was typed, or the client is no browser.
    Unstated,
}

fn source_of(headers: &HeaderMap, host: &str) -> Source {
    let is_own = |origin: &str| {
        let authority = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
        authority.is_some_and(|it| it.eq_ignore_ascii_case(host))
    };
    match (text(headers, ORIGIN.as_str()), text(headers, "sec-fetch-site")) {
        // Under `no-referrer`, a browser sends the origin `null` with the page's own forms.
        (Some("null") | None, Some("same-origin")) => Source::Own,
        (Some(origin), Some("same-origin") | None) if is_own(origin) => Source::Own,
        (None, Some("none") | None) => Source::Unstated,
        (None, Some(_)) if text(headers, "sec-fetch-dest") == Some("document") => Source::Link,
        _ => Source::Foreign,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_at_the_right_port_and_given_hosts_are_own() {
        let given = ["fleet.example.com".to_owned(), "proxy.example.com:8443".to_owned()];
        for (host, is_own) in [
            ("127.0.0.1:7000", true),
            ("LOCALHOST:7000", true),
            ("[::1]:7000", true),
            ("localhost:7001", false),
            ("localhost", false),
            ("[::1]", false),
            ("0.0.0.0:7000", false),
            ("localhost.example.com:7000", false),
            ("", false),
            ("fleet.example.com", true),
            ("fleet.example.com:444", true),
            ("fleet.example.com:x@example.org", false),
            ("proxy.example.com:8443", true),
            ("proxy.example.com", false),
        ] {
            assert_eq!(is_own_host(host, ([0, 0, 0, 0], 7000).into(), &given), is_own, "{host}");
        }
    }

    #[test]
    fn the_source_follows_from_what_a_browser_sends() {
        for (origin, site, destination, expected) in [
            ("", "", "", Source::Unstated),
            ("", "none", "document", Source::Unstated),
            ("http://localhost:1", "", "", Source::Own),
            ("null", "same-origin", "document", Source::Own),
            ("null", "", "", Source::Foreign),
            ("http://localhost:2", "same-site", "document", Source::Foreign),
            ("http://localhost:2", "same-origin", "", Source::Foreign),
            ("http://localhost:1", "cross-site", "", Source::Foreign),
            ("", "cross-site", "document", Source::Link),
            ("", "same-site", "iframe", Source::Foreign),
            ("", "cross-site", "script", Source::Foreign),
        ] {
            let mut headers = HeaderMap::new();
            for (name, value) in [("origin", origin), ("sec-fetch-site", site), ("sec-fetch-dest", destination)] {
                if !value.is_empty() {
                    headers.insert(name, HeaderValue::from_static(value));
                }
            }
            assert_eq!(source_of(&headers, "localhost:1"), expected, "{headers:?}");
        }
    }
}
