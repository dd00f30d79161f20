//! Collects a line for each request that the engine logs, apart for each test's thread.

use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::Once;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

thread_local! {
    static LINES: RefCell<Vec<String>> = RefCell::default();
}

/// Starts to collect. Every test does so before its first request, since `tracing` remembers for all threads that
/// nobody was listening.
pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| tracing::subscriber::set_global_default(Log).unwrap());
}

/// Returns what this thread has logged since the last call.
pub fn take() -> String {
    LINES.take().join("\n")
}

struct Log;

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "windlass::request"
    }

    fn event(&self, event: &Event) {
        let mut fields = Vec::new();
        event.record(&mut |field: &Field, value: &dyn Debug| fields.push(format!("{field}={value:?}")));
        LINES.with_borrow_mut(|lines| lines.push(fields.join(" ")));
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
