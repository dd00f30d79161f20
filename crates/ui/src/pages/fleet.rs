//! The fleet: first what needs a person, then every app by stage and target.

use std::collections::{BTreeMap, BTreeSet};

use axum::response::Response;
use maud::{Markup, html};
use windlass_deploy::fleet::{FleetApp, FleetView, Sync};
use windlass_words::state::short_image;

use super::frame::{self, Updates};
use crate::address::Address;
use crate::offers::Command;
use crate::parts::badges::{self, clipped, place_name, state_of};
use crate::parts::{forms, notes, paging};
use crate::visit::Visit;

const ROWS_ON_A_PAGE: usize = 100;
/// The others are one link away.
const MOST_URGENT_SHOWN: usize = 10;
const MOST_TARGETS_OFFERED: usize = 500;
const NEEDS_A_PERSON: &str = "attention";

/// A state as it is written in the address.
fn slug(state: &str) -> String {
    state.to_lowercase().replace(' ', "-")
}

/// Whether every word is somewhere in the row.
fn matches(row: &FleetApp, words: &[String]) -> bool {
    if words.is_empty() {
        return true;
    }
    let place = &row.place;
    let optional = [&place.target, &place.context, &row.commit, &row.author, &row.subject].into_iter().flatten();
    let texts = [&place.app.name, &place.app.namespace].into_iter().chain(optional).chain(&row.images);
    let text = Vec::from_iter(texts.map(String::as_str).chain(row.cause())).join(" ").to_lowercase();
    words.iter().all(|word| text.contains(word))
}

pub(crate) async fn page(visit: Visit) -> Response {
    let view = visit.view().await;
    let all = visit.visitor.visible(view.apps.iter().collect()).await;
    let words: Vec<_> = visit.query.text("q").split_whitespace().take(20).map(str::to_lowercase).collect();
    let is_at_target = |row: &FleetApp| visit.query.get("target").is_none_or(|it| it == place_name(&row.place));
    let found: Vec<_> = all.iter().copied().filter(|row| is_at_target(row) && matches(row, &words)).collect();
    let state = visit.query.text("state");
    let is_shown = |row: &&FleetApp| match state {
        "" => true,
        NEEDS_A_PERSON => row.needs_attention,
        _ => slug(state_of(row).1) == state,
    };
    let shown: Vec<_> = found.iter().copied().filter(is_shown).collect();
    let mut urgent: Vec<_> = shown.iter().copied().filter(|row| row.needs_attention).collect();
    urgent.sort_by_key(|row| row.urgency());

    let contexts: BTreeSet<_> =
        all.iter().map(|row| row.place.context.as_ref().or(view.default_context.as_ref())).collect();
    let only_context = contexts.first().copied().flatten().filter(|_| contexts.len() == 1);
    let body = html! {
        div #top.top {
            h1 {
                "Fleet" @if let Some(context) = only_context { " " span.aside { (context) } }
            } @if !all.is_empty() { (filters(&visit, &all)) }
        }
        div #notes { (notes::problems(&visit.site.project_problems.lock())) (warnings(&visit, &view, all.len())) }
        @if all.is_empty() {
            (nothing(&visit, &view))
        } @else {
            (states(&visit, &found))
            @if shown.is_empty() {
                (notes::empty("No app matches", html! {
                    a href=(visit.address("/")) { "Clear the search and the filters" }
                }))
            } @else if state == NEEDS_A_PERSON {
                @let (range, links) = paging::of(&visit, urgent.len(), ROWS_ON_A_PAGE);
                (attention(&visit, &urgent[range], html! {})) (links)
            } @else {
                @if !urgent.is_empty() && paging::asked(&visit) == 0 {
                    (attention(&visit, &urgent[..urgent.len().min(MOST_URGENT_SHOWN)], html! {
                        @if urgent.len() > MOST_URGENT_SHOWN {
                            p.more {
                                a href=(visit.here.with("state", NEEDS_A_PERSON)) { "See all that need a person" }
                            }
                        }
                    }))
                }
                @let (range, links) = paging::of(&visit, shown.len(), ROWS_ON_A_PAGE);
                (matrix(&visit, &shown[range])) (links)
            }
        }
    };
    let count = all.iter().filter(|row| row.needs_attention).count();
    let title = if count == 0 { "Fleet".into() } else { format!("({count}) Fleet") };
    frame::page(&visit, &title, Updates::with_fleet(&visit), body)
}

/// A warning may name an agent and its repository, so it is only for those who may see every app.
fn warnings(visit: &Visit, view: &FleetView, visible: usize) -> Markup {
    html! { @if visit.visitor.account.is_none() || visible == view.apps.len() { (notes::problems(&view.warnings)) } }
}

fn nothing(visit: &Visit, view: &FleetView) -> Markup {
    match &view.namespace {
        _ if view.is_loading => {
            notes::empty("Reading the clusters", html! { "The apps appear as soon as one answers." })
        }
        _ if view.is_blind => notes::empty("No cluster can be read", html! { "The page keeps trying." }),
        _ if visit.visitor.account.is_some() => {
            notes::empty("No apps", html! { "You see the apps of the namespaces in which you may read ConfigMaps." })
        }
        Some(namespace) => notes::empty(
            &format!("No apps in {namespace}"),
            html! { "Start " code { "windlass ui" } " without a namespace to look in all of them." },
        ),
        None => notes::empty(
            "No apps yet",
            html! { "An app appears here once " code { "windlass apply" } " has deployed it." },
        ),
    }
}

