//! Says that requests are being sent again, without a line for each of a thousand.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use super::terminal::{self, NOTABLE, paint, printable};

const QUIET_FOR: Duration = Duration::from_secs(5);

/// Words the engine's log of retries.
pub struct Retries;

#[derive(Default)]
struct Retry {
    request: String,
    reason: String,
    attempt: u64,
    pause: Duration,
}

impl Visit for Retry {
    fn record_u64(&mut self, field: &Field, value: u64) {
        match field.name() {
            "attempt" => self.attempt = value,
            _ => self.pause = Duration::from_millis(value),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        match field.name() {
            "request" => self.request = format!("{value:?}"),
            _ => self.reason = format!("{value:?}"),
        }
    }
}

impl Subscriber for Retries {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "windlass::retry"
    }

    fn event(&self, event: &Event) {
        let mut retry = Retry::default();
        event.record(&mut retry);
        tell(retry);
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

fn tell(retry: Retry) {
    static TOLD: Mutex<Vec<(String, Instant)>> = Mutex::new(Vec::new());
    let Retry { request, reason, attempt, pause } = retry;
    let mut told = TOLD.lock().unwrap_or_else(PoisonError::into_inner);
    told.retain(|(_, at)| at.elapsed() < QUIET_FOR);
    if told.iter().all(|(known, _)| *known != reason) {
        let text = format!("{request}: {reason}; attempt {attempt} in {:.1}s", pause.as_secs_f32());
        terminal::tell(&format!("{}: {}\n", paint(NOTABLE, "retrying"), printable(text)));
        told.push((reason, Instant::now()));
    }
}
