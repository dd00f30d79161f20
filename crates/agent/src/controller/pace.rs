//! Keeps work that goes through all units from being done after each one of them.
//!
//! Finding what is due takes time in proportion to the fleet. If that followed every reconcile, a first sync would grow
//! with the square of the fleet.

use tokio::time::{Instant, sleep_until};

/// The work rests this many times as long as it has last taken, so it gets a small share of the controller's time.
const REST_FACTOR: u32 = 20;

#[derive(Default)]
pub(super) struct Pace {
    is_wanted: bool,
    rests_until: Option<Instant>,
}

impl Pace {
    /// Asks for the work to be done as soon as it has rested.
    pub fn request(&mut self) {
        self.is_wanted = true;
    }

    /// Completes when the work is to be done. Cancelling it loses nothing.
    pub async fn due(&self) {
        match self.rests_until {
            _ if !self.is_wanted => std::future::pending().await,
            Some(end) if end > Instant::now() => sleep_until(end).await,
            _ => {}
        }
    }

    /// Notes that the work, which `began` then, is done.
    pub fn on_done(&mut self, began: Instant) {
        *self = Self { is_wanted: false, rests_until: Some(Instant::now() + began.elapsed() * REST_FACTOR) };
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_is_due_only_when_it_is_wanted_and_has_rested() {
        let mut pace = Pace::default();
        assert!(pace.due().now_or_never().is_none());
        pace.request();
        assert!(pace.due().now_or_never().is_some());

        let began = Instant::now();
        advance(Duration::from_millis(5)).await;
        pace.on_done(began);
        pace.request();
        pace.due().await;
        assert_eq!(began.elapsed(), Duration::from_millis(105));
    }
}