fn filters(visit: &Visit, all: &[&FleetApp]) -> Markup {
    let targets: BTreeSet<_> = all.iter().map(|row| place_name(&row.place)).collect();
    let chosen = visit.query.text("target");
    let offered: BTreeSet<_> = targets.into_iter().take(MOST_TARGETS_OFFERED).chain([chosen, ""]).collect();
    let options = offered.into_iter().map(|it| (it.into(), if it.is_empty() { "All targets" } else { it }.into()));
    forms::filter(
        &visit.address("/").with("state", visit.query.text("state")),
        html! {
            (forms::search(visit, "Search apps and images"))
            (forms::select("target", "Target", chosen, options))
            button { "Search" }
        },
    )
}

/// One filter for each state that some app is in, with its count.
fn states(visit: &Visit, found: &[&FleetApp]) -> Markup {
    let mut counts = BTreeMap::new();
    for row in found {
        let (tone, name) = state_of(row);
        *counts.entry((tone as usize, name, tone.class())).or_insert(0) += 1;
    }
    let chip = |value: &str, class: &str, name: &str, count: usize| {
        let is_chosen = visit.query.text("state") == value;
        html! {
            a.chip.(class) href=(visit.here.without("page").with("state", value)) aria-current=[is_chosen.then_some("true")] {
                (name) " " b { (count) }
            }
        }
    };
    html! {
        nav #states.chips aria-label="Filter by state" {
            (chip("", "plain", "All", found.len()))
            (chip(NEEDS_A_PERSON, "plain", "Need a person", found.iter().filter(|row| row.needs_attention).count()))
            @for ((_, name, class), count) in counts { (chip(&slug(name), class, name, count)) }
        }
    }
}

fn attention(visit: &Visit, rows: &[&FleetApp], more: Markup) -> Markup {
    html! {
        section #attention {
            h2 { "Needs a person" }
            ul.card.urgent {
                @for row in rows {
                    @let address = |view| Address::of_app(&visit.site, &row.place, view);
                    li {
                        span { (badges::state(row)) }
                        a.name href=(address("")) {
                            b { (row.place.app.name) } " " span.aside { (place_name(&row.place)) }
                        }
                        span.cause { (clipped(row.cause().unwrap_or_default(), 300)) }
                        span.next {
                            @if let Some((view, label)) = next_step(visit, row) {
                                a.button href=(address(view)) { (label) }
                            }
                        }
                    }
                }
            }
            (more)
        }
    }
}

/// The view that a person most likely wants next.
fn next_step(visit: &Visit, row: &FleetApp) -> Option<(&'static str, &'static str)> {
    // What a visitor with rights of their own may do is asked for one app at a time, in its view.
    let may_act = visit.may_act() && visit.visitor.account.is_none();
    let offered = |command: Command| Some((command.path(), command.offer(row).filter(|_| may_act)?.verb(row)));
    match row.state.sync {
        Sync::Failed | Sync::Withdrawn | Sync::Unfinished => Some(("/release", "See the release")),
        _ if row.is_ailing() => Some(("/logs", "See the logs")),
        Sync::Paused | Sync::AwaitingApproval => offered(Command::Promote).or(Some(("/release", "See the release"))),
        Sync::Suspended => offered(Command::Resume),
        Sync::Drifted | Sync::OutOfSync if visit.has_checkout() => Some(("/plan", "See the plan")),
        _ => None,
    }
}

/// A line for each app and a column for each stage. `rows` are in the order of their names.
fn matrix(visit: &Visit, rows: &[&FleetApp]) -> Markup {
    let stage_of = |row: &FleetApp| row.place.stage.unwrap_or_default();
    let stages: BTreeSet<_> = rows.iter().map(|row| stage_of(row)).collect();
    html! {
        section #apps {
            h2 { "Apps" }
            div.card.scrolls {
                table.matrix {
                    thead { tr {
                        th scope="col" { "App" }
                        @for stage in &stages {
                            th scope="col" { @if stages.len() > 1 { "Stage " (stage) } @else { "Targets" } }
                        }
                    } }
                    tbody {
                        @for app in rows.chunk_by(|a, b| a.place.app.name == b.place.app.name) {
                            tr {
                                th scope="row" { (app[0].place.app.name) }
                                @for stage in &stages {
                                    @let here: Vec<_> = app.iter().filter(|row| stage_of(row) == *stage).collect();
                                    td {
                                        @if !here.is_empty() { div.tiles { @for row in here { (tile(visit, row)) } } }
                                    }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn tile(visit: &Visit, row: &FleetApp) -> Markup {
    // The images are those in the cluster, which a pending revision has written.
    let pending = row.deployment().and_then(|it| it.pending.as_ref());
    let commit = pending.map_or(&row.commit, |pending| &pending.commit);
    // The image that is named after the app says more than that of a sidecar.
    let own_image = row.images.iter().find(|image| short_image(image).contains(&row.place.app.name));
    html! {
        a.tile.(state_of(row).0.class()) href=(Address::of_app(&visit.site, &row.place, ""))
            title=[row.cause().or(row.subject.as_deref()).map(|it| clipped(it, 200))] {
            span { b { (place_name(&row.place)) } (badges::state(row)) }
            span.aside {
                span {
                    @if let Some(image) = own_image.or(row.images.first()) { (clipped(&short_image(image), 60)) }
                    @if row.images.len() > 1 { " +" (row.images.len() - 1) }
                }
                span {
                    @if let Some(commit) = commit { (badges::commit(commit)) " · " }
                    @if let Some(updated) = row.updated { (badges::ago(updated)) }
                }
            }
        }
    }
}
