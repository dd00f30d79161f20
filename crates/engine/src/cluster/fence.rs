//! Lets writes through only while the app's lock can be relied on.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::{RwLock, RwLockReadGuard, watch};
use tokio::time::{Instant, timeout};
use windlass_plan::Rejection;

use super::transport::local_rejection;
use crate::lease::LockTimings;

/// A time on both clocks: the monotonic one stands still while a laptop sleeps, and the system's can be set back.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub monotonic: Instant,
    system: SystemTime,
}

impl Moment {
    pub fn now() -> Self {
        Self { monotonic: Instant::now(), system: SystemTime::now() }
    }

    fn age(self) -> Duration {
        self.monotonic.elapsed().max(self.system.elapsed().unwrap_or_default())
    }
}

#[derive(Clone)]
pub(crate) enum LockState {
    /// The lock is held. The moment is when the last successful renewal was sent.
    Renewed(Moment),
    /// The lock is not held, for the reason given.
    Lost(String),
}

/// The check that each write of a run passes. Whoever renews the lock keeps its state up to date.
#[derive(Clone)]
pub(crate) struct Fence {
    state: watch::Receiver<LockState>,
    timings: LockTimings,
    /// Each write in flight holds this for reading, so taking it for writing waits for them all.
    writes_in_flight: Arc<RwLock<()>>,
}

impl Fence {
    pub fn new(state: watch::Receiver<LockState>, timings: LockTimings) -> Self {
        Self { state, timings, writes_in_flight: Arc::default() }
    }

    /// Returns a fence that lets no write through.
    pub fn closed() -> Self {
        let (_, state) = watch::channel(LockState::Lost("it was never taken".into()));
        Self::new(state, LockTimings::default())
    }

    /// Admits one write, which keeps the guard until it is answered. While a renewal is overdue the write waits, since
    /// the next renewal shows whether anybody has taken over.
    pub async fn pass(&self) -> Result<RwLockReadGuard<'_, ()>, Rejection> {
        let guard = self.writes_in_flight.read().await;
        let is_certain = |state: &LockState| match state {
            LockState::Renewed(at) => at.age() < self.timings.trusted_for,
            LockState::Lost(_) => true,
        };
        match self.wait_for(is_certain).await {
            Some(LockState::Renewed(_)) => Ok(guard),
            _ => Err(local_rejection("this run does not hold the app's lock, and writes no more".into())),
        }
    }

    /// Holds back new writes, and waits for the answers to those in flight.
    pub async fn drain(&self) {
        let _ = timeout(self.timings.answer_within, self.writes_in_flight.write()).await;
    }

    /// Whether the last renewal should have been followed by another.
    pub fn is_overdue(&self) -> bool {
        matches!(*self.state.borrow(), LockState::Renewed(at) if at.age() > self.timings.renew_every * 3 / 2)
    }

    pub fn is_lost(&self) -> bool {
        matches!(*self.state.borrow(), LockState::Lost(_))
    }

    /// Completes once the lock is lost, and says why it is.
    pub async fn lost(&self) -> String {
        match self.wait_for(|state| matches!(state, LockState::Lost(_))).await {
            Some(LockState::Lost(why)) => why,
            _ => "it is no longer renewed".into(),
        }
    }

    /// Waits for a state that meets `condition`. Returns None if nobody updates the state any more.
    async fn wait_for(&self, condition: impl FnMut(&LockState) -> bool) -> Option<LockState> {
        let mut receiver = self.state.clone();
        receiver.wait_for(condition).await.ok().map(|state| state.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::poll;
    use tokio::time::advance;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    /// The lock lasts an hour, so that the real time that a test takes is of no account.
    fn renewed_now() -> (watch::Sender<LockState>, Fence) {
        let (sender, receiver) = watch::channel(LockState::Renewed(Moment::now()));
        (sender, Fence::new(receiver, LockTimings::lasting(HOUR)))
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_waits_while_a_renewal_is_overdue_and_passes_once_it_lands() {
        let (state, fence) = renewed_now();
        advance(fence.timings.trusted_for - Duration::from_millis(1)).await;
        assert!(fence.pass().await.is_ok());

        advance(Duration::from_millis(1)).await;
        let mut write = pin!(fence.pass());
        assert!(poll!(&mut write).is_pending());
        state.send_replace(LockState::Renewed(Moment::now()));
        assert!(write.await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_waiting_write_is_refused_once_the_lock_is_lost() {
        let (state, fence) = renewed_now();
        advance(HOUR).await;
        let mut write = pin!(fence.pass());
        assert!(poll!(&mut write).is_pending());
        assert!(!fence.is_lost());

        state.send_replace(LockState::Lost("another run has it".into()));
        assert!(write.await.is_err());
        assert!(fence.is_lost());
        assert_eq!(fence.lost().await, "another run has it");
        assert!(Fence::closed().pass().await.is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_renewal_from_before_the_machine_slept_is_not_trusted() {
        let (state, fence) = renewed_now();
        state.send_replace(LockState::Renewed(Moment { system: SystemTime::now() - HOUR, ..Moment::now() }));
        assert!(timeout(HOUR, fence.pass()).await.is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn draining_holds_back_new_writes_and_waits_a_limited_time_for_those_in_flight() {
        let (_state, fence) = renewed_now();
        let began = Instant::now();
        let in_flight = fence.pass().await.unwrap();
        let mut draining = pin!(fence.drain());
        assert!(poll!(&mut draining).is_pending());
        assert!(poll!(pin!(fence.pass())).is_pending());
        drop(in_flight);
        draining.await;
        assert_eq!(began.elapsed(), Duration::ZERO);

        let _unanswered = fence.pass().await.unwrap();
        fence.drain().await;
        assert_eq!(began.elapsed(), fence.timings.answer_within);
    }
}
