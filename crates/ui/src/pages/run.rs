//! The actions that were begun from the page: their list, and one as it runs.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Response;
use maud::{Markup, html};
use windlass_deploy::Outcome;

use super::frame::{self, Updates};
use super::release;
use crate::address::Address;
use crate::parts::badges::{self, Tone, badge, clipped};
use crate::parts::{forms, notes};
use crate::runs::Journal;
use crate::visit::Visit;

const MOST_WAITS: usize = 20;

fn outcome(journal: &Journal) -> Markup {
    match journal.outcome {
        None => badge(Tone::Busy, "Running"),
        Some(Outcome::Succeeded) => badge(Tone::Good, "Succeeded"),
        Some(Outcome::Failed) if journal.has_started => badge(Tone::Bad, "Failed"),
        Some(Outcome::Failed) => badge(Tone::Bad, "Refused"),
        Some(Outcome::Interrupted) => badge(Tone::Warn, "Stopped"),
        Some(Outcome::Paused) => badge(Tone::Warn, "Paused"),
        Some(Outcome::Withdrawn) => badge(Tone::Warn, "Withdrawn"),
    }
}

pub(crate) async fn list(visit: Visit) -> Response {
    let runs = visit.site.runs.of(&visit);
    let body = html! {
        div.top { h1 { "Runs" } }
        @if runs.is_empty() {
            (notes::empty("No runs yet", html! {
                "What you begin from this page is listed here, and goes on if you close the tab."
            }))
        } @else {
            div.card { table.rows {
                thead { tr { th { "Action" } th { "Outcome" } th { "Began" } } }
                tbody {
                    @for run in runs {
                        tr {
                            td { a href=(visit.address(&format!("/runs/{}", run.id))) { (run.title) } }
                            td { (outcome(&run.journal.lock())) }
                            td { (badges::ago(run.began)) }
                        }
                    }
                }
            } }
        }
    };
    frame::page(&visit, "Runs", Updates::with_fleet(&visit), body)
}

pub(crate) fn forgotten(visit: &Visit) -> Response {
    let body = html! { p { "The server keeps its newest runs until it stops. Each app's history has the rest." } };
    frame::notice(visit, StatusCode::NOT_FOUND, "No such run", body)
}

pub(crate) async fn page(Path(id): Path<String>, visit: Visit) -> Response {
    let Some(run) = visit.site.runs.get(&visit, &id) else { return forgotten(&visit) };
    let view = visit.view().await;
    let row = view.apps.iter().filter(|row| Some(&row.place) == run.place.as_ref()).collect();
    let row = visit.visitor.visible(row).await.pop();
    let journal = run.journal.lock();
    let body = html! {
        div #top.top {
            h1 { (run.title) " " (outcome(&journal)) }
            div.actions {
                @match &run.place {
                    Some(place) => a.button href=(Address::of_app(&visit.site, place, "")) { "See the app" },
                    None => a.button href=(visit.address("/")) { "See the fleet" },
                }
                @if journal.outcome.is_none() {
                    (forms::action(&visit, &visit.address(&format!("/runs/{}/stop", run.id)), html! {
                        button { "Stop" }
                    }))
                }
            }
        }
        div #notes { (notes::problems(&journal.problems)) }
        @if journal.outcome.is_none() {
            div #progress.card.padded {
                @if journal.steps == 0 { progress aria-label="Progress" {} }
                @else { progress max=(journal.steps) value=(journal.steps_done) aria-label="Progress" {} }
                @for ((app, object), reason) in journal.waits.iter().take(MOST_WAITS) {
                    p { span.aside { (app) " " } (object) ": " (clipped(reason, 300)) }
                }
                p.aside { "The run goes on if you close this tab." }
            }
        }
        div #canaries { @if let Some(row) = row.filter(|_| journal.has_started) { (release::canaries(row)) } }
        (entries(&journal, run.place.is_none()))
    };
    drop(journal);
    frame::page(&visit, &run.title, Updates::with_fleet(&visit), body)
}

fn entries(journal: &Journal, names_apps: bool) -> Markup {
    html! {
        @if !journal.entries.is_empty() {
            ol #journal.card.journal {
                @if journal.dropped > 0 { li.aside { (journal.dropped) " earlier lines are left out." } }
                @for entry in &journal.entries {
                    li class=(entry.tone.class()) {
                        span.aside { (entry.time.strftime("%H:%M:%S UTC")) " " }
                        @if names_apps { b { (entry.app) " " } }
                        (clipped(&entry.text, 300))
                    }
                }
            }
        }
    }
}
