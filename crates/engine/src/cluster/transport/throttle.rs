//! Bounds the requests in flight: halves the bound when the server pushes back, and slowly raises it again.

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

/// The highest bound. More requests in flight gain nothing: by then the API server's processors are the limit.
const MOST: usize = 32;

pub(super) struct Throttle {
    permits: Semaphore,
    limit: Mutex<Limit>,
}

struct Limit {
    bound: usize,
    /// Permits that are in use beyond the bound, and are not handed on when they come back.
    excess: usize,
    /// Requests that have succeeded since the bound last moved.
    successes: usize,
    round: Round,
}

/// The right to have one request in flight.
pub(super) struct Permit<'a> {
    throttle: &'a Throttle,
    permit: Option<SemaphorePermit<'a>>,
}

/// How often the bound has been halved. A request notes this when it is sent, so that one burst of refusals halves
/// the bound once.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Round(u64);

impl Default for Throttle {
    fn default() -> Self {
        let limit = Limit { bound: MOST, excess: 0, successes: 0, round: Round(0) };
        Self { permits: Semaphore::new(MOST), limit: Mutex::new(limit) }
    }
}

impl Throttle {
    pub async fn acquire(&self) -> Permit<'_> {
        Permit { throttle: self, permit: self.permits.acquire().await.ok() }
    }

    pub fn round(&self) -> Round {
        self.limit.lock().round
    }

    pub fn pushed_back(&self, sent_in: Round) {
        let mut limit = self.limit.lock();
        if limit.round != sent_in {
            return;
        }
        let cut = limit.bound / 2;
        limit.excess += cut - self.permits.forget_permits(cut);
        limit.bound -= cut;
        limit.successes = 0;
        limit.round.0 += 1;
    }

    pub fn succeeded(&self) {
        let mut limit = self.limit.lock();
        limit.successes += 1;
        // Each probe past what the server takes costs a request its Retry-After, so probes are rare.
        if limit.successes >= 4 * limit.bound && limit.bound < MOST {
            limit.bound += 1;
            limit.successes = 0;
            self.permits.add_permits(1);
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut limit = self.throttle.limit.lock();
        if let Some(permit) = self.permit.take()
            && limit.excess > 0
        {
            limit.excess -= 1;
            permit.forget();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn take_all(throttle: &Throttle) -> Vec<Permit<'_>> {
        std::iter::from_fn(|| throttle.acquire().now_or_never()).collect()
    }

    #[test]
    fn a_burst_of_refusals_halves_the_bound_once_and_successes_restore_it() {
        let throttle = Throttle::default();
        let permits = take_all(&throttle);
        assert_eq!(permits.len(), MOST);
        let round = throttle.round();
        for _ in &permits {
            throttle.pushed_back(round);
        }
        drop(permits);
        assert_eq!(take_all(&throttle).len(), MOST / 2);

        for _ in 0..10 {
            throttle.pushed_back(throttle.round());
        }
        assert_eq!(take_all(&throttle).len(), 1);

        for _ in 0..10_000 {
            throttle.succeeded();
        }
        assert_eq!(take_all(&throttle).len(), MOST);
    }
}
