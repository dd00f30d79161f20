//! The one stream of events. All of them pass through [`Emitter::emit`], which masks them.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use jiff::Timestamp;
use tokio::sync::mpsc;
use windlass_plan::NameMask;

use super::{Ending, Report};
use crate::{AppRef, Envelope, Event, Problems};

/// A run, as the stream of its events. The stream ends when the run has.
///
/// The run makes progress only while the stream is polled. To end it early, cancel its token and read on: dropping it
/// abandons the requests in flight, as killing the process would.
#[must_use]
pub struct Run {
    /// The work itself. It is `None` once that has ended.
    work: Option<BoxFuture<'static, Report>>,
    events: mpsc::UnboundedReceiver<Envelope>,
    report: Report,
}

/// Sends events about one app, or about the whole run.
#[derive(Clone)]
pub(super) struct Emitter {
    sender: mpsc::UnboundedSender<Envelope>,
    mask: NameMask,
    app: Option<Arc<AppRef>>,
}

impl Run {
    pub(super) fn new<F>(mask: NameMask, work: impl FnOnce(Emitter) -> F) -> Self
    where
        F: Future<Output = Report> + Send + 'static,
    {
        let (sender, events) = mpsc::unbounded_channel();
        let work = work(Emitter { sender, mask, app: None }).boxed();
        Self { work: Some(work), events, report: Report::default() }
    }

    /// Lets the run come to its end, passes over the events that have not been read, and says how it went.
    pub async fn finish(mut self) -> Report {
        while self.next().await.is_some() {}
        self.report
    }
}

impl Stream for Run {
    type Item = Envelope;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Envelope>> {
        // The work goes on only once all that it has said so far has been read.
        if let Ok(envelope) = self.events.try_recv() {
            return Poll::Ready(Some(envelope));
        }
        if let Some(work) = &mut self.work
            && let Poll::Ready(report) = work.poll_unpin(context)
        {
            self.report = report;
            self.work = None;
        }
        // Every sender belongs to the work, so the channel closes with it.
        self.events.poll_recv(context)
    }
}

impl Emitter {
    pub fn about(&self, app: AppRef) -> Self {
        Self { app: Some(Arc::new(app)), ..self.clone() }
    }

    pub fn emit(&self, event: impl Into<Event>) {
        let envelope =
            Envelope { app: self.app.clone(), time: Timestamp::now(), event: event.into().masked(&self.mask) };
        // The receiver is dropped only together with the work.
        let _ = self.sender.send(envelope);
    }

    /// Emits an event, and returns once it has been read. So a plan is on the screen before anything is asked or written.
    pub async fn deliver(&self, event: Event) {
        self.emit(event);
        tokio::task::yield_now().await;
    }

    /// Reports why the work cannot go on, and gives the ending for that.
    pub fn refuse(&self, problems: Problems) -> Ending {
        let diagnostics: Problems = problems.iter().map(|problem| self.mask.diagnostic(problem)).collect();
        self.emit(Event::Error { diagnostics: diagnostics.clone() });
        Ending::of_problems(diagnostics)
    }
}
