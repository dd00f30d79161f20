//! The one stream that a tab holds open. It says when to fetch the page again, or carries the lines of logs.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::response::sse::Event;
use axum::response::{IntoResponse, Sse};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, future};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use windlass_deploy::fleet::{FleetApp, FleetView};

use crate::pages::logs;
use crate::visit::{AppVisit, Visit};

/// The script takes a stream that is silent for three beats for dead.
const HEARTBEAT: Duration = Duration::from_secs(3);
const BETWEEN_CHANGES: Duration = Duration::from_millis(200);
/// A page is fetched at least this often. Ages grow, and an app's pods and events change without its row.
const FLEET_LASTS: Duration = Duration::from_secs(15);
const APP_LASTS: Duration = Duration::from_secs(3);
const LINES_AT_ONCE: usize = 500;

type Events = BoxStream<'static, Event>;

/// An event without data is not delivered.
fn signal(name: &str) -> Event {
    Event::default().event(name).data("-")
}

/// Signals at once, then whenever `is_news` takes a new value for news, and at least every `lasts`.
fn changes<T, F>(values: watch::Receiver<T>, lasts: Duration, is_news: F) -> Events
where
    T: Send + Sync + 'static,
    F: FnMut(&T) -> bool + Send + 'static,
{
    let later = stream::unfold((values, is_news), move |(mut values, mut is_news)| async move {
        sleep(BETWEEN_CHANGES).await;
        let news = async { while values.changed().await.is_ok() && !is_news(&values.borrow_and_update()) {} };
        let _ = timeout(lasts, news).await;
        Some((signal("change"), (values, is_news)))
    });
    stream::iter([signal("change")]).chain(later).boxed()
}

/// Adds the heartbeat, and ends the stream with the visitor's credential.
fn respond(visit: &Visit, events: Events) -> impl IntoResponse + use<> {
    let beats = stream::unfold(visit.visitor.clone(), |visitor| async move {
        sleep(HEARTBEAT).await;
        Some((visitor.is_valid().await.then(|| signal("beat")), visitor))
    });
    let all = stream::select(events.map(Some), beats).take_while(|event| future::ready(event.is_some()));
    Sse::new(all.filter_map(|event| future::ready(event.map(Ok::<_, Infallible>))))
}

pub(crate) async fn of_fleet(visit: Visit) -> impl IntoResponse {
    let of_apps = changes(visit.site.views.subscribe(), FLEET_LASTS, |_| true);
    let of_work = changes(visit.site.work.subscribe(), FLEET_LASTS, |()| true).skip(1);
    respond(&visit, stream::select(of_apps, of_work).boxed())
}

fn changes_of(AppVisit { visit, row, .. }: &AppVisit) -> Events {
    let (app, context) = (row.place.app.clone(), row.place.context.clone());
    let mut known = Some(row.clone());
    let is_news = move |view: &Arc<FleetView>| {
        let now: Option<&FleetApp> = view.apps.iter().find(|it| it.place.app == app && it.place.context == context);
        let has_changed = now != known.as_ref();
        known = now.cloned();
        has_changed
    };
    changes(visit.site.views.subscribe(), APP_LASTS, is_news)
}

pub(crate) async fn of_app(app: AppVisit) -> impl IntoResponse {
    respond(&app.visit, changes_of(&app))
}

pub(crate) async fn of_logs(app: AppVisit) -> impl IntoResponse {
    let (visit, changes) = (app.visit.clone(), changes_of(&app));
    let lines = async move { logs::lines(&app, true).await }.flatten_stream().ready_chunks(LINES_AT_ONCE);
    let as_json = |line: logs::LogRow| json!({"source": line.source, "text": line.text, "isProblem": line.is_problem});
    let events = lines.map(move |lines| {
        Event::default().event("lines").data(json!(Vec::from_iter(lines.into_iter().map(as_json))).to_string())
    });
    respond(&visit, stream::iter([signal("restart")]).chain(stream::select(events, changes)).boxed())
}
