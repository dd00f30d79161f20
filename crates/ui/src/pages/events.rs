//! The cluster's events about an app's objects and pods.

use axum::response::Response;
use maud::{Markup, html};
use windlass_deploy::fleet::AppEvent;

use crate::parts::badges::{self, Tone, clipped};
use crate::parts::{notes, paging};
use crate::visit::AppVisit;

const EVENTS_ON_A_PAGE: usize = 100;

pub(crate) async fn page(app: AppVisit) -> Response {
    let body = app.read(app.row.events(app.visit.clusters())).await.map(|events| {
        if events.is_empty() {
            return notes::empty("No recent events", html! { "A cluster keeps its events for about an hour." });
        }
        let (range, links) = paging::of(&app.visit, events.len(), EVENTS_ON_A_PAGE);
        html! {
            @if events.iter().any(|it| it.is_withheld) { (notes::withheld("Messages are")) }
            (table(&events[range])) (links)
        }
    });
    app.page("/events", app.live(), body.unwrap_or_else(|instead| instead)).await
}

pub(super) fn table(events: &[AppEvent]) -> Markup {
    html! {
        div.card { table.rows {
            thead { tr { th { "When" } th { "Reason" } th { "Object" } th { "Message" } } }
            tbody {
                @for event in events {
                    tr {
                        td.tight { @if let Some(time) = event.time { (badges::ago(time)) } }
                        td.tight {
                            (badges::badge(if event.is_warning { Tone::Warn } else { Tone::Quiet }, &event.reason))
                        }
                        td { (event.object) }
                        td {
                            (clipped(&event.message, 1000)) @if event.count > 1 {
                                span.aside { " (" (event.count) " times)" }
                            }
                        }
                    }
                }
            }
        } }
    }
}
