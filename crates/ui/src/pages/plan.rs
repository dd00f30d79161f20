//! The plan of the checkout or of a rollback, with the button that carries it out.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use tokio::time::timeout;
use windlass_deploy::fleet::suspension_in_words;

use super::frame::{self, Updates};
use crate::address::Address;
use crate::parts::badges::{Tone, full_name};
use crate::parts::{forms, notes};
use crate::planned::{Planned, Worded};
use crate::plans::{KeptPlan, Recipe};
use crate::visit::{AppVisit, Visit};

pub(crate) async fn of_project(visit: Visit) -> Response {
    start(&visit, Recipe::Project)
}

pub(crate) async fn of_app(AppVisit { visit, row, .. }: AppVisit) -> Response {
    start(&visit, Recipe::App(row.into()))
}

pub(crate) async fn of_rollback(AppVisit { visit, row, .. }: AppVisit) -> Response {
    if !visit.may_act() {
        return frame::read_only(&visit);
    }
    let (revision, is_full) = (visit.query.number("revision"), visit.query.get("full").is_some());
    start(&visit, Recipe::Rollback { row: row.into(), revision, is_full })
}

fn start(visit: &Visit, recipe: Recipe) -> Response {
    match visit.site.plans.start(visit, recipe) {
        Ok(plan) => visit.address(&format!("/plans/{}", plan.id)).redirect().into_response(),
        Err(why) => frame::failure(visit, &why),
    }
}

pub(crate) fn expired(visit: &Visit) -> Response {
    let body = html! {
        p { "Only the newest plans are kept, and nothing was changed." }
        p { a.button href=(visit.address("/")) { "See the fleet" } }
    };
    frame::notice(visit, StatusCode::NOT_FOUND, "This plan is gone", body)
}

pub(crate) fn action_title(recipe: &Recipe) -> String {
    match recipe {
        Recipe::Project => "Apply the checkout".into(),
        Recipe::App(row) => format!("Apply {}", full_name(&row.place)),
        Recipe::Rollback { row, revision, .. } => {
            let to = revision.map(|number| format!(" to revision {number}")).unwrap_or_default();
            format!("Roll back {}{to}", full_name(&row.place))
        }
    }
}

/// The address that makes the plan anew.
fn address_of(visit: &Visit, recipe: &Recipe) -> Address {
    match recipe {
        Recipe::Project => visit.address("/plan"),
        Recipe::App(row) => Address::of_app(&visit.site, &row.place, "/plan"),
        Recipe::Rollback { row, revision, is_full } => Address::of_app(&visit.site, &row.place, "/rollback")
            .with("revision", revision.map(|it| it.to_string()).unwrap_or_default())
            .with("full", if *is_full { "on" } else { "" }),
    }
}

pub(crate) async fn page(Path(id): Path<String>, visit: Visit) -> Response {
    let Some(kept) = visit.site.plans.get(&visit, &id) else { return expired(&visit) };
    let _ = timeout(visit.patience(), visit.site.work.subscribe().wait_for(|()| kept.result.get().is_some())).await;
    let result = kept.result.get();
    let title = match (&kept.recipe, result) {
        (Recipe::Project, _) => "Plan of the checkout".into(),
        (Recipe::App(row), _) => format!("Plan of {}", full_name(&row.place)),
        (Recipe::Rollback { row, is_full, .. }, Some(Planned { plan: Some(planned), .. })) => {
            action_title(&Recipe::Rollback { row: row.clone(), revision: planned.rollback_to, is_full: *is_full })
        }
        (recipe, _) => action_title(recipe),
    };
    let body = html! {
        div #top.top {
            h1 { (title) }
            div.actions {
                @if let Some(row) = kept.recipe.row() {
                    a.button href=(Address::of_app(&visit.site, &row.place, "")) { "Back to the app" }
                }
                @if result.is_some() { a.button href=(address_of(&visit, &kept.recipe)) { "Plan again" } }
            }
        }
        @match result {
            None => (notes::empty("Planning…", html! {
                "The manifests are rendered and tried against the cluster. Nothing is changed."
            })),
            Some(Planned { problems, plan }) => {
                (notes::all(problems))
                @if let Some(plan) = plan { (shown(&visit, &kept, plan)) }
            },
        }
    };
    frame::page(&visit, &title, if result.is_none() { Updates::with_fleet(&visit) } else { Updates::Never }, body)
}

fn shown(visit: &Visit, kept: &KeptPlan, plan: &Worded) -> Markup {
    let Worded { summary, is_refused, has_canary, has_work, made, steps, unfolded, diff, .. } = plan;
    let is_diff = visit.query.get("diff").is_some();
    let is_unfolded = visit.query.get("unfold").is_some();
    let listing = if is_diff { diff } else { unfolded.as_ref().filter(|_| is_unfolded).unwrap_or(steps) };
    let is_rollback = matches!(kept.recipe, Recipe::Rollback { .. });
    html! {
        @if let Some(suspension) = kept.recipe.row().and_then(|row| row.deployment()?.summary.suspended.as_ref()) {
            (notes::note(Tone::Warn, &format!("The app is {}", suspension_in_words(suspension)), &[], None))
        }
        div.card.padded.decision {
            p {
                b { (summary) } br;
                span.aside {
                    "Planned at " (made.strftime("%H:%M:%S")) " UTC. "
                    @if *is_refused { "Mend what is refused, or plan the other apps one by one." }
                    @else if *has_work && visit.may_act() { "It is refused if it would do anything else by now." }
                }
            }
            @if *has_work && !is_refused && visit.may_act() {
                @if matches!(kept.recipe, Recipe::Rollback { is_full: false, .. }) && *has_canary {
                    a.button href=(address_of(visit, &kept.recipe).with("full", "on")) {
                        "Plan without the canary's steps"
                    }
                }
                (forms::action(visit, &visit.address(&format!("/plans/{}", kept.id)), html! {
                    button.primary { @if is_rollback { "Roll back" } @else { "Apply" } }
                }))
            }
        }
        @if !diff.is_empty() {
            nav.tabs aria-label="The plan's views" {
                @for (label, value) in [("Steps", ""), ("Whole objects", "on")] {
                    @let is_current = is_diff != value.is_empty();
                    a href=(visit.here.without("page").with("diff", value)) aria-current=[is_current.then_some("page")] {
                        (label)
                    }
                }
            }
        }
        (listing.show(visit))
        @if !is_diff && !is_unfolded && unfolded.is_some() {
            p.more { a href=(visit.here.without("page").with("unfold", "on")) { "Unfold every line" } }
        }
    }
}
