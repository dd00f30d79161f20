//! The logs of an app's pods. The page comes with the last lines, and its stream follows them.

use std::time::Duration;

use axum::response::Response;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use maud::html;
use tokio::time::sleep;
use windlass_deploy::{LogItem, LogOptions};
use windlass_manifest::Diagnostic;

use super::app::only;
use super::frame::Updates;
use crate::parts::badges::clipped;
use crate::parts::forms;
use crate::visit::AppVisit;

/// The lines of each container that are shown at first.
const TAIL: u64 = 100;
const LONGEST_LINE: usize = 4000;
const PAGE_BYTES: usize = 40_000;
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub(crate) struct LogRow {
    pub source: String,
    pub text: String,
    pub is_problem: bool,
}

pub(crate) async fn lines(AppVisit { visit, row, .. }: &AppVisit, follow: bool) -> BoxStream<'static, LogRow> {
    let [pod, container] = ["pod", "container"].map(|name| visit.query.get(name).map(String::from));
    let previous = visit.query.get("previous").is_some();
    let options = LogOptions { follow: follow && !previous, since: None, tail: Some(TAIL), previous, pod, container };
    let problem = |why: Diagnostic| {
        let text = Vec::from_iter([why.to_string()].into_iter().chain(why.notes)).join("; ");
        LogRow { source: String::new(), text, is_problem: true }
    };
    let as_row = move |item| match item {
        Ok(LogItem::Line(line)) => {
            let source = format!("{}/{}", line.pod, line.container);
            LogRow { source, text: clipped(&line.text, LONGEST_LINE), is_problem: false }
        }
        Ok(LogItem::Warning(why)) | Err(why) => problem(why),
    };
    match only(row.deployer(visit.clusters()).logs(&options).await) {
        Ok(items) => items.map(as_row).boxed(),
        Err(why) => stream::iter([problem(why)]).boxed(),
    }
}

pub(crate) async fn page(app: AppVisit) -> Response {
    let visit = &app.visit;
    let first = async {
        let mut bytes = 0;
        // A browser gets its lines from the stream at once, so its page need not wait for them.
        if visit.has_script {
            return Ok(Vec::new());
        }
        let lines = lines(&app, false).await.take_until(Box::pin(sleep(LONGEST_WAIT))).take_while(|row| {
            bytes += row.source.len() + row.text.len() + 16;
            std::future::ready(bytes < PAGE_BYTES)
        });
        Ok(lines.collect().await)
    };
    let rows: Vec<LogRow> = match app.read(first).await {
        Ok(rows) => rows,
        Err(instead) => return app.page("/logs", app.live(), instead).await,
    };
    let [pod, container, previous] = ["pod", "container", "previous"].map(|name| visit.query.text(name));
    let body = html! {
        (forms::filter(&app.address("/logs"), html! {
            input name="pod" value=(pod) placeholder="All pods" aria-label="Pod";
            input name="container" value=(container) placeholder="All containers" aria-label="Container";
            label { input type="checkbox" name="previous" checked[!previous.is_empty()]; " Before the last restart" }
            button { "Show" }
        }))
        div #log.listing.log role="log" aria-live="off" aria-label="Logs" tabindex="0" {
            @for row in rows { div.risky[row.is_problem] { span.aside { (row.source) " " } (row.text) } }
        }
    };
    let stream = app.address("/logs/live").with("pod", pod).with("container", container).with("previous", previous);
    app.page("/logs", Updates::Live(stream), body).await
}
