//! An app's objects down to their pods, trouble first, and one object with its events and manifest.

use axum::response::Response;
use maud::{Markup, html};
use windlass_deploy::PodStatus;
use windlass_deploy::fleet::{ObjectPage, ObjectQuery};
use windlass_health::Status;
use windlass_manifest::{ObjectId, yaml};
use windlass_words::name;

use super::events;
use crate::parts::badges::{self, Tone, clipped};
use crate::parts::listing::Listing;
use crate::parts::{forms, notes, paging};
use crate::visit::AppVisit;

const OBJECTS_ON_A_PAGE: usize = 50;
/// An object's own view has more.
const MOST_PODS_IN_A_LIST: usize = 4;
const MOST_PODS: usize = 100;

pub(crate) async fn list(app: AppVisit) -> Response {
    let AppVisit { visit, row, .. } = &app;
    let skip = paging::asked(visit).saturating_mul(OBJECTS_ON_A_PAGE);
    let query = ObjectQuery { search: visit.query.text("q").into(), skip, take: OBJECTS_ON_A_PAGE };
    let body = app.read(row.objects(visit.clusters(), &query)).await.map(|page| {
        html! {
            (forms::filter(&app.address(""), html! { (forms::search(visit, "Search objects")) button { "Search" } }))
            (notes::problems(page.problem.as_slice()))
            @if page.is_withheld { (notes::withheld("Messages are")) }
            @if page.rows.is_empty() {
                (notes::empty(if page.total == 0 { "No object matches" } else { "There is no such page" }, html! {
                    a href=(app.address("")) { "Show all objects" }
                }))
            } @else {
                (table(&app, &page))
                (paging::of(visit, page.total, OBJECTS_ON_A_PAGE).1)
            }
        }
    });
    app.page("", app.live(), body.unwrap_or_else(|instead| instead)).await
}

fn table(app: &AppVisit, page: &ObjectPage) -> Markup {
    let rows = html! {
        @for row in &page.rows {
            @let address = app.address("/object").with_object(&row.id);
            tr {
                td { a href=(address) { (name(&row.id, &app.row.place.app)) } }
                td { (row.health.map_or_else(|| badges::badge(Tone::Quiet, "Hook"), badges::health)) }
                td {
                    (clipped(&row.message, 400))
                    @if !row.counts && row.health.is_some() { span.aside { " (not counted)" } }
                    (notes::evidence(row.evidence.strip_prefix(std::slice::from_ref(&row.message)).unwrap_or(&row.evidence)))
                }
            }
            @for pod in worst_first(&row.pods, MOST_PODS_IN_A_LIST) { (pod_row(app, pod, true)) }
            @if row.pods.len() > MOST_PODS_IN_A_LIST {
                tr.pod { td colspan="3" { a href=(address) { (row.pods.len() - MOST_PODS_IN_A_LIST) " more pods" } } }
            }
        }
    };
    with_heads("Object", rows)
}

fn worst_first(pods: &[PodStatus], most: usize) -> Vec<&PodStatus> {
    let mut pods = Vec::from_iter(pods);
    pods.sort_by_key(|pod| std::cmp::Reverse(pod.health));
    pods.truncate(most);
    pods
}

fn with_heads(first: &str, rows: Markup) -> Markup {
    html! {
        div.card {
            table.rows.objects { thead { tr { th { (first) } th { "Health" } th { "Details" } } } tbody { (rows) } }
        }
    }
}

fn pod_row(app: &AppVisit, pod: &PodStatus, is_nested: bool) -> Markup {
    let id = ObjectId::new("", "Pod", &pod.namespace, &pod.name);
    html! {
        tr.pod[is_nested] {
            td { a href=(app.address("/object").with_object(&id)) { (pod.name) } }
            td { (badges::health(pod.health)) }
            td {
                @if pod.health != Status::Healthy && !pod.message.is_empty() { (clipped(&pod.message, 300)) " · " }
                span.aside {
                    (pod.phase) ", " (pod.ready_containers) "/" (pod.containers) " ready"
                    @if pod.restarts > 0 {
                        ", " (pod.restarts) @if pod.restarts == 1 { " restart" } @else { " restarts" }
                    }
                    @if let Some(created) = pod.created { ", " (badges::ago(created)) }
                    " · "
                }
                a href=(app.address("/logs").with("pod", &pod.name)) { "logs" }
            }
        }
    }
}

pub(crate) async fn one(app: AppVisit) -> Response {
    let AppVisit { visit, row, .. } = &app;
    let [group, kind, namespace, object] = ["group", "kind", "namespace", "name"].map(|it| visit.query.text(it));
    let id = ObjectId::new(group, kind, namespace, object);
    let body = app.read(row.object(visit.clusters(), &id)).await.map(|details| {
        let Some(details) = details else {
            return notes::empty(
                "The app has no such object",
                html! { a href=(app.address("")) { "See its objects" } },
            );
        };
        let mut manifest = Listing::default();
        yaml::write_all(&details.manifest).lines().for_each(|line| manifest.push("same", line));
        html! {
            h2 { (name(&id, &row.place.app)) }
            @if paging::asked(visit) == 0 {
                @if !details.pods.is_empty() {
                    (with_heads("Pod", html! {
                        @for pod in worst_first(&details.pods, MOST_PODS) { (pod_row(&app, pod, false)) }
                    }))
                    @if details.pods.len() > MOST_PODS {
                        p.aside { "There are " (details.pods.len() - MOST_PODS) " more." }
                    }
                }
                @match &details.events {
                    Ok(found) if found.is_empty() => {},
                    Ok(found) => { h2 { "Events" } (events::table(&found[..found.len().min(20)])) },
                    Err(why) => (notes::problem(why)),
                }
            }
            h2 { "Manifest" }
            @if details.is_withheld { (notes::withheld("The manifest and messages are")) }
            @else if manifest.is_empty() { p.aside { "The object does not exist in the cluster." } }
            (manifest.show(visit))
        }
    });
    app.page("", app.live(), body.unwrap_or_else(|instead| instead)).await
}
