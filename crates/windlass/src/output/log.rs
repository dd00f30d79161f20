//! Prints what the libraries log through `tracing`: the retries of requests, and with `-v` the debug log.
//!
//! Invariant: only Windlass's own crates are heard, at any level, since other libraries may log a body or a header.

use std::fmt::{Debug, Write};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use windlass_manifest::Diagnostic;

use super::terminal::{self, NOTABLE, QUIET, paint, printable};

const VARIABLE: &str = "WINDLASS_LOG";
const RETRY_TARGET: &str = "windlass::retry";
/// How long a reason for retries is not mentioned again, so that a thousand requests do not get a line each.
const QUIET_FOR: Duration = Duration::from_secs(5);

/// Starts printing the log, at the level that `-v` or the environment asks for.
pub fn start(is_verbose: bool) -> Result<(), Diagnostic> {
    let level = if is_verbose { LevelFilter::DEBUG } else { level_from_environment()? };
    let printer = Printer { began: Instant::now(), recent_retries: Mutex::default() };
    let subscriber = tracing_subscriber::registry().with(printer).with(Targets::new().with_target("windlass", level));
    tracing::subscriber::set_global_default(subscriber)
        .map_err(|why| Diagnostic::error(format!("cannot start the log: {why}")))
}

fn level_from_environment() -> Result<LevelFilter, Diagnostic> {
    match std::env::var_os(VARIABLE) {
        Some(value) if !value.is_empty() => value.to_string_lossy().parse().map_err(|_| {
            Diagnostic::error(format!("{VARIABLE} names no level of the log")).hint("set it to debug, warn or off")
        }),
        _ => Ok(LevelFilter::WARN),
    }
}

struct Printer {
    began: Instant,
    /// The reasons for retries that have been mentioned lately, each with its time.
    recent_retries: Mutex<Vec<(String, Instant)>>,
}

impl<S: Subscriber> Layer<S> for Printer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        if event.metadata().target() == RETRY_TARGET {
            return self.print_retry(&fields);
        }
        let mut line = fields.get("message").to_owned();
        for (name, value) in fields.0.iter().filter(|(name, _)| *name != "message") {
            let _ = write!(line, " {name}={value}");
        }
        let level = event.metadata().level().as_str().to_lowercase();
        let prefix = paint(QUIET, format!("{level} {:.3}s", self.began.elapsed().as_secs_f64()));
        terminal::tell(&format!("{prefix} {}\n", printable(line.trim_start())));
    }
}

impl Printer {
    fn print_retry(&self, fields: &Fields) {
        let reason = fields.get("reason");
        let mut recent = self.recent_retries.lock();
        recent.retain(|(_, at)| at.elapsed() < QUIET_FOR);
        if recent.iter().any(|(known, _)| known == reason) {
            return;
        }
        recent.push((reason.into(), Instant::now()));
        let seconds = fields.get("pause_ms").parse::<f64>().unwrap_or_default() / 1000.0;
        let text = format!("{}: {reason}; attempt {} in {seconds:.1}s", fields.get("request"), fields.get("attempt"));
        terminal::tell(&format!("{}: {}\n", paint(NOTABLE, "retrying"), printable(text)));
    }
}

/// The fields of one event, as text.
#[derive(Default)]
struct Fields(Vec<(&'static str, String)>);

impl Fields {
    fn get(&self, wanted: &str) -> &str {
        self.0.iter().find(|(name, _)| *name == wanted).map_or("", |(_, value)| value)
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((field.name(), value.into()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.0.push((field.name(), format!("{value:?}")));
    }
}
