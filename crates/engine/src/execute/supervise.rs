//! The three ways in which a run ends: its work is over, it loses the lock, or it is stopped.

use std::future::pending;

use tokio_util::sync::CancellationToken;
use windlass_manifest::Diagnostic;

use crate::event::{Outcome, Problems};
use crate::lock::Lock;

/// How a run has ended, and why.
pub(crate) struct Ending {
    pub outcome: Outcome,
    pub diagnostics: Vec<Diagnostic>,
}

impl Ending {
    pub fn of(outcome: Outcome) -> Self {
        Self { outcome, diagnostics: Vec::new() }
    }

    pub fn succeeded() -> Self {
        Self::of(Outcome::Succeeded)
    }
}

/// Runs `work` until it ends, the lock is lost, or `stop` is cancelled.
///
/// After a stop, `work` is still polled until its writes in flight are answered, so that it knows what it has changed.
pub(crate) async fn supervise(
    lock: Option<&Lock>,
    stop: &CancellationToken,
    work: impl Future<Output = Result<Ending, Problems>>,
) -> Ending {
    let lock_lost = async {
        match lock {
            Some(lock) => lock.lost().await,
            None => pending().await,
        }
    };
    let stopped = async {
        stop.cancelled().await;
        if let Some(lock) = lock {
            lock.fence.drain().await;
        }
    };
    // A stop comes before the work, so that new writes are held back before an answer could lead to one.
    let result = tokio::select! {
        biased;
        why = lock_lost => Err(vec![why]),
        () = stopped => Ok(Ending::of(Outcome::Interrupted)),
        result = Box::pin(work) => result,
    };
    let mut diagnostics = match result {
        Ok(ending) => return ending,
        Err(problems) => problems,
    };
    // A write may be the first to meet the loss of the lock. Then that loss is the cause of its problems.
    if let Some(lock) = lock
        && lock.is_lost()
    {
        diagnostics = vec![lock.lost().await];
    }
    Ending { outcome: Outcome::Failed, diagnostics }
}
