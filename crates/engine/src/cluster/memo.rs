//! Answers that every app of a run would ask for again: who we are, what we may do, which schemas there are.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

/// How long an answer is kept. That is short enough for an agent, which runs for months, to notice a change soon.
const FRESH_FOR: Duration = Duration::from_secs(10);

pub(super) struct Memo<T>(Mutex<Option<(Instant, T)>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> Memo<T> {
    /// Returns the answer that is kept, or else awaits `ask`. Callers at the same time share one request. The lack of
    /// an answer is not remembered.
    pub async fn get(&self, ask: impl Future<Output = Option<T>>) -> Option<T> {
        let mut known = self.0.lock().await;
        if known.as_ref().is_none_or(|(since, _)| since.elapsed() > FRESH_FOR) {
            *known = ask.await.map(|answer| (Instant::now(), answer));
        }
        known.as_ref().map(|(_, answer)| answer.clone())
    }

    pub async fn forget(&self) {
        *self.0.lock().await = None;
    }
}
