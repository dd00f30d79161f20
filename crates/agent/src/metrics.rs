//! What `/metrics`, `/healthz` and `/readyz` answer from. The names are a public format.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use windlass_health::Status;

use crate::schedule::State;

/// How long the controller may go without a tick. It has several a second.
const STUCK_AFTER: Duration = Duration::from_secs(60);

/// The labels of a metric. Their values are DNS names, hex digits and fixed words, so none needs escaping.
type Labels = Vec<(&'static str, String)>;

pub(crate) struct Metrics {
    registry: Registry,
    app_state: Family<Labels, Gauge>,
    app_health: Family<Labels, Gauge>,
    app_outage: Family<Labels, Gauge>,
    apps: Family<Labels, Gauge>,
    syncs: Family<Labels, Counter>,
    sync_seconds: Histogram,
    pub drift_repairs: Counter,
    fetches: Family<Labels, Counter>,
    last_fetch: Gauge,
    commit: Family<Labels, Gauge>,
    pub bad_commit: Gauge,
    pub replicas: Gauge,
    pub orphans: Gauge,
    is_ready: AtomicBool,
    ticked_at: Mutex<Instant>,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            to: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            to.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("windlass");
        let to = &mut registry;
        let seconds = Histogram::new(exponential_buckets(0.1, 3.0, 9));
        Self {
            app_state: add(
                to,
                "app_state",
                "1 for the state of each app and target of this replica",
                Family::default(),
            ),
            app_health: add(
                to,
                "app_health",
                "1 for the present health of each app and target of this replica",
                Family::default(),
            ),
            app_outage: add(
                to,
                "app_outage",
                "1 while an app and target of this replica is reported as unhealthy, whatever its state",
                Family::default(),
            ),
            apps: add(to, "apps", "How many apps and targets of this replica are in each state", Family::default()),
            syncs: add(
                to,
                "syncs",
                "Reconciles that planned an app, by the state that they left it in",
                Family::default(),
            ),
            sync_seconds: add(to, "sync_duration_seconds", "How long those reconciles took", seconds),
            drift_repairs: add(to, "drift_repairs", "Runs that undid a change to an app's objects", Counter::default()),
            fetches: add(to, "git_fetches", "Fetches from the remote, by result", Family::default()),
            last_fetch: add(to, "git_last_fetch_timestamp_seconds", "When a fetch last succeeded", Gauge::default()),
            commit: add(to, "commit", "1 for the commit that is followed", Family::default()),
            bad_commit: add(to, "bad_commit", "1 if the newest commit's project cannot be read", Gauge::default()),
            replicas: add(to, "replicas", "The replicas that share the apps", Gauge::default()),
            orphans: add(
                to,
                "orphaned_apps",
                "Apps that have left the project and are still deployed",
                Gauge::default(),
            ),
            registry,
            is_ready: AtomicBool::new(false),
            ticked_at: Mutex::new(Instant::now()),
        }
    }

    /// All metrics, in the OpenMetrics format.
    pub fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    pub fn count_sync(&self, state: State, duration: Duration) {
        self.syncs.get_or_create(&vec![("result", state.name().into())]).inc();
        self.sync_seconds.observe(duration.as_secs_f64());
    }

    pub fn count_fetch(&self, has_failed: bool) {
        let result = if has_failed { "failed" } else { "ok" };
        self.fetches.get_or_create(&vec![("result", result.into())]).inc();
        if !has_failed {
            self.last_fetch.set(jiff::Timestamp::now().as_second());
        }
    }

    pub fn set_commit(&self, id: &str) {
        self.commit.clear();
        self.commit.get_or_create(&vec![("commit", id.into())]).set(1);
    }

    pub fn set_app_state(&self, app: &str, target: Option<&str>, before: Option<State>, now: State) {
        let labels = |state: State| {
            vec![("app", app.into()), ("target", target.unwrap_or_default().into()), ("state", state.name().into())]
        };
        if let Some(before) = before {
            self.app_state.remove(&labels(before));
        }
        self.app_state.get_or_create(&labels(now)).set(1);
    }

    pub fn set_app_health(&self, app: &str, target: Option<&str>, before: Option<Status>, now: Status) {
        let labels = |health: Status| {
            vec![("app", app.into()), ("target", target.unwrap_or_default().into()), ("health", health.name().into())]
        };
        if let Some(before) = before {
            self.app_health.remove(&labels(before));
        }
        self.app_health.get_or_create(&labels(now)).set(1);
    }

    pub fn set_app_outage(&self, app: &str, target: Option<&str>, has_outage: bool) {
        let labels = vec![("app", app.into()), ("target", target.unwrap_or_default().into())];
        self.app_outage.get_or_create(&labels).set(has_outage.into());
    }

    /// Forgets the state and the health of every app.
    pub fn clear_app_states(&self) {
        self.app_health.clear();
        self.app_outage.clear();
        self.app_state.clear();
    }

    pub fn set_app_counts(&self, counts: &HashMap<State, i64>) {
        for state in State::ALL {
            let count = counts.get(&state).copied().unwrap_or(0);
            self.apps.get_or_create(&vec![("state", state.name().into())]).set(count);
        }
    }

    pub fn on_tick(&self, is_ready: bool) {
        self.is_ready.store(is_ready, Ordering::Relaxed);
        *self.ticked_at.lock() = Instant::now();
    }

    /// Whether the controller is running. No restart would mend a remote or a cluster, so neither counts.
    pub fn is_alive(&self) -> bool {
        self.ticked_at.lock().elapsed() < STUCK_AFTER
    }

    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Ordering::Relaxed)
    }
}
