//! An app's revisions, and the difference between any two.

use axum::response::Response;
use maud::{Markup, html};
use windlass_deploy::{RevisedObject, RevisionSummary};
use windlass_plan::RevisionOutcome;
use windlass_words::{name, state};

use super::app::only;
use super::frame::Updates;
use crate::parts::badges::{self, Tone, badge, clipped};
use crate::parts::listing::Listing;
use crate::parts::{forms, notes, paging};
use crate::visit::AppVisit;

const REVISIONS_ON_A_PAGE: usize = 50;
const MOST_IMAGES: usize = 5;

async fn revisions(app: &AppVisit) -> Result<Vec<RevisionSummary>, Markup> {
    let mut revisions = app.read(async { only(app.row.deployer(app.visit.clusters()).history().await) }).await?;
    revisions.reverse();
    Ok(revisions)
}

pub(super) fn outcome(outcome: RevisionOutcome) -> Markup {
    match outcome {
        RevisionOutcome::Healthy => badge(Tone::Good, "Healthy"),
        RevisionOutcome::Applied => badge(Tone::Quiet, "Applied"),
        RevisionOutcome::Unfinished => badge(Tone::Busy, "Unfinished"),
        RevisionOutcome::Failed => badge(Tone::Bad, "Failed"),
    }
}

/// The form that picks two revisions, of a list with the newest first.
fn picker(app: &AppVisit, revisions: &[RevisionSummary], [from, to]: [Option<u64>; 2]) -> Markup {
    let [newest, before, ..] = revisions else { return html! {} };
    let select = |name, label, chosen: u64| {
        let options = revisions.iter().map(|it| (it.revision.to_string(), format!("Revision {}", it.revision)));
        forms::select(name, label, &chosen.to_string(), options)
    };
    forms::filter(
        &app.address("/diff"),
        html! {
            (select("from", "From", from.unwrap_or(before.revision))) span { "to" }
            (select("to", "To", to.unwrap_or(newest.revision))) button { "Compare" }
        },
    )
}

pub(crate) async fn list(app: AppVisit) -> Response {
    let body = revisions(&app).await.map(|revisions| {
        let (range, links) = paging::of(&app.visit, revisions.len(), REVISIONS_ON_A_PAGE);
        html! {
            (picker(&app, &revisions, [None, None]))
            div.card { table.rows {
                thead {
                    tr {
                        th { "Revision" } th { "Outcome" } th { "Change" } th { "Applied" } th {
                            span.unseen { "Actions" }
                        }
                    }
                }
                tbody { @for index in range { (row(&app, &revisions[index], revisions.get(index + 1))) } }
            } }
            (links)
        }
    });
    app.page("/history", app.live(), body.unwrap_or_else(|instead| instead)).await
}

fn row(app: &AppVisit, it: &RevisionSummary, before: Option<&RevisionSummary>) -> Markup {
    let is_in_place = it.current && app.row.deployment().is_some_and(|it| it.pending.is_none());
    html! {
        tr {
            td.tight { b { (it.revision) } @if it.current { span.aside { " current" } } }
            td.tight { (outcome(it.outcome)) }
            td {
                @if let Some(revision) = it.rollback_to { div { "Rollback to revision " (revision) } }
                @if let Some(commit) = &it.commit {
                    div { (badges::commit_with(commit, it.subject.as_deref(), it.author.as_deref())) }
                }
                @for change in it.changed_images.iter().take(MOST_IMAGES) {
                    div { code { (state::image_change(change)) } }
                }
                @if it.changed_images.len() > MOST_IMAGES {
                    div.aside { (it.changed_images.len() - MOST_IMAGES) " more images" }
                }
                @if let Some(failure) = &it.failure { div.wrong { (clipped(&failure.explanation.message, 400)) } }
            }
            td {
                (badges::ago(it.started))
                @if let Some(user) = &it.user { span.aside { " by " (user) } }
                @if let Some(user) = &it.approved_by { div.aside { "approved by " (user) } }
            }
            td.tight.next {
                @if let Some(before) = before {
                    a.button href=(app.address("/diff").with("from", before.revision).with("to", it.revision)) {
                        "Changes"
                    }
                }
                @if app.may_act && !is_in_place {
                    " " a.button href=(app.address("/rollback").with("revision", it.revision)) {
                        "Roll back to " (it.revision)
                    }
                }
            }
        }
    }
}

pub(crate) async fn diff(app: AppVisit) -> Response {
    let AppVisit { visit, row, .. } = &app;
    let (from, to) = (visit.query.number("from"), visit.query.number("to").or(row.revision).unwrap_or_default());
    let deployer = row.deployer(visit.clusters());
    let (revisions, revised) = tokio::join!(revisions(&app), app.read(deployer.revision_diff(from, to)));
    let shown = revised.map(|(from, objects)| {
        let (mut listing, mut count) = (Listing::default(), 0);
        for RevisedObject { id, before, after } in &objects {
            count += usize::from(listing.push_diff(&name(id, &row.place.app), id, [before, after]));
        }
        html! {
            h2 {
                "From revision " (from) " to " (to) span.aside {
                    " · " (count) @if count == 1 { " object" } @else { " objects" }
                }
            }
            @if count == 0 { (notes::empty("No difference", html! { "Both revisions have the same manifests." })) }
            (listing.show(visit))
        }
    });
    let body = html! {
        (picker(&app, &revisions.unwrap_or_default(), [from, Some(to)])) (shown.unwrap_or_else(|instead| instead))
    };
    app.page("/history", Updates::Never, body).await
}
