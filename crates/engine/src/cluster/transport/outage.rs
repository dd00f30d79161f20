//! Remembers how the server has been doing, across requests.
//!
//! All requests share one budget of time for an outage, or a thousand of them would each wait for it in turn.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Failure;

pub(super) struct Outages {
    budget: Duration,
    current: Mutex<Option<Outage>>,
    /// When the server last gave no answer, or something in front of it answered with an error.
    last_away: Mutex<Option<Instant>>,
}

/// A time in which no request got through.
struct Outage {
    since: Instant,
    last_failure: Instant,
    /// When a request last gave up on it, and with what failure.
    given_up: Option<(Instant, Failure)>,
}

impl Outages {
    pub fn new(budget: Duration) -> Self {
        Self { budget, current: Mutex::default(), last_away: Mutex::default() }
    }

    /// Notes that a request got through, which ends any outage.
    pub fn note_success(&self) {
        *self.current.lock() = None;
    }

    /// Notes a failed attempt. If it is part of an outage, returns when that began.
    pub fn note_failure(&self, failure: &Failure) -> Option<Instant> {
        let now = Instant::now();
        if matches!(failure.rejection.code, 0 | 502..=504) {
            *self.last_away.lock() = Some(now);
        }
        let mut current = self.current.lock();
        // Nothing is known of the server after a long time without requests.
        let known = current.take().filter(|outage| outage.last_failure.elapsed() < self.budget * 2);
        if !failure.is_outage() {
            return None;
        }
        let outage = match known {
            Some(known) => Outage { last_failure: now, ..known },
            None => Outage { since: now, last_failure: now, given_up: None },
        };
        Some(current.insert(outage).since)
    }

    pub fn was_away_lately(&self) -> bool {
        self.last_away.lock().is_some_and(|at| at.elapsed() < self.budget)
    }

    /// Notes that a request has given up on the current outage.
    pub fn give_up(&self, failure: &Failure) {
        if let Some(outage) = self.current.lock().as_mut() {
            outage.given_up = Some((Instant::now(), failure.clone()));
        }
    }

    /// Returns the failure with which another request has given up since `queued_at`, if the outage goes on.
    pub fn given_up_since(&self, queued_at: Instant) -> Option<Failure> {
        let current = self.current.lock();
        let (at, failure) = current.as_ref()?.given_up.as_ref()?;
        (*at > queued_at).then(|| failure.clone())
    }
}
