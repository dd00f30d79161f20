//! Bounds the requests in flight: halves the bound when the server pushes back, and slowly raises it again.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::{Semaphore, SemaphorePermit};

/// More in flight gains nothing: by then the API server's processors are the limit.
const MOST: usize = 32;

pub(super) struct Throttle {
    permits: Semaphore,
    state: Mutex<State>,
}

struct State {
    bound: usize,
    /// Permits that are in use beyond the bound, and are not handed on when they come back.
    excess: usize,
    successes: usize,
    /// Counts the halvings, so that one burst of refusals halves once.
    round: u64,
}

pub(super) struct Slot<'a> {
    throttle: &'a Throttle,
    permit: Option<SemaphorePermit<'a>>,
}

/// When a request was sent.
#[derive(Clone, Copy)]
pub(super) struct Round(u64);

impl Default for Throttle {
    fn default() -> Self {
        let state = State { bound: MOST, excess: 0, successes: 0, round: 0 };
        Self { permits: Semaphore::new(MOST), state: Mutex::new(state) }
    }
}

impl Throttle {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn enter(&self) -> Slot<'_> {
        Slot { throttle: self, permit: self.permits.acquire().await.ok() }
    }

    pub fn round(&self) -> Round {
        Round(self.state().round)
    }

    pub fn pushed_back(&self, sent_in: Round) {
        let mut state = self.state();
        if state.round == sent_in.0 {
            let cut = state.bound / 2;
            state.excess += cut - self.permits.forget_permits(cut);
            (state.bound, state.successes, state.round) = (state.bound - cut, 0, state.round + 1);
        }
    }

    pub fn succeeded(&self) {
        let mut state = self.state();
        state.successes += 1;
        // Each probe past what the server takes costs a request its Retry-After, so probes are rare.
        if state.successes >= 4 * state.bound && state.bound < MOST {
            (state.bound, state.successes) = (state.bound + 1, 0);
            self.permits.add_permits(1);
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = self.throttle.state();
        if let Some(permit) = self.permit.take().filter(|_| state.excess > 0) {
            state.excess -= 1;
            permit.forget();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn fill(throttle: &Throttle) -> Vec<Slot<'_>> {
        std::iter::from_fn(|| throttle.enter().now_or_never()).collect()
    }

    #[test]
    fn a_burst_of_refusals_halves_the_bound_once_and_successes_restore_it() {
        let throttle = Throttle::default();
        let (slots, round) = (fill(&throttle), throttle.round());
        assert_eq!(slots.len(), MOST);
        slots.iter().for_each(|_| throttle.pushed_back(round));
        drop(slots);
        assert_eq!(fill(&throttle).len(), MOST / 2);

        (0..10).for_each(|_| throttle.pushed_back(throttle.round()));
        assert_eq!(fill(&throttle).len(), 1);

        (0..10_000).for_each(|_| throttle.succeeded());
        assert_eq!(fill(&throttle).len(), MOST);
    }
}
