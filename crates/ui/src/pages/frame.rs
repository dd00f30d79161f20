//! What surrounds every view, and the views that only say why there is none.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use windlass_manifest::Diagnostic;

use super::assets;
use crate::address::Address;
use crate::parts::{forms, notes};
use crate::visit::Visit;

/// How a view stays up to date.
pub(crate) enum Updates {
    /// The view is fetched again whenever this stream tells of a change.
    Live(Address),
    /// The view stays as it is, since a person decides by it or it cannot change.
    Never,
}

impl Updates {
    pub fn with_fleet(visit: &Visit) -> Self {
        Self::Live(visit.address("/live"))
    }
}

/// What the head of every page begins with.
pub(super) fn head(title: &str) -> Markup {
    html! {
        meta charset="utf-8";
        meta name="viewport" content="width=device-width, initial-scale=1";
        meta name="color-scheme" content="light dark";
        title { (title) " · Windlass" }
    }
}

pub(crate) fn page(visit: &Visit, title: &str, updates: Updates, body: Markup) -> Response {
    let runs = visit.site.runs.of(visit);
    let at_work = runs.iter().filter(|run| !run.is_finished()).count();
    let link = |path: &str, is_current: bool, label: Markup| {
        html! { a href=(visit.address(path)) aria-current=[is_current.then_some("page")] { (label) } }
    };
    let is_under = |path| visit.here.path().starts_with(visit.address(path).path());
    let stream = if let Updates::Live(stream) = &updates { Some(stream) } else { None };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                (head(title))
                link rel="icon" href=(assets::address(visit, "icon.svg"));
                link rel="stylesheet" href=(assets::address(visit, "page.css"));
                script type="module" src=(assets::address(visit, "page.js")) {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header.bar {
                    a.brand href=(visit.address("/")) {
                        img src=(assets::address(visit, "icon.svg")) alt=""; span { "Windlass" }
                    }
                    nav #sections aria-label="Sections" {
                        (link("/", visit.here.path() == visit.address("/").path() || is_under("/apps/"), html! {
                            "Fleet"
                        }))
                        @if visit.has_checkout() { (link("/plan", is_under("/plan"), html! { "Plan" })) }
                        @if visit.may_act() {
                            (link("/runs", is_under("/runs"), html! {
                                "Runs" @if at_work > 0 { span.count { (at_work) } }
                            }))
                        }
                    }
                    @if !visit.may_act() { span.aside { "Read-only" } }
                    @if let Some(user) = visit.visitor.user() {
                        span.aside.user title=(user) { (user) }
                        (forms::action(visit, &visit.address("/sign-out"), html! { button { "Sign out" } }))
                    }
                    span #pulse.badge.quiet hidden {}
                }
                p #stale role="alert" hidden {}
                main #main tabindex="-1" data-stream=[stream] { (body) }
            }
        }
    };
    Html(page.into_string()).into_response()
}

pub(crate) fn notice(visit: &Visit, status: StatusCode, title: &str, body: Markup) -> Response {
    (status, page(visit, title, Updates::Never, html! { div.empty { h1 { (title) } (body) } })).into_response()
}

/// It stays live, since what is missing may yet come.
pub(crate) fn missing(visit: &Visit, title: &str, why: &str) -> Response {
    let body =
        html! { div.empty { h1 { (title) } p { (why) } p { a.button href=(visit.address("/")) { "See the fleet" } } } };
    (StatusCode::NOT_FOUND, page(visit, title, Updates::with_fleet(visit), body)).into_response()
}

pub(crate) fn read_only(visit: &Visit) -> Response {
    notice(
        visit,
        StatusCode::FORBIDDEN,
        "This page is read-only",
        html! { p { "Use the command line to change an app." } },
    )
}

pub(crate) fn failure(visit: &Visit, why: &Diagnostic) -> Response {
    notice(visit, StatusCode::INTERNAL_SERVER_ERROR, "That did not work", notes::problem(why))
}
